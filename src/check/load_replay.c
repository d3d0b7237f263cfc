#include "check/load_replay.h"

#include "base/map.h"

#include <string.h>

enum { MAX_STEPS = 1 << 23, MAX_BUFFERS = 32, MATRIX_SIDE = 8, ROW_BYTES = 16 };

#define ALL_ADDRESSES ((Range){0, UINT64_MAX})
#define SHUFFLE_PLACES ((uint64_t)1 << 40) // one for each thread, past all shared addresses
#define ROW_PLACES ((uint64_t)1 << 41)     // likewise, for the row that each gives to ldmatrix

// The loads in question that a value stems from: 0 for none, or else a node's index plus one.
typedef uint32_t LoadOrigin;

// One load, or the union of two earlier nodes.
typedef struct OriginNode {
    LoadOrigin parts[2];
    uint32_t load;
    bool is_used;
    bool is_pair; // the parts are those of the low and the high half of a 32-bit value
} OriginNode;

typedef struct ReplayedValue {
    uint64_t bits;
    LoadOrigin origin;
    bool is_known;
} ReplayedValue;

typedef struct ReplayedBuffer {
    const Allocation *allocation;
    bool is_read, is_written;
} ReplayedBuffer;

// What the thread does to memory. It lasts from one attempt to the next.
typedef struct ReplayedMemory {
    ReplayedBuffer buffers[MAX_BUFFERS];
    size_t count;
    bool is_any_written; // at an address that is not known
    bool is_stale;       // this attempt has read what may have changed since the thread did
} ReplayedMemory;

typedef struct ReplayCourse {
    bool lists_takes;         // of what other threads pass on, in place of the loads at the site
    uint64_t steps;           // of all the threads so far
    Map *rows;                // ROW_PLACES plus a shared address, by epoch and thread
    uint64_t epoch, meetings; // the count of barriers and shuffles, and a hash of which they were
} ReplayCourse;

// A value that the thread passes on.
typedef struct ReplayedGift {
    PassedValue place;
    LoadOrigin origin;
} ReplayedGift;

typedef struct LoadReplay {
    const ReplayedThread *of;
    const IrInstruction *code;
    ReplayedMemory *memory;
    ReplayCourse *course;
    ReplayedValue *values;
    Site *sites; // of instructions, once they are asked for
    ARRAY(OriginNode) nodes;
    ReplayedLoads loads;
    ARRAY(ReplayedGift) gifts; // those that a taker may still find
    uint32_t interval;
    bool is_unsure;     // whether the instruction at hand runs
    LoadOrigin control; // of what decides that
    bool has_failed;
} LoadReplay;

static LoadOrigin add_node(LoadReplay *replay, OriginNode node) {
    replay->has_failed |= !ARRAY_PUSH(&replay->nodes, node);
    return replay->nodes.count;
}

static LoadOrigin unite(LoadReplay *replay, LoadOrigin a, LoadOrigin b) {
    return !a || a == b ? b : !b ? a : add_node(replay, (OriginNode){{a, b}});
}

static LoadOrigin pair(LoadReplay *replay, LoadOrigin low, LoadOrigin high) {
    return low == high ? low : add_node(replay, (OriginNode){{low, high}, .is_pair = true});
}

static LoadOrigin half(const LoadReplay *replay, LoadOrigin whole, unsigned which) {
    const OriginNode *node =
        whole && replay->nodes.items && !replay->has_failed ? &replay->nodes.items[whole - 1] : NULL;
    return node && node->is_pair ? node->parts[which] : whole;
}

static LoadOrigin mix_halves(LoadReplay *replay, LoadOrigin whole) {
    return half(replay, whole, 0) == whole ? whole : add_node(replay, (OriginNode){{whole}});
}

static void use(LoadReplay *replay, LoadOrigin origin) {
    if (origin && replay->nodes.items && !replay->has_failed) replay->nodes.items[origin - 1].is_used = true;
}

