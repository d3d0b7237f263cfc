#include "check/race/async_shadow.h"

#include "check/race/order.h"
#include "check/race/report.h"
#include "check/race/shared.h"
#include "check/race/unit_shadow.h"

#include <string.h>

enum { THREAD_BITS = 10, ASYNC_EPOCH_SHIFT = THREAD_BITS + SITE_BITS, SOURCE_SHIFT = ASYNC_EPOCH_SHIFT + EPOCH_BITS };
enum { MAX_SOURCES = (1 << (64 - SOURCE_SHIFT)) - 1 };

static unsigned thread_of(AsyncRecord record) { return record % (1u << THREAD_BITS); }
static Epoch epoch_of(AsyncRecord record) { return record >> ASYNC_EPOCH_SHIFT & LAST_EPOCH; }

static const AsyncSource *source_of(const AsyncShadow *shadow, AsyncRecord record) {
    ASSERT((record >> SOURCE_SHIFT) - 1 < shadow->sources.count);
    return &shadow->sources.items[(record >> SOURCE_SHIFT) - 1];
}

// A widened read may end a little past the memory.
static size_t record_bytes(const SharedShadow *shadow) {
    return (shadow->tables.size / ASYNC_WORD + 1) * sizeof(AsyncRecord);
}

void async_shadow_clear(RaceBlock *block) {
    AsyncShadow *async = &block->shared.async;
    async->sources.count = 0;
    async->regions = async->always = block->launch->info.uses_async_proxy ? UINT64_MAX : 0;
    if (async->chunks) unit_shadow_clear(async);
    if (!async->counted) return;
    memset(async->words, 0, record_bytes(&block->shared));
    memset(async->counts, 0, sizeof async->counts);
    async->counted = 0;
}

void async_shadow_free(AsyncShadow *shadow) {
    free(shadow->words);
    ARRAY_FREE(&shadow->sources);
    unit_shadow_free(shadow);
}

static void count_records(AsyncShadow *shadow, unsigned region, int32_t change) {
    ASSERT(change >= 0 || shadow->counts[region] >= (uint32_t)-change);
    shadow->counts[region] += change;
    shadow->counted &= ~((Regions)1 << region);
    shadow->counted |= (Regions)(shadow->counts[region] != 0) << region;
    shadow->regions = shadow->counted | shadow->always;
}

static uint32_t lane_bytes(const Access *access) {
    return access->shape == SHAPE_BOX ? box_reach_bytes(access->box) : access->size;
}

// Gives each lane's words the record `first` plus the lane, or with a `first` of 0, clears them.
static ALWAYS_INLINE void set_records(const Access *access, AsyncRecord *restrict records, AsyncRecord first) {
    SharedShadow *shadow = &access->owner->shared;
    unsigned words_log = shadow->region_log - __builtin_ctz(ASYNC_WORD), region = 0;
    uint32_t words = lane_bytes(access) / ASYNC_WORD;
    int32_t change = 0;
    FOR_EACH_BIT (lane, access->mask) {
        uint32_t start = access_offset(access, lane) / ASYNC_WORD;
        for (uint32_t word = start; word < start + words; word++) {
            if (UNLIKELY(word >> words_log != region)) {
                count_records(&shadow->async, region, change);
                region = word >> words_log;
                change = 0;
            }
            change += (first != 0) - (records[word] != 0);
            records[word] = first ? first + lane : 0;
        }
    }
    count_records(&shadow->async, region, change);
}

// From 1; 0 if there is no room for it.
static uint64_t number_of(AsyncShadow *shadow, AsyncSource source) {
    for (size_t i = 0; i < shadow->sources.count; i++)
        if (!memcmp(&shadow->sources.items[i], &source, sizeof source)) return i + 1;
    return shadow->sources.count < MAX_SOURCES && ARRAY_PUSH(&shadow->sources, source) ? shadow->sources.count : 0;
}

