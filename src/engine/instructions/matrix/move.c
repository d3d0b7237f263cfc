// Moves fragments between memory and registers, and between lanes. Undefined bits travel with their elements.
#include "engine/instructions/matrix/fragment.h"
#include "engine/instructions/matrix/padded.h"
#include "engine/memory/transfer.h"

// Registers on their way in or out. Operands are written last, since an output may also be an input.
typedef struct Staged {
    uint64_t values[MAX_REGISTERS][WARP_SIZE];
    bool tainted; // until then, `undefined` holds nothing
    Undefined undefined[MAX_REGISTERS][WARP_SIZE];
} Staged;

static void stage_nothing(Staged *staged, unsigned count) {
    memset(staged->values, 0, count * sizeof staged->values[0]);
    staged->tainted = false;
}

static void stage_operands(Staged *staged, const Op *op, Warp *warp, uint8_t *registers, LaneMask mask,
                           unsigned count) {
    staged->tainted = taint_present(warp) && taint_in_inputs(warp, op, mask);
    for (unsigned i = 0; i < count; i++) {
        const void *row = op_row(op, registers, 1 + i);
        if (ptx_type_bits(op->info->types[1 + i]) == 64)
            memcpy(staged->values[i], row, sizeof staged->values[i]);
        else
            FOR_EACH_LANE (lane) staged->values[i][lane] = ((const uint32_t *)row)[lane];
        if (staged->tainted)
            FOR_EACH_LANE (lane) staged->undefined[i][lane] = taint_get(warp, op, 1 + i, lane);
    }
}

// The outputs repeat the first `count` registers.
static void write_outputs(const Staged *staged, const Op *op, Warp *warp, uint8_t *registers, LaneMask mask,
                          unsigned count) {
    for (unsigned i = 0; i < op->info->outputs; i++) {
        void *row = op_row(op, registers, i);
        const uint64_t *values = staged->values[i % count];
        if (ptx_type_bits(op->info->types[i]) == 64)
            FOR_EACH_BIT (lane, mask) ((uint64_t *)row)[lane] = values[lane];
        else if (mask == ALL_LANES)
            FOR_EACH_LANE (lane) ((uint32_t *)row)[lane] = (uint32_t)values[lane];
        else
            FOR_EACH_BIT (lane, mask) ((uint32_t *)row)[lane] = (uint32_t)values[lane];
        if (!staged->tainted) continue;
        FOR_EACH_BIT (lane, mask)
            if (staged->undefined[i % count][lane].bits)
                taint_set(warp, op, i, lane, staged->undefined[i % count][lane]);
    }
}

// `size` bytes of a lane's register, from bit `shift`, and where they are in a payload.
typedef struct TilePiece {
    unsigned index, lane, shift, size;
    unsigned owner; // the lane that moves them to or from memory
    size_t offset;
} TilePiece;

static NOINLINE void take_undefined(Staged *staged, const Payload *payload, TilePiece piece) {
    uint64_t bits = 0;
    memcpy(&bits, payload->undefined + piece.offset, piece.size);
    if (!bits) return;
    if (!staged->tainted) memset(staged->undefined, 0, sizeof staged->undefined);
    staged->tainted = true;
    staged->undefined[piece.index][piece.lane].bits |= bits << piece.shift;
    staged->undefined[piece.index][piece.lane].taint = payload->taints[piece.owner];
}

static ALWAYS_INLINE void take_value(Staged *staged, const Payload *payload, TilePiece piece) {
    uint64_t value = 0;
    memcpy(&value, payload->bytes + piece.offset, piece.size);
    staged->values[piece.index][piece.lane] |= value << piece.shift;
}

static ALWAYS_INLINE void take(Staged *staged, const Payload *payload, TilePiece piece) {
    take_value(staged, payload, piece);
    if (UNLIKELY(payload->tainted >> piece.owner & 1)) take_undefined(staged, payload, piece);
}

