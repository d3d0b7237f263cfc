// Sees accesses just before they happen: the history keeps what they overwrite, and the inspector may watch them.
#include "engine/debug/state.h"
#include "engine/instructions/memory.h"
#include "engine/state/hooks.h"

static void note_access(Warp *warp, const WatchedAccess *watched, bool signals) {
    Launch *launch = warp_launch(warp);
    const Inspector *inspector = inspection.inspector;
    bool is_watched = inspection.interest.wants_accesses;
    if (!launch->is_speculative)
        chain_break.is_wanted |= is_watched && inspector->watches_access(watched);
    else if (signals || (is_watched && inspector->could_watch(watched)))
        speculation_abort(launch, warp->block->cluster);
}

static WatchedAccess watched_access_of(Warp *warp, const uint64_t *addresses, LaneMask lanes, uint32_t size,
                                       AccessKind kind) {
    return (WatchedAccess){{warp->block->index, warp_thread(warp, 0)},
                           lanes,
                           {warp, warp->frame},
                           addresses,
                           size,
                           kind != ACCESS_WRITE,
                           kind != ACCESS_READ};
}

// Whether a write to global memory must come in the order of the blocks. The race check tells if a plain access meets
// an atomic that need not.
static bool is_signal(const Op *op, const Warp *warp, AccessKind kind, Order order, uint64_t address) {
    if (kind != ACCESS_ATOMIC) return kind == ACCESS_WRITE && order != ORDER_WEAK;
    const Allocation *allocation = allocation_holding(address);
    // No replay has to repeat what a twin does, so its atomics may come in any order unless others are ordered by them.
    const Kernel *kernel = warp_launch(warp)->kernel;
    bool has_any_order = kernel->is_debugged ? marks_atomics_commute() : !kernel->has_ordering;
    return opcode_of(op) != IR_ATOMIC || !has_any_order || !warp->block->races || !allocation ||
           allocation_on_host(allocation);
}

void inspect_transfer(const Transfer *transfer) {
    const Access *access = &transfer->access;
    WatchedAccess watched =
        watched_access_of(transfer->warp, transfer->addresses, access->mask, access->size, access->kind);
    FOR_EACH_BIT (lane, watched.writes ? watched.lanes : 0) {
        Allocation *allocation = access->allocation ?: allocation_holding(watched.addresses[lane]);
        if (allocation && allocation->data)
            memory_note_write(allocation, watched.addresses[lane] - allocation->address, watched.size);
    }
    note_access(transfer->warp, &watched,
                access->allocation &&
                    is_signal(transfer->op, transfer->warp, access->kind, access->order, access->allocation->address));
}

// Loads, stores and atomics mostly go around transfer_next. When they do, all lanes are in the first one's object.
// Their operands are the outputs, the address and the inputs.
static void note_plain_access(const Op *op, Warp *warp, AccessKind kind) {
    const OpInfo *info = op->info;
    unsigned operand = info->outputs, elements = operand ? operand : info->count - 1;
    const void *row = op_input(op, warp->registers, operand);
    AddressMode mode = traits_of(op).mode;
    uint64_t windows = warp_launch(warp)->windows, base = mode == ADDRESS_SHARED ? windows : 0, addresses[WARP_SIZE];
    uint64_t first = base + lane_address(op, warp->registers, row, mode, __builtin_ctz(warp->mask));
    bool signals = kind != ACCESS_READ && first - windows >= WINDOW_COUNT * WINDOW_SIZE &&
                   is_signal(op, warp, kind, traits_of(op).order, first);
    if (!inspection.interest.wants_accesses && !signals) return;
    FOR_EACH_LANE (lane) addresses[lane] = base + lane_address(op, warp->registers, row, mode, lane);
    WatchedAccess watched =
        watched_access_of(warp, addresses, warp->mask, elements * ptx_type_bits(info->types[!operand]) / 8, kind);
    note_access(warp, &watched, signals);
}

void watch_before_op(const Op *op, Warp *warp) {
    IrOpcode kind = opcode_of(op);
    if (kind == IR_LOAD) note_plain_access(op, warp, ACCESS_READ);
    if (kind == IR_STORE) note_plain_access(op, warp, ACCESS_WRITE);
    if (kind == IR_ATOMIC) note_plain_access(op, warp, ACCESS_ATOMIC);
}
