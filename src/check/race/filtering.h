// An allocation that a launch writes, while the touch filter clears every access to it. They go into its journal, and
// nothing is judged. The first that the filter suspects ends that: the journal is replayed, and the tables take over.
#pragma once

#include "check/race/global.h"

static ALWAYS_INLINE bool filtering_can_take(const RaceBlock *block, const Access *access) {
    return block->launch->info.proves && !block->launch->info.uses_async_proxy && access->order == ORDER_WEAK &&
           access->kind != ACCESS_ATOMIC && access->shape != SHAPE_BOX && access->allocation->kind != ALLOCATION_HEAP;
}

// Another launch is coming to the allocation. This drops the journals that the last one has made needless.
void filtering_end_locked(RaceShadow *shadow);
// At the launch's first write, with no unordered work about. Gives false if the reads so far cannot be taken in.
bool filtering_start_locked(RaceShadow *shadow, AllocationUse *use, const Access *write);

JournalChunk *filtering_renew_chunk(RaceBlock *block, RaceShadow *shadow, const Allocation *allocation);

// The chunk that the block's next entry goes in; NULL if the journal is full, or the filtering is over.
static ALWAYS_INLINE JournalChunk *filtering_chunk(RaceBlock *block, RaceShadow *shadow, const Allocation *allocation) {
    const JournalCursor *cursor = global_cursor(block, allocation);
    JournalChunk *chunk = cursor->use == __atomic_load_n(&shadow->use, __ATOMIC_RELAXED) ? cursor->chunk : NULL;
    return LIKELY(chunk && chunk->used < chunk->room) ? chunk : filtering_renew_chunk(block, shadow, allocation);
}

// Deals with any access that it can take, and carries out a write. Gives false, having done neither, if it is suspect.
bool filtering_access(RaceBlock *block, RaceShadow *shadow, const Access *access);
