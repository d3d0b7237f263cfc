// Finds a thread of the launch, and reads and writes its registers and memory.
#include "engine/checks/taint.h"
#include "engine/debug/state.h"
#include "engine/inspect_origin.h"
#include "engine/rows.h"

#include <string.h>

LaunchView inspect_launch(void) {
    const Launch *launch = inspection.execution.launch;
    const Program *program = launch->kernel->program;
    return (LaunchView){program,
                        program->modules.items,
                        program->modules.count,
                        launch->kernel->function,
                        launch->kernel->name,
                        launch->shape.config.grid,
                        launch->shape.config.block,
                        launch->serial,
                        inspection.execution.started * launch->cluster_blocks,
                        launch->shape.stack};
}

// The resident clusters in turn: the one that runs, and then the parked ones.
static Cluster *cluster_after(const Cluster *cluster) {
    const Launch *launch = inspection.execution.launch;
    Cluster *running = inspection.warp ? inspection.warp->block->cluster : launch->worker_states->current;
    if (!cluster) return running ? running : launch->parked;
    return cluster == running ? launch->parked : cluster->next;
}

bool inspect_next_block(size_t *cursor, uint64_t *block) {
    uint32_t size = inspection.execution.launch->cluster_blocks;
    const Cluster *cluster = cluster_after(NULL);
    for (size_t skipped = *cursor / size; cluster && skipped; skipped--) cluster = cluster_after(cluster);
    if (cluster) *block = cluster->blocks[(*cursor)++ % size].index;
    return cluster;
}

static uint64_t cluster_holding(const Launch *launch, uint64_t block) {
    Dim3 at = dim3_at(launch->shape.config.grid, block), size = launch->cluster, grid = launch->cluster_grid;
    return at.x / size.x + grid.x * (at.y / size.y + (uint64_t)grid.y * (at.z / size.z));
}

static ThreadState state_in_warp(Warp *warp, unsigned lane, LaneGroup *group) {
    if (!warp->started) return THREAD_NOT_STARTED;
    if (!(warp->live >> lane & 1)) return THREAD_ENDED;
    *group = inspection.running;
    if (warp == inspection.warp && group->lanes >> lane & 1) return THREAD_RUNNING;
    for (unsigned i = 0; i < warp->ready_count; i++)
        if ((*group = warp->ready[i]).lanes >> lane & 1) return THREAD_READY;
    for (unsigned i = 0; i < warp->waiting_count; i++)
        if ((*group = warp->waiting[i].group).lanes >> lane & 1)
            return warp->waiting[i].kind == WAIT_COLLECTIVE ? THREAD_AT_COLLECTIVE : THREAD_AT_BARRIER;
    return THREAD_ENDED;
}

static Block *resident_block(uint64_t index) {
    for (Cluster *cluster = cluster_after(NULL); cluster; cluster = cluster_after(cluster))
        for (uint32_t rank = 0; rank < inspection.execution.launch->cluster_blocks; rank++)
            if (cluster->blocks[rank].index == index) return &cluster->blocks[rank];
    return NULL;
}

ThreadState inspect_thread(ThreadId id, LiveThread *thread) {
    const ExecutionState *execution = &inspection.execution;
    Block *block = id.thread < execution->launch->block_threads ? resident_block(id.block) : NULL;
    if (!block) {
        uint64_t index = cluster_holding(execution->launch, id.block);
        bool has_started = index / 64 == execution->newest_group ? execution->started_in_group >> index % 64 & 1
                                                                 : index / 64 < execution->newest_group;
        return has_started ? THREAD_ENDED : THREAD_NOT_STARTED;
    }
    Warp *warp = &block->warps[id.thread / WARP_SIZE];
    LaneGroup group;
    ThreadState state = state_in_warp(warp, id.thread % WARP_SIZE, &group);
    if (state >= THREAD_RUNNING)
        *thread = (LiveThread){warp, group.frame, group.op, id.thread % WARP_SIZE, group.frame->depth};
    return state;
}

