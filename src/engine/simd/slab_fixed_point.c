#include "engine/simd/slab_fixed_point.h"

#include "base/invariant.h"
#include "engine/simd/slab_chunks.h"

// With its largest exponent within these bounds, no unit or total of an operand's products leaves the normal floats.
enum { MIN_TOP = -36, MAX_TOP = 45 };
enum { TOP_BIT = 14, TOTAL_BITS = 30, FEWEST_NUMBERS = 64, SUMS_AT_ONCE = 8 };

static ALWAYS_INLINE float float_power(int exponent) {
    return f32_from_bits((uint32_t)(exponent + BIAS) << FRACTION_BITS);
}

// Gives whether all are multiples of the unit. `any` gains their bits.
static ALWAYS_INLINE bool count_units(const float *restrict values, size_t count, int unit, int16_t *restrict integers,
                                      uint32_t *any) {
    float scale = float_power(-unit), size = float_power(unit);
    uint32_t bits = 0, misses = 0;
    UNROLLED_SOME for (size_t i = 0; i < count; i++) {
        int32_t units = (int32_t)(values[i] * scale);
        misses |= f32_bits((float)units * size) ^ f32_bits(values[i]);
        bits |= units;
        integers[i] = (int16_t)units;
    }
    *any |= bits;
    return !(misses & ~F32_SIGN);
}

static ALWAYS_INLINE int top_exponent(const Factors *factors, size_t count) {
    const Chunk *numbers = (const Chunk *)factors->values;
    Chunk even = {0}, odd = {0};
    UNROLLED_SOME for (size_t i = 0; i < count / CHUNK_LANES; i += 2) {
        even = INTEGERS(max_epi16, even, numbers[i] & F32_INFINITY);
        odd = INTEGERS(max_epi16, odd, numbers[i + 1] & F32_INFINITY);
    }
    even = INTEGERS(max_epi16, even, odd);
    int32_t highest = 0;
    for (size_t i = 0; i < CHUNK_LANES; i++) highest = (int32_t)even[i] > highest ? (int32_t)even[i] : highest;
    int top = (highest >> FRACTION_BITS) - BIAS;
    return !highest ? 0 : top > factors->least_exponent ? top : factors->least_exponent;
}

static ALWAYS_INLINE FixedPoint fit(const Factors *factors, size_t count, int16_t *integers) {
    int top = top_exponent(factors, count);
    uint32_t any = 1u << TOP_BIT;
    if (top < MIN_TOP || top > MAX_TOP || !count_units(factors->values, count, top - TOP_BIT, integers, &any))
        return (FixedPoint){0};
    int spare = __builtin_ctz(any);
    return (FixedPoint){true, top - TOP_BIT + spare, TOP_BIT - spare};
}

FixedPoint FOR_ISA(fixed_point_of)(const Factors *factors, int16_t *integers) {
    ASSERT(factors->lines * factors->terms % FEWEST_NUMBERS == 0);
    size_t count = (size_t)factors->lines * factors->terms / FEWEST_NUMBERS * FEWEST_NUMBERS; // tells GCC so
    // Most large operands that do not fit show it in their first numbers.
    if (factors->lines > SLAB_ROWS && !fit(factors, FEWEST_NUMBERS, integers).fits) return (FixedPoint){0};
    FixedPoint point = fit(factors, count, integers);
    typedef int16_t ShortChunk __attribute__((vector_size(CHUNK_BYTES), may_alias));
    if (!point.fits) return point;
    UNROLLED_SOME for (size_t i = 0; i < count * sizeof *integers / CHUNK_BYTES; i++)((ShortChunk *)integers)[i] >>=
        TOP_BIT - point.top_bit;
    return point;
}

bool FOR_ISA(fixed_point_suits)(const SlabProduct *product, FixedPoint a, size_t count) {
    FixedPoint b = product->b->fixed_point;
    int top_bit = a.top_bit + b.top_bit, kept = (int)product->kept_bits;
    // A term is below four times 2^top_bit. A subnormal half is aligned as if it had the least exponent.
    return a.fits && b.fits && top_bit <= kept && (uint64_t)count << (top_bit + 2) <= 1u << TOTAL_BITS &&
           (product->type != PTX_F16 || a.unit + b.unit + kept >= LEAST_HALF_EXPONENT);
}

