// What threads have touched, so that the touch filter can tell when one comes back to its own elements.
//
// It may forget, which only makes the filter suspect more. Entries are appended, and are indexed only when a search of
// the latest few has failed.
#pragma once

#include "base/array.h"
#include "check/race/record.h"

// Some lanes of a warp were the first to touch these places.
typedef struct OwnAccess {
    uint64_t origin;
    union { // as in an Access; offsets are a pattern's, or a journal's
        const uint32_t *offsets;
        uint32_t halves[2];
        uint64_t layout;
    };
    const Allocation *allocation;
    uint64_t warp; // its agent and number
    LaneMask lanes;
    uint8_t size;
    AccessShape shape;
    // The lanes whose stores at one site and epoch the journal has, so that a loop need not enter them again.
    LaneMask written, changed;
    uint64_t written_at;
} OwnAccess;

// Zeroed, it is empty and ready.
typedef struct OwnLog {
    ARRAY(OwnAccess) entries;
    uint32_t *index; // entries' numbers from 1, by a hash of the warp and the place
    uint32_t index_size, indexed;
    OwnAccess spare; // stands in for the next entry when there is no room
} OwnLog;

static ALWAYS_INLINE uint64_t own_access_offset(const OwnAccess *own, unsigned lane) {
    return access_offset(
        &(Access){.origin = own->origin, .offsets = own->offsets, .size = own->size, .shape = own->shape}, lane);
}

bool own_log_grow(OwnLog *log);

// Writes an access down as the next entry, which counts only once it is kept. It is filled in place, since a copy would
// have to wait for the small stores before it.
static ALWAYS_INLINE OwnAccess *own_log_draft(OwnLog *log, const Access *access, uint64_t layout, AgentId agent,
                                              unsigned warp) {
    bool has_room = LIKELY(log->entries.count < log->entries.capacity) || own_log_grow(log);
    OwnAccess *entry = has_room ? &log->entries.items[log->entries.count] : &log->spare;
    entry->origin = access->origin;
    entry->layout = layout;
    entry->allocation = access->allocation;
    entry->warp = agent * WARP_SIZE + warp;
    entry->lanes = access->mask;
    entry->size = access->size;
    entry->shape = access->shape;
    entry->written_at = 0;
    return entry;
}

static ALWAYS_INLINE void own_log_keep(OwnLog *log) {
    log->entries.count += log->entries.count < log->entries.capacity;
}

static inline uint64_t layout_of(const Access *access) {
    return access->shape == SHAPE_SCATTERED || access->shape >= SHAPE_TWO_RUNS ? (uintptr_t)access->offsets : 0;
}

enum { RECENT_OWN_ACCESSES = 16 };

// One of the warp's latest entries that has all these lanes in the same way, or NULL.
static ALWAYS_INLINE OwnAccess *own_log_find_recent(const OwnLog *log, const OwnAccess *access) {
    for (size_t at = log->entries.count, left = RECENT_OWN_ACCESSES; at-- && left--;) {
        OwnAccess *entry = &log->entries.items[at];
        if (entry->origin == access->origin && entry->layout == access->layout && entry->warp == access->warp &&
            entry->allocation == access->allocation && entry->size == access->size && entry->shape == access->shape &&
            !(access->lanes & ~entry->lanes))
            return entry;
    }
    return NULL;
}

// Brings the index up to date. A log that other threads will search needs that first.
void own_log_index(OwnLog *log);
// The lanes whose bytes the log shows to be their own. *whole is set if one entry has just those bytes of them all.
LaneMask own_log_search(const OwnLog *log, const OwnAccess *access, OwnAccess **whole);

void own_log_clear(OwnLog *log);
void own_log_free(OwnLog *log);
