#include "check/race/writers.h"

// The one to give way is the oldest that is ordered before the work: what is unordered with it is with the work too.
static size_t place_to_free(const RecentLaunches *launches, const Work *work) {
    for (size_t i = 0; i < RECENT_LAUNCHES; i++)
        if (!launches->serials[i] || launches->serials[i] == work->serial) return i;
    for (size_t i = RECENT_LAUNCHES; i--;)
        if (work_is_before(launches->serials[i], work)) return i;
    return RECENT_LAUNCHES - 1;
}

static void add(RecentLaunches *launches, const Work *work) {
    for (size_t i = place_to_free(launches, work); i; i--) launches->serials[i] = launches->serials[i - 1];
    __atomic_store_n(launches->serials, work->serial, __ATOMIC_RELAXED);
}

void writers_add(Writers *writers, const Work *work, bool changes) {
    add(&writers->all, work);
    if (changes) add(&writers->changing, work);
}

unsigned writers_unordered(const RecentLaunches *launches, const Work *work) {
    unsigned count = 0;
    for (size_t i = 0; i < RECENT_LAUNCHES && launches->serials[i]; i++)
        count += !(work && launches->serials[i] == work->serial) && !work_is_before(launches->serials[i], work);
    return count;
}