static Frame *frame_at(const LiveThread *thread, uint32_t depth, const Op **op) {
    Frame *frame = thread->frame;
    for (*op = thread->op; frame->depth > depth; frame = frame->parent) *op = frame->call;
    return frame;
}

CodePlace inspect_place(const LiveThread *thread, uint32_t depth) {
    const Op *op;
    const Frame *frame = frame_at(thread, depth, &op);
    return place_of_op(frame->code, op);
}

static const RowInfo *value_of(const Frame *frame, uint32_t index) {
    const Code *code = frame->code;
    return index < code->body->register_count && code->rows[index].place >= 0 ? &code->rows[index] : NULL;
}

static const RowInfo *upper_half(const Frame *frame, const RowInfo *value) {
    return value->upper && frame->code->rows[value->upper].place >= 0 ? &frame->code->rows[value->upper] : NULL;
}

// A row's bits above its type's are unspecified.
static uint64_t bits_of_register(const Frame *frame, uint32_t index) {
    unsigned bits = ptx_type_bits(frame->code->body->registers[index].type);
    return bits >= 64 ? UINT64_MAX : ((uint64_t)1 << max_u64(bits, 1)) - 1;
}

bool inspect_register(const LiveThread *thread, uint32_t depth, uint32_t index, uint8_t bytes[REGISTER_BYTES]) {
    const Frame *frame = frame_at(thread, depth, &(const Op *){0});
    const RowInfo *value = value_of(frame, index), *upper = value ? upper_half(frame, value) : NULL;
    if (!value) return false;
    uint64_t halves[] = {row_read(frame->registers + value->place, value->class, thread->lane) &
                             bits_of_register(frame, index),
                         upper ? row_read(frame->registers + upper->place, ROW_64, thread->lane) : 0};
    memcpy(bytes, halves, sizeof halves);
    return true;
}

bool inspect_origin_of_register(const LiveThread *thread, uint32_t depth, uint32_t index, Text *words,
                                OriginPlace *place) {
    const Frame *frame = frame_at(thread, depth, &(const Op *){0});
    const RowInfo *value = value_of(frame, index);
    Undefined undefined = value ? frame_taint(frame, value->place, value->class, thread->lane) : (Undefined){0};
    return undefined.bits && origin_describe(undefined.taint, words, place);
}

bool inspect_register_row(const LiveThread *thread, uint32_t index, uint64_t row[restrict WARP_SIZE]) {
    const RowInfo *value = value_of(thread->frame, index);
    if (!value) return false;
    const void *lanes = thread->frame->registers + value->place;
    uint64_t bits = bits_of_register(thread->frame, index);
    if (value->class == ROW_32)
        FOR_EACH_LANE (lane) row[lane] = ((const uint32_t *)lanes)[lane] & bits;
    else if (value->class == ROW_64)
        memcpy(row, lanes, WARP_SIZE * sizeof *row);
    else
        FOR_EACH_LANE (lane) row[lane] = row_read(lanes, value->class, lane);
    return true;
}

size_t inspect_result(const LiveThread *thread, uint8_t *bytes, size_t room, bool *is_aggregate) {
    const Op *call = thread->op - 1;
    if (thread->op == thread->frame->code->ops || opcode_of(call) != IR_CALL || !call->info->outputs) return 0;
    const PtxOperand *result = call->info->written->operands->elements;
    *is_aggregate = result->kind == PTX_OPERAND_VARIABLE && result->variable->is_array;
    size_t words = min_u64(call->info->outputs, room / sizeof(uint32_t));
    for (size_t i = 0; i < words; i++) {
        uint32_t word = lane32(call, thread->frame->registers, i, thread->lane);
        memcpy(bytes + i * sizeof word, &word, sizeof word);
    }
    return words * sizeof(uint32_t);
}

uint64_t inspect_global_address(const Program *program, const PtxVariable *variable) {
    const Allocation *allocation = program_variable(program, variable);
    return allocation ? allocation->address : 0;
}

