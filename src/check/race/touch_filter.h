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

// Leaves it empty, and gives a hash of what it held. No worker may be using it.
uint64_t touch_filter_clear(TouchFilter *filter);
// Makes an empty one ready for memory of this size. Gives false when memory runs out.
MUST_CHECK bool touch_filter_fit(TouchFilter *filter, uint64_t size, unsigned granule_log);
void touch_filter_free(TouchFilter *filter);

typedef enum TouchVerdict {
    TOUCH_SUSPECT,
    TOUCH_SHARED, // it reads what others may
    TOUCH_FIRST,  // some lanes are the first here, so it belongs in the log
    TOUCH_OWN,
    TOUCH_OVERWRITES, // its threads have written some of this before
} TouchVerdict;

typedef struct Touch {
    TouchVerdict verdict;
    OwnAccess *entry; // in the log, if one has all of it
} Touch;

// Adds an access. `pattern` is that of its lanes, or NULL.
Touch touch_filter_add(TouchFilter *filter, OwnLog *log, const OwnAccess *access, const LanePattern *pattern,
                       bool writes);

static ALWAYS_INLINE void touch_filter_claim(TouchFilter *filter, uint64_t line, uint64_t granules, bool writes) {
    FilterLine *at = &filter->lines[line];
    if (!(at->sole | at->more) && !filter->marks[line / LINES_PER_MARK]) filter->marks[line / LINES_PER_MARK] = true;
    at->sole |= granules;
    if (writes) at->more |= granules;
}

// Deals with the commonest case, an access within one line that nothing has touched there; else gives false.
static ALWAYS_INLINE bool touch_filter_claim_run(TouchFilter *filter, const LanePattern *pattern, uint64_t origin,
                                                 LaneMask lanes, bool writes) {
    uint64_t first = origin >> filter->granule_log, line = first / SPAN_GRANULES, granules = lanes;
    if (pattern->shape != SHAPE_CONSECUTIVE || pattern->size != 1u << filter->granule_log ||
        first % SPAN_GRANULES > SPAN_GRANULES - WARP_SIZE)
        return false;
    granules <<= first % SPAN_GRANULES;
    if ((filter->lines[line].sole | filter->lines[line].more) & granules) return false;
    touch_filter_claim(filter, line, granules, writes);
    return true;
}
