// Moves a tensor copy's rows between global memory and their swizzled units in shared memory.
#include "engine/checks/faults.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/instructions/tensor/tensor.h"
#include "engine/state/hooks.h"

#include <string.h>

// The longest row is 256 elements of 8 bytes. The NaN is the same for every type, in each 16 bits.
enum { LONGEST_ROW = 256 * 8, FILL_NAN = 0x7ff7, HALF_UNIT = UNIT_BYTES / 2, FLIP_BIT = 128, B6_BYTES = 12 };

// The generic address of a unit of a row. The windows are aligned, so the swizzle can work on its low half.
static ALWAYS_INLINE uint64_t unit_address(const TensorCopy *copy, SwizzlePattern pattern, size_t row, uint32_t at) {
    uint64_t plain = copy->tile_address + row * copy->box.pitch + at;
    return plain ^ (uint32_t)plain ^ swizzled(pattern, plain);
}

// How many bytes of global memory go with a unit.
static unsigned bytes_per_unit(const TensorCopy *copy) {
    return copy->box.row_bytes / (copy->box.shared_bytes / UNIT_BYTES);
}

static void flip_if_due(const TensorCopy *copy, uint64_t address, uint8_t *unit) {
    if (copy->map.atom != ATOM_32_FLIP_8 || !(address & FLIP_BIT)) return;
    uint8_t low[HALF_UNIT];
    memcpy(low, unit, HALF_UNIT);
    memcpy(unit, unit + HALF_UNIT, HALF_UNIT);
    memcpy(unit + HALF_UNIT, low, HALF_UNIT);
}

static void find_units(const TensorCopy *copy, UnitSet *units) {
    enum { LINE = 128 }; // a swizzle moves a unit only within its line
    SwizzlePattern pattern = swizzle_pattern(&copy->map);
    const TensorTile *box = &copy->box;
    size_t row = 0;
    units_clear(units);
    if (box->pitch == box->shared_bytes && copy->tile_address % LINE == 0) {
        size_t whole = copy->tile_rows * box->pitch / LINE * LINE;
        units_add_range(units, region_offset(&copy->tile, copy->tile_address), whole);
        row = whole / box->pitch;
    }
    for (; row < copy->tile_rows; row++)
        for (uint32_t at = 0; at < box->shared_bytes; at += UNIT_BYTES)
            units_add_bits(units, region_offset(&copy->tile, unit_address(copy, pattern, row, at)), 1);
}

// The longest box that starts with these rows, and how many it takes.
static size_t take_box(const TensorRow *rows, size_t count, Box *box) {
    size_t span = 1;
    while (span < count && rows[span].is_inside && box->axis_count < MAX_BOX_AXES) {
        uint64_t stride = rows[span].address - rows[0].address;
        size_t end = span;
        while (end < count && rows[end].is_inside && rows[end].address - rows[end - span].address == stride) end++;
        if ((int64_t)stride <= 0 || end < 2 * span) break;
        box_repeat(box, end / span, stride);
        span *= end / span;
    }
    return span;
}

// `values` has `box.inside` bytes for each row.
static void judge_tensor(const TensorCopy *copy, AccessKind kind, const uint8_t *values) {
    for (size_t row = 0; row < copy->tile_rows;) {
        if (!copy->rows[row].is_inside) {
            row++;
            continue;
        }
        Box box = {1, copy->box.inside};
        size_t taken = take_box(copy->rows + row, copy->tile_rows - row, &box);
        bulk_judge_box(&copy->bulk, &copy->tensor, copy->rows[row].address, &box, kind,
                       values ? values + row * copy->box.inside : NULL);
        row += taken;
    }
}

static void announce(const TensorCopy *copy, AccessKind in_tensor, AccessKind in_tile) {
    SwizzlePattern pattern = swizzle_pattern(&copy->map);
    for (size_t row = 0; debugger_hooks && row < copy->tile_rows; row++) {
        if (copy->rows[row].is_inside) bulk_announce(&copy->bulk, copy->rows[row].address, copy->box.inside, in_tensor);
        for (uint32_t at = 0; at < copy->box.shared_bytes; at += UNIT_BYTES)
            bulk_announce(&copy->bulk, unit_address(copy, pattern, row, at), UNIT_BYTES, in_tile);
    }
}

