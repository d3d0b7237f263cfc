// The family ASYNC_MATRIX, which is wgmma and tcgen05, and the forms of mma that share their matrix kernel.
#pragma once

#include "engine/lower/operands.h"

Lowering lower_async_matrix;

typedef struct AsyncMatrixForm {
    const char *spelling; // a pattern, as in alu/form.h, with no shape or cache hint
    Lowering *lower;
} AsyncMatrixForm;

// Ends with an empty row.
extern const AsyncMatrixForm async_matrix_forms[];
