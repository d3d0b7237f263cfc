// For a debugger: the asynchronous operations that a thread has issued into groups, and not yet waited for.
#pragma once

#include "check/race.h"

// `age` is how many groups the thread has committed since, so 0 for a copy that is in none yet.
typedef void InFlightVisitor(void *context, Site site, uint32_t bytes, uint32_t age);
void race_each_copy_in_flight(const RaceBlock *block, unsigned warp, unsigned lane, InFlightVisitor *visit,
                              void *context);
uint32_t race_wgmma_groups_in_flight(const RaceBlock *block, unsigned warp);
