// The arithmetic of an H100's tensor cores.
//
// Floating-point terms are not added one by one. The exact products and the running sum are aligned to the largest
// exponent among them, each is cut off 25 bits below it, and their exact sum is rounded once: toward zero for single
// precision, to nearest for half. A product's exponent is the sum of its factors', without normalising.
#include "engine/checks/taint.h"
#include "engine/instructions/matrix/matrix.h"
#include "engine/instructions/matrix/product.h"
#include "engine/simd/alu_lane.h"
#include "engine/simd/dense_mma.h"
#include "engine/simd/tile_load.h"

// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): it cannot tell that a matrix has rows * columns elements.

enum { KEPT_BITS = 25, EXPONENT_OF_ZERO = -400 };

// A short loop that is to become vector code. The empty statement keeps GCC from merging it with the loop around it.
#define FOR_STRIP(i, width) \
    __asm__ volatile(""); \
    _Pragma("GCC unroll 1") for (size_t i = 0; i < (width); i++)

// Each is significand * 2^exponent.
typedef struct MatrixNumbers {
    _Alignas(64) float values[MAX_FACTORS], significands[MAX_FACTORS];
    _Alignas(64) int32_t exponents[MAX_FACTORS];
    bool all_finite; // the others have no significand
} MatrixNumbers;

static void decode(PtxType type, const uint64_t *raw, size_t count, float *values) {
    switch (type) {
    case PTX_F16:
        for (size_t i = 0; i < count; i++) values[i] = f16_to_f32(raw[i]);
        break;
    case PTX_BF16:
        for (size_t i = 0; i < count; i++) values[i] = bf16_to_f32(raw[i]);
        break;
    case PTX_F32:
        for (size_t i = 0; i < count; i++) values[i] = f32_from_bits(raw[i]);
        break;
    case PTX_TF32:
        for (size_t i = 0; i < count; i++) values[i] = f32_from_bits(raw[i] & ~0x1fffu);
        break;
    default:
        for (size_t i = 0; i < count; i++) values[i] = (float)float_decode(type, raw[i]);
    }
}

static void split(PtxType type, size_t count, MatrixNumbers *numbers) {
    int32_t least = ptx_type_bits(type) == 32 || type == PTX_BF16 ? -126 : -14, largest = 0;
    for (size_t i = 0; i < count; i++) {
        float value = numbers->values[i];
        int32_t exponent = (int32_t)(f32_bits(value) >> 23 & 0xff) - 127;
        largest = exponent > largest ? exponent : largest;
        exponent = exponent > least ? exponent : least;
        numbers->significands[i] = exponent == 128 ? 0 : value * f32_from_bits((uint32_t)(128 - exponent) << 23) / 2;
        numbers->exponents[i] = value == 0 ? EXPONENT_OF_ZERO : exponent;
    }
    numbers->all_finite = largest < 128;
}

// A term in units of 2^-KEPT_BITS of the largest, from which it is `below` binary places. Sixteen of them fit a word.
static ALWAYS_INLINE int32_t aligned(float significand, int32_t below) {
    return (int32_t)(significand * f32_from_bits((uint32_t)(127 + KEPT_BITS - (below < 64 ? below : 64)) << 23));
}

// One step of the hardware's: some of the terms of every sum.
typedef struct MultiplyPass {
    const Product *product;
    const MatrixNumbers *a, *b;
    MatrixNumbers *sums;
    size_t first, end;
    _Alignas(64) int32_t largest[MAX_SUMS], totals[MAX_SUMS];
} MultiplyPass;

// With a constant width, each loop over a strip of columns is a vector or two.
static ALWAYS_INLINE void add_strip(MultiplyPass *pass, size_t row, size_t column, size_t width) {

    const MatrixNumbers *a = pass->a, *b = pass->b;
    const uint8_t *partners = product_partners(pass->product, row);
    size_t columns = pass->product->columns, start = row * pass->product->terms, sum = row * columns + column;
    int32_t largest[16], totals[16];
    FOR_STRIP(i, width) { largest[i] = pass->sums->exponents[sum + i], totals[i] = 0; }
    for (size_t term = pass->first; term < pass->end; term++) {
        size_t j = partners[term] * columns + column;
        FOR_STRIP(i, width) {
            int32_t exponent = a->exponents[start + term] + b->exponents[j + i];
            largest[i] = exponent > largest[i] ? exponent : largest[i];
        }
    }
    for (size_t term = pass->first; term < pass->end; term++) {
        size_t j = partners[term] * columns + column;
        FOR_STRIP(i, width) {
            totals[i] += aligned(a->significands[start + term] * b->significands[j + i],
                                 largest[i] - a->exponents[start + term] - b->exponents[j + i]);
        }
    }
    memcpy(pass->largest + sum, largest, width * sizeof *largest);
    memcpy(pass->totals + sum, totals, width * sizeof *totals);
}

