// Tests and sets the definedness of the bytes that a pattern names.
#include "engine/simd/cached.h"

static ALWAYS_INLINE bool test_each(const Definedness *shadow, uint64_t origin, const LanePattern *pattern,
                                    LaneMask mask, size_t size) {
    bool defined = true;
    if (mask == ALL_LANES && size >= WORD_BYTES) {
        const uint8_t *words = shadow->words + origin / WORD_BYTES;
        uint32_t wanted = WORD_DEFINED * 0x01010101u >> (32 - 8 * size / WORD_BYTES) % 32, all = wanted;
#pragma GCC unroll 32
        FOR_EACH_LANE (lane) {
            const uint8_t *word = words + pattern->offsets[lane] / WORD_BYTES;
            all &= size == WORD_BYTES ? *word : *(const LooseWord *)word;
        }
        return all == wanted;
    }
    FOR_EACH_BIT (lane, mask) defined &= definedness_test(shadow, origin + pattern->offsets[lane], size);
    return defined;
}

// Whether all the words around so few bytes are defined, which takes one look.
static ALWAYS_INLINE bool test_around(const Definedness *shadow, uint64_t offset, uint64_t size) {
    typedef uint8_t Bytes __attribute__((vector_size(16), may_alias, aligned(1)));
    uint64_t first = offset / WORD_BYTES, count = (offset + size - 1) / WORD_BYTES - first + 1;
    const Bytes *words = (const Bytes *)(shadow->words + first);
    if (count > 2 * sizeof(Bytes)) return false;
    uint32_t defined = _mm_movemask_epi8((__m128i)(words[0] == WORD_DEFINED)) |
                       (uint32_t)_mm_movemask_epi8((__m128i)(words[1] == WORD_DEFINED)) << sizeof(Bytes);
    return !(~defined << (WARP_SIZE - count));
}

#define FOR_SIZE(size, action) \
    switch (size) { \
    case 1: action(1); break; \
    case 2: action(2); break; \
    case 4: action(4); break; \
    case 8: action(8); break; \
    default: action(16); \
    }

bool FOR_ISA(lanes_are_defined)(const Definedness *shadow, uint64_t origin, const LanePattern *pattern, LaneMask mask) {
    size_t half = pattern->shape == SHAPE_TWO_POINTS ? pattern->size : HALF_WARP * pattern->size;
    if (pattern->shape < SHAPE_TWO_RUNS ? test_around(shadow, origin, pattern->reach)
                                        : test_around(shadow, origin + pattern->offsets[0], half) &&
                                              test_around(shadow, origin + pattern->offsets[HALF_WARP], half))
        return true;
    bool defined;
#define TEST(size) defined = test_each(shadow, origin, pattern, mask, size)
    FOR_SIZE(pattern->size, TEST)
    return defined;
}

// Gives each bit a twin above it.
static uint32_t doubled(uint32_t bits) {
    bits = (bits | bits << 8) & 0x00ff00ff;
    bits = (bits | bits << 4) & 0x0f0f0f0f;
    bits = (bits | bits << 2) & 0x33333333;
    return ((bits | bits << 1) & 0x55555555) * 3;
}

// Defines up to 32 bytes, from a multiple of that. Other workers may be at other bytes of the same words.
static ALWAYS_INLINE void define_bytes(Definedness *shadow, uint64_t offset, uint64_t bytes) {
    uint64_t *words = (uint64_t *)(shadow->words + offset / WORD_BYTES);
    if (!bytes) return;
    bytes = (bytes | bytes << 16) & 0x0000ffff0000ffff;
    bytes = (bytes | bytes << 8) & 0x00ff00ff00ff00ff;
    bytes = (bytes | bytes << 4) & 0x0f0f0f0f0f0f0f0f;
    if (bytes == 0x0f0f0f0f0f0f0f0f)
        __atomic_store_n(words, bytes, __ATOMIC_RELAXED);
    else
        __atomic_fetch_or(words, bytes, __ATOMIC_RELAXED);
}

// Some elements of 1 or 2 bytes, from that offset on.
static ALWAYS_INLINE void define_narrow(Definedness *shadow, uint64_t offset, uint64_t elements, size_t size) {
    enum { AT_ONCE = 32 };
    uint64_t shift = offset % AT_ONCE, each = AT_ONCE / size, carried = 0;
    for (offset -= shift; elements || carried; offset += AT_ONCE, elements >>= each, carried >>= AT_ONCE) {
        carried |= (uint64_t)(size == 1 ? (uint32_t)elements : doubled((uint16_t)elements)) << shift;
        define_bytes(shadow, offset, (uint32_t)carried);
    }
}

static ALWAYS_INLINE void define_each(Definedness *shadow, uint64_t origin, const LanePattern *pattern, LaneMask mask,
                                      size_t size, bool is_private) {
    if (size < WORD_BYTES && is_private && !pattern_has_runs(pattern)) {
        uint8_t *words = shadow->words;
        FOR_EACH_BIT (lane, mask) {
            uint64_t offset = origin + pattern->offsets[lane];
            words[offset / WORD_BYTES] |= ((1u << size) - 1) << offset % WORD_BYTES;
        }
    } else if (size < WORD_BYTES && mask == pattern->lanes) {
        for (const GranuleSpan *span = pattern->spans; span < pattern->spans + pattern->span_count; span++)
            define_narrow(shadow, origin + span->first * size, span->granules, size);
    } else if (size < WORD_BYTES && pattern_has_runs(pattern)) {
        define_narrow(shadow, origin + pattern->offsets[0], mask & LOW_HALF, size);
        define_narrow(shadow, origin + pattern->offsets[HALF_WARP], mask >> HALF_WARP, size);
    } else if (size >= WORD_BYTES && mask == ALL_LANES) {
        uint8_t *words = shadow->words + origin / WORD_BYTES;
#pragma GCC unroll 32
        FOR_EACH_LANE (lane) memset(words + pattern->offsets[lane] / WORD_BYTES, WORD_DEFINED, size / WORD_BYTES);
    } else {
        Definedness kept = {shadow->words}; // which no store to the words can change
        FOR_EACH_BIT (lane, mask) definedness_set(&kept, origin + pattern->offsets[lane], size);
    }
}

void FOR_ISA(define_lanes)(Definedness *shadow, uint64_t origin, const LanePattern *pattern, LaneMask mask,
                           bool is_private) {
#define DEFINE(size) define_each(shadow, origin, pattern, mask, size, is_private)
    FOR_SIZE(pattern->size, DEFINE)
}
