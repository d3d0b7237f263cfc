// The quick way in. In shared memory an access is a step of a trace. In global memory it is one more on a lattice,
// after the touch filter if the launch writes there. Whatever is left over takes the ordinary way.
#include "check/series.h"

#include "check/race/async.h"
#include "check/race/filtering.h"
#include "check/race/global.h"
#include "check/race/lattice.h"
#include "check/race/repeats.h"
#include "check/race/shared.h"

// Another worker may be offering a shadow of its own at this moment, in vain.
static ALWAYS_INLINE RaceShadow *races_of(const AccessSeries *series) {
    return __atomic_load_n(&series->allocation->races, __ATOMIC_ACQUIRE);
}

static ALWAYS_INLINE Access access_of(RaceBlock *block, const AccessSeries *series, uint64_t origin, LaneMask lanes,
                                      unsigned warp, AccessKind kind) {
    Access access = {series->allocation,   series->allocation ? NULL : block,
                     .site = series->site, .warp = warp,
                     .kind = kind,         .scope = SCOPE_SYSTEM};
    access_set_pattern(&access, series->pattern, origin, lanes);
    if (kind == ACCESS_WRITE) return access;
    access.repeats = series->repeats;
    access.repeat_count = series->repeat_count;
    return access;
}

static NOINLINE void read_ordinarily(RaceBlock *block, const AccessSeries *series, uint64_t origin, LaneMask lanes,
                                     unsigned warp) {
    Access access = access_of(block, series, origin, lanes, warp, ACCESS_READ);
    race_access(block, &access);
}

static ALWAYS_INLINE TraceStep step_of(RaceBlock *block, const AccessSeries *series, uint64_t origin, LaneMask lanes,
                                       unsigned warp, bool writes) {
    RaceWarp *state = &block->warps[warp];
    uint32_t syncs = state->synced.whole > block->barrier ? state->synced.whole - block->barrier : 0;
    state->has_acted = true;
    TraceStep step =
        trace_step((TraceAccess){series->pattern, origin, series->site, warp, series->repeat_count, syncs, writes});
    step.lanes = lanes;
    step.repeats = series->repeats;
    step.epoch = writes ? state->for_writes : state->now;
    return step;
}

// If the data has been seen to decide which lanes of a series run, any may that ran the warp's step before.
static void widen(RaceBlock *block, const AccessSeries *series, TraceStep *step) {
    const Trace *trace = &block->shared.trace;
    const TraceStep *before = trace->parent ? &trace->steps.items[trace->parent] : NULL;
    if (!series->lanes_vary || trace->is_exact || !before ||
        trace_step_access(before).warp != trace_step_access(step).warp)
        return;
    Access wide;
    access_set_pattern(&wide, series->pattern, trace_step_access(step).origin,
                       step->lanes | (before->lanes & series->pattern->lanes));
    if (access_bounds(&wide).high + (series->repeat_count ? series->repeats[series->repeat_count - 1].distance : 0) >
        block->shared.tables.size)
        return;
    step->lanes = wide.mask;
    step->optional = step->lanes;
    shared_filter_step(block, step);
}

// Judges an access that the trace does not have, and adds it there if the filters clear it.
static void judge_step(RaceBlock *block, AccessSeries *series, TraceStep *step, const Access *access) {
    SharedShadow *shadow = &block->shared;
    Trace *trace = &shadow->trace;
    if (trace->state == TRACE_FOLLOWING) {
        series->lanes_vary |= trace_same_place(trace->next, step);
        shared_unwind_trace(block);
    }
    bool records = trace->state == TRACE_RECORDING;
    if (records && !shadow->has_suspected) widen(block, series, step);
    trace->state = TRACE_OFF;
    (access->kind == ACCESS_WRITE ? race_write : race_access)(block, access);
    if (records && !shadow->has_suspected && !shadow->has_overflowed)
        trace_record(trace, step, &block->launch->trace_budget);
}

static NOINLINE void read_off_trace(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes,
                                    unsigned warp) {
    if (repeats_mute_series(block, series, origin, lanes)) return;
    Trace *trace = &block->shared.trace;
    TraceStep step = step_of(block, series, origin, lanes, warp, false);
    if (trace->state == TRACE_FOLLOWING && trace_branch(trace, &step)) return;
    Access access = access_of(block, series, origin, lanes, warp, ACCESS_READ);
    judge_step(block, series, &step, &access);
}

