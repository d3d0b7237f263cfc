#include "check/race/unit_shadow.h"

#include "check/async.h"
#include "check/quirks.h"
#include "check/race/order.h"
#include "check/race/proxy.h"
#include "check/race/report.h"
#include "check/race/shared.h"

#include <string.h>

enum { MAX_RECORDS = 32 }; // in a list; the oldest makes way

typedef ARRAY(UnitRecord) UnitRecords;

typedef struct UnitChunk {
    UnitRecords writes, reads; // of the asynchronous proxy
    UnitRecords ordinary;      // writes that need a fence
    uint64_t written;          // by any ordinary write or cp.async, since the proxy last wrote there
} UnitChunk;

static UnitChunk *chunks_of(SharedShadow *shadow) {
    AsyncShadow *async = &shadow->async;
    if (LIKELY(async->chunks)) return async->chunks;
    size_t count = shadow->tables.size / CHUNK_BYTES + 1;
    if ((async->chunks = calloc(count, sizeof(UnitChunk))))
        async->chunk_count = count;
    else
        finding_unchecked("races with some asynchronous operations: there was no room to track them");
    return async->chunks;
}

void unit_shadow_clear(AsyncShadow *shadow) {
    for (size_t i = 0; i < shadow->chunk_count; i++) {
        UnitChunk *chunk = &shadow->chunks[i];
        chunk->writes.count = chunk->reads.count = chunk->ordinary.count = chunk->written = 0;
    }
}

void unit_shadow_free(AsyncShadow *shadow) {
    for (size_t i = 0; i < shadow->chunk_count; i++) {
        ARRAY_FREE(&shadow->chunks[i].writes);
        ARRAY_FREE(&shadow->chunks[i].reads);
        ARRAY_FREE(&shadow->chunks[i].ordinary);
    }
    free(shadow->chunks);
}

static void append(UnitRecords *records, const UnitRecord *record, uint64_t units) {
    if (records->count == MAX_RECORDS) memmove(records->items, records->items + 1, --records->count * sizeof *record);
    if (ARRAY_PUSH(records, *record)) records->items[records->count - 1].units = units;
}

static void drop_empty(UnitRecords *records) {
    size_t kept = 0;
    ARRAY_EACH (record, records)
        if (record->units && record != &records->items[kept++]) records->items[kept - 1] = *record;
    records->count = kept;
}

static void trim(UnitRecords *records, uint64_t units) {
    ARRAY_EACH (record, records) {
        record->is_trimmed |= (record->units & units) != 0;
        record->units &= ~units;
    }
    drop_empty(records);
}

static bool same_queue(const UnitRecord *a, const UnitRecord *b) {
    return a->agent == b->agent && a->warp == b->warp && a->lanes == b->lanes && a->kind == b->kind;
}

// Operations that end together share a record, which keeps the first one's site. An earlier one of their queue ends no
// later, so it need not be kept.
static void note_operation(UnitRecords *records, const UnitRecord *record, uint64_t units) {
    bool has_merged = false, has_emptied = false;
    ARRAY_EACH (old, records) {
        if (!same_queue(old, record)) continue;
        if (old->epoch == record->epoch) {
            old->units |= units;
            has_merged = true;
        } else if (old->epoch < record->epoch) {
            has_emptied |= !(old->units &= ~units);
        }
    }
    if (has_emptied) drop_empty(records);
    if (!has_merged) append(records, record, units);
}

static void note_ordinary(UnitRecords *records, const UnitRecord *record, uint64_t units) {
    UnitRecord *same = NULL;
    ARRAY_EACH (old, records)
        if (old->warp == record->warp && old->site == record->site && old->epoch == record->epoch &&
            old->agent == record->agent)
            same = old;
    if (same) {
        units = same->units |= units;
        same->lanes |= record->lanes;
    }
    bool has_emptied = false;
    ARRAY_EACH (old, records) {
        if (old->warp != record->warp || old->agent != record->agent || old->epoch >= record->epoch ||
            old->units & ~units)
            continue;
        old->units = 0;
        has_emptied = true;
    }
    if (has_emptied) drop_empty(records);
    if (!same) append(records, record, units);
}

// Lanes with one clock, and the latest answer of that clock: a tile's chunks mostly hold the same records.
typedef struct UnitQuery {
    RaceBlock *block;
    const Access *access;
    unsigned lane;
    AgentId agent;
    uint64_t when; // the warp, the epoch, and whether it was asked of fences
    LaneMask ended;
} UnitQuery;

static LaneMask ended_lanes(UnitQuery *query, const UnitRecord *old) {
    bool is_ordinary = old->hazard == HAZARD_NO_SHARED_FENCE;
    uint64_t when = (uint64_t)old->epoch << 8 | old->warp << 1 | is_ordinary;
    if (query->agent == old->agent && query->when == when) return query->ended;
    query->agent = old->agent;
    query->when = when;
    unsigned warp = query->access->warp;
    return query->ended = is_ordinary
                              ? proxy_fenced_lanes(query->block, warp, query->lane, FENCE_SHARED, 0, old->agent,
                                                   old->warp, old->epoch)
                              : order_clock_lanes(query->block, warp, query->lane, old->agent, old->warp, old->epoch);
}

