// A slab's operands in a warp's registers, laid out as for an mma of sixteen rows.
#pragma once

#include "engine/instructions/async_matrix/factors.h"
#include "engine/state/state.h"

enum { MAX_ACCUMULATORS = MAX_COLUMNS / 2 };

// Fills eight or sixteen lines from the operands from `first` on.
void fragment_read_lines(Warp *warp, const Op *op, unsigned first, PackedLines *packed);

// As factors_spread, with the metadata in an operand.
void fragment_spread(Warp *warp, const Op *op, unsigned metadata, unsigned selector, ElementFormat format, Factors *a);

// Carries out a product whose `sums` are not set. D is the op's outputs, and C is the operands from `first_of_c` on, or
// zero if that is 0. This sets the outputs' taints at once, so the handler must not fall through.
void fragment_multiply(Warp *warp, const Op *op, unsigned first_of_c, SlabProduct *product);
// The same for one of a series of products on the same accumulators, which stay in a slab of the warp's own until the
// last. One that `is_continued` leaves its outputs' values unset.
void fragment_multiply_in_series(Warp *warp, const Op *op, unsigned first_of_c, SlabProduct *product,
                                 bool is_continued);
