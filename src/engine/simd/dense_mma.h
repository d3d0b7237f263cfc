// The forms of mma that nearly all products use, straight from the registers.
#pragma once

#include "engine/instructions/matrix/fragment.h"

// m16n8k16 of halves or bfloats, or m16n8k8 of tf32, into floats.
static inline bool is_dense_mma(MatrixMode mode) {
    PtxType factor = mode.types[MATRIX_A];
    return !mode.is_wmma && !mode.is_sparse && mode.m == 16 && mode.n == 8 && mode.types[MATRIX_C] == PTX_F32 &&
           mode.types[MATRIX_D] == PTX_F32 &&
           (factor == PTX_TF32 ? mode.k == 8 : mode.k == 16 && (factor == PTX_F16 || factor == PTX_BF16));
}

// For a whole warp with defined operands. Gives false, and changes nothing, if a number is huge, tiny or not finite.
bool FOR_ISA(dense_mma)(const Op *op, uint8_t *registers);
