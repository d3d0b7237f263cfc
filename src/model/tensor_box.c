#include "model/tensor_box.h"

enum { PADDED_ROW = 128, WIDE_PIXELS = 128, HALO_PERIOD = 32 };

// An interleaved tensor has its channels, in slices, as the last dimension but one. A row is then one slice, and the
// first dimension is stepped through like any other.
static unsigned first_outer(const TensorMap *map) { return !map->interleave; }
static unsigned slice_bytes(const TensorMap *map) { return ROW_UNIT * map->interleave; }
static unsigned box_last(const TensorMap *map, unsigned dimension) {
    return map->interleave && dimension + 1 == map->last_dimension ? 0 : map->box_last[dimension];
}

static TensorMode mode_of(const PtxInstruction *instruction) {
    if (ptx_has(instruction, PTX_MOD_GATHER4) || ptx_has(instruction, PTX_MOD_SCATTER4)) return MODE_FOUR_ROWS;
    if (ptx_has(instruction, PTX_MOD_IM2COL) || ptx_has(instruction, PTX_MOD_IM2COL_NO_OFFS)) return MODE_IM2COL;
    if (ptx_has(instruction, PTX_MOD_IM2COL_W)) return MODE_WIDE;
    return ptx_has(instruction, PTX_MOD_IM2COL_W128) ? MODE_WIDE_128 : MODE_TILE;
}

TensorRequest tensor_request_of(const PtxInstruction *instruction) {
    static const PtxModifier ranks[] = {PTX_MOD_1D, PTX_MOD_2D, PTX_MOD_3D, PTX_MOD_4D, PTX_MOD_5D};
    TensorRequest request = {mode_of(instruction), .stores = ptx_has(instruction, PTX_MOD_BULK_GROUP)};
    for (unsigned i = 0; i < COUNT_OF(ranks); i++)
        if (ptx_has(instruction, ranks[i])) request.rank = i + 1;
    return request;
}

static bool refuse(Text *problem, const char *words) {
    text_printf(problem, "%s", words);
    return false;
}

static bool check_mode(const TensorMap *map, const TensorRequest *request, Text *problem) {
    static const char *const makers[] = {"cuTensorMapEncodeTiled", "cuTensorMapEncodeIm2col",
                                         "cuTensorMapEncodeIm2colWide", "cuTensorMapEncodeIm2colWide for 128 pixels"};
    static const TensorMapLayout needed[] = {LAYOUT_TILED, LAYOUT_TILED, LAYOUT_IM2COL, LAYOUT_WIDE, LAYOUT_WIDE_128};
    if (request->rank != map->last_dimension + 1u) {
        text_printf(problem, "it is .%ud, but its map has a rank of %u", request->rank, map->last_dimension + 1);
        return false;
    }
    if (map->layout != needed[request->mode]) {
        text_printf(problem, "its mode needs a map from %s, but this one is from %s", makers[needed[request->mode]],
                    makers[map->layout]);
        return false;
    }
    if (request->mode == MODE_FOUR_ROWS && map->box_last[1])
        return refuse(problem, "gather4 and scatter4 need a map whose box is one row high");
    if (map->interleave && request->mode != MODE_TILE && request->mode != MODE_IM2COL)
        return refuse(problem, "its mode cannot use an interleaved tensor");
    if (request->stores && map->type == TENSOR_B4_PADDED)
        return refuse(problem, "the padded 4-bit type cannot be stored");
    return true;
}

bool tensor_request_check(const TensorMap *map, const TensorRequest *request, Text *problem) {
    if (!check_mode(map, request, problem)) return false;
    int64_t first = request->coordinates[0];
    int64_t multiple = tensor_type_is_padded(map->type) ? PADDED_ROW : 8 * ROW_UNIT / tensor_type_bits(map->type);
    if (!map->interleave && first % multiple) {
        text_printf(problem,
                    "its first coordinate, %ld, is not a multiple of %ld: a box must start at a multiple of 16 bytes",
                    (long)first, (long)multiple);
        return false;
    }
    for (unsigned i = 0; request->stores && i < (request->mode == MODE_FOUR_ROWS ? MAX_TENSOR_RANK : request->rank);
         i++)
        if (request->coordinates[i] < 0) {
            text_printf(problem, "its coordinate %u is %d, but a store cannot start before the tensor", i,
                        request->coordinates[i]);
            return false;
        }
    for (unsigned i = 0; request->mode == MODE_IM2COL && i + 2 < request->rank; i++) {
        unsigned dimension = first_outer(map) + i;
        int64_t at = request->coordinates[dimension], last = (int64_t)map->last[dimension] + map->upper[i];
        if (request->stores && (map->lower[i] < 0 || map->upper[i] > 0))
            return refuse(problem, "the corners of a store's map must lie within the tensor");
        if (at >= map->lower[i] && at <= last) continue;
        text_printf(problem, "its coordinate %u is %ld, but the map's corners allow only %d to %ld", dimension,
                    (long)at, map->lower[i], (long)last);
        return false;
    }
    return true;
}

static uint64_t steps_in_box(const TensorMap *map, unsigned dimension) {
    return box_last(map, dimension) / (map->skips[dimension] + 1u) + 1;
}

static uint64_t count_rows(const TensorMap *map, const TensorRequest *request) {
    uint64_t count = 1;
    switch (request->mode) {
    case MODE_TILE:
        for (unsigned i = first_outer(map); i < request->rank; i++) count *= steps_in_box(map, i);
        return count;
    case MODE_FOUR_ROWS: return 4;
    case MODE_IM2COL: return map->box_last[1] + 1u;
    case MODE_WIDE: return map->box_last[1] + 1u + request->offsets[0];
    default: return WIDE_PIXELS + WIDE_PIXELS / HALO_PERIOD * request->offsets[0];
    }
}

