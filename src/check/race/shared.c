// An access goes through up to three filters, each finer and slower than the last: the regions that other classes have
// touched, the owner filter, and the records. One that an early filter clears goes into the journal, and the later
// filters catch up with the journal only when they are needed.
//
// A barrier orders all that came before it, so it empties the journal and kills every record. That does not hold in a
// cluster, whose other blocks take no part in the barrier: there every access is judged at once.
#include "check/race/shared.h"

#include "check/race/async_shadow.h"
#include "check/race/block_exit.h"
#include "check/race/compact_table.h"
#include "check/race/judge.h"
#include "check/race/overflow.h"
#include "check/race/repeats.h"

enum { FIRST_JOURNAL = 4 << 10, LONGEST_JOURNAL = 512 << 10 };

void shared_create(RaceBlock *block) {
    SharedShadow *shadow = &block->shared;
    shadow->tables.size = shadow->owners.size = block->launch->info.shared_size;
    while (shadow->tables.size >> shadow->region_log >= 64 || 1u << shadow->region_log < ASYNC_WORD)
        shadow->region_log++;
}

void shared_after_barrier(RaceBlock *block) {
    SharedShadow *shadow = &block->shared;
    trace_restart(&shadow->trace, block->launch->info.proves && !block->launch->clustered && !shadow->async.regions,
                  shadow->has_suspected);
    if (block->launch->clustered) return;
    shadow->used = 0;
    if (shadow->only_read) return;
    shadow->tables.live = shadow->filtered = 0;
    for (CompactTable *table = shadow->tables.compact; table && shadow->has_overflowed; table = table->next)
        compact_collect(table);
    shadow->has_suspected = shadow->has_overflowed = false;
    owner_filter_after_barrier(&shadow->owners);
    for (AccessClass class = 0; class < CLASS_COUNT; class ++)
        shadow->touched[class] = shadow->unfiltered[class] = shadow->overlooked[class] = 0;
    shadow->only_read = !shadow->async.regions;
}

void shared_begin(RaceBlock *block) {
    SharedShadow *shadow = &block->shared;
    async_shadow_clear(block);
    visits_clear(shadow);
    shadow->trace.barriers = 0;
    if (block->launch->clustered) tables_clear(&shadow->tables);
    shared_after_barrier(block);
}

void shared_destroy(RaceBlock *block) {
    tables_free(&block->shared.tables);
    owner_filter_free(&block->shared.owners);
    free(block->shared.journal);
    free(block->shared.visits);
    trace_free(&block->shared.trace);
    async_shadow_free(&block->shared.async);
}

static RecordWindow window_for(const RaceBlock *block) {
    const RaceLaunch *launch = block->launch;
    if (launch->clustered) return (RecordWindow){launch->first, launch->blocks, 0, block->barrier};
    return (RecordWindow){block->agent, 1, block->barrier, block->barrier};
}

static ALWAYS_INLINE Regions regions_of(const SharedShadow *shadow, const Access *access) {
    return regions_in(shadow, access_bounds(access));
}

// Works out the regions of the reads that were deferred without a look at them.
static void end_only_read(SharedShadow *shadow) {
    shadow->only_read = false;
    Access access;
    for (size_t at = 0; at < shadow->used;) {
        AccessClass class;
        AccessRecord stamp;
        at += journal_read(shadow->journal + at, &access, &class, &stamp);
        shadow->unfiltered[CLASS_READ] |= regions_of(shadow, &access);
    }
    shadow->touched[CLASS_READ] = shadow->unfiltered[CLASS_READ];
}

static bool grow_journal(RaceBlock *block) {
    SharedShadow *shadow = &block->shared;
    size_t room = shadow->room ? 2 * shadow->room : FIRST_JOURNAL;
    int64_t *budget = &block->launch->journal_budget;
    if (room > LONGEST_JOURNAL || (shadow->room && __atomic_load_n(budget, __ATOMIC_RELAXED) <= 0)) return false;
    uint8_t *journal = realloc(shadow->journal, room + LARGEST_ENTRY);
    if (!journal) return false;
    __atomic_sub_fetch(budget, room - shadow->room, __ATOMIC_RELAXED);
    shadow->journal = journal;
    shadow->room = room;
    return true;
}

static bool has_room(RaceBlock *owner) { return owner->shared.used < owner->shared.room || grow_journal(owner); }

static ALWAYS_INLINE void defer(RaceBlock *block, const Access *access, AccessClass class) {
    SharedShadow *shadow = &block->shared;
    shadow->used += journal_write(shadow->journal + shadow->used, access, class, stamp_of(block, access));
}

static NOINLINE void overflow(RaceBlock *block, const Access *access, AccessClass class, AccessRecord stamp) {
    block->shared.has_overflowed = true;
    if (!overflow_note(block, access, class, stamp))
        finding_unchecked("races in some memory: there was no room to track it");
}

