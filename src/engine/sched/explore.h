// Tries other schedules of a launch whose threads signal to each other.
//
// A trial is the same launch under a seed, on one worker, in a sandbox. Trials run just before the launch itself, which
// so gives them their snapshot, and what they find is held back until it has ended: what it finds itself needs no seed.
#pragma once

#include "engine/state/state.h"

// Around each run of the launch itself, under the engine's lock.
void explore_before_run(Launch *launch);
void explore_after_run(Launch *launch, LaunchState state);
// Once the launch has sent its own findings.
void explore_end(Launch *launch);
