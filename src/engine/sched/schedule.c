// Shares a launch's clusters among the workers.
//
// A worker runs a cluster to its end unless it waits for another or its turn is over (turn.c). Then it is parked, and
// the worker starts a new one or retries a parked one. Clusters start in index order, and only as many are resident as
// the device would hold. When all of those are stuck the workers halt, and one thread makes sure of it before the
// launch is called stalled.
#include "engine/sched/schedule.h"

#include "base/invariant.h"
#include "check/uninit/defined.h"
#include "engine/memory/combining.h"
#include "engine/sched/cluster.h"
#include "engine/sched/parking.h"
#include "engine/sched/progress.h"
#include "engine/sched/stall.h"
#include "engine/sched/turn.h"
#include "engine/sched/workers.h"
#include "engine/state/choice.h"
#include "engine/state/cluster_order.h"
#include "engine/state/hooks.h"
#include "finding/early_stop.h"
#include "host/x86_64/float_mode.h"

enum {
    THREADS_PER_CLAIM = 16384, // neighbouring blocks share cache lines and pages, so a worker takes a run of them
    SLICES_TO_CONFIRM = 4096,
    OPS_BETWEEN_TIMINGS = 1024, // reading the time costs as much as a small block
    NANOSECONDS_ALONE = 30000,  // a launch this short is not worth waking the workers for
    LONGEST_ROUND = 100000000,  // in nanoseconds; between rounds the launcher hears how far the launch has come
};

static bool is_halted(const Launch *launch) { return __atomic_load_n(&launch->halted, __ATOMIC_RELAXED); }

static bool can_claim_locked(const Launch *launch) {
    return launch->claimed < launch->cluster_count && launch->resident < launch->max_resident;
}

// Claimed clusters count as resident from then on.
static void claim_locked(Launch *launch, WorkerState *worker) {
    uint64_t run = THREADS_PER_CLAIM / (launch->block_threads * launch->cluster_blocks);
    run = min_u64(run, (launch->cluster_count - launch->claimed) / ((uint64_t)launch->workers * 4));
    run = launch->has_waited ? 1 : max_u64(min_u64(run, launch->max_resident - launch->resident), 1);
    worker->next = launch->claimed;
    worker->end = launch->claimed += run;
    launch->resident += run;
}

static void settle_finished_locked(Launch *launch, WorkerState *worker) {
    launch->finished += worker->finished;
    launch->resident -= worker->finished;
    launch->stuck -= worker->unstuck;
    worker->finished = worker->unstuck = 0;
    ASSERT(launch->finished + launch->resident == launch->claimed && launch->claimed <= launch->cluster_count);
    ASSERT(launch->resident <= launch->max_resident);
    ASSERT(launch->parked_count <= launch->resident && launch->stuck <= launch->resident);
    ASSERT(!launch->parked == !launch->parked_count);
}

// The index of the next cluster to start.
static uint64_t choose_new_cluster(Launch *launch, WorkerState *worker) {
    uint64_t n = worker->next++;
    if (LIKELY(!launch->trace))
        return LIKELY(!launch->seed && !launch->request.sample) ? n : cluster_order_at(launch, n);
    uint64_t window = cluster_order_window(launch), start = n - n % window;
    if (n == start) worker->started = 0;
    unsigned place = schedule_choose(launch->trace, CHOICE_NEW_CLUSTER, cluster_order_at(launch, n) - start,
                                     choices_below(min_u64(window, launch->cluster_count - start)) & ~worker->started);
    worker->started |= (uint64_t)1 << place;
    return start + place;
}

// 1 + the place of the parked cluster that is due, or 0 to start a new one. One that a seed holds back is passed over.
static unsigned preferred_to_resume_locked(Launch *launch, WorkerState *worker, bool can_start) {
    if (can_start && !turn_is_for_parked(worker)) return 0;
    Cluster *first = launch->parked;
    if (LIKELY(!first->rounds_held) || (!can_start && !first->next)) return 1;
    if (can_start) return 0;
    first->rounds_held--;
    unpark_locked(launch, first);
    park_locked(launch, first);
    return 1;
}

