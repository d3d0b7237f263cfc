// One Block's counts for one group of faults, so that a fault that repeats takes no lock and no loop over its lanes.
//
// A tally serves every block that runs in its Block. It belongs to its group, and enters the group's counts whenever
// its worker takes the lock, and between runs.
#pragma once

#include "engine/state/state.h"

// Addresses at which a site is known to go wrong, in the way of its tally's group.
typedef struct BadRange {
    uint64_t low, size;
    uint32_t misaligning;         // unless it is 0, only those with one of these bits
    const Allocation *allocation; // what allocation_at gave there, with its serial; the range is void if that changes
    uint64_t serial;
} BadRange;

typedef struct FaultTally {
    struct FaultTally *next; // of its group
    struct FaultTally *line; // for bad accesses: the tally of the group's line
    FaultGroup *group;
    uint64_t key;   // of a finding
    uint64_t block; // 1 + the index of the one that `lanes` is of
    uint64_t first; // 1 + the earliest thread that the group has been told of, as tally_place has it
    uint64_t total; // of occurrences
    // These are yet to enter the group.
    ThreadSet pending;
    uint64_t lowest, highest; // offsets in `range`

    BadRange range;
    const Op *op; // that `range` is of
    uint64_t object_address;
    FindingKind error; // the kind of its finding, if that is an error; else KIND_COUNT
    bool is_bad_read;
    LaneMask lanes[MAX_WARPS], ever[MAX_WARPS]; // the latter over all its blocks
} FaultTally;

// The block's tally for the group, made if need be; NULL when memory runs out.
FaultTally *tally_of_locked(Block *block, FaultGroup *group);
void tally_begin_block(FaultTally *tally, Block *block);
// Whether the lowest of the lanes comes before all threads of the group.
bool tally_is_first_locked(const FaultTally *tally, const Warp *warp, LaneMask lanes);
// Counts the lanes, and enters the tally in its group.
void tally_add_locked(FaultTally *tally, Warp *warp, LaneMask lanes);
void tally_enter_locked(FaultTally *tally, const LaunchShape *shape);
// No worker may be running.
void tallies_enter(FaultGroups *groups, const LaunchShape *shape);
void tallies_free(FaultGroups *groups);

static ALWAYS_INLINE uint64_t tally_place(const Warp *warp, LaneMask lanes) {
    return warp->block->index * MAX_WARPS * WARP_SIZE + warp_thread(warp, __builtin_ctz(lanes)) + 1;
}

// Whether none of the lanes could be the group's first thread, so that tally_count will do.
static ALWAYS_INLINE bool tally_has_earlier(const FaultTally *tally, const Warp *warp, LaneMask lanes) {
    return tally->first && tally->first <= tally_place(warp, lanes);
}

static ALWAYS_INLINE void tally_count(FaultTally *tally, Warp *warp, LaneMask lanes) {
    if (UNLIKELY(tally->block != warp->block->index + 1)) tally_begin_block(tally, warp->block);
    unsigned count = lanes == ALL_LANES ? WARP_SIZE : __builtin_popcount(lanes);
    LaneMask fresh = lanes & ~tally->lanes[warp->index];
    tally->total += count;
    tally->pending.occurrences += count;
    if (!fresh) return;
    tally->pending.threads += fresh == lanes ? count : (unsigned)__builtin_popcount(fresh);
    tally->lanes[warp->index] |= lanes;
    tally->ever[warp->index] |= lanes;
}

// A block's `tallies` has them by their groups, by their findings' keys, and by the sites of their ranges.
static ALWAYS_INLINE uint64_t tally_key_of_site(Site site, AccessKind direction) { return hash_mix(site, direction); }

// The tally whose range is that of the site's latest bad access, or NULL.
static ALWAYS_INLINE FaultTally *tally_at(const Block *block, Site site, AccessKind direction) {
    return map_get(&block->tallies, tally_key_of_site(site, direction));
}

static ALWAYS_INLINE bool bad_range_holds(const BadRange *range, uint64_t address) {
    return address - range->low < range->size && (!range->misaligning || address & range->misaligning);
}

// Counts lanes that are in the tally's range, at offsets from `lowest` to `highest`. Gives false, having done nothing,
// if they must be reported in full.
static ALWAYS_INLINE bool tally_count_accesses(FaultTally *tally, Warp *warp, LaneMask lanes, uint64_t lowest,
                                               uint64_t highest) {
    enum { MOST_PENDING = 1 << 16 }; // so that a loop that runs away is seen
    const BadRange *range = &tally->range;
    const Allocation *allocation = allocation_at(range->low + lowest);
    if (!tally_has_earlier(tally, warp, lanes) || tally->pending.occurrences > MOST_PENDING ||
        allocation != range->allocation || (allocation && allocation->serial != range->serial))
        return false;
    tally_count(tally, warp, lanes);
    tally_count(tally->line, warp, lanes);
    tally->lowest = min_u64(tally->lowest, lowest);
    tally->highest = max_u64(tally->highest, highest);
    return true;
}
