// cuSPARSE's handle, version and statuses.
#include "cuda/libs/sparse/sparse.h"

#include <string.h>

enum { VERSION = 120908 };

const ObjectType sparse_handle_type = {"cuSPARSE handle", CUDA_ERROR_INVALID_VALUE};

cusparseStatus_t cusparseCreate(cusparseHandle_t *handle) {
    SparseHandle *made;
    return sparse_status(HANDLE_CREATE(&sparse_handle_type, handle, &made));
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) {
    return sparse_status(handle_destroy(&sparse_handle_type, handle));
}
cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
    return sparse_status(handle_set_stream(&sparse_handle_type, handle, stream));
}
cusparseStatus_t cusparseGetStream(cusparseHandle_t handle, cudaStream_t *stream) {
    return sparse_status(handle_get_stream(&sparse_handle_type, handle, stream));
}

cusparseStatus_t cusparseSetPointerMode(cusparseHandle_t handle, cusparsePointerMode_t mode) {
    SparseHandle *found;
    CUresult result = handle_find(&sparse_handle_type, handle, &found) ?: CHECK_RANGE(mode, 0, 1);
    if (!result) found->pointer_mode = mode;
    return sparse_status(result);
}

cusparseStatus_t cusparseGetPointerMode(cusparseHandle_t handle, cusparsePointerMode_t *mode) {
    SparseHandle *found;
    return sparse_status(handle_find(&sparse_handle_type, handle, &found) ?: GIVE(mode, found->pointer_mode));
}

cusparseStatus_t cusparseGetProperty(libraryPropertyType type, int *value) {
    return sparse_status(library_property(VERSION, type, value));
}

cusparseStatus_t cusparseGetVersion(UNUSED cusparseHandle_t handle, int *version) {
    return sparse_status(library_short_version(VERSION, version));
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
    STATUS(FAILED_PIVOT, ZERO_PIVOT, "zero pivot"),
    STATUS(FAILED_WORK_AREA, INSUFFICIENT_RESOURCES, "insufficient resources"),
    STATUS(FAILED_TYPE, MATRIX_TYPE_NOT_SUPPORTED, "matrix type not supported"),
    STATUS(FAILED_INSIDE, INTERNAL_ERROR, "internal error"),
    STATUS(FAILED_OTHERWISE, EXECUTION_FAILED, "kernel launch failure"),
};

static bool call_routine(const char *name, va_list arguments, CUresult *result) {
    *result = CUDA_SUCCESS;
    if (strstr(name, "Logger")) return true; // it takes its settings, and logs nothing
    name += strlen("cusparse");
    if (!strchr("SDCZ", *name)) return false;
    const ElementType *type = element_type_lettered(*name++);
    if (strcmp(name, "nnz") != 0)
        return sparse_banded_routine(name, type, arguments, result) ||
               sparse_factor_routine(name, type, arguments, result);
    *result = sparse_count_nonzeros(type, arguments);
    return true;
}

const CudaLibrary cusparse_library = {statuses, call_routine};
