#include "gpu/interpose/failure.h"

#include "check/quirks.h"
#include "gpu/interpose/context_state.h"
#include "gpu/monitor/launches.h"
#include "gpu/monitor/requests.h"

#include <dlfcn.h>
#include <driver_types.h>
#include <execinfo.h>
#include <inttypes.h>
#include <string.h>

static const struct KernelFailure {
    CUresult code;
    FindingKind kind;
    const char *what;
} kernel_failures[] = {
    {CUDA_ERROR_ILLEGAL_ADDRESS, KIND_INVALID_POINTER, "accesses an address that is not mapped"},
    {CUDA_ERROR_INVALID_ADDRESS_SPACE, KIND_INVALID_POINTER, "uses an address in the wrong state space"},
    {CUDA_ERROR_INVALID_PC, KIND_INVALID_POINTER, "calls through a bad function pointer"},
    {CUDA_ERROR_MISALIGNED_ADDRESS, KIND_MISALIGNED_ACCESS, "makes a misaligned access"},
    {CUDA_ERROR_HARDWARE_STACK_ERROR, KIND_STACK_OVERFLOW, "overflows or corrupts its stack"},
    {CUDA_ERROR_ASSERT, KIND_DEVICE_ASSERT, "fails an assertion"},
    {CUDA_ERROR_LAUNCH_FAILED, KIND_DEVICE_ASSERT, "traps, or faults in a way that the GPU does not name"},
    {CUDA_ERROR_ILLEGAL_INSTRUCTION, KIND_DEVICE_ASSERT, "runs an illegal instruction"},
    {CUDA_ERROR_LAUNCH_TIMEOUT, KIND_DEADLOCK, "runs until the display's watchdog ends it"},
};

static bool has_failed, has_refused;

const char *failure_name(int code, bool of_runtime) { return api_error_name(code, of_runtime) ?: "an unknown error"; }

bool is_worth_explaining(CUresult code) {
    if (call_is_explained() || code == CUDA_ERROR_DEINITIALIZED) return false;
    // What broke a capture has been reported, and leaves the program with no graph.
    static bool has_lost_graph;
    if (code == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) __atomic_store_n(&has_lost_graph, true, __ATOMIC_RELAXED);
    if (code == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) return false;
    if (__atomic_load_n(&has_lost_graph, __ATOMIC_RELAXED) && code == CUDA_ERROR_INVALID_VALUE && call_has(CALL_GRAPH))
        return false;
    if (code == CUDA_ERROR_NOT_READY) return call_has(CALL_NEEDS_EVENTS);
    const ApiEntry *entry = api_entry_named(call_name());
    if (code == CUDA_ERROR_NOT_INITIALIZED && entry && entry->needs == NEEDS_PROBE) return false;
    return !call_has(CALL_MAY_FAIL);
}

static bool is_often_handled(CUresult code) {
    switch (code) {
    case CUDA_ERROR_OUT_OF_MEMORY:
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_INVALID_DEVICE:
    case CUDA_ERROR_NOT_FOUND:
    case CUDA_ERROR_NOT_READY:
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_FILE_NOT_FOUND:
    case CUDA_ERROR_UNSUPPORTED_LIMIT:
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
    case CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED: return true;
    default: return false;
    }
}

FindingKind kind_of_failure(CUresult code) {
    switch (code) {
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return KIND_INCOMPATIBLE_MODULE;
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE: return KIND_INVALID_LAUNCH;
    case CUDA_ERROR_INVALID_DEVICE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_NOT_FOUND: return KIND_INVALID_ARGUMENT;
    default: break;
    }
    // The runtime's own codes for bad values lie below the first that it shares with the driver.
    if (code != CUDA_ERROR_INVALID_VALUE &&
        (code <= CUDA_ERROR_PROFILER_ALREADY_STOPPED || code >= CUDA_ERROR_STUB_LIBRARY))
        return KIND_API_ERROR;
    if (call_has(CALL_COPIES)) return KIND_INVALID_COPY;
    return call_has(CALL_LAUNCHES) ? KIND_INVALID_LAUNCH
           : call_has(CALL_FREES)  ? KIND_INVALID_FREE
                                   : KIND_INVALID_ARGUMENT;
}

