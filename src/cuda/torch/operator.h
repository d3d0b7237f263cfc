// PyTorch's own operators as operations on streams. warpcheck_torch/device.py calls these, without Python's lock.
//
// PyTorch's CPU code does the arithmetic, on the bytes of our allocations. Outside a capture the calling thread does
// that at once: it waits for the stream, which the checks do not take for a wait of the program's, computes, and then
// submits an operation that only tells the checks what was touched. In a graph, the operation calls back to compute.
#pragma once

#include "base/base.h"

#include <cuda.h>

#pragma GCC visibility push(default)

// A name for the calls below, which lasts as long as the process; NULL without memory.
const char *warpcheck_operator_name(const char *name);

// Waits until the stream's earlier work has really ended, unless it is capturing.
CUresult warpcheck_operator_wait(const char *name, CUstream handle, bool *is_capturing);

// Where these bytes are, or NULL if they do not lie in one live allocation. It takes no lock.
void *warpcheck_operator_bytes(uint64_t address, uint64_t size);

typedef enum TensorUse { TENSOR_READ = 1, TENSOR_WRITTEN = 2 } TensorUse;

// Computes the captured operator with this number. If it cannot, it leaves the reason in `why`.
typedef void OperatorReplay(uint64_t number, char *why, size_t capacity);

// For each tensor, `words` has its address, TensorUse, element size and number of dimensions; then its sizes; then its
// strides. `replay` is NULL for an operator that has been computed.
CUresult warpcheck_operator_submit(const char *name, CUstream handle, const uint64_t *words, size_t count,
                                   OperatorReplay *replay, uint64_t number);

// Reports an operator that cannot be run.
void warpcheck_operator_unsupported(const char *name, const char *why);

#pragma GCC visibility pop
