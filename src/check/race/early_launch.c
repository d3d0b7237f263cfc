#include "check/race/early_launch.h"

#include "check/quirks.h"
#include "check/race/order.h"
#include "check/sync.h"

// What a launch that has ended leaves for its dependents. With none, it never triggered and had waited.
typedef struct EndedLaunch {
    uint64_t serial;
    Prerequisites unfinished; // its own, if its dependents could start before it had waited for them
    bool has_triggered;
    uint64_t trigger_epoch;
} EndedLaunch;

enum { REMEMBERED = 256 };
static EndedLaunch ended[REMEMBERED];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static EndedLaunch recall(uint64_t serial) {
    pthread_mutex_lock(&lock);
    EndedLaunch found = ended[serial % REMEMBERED];
    pthread_mutex_unlock(&lock);
    return found.serial == serial ? found : (EndedLaunch){0};
}

void early_launch_begin(RaceLaunch *launch) {
    const Prerequisites *direct = launch->info.work->prerequisites;
    if (LIKELY(!direct)) return;
    EarlyLaunch *early = &launch->early;
    bool is_early = direct->count != 1 || recall(*direct->serials).has_triggered ||
                    !quirk_applies(QUIRK_CUB_MERGE, launch->info.kernel);
    if (is_early) early->prerequisites = *direct;
    for (unsigned i = 0; is_early && i < direct->count; i++) {
        Prerequisites further = recall(direct->serials[i]).unfinished;
        for (unsigned j = 0; j < further.count; j++) prerequisites_add(&early->prerequisites, further.serials[j]);
    }
    for (unsigned i = 0; i < early->prerequisites.count; i++) {
        EndedLaunch other = recall(early->prerequisites.serials[i]);
        early->late_reads_from[i] = other.has_triggered ? other.trigger_epoch : UINT32_MAX;
    }
    early->work = *launch->info.work;
    early->work.prerequisites = &early->prerequisites;
    launch->info.work = &early->work;
}

void early_launch_end(const RaceLaunch *launch) {
    const EarlyLaunch *early = &launch->early;
    if (LIKELY(!early->prerequisites.count && !early->has_triggered)) return;
    uint64_t serial = launch->info.work->serial;
    EndedLaunch kept = {serial, early->prerequisites, early->has_triggered, early->trigger_epoch};
    if (early->waits_first) kept.unfinished.count = 0;
    pthread_mutex_lock(&lock);
    ended[serial % REMEMBERED] = kept;
    pthread_mutex_unlock(&lock);
}

// The end of all the prerequisites is the first epoch of an agent that is above every other.
static AgentId prerequisites_agent(const RaceLaunch *launch) { return (AgentId)1 << 62 | launch->first; }

void race_wait_for_prerequisites(RaceBlock *block, unsigned warp, LaneMask lanes) {
    RaceLaunch *launch = block->launch;
    if (!launch->early.prerequisites.count || !(lanes & ~block->warps[warp].waited)) return;
    if (!block->has_triggered) first_time(&launch->early.waits_first);
    block->warps[warp].waited |= lanes;
    ClockSet end = {.known = vclock_of_block(prerequisites_agent(launch), 1, NULL, 0)};
    order_join(block, warp, lanes, &end);
    clocks_clear(&end);
}

// Only a block's first trigger counts.
void race_launch_dependents(RaceBlock *block, unsigned warp) {
    if (block->has_triggered) return;
    block->has_triggered = true;
    first_time(&block->launch->early.has_triggered);
    raise_to(&block->launch->early.trigger_epoch, order_next_epoch(block, warp));
}

bool early_has_waited(const RaceBlock *block, unsigned warp, LaneMask lanes) {
    for (lanes &= ~block->warps[warp].waited; lanes; lanes &= ~order_lanes_alike(block, warp, lanes))
        if (!order_clock_lanes(block, warp, __builtin_ctz(lanes), prerequisites_agent(block->launch), 0, 0))
            return false;
    return true;
}

bool early_is_ordered(const RaceBlock *block, const Access *access, LaneMask lanes, uint64_t serial, AccessClass class,
                      AccessRecord old) {
    // The compiler may move a read-only load up past the wait, and the cache may serve it an old line.
    if (early_has_waited(block, access->warp, lanes)) return !site_is_read_only(access->site);
    // A load before the trigger has its value by the time that this launch starts.
    const EarlyLaunch *early = &block->launch->early;
    for (unsigned i = 0; class == CLASS_READ && i < early->prerequisites.count; i++)
        if (early->prerequisites.serials[i] == serial) return record_epoch(old) < early->late_reads_from[i];
    return false;
}
