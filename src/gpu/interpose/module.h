// The program's modules, libraries and kernels. Where there is PTX, the program is handed a copy with checks.
#pragma once

#include "gpu/interpose/code.h"
#include "gpu/interpose/context_state.h"
#include "gpu/interpose/prover.h"

typedef struct GpuModule {
    void *handle; // a CUlibrary or a CUmodule
    bool is_library;
    bool has_unshared_attributes; // some kernel's variants lack one that the program has set
    CUcontext context;            // that a CUmodule belongs to; NULL once that is gone
    GpuCode code;
    ARRAY(uint32_t) unit_numbers;
    size_t largest_frame;     // of its kernels, if it recurses
    ARRAY(uint64_t) ready_in; // the serials of context states
    ARRAY(void *) aliases;    // the handles that lead to it or to its kernels
    Map provers;              // by function
} GpuModule;

typedef struct KernelVariants {
    Prover *prover;                    // the module's; NULL if there are none
    CUfunction handles[VARIANT_COUNT]; // NULL for the general copy, and for those that it lacks
    CUcontext context;                 // NULL if they serve any
} KernelVariants;

typedef struct GpuKernel {
    const char *name;            // mangled; it lasts as long as the process
    GpuModule *module;           // NULL if we did not see it looked up
    const PtxFunction *function; // NULL without PTX
    bool has_launched;
    bool is_torchs;          // PyTorch's own, which we cannot check; it does not count among the program's launches
    bool is_handle_a_kernel; // a CUkernel, not a CUfunction
    KernelVariants variants;
} GpuKernel;

static inline bool module_is_checked(const GpuModule *module) { return module && module->code.checked.length; }

// What a launch's handle stands for. The first time, it lists what will not be checked.
GpuKernel kernel_of_handle(CUfunction handle);
GpuModule *find_module(const void *handle);
// For a handle that is not being launched. Its name is NULL if we did not see it looked up.
GpuKernel known_kernel(CUfunction handle);
// For a kernel with checks. NULL if it has no variants.
Prover *kernel_prover(const GpuKernel *kernel);

// The module as the current context has it.
static inline CUmodule module_here(const GpuModule *module) {
    CUmodule here = module->is_library ? NULL : module->handle;
    if (module->is_library) driver.cuLibraryGetModule(&here, module->handle);
    return here;
}

// Binds the rewritten modules to the current context's state, before their kernels run there. NULL without one.
ContextState *module_make_ready(GpuModule *module);
void modules_make_all_ready(void);
void modules_forget_context(CUcontext context);
