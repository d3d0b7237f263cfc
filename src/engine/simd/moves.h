// Moves between rows and the places that a pattern names. All of its lanes are in bounds, whichever run.
#pragma once

#include "check/lane_pattern.h"
#include "engine/simd/lanes.h"

enum { MAX_ROWS = 4 };

// The rows of an access's elements.
typedef union Rows {
    Chunk chunks[MAX_ROWS][CHUNKS];
    uint32_t words[MAX_ROWS][WARP_SIZE];
    uint64_t doubles[MAX_ROWS / 2][WARP_SIZE];
} Rows;

#if defined(__AVX512F__)
#define MM(name) _mm512_##name
typedef __m512i Integers;
#elif defined(__AVX2__)
#define MM(name) _mm256_##name
typedef __m256i Integers;
#else
#define MM(name) _mm_##name
typedef __m128i Integers;
#endif

// Half a chunk's lanes, of 64 bits.
typedef uint64_t Doubles __attribute__((vector_size(CHUNK_BYTES), may_alias));

static ALWAYS_INLINE Doubles doubles_of_words(const uint32_t *words) {
#if defined(__AVX512F__)
    return (Doubles)MM(cvtepu32_epi64)(*(const __m256i *)words);
#elif defined(__AVX2__)
    return (Doubles)MM(cvtepu32_epi64)(*(const __m128i *)words);
#else
    return (Doubles){words[0], words[1]};
#endif
}

// Zeroes the lanes that are not in the mask; `index` counts such vectors.
static ALWAYS_INLINE Doubles doubles_keep(Doubles values, LaneMask mask, size_t index) {
    static const _Alignas(CHUNK_BYTES) uint64_t bits[] = {EACH_LANE_OF(LANE_BIT)};
    return values & (Doubles)((((const Doubles *)bits)[index] & mask) == ((const Doubles *)bits)[index]);
}

static ALWAYS_INLINE bool pattern_has_runs(const LanePattern *pattern) {
    return pattern->shape == SHAPE_CONSECUTIVE || pattern->shape == SHAPE_TWO_RUNS;
}

static ALWAYS_INLINE const uint8_t *half_of_chunk(const uint8_t *start, const LanePattern *pattern, size_t chunk) {
    return start + pattern->offsets[chunk < CHUNKS / 2 ? 0 : HALF_WARP];
}

// Consecutive numbers of 1, 2 or 4 bytes, extended with zeros.
static ALWAYS_INLINE Chunk chunk_of_run(const uint8_t *bytes, size_t size) {
    if (size == sizeof(uint32_t)) return *(const LooseChunk *)bytes;
#if defined(__AVX512F__)
    return (Chunk)(size == 1 ? MM(cvtepu8_epi32)(_mm_loadu_si128((const void *)bytes))
                             : MM(cvtepu16_epi32)(_mm256_loadu_si256((const void *)bytes)));
#elif defined(__AVX2__)
    return (Chunk)(size == 1 ? MM(cvtepu8_epi32)(_mm_loadl_epi64((const void *)bytes))
                             : MM(cvtepu16_epi32)(_mm_loadu_si128((const void *)bytes)));
#else
    Chunk chunk;
    for (size_t i = 0; i < CHUNK_LANES; i++) chunk[i] = size == 1 ? bytes[i] : ((const uint16_t *)bytes)[i];
    return chunk;
#endif
}

// Sixteen bytes for each four of a chunk's lanes, from every `step`-th of the offsets.
static ALWAYS_INLINE Integers load_quads(const uint8_t *start, const uint32_t *offsets, UNUSED size_t step) {
#define QUAD(n) _mm_loadu_si128((const void *)(start + offsets[step * (n)]))
#if defined(__AVX512F__)
    Integers low = _mm512_inserti32x4(_mm512_castsi128_si512(QUAD(0)), QUAD(1), 1);
    return _mm512_inserti32x4(_mm512_inserti32x4(low, QUAD(2), 2), QUAD(3), 3);
#elif defined(__AVX2__)
    return _mm256_set_m128i(QUAD(1), QUAD(0));
#else
    return QUAD(0);
#endif
#undef QUAD
}

