// The entry points of cuBLAS that do no arithmetic: handles, their settings, and transfers.
#include "cuda/libs/blas/blas.h"

#include "cuda/driver/memory/copy.h"
#include "cuda/runtime/runtime.h"

#include <inttypes.h>

const ObjectType blas_handle_type = {"cuBLAS handle", FAILED_HANDLE};

CUresult blas_find_handle(cublasHandle_t handle, BlasHandle **found) {
    return handle_find(&blas_handle_type, handle, found);
}

static cublasStatus_t status_of(CUresult result) { return library_status(&cublas_library, result); }

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    BlasHandle *made;
    CUresult result = HANDLE_CREATE(&blas_handle_type, handle, &made);
    return status_of(result == CUDA_ERROR_INVALID_VALUE ? FAILED_HANDLE : result);
}

// As NVIDIA documents, it waits for the device.
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    return status_of(handle_destroy(&blas_handle_type, handle) ?: context_wait(context_current()));
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
    return status_of(handle_set_stream(&blas_handle_type, handle, streamId));
}

cublasStatus_t cublasGetStream_v2(cublasHandle_t handle, cudaStream_t *streamId) {
    return status_of(handle_get_stream(&blas_handle_type, handle, streamId));
}

// Makes cublasSetNAME and cublasGetNAME.
#define SETTING(Name, Type, field, is_valid) \
    cublasStatus_t cublasSet##Name(cublasHandle_t handle, Type given) { \
        BlasHandle *found; \
        int value = (int)given; \
        CUresult result = \
            blas_find_handle(handle, &found) \
                ?: ((is_valid) ? CUDA_SUCCESS : FAIL_VALUE("%d is none of the setting's values", value)); \
        if (!result) found->field = value; \
        return status_of(result); \
    } \
    cublasStatus_t cublasGet##Name(cublasHandle_t handle, __typeof__(Type) *mode) { \
        BlasHandle *found; \
        CUresult result = blas_find_handle(handle, &found) ?: CHECK_OUT(mode); \
        if (!result) *mode = found->field; \
        return status_of(result); \
    }

SETTING(PointerMode_v2, cublasPointerMode_t, pointer_mode,
        value == CUBLAS_POINTER_MODE_HOST || value == CUBLAS_POINTER_MODE_DEVICE)
SETTING(AtomicsMode, cublasAtomicsMode_t, atomics_mode,
        value == CUBLAS_ATOMICS_NOT_ALLOWED || value == CUBLAS_ATOMICS_ALLOWED)
SETTING(MathMode, cublasMath_t, math_mode, value >= 0 && value < 2 * CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
SETTING(SmCountTarget, int, sm_count_target, value >= 0)

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t size) {
    enum { WORKSPACE_ALIGNMENT = 256 };
    BlasHandle *found;
    Allocation *allocation;
    CUresult result = blas_find_handle(handle, &found);
    if (result || !workspace || !size) return status_of(result);
    if ((uintptr_t)workspace % WORKSPACE_ALIGNMENT)
        call_report(KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                    "is given a workspace that is not aligned to %d bytes\n"
                    "hint: cuBLAS's manual asks for that, though the call accepts it; round the offset up",
                    WORKSPACE_ALIGNMENT);
    return status_of(check_device_range((uintptr_t)workspace, size, "workspace", &allocation));
}

int blas_version(void) { return library_major() == 12 ? 120901 : 131100; }
cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value) {
    return status_of(library_property(blas_version(), type, value));
}
size_t cublasGetCudartVersion(void) { return library_major() == 12 ? RUNTIME_12_VERSION : runtime_version(); }

cublasStatus_t cublasGetVersion_v2(UNUSED cublasHandle_t handle, int *value) {
    CUresult result = CHECK_OUT(value);
    if (!result) *value = blas_version();
    return status_of(result);
}

