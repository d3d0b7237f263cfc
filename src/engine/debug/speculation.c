// Speculation: runs parts of a launch on all cores, where nothing happens that the inspector would stop for.
//
// The inspector is shown one order of events: block after block. Blocks that do not signal to each other give the same
// memory in any order, so a run of them, an epoch, can be tried at once, on a copy of the launch. Anything of note
// aborts it: a breakpoint that holds, a watched access, a finding, an atomic on global memory whose order may matter, a
// call with effects elsewhere. Then the epoch is undone, and that block later runs alone. An epoch that commits leaves
// the launch as if it had run in order.
//
// A launch that only a finding could stop is first tried as one epoch, with the kernel's optimised twin. If that
// commits, no moment of it is ever shown, so neither its order nor its count of ops matters.
#include "engine/checks/faults.h"
#include "engine/debug/state.h"
#include "engine/decode/kernel.h"
#include "engine/measure/measures.h"
#include "engine/options.h"
#include "engine/sched/launch.h"
#include "engine/sched/progress.h"
#include "engine/sched/schedule.h"
#include "engine/state/hooks.h"

#include <string.h>

enum {
    FIRST_BACKOFF = 1 << 14,           // ticks to run alone before an epoch; it doubles while epochs fail
    EPOCH_NANOSECONDS = 6000000,       // epochs grow to this length, which is what an abort costs
    FREE_EPOCH_NANOSECONDS = 40000000, // or to this, and at once, where only a finding could stop the kernel
    MAX_GROWTH = 32,
    POLL_NANOSECONDS = 20000000,
    TICKS_PER_KEPT_CHUNK = 8192,
    // A kernel is worth decoding again once a launch has this many threads, or has taken this long.
    TWIN_THREADS = 4096,
    TWIN_NANOSECONDS = 100000,
};

static uint64_t lowest_abort; // in the epoch that is running