static void define(LoadReplay *replay, IrValue output, ReplayedValue value) {
    if (replay->is_unsure)
        value = (ReplayedValue){.origin = unite(replay, value.origin, replay->values[output].origin)};
    replay->values[output] = value;
}

static LoadOrigin origin_of_inputs(LoadReplay *replay, const IrInstruction *instruction) {
    LoadOrigin origin = replay->control;
    IR_EACH_INPUT (input, instruction) origin = unite(replay, origin, replay->values[*input].origin);
    return origin;
}

// ---- Memory

static bool may_be_global(const IrInstruction *access) {
    return ptx_space(access->ptx) == PTX_SPACE_GLOBAL || ptx_space(access->ptx) == PTX_SPACE_GENERIC;
}

static ReplayedBuffer *buffer_at(ReplayedMemory *memory, uint64_t address) {
    const Allocation *allocation = allocation_holding(address);
    for (size_t i = 0; i < memory->count; i++)
        if (memory->buffers[i].allocation == allocation) return &memory->buffers[i];
    if (!allocation || memory->count == MAX_BUFFERS) return NULL;
    memory->buffers[memory->count] = (ReplayedBuffer){allocation};
    return &memory->buffers[memory->count++];
}

static void note_write(LoadReplay *replay, const IrInstruction *write) {
    ReplayedMemory *memory = replay->memory;
    if (!ir_has(write, IR_ACCESSES) || write->opcode == IR_LOAD || !may_be_global(write)) return;
    ReplayedValue base = replay->values[ir_input(write, 0)];
    ReplayedBuffer *written = base.is_known ? buffer_at(memory, base.bits + write->immediate) : NULL;
    if (written) written->is_written = true;
    memory->is_any_written |= !base.is_known;
    for (size_t i = 0; i < memory->count; i++)
        memory->is_stale |= memory->buffers[i].is_read && (memory->buffers[i].is_written || memory->is_any_written);
}

static bool read_unchanged(LoadReplay *replay, uint64_t address, size_t size, uint64_t *bits) {
    ReplayedBuffer *buffer = buffer_at(replay->memory, address);
    if (!buffer || buffer->is_written || replay->memory->is_any_written || size > sizeof *bits) return false;
    const Allocation *allocation = buffer->allocation;
    if (allocation == replay->of->raced || size > allocation->address + allocation->size - address) return false;
    buffer->is_read = true;
    memcpy(bits, allocation->data + (address - allocation->address), size);
    return true;
}

static bool is_in_question(LoadReplay *replay, const IrInstruction *load) {
    if (replay->course->lists_takes) return false;
    Site *site = &replay->sites[load - replay->code];
    if (!*site) *site = site_of(replay->of->function->ptx, load->written);
    return *site == replay->of->site;
}

static LoadOrigin list_load(LoadReplay *replay, Range bytes) {
    LoadOrigin origin = add_node(replay, (OriginNode){.load = replay->loads.count});
    replay->has_failed |= !ARRAY_PUSH(
        &replay->loads, (ReplayedLoad){bytes, replay->course->epoch, replay->is_unsure ? 0 : replay->interval});
    return origin;
}

// Lists each half of a word by itself, since it may hold two elements.
static LoadOrigin list_element(LoadReplay *replay, uint64_t address, uint64_t size) {
    if (size != sizeof(uint32_t)) return list_load(replay, (Range){address, address + size});
    LoadOrigin low = list_load(replay, (Range){address, address + 2});
    return pair(replay, low, list_load(replay, (Range){address + 2, address + 4}));
}

