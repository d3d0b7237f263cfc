// Copies and fills, in the one form that all their entry points reduce to.
#pragma once

#include "cuda/driver/memory/memory.h"

typedef struct CopyRequest {
    Copy box;
    CUarray to_array, from_array; // for such a side, the box gives only x, y and z
    CUmemcpySrcAccessOrder order; // for one of a batch; else 0
} CopyRequest;

// The stream argument of the calls that take none. They may block, as NVIDIA's do.
#define BLOCKING ((CUstream)UINTPTR_MAX)

MUST_CHECK CUresult copy_submit(const CopyRequest *request, CUstream stream);
MUST_CHECK CUresult copy_linear(CopySide to, CopySide from, size_t size, CUstream stream);
CUmemorytype copy_memory_type(Claim claim, const void *array);
MUST_CHECK CUresult copy_described(const CUDA_MEMCPY3D *parameters, unsigned dimensions, CUstream stream);
MUST_CHECK CUresult fill_submit(Copy box, uint32_t value, unsigned element_size, CUstream stream);

// Whether an executable graph lets its node change from the one to the other.
bool copy_node_may_become(const Operation *before, const Operation *after);
bool fill_node_may_become(const Operation *before, const Operation *after);

// One side of a checked box, by address, so that it can be looked up again each time that a graph runs.
typedef struct CopyRegion {
    uint64_t address, pitch, slice_pitch;
    bool pageable;
} CopyRegion;

typedef struct Extent {
    uint64_t width, height, depth;
} Extent;

CopyRegion region_of(const CopySide *side, const Copy *box);

// The allocation that holds the region now. If it is gone, reports that for the work and gives NULL.
Allocation *region_allocation(CopyRegion region, Extent extent, const Work *work, const char *verb);

// Tells the race check of the access.
void region_touch(CopyRegion region, Extent extent, Allocation *allocation, const Work *work, bool write);

// After a refused copy or fill: marks what it was meant to write as defined, so that no second finding follows.
void define_destination(const Copy *box);

// stream_submit_and_wait, for an operation that may use guarded memory.
MUST_CHECK CUresult submit_blocking(Stream *stream, Operation *operation);

// Between device buffers, even cudaMemcpy and cudaMemset return before they are done. With this one they do not.
bool blocking_calls_wait_for(const Allocation *allocation);
