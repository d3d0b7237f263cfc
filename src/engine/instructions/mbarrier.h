// Barrier objects in shared memory.
#pragma once

#include "engine/instructions/barrier.h"

Lowering lower_mbarrier;

// An mbarrier in some block's shared memory, as one lane uses it.
typedef struct Mbarrier {
    Block *owner;
    uint32_t offset;
    // Who has found it, and is blamed for misusing it.
    Warp *warp;
    const Op *op;
    unsigned lane;
    struct MbarrierHistory *history;
} Mbarrier;
bool mbarrier_find(Warp *warp, const Op *op, unsigned lane, uint64_t address, Mbarrier *found);
// Reports an operation whose data go to another block than the one with its barrier.
void mbarrier_check_target(Mbarrier barrier, const Block *target);
// Adds to the arrivals and the bytes that the phase waits for, and completes it when both are zero.
void mbarrier_adjust(Mbarrier barrier, int32_t arrivals, int32_t bytes);
static inline uint32_t mbarrier_number(Mbarrier barrier) { return FIRST_MBARRIER + barrier.offset; }
