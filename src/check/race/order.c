#include "check/race/order.h"

#include "check/race/shared.h"
#include "check/race/streams.h"
#include "check/sync.h"

#include <string.h>

typedef struct BarrierClocks {
    ClockSet arriving, complete;
    VectorClock *arriving_own; // apart from `known`, to keep its chain
    WordFilter observed;
    Epoch phase; // of an mbarrier: how many have ended
    WeakArrivalSite weak_arrival;
} BarrierClocks;

// Clocks that are the same at both levels stay one object, which is how a release knows to store only once.
static void join_by_level(VectorClock *into[LEVEL_COUNT], VectorClock *const other[LEVEL_COUNT]) {
    if (!other[LEVEL_BLOCK] && !other[LEVEL_DEVICE]) return;
    bool are_twins = into[LEVEL_BLOCK] == into[LEVEL_DEVICE] && other[LEVEL_BLOCK] == other[LEVEL_DEVICE];
    vclock_join(&into[LEVEL_BLOCK], other[LEVEL_BLOCK]);
    if (!are_twins) {
        vclock_join(&into[LEVEL_DEVICE], other[LEVEL_DEVICE]);
    } else if (into[LEVEL_DEVICE] != into[LEVEL_BLOCK]) {
        vclock_unref(into[LEVEL_DEVICE]);
        into[LEVEL_DEVICE] = vclock_ref(into[LEVEL_BLOCK]);
    }
}

static void clocks_join(ClockSet *clocks, const ClockSet *other) {
    vclock_join(&clocks->known, other->known);
    if (UNLIKELY(other->unreleased)) vclock_join(&clocks->unreleased, other->unreleased);
    join_by_level(clocks->fence_acquire, other->fence_acquire);
    join_by_level(clocks->fence_release, other->fence_release);
    join_by_level(clocks->fence_release_own, other->fence_release_own);
}

void clocks_fence_release(ClockSet *clocks, VectorClock *own, SyncLevel level) {
    join_by_level(clocks->fence_release,
                  (VectorClock *[]){clocks->known, level == LEVEL_DEVICE ? clocks->known : NULL});
    join_by_level(clocks->fence_release_own, (VectorClock *[]){own, level == LEVEL_DEVICE ? own : NULL});
}

void clocks_clear(ClockSet *clocks) {
    for (size_t i = 0; i < COUNT_OF(clocks->all); i++)
        if (clocks->all[i]) vclock_unref(clocks->all[i]);
    *clocks = (ClockSet){0};
}

static ClockSet clocks_of_groups(const RaceWarp *warp, LaneMask lanes) {
    ClockSet clocks = {0};
    ARRAY_EACH (group, &warp->groups)
        if (group->lanes & lanes) clocks_join(&clocks, &group->clocks);
    return clocks;
}

ClockSet order_clocks_of(const RaceBlock *block, unsigned warp, LaneMask lanes) {
    ClockSet clocks = clocks_of_groups(&block->warps[warp], lanes);
    clocks_join(&clocks, &block->clocks);
    return clocks;
}

static void merge_equal_groups(RaceWarp *warp) {
    ClockGroup *groups = warp->groups.items;
    for (size_t i = warp->groups.count; i-- > 1;)
        for (size_t j = 0; j < i; j++) {
            if (memcmp(groups[i].clocks.all, groups[j].clocks.all, sizeof(ClockSet)) != 0) continue;
            groups[j].lanes |= groups[i].lanes;
            clocks_clear(&groups[i].clocks);
            groups[i] = groups[--warp->groups.count];
            break;
        }
}

static inline bool groups_are_disjoint(const RaceWarp *warp) {
    LaneMask taken = 0;
    ARRAY_EACH (group, &warp->groups) {
        if (!group->lanes || group->lanes & taken) return false;
        taken |= group->lanes;
    }
    return true;
}

void order_join(RaceBlock *block, unsigned warp_index, LaneMask lanes, const ClockSet *news) {
    RaceWarp *warp = &block->warps[warp_index];
    size_t count = warp->groups.count;
    if (!ARRAY_RESERVE(&warp->groups, 2 * count + 1)) {
        clocks_join(&block->clocks, news);
        return;
    }
    block->grouped_warps |= 1u << warp_index;
    for (size_t i = 0; i < count; i++) {
        ClockGroup *group = &warp->groups.items[i];
        LaneMask joining = group->lanes & lanes;
        if (!joining) continue;
        lanes &= ~joining;
        if (joining != group->lanes) {
            ClockGroup *rest = &warp->groups.items[warp->groups.count++];
            *rest = (ClockGroup){group->lanes & ~joining};
            clocks_join(&rest->clocks, &group->clocks);
            group->lanes = joining;
        }
        clocks_join(&group->clocks, news);
    }
    if (lanes) {
        ClockGroup *group = &warp->groups.items[warp->groups.count++];
        *group = (ClockGroup){lanes};
        clocks_join(&group->clocks, news);
    }
    merge_equal_groups(warp);
    ASSERT(groups_are_disjoint(warp));
}

