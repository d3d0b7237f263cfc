// How time passes for a stalled launch.
//
// Its clock moves in steps of fixed, growing lengths, and the launch runs after each. Real time decides only when a
// step is taken: once as long has really passed, or at once when nothing else could happen. So a wait with a time limit
// runs the same ops however busy the machine is.

#include "engine/sched/stall.h"
#include "engine/state/hooks.h"

// In cycles, of which there are about two in a nanosecond.
#define FIRST_STEP (UINT64_C(1) << 20)
#define LONGEST_WAIT (UINT64_C(1) << 42)
// A long step could carry a 32-bit clock past its limit and round again. The slowest of them wraps in about this long.
#define NARROW_RANGE (UINT64_C(1) << 33)
#define NARROW_STEP (UINT64_C(1) << 28)

// A loop may retry a timed wait for ever, so skipping has to end. A small launch can afford more tries. Each of the
// last ones outlasts every wait, lest threads with short limits use up the tries of those with long ones.
enum { MIN_TRIES = 64, TRIES_OF_ONE_WARP = 1 << 16, LAST_TRIES = 256 };

// 0 if time can change nothing.
static uint64_t next_step(const Launch *launch) {
    uint64_t waited = launch->stall.waited;
    if (!launch->stall.since || !launch->reads_clock || waited >= LONGEST_WAIT) return 0;
    return waited >= NARROW_RANGE ? waited : min_u64(max_u64(waited, FIRST_STEP), NARROW_STEP);
}

uint64_t stall_due_step(const Launch *launch) {
    uint64_t step = next_step(launch), microseconds = step * 1000 / launch->request.profile->clock_khz;
    return step && (monotonic_nanoseconds() - launch->stall.since) / 1000 >= microseconds ? step : 0;
}

uint64_t stall_skipped_step(const Launch *launch) {
    uint64_t step = next_step(launch), warps = launch->resident * launch->cluster_blocks * launch->block_warps;
    if (!step) return 0;
    uint64_t first_tries = max_u64(TRIES_OF_ONE_WARP / max_u64(warps, 1), MIN_TRIES);
    if (launch->stall.tries >= first_tries + LAST_TRIES) return 0;
    return launch->stall.tries >= first_tries && !launch->stall.waited ? LONGEST_WAIT : step;
}

void stall_take_step(Launch *launch) {
    if (!launch->stall.since) return;
    uint64_t cycles = launch->stall.skips_wait ? stall_skipped_step(launch) : stall_due_step(launch);
    launch->stall.skips_wait = false;
    if (debugger_hooks && !launch->is_speculative) cycles = debugger_hooks->time_step(cycles);
    if (!cycles) return;
    for (Cluster *cluster = launch->parked; cluster; cluster = cluster->next) cluster->clock += cycles;
    launch->stall.waited += next_step(launch); // a 32-bit clock has not seen the longest step
    launch->stall.since = 0;
}

void stall_note(Launch *launch) {
    Stall *stall = &launch->stall;
    uint64_t loops = 0;
    for (const Cluster *cluster = launch->parked; cluster; cluster = cluster->next) loops += cluster->watch.least;
    // Threads that are stuck in another state have begun another wait. After a step, that is one more try.
    if (loops != stall->loops) *stall = (Stall){.loops = loops, .tries = stall->since ? 0 : stall->tries + 1};
    if (!stall->since) stall->since = monotonic_nanoseconds();
}
