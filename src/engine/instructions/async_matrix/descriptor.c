#include "engine/instructions/async_matrix/descriptor.h"

#include "engine/checks/faults.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/instructions/matrix/padded.h"
#include "engine/memory/region.h"
#include "engine/state/warp.h"
#include "host/x86_64/interleave.h"

#include <inttypes.h>

enum { OFFSET_MASK = (1 << SHARED_OFFSET_BITS) - 1, WIDEST_SWIZZLE = 128 };
enum { MAX_UNITS = (MAX_COLUMNS + 2 * UNIT_BYTES) * MAX_LINE_BYTES / UNIT_BYTES };

static MatrixDescriptor common_fields(uint64_t bits, uint32_t width, uint32_t atom) {
    return (MatrixDescriptor){
        bits << 4 & OFFSET_MASK, bits >> 16 << 4 & OFFSET_MASK, bits >> 32 << 4 & OFFSET_MASK, width, atom,
        bits >> 49 & 7};
}

MatrixDescriptor descriptor_of_wgmma(uint64_t bits) {
    static const uint8_t widths[] = {UNIT_BYTES, 128, 64, 32};
    return common_fields(bits, widths[bits >> 62], UNIT_BYTES);
}

bool descriptor_of_tcgen05(Warp *warp, const Op *op, LaneMask lanes, uint64_t bits, MatrixDescriptor *descriptor) {
    static const uint8_t widths[] = {UNIT_BYTES, 128, 128, 0, 64, 0, 32, 0};
    *descriptor = common_fields(bits, widths[bits >> 61], bits >> 61 == 1 ? 32 : UNIT_BYTES);
    if (!descriptor->width) {
        warp_report(warp, op, lanes, KIND_INVALID_ARGUMENT,
                    "tcgen05 has the swizzle in bits 61 to 63: 0 for none, 2 for 128 bytes, 4 for 64 and 6 for 32",
                    "the matrix descriptor 0x%016" PRIx64 " names no swizzle", bits);
        launch_fail(warp_launch(warp), CUDA_ERROR_ILLEGAL_INSTRUCTION);
    } else if (bits >> 52 & 1) {
        warp_report(warp, op, lanes, KIND_UNSUPPORTED, NULL, "a matrix descriptor with an absolute leading address");
        launch_fail(warp_launch(warp), CUDA_ERROR_NOT_SUPPORTED);
    }
    return !warp_launch(warp)->result;
}

void shared_reader_begin(SharedReader *reader, Warp *warp, const Op *op, unsigned lane, Block *owner) {
    reader->warp = warp;
    reader->op = op;
    reader->lane = lane;
    reader->owner = owner;
    units_clear(&reader->units);
}

void shared_reader_judge(const SharedReader *reader, LaneMask lanes, CompletionKind completion) {
    Warp *warp = reader->warp;
    if (!warp->block->races) return;
    Access access = {.owner = reader->owner->races,
                     .completion = &(Completion){completion},
                     .mask = lanes,
                     .site = warp_site(warp, reader->op),
                     .warp = warp->index,
                     .kind = ACCESS_READ,
                     .proxy = PROXY_ASYNC};
    race_async_units(warp->block->races, &access, &reader->units);
}

// The units that are to be read are a grid. In memory a row of it runs along K, or if transposed, along M or N.
typedef struct UnitGrid {
    unsigned first_row, rows, first_unit, row_units;
    uint32_t addresses[MAX_UNITS];
} UnitGrid;

static void find_addresses(const SharedMatrix *matrix, UnitGrid *grid) {
    MatrixDescriptor layout = matrix->descriptor;
    bool swaps_steps = matrix->is_transposed && layout.width == UNIT_BYTES;
    uint32_t group_step = swaps_steps ? layout.leading : layout.stride;
    uint32_t width_step = swaps_steps ? layout.stride : layout.leading;
    unsigned group_log = __builtin_ctz(CORE_ROWS * UNIT_BYTES / layout.atom), width_log = __builtin_ctz(layout.width);
    uint32_t flipped = layout.width - layout.atom;
    for (unsigned unit = 0; unit < grid->row_units; unit++) {
        uint32_t along = (grid->first_unit + unit) * UNIT_BYTES;
        uint32_t start = layout.start + (along & (layout.width - 1)) + (along >> width_log) * width_step;
        for (unsigned i = 0, row = grid->first_row; i < grid->rows; i++, row++) {
            uint32_t plain = start + (row >> group_log) * group_step + ((row & ((1u << group_log) - 1)) << width_log);
            uint32_t flips = (plain / WIDEST_SWIZZLE - layout.base_offset) * layout.atom & flipped;
            grid->addresses[i * grid->row_units + unit] = (plain ^ flips) & OFFSET_MASK;
        }
    }
}

