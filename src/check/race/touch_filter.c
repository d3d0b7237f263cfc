#include "check/race/touch_filter.h"

#include "base/map.h"
#include "base/pages.h"

#include <string.h>

static size_t line_bytes(uint64_t mark_count) { return mark_count * LINES_PER_MARK * sizeof(FilterLine); }

static uint64_t hash_change(uint64_t place, uint64_t value, uint64_t usual) {
    return value == usual ? 0 : hash_mix(place, value);
}

Footprint touch_filter_clear(TouchFilter *filter) {
    Footprint hash = {filter->granule_log << 1, filter->granule_log << 1};
    const bool *end = filter->marks + filter->mark_count;
    for (bool *mark = filter->marks; mark && (mark = memchr(mark, true, end - mark)); *mark++ = false) {
        FilterLine *lines = filter->lines + (mark - filter->marks) * LINES_PER_MARK;
        // Most often all the lines of a mark are alike, and the first stands for them.
        bool are_alike = !memcmp(lines, lines + 1, (LINES_PER_MARK - 1) * sizeof *lines);
        uint64_t touched = 0, written = 0, first_touched = lines->sole | lines->more,
                 first_written = lines->sole & lines->more;
        for (const FilterLine *line = lines + 1; !are_alike && line < lines + LINES_PER_MARK; line++) {
            touched += hash_change(line - lines, line->sole | line->more, first_touched);
            written += hash_change(line - lines, line->sole & line->more, first_written);
        }
        uint64_t place = hash_mix(mark - filter->marks, 0);
        hash.touched += hash_change(place, touched + hash_change(0, first_touched, 0), 0);
        hash.written += hash_change(place, written + hash_change(0, first_written, 0), 0);
        memset(lines, 0, LINES_PER_MARK * sizeof *lines);
    }
    own_log_clear(&filter->earlier);
    return (Footprint){hash.touched | 1, hash.written | 1};
}

bool touch_filter_fit(TouchFilter *filter, uint64_t size, unsigned granule_log) {
    uint64_t mark_count = ((size >> granule_log) / SPAN_GRANULES + 1) / LINES_PER_MARK + 1;
    if (mark_count > filter->mark_count) {
        touch_filter_free(filter);
        filter->lines = pages_alloc(line_bytes(mark_count));
        filter->marks = calloc(mark_count, sizeof *filter->marks);
        filter->mark_count = mark_count;
    }
    filter->granule_log = granule_log;
    if (filter->lines && filter->marks) return true;
    touch_filter_free(filter);
    return false;
}

void touch_filter_free(TouchFilter *filter) {
    pages_free(filter->lines, line_bytes(filter->mark_count));
    free(filter->marks);
    own_log_free(&filter->earlier);
    *filter = (TouchFilter){0};
}

// The granules that some lanes cover.
typedef struct Cover {
    const GranuleSpan *spans, *end;
    uint64_t first;   // to add to each span's
    bool has_repeats; // within one span; if spans overlap, that shows when they are set
} Cover;

static ALWAYS_INLINE void prefetch_spans(const TouchFilter *filter, const GranuleSpan *span, const GranuleSpan *end) {
    for (; span < end; span++) __builtin_prefetch(&filter->lines[span->first / SPAN_GRANULES], true);
}

static NOINLINE GranuleSpan *cover_each_lane(GranuleSpan *spans, const TouchFilter *filter, const OwnAccess *access,
                                             LaneMask lanes) {
    unsigned log = filter->granule_log;
    uint64_t each = ((uint64_t)1 << (access->size >> log)) - 1, origin = access->origin;
    GranuleSpan *end = spans;
    const uint32_t *offsets = access->offsets;
    if (access->shape == SHAPE_SCATTERED)
        FOR_EACH_BIT (lane, lanes) *end++ = (GranuleSpan){(origin + offsets[lane]) >> log, each};
    else
        FOR_EACH_BIT (lane, lanes) *end++ = (GranuleSpan){own_access_offset(access, lane) >> log, each};
    prefetch_spans(filter, spans, end);
    return end;
}

