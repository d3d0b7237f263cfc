// Kernels, and the functions that they call.
#pragma once

#include "engine/code.h"

// Decodes a function that the kernel calls, on first use. Thread-safe.
const Code *kernel_code(Kernel *kernel, const PtxFunction *function, PtxError *error);
// Gives a debugged kernel's twin, which is decoded on first use; NULL if it cannot be.
Kernel *kernel_optimised(Kernel *kernel);
// A kernel that was decoded before any huge buffer existed watches no product of its arguments. Gives one that does.
Kernel *kernel_for_huge_buffers(Kernel *kernel);
void kernel_free(Kernel *kernel);
