// The minimum or maximum that redux.sync and tcgen05.ld.red take.
#pragma once

#include "engine/instructions/alu/float_format.h"

typedef struct Extremum {
    PtxType type;
    bool is_max, of_magnitudes, propagates_nan;
} Extremum;

static inline Extremum extremum_of(const PtxInstruction *instruction) {
    return (Extremum){instruction->types[0], ptx_has(instruction, PTX_MOD_MAX), ptx_has(instruction, PTX_MOD_ABS),
                      ptx_has(instruction, PTX_MOD_PROPAGATE_NAN)};
}

// As an unsigned number, it is in the order of the values. Negative zero comes before zero.
static inline uint32_t extremum_rank(PtxType type, uint32_t bits) {
    return type == PTX_U32 ? bits : type == PTX_F32 && bits & F32_SIGN ? ~bits : bits ^ F32_SIGN;
}

static inline uint32_t extremum_pick(Extremum extremum, uint32_t a, uint32_t b) {
    if (extremum.of_magnitudes) a &= ~F32_SIGN, b &= ~F32_SIGN;
    bool a_is_nan = (a & ~F32_SIGN) > F32_INFINITY, b_is_nan = (b & ~F32_SIGN) > F32_INFINITY;
    if (extremum.type == PTX_F32 && (a_is_nan || b_is_nan))
        return extremum.propagates_nan || (a_is_nan && b_is_nan) ? F32_NAN : a_is_nan ? b : a;
    return (extremum_rank(extremum.type, a) > extremum_rank(extremum.type, b)) == extremum.is_max ? a : b;
}
