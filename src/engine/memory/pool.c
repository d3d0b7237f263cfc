#include "engine/memory/pool.h"

#include "base/map.h"
#include "engine/checks/arguments.h"
#include "model/piece.h"

typedef struct MeantPiece {
    uint64_t key;     // of the launch, the op and the calls that lead to it
    uint64_t pointer; // 0 if the op is not held to a piece
    Range piece;
} MeantPiece;

// Reaching one buffer from another by an offset is legal. From the start of a pool, any number that the kernel is given
// may be such an offset; from another piece, only one that is added as it is.
static MeantPiece find_meant(const Warp *warp, const Op *op, uint64_t key) {
    const Launch *launch = warp_launch(warp);
    MeantPiece meant = {key};
    IrArguments arguments;
    if (!frame_find_arguments(warp->frame, op, &arguments) || arguments.count > 1 || arguments.adds_narrow_argument)
        return meant;
    uint64_t pointer = launch_pointer_among(launch, &arguments);
    PieceView view = piece_at(pointer);
    if (!pointer || !view.is_in_pool || view.piece.freed || pointer - view.piece.address >= view.piece.size)
        return meant;
    if ((arguments.adds_loaded_index || arguments.scales_by_argument) && !piece_at(pointer - 1).is_in_pool)
        return meant;
    meant.pointer = pointer;
    meant.piece = (Range){view.piece.address, view.piece.address + view.piece.size};
    return meant;
}

static const MeantPiece *meant_piece(const Warp *warp, const Op *op) {
    static _Thread_local MeantPiece recent[64];
    uint64_t key = hash_mix(hash_mix(0, warp_launch(warp)->serial), (uintptr_t)op);
    for (const Frame *frame = warp->frame; frame->parent; frame = frame->parent)
        key = hash_mix(key, (uintptr_t)frame->call);
    MeantPiece *cached = &recent[key % COUNT_OF(recent)];
    if (cached->key != key) *cached = find_meant(warp, op, key);
    return cached;
}

uint64_t pool_meant_pointer(const Warp *warp, const Op *op, const Region *region) {
    const MeantPiece *meant = meant_piece(warp, op);
    bool is_other = meant->pointer && region->address != meant->piece.low &&
                    meant->pointer - region->allocation->address < region->allocation->size;
    return is_other ? meant->pointer : 0;
}

uint64_t pool_pointer_left(const Transfer *transfer) {
    uint64_t pointer = pool_meant_pointer(transfer->warp, transfer->op, &transfer->region);
    Range piece = meant_piece(transfer->warp, transfer->op)->piece;
    if (!pointer || transfer->region.address > piece.low || pointer != piece.low) return pointer;
    FOR_EACH_BIT (lane, transfer->warp->mask)
        if (range_holds(piece, transfer->addresses[lane], 1)) return pointer;
    return 0;
}
