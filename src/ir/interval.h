// Arithmetic on sets of integers: Cousot and Cousot's intervals, each with a stride that is a power of two.
#pragma once

#include "ir/ir.h"

// What a register may hold, read as a signed number of its width. Both ends are included, and are a multiple of the
// stride apart.
typedef struct IrRange {
    int64_t low, high;
    uint32_t origin; // 0 for a number; otherwise the start of the root `origin - 1` is to be added
    uint8_t stride_bits;
} IrRange;

static const IrRange ir_no_values = {1, 0};
static inline bool ir_range_is_empty(IrRange range) { return range.low > range.high; }

// All that a value of this type can put in a register of that many bits.
IrRange ir_range_of_type(PtxType type, unsigned bits);
IrRange ir_range_between(int64_t low, int64_t high);
// What a register of that many bits holds once it is given a value of this type.
IrRange ir_range_convert(IrRange range, PtxType type, unsigned bits);
// Plus a constant, with no wrapping; every number if that cannot be told.
IrRange ir_range_shift(IrRange range, int64_t distance);

IrRange ir_range_join(IrRange a, IrRange b);
IrRange ir_range_meet(IrRange a, IrRange b);
bool ir_range_covers(IrRange whole, IrRange part);
// Joins them, and moves each end that grew to that of `limit` if that is enough, or else to the end of the type.
IrRange ir_range_widen(IrRange before, IrRange now, IrRange limit, unsigned bits);

// Whether ir_range_compute can tell more of the instruction's one result than its type does.
bool ir_range_follows(const IrInstruction *instruction);
IrRange ir_range_compute(const IrInstruction *instruction, const IrRange in[3], unsigned bits);

// For a setp of two integers: all the values that its n-th input may have if it gives `holds`. The other input
// limits them, and its own range only matters for an inequality.
bool ir_is_integer_comparison(const IrInstruction *instruction);
IrRange ir_range_allowed(const IrInstruction *comparison, bool holds, unsigned n, const IrRange in[2]);
