#include "check/lane_pattern.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PATTERNS = 1 << PATTERN_NUMBER_BITS, SLOT_BITS = PATTERN_NUMBER_BITS + 1 };

// Additions take the lock; a slot is filled last, and never again.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const LanePattern *patterns[MAX_PATTERNS];
static unsigned pattern_count;
static uint16_t slots[1 << SLOT_BITS];

const LanePattern *lane_pattern_numbered(unsigned number) { return patterns[number]; }

// Its slot, or else the empty one that it would take.
static uint16_t *slot_of(uint32_t hash, const uint32_t *offsets, LaneMask lanes, unsigned size,
                         const LanePattern **found) {
    for (size_t at = hash >> (32 - SLOT_BITS);; at = (at + 1) % COUNT_OF(slots)) {
        const LanePattern *pattern = *found = patterns[__atomic_load_n(&slots[at], __ATOMIC_ACQUIRE)];
        if (!pattern || (pattern->lanes == lanes && pattern->size == size &&
                         !memcmp(pattern->offsets, offsets, sizeof pattern->offsets)))
            return &slots[at];
    }
}

const LanePattern *lane_pattern_find(uint32_t hash, const uint32_t *offsets, LaneMask lanes, unsigned size) {
    const LanePattern *found;
    slot_of(hash, offsets, lanes, size, &found);
    return found;
}

static bool halves_step_by(const uint32_t *offsets, uint32_t step) {
    FOR_EACH_LANE (lane)
        if (offsets[lane] != offsets[lane / HALF_WARP * HALF_WARP] + lane % HALF_WARP * step) return false;
    return true;
}

static AccessShape shape_of(const uint32_t *offsets, LaneMask lanes, unsigned size) {
    uint32_t apart = offsets[HALF_WARP] - offsets[0];
    if (lanes != ALL_LANES) return SHAPE_SCATTERED;
    if (halves_step_by(offsets, size)) return apart == HALF_WARP * size ? SHAPE_CONSECUTIVE : SHAPE_TWO_RUNS;
    if (halves_step_by(offsets, 0)) return apart ? SHAPE_TWO_POINTS : SHAPE_UNIFORM;
    return SHAPE_SCATTERED;
}

static int compare_offsets(const void *a, const void *b) { return (int)(*(const uint32_t *)a - *(const uint32_t *)b); }

static void describe_quads(LanePattern *pattern) {
    uint32_t widest = 0;
    for (unsigned quad = 0; quad < WARP_SIZE / 4; quad++) {
        LaneMask lanes = pattern->lanes & 0xfu << 4 * quad;
        uint32_t start = lanes ? UINT32_MAX : 0;
        FOR_EACH_BIT (lane, lanes) start = min_u64(start, pattern->offsets[lane]);
        pattern->quads[quad] = start;
        FOR_EACH_BIT (lane, lanes) {
            uint32_t place = pattern->offsets[lane] - start;
            pattern->shuffles[lane] = place * 0x01010101 + 0x03020100;
            widest = max_u64(widest, place + pattern->size);
        }
    }
    pattern->quad_pieces = widest <= MAX_QUAD_PIECES * QUAD_PIECE ? (widest + QUAD_PIECE - 1) / QUAD_PIECE : 0;
}

static LanePattern *describe(const uint32_t *offsets, LaneMask lanes, unsigned size) {
    uint32_t sorted[WARP_SIZE];
    unsigned count = 0, log = granule_log_of(size), width = size >> log;
    FOR_EACH_BIT (lane, lanes) sorted[count++] = offsets[lane];
    qsort(sorted, count, sizeof *sorted, compare_offsets);

    LanePattern head = {.lanes = lanes, .size = size, .shape = shape_of(offsets, lanes, size)};
    GranuleSpan spans[WARP_SIZE];
    for (unsigned i = 0; i < count; i++) {
        uint32_t granule = sorted[i] >> log;
        head.has_repeats |= i && sorted[i] == sorted[i - 1];
        head.reach = sorted[i] + size;
        if (!i || granule + width > spans[head.span_count - 1].first + SPAN_GRANULES)
            spans[head.span_count++] = (GranuleSpan){granule};
        GranuleSpan *span = &spans[head.span_count - 1];
        span->granules |= (((uint64_t)1 << width) - 1) << (granule - span->first);
    }
    size_t span_bytes = head.span_count * sizeof *spans;
    LanePattern *pattern =
        aligned_alloc(_Alignof(LanePattern), round_up(sizeof head + span_bytes, _Alignof(LanePattern)));
    if (!pattern) return NULL;
    *pattern = head;
    memcpy(pattern->offsets, offsets, sizeof pattern->offsets);
    if (head.shape == SHAPE_SCATTERED) pattern->layout = (uintptr_t)pattern->offsets;
    if (head.shape >= SHAPE_TWO_RUNS)
        memcpy(&pattern->layout, (uint32_t[]){offsets[0], offsets[HALF_WARP]}, sizeof pattern->layout);
    describe_quads(pattern);
    memcpy(pattern->spans, spans, span_bytes);
    return pattern;
}

const LanePattern *lane_pattern_add(uint32_t hash, const uint32_t *offsets, LaneMask lanes, unsigned size) {
    pthread_mutex_lock(&lock);
    const LanePattern *found;
    uint16_t *slot = slot_of(hash, offsets, lanes, size, &found);
    LanePattern *fresh = !found && pattern_count + 1 < MAX_PATTERNS ? describe(offsets, lanes, size) : NULL;
    if (fresh) {
        fresh->number = ++pattern_count;
        found = patterns[fresh->number] = fresh;
        __atomic_store_n(slot, fresh->number, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&lock);
    return found;
}