static const SharedBounds *variable_at(const Block *block, uint32_t offset) {
    for (const SharedBounds *each = block->shared_bounds; each < block->shared_bounds + block->shared_count; each++)
        if (offset - (each->address & OFFSET_MASK) < each->size) return each;
    return NULL;
}

// The way from true offsets to one variable's bytes.
typedef struct UnitSource {
    SharedReader *reader;
    const SharedBounds *variable;
    uint32_t start, size; // the size is of its whole units
    const Definedness *shadow;
    bool has_strayed;
} UnitSource;

static uint64_t generic_address(const UnitSource *source, uint32_t address) {
    const Block *owner = source->reader->owner;
    uint32_t rank_field = owner == source->reader->warp->block ? 0 : (owner->rank + 1) << SHARED_RANK_SHIFT;
    return owner->launch->windows + (source->variable->address | rank_field) + (int32_t)(address - source->start);
}

static void report_stray(UnitSource *source, uint32_t address) {
    const SharedReader *reader = source->reader;
    Object object = object_at(reader->warp, generic_address(source, source->start));
    fault_access(reader->warp, reader->op, reader->lane,
                 &(BadAccess){KIND_OUT_OF_BOUNDS, 0, ACCESS_READ, UNIT_BYTES, UNIT_BYTES,
                              generic_address(source, address), .object = object});
}

static void find_taints(const UnitSource *source, uint32_t address, unsigned size, Taint *taints) {
    const SharedReader *reader = source->reader;
    uint32_t offset = address - source->start;
    Taint first_read = 0;
    for (unsigned word = 0; word < size; word += WORD_BYTES) {
        uint8_t undefined[WORD_BYTES] = {0};
        Taint taint = definedness_get(source->shadow, source->variable->offset + offset + word, WORD_BYTES, undefined);
        for (unsigned i = 0; i < WORD_BYTES; i++) {
            if (undefined[i] && !taint && !first_read)
                first_read =
                    taint_from(reader->warp, reader->lane,
                               (Origin){ORIGIN_MEMORY, warp_site(reader->warp, reader->op),
                                        object_at(reader->warp, generic_address(source, address)), offset + word + i});
            taints[word + i] = undefined[i] ? taint ?: first_read : 0;
        }
    }
}

// Where a unit's bytes go: elements of `size` bytes, `step` apart. Those outside [first, end) are not wanted.
typedef struct UnitTarget {
    PackedLines *packed;
    ptrdiff_t start;
    unsigned size, step, first, end;
} UnitTarget;

static NOINLINE void read_with_care(UnitSource *source, const SharedMatrix *matrix, uint32_t address,
                                    const UnitTarget *target) {
    uint8_t unit[UNIT_BYTES] = {0};
    Taint stored[UNIT_BYTES] = {0};
    unsigned bits = matrix->padded_bits ?: 8;
    if (address - source->start < source->size) {
        uint32_t offset = source->variable->offset + address - source->start;
        memcpy(unit, source->reader->owner->shared + offset, UNIT_BYTES);
        if (source->shadow && !definedness_test(source->shadow, offset, (size_t)2 * bits))
            find_taints(source, address, 2 * bits, stored);
    } else {
        if (!source->has_strayed) report_stray(source, address);
        source->has_strayed = true;
        for (unsigned i = 0; i < UNIT_BYTES; i++) stored[i] = TAINT_EXCUSED;
    }
    if (bits < 8) padded_unpack(unit, bits);
    for (unsigned i = target->first * target->size; i < target->end * target->size; i++) {
        size_t to = target->start + (ptrdiff_t)(i / target->size * target->step + i % target->size);
        Taint taint = stored[i * bits / 8] ?: stored[(i * bits + bits - 1) / 8];
        target->packed->bytes[to] = bits == 4 ? unit[i] << 2 : unit[i];
        if (taint) packed_taint(target->packed, to, taint);
    }
}

enum { UNIT_DEFINED = UINT32_MAX / UINT8_MAX * WORD_DEFINED };

static ALWAYS_INLINE uint32_t unit_definedness(const uint8_t *words) {
    uint32_t four;
    memcpy(&four, words, sizeof four);
    return four;
}

// Whether every unit is in bounds and defined. Those in bounds are noted as read.
static bool note_units(const UnitSource *source, const UnitGrid *grid) {
    UnitSet *units = &source->reader->units;
    const Definedness *shadow = source->shadow;
    uint32_t start = source->start, size = source->size, packed_start = size ? source->variable->offset : 0, chunk = 0;
    uint64_t bits = 0;
    bool is_plain = true;
    for (unsigned i = 0; i < grid->rows * grid->row_units; i++) {
        uint32_t offset = grid->addresses[i] - start;
        if (UNLIKELY(offset >= size)) {
            is_plain = false;
            continue;
        }
        offset += packed_start;
        if (shadow) is_plain &= unit_definedness(shadow->words + offset / WORD_BYTES) == UNIT_DEFINED;
        if (offset / UNIT_BYTES / CHUNK_UNITS != chunk) {
            units_add_to_chunk(units, chunk, bits);
            chunk = offset / UNIT_BYTES / CHUNK_UNITS;
            bits = 0;
        }
        bits |= (uint64_t)1 << offset / UNIT_BYTES % CHUNK_UNITS;
    }
    units_add_to_chunk(units, chunk, bits);
    return is_plain;
}

