// One launch on the virtual device, against the mirrors. The caller holds `mirror_lock`.
#pragma once

#include "finding/diversion.h"
#include "gpu/interpose/sample/choice.h"
#include "gpu/interpose/sample/mirror.h"

typedef struct SampleRun {
    LaunchSample engine;
    SampledKernel *kernel;
    LaunchConfig config;
    const uint8_t *arguments;
    const Work *work;
    ClusterChoice clusters;
    uint64_t nanoseconds;
    uint64_t patience; // more of them, while blocks wait and none has ended
    // Called once it has ended, while the mirrors in `view` still have their bytes.
    void (*inspect)(struct SampleRun *run);
    void *context;

    // The rest is set as it runs.
    uint64_t start, ran_for, cost; // in its thread's processor time; the cost is 0 if it never ran
    MirrorView view;
    FindingList findings; // none of them has been sent; the caller frees the list
} SampleRun;

// The result is CUDA_ERROR_INVALID_VALUE, and nothing runs, if the card will refuse the launch.
void sample_run_perform(SampleRun *run);

// What of the card's state the sample lacked, so that nothing follows from it; else NULL.
const char *sample_run_obstacle(const SampleRun *run);
