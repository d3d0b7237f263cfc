#include "check/race/shadow.h"

#include "check/race/agents.h"
#include "check/race/compact_table.h"
#include "check/race/old_reads.h"

#include <string.h>

enum { MAX_ORDERED_USES = 8, MANY_USES = 64, WIDEST_LOG = SIZE_COUNT - 1 };
// Of a larger allocation, much may never be touched.
static const uint64_t most_budgeted = (uint64_t)1 << 30;

static const RecordWindow everything = {.first = 1, .agents = UINT64_MAX - 1};

static int64_t tracked_bytes;

static void budget_for(int64_t bytes) {
    tables_budget_for(bytes);
    __atomic_add_fetch(&tracked_bytes, bytes, __ATOMIC_RELAXED);
}

RaceShadow *shadow_of(Allocation *allocation) {
    RaceShadow *shadow = __atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE);
    if (shadow) return shadow;
    RaceShadow *fresh = calloc(1, sizeof *fresh);
    if (!fresh) {
        finding_unchecked("races in some memory: there was no room to track it");
        return NULL;
    }
    fresh->tables.size = allocation->size;
    pthread_mutex_init(&fresh->lock, NULL);
    budget_for((int64_t)min_u64(allocation->size, most_budgeted));
    if (__atomic_compare_exchange_n(&allocation->races, &shadow, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return fresh;
    shadow_free(fresh);
    return shadow;
}

static size_t journal_total;

bool shadow_journals_are_long(void) { return __atomic_load_n(&journal_total, __ATOMIC_RELAXED) > (size_t)32 << 20; }

// There is always room for one consecutive read of everything. A journal costs less than a compact table, so while the
// process has memory to spare there is room for a scattered one.
bool shadow_journal_is_full(const AllocationUse *use, uint64_t size) {
    enum { MEGABYTE = 1 << 20 };
    size_t least = use->regularity > 0 ? 16 * MEGABYTE : MEGABYTE / 2; // a pattern's entry is cheap beside its 32 cells
    size_t total = __atomic_load_n(&journal_total, __ATOMIC_RELAXED);
    if (total < (size_t)64 * MEGABYTE + __atomic_load_n(&tracked_bytes, __ATOMIC_RELAXED) / 2)
        return use->journal_bytes >= min_u64(least + size + size / 4, (size_t)96 * MEGABYTE);
    return use->journal_bytes >= min_u64(MEGABYTE / 64 + size / 4, (size_t)16 * MEGABYTE);
}

void use_count_bytes(AllocationUse *use, size_t bytes) {
    use->journal_bytes += bytes;
    __atomic_add_fetch(&journal_total, bytes, __ATOMIC_RELAXED);
}

void use_each_access(const AllocationUse *use, JournalVisitor *visit, void *context) {
    for (const JournalChunk *chunk = use->chunks; chunk; chunk = chunk->next)
        journal_each(chunk->entries, __atomic_load_n(&chunk->used, __ATOMIC_ACQUIRE), visit, context);
}

JournalChunk *shadow_add_chunk_locked(AllocationUse *use, size_t room) {
    JournalChunk *chunk = malloc(sizeof *chunk + room + LARGEST_ENTRY);
    if (!chunk) return NULL;
    *chunk = (JournalChunk){.room = room};
    use_count_bytes(use, room);
    *(use->chunks ? &use->last_chunk->next : &use->chunks) = chunk;
    return use->last_chunk = chunk;
}

void use_drop_journal(AllocationUse *use) {
    ARRAY_FREE(&use->boxes);
    use->recorded |= use->deferred;
    use->deferred = 0;
    if (!use->journal_bytes) return;
    __atomic_sub_fetch(&journal_total, use->journal_bytes, __ATOMIC_RELAXED);
    for (JournalChunk *chunk = use->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    use->chunks = NULL;
    use->journal_bytes = 0;
}

static void use_free(AllocationUse *use) {
    free(use->box);
    use_drop_journal(use);
}

void shadow_drop_retired_locked(RaceShadow *shadow, size_t first, size_t count) {
    if (!count) return;
    AllocationUse *uses = shadow->retired.items + first;
    for (AllocationUse *use = uses; use < uses + count; use++) {
        shadow->retired_bytes -= use->journal_bytes;
        use_free(use);
    }
    shadow->retired.count -= count;
    memmove(uses, uses + count, (shadow->retired.count - first) * sizeof *uses);
}

void shadow_free(RaceShadow *shadow) {
    if (!shadow) return;
    ARRAY_EACH (use, &shadow->uses) use_free(use);
    ARRAY_FREE(&shadow->uses);
    shadow_drop_retired_locked(shadow, 0, shadow->retired.count);
    ARRAY_FREE(&shadow->retired);
    old_reads_expire_locked(shadow, UINT64_MAX);
    ARRAY_FREE(&shadow->old_reads);
    touch_filter_free(&shadow->filter);
    budget_for(-(int64_t)min_u64(shadow->tables.size, most_budgeted));
    tables_free(&shadow->tables);
    pthread_mutex_destroy(&shadow->lock);
    free(shadow);
}

void race_release(Allocation *allocation) {
    shadow_free(__atomic_exchange_n(&allocation->races, NULL, __ATOMIC_ACQ_REL));
}

typedef struct BoxRecording {
    ShadowTables *tables;
    const BoxRecord *record;
    const RecordWindow *window;
} BoxRecording;

// Records that the bytes from `start` up to `end` were touched, in elements that fit them exactly.
static void record_bytes(const BoxRecording *to, unsigned size_log, uint64_t start, uint64_t end) {
    AccessClass class = to->record->class;
    ShadowTable *table = start < end ? tables_open(to->tables, table_number(class, size_log)) : NULL;
    if (!table) return;
    for (uint64_t line = (start >> size_log) / WARP_SIZE; line * WARP_SIZE << size_log < end; line++) {
        AccessRecord record = record_from_stamp(to->record->stamp, MAPPING_SOLO, to->record->lane,
                                                line_elements(line, size_log, start, end - 1));
        table_note(table, line, record, class == CLASS_WRITE || record_elements(record) == UINT32_MAX, to->window);
    }
}

static bool record_range(void *context, uint64_t start, uint64_t size) {
    uint64_t end = start + size, widest = 1u << WIDEST_LOG;
    uint64_t wide_start = min_u64(round_up(start, widest), end), wide_end = max_u64(end / widest * widest, wide_start);
    unsigned edge_log = (start | end) % sizeof(uint32_t) ? 0 : 2;
    record_bytes(context, edge_log, start, wide_start);
    record_bytes(context, WIDEST_LOG, wide_start, wide_end);
    record_bytes(context, edge_log, wide_end, end);
    return true;
}

void shadow_record_box(ShadowTables *tables, const BoxRecord *record, const RecordWindow *window) {
    box_each_range(&record->box, record->origin, EVERY_BYTE, record_range, &(BoxRecording){tables, record, window});
}

static void record_box(ShadowTables *tables, const AllocationUse *use) {
    ASSERT(__builtin_popcount(use->deferred) == 1 && use->bytes.high <= tables->size);
    AgentGroup group = {.count = 1, .serial = use->serial};
    if (!agents_allocate(&group)) return;
    BoxRecord record = {.stamp = {group.first << AGENT_SHIFT, 0}, .class = __builtin_ctz(use->deferred)};
    use_each_range(use, EVERY_BYTE, record_range, &(BoxRecording){tables, &record, &everything});
}

bool shadow_defer_box(RaceShadow *shadow, uint64_t serial, const BoxRecord *record) {
    enum { MAX_BOXES = 1 << 15 };
    pthread_mutex_lock(&shadow->lock);
    AllocationUse *use = shadow_find_use_locked(shadow, serial);
    bool defers = use && use->number == shadow->use && shadow->mode == record->class;
    if (defers && (use->boxes.count == MAX_BOXES || !ARRAY_PUSH(&use->boxes, *record))) {
        use->recorded |= 1u << record->class;
        defers = false;
    }
    pthread_mutex_unlock(&shadow->lock);
    return defers;
}

static void replay_chunks(RaceShadow *shadow, const AllocationUse *use) {
    enum { LONG_JOURNAL = 1 << 20 };
    bool is_alone = use_has_writes(use) || (use->agents.first == shadow->current_launch && !shadow->has_unordered_work);
    CompactCursor cursors[TABLE_COUNT] = {0};
    JournalReplay replay = {
        &shadow->tables, is_alone ? (RecordWindow){use->agents.first, use->agents.count} : everything,
        ~use->deferred,  cursors,
        use->serial,     !use_has_writes(use) && use->journal_bytes > LONG_JOURNAL};
    for (JournalChunk *chunk = use->chunks; chunk; chunk = chunk->next) {
        uint32_t used = __atomic_load_n(&chunk->used, __ATOMIC_ACQUIRE);
        ASSERT(chunk->replayed <= used && used < chunk->room + LARGEST_ENTRY);
        journal_replay(chunk->entries + chunk->replayed, used - chunk->replayed, &replay);
        chunk->replayed = used;
        __atomic_store_n(&chunk->can_extend, false, __ATOMIC_RELAXED);
    }
    // What earlier work has just left must not keep out a launch that is under way.
    for (const CompactCursor *cursor = cursors; cursor < cursors + TABLE_COUNT; cursor++)
        if (cursor->table && cursor->table->serial != use->serial) compact_raise_floor(cursor->table);
}

void use_flush_locked(RaceShadow *shadow, AllocationUse *use) {
    if (use_is_box(use)) record_box(&shadow->tables, use);
    if (use->chunks) replay_chunks(shadow, use);
    ARRAY_EACH (box, &use->boxes) shadow_record_box(&shadow->tables, box, &everything);
    ARRAY_FREE(&use->boxes);
    use->recorded |= use->deferred;
    use->deferred = 0;
}

void shadow_flush_writes_locked(RaceShadow *shadow, const AllocationUse *use) {
    uint64_t horizon = work_horizon();
    ARRAY_EACH (retired, &shadow->retired)
        if (retired->serial >= horizon) use_flush_locked(shadow, retired);
    shadow_drop_retired_locked(shadow, 0, shadow->retired.count);
    for (AllocationUse *earlier = shadow->uses.items + shadow->flushed.count; use && earlier < use; earlier++)
        if (use_has_writes(earlier) && earlier->serial >= horizon) use_flush_locked(shadow, earlier);
}

void shadow_flush_locked(RaceShadow *shadow, AllocationUse *use) {
    if (!use->deferred) return;
    shadow_flush_writes_locked(shadow, use);
    use_flush_locked(shadow, use);
}

static bool is_unordered(const AllocationUse *use, const Work *work) {
    return !(work && use->serial == work->serial) && !work_is_before(use->serial, work);
}

AccessClasses shadow_flush_unordered_locked(RaceShadow *shadow, const Work *work, AccessClasses classes,
                                            uint64_t lowest, uint64_t highest) {
    AccessClasses recorded = 0;
    for (size_t i = shadow->flushed.count; i < shadow->uses.count; i++) {
        AllocationUse *use = &shadow->uses.items[i];
        if ((!(use->deferred & classes) && !(use->recorded & ~recorded)) || !is_unordered(use, work)) continue;
        bool overlaps = !use_is_box(use) || (use->bytes.low <= highest && use->bytes.high > lowest);
        if (use->deferred & classes && overlaps) shadow_flush_locked(shadow, use);
        recorded |= use->recorded;
    }
    for (AccessClass class = 0; class < CLASS_COUNT; class ++) {
        for (size_t i = shadow->flushed.ends[class]; i-- && !(recorded >> class & 1);) {
            const AllocationUse *use = &shadow->uses.items[i];
            if (use->recorded >> class & 1 && is_unordered(use, work)) recorded |= use->recorded;
        }
    }
    if (!(recorded & classes)) return recorded;
    shadow_flush_writes_locked(shadow, NULL);
    old_reads_flush_locked(shadow, work, classes);
    return recorded;
}

AllocationUse *shadow_find_use_locked(RaceShadow *shadow, uint64_t serial) {
    size_t first = serial > shadow->flushed.latest_serial ? shadow->flushed.count : 0;
    for (size_t i = shadow->uses.count; i-- > first;) {
        if (shadow->uses.items[i].serial != serial || use_is_box(&shadow->uses.items[i])) continue;
        if (i < shadow->flushed.count) shadow->flushed.count = i; // the caller may change it
        return &shadow->uses.items[i];
    }
    return NULL;
}

static void count_flushed(RaceShadow *shadow) {
    for (; shadow->flushed.count < shadow->uses.count; shadow->flushed.count++) {
        const AllocationUse *use = &shadow->uses.items[shadow->flushed.count];
        if (use->deferred) return;
        shadow->flushed.latest_serial = max_u64(shadow->flushed.latest_serial, use->serial);
        FOR_EACH_BIT (class, use->recorded) shadow->flushed.ends[class] = shadow->flushed.count + 1;
    }
}

// Takes over what the use owns.
static void retire(RaceShadow *shadow, AllocationUse *use) {
    enum { MAX_RETIRED = 1 << 10 };
    if (shadow->retired.count < MAX_RETIRED && ARRAY_PUSH(&shadow->retired, *use)) {
        shadow->retired_bytes += use->journal_bytes;
        if (shadow->retired_bytes > shadow_longest_journal(shadow) && shadow_journals_are_long())
            shadow_flush_writes_locked(shadow, NULL);
        return;
    }
    shadow_flush_writes_locked(shadow, NULL);
    use_flush_locked(shadow, use);
    use_free(use);
}

// Whatever is unordered with an old use is also unordered with a new one that comes after it, so the new one can
// stand for it. An old copy enters the tables first, and so in time do old writes and reads.
AllocationUse *shadow_add_use_locked(RaceShadow *shadow, const Work *work) {
    static uint64_t numbers;
    AllocationUse fresh = {__atomic_add_fetch(&numbers, 1, __ATOMIC_RELAXED), work->serial};
    // Many uses are left only if they are unordered, as in a wide graph. Those are gone through now and then.
    if (shadow->uses.count >= MANY_USES && shadow->uses.count < shadow->uses.capacity &&
        is_unordered(&shadow->uses.items[shadow->uses.count - 1], work)) {
        count_flushed(shadow);
        shadow->uses.items[shadow->uses.count] = fresh;
        return &shadow->uses.items[shadow->uses.count++];
    }
    memset(&shadow->flushed, 0, sizeof shadow->flushed);
    uint64_t horizon = work_horizon();
    size_t kept = 0, spare = shadow->uses.count - min_u64(shadow->uses.count, MAX_ORDERED_USES - 1);
    size_t journal_bytes = 0, over = 0;
    while (over < shadow->retired.count && shadow->retired.items[over].serial < horizon) over++;
    shadow_drop_retired_locked(shadow, 0, over);
    old_reads_expire_locked(shadow, horizon);
    ARRAY_EACH (use, &shadow->uses) journal_bytes += use->journal_bytes;
    ARRAY_EACH (use, &shadow->uses) {
        bool is_over = use->serial < horizon;
        bool in_the_way =
            spare || (use->journal_bytes && journal_bytes > shadow->tables.size / 2 + ((size_t)256 << 10));
        if (!is_over && !(in_the_way && use->serial != work->serial && work_is_before(use->serial, work))) {
            shadow->uses.items[kept++] = *use;
            continue;
        }
        bool lasts = !is_over && use->deferred, only_reads = !use_is_box(use) && !use_has_writes(use);
        bool waits = lasts && (!use_is_box(use) || shadow->retired.count);
        if (lasts && !waits) use_flush_locked(shadow, use);
        if (!is_over) fresh.recorded |= use->recorded | use->deferred;
        journal_bytes -= use->journal_bytes;
        spare -= spare != 0;
        if (waits && only_reads)
            old_reads_add_locked(shadow, use);
        else if (waits)
            retire(shadow, use);
        else
            use_free(use);
    }
    shadow->uses.count = kept;
    size_t capacity = kept + (kept < MANY_USES ? 1 : kept / 8);
    if (capacity > shadow->uses.capacity || shadow->uses.capacity > MANY_USES) {
        AllocationUse *items = reallocarray(shadow->uses.items, capacity, sizeof *items);
        if (!items) return NULL;
        shadow->uses.items = items;
        shadow->uses.capacity = capacity;
    }
    shadow->uses.items[shadow->uses.count++] = fresh;
    return &shadow->uses.items[kept];
}
