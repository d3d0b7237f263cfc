#include "cuda/driver/guard/threads.h"

#include "base/map.h"
#include "check/host/mappings.h"
#include "cuda/driver/core/core.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum { NO_CALL = -1, LARGEST_FILE = 4096 };
enum { CANCEL_SIGNAL = 32, SETXID_SIGNAL = 33 }; // the C library's own

typedef struct ThreadStatus {
    char state; // as ps shows it; 'Z' if the thread is gone
    uint64_t blocked, caught, switches;
} ThreadStatus;

typedef struct FaultSurvey {
    bool (*is_safe)(const SystemCall *call);
    pid_t unsettled;
} FaultSurvey;

static uint64_t signal_bit(int number) { return (uint64_t)1 << (number - 1); }

// One of the files in a thread's folder; empty if it cannot be read.
static const char *read_about(pid_t thread, const char *name, char *text, size_t room) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, room - 1);
    if (file >= 0) close(file);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

static const char *field_of(const char *status, const char *label) {
    const char *field = strstr(status, label);
    return field ? field + strlen(label) : "";
}

static ThreadStatus status_of(pid_t thread) {
    char text[LARGEST_FILE];
    read_about(thread, "status", text, sizeof text);
    bool is_gone = !*text && tgkill(getpid(), thread, 0) != 0;
    return (ThreadStatus){.state = (char)(is_gone ? 'Z' : *field_of(text, "\nState:\t")),
                          .blocked = *text ? strtoull(field_of(text, "\nSigBlk:"), NULL, 16) : UINT64_MAX,
                          .caught = strtoull(field_of(text, "\nSigCgt:"), NULL, 16),
                          .switches = hash_string(thread, field_of(text, "\nvoluntary_ctxt_switches"))};
}

// Gives false if a visit did, or if the threads cannot be listed.
static bool each_program_thread(bool (*visit)(pid_t thread, void *context), void *context) {
    DIR *folder = opendir("/proc/self/task");
    bool goes_on = folder;
    for (struct dirent *entry; goes_on && (entry = readdir(folder));) {
        char name[20];
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread && strcmp(read_about(thread, "comm", name, sizeof name), OUR_THREAD_NAME "\n") != 0)
            goes_on = visit(thread, context);
    }
    if (folder) closedir(folder);
    return goes_on;
}

bool host_thread_is_ours(void) {
    static _Thread_local bool is_known, is_ours;
    char name[16] = "";
    if (!is_known) is_ours = prctl(PR_GET_NAME, name) == 0 && strcmp(name, OUR_THREAD_NAME) == 0;
    is_known = true;
    return is_ours;
}

static bool count_thread(UNUSED pid_t thread, void *count) { return ++*(size_t *)count; }

size_t host_thread_count(void) {
    size_t count = 0;
    return each_program_thread(count_thread, &count) ? count : SIZE_MAX;
}

// One who waits for the driver's lock is about to go on.
static SystemCall call_that_blocks(pid_t thread) {
    char text[256], *rest;
    SystemCall call = {strtol(read_about(thread, "syscall", text, sizeof text), &rest, 10)};
    if (rest == text) return (SystemCall){NO_CALL};
    for (size_t i = 0; i < COUNT_OF(call.arguments); i++) call.arguments[i] = strtoull(rest, &rest, 16);
    return call.number == SYS_futex && driver_lock_is_at(call.arguments[0]) ? (SystemCall){NO_CALL} : call;
}

bool host_thread_is_waiting(pid_t thread) {
    long number = call_that_blocks(thread).number;
    return number != NO_CALL && number != SYS_nanosleep && number != SYS_clock_nanosleep;
}

// A join waits on a futex that is not marked private, and whose value is the other thread's number.
static bool waits_for_own_process(SystemCall call) {
    uint64_t operation = (uint32_t)call.arguments[1], command = operation & FUTEX_CMD_MASK;
    if (call.number != SYS_futex || (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) || call.arguments[3])
        return false;
    return operation & FUTEX_PRIVATE_FLAG || tgkill(getpid(), (pid_t)call.arguments[2], 0) == 0;
}

