// What sampling keeps for each kernel that has PTX, and the kernel on the virtual device. The caller holds
// `mirror_lock`.
#pragma once

#include "base/map.h"
#include "engine/sample.h"
#include "gpu/interpose/module.h"

// Of its text, and of what it calls.
typedef struct SampleTraits {
    bool signals; // it may wait for other blocks or other work through memory, or release them
    bool has_mbarriers, has_textures, has_nan_constant;
    bool loads_bytes;
    bool waits_for_grid; // with griddepcontrol
} SampleTraits;

typedef struct SampledKernel {
    const PtxFunction *function;
    GpuModule *module;
    const char *name; // the display name
    SampleTraits traits;
    bool is_selected; // by --kernel
    bool was_sampled, was_listed, is_beyond_samples;
    Map shapes; // belongs to choice.h; the values are from malloc
} SampledKernel;

// Made on first use; NULL if it has no PTX.
SampledKernel *sampled_kernel_of(const GpuKernel *kernel);
SampledKernel *sampled_kernel_find(const PtxFunction *function);

// Lists, once, what of it is not checked.
void sampled_kernel_list(SampledKernel *kernel, const char *cause);

// Decodes it, with its module's variables where the current context has them. NULL if that fails.
Kernel *sampled_kernel_load(const SampledKernel *kernel);