// A parked cluster to run again, or NULL to start a new one.
static Cluster *choose_parked_locked(Launch *launch, WorkerState *worker, bool can_start) {
    if (!launch->parked) return NULL;
    Cluster *cluster = parking_take_woken_locked(launch, worker);
    if (cluster) return cluster;
    unsigned choice =
        schedule_choose(launch->trace, CHOICE_RESUME, preferred_to_resume_locked(launch, worker, can_start),
                        choices_below(launch->parked_count) << 1 | can_start);
    if (!choice) return NULL;
    cluster = choice == 1 ? parking_next_in_rotation(launch) : parked_at_locked(launch, choice - 1);
    unpark_locked(launch, cluster);
    return cluster;
}

void schedule_skip_to(Launch *launch, WorkerState *worker, uint64_t next) {
    worker->finished = 0;
    launch->finished = worker->next = next;
    launch->claimed = worker->end = next + 1;
    launch->resident = 1;
}

static Cluster *start_next(Launch *launch, WorkerState *worker) {
    if (UNLIKELY(debugger_hooks)) debugger_hooks->between_clusters(launch, worker);
    Cluster *cluster = worker->spare ? worker->spare : cluster_create(launch);
    if (!cluster) {
        launch_out_of_memory(launch);
        return NULL;
    }
    worker->spare = worker->spare ? cluster->next : NULL;
    worker->retries = 0;
    cluster_start(cluster, choose_new_cluster(launch, worker));
    return cluster;
}

static void move_spare(Cluster **to, Cluster **from) {
    Cluster *cluster = *from;
    *from = cluster->next;
    cluster->next = *to;
    *to = cluster;
}

// A parked cluster may end on another worker than the one that started it. So each keeps one spare, and no more.
static void share_spares_locked(Launch *launch, WorkerState *worker) {
    if (!worker->spare && launch->spare) move_spare(&worker->spare, &launch->spare);
    while (worker->spare && worker->spare->next) move_spare(&launch->spare, &worker->spare->next);
}

static Cluster *take_cluster(Launch *launch, WorkerState *worker, Cluster *waiting) {
    if (!waiting && worker->next < worker->end && !__atomic_load_n(&launch->parked_count, __ATOMIC_RELAXED))
        return start_next(launch, worker);
    pthread_mutex_lock(&launch->lock);
    settle_finished_locked(launch, worker);
    if (waiting) turn_pause_locked(launch, waiting);
    if (waiting) park_locked(launch, waiting);
    launch->has_waited |= waiting != NULL;
    if (launch->has_waited && launch->workers > 1) share_spares_locked(launch, worker);
    bool can_start = worker->next < worker->end || can_claim_locked(launch);
    Cluster *cluster = NULL;
    if (!can_start && launch->resident && launch->stuck == launch->resident)
        __atomic_store_n(&launch->halted, true, __ATOMIC_RELAXED);
    else
        cluster = choose_parked_locked(launch, worker, can_start);
    if (!cluster && can_start && worker->next == worker->end) claim_locked(launch, worker);
    pthread_mutex_unlock(&launch->lock);
    if (cluster && worker->spare) combining_flush(&worker->spare->combined);
    return !cluster && can_start ? start_next(launch, worker) : cluster;
}

static void retire(WorkerState *worker, Cluster *cluster) {
    worker->finished++;
    worker->unstuck += cluster->counts_as_stuck;
    cluster->counts_as_stuck = false;
    turn_finish(cluster->launch, worker, cluster);
    cluster->next = worker->spare;
    worker->spare = cluster;
}

