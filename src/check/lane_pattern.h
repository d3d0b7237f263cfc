// Where a warp's lanes lie from one another. An instruction seldom has more than a few such patterns, so each is worked
// out once, and an access is then a pattern and an origin.
//
// Patterns are interned and never change, so equal ones have one address for the life of the process.
#pragma once

#include "check/access.h"

enum { PATTERN_NUMBER_BITS = 15, WIDEST_PATTERN = 1 << 30, SPAN_GRANULES = 64 };

enum { QUAD_PIECE = 16, MAX_QUAD_PIECES = 3 };

// Some of the granules from `first` on.
typedef struct GranuleSpan {
    uint64_t first, granules;
} GranuleSpan;

typedef struct LanePattern {
    _Alignas(64) uint32_t offsets[WARP_SIZE]; // in bytes; the lowest is 0, and so is that of an absent lane
    // If each four lanes lie close together, a few loads and shuffles fetch them.
    uint32_t shuffles[WARP_SIZE];  // the places of each lane's four bytes, from its quad's start
    uint32_t quads[WARP_SIZE / 4]; // those starts
    uint64_t layout;               // as an Access has it: `offsets`, or `halves`, or 0 if it needs neither
    LaneMask lanes;
    uint32_t reach;  // to the end of the farthest lane; below WIDEST_PATTERN
    uint16_t number; // from 1
    uint8_t size;    // of each lane's access
    AccessShape shape;
    bool has_repeats; // some lanes are at one place
    uint8_t span_count;
    uint8_t quad_pieces; // how many times QUAD_PIECE bytes any quad takes; 0 if more than MAX_QUAD_PIECES
    GranuleSpan spans[]; // all that it covers, in granules of granule_log_of(size)
} LanePattern;

static inline unsigned granule_log_of(unsigned size) { return size > 2 ? 2 : size - 1; }

// The hash of some offsets, which must be 0 for absent lanes.
static ALWAYS_INLINE uint32_t lane_pattern_hash(const uint32_t *offsets, LaneMask lanes, unsigned size) {
    uint32_t sum = lanes * 0x85ebca6bu + size;
    FOR_EACH_LANE (lane) sum += (offsets[lane] ^ offsets[lane] >> 9) * (0x9e3779b1u * (2 * lane + 1) ^ lane << 11);
    return (sum ^ sum >> 15) * 0x846ca68bu;
}

// These are thread-safe, and give NULL if there is no such pattern, or no room for it.
const LanePattern *lane_pattern_find(uint32_t hash, const uint32_t *offsets, LaneMask lanes, unsigned size);
const LanePattern *lane_pattern_add(uint32_t hash, const uint32_t *offsets, LaneMask lanes, unsigned size);
const LanePattern *lane_pattern_numbered(unsigned number);

// Sets where the lanes of an access are.
static ALWAYS_INLINE void access_set_pattern(Access *access, const LanePattern *pattern, uint64_t origin,
                                             LaneMask lanes) {
    access->origin = origin;
    access->mask = lanes;
    access->size = pattern->size;
    access->shape = pattern->shape;
    access->offsets = (const uint32_t *)pattern->layout;
}
