#include "check/race/owner_filter.h"

#include <stdlib.h>
#include <string.h>

// An owner word, from the top: its version, a warp, a lane of that warp, how any warp has touched the granule since the
// barrier, and how that warp has since its lanes last met. A warp or a lane has a flag for "and others". A way of
// touching is a bit for reads and a bit for atomics, and a write is both: different threads conflict when both bits are
// set. Lanes have a third, which accesses leave clear if their lanes are known to count on lockstep.
enum {
    NOT_IN_STEP = 1 << 4,
    LANE_WAYS = 3 | NOT_IN_STEP,
    WARP_WAYS = 3 << 2,
    WAYS = LANE_WAYS | WARP_WAYS,
    LANE_SHIFT = 5,
    OTHER_LANES = WARP_SIZE << LANE_SHIFT,
    LANE_FIELD = 2 * OTHER_LANES - (1 << LANE_SHIFT),
    OWNER_WARP_SHIFT = 11,
    OTHER_WARPS = 32 << OWNER_WARP_SHIFT,
    WARP_FIELD = 2 * OTHER_WARPS - (1 << OWNER_WARP_SHIFT),
    VERSION_SHIFT = 17,
    LAST_VERSION = INT16_MAX,
};

// It has no branches, so that it can be done for many granules at once.
static ALWAYS_INLINE uint32_t merge(uint32_t old, uint32_t own, uint32_t void_below, uint32_t *suspicion) {
    old = old < void_below ? own : old;
    uint32_t difference = old ^ own, both = old | own;
    uint32_t other_warp = difference & WARP_FIELD ? UINT32_MAX : 0;
    uint32_t same_version = difference >> VERSION_SHIFT ? 0 : UINT32_MAX;
    uint32_t other_lane = (difference | (own & OTHER_LANES)) & LANE_FIELD ? same_version : 0;
    *suspicion |=
        ((both & WARP_WAYS) == WARP_WAYS ? other_warp : 0) | ((both & LANE_WAYS) == LANE_WAYS ? other_lane : 0);
    return own | (old & (WARP_WAYS | (same_version & LANE_WAYS))) | (other_warp & OTHER_WARPS) |
           (other_lane & OTHER_LANES);
}

static ALWAYS_INLINE uint32_t own_half(uint32_t *granules, LaneMask mask, uint32_t own, uint32_t void_below,
                                       unsigned width_log) {
    uint32_t count = (uint32_t)HALF_WARP << width_log, changes = 0, suspicion = 0;
    // Most often every granule is void, or is its lane's already.
    for (uint32_t i = 0; i < count; i++) {
        uint32_t lane = i >> width_log, old = granules[i];
        changes |= (old ^ (own | lane << LANE_SHIFT)) & -(old >= void_below) & -(mask >> lane & 1);
    }
    if (LIKELY(changes <= WAYS)) {
        for (uint32_t i = 0; i < count; i++) {
            uint32_t lane = i >> width_log, active = -(mask >> lane & 1), old = granules[i];
            granules[i] = (old & (-(old >= void_below) | ~active)) | ((own | lane << LANE_SHIFT) & active);
        }
        return 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t lane = i >> width_log, active = -(mask >> lane & 1), old = granules[i], suspect = 0;
        granules[i] = old ^ ((old ^ merge(old, own | lane << LANE_SHIFT, void_below, &suspect)) & active);
        suspicion |= suspect & active;
    }
    return suspicion;
}

// Each half of the warp is consecutive, and each lane has 2^width_log granules.
HOST_VECTOR_CLONES static uint32_t own_runs(uint32_t *low, uint32_t *high, LaneMask mask, uint32_t own,
                                            uint32_t void_below, unsigned width_log) {
    uint32_t suspicion = 0;
    if (mask == ALL_LANES && !width_log) {
        suspicion = own_half(low, ALL_LANES, own, void_below, 0);
        return suspicion | own_half(high, ALL_LANES, own | HALF_WARP << LANE_SHIFT, void_below, 0);
    }
    for (; mask; mask >>= HALF_WARP, low = high, own |= HALF_WARP << LANE_SHIFT)
        suspicion |=
            width_log ? own_half(low, mask, own, void_below, width_log) : own_half(low, mask, own, void_below, 0);
    return suspicion;
}

static ALWAYS_INLINE void own_one(uint32_t *granule, uint32_t own, uint32_t void_below, uint32_t *suspicion) {
    uint32_t old = *granule < void_below ? own : *granule;
    *granule = LIKELY((old ^ own) <= WAYS) ? old | own : merge(old, own, void_below, suspicion);
}

