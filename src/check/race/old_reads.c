#include "check/race/old_reads.h"

#include "base/pages.h"
#include "check/race/journal.h"

#include <string.h>

// The elements of each size that later launches of one timeline have touched in one way, a bit for each.
typedef struct Coverage {
    uint64_t size;              // of the allocation
    uint64_t *bits[SIZE_COUNT]; // NULL until used
    uint64_t counts[SIZE_COUNT];
    bool has_news;
} Coverage;

static size_t bit_bytes(const Coverage *coverage, unsigned size_log) {
    return ((coverage->size >> size_log) / 64 + 2) * sizeof(uint64_t);
}

// Some of the 32 elements from `first` on.
static ALWAYS_INLINE void cover(Coverage *coverage, unsigned size_log, uint64_t first, uint64_t elements) {
    uint64_t **bits = &coverage->bits[size_log];
    if (UNLIKELY(!*bits) && !(*bits = pages_alloc(bit_bytes(coverage, size_log)))) {
        coverage->has_news = true;
        return;
    }
    uint64_t *words = *bits + first / 64, low = elements << first % 64 & ~words[0];
    uint64_t high = elements >> 1 >> (63 - first % 64) & ~words[1];
    if (LIKELY(!(low | high))) return;
    words[0] |= low;
    words[1] |= high;
    coverage->counts[size_log] += elements == 1 ? 1 : __builtin_popcountll(low) + __builtin_popcountll(high);
    coverage->has_news = true;
}

static bool cover_bytes(void *coverage, uint64_t start, uint64_t size) {
    for (uint64_t end = start + size; start < end; start += WARP_SIZE)
        cover(coverage, 0, start, ((uint64_t)1 << min_u64(end - start, WARP_SIZE)) - 1);
    return true;
}

static ALWAYS_INLINE void cover_run(Coverage *coverage, const Access *access, LaneMask lanes) {
    unsigned size_log = __builtin_ctz(access->size), lane = __builtin_ctz(lanes);
    cover(coverage, size_log, access_offset(access, lane) >> size_log, lanes >> lane);
}

static void cover_access(void *coverage, const Access *access, UNUSED AccessClass class, UNUSED AccessRecord stamp) {
    LaneMask mask = access->mask;
    if (access->shape == SHAPE_CONSECUTIVE || access->shape == SHAPE_UNIFORM) {
        cover_run(coverage, access, access->shape == SHAPE_UNIFORM ? 1 : mask);
    } else if (access->shape == SHAPE_TWO_RUNS) {
        if (mask & LOW_HALF) cover_run(coverage, access, mask & LOW_HALF);
        if (mask & ~LOW_HALF) cover_run(coverage, access, mask & ~LOW_HALF);
    } else {
        unsigned size_log = __builtin_ctz(access->size);
        FOR_EACH_BIT (lane, mask) cover(coverage, size_log, access_offset(access, lane) >> size_log, 1);
    }
}

// Gives whether it touched anything new.
static bool cover_use(Coverage *coverage, const AllocationUse *use) {
    for (unsigned size_log = 0; size_log < SIZE_COUNT; size_log++)
        if (coverage->counts[size_log] << size_log == coverage->size) return false;
    coverage->has_news = false;
    use_each_access(use, cover_access, coverage);
    ARRAY_EACH (record, &use->boxes) box_each_range(&record->box, record->origin, EVERY_BYTE, cover_bytes, coverage);
    return coverage->has_news;
}

static bool are_alike(const AllocationUse *a, const AllocationUse *b) {
    return a->deferred == b->deferred && work_share_timeline(a->serial, b->serial);
}

