// The global side of bulk and tensor copies.
//
// In a launch that has them, each block has two more agents, for its copies' reads and for their writes. Their records
// go into the allocation's ordinary tables, and no thread's clock holds them until it has learnt of the copy's end. So
// a copy lasts until its wait for other blocks too, with no work for any other access.
#pragma once

#include "check/race/shadow.h"

enum { AGENTS_PER_ASYNC_BLOCK = 3 };

static inline AgentId async_global_agent(const RaceBlock *block, AccessKind kind) {
    return block->agent + (kind == ACCESS_READ ? 1 : 2) * block->launch->blocks;
}

// Judges a box with its lane's clock, and records it in this epoch of that agent.
void async_global_issue(RaceBlock *block, const Access *access, Epoch epoch);