// A vector is a matrix with a single row.
static CUresult transfer(int64_t rows, int64_t columns, int64_t size, const void *from, int64_t from_step, void *to,
                         int64_t to_step, bool is_vector, bool to_device, CUstream stream) {
    if (rows < 0 || columns < 0)
        return FAIL_ARGUMENT(is_vector ? FAILED_TRANSFER : CUDA_ERROR_INVALID_VALUE,
                             "the number of elements is negative");
    if (size <= 0) return FAIL_VALUE("elemSize is %" PRId64 "; it must be positive", size);
    if (from_step <= 0 || to_step <= 0)
        return FAIL_VALUE("%s is %" PRId64 "; it must be positive",
                          is_vector ? (from_step <= 0 ? "incx" : "incy") : (from_step <= 0 ? "lda" : "ldb"),
                          from_step <= 0 ? from_step : to_step);
    if (!rows || !columns) return CUDA_SUCCESS;
    // NVIDIA's library goes by where the pointers are, whatever the call's name says, but one must be the device's.
    Copy box = {.to = {(uintptr_t)to, to_device ? CLAIM_DEVICE : CLAIM_ANY},
                .from = {(uintptr_t)from, to_device ? CLAIM_ANY : CLAIM_DEVICE},
                .height = columns,
                .depth = 1,
                .dimensions = 2};
    bool is_huge = __builtin_mul_overflow(rows, size, &box.width) ||
                   __builtin_mul_overflow(to_step, size, &box.to.pitch) ||
                   __builtin_mul_overflow(from_step, size, &box.from.pitch);
    if (columns == 1 || (from_step == rows && to_step == rows)) {
        is_huge |= __builtin_mul_overflow(box.width, columns, &box.width);
        box.height = box.dimensions = 1;
    }
    if (is_huge) return FAIL_VALUE("the size does not fit in 64 bits");
    return copy_submit(&(CopyRequest){box}, stream) ? FAILED_TRANSFER : CUDA_SUCCESS;
}

// Further arguments are the last parameters.
#define TRANSFERS(Verb, Form, Integer, to_device, stream_used, ...) \
    cublasStatus_t cublas##Verb##Vector##Form(Integer n, Integer size, const void *x, Integer incx, void *y, \
                                              Integer incy, ##__VA_ARGS__) { \
        return status_of(transfer(1, n, size, x, incx, y, incy, true, to_device, stream_used)); \
    } \
    cublasStatus_t cublas##Verb##Matrix##Form(Integer rows, Integer columns, Integer size, const void *a, Integer lda, \
                                              void *b, Integer ldb, ##__VA_ARGS__) { \
        return status_of(transfer(rows, columns, size, a, lda, b, ldb, false, to_device, stream_used)); \
    }
#define ALL_TRANSFERS(Verb, to_device) \
    TRANSFERS(Verb, , int, to_device, BLOCKING) \
    TRANSFERS(Verb, _64, int64_t, to_device, BLOCKING) \
    TRANSFERS(Verb, Async, int, to_device, stream, cudaStream_t stream) \
    TRANSFERS(Verb, Async_64, int64_t, to_device, stream, cudaStream_t stream)

ALL_TRANSFERS(Set, true)
ALL_TRANSFERS(Get, false)

#define STATUS(cause, name, meaning) \
    { cause, CUBLAS_STATUS_##name, "CUBLAS_STATUS_" #name, meaning }
const LibraryStatus blas_statuses[] = {
    STATUS(CUDA_SUCCESS, SUCCESS, "success"),
    STATUS(FAILED_HANDLE, NOT_INITIALIZED, "the library was not initialized"),
    STATUS(FAILED_START, NOT_INITIALIZED, "the library was not initialized"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, ALLOC_FAILED, "out of memory"),
    STATUS(CUDA_ERROR_INVALID_VALUE, INVALID_VALUE, "a parameter has a wrong value"),
    STATUS(FAILED_TRANSFER, MAPPING_ERROR, "device memory could not be reached"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, NOT_SUPPORTED, "not supported"),
    STATUS(CUDA_ERROR_NO_BINARY_FOR_GPU, ARCH_MISMATCH, "the device lacks a feature"),
    STATUS(FAILED_INSIDE, INTERNAL_ERROR, "an internal failure"),
    STATUS(FAILED_OTHERWISE, EXECUTION_FAILED, "the routine could not run on the device"),
};

const char *cublasGetStatusName(cublasStatus_t code) { return library_status_coded(&cublas_library, code)->name; }
const char *cublasGetStatusString(cublasStatus_t code) { return library_status_coded(&cublas_library, code)->meaning; }

const CudaLibrary cublas_library = {blas_statuses, blas_call_routine,
                                    "the interface of cublas.h, only that of cublas_v2.h"};
