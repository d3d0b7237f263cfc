// Gives every resident cluster its turn, whatever the others do in theirs.
//
// A wait that keeps changing memory cannot be told from work, so any cluster is preempted once it has spent a turn.
// Turns are counted in ops, never in time, so that a run can be repeated. Each preemption may bring in one more
// cluster, and two rules keep a launch of long blocks from filling the device that way. One cluster, the prioritized
// one, has as much time as all the parked ones together, and so ends early. And when a preempted cluster ends, which
// shows that it was working, all the parked ones run before another starts.

#include "engine/sched/turn.h"
#include "engine/state/hooks.h"
#include "engine/state/warp.h"

enum {
    TURN = 1 << 22,
    SHORT_TURN = TURN / 16,  // when no cluster can start, taking turns costs no memory
    RETRIES_PER_START = 4,   // a short wait should not fill the device with parked clusters
    DEBUGGER_COST_SHIFT = 6, // as a shift; the debugger goes faster, and is easier to follow, from block to block
};

static bool has_used_up_locked(Launch *launch, const WorkerState *worker, const Cluster *cluster) {
    bool can_start = worker->next < worker->end ||
                     (launch->claimed < launch->cluster_count && launch->resident < launch->max_resident);
    // A speculative copy must end wherever the launch that it stands for would take another cluster.
    if (launch->is_speculative) return cluster->spent >= TURN;
    if (!can_start) return launch->parked || ((launch->is_child || launch->children) && cluster->spent >= TURN);
    if (cluster->spent < TURN) return false;
    if (!launch->prioritized) launch->prioritized = cluster;
    return launch->prioritized != cluster || cluster->spent / TURN >= launch->parked_count;
}

bool turn_is_over(Launch *launch, WorkerState *worker, Cluster *cluster, uint64_t ops) {
    cluster->spent += UNLIKELY(debugger_hooks) ? ops >> DEBUGGER_COST_SHIFT : ops;
    if (cluster->spent < SHORT_TURN || !cluster->live_threads) return false;
    pthread_mutex_lock(&launch->lock);
    bool is_over = has_used_up_locked(launch, worker, cluster);
    cluster->was_preempted |= is_over || launch->prioritized == cluster;
    pthread_mutex_unlock(&launch->lock);
    if (is_over) worker->credit = TURN;
    return is_over;
}

bool turn_is_half_over(const Cluster *cluster) { return cluster->spent >= TURN / 2; }

void turn_pause_locked(Launch *launch, Cluster *cluster) {
    launch->spent += cluster->spent;
    cluster->spent = 0;
    if (launch->spent < TURN || !(launch->is_child || launch->children)) return;
    launch->spent = 0;
    launch->yields = true;
    __atomic_store_n(&launch->halted, true, __ATOMIC_RELAXED);
}

void turn_finish(Launch *launch, WorkerState *worker, Cluster *cluster) {
    if (UNLIKELY(cluster->was_preempted)) {
        pthread_mutex_lock(&launch->lock);
        if (launch->prioritized == cluster) launch->prioritized = NULL;
        worker->retries = -(int64_t)launch->parked_count;
        pthread_mutex_unlock(&launch->lock);
    } else if (worker->retries >= 0) {
        worker->credit -= min_u64(worker->credit, cluster->spent + COST_OF_POLL);
        worker->retries = worker->credit ? RETRIES_PER_START : 0;
    }
    cluster->spent = 0;
    cluster->was_preempted = false;
}

bool turn_is_for_parked(WorkerState *worker) { return worker->retries++ < RETRIES_PER_START; }
