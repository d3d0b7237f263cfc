#include "check/access.h"

#include <string.h>

#define FIRST_HALF (ALL_LANES >> WARP_SIZE / 2)

static ALWAYS_INLINE void store_lanes(const Access *access, LaneMask lanes, size_t size) {
    const uint8_t *values = access->values;
    if (access->pattern == PATTERN_SCATTERED) {
        uint8_t *start = access->data + access->origin;
        const uint32_t *offsets = access->offsets;
        FOR_EACH_BIT (lane, lanes) memcpy(start + offsets[lane], values + lane * size, size);
    } else if (access->pattern == PATTERN_CONSECUTIVE && lanes == ALL_LANES) {
        memcpy(access->data + access->origin, values, WARP_SIZE * size);
    } else if (access->pattern == PATTERN_CONSECUTIVE && (lanes == FIRST_HALF || lanes == ~FIRST_HALF)) {
        size_t skipped = __builtin_ctz(lanes) * size;
        memcpy(access->data + (access->origin + skipped), values + skipped, WARP_SIZE / 2 * size);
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