static void run_load(LoadReplay *replay, const IrInstruction *load) {
    LoadOrigin of_address = origin_of_inputs(replay, load);
    ReplayedValue base = replay->values[ir_input(load, 0)];
    PtxType type = load->ptx->types[0];
    uint64_t size = ptx_type_bits(type) / 8, address = base.bits + load->immediate;
    bool is_global = may_be_global(load), is_shared = ptx_space(load->ptx) == PTX_SPACE_SHARED;
    bool may_be_shared = is_shared || (ptx_space(load->ptx) == PTX_SPACE_GENERIC && !base.is_known);
    bool is_asked = replay->course->lists_takes ? may_be_shared : is_global && is_in_question(replay, load);
    if (is_shared) address = (uint32_t)address;
    IR_EACH_OUTPUT (output, load) {
        ReplayedValue value = {.origin = of_address};
        value.is_known = is_global && base.is_known && read_unchanged(replay, address, size, &value.bits);
        value.bits = ir_bits_as(value.bits, type);
        if (is_asked)
            value.origin =
                unite(replay, of_address,
                      base.is_known ? list_element(replay, address, size) : list_load(replay, ALL_ADDRESSES));
        define(replay, *output, value);
        address += size;
    }
}

// ---- Instructions

static bool compute(const LoadReplay *replay, const IrInstruction *instruction, uint64_t *bits) {
    const ReplayedThread *of = replay->of;
    if (instruction->opcode == IR_THREAD_ID) *bits = ir_thread_coordinate(instruction, of->block, of->thread);
    if (instruction->opcode == IR_THREAD_ID || ir_read_fact(of->function, instruction, of->block, of->facts, bits))
        return true;
    uint64_t in[IR_MAX_FOLDED] = {0};
    size_t count = instruction->count - instruction->outputs;
    if (!ir_has(instruction, IR_COMPUTES) || count > IR_MAX_FOLDED) return false;
    for (size_t i = 0; i < count; i++) {
        if (!replay->values[ir_input(instruction, i)].is_known) return false;
        in[i] = replay->values[ir_input(instruction, i)].bits;
    }
    return ir_fold(instruction, in, bits);
}

// Gives the input that is the result whatever the others are, or NULL. `why` is what makes it so.
static const ReplayedValue *deciding_input(const LoadReplay *replay, const IrInstruction *instruction,
                                           LoadOrigin *why) {
    if (instruction->opcode == IR_SELECT) {
        ReplayedValue choice = replay->values[ir_input(instruction, 2)];
        *why = choice.origin;
        return choice.is_known ? &replay->values[ir_input(instruction, !(choice.bits & 1))] : NULL;
    }
    if ((instruction->opcode != IR_AND && instruction->opcode != IR_OR) || instruction->ptx->types[0] != PTX_PRED)
        return NULL;
    IR_EACH_INPUT (input, instruction)
        if (replay->values[*input].is_known && (replay->values[*input].bits & 1) == (instruction->opcode == IR_OR))
            return &replay->values[*input];
    return NULL;
}

// `mov.b32 {a, b}, x` and its like.
static bool unpack(const LoadReplay *replay, const IrInstruction *move, unsigned part, uint64_t *bits) {
    if (!move->ptx || move->ptx->operation != PTX_OP_MOV || move->count != move->outputs + 1) return false;
    unsigned width = ptx_type_bits(move->ptx->types[0]);
    ReplayedValue whole = replay->values[ir_input(move, 0)];
    *bits = width <= 64 ? whole.bits >> (part * width / move->outputs) : 0;
    return whole.is_known && width <= 64;
}