// Of `count` uses, empties those that later ones cover.
static void prune(const RaceShadow *shadow, AllocationUse *uses, size_t count) {
    enum { MAX_TIMELINES = 8 };
    struct {
        const AllocationUse *latest;
        Coverage coverage;
    } timelines[MAX_TIMELINES], *end = timelines;
    for (AllocationUse *use = uses + count; count > 1 && use-- > uses;) {
        __auto_type own = timelines;
        while (own < end && !are_alike(own->latest, use)) own++;
        if (own == timelines + MAX_TIMELINES) continue;
        if (own == end) {
            own->latest = use;
            own->coverage = (Coverage){shadow->tables.size};
            end++;
        }
        if (!cover_use(&own->coverage, use) && use != own->latest) use_drop_journal(use);
    }
    while (end-- > timelines)
        for (unsigned size_log = 0; size_log < SIZE_COUNT; size_log++)
            pages_free(end->coverage.bits[size_log], bit_bytes(&end->coverage, size_log));
}

// The latest go first, since a table keeps the readers that it has.
static void flush(RaceShadow *shadow, AllocationUse *uses, size_t count) {
    for (AllocationUse *use = uses + count; use-- > uses;) {
        if (use->deferred) use_flush_locked(shadow, use);
        use_drop_journal(use);
    }
}

static void remove_empty(RaceShadow *shadow) {
    size_t kept = shadow->old_reads_bytes = 0;
    ARRAY_EACH (use, &shadow->old_reads) {
        shadow->old_reads_bytes += use->journal_bytes;
        if (use->deferred) shadow->old_reads.items[kept++] = *use;
    }
    shadow->old_reads.count = kept;
}

void old_reads_add_locked(RaceShadow *shadow, AllocationUse *use) {
    use_count_bytes(use, 2 * sizeof *use + use->boxes.count * sizeof *use->boxes.items);
    if (!ARRAY_PUSH(&shadow->old_reads, *use)) {
        flush(shadow, use, 1);
        return;
    }
    size_t room = shadow->tables.size / 4 + ((size_t)64 << 10);
    if ((shadow->old_reads_bytes += use->journal_bytes) <= 2 * room || !shadow_journals_are_long()) return;
    prune(shadow, shadow->old_reads.items, shadow->old_reads.count);
    size_t over = shadow->old_reads.count - 1;
    for (size_t bytes = 0; over && (bytes += shadow->old_reads.items[over].journal_bytes) <= room;) over--;
    flush(shadow, shadow->old_reads.items, over);
    remove_empty(shadow);
}

void old_reads_expire_locked(RaceShadow *shadow, uint64_t horizon) {
    AllocationUse *uses = shadow->old_reads.items;
    if (!shadow->old_reads.count || uses[shadow->old_reads.count / 2].serial >= horizon) return;
    ARRAY_EACH (use, &shadow->old_reads)
        if (use->serial < horizon) use_drop_journal(use);
    remove_empty(shadow);
}

void old_reads_flush_locked(RaceShadow *shadow, const Work *work, AccessClasses classes) {
    // Each call goes through them all, so here they must stay few.
    enum { FEW = 128 };
    if (shadow->old_reads.count > 2 * (size_t)FEW) {
        prune(shadow, shadow->old_reads.items, shadow->old_reads.count);
        remove_empty(shadow);
        flush(shadow, shadow->old_reads.items, shadow->old_reads.count - min_u64(shadow->old_reads.count, FEW));
        remove_empty(shadow);
    }
    // Those that are needed move to the end, in their order.
    AllocationUse *uses = shadow->old_reads.items;
    size_t first = shadow->old_reads.count;
    for (size_t i = first; i--;) {
        if (!(uses[i].deferred & classes) || work_is_before(uses[i].serial, work)) continue;
        AllocationUse needed = uses[i];
        memmove(uses + i, uses + i + 1, (--first - i) * sizeof *uses);
        uses[first] = needed;
    }
    if (first == shadow->old_reads.count) return;
    prune(shadow, uses + first, shadow->old_reads.count - first);
    flush(shadow, uses + first, shadow->old_reads.count - first);
    remove_empty(shadow);
}