// Takes lanes out of their groups, before they are given clocks that hold what they knew.
static void ungroup(RaceWarp *warp, LaneMask lanes) {
    for (size_t i = warp->groups.count; i--;) {
        ClockGroup *group = &warp->groups.items[i];
        if (group->lanes &= ~lanes) continue;
        clocks_clear(&group->clocks);
        *group = warp->groups.items[--warp->groups.count];
    }
}

static Epoch epoch_after(RaceBlock *block, Epoch epoch) {
    if (UNLIKELY(epoch >= LAST_EPOCH)) {
        RaceLaunch *launch = block->launch;
        if (first_time(&launch->has_listed_epochs))
            finding_unchecked("races in %s after a block has synchronised %d times", launch->info.kernel, LAST_EPOCH);
        return block->latest = LAST_EPOCH + 1;
    }
    if (epoch >= block->latest) block->latest = epoch + 1;
    return epoch + 1;
}

static Epoch end_epoch(RaceBlock *block, unsigned warp) {
    ASSERT(block->warps[warp].for_writes <= warp_epoch(block, warp) && warp_epoch(block, warp) <= block->latest);
    if (!block->warps[warp].has_acted) return warp_epoch(block, warp);
    block->warps[warp].has_acted = false;
    return block->warps[warp].now = epoch_after(block, warp_epoch(block, warp));
}

Epoch order_next_epoch(RaceBlock *block, unsigned warp) {
    return block->warps[warp].for_writes = end_epoch(block, warp);
}

// How far these lanes, between them, have met each lane of their warp.
static void join_syncs(const WarpSyncs *syncs, LaneMask lanes, Epoch pooled[WARP_SIZE]) {
    memset(pooled, 0, WARP_SIZE * sizeof(Epoch));
    FOR_EACH_BIT (member, lanes) {
        const Epoch *met = syncs->parts[member];
        FOR_EACH_LANE (lane) pooled[lane] = met[lane] > pooled[lane] ? met[lane] : pooled[lane];
    }
}

VectorClock *order_own_clock(const RaceBlock *block, unsigned warp_index, LaneMask lanes) {
    const RaceWarp *warp = &block->warps[warp_index];
    LaneEpoch progress[2 + WARP_SIZE];
    size_t count = 0;
    progress[count++] = (LaneEpoch){warp_epoch(block, warp_index) + warp->has_acted, lanes, warp_index};
    progress[count++] = (LaneEpoch){warp->synced.whole, ALL_LANES, warp_index};
    if (warp->synced.has_parts) {
        Epoch pooled[WARP_SIZE];
        join_syncs(&warp->synced, lanes, pooled);
        FOR_EACH_BIT (lane, ~lanes) progress[count++] = (LaneEpoch){pooled[lane], 1u << lane, warp_index};
    }
    return vclock_of_block(block->agent, block->barrier, progress, count);
}

static NOINLINE bool sync_in_part(WarpSyncs *syncs, LaneMask lanes, Epoch epoch) {
    enum { ROWS = WARP_SIZE + 1 };
    if (!syncs->parts && !(syncs->parts = malloc(ROWS * sizeof *syncs->parts))) return false;
    if (!syncs->has_parts) memset(syncs->parts, 0, ROWS * sizeof *syncs->parts);
    syncs->has_parts = true;
    // One more row has the lanes that each last met. Those with the same have the same row.
    LaneMask *company = syncs->parts[WARP_SIZE], distinct = lanes & -lanes;
    unsigned first = __builtin_ctz(lanes);
    FOR_EACH_BIT (member, lanes) distinct |= (LaneMask)(company[member] != company[first]) << member;
    bool is_one_row = !(distinct & (distinct - 1));
    // Lanes often meet several times over with nothing done between.
    if (is_one_row && company[first] == lanes && syncs->parts[first][first] == epoch) return true;
    Epoch pooled[WARP_SIZE];
    if (is_one_row)
        memcpy(pooled, syncs->parts[first], sizeof pooled);
    else
        join_syncs(syncs, distinct, pooled);
    FOR_EACH_BIT (member, lanes) company[member] = lanes;
    FOR_EACH_BIT (member, lanes) pooled[member] = epoch;
    FOR_EACH_BIT (member, lanes) memcpy(syncs->parts[member], pooled, sizeof pooled);
    return true;
}

