// The latest launches that have written an allocation.
//
// A launch's records take the place of an earlier one's, so a store that changes nothing can hide the write that it
// repeats. Which records are left then is chance, and differs with proofs. So how grave such a race is comes from here.
#pragma once

#include "model/work.h"

enum { RECENT_LAUNCHES = 4 };

typedef struct RecentLaunches {
    uint64_t serials[RECENT_LAUNCHES]; // distinct and newest first, then zeros; the first may be read with no lock
} RecentLaunches;

typedef struct Writers {
    RecentLaunches all, changing; // the latter have made a store that was not silent
} Writers;

static inline bool writers_have(const Writers *writers, const Work *work, bool changes) {
    return __atomic_load_n((changes ? &writers->changing : &writers->all)->serials, __ATOMIC_RELAXED) == work->serial;
}

void writers_add(Writers *writers, const Work *work, bool changes);

// How many of them are not ordered before `work`, which is NULL for the host.
unsigned writers_unordered(const RecentLaunches *launches, const Work *work);
