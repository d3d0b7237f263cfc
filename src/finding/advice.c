#include "finding/advice.h"

#include "base/scan.h"

#include <string.h>

// A call that is not listed keeps its name but for the prefix, if it begins with one of `alike`.
static const struct {
    const char *runtime, *driver;
} names[] = {
    {"cudaMalloc", "cuMemAlloc"},
    {"cudaMallocAsync", "cuMemAllocAsync"},
    {"cudaMallocHost", "cuMemAllocHost"},
    {"cudaMallocManaged", "cuMemAllocManaged"},
    {"cudaMallocPitch", "cuMemAllocPitch"},
    {"cudaFree", "cuMemFree"},
    {"cudaFreeArray", "cuArrayDestroy"},
    {"cudaFreeAsync", "cuMemFreeAsync"},
    {"cudaFreeHost", "cuMemFreeHost"},
    {"cudaMemcpyToSymbol", "cuMemcpyHtoD"},
    {"cudaMemcpyFromSymbol", "cuMemcpyDtoH"},
    {"cudaMemset", "cuMemsetD8"},
    {"cudaMemset2D", "cuMemsetD2D8"},
    {"cudaGetSymbolAddress", "cuModuleGetGlobal"},
    {"cudaSetDevice", "cuCtxSetCurrent"},
    {"cudaDeviceEnablePeerAccess", "cuCtxEnablePeerAccess"},
    {"cudaDeviceSetLimit", "cuCtxSetLimit"},
    {"cudaDeviceSynchronize", "cuCtxSynchronize"},
    {"cudaCreateTextureObject", "cuTexObjectCreate"},
    {"cudaCreateSurfaceObject", "cuSurfObjectCreate"},
    {"cudaArray_t", "CUarray"},
    {"cudaErrorAssert", "CUDA_ERROR_ASSERT"},
    {"cudaErrorInvalidAddressSpace", "CUDA_ERROR_INVALID_ADDRESS_SPACE"},
    {"cudaEventDisableTiming", "CU_EVENT_DISABLE_TIMING"},
    {"cudaEventInterprocess", "CU_EVENT_INTERPROCESS"},
    {"cudaEventRecordExternal", "CU_EVENT_RECORD_EXTERNAL"},
    {"cudaEventWaitExternal", "CU_EVENT_WAIT_EXTERNAL"},
    {"cudaFuncAttributeMaxDynamicSharedMemorySize", "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"},
    {"cudaFuncAttributeNonPortableClusterSizeAllowed", "CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED"},
    {"cudaGraphInstantiateFlagAutoFreeOnLaunch", "CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH"},
    {"cudaLimitDevRuntimePendingLaunchCount", "CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT"},
    {"cudaLimitMallocHeapSize", "CU_LIMIT_MALLOC_HEAP_SIZE"},
    {"cudaLimitStackSize", "CU_LIMIT_STACK_SIZE"},
    {"cudaMemAllocationTypePinned", "CU_MEM_ALLOCATION_TYPE_PINNED"},
    {"cudaMemcpySrcAccessOrderStream", "CU_MEMCPY_SRC_ACCESS_ORDER_STREAM"},
    {"cudaReadModeElementType", "CU_TRSF_READ_AS_INTEGER"},
    {"cudaReadModeNormalizedFloat", "leave out CU_TRSF_READ_AS_INTEGER"},
    {"cudaStreamCaptureModeThreadLocal", "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL"},
    {"cudaStreamPerThread", "CU_STREAM_PER_THREAD"},
};
static const char *const alike[] = {"cudaEvent",      "cudaFuncSet",    "cudaGraphConditional", "cudaIpc",
                                    "cudaLaunchCoop", "cudaLaunchHost", "cudaMemcpy",           "cudaOccupancy",
                                    "cudaStreamSync", "cudaStreamWait"};

static bool has_used_driver, has_used_runtime;

void advice_note_call(bool is_runtimes) {
    bool *has_used = is_runtimes ? &has_used_runtime : &has_used_driver;
    if (!__atomic_load_n(has_used, __ATOMIC_RELAXED)) __atomic_store_n(has_used, true, __ATOMIC_RELAXED);
}

static void append_drivers_name(Text *out, const char *word, size_t length) {
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strlen(names[i].runtime) != length || strncmp(word, names[i].runtime, length) != 0) continue;
        text_printf(out, "%s", names[i].driver);
        return;
    }
    bool is_alike = false;
    for (size_t i = 0; i < COUNT_OF(alike); i++) is_alike |= strncmp(word, alike[i], strlen(alike[i])) == 0;
    size_t prefix = is_alike ? strlen("cuda") : 0;
    text_printf(out, "%s%.*s", is_alike ? "cu" : "", (int)(length - prefix), word + prefix);
}

void advice_fit(Text *hint) {
    if (!__atomic_load_n(&has_used_driver, __ATOMIC_RELAXED) || __atomic_load_n(&has_used_runtime, __ATOMIC_RELAXED))
        return;
    Text fitted = {0};
    for (const char *word = text_string(hint), *end; *word; word = end) {
        for (end = word; is_in_identifier(*end);) end++;
        end += end == word;
        append_drivers_name(&fitted, word, end - word);
    }
    text_free(hint);
    *hint = fitted;
}