static bool can_fault(pid_t thread, void *context) {
    enum { MAX_TRIES = 200, MICROSECONDS_PER_TRY = 250 };
    const FaultSurvey *survey = context;
    if (thread == gettid()) return true;
    for (unsigned tries = 0; tries < MAX_TRIES; tries++, usleep(MICROSECONDS_PER_TRY)) {
        ThreadStatus status = status_of(thread);
        if (status.state == 'Z') return true;
        // The C library blocks even its own signals for a moment, as a thread starts or ends.
        if (status.state != 'S' && (status.blocked & signal_bit(CANCEL_SIGNAL))) continue;
        if (status.blocked & signal_bit(SIGSEGV)) return false;
        SystemCall call = call_that_blocks(thread);
        if (call.number != NO_CALL) return survey->is_safe(&call);
        return thread != survey->unsettled || status.state == 'S';
    }
    return false;
}

bool host_threads_can_fault(bool (*is_safe)(const SystemCall *call), pid_t unsettled) {
    return each_program_thread(can_fault, &(FaultSurvey){is_safe, unsettled});
}

// The others come from the program's own faults, timers and children.
static bool takes_outside_signal(ThreadStatus status) {
    static const int others[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,    SIGTRAP, SIGABRT,       SIGSYS,       SIGPIPE,
                                 SIGXFSZ, SIGALRM, SIGPROF, SIGVTALRM, SIGCHLD, CANCEL_SIGNAL, SETXID_SIGNAL};
    for (size_t i = 0; i < COUNT_OF(others); i++) status.caught &= ~signal_bit(others[i]);
    return status.state != 'Z' && status.caught & ~status.blocked;
}

static bool takes_no_outside_signal(pid_t thread, UNUSED void *unused) {
    return !takes_outside_signal(status_of(thread));
}

bool host_handles_outside_signal(void) { return !each_program_thread(takes_no_outside_signal, NULL); }

// Only a handler ends a pause. Our caller allows for timers.
static bool sum_up_if_blocked(pid_t thread, void *digest) {
    if (thread == gettid()) return true;
    ThreadStatus status = status_of(thread);
    *(uint64_t *)digest += status.switches;
    if (status.state == 'Z') return true;
    SystemCall call = call_that_blocks(thread);
    if (call.number != SYS_pause && call.number != SYS_rt_sigsuspend) return waits_for_own_process(call);
    return !takes_outside_signal(status) && !(status.caught & signal_bit(SIGCHLD) && host_memory_is_shared());
}

// One may wake another that we have passed, and then block. So look twice, and see that none ran in between.
bool host_threads_are_blocked(void) {
    uint64_t first = 0, second = 0;
    return each_program_thread(sum_up_if_blocked, &first) && each_program_thread(sum_up_if_blocked, &second) &&
           first == second;
}

bool host_has_timer(void) {
    struct itimerval alarm;
    struct sigaction action;
    if (!getitimer(ITIMER_REAL, &alarm) && timerisset(&alarm.it_value) && !sigaction(SIGALRM, NULL, &action) &&
        action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
        return true;
    FILE *timers = fopen("/proc/self/timers", "re");
    bool has_any = timers && fgetc(timers) != EOF;
    if (timers) fclose(timers);
    return has_any;
}

bool host_is_traced(void) {
    char text[LARGEST_FILE];
    return strtoull(field_of(read_about(getpid(), "status", text, sizeof text), "\nTracerPid:"), NULL, 10);
}

static bool has_no_child(pid_t thread, UNUSED void *unused) {
    char children[2];
    return !*read_about(thread, "children", children, sizeof children);
}

// Ours are the files that we name, and the two views of pinned and managed memory, which are alike in size.
static bool is_private_or_ours(const HostMapping *mapping, UNUSED void *unused) {
    enum { MIN_VIEW_BITS = 35 };
    return !mapping->is_shared || !mapping->is_writable || strstr(mapping->name, "/memfd:warpcheck") ||
           allocation_space_holds(mapping->range.low) || (mapping->range.high - mapping->range.low) >> MIN_VIEW_BITS;
}

bool host_memory_is_shared(void) {
    return !each_program_thread(has_no_child, NULL) || !host_mappings_each(is_private_or_ours, NULL);
}