// The stamp of a series' access, with its lanes.
static ALWAYS_INLINE AccessRecord series_stamp(RaceBlock *block, const AccessSeries *series, LaneMask lanes,
                                               unsigned warp, AccessKind kind, bool is_silent) {
    AccessRecord stamp =
        stamp_of(block, &(Access){.site = series->site, .warp = warp, .kind = kind, .compares = is_silent});
    stamp.what |= lanes;
    return stamp;
}

static ALWAYS_INLINE uint64_t kind_of(const AccessSeries *series, LaneMask lanes, bool is_silent) {
    _Static_assert(SITE_BITS + 1 + 8 <= WARP_SIZE, "the parts of a kind fit");
    return (uint64_t)lanes << WARP_SIZE | (uint32_t)(series->repeat_count << 1 | is_silent) << SITE_BITS | series->site;
}

static ALWAYS_INLINE bool is_like_last(const JournalTrack *track, const AccessSeries *series, const RaceShadow *shadow,
                                       uint64_t kind) {
    return track->kind == kind && track->pattern == series->pattern &&
           track->use == __atomic_load_n(&shadow->use, __ATOMIC_RELAXED);
}

// Whole warps have a track to themselves, which the others cannot lead astray.
static ALWAYS_INLINE JournalTrack *track_of(AccessSeries *series, LaneMask lanes) {
    return LIKELY(lanes == ALL_LANES) ? &series->tracks[0] : &series->tracks[1];
}

// As stamp_of has it.
static ALWAYS_INLINE Epoch epoch_of(RaceBlock *block, unsigned warp, AccessKind kind) {
    RaceWarp *state = &block->warps[warp];
    Epoch own = kind == ACCESS_READ ? state->now : state->for_writes;
    state->has_acted = true;
    return min_u64(own > block->barrier ? own : block->barrier, LAST_EPOCH);
}

static ALWAYS_INLINE bool goes_on(const RaceBlock *block, AccessSeries *series, const RaceShadow *shadow,
                                  uint64_t origin, LaneMask lanes, unsigned warp, Epoch epoch, bool is_silent) {
    JournalTrack *track = track_of(series, lanes);
    return is_like_last(track, series, shadow, kind_of(series, lanes, is_silent)) &&
           track_follows(track,
                         (JournalPosition){origin, block->agent << POSITION_AGENT_SHIFT | (epoch * WARP_SIZE + warp)});
}

// Gives the entry's lattice, if it is to have one.
static Lattice *append(JournalChunk *chunk, const AccessSeries *series, uint64_t origin, AccessRecord stamp,
                       AccessClass class, bool has_lattice) {
    Access access;
    access_set_pattern(&access, series->pattern, origin, record_elements(stamp));
    if (access.shape == SHAPE_SCATTERED) access.shape = (AccessShape)ENTRY_BORROWS_OFFSETS;
    uint8_t *at = chunk->entries + chunk->used;
    size_t size = journal_write(at, &access, class, stamp);
    Lattice *lattice = has_lattice ? (Lattice *)(at + size) : NULL;
    if (lattice) {
        ((JournalEntry *)at)->place |= ENTRY_LATTICE;
        *lattice = (Lattice){position_of(origin, stamp), .total = 1, .repeat_count = series->repeat_count};
        for (unsigned i = 0; i < series->repeat_count; i++) lattice->repeats[i] = series->repeats[i];
        size += lattice_size(series->repeat_count);
    } else if (series->repeat_count) {
        size += journal_write_repeats(at + size, at, series->repeats, series->repeat_count);
    }
    chunk->can_extend = false;
    __atomic_store_n(&chunk->used, chunk->used + size, __ATOMIC_RELEASE);
    return lattice;
}