static ALWAYS_INLINE void give(const Staged *staged, Payload *payload, TilePiece piece) {
    uint64_t value = staged->values[piece.index][piece.lane] >> piece.shift;
    memcpy(payload->bytes + piece.offset, &value, piece.size);
    if (LIKELY(!staged->tainted)) return;
    Undefined undefined = staged->undefined[piece.index][piece.lane];
    uint64_t bits = undefined.bits >> piece.shift & low_bits((uint64_t)8 * piece.size);
    memcpy(payload->undefined + piece.offset, &bits, piece.size);
    if (!bits) return;
    payload->tainted |= 1u << piece.owner;
    payload->taints[piece.owner] = undefined.taint;
}

static ALWAYS_INLINE void exchange(Staged *staged, Payload *payload, bool stores, TilePiece piece) {
    if (stores)
        give(staged, payload, piece);
    else
        take(staged, payload, piece);
}

// Each lane's piece of one register is at its offset in a payload of `share` bytes a lane.
typedef struct TilePieces {
    unsigned index, shift, size, share;
    uint32_t offsets[WARP_SIZE];
} TilePieces;

static ALWAYS_INLINE void exchange_sized(Staged *staged, Payload *payload, bool stores, const TilePieces *pieces,
                                         unsigned size) {
    unsigned index = pieces->index, shift = pieces->shift, share_bits = __builtin_ctz(pieces->share);
    if (!stores && !payload->tainted)
        FOR_EACH_LANE (lane)
            take_value(staged, payload, (TilePiece){index, lane, shift, size, 0, pieces->offsets[lane]});
    else
        FOR_EACH_LANE (lane) {
            uint32_t offset = pieces->offsets[lane];
            exchange(staged, payload, stores, (TilePiece){index, lane, shift, size, offset >> share_bits, offset});
        }
}

// With a constant size, the copies are plain moves.
static void exchange_pieces(Staged *staged, Payload *payload, bool stores, const TilePieces *pieces) {
    switch (pieces->size) {
    case 1: exchange_sized(staged, payload, stores, pieces, 1); break;
    case 2: exchange_sized(staged, payload, stores, pieces, 2); break;
    case 4: exchange_sized(staged, payload, stores, pieces, 4); break;
    default: exchange_sized(staged, payload, stores, pieces, 8); break;
    }
}

// A matrix in memory, as lines that are its rows or its columns.
typedef struct Tile {
    const Fragment *fragment;
    const uint64_t *bases;
    int64_t stride, length; // in elements
    bool by_column, stores;
} Tile;

// Gives the size of the pieces: a whole register where its elements are neighbours in memory.
static unsigned tile_places(const Tile *tile, int64_t stride, FragmentLayout *places) {
    const Fragment *fragment = tile->fragment;
    fragment_places(fragment, tile->by_column ? 1 : stride, tile->by_column ? stride : 1, places);
    return (fragment->bits < 8 || (fragment->bits < 32 && places->elements[1] == 1) ? 32 : fragment->bits) / 8;
}

// Each lane accesses its own elements, as on hardware.
static void move_by_element(Staged *staged, const Tile *tile, const Op *op, Warp *warp, LaneMask mask) {
    unsigned bits = tile->fragment->bits, per_register = tile->fragment->per_register;
    FragmentLayout places;
    TilePieces pieces = {.size = tile_places(tile, tile->stride, &places)};
    pieces.share = pieces.size;
    FOR_EACH_LANE (lane) pieces.offsets[lane] = lane * pieces.size;
    for (unsigned element = 0; element < tile->fragment->registers * per_register; element += pieces.size * 8 / bits) {
        uint64_t addresses[WARP_SIZE];
        FOR_EACH_LANE (lane)
            addresses[lane] = tile->bases[lane] + ((places.lanes[lane] + places.elements[element]) * bits >> 3);
        Payload payload;
        payload.tainted = 0;
        pieces.index = element / per_register, pieces.shift = element % per_register * bits;
        if (!tile->stores) transfer_load(warp, op, addresses, mask, pieces.size, &payload);
        exchange_pieces(staged, &payload, tile->stores, &pieces);
        if (tile->stores) transfer_store(warp, op, addresses, mask, pieces.size, &payload);
    }
}

