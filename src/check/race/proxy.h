// Proxy fences.
//
// A fence copies what its lanes know of their own block into their clock once more, under another agent's number. That
// copy then travels as any knowledge does, so a write has been fenced for a thread exactly if its clock holds the write
// under that number: whether the writer fenced before a barrier, or the thread itself after it.
//
// What the lanes know of other blocks is too large to copy. It counts as fenced for their whole block from then on.
#pragma once

#include "check/async.h"
#include "check/race/state.h"

void proxy_reset(RaceBlock *block);

// The lanes in the writer's warp whose writes in that epoch have passed such a fence on their way to this lane.
LaneMask proxy_fenced_lanes(const RaceBlock *block, unsigned warp, unsigned lane, ProxyFence fence, uint64_t map,
                            AgentId writer, unsigned writer_warp, Epoch epoch);