// Its pointers are to its first term and column.
typedef struct FixedPass {
    const Chunk *a;
    const uint32_t *b;
    size_t pairs, column_pairs; // in the pass, and in a whole column of B
    Chunk *sums;
    int unit;
    uint32_t kept_bits;
} FixedPass;

// Gives whether each of a batch's sums is a whole number of units, and too small to cut a term.
static ALWAYS_INLINE bool start_totals(FixedPass pass, SignedChunk *restrict totals) {
    Chunk misses = {0}, highest = {0};
    UNROLLED_SOME for (size_t i = 0; i < (size_t)COLUMNS_IN_BATCH * SLAB_CHUNKS; i++) {
        Chunk sum = pass.sums[i];
        totals[i] = __builtin_convertvector((FloatChunk)sum * float_power(-pass.unit), SignedChunk);
        misses |= (Chunk)(__builtin_convertvector(totals[i], FloatChunk) * float_power(pass.unit)) ^ sum;
        highest = FLOAT_MAX(highest, sum & F32_INFINITY);
        __asm__ volatile("" : "+v"(misses), "+v"(highest), "+m"(totals[i])); // or GCC runs out of registers
    }
    return !chunk_any((misses & ~F32_SIGN) |
                      (Chunk)((FloatChunk)highest > float_power(pass.unit + (int)pass.kept_bits)));
}

static ALWAYS_INLINE void add_pairs(FixedPass pass, bool in_halves, const SignedChunk *starts) {
    SignedChunk totals[SUMS_AT_ONCE];
    UNROLLED for (size_t i = 0; i < SUMS_AT_ONCE; i++) totals[i] = starts[i];
    _Pragma("GCC unroll 8") for (size_t pair = 0; pair < pass.pairs; pair++) {
        UNROLLED for (size_t i = 0; i < SUMS_AT_ONCE; i++) {
            Chunk of_b = in_every_lane(&pass.b[i / SLAB_CHUNKS * pass.column_pairs + pair]);
            totals[i] += (SignedChunk)INTEGERS(madd_epi16, pass.a[pair * SLAB_CHUNKS + i % SLAB_CHUNKS], of_b);
            __asm__("" : "+v"(totals[i]));
        }
    }
    UNROLLED for (size_t i = 0; i < SUMS_AT_ONCE; i++) pass.sums[i] =
        sums_of_totals(totals[i], (FloatChunk){0} + float_power(pass.unit), pass.kept_bits, in_halves);
}

static ALWAYS_INLINE size_t add_batches(FixedPass pass, size_t columns, bool in_halves) {
    for (size_t done = 0; done < columns; done += COLUMNS_IN_BATCH) {
        SignedChunk starts[COLUMNS_IN_BATCH * SLAB_CHUNKS];
        if (!start_totals(pass, starts)) return done;
        _Pragma("GCC unroll 1") for (size_t i = 0; i < COUNT_OF(starts); i += SUMS_AT_ONCE) {
            __asm__("" : "+r"(pass.a)); // or it copies A to the stack
            add_pairs(pass, in_halves, starts + i);
            pass.b += SUMS_AT_ONCE / SLAB_CHUNKS * pass.column_pairs;
            pass.sums += SUMS_AT_ONCE;
        }
    }
    return columns;
}

size_t FOR_ISA(fixed_point_add)(const SlabProduct *product, FixedPoint a, const SlabColumn *pairs, size_t first,
                                size_t count) {
    const Factors *b = product->b;
    FixedPass pass = {(const Chunk *)pairs[first / 2],
                      (const uint32_t *)(b->integers + (size_t)product->first_column * b->terms + first),
                      count / 2,
                      b->terms / 2,
                      (Chunk *)product->sums,
                      a.unit + b->fixed_point.unit,
                      product->kept_bits};
    if (product->type == PTX_F16) return add_batches(pass, product->columns, true);
    if (pass.column_pairs != 8 || pass.pairs != 8 || pass.kept_bits != USUAL_KEPT_BITS)
        return add_batches(pass, product->columns, false);
    pass.pairs = pass.column_pairs = 8, pass.kept_bits = USUAL_KEPT_BITS;
    return add_batches(pass, product->columns, false);
}