static bool filter_access(RaceBlock *block, const Access *access, AccessKind kind, AccessRecord stamp, Epoch epoch) {
    unsigned warp = record_warp(stamp);
    Epoch synced = min_u64(block->warps[warp].synced.whole, epoch);
    return owner_filter_add(&block->shared.owners, access, kind, warp,
                            synced > block->barrier ? synced - block->barrier : 0,
                            repeats_mute_lockstep(block, access, stamp));
}

// These accesses had their regions to themselves, or were steps of the trace, so none of them races.
static NOINLINE void filter_journal(RaceBlock *block) {
    SharedShadow *shadow = &block->shared;
    static const AccessKind kinds[] = {
        [CLASS_READ] = ACCESS_READ, [CLASS_WRITE] = ACCESS_WRITE, [CLASS_ATOMIC] = ACCESS_ATOMIC};
    ASSERT(shadow->filtered <= shadow->used);
    Access access;
    while (shadow->filtered < shadow->used) {
        AccessClass class;
        AccessRecord stamp;
        const uint8_t *entry = shadow->journal + shadow->filtered;
        shadow->filtered += journal_read(entry, &access, &class, &stamp);
        if (!journal_is_marked(entry)) filter_access(block, &access, kinds[class], stamp, record_epoch(stamp));
    }
    memset(shadow->unfiltered, 0, sizeof shadow->unfiltered);
}

// For an access that cannot race with any before it.
static void defer_cleared(RaceBlock *block, const Access *access, AccessClass class, AccessRecord stamp) {
    SharedShadow *shadow = &block->shared;
    bool fits = has_room(block);
    if (shadow->only_read && (class != CLASS_READ || !fits)) end_only_read(shadow);
    if (fits) shadow->used += journal_write(shadow->journal + shadow->used, access, class, stamp);
    if (shadow->only_read) return;
    Regions regions = regions_of(shadow, access);
    shadow->touched[class] |= regions;
    (fits ? shadow->unfiltered : shadow->overlooked)[class] |= regions;
    if (!fits) overflow(block, access, class, stamp);
}

void shared_filter_step(RaceBlock *block, const TraceStep *step) {
    SharedShadow *shadow = &block->shared;
    TraceAccess wide = trace_step_access(step);
    shadow->trace.has_widened = true;
    if (shadow->only_read) end_only_read(shadow);
    filter_journal(block);
    for (unsigned i = 0; i <= wide.repeat_count; i++) {
        Access access;
        access_set_pattern(&access, wide.pattern, wide.origin + (i ? step->repeats[i - 1].distance : 0), step->lanes);
        shadow->touched[wide.writes ? CLASS_WRITE : CLASS_READ] |= regions_of(shadow, &access);
        shadow->has_suspected |= owner_filter_add(&shadow->owners, &access, wide.writes ? ACCESS_WRITE : ACCESS_READ,
                                                  wide.warp, wide.syncs, false);
    }
}

static void defer_step(void *context, const TraceStep *step) {
    RaceBlock *block = context;
    TraceAccess taken = trace_step_access(step);
    AccessClass class = taken.writes ? CLASS_WRITE : CLASS_READ;
    if (step->taken != step->lanes) shared_filter_step(block, step);
    uint64_t epoch = min_u64(max_u64(step->epoch, block->barrier), LAST_EPOCH);
    AccessRecord stamp = {block->agent << AGENT_SHIFT, epoch << EPOCH_SHIFT | (uint64_t)taken.warp << WARP_SHIFT};
    for (unsigned i = 0; i <= taken.repeat_count; i++) {
        AccessRepeat repeat = i ? step->repeats[i - 1] : (AccessRepeat){0, taken.site};
        uint64_t who = stamp.who | (uint64_t)repeat.site << SITE_SHIFT;
        Access access = {0};
        access_set_pattern(&access, taken.pattern, taken.origin + repeat.distance, step->silent);
        if (access.mask) defer_cleared(block, &access, class, (AccessRecord){who | RECORD_COMPARES, stamp.what});
        if ((access.mask = step->taken & ~step->silent))
            defer_cleared(block, &access, class, (AccessRecord){who, stamp.what});
    }
}

void shared_unwind_trace(RaceBlock *block) { trace_unwind(&block->shared.trace, defer_step, block); }

// For an access that has been through the owner filter.
static ALWAYS_INLINE void defer_filtered(RaceBlock *block, const Access *access, AccessClass class) {
    SharedShadow *shadow = &block->shared;
    size_t at = shadow->used;
    if (!has_room(block)) {
        overflow(block, access, class, stamp_of(block, access));
        return;
    }
    defer(block, access, class);
    journal_mark(shadow->journal + at);
    if (shadow->filtered == at) shadow->filtered = shadow->used;
}

