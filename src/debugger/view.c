#include "debugger/view.h"

#include "debugger/caller.h"
#include "debugger/modules.h"
#include "debugger/packet.h"
#include "model/allocation.h"

#include <string.h>

ThreadView view_of(ThreadId id) {
    ThreadView view = {id};
    if (id.block != NO_THREAD.block) view.state = inspect_thread(id, &view.live);
    return view;
}

static uint64_t address_at_depth(const ThreadView *view, uint32_t depth) {
    return address_of_place(inspect_place(&view->live, depth));
}

uint64_t view_address(const ThreadView *view) {
    return view_is_live(view) ? address_at_depth(view, view->live.depth) : IDLE_ADDRESS;
}

void view_put_registers(const ThreadView *view, uint64_t address, Text *packet) {
    uint64_t result[2] = {0};
    bool is_aggregate = false;
    if (view_is_live(view)) inspect_result(&view->live, (uint8_t *)result, sizeof result, &is_aggregate);
    GdbRegisters registers = gdb_registers_at(address, frame_address(view_is_live(view) ? view->live.depth : 0),
                                              is_aggregate ? RESULT_ADDRESS : result[0], result);
    packet_put_hex(packet, &registers, sizeof registers);
}

AddressOwner address_owner(uint64_t address) {
    uint64_t window = (address - window_base(0)) / WINDOW_SIZE;
    return window == WINDOW_LOCAL || is_in_frames(address) ? OWNER_THREAD
           : window == WINDOW_SHARED                       ? OWNER_BLOCK
                                                           : OWNER_NONE;
}

// Copies what a small object has from `offset` on.
static size_t copy_from(const void *object, size_t object_size, uint64_t offset, void *bytes, size_t size) {
    size = offset < object_size ? min_u64(size, object_size - offset) : 0;
    if (size) memcpy(bytes, (const uint8_t *)object + offset, size);
    return size;
}

static size_t read_symbol(const ThreadView *view, uint32_t depth, const SymbolFile *file, uint64_t offset, void *bytes,
                          size_t size) {
    uint64_t index = offset / sizeof(uint64_t), address = 0;
    const IndirectSymbol *symbol = file && index < file->symbols.count ? &file->symbols.items[index] : NULL;
    if (symbol && (symbol->variable->space == PTX_SPACE_GLOBAL || symbol->variable->space == PTX_SPACE_CONST)) {
        address = inspect_global_address(inspect_launch().program, symbol->variable);
        if (address) address += symbol->offset;
    } else if (symbol && view_is_live(view)) {
        address = inspect_address(&view->live, depth, symbol->variable, symbol->offset);
    }
    return address ? copy_from(&address, sizeof address, offset % sizeof address, bytes, size) : 0;
}

// Gives false unless the bytes lie within one register of a live thread, or in a slot whose index is NOT_SET.
static bool find_register(const ThreadView *view, uint64_t address, size_t size, uint32_t *index, uint32_t *within) {
    uint64_t offset = address % FRAME_SPAN;
    *within = offset % REGISTER_BYTES;
    if (!is_in_frames(address) || frame_depth(address) > view->live.depth || offset < FRAME_REGISTERS ||
        offset >= FRAME_SYMBOLS || size > REGISTER_BYTES - *within)
        return false;
    *index = (offset - FRAME_REGISTERS) / REGISTER_BYTES;
    if (offset < FRAME_SLOTS) return true;
    CodePlace place = inspect_place(&view->live, frame_depth(address));
    const SymbolFile *file = module_of(place.function);
    const SlotRange *live_range =
        file ? symbol_file_slot_at(file, (offset - FRAME_SLOTS) / REGISTER_BYTES, address_of_place(place)) : NULL;
    if (live_range) *index = live_range->index;
    return live_range;
}

static size_t read_frame(const ThreadView *view, uint64_t address, void *bytes, size_t size) {
    uint32_t depth = frame_depth(address);
    if (depth > view->live.depth) return 0;
    uint64_t offset = address - frame_address(depth);
    if (offset >= FRAME_SYMBOLS)
        return read_symbol(view, depth, module_of(inspect_place(&view->live, depth).function), offset - FRAME_SYMBOLS,
                           bytes, size);
    if (offset < FRAME_REGISTERS) {
        uint64_t link[] = {depth ? frame_address(depth - 1) : 0,
                           depth ? address_at_depth(view, depth - 1) + INSTRUCTION_BYTES : 0};
        return copy_from(link, sizeof link, offset, bytes, size);
    }
    uint8_t value[REGISTER_BYTES] = {0};
    uint32_t index, within;
    if (!find_register(view, address, 1, &index, &within) ||
        (index != NOT_SET && !inspect_register(&view->live, depth, index, value)))
        return 0;
    return copy_from(value, sizeof value, within, bytes, size);
}

bool view_register_at(const ThreadView *view, uint64_t address, uint32_t *depth, uint32_t *index) {
    *depth = frame_depth(address);
    return find_register(view, address, 1, index, &(uint32_t){0});
}

bool view_is_not_set(const ThreadView *view, uint64_t address) {
    uint32_t depth, index;
    return view_is_live(view) && view_register_at(view, address, &depth, &index) && index == NOT_SET;
}

