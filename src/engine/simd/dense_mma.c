// It adds as matrix_multiply.c says. For ordinary numbers a product is exact as a float, and so is its scaling to
// units of the last kept bit, so a term takes two multiplications and a conversion.
//
// A register of A is a tile of eight rows, and one of B a tile of eight columns. A row of sums is one vector, with the
// even columns first, since those are in one register and the odd ones in the next.
#include "engine/simd/alu_lane.h"

#include "engine/simd/dense_mma.h"

enum { LINES = 8, MAX_TILE = LINES * LINES, KEPT_BITS = 25, BIAS = 127, FRACTION_BITS = 23 };
enum { FIRST_A = 4, FIRST_B = 8, FIRST_C = 10, FACTOR_RANGE = 50, SUM_RANGE = 2 * FACTOR_RANGE };

#define POWER(exponent) ((int32_t)(BIAS + (exponent)) << FRACTION_BITS)
#define FOR_LINE(i) \
    __asm__ volatile(""); \
    _Pragma("GCC unroll 1") for (size_t i = 0; i < LINES; i++)

// Each value with the power of two of its exponent, which is 0 for a zero.
typedef struct TileNumbers {
    _Alignas(64) float values[4 * MAX_TILE], powers[4 * MAX_TILE];
} TileNumbers;

static ALWAYS_INLINE void decode_tile(PtxType type, const void *row, float *restrict values) {
#if defined(__F16C__)
    if (type == PTX_F16) {
        for (size_t i = 0; i < LINES; i++) ((__m256 *)values)[i] = _mm256_cvtph_ps(((const __m128i *)row)[i]);
        return;
    }
#endif
    const uint16_t *halves = row;
    if (type == PTX_TF32)
        FOR_EACH_LANE (i) values[i] = f32_from_bits(((const uint32_t *)row)[i] & ~0x1fffu);
    else
        for (size_t i = 0; i < MAX_TILE; i++)
            values[i] = type == PTX_F16 ? f16_to_f32(halves[i]) : bf16_to_f32(halves[i]);
}

// Gives whether all are ordinary. A subnormal half counts as having the least exponent of a normal one.
static ALWAYS_INLINE bool find_powers(TileNumbers *numbers, size_t count, int32_t least, int32_t range) {
    int32_t outside = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)f32_bits(numbers->values[i]) & INT32_MAX, power = magnitude & POWER(BIAS + 1);
        int32_t is_nonzero = -(magnitude != 0);
        outside |= ((power - POWER(-range)) | (POWER(range) - power)) & is_nonzero;
        numbers->powers[i] = f32_from_bits((power > least ? power : least) & is_nonzero);
    }
    return outside >= 0;
}

static ALWAYS_INLINE float scale_for(int32_t largest) {
    return f32_from_bits((uint32_t)POWER(KEPT_BITS) + POWER(0) - largest);
}

// Leaves each sum's largest power in `powers`, and its terms' total in units of the last bit that is kept.
static ALWAYS_INLINE void add_row(const TileNumbers *a, const TileNumbers *b, size_t row, size_t width,
                                  float *restrict powers, int32_t *restrict totals) {
    size_t tile = LINES * width, start = row / LINES * tile + row % LINES * width;
#define OF_A(term) (start + (term) / width * 2 * tile + (term) % width)
    FOR_LINE(i) {
        int32_t largest = (int32_t)f32_bits(powers[i]), total = 0;
        largest = largest > POWER(-SUM_RANGE) ? largest : POWER(-SUM_RANGE);
#pragma GCC unroll 16
        for (size_t term = 0; term < 2 * width; term++) {
            int32_t power = (int32_t)f32_bits(a->powers[OF_A(term)] * b->powers[term * LINES + i]);
            largest = power > largest ? power : largest;
        }
#pragma GCC unroll 16
        for (size_t term = 0; term < 2 * width; term++)
            total += (int32_t)(a->values[OF_A(term)] * b->values[term * LINES + i] * scale_for(largest));
        powers[i] = f32_from_bits(largest);
        totals[i] = total;
    }
#undef OF_A
}

static ALWAYS_INLINE void round_toward_zero(TileNumbers *restrict sums, const int32_t *restrict totals, size_t count) {
    enum { CUT_BITS = 52 - FRACTION_BITS };
    for (size_t i = 0; i < count; i++) {
        int32_t largest = (int32_t)f32_bits(sums->powers[i]);
        double exact = (double)totals[i] + (int32_t)(sums->values[i] * scale_for(largest));
        sums->values[i] = (float)f64_from_bits(f64_bits(exact) >> CUT_BITS << CUT_BITS) *
                          f32_from_bits(largest - (KEPT_BITS << FRACTION_BITS));
    }
}

static ALWAYS_INLINE bool multiply(const Op *op, uint8_t *registers, PtxType type, size_t width) {
    enum { HALF_LINE = LINES / 2, HALF_BYTES = HALF_LINE * sizeof(float), ROWS = 2 * LINES };
    size_t tile = LINES * width;
    TileNumbers a, b, sums;
    _Alignas(64) float columns[MAX_TILE];
    for (size_t i = 0; i < 4; i++) decode_tile(type, op_row(op, registers, FIRST_A + i), a.values + i * tile);
    for (size_t i = 0; i < 2; i++) {
        decode_tile(type, op_row(op, registers, FIRST_B + i), columns);
        for (size_t term = 0; term < width; term++)
#pragma GCC unroll 8
            for (size_t at = 0; at < LINES; at++)
                b.values[i * tile + term * LINES + at] = columns[(at % HALF_LINE * 2 + at / HALF_LINE) * width + term];
    }
    for (size_t i = 0; i < 4; i++) {
        const float *from = op_row(op, registers, FIRST_C + i);
        for (size_t line = 0; line < LINES; line++)
            memcpy(sums.values + (i / 2 * LINES + line) * LINES + i % 2 * HALF_LINE, from + line * HALF_LINE,
                   HALF_BYTES);
    }
    int32_t least = type == PTX_F16 ? POWER(-14) : 0;
    if (!find_powers(&a, 4 * tile, least, FACTOR_RANGE) || !find_powers(&b, 2 * tile, least, FACTOR_RANGE) ||
        !find_powers(&sums, (size_t)ROWS * LINES, 0, SUM_RANGE))
        return false;
    _Alignas(64) int32_t totals[ROWS * LINES];
#pragma GCC unroll 1
    for (size_t row = 0; row < ROWS; row++) {
        __asm__ volatile("" ::: "memory"); // or GCC copies all of B to the stack, to take it out of this loop
        add_row(&a, &b, row, width, sums.powers + row * LINES, totals + row * LINES);
    }
    round_toward_zero(&sums, totals, COUNT_OF(totals));
    for (size_t i = 0; i < 4; i++) {
        float *to = op_row(op, registers, i);
        for (size_t line = 0; line < LINES; line++)
            memcpy(to + line * HALF_LINE, sums.values + (i / 2 * LINES + line) * LINES + i % 2 * HALF_LINE, HALF_BYTES);
    }
    return true;
}

bool FOR_ISA(dense_mma)(const Op *op, uint8_t *registers) {
    switch (matrix_mode_of(op).types[MATRIX_A]) {
    case PTX_F16: return multiply(op, registers, PTX_F16, LINES);
    case PTX_BF16: return multiply(op, registers, PTX_BF16, LINES);
    default: return multiply(op, registers, PTX_TF32, LINES / 2);
    }
}