static NOINLINE uint32_t own_lanes(const OwnerFilter *filter, const Access *access, uint32_t own, uint32_t void_below) {
    uint32_t suspicion = 0, origin = access->origin, *granules = filter->granules;
    unsigned granule_log = filter->granule_log, width = access->size >> granule_log;
    const uint32_t *offsets = access->offsets;
    if (access->shape == SHAPE_SCATTERED && access->mask == ALL_LANES && width == 1) {
#pragma GCC unroll 8
        FOR_EACH_LANE (lane)
            own_one(&granules[(origin + offsets[lane]) >> granule_log], own + (lane << LANE_SHIFT), void_below,
                    &suspicion);
        return suspicion;
    }
    FOR_EACH_BIT (lane, access->mask) {
        uint32_t *granule = &granules[access_offset(access, lane) >> granule_log];
        for (unsigned i = 0; i < width; i++) own_one(granule + i, own | lane << LANE_SHIFT, void_below, &suspicion);
    }
    return suspicion;
}

// These lanes are all at one place.
static uint32_t own_point(const OwnerFilter *filter, const Access *access, LaneMask lanes, uint32_t own,
                          uint32_t void_below) {
    if (!lanes) return 0;
    unsigned lane = __builtin_ctz(lanes), width = access->size >> filter->granule_log;
    uint32_t suspicion = 0, *granule = &filter->granules[access_offset(access, lane) >> filter->granule_log];
    own |= lane << LANE_SHIFT | (lanes & (lanes - 1) ? OTHER_LANES : 0);
    for (unsigned i = 0; i < width; i++) granule[i] = merge(granule[i], own, void_below, &suspicion);
    return suspicion;
}

static size_t granule_count(const OwnerFilter *filter, unsigned granule_log) {
    return (filter->size >> granule_log) + 1;
}

static NOINLINE bool refine(OwnerFilter *filter, unsigned granule_log) {
    uint32_t *granules = calloc(granule_count(filter, granule_log), sizeof *granules);
    if (!granules) return false;
    for (size_t i = 0; filter->granules && i < granule_count(filter, granule_log); i++)
        granules[i] = filter->granules[i >> (filter->granule_log - granule_log)];
    free(filter->granules);
    filter->granules = granules;
    filter->granule_log = granule_log;
    return true;
}

bool owner_filter_add(OwnerFilter *filter, const Access *access, AccessKind kind, unsigned warp, uint32_t syncs,
                      bool is_in_step) {
    static const uint32_t ways[] = {[ACCESS_READ] = 0x5, [ACCESS_ATOMIC] = 0xa, [ACCESS_WRITE] = 0xf};
    unsigned size_log = __builtin_ctz(access->size);
    if (UNLIKELY(!filter->granules || size_log < filter->granule_log) && !refine(filter, size_log)) return true;
    // When versions run out, a __syncwarp goes unnoticed.
    uint32_t version = min_u64((uint64_t)filter->first_version + syncs, LAST_VERSION);
    if (version > filter->last_version) filter->last_version = version;
    uint32_t own = version << VERSION_SHIFT | warp << OWNER_WARP_SHIFT | ways[kind] | (is_in_step ? 0 : NOT_IN_STEP);
    uint32_t void_below = filter->first_version << VERSION_SHIFT;
    ASSERT(filter->first_version <= version && access_bounds(access).high <= filter->size + access->size);
    if (access->shape == SHAPE_UNIFORM) return own_point(filter, access, access->mask, own, void_below);
    if (access->shape == SHAPE_TWO_POINTS)
        return own_point(filter, access, access->mask & LOW_HALF, own, void_below) |
               own_point(filter, access, access->mask & ~LOW_HALF, own, void_below);
    bool row_fits = access->origin < filter->size && filter->size - access->origin >= (uint32_t)WARP_SIZE << size_log;
    if (access->shape == SHAPE_CONSECUTIVE ? row_fits : access->shape == SHAPE_TWO_RUNS)
        return own_runs(filter->granules + (access_offset(access, 0) >> filter->granule_log),
                        filter->granules + (access_offset(access, HALF_WARP) >> filter->granule_log), access->mask, own,
                        void_below, size_log - filter->granule_log);
    return own_lanes(filter, access, own, void_below);
}

void owner_filter_after_barrier(OwnerFilter *filter) {
    if (filter->last_version >= LAST_VERSION / 2) {
        if (filter->granules)
            memset(filter->granules, 0, granule_count(filter, filter->granule_log) * sizeof *filter->granules);
        filter->last_version = 0;
    }
    filter->first_version = ++filter->last_version;
}

void owner_filter_free(OwnerFilter *filter) { free(filter->granules); }