// The same bytes in one transfer, whose payload is the tile with no gaps. False if it is not aligned well enough.
static bool move_at_once(Staged *staged, const Tile *tile, const Op *op, Warp *warp, LaneMask mask) {
    unsigned bits = tile->fragment->bits, per_register = tile->fragment->per_register;
    uint64_t line_bytes = tile->length * bits / 8, stride_bytes = tile->stride * bits / 8, differing = 0;
    TilePieces pieces = {.share = tile->fragment->registers * per_register * bits / 8};
    FOR_EACH_LANE (lane) differing |= tile->bases[lane] ^ tile->bases[0];
    if (mask != ALL_LANES || differing || (tile->bases[0] | stride_bytes | line_bytes) & (pieces.share - 1))
        return false;
    uint64_t addresses[WARP_SIZE];
    FOR_EACH_LANE (lane) {
        unsigned offset = lane * pieces.share;
        addresses[lane] =
            tile->bases[0] + (offset >> __builtin_ctzll(line_bytes)) * stride_bytes + (offset & (line_bytes - 1));
    }
    Payload payload;
    payload.tainted = 0;
    if (!tile->stores) transfer_load(warp, op, addresses, mask, pieces.share, &payload);
    FragmentLayout places;
    pieces.size = tile_places(tile, tile->length, &places);
    for (unsigned element = 0; element < tile->fragment->registers * per_register; element += pieces.size * 8 / bits) {
        pieces.index = element / per_register, pieces.shift = element % per_register * bits;
        FOR_EACH_LANE (lane)
            pieces.offsets[lane] = (uint32_t)(places.lanes[lane] + places.elements[element]) * bits / 8;
        exchange_pieces(staged, &payload, tile->stores, &pieces);
    }
    if (tile->stores) transfer_store(warp, op, addresses, mask, pieces.share, &payload);
    return true;
}

static void move_fragment(Staged *staged, const Fragment *fragment, const Op *op, Warp *warp, uint8_t *registers,
                          LaneMask mask) {
    MatrixMode mode = matrix_mode_of(op);
    unsigned address = op->info->outputs, last = op->info->count - 1;
    int64_t length = mode.by_column ? fragment->rows : fragment->columns;
    Tile tile = {fragment, op_row(op, registers, address), length, length, mode.by_column, mode.choice == MATRIX_D};
    taint_check_address(warp, op, address, mask);
    if (op->info->count > fragment->operands + 1) {
        taint_check_address(warp, op, last, mask);
        tile.stride = ((const int32_t *)op_row(op, registers, last))[__builtin_ctz(mask)];
        if (mode.types[mode.choice] == PTX_B32) tile.stride /= 32;
    }
    if (!move_at_once(staged, &tile, op, warp, mask)) move_by_element(staged, &tile, op, warp, mask);
}

const Op *matrix_run_load(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    MatrixMode mode = matrix_mode_of(op);
    Fragment fragment = fragment_of(mode, mode.choice);
    Staged staged;
    stage_nothing(&staged, fragment.registers);
    move_fragment(&staged, &fragment, op, warp, registers, mask);
    write_outputs(&staged, op, warp, registers, mask, fragment.registers);
    return op + 1;
}

const Op *matrix_run_store(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    Fragment fragment = fragment_of(matrix_mode_of(op), MATRIX_D);
    Staged staged;
    stage_operands(&staged, op, warp, registers, mask, fragment.registers);
    move_fragment(&staged, &fragment, op, warp, registers, mask);
    return op + 1;
}

// Tiles are 8 by 8 halves. A register holds one; in a payload, lane 8 * tile + row has that row.
enum { TILE_ROW_BYTES = 16 };

