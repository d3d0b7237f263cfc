// The entry points of cuFFT.
#include "cuda/libs/fft/fft.h"

#include <cufftXt.h>
#include <inttypes.h>

#define TYPE(name, ...) \
    { CUFFT_##name, "CUFFT_" #name, __VA_ARGS__ }
static const TransformType types[] = {
    TYPE(C2C, CUDA_C_32F, CUDA_C_32F, false),
    TYPE(R2C, CUDA_R_32F, CUDA_C_32F, false, .from_real = true),
    TYPE(C2R, CUDA_C_32F, CUDA_R_32F, false, .to_real = true),
    TYPE(Z2Z, CUDA_C_64F, CUDA_C_64F, true),
    TYPE(D2Z, CUDA_R_64F, CUDA_C_64F, true, .from_real = true),
    TYPE(Z2D, CUDA_C_64F, CUDA_R_64F, true, .to_real = true),
};

typedef struct FftPlan {
    DriverObject object;
    Transform transform;
    HostStack planned_at;
    CUstream stream;
    bool lacks_own_area;
    uint64_t work_area, last_run;
} FftPlan;

static const ObjectType plan_type = {"cuFFT plan", FAILED_HANDLE};

static cufftResult status_of(CUresult result) { return library_status(&cufft_library, result); }

static CUresult find_plan(cufftHandle handle, FftPlan **plan) {
    *plan = object_find(&plan_type, object_numbered(handle));
    return *plan ? CUDA_SUCCESS : FAILED_HANDLE;
}

uint64_t fft_note_run(cufftHandle handle, const Work *work) {
    FftPlan *plan = object_peek(&plan_type, object_numbered(handle));
    uint64_t last = plan ? plan->last_run : 0;
    if (plan) plan->last_run = work->serial;
    return last;
}

static CUresult find_made_plan(cufftHandle handle, FftPlan **plan) {
    CUresult result = find_plan(handle, plan);
    if (result || (*plan)->transform.type) return result;
    return FAIL_ARGUMENT(FAILED_HANDLE, "the plan was created but never made\nhint: call cufftMakePlan1d or its like");
}

// What a call asks for. The arrays hold `int`, or if `is_wide`, `long long`.
typedef struct PlanRequest {
    int rank;
    const void *n, *inembed, *onembed;
    bool is_wide;
    int64_t istride, idist, ostride, odist;
    cufftType type;
    int64_t batch;
} PlanRequest;

static CUresult read_sizes(const PlanRequest *request, const void *sizes, const char *name, int64_t *to) {
    CUresult result = check_in(sizes, request->rank * (request->is_wide ? sizeof(long long) : sizeof(int)), name);
    for (int i = 0; !result && i < request->rank; i++)
        to[i] = request->is_wide ? ((const long long *)sizes)[i] : ((const int *)sizes)[i];
    return result;
}

static CUresult check_layout(const Transform *transform, const DataLayout *layout, const char *side, bool is_real) {
    if (layout->stride < 1) return FAIL_VALUE("%cstride is %" PRId64 "; it must be positive", *side, layout->stride);
    if (layout->distance < 1)
        return FAIL_VALUE("%cdist is %" PRId64 "; it must be positive, even in a batch of one", *side,
                          layout->distance);
    bool is_halved = !is_real && (transform->type->from_real || transform->type->to_real);
    for (int i = 1; i < transform->rank; i++) {
        int64_t least = is_halved && i == transform->rank - 1 ? transform->n[i] / 2 + 1 : transform->n[i];
        if (layout->embed[i] < 1)
            return FAIL_VALUE("%sembed[%d] is %" PRId64 "; it must be positive", side, i, layout->embed[i]);
        if (layout->embed[i] < least)
            call_report(KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                        "lays rows over one another: %sembed[%d] is %" PRId64 ", less than the %" PRId64
                        " elements there",
                        side, i, layout->embed[i], least);
    }
    return CUDA_SUCCESS;
}

static CUresult read_request(const PlanRequest *request, Transform *transform) {
    *transform = (Transform){NULL,
                             request->rank,
                             .batch = request->batch,
                             .has_layouts = request->inembed && request->onembed,
                             .input = {.stride = request->istride, .distance = request->idist},
                             .output = {.stride = request->ostride, .distance = request->odist}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].id == request->type) transform->type = &types[i];
    if (!transform->type) {
        FAIL_ARGUMENT(FAILED_TYPE, "type is %d, which is no cufftType", (int)request->type);
        return FAILED_TYPE;
    }
    if (request->rank < 1 || request->rank > MAX_RANK)
        return FAIL_VALUE("rank is %d; it must be 1, 2 or 3", request->rank);
    if (!request->inembed != !request->onembed)
        return FAIL_VALUE("only one of 'inembed' and 'onembed' is null\nhint: give both, or for packed data neither");
    if (request->batch < 1)
        return FAIL_ARGUMENT(FAILED_SIZE, "batch is %" PRId64 "; it must be positive", request->batch);
    CUresult result = read_sizes(request, request->n, "n", transform->n);
    for (int i = 0; !result && i < request->rank; i++)
        if (transform->n[i] < 1)
            result = FAIL_ARGUMENT(i ? FAILED_INSIDE : FAILED_SIZE, "a length is %" PRId64 "; it must be positive",
                                   transform->n[i]);
    if (!result && transform_work_size(transform) > INT64_MAX)
        result = FAIL_ARGUMENT(FAILED_SIZE, "the transform's size does not fit in 64 bits");
    if (result || !transform->has_layouts) return result;
    return read_sizes(request, request->inembed, "inembed", transform->input.embed)
               ?: read_sizes(request, request->onembed, "onembed", transform->output.embed)
               ?: check_layout(transform, &transform->input, "in", transform->type->from_real)
               ?: check_layout(transform, &transform->output, "on", transform->type->to_real);
}