// A word for each lane of a pattern with `quad_pieces`. Gives false where the processor has no shuffle of bytes.
static ALWAYS_INLINE bool fetch_close(UNUSED Chunk *row, UNUSED const uint8_t *start,
                                      UNUSED const LanePattern *pattern) {
#if defined(__AVX2__)
    FOR_EACH_CHUNK (i) row[i] = (Chunk){0};
    for (size_t at = 0; at < (size_t)pattern->quad_pieces * QUAD_PIECE; at += QUAD_PIECE) {
        FOR_EACH_CHUNK (i) {
            // A place outside the piece gets its top bit set, and then gives 0.
            Integers places = MM(sub_epi8)(((const Integers *)pattern->shuffles)[i], MM(set1_epi8)((char)at));
            places = MM(adds_epu8)(places, MM(set1_epi8)(INT8_MAX + 1 - QUAD_PIECE));
            row[i] |= (Chunk)MM(shuffle_epi8)(load_quads(start + at, pattern->quads + i * CHUNK_LANES / 4, 1), places);
        }
    }
    return true;
#else
    return false;
#endif
}

// The four words of each of a chunk's lanes, each word in a chunk of its own.
static ALWAYS_INLINE void fetch_quads(Rows *rows, size_t chunk, const uint8_t *start, const uint32_t *offsets) {
    Integers quads[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) quads[i] = load_quads(start, offsets + chunk * CHUNK_LANES + i, 4);
    Integers low = MM(unpacklo_epi32)(quads[0], quads[1]), other_low = MM(unpacklo_epi32)(quads[2], quads[3]);
    Integers high = MM(unpackhi_epi32)(quads[0], quads[1]), other_high = MM(unpackhi_epi32)(quads[2], quads[3]);
    rows->chunks[0][chunk] = (Chunk)MM(unpacklo_epi64)(low, other_low);
    rows->chunks[1][chunk] = (Chunk)MM(unpackhi_epi64)(low, other_low);
    rows->chunks[2][chunk] = (Chunk)MM(unpacklo_epi64)(high, other_high);
    rows->chunks[3][chunk] = (Chunk)MM(unpackhi_epi64)(high, other_high);
}

static ALWAYS_INLINE void fetch_doubles(uint64_t *row, const uint8_t *start, const LanePattern *pattern, size_t size) {
    enum { EACH = CHUNK_LANES / 2 };
    if (pattern_has_runs(pattern) && size == sizeof *row) {
        lanes_copy(row, start + pattern->offsets[0], HALF_WARP * size);
        lanes_copy(row + HALF_WARP, start + pattern->offsets[HALF_WARP], HALF_WARP * size);
        return;
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < 2 * (size_t)CHUNKS; i++) {
        Doubles doubles = {0};
#pragma GCC unroll 8
        for (size_t at = 0; at < EACH; at++) doubles[at] = *(const uint64_t *)(start + pattern->offsets[i * EACH + at]);
        ((Doubles *)row)[i] = doubles;
    }
}

