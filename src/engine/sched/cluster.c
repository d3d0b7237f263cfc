// Starts clusters, and runs one for a slice.
#include "engine/sched/cluster.h"

#include "base/invariant.h"
#include "base/pages.h"
#include "engine/instructions/async_matrix/tcgen05.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/instructions/collective.h"
#include "engine/instructions/mbarrier_history.h"
#include "engine/memory/alloca.h"
#include "engine/memory/frame.h"
#include "engine/sched/deadlock.h"
#include "engine/sched/spin.h"
#include "engine/sched/warp.h"
#include "engine/state/choice.h"
#include "engine/state/cluster_order.h"

#include <string.h>

// What a warp may spend in a slice.
enum { SLICE_BUDGET = 512 };

static bool block_create(Block *block, Cluster *cluster, uint32_t rank) {
    Launch *launch = cluster->launch;
    static AccessCache no_cache;
    *block = (Block){.caches = &no_cache,
                     .shared_bounds = launch->shared_bounds,
                     .shared_shift = launch->kernel->shared_shift,
                     .shared_count = launch->kernel->shared_count,
                     .launch = launch,
                     .cluster = cluster,
                     .size = launch->shape.config.block,
                     .grid = launch->shape.config.grid,
                     .rank = rank};
    block->warps = reallocarray(NULL, launch->block_warps, sizeof(Warp));
    if (!block->warps) return false;
    for (uint32_t i = 0; i < launch->block_warps; i++) {
        memset(&block->warps[i], 0, offsetof(Warp, ready));
        block->warps[i].block = block;
        block->warps[i].thread_ids = &launch->thread_ids[0][i * WARP_SIZE];
        block->warps[i].index = i;
        block->warps[i].tainted_rows = launch->watches_indices;
        block->warps[i].has_trace = launch->trace;
    }
    block->shared = pages_alloc(launch->shared_bytes);
    if (launch->races && !(block->races = race_block_create(launch->races))) return false;
    return block->shared &&
           (!launch->checks_definedness || definedness_init(&block->shared_shadow, launch->shared_bytes));
}

Cluster *cluster_create(Launch *launch) {
    Cluster *cluster = calloc(1, sizeof *cluster + launch->cluster_blocks * sizeof(Block));
    if (!cluster) return NULL;
    cluster->launch = launch;
    for (uint32_t rank = 0; rank < launch->cluster_blocks; rank++) {
        if (block_create(&cluster->blocks[rank], cluster, rank)) continue;
        cluster_destroy(cluster);
        return NULL;
    }
    return cluster;
}

static void block_start(Block *block, Dim3 position) {
    const Launch *launch = block->launch;
    Dim3 grid = launch->shape.config.grid;
    block->position = position;
    block->index = position.x + (uint64_t)grid.x * (position.y + (uint64_t)grid.y * position.z);
    block->live_threads = launch->block_threads;
    block->exit = NULL;
    block->refused_warps = 0;
    block->counted.count = 0;
    if (block->tensor_cores) tensor_cores_reset(block);
    FOR_EACH_BIT (number, block->busy_barriers) block->barriers[number] = (Barrier){0};
    block->busy_barriers = block->defined_variables = block->barriers_passed = 0;
    if (block->shared_shadow.words && launch->shared_bytes)
        definedness_reset(&block->shared_shadow, 0, launch->shared_bytes);
    if (launch->kernel->uses_reserved_shared) {
        memset(block->shared, 0, SHARED_RESERVED_BYTES);
        if (block->shared_shadow.words) definedness_set_range(&block->shared_shadow, 0, SHARED_RESERVED_BYTES);
    }
    for (uint32_t i = 0; i < launch->block_warps; i++) {
        Warp *warp = &block->warps[i];
        // A warp that has ended has nothing else left in it.
        warp->started = false;
        warp->deferred = warp->starved = warp->at_cluster_barrier = 0;
        warp->live = ALL_LANES >> (WARP_SIZE - min_u64(launch->block_threads - i * WARP_SIZE, WARP_SIZE));
    }
    if (block->races) race_block_begin(block->races, block->index, block->cluster->index);
}

void cluster_start(Cluster *cluster, uint64_t index) {
    const Launch *launch = cluster->launch;
    cluster->index = index;
    cluster->clock = max_u64(cluster->clock, launch->start_clock);
    cluster->live_threads = launch->block_threads * launch->cluster_blocks;
    cluster->arrived = 0;
    cluster->cancelled = cluster->holds = cluster->rounds_held = 0;
    cluster->watch = (SpinWatch){0};
    cluster->watching = false;
    cluster->polled = NULL;
    Dim3 outer = index < launch->cluster_grid.x ? (Dim3){index, 0, 0} : dim3_at(launch->cluster_grid, index),
         size = launch->cluster;
    for (uint32_t rank = 0; rank < launch->cluster_blocks; rank++) {
        Dim3 inner = rank ? dim3_at(size, rank) : (Dim3){0};
        block_start(&cluster->blocks[rank],
                    (Dim3){outer.x * size.x + inner.x, outer.y * size.y + inner.y, outer.z * size.z + inner.z});
    }
}

