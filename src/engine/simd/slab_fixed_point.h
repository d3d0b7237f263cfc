// A slab's product where alignment provably cuts nothing, as with small integers and most 4- and 8-bit floats.
//
// If each operand is 16-bit integers times one power of two, every term is a multiple of their product, the unit. While
// no term or sum is too many bits above the unit, a tensor core's total is the exact one, and vpmaddwd finds it.
#pragma once

#include "engine/instructions/async_matrix/slab.h"
#include "engine/simd/lanes.h"

// Fills `integers`, if they fit.
FixedPoint FOR_ISA(fixed_point_of)(const Factors *factors, int16_t *integers);

// Whether a pass of that many terms cuts none of them, unless an old sum is too large.
bool FOR_ISA(fixed_point_suits)(const SlabProduct *product, FixedPoint a, size_t count);

// Adds a pass of terms to the columns, eight at a time, until one has a sum that is too large or is not a multiple of
// the unit. Gives how many it has done. `pairs` is A by columns, with two terms in each word. The processor must be
// rounding toward zero.
size_t FOR_ISA(fixed_point_add)(const SlabProduct *product, FixedPoint a, const SlabColumn *pairs, size_t first,
                                size_t count);
