// A filter for global memory. It proves, as a launch runs, that each granule of an allocation is either one thread's
// alone, or only read. While that holds, no access can race, and none need be judged.
//
// A granule has two bits:      sole  more
//   untouched                   0     0
//   read by one thread          1     0
//   read by several             0     1
//   written by its one thread   1     1
// They do not say which thread; its block's OwnLog does. So the filter can suspect a race where there is none. Workers
// update lines with no lock, as they do the tables' records, and with the same risk of losing one.
#pragma once

#include "check/lane_pattern.h"
#include "check/race/own_log.h"

typedef struct FilterLine {
    uint64_t sole, more;
} FilterLine;

enum { LINES_PER_MARK = 32 };

typedef struct TouchFilter {
    FilterLine *lines;
    bool *marks; // set for each LINES_PER_MARK that may not be zero
    uint64_t mark_count;
    unsigned granule_log;
    uint64_t use;   // the number of the one that it describes
    OwnLog earlier; // of the reads from before the launch's first write
} TouchFilter;

// Hashes of the granules that were touched, and of those that were written; never 0.
typedef struct Footprint {
    uint64_t touched, written;
} Footprint;

// Leaves it empty, and gives what it held. No worker may be using it.
Footprint touch_filter_clear(TouchFilter *filter);
// Makes an empty one ready for memory of this size. Gives false when memory runs out.
MUST_CHECK bool touch_filter_fit(TouchFilter *filter, uint64_t size, unsigned granule_log);
void touch_filter_free(TouchFilter *filter);

typedef enum TouchVerdict {
    TOUCH_SUSPECT,
    TOUCH_SHARED, // it reads what others may
    TOUCH_FIRST,  // some lanes are the first here
    TOUCH_OWN,
    TOUCH_OVERWRITES, // its threads have written some of this before
} TouchVerdict;

typedef struct Touch {
    TouchVerdict verdict;
    OwnAccess *entry; // the one in the log that has all of it, from TOUCH_FIRST on
} Touch;

// Adds an access, which is the log's draft, and keeps that if need be. `pattern` is that of its lanes, or NULL.
Touch touch_filter_add(TouchFilter *filter, OwnLog *log, OwnAccess *access, const LanePattern *pattern, bool writes);

// A page's first touch is a write, as in shadow_table.h.
static ALWAYS_INLINE FilterLine *touch_filter_line(const TouchFilter *filter, uint64_t line) {
    if (UNLIKELY(!__atomic_load_n(&filter->marks[line / LINES_PER_MARK], __ATOMIC_RELAXED))) {
        __atomic_fetch_or(&filter->lines[line].sole, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&filter->marks[line / LINES_PER_MARK], true, __ATOMIC_RELAXED);
    }
    return &filter->lines[line];
}

// Whether several threads have read each granule already, so that one more read changes nothing. It looks only at
// patterns of one or two spans.
static ALWAYS_INLINE bool touch_filter_is_shared(const TouchFilter *filter, const LanePattern *pattern,
                                                 uint64_t origin) {
    if (pattern->span_count > 2 || granule_log_of(pattern->size) != filter->granule_log) return false;
    uint64_t others = 0;
    for (const GranuleSpan *span = pattern->spans; !others && span < pattern->spans + pattern->span_count; span++) {
        uint64_t first = (origin >> filter->granule_log) + span->first, shift = first % SPAN_GRANULES;
        uint64_t over = span->granules >> 1 >> (SPAN_GRANULES - 1 - shift);
        const FilterLine *line = touch_filter_line(filter, first / SPAN_GRANULES);
        others |= span->granules << shift & (line->sole | ~line->more);
        if (!over) continue;
        line = touch_filter_line(filter, first / SPAN_GRANULES + 1);
        others |= over & (line->sole | ~line->more);
    }
    return !others;
}

// Deals with the commonest case, a run within one line that nothing has touched there; else gives false.
static ALWAYS_INLINE bool touch_filter_claim_run(TouchFilter *filter, const LanePattern *pattern, uint64_t origin,
                                                 LaneMask lanes, bool writes) {
    uint64_t first = origin >> filter->granule_log, granules = (uint64_t)lanes << first % SPAN_GRANULES;
    if (pattern->shape != SHAPE_CONSECUTIVE || pattern->size != 1u << filter->granule_log ||
        first % SPAN_GRANULES > SPAN_GRANULES - WARP_SIZE)
        return false;
    FilterLine *line = touch_filter_line(filter, first / SPAN_GRANULES);
    if ((line->sole | line->more) & granules) return false;
    line->sole |= granules;
    if (writes) line->more |= granules;
    return true;
}