static bool rounds(const TensorCopy *copy) {
    return copy->map.type == TENSOR_TF32 || copy->map.type == TENSOR_TF32_FTZ;
}

static void round_to_tf32(uint8_t *bytes, size_t size) {
    enum { DROPPED_BITS = 13, DROPPED = (1 << DROPPED_BITS) - 1 };
    for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
        uint32_t bits;
        memcpy(&bits, bytes + at, sizeof bits);
        bits = (bits & ~F32_SIGN) > F32_INFINITY ? F32_NAN : bits + DROPPED / 2 + (bits >> DROPPED_BITS & 1);
        bits &= ~(uint32_t)DROPPED;
        memcpy(bytes + at, &bits, sizeof bits);
    }
}

// The row as it would be in a tensor with no edges.
static const uint8_t *whole_row(const TensorCopy *copy, const TensorRow *row, uint8_t *spare) {
    const TensorTile *box = &copy->box;
    const uint8_t *source = row->is_inside ? region_bytes(&copy->tensor, row->address) : NULL;
    if (source && box->inside == box->row_bytes && !rounds(copy)) return source;
    uint16_t fill = copy->map.fills_nan ? FILL_NAN : 0;
    for (size_t at = 0; at < box->row_bytes; at += sizeof fill) memcpy(spare + at, &fill, sizeof fill);
    if (source) memcpy(spare + box->before, source, box->inside);
    if (source && rounds(copy)) round_to_tf32(spare + box->before, box->inside);
    return spare;
}

static void load_row_slowly(const TensorCopy *copy, SwizzlePattern pattern, size_t row, const uint8_t *bytes) {
    const TensorTile *box = &copy->box;
    unsigned size = bytes_per_unit(copy);
    for (uint32_t at = 0, from = 0; at < box->shared_bytes; at += UNIT_BYTES, from += size) {
        uint64_t address = unit_address(copy, pattern, row, at);
        uint8_t unit[UNIT_BYTES] = {0}, undefined[UNIT_BYTES] = {0};
        Range inside = range_common((Range){from, from + size}, (Range){box->before, box->before + box->inside});
        Taint taint = 0;
        memcpy(unit, bytes + from, size);
        if (copy->rows[row].is_inside && inside.low < inside.high)
            taint = bulk_get_undefined(&copy->bulk, &copy->tensor, copy->rows[row].address + inside.low - box->before,
                                       inside.high - inside.low, undefined + (inside.low - from));
        flip_if_due(copy, address, unit);
        flip_if_due(copy, address, undefined);
        bulk_write(&copy->bulk, &copy->tile, address, unit, UNIT_BYTES, undefined, taint);
    }
}

static void define_units(Definedness *shadow, const UnitSet *units) {
    for (size_t chunk = units->first; shadow && chunk < units->end; chunk++) {
        uint64_t bits = units->chunks[chunk];
        if (bits == UINT64_MAX) definedness_set(shadow, chunk * CHUNK_BYTES, CHUNK_BYTES);
        for (bits = bits == UINT64_MAX ? 0 : bits; bits; bits &= bits - 1)
            definedness_set(shadow, chunk * CHUNK_BYTES + (size_t)__builtin_ctzll(bits) * UNIT_BYTES, UNIT_BYTES);
    }
}

void tensor_load(const TensorCopy *copy) {
    UnitSet units;
    find_units(copy, &units);
    announce(copy, ACCESS_READ, ACCESS_WRITE);
    judge_tensor(copy, ACCESS_READ, NULL);
    bulk_judge_units(&copy->bulk, &copy->tile, &units, ACCESS_WRITE);
    define_units(region_open_shadow(&copy->tile), &units);

    const TensorTile box = copy->box;
    SwizzlePattern pattern = swizzle_pattern(&copy->map);
    bool is_plain = box.row_bytes == box.shared_bytes && copy->map.atom != ATOM_32_FLIP_8;
    uint8_t spare[LONGEST_ROW], *tile = region_bytes(&copy->tile, copy->tile_address);
    uint32_t start = copy->tile_address;
    for (size_t row = 0; row < copy->tile_rows; row++) {
        // Rows are often a page apart, which no processor foresees. The next box most often starts where they end.
        enum { ROWS_AHEAD = 8 };
        const TensorRow *source = &copy->rows[row];
        if (row + ROWS_AHEAD < copy->tile_rows && source[ROWS_AHEAD].is_inside)
            for (uint32_t at = 0; at < 2 * box.inside; at += 64)
                __builtin_prefetch(region_bytes(&copy->tensor, source[ROWS_AHEAD].address) + at);
        const uint8_t *bytes = whole_row(copy, source, spare);
        if (!is_plain || (source->is_inside && !region_is_defined(&copy->tensor, source->address, box.inside))) {
            load_row_slowly(copy, pattern, row, bytes);
            continue;
        }
        for (uint32_t at = 0, plain = start + row * box.pitch; at < box.row_bytes; at += UNIT_BYTES)
            memcpy(tile + (int32_t)(swizzled(pattern, plain + at) - start), bytes + at, UNIT_BYTES);
    }
    copy->bulk.warp->block->cluster->watching = false;
}

