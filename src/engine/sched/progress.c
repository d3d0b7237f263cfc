#include "engine/sched/progress.h"

#include "engine/checks/faults.h"
#include "engine/options.h"
#include "finding/early_stop.h"

static uint64_t instructions_of(const Cluster *cluster) {
    uint64_t instructions = 0;
    for (; cluster; cluster = cluster->next) instructions += cluster->instructions;
    return instructions;
}

LaunchFigures progress_figures(const Launch *launch, uint64_t running_for) {
    uint64_t instructions = instructions_of(launch->parked) + instructions_of(launch->spare);
    for (unsigned i = 0; launch->worker_states && i < launch->workers; i++) {
        const WorkerState *worker = &launch->worker_states[i];
        instructions += instructions_of(worker->spare) + (worker->current ? worker->current->instructions : 0);
    }
    return (LaunchFigures){launch->finished * launch->cluster_blocks,
                           launch->cluster_count * launch->cluster_blocks,
                           launch->nanoseconds + running_for,
                           instructions,
                           launch->kernel->compiled_ops,
                           launch->kernel->decoded_ops,
                           launch->races != NULL,
                           launch->races ? race_launch_judged(launch->races) : 0};
}

void progress_tell(Launch *launch, LaunchState state, uint64_t running_for) {
    if (state != LAUNCH_RUNNING || faults_are_overdue(launch, running_for) || early_stop_is_asked())
        faults_send(launch);
    if (launch->races) race_launch_report(launch->races);
    if (state == LAUNCH_DONE && !engine_options()->progress) return;
    LaunchFigures figures = progress_figures(launch, running_for);
    if (launch->note) launch->note->figures = figures;
    if (state == LAUNCH_DONE) figures.blocks_done = figures.blocks;
    launch_send_progress(launch->shape.kernel, &figures);
}
