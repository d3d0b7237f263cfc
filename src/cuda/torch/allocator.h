// The allocator that warpcheck_torch/memory.py plugs into PyTorch. Each tensor is an allocation of its own.
//
// It promises what the caching allocator does, and no more. Memory belongs to the stream that was current when it was
// allocated: that stream's earlier work may still use it, and its later work may use it again as soon as it is freed,
// but for what record_stream holds back. What is allocated in a capture stays until the graph's pool is released.
#pragma once

#include "base/base.h"

#include <cuda.h>

typedef struct TorchPoolId {
    uint64_t first, second;
} TorchPoolId;

typedef struct TorchCount {
    uint64_t current, peak, allocated, freed;
} TorchCount;

typedef struct TorchUsage {
    TorchCount bytes, tensors;
} TorchUsage;

#pragma GCC visibility push(default)

TorchUsage *warpcheck_tensor_usage(int device); // NULL if there is no such device

void *warpcheck_tensor_allocate(size_t size, int device, CUstream stream); // throws PyTorch's exceptions
CUresult warpcheck_array_allocate(size_t size, int device, CUstream stream, CUdeviceptr *address); // for CuPy
void warpcheck_tensor_free(void *pointer);
void warpcheck_tensor_record_stream(void *pointer, CUstream stream);
void warpcheck_tensor_begin_pool(int device, TorchPoolId id);
void warpcheck_tensor_release_pool(int device, TorchPoolId id);

#pragma GCC visibility pop
