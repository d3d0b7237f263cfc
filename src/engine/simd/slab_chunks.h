// What the ways of adding to a slab have in common.
#pragma once

#include "engine/instructions/async_matrix/slab.h"
#include "engine/simd/alu_lane.h"

typedef float FloatChunk __attribute__((vector_size(CHUNK_BYTES), may_alias));
typedef int32_t SignedChunk __attribute__((vector_size(CHUNK_BYTES), may_alias));

#if defined(__AVX512F__)
#define INTEGERS(operation, x, y) (Chunk) _mm512_##operation((__m512i)(x), (__m512i)(y))
#define FLOAT_MAX(x, y) (Chunk) _mm512_max_ps((__m512)(x), (__m512)(y))
#elif defined(__AVX2__)
#define INTEGERS(operation, x, y) (Chunk) _mm256_##operation((__m256i)(x), (__m256i)(y))
#define FLOAT_MAX(x, y) (Chunk) _mm256_max_ps((__m256)(x), (__m256)(y))
#else
#define INTEGERS(operation, x, y) (Chunk) _mm_##operation((__m128i)(x), (__m128i)(y))
#define FLOAT_MAX(x, y) (Chunk) _mm_max_ps((__m128)(x), (__m128)(y))
#endif

#define UNROLLED _Pragma("GCC unroll 16")
#define UNROLLED_SOME _Pragma("GCC unroll 4")

enum { SLAB_CHUNKS = SLAB_ROWS / CHUNK_LANES, COLUMNS_IN_BATCH = 8 };
enum { BIAS = 127, FRACTION_BITS = 23, LEAST_HALF_EXPONENT = -14 };

// As a float, which some processors spread as they load it, with no operation.
static ALWAYS_INLINE Chunk in_every_lane(const uint32_t *word) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return (Chunk)_mm256_broadcast_ss((const float *)word);
#else
    return (Chunk){0} + *word;
#endif
}

// The processor must be rounding toward zero. A sum that is to become a half is rounded to odd.
static ALWAYS_INLINE Chunk sums_of_totals(SignedChunk totals, FloatChunk units, uint32_t kept_bits, bool in_halves) {
    FloatChunk cut = __builtin_convertvector(totals, FloatChunk);
    Chunk bits = in_halves ? (Chunk)cut | (Chunk)(__builtin_convertvector(cut, SignedChunk) != totals) >> 31
                           : (Chunk)cut & UINT32_MAX << (FRACTION_BITS - min_u64(kept_bits, FRACTION_BITS));
    return (Chunk)((FloatChunk)bits * units);
}