TensorTile tensor_box_of(const TensorMap *map, const TensorRequest *request) {
    uint32_t slice = slice_bytes(map);
    if (slice) return (TensorTile){count_rows(map, request), slice, 0, slice, slice, slice};
    int64_t bits = tensor_type_bits(map->type), row = (map->box_last[0] + 1) * bits / 8;
    int64_t start = request->coordinates[0] * bits / 8, end = (map->last[0] + 1ll) * bits / 8;
    // A store is clipped in whole units, so it also writes a row's padding.
    if (request->stores) end = (int64_t)round_up(end, ROW_UNIT);
    int64_t low = start < 0 ? 0 : start, high = start + row < end ? start + row : end;
    TensorTile box = {count_rows(map, request), row};
    if (low < high) {
        box.before = low - start;
        box.inside = high - low;
    }
    box.shared_bytes = tensor_type_is_padded(map->type) ? PADDED_ROW : row;
    box.pitch = max_u64(box.shared_bytes, swizzle_span(map->swizzle));
    return box;
}

// Addresses wrap, as Triton's ragged descriptors count on.
static TensorRow row_at(const TensorMap *map, const TensorTile *box, const int64_t *position) {
    TensorRow row = {map->address + position[0] * (int64_t)tensor_type_bits(map->type) / 8 + box->before,
                     box->inside != 0};
    if (map->interleave)
        row = (TensorRow){map->address + position[0] * slice_bytes(map), (uint64_t)position[0] <= map->last[0]};
    for (unsigned i = 1; i <= map->last_dimension; i++) {
        row.address += (uint64_t)position[i] * map->strides[i - 1];
        row.is_inside &= (uint64_t)position[i] <= map->last[i];
    }
    return row;
}

static void step_in_tile(const TensorMap *map, const TensorRequest *request, int64_t *position) {
    for (unsigned i = first_outer(map); i < request->rank; i++) {
        position[i] += map->skips[i] + 1;
        if (position[i] <= (int64_t)request->coordinates[i] + box_last(map, i)) return;
        position[i] = request->coordinates[i];
    }
}

// Pixels run through the bounding box, and then on to the next image. A wide map's box is one pixel high and deep.
static void step_in_image(const TensorMap *map, unsigned dimensions, int64_t *position) {
    for (unsigned corner = 0, i = first_outer(map); corner < dimensions; corner++, i++) {
        position[i] += map->skips[i] + 1;
        if (position[i] <= (int64_t)map->last[i] + map->upper[corner]) return;
        position[i] = map->lower[corner];
    }
    position[map->last_dimension] += map->skips[map->last_dimension] + 1;
}

static TensorRow pixel_at(const TensorMap *map, const TensorTile *box, const int64_t *position, const uint16_t *offsets,
                          unsigned offset_count) {
    int64_t shifted[MAX_TENSOR_RANK];
    for (unsigned i = 0; i < MAX_TENSOR_RANK; i++) shifted[i] = position[i];
    for (unsigned i = 0; i < offset_count; i++) shifted[first_outer(map) + i] += offsets[i];
    return row_at(map, box, shifted);
}

// The halos, which are the pixels that would come next, follow all the others.
static void wide_rows(const TensorMap *map, const TensorRequest *request, const TensorTile *box, int64_t *position,
                      TensorRow *rows, size_t count) {
    size_t halo = request->offsets[0], pixels = request->mode == MODE_WIDE ? map->box_last[1] + 1u : WIDE_PIXELS;
    size_t period = request->mode == MODE_WIDE ? pixels : HALO_PERIOD;
    for (size_t at = 0; at < pixels + halo; at++) {
        TensorRow row = pixel_at(map, box, position, &request->offsets[1], 1);
        if (at < pixels && at < count) rows[at] = row;
        for (size_t part = 0; (part + 1) * period <= min_u64(at, pixels); part++) {
            size_t past = at - (part + 1) * period, place = pixels + part * halo + past;
            if (past < halo && place < count) rows[place] = row;
        }
        step_in_image(map, 1, position);
    }
}

void tensor_box_rows(const TensorMap *map, const TensorRequest *request, const TensorTile *box, TensorRow *rows,
                     size_t count) {
    int64_t position[MAX_TENSOR_RANK];
    for (unsigned i = 0; i < MAX_TENSOR_RANK; i++) position[i] = request->coordinates[i];
    if (request->mode >= MODE_WIDE) {
        wide_rows(map, request, box, position, rows, count);
        return;
    }
    for (size_t at = 0; at < count; at++) {
        if (request->mode == MODE_IM2COL) {
            rows[at] = pixel_at(map, box, position, request->offsets, request->rank - 2);
            step_in_image(map, request->rank - 2, position);
            continue;
        }
        if (request->mode == MODE_FOUR_ROWS) position[1] = request->coordinates[1 + at];
        rows[at] = row_at(map, box, position);
        step_in_tile(map, request, position);
    }
}

SwizzlePattern swizzle_pattern(const TensorMap *map) {
    static const uint8_t masks[] = {
        [SWIZZLE_32] = 0x10, [SWIZZLE_64] = 0x30, [SWIZZLE_128] = 0x70, [SWIZZLE_96] = 0x10};
    if (map->atom == ATOM_16) return (SwizzlePattern){3, masks[map->swizzle]};
    return map->atom == ATOM_64 ? (SwizzlePattern){1, 0x40} : (SwizzlePattern){2, 0x60};
}