// It may borrow `spans`, which has room for one for each lane. There is at least one lane.
static ALWAYS_INLINE Cover cover_lanes(GranuleSpan *spans, const TouchFilter *filter, const OwnAccess *access,
                                       const LanePattern *pattern, LaneMask lanes) {
    unsigned log = filter->granule_log, lowest = __builtin_ctz(lanes);
    uint64_t first = (int64_t)access->origin >> log, each = ((uint64_t)1 << (access->size >> log)) - 1;
    if (pattern && lanes == pattern->lanes && granule_log_of(access->size) == log)
        return (Cover){pattern->spans, pattern->spans + pattern->span_count, first, pattern->has_repeats};
    if (access->shape == SHAPE_UNIFORM) {
        spans[0] = (GranuleSpan){first, each};
        return (Cover){spans, spans + 1, 0, lanes & (lanes - 1)};
    }
    if (access->shape == SHAPE_CONSECUTIVE && each == 1) {
        spans[0] = (GranuleSpan){first + lowest, lanes >> lowest};
        return (Cover){spans, spans + 1};
    }
    if (access->shape == SHAPE_TWO_RUNS && each == 1) {
        spans[0] = (GranuleSpan){access->halves[0] >> log, lanes & LOW_HALF};
        spans[1] = (GranuleSpan){access->halves[1] >> log, lanes >> HALF_WARP};
        return (Cover){spans, spans + 2, first};
    }
    return (Cover){spans, cover_each_lane(spans, filter, access, lanes)};
}

// For each state, some bits are set if any granule was in it.
typedef struct States {
    uint64_t untouched, sole, shared, written;
} States;

typedef enum Step { STEP_LOOK, STEP_WRITE, STEP_READ, STEP_SHARE } Step;

static ALWAYS_INLINE void step_line(const TouchFilter *filter, uint64_t number, uint64_t granules, Step step,
                                    States *found) {
    FilterLine *line = step == STEP_LOOK ? touch_filter_line(filter, number) : &filter->lines[number];
    uint64_t sole = line->sole, more = line->more, untouched = granules & ~(sole | more);
    found->untouched |= untouched;
    found->sole |= granules & sole;
    found->shared |= granules & ~sole & more;
    found->written |= granules & sole & more;
    if (step == STEP_SHARE) untouched = 0;
    if (step == STEP_WRITE) *line = (FilterLine){sole | granules, more | granules};
    if (step >= STEP_READ && granules & ~more)
        *line = (FilterLine){(sole & ~granules) | untouched, more | (granules & ~untouched)};
}

// Gives the states that the granules were in.
static ALWAYS_INLINE States step_cover(const TouchFilter *filter, Cover cover, Step step) {
    const TouchFilter kept = {filter->lines, filter->marks}; // which no store to a line can change
    States found = {0};
    for (const GranuleSpan *span = cover.spans; span < cover.end; span++) {
        uint64_t first = cover.first + span->first, shift = first % SPAN_GRANULES, granules = span->granules;
        uint64_t over = granules >> 1 >> (SPAN_GRANULES - 1 - shift);
        step_line(&kept, first / SPAN_GRANULES, granules << shift, step, &found);
        if (over) step_line(&kept, first / SPAN_GRANULES + 1, over, step, &found);
    }
    return found;
}

// For lanes that are not known to have been there before.
static ALWAYS_INLINE TouchVerdict touch_foreign(const TouchFilter *filter, Cover cover, States found, bool writes) {
    if (found.written || (writes && (found.sole || found.shared || cover.has_repeats))) return TOUCH_SUSPECT;
    if (writes) return step_cover(filter, cover, STEP_WRITE).sole ? TOUCH_SUSPECT : TOUCH_FIRST;
    if (!found.untouched && !found.sole) return TOUCH_SHARED;
    if (cover.has_repeats) {
        step_cover(filter, cover, STEP_SHARE);
        return TOUCH_SHARED;
    }
    step_cover(filter, cover, STEP_READ);
    return found.untouched ? TOUCH_FIRST : TOUCH_SHARED;
}

static ALWAYS_INLINE void take(FilterLine *line, uint64_t granules, bool writes) {
    line->sole |= granules;
    if (writes) line->more |= granules;
}

static ALWAYS_INLINE void give_back(FilterLine *line, uint64_t granules) {
    *line = (FilterLine){line->sole & ~granules, line->more & ~granules};
}

static NOINLINE void unclaim(const TouchFilter *filter, Cover cover) {
    for (const GranuleSpan *span = cover.spans; span < cover.end; span++) {
        uint64_t first = cover.first + span->first, shift = first % SPAN_GRANULES;
        uint64_t over = span->granules >> 1 >> (SPAN_GRANULES - 1 - shift);
        give_back(&filter->lines[first / SPAN_GRANULES], span->granules << shift);
        if (over) give_back(&filter->lines[first / SPAN_GRANULES + 1], over);
    }
}

