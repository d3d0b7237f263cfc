// cuSPARSE's handle, version and statuses.
#include "cuda/libs/handle.h"

#include <cusparse.h>

enum { VERSION = 120908 };

static const ObjectType handle_type = {"cuSPARSE handle", FAILED_HANDLE};

static cusparseStatus_t status_of(CUresult result) { return library_status(&cusparse_library, result); }

cusparseStatus_t cusparseCreate(cusparseHandle_t *handle) {
    LibraryHandle *made;
    return status_of(HANDLE_CREATE(&handle_type, handle, &made));
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) { return status_of(handle_destroy(&handle_type, handle)); }
cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
    return status_of(handle_set_stream(&handle_type, handle, stream));
}
cusparseStatus_t cusparseGetStream(cusparseHandle_t handle, cudaStream_t *stream) {
    return status_of(handle_get_stream(&handle_type, handle, stream));
}
cusparseStatus_t cusparseGetProperty(libraryPropertyType type, int *value) {
    return status_of(library_property(VERSION, type, value));
}

cusparseStatus_t cusparseGetVersion(UNUSED cusparseHandle_t handle, int *version) {
    CUresult result = CHECK_OUT(version);
    if (!result) *version = VERSION / 10000 * 1000 + VERSION % 10000;
    return status_of(result);
}

const char *cusparseGetErrorName(cusparseStatus_t status) {
    return library_status_coded(&cusparse_library, status)->name;
}
const char *cusparseGetErrorString(cusparseStatus_t status) {
    return library_status_coded(&cusparse_library, status)->meaning;
}

#define STATUS(cause, name, meaning) \
    { cause, CUSPARSE_STATUS_##name, "CUSPARSE_STATUS_" #name, meaning }
static const LibraryStatus statuses[] = {
    STATUS(CUDA_SUCCESS, SUCCESS, "success"),
    STATUS(FAILED_HANDLE, NOT_INITIALIZED, "initialization error"),
    STATUS(FAILED_START, NOT_INITIALIZED, "initialization error"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, ALLOC_FAILED, "out of memory"),
    STATUS(CUDA_ERROR_INVALID_VALUE, INVALID_VALUE, "invalid value"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, NOT_SUPPORTED, "operation not supported"),
    STATUS(FAILED_OTHERWISE, EXECUTION_FAILED, "kernel launch failure"),
};

const CudaLibrary cusparse_library = {statuses};