// Gives false unless the instruction keeps the halves of a word apart.
static bool follow_halves(LoadReplay *replay, const IrInstruction *instruction, unsigned output, LoadOrigin *origin) {
    const PtxInstruction *ptx = instruction->ptx;
    size_t inputs = instruction->count - instruction->outputs;
    if (!ir_has(instruction, IR_COMPUTES) || !inputs || replay->is_unsure) return false;
    PtxType type = ptx->types[0];
    LoadOrigin first = replay->values[ir_input(instruction, 0)].origin, halves[2] = {0};
    if (ptx->operation == PTX_OP_MOV && type == PTX_B32 && inputs + instruction->outputs == 3) {
        *origin = inputs == 1 ? half(replay, first, output)
                              : pair(replay, first, replay->values[ir_input(instruction, 1)].origin);
    } else if (instruction->opcode == IR_RESIZE && ptx_type_bits(type) == 16) {
        *origin = half(replay, first, 0);
    } else if ((type == PTX_F16X2 || type == PTX_BF16X2) &&
               ptx_operation_family(ptx->operation) == PTX_FAMILY_ARITHMETIC) {
        for (unsigned i = 0; i < 2; i++)
            IR_EACH_INPUT (input, instruction)
                halves[i] = unite(replay, halves[i], half(replay, replay->values[*input].origin, i));
        *origin = pair(replay, halves[0], halves[1]);
    } else if ((type == PTX_F16X2 || type == PTX_BF16X2) && ptx->operation == PTX_OP_CVT && inputs == 2) {
        *origin = pair(replay, replay->values[ir_input(instruction, 1)].origin, first);
    } else {
        return false;
    }
    return true;
}

static void run_computation(LoadReplay *replay, const IrInstruction *instruction) {
    LoadOrigin why = 0;
    const ReplayedValue *decider = deciding_input(replay, instruction, &why);
    if (decider) {
        LoadOrigin origin = unite(replay, unite(replay, why, decider->origin), replay->control);
        define(replay, *instruction->operands, (ReplayedValue){decider->bits, origin, decider->is_known});
        return;
    }
    LoadOrigin of_all = origin_of_inputs(replay, instruction);
    if (!ir_has(instruction, IR_IS_REMOVABLE)) use(replay, of_all);
    note_write(replay, instruction);
    for (unsigned i = 0; i < instruction->outputs; i++) {
        ReplayedValue value = {0};
        if (!follow_halves(replay, instruction, i, &value.origin))
            value.origin = instruction->opcode == IR_MOVE ? of_all : mix_halves(replay, of_all);
        value.is_known = instruction->outputs == 1 ? compute(replay, instruction, &value.bits)
                                                   : unpack(replay, instruction, i, &value.bits);
        define(replay, instruction->operands[i], value);
    }
}

// ---- Values that go from thread to thread

static bool is_shuffle(const IrInstruction *instruction) {
    return instruction->ptx && instruction->ptx->operation == PTX_OP_SHFL &&
           instruction->count - instruction->outputs >= 3;
}

static bool is_shared_store(const IrInstruction *instruction) {
    return instruction->opcode == IR_STORE && ptx_space(instruction->ptx) == PTX_SPACE_SHARED;
}

// Uses the gift if any thread takes it between its epoch and this one.
static void settle_gift(LoadReplay *replay, ReplayedGift gift, uint64_t last_epoch) {
    const PassedValues *taken = replay->of->taken;
    size_t at = 0;
    for (size_t end = taken->count; at < end;) {
        size_t middle = (at + end) / 2;
        if (taken->items[middle].epoch < gift.place.epoch)
            at = middle + 1;
        else
            end = middle;
    }
    for (; at < taken->count && taken->items[at].epoch <= last_epoch; at++) {
        if (taken->items[at].bytes.high <= gift.place.bytes.low || gift.place.bytes.high <= taken->items[at].bytes.low)
            continue;
        use(replay, gift.origin);
        return;
    }
}

static void give(LoadReplay *replay, Range bytes, LoadOrigin origin) {
    for (size_t i = replay->gifts.count; i--;) {
        ReplayedGift *earlier = &replay->gifts.items[i];
        if (earlier->place.bytes.low < bytes.low || earlier->place.bytes.high > bytes.high) continue;
        settle_gift(replay, *earlier, replay->course->epoch);
        *earlier = replay->gifts.items[--replay->gifts.count];
    }
    replay->has_failed |= origin && !ARRAY_PUSH(&replay->gifts, (ReplayedGift){{replay->course->epoch, bytes}, origin});
}

