// The blocks that a framework's caching allocator hands out on a real GPU: a tensor or an array each. Thread-safe.
//
// We see allocations and not frees, so a block lasts until another takes its addresses. The host runs ahead of the
// GPU, so a replaced block is remembered while a checked launch of its time may still run, and one that was made in a
// capture for good. An access is good if any block that its kernel may mean holds it. So no verdict is a false alarm.
#pragma once

#include "gpu/monitor/allocations.h"

// The allocators give out multiples of this. They are asked for a byte more than the block, so padding follows each.
enum { POOL_UNIT = 512 };

// Gives whether a kernel may have cached bounds that are now too wide.
bool pool_blocks_add(const Allocation *wanted, bool is_in_graph);

// Whether the address is among blocks. If so, gives the bounds of the one that holds it now, or empty ones.
bool pool_blocks_find(uint64_t address, Bounds *bounds);
// Copies the record of that block, if there is one. No other block or allocation has had its serial.
bool pool_blocks_record(uint64_t address, Allocation *record);

// Gives false if the access has nothing to do with blocks.
bool pool_blocks_judge(const CheckRequest *request, AccessVerdict *verdict);
