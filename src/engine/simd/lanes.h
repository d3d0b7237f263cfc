// Rows of 32 lanes, for the files in simd/, which are built once for each instruction set.
#pragma once

#include "base/base.h"

#include <immintrin.h>
#include <string.h>

// Gives a name of its own to each build of an exported function: FOR_ISA(alu_select) is alu_select_avx2 or the like.
#define FOR_ISA(name) FOR_ISA_JOIN(name, LANES_ISA)
#define FOR_ISA_JOIN(name, isa) FOR_ISA_PASTE(name, isa)
#define FOR_ISA_PASTE(name, isa) name##_##isa

// As many 32-bit lanes as the widest vector holds. A row is CHUNKS of them.
#if defined(__AVX512F__)
enum { CHUNK_BYTES = 64 };
#elif defined(__AVX2__)
enum { CHUNK_BYTES = 32 };
#else
enum { CHUNK_BYTES = 16 };
#endif
typedef uint32_t Chunk __attribute__((vector_size(CHUNK_BYTES), may_alias));
typedef uint32_t LooseChunk __attribute__((vector_size(CHUNK_BYTES), may_alias, aligned(1)));
typedef uint32_t LooseWord __attribute__((may_alias, aligned(1)));
enum { CHUNK_LANES = CHUNK_BYTES / sizeof(uint32_t), CHUNKS = WARP_SIZE / CHUNK_LANES };

#define FOR_EACH_CHUNK(i) _Pragma("GCC unroll 8") for (size_t i = 0; i < CHUNKS; i++)

#define EACH_LANE_OF(F) \
    F(0), F(1), F(2), F(3), F(4), F(5), F(6), F(7), F(8), F(9), F(10), F(11), F(12), F(13), F(14), F(15), F(16), \
        F(17), F(18), F(19), F(20), F(21), F(22), F(23), F(24), F(25), F(26), F(27), F(28), F(29), F(30), F(31)
#define LANE_NUMBER(lane) lane
#define LANE_BIT(lane) 1u << (lane)

static ALWAYS_INLINE Chunk chunk_lane_numbers(size_t chunk) {
    static const _Alignas(CHUNK_BYTES) uint32_t numbers[] = {EACH_LANE_OF(LANE_NUMBER)};
    return ((const Chunk *)numbers)[chunk];
}

// Zeroes the lanes that are not in the mask.
static ALWAYS_INLINE Chunk chunk_keep(Chunk values, LaneMask mask, size_t chunk) {
#if defined(__AVX512F__)
    return (Chunk)_mm512_maskz_mov_epi32(mask >> CHUNK_LANES * chunk, (__m512i)values);
#else
    static const _Alignas(CHUNK_BYTES) uint32_t bits[] = {EACH_LANE_OF(LANE_BIT)};
    return values & (Chunk)((((const Chunk *)bits)[chunk] & mask) == ((const Chunk *)bits)[chunk]);
#endif
}

static ALWAYS_INLINE bool chunk_any(Chunk values) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)values, (__m512i)values);
#elif defined(__AVX2__)
    return !_mm256_testz_si256((__m256i)values, (__m256i)values);
#else
    return _mm_movemask_epi8((__m128i)(values == 0)) != 0xffff;
#endif
}

// As whole vectors, which can stay in registers; memmove would go through the stack in small pieces.
static ALWAYS_INLINE void lanes_copy(void *row, const void *values, size_t bytes) {
    if (bytes < CHUNK_BYTES) memcpy(row, values, bytes);
#pragma GCC unroll 16
    for (size_t i = 0; i < bytes / CHUNK_BYTES; i++) ((LooseChunk *)row)[i] = ((const LooseChunk *)values)[i];
}

// All ones in the lanes of the mask, zero in the others.
static ALWAYS_INLINE void lanes_spread(uint32_t *values, LaneMask mask) {
    FOR_EACH_CHUNK (i) ((LooseChunk *)values)[i] = chunk_keep(~(Chunk){0}, mask, i);
}

#if defined(__AVX512F__)

// The next op most often reads this row at once, and only a whole store can be forwarded to it. The empty asm keeps the
// compiler from turning the blend back into a masked store.
static ALWAYS_INLINE void store_whole(__m512i *to, __m512i values) {
    __asm__("" : "+v"(values));
    *to = values;
}

static ALWAYS_INLINE void blend32(void *row, const void *values, LaneMask mask) {
    __m512i *to = row;
    FOR_EACH_CHUNK (i)
        store_whole(to + i,
                    _mm512_mask_blend_epi32(mask >> 16 * i, to[i], _mm512_loadu_si512((const __m512i *)values + i)));
}

static ALWAYS_INLINE void blend64(void *row, const void *values, LaneMask mask) {
    __m512i *to = row;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        store_whole(to + i,
                    _mm512_mask_blend_epi64(mask >> 8 * i, to[i], _mm512_loadu_si512((const __m512i *)values + i)));
}

#else

static ALWAYS_INLINE void blend32(void *row, const void *values, LaneMask mask) {
    Chunk *to = row;
    FOR_EACH_CHUNK (i) to[i] ^= chunk_keep(to[i] ^ ((const LooseChunk *)values)[i], mask, i);
}