static ALWAYS_INLINE void exchange_tiles(Staged *staged, Payload *payload, bool stores, unsigned count,
                                         bool transposes) {
    for (unsigned tile = 0; tile < count; tile++) {
        FOR_EACH_LANE (lane) {
            unsigned line = lane / 4, along = lane % 4 * 2;
            for (unsigned half = 0; half < 2; half++) {
                unsigned owner = 8 * tile + (transposes ? along + half : line),
                         column = transposes ? line : along + half;
                exchange(staged, payload, stores,
                         (TilePiece){tile, lane, 16 * half, 2, owner, owner * TILE_ROW_BYTES + 2 * column});
            }
        }
    }
}

// A transposed tile of bytes has sixteen lines across. One that is loaded has sixteen rows, and takes two registers.
static NOINLINE void exchange_byte_tiles(Staged *staged, Payload *payload, bool stores, unsigned count) {
    for (unsigned index = 0; index < count; index++) {
        FOR_EACH_LANE (lane) {
            for (unsigned byte = 0; byte < sizeof(uint32_t); byte++) {
                unsigned owner = stores ? 8 * index + lane % 4 * 2 + byte % 2 : index / 2 * 16 + lane % 4 * 4 + byte;
                unsigned column = lane / 4 + (stores ? byte / 2 : index % 2) * 8;
                exchange(staged, payload, stores,
                         (TilePiece){index, lane, 8 * byte, 1, owner, owner * TILE_ROW_BYTES + column});
            }
        }
    }
}

static NOINLINE void unpack_rows(Payload *payload, LaneMask owners, unsigned bits) {
    FOR_EACH_BIT (lane, owners) {
        padded_unpack(payload->bytes + (size_t)lane * TILE_ROW_BYTES, bits);
        if (payload->tainted >> lane & 1) padded_unpack(payload->undefined + (size_t)lane * TILE_ROW_BYTES, bits);
    }
}

const Op *matrix_run_ldmatrix(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    unsigned count = op->info->outputs;
    LaneMask owners = mask & low_bits((uint64_t)8 * count);
    Payload payload;
    Staged staged;
    memset(payload.bytes, 0, (size_t)WARP_SIZE * TILE_ROW_BYTES);
    payload.tainted = 0;
    taint_check_address(warp, op, count, owners);
    if (owners) transfer_load(warp, op, op_input(op, registers, count), owners, TILE_ROW_BYTES, &payload);
    stage_nothing(&staged, count);
    MatrixMode mode = matrix_mode_of(op);
    if (!mode.types[MATRIX_A]) unpack_rows(&payload, owners, padded_bits_of(op->info->written));
    if (mode.m == 16)
        exchange_byte_tiles(&staged, &payload, false, count);
    else
        exchange_tiles(&staged, &payload, false, count, mode.by_column);
    write_outputs(&staged, op, warp, registers, mask, count);
    return op + 1;
}

const Op *matrix_run_stmatrix(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    unsigned count = op->info->count - 1;
    LaneMask owners = mask & low_bits((uint64_t)8 * count);
    Payload payload;
    Staged staged;
    payload.tainted = 0;
    taint_check_address(warp, op, 0, owners);
    stage_operands(&staged, op, warp, registers, mask, count);
    if (matrix_mode_of(op).m == 16)
        exchange_byte_tiles(&staged, &payload, true, count);
    else
        exchange_tiles(&staged, &payload, true, count, matrix_mode_of(op).by_column);
    if (owners) transfer_store(warp, op, op_input(op, registers, 0), owners, TILE_ROW_BYTES, &payload);
    return op + 1;
}

const Op *matrix_run_movmatrix(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    Payload payload;
    Staged staged;
    payload.tainted = 0;
    stage_operands(&staged, op, warp, registers, mask, 1);
    exchange_tiles(&staged, &payload, true, 1, false);
    stage_nothing(&staged, 1);
    exchange_tiles(&staged, &payload, false, 1, true);
    write_outputs(&staged, op, warp, registers, mask, 1);
    return op + 1;
}