static ALWAYS_INLINE void sync_lanes(const RaceBlock *block, unsigned warp, WarpSyncs *syncs, LaneMask lanes,
                                     Epoch epoch) {
    if (epoch <= syncs->whole) return;
    unsigned present = block->launch->threads - warp * WARP_SIZE;
    LaneMask absent = present < WARP_SIZE ? ALL_LANES << present : 0;
    if ((lanes | absent) == ALL_LANES || !sync_in_part(syncs, lanes, epoch)) syncs->whole = epoch;
}

// The lanes that this one has met since that epoch.
static LaneMask synced_since(const WarpSyncs *syncs, unsigned lane, Epoch epoch) {
    if (epoch < syncs->whole) return ALL_LANES;
    LaneMask lanes = 1u << lane;
    if (syncs->has_parts)
        FOR_EACH_LANE (other) lanes |= (LaneMask)(epoch < syncs->parts[lane][other]) << other;
    return lanes;
}

// Gatherings leave most epochs to what orders memory. After their share, the reads of a whole epoch count as gathered.
void race_warp_gather(RaceBlock *block, unsigned warp, LaneMask lanes) {
    Epoch now = warp_epoch(block, warp);
    sync_lanes(block, warp, &block->warps[warp].gathered, lanes,
               now < LAST_EPOCH / 16 ? end_epoch(block, warp) : now + 1);
}

LaneMask order_gathered_lanes(const RaceBlock *block, unsigned lane, AccessRecord read) {
    return synced_since(&block->warps[record_warp(read)].gathered, lane, record_epoch(read));
}

void race_warp_sync(RaceBlock *block, unsigned warp_index, LaneMask lanes) {
    RaceWarp *warp = &block->warps[warp_index];
    sync_lanes(block, warp_index, &warp->synced, lanes, order_next_epoch(block, warp_index));

    if (!warp->groups.count || !(lanes & ~warp->groups.items[0].lanes)) return;
    ClockSet pooled = clocks_of_groups(warp, lanes);
    ungroup(warp, lanes);
    order_join(block, warp_index, lanes, &pooled);
    clocks_clear(&pooled);
}

void race_block_sync(RaceBlock *block) {
    block->barrier = epoch_after(block, block->latest);
    block->observed_before_barrier = block->observed;
    FOR_EACH_BIT (warp, block->grouped_warps) {
        ARRAY_EACH (group, &block->warps[warp].groups) clocks_join(&block->clocks, &group->clocks);
        ungroup(&block->warps[warp], ALL_LANES);
    }
    block->grouped_warps = 0;
    shared_after_barrier(block);
}

void race_fence(RaceBlock *block, unsigned warp, LaneMask lanes, Order order, Scope scope) {
    SyncLevel level = order_level(block, scope);
    block->warps[warp].has_fenced = true;
    if (scope == SCOPE_SYSTEM && order != ORDER_ACQUIRE) streams_note_for_host(block->launch, HOST_FENCED);
    VectorClock *own = order == ORDER_ACQUIRE ? NULL : order_own_clock(block, warp, lanes);
    order_next_epoch(block, warp);
    // Lanes with different clocks fence apart, so that none learns from another.
    while (lanes) {
        LaneMask alike = order_lanes_alike(block, warp, lanes);
        lanes &= ~alike;
        ClockSet clocks = order_clocks_of(block, warp, alike);
        for (SyncLevel within = LEVEL_BLOCK; order != ORDER_RELEASE && within <= level; within++)
            vclock_join(&clocks.known, clocks.fence_acquire[within]);
        if (own) clocks_fence_release(&clocks, own, level);
        ungroup(&block->warps[warp], alike);
        order_join(block, warp, alike, &clocks);
        clocks_clear(&clocks);
    }
    vclock_unref(own);
}

