// The functions of NVRTC and nvJitLink that inject/compilers.c finds in NVIDIA's libraries, for compilers.c here.
#pragma once

#include "base/base.h"

// X(id, name, is_hooked). nvJitLink's also go by __NAME_MAJOR_MINOR.
#define COMPILER_FUNCTIONS(X) \
    X(RTC_CREATE, "nvrtcCreateProgram", true) \
    X(RTC_COMPILE, "nvrtcCompileProgram", true) \
    X(RTC_DESTROY, "nvrtcDestroyProgram", true) \
    X(RTC_CUBIN_SIZE, "nvrtcGetCUBINSize", true) \
    X(RTC_CUBIN, "nvrtcGetCUBIN", true) \
    X(RTC_PTX_SIZE, "nvrtcGetPTXSize", false) \
    X(RTC_PTX, "nvrtcGetPTX", false) \
    X(LINK_CREATE, "nvJitLinkCreate", true) \
    X(LINK_DESTROY, "nvJitLinkDestroy", true) \
    X(LINK_ADD_DATA, "nvJitLinkAddData", true) \
    X(LINK_ADD_FILE, "nvJitLinkAddFile", true) \
    X(LINK_COMPLETE, "nvJitLinkComplete", false) \
    X(LINK_CUBIN_SIZE, "nvJitLinkGetLinkedCubinSize", true) \
    X(LINK_CUBIN, "nvJitLinkGetLinkedCubin", true) \
    X(LINK_PTX_SIZE, "nvJitLinkGetLinkedPtxSize", false) \
    X(LINK_PTX, "nvJitLinkGetLinkedPtx", false)

#define X(id, ...) id,
typedef enum CompilerFunction { COMPILER_FUNCTIONS(X) COMPILER_FUNCTION_COUNT } CompilerFunction;
#undef X

// Each takes at most six integers or pointers, and gives 0 for success.
typedef int CompilerEntry(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

typedef struct CompilerHook {
    CompilerFunction function;
    CompilerEntry *real;
    CompilerEntry *const *library; // the real functions of the same library
} CompilerHook;

__attribute__((visibility("default"))) int warpcheck_compiler_call(const CompilerHook *hook, const uint64_t *arguments);
