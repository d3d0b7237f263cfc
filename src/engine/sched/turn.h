// When a cluster that does not seem to wait must let others run all the same.
#pragma once

#include "engine/state/state.h"

bool turn_is_over(Launch *launch, WorkerState *worker, Cluster *cluster, uint64_t ops);
bool turn_is_half_over(const Cluster *cluster);
// These two are for a cluster that is parked, with the launch's lock held, and for one that has finished.
void turn_pause_locked(Launch *launch, Cluster *cluster);
void turn_finish(Launch *launch, WorkerState *worker, Cluster *cluster);
bool turn_is_for_parked(WorkerState *worker); // rather than for a new cluster
