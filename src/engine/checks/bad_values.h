// How the taints of bad values pass through ops, where that differs from never-written bits.
#pragma once

#include "check/arithmetic/fault.h"
#include "check/arithmetic/nonfinite.h"
#include "engine/checks/writers.h"

typedef uint64_t RowPart __attribute__((vector_size(16), may_alias));

// An element's magnitude carries into its sign if it is above the largest finite one.
static ALWAYS_INLINE bool row_has_nonfinite(const void *row, const FloatLayout *layout, bool is_wide) {
    uint64_t ones = layout->count > 1 ? 1 | (uint64_t)1 << layout->bits : 1;
    if (!is_wide) ones |= ones << 32;
    uint64_t signs = ones << (layout->bits - 1u) % 64, magnitudes = signs - ones,
             gaps = magnitudes - ones * layout->largest;
    RowPart found = {0};
    for (const RowPart *part = row, *end = part + (is_wide + 1) * ROW_BYTES / sizeof *part; part < end; part += 4)
        found |= ((part[0] & magnitudes) + gaps) | ((part[1] & magnitudes) + gaps) | ((part[2] & magnitudes) + gaps) |
                 ((part[3] & magnitudes) + gaps);
    return (found[0] | found[1]) & signs;
}

// For a layout of one element: the lanes whose magnitude is above this one.
LaneMask row_lanes_above(const void *row, const FloatLayout *layout, uint64_t magnitude);

// Fills in where and by whom the value is made, and gives its taint, or 0.
Taint bad_value_intern(Warp *warp, const Op *op, unsigned lane, Birth birth);

// The same for a NaN whose bytes were written as another type, if there is such a writer.
Taint bad_value_loaded(Warp *warp, const Op *op, unsigned lane, LoadedNan nan, TypedWrite writer);

// After an op that computes: drops those of its pending taints, from this one on, whose values are bad no longer.
void bad_values_settle(Warp *warp, const Op *op, size_t first);

// For a value that a predicate with this taint has chosen. Only a narrowing to fp8 gives a predicate a NaN's taint.
Undefined bad_value_chosen(Taint taint, uint64_t value);

// One lane of an operand is such a value, and is used in this way. Gives whether its access is to be left unjudged.
bool bad_value_use(Warp *warp, const Op *op, unsigned lane, Taint taint, UseKind kind);

// The running op's result in this lane is no wrapped index, though an operand is.
void bad_index_mend(Warp *warp, unsigned lane);