static CUresult create(cufftHandle *handle) {
    CUresult result = CHECK_OUT(handle);
    if (result) return result;
    FftPlan *plan = calloc(1, sizeof *plan);
    if (!plan || object_open(&plan->object, &plan_type, NULL)) {
        free(plan);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *handle = object_number(&plan->object);
    return CUDA_SUCCESS;
}

cufftResult cufftCreate(cufftHandle *handle) { return status_of(create(handle)); }

cufftResult cufftDestroy(cufftHandle handle) {
    FftPlan *plan;
    CUresult result = find_plan(handle, &plan);
    if (result) return status_of(result);
    object_close(&plan->object);
    free(plan);
    return CUFFT_SUCCESS;
}

static CUresult estimate(PlanRequest request, size_t *workSize) {
    Transform transform;
    CUresult result = read_request(&request, &transform) ?: CHECK_OUT(workSize);
    if (!result) *workSize = transform_work_size(&transform);
    return result;
}

static CUresult get_size_for(cufftHandle handle, PlanRequest request, size_t *workSize) {
    FftPlan *plan;
    return find_plan(handle, &plan) ?: estimate(request, workSize);
}

static CUresult make(cufftHandle handle, PlanRequest request, size_t *workSize) {
    FftPlan *plan;
    Transform transform;
    CUresult result = find_plan(handle, &plan) ?: read_request(&request, &transform);
    if (result) return result;
    if (plan->transform.type) {
        FAIL_ARGUMENT(FAILED_HANDLE, "the plan was already made\nhint: destroy it, and create another");
        call_also_at(ROLE_ORIGIN, plan->planned_at, "made here");
        return FAILED_HANDLE;
    }
    result = CHECK_OUT_OR_NULL(workSize);
    if (result) return result;
    plan->transform = transform;
    plan->planned_at = call_stack();
    if (workSize) *workSize = transform_work_size(&transform);
    return CUDA_SUCCESS;
}

static CUresult create_and_make(cufftHandle *plan, PlanRequest request) {
    Transform transform;
    return CHECK_OUT(plan) ?: read_request(&request, &transform) ?: create(plan) ?: make(*plan, request, NULL);
}

// Each way of giving a transform has four entry points, or for 64 bits, two.
#define UNWRAP(...) __VA_ARGS__
#define HANDLE_PLANNERS(Name, parameters, ...) \
    cufftResult cufftMakePlan##Name(cufftHandle plan, UNWRAP parameters, size_t *size) { \
        return status_of(make(plan, (PlanRequest){__VA_ARGS__}, size)); \
    } \
    cufftResult cufftGetSize##Name(cufftHandle plan, UNWRAP parameters, size_t *size) { \
        return status_of(get_size_for(plan, (PlanRequest){__VA_ARGS__}, size)); \
    }
