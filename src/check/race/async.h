// Asynchronous operations, as agents.
//
// Operations that end together are one agent. A barrier's operations have its phase for their epoch; bulk copies, wgmma
// and tcgen05 have their commit group; a thread's other copies have the number of times that its warp has passed copies
// on to a barrier. An agent ticks when its operations end, and whoever waits joins its clock.
//
// Most copies are waited for by their own lanes before anyone else could know of them. That wait need touch no clock:
// the copy's records are made anew as the lanes' own, in their present epoch, which orders them just the same.
#pragma once

#include "check/in_flight.h"
#include "check/race/state.h"
#include "check/tensor_memory.h"

void async_begin(RaceBlock *block);
void async_destroy(RaceBlock *block);

// Judges the operation and records it.
void async_issue_box(RaceBlock *block, const Access *access);
// For a write with COMPLETION_GROUP that has been judged as its lanes' own.
void async_issue_lanes(RaceBlock *block, const Access *access);

// For race_in_flight: these lanes issue an operation, or close those that they have issued.
void async_note_open(RaceBlock *block, unsigned warp, LaneMask lanes, AsyncKind kind, Site site);
void async_note_closed(RaceBlock *block, unsigned warp, LaneMask lanes, AsyncKind kind);

// How many waits, or for a product commits, have ended this kind of the lane's accesses. NULL when memory runs out.
Epoch *async_tensor_epoch(RaceBlock *block, unsigned warp, unsigned lane, TensorAccessKind kind);
// Whether a copy of the block that has not been waited for reads this allocation. The block has `queues`.
bool async_has_sources_in(const RaceBlock *block, const Allocation *allocation);
// Judges a store to global memory against the sources of the block's copies that have not been waited for.
void async_judge_sources(RaceBlock *block, const Access *write);
