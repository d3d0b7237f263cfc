// A kernel that is launched early is unordered with its prerequisites, thread by thread, until griddepcontrol.wait.
// It really runs after them, so their records are all there to be found.
#pragma once

#include "check/race/state.h"

// Adds the prerequisites of its prerequisites that may still be running, and points the launch's work at them all.
void early_launch_begin(RaceLaunch *launch);
// Keeps what its dependents need to know.
void early_launch_end(const RaceLaunch *launch);

static inline bool early_is_prerequisite(const RaceLaunch *launch, uint64_t serial) {
    return UNLIKELY(launch->info.work->prerequisites) && prerequisites_hold(launch->info.work->prerequisites, serial);
}

// Whether all these lanes have waited, or have synchronised with one that has.
bool early_has_waited(const RaceBlock *block, unsigned warp, LaneMask lanes);

// Whether these lanes' access is safe from a record that the prerequisite with this serial left.
bool early_is_ordered(const RaceBlock *block, const Access *access, LaneMask lanes, uint64_t serial, AccessClass class,
                      AccessRecord old);
