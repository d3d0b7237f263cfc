// The program's modules, libraries and kernels. Where there is PTX, the program is handed a copy with checks.
#pragma once

#include "gpu/instrument/bounds_parameters.h"
#include "gpu/interpose/code.h"
#include "gpu/interpose/context_state.h"

typedef struct GpuModule {
    void *handle; // a CUlibrary or a CUmodule
    bool is_library;
    bool has_attributes; // that the program has set for some kernel
    CUcontext context;   // that a CUmodule belongs to; NULL once that is gone
    GpuCode code;
    ARRAY(uint32_t) unit_numbers;
    size_t largest_frame;     // of its kernels, if it recurses
    ARRAY(uint64_t) ready_in; // the serials of context states
    ARRAY(void *) aliases;    // the handles that lead to it or to its kernels
} GpuModule;

typedef struct BoundsVariant {
    CUfunction handle; // NULL if there is none
    CUcontext context; // NULL if it serves any
    BoundsParameter parameter;
} BoundsVariant;

typedef struct GpuKernel {
    const char *name;            // mangled; it lasts as long as the process
    GpuModule *module;           // NULL if we did not see it looked up
    const PtxFunction *function; // NULL without PTX
    bool has_launched;
    bool is_torchs;          // PyTorch's own, which we cannot check; it does not count among the program's launches
    bool is_handle_a_kernel; // a CUkernel, not a CUfunction
    BoundsVariant variant;
} GpuKernel;

static inline bool module_is_checked(const GpuModule *module) { return module && module->code.checked.length; }

// What a launch's handle stands for. The first time, it lists what will not be checked.
GpuKernel kernel_of_handle(CUfunction handle);
GpuModule *find_module(const void *handle);
GpuModule *module_of_kernel(const void *kernel_handle);

// The module as the current context has it.
CUmodule module_here(const GpuModule *module);

// Binds the rewritten modules to the current context's state, before their kernels run there. NULL without one.
ContextState *module_make_ready(GpuModule *module);
void modules_make_all_ready(void);
void modules_forget_context(CUcontext context);