// The regions of the classes that could conflict with an access. One that can be deferred is safe from its own class.
static Regions regions_against(const Regions by_class[CLASS_COUNT], AccessClass class, bool deferrable) {
    return by_class[CLASS_WRITE] | (class == CLASS_READ ? 0 : by_class[CLASS_READ]) |
           (class == CLASS_ATOMIC && deferrable ? 0 : by_class[CLASS_ATOMIC]);
}

static ALWAYS_INLINE ShadowTable *table_for(SharedShadow *shadow, const Access *access) {
    unsigned number = table_number(access_class(access), __builtin_ctz(access->size));
    if (!shadow->tables.at[number]) return tables_open(&shadow->tables, number);
    shadow->tables.live |= 1u << number;
    return shadow->tables.at[number];
}

// Brings the owner filter and the tables up to date.
static NOINLINE void flush_journal(RaceBlock *block) {
    SharedShadow *shadow = &block->shared;
    filter_journal(block);
    journal_replay(shadow->journal, shadow->used, &(JournalReplay){&shadow->tables, window_for(block)});
    shadow->used = shadow->filtered = 0;
}

// Gives true if the regions or the owner filter show that the access cannot race. Otherwise the tables are up to date.
static ALWAYS_INLINE bool passes_filters(RaceBlock *block, const Access *access, Regions regions) {
    SharedShadow *shadow = &block->shared;
    AccessClass class = access_class(access);
    bool deferrable = access->kind != ACCESS_WRITE;
    bool is_alone = deferrable && !(regions & regions_against(shadow->touched, class, deferrable));
    // A strong write is safe from no other class, nor from its own.
    shadow->touched[deferrable ? class : CLASS_WRITE] |= regions;
    if (is_alone) {
        if (has_room(block)) {
            defer(block, access, class);
            shadow->unfiltered[class] |= regions;
        } else {
            overflow(block, access, class, stamp_of(block, access));
            shadow->overlooked[class] |= regions;
        }
        return true;
    }
    if (regions & regions_against(shadow->unfiltered, CLASS_WRITE, false)) filter_journal(block);
    bool is_suspect = filter_access(block, access, access->kind, stamp_of(block, access), UINT32_MAX);
    if (!is_suspect && !(regions & regions_against(shadow->overlooked, class, deferrable))) {
        defer_filtered(block, access, class);
        return true;
    }
    shadow->has_suspected = true;
    flush_journal(block);
    return false;
}

void shared_access(RaceBlock *block, const Access *access) {
    SharedShadow *shadow = &access->owner->shared;
    ASSERT(access->owner == block || block->launch->clustered);
    if (UNLIKELY(access->owner != block)) visits_note(block, access);
    shared_leave_trace(access->owner);
    Regions regions = regions_of(shadow, access);
    if (shadow->only_read) end_only_read(shadow);
    if (UNLIKELY(regions & shadow->async.regions)) async_shadow_judge(block, access);
    bool is_cleared = !block->launch->clustered && passes_filters(block, access, regions);
    ShadowTable *table = is_cleared ? NULL : table_for(shadow, access);
    if (table) {
        RecordWindow window = window_for(block);
        judge_access(block, access, &shadow->tables, table, &window);
    } else if (access->kind == ACCESS_WRITE) {
        access_store(access, access->mask);
    }
}

void shared_judge_range(RaceBlock *block, const Access *range) {
    SharedShadow *shadow = &range->owner->shared;
    shared_leave_trace(range->owner);
    Regions regions = regions_of(shadow, range);
    AccessClass class = access_class(range);
    if (shadow->only_read) end_only_read(shadow);
    if (regions & shadow->async.regions) async_shadow_judge(block, range);
    if (!block->launch->clustered) {
        if (!(regions & regions_against(shadow->touched, class, false))) return;
        flush_journal(block);
    }
    RecordWindow window = window_for(block);
    judge_range(block, range, &shadow->tables, shadow->tables.live & tables_against(class), &window, false);
}

bool shared_may_be_written(RaceBlock *owner, Range bytes) {
    shared_leave_trace(owner);
    const SharedShadow *shadow = &owner->shared;
    Regions written = regions_against(shadow->touched, CLASS_READ, false) | shadow->async.counted;
    return owner->launch->clustered ||
           written & regions_in(shadow, (Range){bytes.low, min_u64(bytes.high, shadow->tables.size)});
}

void shared_record(RaceBlock *block, const Access *access) {
    SharedShadow *shadow = &access->owner->shared;
    shared_leave_trace(access->owner);
    if (shadow->only_read) end_only_read(shadow);
    if (!block->launch->clustered && passes_filters(block, access, regions_of(shadow, access))) return;
    ShadowTable *table = table_for(shadow, access);
    LinePiece pieces[MAX_PIECES];
    RecordWindow window = window_for(block);
    unsigned count = table ? pieces_cut(pieces, access, stamp_of(block, access), true) : 0;
    for (unsigned i = 0; i < count; i++)
        table_note(table, pieces[i].line, pieces[i].record, access_class(access) == CLASS_WRITE, &window);
}
