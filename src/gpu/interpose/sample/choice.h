// Which launches are sampled, for how long, and which of their clusters.
#pragma once

#include "gpu/interpose/sample/budget.h"
#include "gpu/interpose/sample/kernel.h"

typedef struct LaunchChoice {
    uint64_t nanoseconds; // 0 if it is not to be sampled
    Account account;
    struct ShapeRecord *shape;
} LaunchChoice;

// Counts a launch; a suspect one may be in a stream race. The caller holds `mirror_lock`.
LaunchChoice choose_launch(SampledKernel *kernel, const LaunchConfig *config, const uint8_t *arguments, CUstream stream,
                           bool is_suspect);
// That launch has been sampled, or could not be, at this cost.
void choice_settle(const LaunchChoice *choice, uint64_t nanoseconds);

enum { MAX_PICKS = 64 };

// The clusters start in the order of `picks`, and then of their numbers. Once half the time is over, a launch that
// `may_turn` goes on from its last cluster backwards.
typedef struct ClusterChoice {
    uint64_t total;
    uint64_t count;  // that may start
    uint64_t enough; // finished ones
    uint64_t picks[MAX_PICKS];
    size_t pick_count;
    bool may_turn;
    uint64_t turned_at;
} ClusterChoice;

// The others need a configuration that has some.
bool has_clusters(const LaunchConfig *config);
ClusterChoice choose_clusters(const SampledKernel *kernel, const LaunchConfig *config);
// Every cluster, but first those that are likeliest to write the element at this offset of a buffer. Some come twice.
ClusterChoice choose_clusters_near(const LaunchConfig *config, uint64_t offset, uint64_t size);
uint64_t chosen_cluster(ClusterChoice *choice, uint64_t n, bool is_half_over);
