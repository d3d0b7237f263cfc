#include "check/race/own_log.h"

#include "base/map.h"

#include <string.h>

enum { LONGEST_LOG = 1 << 16, FIRST_INDEX = 64 };

// Of all logs together, past their first few entries.
static int64_t budget = (int64_t)48 << 20;

bool own_log_grow(OwnLog *log) {
    size_t before = log->entries.capacity;
    if (before >= LONGEST_LOG || (before >= FIRST_INDEX && __atomic_load_n(&budget, __ATOMIC_RELAXED) <= 0) ||
        !ARRAY_RESERVE(&log->entries, before + 1))
        return false;
    __atomic_sub_fetch(&budget, (log->entries.capacity - before) * sizeof(OwnAccess), __ATOMIC_RELAXED);
    return true;
}

// Lanes that are scattered may have no origin to speak of, so there the first one's place counts.
static uint32_t first_slot(const OwnLog *log, const OwnAccess *access) {
    uint64_t place =
        access->shape == SHAPE_SCATTERED ? own_access_offset(access, __builtin_ctz(access->lanes)) : access->origin;
    return hash_mix(access->warp + (uintptr_t)access->allocation, place) & (log->index_size - 1);
}

void own_log_index(OwnLog *log) {
    if (2 * log->entries.count > log->index_size) {
        uint32_t size = log->index_size ?: FIRST_INDEX, *index;
        while (size < 4 * log->entries.count) size *= 2;
        if (!(index = calloc(size, sizeof *index))) return;
        free(log->index);
        log->index = index;
        log->index_size = size;
        log->indexed = 0;
    }
    for (; log->indexed < log->entries.count; log->indexed++) {
        uint32_t slot = first_slot(log, &log->entries.items[log->indexed]);
        while (log->index[slot]) slot = (slot + 1) & (log->index_size - 1);
        log->index[slot] = log->indexed + 1;
    }
}

static bool holds_lane(const OwnAccess *entry, const OwnAccess *access, unsigned lane) {
    return own_access_offset(access, lane) - own_access_offset(entry, lane) <= (uint64_t)entry->size - access->size;
}

static LaneMask lanes_within(OwnAccess *entry, const OwnAccess *access, OwnAccess **whole) {
    LaneMask lanes = entry->lanes & access->lanes;
    if (entry->warp != access->warp || entry->allocation != access->allocation || entry->size < access->size ||
        !lanes || !holds_lane(entry, access, __builtin_ctz(lanes)))
        return 0;
    bool is_alike = entry->shape == access->shape && entry->layout == access->layout && entry->size == access->size;
    FOR_EACH_BIT (lane, is_alike ? 0 : lanes)
        if (!holds_lane(entry, access, lane)) lanes &= ~(1u << lane);
    if (lanes == access->lanes && entry->size == access->size) *whole = entry;
    return lanes;
}

LaneMask own_log_search(const OwnLog *log, const OwnAccess *access, OwnAccess **whole) {
    LaneMask lanes = 0;
    for (uint32_t slot = log->indexed ? first_slot(log, access) : 0;
         log->indexed && log->index[slot] && lanes != access->lanes; slot = (slot + 1) & (log->index_size - 1))
        lanes |= lanes_within(&log->entries.items[log->index[slot] - 1], access, whole);
    for (size_t at = log->entries.count, left = RECENT_OWN_ACCESSES; at-- && left-- && lanes != access->lanes;)
        lanes |= lanes_within(&log->entries.items[at], access, whole);
    return lanes;
}

void own_log_clear(OwnLog *log) {
    if (log->indexed) memset(log->index, 0, log->index_size * sizeof *log->index);
    log->entries.count = log->indexed = 0;
}

void own_log_free(OwnLog *log) {
    __atomic_add_fetch(&budget, log->entries.capacity * sizeof(OwnAccess), __ATOMIC_RELAXED);
    ARRAY_FREE(&log->entries);
    free(log->index);
    *log = (OwnLog){0};
}
