// Launches of a kernel's variants (gpu/instrument/variants.h). The program is never shown those copies.
#pragma once

#include "gpu/interpose/module.h"

// Gives those that the kernel has, for launches by this handle.
KernelVariants kernel_variants_find(const GpuKernel *kernel, CUfunction handle);

typedef struct VariantArguments {
    CUfunction handle;
    Bounds bounds[MAX_PASSED_BOUNDS];
    void *pointers[MAX_VARIANT_PARAMETERS + 1];
} VariantArguments;

// Chooses a variant, and makes its arguments from the program's `pointers` and the buffer that was gathered from them.
// Gives false if the kernel itself must be launched.
bool variant_arguments_make(VariantArguments *passed, const GpuKernel *kernel, const ContextState *state,
                            const LaunchConfig *config, void **pointers, const uint8_t *arguments);
