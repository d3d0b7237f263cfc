// atom and red.
#pragma once

#include "engine/lower/operands.h"
#include "engine/memory/region.h"

Lowering lower_atomic;

// How a bulk or tensor copy combines each element with the one that is there.
typedef struct Reduction {
    PtxModifier operation; // PTX_MOD_UNKNOWN for a plain copy
    PtxType type;
    bool flushes; // subnormal floats; unlike an atomic, only if a tensor map's type says so
} Reduction;

Reduction reduction_of(const PtxInstruction *instruction);
// Whether the op gives nothing to its thread, and leaves the same in memory in any order with others like it.
bool atomic_commutes(const Code *code, const Op *op);
bool atomic_can_reduce(Reduction reduction);
// Carries out the current access of one lane, which has been judged. `undefined` is NULL if the operands have no taint.
void atomic_reduce(Transfer *transfer, Reduction reduction, const uint8_t *operands, const uint8_t *undefined,
                   Taint taint);
