#include "cuda/driver/core/thread.h"

#include "base/invariant.h"
#include "base/spare_stack.h"
#include "cuda/driver/core/python_lock.h"
#include "cuda/driver/core/syscall_dispatch.h"

#include <signal.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local Thread thread;
static pthread_key_t thread_key;
static void (*before_unlock)(void);

Thread *this_thread(void) { return &thread; }

static struct timespec time_after(uint64_t nanoseconds) {
    uint64_t end = monotonic_nanoseconds() + nanoseconds;
    return (struct timespec){(time_t)(end / (1000 * MILLISECONDS)), (long)(end % (1000 * MILLISECONDS))};
}

void driver_lock(void) {
    ASSERT(!thread.holds_lock);
    host_trap_pause();
    thread.holds_lock = true;
    pthread_mutex_lock(&lock);
}

bool driver_lock_within(uint64_t nanoseconds) {
    host_trap_pause();
    struct timespec deadline = time_after(nanoseconds);
    thread.holds_lock = true;
    if (pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, &deadline) == 0) return true;
    thread.holds_lock = false;
    host_trap_resume();
    return false;
}

void driver_unlock(void) {
    ASSERT(thread.holds_lock);
    if (before_unlock && !thread.runs_kernel) before_unlock();
    pthread_mutex_unlock(&lock);
    thread.holds_lock = false;
    host_trap_resume();
}

void driver_before_unlock(void (*hook)(void)) { before_unlock = hook; }

bool driver_lock_is_at(uint64_t address) { return address == (uintptr_t)&lock; }

static void take_back_python_lock(void *lent) {
    if (!lent) return;
    pthread_mutex_unlock(&lock);
    python_lock_take_back(lent);
    pthread_mutex_lock(&lock);
}

void driver_sleep(pthread_cond_t *condition, uint64_t nanoseconds) {
    void *lent = python_lock_lend();
    if (nanoseconds) {
        struct timespec deadline = time_after(nanoseconds);
        pthread_cond_clockwait(condition, &lock, CLOCK_MONOTONIC, &deadline);
    } else {
        pthread_cond_wait(condition, &lock);
    }
    take_back_python_lock(lent);
}

void driver_yield(void) { take_back_python_lock(python_lock_lend()); }

bool start_thread(void *(*body)(void *)) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGTRAP, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t handle;
    bool created = thread_create_with_stack_room(&handle, body);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!created) return false;
    pthread_setname_np(handle, OUR_THREAD_NAME);
    pthread_detach(handle);
    return true;
}

void thread_needs_cleanup(void) {
    if (!thread.needs_cleanup) thread.needs_cleanup = pthread_setspecific(thread_key, &thread) == 0;
}

static void reset_in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    before_unlock = NULL;
}

bool threads_start(void (*at_end)(void *)) {
    return pthread_key_create(&thread_key, at_end) == 0 && pthread_atfork(NULL, NULL, reset_in_child) == 0;
}
