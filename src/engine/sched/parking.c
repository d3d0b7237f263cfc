#include "engine/sched/parking.h"

#include "base/invariant.h"
#include "engine/sched/turn.h"
#include "engine/state/hooks.h"

enum { WOKEN_IN_A_ROW = 32 };

// A seed, a trace and a debugger each have an order of their own.
static bool takes_hints(const Launch *launch) { return !launch->seed && !launch->trace && !debugger_hooks; }

static void link_after(Launch *launch, Cluster *cluster, Cluster *previous) {
    Cluster **link = previous ? &previous->next : &launch->parked;
    cluster->previous = previous;
    cluster->next = *link;
    *link = cluster;
    *(cluster->next ? &cluster->next->previous : &launch->parked_last) = cluster;
}

static void unlink_parked(Launch *launch, Cluster *cluster) {
    if (launch->last_woken == cluster) launch->last_woken = cluster->previous;
    *(cluster->previous ? &cluster->previous->next : &launch->parked) = cluster->next;
    *(cluster->next ? &cluster->next->previous : &launch->parked_last) = cluster->previous;
}

// Without memory it is left to the rotation.
static void list_waiter(Launch *launch, Cluster *cluster) {
    ClusterWait *wait = &cluster->wait;
    Cluster *oldest = map_get(&launch->waiters, wait->word);
    if (!oldest && !map_put(&launch->waiters, wait->word, cluster)) return;
    wait->newer = oldest ?: cluster;
    wait->older = oldest ? oldest->wait.older : cluster;
    wait->older->wait.newer = wait->newer->wait.older = cluster;
}

static void unlist_waiter(Launch *launch, Cluster *cluster) {
    ClusterWait *wait = &cluster->wait;
    if (!wait->newer) return;
    wait->older->wait.newer = wait->newer;
    wait->newer->wait.older = wait->older;
    if (map_get(&launch->waiters, wait->word) == cluster &&
        (wait->newer == cluster || !map_put(&launch->waiters, wait->word, wait->newer)))
        map_remove(&launch->waiters, wait->word);
    wait->newer = wait->older = NULL;
}

static void link_as_woken(Launch *launch, Cluster *cluster) {
    link_after(launch, cluster, launch->last_woken);
    launch->last_woken = cluster;
}

void park_locked(Launch *launch, Cluster *cluster) {
    ASSERT(!cluster->wait.newer);
    if (cluster->wait.is_for_own_threads)
        link_as_woken(launch, cluster);
    else
        link_after(launch, cluster, launch->parked_last);
    if (cluster->wait.word && !cluster->wait.is_for_own_threads && takes_hints(launch)) list_waiter(launch, cluster);
    launch->parked_count++;
    launch->stuck += cluster->watch.stuck - cluster->counts_as_stuck;
    cluster->counts_as_stuck = cluster->watch.stuck;
}

void unpark_locked(Launch *launch, Cluster *cluster) {
    unlist_waiter(launch, cluster);
    unlink_parked(launch, cluster);
    cluster->wait.is_for_own_threads = false;
    launch->parked_count--;
}

Cluster *parked_at_locked(const Launch *launch, unsigned place) {
    ASSERT(place < launch->parked_count);
    Cluster *cluster = launch->parked;
    while (place--) cluster = cluster->next;
    return cluster;
}

static void wake_locked(Launch *launch, uint64_t word) {
    Cluster *cluster = map_get(&launch->waiters, word);
    if (!cluster) return;
    unlist_waiter(launch, cluster);
    unlink_parked(launch, cluster);
    link_as_woken(launch, cluster);
}

bool parking_after_slice(Launch *launch, Cluster *cluster, bool is_waiting) {
    ClusterWait *wait = &cluster->wait;
    unsigned count = min_u64(wait->signal_count, NOTED_SIGNALS);
    wait->is_for_own_threads = false;
    if (LIKELY(!count) || !takes_hints(launch)) return false;
    // One that takes a lock again and again must at some time leave it to the others.
    bool may_go_on = is_waiting && !(wait->has_signalled_last && turn_is_half_over(cluster));
    for (unsigned i = 0; may_go_on && i < count; i++) wait->is_for_own_threads |= wait->signals[i] == wait->word;
    if (count == wait->is_for_own_threads || !__atomic_load_n(&launch->parked_count, __ATOMIC_RELAXED))
        return wait->is_for_own_threads;
    pthread_mutex_lock(&launch->lock);
    for (unsigned i = 0; i < count; i++)
        if (!wait->is_for_own_threads || wait->signals[i] != wait->word) wake_locked(launch, wait->signals[i]);
    pthread_mutex_unlock(&launch->lock);
    return wait->is_for_own_threads;
}

Cluster *parking_take_woken_locked(Launch *launch, WorkerState *worker) {
    Cluster *cluster = launch->last_woken ? launch->parked : NULL;
    // One that has just been preempted lets another run first.
    if (!cluster || cluster == worker->current || ++worker->woken_in_a_row > WOKEN_IN_A_ROW) {
        worker->woken_in_a_row = 0;
        return NULL;
    }
    unpark_locked(launch, cluster);
    return cluster;
}
