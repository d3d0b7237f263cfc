// PyTorch's libraries, in the process that has loaded them. We link against none, so one build serves every version.
#pragma once

#include "base/base.h"

// Takes dlopen's handle for torch._C. It comes before all the rest.
__attribute__((visibility("default"))) void warpcheck_torch_open(void *handle);

void *libtorch_find(const char *symbol); // NULL if there is none

// Throws C++'s exception for Python's torch.OutOfMemoryError, or else for its RuntimeError. No lock may be held.
_Noreturn void libtorch_throw(bool is_out_of_memory, const char *message);