static ALWAYS_INLINE void finish_sums(MultiplyPass *pass, size_t count, bool to_half) {
    MatrixNumbers *sums = pass->sums;
    for (size_t i = 0; i < count; i++) {
        double total = (double)pass->totals[i] + aligned(sums->significands[i], pass->largest[i] - sums->exponents[i]);
        double exact = total * f64_from_bits((uint64_t)(pass->largest[i] - KEPT_BITS + 1023) << 52);
        float nearest = (float)exact;
        uint32_t cut = f32_bits(nearest) - (fabs((double)nearest) > fabs(exact) && fabs(exact) < 0x1p128);
        float odd = f32_from_bits(cut | (fabs((double)f32_from_bits(cut)) < fabs(exact)));
        float sum = 0 + (to_half ? f16_to_f32(f32_to_f16(odd)) : f32_from_bits(cut)); // a zero is never negative
        sums->values[i] = fabsf(sums->values[i]) < INFINITY ? sum : sums->values[i];
    }
}

// Infinities and NaNs take no part in the alignment; this makes each sum what they make it.
static NOINLINE void add_non_finite(const MultiplyPass *pass) {
    const Product *product = pass->product;
    for (size_t row = 0; row < product->rows; row++) {
        for (size_t term = pass->first; term < pass->end; term++) {
            for (size_t column = 0; column < product->columns; column++) {
                float a = pass->a->values[row * product->terms + term];
                float b = pass->b->values[product_partners(product, row)[term] * product->columns + column];
                if (!isfinite(a) || !isfinite(b)) pass->sums->values[row * product->columns + column] += a * b;
            }
        }
    }
}

static void add_pass(MultiplyPass *pass, bool in_halves) {
    size_t rows = pass->product->rows, columns = pass->product->columns;
    if (!pass->a->all_finite || !pass->b->all_finite) add_non_finite(pass);
    split(in_halves ? PTX_F16 : PTX_F32, rows * columns, pass->sums);
    for (size_t row = 0; row < rows; row++) {
        if (columns == 8)
            add_strip(pass, row, 0, 8);
        else
            for (size_t column = 0; column < columns; column += 16) add_strip(pass, row, column, 16);
    }
    if (in_halves)
        finish_sums(pass, rows * columns, true);
    else
        finish_sums(pass, rows * columns, false);
}

static void encode(PtxType type, const float *values, size_t count, uint64_t *raw) {
    if (type == PTX_F16)
        for (size_t i = 0; i < count; i++) raw[i] = f32_to_f16(values[i]);
    else
        for (size_t i = 0; i < count; i++) raw[i] = canonical(values[i]);
}

// Adds A * B to `sums`, in passes of `at_once` terms.
static void add_products(const Product *product, size_t at_once, MatrixNumbers *sums) {
    const PtxType *types = product->mode.types;
    MatrixNumbers a, b;
    decode(types[MATRIX_A], product->a, product->rows * product->terms, a.values);
    split(types[MATRIX_A], product->rows * product->terms, &a);
    decode(types[MATRIX_B], product->b, product->b_rows * product->columns, b.values);
    split(types[MATRIX_B], product->b_rows * product->columns, &b);
    MultiplyPass pass;
    pass.product = product, pass.a = &a, pass.b = &b, pass.sums = sums;
    for (pass.first = 0; pass.first < product->terms; pass.first = pass.end) {
        pass.end = min_u64(pass.first + at_once, product->terms);
        // If only one of C and D is of halves, it is converted by itself.
        add_pass(&pass, types[MATRIX_C] == PTX_F16 && types[MATRIX_D] == PTX_F16);
    }
}

// Reorders each row of A, and its partners, so that terms from the low half of a register come first.
static void sort_by_half(Product *product) {
    size_t terms = product->terms;
    Product old = *product;
    for (size_t row = 0; row < product->rows; row++) {
        for (size_t term = 0; term < terms; term++) {
            size_t place = term / 2 % 2 * terms / 2 + term / 4 * 2 + term % 2;
            product->a[row * terms + place] = old.a[row * terms + term];
            product->partners[row * product->partner_stride + place] = product_partners(&old, row)[term];
        }
    }
}

// An H100 makes an 8-bit product of two products of halves, and then adds C in the ordinary way.
static NOINLINE void add_fp8_products(Product *product, float *sums) {
    MatrixNumbers products = {0};
    sort_by_half(product);
    add_products(product, product->terms / 2, &products);
    for (size_t i = 0; i < product->rows * product->columns; i++) sums[i] += products.values[i];
}

