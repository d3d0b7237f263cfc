#include "gpu/interpose/watchdog.h"

#include "base/spare_stack.h"
#include "check/thread_set.h"
#include "finding/diversion.h"
#include "finding/signals.h"
#include "gpu/interpose/failure.h"
#include "gpu/monitor/launches.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

// In ticks.
enum {
    TICKS_IN_SECOND = 10,
    BEFORE_NOTE = 2,
    BEFORE_DEADLOCK = 2 * TICKS_IN_SECOND,
    BEFORE_WARNING = 10 * TICKS_IN_SECOND
};
enum { TIMES_LONGEST_WAIT = 10 };

static uint64_t waiters, ended_waits, vain_queries;
static bool has_sent; // it is set before a finding is sent, and changes under the lock
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FindingList suspected; // at most one
static uint64_t suspected_launch;

void watchdog_suspect(Finding *deadlock, uint64_t serial) {
    pthread_mutex_lock(&lock);
    finding_list_free(&suspected);
    if (!ARRAY_PUSH(&suspected, *deadlock)) finding_our_failure("no memory for a finding");
    suspected_launch = serial;
    pthread_mutex_unlock(&lock);
}

static void withdraw_locked(void) {
    if (__atomic_exchange_n(&has_sent, false, __ATOMIC_SEQ_CST)) finding_withdraw_provisional();
}

// Unless the wait has just ended. Its thread then finds `has_sent` set, and withdraws the finding itself.
static void replace_locked(Finding *finding, uint64_t ended) {
    withdraw_locked();
    __atomic_store_n(&has_sent, true, __ATOMIC_SEQ_CST);
    FindingList dropped = {0};
    if (ended == __atomic_load_n(&ended_waits, __ATOMIC_SEQ_CST))
        finding_send_provisional(finding);
    else if (ARRAY_PUSH(&dropped, *finding))
        finding_list_free(&dropped);
}

static void list_others(Text *details, RunningLaunch running, const char *named) {
    const char *others[4];
    size_t count = 0;
    for (uint64_t serial = running.likeliest - 1;
         serial + running.count > running.likeliest && count < COUNT_OF(others); serial--) {
        LaunchRecord launch = launches_recall(serial);
        size_t known = 0;
        while (known < count && others[known] != launch.name) known++;
        if (known == count && launch.name && launch.name != named) others[count++] = launch.name;
        text_free(&launch.arguments);
    }
    text_printf(details, "or one of the %" PRIu64 " launches before it", running.count - 1);
    for (size_t i = 0; i < count; i++)
        text_printf(details, ", %s'%s'", i ? "" : "which include ", symbol_display_name(others[i]));
    text_printf(details, "\n");
}

static Finding word_running(RunningLaunch running, Severity severity, uint64_t ticks) {
    LaunchRecord launch = launches_recall(running.likeliest);
    Finding finding = {KIND_DEADLOCK, severity};
    const char *name = launch.name ? symbol_display_name(launch.name) : NULL;
    text_printf(&finding.message, name ? "kernel '%s' " : "a graph ", name);
    if (severity == SEVERITY_NOTE)
        text_printf(&finding.message, "was still running when the program ended");
    else
        text_printf(&finding.message, "does not end, though the host has waited for %" PRIu64 " seconds",
                    ticks / TICKS_IN_SECOND);
    if (name) {
        text_printf(&finding.details, "in ");
        describe_launch(&finding.details,
                        &(LaunchShape){name, {launch.grid, launch.block, .dynamic_shared = launch.dynamic_shared}});
        text_printf(&finding.details, "\n");
    }
    if (running.count > 1) list_others(&finding.details, running, launch.name);
    text_printf(&finding.hint, "if it should have ended, look for a loop whose condition never changes; the virtual "
                               "device gives the line of a deadlock, and so does --sample all");
    finding_at_host(&finding, ROLE_LAUNCH, launch.stack, "launched here");
    text_free(&launch.arguments);
    return finding;
}

typedef struct WatchedWait {
    uint64_t ticks;
    uint64_t named; // the serial of the launch in the latest finding, or 0
    bool has_warned;
} WatchedWait;

static void tell(WatchedWait *wait, uint64_t longest, uint64_t ended) {
    RunningLaunch running = find_running_launch();
    if (wait->named && wait->named != running.likeliest) *wait = (WatchedWait){0};
    if (!running.likeliest || wait->has_warned) return;
    bool is_overdue = wait->ticks >= max_u64(BEFORE_WARNING, longest * TIMES_LONGEST_WAIT);
    pthread_mutex_lock(&lock);
    if (suspected.count && suspected_launch == running.likeliest && wait->ticks >= BEFORE_DEADLOCK) {
        text_printf(&suspected.items->details,
                    "a sample showed this, and the card was still running the launch when the program ended\n");
        replace_locked(suspected.items, ended);
        suspected.count = 0;
        wait->has_warned = true;
    } else if (is_overdue || !wait->named) {
        Finding finding = word_running(running, is_overdue ? SEVERITY_WARNING : SEVERITY_NOTE, wait->ticks);
        replace_locked(&finding, ended);
        wait->has_warned = is_overdue;
    }
    pthread_mutex_unlock(&lock);
    wait->named = running.likeliest;
}

static void *watch(UNUSED void *unused) {
    prctl(PR_SET_NAME, "warpcheck-watch");
    WatchedWait wait = {0};
    for (uint64_t longest = 0, ended = 0, queries = 0;;) {
        usleep(1000 * 1000 / TICKS_IN_SECOND);
        uint64_t ended_before = ended, queries_before = queries;
        ended = __atomic_load_n(&ended_waits, __ATOMIC_SEQ_CST);
        queries = __atomic_load_n(&vain_queries, __ATOMIC_RELAXED);
        if (ended != ended_before) {
            longest = max_u64(longest, wait.ticks);
            wait = (WatchedWait){0};
        } else if ((__atomic_load_n(&waiters, __ATOMIC_RELAXED) || queries != queries_before) &&
                   ++wait.ticks >= BEFORE_NOTE) {
            tell(&wait, longest, ended);
        }
    }
    return NULL;
}

static void start(void) {
    pthread_t thread;
    sigset_t mask = signals_hold();
    if (thread_create_with_stack_room(&thread, watch)) pthread_detach(thread);
    signals_release(&mask);
}

void watchdog_begin_wait(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    __atomic_add_fetch(&waiters, 1, __ATOMIC_RELAXED);
}

void watchdog_end_wait(bool has_ended) {
    __atomic_sub_fetch(&waiters, 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(has_ended ? &ended_waits : &vain_queries, 1, __ATOMIC_SEQ_CST);
    if (!has_ended || !__atomic_load_n(&has_sent, __ATOMIC_SEQ_CST)) return;
    pthread_mutex_lock(&lock);
    withdraw_locked();
    pthread_mutex_unlock(&lock);
}
