// The calls that give a program other entry points.
#include "cuda/entry/gate.h"

#include "cuda/api/api.h"
#include "cuda/driver/core/context.h"
#include "cuda/entry/unknown_call.h"
#include "finding/host_frames.h"
#include "host/x86_64/gate.h"

#include <fnmatch.h>
#include <string.h>

CUresult cuGetExportTable(const void **ppExportTable, UNUSED const CUuuid *id) {
    CUresult result = CHECK_OUT(ppExportTable);
    if (result) return result;
    *ppExportTable = NULL;
    const HostFile *file = host_file_at(gate_caller());
    const char *name = file && file->path && *file->path ? basename(file->path) : "the program";
    // These ask for it too, and do without.
    if (!fnmatch("lib@(nvrtc|nvJitLink|curand)*", name, FNM_EXTMATCH))
        return call_fail_quietly(CUDA_ERROR_NOT_SUPPORTED);
    if (!fnmatch("lib@(cudnn_|cudss|cusolverMg|cusparseLt|cutensor|nccl|npp|nvjpeg)*", name, FNM_EXTMATCH))
        return FAIL_UNSUPPORTED(
            CUDA_ERROR_NOT_SUPPORTED,
            "the virtual device does not have %s, and NVIDIA's needs a real GPU\n"
            "hint: use --device gpu; docs/reference/libraries.md lists the libraries that the virtual device has",
            name);
    return FAIL_UNSUPPORTED(
        CUDA_ERROR_NOT_SUPPORTED,
        "%s has a statically linked CUDA runtime that is stripped of its symbols or makes a call newer than we know, "
        "or is one of NVIDIA's closed "
        "libraries\n"
        "hint: do not strip it (no -s), or link with nvcc -cudart shared; for a closed library use --device gpu",
        name);
}

static int unknown_call(void) { return warpcheck_unknown_call("a call from cuGetProcAddress"); }

CUresult cuGetProcAddress(const char *symbol, void **pfn, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *symbolStatus) {
    CUresult result = CHECK_OUT(pfn)
                          ?: CHECK_OUT_OR_NULL(symbolStatus)
                          ?: check_string(symbol, "symbol")
                          ?: check_known_flags(flags, CU_GET_PROC_ADDRESS_LEGACY_STREAM |
                                                          CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    if (result) return result;
    if (version / 1000 > DRIVER_VERSION / 1000) {
        *pfn = NULL;
        if (version / 1000 == DRIVER_VERSION / 1000 + 1)
            return FAIL_UNSUPPORTED(CUDA_ERROR_INVALID_VALUE, "this warpcheck does not know CUDA %d", version / 1000);
        return call_fail_quietly(CUDA_ERROR_INVALID_VALUE);
    }
    bool per_thread = flags ? flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : this_thread()->per_thread_call;
    bool is_known;
    const ApiEntry *entry = api_find_driver_call(symbol, version, per_thread, &is_known);
    *pfn = entry ? gate_address(entry - api_entries) : version > DRIVER_VERSION ? (void *)unknown_call : NULL;
    if (symbolStatus)
        *symbolStatus = *pfn       ? CU_GET_PROC_ADDRESS_SUCCESS
                        : is_known ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                                   : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult get_proc_address_v1(const char *symbol, void **pfn, int version, cuuint64_t flags) {
    return cuGetProcAddress(symbol, pfn, version, flags, NULL)
               ?: (*pfn ? CUDA_SUCCESS : call_fail_quietly(CUDA_ERROR_NOT_FOUND));
}

CUresult get_driver_entry_point(const char *symbol, void **function, cuuint64_t flags,
                                CUdriverProcAddressQueryResult *status) {
    return cuGetProcAddress(symbol, function, DRIVER_VERSION, flags, status);
}

CUresult cuda12_get_driver_entry_point(const char *symbol, void **function, cuuint64_t flags,
                                       CUdriverProcAddressQueryResult *status) {
    return cuGetProcAddress(symbol, function, RUNTIME_12_VERSION, flags, status);
}
