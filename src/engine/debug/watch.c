// Sees accesses just before they happen: the history keeps what they overwrite, and the inspector may watch them.
#include "engine/debug/state.h"
#include "engine/instructions/memory.h"
#include "engine/state/hooks.h"

static void note_access(Warp *warp, const WatchedAccess *watched, bool signals) {
    Launch *launch = warp_launch(warp);
    const Inspector *inspector = inspection.inspector;
    bool is_watched = inspection.interest.wants_accesses;
    if (watched->writes) memory_note_stores(watched->addresses, watched->lanes, watched->size);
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

static bool is_strong_write(AccessKind kind, Order order) {
    return kind == ACCESS_ATOMIC || (kind == ACCESS_WRITE && order != ORDER_WEAK);
}

void inspect_transfer(const Transfer *transfer) {
    const Access *access = &transfer->access;
    WatchedAccess watched =
        watched_access_of(transfer->warp, transfer->addresses, access->mask, access->size, access->kind);
    note_access(transfer->warp, &watched, access->allocation && is_strong_write(access->kind, access->order));
}

// Loads, stores and atomics mostly go around transfer_next. When they do, all lanes are in the first one's object.
// Their operands are the outputs, the address and the inputs.
static void note_plain_access(const Op *op, Warp *warp, AccessKind kind) {
    const OpInfo *info = op->info;
    unsigned operand = info->outputs, elements = operand ? operand : info->count - 1;
    const void *row = op_row(op, warp->registers, operand);
    bool is_wide = row_class_of(info->types[operand]) == ROW_64;
    uint64_t windows = warp_launch(warp)->windows, offset = op->detail, addresses[WARP_SIZE];
    bool is_global =
        is_wide && ((const uint64_t *)row)[__builtin_ctz(warp->mask)] + offset - windows >= WINDOW_COUNT * WINDOW_SIZE;
    if (!inspection.interest.wants_accesses && (kind == ACCESS_READ || !is_global)) return;
    if (is_wide)
        FOR_EACH_LANE (lane) addresses[lane] = ((const uint64_t *)row)[lane] + offset;
    else
        FOR_EACH_LANE (lane) addresses[lane] = windows + (uint32_t)(((const uint32_t *)row)[lane] + offset);
    WatchedAccess watched =
        watched_access_of(warp, addresses, warp->mask, elements * ptx_type_bits(info->types[!operand]) / 8, kind);
    note_access(warp, &watched, is_global && is_strong_write(kind, traits_of(op).order));
}

void watch_before_op(const Op *op, Warp *warp) {
    IrOpcode kind = opcode_of(op);
    if (kind == IR_LOAD) note_plain_access(op, warp, ACCESS_READ);
    if (kind == IR_STORE) note_plain_access(op, warp, ACCESS_WRITE);
    if (kind == IR_ATOMIC) note_plain_access(op, warp, ACCESS_ATOMIC);
}