// And it makes the fourfold product wholly of ordinary arithmetic.
static NOINLINE void add_fourfold_products(const Product *product, float *sums) {
    for (size_t i = 0; i < product->rows * product->columns; i++) {
        size_t row = i / product->columns, column = i % product->columns;
        bool starts_with_c = product->mode.types[MATRIX_D] == PTX_F16;
        float sum = starts_with_c ? sums[i] : 0;
        for (size_t term = 0; term < product->terms; term++)
            sum += f16_to_f32(product->a[row * product->terms + term]) *
                   f16_to_f32(product->b[product_partners(product, row)[term] * product->columns + column]);
        sums[i] = starts_with_c ? sum : sum + sums[i];
    }
}

static void multiply_floats(Product *product) {
    MatrixMode mode = product->mode;
    size_t count = product->rows * product->columns;
    MatrixNumbers sums;
    decode(mode.types[MATRIX_C], product->sums, count, sums.values);
    if (is_fourfold(mode))
        add_fourfold_products(product, sums.values);
    else if (ptx_type_bits(mode.types[MATRIX_A]) == 8)
        add_fp8_products(product, sums.values);
    else
        add_products(product, mode.types[MATRIX_A] != PTX_TF32 ? 16 : mode.is_wmma ? 4 : 8, &sums);
    encode(mode.types[MATRIX_D], sums.values, count, product->sums);
}

// Defines a function that takes each term, in order, into a strip of eight sums.
#define ACCUMULATOR(name, type, expression) \
    static void name(const Product *product, const type *all_a, const type *all_b, type *sums) { \
        for (size_t row = 0; row < product->rows; row++) { \
            const uint8_t *partners = product_partners(product, row); \
            for (size_t column = 0; column < product->columns; column += 8, sums += 8) { \
                type strip[8]; \
                memcpy(strip, sums, sizeof strip); \
                for (size_t term = 0; term < product->terms; term++) { \
                    FOR_STRIP(i, 8) { \
                        type a = all_a[row * product->terms + term], sum = strip[i]; \
                        type b = all_b[partners[term] * product->columns + column + i]; \
                        strip[i] = expression; \
                    } \
                } \
                memcpy(sums, strip, sizeof strip); \
            } \
        } \
    }
ACCUMULATOR(add_doubles, uint64_t, f64_bits(fma_f64(f64_from_bits(a), f64_from_bits(b), f64_from_bits(sum))))
ACCUMULATOR(add_integers, int32_t, sum + a * b)
ACCUMULATOR(count_bits, int32_t, sum + __builtin_popcount(product->mode.xors ? a ^ b : a & b))

static void extend(PtxType type, const uint64_t *raw, size_t count, int32_t *values) {
    uint32_t sign = (uint32_t)type_is_signed(type) << (ptx_type_bits(type) - 1);
    for (size_t i = 0; i < count; i++) values[i] = (int32_t)(((uint32_t)raw[i] ^ sign) - sign);
}

static void multiply_integers(Product *product) {
    MatrixMode mode = product->mode;
    int32_t a[MAX_FACTORS], b[MAX_FACTORS], totals[MAX_SUMS] = {0};
    extend(mode.types[MATRIX_A], product->a, product->rows * product->terms, a);
    extend(mode.types[MATRIX_B], product->b, product->b_rows * product->columns, b);
    (mode.types[MATRIX_A] == PTX_B32 ? count_bits : add_integers)(product, a, b, totals);
    for (size_t i = 0; i < product->rows * product->columns; i++) {
        int64_t sum = (int64_t)(int32_t)product->sums[i] + totals[i];
        product->sums[i] = (uint32_t)(mode.saturates ? saturate_bits(sum, 32, true) : sum);
    }
}

static void multiply(Product *product) {
    switch (product->mode.types[MATRIX_D]) {
    case PTX_F64: add_doubles(product, product->a, product->b, product->sums); break;
    case PTX_S32: multiply_integers(product); break;
    default: multiply_floats(product);
    }
}

// NOLINTEND(clang-analyzer-core.uninitialized.Assign)

static const Op *run_product(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    if (is_dense_mma(matrix_mode_of(op)) && mask == ALL_LANES &&
        !(taint_present(warp) && taint_in_inputs(warp, op, mask)) && FOR_ISA(dense_mma)(op, registers))
        return op + 1;
    return matrix_run_product(multiply, op, warp, registers, mask);
}

bool FOR_ISA(matrix_select)(const PtxInstruction *instruction, Form *form) {
    if (!matrix_select_with(run_product, instruction, form)) return false;
    if (form->run == matrix_run_ldmatrix && instruction->types[0] == PTX_B16) form->run = FOR_ISA(run_tile_load);
    return true;
}