static ALWAYS_INLINE void blend64(void *row, const void *values, LaneMask mask) {
    uint64_t *to = row, from[WARP_SIZE];
    uint32_t chosen[WARP_SIZE];
    lanes_copy(from, values, sizeof from);
    lanes_spread(chosen, mask);
    FOR_EACH_LANE (lane) to[lane] ^= (to[lane] ^ from[lane]) & (uint64_t)(int32_t)chosen[lane];
}

#endif

static ALWAYS_INLINE void lanes_store32(void *row, const void *values, LaneMask mask) {
    if (LIKELY(mask == ALL_LANES))
        lanes_copy(row, values, WARP_SIZE * sizeof(uint32_t));
    else
        blend32(row, values, mask);
}

static ALWAYS_INLINE void lanes_store64(void *row, const void *values, LaneMask mask) {
    if (LIKELY(mask == ALL_LANES))
        lanes_copy(row, values, WARP_SIZE * sizeof(uint64_t));
    else
        blend64(row, values, mask);
}

static ALWAYS_INLINE void lanes_store_predicate(void *row, LaneMask value, LaneMask mask) {
    *(LaneMask *)row ^= (*(LaneMask *)row ^ value) & mask;
}

// The lanes whose top bit is set.
static ALWAYS_INLINE LaneMask lanes_signs(const uint32_t *values) {
    LaneMask mask = 0;
    FOR_EACH_CHUNK (i) {
        Chunk chunk = ((const LooseChunk *)values)[i];
#if defined(__AVX512F__)
        mask |= (LaneMask)_mm512_movepi32_mask((__m512i)chunk) << i * CHUNK_LANES;
#elif defined(__AVX2__)
        mask |= (LaneMask)_mm256_movemask_ps((__m256)chunk) << i * CHUNK_LANES;
#else
        mask |= (LaneMask)_mm_movemask_ps((__m128)chunk) << i * CHUNK_LANES;
#endif
    }
    return mask;
}

// The low and the high halves of a row of 64-bit lanes.
static ALWAYS_INLINE void lanes_split(uint32_t *restrict lows, uint32_t *restrict highs, const uint32_t *restrict row) {
    for (size_t lane = 0; lane < WARP_SIZE; lane++) {
        lows[lane] = row[2 * lane];
        highs[lane] = row[2 * lane + 1];
    }
}

// Each lane takes the value of the lane that `from` names.
static ALWAYS_INLINE void lanes_permute32(uint32_t *results, const uint32_t *values, const uint32_t *from) {
#if defined(__AVX512F__)
    FOR_EACH_CHUNK (i)
        ((__m512i *)results)[i] = _mm512_permutex2var_epi32(((const __m512i *)values)[0], ((const __m512i *)from)[i],
                                                            ((const __m512i *)values)[1]);
#else
    FOR_EACH_LANE (lane) results[lane] = values[from[lane] % WARP_SIZE];
#endif
}

// The 32-bit values at `base` plus each byte offset, which is below 2^31.
static ALWAYS_INLINE Chunk chunk_gather(const uint8_t *base, const uint32_t *offsets) {
#if defined(__AVX512F__)
    return (Chunk)_mm512_i32gather_epi32(*(const __m512i *)offsets, base, 1);
#else
    // AVX2's own gather is no quicker. The asm keeps gcc from loading all offsets at once, and spilling them.
    __asm__ volatile("" : "+r"(offsets));
#define AT(n) (*(const LooseWord *)(base + offsets[n]))
#if defined(__AVX2__)
    return (Chunk){AT(0), AT(1), AT(2), AT(3), AT(4), AT(5), AT(6), AT(7)};
#else
    return (Chunk){AT(0), AT(1), AT(2), AT(3)};
#endif
#undef AT
#endif
}

// The same for a row, whose loads may well miss the cache: separate ones wait for that side by side.
static ALWAYS_INLINE void lanes_gather32(uint32_t *values, const uint8_t *base, const uint32_t *offsets) {
#if defined(__AVX512F__)
    FOR_EACH_CHUNK (i) ((Chunk *)values)[i] = chunk_gather(base, offsets + i * CHUNK_LANES);
#else
#pragma GCC unroll 8
    FOR_EACH_LANE (lane) {
        uint32_t value = *(const LooseWord *)(base + offsets[lane]);
        __asm__("" : "+r"(value));
        values[lane] = value;
    }
#endif
}

// Stores the lanes of the mask, and touches no others.
static ALWAYS_INLINE void chunk_store_some(void *to, Chunk values, LaneMask mask, size_t chunk) {
#if defined(__AVX512F__)
    _mm512_mask_storeu_epi32(to, mask >> CHUNK_LANES * chunk, (__m512i)values);
#elif defined(__AVX2__)
    _mm256_maskstore_epi32(to, (__m256i)chunk_keep(~(Chunk){0}, mask, chunk), (__m256i)values);
#else
    FOR_EACH_BIT (lane, mask >> CHUNK_LANES * chunk & ((1u << CHUNK_LANES) - 1)) ((LooseWord *)to)[lane] = values[lane];
#endif
}
