#include "gpu/interpose/sample/run.h"

#include "gpu/interpose/tensor_maps.h"

enum { ROOM = 256 << 20 };

static uint64_t cluster_at(LaunchSample *engine, uint64_t n) {
    SampleRun *run = (SampleRun *)engine;
    return chosen_cluster(&run->clusters, n, run->ran_for > run->nanoseconds / 2);
}

static bool is_enough(LaunchSample *engine) {
    SampleRun *run = (SampleRun *)engine;
    run->ran_for = thread_processor_nanoseconds() - run->start;
    bool all_wait = engine->waiting > 1 && !engine->finished;
    return engine->finished >= run->clusters.enough || run->view.has_failed || run->view.room < ROOM / 2 ||
           run->ran_for > run->nanoseconds + (all_wait ? run->patience : 0);
}

static bool fits(const SampleRun *run, const Kernel *kernel, const Profile *profile) {
    KernelResources resources = {kernel_usage(kernel).shared_bytes, run->config.dynamic_shared, .large_clusters = true};
    FindingList refusals = {0};
    finding_divert(&refusals);
    call_enter("the launch");
    CUresult result = check_launch_config(run->kernel->function, &run->config, resources, profile);
    call_leave(NULL);
    finding_divert(NULL);
    finding_list_free(&refusals);
    return !result;
}

static void perform(void *argument) {
    SampleRun *run = argument;
    LaunchRequest request = {sampled_kernel_load(run->kernel), device_profile(), run->work, run->config};
    run->engine.result = request.kernel ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NOT_SUPPORTED;
    if (!request.kernel || !fits(run, request.kernel, request.profile)) return;
    driver.cuCtxGetLimit(&request.stack_limit, CU_LIMIT_STACK_SIZE);
    driver.cuCtxGetLimit(&request.heap_limit, CU_LIMIT_MALLOC_HEAP_SIZE);
    Text arguments = {0};
    text_append(&arguments, run->arguments, run->kernel->function->parameter_size);
    if ((run->view.has_failed = arguments.failed)) return;
    tensor_maps_translate((uint8_t *)arguments.bytes, arguments.length);
    request.parameters = arguments.bytes;
    finding_divert(&run->findings);
    run->start = thread_processor_nanoseconds();
    mirrors_show(true);
    sample_run(request, &run->engine);
    mirrors_show(false);
    finding_divert(NULL);
    text_free(&arguments);
    run->inspect(run);
    run->cost = thread_processor_nanoseconds();
}

void sample_run_perform(SampleRun *run) {
    run->engine.clusters = run->clusters.count;
    run->engine.cluster_at = cluster_at;
    run->engine.is_enough = is_enough;
    run->view = (MirrorView){run->kernel->traits.loads_bytes, settings()->sample == SAMPLE_ALL ? UINT64_MAX : ROOM};
    if (!mirrors_run(&run->view, perform, run)) run->view.has_failed = true;
}

const char *sample_run_obstacle(const SampleRun *run) {
    if (run->view.has_failed || run->engine.result == CUDA_ERROR_OUT_OF_MEMORY)
        return "its memory could not be fetched";
    if (run->engine.result == CUDA_ERROR_NOT_SUPPORTED)
        return "it does what a sample cannot, such as launching kernels";
    ARRAY_EACH (finding, &run->findings) {
        Check check = kind_checks[finding->kind];
        if (finding->severity == SEVERITY_ERROR && (finding->kind == KIND_INVALID_POINTER || check == CHECK_API))
            return "it uses an address that a sample cannot follow";
    }
    return NULL;
}