// For an access that is not the next on its track. Gives false if it needs an entry, and there is no chunk.
static NOINLINE bool turn_off(AccessSeries *series, const RaceShadow *shadow, JournalChunk *chunk, uint64_t origin,
                              AccessRecord stamp, AccessClass class) {
    // A lattice costs as much as a few plain entries, so after a short one there are only those for a while.
    enum { SHORT_LATTICE = 4, PATIENCE = 16 };
    JournalTrack *track = track_of(series, record_elements(stamp));
    uint64_t use = __atomic_load_n(&shadow->use, __ATOMIC_RELAXED);
    uint64_t kind = kind_of(series, record_elements(stamp), record_is_silent(stamp));
    bool is_alike = is_like_last(track, series, shadow, kind);
    if (is_alike && track->lattice && track_add_axis(track, position_of(origin, stamp))) return true;
    uint8_t patience = track->patience - (track->patience > 0);
    if (track->use == use && track->lattice && track->lattice->total < SHORT_LATTICE) patience = PATIENCE;
    bool has_lattice = (is_alike && !track->patience && !patience) ||
                       series->repeat_count * sizeof(JournalEntry) > lattice_size(series->repeat_count);
    track->use = use;
    track->kind = kind;
    track->pattern = series->pattern;
    track->lattice = chunk ? append(chunk, series, origin, stamp, class, has_lattice) : NULL;
    track->left = 0;
    track->patience = patience;
    return chunk;
}

static NOINLINE void defer_off_track(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes,
                                     unsigned warp) {
    const RaceShadow *shadow = races_of(series);
    const JournalCursor *cursor = global_cursor(block, series->allocation);
    bool is_current = cursor->use == __atomic_load_n(&shadow->use, __ATOMIC_RELAXED);
    JournalChunk *chunk =
        is_current && cursor->chunk && cursor->chunk->used < cursor->chunk->room ? cursor->chunk : NULL;
    if ((is_current && !cursor->chunk) ||
        !turn_off(series, shadow, chunk, origin, series_stamp(block, series, lanes, warp, ACCESS_READ, false),
                  CLASS_READ))
        read_ordinarily(block, series, origin, lanes, warp);
}

static ALWAYS_INLINE Touch touch(RaceBlock *block, const AccessSeries *series, uint64_t origin, LaneMask lanes,
                                 unsigned warp, bool writes) {
    const LanePattern *pattern = series->pattern;
    TouchFilter *filter = &races_of(series)->filter;
    if (!writes && pattern->shape != SHAPE_CONSECUTIVE && lanes == pattern->lanes &&
        touch_filter_is_shared(filter, pattern, origin))
        return (Touch){TOUCH_SHARED};
    Access access = {series->allocation};
    access_set_pattern(&access, pattern, origin, lanes);
    OwnAccess *own = own_log_draft(&block->own_log, &access, pattern->layout, block->agent, warp);
    if (!touch_filter_claim_run(filter, pattern, origin, lanes, writes))
        return touch_filter_add(filter, &block->own_log, own, pattern, writes);
    own_log_keep(&block->own_log);
    return (Touch){TOUCH_FIRST, own};
}

static NOINLINE void read_written(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes,
                                  unsigned warp) {
    if (repeats_mute_series(block, series, origin, lanes)) return;
    RaceShadow *shadow = races_of(series);
    JournalChunk *chunk = shadow && shadow_is_in(shadow, block->launch, MODE_FILTERING)
                              ? filtering_chunk(block, shadow, series->allocation)
                              : NULL;
    bool is_cleared = chunk;
    for (unsigned i = 0; is_cleared && i <= series->repeat_count; i++)
        is_cleared =
            touch(block, series, origin + (i ? series->repeats[i - 1].distance : 0), lanes, warp, false).verdict;
    if (!is_cleared) {
        read_ordinarily(block, series, origin, lanes, warp);
        return;
    }
    shadow_note_filtered_read(shadow);
    if (!goes_on(block, series, shadow, origin, lanes, warp, epoch_of(block, warp, ACCESS_READ), false))
        turn_off(series, shadow, chunk, origin, series_stamp(block, series, lanes, warp, ACCESS_READ, false),
                 CLASS_READ);
}

void race_series_read_shared(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp) {
    TraceStep step = step_of(block, series, origin, lanes, warp, false);
    if (UNLIKELY(!trace_follows(&block->shared.trace, &step))) read_off_trace(block, series, origin, lanes, warp);
}

