// cuFFT. plan.c has the entry points, which check a plan's values; run.c checks its memory and has FFTW
// compute it, once the stream gets there.
#pragma once

#include "cuda/libs/argument.h"
#include "cuda/libs/library.h"

#include <cufft.h>

enum { MAX_RANK = 3 };

typedef struct TransformType {
    cufftType id;
    const char *name;
    cudaDataType input, output;
    bool is_double, from_real, to_real;
} TransformType;

// How one side of a transform lies in memory, in its own elements.
typedef struct DataLayout {
    int64_t embed[MAX_RANK], stride, distance;
} DataLayout;

typedef struct Transform {
    const TransformType *type; // NULL until the plan is made
    int rank;
    int64_t n[MAX_RANK], batch; // the last dimension varies fastest
    bool has_layouts;           // else the data is packed, and padded if it is real and in place
    DataLayout input, output;
} Transform;

static inline unsigned transform_complex_size(const Transform *transform) {
    return transform->type->is_double ? sizeof(cufftDoubleComplex) : sizeof(cufftComplex);
}

// The bytes of all its complex numbers, which is the work area that we ask for. UINT64_MAX if that is past counting.
uint64_t transform_work_size(const Transform *transform);

typedef struct FftExecution {
    Transform transform;
    uint64_t input, output;
    uint64_t work_area; // 0 if it is the plan's own
    int direction;
    HostStack planned_at;
    cufftHandle plan;
} FftExecution;

// Notes that the work runs the plan, and gives the serial of the last that did, or 0.
uint64_t fft_note_run(cufftHandle handle, const Work *work);

MUST_CHECK CUresult fft_submit(const FftExecution *execution, CUstream stream);