// Sixteen bytes of six bits each become twelve.
static void pack_six_bits(uint8_t *unit) {
    unsigned __int128 packed = 0;
    for (unsigned i = 0; i < UNIT_BYTES; i++) packed |= (unsigned __int128)(unit[i] & 0x3f) << 6 * i;
    memcpy(unit, &packed, B6_BYTES);
}

static void take_unit(const TensorCopy *copy, uint64_t address, uint8_t *unit) {
    flip_if_due(copy, address, unit);
    if (copy->map.type == TENSOR_B6_PADDED) pack_six_bits(unit);
}

static void store_row_slowly(const TensorCopy *copy, SwizzlePattern pattern, size_t row, const uint8_t *bytes) {
    unsigned size = bytes_per_unit(copy);
    for (uint32_t at = 0, to = 0; to < copy->box.inside; at += UNIT_BYTES, to += size) {
        uint64_t address = unit_address(copy, pattern, row, at);
        uint8_t undefined[UNIT_BYTES];
        Taint taint = bulk_get_undefined(&copy->bulk, &copy->tile, address, UNIT_BYTES, undefined);
        take_unit(copy, address, undefined);
        bulk_write(&copy->bulk, &copy->tensor, copy->rows[row].address + to, bytes + to, size, undefined, taint);
    }
}

static bool are_defined(const Definedness *shadow, const UnitSet *units) {
    for (size_t chunk = units->first; shadow && !shadow->whole && chunk < units->end; chunk++)
        for (uint64_t bits = units->chunks[chunk]; bits; bits &= bits - 1)
            if (!definedness_test(shadow, chunk * CHUNK_BYTES + (size_t)__builtin_ctzll(bits) * UNIT_BYTES, UNIT_BYTES))
                return false;
    return true;
}

void tensor_store(const TensorCopy *copy) {
    const TensorTile *box = &copy->box;
    uint8_t *values = malloc(copy->tile_rows * box->inside + UNIT_BYTES);
    if (!values) {
        launch_out_of_memory(warp_launch(copy->bulk.warp));
        return;
    }
    UnitSet units;
    find_units(copy, &units);
    announce(copy, bulk_write_kind(&copy->bulk), ACCESS_READ);
    bulk_judge_units(&copy->bulk, &copy->tile, &units, ACCESS_READ);
    SwizzlePattern pattern = swizzle_pattern(&copy->map);
    unsigned size = bytes_per_unit(copy);
    for (size_t row = 0; row < copy->tile_rows; row++)
        for (uint32_t at = 0, to = 0; to < box->inside; at += UNIT_BYTES, to += size) {
            uint64_t address = unit_address(copy, pattern, row, at);
            take_unit(copy, address,
                      memcpy(values + row * box->inside + to, region_bytes(&copy->tile, address), UNIT_BYTES));
        }
    judge_tensor(copy, bulk_write_kind(&copy->bulk), values);
    bool is_defined = are_defined(region_open_shadow(&copy->tile), &units);
    for (size_t row = 0; row < copy->tile_rows; row++) {
        const uint8_t *bytes = values + row * box->inside;
        if (copy->rows[row].is_inside && is_defined)
            bulk_write(&copy->bulk, &copy->tensor, copy->rows[row].address, bytes, box->inside, NULL, 0);
        else if (copy->rows[row].is_inside)
            store_row_slowly(copy, pattern, row, bytes);
    }
    free(values);
}
