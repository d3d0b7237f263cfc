// Starting the driver, and what happens at a fork, a thread's end and exit.
#include "cuda/driver/driver.h"

#include "base/spare_stack.h"
#include "check/arithmetic/host_reads.h"
#include "check/uninit/defined.h"
#include "cuda/driver/guard/guard.h"
#include "cuda/driver/memory/memory.h"
#include "finding/channel.h"
#include "finding/launch_counts.h"
#include "finding/settings.h"
#include "model/visible_devices.h"

#include <string.h>
#include <unistd.h>

static bool started, forked;
static pid_t started_in;
static bool exiting;
static HostStack started_at;

static void end_thread(UNUSED void *unused) {
    if (forked) return;
    Thread *thread = this_thread();
    driver_lock();
    ARRAY_EACH (handle, &thread->streams) stream_destroy_if_open(*handle);
    ARRAY_FREE(&thread->streams);
    ARRAY_FREE(&thread->contexts);
    thread->needs_cleanup = false;
    driver_unlock();
}

// As with NVIDIA's driver, a child of a process that has started CUDA cannot use it.
static void after_fork_in_child(void) { forked = true; }

static void finish_work(void *is_certain) {
    if (!this_thread()->in_callback) schedule_finish(*(bool *)is_certain);
    host_guard_check();
}

// Runs before the program's modules are unregistered.
static void begin_exit(void) {
    __atomic_store_n(&exiting, true, __ATOMIC_RELAXED);
    if (forked) return;
    if (thread_is_interrupted(this_thread())) {
        launches_settle_pending(RUN_LAUNCHES_ABANDONED);
        return;
    }
    driver_lock();
    call_with_stack_room(finish_work, &(bool){true});
    driver_unlock();
}

// A child of vfork comes here in our memory, and a signal handler from anywhere.
static void before_sudden_end(bool may_fail) {
    if (getpid() != started_in || thread_is_interrupted(this_thread())) return;
    if (!driver_lock_within(1000 * MILLISECONDS)) return;
    call_with_stack_room(finish_work, &(bool){!may_fail});
    driver_unlock();
}

static void check_redzone_at_exit(Allocation *allocation, UNUSED void *unused) {
    if (allocation->memory) redzone_check(allocation, NULL, 0);
}

static void check_unfetched_at_exit(Allocation *allocation, UNUSED void *unused) {
    defined_check_unfetched(allocation);
    host_reads_end(allocation);
}

static void check_what_is_left(UNUSED void *unused) {
    device_pause();
    virtual_flush_output();
    allocation_each(check_redzone_at_exit, NULL);
    allocation_each(check_unfetched_at_exit, NULL);
    // After a fault every free fails, so what is left is no leak of the program's.
    if (!schedule_has_faulted()) report_leaks();
}

static void check_at_end(void) {
    if (thread_is_interrupted(this_thread())) {
        finding_unchecked("leaks, and the work of the call that a signal handler left by exiting");
        return;
    }
    driver_lock();
    call_with_stack_room(check_what_is_left, NULL);
    driver_unlock();
}

// Other threads of the program may be launching kernels to the last.
static void end_exit(UNUSED int status, UNUSED void *unused) {
    check_at_end();
    launches_close();
}

// Other libraries' destructors may follow ours and still free memory; a handler registered now runs after them all.
__attribute__((destructor)) static void defer_end_exit(void) {
    if (started && !forked && on_exit(end_exit, NULL) != 0) end_exit(0, NULL);
}

static CUresult fail_hidden_devices(CUresult code) {
    finding_unchecked("all device code, since CUDA_VISIBLE_DEVICES leaves the program no device");
    __atomic_store_n(channel_run_counter(RUN_HAD_NO_DEVICE), 1, __ATOMIC_RELAXED);
    call_blame((uintptr_t)&started_at);
    return call_fail(code, KIND_API_ERROR, SEVERITY_WARNING,
                     "CUDA_VISIBLE_DEVICES %s\nhint: unset it, or list devices from 0 on; --device-count makes more",
                     code == CUDA_ERROR_NO_DEVICE ? "hides every device" : "names a device twice");
}

CUresult driver_start(void) {
    if (LIKELY(started)) return driver_require_started();
    CUresult hidden = visible_devices_choose();
    if (hidden) return fail_hidden_devices(hidden);
    // Under --device gpu we are here only as a mock of the real driver, in tests of that mode.
    bool is_mock = strcmp(settings()->device, "gpu") == 0;
    const char *profile = is_mock ? "sm_90" : settings()->device;
    if (is_mock) settings()->checks &= CHECKS_ON_GPU & ~(1u << CHECK_LEAK); // a card has no others
    static const MemoryHooks memory = {memory_host_advanced, memory_any_exported};
    host_exits_observe(before_sudden_end);
    if (!devices_start(profile) || !threads_start(end_thread) || pthread_atfork(NULL, NULL, after_fork_in_child) ||
        !schedule_start(&memory) || atexit(begin_exit)) {
        finding_our_failure("cannot start the virtual device '%s'", settings()->device);
        return call_fail_quietly(CUDA_ERROR_NO_DEVICE);
    }
    host_faults_arm();
    started = true;
    started_in = getpid();
    started_at = call_stack();
    return CUDA_SUCCESS;
}

CUresult driver_require_started(void) {
    if (LIKELY(started && !forked && !this_thread()->in_callback)) return CUDA_SUCCESS;
    if (!started || forked) call_blame((uintptr_t)&started);
    if (!started)
        return call_fail(CUDA_ERROR_NOT_INITIALIZED, KIND_API_ERROR, SEVERITY_ERROR,
                         "the driver has not been started\nhint: call cuInit(0) first");
    if (!forked) {
        FAIL_STATE(CUDA_ERROR_NOT_PERMITTED,
                   "it is called from a stream's host function, which must not call CUDA\n"
                   "hint: let the host function signal another thread, and make the call there");
        call_also_at(ROLE_CALL, this_thread()->callback_queued_at, "the host function was queued here");
        return CUDA_ERROR_NOT_PERMITTED;
    }
    FAIL_STATE(CUDA_ERROR_NOT_INITIALIZED, "this process was forked from one that had already started CUDA\n"
                                           "hint: fork before the first CUDA call, or start the child with exec");
    call_also_at(ROLE_ORIGIN, started_at, "CUDA was started here");
    return CUDA_ERROR_NOT_INITIALIZED;
}

bool driver_has_started(void) { return started; }
bool driver_is_usable(void) { return started && !forked && !__atomic_load_n(&exiting, __ATOMIC_RELAXED); }

CUresult cuInit(unsigned flags) { return check_known_flags(flags, 0) ?: driver_start(); }

CUresult cuDriverGetVersion(int *driverVersion) {
    CUresult result = CHECK_OUT(driverVersion);
    if (!result) *driverVersion = DRIVER_VERSION;
    return result;
}

// For calls that only give advice to a profiler or a cache.
CUresult api_no_effect(void) { return CUDA_SUCCESS; }
