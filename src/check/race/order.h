// Happens-before within a launch: barriers and fences (order.c), and releases and acquires (release_acquire.c).
#pragma once

#include "check/race/state.h"

void clocks_clear(ClockSet *clocks);
// Makes what it knows, and `own`, ready for a strong write to release.
void clocks_fence_release(ClockSet *clocks, VectorClock *own, SyncLevel level);

// The clocks that these lanes have between them, their block's included. The caller clears them.
ClockSet order_clocks_of(const RaceBlock *block, unsigned warp, LaneMask lanes);
void order_join(RaceBlock *block, unsigned warp, LaneMask lanes, const ClockSet *news);

// Those of these lanes that have the same clocks as the first.
static inline LaneMask order_lanes_alike(const RaceBlock *block, unsigned warp, LaneMask lanes) {
    LaneMask first = lanes & -lanes;
    ARRAY_EACH (group, &block->warps[warp].groups) lanes &= group->lanes & first ? group->lanes : ~group->lanes;
    return lanes;
}

// What these lanes have done, and what barriers and __syncwarp have put before them. It holds the whole of their
// present epoch, so the caller starts the next one before they do anything new.
VectorClock *order_own_clock(const RaceBlock *block, unsigned warp, LaneMask lanes);
Epoch order_next_epoch(RaceBlock *block, unsigned warp);

// No word hashes to this bit of a filter. It says that one of the words is in shared memory.
#define SOME_SHARED_WORD ((WordFilter)1 << 63)

// The warp has read these words with strong accesses, or is ordered after a block that did.
static inline void order_note_observed(RaceBlock *block, unsigned warp, WordFilter words) {
    block->warps[warp].observed |= words;
    block->observed |= words;
}

static inline SyncLevel order_level(const RaceBlock *block, Scope scope) {
    return scope > SCOPE_CLUSTER || (scope == SCOPE_CLUSTER && block->launch->clustered) ? LEVEL_DEVICE : LEVEL_BLOCK;
}

// Of the lanes in the warp of `old`, those whose access then is ordered before this lane now; and those for which it
// would be, had this lane or one that it has met used an acquire fence.
LaneMask order_known_lanes(const RaceBlock *block, unsigned warp, unsigned lane, AccessRecord old);
LaneMask order_acquirable_lanes(const RaceBlock *block, unsigned warp, unsigned lane, AccessRecord old);
// Those of the known lanes whose writes are visible, which a weak arrival or wait does not see to.
LaneMask order_visible_lanes(const RaceBlock *block, unsigned warp, unsigned lane, AccessRecord old);

// The lanes in that agent's warp whose accesses in that epoch this lane's clock holds.
LaneMask order_clock_lanes(const RaceBlock *block, unsigned warp, unsigned lane, AgentId agent, unsigned other_warp,
                           Epoch epoch);

// Asynchronous agents are in no AccessRecord, so their numbers need only differ from every block's and each other's.
static inline AgentId async_agent(const RaceBlock *owner, CompletionKind kind, uint32_t barrier) {
    return ((AgentId)kind + 1 + barrier) << AGENT_BITS | owner->agent;
}

// The operations that complete at a barrier are one agent, whose epoch is the phase. This gives the present one.
Epoch order_barrier_phase(RaceBlock *owner, uint32_t barrier);
// The barrier's present phase will order what this clock holds before those who wait for it.
void order_barrier_join(RaceBlock *owner, uint32_t barrier, VectorClock *clock);

// The lanes that this one of the same warp has gathered values with since the read.
LaneMask order_gathered_lanes(const RaceBlock *block, unsigned lane, AccessRecord read);

// Whether anything that the other block released has reached this lane.
bool order_knows_agent(const RaceBlock *block, unsigned warp, unsigned lane, AgentId other);

// Forgets all that the block knows, and its barriers.
void order_reset(RaceBlock *block);

// A strong write or an atomic is about to be carried out. If it is a release, which holds the write itself, this gives
// true: start the warp's next epoch once the write has its record.
MUST_CHECK bool sync_release(RaceBlock *block, const Access *access);

// Whether a strong read of this lane's bytes may be ordered before it. Then so is the strong write that it read, with
// or without fences.
bool sync_may_have_observed(const RaceBlock *block, const Access *access, unsigned lane);

// Whether another block may have told this one, by a flag with no fences, that it has finished reading. The memory
// model does not promise that this works, but a load that has its value cannot be disturbed, and CUB and Thrust rely on
// it to compact arrays in place.
bool sync_may_follow_read(const RaceBlock *block, AccessRecord read);

void sync_vars_free(Map *sync_vars);