void async_shadow_record(RaceBlock *block, const Access *access, AgentId agent, Epoch epoch) {
    SharedShadow *shadow = &access->owner->shared;
    ASSERT(!shadow->only_read);
    AsyncRecord **records = &shadow->async.words;
    uint64_t source = number_of(&shadow->async, (AsyncSource){agent, block->agent});
    if (!source || (!*records && !(*records = calloc(1, record_bytes(shadow))))) {
        finding_unchecked("races with some asynchronous copies: there was no room to track them");
        return;
    }
    // Past the last epoch that a record can hold, operations seem earlier than they are, and so ended.
    set_records(access, *records,
                source << SOURCE_SHIFT | min_u64(epoch, LAST_EPOCH) << ASYNC_EPOCH_SHIFT |
                    (uint64_t)access->site << THREAD_BITS | (uint64_t)access->warp * WARP_SIZE);
}

void async_shadow_drop_writes(const Access *access) {
    AsyncRecord *writes = access->owner->shared.async.words;
    if (writes) set_records(access, writes, 0);
}

// The lanes of a record's warp whose operations in its epoch have ended: as some lanes know, and as the whole block
// does.
typedef struct KnownEnds {
    AsyncRecord record; // less its lane
    LaneMask to_lanes, to_block;
} KnownEnds;

static NOINLINE KnownEnds known_ends(const RaceBlock *block, const Access *access, unsigned lane, AsyncRecord record) {
    AgentId agent = source_of(&access->owner->shared.async, record)->agent;
    unsigned warp = thread_of(record) / WARP_SIZE;
    return (KnownEnds){record / WARP_SIZE, order_clock_lanes(block, access->warp, lane, agent, warp, epoch_of(record)),
                       block->launch->clustered ? 0 : vclock_lanes(block->clocks.known, agent, warp, epoch_of(record))};
}

static NOINLINE bool report(RaceBlock *block, const Access *access, unsigned lane, uint64_t offset) {
    const AsyncShadow *shadow = &access->owner->shared.async;
    AsyncRecord record = shadow->words[offset / ASYNC_WORD];
    unsigned size = min_u64(access->size, ASYNC_WORD);
    if (access->kind == ACCESS_WRITE && access_writes_same(access, lane, offset, size)) return false;
    RacingAccess operation = {source_of(shadow, record)->issuer, thread_of(record),
                              record >> THREAD_BITS & ((1u << SITE_BITS) - 1), ACCESS_WRITE};
    report_in_kernel(block, &(Race){side_of_lane(block, access, lane), operation, NULL, offset, size, CAUSE_IN_FLIGHT});
    return true;
}

// For lanes that have the same clock.
static void judge_lanes(RaceBlock *block, const Access *access, LaneMask lanes) {
    SharedShadow *shadow = &access->owner->shared;
    AsyncRecord *records = shadow->async.words;
    uint32_t size = lane_bytes(access);
    KnownEnds ends = {0};
    FOR_EACH_BIT (lane, lanes) {
        uint64_t start = access_offset(access, lane);
        for (uint64_t offset = start; offset < start + size; offset += ASYNC_WORD) {
            AsyncRecord record = records[offset / ASYNC_WORD];
            if (!record) continue;
            if (record / WARP_SIZE != ends.record) ends = known_ends(block, access, lane, record);
            if (ends.to_block >> record % WARP_SIZE & 1) {
                records[offset / ASYNC_WORD] = 0;
                count_records(&shadow->async, offset >> shadow->region_log, -1);
            } else if (!(ends.to_lanes >> record % WARP_SIZE & 1) && report(block, access, lane, offset)) {
                break;
            }
        }
    }
}

void async_shadow_judge(RaceBlock *block, const Access *access) {
    const SharedShadow *shadow = &access->owner->shared;
    if (shadow->async.always && access->shape != SHAPE_BOX) unit_shadow_access(block, access);
    if (shadow->async.always &&
        !(shadow->async.counted && shadow->async.counted & regions_in(shadow, access_bounds(access))))
        return;
    for (LaneMask rest = access->mask, lanes; rest; rest &= ~lanes) {
        lanes = order_lanes_alike(block, access->warp, rest);
        judge_lanes(block, access, lanes);
    }
}