// Gives true if it stopped only because the time was up.
static bool work_until(Launch *launch, WorkerState *worker, uint64_t deadline) {
    bool timed_out = false;
    for (uint64_t untimed_ops = OPS_BETWEEN_TIMINGS; !timed_out && !is_halted(launch);) {
        Cluster *cluster = worker->current;
        if (!cluster || worker->waits) cluster = take_cluster(launch, worker, cluster);
        worker->current = cluster;
        worker->waits = false;
        if (!cluster) break;
        uint64_t ops_before = cluster->instructions;
        SliceEnd end = cluster_run(cluster);
        uint64_t ops = cluster->instructions - ops_before;
        if (compiler_hooks) compiler_hooks->count(launch->kernel, ops);
        untimed_ops += ops;
        bool goes_on = parking_after_slice(launch, cluster, end == SLICE_WAITING);
        worker->waits = turn_is_over(launch, worker, cluster, ops) || (end == SLICE_WAITING && !goes_on);
        if (end != SLICE_FINISHED || __atomic_load_n(&launch->kernel->watches_memory, __ATOMIC_RELAXED))
            combining_flush(&cluster->combined);
        if (end == SLICE_FINISHED) {
            retire(worker, cluster);
            worker->current = NULL;
        }
        if (end == SLICE_FINISHED && untimed_ops < OPS_BETWEEN_TIMINGS) continue;
        untimed_ops = 0;
        timed_out = monotonic_nanoseconds() >= deadline;
    }
    if (worker->spare) combining_flush(&worker->spare->combined);
    pthread_mutex_lock(&launch->lock);
    settle_finished_locked(launch, worker);
    pthread_mutex_unlock(&launch->lock);
    return timed_out;
}

// A program's ThreadSanitizer sees the workers' calls of the C library, but not the atomics that order them, unless we
// were built with it too. These make it look away, from reads as well.
__attribute__((weak, visibility("default"))) void AnnotateIgnoreWritesBegin(const char *file, int line);
__attribute__((weak, visibility("default"))) void AnnotateIgnoreWritesEnd(const char *file, int line);
#ifdef __SANITIZE_THREAD__
#define HAS_PARTIAL_VIEW false
#else
#define HAS_PARTIAL_VIEW (AnnotateIgnoreWritesBegin && AnnotateIgnoreWritesEnd)
#endif

static void work(void *context, unsigned number) {
    Launch *launch = context;
    host_set_float_mode(HOST_DEFAULT_FLOAT_MODE);
    if (HAS_PARTIAL_VIEW) AnnotateIgnoreWritesBegin("", 0);
    work_until(launch, &launch->worker_states[number], launch->deadline);
    if (HAS_PARTIAL_VIEW) AnnotateIgnoreWritesEnd("", 0);
}

// While every cluster that has started and not finished is parked.
static UNUSED bool counts_its_parked(const Launch *launch) {
    uint64_t parked = 0, stuck = 0;
    for (const Cluster *cluster = launch->parked; cluster; cluster = cluster->next, parked++) {
        stuck += cluster->counts_as_stuck;
        if (!cluster->live_threads || (!cluster->next && cluster != launch->parked_last)) return false;
    }
    return parked == launch->parked_count && stuck == launch->stuck;
}

// Runs each parked cluster until it is stuck anew. Gives false as soon as one gets anywhere.
static bool confirm_stall(Launch *launch) {
    bool stalled;
    launch->polls_host = false;
    for (WorkerState *worker = launch->worker_states; worker < launch->worker_states + launch->workers; worker++) {
        if (worker->current) park_locked(launch, worker->current);
        worker->current = NULL;
    }
    ASSERT(counts_its_parked(launch));
    stalled = launch->parked_count == launch->resident;
    for (uint64_t left = launch->parked_count; left && stalled; left--) {
        Cluster *cluster = launch->parked;
        unpark_locked(launch, cluster);
        cluster->watch = (SpinWatch){.quiet_slices = 1, .quiet_cycles = cluster->watch.quiet_cycles, .fair = true};
        SliceEnd end = SLICE_WAITING;
        for (unsigned i = 0;
             i < SLICES_TO_CONFIRM && end != SLICE_FINISHED && cluster->watch.quiet_slices && !cluster->watch.stuck;
             i++)
            end = cluster_run(cluster);
        combining_flush(&cluster->combined);
        cluster->spent = 0;
        stalled = end != SLICE_FINISHED && cluster->watch.stuck && !launch->result;
        launch->polls_host |= cluster->polled && allocation_on_host(cluster->polled);
        if (end == SLICE_FINISHED)
            retire(launch->worker_states, cluster);
        else
            park_locked(launch, cluster);
    }
    settle_finished_locked(launch, launch->worker_states);
    if (stalled) return true;
    for (Cluster *cluster = launch->parked; cluster; cluster = cluster->next) {
        cluster->watch = (SpinWatch){0};
        cluster->counts_as_stuck = false;
    }
    launch->stuck = 0;
    return false;
}