void race_series_read_global(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp) {
    const RaceShadow *shadow = races_of(series);
    if (UNLIKELY(!shadow || !shadow_is_in(shadow, block->launch, CLASS_READ)))
        read_written(block, series, origin, lanes, warp);
    else if (UNLIKELY(!goes_on(block, series, shadow, origin, lanes, warp, epoch_of(block, warp, ACCESS_READ), false)))
        defer_off_track(block, series, origin, lanes, warp);
}

// Without definedness, it is for race_write to say which stores count as silent.
static ALWAYS_INLINE bool knows_silence(const RaceBlock *block, LaneMask silent) {
    return LIKELY(block->launch->knows_definedness) || !silent;
}

bool race_series_clear_global(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp,
                              LaneMask silent) {
    RaceShadow *shadow = races_of(series);
    if (UNLIKELY(!shadow || !shadow_is_in(shadow, block->launch, MODE_FILTERING) || block->has_signalled ||
                 !knows_silence(block, silent) || !filtering_chunk(block, shadow, series->allocation)))
        return false;
    if (UNLIKELY(block->queues) && async_has_sources_in(block, series->allocation)) return false;
    Touch cleared = touch(block, series, origin, lanes, warp, true);
    block->cleared.entry = cleared.entry;
    block->cleared.verdict = cleared.verdict;
    return cleared.verdict != TOUCH_SUSPECT;
}

static NOINLINE bool clear_off_trace(RaceBlock *block, const AccessSeries *series, uint64_t origin, LaneMask lanes,
                                     unsigned warp, LaneMask silent) {
    if (repeats_mute_series(block, series, origin, lanes)) return true;
    TraceStep step = step_of(block, series, origin, lanes, warp, true);
    step.silent = silent;
    return block->shared.trace.state == TRACE_FOLLOWING && trace_branch(&block->shared.trace, &step);
}

bool race_series_clear_shared(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp,
                              LaneMask silent) {
    if (!knows_silence(block, silent)) return false;
    TraceStep step = step_of(block, series, origin, lanes, warp, true);
    step.silent = silent;
    return LIKELY(trace_follows(&block->shared.trace, &step)) ||
           clear_off_trace(block, series, origin, lanes, warp, silent);
}

void race_series_write(RaceBlock *block, AccessSeries *series, const Access *access) {
    if (series->allocation) {
        race_write(block, access);
        return;
    }
    TraceStep step = step_of(block, series, access->origin, access->mask, access->warp, true);
    judge_step(block, series, &step, access);
}

// A thread's stores to one place must be replayed in order, so all but its first have plain entries.
static NOINLINE void note_in_parts(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes,
                                   unsigned warp, LaneMask silent) {
    JournalChunk *chunk = global_cursor(block, series->allocation)->chunk;
    RaceShadow *shadow = races_of(series);
    shadow_note_writer(shadow, block->launch->info.work, lanes & ~silent);
    for (int is_silent = 1; is_silent >= 0; is_silent--) {
        LaneMask part = is_silent ? silent : lanes & ~silent;
        if (!part) continue;
        AccessRecord stamp = series_stamp(block, series, part, warp, ACCESS_WRITE, is_silent);
        if (block->cleared.verdict == TOUCH_OVERWRITES || part != lanes)
            append(chunk, series, origin, stamp, CLASS_WRITE, false);
        else
            turn_off(series, shadow, chunk, origin, stamp, CLASS_WRITE);
    }
}

void race_series_written(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp,
                         LaneMask silent) {
    Epoch epoch = epoch_of(block, warp, ACCESS_WRITE);
    OwnAccess *own = block->cleared.entry;
    uint64_t at = (uint64_t)epoch << SITE_BITS | series->site;
    LaneMask written = own->written_at == at ? own->written : 0, changed = own->written_at == at ? own->changed : 0;
    if (!(lanes & ~written) && !(lanes & ~silent & ~changed)) return;
    own->written_at = at;
    own->written = written | lanes;
    own->changed = changed | (lanes & ~silent);
    if (UNLIKELY(block->cleared.verdict == TOUCH_OVERWRITES || (silent && silent != lanes) ||
                 !goes_on(block, series, races_of(series), origin, lanes, warp, epoch, silent)))
        note_in_parts(block, series, origin, lanes, warp, silent);
}
