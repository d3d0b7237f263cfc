// The order in which a launch's clusters start, and what a seed makes of that.
#pragma once

#include "engine/state/state.h"

// The first seeds are the schedules that hurt most, so --explore tries them in turn. Later ones mix the same means.
typedef enum ScheduleTrait {
    SCHEDULE_REVERSES = 1, // clusters start from the last, and warps take their turns from the last
    SCHEDULE_SHUFFLES = 2,
    SCHEDULE_HOLDS_BACK = 4, // one cluster lets the others run on after each signal
    SCHEDULE_ALTERNATES = 8, // every warp ends its turn after each signal
} ScheduleTrait;

static inline unsigned schedule_traits(uint64_t seed) {
    static const uint8_t first[] = {0, SCHEDULE_REVERSES, SCHEDULE_HOLDS_BACK, SCHEDULE_REVERSES | SCHEDULE_HOLDS_BACK};
    if (seed < COUNT_OF(first)) return first[seed];
    return SCHEDULE_SHUFFLES | (seed & 1 ? SCHEDULE_HOLDS_BACK : SCHEDULE_ALTERNATES);
}

// Kernels count on earlier clusters having started, so a seed reorders them only within windows that the device holds
// twice over, unless it holds the whole grid. This is the size of a window; the last may be smaller.
uint64_t cluster_order_window(const Launch *launch);
// The cluster that is the n-th to start.
uint64_t cluster_order_at(const Launch *launch, uint64_t n);

// Takes a cluster that no worker has claimed, for this one to do its work. It then counts as finished.
bool cluster_order_cancel(Cluster *cluster, uint64_t *index);

// 0 for warps in order. Otherwise they go backwards if it is even, and its bits from 8 up say where they start.
uint64_t schedule_warp_shuffle(const Cluster *cluster);

// The warp has changed a word that others may wait for. Only with a seed. A trace has no choice for this, so with one
// it does nothing.
void schedule_after_signal(Warp *warp);
