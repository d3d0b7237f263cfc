// The allocator that warpcheck_hooks plugs into PyTorch and CuPy. Each tensor or array is an allocation of its own.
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

// Bytes that hold a result already, and are followed by PAGES_SLACK readable ones.
typedef struct LentBytes {
    uint8_t *bytes;
    size_t size;
    void *owner;
    int32_t (*release)(void *owner); // on any thread
} LentBytes;

// Until it is called with NULL: this thread's next tensor of that size takes the bytes over, and clears `owner`.
void tensor_offer_bytes(LentBytes *bytes);

#pragma GCC visibility push(default)

TorchUsage *warpcheck_tensor_usage(int device); // NULL if there is no such device

void *warpcheck_tensor_allocate(size_t size, int device, CUstream stream); // throws PyTorch's exceptions
CUresult warpcheck_array_allocate(size_t size, int device, CUstream stream, CUdeviceptr *address); // for CuPy
void warpcheck_tensor_free(void *pointer);
void warpcheck_tensor_record_stream(void *pointer, CUstream stream);
void warpcheck_tensor_begin_pool(int device, TorchPoolId id);
void warpcheck_tensor_release_pool(int device, TorchPoolId id);
void warpcheck_tensor_keep_in_pool(bool keeps); // has this thread's tensors count as allocated in the latest capture
unsigned warpcheck_tensor_pool_users(int device, TorchPoolId id);
bool warpcheck_tensor_is_kept_by_pool(CUdeviceptr address); // it was dropped, and is still there

#pragma GCC visibility pop
