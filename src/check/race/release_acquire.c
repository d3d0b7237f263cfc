// Releases and acquires. Each word that a release was written to has a SyncVar, which only grows: a read has its value
// a moment before it looks there, so emptying one could take away an order that the reader had earned.
#include "check/race/early_launch.h"
#include "check/race/order.h"
#include "check/race/streams.h"
#include "check/sync.h"

typedef struct SyncVar {
    VectorClock *released;
    uint64_t chain;
    WordFilter observed; // by the blocks that released
} SyncVar;

enum { WORD = 4, MAX_SYNC_VARS = 1 << 16 /* in one map */, MAX_FILTERED_LANES = 4, SIGNAL_PLACES = 256 };

static uint64_t first_word(const Access *access, unsigned lane) {
    return ((access->allocation ? access->allocation->address : 0) + access_offset(access, lane)) / WORD;
}

static unsigned word_count(const Access *access) { return (access->size + WORD - 1) / WORD; }

static WordFilter filter_of_word(uint64_t word) { return (WordFilter)1 << (word * 0x9e3779b97f4a7c15u >> 58) % 63; }

static WordFilter filter_of(const Access *access, unsigned lane) {
    WordFilter filter = 0;
    uint64_t word = first_word(access, lane);
    for (unsigned i = 0; i < word_count(access); i++) filter |= filter_of_word(word + i);
    return filter;
}

// The lanes that are where the first of `lanes` is.
static LaneMask lanes_together(const Access *access, LaneMask lanes) {
    if (access->shape == SHAPE_UNIFORM) return lanes;
    if (access->shape == SHAPE_CONSECUTIVE) return lanes & -lanes;
    uint64_t first = access_offset(access, __builtin_ctz(lanes));
    LaneMask together = 0;
    FOR_EACH_BIT (lane, lanes) together |= (LaneMask)(access_offset(access, lane) == first) << lane;
    return together;
}

static SyncLevel access_level(const RaceBlock *block, const Access *access) {
    return access->order == ORDER_VOLATILE ? LEVEL_DEVICE : order_level(block, access->scope);
}

static SyncVarStripe *stripe_of(RaceLaunch *launch, uint64_t word) {
    return &launch->stripes[hash_mix(0, word) % SYNC_VAR_STRIPES];
}

static void release_into(const RaceBlock *block, Map *sync_vars, uint64_t word, VectorClock *known, VectorClock *own) {
    SyncVar *var = map_get(sync_vars, word);
    if (!var) {
        var = sync_vars->count < MAX_SYNC_VARS ? calloc(1, sizeof *var) : NULL;
        if (!var || !map_put(sync_vars, word, var)) {
            free(var);
            __atomic_store_n(&block->launch->has_overflowed, true, __ATOMIC_SEQ_CST);
            return;
        }
    }
    var->observed |= block->observed;
    vclock_join(&var->released, known);
    vclock_join(&var->released, own);
    vclock_chain(var->released, &var->chain);
}

static void release_clocks(RaceBlock *block, const Access *access, uint64_t word, const ClockSet *clocks) {
    RaceLaunch *launch = block->launch;
    bool goes_far =
        access->allocation && clocks->fence_release_own[LEVEL_DEVICE] && access_level(block, access) == LEVEL_DEVICE;
    if (!goes_far || clocks->fence_release_own[LEVEL_BLOCK] != clocks->fence_release_own[LEVEL_DEVICE] ||
        clocks->fence_release[LEVEL_BLOCK] != clocks->fence_release[LEVEL_DEVICE]) {
        Map *near = &(access->allocation ? block : access->owner)->sync_vars;
        release_into(block, near, word, clocks->fence_release[LEVEL_BLOCK], clocks->fence_release_own[LEVEL_BLOCK]);
        if (access->allocation) first_time(&launch->has_released_to_block);
    }
    if (!goes_far) return;
    block->released_to_device |= filter_of_word(word);
    if (!__atomic_load_n(&launch->has_released_to_device, __ATOMIC_RELAXED))
        __atomic_store_n(&launch->has_released_to_device, true, __ATOMIC_SEQ_CST);
    streams_note_release(access->allocation, launch);
    SyncVarStripe *stripe = stripe_of(launch, word);
    pthread_mutex_lock(&stripe->lock);
    release_into(block, &stripe->sync_vars, word, clocks->fence_release[LEVEL_DEVICE],
                 clocks->fence_release_own[LEVEL_DEVICE]);
    pthread_mutex_unlock(&stripe->lock);
}