void speculation_abort(Launch *copy, const Cluster *cluster) {
    uint64_t lowest = __atomic_load_n(&lowest_abort, __ATOMIC_RELAXED);
    while (cluster->index < lowest && !__atomic_compare_exchange_n(&lowest_abort, &lowest, cluster->index, true,
                                                                   __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    launch_fail(copy, CUDA_ERROR_UNKNOWN);
}

static bool has_failed(const Launch *copy) { return __atomic_load_n(&copy->result, __ATOMIC_RELAXED); }

// The mark that the running warp passed last. In a loop it need not ask again until one of these rows changes.
typedef struct PassedMark {
    const Op *op;
    const Frame *frame;
    LaneMask lanes;
    ConditionInputs condition_inputs;
    _Alignas(64) uint8_t rows[MAX_CONDITION_REGISTERS][2 * ROW_BYTES];
} PassedMark;

static bool repeats(const PassedMark *passed, const Op *op, const Warp *warp) {
    if (op != passed->op || warp->frame != passed->frame || warp->mask & ~passed->lanes) return false;
    for (uint32_t i = 0; i < passed->condition_inputs.count; i++) {
        const RowInfo *value = &warp->frame->code->rows[passed->condition_inputs.registers[i]];
        if (memcmp(passed->rows[i], warp->registers + value->place, row_bytes(value->class)) != 0) return false;
    }
    return true;
}

static bool could_stop(const Op *op, Warp *warp, PassedMark *passed) {
    if (repeats(passed, op, warp)) return false;
    DebugEvent event = event_for(warp, (LaneGroup){op, warp->frame, warp->mask}, 0);
    passed->op = NULL;
    passed->condition_inputs = (ConditionInputs){0};
    if (inspection.inspector->could_stop(&event, &passed->condition_inputs)) return true;
    if (passed->condition_inputs.has_more) return false;
    passed->op = op;
    passed->frame = warp->frame;
    passed->lanes = warp->mask;
    for (uint32_t i = 0; i < passed->condition_inputs.count; i++) {
        const RowInfo *value = &warp->frame->code->rows[passed->condition_inputs.registers[i]];
        memcpy(passed->rows[i], warp->registers + value->place, row_bytes(value->class));
    }
    return false;
}

static NOINLINE const Op *attend(const Op *op, Warp *warp, PassedMark *passed) {
    Launch *copy = warp_launch(warp);
    unsigned role = marks_role(warp->frame->code, op);
    if (role & OP_IN_ORDER || (role & OP_MARKED && could_stop(op, warp, passed)))
        speculation_abort(copy, warp->block->cluster);
    watch_before_op(op, warp);
    if (has_failed(copy)) return OP_LEAVE;
    const Op *next = warp->tainted_rows ? taint_run(op, warp) : op->info->run(op, warp, warp->registers, warp->mask);
    if (opcode_of(op) != IR_CALL || next == OP_LEAVE || marks_cover(warp->frame->code)) return next;
    speculation_abort(copy, warp->block->cluster);
    return OP_LEAVE;
}

const Op *speculation_run(const Op *op, Warp *warp) {
    Block *block = warp->block;
    const Code *code = warp->frame->code;
    if (code->is_debugged && !marks_cover(code)) speculation_abort(block->launch, block->cluster);
    if (has_failed(block->launch)) return OP_LEAVE;
    uint64_t ticks = 0;
    PassedMark passed;
    memset(&passed, 0, offsetof(PassedMark, rows));
    do {
        ticks++;
        Handler *run = __atomic_load_n(&op->run, __ATOMIC_RELAXED);
        if (UNLIKELY(run == run_marked || warp->tainted_rows))
            op = attend(op, warp, &passed);
        else
            op = run(op, warp, warp->registers, warp->mask);
    } while (op < warp->stop);
    block->cluster->instructions += ticks + warp->fused_ops;
    warp->fused_ops = 0;
    if (block->races && race_block_aborted(block->races)) speculation_abort(block->launch, block->cluster);
    return op;
}

// A block that waits may be waiting for one outside the epoch, or for the host.
static bool run_to_end(Launch *copy) {
    bool is_twin = !copy->kernel->is_debugged;
    uint64_t deadline = is_twin ? NEVER : monotonic_nanoseconds() + HOST_WAIT_NANOSECONDS;
    LaunchState state;
    do state = schedule_run(copy, POLL_NANOSECONDS);
    while (state == LAUNCH_RUNNING && !copy->has_waited && !inspection.inspector->is_wanted() &&
           monotonic_nanoseconds() < deadline);
    return state == LAUNCH_DONE && !copy->result && !copy->has_waited && (is_twin || !copy->reads_clock);
}

// With nothing else to blame, it aborts at the first block that has not ended, as in a kernel that hangs.
static void abort_at_unfinished(Launch *copy) {
    for (const Cluster *cluster = copy->parked; cluster; cluster = cluster->next) speculation_abort(copy, cluster);
    for (const WorkerState *worker = copy->worker_states; worker < copy->worker_states + copy->workers; worker++)
        if (worker->current) speculation_abort(copy, worker->current);
}

// Tries the clusters from `first` up to `end`. Gives their ticks, or 0 if they were undone.
static uint64_t try_epoch(Launch *launch, Kernel *kernel, uint64_t first, uint64_t end) {
    lowest_abort = NEVER;
    size_t bytes = engine_options()->jobs * sizeof(WorkerState);
    WorkerState *worker_states = aligned_alloc(_Alignof(WorkerState), bytes);
    if (!worker_states || (launch->races && !race_speculation_begin(launch->races))) {
        free(worker_states);
        return 0;
    }
    Launch copy;
    launch_copy(&copy, launch, memset(worker_states, 0, bytes));
    copy.kernel = kernel;
    copy.races = launch->races;
    copy.is_speculative = copy.is_wide = true;
    copy.has_waited = copy.reads_clock = false;
    copy.workers = min_u64(engine_options()->jobs, end - first);
    copy.claimed = copy.finished = first;
    copy.resident = copy.nanoseconds = 0;
    copy.cluster_count = end;
    memory_begin_epoch();
    bool commits = run_to_end(&copy);
    if (lowest_abort == NEVER) abort_at_unfinished(&copy);
    if (commits) measures_publish(&copy);
    copy.races = NULL;
    uint64_t ticks = launch_release_workers(&copy);
    faults_free(&copy);
    free(worker_states);
    if (launch->races) race_speculation_end(launch->races, first, commits);
    if (!memory_end_epoch(commits)) launch_out_of_memory(launch);
    marks_update(launch->kernel);
    return commits ? ticks : 0;
}

static bool may_speculate(const Launch *launch) {
    const Interest *interest = &inspection.interest;
    return !inspection.is_replaying && !inspection.history->lost && interest->alarm == NEVER && !interest->follows &&
           !launch->parked && !launch->seed && launch->cluster_blocks == 1;
}

bool speculation_runs_whole(Launch *launch) {
    bool is_large = launch->cluster_count * launch->block_threads >= TWIN_THREADS ||
                    launch->kernel->last_nanoseconds >= TWIN_NANOSECONDS;
    Kernel *twin = is_large && may_speculate(launch) && marks_allow_twin() ? kernel_optimised(launch->kernel) : NULL;
    LaunchFigures figures = progress_figures(launch, 0);
    uint64_t start = monotonic_nanoseconds();
    if (!twin || !(figures.warp_instructions = try_epoch(launch, twin, 0, launch->cluster_count))) return false;
    marks_note_commit();
    launch->claimed = launch->finished = figures.blocks_done = launch->cluster_count;
    figures.nanoseconds = monotonic_nanoseconds() - start;
    launch_send_stats(launch->shape.kernel, &figures);
    return true;
}

static uint64_t growth_after(uint64_t nanoseconds, bool is_free) {
    if (!is_free) return nanoseconds < EPOCH_NANOSECONDS ? 2 : 1;
    return max_u64(min_u64(FREE_EPOCH_NANOSECONDS / (nanoseconds + 1), MAX_GROWTH), 1);
}

// Gives the first cluster that is still to run. The last one always is.
static uint64_t run_epochs(Launch *launch, Speculation *speculation, uint64_t next) {
    uint64_t last = launch->cluster_count - 1, limit = last, size = engine_options()->jobs;
    bool is_free = !marks_may_stop();
    // Even an interrupt waits until the block that aborted is reached, so that it comes in the block that hangs.
    while (limit - next > 1 && !launch->result && (limit < last || !inspection.inspector->is_wanted())) {
        uint64_t end = min_u64(next + size, limit), start = monotonic_nanoseconds();
        uint64_t ticks = try_epoch(launch, launch->kernel, next, end);
        inspection.execution.tick += ticks;
        if (ticks) {
            next = end;
            speculation->backoff = 0;
            size = min_u64(size * growth_after(monotonic_nanoseconds() - start, is_free), last);
        } else {
            limit = lowest_abort == NEVER ? next : lowest_abort;
            // The epochs on the way there must end before they poll for an interrupt.
            if (is_free) size = engine_options()->jobs;
            is_free = false;
            speculation->backoff = 2 * max_u64(speculation->backoff, FIRST_BACKOFF);
        }
    }
    return next;
}

void inspect_between_clusters(Launch *launch, WorkerState *worker) {
    Speculation *speculation = &inspection.history->speculation;
    uint64_t start = inspection.execution.tick;
    if (launch->is_speculative || engine_options()->jobs == 1 || !may_speculate(launch) ||
        start < speculation->last_tick + max_u64(speculation->backoff, FIRST_BACKOFF))
        return;
    uint64_t next = run_epochs(launch, speculation, worker->next);
    speculation->last_tick = inspection.execution.tick;
    if (next == worker->next) return;
    schedule_skip_to(launch, worker, next);
    ExecutionState *execution = &inspection.execution;
    if (worker->spare) worker->spare->instructions += execution->tick - start;
    speculation->wants_checkpoint = execution->tick - start > TICKS_PER_KEPT_CHUNK * inspection.history->chunks.count;
    execution->started = next;
    execution->newest_group = next / 64;
    execution->started_in_group = ((uint64_t)1 << next % 64) - 1;
}