// A barrier that could not be made lets its arrivals through at once.
static BarrierClocks *barrier_at(RaceBlock *owner, uint32_t number) {
    BarrierClocks *barrier = map_get(&owner->barriers, number);
    if (barrier) return barrier;
    barrier = calloc(1, sizeof *barrier);
    if (barrier && map_put(&owner->barriers, number, barrier)) return barrier;
    free(barrier);
    vclock_join(&owner->clocks.known, vclock_top());
    return NULL;
}

// What the lanes have done themselves goes into `done`.
static void arrive(RaceBlock *block, unsigned warp, LaneMask lanes, BarrierClocks *barrier, VectorClock **done) {
    barrier->observed |= block->observed;
    clocks_join(&barrier->arriving, &block->clocks);
    ARRAY_EACH (group, &block->warps[warp].groups)
        if (group->lanes & lanes) clocks_join(&barrier->arriving, &group->clocks);
    VectorClock *own = order_own_clock(block, warp, lanes);
    order_next_epoch(block, warp);
    vclock_join(done, own);
    vclock_unref(own);
}

void race_barrier_arrive(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t number) {
    BarrierClocks *barrier = barrier_at(owner, number);
    if (barrier) arrive(block, warp, lanes, barrier, &barrier->arriving_own);
}

void race_barrier_arrive_weakly(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t number,
                                WeakArrival arrival) {
    BarrierClocks *barrier = barrier_at(owner, number);
    if (!barrier) return;
    arrive(block, warp, lanes, barrier, &barrier->arriving.unreleased);
    ClockSet clocks = order_clocks_of(block, warp, lanes);
    vclock_join(&barrier->arriving_own, clocks.fence_release_own[order_level(block, arrival.reach)]);
    clocks_clear(&clocks);
    barrier->weak_arrival = (WeakArrivalSite){arrival.site, arrival.is_relaxed};
}

Epoch order_barrier_phase(RaceBlock *owner, uint32_t number) {
    BarrierClocks *barrier = barrier_at(owner, number);
    return barrier ? barrier->phase : 0;
}

void order_barrier_join(RaceBlock *owner, uint32_t number, VectorClock *clock) {
    BarrierClocks *barrier = barrier_at(owner, number);
    if (barrier) vclock_join(&barrier->arriving_own, clock);
}

void race_phase_complete(RaceBlock *owner, uint32_t number) {
    BarrierClocks *barrier = barrier_at(owner, number);
    if (!barrier) return;
    VectorClock *ended = vclock_of_block(async_agent(owner, COMPLETION_BARRIER, number), ++barrier->phase, NULL, 0);
    vclock_join(&barrier->arriving_own, ended);
    vclock_unref(ended);
    race_barrier_complete(owner, number);
}

// Lanes tell one another by shuffles, and warps by flags in shared memory with no fences, which no clock shows.
bool race_knows_phase(const RaceBlock *block, unsigned warp, RaceBlock *owner, uint32_t number, bool earlier) {
    const BarrierClocks *barrier = barrier_at(owner, number);
    if (!barrier || barrier->phase <= earlier ||
        (block->warps[warp].observed | block->observed_before_barrier) & SOME_SHARED_WORD)
        return true;
    for (LaneMask rest = ALL_LANES; rest; rest &= ~order_lanes_alike(block, warp, rest))
        if (order_clock_lanes(block, warp, __builtin_ctz(rest), async_agent(owner, COMPLETION_BARRIER, number), 0,
                              barrier->phase - 1 - earlier))
            return true;
    return false;
}

void race_barrier_complete(RaceBlock *owner, uint32_t number) {
    BarrierClocks *barrier = barrier_at(owner, number);
    if (!barrier) return;
    clocks_join(&barrier->complete, &barrier->arriving);
    vclock_join(&barrier->complete.known, barrier->arriving_own);
    clocks_clear(&barrier->arriving);
    vclock_unref(barrier->arriving_own);
    barrier->arriving_own = NULL;
}

void race_barrier_wait(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t number) {
    const BarrierClocks *barrier = barrier_at(owner, number);
    order_note_observed(block, warp, barrier ? barrier->observed : UINT64_MAX);
    order_join(block, warp, lanes, barrier ? &barrier->complete : &owner->clocks);
    if (LIKELY(!barrier || !barrier->weak_arrival.site)) return;
    block->weak_arrival = barrier->weak_arrival;
    block->has_waited_weakly = true;
}