static bool run_shared_store(LoadReplay *replay, const IrInstruction *store) {
    ReplayedValue base = replay->values[ir_input(store, 0)];
    if (!replay->of->taken || !base.is_known || replay->is_unsure) return false;
    use(replay, base.origin);
    uint64_t size = ptx_type_bits(store->ptx->types[0]) / 8, address = (uint32_t)(base.bits + store->immediate);
    for (size_t i = 1; i < store->count; i++, address += size) {
        LoadOrigin origin = replay->values[ir_input(store, i)].origin;
        if (size != sizeof(uint32_t)) give(replay, (Range){address, address + size}, origin);
        for (uint64_t part = 0; size == sizeof(uint32_t) && part < 2; part++)
            give(replay, (Range){address + 2 * part, address + 2 * part + 2}, half(replay, origin, part));
    }
    return true;
}

static Range shuffle_place(unsigned thread) { return (Range){SHUFFLE_PLACES + thread, SHUFFLE_PLACES + thread + 1}; }

// Only those of a whole warp that name their source outright are told apart.
static Range shuffle_source(const LoadReplay *replay, const IrInstruction *shuffle) {
    ReplayedValue lane = replay->values[ir_input(shuffle, 1)], limits = replay->values[ir_input(shuffle, 2)];
    unsigned thread = replay->of->thread, bits = lane.bits % WARP_SIZE;
    if (!lane.is_known || !limits.is_known || limits.bits != WARP_SIZE - 1) return ALL_ADDRESSES;
    if (ptx_has(shuffle->ptx, PTX_MOD_BFLY)) return shuffle_place(thread ^ bits);
    return ptx_has(shuffle->ptx, PTX_MOD_IDX) ? shuffle_place(thread - thread % WARP_SIZE + bits) : ALL_ADDRESSES;
}

static void run_shuffle(LoadReplay *replay, const IrInstruction *shuffle) {
    LoadOrigin given = unite(replay, replay->values[ir_input(shuffle, 0)].origin, replay->control), taken = 0;
    PassedValue place = {replay->course->epoch, shuffle_place(replay->of->thread)};
    if (replay->of->taken)
        settle_gift(replay, (ReplayedGift){place, given}, place.epoch);
    else
        use(replay, given);
    for (size_t i = 1; shuffle->outputs + i < shuffle->count; i++)
        use(replay, replay->values[ir_input(shuffle, i)].origin);
    if (replay->course->lists_takes) taken = list_load(replay, shuffle_source(replay, shuffle));
    IR_EACH_OUTPUT (output, shuffle) define(replay, *output, (ReplayedValue){.origin = taken});
}

static bool is_matrix_load(const IrInstruction *instruction) {
    const PtxInstruction *ptx = instruction->ptx;
    return ptx && ptx->operation == PTX_OP_LDMATRIX && ptx->shape.m == MATRIX_SIDE && ptx->types[0] == PTX_B16 &&
           ptx_space(ptx) == PTX_SPACE_SHARED && instruction->count > instruction->outputs;
}

// Other lanes give the addresses of the rows, so a take names a lane's row until locate_rows has them all.
static void run_matrix_load(LoadReplay *replay, const IrInstruction *load) {
    ReplayedValue base = replay->values[ir_input(load, 0)];
    uint64_t thread = replay->of->thread, lane = thread % WARP_SIZE;
    use(replay, base.origin);
    if (replay->course->lists_takes && base.is_known && !replay->is_unsure)
        replay->has_failed |= !map_put(replay->course->rows, hash_mix(replay->course->epoch, thread),
                                       (void *)(uintptr_t)(ROW_PLACES + (uint32_t)(base.bits + load->immediate)));
    for (uint64_t matrix = 0; matrix < load->outputs; matrix++) {
        LoadOrigin halves[2] = {0};
        for (uint64_t i = 0; replay->course->lists_takes && i < 2; i++) {
            uint64_t row = lane / 4, column = lane % 4 * 2 + i;
            bool is_transposed = ptx_has(load->ptx, PTX_MOD_TRANS);
            uint64_t giver = thread - lane + matrix * MATRIX_SIDE + (is_transposed ? column : row);
            halves[i] = list_element(replay, ROW_PLACES + giver * ROW_BYTES + (is_transposed ? row : column) * 2, 2);
        }
        define(replay, load->operands[matrix], (ReplayedValue){.origin = pair(replay, halves[0], halves[1])});
    }
}

