// Sequences of accesses to shared memory that have been found not to race.
//
// Whether the accesses between two barriers race depends only on their places, their threads and the __syncwarps among
// them. Those are most often the same in every block, and in every round of a loop. So a RaceBlock keeps the sequences
// that have passed the filters, as a tree, and an access that goes the same way as before needs one comparison. At the
// first that does not, the steps so far are entered in the journal, and the filters take over until the next barrier.
//
// Leaving accesses out makes no race. So where the data decides which lanes run, as in a sorting network, a step is
// *optional*: it was cleared for more lanes than ran, and any of those may take it, or none.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "check/lane_pattern.h"
#include "check/race/record.h"

typedef struct TraceStep {
    uint64_t place; // from the top: whether it writes, the pattern, the origin, the warp, the site; never 0
    uint64_t rest;  // from the top: the count of repeats, the warp's syncs since the barrier
    const AccessRepeat *repeats;
    LaneMask lanes, optional; // the latter is 0, or the same
    // These three are of the latest access that took the step.
    LaneMask taken, silent;
    Epoch epoch;
} TraceStep;

enum { STEP_WARP_SHIFT = SITE_BITS, STEP_ORIGIN_SHIFT = STEP_WARP_SHIFT + 5, STEP_PATTERN_SHIFT = 48 };
enum { STEP_REPEATS_SHIFT = 32, STEP_WRITES_SHIFT = 63 };

// What `place` and `rest` hold.
typedef struct TraceAccess {
    const LanePattern *pattern;
    uint64_t origin;
    Site site;
    unsigned warp, repeat_count;
    uint32_t syncs;
    bool writes;
} TraceAccess;

static ALWAYS_INLINE TraceStep trace_step(TraceAccess access) {
    return (TraceStep){(uint64_t)access.writes << STEP_WRITES_SHIFT |
                           (uint64_t)access.pattern->number << STEP_PATTERN_SHIFT | access.origin << STEP_ORIGIN_SHIFT |
                           access.warp << STEP_WARP_SHIFT | access.site,
                       (uint64_t)access.repeat_count << STEP_REPEATS_SHIFT | access.syncs};
}

static inline TraceAccess trace_step_access(const TraceStep *step) {
    uint64_t place = step->place;
    return (TraceAccess){lane_pattern_numbered((place >> STEP_PATTERN_SHIFT) % (1u << PATTERN_NUMBER_BITS)),
                         place % ((uint64_t)1 << STEP_PATTERN_SHIFT) >> STEP_ORIGIN_SHIFT,
                         place % (1u << SITE_BITS),
                         (place >> STEP_WARP_SHIFT) % WARP_SIZE,
                         step->rest >> STEP_REPEATS_SHIFT,
                         (uint32_t)step->rest,
                         place >> STEP_WRITES_SHIFT};
}

typedef enum __attribute__((packed)) TraceState {
    TRACE_OFF,       // the journal and the filters have all since the barrier
    TRACE_FOLLOWING, // they have none of it, and `path` has
    TRACE_RECORDING, // they have all, and so has the tree
} TraceState;

enum { TRACE_GUESSES = 128 };

typedef struct TraceSegment {
    uint32_t first, end;
} TraceSegment;

// Steps are numbered from 1. A step follows the one before it in `steps`, unless that is zeroed, or `branches` says so.
typedef struct Trace {
    TraceStep *next; // a zeroed one, unless it is following
    TraceState state;
    bool has_widened;               // since the barrier, the filters have been given lanes that did not run
    bool is_exact;                  // that has once made them suspect a race, so no step is optional any more
    uint32_t first;                 // of the segment that it is following, or 0 for none
    uint32_t barriers;              // that its block has passed
    uint32_t parent;                // when it is recording: the latest step, or 0 for the barrier
    ARRAY(TraceSegment) path;       // the segments before
    ARRAY(TraceStep) steps;         // the last is zeroed
    Map branches;                   // steps' numbers, by a hash of them and of their parents' numbers
    uint16_t firsts[TRACE_GUESSES]; // the step that came first after each barrier, last time
} Trace;

static ALWAYS_INLINE bool trace_same_place(const TraceStep *a, const TraceStep *b) {
    return !((a->place ^ b->place) | (a->rest ^ b->rest) | ((uintptr_t)a->repeats ^ (uintptr_t)b->repeats));
}

static ALWAYS_INLINE bool trace_step_admits(const TraceStep *known, const TraceStep *step) {
    return trace_same_place(known, step) && (step->lanes | known->optional) == known->lanes;
}

// Takes the step if it is the next.
static ALWAYS_INLINE bool trace_follows(Trace *trace, const TraceStep *step) {
    TraceStep *next = trace->next;
    if (!trace_step_admits(next, step)) return false;
    next->taken = step->lanes;
    next->silent = step->silent;
    next->epoch = step->epoch;
    trace->next = next + 1;
    return true;
}

// Starts again from a barrier, following or not. `was_suspect` is of the accesses before it.
void trace_restart(Trace *trace, bool follows, bool was_suspect);
// Takes a step that is not the next, if it comes after optional ones, or the tree has it as another way on.
bool trace_branch(Trace *trace, const TraceStep *step);
// Stops following, and visits the steps since the barrier. Then it is recording.
typedef void TraceVisitor(void *context, const TraceStep *step);
void trace_unwind(Trace *trace, TraceVisitor *visit, void *context);
// Adds a step that has passed the filters, or else stops recording. `budget` is in bytes, and is shared.
void trace_record(Trace *trace, const TraceStep *step, int64_t *budget);
void trace_free(Trace *trace);
