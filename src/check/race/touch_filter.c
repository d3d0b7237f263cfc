#include "check/race/touch_filter.h"

#include "base/map.h"
#include "base/pages.h"

#include <string.h>

static size_t line_bytes(uint64_t mark_count) { return mark_count * LINES_PER_MARK * sizeof(FilterLine); }

uint64_t touch_filter_clear(TouchFilter *filter) {
    uint64_t hash = filter->granule_log;
    const bool *end = filter->marks + filter->mark_count;
    for (bool *mark = filter->marks; mark && (mark = memchr(mark, true, end - mark)); *mark++ = false) {
        FilterLine *lines = filter->lines + (mark - filter->marks) * LINES_PER_MARK;
        for (FilterLine *line = lines; line < lines + LINES_PER_MARK; line++) {
            if (line->sole | line->more) hash += hash_mix(hash_mix(line - filter->lines, line->sole), line->more);
            *line = (FilterLine){0};
        }
    }
    own_log_clear(&filter->earlier);
    return hash;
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

// The granules that some lanes cover, line by line.
typedef struct Cover {
    unsigned count;
    bool has_repeats;                 // within one span
    GranuleSpan spans[2 * WARP_SIZE]; // `first` is a line's number
} Cover;

static ALWAYS_INLINE unsigned cover_span(GranuleSpan *spans, unsigned count, uint64_t first, uint64_t granules) {
    uint64_t line = first / SPAN_GRANULES, shift = first % SPAN_GRANULES;
    uint64_t low = granules << shift, high = granules >> 1 >> (SPAN_GRANULES - 1 - shift);
    spans[count] = (GranuleSpan){line, low};
    count += low != 0;
    spans[count] = (GranuleSpan){line + 1, high};
    return count + (high != 0);
}

static ALWAYS_INLINE void cover_lanes(Cover *cover, const TouchFilter *filter, const OwnAccess *access,
                                      const LanePattern *pattern, LaneMask lanes) {
    unsigned log = filter->granule_log, count = 0;
    uint64_t first = (int64_t)access->origin >> log, each = ((uint64_t)1 << (access->size >> log)) - 1;
    GranuleSpan *spans = cover->spans;
    cover->has_repeats = false;
    if (!lanes) {
        count = 0;
    } else if (pattern && lanes == pattern->lanes && granule_log_of(access->size) == log) {
        cover->has_repeats = pattern->has_repeats;
        for (const GranuleSpan *span = pattern->spans, *end = span + pattern->span_count; span < end; span++)
            count = cover_span(spans, count, first + span->first, span->granules);
    } else if (access->shape == SHAPE_UNIFORM) {
        cover->has_repeats = lanes & (lanes - 1);
        count = cover_span(spans, 0, first, each);
    } else if (access->shape == SHAPE_CONSECUTIVE && each == 1) {
        count = cover_span(spans, 0, first + __builtin_ctz(lanes), lanes >> __builtin_ctz(lanes));
    } else if (access->shape == SHAPE_TWO_RUNS && each == 1) {
        count = cover_span(spans, 0, first + (access->halves[0] >> log), lanes & LOW_HALF);
        count = cover_span(spans, count, first + (access->halves[1] >> log), lanes >> HALF_WARP);
    } else {
        const OwnAccess copy = *access; // which no store to a span can change
        FOR_EACH_BIT (lane, lanes) {
            uint64_t granule = own_access_offset(&copy, lane) >> log;
            __builtin_prefetch(&filter->lines[granule / SPAN_GRANULES], true);
            spans[count++] = (GranuleSpan){granule / SPAN_GRANULES, each << granule % SPAN_GRANULES};
        }
    }
    cover->count = count;
}

// Takes all of the granules if nothing has touched any, and else none.
static ALWAYS_INLINE bool claim_all(TouchFilter *filter, const Cover *cover, bool writes) {
    if (cover->has_repeats) return false;
    TouchFilter kept = {filter->lines, filter->marks};
    for (const GranuleSpan *span = cover->spans, *end = span + cover->count; span < end; span++) {
        const FilterLine *line = &kept.lines[span->first];
        if (LIKELY(!((line->sole | line->more) & span->granules))) {
            touch_filter_claim(&kept, span->first, span->granules, writes);
            continue;
        }
        while (span-- > cover->spans) {
            kept.lines[span->first].sole &= ~span->granules;
            kept.lines[span->first].more &= ~span->granules;
        }
        return false;
    }
    return true;
}

static ALWAYS_INLINE bool any_is_sole(const TouchFilter *filter, const Cover *cover) {
    uint64_t sole = 0;
    for (const GranuleSpan *span = cover->spans; span < cover->spans + cover->count; span++)
        sole |= filter->lines[span->first].sole & span->granules;
    return sole;
}

// Reads by lanes that are not known to have been there.
static ALWAYS_INLINE TouchVerdict read_foreign(TouchFilter *filter, const Cover *cover) {
    TouchVerdict verdict = TOUCH_SHARED;
    for (const GranuleSpan *span = cover->spans; span < cover->spans + cover->count; span++) {
        FilterLine *line = &filter->lines[span->first], old = *line;
        uint64_t granules = span->granules, fresh = granules & ~(old.sole | old.more);
        if (old.sole & old.more & granules) return TOUCH_SUSPECT;
        if (!(granules & ~old.more)) continue;
        touch_filter_claim(filter, span->first, 0, false);
        if (cover->has_repeats) fresh = 0;
        if (fresh) verdict = TOUCH_FIRST;
        *line = (FilterLine){(old.sole & ~granules) | fresh, old.more | (granules & ~fresh)};
    }
    return verdict;
}

static ALWAYS_INLINE TouchVerdict write_own(TouchFilter *filter, const Cover *cover) {
    TouchVerdict verdict = cover->has_repeats ? TOUCH_SUSPECT : TOUCH_OWN;
    for (const GranuleSpan *span = cover->spans; verdict && span < cover->spans + cover->count; span++) {
        FilterLine *line = &filter->lines[span->first];
        if (span->granules & ~line->sole & line->more) return TOUCH_SUSPECT;
        if (span->granules & line->more) verdict = TOUCH_OVERWRITES;
        line->sole |= span->granules;
        line->more |= span->granules;
    }
    return verdict;
}

// Some of its lanes come back to their own granules, and others do not.
static NOINLINE TouchVerdict add_mixed(TouchFilter *filter, const OwnAccess *access, LaneMask own, bool writes) {
    Cover cover;
    cover_lanes(&cover, filter, access, NULL, access->lanes & ~own);
    if (!writes) return read_foreign(filter, &cover);
    if (!claim_all(filter, &cover, true)) return TOUCH_SUSPECT;
    cover_lanes(&cover, filter, access, NULL, own);
    TouchVerdict verdict = write_own(filter, &cover);
    return verdict == TOUCH_OWN ? TOUCH_FIRST : verdict;
}

static NOINLINE LaneMask search_logs(TouchFilter *filter, OwnLog *log, const OwnAccess *access, OwnAccess **entry) {
    own_log_index(log);
    LaneMask own = own_log_search(log, access, entry);
    if (own == access->lanes || log == &filter->earlier) return own;
    return own | own_log_search(&filter->earlier, access, &(OwnAccess *){NULL});
}

Touch touch_filter_add(TouchFilter *filter, OwnLog *log, const OwnAccess *access, const LanePattern *pattern,
                       bool writes) {
    if (UNLIKELY(!(access->size >> filter->granule_log))) return (Touch){TOUCH_SUSPECT};
    Cover cover;
    cover_lanes(&cover, filter, access, pattern, access->lanes);
    if (claim_all(filter, &cover, writes)) return (Touch){TOUCH_FIRST};
    if (!writes && !any_is_sole(filter, &cover)) return (Touch){read_foreign(filter, &cover)};
    OwnAccess *entry = own_log_find_recent(log, access);
    LaneMask own = entry ? access->lanes : search_logs(filter, log, access, &entry);
    if (own == access->lanes) return (Touch){writes ? write_own(filter, &cover) : TOUCH_OWN, entry};
    if (own) return (Touch){add_mixed(filter, access, own, writes)};
    return (Touch){writes ? TOUCH_SUSPECT : read_foreign(filter, &cover)};
}