static void locate_rows(PassedValues *taken, const Map *rows) {
    ARRAY_EACH (take, taken) {
        if (take->bytes.low < ROW_PLACES) continue;
        uint64_t place = take->bytes.low - ROW_PLACES;
        uint64_t row = (uintptr_t)map_get(rows, hash_mix(take->epoch, place / ROW_BYTES));
        uint64_t address = row - ROW_PLACES + place % ROW_BYTES;
        take->bytes = row ? (Range){address, address + 2} : ALL_ADDRESSES;
    }
}

// Such as a product of matrices, an asynchronous copy, or an atomic.
static bool may_read_shared_unseen(const IrInstruction *instruction) {
    if (!instruction->ptx || ir_has(instruction, IR_IS_REMOVABLE)) return false;
    if (ir_has(instruction, IR_ACCESSES) && ptx_space(instruction->ptx) == PTX_SPACE_GLOBAL) return false;
    return instruction->opcode != IR_STORE && instruction->opcode != IR_BARRIER;
}

static void list_store(LoadReplay *replay, const IrInstruction *store) {
    ReplayedValue base = replay->values[ir_input(store, 0)];
    uint64_t address = base.bits + store->immediate,
             size = (uint64_t)(store->count - 1) * ptx_type_bits(store->ptx->types[0]) / 8;
    use(replay, list_load(replay, base.is_known ? (Range){address, address + size} : ALL_ADDRESSES));
}

static void count_barrier(LoadReplay *replay, const PtxInstruction *barrier) {
    if (ptx_has(barrier, PTX_MOD_WARP)) return;
    bool is_plain = ptx_has(barrier, PTX_MOD_SYNC) && barrier->operand_count == 1 && !replay->is_unsure;
    replay->interval = replay->interval && is_plain ? replay->interval + 1 : 0;
}

static void run_instruction(LoadReplay *replay, const IrInstruction *instruction) {
    ReplayCourse *course = replay->course;
    // What else reads memory at the site, such as an asynchronous copy, is not followed.
    if (instruction->opcode == IR_EFFECT && instruction->ptx && !is_matrix_load(instruction) &&
        is_in_question(replay, instruction))
        replay->has_failed = true;
    if (instruction->opcode == IR_STORE && may_be_global(instruction) && is_in_question(replay, instruction))
        list_store(replay, instruction);
    if (instruction->opcode == IR_BARRIER) count_barrier(replay, instruction->ptx);
    if (instruction->ptx && instruction->ptx->operation == PTX_OP_LD && ir_is_weak_load(instruction)) {
        run_load(replay, instruction);
    } else if (is_matrix_load(instruction)) {
        run_matrix_load(replay, instruction);
    } else if (is_shuffle(instruction)) {
        run_shuffle(replay, instruction);
    } else if (!is_shared_store(instruction) || !run_shared_store(replay, instruction)) {
        if (course->lists_takes && may_read_shared_unseen(instruction)) use(replay, list_load(replay, ALL_ADDRESSES));
        run_computation(replay, instruction);
    }
    if (instruction->opcode != IR_BARRIER && !is_shuffle(instruction) && !is_matrix_load(instruction)) return;
    course->epoch++;
    course->meetings = hash_mix(course->meetings, instruction - replay->code);
}

