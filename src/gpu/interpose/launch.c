// Launches. What is slow to check waits until the driver has the launch, so that the GPU is not kept waiting: the
// shape, and after a kernel's first launch, the types of its arguments.
#include "gpu/interpose/launch.h"

#include "finding/launch_counts.h"
#include "gpu/interpose/bounds_launch.h"
#include "gpu/interpose/failure.h"
#include "gpu/interpose/launch_capture.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/sample/sample.h"
#include "gpu/monitor/allocations.h"
#include "gpu/monitor/launches.h"
#include "model/launch_attributes.h"

enum { LARGEST_PARAMETERS = 32 << 10 };

typedef struct LaunchCall {
    CUfunction handle;
    LaunchConfig config;
    CUstream stream;
    void **pointers, **extra;
    bool is_plain;
    LaunchOptions options;
    bool checks_types_later, is_checked, is_sampled, is_postponed;
    GpuKernel kernel;
    ContextState *marking; // set when the stream is to note the launch's progress
    uint64_t serial;
    bool is_variant;
    VariantArguments passed;
} LaunchCall;

static CUresult hold_for_sample(LaunchCall *call, const uint8_t *arguments) {
    SampleVerdict verdict =
        sample_before_launch(&(HeldLaunch){&call->kernel, call->handle, call->config, call->options, call->stream,
                                           arguments, call->pointers, call->is_plain, call->serial});
    call->is_sampled = verdict == LAUNCH_SAMPLED;
    call->is_postponed = verdict == LAUNCH_POSTPONED;
    if (verdict != LAUNCH_WOULD_HANG && !call->is_postponed) return CUDA_SUCCESS;
    sample_after_launch(NULL);
    launches_set_stack(call->serial, call_stack());
    launches_count(RUN_LAUNCHES_CHECKED, 1);
    return call->is_postponed ? CUDA_SUCCESS : refuse_launch();
}

static CUresult begin(LaunchCall *call) {
    call->kernel = kernel_of_handle(call->handle);
    if (!call->kernel.name) return CUDA_SUCCESS;
    const PtxFunction *function = call->kernel.function;
    if (function && function->parameter_size > LARGEST_PARAMETERS) function = call->kernel.function = NULL;
    if (function) call->config = kernel_config(function, call->config);
    _Alignas(16) uint8_t arguments[LARGEST_PARAMETERS];
    call->checks_types_later = function && call->kernel.has_launched && call->pointers && !call->extra;
    CUresult result = call->checks_types_later ? gather_compiled_arguments(function, call->pointers, arguments)
                      : function               ? gather_arguments(function, call->pointers, call->extra, arguments)
                                               : CUDA_SUCCESS;
    if (result) return result;
    if (!call->kernel.module) modules_make_all_ready();
    ContextState *state = module_make_ready(call->kernel.module);
    if (capture_wants(call->kernel.name))
        launch_capture(&call->kernel, (CapturedLaunch){.config = call->config, .parameters = arguments});
    LaunchRecord launch = {.name = call->kernel.name,
                           .function = function,
                           .is_checked = function && module_is_checked(call->kernel.module),
                           .stream = call->stream,
                           .grid = call->config.grid,
                           .block = call->config.block,
                           .cluster = call->config.cluster,
                           .is_cooperative = call->config.cooperative,
                           .dynamic_shared = call->config.dynamic_shared,
                           .heap_limit = state ? state->heap_limit : 0};
    call->is_checked = launch.is_checked;
    call->serial = launches_note(&launch, arguments);
    if ((result = hold_for_sample(call, arguments))) return result;
    call->is_variant =
        launch.is_checked && !call->extra && !call->config.cooperative &&
        variant_arguments_make(&call->passed, &call->kernel, state, &call->config, call->pointers, arguments);
    if (state && launch.is_checked && !call->is_variant &&
        gpu_memory_expect_arguments(arguments, function->parameter_size))
        context_state_refresh(state);
    // Marks and a stack cost about as much as a launch, and PyTorch makes many short ones.
    bool is_marked = call->is_sampled || (!launch.is_checked && !call->kernel.is_torchs && !is_capturing(call->stream));
    if (is_marked) call->marking = state;
    if (call->marking) context_state_mark(state, call->stream, call->serial, PROGRESS_STARTED);
    return CUDA_SUCCESS;
}

static int attribute(CUfunction function, CUfunction_attribute which) {
    int value = 0;
    driver.cuFuncGetAttribute(&value, which, function);
    return value;
}

static void check_shape(const LaunchCall *call) {
    CUfunction function = call->handle;
    if (call->kernel.is_handle_a_kernel && driver.cuKernelGetFunction(&function, (CUkernel)call->handle)) return;
    PtxFunction unknown = {.name = call->kernel.name};
    KernelResources resources = {
        .static_shared = attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
        .dynamic_shared_limit = attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
        .large_clusters = attribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED),
        .registers = attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS),
    };
    UNUSED CUresult explained =
        check_launch_config(call->kernel.function ?: &unknown, &call->config, resources, device_profile());
}