// As many units as each has elements. Each interleaving of the list's halves moves one bit of an element's place.
static ALWAYS_INLINE void transpose_square(HostBytes *units, size_t size) {
    size_t half = UNIT_BYTES / size / 2;
#pragma GCC unroll 4
    for (size_t done = size; done < UNIT_BYTES; done *= 2) {
        HostBytes mixed[UNIT_BYTES];
#pragma GCC unroll 8
        for (size_t i = 0; i < half; i++) host_interleave(units[i], units[half + i], size, mixed + 2 * i);
#pragma GCC unroll 16
        for (size_t i = 0; i < 2 * half; i++) units[i] = mixed[i];
    }
}

static ALWAYS_INLINE void transpose_units(uint8_t *to, const uint8_t *memory, uint32_t shift, const UnitGrid *grid,
                                          size_t size) {
    size_t line_bytes = grid->rows * size, side = UNIT_BYTES / size, row_units = grid->row_units;
    for (size_t unit = 0; unit < row_units; unit++, to += side * line_bytes) {
        for (size_t row = 0; row < grid->rows; row += side) {
            HostBytes square[UNIT_BYTES];
#pragma GCC unroll 16
            for (size_t i = 0; i < side; i++)
                memcpy(&square[i], memory + (uint32_t)(grid->addresses[(row + i) * row_units + unit] + shift),
                       UNIT_BYTES);
            transpose_square(square, size);
#pragma GCC unroll 16
            for (size_t i = 0; i < side; i++) memcpy(to + i * line_bytes + row * size, &square[i], UNIT_BYTES);
        }
    }
}

static void read_plainly(const UnitSource *source, const SharedMatrix *matrix, const UnitGrid *grid, uint8_t *to) {
    const uint8_t *memory = source->reader->owner->shared;
    uint32_t shift = source->variable->offset - source->start;
    if (!matrix->is_transposed)
        for (size_t i = 0, count = (size_t)grid->rows * grid->row_units; i < count; i++)
            memcpy(to + i * UNIT_BYTES, memory + (uint32_t)(grid->addresses[i] + shift), UNIT_BYTES);
    else if (matrix->element_bytes == 1)
        transpose_units(to, memory, shift, grid, 1);
    else if (matrix->element_bytes == 2)
        transpose_units(to, memory, shift, grid, 2);
    else
        transpose_units(to, memory, shift, grid, 4);
}

static NOINLINE void find_pattern(MatrixDescriptor layout, unsigned row_units, GroupPattern *pattern) {
    UnitGrid grid;
    grid.first_row = grid.first_unit = 0, grid.rows = CORE_ROWS, grid.row_units = row_units;
    find_addresses(&(SharedMatrix){.descriptor = layout}, &grid);
    uint32_t lowest = UINT32_MAX, highest = 0, count = CORE_ROWS * row_units;
    for (unsigned i = 0; i < count; i++)
        lowest = min_u64(lowest, grid.addresses[i]), highest = max_u64(highest, grid.addresses[i]);
    *pattern = (GroupPattern){.lowest = lowest, .reach = highest - lowest};
    for (unsigned i = 0; pattern->reach < CHUNK_BYTES && i < count; i++) {
        pattern->distances[i] = grid.addresses[i] - lowest;
        pattern->units |= (uint64_t)1 << pattern->distances[i] / UNIT_BYTES;
    }
}

// Swizzles repeat with each chunk, so a kernel has few patterns: one for each step along K.
static const GroupPattern *pattern_of(GroupPattern *kept, MatrixDescriptor layout, unsigned row_units) {
    layout.start %= CHUNK_BYTES;
    uint64_t key =
        (uint64_t)layout.leading << 32 | row_units << 24 | layout.base_offset << 20 | layout.width << 12 | layout.start;
    GroupPattern *pattern = &kept[key * 0x9e3779b97f4a7c15u >> (64 - KEPT_PATTERNS_LOG)];
    if (pattern->key != key) find_pattern(layout, row_units, pattern), pattern->key = key;
    return pattern;
}

