// How time passes for a stalled launch.
//
// Its clock moves in steps of fixed, growing lengths, and the launch runs after each. Real time decides only when a
// step is taken: once as long has really passed, or at once when nothing else could happen. So a wait with a time limit
// never ends early, and runs the same ops however busy the machine is.
#include "virtual/run/state.h"

enum {
    FIRST_STEP = 20, // in cycles, as powers of two: from half a millisecond to over half an hour
    LAST_STEP = 42,
    STEP_GROWTH = 2,
    // A loop may try a timed wait for ever, so only so many tries are waited out. A small launch can afford more.
    LEAST_TRIES = 256,
    TRIES_OF_ONE_WARP = 1 << 16,
};

static unsigned next_step(const Launch *launch) { return FIRST_STEP + STEP_GROWTH * launch->stall.steps; }

bool stall_has_step(const Launch *launch) {
    return launch->stall.since && launch->reads_clock && next_step(launch) <= LAST_STEP;
}

bool stall_step_is_due(const Launch *launch) {
    return stall_has_step(launch) && (monotonic_nanoseconds() - launch->stall.since) / 1000 >=
                                         (UINT64_C(1000) << next_step(launch)) / launch->request.profile->clock_khz;
}

void stall_take_step(Launch *launch) {
    for (Cluster *cluster = launch->parked; cluster; cluster = cluster->next)
        cluster->clock += UINT64_C(1) << next_step(launch);
    launch->stall.steps++;
    launch->stall.since = 0;
}

void stall_note(Launch *launch) {
    Stall *stall = &launch->stall;
    uint64_t loops = 0, warps = launch->resident * launch->cluster_blocks * launch->block_warps;
    for (const Cluster *cluster = launch->parked; cluster; cluster = cluster->next) loops += cluster->watch.least;
    // Threads that are stuck in another state have begun another wait, which may be a short one.
    bool has_patience = stall->tries < LEAST_TRIES || stall->tries * warps < TRIES_OF_ONE_WARP;
    if (loops != stall->loops && stall->steps && has_patience) {
        stall->tries++;
        stall->steps = 0;
    }
    stall->loops = loops;
    if (!stall->since) stall->since = monotonic_nanoseconds();
}
