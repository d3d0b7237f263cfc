// cuBLASLt's handle, and its calls that concern no product.
#include "cuda/libs/lt/lt.h"

#include <string.h>

static const ObjectType handle_type = {"cuBLASLt handle", FAILED_HANDLE};

CUresult lt_check_handle(cublasLtHandle_t handle) {
    return object_peek(&blas_handle_type, handle) ? CUDA_SUCCESS : handle_find(&handle_type, handle, NULL);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    DriverObject *made;
    return lt_status(HANDLE_CREATE(&handle_type, lightHandle, &made));
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return lt_status(handle_destroy(&handle_type, handle)); }

const char *cublasLtGetStatusName(cublasStatus_t status) { return cublasGetStatusName(status); }
const char *cublasLtGetStatusString(cublasStatus_t status) { return cublasGetStatusString(status); }
size_t cublasLtGetVersion(void) { return blas_version(); }
size_t cublasLtGetCudartVersion(void) { return cublasGetCudartVersion(); }
cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int *value) { return cublasGetProperty(type, value); }

// There is nothing to cache, but programs read back what they set.
static size_t cache_capacity = 8192;

cublasStatus_t cublasLtHeuristicsCacheSetCapacity(size_t capacity) {
    cache_capacity = capacity;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtHeuristicsCacheGetCapacity(size_t *capacity) {
    CUresult result = CHECK_OUT(capacity);
    if (!result) *capacity = cache_capacity;
    return lt_status(result);
}

unsigned cublasLtDisableCpuInstructionsSetMask(UNUSED unsigned mask) { return 0; }

// The loggers take their settings, and log nothing.
static bool call_routine(const char *name, UNUSED va_list arguments, CUresult *result) {
    *result = CUDA_SUCCESS;
    return strstr(name, "Logger");
}

const CudaLibrary cublasLt_library = {blas_statuses, call_routine};
