// Races in shared memory. Only one worker at a time touches a block's shadow, so nothing here is locked.
#pragma once

#include "check/race/journal.h"
#include "check/race/state.h"

static ALWAYS_INLINE Regions regions_in(const SharedShadow *shadow, Range bytes) {
    ASSERT(bytes.low < bytes.high && (bytes.high - 1) >> shadow->region_log < 64);
    return UINT64_MAX << (bytes.low >> shadow->region_log) &
           UINT64_MAX >> (63 - ((bytes.high - 1) >> shadow->region_log));
}

void shared_create(RaceBlock *block);
void shared_begin(RaceBlock *block);
void shared_after_barrier(RaceBlock *block);
void shared_destroy(RaceBlock *block);

// A write is carried out too.
void shared_access(RaceBlock *block, const Access *access);

// Judges a range of bytes for an asynchronous operation, whose record is kept apart.
void shared_judge_range(RaceBlock *block, const Access *range);
// Whether that could find anything for a read of these bytes.
bool shared_may_be_written(RaceBlock *owner, Range bytes);
// Records an access that has been judged before.
void shared_record(RaceBlock *block, const Access *access);

// Enters the steps that the trace has followed since the barrier in the journal.
void shared_unwind_trace(RaceBlock *block);

// Gives the owner filter a step with all the lanes that may take it, so that what follows is cleared against those.
void shared_filter_step(RaceBlock *block, const TraceStep *step);

// Before any access that is no step of the trace.
static ALWAYS_INLINE void shared_leave_trace(RaceBlock *owner) {
    if (UNLIKELY(owner->shared.trace.state == TRACE_FOLLOWING)) shared_unwind_trace(owner);
    owner->shared.trace.state = TRACE_OFF;
}

// Deals with the commonest case, a read when nothing but reads has happened since the barrier; else gives false.
static ALWAYS_INLINE bool shared_defer_read(RaceBlock *block, const Access *access) {
    SharedShadow *shadow = &access->owner->shared;
    shared_leave_trace(access->owner);
    if (!shadow->only_read || shadow->used >= shadow->room) return false;
    shadow->used += journal_write(shadow->journal + shadow->used, access, CLASS_READ, stamp_of(block, access));
    return true;
}

// The same for a read with repeats.
static ALWAYS_INLINE bool shared_defer_repeated(RaceBlock *block, const Access *access) {
    SharedShadow *shadow = &access->owner->shared;
    shared_leave_trace(access->owner);
    if (!shadow->only_read || shadow->used + access->repeat_count * sizeof(JournalEntry) >= shadow->room) return false;
    uint8_t *original = shadow->journal + shadow->used;
    size_t size = journal_write(original, access, CLASS_READ, stamp_of(block, access));
    shadow->used += size + journal_write_repeats(original + size, original, access->repeats, access->repeat_count);
    return true;
}
