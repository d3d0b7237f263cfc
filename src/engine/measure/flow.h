// Which threads ran which lines, from the ways that they took at branches.
//
// Only conditional branches are watched: each ORs its lanes into a mask for each way. A block of the PTX was then
// reached by the lanes of the ways that lead to it. Since a mask is a set, a thread counts once for a line, however the
// compiler has unrolled, copied or cut up that line's code.
#pragma once

#include "base/arena.h"
#include "ptx/syntax.h"

#define NO_BLOCK UINT32_MAX
#define LAST_OF_SET (1u << 31)

// The first ways are the function's entry, one for branches that the PTX does not have, and one that leads to dead
// code.
enum { WAY_IN, WAY_UNUSED, WAY_NEVER, FIRST_WAY };
// The ways of a branch, from its first. A table's follow.
enum { WAY_IF_GUARD_HOLDS, WAY_IF_GUARD_FAILS, FIRST_TABLE_WAY };

typedef struct FlowBlock {
    uint32_t next;                // where all of its lanes go, or NO_BLOCK
    uint32_t first_way, last_way; // of the branch that ends it; 0 without one
} FlowBlock;

// Lines and functions whose code is in the same blocks have the same count.
typedef struct BlockSet {
    const uint32_t *blocks;
    uint32_t count;
} BlockSet;

typedef struct FlowGraph {
    const PtxBody *body;
    uint32_t block_count, way_count, set_count;
    uint32_t *block_of; // for each instruction, and for the end
    FlowBlock *blocks;
    uint32_t *targets; // the block that each way leads to, or NO_BLOCK
    BlockSet *sets;
    const uint32_t *set_ways; // for each set, the ways that lead to it, with LAST_OF_SET in the last
    uint64_t *counters;       // the launcher's, or NULL: one for each way, and then one for each set
} FlowGraph;

// Makes the graph, and describes the function's lines and branches to the launcher. NULL when memory runs out.
const FlowGraph *flow_graph_make(Arena *arena, const PtxFunction *function, const PtxBody *body);

// An instruction that was made up is at the end.
uint32_t flow_block_of(const FlowGraph *graph, const PtxInstruction *instruction);

// Notes that these lanes have stopped for good in front of a block. `stops` has a mask for each.
void flow_stop(const FlowGraph *graph, const LaneMask *ways, uint32_t block, LaneMask lanes, LaneMask *stops);

// Adds to `counts` the threads of so many warps that took these ways, and ended.
void flow_count(const FlowGraph *graph, const LaneMask *ways, uint64_t warps, uint64_t *counts);
// The same for one that has not ended. Gives false when memory runs out.
MUST_CHECK bool flow_count_stopped(const FlowGraph *graph, const LaneMask *ways, const LaneMask *stops,
                                   uint64_t *counts);
