// Launches of kernels. Every style becomes a KernelLaunch, and then one kind of operation.
#include "cuda/driver/module/launch.h"

#include "check/uninit/defined.h"
#include "cuda/driver/exec/capture.h"
#include "cuda/driver/exec/event.h"
#include "cuda/driver/module/launch_capture.h"
#include "finding/settings.h"

#include <string.h>

typedef struct KernelCall {
    Operation operation;
    KernelLaunch asked; // `function` is a CUfunction; `arguments` is ours, and NULL until someone asks for it
    bool is_dropped;    // the call succeeds, as on hardware, but its arguments are garbage and the kernel is not run
    _Alignas(16) uint8_t parameters[];
} KernelCall;

static CUresult report_unloaded(const Work *work) {
    Finding finding = {.kind = KIND_INVALID_LAUNCH, .severity = SEVERITY_ERROR};
    text_printf(&finding.message, "a graph launches %s, whose module has been unloaded", work->kernel);
    text_printf(&finding.hint, "keep the module, and its context, until the graph's last launch has ended");
    finding_at_host(&finding, ROLE_LAUNCH, work->stack, "added to the graph by %s", work->call);
    finding_send(&finding);
    return CUDA_ERROR_LAUNCH_FAILED;
}

static CUresult begin_kernel(Operation *operation, const Work *work, Launch **launch) {
    const KernelCall *call = (KernelCall *)operation;
    if (call->is_dropped) return CUDA_SUCCESS;
    const CudaFunction *function = object_peek(&function_type, call->asked.function);
    if (!function) return report_unloaded(work);
    LaunchRequest request = {
        .kernel = function->kernel,
        .profile = device_profile(),
        .work = work,
        .config = kernel_config(function->ptx, call->asked.config),
        .parameters = call->parameters,
        .stack_limit = operation->context->limits[CU_LIMIT_STACK_SIZE],
        .heap_limit = operation->context->limits[CU_LIMIT_MALLOC_HEAP_SIZE],
        .pending_limit = operation->context->limits[CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT],
        .registers = function->registers,
    };
    launch_offer_capture(function, &request);
    *launch = launch_begin(&request);
    if (*launch) return CUDA_SUCCESS;
    finding_our_failure("no memory to launch %s", work->kernel);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static void release_kernel(Operation *operation) { free(((KernelCall *)operation)->asked.arguments); }

static const OperationType kernel_call_type = {CU_GRAPH_NODE_TYPE_KERNEL, NULL, release_kernel, begin_kernel};

Dim3 function_cluster(const CudaFunction *function, Dim3 asked) {
    const int *values = function->attributes;
    if (asked.x || asked.y || asked.z) return asked;
    return (Dim3){values[CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH], values[CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT],
                  values[CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH]};
}

static CUresult check_launch(CudaFunction *function, const KernelLaunch *asked) {
    const int *values = function->attributes;
    if (!function->features_checked) {
        CUresult result = check_kernel_features(function->ptx, device_profile());
        if (result) return result;
        function->features_checked = true;
    }
    LaunchConfig config = kernel_config(function->ptx, asked->config);
    unsigned units = device_profile()->multiprocessors;
    uint64_t blocks_each = config.cooperative ? round_up(dim3_volume(config.grid), units) / units : 1;
    unsigned threads = min_u64(dim3_volume(config.block), UINT32_MAX);
    // Occupancy needs the count of registers wherever that could be its limit.
    if (settings()->efficiency)
        blocks_each = max_u64(blocks_each, profile_resident_blocks(device_profile(), threads,
                                                                   (size_t)values[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] +
                                                                       config.dynamic_shared));
    KernelResources resources = {
        .static_shared = values[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES],
        .dynamic_shared_limit = function_shared_limit(function, asked->options.shared_mode),
        .large_clusters = function_allows_large_clusters(function, asked->options.cluster_mode),
        .registers = function_registers(function, threads, min_u64(blocks_each, UINT32_MAX)),
    };
    return check_launch_config(function->ptx, &config, resources, device_profile());
}

static CUresult gather(const CudaFunction *function, const KernelLaunch *asked, uint8_t *buffer) {
    switch (asked->style) {
    case ARGUMENTS_COMPILED: return gather_compiled_arguments(function->ptx, asked->arguments, buffer);
    case ARGUMENTS_LEGACY: return gather_legacy_arguments(function->ptx, function->legacy.arguments, buffer);
    default: return gather_arguments(function->ptx, asked->arguments, asked->extra, buffer);
    }
}

// What a refused launch would have written must not be reported later as never written.
static void define_outputs(const uint8_t *parameters, size_t size) {
    for (size_t offset = 0; offset + sizeof(uint64_t) <= size; offset += sizeof(uint64_t)) {
        uint64_t address;
        memcpy(&address, parameters + offset, sizeof address);
        Allocation *allocation = allocation_holding(address);
        if (allocation) defined_write(allocation, 0, allocation->size);
    }
}

CUresult kernel_node_create(const KernelLaunch *asked, Context *context, Operation **operation) {
    CudaFunction *function;
    CUresult result = function_find_prepared(asked->function, context, &function);
    if (result) return result;
    KernelCall *call = operation_create(&kernel_call_type, sizeof *call + function->ptx->parameter_size);
    if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
    call->operation.context = function->object.context;
    call->operation.kernel = function->display_name;
    call->asked =
        (KernelLaunch){function->object.handle,
                       asked->config,
                       {.cluster_mode = asked->options.cluster_mode, .shared_mode = asked->options.shared_mode}};
    call->asked.config.cluster = function_cluster(function, asked->config.cluster);
    result = check_launch(function, &call->asked);
    CUresult gathered = gather(function, asked, call->parameters);
    call->is_dropped = result || gathered || launch_is_dropped();
    if (call->is_dropped) define_outputs(call->parameters, function->ptx->parameter_size);
    if (result || gathered) {
        operation_release(&call->operation);
        return result ?: gathered;
    }
    *operation = &call->operation;
    return CUDA_SUCCESS;
}

CUresult kernel_node_launch(Operation *operation, KernelLaunch *asked) {
    KernelCall *call = (KernelCall *)operation;
    const CudaFunction *function = object_find(&function_type, call->asked.function);
    if (!function) return function_type.invalid;
    if (!call->asked.arguments) {
        call->asked.arguments = calloc(function->ptx->parameter_count + 1, sizeof(void *));
        if (!call->asked.arguments) return CUDA_ERROR_OUT_OF_MEMORY;
        for (size_t i = 0; i < function->ptx->parameter_count; i++)
            call->asked.arguments[i] = call->parameters + function->ptx->parameters[i].offset;
    }
    *asked = call->asked;
    asked->style = ARGUMENTS_COMPILED;
    return CUDA_SUCCESS;
}

bool kernel_node_is_cooperative(const Operation *operation) {
    return ((const KernelCall *)operation)->asked.config.cooperative;
}

void kernel_node_fix_limits(const Operation *operation) {
    const CudaFunction *function = object_peek(&function_type, ((const KernelCall *)operation)->asked.function);
    if (function) operation->context->fixed_limits |= kernel_usage(function->kernel).fixed_limits;
}

// The call has failed already, so nothing here is reported.
static void define_unlaunched_outputs(const KernelLaunch *asked) {
    CudaFunction *function;
    if (!asked->arguments || function_find(asked->function, NULL, &function)) return;
    for (size_t i = 0; i < function->ptx->parameter_count; i++) {
        void *entry;
        uint8_t value[256];
        size_t size = min_u64(function->ptx->parameters[i].size, sizeof value);
        if (user_read(&entry, &asked->arguments[i], sizeof entry) && user_read(value, entry, size))
            define_outputs(value, size);
    }
}

CUresult launch_on_stream(const KernelLaunch *asked, CUstream handle) {
    Stream *stream;
    Operation *operation = NULL;
    CUresult result = stream_find(handle, &stream);
    if (result) {
        define_unlaunched_outputs(asked);
        return result;
    }
    // The runtime launches on the current device, whichever the stream's is.
    bool elsewhere =
        context_current() && context_current()->device != stream_context(stream)->device && call_is_runtime();
    result = kernel_node_create(asked, elsewhere ? NULL : stream_context(stream), &operation);
    if (result && stream->capture)
        capture_break(capture_id(stream), result, "the launch is refused", "mend the launch");
    if (result) return result;
    if (operation->context != stream_context(stream)) {
        call_fail(CUDA_ERROR_INVALID_HANDLE, KIND_INVALID_LAUNCH, SEVERITY_ERROR,
                  "%s is loaded in a context on device %d, but %s belongs to another, on device %d\n"
                  "hint: make the stream's device, or context, current before the launch",
                  operation->kernel, operation->context->device, stream->name, stream_context(stream)->device);
        call_also_at(ROLE_ALLOCATION, stream->object.created_at, "the stream was created here");
        operation_release(operation);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (!stream->capture) kernel_node_fix_limits(operation);
    const LaunchOptions *options = &asked->options;
    operation->starts_early = options->is_programmatic;
    // That the kernel has started orders nothing that it does, so this event stands before it.
    if (options->started_event) result = cuEventRecord(options->started_event, handle) ?: stream_find(handle, &stream);
    if (result) {
        operation_release(operation);
        return result;
    }
    result = stream_submit(stream, operation);
    return result || !options->programmatic_event ? result
                                                  : event_record_programmatic(options->programmatic_event, handle);
}

static CUresult report_attributes(const CUlaunchAttribute *refused) {
    if (!refused) return CUDA_SUCCESS;
    switch ((int)refused->id) {
    case LAUNCH_ATTRIBUTE_CLUSTER_MODE:
        return FAIL_VALUE("%u is no mode of a cluster's size", launch_attribute_mode(refused));
    case LAUNCH_ATTRIBUTE_SHARED_MODE:
        return FAIL_VALUE("%u is no mode of shared memory", launch_attribute_mode(refused));
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE:
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "warpcheck has no graph nodes that kernels update");
    default: return fail_unknown_value("attribute of a launch", (int)refused->id, LAUNCH_ATTRIBUTE_COUNT);
    }
}

CUresult launch_read_config(const CUlaunchConfig *config, KernelLaunch *asked) {
    CUresult result =
        CHECK_IN(config) ?: check_array_in(config->attrs, config->numAttrs, sizeof *config->attrs, "attrs");
    if (result) return result;
    return report_attributes(launch_config_read(config, &asked->config, &asked->options));
}

CUresult launch_read_attribute(const CUlaunchAttribute *attribute, KernelLaunch *asked) {
    return report_attributes(launch_attribute_read(attribute, &asked->config, &asked->options) ? NULL : attribute);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    KernelLaunch asked = {function, .arguments = arguments, .extra = extra};
    return launch_read_config(config, &asked) ?: launch_on_stream(&asked, config->hStream);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra) {
    KernelLaunch asked = {function,
                          {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, .dynamic_shared = shared_bytes},
                          .arguments = arguments,
                          .extra = extra};
    return launch_on_stream(&asked, stream);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   CUstream stream, void **arguments) {
    KernelLaunch asked = {
        function,
        {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, .dynamic_shared = shared_bytes, .cooperative = true},
        .arguments = arguments};
    return launch_on_stream(&asked, stream);
}

CUresult cuFuncSetBlockShape(CUfunction handle, int x, int y, int z) {
    CudaFunction *function;
    CUresult result = function_find(handle, NULL, &function);
    if (result) return result;
    const Profile *profile = device_profile();
    Dim3 block = {x, y, z}, limit = profile->block_limit;
    if (x < 1 || y < 1 || z < 1 || block.x > limit.x || block.y > limit.y || block.z > limit.z ||
        dim3_volume(block) > profile->threads_per_block)
        return call_fail(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_LAUNCH, SEVERITY_ERROR,
                         "a block cannot be (%d,%d,%d): on %s it has 1 to %u threads, within (%u,%u,%u)", x, y, z,
                         profile->name, profile->threads_per_block, limit.x, limit.y, limit.z);
    function->legacy.block = block;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetSharedSize(CUfunction handle, unsigned bytes) {
    CudaFunction *function;
    CUresult result = function_find(handle, NULL, &function);
    if (!result) function->legacy.shared_bytes = bytes;
    return result;
}

CUresult cuParamSetSize(CUfunction handle, unsigned size) {
    CudaFunction *function;
    return function_find(handle, NULL, &function) ?: legacy_arguments_set_size(&function->legacy.arguments, size);
}

static CUresult set_parameter(CUfunction handle, LegacyValue kind, int offset, const void *bytes, size_t size) {
    CudaFunction *function;
    return function_find(handle, NULL, &function)
               ?: legacy_arguments_set(&function->legacy.arguments, kind, offset, bytes, size);
}

CUresult cuParamSeti(CUfunction handle, int offset, unsigned value) {
    return set_parameter(handle, LEGACY_INTEGER, offset, &value, sizeof value);
}

CUresult cuParamSetf(CUfunction handle, int offset, float value) {
    return set_parameter(handle, LEGACY_FLOAT, offset, &value, sizeof value);
}

CUresult cuParamSetv(CUfunction handle, int offset, void *ptr, unsigned size) {
    return set_parameter(handle, LEGACY_BYTES, offset, ptr, size);
}

CUresult cuLaunchGridAsync(CUfunction handle, int width, int height, CUstream stream) {
    CudaFunction *function;
    CUresult result = function_find(handle, NULL, &function);
    if (result) return result;
    Dim3 block = function->legacy.block.x ? function->legacy.block : (Dim3){1, 1, 1};
    KernelLaunch asked = {handle,
                          {{width, height, 1}, block, .dynamic_shared = function->legacy.shared_bytes},
                          .style = ARGUMENTS_LEGACY};
    return launch_on_stream(&asked, stream);
}

CUresult cuLaunchGrid(CUfunction handle, int width, int height) {
    return cuLaunchGridAsync(handle, width, height, NULL);
}

CUresult cuLaunch(CUfunction handle) { return cuLaunchGrid(handle, 1, 1); }