// ---- Control

// The least stretch of instructions around a branch that no other leaves, but for its end.
static Range stretch_around(const IrInstruction *code, uint32_t branch) {
    Range stretch = {branch, branch + 1};
    for (Range before = {0}; before.low != stretch.low || before.high != stretch.high;) {
        before = stretch;
        for (uint64_t at = before.low; at < before.high; at++)
            if (ir_has(&code[at], IR_HAS_TARGET))
                stretch = (Range){min_u64(stretch.low, code[at].target), max_u64(stretch.high, code[at].target)};
    }
    return stretch;
}

// In a loop any value may flow into any other, and into whether it ends.
static void run_unsure_loop(LoadReplay *replay, Range stretch) {
    for (const IrInstruction *at = replay->code + stretch.low; at < replay->code + stretch.high; at++)
        IR_EACH_OUTPUT (output, at) replay->values[*output].is_known = false;
    size_t first_new = replay->nodes.count;
    for (const IrInstruction *at = replay->code + stretch.low; at < replay->code + stretch.high; at++) {
        use(replay, origin_of_inputs(replay, at));
        if (!ir_has(at, IR_HAS_TARGET | IR_IS_CONDITIONAL)) run_instruction(replay, at);
    }
    for (size_t node = first_new; node < replay->nodes.count; node++) use(replay, node + 1);
}

static void run_unsure(LoadReplay *replay, Range stretch) {
    bool loops = false;
    for (uint64_t at = stretch.low; at < stretch.high; at++)
        loops |= ir_has(&replay->code[at], IR_HAS_TARGET) && replay->code[at].target <= at;
    replay->is_unsure = true;
    if (loops) run_unsure_loop(replay, stretch);
    for (const IrInstruction *at = replay->code + stretch.low; !loops && at < replay->code + stretch.high; at++) {
        if (ir_has(at, IR_HAS_TARGET))
            replay->control = origin_of_inputs(replay, at);
        else
            run_instruction(replay, at);
    }
    replay->is_unsure = false;
    replay->control = 0;
}

// Gives the instruction that comes next, or the count of them at the thread's end.
static uint64_t step(LoadReplay *replay, uint64_t at) {
    const IrInstruction *instruction = &replay->code[at];
    uint64_t end = replay->of->function->instructions.count;
    if (!ir_has(instruction, IR_HAS_TARGET | IR_IS_CONDITIONAL)) {
        run_instruction(replay, instruction);
        return ir_has(instruction, IR_ENDS_FLOW) ? end : at + 1;
    }
    if (instruction->opcode == IR_JUMP) return instruction->target;
    ReplayedValue condition = replay->values[ir_input(instruction, 0)];
    if (!condition.is_known) {
        Range stretch = stretch_around(replay->code, at);
        run_unsure(replay, stretch);
        replay->course->steps += stretch.high - stretch.low;
        return stretch.high;
    }
    use(replay, condition.origin);
    if ((condition.bits & 1) == instruction->negated) return at + 1;
    if (instruction->opcode == IR_EXIT_IF) return end;
    // Another thread may make the store that this one's guard rules out.
    if (instruction->target == at + 2) note_write(replay, instruction + 1);
    return instruction->target;
}

// Shared variables may lie over one another, so addresses are known only where there is one.
static void define_constants(LoadReplay *replay) {
    const IrFunction *function = replay->of->function;
    const PtxVariable *shared = NULL;
    bool has_several = false;
    ARRAY_EACH (value, &function->values) {
        if (value->kind != IR_SYMBOL || value->variable->space != PTX_SPACE_SHARED) continue;
        has_several |= shared && shared != value->variable;
        shared = value->variable;
    }
    ARRAY_EACH (value, &function->values)
        if (value->kind == IR_IMMEDIATE || (value->kind == IR_SYMBOL && value->variable == shared && !has_several))
            replay->values[value - function->values.items] = (ReplayedValue){value->bits, .is_known = true};
}

