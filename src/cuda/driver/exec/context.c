// A context that can take work: its streams, its limits, and waiting for it.
#include "cuda/driver/exec/capture.h"

enum { MAX_STACK = 512 << 10, MIN_HEAP = 4 << 20, HEAP_UNIT = 64 << 10 };

static unsigned active_counts[MAX_DEVICES];
static uint64_t last_id;

static const size_t default_limits[CU_LIMIT_MAX] = {
    [CU_LIMIT_STACK_SIZE] = 1024,
    [CU_LIMIT_PRINTF_FIFO_SIZE] = 8650752,
    [CU_LIMIT_MALLOC_HEAP_SIZE] = 8 << 20,
    [CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT] = 2048,
    [CU_LIMIT_MAX_L2_FETCH_GRANULARITY] = 64,
    [CU_LIMIT_PERSISTING_L2_CACHE_SIZE] = 9830400,
};

CUresult context_activate(Context *context) {
    if (context->active) return CUDA_SUCCESS;
    CUresult result = streams_open(context);
    if (result) return result;
    for (size_t i = 0; i < CU_LIMIT_MAX; i++) context->limits[i] = default_limits[i];
    context->limits[CU_LIMIT_SHMEM_SIZE] = device_profile()->shared_per_block_opt_in;
    context->fixed_limits = 0;
    context->id = ++last_id;
    context->active = true;
    active_counts[context->device]++;
    return CUDA_SUCCESS;
}

void context_deactivate(Context *context) {
    streams_close(context);
    if (!--active_counts[context->device]) virtual_reset_heap(context->device);
    context->active = false;
    context->fault = context->sticky = CUDA_SUCCESS;
    context->cache_config = CU_FUNC_CACHE_PREFER_NONE;
}

CUresult context_primary(CUdevice device, Context **context) {
    return context_primary_record(device, context) ?: context_activate(*context);
}

CUresult context_wait_in_passing(Context *context) { return schedule_wait(&context->streams->everything, context); }

CUresult context_wait(Context *context) { return capture_forbid_waiting(context) ?: context_wait_in_passing(context); }

void context_settle(Context *context) {
    if (context->active) (void)!context_wait_in_passing(context);
}

CUresult cuCtxSynchronize(void) { return context_wait(context_current()); }

CUresult cuCtxSynchronize_v2(CUcontext handle) {
    Context *context = NULL;
    return context_find_or_current(handle, &context) ?: context_wait(context);
}

static CUresult check_limit(CUlimit limit) {
    if (limit == CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH && device_profile()->architecture >= 90)
        return call_fail(CUDA_ERROR_UNSUPPORTED_LIMIT, KIND_API_ERROR, SEVERITY_WARNING,
                         "kernels cannot wait for their children on %s, so it has no such limit",
                         device_profile()->name);
    if (limit == CU_LIMIT_CIG_SHMEM_FALLBACK_ENABLED)
        return call_fail(CUDA_ERROR_UNSUPPORTED_LIMIT, KIND_API_ERROR, SEVERITY_WARNING,
                         "only a context that is shared with graphics has this limit");
    return (unsigned)limit <= CU_LIMIT_CIG_SHMEM_FALLBACK_ENABLED
               ? CUDA_SUCCESS
               : fail_unknown_value("limit", limit, CU_LIMIT_CIG_SHMEM_FALLBACK_ENABLED + 1);
}

CUresult cuCtxGetLimit(size_t *pvalue, CUlimit limit) {
    CUresult result = CHECK_OUT(pvalue) ?: check_limit(limit);
    if (!result) *pvalue = context_current()->limits[limit];
    return result;
}

// Libraries try this in passing, and carry on with the size that there is.
static CUresult require_unfixed(CUlimit limit) {
    if (!(context_current()->fixed_limits >> limit & 1)) return CUDA_SUCCESS;
    bool is_heap = limit == CU_LIMIT_MALLOC_HEAP_SIZE;
    return call_fail(CUDA_ERROR_INVALID_VALUE, KIND_API_ERROR, SEVERITY_WARNING,
                     "the size of %s is fixed, since a kernel that calls %s has been launched\n"
                     "hint: set the limit before the first launch",
                     is_heap ? "the heap" : "printf's buffer", is_heap ? "malloc or free" : "printf or assert");
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    CUresult result = check_limit(limit) ?: capture_forbid_unsafe_call() ?: require_unfixed(limit);
    if (result) return result;
    if (limit == CU_LIMIT_STACK_SIZE && value >= MAX_STACK)
        return FAIL_VALUE("a stack of %zu bytes is too large; a thread's must be under %d", value, MAX_STACK);
    if (limit == CU_LIMIT_MAX_L2_FETCH_GRANULARITY && value > 128)
        return FAIL_VALUE("the fetch granularity is at most 128 bytes, not %zu", value);
    if (limit == CU_LIMIT_MALLOC_HEAP_SIZE && value > device_profile()->memory)
        return call_fail(CUDA_ERROR_OUT_OF_MEMORY, KIND_API_ERROR, SEVERITY_WARNING,
                         "a heap of %zu bytes is larger than the card's memory", value);
    if (limit == CU_LIMIT_MALLOC_HEAP_SIZE) value = round_up(max_u64(value, MIN_HEAP), HEAP_UNIT);
    if (limit == CU_LIMIT_STACK_SIZE) value = round_up(value, 16);
    Context *context = context_current();
    if (limit == CU_LIMIT_STACK_SIZE) result = context_wait_in_passing(context);
    if (!result) context->limits[limit] = value;
    return result;
}

CUresult cuCtxGetCacheConfig(CUfunc_cache *pconfig) {
    CUresult result = CHECK_OUT(pconfig);
    if (!result) *pconfig = context_current()->cache_config;
    return result;
}

CUresult cuCtxSetCacheConfig(CUfunc_cache config) {
    if ((unsigned)config > CU_FUNC_CACHE_PREFER_EQUAL) return FAIL_VALUE("%d is no cache configuration", (int)config);
    CUresult result = capture_forbid_unsafe_call();
    if (!result) context_current()->cache_config = config;
    return result;
}
