#include "check/access.h"

#include "host/x86_64/wide_moves.h"

#include <string.h>

HOST_VECTOR_CLONES static Range offsets_bounds(const uint32_t *offsets, LaneMask mask) {
    uint32_t first = offsets[__builtin_ctz(mask)], low = first, high = first;
    FOR_EACH_LANE (lane) {
        uint32_t offset = first ^ ((first ^ offsets[lane]) & -(mask >> lane & 1));
        low = offset < low ? offset : low;
        high = offset > high ? offset : high;
    }
    return (Range){low, high};
}

Range access_scattered_bounds(const Access *access) {
    Range offsets = offsets_bounds(access->offsets, access->mask);
    return (Range){access->origin + offsets.low, access->origin + offsets.high + access->size};
}

bool access_writes_same(const Access *access, unsigned lane, uint64_t offset, unsigned size) {
    if (!access->values) return false;
    size_t start = access->shape == SHAPE_BOX ? 0 : (size_t)lane * access->size;
    const uint8_t *old = access->data + offset,
                  *value = access->values + start + (offset - access_offset(access, lane));
    return size == sizeof(uint32_t) ? !memcmp(old, value, sizeof(uint32_t)) : !memcmp(old, value, size);
}

// Whether these lanes are whole halves of the warp, each of which is consecutive.
static ALWAYS_INLINE bool are_half_runs(const Access *access, LaneMask lanes) {
    return (access->shape == SHAPE_CONSECUTIVE || access->shape == SHAPE_TWO_RUNS) &&
           (lanes == ALL_LANES || lanes == LOW_HALF || lanes == ~(LaneMask)LOW_HALF);
}

static ALWAYS_INLINE uint8_t *half_run(const Access *access, unsigned half, size_t size) {
    return access->data +
           (access->origin + (access->shape == SHAPE_TWO_RUNS ? access->halves[half] : half * size * HALF_WARP));
}

static ALWAYS_INLINE void store_lanes(const Access *access, LaneMask lanes, size_t size) {
    const uint8_t *values = access->values;
    if (are_half_runs(access, lanes)) {
        uint8_t *low = half_run(access, 0, size), *high = half_run(access, 1, size);
        if (lanes & 1) memcpy(low, values, HALF_WARP * size);
        if (lanes >> HALF_WARP) memcpy(high, values + HALF_WARP * size, HALF_WARP * size);
    } else if (access->shape == SHAPE_SCATTERED) {
        uint8_t *start = access->data + access->origin;
        const uint32_t *offsets = access->offsets;
        FOR_EACH_BIT (lane, lanes) memcpy(start + offsets[lane], values + lane * size, size);
    } else if (access->shape == SHAPE_CONSECUTIVE) {
        uint8_t *data = access->data;
        uint64_t origin = access->origin;
        FOR_EACH_BIT (lane, lanes) memcpy(data + (origin + lane * size), values + lane * size, size);
    } else {
        FOR_EACH_BIT (lane, lanes) memcpy(access->data + access_offset(access, lane), values + lane * size, size);
    }
}

void access_store(const Access *access, LaneMask lanes) {
    // A constant size makes each lane's store one instruction, which a polling reader cannot see torn.
    switch (access->size) {
    case 1: store_lanes(access, lanes, 1); break;
    case 2: store_lanes(access, lanes, 2); break;
    case 4: store_lanes(access, lanes, 4); break;
    case 8: store_lanes(access, lanes, 8); break;
    case 16: store_lanes(access, lanes, 16); break;
    default: store_lanes(access, lanes, 32); break;
    }
}

static ALWAYS_INLINE LaneMask silent_lanes(const Access *access, size_t size) {
    LaneMask silent = 0;
    const uint8_t *values = access->values;
    if (access->shape == SHAPE_SCATTERED) {
        const uint8_t *start = access->data + access->origin;
        // With no branch on the bytes, their cache misses overlap.
        FOR_EACH_BIT (lane, access->mask)
            silent |= (LaneMask)!memcmp(start + access->offsets[lane], values + lane * size, size) << lane;
        return silent;
    }
    FOR_EACH_BIT (lane, access->mask)
        if (UNLIKELY(!memcmp(access->data + access_offset(access, lane), values + lane * size, size)))
            silent |= 1u << lane;
    return silent;
}

LaneMask access_silent_lanes(const Access *access) {
    enum { WORD = sizeof(uint32_t), HALF_BYTES = HALF_WARP * WORD };
    LaneMask mask = access->mask;
    if (access->size == WORD && are_half_runs(access, mask))
        return (mask & 1 ? host_equal_16_words(half_run(access, 0, WORD), access->values) : 0) |
               (mask >> HALF_WARP ? host_equal_16_words(half_run(access, 1, WORD), access->values + HALF_BYTES) : 0)
                   << HALF_WARP;
    switch (access->size) {
    case 1: return silent_lanes(access, 1);
    case 2: return silent_lanes(access, 2);
    case 4: return silent_lanes(access, 4);
    case 8: return silent_lanes(access, 8);
    case 16: return silent_lanes(access, 16);
    default: return silent_lanes(access, access->size);
    }
}
