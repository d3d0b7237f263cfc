// The parts of running and ending a launch, for launches from kernels and for the debugger.
#pragma once

#include "engine/state/state.h"

// launch_run and launch_end for the grid alone, without what its threads launched.
LaunchState launch_advance(Launch *launch, uint64_t nanoseconds);
uint64_t launch_release_workers(Launch *launch); // gives how many ops it has run
// The same launch again, on one worker, with only the race check. It is for a sandbox, and launch_end ends it.
Launch *launch_begin_trial(const Launch *launch, uint64_t seed);
// The copy has its own workers, lock and faults, and no race check. End it with launch_release_workers and faults_free.
void launch_copy(Launch *copy, const Launch *launch, WorkerState *worker_states);