static RacingAccess side_of(const UnitRecord *record) {
    return (RacingAccess){record->issuer, record->thread, record->site, record->kind};
}

static uint64_t offset_of(size_t chunk, uint64_t units) {
    return chunk * CHUNK_BYTES + (uint64_t)__builtin_ctzll(units) * UNIT_BYTES;
}

static void report_operation(const UnitQuery *query, const UnitRecord *old, uint64_t offset) {
    report_in_kernel(query->block, &(Race){side_of_lane(query->block, query->access, query->lane), side_of(old), NULL,
                                           offset, UNIT_BYTES, CAUSE_IN_FLIGHT, .hazard = old->hazard});
}

static uint64_t lane_units(const Access *access, uint64_t offset) {
    return (uint64_t)(access->size > UNIT_BYTES ? 3 : 1) << offset / UNIT_BYTES % CHUNK_UNITS;
}

// A store that changes nothing is let through, as elsewhere, unless it refills what is being read.
static NOINLINE void report_lanes(const UnitQuery *query, LaneMask lanes, const UnitRecord *old) {
    const Access *access = query->access;
    FOR_EACH_BIT (lane, lanes) {
        uint64_t offset = access_offset(access, lane);
        if (!(old->units & lane_units(access, offset))) continue;
        bool is_silent = access->kind == ACCESS_WRITE && access_writes_same(access, lane, offset, access->size);
        if (is_silent && !access->completion && !query->block->launch->strict) continue;
        report_in_kernel(query->block, &(Race){side_of_lane(query->block, access, lane), side_of(old), NULL, offset,
                                               access->size, CAUSE_IN_FLIGHT, .hazard = old->hazard});
        return;
    }
}

static ALWAYS_INLINE bool is_in_flight(UnitQuery *query, const UnitRecord *old, uint64_t units) {
    return old->units & units && !(old->kind == ACCESS_ATOMIC && query->access->kind == ACCESS_ATOMIC) &&
           !(ended_lanes(query, old) & old->lanes);
}

static void access_chunk(UnitQuery *query, UnitChunk *chunk, uint64_t units, LaneMask lanes) {
    const Access *access = query->access;
    ARRAY_EACH (old, &chunk->writes)
        if (is_in_flight(query, old, units)) report_lanes(query, lanes, old);
    if (access->kind == ACCESS_READ) return;
    ARRAY_EACH (old, &chunk->reads)
        if (is_in_flight(query, old, units)) report_lanes(query, lanes, old);
    chunk->written |= units;
    // Both CUTLASS and Triton give wgmma what cp.async has brought, with no fence. What it replaces needs none either.
    if (access->completion || access->proxy == PROXY_ASYNC) {
        trim(&chunk->ordinary, units);
        return;
    }
    RaceBlock *block = query->block;
    note_ordinary(&chunk->ordinary,
                  &(UnitRecord){.agent = block->agent,
                                .issuer = block->agent,
                                .epoch = record_epoch(stamp_of(block, access)),
                                .lanes = lanes,
                                .site = access->site,
                                .warp = access->warp,
                                .kind = access->kind,
                                .hazard = HAZARD_NO_SHARED_FENCE},
                  units);
}

void race_proxy_exempt(RaceBlock *block, uint32_t offset, uint32_t size) {
    UnitChunk *chunks = block->launch->info.uses_async_proxy ? chunks_of(&block->shared) : NULL;
    for (uint32_t at = offset; chunks && at < offset + size; at += UNIT_BYTES)
        trim(&chunks[at / CHUNK_BYTES].ordinary, (uint64_t)1 << at / UNIT_BYTES % CHUNK_UNITS);
}

void unit_shadow_access(RaceBlock *block, const Access *access) {
    UnitChunk *chunks = chunks_of(&access->owner->shared);
    for (LaneMask rest = chunks ? access->mask : 0, alike; rest; rest &= ~alike) {
        alike = order_lanes_alike(block, access->warp, rest);
        UnitQuery query = {block, access, __builtin_ctz(alike)};
        uint64_t at = access_offset(access, query.lane) / CHUNK_BYTES, units = 0;
        LaneMask lanes = 0;
        FOR_EACH_BIT (lane, alike) {
            uint64_t offset = access_offset(access, lane);
            if (offset / CHUNK_BYTES != at) {
                access_chunk(&query, &chunks[at], units, lanes);
                at = offset / CHUNK_BYTES;
                units = lanes = 0;
            }
            units |= lane_units(access, offset);
            lanes |= 1u << lane;
        }
        access_chunk(&query, &chunks[at], units, lanes);
    }
}