// The decoder packs a body's local variables in the order written, and then spreads the pieces apart.
static uint64_t local_offset(const Code *code, const PtxVariable *variable, uint64_t offset) {
    const PtxBody *body = code->body;
    uint64_t start = 0;
    for (size_t i = 0; i < body->variable_count; i++) {
        const PtxVariable *other = body->variables[i];
        if (other->space != PTX_SPACE_LOCAL) continue;
        start = round_up(start, max_u64(other->align, 16));
        if (other == variable) break;
        start = round_up(start + other->size, 32);
    }
    for (const LocalVariable *local = code->locals; local < code->locals + code->local_count; local++)
        if (start + offset - local->offset < local->size) return local->spread + start + offset - local->offset;
    return 0;
}

uint64_t inspect_address(const LiveThread *thread, uint32_t depth, const PtxVariable *variable, uint64_t offset) {
    const Launch *launch = warp_launch(thread->warp);
    const PtxFunction *kernel = launch->kernel->function;
    const Frame *frame = frame_at(thread, depth, &(const Op *){0});
    if (variable->space == PTX_SPACE_SHARED) {
        uint32_t address = kernel_shared_address(launch->kernel, variable);
        return address ? window_base(WINDOW_SHARED) + address + offset : 0;
    }
    if (variable->space == PTX_SPACE_LOCAL) {
        uint64_t spread = local_offset(frame->code, variable, offset);
        return spread ? window_base(WINDOW_LOCAL) + frame->local_base + spread : 0;
    }
    for (size_t i = 0; i < kernel->parameter_count; i++)
        if (variable == &kernel->parameters[i]) return window_base(WINDOW_PARAM) + parameter_address(i) + offset;
    return 0;
}

// Gives how many of the bytes lie in one object, and where the first is in the region's data.
static size_t locate(const LiveThread *thread, uint64_t address, size_t size, Region *region, uint64_t *offset) {
    Allocation *allocation = allocation_holding(address);
    if (allocation) {
        *region =
            (Region){allocation->address, allocation->size, allocation->data, allocation->definedness, allocation};
    } else {
        Warp view; // only a running warp knows its frame
        view.block = thread ? thread->warp->block : NULL;
        view.frame = thread ? thread->frame : NULL;
        if (!thread || !region_find(&view, address, false, region)) return 0;
    }
    uint64_t within = address - region->address;
    *offset = within + region->start + (thread ? (uint64_t)thread->lane * region->lane_stride : 0);
    return region->data && within < region->size ? min_u64(size, region->size - within) : 0;
}

size_t inspect_read(const LiveThread *thread, uint64_t address, void *bytes, size_t size) {
    Region region;
    uint64_t offset;
    size = locate(thread, address, size, &region, &offset);
    if (size) memcpy(bytes, region.data + offset, size);
    return size;
}

size_t inspect_unwritten_shared(const LiveThread *thread, uint64_t address, uint8_t *flags, size_t size) {
    Region region;
    uint64_t offset;
    size = locate(thread, address, size, &region, &offset);
    if (!size || !region.owner) return 0;
    const Definedness *shadow = region_open_shadow(&region);
    for (size_t i = 0; i < size; i++) flags[i] = shadow && !definedness_test(shadow, offset + i, 1);
    return size;
}

bool inspect_origin_at(const LiveThread *thread, uint64_t address, size_t size, Text *words, OriginPlace *place) {
    Region region;
    uint64_t offset;
    size = locate(thread, address, size, &region, &offset);
    for (size_t at = 0; at < size && region.shadow; at++) {
        Taint taint = definedness_get(region.shadow, offset + at, 1, &(uint8_t){0});
        if (taint) return origin_describe(taint, words, place);
    }
    return false;
}

static bool write_memory(const LiveThread *thread, const Edit *edit) {
    Region region;
    uint64_t offset;
    // All threads share the parameters, and have long since copied them.
    if (locate(thread, edit->target, edit->size, &region, &offset) != edit->size ||
        region.data == inspection.execution.launch->parameters)
        return false;
    if (region.allocation) memory_note_write(region.allocation, offset, edit->size);
    if (region.shadow && !region.shadow->whole) definedness_set_range(region.shadow, offset, edit->size);
    memcpy(region.data + offset, edit->bytes, edit->size);
    return true;
}