#define PLANNERS(Name, parameters, ...) \
    HANDLE_PLANNERS(Name, parameters, __VA_ARGS__) \
    cufftResult cufftPlan##Name(cufftHandle *plan, UNWRAP parameters) { \
        return status_of(create_and_make(plan, (PlanRequest){__VA_ARGS__})); \
    } \
    cufftResult cufftEstimate##Name(UNWRAP parameters, size_t *size) { \
        return status_of(estimate((PlanRequest){__VA_ARGS__}, size)); \
    }
#define MANY(Integer) \
    (int rank, Integer n[], Integer inembed[], Integer istride, Integer idist, Integer onembed[], Integer ostride, \
     Integer odist, cufftType type, Integer batch)

PLANNERS(1d, (int nx, cufftType type, int batch), 1, &nx, .type = type, .batch = batch)
PLANNERS(2d, (int nx, int ny, cufftType type), 2, (int[]){nx, ny}, .type = type, .batch = 1)
PLANNERS(3d, (int nx, int ny, int nz, cufftType type), 3, (int[]){nx, ny, nz}, .type = type, .batch = 1)
PLANNERS(Many, MANY(int), rank, n, inembed, onembed, false, istride, idist, ostride, odist, type, batch)
HANDLE_PLANNERS(Many64, MANY(long long), rank, n, inembed, onembed, true, istride, idist, ostride, odist, type, batch)

static CUresult type_between(cudaDataType input, cudaDataType output, cufftType *type) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        *type = types[i].id;
        if (types[i].input == input && types[i].output == output) return CUDA_SUCCESS;
    }
    return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED,
                            "the virtual device has no transform from cudaDataType %d to %d" ON_A_REAL_GPU, (int)input,
                            (int)output);
}

// cufftXt.h gives the type of each side.
#define WITH_DATA_TYPES(Verb) \
    cufftResult cufftXt##Verb##Many(cufftHandle plan, int rank, long long *n, long long *inembed, long long istride, \
                                    long long idist, cudaDataType input, long long *onembed, long long ostride, \
                                    long long odist, cudaDataType output, long long batch, size_t *size, \
                                    UNUSED cudaDataType execution) { \
        cufftType type; \
        return status_of(type_between(input, output, &type)) \
                   ?: cufft##Verb##Many64(plan, rank, n, inembed, istride, idist, onembed, ostride, odist, type, \
                                          batch, size); \
    }

WITH_DATA_TYPES(MakePlan)
WITH_DATA_TYPES(GetSize)

cufftResult cufftGetSize(cufftHandle handle, size_t *workSize) {
    FftPlan *plan;
    CUresult result = find_made_plan(handle, &plan) ?: CHECK_OUT(workSize);
    if (!result) *workSize = transform_work_size(&plan->transform);
    return status_of(result);
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
    FftPlan *plan;
    Stream *found;
    CUresult result = find_plan(handle, &plan) ?: stream_find(stream, &found);
    if (!result) plan->stream = stream;
    return status_of(result);
}

cufftResult cufftSetWorkArea(cufftHandle handle, void *area) {
    FftPlan *plan;
    CUresult result = find_plan(handle, &plan);
    if (!result) plan->work_area = (uintptr_t)area;
    return status_of(result);
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates) {
    FftPlan *plan;
    CUresult result = find_plan(handle, &plan);
    if (!result && !plan->transform.type) plan->lacks_own_area = !allocates;
    return status_of(result);
}

static CUresult check_data(const Transform *transform, uint64_t address, const char *name) {
    if (address % transform_complex_size(transform) && allocation_holding(address))
        return FAIL_VALUE("'%s' is not aligned to %u bytes\nhint: even real data must be aligned as complex data is",
                          name, transform_complex_size(transform));
    return CUDA_SUCCESS;
}