// Blocks share the places of the table, and the highest agent and epoch stay.
static void note_signal(RaceBlock *block, unsigned warp) {
    block->has_signalled = true;
    uint64_t *signals = __atomic_load_n(&block->launch->signals, __ATOMIC_ACQUIRE);
    if (!signals) {
        uint64_t *fresh = calloc(SIGNAL_PLACES, sizeof *fresh);
        if (!fresh) return;
        if (__atomic_compare_exchange_n(&block->launch->signals, &signals, fresh, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
            signals = fresh;
        else
            free(fresh);
    }
    raise_to(&signals[block->agent % SIGNAL_PLACES],
             block->agent << EPOCH_BITS | min_u64(warp_epoch(block, warp), LAST_EPOCH));
}

bool sync_may_follow_read(const RaceBlock *block, AccessRecord read) {
    const uint64_t *signals = __atomic_load_n(&block->launch->signals, __ATOMIC_ACQUIRE);
    AgentId reader = record_agent(read);
    return block->has_polled && signals && reader != block->agent &&
           __atomic_load_n(&signals[reader % SIGNAL_PLACES], __ATOMIC_ACQUIRE) >=
               (reader << EPOCH_BITS | record_epoch(read));
}

bool sync_release(RaceBlock *block, const Access *access) {
    if (access->kind == ACCESS_WRITE && access->allocation) note_signal(block, access->warp);
    if (access->allocation && allocation_on_host(access->allocation))
        streams_note_for_host(block->launch, HOST_FLAGGED);
    bool releases = access->order == ORDER_RELEASE || access->order == ORDER_ACQ_REL;
    if (!releases && !block->clocks.fence_release_own[LEVEL_BLOCK] && !block->warps[access->warp].groups.count)
        return false;
    block->warps[access->warp].has_acted |= releases;
    if (releases && access->scope == SCOPE_SYSTEM) streams_note_for_host(block->launch, HOST_FENCED);
    if (__atomic_load_n(&block->launch->has_overflowed, __ATOMIC_RELAXED)) return false;
    for (LaneMask rest = access->mask, lanes; rest; rest &= ~lanes) {
        lanes = lanes_together(access, rest);
        ClockSet clocks = order_clocks_of(block, access->warp, lanes);
        VectorClock *own = releases ? order_own_clock(block, access->warp, lanes) : NULL;
        if (own) clocks_fence_release(&clocks, own, access_level(block, access));
        for (unsigned i = 0; clocks.fence_release_own[LEVEL_BLOCK] && i < word_count(access); i++)
            release_clocks(block, access, first_word(access, __builtin_ctz(lanes)) + i, &clocks);
        vclock_unref(own);
        clocks_clear(&clocks);
    }
    return releases;
}

static void acquire_from(RaceBlock *block, unsigned warp, const Map *sync_vars, uint64_t word, VectorClock **into) {
    const SyncVar *var = map_get(sync_vars, word);
    if (!var) return;
    vclock_join(into, var->released);
    order_note_observed(block, warp, var->observed);
}

static void note_observed(RaceBlock *block, const Access *access) {
    LaneMask lanes = access->shape == SHAPE_UNIFORM ? access->mask & -access->mask : access->mask;
    WordFilter filter = 0;
    unsigned count = 0;
    FOR_EACH_BIT (lane, lanes) {
        filter |= ++count > MAX_FILTERED_LANES ? ~SOME_SHARED_WORD : filter_of(access, lane);
        if (filter == ~SOME_SHARED_WORD) break;
    }
    order_note_observed(block, access->warp, filter | (access->allocation ? 0 : SOME_SHARED_WORD));
}

void race_observe(RaceBlock *block, const Access *access) {
    RaceLaunch *launch = block->launch;
    note_observed(block, access);
    // Once a thread has waited for its prerequisites, what they wrote is no signal.
    if (access->allocation &&
        !(launch->early.prerequisites.count && early_has_waited(block, access->warp, access->mask)))
        streams_note_observation(access);
    if (launch->volatiles && access->order != ORDER_VOLATILE) race_note_poll(block, access);
    block->warps[access->warp].has_locked |= access->kind == ACCESS_ATOMIC && access->compares;
    block->has_polled |= access->allocation && access->kind == ACCESS_READ;
    const Map *near = &(access->allocation ? block : access->owner)->sync_vars;
    bool looks_far = access->allocation && (access_level(block, access) == LEVEL_DEVICE || block->released_to_device) &&
                     __atomic_load_n(&launch->has_released_to_device, __ATOMIC_ACQUIRE);
    bool overflowed = __atomic_load_n(&launch->has_overflowed, __ATOMIC_ACQUIRE);
    if (!near->count && !looks_far && !overflowed) return;

    for (LaneMask rest = access->mask, lanes; rest; rest &= ~lanes) {
        lanes = overflowed ? rest : lanes_together(access, rest);
        ClockSet news = {.fence_acquire[LEVEL_BLOCK] = overflowed ? vclock_top() : NULL};
        for (unsigned i = 0; !overflowed && i < word_count(access); i++) {
            uint64_t word = first_word(access, __builtin_ctz(lanes)) + i;
            acquire_from(block, access->warp, near, word, &news.fence_acquire[LEVEL_BLOCK]);
            // What the block itself posted far must reach its own threads at any scope.
            bool has_released = block->released_to_device & filter_of_word(word);
            if (!looks_far || (!has_released && access_level(block, access) != LEVEL_DEVICE)) continue;
            SyncVarStripe *stripe = stripe_of(launch, word);
            pthread_mutex_lock(&stripe->lock);
            acquire_from(block, access->warp, &stripe->sync_vars, word, &news.fence_acquire[LEVEL_DEVICE]);
            pthread_mutex_unlock(&stripe->lock);
            if (has_released) vclock_join(&news.fence_acquire[LEVEL_BLOCK], news.fence_acquire[LEVEL_DEVICE]);
        }
        if (!news.fence_acquire[LEVEL_BLOCK] && !news.fence_acquire[LEVEL_DEVICE]) continue;
        if (access->order == ORDER_ACQUIRE || access->order == ORDER_ACQ_REL || overflowed) {
            ClockSet acquired = {0};
            for (SyncLevel level = LEVEL_COUNT; level--;) vclock_join(&acquired.known, news.fence_acquire[level]);
            clocks_clear(&news);
            news = acquired;
        }
        order_join(block, access->warp, lanes, &news);
        clocks_clear(&news);
    }
}

bool sync_may_have_observed(const RaceBlock *block, const Access *access, unsigned lane) {
    return (block->warps[access->warp].observed | block->observed_before_barrier) & filter_of(access, lane) ||
           __atomic_load_n(&block->launch->has_overflowed, __ATOMIC_RELAXED);
}

void sync_vars_free(Map *sync_vars) {
    size_t cursor = 0;
    for (SyncVar *var; (var = map_next(sync_vars, &cursor));) {
        vclock_unref(var->released);
        free(var);
    }
    map_free(sync_vars);
}
