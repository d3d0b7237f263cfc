// The lives of launches and blocks, and the way in for their accesses.
#include "check/quirks.h"
#include "check/race/agents.h"
#include "check/race/async.h"
#include "check/race/async_global.h"
#include "check/race/early_launch.h"
#include "check/race/global.h"
#include "check/race/order.h"
#include "check/race/phase.h"
#include "check/race/repeats.h"
#include "check/race/report.h"
#include "check/race/shared.h"
#include "check/race/volatile_data.h"
#include "finding/settings.h"

enum { SHARED_JOURNAL_BUDGET = 32 << 20, TRACE_BUDGET = 16 << 20 };

RaceLaunch *race_launch_begin(const RaceLaunchInfo *info) {
    uint64_t blocks = dim3_volume(info->config.grid);
    AgentGroup group = {.count = blocks * (info->uses_async_proxy ? AGENTS_PER_ASYNC_BLOCK : 1),
                        .serial = info->work->serial,
                        .grid = info->config.grid,
                        .block = info->config.block};
    if (!agents_allocate(&group)) return NULL;
    RaceLaunch *launch = aligned_alloc(_Alignof(RaceLaunch), sizeof *launch);
    if (!launch) {
        finding_unchecked("races in %s: there was no room to track them", info->kernel);
        return NULL;
    }
    unsigned threads = dim3_volume(info->config.block);
    *launch = (RaceLaunch){.info = *info,
                           .first = group.first,
                           .blocks = blocks,
                           .agents = group.count,
                           .threads = threads,
                           .warps = (threads + WARP_SIZE - 1) / WARP_SIZE,
                           .clustered = dim3_volume(info->config.cluster) > 1,
                           .strict = settings()->strict,
                           .knows_definedness = check_enabled(CHECK_UNINIT),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .trace_budget = TRACE_BUDGET,
                           .journal_budget = SHARED_JOURNAL_BUDGET};
    for (size_t i = 0; i < SYNC_VAR_STRIPES; i++) launch->stripes[i].lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    early_launch_begin(launch);
    return launch;
}

void race_launch_report(RaceLaunch *launch) {
    for (RaceBlock *block = launch->block_list; block; block = block->next) report_repeats(block);
    report_deferred_warning(launch);
    for (size_t i = 0; i < launch->freed.count; i++) shadow_free(launch->freed.items[i]);
    launch->freed.count = 0;
}

uint64_t race_launch_judged(const RaceLaunch *launch) {
    uint64_t judged = 0;
    for (const RaceBlock *block = launch->block_list; block; block = block->next) judged += block->judged;
    return judged;
}

void race_launch_end(RaceLaunch *launch) {
    if (!launch) return;
    race_launch_report(launch);
    phase_report(launch);
    volatile_end(launch);
    early_launch_end(launch);
    for (RaceBlock *block = launch->block_list; block; block = block->next) {
        order_reset(block);
        block->launch = NULL;
    }
    for (size_t i = 0; launch->has_released_to_device && i < SYNC_VAR_STRIPES; i++)
        sync_vars_free(&launch->stripes[i].sync_vars);
    ARRAY_FREE(&launch->freed);
    ARRAY_FREE(&launch->rollbacks);
    free(launch->signals);
    free(launch);
}

RaceBlock *race_block_create(RaceLaunch *launch) {
    RaceBlock *block = calloc(1, sizeof *block + launch->warps * sizeof(RaceWarp));
    if (!block) return NULL;
    block->launch = launch;
    block->warp_count = launch->warps;
    shared_create(block);
    pthread_mutex_lock(&launch->lock);
    block->next = launch->block_list;
    if (block->next) block->next->previous = block;
    launch->block_list = block;
    pthread_mutex_unlock(&launch->lock);
    return block;
}

void race_block_begin(RaceBlock *block, uint64_t index, uint64_t cluster UNUSED) {
    order_reset(block);
    block->agent = block->launch->first + index;
    block->barrier = block->latest = block->launch->first_epoch;
    shared_begin(block);
    own_log_clear(&block->own_log);
    if (UNLIKELY(block->muted.used)) repeats_begin_block(block);
    if (UNLIKELY(block->queues || block->launch->info.uses_async_proxy)) async_begin(block);
}