void explain_failure(CUresult code) {
    const char *cause = NULL;
    if (code == CUDA_ERROR_NOT_READY)
        cause = "an event has not been reached yet\nhint: wait for the later event first";
    else if (driver.cuGetErrorString(code, &cause) || !cause)
        cause = "NVIDIA's library refuses it";
    call_fail(code, kind_of_failure(code), is_often_handled(code) ? SEVERITY_WARNING : SEVERITY_ERROR, "%s", cause);
}

static const struct KernelFailure *find_kernel_failure(CUresult code) {
    for (size_t i = 0; code && i < COUNT_OF(kernel_failures); i++)
        if (kernel_failures[i].code == code) return &kernel_failures[i];
    return NULL;
}

bool is_kernel_failure(CUresult code) { return find_kernel_failure(code); }
bool has_kernel_failed(void) { return __atomic_load_n(&has_failed, __ATOMIC_RELAXED); }
bool has_refused_launch(void) { return __atomic_load_n(&has_refused, __ATOMIC_RELAXED); }

void forget_kernel_failure(void) {
    __atomic_store_n(&has_failed, false, __ATOMIC_RELAXED);
    __atomic_store_n(&has_refused, false, __ATOMIC_RELAXED);
}

CUresult refuse_launch(void) {
    __atomic_store_n(&has_failed, true, __ATOMIC_RELAXED);
    __atomic_store_n(&has_refused, true, __ATOMIC_RELAXED);
    return CUDA_ERROR_LAUNCH_TIMEOUT;
}

// Launches that are sampled, or not checked, leave marks as they start and end. Of the others we know only that they
// may have run.
RunningLaunch find_running_launch(void) {
    RunningLaunch candidates = {0};
    uint64_t latest = launches_latest();
    for (uint64_t serial = latest; serial > launches_settled() && latest - serial < REMEMBERED_LAUNCHES; serial--) {
        LaunchProgress progress = context_state_progress(serial);
        if (progress == PROGRESS_STARTED) return (RunningLaunch){serial, 1};
        if (progress == PROGRESS_ENDED && candidates.count) break;
        LaunchRecord launch = launches_recall(serial);
        if (progress == PROGRESS_UNMARKED && !launch.has_ended && !candidates.count++) candidates.likeliest = serial;
        text_free(&launch.arguments);
    }
    return candidates;
}

void report_kernel_failure(CUresult code) {
    call_fail_quietly(code);
    faults_report();
    if (__atomic_exchange_n(&has_failed, true, __ATOMIC_ACQ_REL) || faults_explain_failure()) return;
    const struct KernelFailure *failure = find_kernel_failure(code);
    RunningLaunch candidates = find_running_launch();
    LaunchRecord launch = launches_recall(candidates.likeliest);
    Finding finding = {failure->kind, SEVERITY_ERROR, code};
    if (launch.name)
        text_printf(&finding.message, "kernel '%s' %s", symbol_display_name(launch.name), failure->what);
    else
        text_printf(&finding.message, "a kernel %s%s", launch.serial ? "in a graph " : "", failure->what);
    if (candidates.count > 1)
        text_printf(&finding.details, "or one of the %" PRIu64 " launches before it does\n", candidates.count - 1);
    text_printf(&finding.details, "the GPU gives %s, to every call from now on\n",
                failure_name(code, call_is_runtime()));
    text_printf(&finding.hint, "%s",
                launch.is_checked ? "the instruction is one that is not checked on a real GPU; the virtual device "
                                    "gives its line, for the whole program or for a launch saved with --capture"
                                  : "to get the line, build the kernel with PTX for this GPU, as with -arch=native");
    finding_at_host(&finding, ROLE_LAUNCH, launch.stack, "launched here");
    finding_at_host(&finding, ROLE_CALL, call_stack(), "first noticed by %s", call_name());
    finding_send(&finding);
    text_free(&launch.arguments);
}

bool is_in_closed_library(const void *address) {
    Dl_info place;
    return dladdr(address, &place) && place.dli_fname && quirk_applies(QUIRK_NVIDIA_LIBRARY, basename(place.dli_fname));
}

bool is_within_closed_library(void) {
    enum { NEAREST_FRAMES = 16 };
    void *frames[NEAREST_FRAMES];
    Dl_info place;
    // CUPTI's own frames lie between a runtime call and our look at it.
    for (int i = 0, count = backtrace(frames, NEAREST_FRAMES); i < count; i++) {
        bool is_tracers = call_is_runtime() && dladdr(frames[i], &place) && strstr(place.dli_fname, "libcupti");
        if (!is_tracers && is_in_closed_library(frames[i])) return true;
    }
    return false;
}