static bool is_by_memcpy_async(Site site) {
    const SourcePoint *frames;
    for (size_t i = site_frames(site, &frames); i--;)
        if (quirk_applies(QUIRK_LIBCUXX_COPY, frames[i].function)) return true;
    return false;
}

// A record does not say which lane wrote which unit. So one lane without a fence counts only if all units are touched.
static void judge_fences(UnitQuery *query, UnitRecords *records, size_t chunk, uint64_t units) {
    ARRAY_EACH (old, records) {
        if (!(old->units & units)) continue;
        LaneMask unfenced = old->lanes & ~ended_lanes(query, old);
        if (!unfenced || (unfenced != old->lanes && (old->is_trimmed || old->units & ~units))) continue;
        if (is_by_memcpy_async(query->access->site)) return;
        old->thread = old->warp * WARP_SIZE + __builtin_ctz(unfenced);
        report_operation(query, old, offset_of(chunk, old->units & units));
    }
}

// Ordinary accesses have their records in the tables, which take ranges. This gathers units into the longest ones.
typedef struct RangeJudge {
    RaceBlock *block;
    Access range;
    uint64_t end;
} RangeJudge;

static void judge_gathered(RangeJudge *judge) {
    if (judge->end == judge->range.origin) return;
    Access range = judge->range;
    range.box = BOX_OF_BYTES(judge->end - range.origin);
    shared_judge_range(judge->block, &range);
}

static void gather_units(RangeJudge *judge, size_t chunk, uint64_t units) {
    while (units) {
        uint64_t rest = units & (units + (units & -units)), start = offset_of(chunk, units);
        if (start != judge->end) {
            judge_gathered(judge);
            judge->range.origin = start;
        }
        judge->end = start + (uint64_t)__builtin_popcountll(units ^ rest) * UNIT_BYTES;
        units = rest;
    }
}

static void judge_against_lanes(RaceBlock *block, const Access *access, const UnitSet *units, const UnitChunk *chunks) {
    RangeJudge judge = {block, *access};
    judge.range.origin = 0;
    for (size_t at = units->first; at < units->end; at++) {
        uint64_t suspect = units->chunks[at] & (access->kind == ACCESS_READ ? chunks[at].written : UINT64_MAX);
        if (suspect && (access->kind != ACCESS_READ ||
                        shared_may_be_written(access->owner, (Range){at * CHUNK_BYTES, (at + 1) * CHUNK_BYTES})))
            gather_units(&judge, at, suspect);
    }
    judge_gathered(&judge);
}

void unit_shadow_issue(RaceBlock *block, const Access *access, const UnitSet *units, const UnitRecord *record) {
    UnitChunk *chunks = chunks_of(&access->owner->shared);
    if (!chunks) return;
    ASSERT(units->end <= access->owner->shared.async.chunk_count && __builtin_popcount(access->mask) == 1);
    judge_against_lanes(block, access, units, chunks);
    UnitQuery query = {block, access, __builtin_ctz(access->mask)};
    for (size_t at = units->first; at < units->end; at++) {
        UnitChunk *chunk = &chunks[at];
        uint64_t bits = units->chunks[at];
        if (!bits) continue;
        ARRAY_EACH (old, &chunk->writes)
            if (is_in_flight(&query, old, bits)) report_operation(&query, old, offset_of(at, old->units & bits));
        judge_fences(&query, &chunk->ordinary, at, bits);
        if (access->kind == ACCESS_READ) {
            note_operation(&chunk->reads, record, bits);
            continue;
        }
        ARRAY_EACH (old, &chunk->reads)
            if (is_in_flight(&query, old, bits)) report_operation(&query, old, offset_of(at, old->units & bits));
        if (access->kind == ACCESS_WRITE) {
            trim(&chunk->writes, bits);
            trim(&chunk->reads, bits);
            trim(&chunk->ordinary, bits);
            chunk->written &= ~bits;
        }
        note_operation(&chunk->writes, record, bits);
    }
}

void unit_shadow_judge_exit(RaceBlock *block, const VectorClock *known, unsigned thread, Site site) {
    const AsyncShadow *shadow = &block->shared.async;
    for (size_t at = 0; at < shadow->chunk_count; at++) {
        const UnitRecords *lists[] = {&shadow->chunks[at].writes, &shadow->chunks[at].reads};
        for (size_t i = 0; i < COUNT_OF(lists); i++)
            ARRAY_EACH (old, lists[i]) {
                if (vclock_lanes(known, old->agent, old->warp, old->epoch) & old->lanes) continue;
                report_in_kernel(block, &(Race){side_of(old),
                                                {block->agent, thread, site, ACCESS_WRITE},
                                                NULL,
                                                offset_of(at, old->units),
                                                UNIT_BYTES,
                                                CAUSE_IN_FLIGHT,
                                                .hazard = HAZARD_EXIT_IN_FLIGHT});
            }
    }
}