// Other blocks of its cluster may still use its barriers, so what it knows is kept until it is used again.
void race_block_end(RaceBlock *block) {
    RaceLaunch *launch = block->launch;
    if (LIKELY(!launch || !launch->is_speculating)) return;
    Epoch latest = __atomic_load_n(&launch->latest_speculated, __ATOMIC_RELAXED);
    while (latest < block->latest && !__atomic_compare_exchange_n(&launch->latest_speculated, &latest, block->latest,
                                                                  true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

bool race_speculation_begin(RaceLaunch *launch) {
    launch->latest_speculated = launch->first_epoch;
    return launch->is_speculating =
               launch->first_epoch < LAST_EPOCH / 16 && ARRAY_RESERVE(&launch->rollbacks, launch->rollbacks.count + 1);
}

bool race_block_aborted(const RaceBlock *block) { return block->has_aborted; }

void race_speculation_end(RaceLaunch *launch, uint64_t first, bool stands) {
    launch->is_speculating = false;
    if (stands) return;
    launch->first_epoch = min_u64(launch->latest_speculated + 1, LAST_EPOCH);
    launch->rollbacks.items[launch->rollbacks.count++] = (Rollback){launch->first + first, launch->first_epoch};
}

void race_block_destroy(RaceBlock *block) {
    if (!block) return;
    RaceLaunch *launch = block->launch;
    if (launch) {
        report_repeats(block);
        order_reset(block);
        pthread_mutex_lock(&launch->lock);
        *(block->previous ? &block->previous->next : &launch->block_list) = block->next;
        if (block->next) block->next->previous = block->previous;
        pthread_mutex_unlock(&launch->lock);
    }
    for (RaceWarp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        free(warp->synced.parts);
        free(warp->gathered.parts);
        ARRAY_FREE(&warp->groups);
    }
    async_destroy(block);
    shared_destroy(block);
    own_log_free(&block->own_log);
    free(block->repeats);
    free(block->compact_ways);
    free(block->muted.sites);
    free(block);
}

// The compiler widened this read. Each stretch of the bytes that matter is a read of its own.
static NOINLINE void read_used_bytes(RaceBlock *block, const Access *access) {
    uint32_t offsets[WARP_SIZE];
    Access part = *access;
    part.used_bytes = 0;
    if (access->shape == SHAPE_CONSECUTIVE || access->shape == SHAPE_TWO_RUNS) {
        FOR_EACH_LANE (lane) offsets[lane] = access_offset(access, lane) - access->origin;
        part.offsets = offsets;
        part.shape = SHAPE_SCATTERED;
    }
    for (unsigned start = 0; start < access->size; start += part.size) {
        unsigned used = __builtin_ctzll(~((uint64_t)access->used_bytes >> start));
        for (part.size = access->size; part.size > 1 && (part.size > used || start % part.size);) part.size /= 2;
        part.origin = access->origin + start;
        if (used) race_access(block, &part);
    }
}

static NOINLINE void update(RaceBlock *block, const Access *access) {
    bool is_muted = repeats_mute(block, access);
    if (!is_muted && !access->allocation)
        shared_access(block, access);
    else if (!is_muted && (access->scope < SCOPE_DEVICE || !global_defer(block, access, CLASS_ATOMIC)))
        global_access(block, access);
    if (sync_release(block, access)) order_next_epoch(block, access->warp);
}

static NOINLINE void read_global(RaceBlock *block, const Access *access) {
    if (!global_defer(block, access, CLASS_READ)) global_access(block, access);
}

static NOINLINE void read_repeatedly(RaceBlock *block, const Access *first) {
    if (!first->allocation && shared_defer_repeated(block, first)) return;
    Access access = *first;
    access.repeat_count = 0;
    race_access(block, &access);
    for (const AccessRepeat *repeat = first->repeats; repeat < first->repeats + first->repeat_count; repeat++) {
        access.origin = first->origin + repeat->distance;
        access.site = repeat->site;
        race_access(block, &access);
    }
}

typedef struct UnitWalk {
    RaceBlock *block;
    Access unit;
} UnitWalk;

static bool read_units(void *context, uint64_t offset, uint64_t size) {
    UnitWalk *walk = context;
    for (walk->unit.origin = offset; walk->unit.origin < offset + size; walk->unit.origin += walk->unit.size)
        race_access(walk->block, &walk->unit);
    return true;
}

// With no completion, its lane makes the accesses, there and then.
static NOINLINE void access_box(RaceBlock *block, const Access *access) {
    if (access->completion) {
        async_issue_box(block, access);
        return;
    }
    ASSERT(access->kind != ACCESS_WRITE);
    UnitWalk walk = {block, *access};
    walk.unit.shape = SHAPE_UNIFORM;
    box_each_range(access->box, access->origin, EVERY_BYTE, read_units, &walk);
}

void race_access(RaceBlock *block, const Access *access) {
    if (UNLIKELY(!access->mask)) return;
    if (access->repeat_count)
        read_repeatedly(block, access);
    else if (UNLIKELY(access->shape == SHAPE_BOX))
        access_box(block, access);
    else if (access->kind == ACCESS_ATOMIC)
        update(block, access);
    else if (repeats_mute(block, access))
        return;
    else if (UNLIKELY(access->used_bytes))
        read_used_bytes(block, access);
    else if (access->allocation)
        read_global(block, access);
    else if (!shared_defer_read(block, access))
        shared_access(block, access);
}

static ALWAYS_INLINE void write_alike(RaceBlock *block, const Access *access) {
    if (access->allocation)
        global_access(block, access);
    else
        shared_access(block, access);
}

static LaneMask lanes_storing_zero(const Access *access, LaneMask lanes) {
    static const uint8_t zeros[32];
    FOR_EACH_BIT (lane, lanes)
        if (memcmp(access->values + (size_t)lane * access->size, zeros, access->size) != 0) lanes &= ~(1u << lane);
    return lanes;
}

// The lanes that change nothing are a store of their own.
static NOINLINE void write_apart(RaceBlock *block, const Access *access, LaneMask silent) {
    bool may_compact = global_may_compact(block, access);
    if (may_compact && !access->overwrites) quirk_note(QUIRK_COMPACTION_STORE, access->site);
    if (!block->launch->knows_definedness && !may_compact) silent &= ~lanes_storing_zero(access, silent);
    if (access->shape == SHAPE_UNIFORM && silent != access->mask) silent = 0;
    Access part = *access;
    part.compares = true;
    if ((part.mask = silent)) write_alike(block, &part);
    part.compares = false;
    if ((part.mask = access->mask & ~silent)) write_alike(block, &part);
}

static ALWAYS_INLINE void write_now(RaceBlock *block, const Access *access) {
    if (repeats_mute(block, access)) {
        access_store(access, access->mask);
        return;
    }
    if (access->compares ? block->launch->knows_definedness
                         : !access->overwrites && !global_may_compact(block, access)) {
        write_alike(block, access);
        return;
    }
    LaneMask silent = access->compares ? access->mask : access_silent_lanes(access);
    if (LIKELY(!silent))
        write_alike(block, access);
    else
        write_apart(block, access, silent);
}

// A release must be in its SyncVar before anyone can read the value, and the allocation must know the launch by then.
static NOINLINE void write_strongly(RaceBlock *block, const Access *access) {
    if (access->allocation) global_prepare(block, access);
    bool releases = sync_release(block, access);
    write_now(block, access);
    if (releases) order_next_epoch(block, access->warp);
}

static NOINLINE void write_asynchronously(RaceBlock *block, const Access *access) {
    write_now(block, access);
    if (!access->allocation) async_issue_lanes(block, access);
}

void race_write(RaceBlock *block, const Access *access) {
    ASSERT(access->kind == ACCESS_WRITE && access->shape != SHAPE_BOX);
    if (UNLIKELY(!access->mask)) return;
    if (UNLIKELY(block->queues) && access->allocation) async_judge_sources(block, access);
    if (UNLIKELY(access->completion))
        write_asynchronously(block, access);
    else if (LIKELY(access->order == ORDER_WEAK))
        write_now(block, access);
    else
        write_strongly(block, access);
}
