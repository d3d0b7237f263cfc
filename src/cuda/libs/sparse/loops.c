// The arithmetic, made from typed_loops.h for each of the four types.
#include "cuda/libs/sparse/sparse.h"
#include "host/x86_64/wide_moves.h"

#include <math.h>

enum { LOOK_AHEAD = 16 }; // entries, to the one whose dense row is fetched now

#define AT(view, i, j) ((Value *)(view).data)[(i) * (view).row_step + (j) * (view).column_step]

#define Value float
#define Sum double
#define TYPED(name) name##_s
#include "cuda/libs/sparse/typed_loops.h"
#define Value double
#define Sum double
#define TYPED(name) name##_d
#include "cuda/libs/sparse/typed_loops.h"
#define Value float complex
#define Sum double complex
#define TYPED(name) name##_c
#include "cuda/libs/sparse/typed_loops.h"
#define Value double complex
#define Sum double complex
#define TYPED(name) name##_z
#include "cuda/libs/sparse/typed_loops.h"

const SparseLoops *sparse_loops(const SparseCall *call) {
    switch (call->arithmetic->id) {
    case CUDA_R_32F: return &loops_s;
    case CUDA_R_64F: return &loops_d;
    case CUDA_C_32F: return &loops_c;
    default: return &loops_z;
    }
}
