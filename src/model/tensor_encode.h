// From the arguments of cuTensorMapEncode* to a map.
#pragma once

#include "model/tensor_map.h"

// The arrays can be read up to the rank, if that is in range.
typedef struct TensorArguments {
    TensorMapLayout layout;
    unsigned type, rank;
    uint64_t address;
    const uint64_t *sizes, *strides;
    const uint32_t *box, *steps; // for im2col, `box` is the channels and the pixels
    const int *lower, *upper;
    unsigned interleave, swizzle, promotion, fill;
} TensorArguments;

// Gives false, and appends which limit is broken, if a device of this architecture refuses them.
bool tensor_map_encode(TensorMap *map, const TensorArguments *given, unsigned architecture, Text *problem);

// For both devices: the three calls' parameters after the map, and those gathered.
#define TENSOR_PARAMETERS \
    CUtensorMapDataType type, cuuint32_t rank, void *address, const cuuint64_t *sizes, const cuuint64_t *strides
#define STEP_PARAMETERS const cuuint32_t *steps, CUtensorMapInterleave interleave
#define LAST_PARAMETERS CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill
#define TILED_PARAMETERS TENSOR_PARAMETERS, const cuuint32_t *box, STEP_PARAMETERS, LAST_PARAMETERS
#define IM2COL_PARAMETERS \
    TENSOR_PARAMETERS, const int *lower, const int *upper, cuuint32_t channels, cuuint32_t pixels, STEP_PARAMETERS, \
        LAST_PARAMETERS
#define WIDE_PARAMETERS \
    TENSOR_PARAMETERS, int lower, int upper, cuuint32_t channels, cuuint32_t pixels, STEP_PARAMETERS, \
        CUtensorMapIm2ColWideMode mode, LAST_PARAMETERS

#define TENSOR_ARGUMENTS(layout, box, lower, upper) \
    (&(TensorArguments){layout, type, rank, (uintptr_t)address, sizes, strides, box, steps, lower, upper, interleave, \
                        swizzle, promotion, fill})
#define TILED_ARGUMENTS TENSOR_ARGUMENTS(LAYOUT_TILED, box, NULL, NULL)
#define IM2COL_ARGUMENTS TENSOR_ARGUMENTS(LAYOUT_IM2COL, ((uint32_t[]){channels, pixels}), lower, upper)
#define WIDE_ARGUMENTS \
    TENSOR_ARGUMENTS(mode ? LAYOUT_WIDE_128 : LAYOUT_WIDE, ((uint32_t[]){channels, mode ? 128 : pixels}), &lower, \
                     &upper)
