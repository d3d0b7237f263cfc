// PyTorch's and CuPy's memory pools on a real GPU. They stay as they are, and we note each block that they hand out.
#pragma once

#include "base/base.h"

// Whether the current launch is of a kernel of PyTorch's own, or of a library of NVIDIA's that it calls.
bool is_launched_by_torch(void);

#pragma GCC visibility push(default)

// Has PyTorch's current allocator do the two steps below. Gives false if this PyTorch is not as we know it.
bool warpcheck_torch_watch_allocator(void);

// What to ask a pool for, so that padding follows `size` bytes; and then, what it gave for them.
size_t warpcheck_pool_padded(size_t size);
void warpcheck_pool_note(uint64_t address, size_t size);

#pragma GCC visibility pop
