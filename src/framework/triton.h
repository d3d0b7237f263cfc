// What warpcheck_hooks/for_triton.py calls.
#pragma once

#include "model/tensor_note.h"

#pragma GCC visibility push(default)

// Notes a kernel that is about to be loaded, and hands `take` its cubin with the PTX added.
void warpcheck_triton_load(const char *kernel, const void *cubin, size_t size, const char *ptx,
                           void (*take)(const void *cubin, size_t size));

void warpcheck_triton_note_argument(uint64_t address, uint64_t size, const char *kernel, const TensorView *view);

#pragma GCC visibility pop
