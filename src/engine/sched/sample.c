#include "engine/sample.h"

#include "engine/sched/deadlock.h"
#include "engine/sched/launch.h"

enum { SLICE_NANOSECONDS = 1000 * 1000 };

// A wait with a time limit is no stall.
static LaunchState advance(Launch *launch, LaunchSample *sample) {
    LaunchState state = launch_advance(launch, SLICE_NANOSECONDS);
    sample->finished = launch->finished;
    sample->resident = launch->resident;
    sample->waiting = launch->parked_count;
    while (state == LAUNCH_STALLED && launch_time_to_skip(launch))
        if (sample->is_enough(sample) || launch_skip_time(launch)) state = LAUNCH_RUNNING;
    return state;
}

static void report_stall(Launch *launch, LaunchSample *sample) {
    sample->has_stalled = true;
    sample->fills_device = launch->claimed < launch->cluster_count;
    for (const Cluster *cluster = launch->parked; cluster && !sample->polled; cluster = cluster->next) {
        sample->polled = cluster->polled;
        sample->polled_word = cluster->wait.word;
    }
    deadlock_report(launch, launch->parked);
}

void sample_run(LaunchRequest request, LaunchSample *sample) {
    request.sample = sample;
    Launch *launch = launch_begin(&request);
    sample->result = CUDA_ERROR_OUT_OF_MEMORY;
    if (!launch) return;
    LaunchState state;
    do state = advance(launch, sample);
    while (state == LAUNCH_RUNNING && !sample->is_enough(sample));
    if (state == LAUNCH_STALLED && launch->parked) report_stall(launch, sample);
    sample->result = launch_end(launch);
    virtual_reset_heap(request.kernel->program->device);
}