// The usual operand is not transposed, and each group of eight rows has the first one's pattern. Gives false, perhaps
// with part of the work done, for any other, and for one that is not all in bounds and defined.
static bool read_by_groups(const UnitSource *source, const SharedMatrix *matrix, const UnitGrid *grid, uint8_t *to) {
    MatrixDescriptor layout = matrix->descriptor;
    unsigned rows = grid->rows, count = CORE_ROWS * grid->row_units;
    if (matrix->is_transposed || matrix->padded_bits || !source->variable || layout.atom != UNIT_BYTES ||
        (grid->first_row | rows) % CORE_ROWS ||
        (layout.width != UNIT_BYTES && layout.stride % (CORE_ROWS * layout.width)))
        return false;
    const GroupPattern *pattern = pattern_of(source->reader->owner->tensor_cores->patterns, layout, grid->row_units);
    const uint16_t *distances = pattern->distances;
    uint32_t lowest =
        layout.start / CHUNK_BYTES * CHUNK_BYTES + pattern->lowest + grid->first_row / CORE_ROWS * layout.stride;
    if (pattern->reach >= CHUNK_BYTES || lowest < source->start ||
        lowest + pattern->reach - source->start + (rows / CORE_ROWS - 1) * layout.stride >= source->size)
        return false;
    uint32_t offset = source->variable->offset + lowest - source->start, defined = UNIT_DEFINED;
    for (unsigned row = 0; row < rows; row += CORE_ROWS, offset += layout.stride) {
        const uint8_t *from = source->reader->owner->shared + offset;
        const uint8_t *words = source->shadow ? source->shadow->words + offset / WORD_BYTES : NULL;
#pragma GCC unroll 8
        for (unsigned i = 0; i < count; i++, to += UNIT_BYTES) {
            size_t distance = distances[i];
            memcpy(to, from + distance, UNIT_BYTES);
            if (words) defined &= unit_definedness(words + distance / WORD_BYTES);
        }
        units_add_bits(&source->reader->units, offset, pattern->units);
    }
    return defined == UNIT_DEFINED;
}

static UnitSource source_of(SharedReader *reader, const SharedMatrix *matrix) {
    const Block *owner = reader->owner;
    const SharedBounds *variable = variable_at(owner, matrix->descriptor.start);
    if (!variable) {
        warp_report(reader->warp, reader->op, 1u << reader->lane, KIND_INVALID_POINTER,
                    "its low 14 bits are the shared address, from __cvta_generic_to_shared, divided by 16",
                    "the descriptor of %s starts at offset %u of shared memory, where there is no variable",
                    matrix->name, matrix->descriptor.start);
        return (UnitSource){reader, .has_strayed = true};
    }
    uint32_t start = variable->address & OFFSET_MASK;
    bool is_open = owner->shared_shadow.words && !shared_variable_is_defined(owner, variable - owner->shared_bounds);
    return (UnitSource){reader, variable, start, variable->size / UNIT_BYTES * UNIT_BYTES,
                        is_open ? &owner->shared_shadow : NULL};
}

void shared_matrix_read(SharedReader *reader, const SharedMatrix *matrix, unsigned first, unsigned count,
                        PackedLines *packed, unsigned to) {
    unsigned line_bytes = packed->line_bytes, size = matrix->is_transposed ? matrix->element_bytes : UNIT_BYTES;
    unsigned unit_lines = UNIT_BYTES / size;
    UnitGrid grid;
    if (matrix->is_transposed) {
        grid.first_row = 0, grid.rows = line_bytes / size;
        grid.first_unit = first / unit_lines;
        grid.row_units = (first + count + unit_lines - 1) / unit_lines - grid.first_unit;
    } else {
        grid.first_row = first, grid.rows = count;
        grid.first_unit = 0, grid.row_units = line_bytes / UNIT_BYTES;
    }
    ASSERT(grid.rows * grid.row_units <= MAX_UNITS && to + count <= packed->lines);
    UnitSource source = source_of(reader, matrix);
    if (read_by_groups(&source, matrix, &grid, packed->bytes + (size_t)to * line_bytes)) return;
    find_addresses(matrix, &grid);
    if (note_units(&source, &grid) && source.variable && !matrix->padded_bits && !((first | count) % unit_lines)) {
        read_plainly(&source, matrix, &grid, packed->bytes + (size_t)to * line_bytes);
        return;
    }
    for (unsigned row = 0; row < grid.rows; row++) {
        for (unsigned unit = 0; unit < grid.row_units; unit++) {
            // The unit's first line, among those that are wanted.
            int64_t line = matrix->is_transposed ? (int64_t)(grid.first_unit + unit) * unit_lines - first : row;
            UnitTarget target = {packed,
                                 (to + line) * line_bytes + (int64_t)(matrix->is_transposed ? row : unit) * size,
                                 size,
                                 line_bytes,
                                 line < 0 ? -line : 0,
                                 min_u64(unit_lines, count - line)};
            read_with_care(&source, matrix, grid.addresses[row * grid.row_units + unit], &target);
        }
    }
}