// Gives each warp that can run a turn, and tells whether there was one. *unfinished is set if one is out of budget.
static ALWAYS_INLINE bool run_pass(Cluster *cluster, ScheduleTrace *trace, bool refill, bool *unfinished) {
    Launch *launch = cluster->launch;
    uint32_t warps = launch->block_warps;
    uint64_t shuffle = UNLIKELY(launch->seed) ? schedule_warp_shuffle(cluster) : 0;
    bool ran = false;
    for (uint32_t blocks_left = choices_below(launch->cluster_blocks), rank; blocks_left;
         blocks_left &= ~(1u << rank)) {
        rank = schedule_choose(trace, CHOICE_BLOCK, __builtin_ctz(blocks_left), blocks_left);
        for (uint32_t i = 0, left = choices_below(warps); i < warps; i++) {
            uint32_t index = shuffle ? ((shuffle & 1 ? i : warps - 1 - i) + (shuffle >> 8)) % warps : i;
            index = schedule_choose(trace, CHOICE_WARP, index, left);
            left &= ~(1u << index);
            Warp *warp = &cluster->blocks[rank].warps[index];
            if (refill) warp->budget = SLICE_BUDGET;
            if (warp->started && !warp->ready_count) continue;
            *unfinished |= warp->budget <= 0;
            if (warp->budget <= 0) continue;
            (trace ? warp_run_with_choices : warp_run)(warp);
            ran = true;
        }
    }
    return ran;
}

// Its counts of threads, those of its blocks, and the lanes of their warps say the same.
static UNUSED bool counts_its_threads(const Cluster *cluster) {
    uint32_t live = 0, arrived = 0;
    for (const Block *block = cluster->blocks; block < cluster->blocks + cluster->launch->cluster_blocks; block++) {
        uint32_t before = live;
        for (const Warp *warp = block->warps; warp < block->warps + cluster->launch->block_warps; warp++) {
            live += __builtin_popcount(warp->live);
            arrived += __builtin_popcount(warp->live & warp->at_cluster_barrier);
        }
        if (live - before != block->live_threads) return false;
    }
    return live == cluster->live_threads && arrived == cluster->arrived;
}

static void end_race_blocks(Cluster *cluster) {
    for (uint32_t rank = 0; rank < cluster->launch->cluster_blocks; rank++)
        if (cluster->blocks[rank].races) race_block_end(cluster->blocks[rank].races);
}

SliceEnd cluster_run(Cluster *cluster) {
    ScheduleTrace *trace = cluster->launch->trace;
    bool unfinished = false;
    uint32_t looks = cluster->looks;
    cluster->polled_global = false;
    cluster->wait.word = cluster->wait.signal_count = 0;
    for (bool refill = true; cluster->live_threads; refill = false) {
        if (LIKELY(!trace) ? run_pass(cluster, NULL, refill, &unfinished)
                           : run_pass(cluster, trace, refill, &unfinished))
            continue;
        if (unfinished || cluster->launch->result || !collectives_force(cluster)) break;
    }
    ASSERT(counts_its_threads(cluster));
    bool changed = !cluster->watching, *progressed = &cluster->launch->progressed;
    if (changed && !__atomic_load_n(progressed, __ATOMIC_RELAXED)) __atomic_store_n(progressed, true, __ATOMIC_RELAXED);
    if (!cluster->live_threads) {
        for (Block *block = cluster->blocks; block < cluster->blocks + cluster->launch->cluster_blocks; block++)
            if (block->tensor_cores) tcgen05_report_leaks(block);
        end_race_blocks(cluster);
        return SLICE_FINISHED;
    }
    if (!unfinished && cluster->launch->is_speculative) launch_fail(cluster->launch, CUDA_ERROR_LAUNCH_TIMEOUT);
    if (!unfinished && !cluster->launch->result) {
        cluster->next = NULL;
        deadlock_report(cluster->launch, cluster);
    }
    spin_observe(cluster, changed, cluster->looks != looks);
    cluster->watching = true;
    return cluster->polled_global || cluster->watch.fair ? SLICE_WAITING : SLICE_BUSY;
}

void cluster_abandon(Cluster *cluster) {
    for (Block *block = cluster->blocks; block < cluster->blocks + cluster->launch->cluster_blocks; block++)
        for (Warp *warp = block->warps; warp < block->warps + cluster->launch->block_warps; warp++)
            while (warp->frames) frame_leave(warp, warp->frames, ALL_LANES);
    end_race_blocks(cluster);
}

void cluster_destroy(Cluster *cluster) {
    const Launch *launch = cluster->launch;
    frames_free(cluster);
    for (Block *block = cluster->blocks; block < cluster->blocks + launch->cluster_blocks; block++) {
        for (uint32_t i = 0; block->warps && i < launch->block_warps; i++) {
            allocas_free(&block->warps[i]);
        }
        if (block->races) race_block_destroy(block->races);
        if (block->shared_shadow.words) definedness_free(&block->shared_shadow);
        pages_free(block->shared, launch->shared_bytes);
        ARRAY_FREE(&block->counted);
        map_free(&block->fault_counters);
        mbarrier_histories_free(block);
        tensor_cores_free(block);
        if (block->cache_count) free(block->caches);
        free(block->warps);
    }
    ARRAY_FREE(&cluster->pending);
    free(cluster);
}