static size_t read_piece(const ThreadView *view, uint64_t address, void *bytes, size_t size) {
    const size_t caller_bytes = CALLER_REGISTER_COUNT * sizeof(uint64_t);
    if (address - CALLER_ADDRESS < caller_bytes)
        return copy_from(caller_registers(), caller_bytes, address - CALLER_ADDRESS, bytes, size);
    const SymbolFile *file = address >= CODE_START ? module_at(address) : NULL;
    // gdb looks for a prologue before it can read the file that it is loading.
    const FunctionRange *range = file ? symbol_file_function_at(file, address) : NULL;
    if (range)
        return copy_from(instruction_bytes(range, address), INSTRUCTION_BYTES, address % INSTRUCTION_BYTES, bytes,
                         size);
    if (file) return read_symbol(view, 0, file, address - file->code_end, bytes, size);
    if (!view_is_live(view)) return inspect_read(NULL, address, bytes, size);
    if (is_in_frames(address)) return read_frame(view, address, bytes, size);
    if (address - BUILTINS_ADDRESS < sizeof(Builtins)) {
        LaunchView launch = inspect_launch();
        Builtins builtins = {dim3_at(launch.block, view->id.thread), dim3_at(launch.grid, view->id.block), launch.block,
                             launch.grid};
        return copy_from(&builtins, sizeof builtins, address - BUILTINS_ADDRESS, bytes, size);
    }
    if (address - RESULT_ADDRESS < MAX_RESULT_BYTES) {
        uint8_t result[MAX_RESULT_BYTES];
        return copy_from(result, inspect_result(&view->live, result, sizeof result, &(bool){0}),
                         address - RESULT_ADDRESS, bytes, size);
    }
    return inspect_read(&view->live, address, bytes, size);
}

size_t view_read(const ThreadView *view, uint64_t address, void *bytes, size_t size) {
    size_t done = 0;
    for (size_t piece = 1; done < size && piece; done += piece)
        piece = read_piece(view, address + done, (uint8_t *)bytes + done, size - done);
    return done;
}

bool view_write(const ThreadView *view, uint64_t address, const void *bytes, size_t size) {
    if (!is_in_frames(address))
        return inspect_write(view_is_live(view) ? view->id : (ThreadId){0}, address, bytes, size);
    uint8_t value[REGISTER_BYTES];
    uint32_t depth = frame_depth(address), index, within;
    if (!view_is_live(view) || !find_register(view, address, size, &index, &within) ||
        !inspect_register(&view->live, depth, index, value))
        return false;
    memcpy(value + within, bytes, size);
    return inspect_write_register(view->id, depth, index, value);
}

static bool read_thread_ids(const ThreadView *view, unsigned axis, uint64_t *values) {
    Dim3 size = inspect_launch().block, id = dim3_at(size, view->id.thread - view->live.lane);
    FOR_EACH_LANE (lane) {
        values[lane] = axis == 0 ? id.x : axis == 1 ? id.y : id.z;
        if (++id.x == size.x) id = id.y + 1 < size.y ? (Dim3){0, id.y + 1, id.z} : (Dim3){0, 0, id.z + 1};
    }
    return true;
}

bool view_read_lanes(const ThreadView *view, LaneMask lanes, uint64_t address, unsigned size, uint64_t *values,
                     bool *is_uniform) {
    uint32_t index, within;
    bool is_register = find_register(view, address, size, &index, &within) && index != NOT_SET;
    uint64_t in_ids = address - BUILTINS_ADDRESS - offsetof(Builtins, threadIdx);
    *is_uniform =
        in_ids >= sizeof(Dim3) && (is_in_frames(address) ? !is_register : address_owner(address) != OWNER_THREAD);
    *values = 0;
    if (*is_uniform) return view_read(view, address, values, size) == size;
    if (in_ids < sizeof(Dim3) && size == sizeof(uint32_t) && in_ids % size == 0)
        return read_thread_ids(view, in_ids / size, values);
    if (is_register && !within && frame_depth(address) == view->live.depth) {
        if (!inspect_register_row(&view->live, index, values)) return false;
        FOR_EACH_LANE (lane) values[lane] &= UINT64_MAX >> (64 - 8 * size);
        return true;
    }
    ThreadView other = *view;
    FOR_EACH_BIT (lane, lanes) {
        other.id.thread += lane - other.live.lane;
        other.live.lane = lane;
        values[lane] = 0;
        if (view_read(&other, address, &values[lane], size) != size) return false;
    }
    return true;
}

void view_note_dependency(const ThreadView *view, uint64_t address, unsigned size, ConditionInputs *condition_inputs) {
    uint32_t index, within;
    if (address - BUILTINS_ADDRESS <= sizeof(Builtins) - size) return;
    if (condition_inputs->count < MAX_CONDITION_REGISTERS && find_register(view, address, size, &index, &within) &&
        index != NOT_SET && !within && frame_depth(address) == view->live.depth)
        condition_inputs->registers[condition_inputs->count++] = index;
    else
        condition_inputs->has_more = true;
}
