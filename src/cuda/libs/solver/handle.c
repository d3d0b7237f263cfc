// cuSOLVER's handle, version and statuses.
#include "cuda/libs/handle.h"

#include <cusolverDn.h>

enum { VERSION = 120402 };

static const ObjectType handle_type = {"cuSOLVER handle", FAILED_HANDLE};

static cusolverStatus_t status_of(CUresult result) { return library_status(&cusolver_library, result); }

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
    LibraryHandle *made;
    return status_of(HANDLE_CREATE(&handle_type, handle, &made));
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
    return status_of(handle_destroy(&handle_type, handle));
}
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    return status_of(handle_set_stream(&handle_type, handle, stream));
}
cusolverStatus_t cusolverDnGetStream(cusolverDnHandle_t handle, cudaStream_t *stream) {
    return status_of(handle_get_stream(&handle_type, handle, stream));
}
cusolverStatus_t cusolverGetProperty(libraryPropertyType type, int *value) {
    return status_of(library_property(VERSION, type, value));
}

cusolverStatus_t cusolverGetVersion(int *version) {
    CUresult result = CHECK_OUT(version);
    if (!result) *version = VERSION / 10000 * 1000 + VERSION % 10000;
    return status_of(result);
}

#define STATUS(cause, name, meaning) \
    { cause, CUSOLVER_STATUS_##name, "CUSOLVER_STATUS_" #name, meaning }
static const LibraryStatus statuses[] = {
    STATUS(CUDA_SUCCESS, SUCCESS, "success"),
    STATUS(FAILED_HANDLE, NOT_INITIALIZED, "initialization error"),
    STATUS(FAILED_START, NOT_INITIALIZED, "initialization error"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, ALLOC_FAILED, "out of memory"),
    STATUS(CUDA_ERROR_INVALID_VALUE, INVALID_VALUE, "invalid value"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, NOT_SUPPORTED, "operation not supported"),
    STATUS(FAILED_OTHERWISE, EXECUTION_FAILED, "kernel launch failure"),
};

const CudaLibrary cusolver_library = {statuses};