static bool write_register(const LiveThread *thread, const Edit *edit) {
    Frame *frame = frame_at(thread, edit->depth, &(const Op *){0});
    const RowInfo *value = value_of(frame, edit->target);
    for (size_t half = 0; half < 2 && value; half++, value = upper_half(frame, value)) {
        uint64_t bits;
        memcpy(&bits, edit->bytes + half * sizeof bits, sizeof bits);
        row_write(frame->registers + value->place, value->class, thread->lane, bits);
        frame_clear_taint(thread->warp, frame, value->place, 1u << thread->lane);
    }
    return value_of(frame, edit->target);
}

bool edit_apply(const Edit *edit) {
    LiveThread thread;
    bool is_live = inspect_thread(edit->thread, &thread) >= THREAD_RUNNING;
    if (edit->kind == EDIT_MEMORY) return write_memory(is_live ? &thread : NULL, edit);
    return is_live && write_register(&thread, edit);
}

static bool make_edit(Edit edit, const void *bytes) {
    edit.moment = inspection.moment;
    memcpy(edit.bytes, bytes, edit.size);
    if (inspection.is_replaying || !edit_apply(&edit)) return false;
    if (!ARRAY_PUSH(&inspection.history->edits, edit)) history_lose(HISTORY_NO_MEMORY);
    return true;
}

bool inspect_write(ThreadId id, uint64_t address, const void *bytes, size_t size) {
    for (size_t done = 0; done < size; done += REGISTER_BYTES) {
        Edit edit = {0, EDIT_MEMORY, id, address + done, .size = min_u64(size - done, REGISTER_BYTES)};
        if (!make_edit(edit, (const uint8_t *)bytes + done)) return false;
    }
    return true;
}

bool inspect_write_register(ThreadId id, uint32_t depth, uint32_t index, const uint8_t bytes[REGISTER_BYTES]) {
    return make_edit((Edit){0, EDIT_REGISTER, id, index, depth, REGISTER_BYTES}, bytes);
}

// A race names the thread that came second before any other.
static LaneMask first_named(const Warp *warp, LaneMask lanes, const Finding *finding) {
    const char *first = NULL;
    LaneMask named = lanes;
    FOR_EACH_BIT (lane, lanes) {
        Text name = {0};
        describe_thread(&name, &warp_launch(warp)->shape, warp->block->index, warp_thread(warp, lane));
        const char *at = strstr(text_string(&finding->details), text_string(&name));
        if (at && (!first || at < first)) {
            first = at;
            named = 1u << lane;
        }
        text_free(&name);
    }
    return named;
}

static bool is_at_line(const Frame *frame, const Op *op, const SourcePoint *point) {
    const SourcePoint *frames;
    return op >= frame->code->ops && site_frames(op->site, &frames) && frames->line == point->line &&
           frames->file == point->file;
}

// With no lanes to blame, takes a thread that stands at the finding's line, or else any that is live.
static ThreadId thread_near(const Finding *finding) {
    ThreadId any = {0};
    bool has_any = false;
    const SourcePoint *point = finding->locations->frames;
    for (const Cluster *cluster = cluster_after(NULL); cluster; cluster = cluster_after(cluster)) {
        const Launch *launch = cluster->launch;
        for (uint32_t i = 0; i < launch->cluster_blocks * launch->block_threads; i++) {
            const Block *block = &cluster->blocks[i / launch->block_threads];
            ThreadId id = {block->index, i % launch->block_threads};
            LaneGroup group;
            if (state_in_warp(&block->warps[id.thread / WARP_SIZE], id.thread % WARP_SIZE, &group) < THREAD_RUNNING)
                continue;
            if (is_at_line(group.frame, group.op, point) || is_at_line(group.frame, group.op - 1, point)) return id;
            if (!has_any) any = id;
            has_any = true;
        }
    }
    return any;
}

ThreadId faulting_thread(Warp *warp, LaneMask lanes, const Finding *finding) {
    if (!warp || !(lanes &= warp->live)) return thread_near(finding);
    return (ThreadId){warp->block->index, warp_thread(warp, __builtin_ctz(first_named(warp, lanes, finding)))};
}
