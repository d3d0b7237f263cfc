// Volatile accesses are atomic with one another, so by the memory model they never race. That suits a flag, which
// threads poll, but not data. A word may be polled only after it has been written, so an unordered pair is kept until
// the launch ends, and is a warning if nothing has polled its word by then.
#pragma once

#include "check/race/report.h"

void volatile_end(RaceLaunch *launch); // sends the warnings

// Whether two accesses by different warps could be a race on volatile data.
static ALWAYS_INLINE bool volatile_may_race(const RaceLaunch *launch, AccessRecord a, AccessRecord b) {
    if (LIKELY(!launch->volatiles)) return false;
    return (record_strength(a) == STRENGTH_VOLATILE || record_strength(b) == STRENGTH_VOLATILE) &&
           (record_agent(a) != record_agent(b) || record_warp(a) != record_warp(b));
}

bool volatile_is_flag(const RaceLaunch *launch, const Allocation *allocation, uint64_t offset);
void volatile_keep(RaceLaunch *launch, const Race *race);
const char *volatile_hint(const Race *race);
