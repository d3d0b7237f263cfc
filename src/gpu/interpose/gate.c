// Every driver call passes here on its way to the real driver.
#include "finding/channel.h"
#include "finding/launch_counts.h"
#include "gpu/interpose/failure.h"
#include "gpu/interpose/graph_nodes.h"
#include "gpu/interpose/memory.h"
#include "gpu/interpose/module.h"
#include "gpu/interpose/sample/postponed.h"
#include "gpu/interpose/watchdog.h"
#include "gpu/monitor/allocations.h"
#include "gpu/monitor/requests.h"

#include <pthread.h>
#include <string.h>

// The driver's own pointer tells which form it chose. Failing that, the headers do.
static const ApiEntry *entry_for(const char *name, AnyFunction real, int version, bool per_thread) {
    for (size_t i = 0; i < CUDA_ENTRY_COUNT; i++)
        if (driver_entries[i].real == real && strcmp(api_entries[i].name, name) == 0) return &api_entries[i];
    return version > CUDA_VERSION ? NULL : api_find_driver_call(name, version, per_thread, &(bool){false});
}

static CUresult hand_out(CUresult result, const char *name, void **function, int version, cuuint64_t flags) {
    bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    const ApiEntry *entry = result || !*function ? NULL : entry_for(name, (AnyFunction)*function, version, per_thread);
    if (entry) *function = driver_hand_out(entry - api_entries, (AnyFunction)*function);
    return result;
}

static CUresult get_address(const char *name, void **function, int version, cuuint64_t flags,
                            CUdriverProcAddressQueryResult *status) {
    return hand_out(ONWARD(cuGetProcAddress)(name, function, version, flags, status), name, function, version, flags);
}

static CUresult get_address_v1(const char *name, void **function, int version, cuuint64_t flags) {
    __typeof__(&get_address_v1) real = (__typeof__(real))onward_function();
    return hand_out(real(name, function, version, flags), name, function, version, flags);
}

static const Hook address_hooks[] = {
    HOOK(cuGetProcAddress, get_address), {"cuGetProcAddress", (AnyFunction)get_address_v1}, {0}};

static AnyFunction find_hook(const char *symbol, size_t length) {
    static const Hook *const lists[] = {address_hooks, bounds_launch_hooks, context_hooks,         copy_hooks,
                                        launch_hooks,  link_hooks,          memory_hooks,          module_hooks,
                                        order_hooks,   tensor_map_hooks,    unlisted_memory_hooks, graph_node_hooks};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const Hook *hook = lists[i]; hook->symbol; hook++)
            if (strncmp(hook->symbol, symbol, length) == 0 && !hook->symbol[length]) return hook->function;
    return NULL;
}

static void start(void) {
    channel_greet();
    driver_load(find_hook);
    sample_start();
}

static void report_after_wait(void) {
    if (faults_are_pending()) faults_report();
    memory_retire_frees();
    // Doing it now, in a call that is slow anyway, spares the next launch.
    ContextState *state = has_kernel_failed() ? NULL : context_state_current(false);
    if (state) context_state_refresh(state);
}

static void after_call(CallTrait traits, CUresult result, bool is_outermost) {
    if (traits & CALL_WAITS && result != CUDA_ERROR_NOT_READY) {
        report_after_wait();
        launches_settle_pending(RUN_LAUNCHES_CHECKED);
    }
    if (traits & CALL_MAPS_MEMORY) gpu_memory_forget_released((Range){0, UINT64_MAX});
    if (traits & CALL_BEGINS_CAPTURE && !result) count_open_captures(1);
    bool has_ended =
        !result || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED || result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (traits & CALL_ENDS_CAPTURE && has_ended) count_open_captures(-1);
    if (is_kernel_failure(result))
        report_kernel_failure(result);
    else if (result && is_outermost && is_worth_explaining(result) && is_programs_own_call())
        explain_failure(result);
}

void gate_serve(GateFrame *frame) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    const ApiEntry *entry = &api_entries[frame->index], *outer = current_entry;
    const DriverEntry *target = &driver_entries[frame->index];
    current_entry = entry;
    call_enter(entry->name);
    if (entry->traits & CALL_RUNS_KERNELS) modules_make_all_ready();
    postponed_decide(entry);
    bool may_wait = entry->traits & (CALL_WAITS | CALL_LAUNCHES | CALL_COPIES);
    if (may_wait) watchdog_begin_wait();
    if (may_wait && has_refused_launch())
        frame->result = CUDA_ERROR_LAUNCH_TIMEOUT;
    else
        gate_invoke(frame, target->hook ?: target->real, CUDA_STACK_WORDS);
    CUresult result = (CUresult)frame->result;
    if (may_wait) watchdog_end_wait(result != CUDA_ERROR_NOT_READY);
    after_call(entry->traits, result, !outer);
    sample_after_call(entry, result);
    call_leave(result ? failure_name(result, false) : NULL);
    current_entry = outer;
}