// The same variables, passed from the same place, have the same types.
static bool was_checked_before(const LaunchCall *call) {
    static uint64_t keys[1 << 10];
    const PtxFunction *function = call->kernel.function;
    uint64_t key = hash_mix((uintptr_t)call->kernel.name, call_stack());
    for (size_t i = 0; i < function->parameter_count; i++) key = hash_mix(key, (uintptr_t)call->pointers[i]);
    return __atomic_exchange_n(&keys[key % COUNT_OF(keys)], key, __ATOMIC_RELAXED) == key;
}

static void check_types(const LaunchCall *call) {
    _Alignas(16) uint8_t arguments[LARGEST_PARAMETERS];
    UNUSED CUresult reported = gather_arguments(call->kernel.function, call->pointers, NULL, arguments);
}

void count_launch(bool is_checked) {
    if (is_checked)
        launches_add_pending(1);
    else
        launches_count(RUN_LAUNCHES_UNCHECKABLE, 1);
}

static CUresult end(const LaunchCall *call, CUresult result) {
    if (!call->kernel.is_torchs) monitor_expect_requests();
    if (!result && !call->kernel.is_torchs) count_launch(call->is_checked);
    if (call->serial && !call->kernel.is_torchs) launches_set_stack(call->serial, call_stack());
    if (call->checks_types_later && !was_checked_before(call)) check_types(call);
    if (call->marking) context_state_mark(call->marking, call->stream, call->serial, PROGRESS_ENDED);
    if (call->is_sampled) sample_after_launch(result ? NULL : call->stream);
    bool is_of_interest = result ? !is_kernel_failure(result) : settings()->strict && call->kernel.function;
    if (call->serial && is_of_interest) check_shape(call);
    return result;
}

static CUresult launch_plain(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                             unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **pointers,
                             void **extra) {
    LaunchCall call = {handle,
                       {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {0}, shared},
                       meant_stream(stream),
                       pointers,
                       extra,
                       .is_plain = true};
    CUresult result = begin(&call);
    if (result || call.is_postponed) return result;
    __typeof__(&cuLaunchKernel) onward = ONWARD(cuLaunchKernel);
    // Should the variant be refused, the program gets the result for its own kernel.
    if (!call.is_variant || onward(call.passed.handle, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared,
                                   stream, call.passed.pointers, NULL))
        result = onward(handle, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, pointers, extra);
    return end(&call, result);
}

static CUresult launch_cooperative(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream stream, void **pointers) {
    LaunchCall call = {handle,
                       {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {0}, shared, .cooperative = true},
                       meant_stream(stream),
                       pointers};
    return begin(&call)
               ?: end(&call, ONWARD(cuLaunchCooperativeKernel)(handle, grid_x, grid_y, grid_z, block_x, block_y,
                                                               block_z, shared, stream, pointers));
}

static CUresult launch_configured(const CUlaunchConfig *config, CUfunction handle, void **pointers, void **extra) {
    CUresult result = CHECK_IN(config);
    if (!result && config->numAttrs)
        result = check_in(config->attrs, config->numAttrs * sizeof *config->attrs, "attrs");
    if (result) return result;
    LaunchCall call = {handle, .stream = meant_stream(config->hStream), pointers, extra, .is_plain = !config->numAttrs};
    launch_config_read(config, &call.config, &call.options); // the real driver judges the attributes
    if ((result = begin(&call)) || call.is_postponed) return result;
    if (!call.is_variant || ONWARD(cuLaunchKernelEx)(config, call.passed.handle, call.passed.pointers, NULL))
        result = ONWARD(cuLaunchKernelEx)(config, handle, pointers, extra);
    return end(&call, result);
}

static CUresult launch_graph(CUgraphExec graph, CUstream stream) {
    launches_note(&(LaunchRecord){.is_checked = true, .stream = meant_stream(stream), .stack = call_stack()}, NULL);
    monitor_expect_requests();
    return ONWARD(cuGraphLaunch)(graph, stream);
}

static CUresult wait_for_stream(CUstream stream) {
    uint64_t latest = launches_latest();
    CUresult result = ONWARD(cuStreamSynchronize)(stream);
    if (result) return result;
    launches_settle_stream(latest, meant_stream(stream));
    if (sampling_is_on()) order_host_sees(meant_stream(stream));
    order_note_followed();
    return result;
}

const Hook launch_hooks[] = {
    HOOK(cuStreamSynchronize, wait_for_stream),
    HOOK(cuStreamQuery, wait_for_stream),
    HOOK(cuLaunchKernel, launch_plain),
    HOOK(cuLaunchCooperativeKernel, launch_cooperative),
    HOOK(cuLaunchKernelEx, launch_configured),
    HOOK(cuGraphLaunch, launch_graph),
    {0},
};
