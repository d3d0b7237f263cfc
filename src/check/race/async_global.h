// The global side of bulk and tensor copies.
//
// In a launch that has them, each block has more agents: one for its copies' writes, and one for the reads that end at
// each mbarrier. Their records go into the allocation's ordinary tables, and no thread's clock holds them until it has
// learnt of the copy's end. So a copy lasts until its wait for other blocks too, with no work for any other access.
#pragma once

#include "check/race/shadow.h"

enum { READING_AGENTS = 64, AGENTS_PER_ASYNC_BLOCK = 2 + READING_AGENTS };

static inline AgentId async_writing_agent(const RaceBlock *block) { return block->agent + block->launch->blocks; }
static inline AgentId async_reading_agent(const RaceBlock *block, unsigned number) {
    return block->agent + (2 + number) * block->launch->blocks;
}

// Judges a box with its lane's clock, and records it in this epoch of the agent.
void async_global_issue(RaceBlock *block, const Access *access, AgentId agent, Epoch epoch);
