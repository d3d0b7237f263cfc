// Sets of past accesses: the vector clocks of a launch.
//
// A clock is immutable and counts its references. It is a binary trie on the block's agent, with a leaf for each
// block that it knows of, so clocks that grew from one another share nearly all their nodes: adding a block to a
// hundred thousand takes some twenty new ones. NULL is the empty clock. When there is no room, an operation gives
// the clock that holds everything.
#pragma once

#include "check/race/record.h"

typedef struct VectorClock VectorClock;

// What these lanes did before this epoch.
typedef struct LaneEpoch {
    Epoch epoch;
    LaneMask lanes;
    uint32_t warp;
} LaneEpoch;

// What a whole block did before `barrier`, and what some of its lanes did later. It may reorder `progress`.
VectorClock *vclock_of_block(AgentId block, Epoch barrier, LaneEpoch *progress, size_t count);
// What a clock holds of one agent, as if it were another's.
VectorClock *vclock_renamed(const VectorClock *clock, AgentId from, AgentId to);
VectorClock *vclock_top(void);

VectorClock *vclock_ref(VectorClock *clock);
void vclock_unref(VectorClock *clock);

// Replaces *clock by its join with `other`, which is borrowed.
void vclock_join(VectorClock **clock, VectorClock *other);

// Declares that *clock holds all the earlier ones that were marked with this chain, which makes their joins free.
// Start *chain at 0.
void vclock_chain(VectorClock *clock, uint64_t *chain);

// The lanes of that warp whose accesses in that epoch it holds.
LaneMask vclock_lanes(const VectorClock *clock, AgentId block, unsigned warp, Epoch epoch);
bool vclock_has_agent(const VectorClock *clock, AgentId block);