// Takes all of the granules if nothing has touched any, and else none. This needs only one pass.
static ALWAYS_INLINE bool claim(const TouchFilter *filter, Cover cover, bool writes) {
    const TouchFilter kept = {filter->lines, filter->marks};
    for (const GranuleSpan *span = cover.spans; span < cover.end; span++) {
        uint64_t first = cover.first + span->first, shift = first % SPAN_GRANULES;
        uint64_t granules = span->granules << shift, over = span->granules >> 1 >> (SPAN_GRANULES - 1 - shift);
        FilterLine *line = touch_filter_line(&kept, first / SPAN_GRANULES);
        FilterLine *next = over ? touch_filter_line(&kept, first / SPAN_GRANULES + 1) : line;
        if (UNLIKELY((line->sole | line->more) & granules || (over && (next->sole | next->more) & over))) {
            if (span > cover.spans) unclaim(filter, (Cover){cover.spans, span, cover.first});
            return false;
        }
        take(line, granules, writes);
        if (over) take(next, over, writes);
    }
    return true;
}

// Gives false if several threads have read any of them.
static ALWAYS_INLINE bool write_own_line(FilterLine *line, uint64_t granules, uint64_t *written) {
    uint64_t sole = line->sole, more = line->more;
    if (UNLIKELY(granules & more & ~sole)) return false;
    *written |= granules & more;
    *line = (FilterLine){sole | granules, more | granules};
    return true;
}

// For lanes that have been there before. It takes one pass, and leaves what it suspects as it was.
static ALWAYS_INLINE TouchVerdict write_own(const TouchFilter *filter, Cover cover) {
    FilterLine *lines = filter->lines;
    uint64_t written = 0;
    if (cover.has_repeats) return TOUCH_SUSPECT;
    for (const GranuleSpan *span = cover.spans; span < cover.end; span++) {
        uint64_t first = cover.first + span->first, shift = first % SPAN_GRANULES;
        uint64_t over = span->granules >> 1 >> (SPAN_GRANULES - 1 - shift);
        FilterLine *line = &lines[first / SPAN_GRANULES];
        if (!write_own_line(line, span->granules << shift, &written) ||
            (over && !write_own_line(line + 1, over, &written)))
            return TOUCH_SUSPECT;
    }
    return written ? TOUCH_OVERWRITES : TOUCH_OWN;
}

// Some of its lanes come back to their own granules, and others do not.
static NOINLINE TouchVerdict touch_mixed(const TouchFilter *filter, const OwnAccess *access, LaneMask own,
                                         bool writes) {
    GranuleSpan spans[WARP_SIZE];
    Cover cover = cover_lanes(spans, filter, access, NULL, access->lanes & ~own);
    TouchVerdict verdict = touch_foreign(filter, cover, step_cover(filter, cover, STEP_LOOK), writes);
    if (!writes || verdict == TOUCH_SUSPECT) return verdict;
    return write_own(filter, cover_lanes(spans, filter, access, NULL, own));
}

static NOINLINE LaneMask search_logs(TouchFilter *filter, OwnLog *log, const OwnAccess *access, OwnAccess **entry) {
    own_log_index(log);
    LaneMask own = own_log_search(log, access, entry);
    if (own == access->lanes || log == &filter->earlier) return own;
    return own | own_log_search(&filter->earlier, access, &(OwnAccess *){NULL});
}

Touch touch_filter_add(TouchFilter *filter, OwnLog *log, OwnAccess *access, const LanePattern *pattern, bool writes) {
    if (UNLIKELY(!(access->size >> filter->granule_log))) return (Touch){TOUCH_SUSPECT};
    GranuleSpan spans[WARP_SIZE];
    Cover cover = cover_lanes(spans, filter, access, pattern, access->lanes);
    if (!cover.has_repeats && (writes ? claim(filter, cover, true) : claim(filter, cover, false))) {
        own_log_keep(log);
        return (Touch){TOUCH_FIRST, access};
    }
    OwnAccess *entry = writes ? own_log_find_recent(log, access) : NULL;
    if (entry) return (Touch){write_own(filter, cover), entry};
    States found = step_cover(filter, cover, STEP_LOOK);
    if (found.sole && !writes) entry = own_log_find_recent(log, access);
    LaneMask own = entry ? access->lanes : found.sole ? search_logs(filter, log, access, &entry) : 0;
    TouchVerdict verdict = !own                   ? touch_foreign(filter, cover, found, writes)
                           : own != access->lanes ? touch_mixed(filter, access, own, writes)
                           : writes               ? write_own(filter, cover)
                                                  : TOUCH_OWN;
    if (verdict < TOUCH_FIRST || entry) return (Touch){verdict, entry};
    own_log_keep(log);
    return (Touch){verdict, access};
}