// NVIDIA's library lets this pass.
static bool is_of_another_type(const FftPlan *plan, cufftType type) {
    if (!type || type == plan->transform.type->id) return false;
    call_report(KIND_INVALID_ARGUMENT, SEVERITY_ERROR, "is given a plan for %s\nhint: make a plan of this call's type",
                plan->transform.type->name);
    call_also_at(ROLE_ORIGIN, plan->planned_at, "planned here");
    return true;
}

static CUresult check_execution(const FftPlan *plan, const FftExecution *execution) {
    const TransformType *planned = plan->transform.type;
    if (plan->lacks_own_area && !plan->work_area)
        return FAIL_ARGUMENT(FAILED_WORK_AREA,
                             "the plan has no work area\nhint: after cufftSetAutoAllocation(plan, 0), "
                             "give it one with cufftSetWorkArea");
    if (!planned->from_real && !planned->to_real && execution->direction != CUFFT_FORWARD &&
        execution->direction != CUFFT_INVERSE)
        return FAIL_VALUE("direction is %d; it must be CUFFT_FORWARD or CUFFT_INVERSE", execution->direction);
    return check_data(&plan->transform, execution->input, "idata")
               ?: check_data(&plan->transform, execution->output, "odata");
}

// With 0 for `type`, the plan's own is meant.
static CUresult execute(cufftType type, cufftHandle handle, uint64_t input, uint64_t output, int direction) {
    FftPlan *plan;
    CUresult result = find_made_plan(handle, &plan);
    bool is_dropped = result || is_of_another_type(plan, type);
    if (!is_dropped) {
        FftExecution execution = {plan->transform, input, output, plan->work_area, direction, plan->planned_at, handle};
        result = check_execution(plan, &execution) ?: fft_submit(&execution, plan->stream);
    }
    if (result || is_dropped) argument_excuse(&(LibraryArgument){.address = output, .writes = true});
    return result;
}

// Further arguments are the last parameters.
#define EXECUTOR(Name, type, Input, Output, direction_used, ...) \
    cufftResult cufft##Name(cufftHandle plan, __typeof__(Input) *input, __typeof__(Output) *output, ##__VA_ARGS__) { \
        return status_of(execute(type, plan, (uintptr_t)input, (uintptr_t)output, direction_used)); \
    }

EXECUTOR(ExecC2C, CUFFT_C2C, cufftComplex, cufftComplex, direction, int direction)
EXECUTOR(ExecR2C, CUFFT_R2C, cufftReal, cufftComplex, CUFFT_FORWARD)
EXECUTOR(ExecC2R, CUFFT_C2R, cufftComplex, cufftReal, CUFFT_INVERSE)
EXECUTOR(ExecZ2Z, CUFFT_Z2Z, cufftDoubleComplex, cufftDoubleComplex, direction, int direction)
EXECUTOR(ExecD2Z, CUFFT_D2Z, cufftDoubleReal, cufftDoubleComplex, CUFFT_FORWARD)
EXECUTOR(ExecZ2D, CUFFT_Z2D, cufftDoubleComplex, cufftDoubleReal, CUFFT_INVERSE)
EXECUTOR(XtExec, 0, void, void, direction, int direction)

static int version(void) { return library_major() == 11 ? 110401 : 120000; }
cufftResult cufftGetProperty(libraryPropertyType type, int *value) {
    return status_of(library_property(version(), type, value));
}

cufftResult cufftGetVersion(int *value) { return status_of(library_short_version(version(), value)); }

#define STATUS(cause, name) \
    { cause, CUFFT_##name, "CUFFT_" #name }
static const LibraryStatus statuses[] = {
    STATUS(CUDA_SUCCESS, SUCCESS),
    STATUS(FAILED_HANDLE, INVALID_PLAN),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, ALLOC_FAILED),
    STATUS(FAILED_TYPE, INVALID_TYPE),
    STATUS(CUDA_ERROR_INVALID_VALUE, INVALID_VALUE),
    STATUS(FAILED_INSIDE, INTERNAL_ERROR),
    STATUS(FAILED_START, SETUP_FAILED),
    STATUS(FAILED_SIZE, INVALID_SIZE),
    STATUS(FAILED_WORK_AREA, NO_WORKSPACE),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, NOT_SUPPORTED),
    STATUS(FAILED_OTHERWISE, EXEC_FAILED),
};

const CudaLibrary cufft_library = {statuses};