// A kernel's constants serve one launch at a time, and launches take turns.
static void run_preamble(Launch *launch) {
    const Code *entry = launch->kernel->entry;
    Block block = {.launch = launch, .size = launch->shape.config.block, .grid = launch->shape.config.grid};
    Warp warp;
    warp.block = &block;
    for (const Op *op = entry->preamble; op < entry->preamble + entry->ir.preamble.count; op++)
        op->run(op, &warp, entry->constants, ALL_LANES);
}

static void settle_arguments(const Launch *launch) {
    for (size_t at = 0; at + sizeof(uint64_t) <= launch->kernel->function->parameter_size; at += sizeof(uint64_t)) {
        Allocation *allocation = allocation_holding(*(const uint64_t *)(launch->parameters + at));
        if (allocation) defined_settle(allocation);
    }
}

// A launch is called stalled only when it is stuck a second time with nothing changed, wherever its turns ended.
static LaunchState judge_stuck(Launch *launch) {
    if (!launch->progressed) {
        stall_note(launch);
        return LAUNCH_STALLED;
    }
    launch->progressed = false;
    launch->stall = (Stall){0};
    return LAUNCH_RUNNING;
}

// Gives whether there is time for another round.
static bool pause_after_round(Launch *launch, uint64_t start, uint64_t deadline) {
    uint64_t now = monotonic_nanoseconds();
    if (now >= deadline) return false;
    if (now < launch->deadline) return true;
    if (!debugger_hooks) progress_tell(launch, LAUNCH_RUNNING, now - start);
    launch->deadline = min_u64(deadline, now + LONGEST_ROUND);
    return !early_stop_is_asked();
}

static LaunchState run_rounds(Launch *launch, uint64_t start, uint64_t deadline) {
    launch->deadline = min_u64(deadline, start + LONGEST_ROUND);
    run_preamble(launch);
    // A sample would fetch all of its arguments' memory.
    if (!launch->claimed && launch->checks_definedness && !launch->request.sample) settle_arguments(launch);
    do {
        if (launch->result) return LAUNCH_DONE;
        launch->halted = false;
        if (!launch->is_wide && launch->workers > 1)
            launch->is_wide = launch->cluster_count * launch->block_threads >= THREADS_PER_CLAIM ||
                              launch->kernel->last_nanoseconds > 2 * (uint64_t)NANOSECONDS_ALONE ||
                              work_until(launch, launch->worker_states, start + NANOSECONDS_ALONE);
        if (launch->is_wide) workers_start(work, launch, launch->workers);
        if (launch->is_wide || launch->workers == 1) work(launch, 0);
        if (launch->is_wide) workers_wait();
        if (launch->result || launch->finished == launch->cluster_count) return LAUNCH_DONE;
        if (launch->yields) return LAUNCH_RUNNING;
        if (launch->halted && confirm_stall(launch)) return judge_stuck(launch);
    } while (pause_after_round(launch, start, deadline));
    return LAUNCH_RUNNING;
}

LaunchState schedule_run(Launch *launch, uint64_t nanoseconds) {
    uint64_t start = monotonic_nanoseconds(), deadline;
    if (__builtin_add_overflow(start, nanoseconds, &deadline)) deadline = UINT64_MAX;
    stall_take_step(launch);
    HostFloatMode float_mode = host_enter_default_float_mode();
    LaunchState state = run_rounds(launch, start, deadline);
    host_set_float_mode(float_mode);
    if (state != LAUNCH_STALLED) launch->stall.since = 0;
    return state;
}
