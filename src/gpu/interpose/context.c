// The start and end of the driver, of contexts, and of the process.
#include "base/clock.h"
#include "finding/launch_counts.h"
#include "gpu/interpose/borrowed_context.h"
#include "gpu/interpose/context_state.h"
#include "gpu/interpose/failure.h"
#include "gpu/interpose/memory.h"
#include "gpu/interpose/module.h"
#include "gpu/interpose/runtime_trace.h"
#include "gpu/interpose/sample/postponed.h"
#include "gpu/interpose/watchdog.h"
#include "gpu/monitor/allocations.h"
#include "gpu/monitor/host_map.h"
#include "gpu/monitor/launches.h"
#include "gpu/monitor/requests.h"

#include <dlfcn.h>
#include <unistd.h>

enum { MAX_DEVICES = 64, EXIT_WAIT_SECONDS = 10 };

// A primary context that the program has released keeps its allocations, which are leaks if it is never used again.
static struct {
    CUcontext context;
    bool has_ended;
} primaries[MAX_DEVICES];

static pid_t started_in;

// A kernel that never ends must not keep the program from ending.
static void wait_a_while(ContextState *state) {
    if (driver.cuCtxPushCurrent(state->context)) return;
    uint64_t deadline = monotonic_nanoseconds() + EXIT_WAIT_SECONDS * 1000000000ull;
    CUresult result;
    watchdog_begin_wait();
    while ((result = driver.cuStreamQuery(CU_STREAM_LEGACY)) == CUDA_ERROR_NOT_READY &&
           monotonic_nanoseconds() < deadline)
        usleep(100);
    watchdog_end_wait(result != CUDA_ERROR_NOT_READY);
    if (result == CUDA_ERROR_NOT_READY) {
        finding_unchecked("kernels that were still running when the program ended");
        launches_settle_pending(RUN_LAUNCHES_ABANDONED);
    }
    if (is_kernel_failure(result)) report_kernel_failure(result);
    context_restore(true);
}

static void begin_exit(void) {
    if (getpid() != started_in) return;
    postponed_decide(NULL);
    if (launches_latest() > launches_settled()) context_state_each(wait_a_while);
    faults_report();
    launches_settle_pending(RUN_LAUNCHES_CHECKED);
}

__attribute__((destructor)) static void end_exit(void) {
    if (getpid() != started_in) return;
    faults_report();
    launches_settle_pending(RUN_LAUNCHES_CHECKED);
    // After a fault every free fails, so what is left is no leak of the program's.
    if (has_kernel_failed() || !check_enabled(CHECK_LEAK)) return;
    if (dlsym(RTLD_DEFAULT, "Py_Finalize")) {
        finding_unchecked("leaks, since Python does not free all its objects when it ends");
        return;
    }
    gpu_memory_adopt_heap();
    report_leaks();
}

static CUresult initialize(unsigned flags) {
    static bool has_started, has_runtime;
    CUresult result = ONWARD(cuInit)(flags);
    if (result && !flags && !started_in) {
        finding_our_failure("--device gpu needs a working GPU, but cuInit gives %s; leave the option out to use the "
                            "virtual device",
                            failure_name(result, false));
        return call_fail_quietly(result);
    }
    if (result) return result;
    if (!__atomic_exchange_n(&has_started, true, __ATOMIC_ACQ_REL)) {
        started_in = getpid();
        if (atexit(begin_exit)) finding_our_failure("cannot arrange to be called at exit");
    }
    if (may_have_runtime() && !__atomic_exchange_n(&has_runtime, true, __ATOMIC_ACQ_REL)) runtime_trace_begin();
    return result;
}

static CUresult synchronize(void) {
    uint64_t latest = launches_latest();
    CUresult result = ONWARD(cuCtxSynchronize)();
    if (!result) launches_settle(latest);
    return result;
}

#if CUDA_VERSION >= 13000
static CUresult synchronize_context(CUcontext context) {
    uint64_t latest = launches_latest();
    CUresult result = ONWARD(cuCtxSynchronize_v2)(context);
    if (!result) launches_settle(latest);
    return result;
}
#endif

static void forget_context(CUcontext context) {
    faults_report();
    sample_forget_context(context);
    context_state_close(context);
    memory_forget_context(context);
    modules_forget_context(context);
    gpu_memory_drop_owner(context, call_name(), call_stack());
    forget_kernel_failure();
}

static CUresult destroy(CUcontext context) {
    CUresult result = ONWARD(cuCtxDestroy)(context);
    if (!result) forget_context(context);
    return result;
}

static CUresult retain_primary(CUcontext *context, CUdevice device) {
    CUresult result = ONWARD(cuDevicePrimaryCtxRetain)(context, device);
    if (result || device >= MAX_DEVICES) return result;
    if (primaries[device].has_ended) forget_context(primaries[device].context);
    primaries[device].context = *context;
    primaries[device].has_ended = false;
    return result;
}

static CUresult release_primary(CUdevice device) {
    context_release_borrowed();
    CUresult result = ONWARD(cuDevicePrimaryCtxRelease)(device);
    unsigned flags;
    int is_active = 1;
    if (result || device >= MAX_DEVICES || driver.cuDevicePrimaryCtxGetState(device, &flags, &is_active) || is_active)
        return result;
    primaries[device].has_ended = true;
    sample_forget_context(primaries[device].context);
    context_state_close(primaries[device].context);
    memory_forget_context(primaries[device].context);
    return result;
}

static CUresult reset_primary(CUdevice device) {
    context_release_borrowed();
    CUresult result = ONWARD(cuDevicePrimaryCtxReset)(device);
    if (!result && device < MAX_DEVICES) forget_context(primaries[device].context);
    return result;
}

static CUresult set_limit(CUlimit limit, size_t value) {
    CUresult result = ONWARD(cuCtxSetLimit)(limit, value);
    ContextState *state = result ? NULL : context_state_current(false);
    if (state && limit == CU_LIMIT_MALLOC_HEAP_SIZE) state->heap_limit = value;
    if (state && limit == CU_LIMIT_STACK_SIZE && state->asked_stack) {
        state->asked_stack = 0;
        context_state_deepen_stack(state, 0);
    }
    return result;
}

static CUresult get_limit(size_t *value, CUlimit limit) {
    CUresult result = ONWARD(cuCtxGetLimit)(value, limit);
    const ContextState *state = result || limit != CU_LIMIT_STACK_SIZE ? NULL : context_state_current(false);
    if (state && state->asked_stack) *value = state->asked_stack;
    return result;
}

// The forms from before CUDA 11 have the same parameters, and the runtime still asks for them.
const Hook context_hooks[] = {
    HOOK(cuInit, initialize),
    HOOK(cuCtxSynchronize, synchronize),
#if CUDA_VERSION >= 13000
    HOOK(cuCtxSynchronize_v2, synchronize_context),
#endif
    HOOK(cuCtxDestroy, destroy),
    HOOK(cuDevicePrimaryCtxRetain, retain_primary),
    HOOK(cuDevicePrimaryCtxRelease, release_primary),
    HOOK(cuDevicePrimaryCtxReset, reset_primary),
    {"cuDevicePrimaryCtxRelease", (AnyFunction)release_primary},
    {"cuDevicePrimaryCtxReset", (AnyFunction)reset_primary},
    HOOK(cuCtxSetLimit, set_limit),
    HOOK(cuCtxGetLimit, get_limit),
    {0},
};
