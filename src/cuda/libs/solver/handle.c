// cuSOLVER's handles, their settings, its version and its statuses.
#include "cuda/libs/solver/solver.h"

#include <cusolverSp.h>

enum { VERSION = 120402 };

const ObjectType solver_handle_type = {"cuSOLVER handle", FAILED_HANDLE};
const ObjectType solver_params_type = {"cusolverDnParams_t", CUDA_ERROR_INVALID_VALUE};
const ObjectType solver_syevj_type = {"syevjInfo_t", CUDA_ERROR_INVALID_VALUE};
const ObjectType solver_gesvdj_type = {"gesvdjInfo_t", CUDA_ERROR_INVALID_VALUE};
static const ObjectType sparse_handle_type = {"cuSOLVER sparse handle", FAILED_HANDLE};

typedef struct SolverHandle {
    LibraryHandle base;
    int deterministic_mode, math_mode, emulation_strategy;
} SolverHandle;

static cusolverStatus_t status_of(CUresult result) { return library_status(&cusolver_library, result); }

#define OBJECT(create, destroy, Type, type) \
    cusolverStatus_t create(__typeof__(Type) *handle) { \
        SolverHandle *made; \
        CUresult result = HANDLE_CREATE(&(type), handle, &made); \
        if (!result) \
            made->deterministic_mode = CUSOLVER_DETERMINISTIC_RESULTS, made->math_mode = CUSOLVER_DEFAULT_MATH; \
        return status_of(result); \
    } \
    cusolverStatus_t destroy(Type handle) { return status_of(handle_destroy(&(type), handle)); }

#define HANDLE(Api, type) \
    OBJECT(cusolver##Api##Create, cusolver##Api##Destroy, cusolver##Api##Handle_t, type) \
    cusolverStatus_t cusolver##Api##SetStream(cusolver##Api##Handle_t handle, cudaStream_t stream) { \
        return status_of(handle_set_stream(&(type), handle, stream)); \
    } \
    cusolverStatus_t cusolver##Api##GetStream(cusolver##Api##Handle_t handle, cudaStream_t *stream) { \
        return status_of(handle_get_stream(&(type), handle, stream)); \
    }

HANDLE(Dn, solver_handle_type)
HANDLE(Sp, sparse_handle_type)
OBJECT(cusolverDnCreateParams, cusolverDnDestroyParams, cusolverDnParams_t, solver_params_type)

// These change no result here, but programs read back what they set.
#define SETTING(Name, Type, field) \
    cusolverStatus_t cusolverDnSet##Name(cusolverDnHandle_t handle, Type value) { \
        SolverHandle *found; \
        CUresult result = handle_find(&solver_handle_type, handle, &found); \
        if (!result) found->field = value; \
        return status_of(result); \
    } \
    cusolverStatus_t cusolverDnGet##Name(cusolverDnHandle_t handle, __typeof__(Type) *mode) { \
        SolverHandle *found; \
        CUresult result = handle_find(&solver_handle_type, handle, &found) ?: CHECK_OUT(mode); \
        if (!result) *mode = found->field; \
        return status_of(result); \
    }

SETTING(DeterministicMode, cusolverDeterministicMode_t, deterministic_mode)
SETTING(MathMode, cusolverMathMode_t, math_mode)
SETTING(EmulationStrategy, cudaEmulationStrategy_t, emulation_strategy)

cusolverStatus_t cusolverDnSetAdvOptions(cusolverDnParams_t params, UNUSED cusolverDnFunction_t function,
                                         UNUSED cusolverAlgMode_t algorithm) {
    return status_of(handle_find(&solver_params_type, params, NULL));
}

// LAPACK's direct methods stand in for Jacobi's, so they converge, sorted, in what counts as one sweep.
#define JACOBI_SETTING(name, Setting, Type) \
    cusolverStatus_t cusolverDnX##name##Set##Setting(name##Info_t info, UNUSED Type value) { \
        return status_of(handle_find(&solver_##name##_type, info, NULL)); \
    }
#define JACOBI_RESULT(name, Result, Type, value) \
    cusolverStatus_t cusolverDnX##name##Get##Result(cusolverDnHandle_t handle, name##Info_t info, \
                                                    __typeof__(Type) *answer) { \
        CUresult result = handle_find(&solver_handle_type, handle, NULL) ?: handle_find(&solver_##name##_type, info, NULL) ?: CHECK_OUT(answer); \
        if (!result) *answer = value; \
        return status_of(result); \
    }
#define JACOBI(Name, name) \
    OBJECT(cusolverDnCreate##Name##Info, cusolverDnDestroy##Name##Info, name##Info_t, solver_##name##_type) \
    JACOBI_SETTING(name, Tolerance, double) \
    JACOBI_SETTING(name, MaxSweeps, int) \
    JACOBI_SETTING(name, SortEig, int) \
    JACOBI_RESULT(name, Residual, double, 0) \
    JACOBI_RESULT(name, Sweeps, int, 1)

JACOBI(Syevj, syevj)
JACOBI(Gesvdj, gesvdj)

cusolverStatus_t cusolverGetProperty(libraryPropertyType type, int *value) {
    return status_of(library_property(VERSION, type, value));
}

cusolverStatus_t cusolverGetVersion(int *version) { return status_of(library_short_version(VERSION, version)); }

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

const CudaLibrary cusolver_library = {statuses, solver_call_routine};
