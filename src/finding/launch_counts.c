#include "finding/launch_counts.h"

#include "finding/channel.h"
#include "finding/settings.h"

#include <pthread.h>
#include <string.h>

#define CLOSED ((uint64_t)1 << 63)
static uint64_t pending; // this process's share of RUN_LAUNCHES_PENDING, and CLOSED

static void reset_in_child(void) { pending = 0; }
__attribute__((constructor)) static void register_fork_handler(void) { pthread_atfork(NULL, NULL, reset_in_child); }

void launches_count(RunCounter counter, int64_t change) {
    if (change) __atomic_fetch_add(channel_run_counter(counter), change, __ATOMIC_RELAXED);
}

// Gives false if there is none to take away, as after they were settled or in a fork, or none may be added.
static bool change_own_share(int change) {
    uint64_t before = __atomic_load_n(&pending, __ATOMIC_RELAXED);
    while (change > 0 ? !(before & CLOSED) : before & ~CLOSED)
        if (__atomic_compare_exchange_n(&pending, &before, before + change, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
            return true;
    return false;
}

// The process may exit between the two steps. Their order leaves the shared count too low then, never too high.
void launches_add_pending(int change) {
    if (change > 0) {
        if (change_own_share(change)) launches_count(RUN_LAUNCHES_PENDING, change);
        return;
    }
    if (!(__atomic_load_n(&pending, __ATOMIC_RELAXED) & ~CLOSED)) return;
    launches_count(RUN_LAUNCHES_PENDING, change);
    if (!change_own_share(change)) launches_count(RUN_LAUNCHES_PENDING, -change);
}

bool launches_are_pending(void) { return __atomic_load_n(&pending, __ATOMIC_RELAXED) & ~CLOSED; }

void launches_settle_pending(RunCounter counter) {
    int64_t count = (int64_t)(__atomic_fetch_and(&pending, CLOSED, __ATOMIC_RELAXED) & ~CLOSED);
    launches_count(counter, count);
    launches_count(RUN_LAUNCHES_PENDING, -count);
}

void launches_close(void) {
    __atomic_fetch_or(&pending, CLOSED, __ATOMIC_RELAXED);
    launches_settle_pending(RUN_LAUNCHES_ABANDONED);
}

// The first letter settles it for a profile, and this is asked three times for each launch.
static bool is_mock_driver(void) { return settings()->device[0] == 'g' && !strcmp(settings()->device, "gpu"); }

void launch_count_queued(void) {
    if (!is_mock_driver()) launches_add_pending(1);
}

void launch_count_retired(void) {
    if (!is_mock_driver()) launches_add_pending(-1);
}

void launch_count_run(bool had_all_checks) {
    if (!is_mock_driver()) launches_count(had_all_checks ? RUN_LAUNCHES_CHECKED : RUN_LAUNCHES_LEFT_OUT, 1);
}
