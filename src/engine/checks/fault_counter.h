// One Block's counts for one group of faults, so that a fault that repeats takes no lock and no loop over its lanes.
//
// A counter serves every block that runs in its Block. It belongs to its group, and enters the group's counts whenever
// its worker takes the lock, and between runs.
#pragma once

#include "engine/state/hooks.h"
#include "engine/state/warp.h"

// Addresses at which an op is known to go wrong, all in one way.
typedef struct BadRange {
    uint64_t low, size;
    uint32_t misaligning;         // unless it is 0, only those with one of these bits
    const Allocation *allocation; // what allocation_at gave there, with its serial; the range is void if that changes
    uint64_t serial;
} BadRange;

// The range of an op's latest bad access at one site.
typedef struct KnownRange {
    BadRange range;
    struct FaultCounter *counter;
    uint64_t place;          // of its start, as counter_place_of has it
    struct KnownRange *next; // among those that a counter owns
} KnownRange;

typedef struct FaultCounter {
    struct FaultCounter *next; // of its group
    struct FaultCounter *line; // for bad accesses: the counter of the group's line
    FaultGroup *group;
    uint64_t key;   // of a finding
    uint64_t block; // 1 + the index of the one that `lanes` is of
    uint64_t first; // 1 + the earliest thread that the group has been told of, as counter_thread has it
    uint64_t total; // of occurrences
    // These are yet to enter the group.
    ThreadSet pending;
    uint64_t lowest, highest; // as counter_place_of has them

    KnownRange *ranges;
    FindingKind error; // the kind of its finding, if that is an error; else KIND_COUNT
    bool is_bad_read;
    LaneMask lanes[MAX_WARPS], ever[MAX_WARPS]; // the latter over all its blocks
} FaultCounter;

// The block's counter for the group, made if need be; NULL when memory runs out.
FaultCounter *counter_of_locked(Block *block, FaultGroup *group);
void counter_begin_block(FaultCounter *counter, Block *block);
// Whether the lowest of the lanes comes before all threads of the group.
bool counter_is_first_locked(const FaultCounter *counter, const Warp *warp, LaneMask lanes);
// Counts the lanes, and enters the counter in its group.
void counter_add_locked(FaultCounter *counter, Warp *warp, LaneMask lanes);
void counter_enter_locked(FaultCounter *counter, const LaunchShape *shape);
// No worker may be running.
void fault_counters_enter(FaultGroups *groups, const LaunchShape *shape);
void fault_counters_free(FaultGroups *groups);

// An offset in the object, in the order of fault_group_widen.
static inline uint64_t counter_place_of(const Object *object, uint64_t offset) {
    return offset ^ (uint64_t)(object->kind != OBJECT_NONE) << 63;
}

static ALWAYS_INLINE uint64_t counter_thread(const Warp *warp, LaneMask lanes) {
    return warp->block->index * MAX_WARPS * WARP_SIZE + warp_thread(warp, __builtin_ctz(lanes)) + 1;
}

// Whether none of the lanes could be the group's first thread, so that counter_add will do.
static ALWAYS_INLINE bool counter_has_earlier(const FaultCounter *counter, const Warp *warp, LaneMask lanes) {
    return counter->first && counter->first <= counter_thread(warp, lanes);
}

static ALWAYS_INLINE void counter_add(FaultCounter *counter, Warp *warp, LaneMask lanes) {
    if (UNLIKELY(counter->block != warp->block->index + 1)) counter_begin_block(counter, warp->block);
    unsigned count = lanes == ALL_LANES ? WARP_SIZE : __builtin_popcount(lanes);
    LaneMask fresh = lanes & ~counter->lanes[warp->index];
    counter->total += count;
    counter->pending.occurrences += count;
    if (!fresh) return;
    counter->pending.threads += fresh == lanes ? count : (unsigned)__builtin_popcount(fresh);
    counter->lanes[warp->index] |= lanes;
    counter->ever[warp->index] |= lanes;
}

// A block's `fault_counters` has them by their groups and by their findings' keys, and has its known ranges too.
static ALWAYS_INLINE uint64_t known_range_key(const Op *op, Site site, AccessKind direction) {
    return (uintptr_t)op + direction + ((uint64_t)site << (64 - SITE_BITS));
}

// NULL if there is none.
static ALWAYS_INLINE const KnownRange *known_range_of(Warp *warp, const Op *op, AccessKind direction) {
    return debugger_hooks ? NULL
                          : map_get(&warp->block->fault_counters, known_range_key(op, warp_site(warp, op), direction));
}

// Gives false when memory runs out.
MUST_CHECK bool known_range_set(FaultCounter *counter, Warp *warp, const Op *op, const BadAccess *access,
                                BadRange range);

static ALWAYS_INLINE bool bad_range_holds(const BadRange *range, uint64_t address) {
    return address - range->low < range->size && (!range->misaligning || address & range->misaligning);
}

// Counts lanes that are in the range, at offsets from `lowest` to `highest`. Gives false, having done nothing,
// if they must be reported in full.
static ALWAYS_INLINE bool known_range_count(const KnownRange *known, Warp *warp, LaneMask lanes, uint64_t lowest,
                                            uint64_t highest) {
    enum { MAX_PENDING = 1 << 16 }; // so that a loop that runs away is seen
    const BadRange *range = &known->range;
    FaultCounter *counter = known->counter;
    const Allocation *allocation = allocation_at(range->low + lowest);
    if (!counter_has_earlier(counter, warp, lanes) || counter->pending.occurrences > MAX_PENDING ||
        allocation != range->allocation || (allocation && allocation->serial != range->serial))
        return false;
    counter_add(counter, warp, lanes);
    counter_add(counter->line, warp, lanes);
    counter->lowest = min_u64(counter->lowest, known->place + lowest);
    counter->highest = max_u64(counter->highest, known->place + highest);
    return true;
}
