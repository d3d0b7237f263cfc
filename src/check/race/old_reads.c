#include "check/race/old_reads.h"

#include "base/pages.h"
#include "check/race/journal.h"

#include <string.h>

// The bytes that later launches of one timeline have touched in one way, a bit for each.
typedef struct Coverage {
    uint64_t *bits;
    uint64_t count; // that are set
} Coverage;

static ALWAYS_INLINE bool cover_range(void *context, uint64_t start, uint64_t size) {
    Coverage *coverage = context;
    for (uint64_t end = start + size, next; start < end; start = next) {
        next = min_u64((start | 63) + 1, end);
        uint64_t *word = &coverage->bits[start / 64],
                 fresh = UINT64_MAX >> (64 - (next - start)) << start % 64 & ~*word;
        if (!fresh) continue;
        *word |= fresh;
        coverage->count += __builtin_popcountll(fresh);
    }
    return true;
}

static void cover_access(void *coverage, const Access *access, UNUSED AccessClass class, UNUSED AccessRecord stamp) {
    if (access->mask == ALL_LANES && (access->shape == SHAPE_CONSECUTIVE || access->shape == SHAPE_TWO_RUNS)) {
        for (unsigned half = 0; half < WARP_SIZE; half += HALF_WARP)
            cover_range(coverage, access_offset(access, half), (uint64_t)HALF_WARP * access->size);
        return;
    }
    FOR_EACH_BIT (lane, access->shape == SHAPE_UNIFORM ? 1 : access->mask)
        cover_range(coverage, access_offset(access, lane), access->size);
}

// Gives whether it touched anything new.
static bool cover_use(Coverage *coverage, const AllocationUse *use) {
    uint64_t before = coverage->count;
    use_each_access(use, cover_access, coverage);
    ARRAY_EACH (record, &use->boxes) box_each_range(&record->box, record->origin, EVERY_BYTE, cover_range, coverage);
    return coverage->count > before;
}

static bool are_alike(const AllocationUse *a, const AllocationUse *b) {
    return a->deferred == b->deferred && work_share_timeline(a->serial, b->serial);
}

// Of `count` uses, empties those that later ones cover.
static void prune(const RaceShadow *shadow, AllocationUse *uses, size_t count) {
    enum { MAX_TIMELINES = 8 };
    size_t bytes = (shadow->tables.size / 64 + 1) * sizeof(uint64_t);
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
            if (!(own->coverage = (Coverage){pages_alloc(bytes)}).bits) continue;
            end++;
        }
        bool is_needed = own->coverage.count < shadow->tables.size && cover_use(&own->coverage, use);
        if (!is_needed && use != own->latest) use_drop_journal(use);
    }
    while (end-- > timelines) pages_free(end->coverage.bits, bytes);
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
