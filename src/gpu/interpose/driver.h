// The real driver, and the hooks that stand in front of some of its entry points.
#pragma once

#include "check/host/hostcheck.h"
#include "cuda/api/api.h"
#include "finding/settings.h"
#include "host/x86_64/gate.h"

// The calls that we make on our own account.
// clang-format off
#define OWN_CALLS(X) \
    X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxGetLimit) X(cuCtxSetLimit) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuCtxSynchronize) X(cuDeviceGetAttribute) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDriverGetVersion) \
    X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxGetState) \
    X(cuEventCreate) X(cuEventRecord) X(cuEventQuery) X(cuEventDestroy) \
    X(cuFuncGetAttribute) X(cuFuncGetName) X(cuKernelGetName) X(cuKernelGetFunction) \
    X(cuLibraryLoadData) X(cuLibraryUnload) X(cuLibraryGetModule) X(cuLibraryGetKernel) \
    X(cuLibraryGetKernelCount) X(cuLibraryEnumerateKernels) X(cuModuleGetFunctionCount) X(cuModuleEnumerateFunctions) \
    X(cuLinkCreate) X(cuLinkAddData) X(cuLinkComplete) X(cuLinkDestroy) \
    X(cuMemAlloc) X(cuMemFree) X(cuMemGetAddressRange) X(cuMemHostRegister) X(cuMemHostGetDevicePointer) \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoH) X(cuMemcpyDtoHAsync) X(cuMemsetD32Async) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor) X(cuLaunchKernel) X(cuFuncGetParamInfo) X(cuKernelGetParamInfo) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuModuleGetGlobal) X(cuPointerGetAttribute) \
    X(cuStreamCreate) X(cuStreamSynchronize) X(cuStreamQuery) X(cuStreamIsCapturing) X(cuStreamWriteValue32) \
    X(cuThreadExchangeStreamCaptureMode) X(cuGetErrorString)
// clang-format on

#define X(name) __typeof__(&name) name;
typedef struct Driver {
    OWN_CALLS(X)
} Driver;
#undef X

// A call that the driver lacks gives CUDA_ERROR_NOT_SUPPORTED.
extern Driver driver;

// A hook has the parameters of its entry point, and serves the form for the per-thread default stream too.
typedef struct Hook {
    const char *symbol;
    AnyFunction function;
} Hook;

#define SYMBOL_TEXT(name) #name
#define HOOK(name, function) \
    { SYMBOL_TEXT(name), (AnyFunction) _Generic(function, __typeof__(&name) : function) }

// Each list ends in an empty entry.
extern const Hook bounds_launch_hooks[], context_hooks[], copy_hooks[], launch_hooks[], link_hooks[], memory_hooks[],
    module_hooks[], order_hooks[], tensor_map_hooks[], unlisted_memory_hooks[];

// In a hook: the real function that the program asked for, and what it means by a stream.
AnyFunction onward_function(void);
#define ONWARD(name) ((__typeof__(&name))onward_function())
CUstream meant_stream(CUstream stream);

// Whether the program itself made the current driver call. The runtime and NVIDIA's libraries try calls that may fail.
bool is_programs_own_call(void);

// Whether anything has looked up the driver's functions, as a runtime does before its first call.
bool may_have_runtime(void);

// While a stream is being captured into a graph, waiting for the whole device would break that.
bool is_any_capture_open(void);

// Whether we see the runtime's calls too (runtime_trace.h).
bool runtime_is_traced(void);
void runtime_note_traced(void);

// ---- For the gate

typedef struct DriverEntry {
    AnyFunction real, hook;
    bool is_handed_out; // by cuGetProcAddress
} DriverEntry;

extern DriverEntry driver_entries[CUDA_ENTRY_COUNT]; // beside api_entries
extern _Thread_local const ApiEntry *current_entry;  // of the innermost call, or NULL

// Fills in `driver` and `driver_entries`. `length` leaves out the suffix of a per-thread form.
void driver_load(AnyFunction (*find_hook)(const char *symbol, size_t length));
// Gives the address for the program to call in place of `real`.
void *driver_hand_out(size_t index, AnyFunction real);
void count_open_captures(int change);
