// The handler of trapped system calls carries out the few that change nothing for the guard. For any other it ends the
// trap, and lets the call be made again. So no list has to be complete: what is not known is safe.
#include "cuda/driver/guard/trap.h"

#include "base/spare_stack.h"
#include "cuda/driver/core/time_budget.h"
#include "cuda/driver/guard/guard.h"
#include "cuda/driver/guard/signals.h"
#include "cuda/driver/guard/threads.h"
#include "debugger/host_link.h"
#include "host/x86_64/traps.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SETTLING_TIME (50 * MILLISECONDS) // within which a thread has made the call that it was about to
enum { CODE_DISPATCHED = 2, MAX_CALLS = 4096 };

// ThreadSanitizer would blame the program for what our handlers call.
__attribute__((weak, visibility("default"))) void __tsan_init(void); // NOLINT(bugprone-reserved-identifier)

static int calls_left; // each costs a signal
static void (*end_observer)(bool may_allocate);
static void (*restorer)(void); // where handlers return through; that call is never trapped
static bool is_forbidden;
static unsigned unseen_count; // moves on when a thread is about to do what the trap will not see
static pid_t unseen_thread;   // the latest to do so
static uint64_t unseen_at;

// X(name, a bit for each argument that may point at memory), for calls that change nothing for the guard.
// clang-format off
#define PLAIN_CALLS(X) \
    X(exit_group, 0) X(brk, 0) X(close, 0) X(lseek, 0) X(getpid, 0) X(getppid, 0) X(gettid, 0) X(getuid, 0) \
    X(geteuid, 0) X(sched_yield, 0) X(pause, 0) X(restart_syscall, 0) X(futex, 1 | 8) X(nanosleep, 1 | 2) \
    X(clock_nanosleep, 4 | 8) X(clock_gettime, 2) X(getrusage, 2) X(sched_getaffinity, 4) X(sched_setaffinity, 4) \
    X(openat, 2) X(fstat, 2) X(newfstatat, 2 | 4) X(access, 1) X(getcwd, 1) X(readlink, 1 | 2) X(getdents64, 2) \
    X(poll, 1) X(epoll_wait, 2)
// clang-format on

// Negative for any other call.
static int plain_call_pointers(long number) {
    switch (number) {
#define X(name, pointers) \
    case SYS_##name: return pointers;
        PLAIN_CALLS(X) // NOLINT(bugprone-branch-clone)
#undef X
    default: return -1;
    }
}

static void note_unseen_call(void) {
    __atomic_store_n(&unseen_thread, gettid(), __ATOMIC_RELAXED);
    __atomic_store_n(&unseen_at, monotonic_nanoseconds(), __ATOMIC_RELAXED);
    __atomic_add_fetch(&unseen_count, 1, __ATOMIC_SEQ_CST);
}

static void end(bool may_allocate) {
    note_unseen_call();
    if (host_trap_is_on()) end_observer(may_allocate);
}

// The C library makes these while it holds the allocator's locks.
static bool may_be_in_allocator(long number, const long *arguments) {
    static const short calls[] = {
        SYS_brk,       SYS_mmap,  SYS_munmap, SYS_mremap,    SYS_mprotect,          SYS_madvise,
        SYS_futex,     SYS_clone, SYS_fork,   SYS_getrandom, SYS_sched_getaffinity, SYS_openat,
        SYS_prlimit64, SYS_read,  SYS_close};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (number == calls[i]) return true;
    return number == SYS_writev && arguments[0] == STDERR_FILENO; // its last words
}

// Through any other descriptor, the program may be inviting a process into its memory.
static bool is_plain_file(long descriptor) {
    struct stat status;
    return descriptor <= STDERR_FILENO || (fstat((int)descriptor, &status) == 0 && S_ISREG(status.st_mode));
}

static bool is_guarded(long address, uint64_t size) { return host_guard_first_within(address, size); }

// Whether the call leaves the program as plain as it was, and keeps off guarded memory.
static bool is_harmless(long number, const long *arguments) {
    switch (number) {
    case SYS_read:
    case SYS_write:
    case SYS_pread64:
    case SYS_pwrite64: return is_plain_file(arguments[0]) && !is_guarded(arguments[1], arguments[2]);
    case SYS_mmap: return !(arguments[3] & (MAP_SHARED | MAP_FIXED));
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise: return !is_guarded(arguments[0], arguments[1]);
    case SYS_ioctl: return arguments[1] == TCGETS && !is_guarded(arguments[2], HOST_PAGE);
    case SYS_getrandom: return !is_guarded(arguments[0], arguments[1]);
    default: break;
    }
    int pointers = plain_call_pointers(number);
    if (pointers < 0) return false;
    FOR_EACH_BIT (i, (unsigned)pointers)
        if (is_guarded(arguments[i], PATH_MAX)) return false;
    return true;
}

