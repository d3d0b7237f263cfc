// Holds the host back while queued work may use memory that it can touch, so that the guard can judge its accesses.
#include "cuda/driver/exec/tasks.h"

#include "cuda/driver/core/time_budget.h"
#include "cuda/driver/guard/guard.h"
#include "cuda/driver/guard/threads.h"

#include <unistd.h>

static bool holds_host_work(void) { return scheduler.unfinished_on_host && !scheduler.host_work_is_waived; }

// Whether the work that holds up the rest seems to be waiting for the program. A kernel that only watches the clock
// may be waiting for either.
static bool queue_needs_host(bool waits_for_clock) {
    static unsigned times_waiting;
    times_waiting = scheduler.calling && host_thread_is_waiting(scheduler.callback_thread) ? times_waiting + 1 : 0;
    if (scheduler.calling || scheduler.calls.count) return times_waiting > 2;
    return scheduler.stall.since && (!waits_for_clock || stall_host_could_release() || !stall_next_to_wake());
}

static void waive_host_work(void) {
    scheduler.host_work_is_waived = true;
    host_guard_update();
    if (scheduler.unfinished > scheduler.slow.count || !scheduler.stall.since)
        finding_unchecked("host accesses to pinned or managed memory while work that may use it was held up");
}

// Waiting for a host function must be brief, as that may have a time limit. A kernel that computes gets longer.
static uint64_t weigh_wait(uint64_t nanoseconds) {
    return scheduler.busy && !scheduler.stall.since ? nanoseconds / 8 : nanoseconds;
}

// The program may hold locks that our threads need, such as that of stdout. So no wait here is without limit.
static bool hold_host(void) {
    static TimeBudget budget = {1500 * MILLISECONDS, 16};
    int64_t waited = 0, timeout = budget_left(&budget);
    for (uint64_t before = monotonic_nanoseconds(), now;; before = now) {
        if (!driver_lock_within(100 * MILLISECONDS)) return false;
        if (holds_host_work() && (waited >= timeout || queue_needs_host(true))) {
            budget.spent += waited;
            waive_host_work();
        }
        bool is_over = !holds_host_work();
        now = monotonic_nanoseconds();
        waited += (int64_t)weigh_wait(now - before);
        if (is_over) host_guard_update();
        driver_unlock();
        if (is_over) return true;
        usleep(100);
    }
}

// Where the guard cannot make an access wait for queued work, the call that queues it waits instead.
void hold_submitter(void) {
    static TimeBudget budget = {500 * MILLISECONDS, 16};
    if (!holds_host_work() || host_guard_watches_queue()) return;
    uint64_t began = monotonic_nanoseconds();
    int64_t waited = 0, timeout = budget_left(&budget);
    for (; holds_host_work(); waited = (int64_t)(monotonic_nanoseconds() - began)) {
        if (waited < timeout && !queue_needs_host(false)) {
            driver_sleep(&scheduler.progress, MILLISECONDS / 4);
        } else {
            budget.spent += waited;
            waive_host_work();
        }
    }
}

static bool is_idle(void) { return !scheduler.unfinished; }
static bool is_calling(void) { return scheduler.calling; }

const GuardedQueue guarded_queue = {is_idle, is_calling, holds_host_work, hold_host};
