// Races of a kernel's accesses to global memory.
#pragma once

#include "check/race/journal.h"
#include "check/race/overflow.h"
#include "check/race/shadow.h"

// Makes the allocation's shadow ready for a write, as global_access would.
void global_prepare(RaceBlock *block, const Access *access);

// Whether the store may be part of a compaction in place, which stores elements over themselves while it has nothing to
// move, padding and all. Such kernels are known by their flags.
static inline bool global_may_compact(const RaceBlock *block, const Access *access) {
    if (LIKELY(!block->has_signalled) || !access->allocation) return false;
    const RaceShadow *shadow = __atomic_load_n(&access->allocation->races, __ATOMIC_ACQUIRE);
    return shadow && (__atomic_load_n(&shadow->mode, __ATOMIC_RELAXED) == CLASS_READ ||
                      __atomic_load_n(&shadow->has_filtered_reads, __ATOMIC_RELAXED) ||
                      __atomic_load_n(&shadow->tables.live, __ATOMIC_RELAXED) & tables_of_class(CLASS_READ));
}

static ALWAYS_INLINE RecordWindow global_window(const RaceBlock *block, const RaceShadow *shadow) {
    if (UNLIKELY(__atomic_load_n(&shadow->has_unordered_work, __ATOMIC_RELAXED)))
        return (RecordWindow){1, UINT64_MAX - 1, 0, block->barrier};
    return (RecordWindow){block->launch->first, block->launch->agents, 0, block->barrier};
}

// A write is carried out too.
void global_access(RaceBlock *block, const Access *access);

// Whether the launch is at the allocation, and in this mode.
static ALWAYS_INLINE bool shadow_is_in(const RaceShadow *shadow, const RaceLaunch *launch, uint8_t mode) {
    return __atomic_load_n(&shadow->current_launch, __ATOMIC_ACQUIRE) == launch->first &&
           __atomic_load_n(&shadow->mode, __ATOMIC_ACQUIRE) == mode;
}

// Gives the block a new chunk of the use's journal; NULL when memory runs out.
JournalChunk *global_next_chunk_locked(RaceBlock *block, const Allocation *allocation, AllocationUse *use);

static ALWAYS_INLINE JournalCursor *global_cursor(RaceBlock *block, const Allocation *allocation) {
    return &block->cursors[allocation->serial % CURSOR_COUNT];
}

// Deals with the commonest case, an access of the class that the allocation is deferring; else gives false.
static ALWAYS_INLINE bool global_defer(RaceBlock *block, const Access *access, AccessClass class) {
    const RaceShadow *shadow = __atomic_load_n(&access->allocation->races, __ATOMIC_ACQUIRE);
    const JournalCursor *cursor = global_cursor(block, access->allocation);
    if (!shadow || !shadow_is_in(shadow, block->launch, class) ||
        cursor->use != __atomic_load_n(&shadow->use, __ATOMIC_RELAXED))
        return false;
    JournalChunk *chunk = cursor->chunk;
    if (!chunk) return overflow_note(block, access, class, stamp_of(block, access));
    AccessRecord stamp = stamp_of(block, access);
    bool is_consecutive = access->shape == SHAPE_CONSECUTIVE;
    if (is_consecutive && chunk->can_extend &&
        journal_extend(chunk->entries + chunk->used - sizeof(JournalEntry), access, stamp))
        return true;
    if (chunk->used >= chunk->room) return false;
    chunk->can_extend = is_consecutive;
    size_t size = journal_write(chunk->entries + chunk->used, access, class, stamp);
    __atomic_store_n(&chunk->used, chunk->used + size, __ATOMIC_RELEASE);
    return true;
}