static void run_thread(LoadReplay *replay) {
    define_constants(replay);
    replay->interval = 1;
    for (uint64_t at = 0; at < replay->of->function->instructions.count && !replay->has_failed;) {
        at = step(replay, at);
        replay->has_failed |= ++replay->course->steps > MAX_STEPS;
    }
    if (replay->has_failed) return;
    ARRAY_EACH (gift, &replay->gifts) settle_gift(replay, *gift, UINT64_MAX);
    for (size_t i = replay->nodes.count; i--;) {
        OriginNode node = replay->nodes.items[i];
        if (!node.is_used) continue;
        use(replay, node.parts[0]);
        use(replay, node.parts[1]);
        if (!node.parts[0] && !node.parts[1]) replay->loads.items[node.load].is_used = true;
    }
}

// An attempt that has read stale memory has also learnt of a write, so few are needed.
static bool replay_thread(const ReplayedThread *thread, ReplayCourse *course, ReplayedLoads *loads) {
    const IrFunction *function = thread->function;
    for (ReplayedMemory memory = {0};;) {
        *course = (ReplayCourse){course->lists_takes, course->steps, course->rows};
        LoadReplay replay = {thread,
                             function->instructions.items,
                             &memory,
                             course,
                             calloc(function->values.count + 1, sizeof *replay.values),
                             calloc(function->instructions.count, sizeof *replay.sites)};
        replay.has_failed = !replay.values || !replay.sites;
        if (!replay.has_failed) run_thread(&replay);
        free(replay.values);
        free(replay.sites);
        ARRAY_FREE(&replay.nodes);
        ARRAY_FREE(&replay.gifts);
        if (replay.has_failed || memory.is_stale) ARRAY_FREE(&replay.loads);
        *loads = replay.loads;
        if (replay.has_failed || !memory.is_stale) return !replay.has_failed;
        memory.is_stale = false;
        for (size_t i = 0; i < memory.count; i++) memory.buffers[i].is_read = false;
    }
}

ReplayedLoads replay_loads(const ReplayedThread *thread) {
    ReplayedLoads loads;
    replay_thread(thread, &(ReplayCourse){0}, &loads);
    return loads;
}

static bool passes_values_within_block(const IrFunction *function) {
    bool passes = false;
    ARRAY_EACH (instruction, &function->instructions) {
        if (instruction->ptx && instruction->ptx->operation == PTX_OP_MAPA) return false;
        passes |= is_shuffle(instruction) || is_shared_store(instruction);
    }
    return passes;
}

static int by_epoch(const void *a, const void *b) {
    uint64_t first = ((const PassedValue *)a)->epoch, second = ((const PassedValue *)b)->epoch;
    return (first > second) - (first < second);
}

// Epochs mean the same to all threads only if they meet at the same instructions.
bool replay_takers(const ReplayedThread *any, PassedValues *taken) {
    ReplayedThread thread = {any->function, any->facts, any->block, .raced = any->raced};
    Map rows = {0};
    ReplayCourse course = {.lists_takes = true, .rows = &rows};
    bool is_known = passes_values_within_block(any->function);
    for (uint64_t meetings = 0; is_known && thread.thread < dim3_volume(any->block); thread.thread++) {
        ReplayedLoads takes;
        is_known = replay_thread(&thread, &course, &takes) && (!thread.thread || course.meetings == meetings);
        meetings = course.meetings;
        ARRAY_EACH (take, &takes)
            is_known &= !take->is_used || ARRAY_PUSH(taken, (PassedValue){take->epoch, take->bytes});
        ARRAY_FREE(&takes);
    }
    locate_rows(taken, &rows);
    map_free(&rows);
    if (is_known && taken->count) qsort(taken->items, taken->count, sizeof *taken->items, by_epoch);
    return is_known;
}
