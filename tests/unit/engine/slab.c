// A slab's sums are those of a plain model of a tensor core, whichever way the kernel takes. The numbers have few bits,
// so that they fall on both sides of the bounds within which nothing is cut.
#include "builds.h"
#include "engine/decode/instruction_set.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/instructions/async_matrix/factors.h"

#include <math.h>

enum { ROUNDS = 1000, COLUMNS = 24, NO_EXPONENT = -1000 };

static Factors a, b;
static _Alignas(64) SlabColumn sums[COLUMNS], before[COLUMNS];
static uint64_t seed;

static int below(int limit) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (int)((seed >> 33) % limit);
}

// A multiple of 2^unit, below 2^(unit + bits), with few enough significant bits.
static float number(int unit, int bits, int precision, bool is_extreme) {
    int units = is_extreme ? (1 << bits) - 1 : below(1 << bits) >> below(2) * below(bits + 1);
    int excess = units ? 32 - __builtin_clz(units) - precision : 0;
    if (excess > 0) units = units >> excess << excess;
    return ldexpf((float)units, unit) * (is_extreme || below(2) ? 1.0f : -1.0f);
}

static void fill(Factors *factors, unsigned lines, unsigned terms, int unit, int bits, bool is_extreme) {
    factors->lines = lines, factors->terms = terms;
    factors->least_exponent = below(4) ? -126 : unit + below(bits + 3);
    for (size_t i = 0; i < (size_t)lines * terms; i++)
        factors->values[i] = number(unit, bits, 11, is_extreme && below(20));
    if (!below(8)) factors->values[below((int)(lines * terms))] = ldexpf(1, unit - below(30));
}

static int exponent_of(double value, int least) {
    return value == 0 ? NO_EXPONENT : ilogb(value) > least ? ilogb(value) : least;
}

static uint32_t model_pass(const SlabProduct *product, uint32_t old, const float *of_a, const float *of_b) {
    bool in_halves = product->type == PTX_F16;
    double sum = in_halves ? f16_to_f32(old) : f32_from_bits(old);
    if (isinf(sum)) return old;
    int largest = exponent_of(sum, in_halves ? -14 : -126), kept = (int)product->kept_bits;
    for (size_t i = 0; i < product->terms_at_once; i++) {
        int exponent = exponent_of(of_a[i], a.least_exponent) + exponent_of(of_b[i], b.least_exponent);
        largest = exponent > largest ? exponent : largest;
    }
    double total = trunc(ldexp(sum, kept - largest));
    for (size_t i = 0; i < product->terms_at_once; i++)
        total += trunc(ldexp((double)of_a[i] * of_b[i], kept - largest));
    if (total == 0) return 0;
    int spare = ilogb(total) - (kept < 23 ? kept : 23);
    double cut = ldexp(trunc(ldexp(total, -spare)), spare);
    uint32_t bits = f32_bits((float)ldexp(cut, largest - kept));
    if (!in_halves) return bits;
    uint32_t half = f32_to_f16(f32_from_bits(bits | (cut != total)));
    return half == 0x8000 ? 0 : half;
}

static void check_round(const SlabKernel *kernel) {
    static const unsigned shapes[][3] = {{16, 16, 25}, {16, 16, 25}, {8, 8, 25}, {32, 16, 25}, {32, 32, 13}};
    const unsigned *shape = shapes[below(COUNT_OF(shapes))], terms = shape[0];
    bool in_halves = shape[2] == USUAL_KEPT_BITS && !below(4), is_extreme = !below(4);
    int a_bits = 1 + below(16), b_bits = 1 + below(16), a_unit = below(24) - 24, b_unit = below(24) - 20;
    fill(&a, SLAB_ROWS, terms, a_unit, a_bits, is_extreme);
    fill(&b, COLUMNS, terms, b_unit, b_bits, is_extreme);
    int sum_bits = below(2) ? (int)shape[2] + below(4) : 1 + below(28);
    for (size_t i = 0; i < (size_t)COLUMNS * SLAB_ROWS; i++) {
        float sum = number(a_unit + b_unit - (below(500) ? 0 : below(40)), sum_bits, 24, false);
        sums[i / SLAB_ROWS][i % SLAB_ROWS] = in_halves ? f32_to_f16(sum) : f32_bits(sum);
    }
    memcpy(before, sums, sizeof sums);
    uint16_t faults[COLUMNS];
    SlabProduct product = {
        &a, &b, 0, COLUMNS, in_halves ? PTX_F16 : PTX_F32, shape[1], shape[2], .sums = sums, .faults = faults};
    kernel->prepare_b(&b);
    kernel->multiply(&product);
    for (size_t column = 0; column < COLUMNS; column++) {
        for (size_t row = 0; row < SLAB_ROWS; row++) {
            uint32_t expected = before[column][row];
            for (size_t first = 0; first < terms; first += product.terms_at_once)
                expected =
                    model_pass(&product, expected, a.values + row * terms + first, b.values + column * terms + first);
            assert_int_equal(sums[column][row], expected);
        }
    }
}

static void sums_match_the_model(UNUSED void **state) {
    for (size_t round = 0; round < ROUNDS; round++) check_round(instruction_set()->handlers->slab_kernel);
}

int main(void) { return test_each_build((struct CMUnitTest)cmocka_unit_test(sums_match_the_model)); }
