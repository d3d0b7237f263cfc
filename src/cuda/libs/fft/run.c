// Carries out a transform when its stream gets there. FFTW works on packed copies, so every layout is alike to it.
#include "cuda/libs/fft/fft.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// From FFTW's documented interface, whose header the build then does not need.
typedef struct FftwDimension {
    ptrdiff_t n, input_stride, output_stride;
} FftwDimension;
enum { FFTW_ESTIMATE = 1 << 6, FFTW_ALIGNMENT = 64 };
typedef void *PlanComplex(int, const FftwDimension *, int, const FftwDimension *, void *, void *, int, unsigned);
typedef void *PlanReal(int, const FftwDimension *, int, const FftwDimension *, void *, void *, unsigned);

static Provider fftw_single = {"libfftw3f.so.3", "libfftw3-single3"},
                fftw_double = {"libfftw3.so.3", "libfftw3-double3"};

typedef struct FftCall {
    Operation operation;
    FftExecution execution;
    char *host_input, *host_output;
    void *plan;
    void (*execute)(void *plan), (*destroy)(void *plan);
} FftCall;

static bool has_real_side(const Transform *transform) { return transform->type->from_real || transform->type->to_real; }

// A real signal's spectrum is symmetric, so only the first half of its last dimension is stored.
static uint64_t length_of(const Transform *transform, int dimension, bool is_real) {
    int64_t n = transform->n[dimension];
    return dimension == transform->rank - 1 && !is_real && has_real_side(transform) ? n / 2 + 1 : n;
}

static uint64_t product(uint64_t a, uint64_t b) { return __builtin_mul_overflow(a, b, &a) ? UINT64_MAX : a; }

static uint64_t element_count(const Transform *transform, bool is_real) {
    uint64_t count = transform->batch;
    for (int i = 0; i < transform->rank; i++) count = product(count, length_of(transform, i, is_real));
    return count;
}

uint64_t transform_work_size(const Transform *transform) {
    return product(element_count(transform, false), transform_complex_size(transform));
}

static LibraryArgument argument_of(const FftExecution *execution, bool is_output) {
    const Transform *transform = &execution->transform;
    const DataLayout *layout = is_output ? &transform->output : &transform->input;
    bool is_real = is_output ? transform->type->to_real : transform->type->from_real;
    LibraryArgument argument = {is_output ? "odata" : "idata",
                                is_output ? execution->output : execution->input,
                                {transform_complex_size(transform) >> is_real, 1},
                                .reads = !is_output,
                                .writes = is_output};
    size_t part_size = transform_complex_size(transform) / 2;
    argument.real_type = part_size == sizeof(double) ? PTX_F64 : part_size == sizeof(float) ? PTX_F32 : PTX_NONE;
    uint64_t stride = transform->has_layouts ? layout->stride : 1;
    for (int i = transform->rank - 1; i >= 0; i--) {
        uint64_t length = length_of(transform, i, is_real), room = length;
        box_repeat(&argument.box, length, stride);
        if (is_real && execution->input == execution->output && i == transform->rank - 1) room = 2 * (length / 2 + 1);
        stride = product(stride, transform->has_layouts ? (uint64_t)layout->embed[i] : room);
    }
    box_repeat(&argument.box, transform->batch, transform->has_layouts ? (uint64_t)layout->distance : stride);
    return argument;
}

static void explain(const LibraryWork *work, const LibraryArgument *argument, Finding *finding) {
    const FftExecution *execution = work->call;
    const Transform *transform = &execution->transform;
    text_printf(&finding->details, "the plan is %s, ", transform->type->name);
    for (int i = 0; i < transform->rank; i++)
        text_printf(&finding->details, "%s%" PRId64, i ? " x " : "", transform->n[i]);
    text_printf(&finding->details, ", in a batch of %" PRId64, transform->batch);
    const DataLayout *layout = argument->writes ? &transform->output : &transform->input;
    if (transform->has_layouts)
        text_printf(&finding->details, ", with a stride of %" PRId64 " and a distance of %" PRId64, layout->stride,
                    layout->distance);
    text_printf(&finding->details, "\n");
    finding_at_host(finding, ROLE_ORIGIN, execution->planned_at, "planned here");
    int64_t n = transform->n[transform->rank - 1];
    if (finding->hint.length || finding->kind == KIND_INVALID_POINTER || !has_real_side(transform)) return;
    if (execution->input == execution->output && !transform->has_layouts)
        text_printf(&finding->hint,
                    "in place, each row of %" PRId64 " real values must be padded to %" PRId64
                    ", the room of its %" PRId64 " complex ones",
                    n, 2 * (n / 2 + 1), n / 2 + 1);
    else if (argument->box.element_size == transform_complex_size(transform))
        text_printf(&finding->hint, "a row of %" PRId64 " real values has %" PRId64 " complex ones: n / 2 + 1", n,
                    n / 2 + 1);
}

typedef struct Packing {
    uint8_t *device, *packed;
    const LibraryArgument *argument;
} Packing;

static bool move_run(void *context, uint64_t offset, uint64_t count) {
    Packing *packing = context;
    unsigned element_size = packing->argument->box.element_size;
    uint8_t *device = packing->device + offset * element_size;
    bool unpacks = packing->argument->writes;
    memcpy(unpacks ? device : packing->packed, unpacks ? packing->packed : device, count * element_size);
    packing->packed += count * element_size;
    return true;
}

static void move(const LibraryArgument *argument, void *packed) {
    box_each_run(&argument->box, move_run, &(Packing){device_bytes(argument->address), packed, argument});
}