// Each lane's bytes as words. The bits above a narrower access are unspecified, and may come from past its object.
static ALWAYS_INLINE void fetch_words(Rows *rows, const uint8_t *start, const LanePattern *pattern, size_t size) {
    if (size <= sizeof(uint32_t) && LIKELY(pattern_has_runs(pattern))) {
        FOR_EACH_CHUNK (i)
            rows->chunks[0][i] =
                chunk_of_run(half_of_chunk(start, pattern, i) + i % (CHUNKS / 2) * CHUNK_LANES * size, size);
    } else if (pattern->shape == SHAPE_UNIFORM || pattern->shape == SHAPE_TWO_POINTS) {
        for (size_t word = 0; word * sizeof(uint32_t) < size; word++)
            FOR_EACH_CHUNK (i)
                rows->chunks[word][i] = (Chunk){0} + ((const LooseWord *)half_of_chunk(start, pattern, i))[word];
    } else if (size <= sizeof(uint32_t)) {
        if (pattern->quad_pieces && fetch_close(rows->chunks[0], start, pattern)) return;
        FOR_EACH_CHUNK (i) rows->chunks[0][i] = chunk_gather(start, pattern->offsets + i * CHUNK_LANES);
    } else if (size == sizeof(uint64_t)) {
        _Alignas(64) uint64_t pairs[WARP_SIZE];
        fetch_doubles(pairs, start, pattern, size);
        lanes_split(rows->words[0], rows->words[1], (const uint32_t *)pairs);
    } else {
        FOR_EACH_CHUNK (i) fetch_quads(rows, i, start, pattern->offsets);
    }
}

// Each of `count` elements in a row. The bits above a narrow element are unspecified.
static ALWAYS_INLINE void fetch_rows(Rows *rows, const uint8_t *start, const LanePattern *pattern, size_t element,
                                     size_t count) {
    if (element == sizeof(uint64_t)) {
        for (size_t i = 0; i < count; i++)
            fetch_doubles(rows->doubles[i], start + i * element, pattern, element * count);
        return;
    }
    fetch_words(rows, start, pattern, element * count);
#pragma GCC unroll 4
    for (size_t row = count - 1; element < sizeof(uint32_t) && row; row--)
        FOR_EACH_CHUNK (i)
            rows->chunks[row][i] = rows->chunks[row * element / sizeof(uint32_t)][i] >> row * element * 8 % 32;
}

// The lanes in which a row's elements are those of `rows` at that index.
static ALWAYS_INLINE LaneMask rows_equal(const Rows *rows, size_t index, const void *row, size_t element) {
    _Alignas(64) uint32_t equal[WARP_SIZE];
    if (element == sizeof(uint64_t))
        FOR_EACH_LANE (lane) equal[lane] = -(uint32_t)(rows->doubles[index][lane] == ((const uint64_t *)row)[lane]);
    else
        FOR_EACH_CHUNK (i)
            ((Chunk *)equal)[i] =
                (Chunk)((rows->chunks[index][i] ^ ((const Chunk *)row)[i]) << (32 - element * 8) == 0);
    return lanes_signs(equal);
}

// Stores the lanes' values, which lie one after another, the lowest lane first. `is_private` memory has no other
// worker at it.
static ALWAYS_INLINE void put_lanes(uint8_t *start, const LanePattern *pattern, const uint8_t *values, LaneMask mask,
                                    size_t size, bool is_private) {
    if (LIKELY(mask == ALL_LANES && pattern_has_runs(pattern))) {
        lanes_copy(start + pattern->offsets[0], values, HALF_WARP * size);
        lanes_copy(start + pattern->offsets[HALF_WARP], values + HALF_WARP * size, HALF_WARP * size);
    } else if (mask == ALL_LANES) {
#pragma GCC unroll 16
        FOR_EACH_LANE (lane) memcpy(start + pattern->offsets[lane], values + lane * size, size);
    } else if (size == sizeof(uint32_t) && pattern_has_runs(pattern) && (is_private || CHUNK_BYTES > 16)) {
        FOR_EACH_CHUNK (i) {
            LooseChunk *to = (LooseChunk *)half_of_chunk(start, pattern, i) + i % (CHUNKS / 2);
            Chunk chunk = ((const Chunk *)values)[i];
            if (is_private)
                *to ^= chunk_keep(*to ^ chunk, mask, i);
            else
                chunk_store_some(to, chunk, mask, i);
        }
    } else {
        FOR_EACH_BIT (lane, mask) memcpy(start + pattern->offsets[lane], values + lane * size, size);
    }
}

#undef MM
