// A launch from beginning to end.
#include "engine/sched/launch.h"

#include "base/pages.h"
#include "check/sync.h"
#include "engine/checks/arguments.h"
#include "engine/checks/faults.h"
#include "engine/checks/writers.h"
#include "engine/decode/instruction_set.h"
#include "engine/decode/kernel.h"
#include "engine/instructions/builtins/builtins.h"
#include "engine/measure/measures.h"
#include "engine/options.h"
#include "engine/sample.h"
#include "engine/sched/cluster.h"
#include "engine/sched/deadlock.h"
#include "engine/sched/device_launch.h"
#include "engine/sched/explore.h"
#include "engine/sched/progress.h"
#include "engine/sched/schedule.h"
#include "engine/sched/stall.h"
#include "engine/state/hooks.h"
#include "finding/launch_counts.h"

#include <string.h>

static pthread_mutex_t engine_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t launch_count, selected_count, device_clock;

static const IrFunction *callee_of(void *context, const PtxFunction *function) {
    Kernel *kernel = context;
    const Code *code =
        function && function->has_body ? kernel->program->find_code(kernel, function, &(PtxError){0}) : NULL;
    return code ? &code->ir : NULL;
}

// Whether the user wants the costly checks on this launch.
static bool is_selected(const Kernel *kernel) {
    const EngineOptions *chosen = engine_options();
    bool selected = kernel->is_selected;
    uint64_t index = selected ? __atomic_fetch_add(&selected_count, 1, __ATOMIC_RELAXED) : 0;
    selected = selected && index >= chosen->launch_skip &&
               (!chosen->launch_count || index - chosen->launch_skip < chosen->launch_count);
    if (!selected && (engine_checks(CHECK_RACE) || engine_checks(CHECK_UNINIT)))
        finding_unchecked("races and never-written values in the launches of %s that were not selected", kernel->name);
    return selected;
}

static bool lay_out(Launch *launch) {
    const LaunchRequest *request = &launch->request;
    const Kernel *kernel = launch->kernel;
    size_t thread_rows = round_up(launch->block_threads, WARP_SIZE);
    launch->parameters = calloc(kernel->function->parameter_size + PAGES_SLACK, 1);
    launch->shared = reallocarray(NULL, kernel->shared_count, sizeof(SharedVariable));
    launch->shared_bounds = reallocarray(NULL, kernel->shared_count, sizeof(SharedBounds));
    launch->thread_ids = aligned_alloc(PAGES_ALIGNMENT, IR_THREAD_AXES * sizeof *launch->thread_ids);
    launch->worker_states = aligned_alloc(_Alignof(WorkerState), launch->workers * sizeof(WorkerState));
    if (launch->worker_states) memset(launch->worker_states, 0, launch->workers * sizeof(WorkerState));
    if (!launch->parameters || !launch->shared || !launch->shared_bounds || !launch->thread_ids ||
        !launch->worker_states)
        return false;

    if (kernel->function->parameter_size)
        memcpy(launch->parameters, request->parameters, kernel->function->parameter_size);
    memcpy(launch->shared, kernel->shared, kernel->shared_count * sizeof(SharedVariable));
    SharedVariable *dynamic = &launch->shared[kernel->shared_count - 1];
    dynamic->size = request->config.dynamic_shared;
    launch->shared_bytes = round_up(dynamic->offset + dynamic->size, PAGES_ALIGNMENT);
    for (size_t i = 0; i < kernel->shared_count; i++)
        launch->shared_bounds[i] =
            (SharedBounds){kernel->shared_slots[i].address, launch->shared[i].size, launch->shared[i].offset};
    Dim3 id = {0};
    for (size_t thread = 0; thread < thread_rows; thread++) {
        launch->thread_ids[0][thread] = id.x;
        launch->thread_ids[1][thread] = id.y;
        launch->thread_ids[2][thread] = id.z;
        launch->thread_ids[IR_LANE_AXIS][thread] = thread % WARP_SIZE;
        if (++id.x < request->config.block.x) continue;
        id = id.y + 1 < request->config.block.y ? (Dim3){0, id.y + 1, id.z} : (Dim3){0, 0, id.z + 1};
    }
    return true;
}

// grid.sync() counts arrivals in a word that it finds through %envreg1 and %envreg2.
static bool add_workspace(Launch *launch) {
    enum { WORKSPACE_BYTES = 64 };
    launch->workspace = allocation_create(&(Allocation){.size = WORKSPACE_BYTES,
                                                        .kind = ALLOCATION_INTERNAL,
                                                        .device = launch->kernel->program->device,
                                                        .name = "grid.sync()"});
    return launch->workspace;
}