// For a call that is under way. A wrapped one has had its buffers opened.
static bool survives_protection(const SystemCall *call) {
    enum { LIKELY_POINTERS = 1 | 2 | 4 };
    int pointers = plain_call_pointers(call->number);
    FOR_EACH_BIT (i, (unsigned)(pointers < 0 ? LIKELY_POINTERS : pointers)) {
        const Allocation *allocation = host_guard_first_within(call->arguments[i], 1);
        if (allocation && !allocation->host_suspensions) return false;
    }
    return true;
}

static void on_system_call(int signal_number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    host_trap_pause();
    long arguments[TRAP_SYSCALL_ARGUMENTS], number = trap_syscall(context, arguments);
    if (info->si_code != CODE_DISPATCHED) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    } else if (is_harmless(number, arguments) &&
               (__atomic_sub_fetch(&calls_left, 1, __ATOMIC_RELAXED) > 0 || may_be_in_allocator(number, arguments))) {
        trap_emulate_syscall(context, number, arguments);
    } else {
        end(!may_be_in_allocator(number, arguments));
        trap_restart_syscall(context);
    }
    host_trap_resume();
    errno = saved_errno;
}

// The program's handler may block our signals, or break into the allocator, with no system call to warn us.
static void before_handler(void) {
    host_trap_disarm();
    end(false);
}

static bool install_handler(void) {
    struct sigaction action = {.sa_sigaction = on_system_call, .sa_flags = SA_SIGINFO | SA_NODEFER}, present;
    if (sigaction(SIGSYS, NULL, &present) != 0) return false;
    if (present.sa_sigaction == on_system_call) return true;
    if (present.sa_handler != SIG_DFL || sigaction(SIGSYS, &action, NULL) != 0 || sigaction(SIGSYS, NULL, &action) != 0)
        return false;
    restorer = action.sa_restorer;
    return restorer;
}

static bool other_threads_are_safe(void) {
    bool is_recent = monotonic_nanoseconds() - __atomic_load_n(&unseen_at, __ATOMIC_RELAXED) < SETTLING_TIME;
    return host_threads_can_fault(survives_protection,
                                  is_recent ? __atomic_load_n(&unseen_thread, __ATOMIC_RELAXED) : 0);
}

static void enable(void *is_enabled) { *(bool *)is_enabled = host_signals_get_through() && host_trap_enable(restorer); }

// This has the thread's stack measured now. That takes a lock which a trapped call may hold.
static bool trap_this_thread(void) {
    bool is_enabled;
    call_with_stack_room(enable, &is_enabled);
    return is_enabled;
}

// Either this sees that a thread has begun something meanwhile, or that thread sees that the trap is on.
static void try_start(void) {
    unsigned count = __atomic_load_n(&unseen_count, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&is_forbidden, __ATOMIC_SEQ_CST) || !host_signals_get_through()) return;
    // A debugger that is not ours would stop at each signal.
    if (!host_handlers_intercept(before_handler) || !other_threads_are_safe() ||
        (!host_link_is_traced() && host_is_traced()) || host_memory_is_shared() || !install_handler()) {
        host_handlers_restore();
        return;
    }
    host_trap_turn_on();
    if (count != __atomic_load_n(&unseen_count, __ATOMIC_SEQ_CST) || !trap_this_thread()) end_observer(false);
}

bool host_trap_start(void (*on_end)(bool may_allocate)) {
    static TimeBudget budget = {200 * MILLISECONDS, 32};
    if (__tsan_init || budget_left(&budget) < 0) return false;
    uint64_t began = monotonic_nanoseconds();
    end_observer = on_end;
    __atomic_store_n(&calls_left, MAX_CALLS, __ATOMIC_RELAXED);
    try_start();
    budget.spent += (int64_t)(monotonic_nanoseconds() - began);
    return host_trap_is_on();
}

void host_trap_finish(void) {
    host_handlers_restore();
    host_trap_stop();
}

void host_trap_join(void) {
    if (!host_trap_is_on() || host_trap_is_enabled()) return;
    if (host_thread_is_ours()) host_signals_unblock();
    if (!trap_this_thread()) end(true);
}

static void for_wrapper(void (*action)(void)) {
    if (host_trap_is_paused()) return;
    int saved_errno = errno;
    host_trap_pause();
    action();
    host_trap_resume();
    errno = saved_errno;
}

static void follow(void) {
    if (!host_trap_is_on()) note_unseen_call();
    if (host_trap_is_on() && !host_thread_is_ours()) host_trap_join();
}

static void interrupt(void) { end(true); }

void host_trap_follow(void) { for_wrapper(follow); }
void host_trap_interrupt(void) { for_wrapper(interrupt); }

void host_trap_forbid(void) {
    __atomic_store_n(&is_forbidden, true, __ATOMIC_SEQ_CST);
    host_trap_interrupt();
}
