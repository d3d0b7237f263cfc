// How the taints of bad values pass through ops, where that differs from never-written bits.
#pragma once

#include "check/arithmetic/fault.h"
#include "engine/state/state.h"

// Fills in where and by whom the value is made, and gives its taint, or 0.
Taint bad_value_intern(Warp *warp, const Op *op, unsigned lane, Birth birth);

// After an op that computes: drops those of its pending taints, from this one on, whose values are bad no longer.
void bad_values_settle(Warp *warp, const Op *op, size_t first);

// For a value that a predicate with this taint has chosen. Only a narrowing to fp8 gives a predicate a NaN's taint.
Undefined bad_value_chosen(Taint taint, uint64_t value);

// One lane of an operand is such a value, and is used in this way. Gives whether its access is to be left unjudged.
bool bad_value_use(Warp *warp, const Op *op, unsigned lane, Taint taint, UseKind kind);

// The running op's result in this lane is no wrapped index, though an operand is.
void bad_index_mend(Warp *warp, unsigned lane);