static Launch *begin(const LaunchRequest *request, uint64_t serial, uint64_t seed, bool is_trial) {
    Launch *launch = aligned_alloc(_Alignof(Launch), sizeof *launch);
    if (!launch) return NULL;
    bool reaches_huge = engine_checks(CHECK_ARITHMETIC) && request_reaches_huge(request);
    Kernel *kernel = reaches_huge ? kernel_for_huge_buffers(request->kernel) : request->kernel;
    Dim3 grid = request->config.grid, cluster = request->config.cluster.x ? request->config.cluster : (Dim3){1, 1, 1};
    *launch = (Launch){*request,
                       kernel,
                       {kernel->name, request->config, request->work->stack},
                       .handlers = instruction_set()->handlers,
                       .windows = window_base(0),
                       .block_threads = dim3_volume(request->config.block),
                       .cluster_blocks = dim3_volume(cluster),
                       .cluster = cluster,
                       .cluster_grid = {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z},
                       .serial = serial,
                       .start_clock = __atomic_load_n(&device_clock, __ATOMIC_RELAXED),
                       .seed = seed,
                       .is_trial = is_trial,
                       .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    launch->block_warps = round_up(launch->block_threads, WARP_SIZE) / WARP_SIZE;
    const LaunchSample *sample = request->sample;
    launch->cluster_count = sample ? sample->clusters : dim3_volume(launch->cluster_grid);
    uint64_t resident =
        (uint64_t)request->profile->multiprocessors *
        min_u64(profile_resident_blocks(request->profile, launch->block_threads,
                                        kernel->usage.shared_bytes + request->config.dynamic_shared),
                profile_blocks_by_registers(request->profile, launch->block_threads, request->registers));
    launch->max_resident = max_u64(resident / launch->cluster_blocks, 1);
    launch->workers =
        debugger_hooks || is_trial ? 1 : max_u64(min_u64(engine_options()->jobs, launch->cluster_count), 1);
    if (!lay_out(launch) || (request->config.cooperative && !add_workspace(launch))) {
        launch_end(launch);
        return NULL;
    }
    bool selected = sample || (!is_trial && is_selected(kernel));
    launch->checks_definedness = selected && (engine_checks(CHECK_UNINIT) || engine_checks(CHECK_ARITHMETIC));
    launch->watches_indices = selected && reaches_huge;
    launch->race_info =
        (RaceLaunchInfo){.work = request->work,
                         .kernel = kernel->name,
                         .config = {grid, request->config.block, cluster, .cooperative = request->config.cooperative},

                         .parameters = launch->parameters,
                         .shared = launch->shared,
                         .shared_count = kernel->shared_count,
                         .shared_size = launch->shared_bytes,
                         .proves = engine_options()->proves,
                         .code = {&kernel->entry->ir, callee_of, kernel},
                         .uses_async_proxy = kernel->uses_async_proxy};
    bool checks_races = sample ? sample->checks_races : selected || is_trial;
    if (checks_races && engine_checks(CHECK_RACE)) launch->races = race_launch_begin(&launch->race_info);
    if (launch->races && kernel->has_volatile) race_track_volatile(launch->races);
    return launch;
}

Launch *launch_begin(const LaunchRequest *request) {
    return begin(request, __atomic_add_fetch(&launch_count, 1, __ATOMIC_RELAXED), engine_options()->seed,
                 request->sample);
}

Launch *launch_begin_trial(const Launch *launch, uint64_t seed) {
    LaunchRequest request = launch->request;
    request.parameters = launch->parameters;
    return begin(&request, launch->serial, seed, true);
}

static LaunchState take_turn(Launch *launch, uint64_t nanoseconds) {
    return debugger_hooks ? debugger_hooks->advance(launch) : schedule_run(launch, nanoseconds);
}

LaunchState launch_advance(Launch *launch, uint64_t nanoseconds) {
    uint64_t start = monotonic_nanoseconds();
    LaunchState state = launch->finished == launch->cluster_count ? LAUNCH_DONE : take_turn(launch, nanoseconds);
    launch->nanoseconds += monotonic_nanoseconds() - start;
    progress_tell(launch, state, 0);
    heap_collect();
    return state;
}

LaunchState launch_run(Launch *launch, uint64_t nanoseconds) {
    pthread_mutex_lock(&engine_lock);
    if (!launch->note)
        launch->note = launch_note_open(launch->shape.kernel, launch->cluster_count * launch->cluster_blocks);
    explore_before_run(launch);
    bool had_children = launch->children;
    LaunchState state = had_children ? LAUNCH_RUNNING : launch_advance(launch, nanoseconds);
    if (had_children || (launch->children && (state != LAUNCH_RUNNING || launch->yields)))
        state = device_launches_run(launch, nanoseconds);
    explore_after_run(launch, state);
    pthread_mutex_unlock(&engine_lock);
    return state;
}

void launch_cut_short(Launch *launch) {
    pthread_mutex_lock(&engine_lock);
    faults_send(launch);
    measures_publish(launch);
    pthread_mutex_unlock(&engine_lock);
    if (launch->note) launch_note_cut_short(launch->note);
}

static uint64_t polls_host(const Launch *launch) { return launch->polls_host; }
static uint64_t has_parked(const Launch *launch) { return launch->parked != NULL; }

static uint64_t wakes_soon(const Launch *launch) {
    uint64_t step = stall_skipped_step(launch);
    return step ? UINT64_MAX - launch->stall.waited - step : 0;
}

bool launch_waits_on_host(const Launch *launch) { return device_launches_find(launch, polls_host)->polls_host; }

bool launch_may_wake(const Launch *launch) {
    // The debugger can interrupt only a launch that runs.
    return debugger_hooks || allocation_any_exposed() || stall_due_step(device_launches_find(launch, stall_due_step));
}

uint64_t launch_time_to_skip(const Launch *launch) {
    return stall_skipped_step(device_launches_find(launch, wakes_soon));
}

bool launch_skip_time(Launch *launch) {
    Launch *stalled = device_launches_find(launch, wakes_soon);
    pthread_mutex_lock(&engine_lock);
    stalled->stall.skips_wait = true;
    bool revived = take_turn(stalled, 0) != LAUNCH_STALLED;
    pthread_mutex_unlock(&engine_lock);
    return revived;
}

bool launch_describe_stall(Launch *launch, Finding *finding) {
    const Launch *stalled = device_launches_find(launch, has_parked);
    pthread_mutex_lock(&engine_lock);
    if (stalled->parked) deadlock_describe(stalled, stalled->parked, finding);
    pthread_mutex_unlock(&engine_lock);
    return stalled->parked;
}

void launch_give_up(Launch *launch) {
    Launch *stalled = device_launches_find(launch, has_parked);
    pthread_mutex_lock(&engine_lock);
    if (stalled->parked) (debugger_hooks ? debugger_hooks->deadlock : deadlock_report)(stalled, stalled->parked);
    launch_fail(launch, CUDA_ERROR_LAUNCH_TIMEOUT);
    pthread_mutex_unlock(&engine_lock);
}

static void destroy_clusters(Cluster *cluster, bool running) {
    for (Cluster *next; cluster; cluster = next) {
        next = cluster->next;
        if (!cluster->launch->is_trial && cluster->clock > __atomic_load_n(&device_clock, __ATOMIC_RELAXED))
            __atomic_store_n(&device_clock, cluster->clock, __ATOMIC_RELAXED);
        if (running) cluster_abandon(cluster);
        measures_free(cluster);
        cluster_destroy(cluster);
    }
}

void launch_copy(Launch *copy, const Launch *launch, WorkerState *worker_states) {
    *copy = *launch;
    copy->worker_states = worker_states;
    copy->races = NULL;
    copy->note = NULL;
    copy->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    copy->faults = (FaultGroups){0};
}

uint64_t launch_release_workers(Launch *launch) {
    LaunchFigures figures = progress_figures(launch, 0);
    destroy_clusters(launch->parked, true);
    destroy_clusters(launch->spare, false);
    launch->parked = launch->parked_last = launch->last_woken = launch->spare = NULL;
    map_free(&launch->waiters);
    for (WorkerState *worker = launch->worker_states; worker && worker < launch->worker_states + launch->workers;
         worker++) {
        if (worker->current) worker->current->next = NULL;
        destroy_clusters(worker->current, true);
        destroy_clusters(worker->spare, false);
        *worker = (WorkerState){0};
    }
    if (launch->races) race_launch_end(launch->races);
    launch->races = NULL;
    if (figures.warp_instructions && !launch->is_speculative) launch_send_stats(launch->shape.kernel, &figures);
    if (launch->note) launch->note->figures = (LaunchFigures){figures.blocks_done, figures.blocks};
    return figures.warp_instructions;
}

CUresult launch_end(Launch *launch) {
    if (!launch->is_trial)
        launch_count_run(launch->checks_definedness || launch->races ||
                         !(engine_checks(CHECK_RACE) || engine_checks(CHECK_UNINIT)));
    if (debugger_hooks) debugger_hooks->ending(launch);
    faults_send(launch);
    if (launch->finished && (!launch->is_trial || launch->request.sample)) writers_note(launch);
    if (!launch->is_trial) measures_publish(launch);
    launch_release_workers(launch);
    device_launches_free(launch);
    if (launch->workspace) allocation_discard(launch->workspace);
    explore_end(launch);
    if (!launch->is_trial) launch->kernel->last_nanoseconds = launch->nanoseconds;
    if (launch->note) launch_note_close(launch->note);
    CUresult result = launch->result;
    faults_free(launch);
    free(launch->parameters);
    free(launch->shared);
    free(launch->shared_bounds);
    free(launch->thread_ids);
    free(launch->worker_states);
    free(launch);
    return result;
}
