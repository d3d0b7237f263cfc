// The queue of a launch's parked clusters, and the hints that reorder it.
//
// Parked clusters are retried in rotation, which alone makes sure that each gets on. But in a chain of blocks, or at a
// lock, one in thousands can, and a whole round for each step would take quadratic time. So a cluster that has polled a
// word in vain is listed under it, and a strong write there *wakes* the one that has been listed longest: it moves
// ahead of the rotation. Where all the others can get on too, as at a barrier, the rotation serves them well.
//
// Invariants: the woken clusters are the first ones in the queue, up to `last_woken`. A listed cluster is parked and
// not woken. Those of one word form a ring, and `waiters` has the oldest.
//
// `_locked` means with the launch's lock held, or while no other worker runs.
#pragma once

#include "engine/state/state.h"

void park_locked(Launch *launch, Cluster *cluster);
void unpark_locked(Launch *launch, Cluster *cluster);
Cluster *parked_at_locked(const Launch *launch, unsigned place);

// Call it after each slice, to wake those that the cluster has signalled to. Gives true if the cluster waits for its
// own threads, such as the holder of a lock, and so had better go on.
bool parking_after_slice(Launch *launch, Cluster *cluster, bool is_waiting);

// A woken cluster to run next, or NULL. Now and then the rotation has a turn though there is one.
Cluster *parking_take_woken_locked(Launch *launch, WorkerState *worker);

// The first cluster that is not woken, or else the first of all.
static inline Cluster *parking_next_in_rotation(const Launch *launch) {
    return launch->last_woken && launch->last_woken->next ? launch->last_woken->next : launch->parked;
}