static void *make_plan(const FftCall *call, void *from, void *to) {
    const Transform *transform = &call->execution.transform;
    FftwDimension dimensions[MAX_RANK], batch = {transform->batch, 1, 1};
    for (int i = transform->rank - 1; i >= 0; i--) {
        dimensions[i] = (FftwDimension){transform->n[i], batch.input_stride, batch.output_stride};
        batch.input_stride *= length_of(transform, i, transform->type->from_real);
        batch.output_stride *= length_of(transform, i, transform->type->to_real);
    }
    if (has_real_side(transform))
        return ((PlanReal *)call->plan)(transform->rank, dimensions, 1, &batch, from, to, FFTW_ESTIMATE);
    return ((PlanComplex *)call->plan)(transform->rank, dimensions, 1, &batch, from, to, call->execution.direction,
                                       FFTW_ESTIMATE);
}

typedef struct FftRun {
    const FftCall *call;
    const LibraryArgument *input, *output;
    const Work *work;
} FftRun;

// Runs outside the driver's lock, but one at a time, as FFTW's planner needs.
static void compute(void *argument) {
    const FftRun *run = argument;
    const FftCall *call = run->call;
    size_t size = round_up(transform_work_size(&call->execution.transform), FFTW_ALIGNMENT);
    void *from = aligned_alloc(FFTW_ALIGNMENT, size), *to = aligned_alloc(FFTW_ALIGNMENT, size);
    void *plan = from && to ? make_plan(call, from, to) : NULL;
    if (plan) {
        move(run->input, from);
        call->execute(plan);
        move(run->output, to);
        call->destroy(plan);
    }
    free(from);
    free(to);
    if (!plan) finding_our_failure("no memory to serve %s", run->work->call);
}

// A small plan may need no work area on a card, so this is only likely to be a bug.
static void check_own_area(const FftExecution *execution, const Work *work) {
    uint64_t last = execution->work_area ? 0 : fft_note_run(execution->plan, work);
    Work other;
    if (!last || last == work->serial || work_is_before(last, work) || !work_recall(last, &other)) return;
    Finding finding = {KIND_STREAM_RACE, SEVERITY_WARNING, execution->planned_at};
    if (!check_enabled(CHECK_RACE) || finding_repeat(finding.kind, finding.key, 1)) return;
    text_printf(&finding.message, "%s on %s uses its plan's work area while %s on %s may still be using it", work->call,
                work->stream_name, other.call, other.stream_name);
    text_printf(&finding.hint, "make a plan for each stream, or give each run its own area with cufftSetWorkArea");
    finding_at_host(&finding, ROLE_CALL, work->stack, "%s", "");
    finding_at_host(&finding, ROLE_OTHER_ACCESS, other.stack, "the other run");
    finding_at_host(&finding, ROLE_ORIGIN, execution->planned_at, "planned here");
    finding_send(&finding);
}

static CUresult run_transform(Operation *operation, const Work *work) {
    const FftCall *call = (FftCall *)operation;
    const FftExecution *execution = &call->execution;
    LibraryWork run = {work, explain, execution};
    LibraryArgument input = argument_of(execution, false), output = argument_of(execution, true);
    input.host_pointer = call->host_input;
    output.host_pointer = call->host_output;
    LibraryArgument area = {"workArea",
                            execution->work_area,
                            {1, execution->work_area ? transform_work_size(&execution->transform) : 0},
                            .writes = true};
    // In place, the output is the larger or the same for most plans, and one finding tells all.
    if (!argument_check(&run, &output) || !argument_check(&run, &input) || !argument_check(&run, &area)) {
        argument_excuse(&output);
        return CUDA_SUCCESS;
    }
    argument_take_input(&run, &input);
    argument_take_output(&run, &output);
    argument_take_output(&run, &area);
    check_own_area(execution, work);
    device_compute(compute, &(FftRun){call, &input, &output, work});
    library_work_end(&run);
    if (execution->transform.type->to_real && input.address != output.address) argument_spoil(&run, &input);
    return CUDA_SUCCESS;
}

static void release_transform(Operation *operation) {
    free(((FftCall *)operation)->host_input);
    free(((FftCall *)operation)->host_output);
}

static const OperationType fft_operation = {CU_GRAPH_NODE_TYPE_EMPTY, run_transform, release_transform};

// FFTW's planner serves one thread at a time, and the program may be using it, so we load a copy of our own.
static Provider *private_copy(Provider *provider) {
    static Lmid_t namespace = LM_ID_NEWLM;
    if (!provider->handle && (provider->handle = dlmopen(namespace, provider->soname, RTLD_LAZY)))
        dlinfo(provider->handle, RTLD_DI_LMID, &namespace);
    return provider;
}

static void *fftw_function(const TransformType *type, const char *name) {
    char symbol[40];
    snprintf(symbol, sizeof symbol, "fftw%s_%s", type->is_double ? "" : "f", name);
    return provider_function(private_copy(type->is_double ? &fftw_double : &fftw_single), symbol);
}

CUresult fft_submit(const FftExecution *execution, CUstream handle) {
    Stream *stream;
    CUresult result = stream_find(handle, &stream);
    if (result) return result;
    FftCall *call = operation_create(&fft_operation, sizeof *call);
    if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
    const TransformType *type = execution->transform.type;
    call->execution = *execution;
    call->host_input = describe_host_pointer(execution->input);
    call->host_output = describe_host_pointer(execution->output);
    call->plan = fftw_function(type, type->from_real ? "plan_guru64_dft_r2c"
                                     : type->to_real ? "plan_guru64_dft_c2r"
                                                     : "plan_guru64_dft");
    call->execute = fftw_function(type, "execute");
    call->destroy = fftw_function(type, "destroy_plan");
    if (call->plan && call->execute && call->destroy) return stream_submit(stream, &call->operation);
    operation_release(&call->operation);
    return CUDA_ERROR_NOT_SUPPORTED;
}