void race_barrier_wait_weakly(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t number) {
    const BarrierClocks *barrier = barrier_at(owner, number);
    if (!barrier) return;
    ClockSet news = {.fence_acquire[LEVEL_BLOCK] = vclock_ref(barrier->complete.known),
                     .unreleased = vclock_ref(barrier->complete.known)};
    vclock_join(&news.unreleased, barrier->complete.unreleased);
    order_note_observed(block, warp, barrier->observed);
    order_join(block, warp, lanes, &news);
    clocks_clear(&news);
    block->has_waited_weakly = true;
}

static const ClockSet *group_clocks(const RaceWarp *warp, unsigned lane) {
    static const ClockSet empty;
    ARRAY_EACH (group, &warp->groups)
        if (group->lanes >> lane & 1) return &group->clocks;
    return &empty;
}

static LaneMask lanes_in(const VectorClock *clock, AccessRecord old) {
    return clock ? vclock_lanes(clock, record_agent(old), record_warp(old), record_epoch(old)) : 0;
}

LaneMask order_clock_lanes(const RaceBlock *block, unsigned warp, unsigned lane, AgentId agent, unsigned other_warp,
                           Epoch epoch) {
    const ClockSet *sets[] = {&block->clocks, group_clocks(&block->warps[warp], lane)};
    LaneMask lanes = 0;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        lanes |= vclock_lanes(sets[i]->known, agent, other_warp, epoch);
        if (UNLIKELY(sets[i]->unreleased)) lanes |= vclock_lanes(sets[i]->unreleased, agent, other_warp, epoch);
    }
    return lanes;
}

LaneMask order_known_lanes(const RaceBlock *block, unsigned warp, unsigned lane, AccessRecord old) {
    return order_visible_lanes(block, warp, lane, old) | lanes_in(block->clocks.unreleased, old) |
           lanes_in(group_clocks(&block->warps[warp], lane)->unreleased, old);
}

LaneMask order_visible_lanes(const RaceBlock *block, unsigned warp_index, unsigned lane, AccessRecord old) {
    const RaceWarp *warp = &block->warps[warp_index];
    LaneMask lanes = lanes_in(block->clocks.known, old) | lanes_in(group_clocks(warp, lane)->known, old);
    if (record_agent(old) != block->agent) return lanes;
    Epoch epoch = record_epoch(old);
    if (epoch < block->barrier) return ALL_LANES;
    if (record_warp(old) != warp_index) return lanes;
    return lanes | synced_since(&warp->synced, lane, epoch);
}

LaneMask order_acquirable_lanes(const RaceBlock *block, unsigned warp, unsigned lane, AccessRecord old) {
    const ClockSet *clocks = group_clocks(&block->warps[warp], lane);
    LaneMask lanes = 0;
    for (SyncLevel level = LEVEL_BLOCK; level < LEVEL_COUNT; level++)
        lanes |= lanes_in(block->clocks.fence_acquire[level], old) | lanes_in(clocks->fence_acquire[level], old);
    return lanes;
}

bool order_knows_agent(const RaceBlock *block, unsigned warp, unsigned lane, AgentId other) {
    const ClockSet *sets[] = {&block->clocks, group_clocks(&block->warps[warp], lane)};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (vclock_has_agent(sets[i]->known, other) || vclock_has_agent(sets[i]->fence_acquire[LEVEL_DEVICE], other))
            return true;
    return false;
}

void order_reset(RaceBlock *block) {
    FOR_EACH_BIT (warp, block->grouped_warps) ungroup(&block->warps[warp], ALL_LANES);
    if (block->latest || block->observed || block->grouped_warps || block->barriers.count)
        for (RaceWarp *warp = block->warps; warp < block->warps + block->launch->warps; warp++)
            *warp = (RaceWarp){
                .synced.parts = warp->synced.parts, .gathered.parts = warp->gathered.parts, .groups = warp->groups};
    block->barrier = block->latest = block->grouped_warps = 0;
    block->observed = block->observed_before_barrier = block->released_to_device = 0;
    block->has_polled = block->has_signalled = block->has_triggered = block->has_waited_weakly = false;
    block->weak_arrival = (WeakArrivalSite){0};
    clocks_clear(&block->clocks);
    if (block->sync_vars.count) sync_vars_free(&block->sync_vars);
    if (!block->barriers.count) return;
    size_t cursor = 0;
    for (BarrierClocks *barrier; (barrier = map_next(&block->barriers, &cursor));) {
        clocks_clear(&barrier->arriving);
        clocks_clear(&barrier->complete);
        vclock_unref(barrier->arriving_own);
        free(barrier);
    }
    map_free(&block->barriers);
}
