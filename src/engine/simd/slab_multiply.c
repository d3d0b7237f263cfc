// The matrix kernel of wgmma and tcgen05.mma. Its results are an H100's, bit for bit.
//
// matrix_multiply.c tells how a tensor core adds: each term is cut at a fixed place below the largest. So a term takes
// two multiplications, a conversion and an integer addition, and its exponent half an operation more, since exponents
// are compared as bytes. That holds for ordinary numbers, whose products are exact as floats. All else takes a slower
// way, in doubles. Where nothing can be cut, slab_fixed_point.c has a quicker one.
#include "base/invariant.h"
#include "check/arithmetic/nonfinite.h"
#include "engine/simd/slab_chunks.h"
#include "engine/simd/slab_fixed_point.h"
#include "host/x86_64/float_mode.h"

#include <pthread.h>

enum { WORD_TERMS = 4 };
// Enough sums to keep the processor busy, and few enough for its registers.
enum { COLUMNS_AT_ONCE = SLAB_CHUNKS > 2 ? 1 : 2 };

// The exponents of ordinary numbers other than zero. The least power of two itself is left out.
enum { MIN_FACTOR = -50, MAX_FACTOR = 60, MIN_SUM = 2 * MIN_FACTOR, MAX_SUM = 2 * MAX_FACTOR };

// A's byte is A_ZERO + e, and B's is B_ZERO - e. Their saturating difference is the product's biased exponent. For a
// zero they are 0 and 255, which give 0.
enum { B_ZERO = 63, A_ZERO = BIAS + B_ZERO };

#define FOR_EACH_ROW(row) _Pragma("GCC unroll 1") for (size_t row = 0; row < SLAB_ROWS; row++)

static const PtxType byte_types[] = {PTX_E4M3, PTX_E5M2, PTX_E2M3, PTX_E3M2, PTX_E2M1};
static float byte_values[COUNT_OF(byte_types)][UINT8_MAX + 1];

static void fill_byte_values(void) {
    for (size_t i = 0; i < COUNT_OF(byte_types); i++)
        for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
            byte_values[i][byte] = (float)float_decode(byte_types[i], byte_types[i] == PTX_E2M1 ? byte >> 2 : byte);
}

static void decode_small_floats(const uint8_t *bytes, size_t size, ElementFormat format, float *values) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_byte_values);
    size_t index = 0;
    while (index + 1 < COUNT_OF(byte_types) && byte_types[index] != format.type) index++;
    const float *table = byte_values[index];
    if (format.bits == 8)
        for (size_t i = 0; i < size; i++) values[i] = table[bytes[i]];
    else
        for (size_t i = 0; i < size; i++)
            values[2 * i] = table[bytes[i] % 16 << 2], values[2 * i + 1] = table[bytes[i] / 16 << 2];
}

static void decode_halves(const uint16_t *restrict halves, size_t count, float *restrict values) {
#if defined(__F16C__)
    UNROLLED_SOME for (size_t i = 0; i < count; i += 8) * (__m256 *)(values + i) =
        _mm256_cvtph_ps(*(const __m128i *)(halves + i));
#else
    for (size_t i = 0; i < count; i++) values[i] = f16_to_f32(halves[i]);
#endif
}

static void decode(const PackedLines *packed, ElementFormat format, float *restrict values) {
    const uint8_t *bytes = packed->bytes;
    size_t size = (size_t)packed->lines * packed->line_bytes;
    switch (format.type) {
    case PTX_F16: decode_halves((const uint16_t *)bytes, size / 2, values); break;
    case PTX_BF16:
        for (size_t i = 0; i < size / 2; i++) values[i] = bf16_to_f32(((const uint16_t *)bytes)[i]);
        break;
    case PTX_TF32:
        for (size_t i = 0; i < size / 4; i++) values[i] = f32_from_bits(((const uint32_t *)bytes)[i] & ~0x1fffu);
        break;
    case PTX_S8:
        for (size_t i = 0; i < size; i++) values[i] = (int8_t)bytes[i];
        break;
    case PTX_U8:
        for (size_t i = 0; i < size; i++) values[i] = bytes[i];
        break;
    case PTX_B1:
        for (size_t i = 0; i < size * 8; i++) values[i] = (float)(bytes[i / 8] >> i % 8 & 1);
        break;
    default: decode_small_floats(bytes, size, format, values);
    }
}

// Whether each is zero, or has an exponent within these bounds. Only the high halves of the words are compared.
static ALWAYS_INLINE bool are_ordinary(const uint32_t *numbers, size_t count, int least, int most) {
    enum { CHUNKS_AT_ONCE = 4 };
    ASSERT(count % ((size_t)CHUNKS_AT_ONCE * CHUNK_LANES) == 0);
    const Chunk *chunks = (const Chunk *)numbers;
    // Adding INT32_MAX takes one off, and puts zero last in the signed order.
    Chunk lowest = (Chunk){0} + INT32_MAX, highest = {0};
    for (size_t i = 0; i < count / CHUNK_LANES; i += CHUNKS_AT_ONCE) {
        UNROLLED for (size_t j = 0; j < CHUNKS_AT_ONCE; j++) {
            Chunk magnitude = chunks[i + j] & ~F32_SIGN;
            lowest = INTEGERS(min_epi16, lowest, magnitude + INT32_MAX);
            highest = INTEGERS(max_epi16, highest, magnitude);
        }
    }
    int32_t floor = INT32_MIN + ((least + BIAS) << FRACTION_BITS), ceiling = (most + 1 + BIAS) << FRACTION_BITS;
    return !chunk_any((Chunk)(((SignedChunk)lowest < floor) | ((SignedChunk)highest >= ceiling)));
}

// Gives whether all are ordinary; otherwise the bytes mean nothing.
static ALWAYS_INLINE bool find_exponents(const Factors *factors, bool is_a, uint8_t *restrict bytes) {
    const uint32_t *numbers = (const uint32_t *)factors->values;
    size_t count = (size_t)factors->lines * factors->terms;
    uint8_t least = BIAS + factors->least_exponent;
    for (size_t i = 0; i < count; i++) {
        uint8_t biased = numbers[i] >> FRACTION_BITS, raised = biased > least ? biased : least;
        bytes[i] = is_a ? (biased ? raised + (A_ZERO - BIAS) : 0) : (biased ? B_ZERO + BIAS - raised : UINT8_MAX);
    }
    return are_ordinary(numbers, count, MIN_FACTOR, MAX_FACTOR);
}

static void prepare_b(Factors *b) {
    b->fixed_point = FOR_ISA(fixed_point_of)(b, b->integers);
    b->has_exponents = false;
}

// A slab of A by columns. A word of `exponents` has four terms' bytes.
typedef struct SlabFactors {
    _Alignas(64) float values[MAX_TERMS][SLAB_ROWS];
    _Alignas(64) uint32_t exponents[MAX_TERMS / WORD_TERMS][SLAB_ROWS];
} SlabFactors;

static ALWAYS_INLINE void transpose_words(const void *from, size_t row_words, void *to) {
    for (size_t row = 0; row < SLAB_ROWS; row += 4) {
        for (size_t word = 0; word + 4 <= row_words; word += 4) {
            __m128 lines[4];
            UNROLLED for (size_t i = 0; i < 4; i++) lines[i] =
                _mm_loadu_ps((const float *)from + (row + i) * row_words + word);
            _MM_TRANSPOSE4_PS(lines[0], lines[1], lines[2], lines[3]);
            UNROLLED for (size_t i = 0; i < 4; i++) _mm_store_ps((float *)to + (word + i) * SLAB_ROWS + row, lines[i]);
        }
    }
    for (size_t word = row_words / 4 * 4; word < row_words; word++)
        for (size_t row = 0; row < SLAB_ROWS; row++)
            ((uint32_t *)to)[word * SLAB_ROWS + row] = ((const uint32_t *)from)[row * row_words + word];
}

// A pass's total fits a word unless a row's sixteen significands are all close to two.
static bool totals_fit(const SlabFactors *a, size_t first, size_t end) {
    Chunk excess = {0};
    for (size_t chunk = 0; chunk < SLAB_CHUNKS; chunk++) {
        Chunk fractions = {0};
        for (size_t term = first; term < end; term++)
            fractions += ((const Chunk *)a->values[term])[chunk] & ((1u << FRACTION_BITS) - 1);
        excess |= (Chunk)((SignedChunk)fractions > 15 << FRACTION_BITS);
    }
    return !chunk_any(excess);
}

// 2^exponent of the largest term of each of some sums, the old sum included.
static ALWAYS_INLINE Chunk largest_term(Chunk exponents, Chunk sum, bool in_halves) {
    exponents = INTEGERS(max_epu8, exponents, exponents << 16);
    exponents = INTEGERS(max_epu8, exponents, exponents << 8);
    Chunk of_sum = sum & F32_INFINITY;
    if (in_halves) of_sum = FLOAT_MAX(of_sum, (Chunk)(of_sum != 0) & (BIAS + LEAST_HALF_EXPONENT) << FRACTION_BITS);
    return FLOAT_MAX(exponents >> 1 & F32_INFINITY, of_sum);
}

// One pass over some columns of a slab. Its pointers are to its first term and column.
typedef struct OrdinaryPass {
    const FloatChunk *a;
    const Chunk *a_exponents;
    const float *b;
    const uint32_t *b_exponents;
    size_t terms; // in a whole column of B
    Chunk *sums;
    uint32_t kept_bits;
} OrdinaryPass;

// What each sum's terms are multiplied by, so that they are cut at the units.
static ALWAYS_INLINE void find_scales(OrdinaryPass pass, size_t count, bool in_halves, FloatChunk *restrict scales) {
    uint32_t inverse = (2 * BIAS + pass.kept_bits) << FRACTION_BITS;
    _Pragma("GCC unroll 1") for (size_t column = 0; column < COLUMNS_IN_BATCH; column++) {
        Chunk largest[SLAB_CHUNKS];
        UNROLLED for (size_t i = 0; i < SLAB_CHUNKS; i++) largest[i] = (Chunk){0} + (BIAS + MIN_SUM);
        UNROLLED for (size_t word = 0; word < count / WORD_TERMS; word++) {
            Chunk of_b = in_every_lane(&pass.b_exponents[word]);
            UNROLLED for (size_t i = 0; i < SLAB_CHUNKS; i++) largest[i] =
                INTEGERS(max_epu8, largest[i], INTEGERS(subs_epu8, pass.a_exponents[word * SLAB_CHUNKS + i], of_b));
        }
        UNROLLED for (size_t i = 0; i < SLAB_CHUNKS; i++) *scales++ =
            (FloatChunk)(inverse - largest_term(largest[i], *pass.sums++, in_halves));
        pass.b_exponents += pass.terms / WORD_TERMS;
    }
}

static ALWAYS_INLINE void add_scaled(OrdinaryPass pass, size_t count, bool in_halves, const FloatChunk *scales) {
    enum { SUMS = COLUMNS_AT_ONCE * SLAB_CHUNKS };
    SignedChunk totals[SUMS];
    UNROLLED for (size_t i = 0; i < SUMS; i++) totals[i] =
        __builtin_convertvector((FloatChunk)pass.sums[i] * scales[i], SignedChunk);
    UNROLLED for (size_t term = 0; term < count; term++) {
        UNROLLED for (size_t i = 0; i < SUMS; i++) {
            FloatChunk exact =
                pass.a[term * SLAB_CHUNKS + i % SLAB_CHUNKS] * pass.b[i / SLAB_CHUNKS * pass.terms + term];
            totals[i] += __builtin_convertvector(exact * scales[i], SignedChunk);
            __asm__("" : "+v"(totals[i])); // or GCC reorders the additions, and runs out of registers
        }
    }
    UNROLLED for (size_t i = 0; i < SUMS; i++) pass.sums[i] = sums_of_totals(
        totals[i], (FloatChunk)((2u * BIAS << FRACTION_BITS) - (Chunk)scales[i]), pass.kept_bits, in_halves);
}

static ALWAYS_INLINE void add_columns(OrdinaryPass pass, size_t columns, size_t count, bool in_halves) {
    for (; columns; columns -= COLUMNS_IN_BATCH) {
        FloatChunk scales[COLUMNS_IN_BATCH * SLAB_CHUNKS];
        find_scales(pass, count, in_halves, scales);
        pass.b_exponents += COLUMNS_IN_BATCH * pass.terms / WORD_TERMS;
        _Pragma("GCC unroll 1") for (size_t column = 0; column < COLUMNS_IN_BATCH; column += COLUMNS_AT_ONCE) {
            __asm__("" : "+r"(pass.a)); // or it copies A to the stack
            add_scaled(pass, count, in_halves, scales + column * SLAB_CHUNKS);
            pass.b += COLUMNS_AT_ONCE * pass.terms;
            pass.sums += (size_t)COLUMNS_AT_ONCE * SLAB_CHUNKS;
        }
    }
}

static NOINLINE void add_ordinary_pass(const SlabProduct *product, const SlabFactors *a, size_t first, size_t count) {
    size_t terms = product->b->terms, start = product->first_column * terms + first;
    OrdinaryPass pass = {(const FloatChunk *)a->values[first],
                         (const Chunk *)a->exponents[first / WORD_TERMS],
                         product->b->values + start,
                         (const uint32_t *)(product->b->exponents + start),
                         terms,
                         (Chunk *)product->sums,
                         product->kept_bits};
    if (product->type == PTX_F16) {
        add_columns(pass, product->columns, count, true);
    } else if (count == 16 && terms == 16 && pass.kept_bits == USUAL_KEPT_BITS) {
        pass.terms = 16, pass.kept_bits = USUAL_KEPT_BITS;
        add_columns(pass, product->columns, 16, false);
    } else {
        add_columns(pass, product->columns, count, false);
    }
}

// Far below any other for a zero, an infinity or a NaN, which take no part in the alignment.
static ALWAYS_INLINE int32_t exponent_of(float value, int32_t least) {
    int32_t exponent = (int32_t)(f32_bits(value) >> FRACTION_BITS & UINT8_MAX) - BIAS;
    return value == 0 || exponent > BIAS ? -400 : exponent > least ? exponent : least;
}

static ALWAYS_INLINE double power_of_two(int32_t exponent) { return f64_from_bits((uint64_t)(exponent + 1023) << 52); }
static ALWAYS_INLINE float finite_part(float value) { return fabsf(value) < INFINITY ? value : 0; }

static void add_any_column(const SlabProduct *product, const SlabFactors *a, size_t column, size_t first, size_t end) {
    const float *b = product->b->values + (product->first_column + column) * product->b->terms;
    float *sums = (float *)product->sums[column], others[SLAB_ROWS];
    int32_t largest[SLAB_ROWS], kept = (int32_t)product->kept_bits, least_of_a = product->a->least_exponent;
    double scales[SLAB_ROWS], totals[SLAB_ROWS];
    bool in_halves = product->type == PTX_F16;
    FOR_EACH_ROW(row) largest[row] = exponent_of(sums[row], in_halves ? LEAST_HALF_EXPONENT : 1 - BIAS);
    for (size_t term = first; term < end; term++) {
        int32_t of_b = exponent_of(b[term], product->b->least_exponent);
        FOR_EACH_ROW(row) {
            int32_t exponent = exponent_of(a->values[term][row], least_of_a) + of_b;
            largest[row] = exponent > largest[row] ? exponent : largest[row];
        }
    }
    FOR_EACH_ROW(row) {
        scales[row] = power_of_two(kept - largest[row]);
        totals[row] = (int32_t)(finite_part(sums[row]) * scales[row]);
        others[row] = sums[row] - finite_part(sums[row]);
    }
    for (size_t term = first; term < end; term++) {
        float of_b = finite_part(b[term]), against = of_b == b[term] ? of_b : copysignf(1, b[term]);
        FOR_EACH_ROW(row) {
            float of_a = a->values[term][row];
            totals[row] += (int32_t)((double)finite_part(of_a) * of_b * scales[row]);
            others[row] += (of_a - finite_part(of_a)) * against;
        }
        for (size_t row = 0; of_b != b[term] && row < SLAB_ROWS; row++) {
            if (product->a->is_sparse && !product->a->is_kept[row * product->a->terms + term]) continue;
            others[row] += a->values[term][row] * b[term];
        }
    }
    uint32_t result_bits = UINT32_MAX << (FRACTION_BITS - min_u64(kept, FRACTION_BITS));
    FOR_EACH_ROW(row) {
        double exact = totals[row] * power_of_two(largest[row] - kept);
        float nearest = (float)exact;
        uint32_t cut = f32_bits(nearest) - (fabs((double)nearest) > fabs(exact) && fabs(exact) < 0x1p128);
        cut = in_halves ? cut | (fabs((double)f32_from_bits(cut)) < fabs(exact)) : cut & result_bits;
        sums[row] = f32_from_bits(canonical(others[row] != 0 ? others[row] : 0 + f32_from_bits(cut)));
    }
}

static ALWAYS_INLINE Finiteness finiteness_of_float(float value) {
    return (Finiteness)(!(fabsf(value) < INFINITY) + (value != value));
}

static Finiteness worst_in_line(const Factors *factors, size_t line) {
    Finiteness worst = IS_FINITE;
    for (size_t term = 0; term < factors->terms; term++)
        worst = max_u64(worst, finiteness_of_float(factors->values[line * factors->terms + term]));
    return worst;
}

// `before` has the finiteness of each sum as it was.
static void find_faults(SlabProduct *product, const uint8_t *before) {
    const FloatLayout *layout = float_layout_of(product->type);
    const uint32_t *sums = *product->sums, infinity = layout->infinity;
    uint32_t any = 0;
    for (size_t i = 0; i < (size_t)product->columns * SLAB_ROWS; i++) any |= (sums[i] & infinity) == infinity;
    for (size_t column = 0; any && column < product->columns; column++) {
        product->faults[column] = 0;
        for (size_t row = 0; row < SLAB_ROWS; row++) {
            Finiteness now = finiteness_of(layout, product->sums[column][row]);
            // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): `before` has every sum
            if (now <= before[column * SLAB_ROWS + row] || now <= worst_in_line(product->a, row) ||
                now <= worst_in_line(product->b, product->first_column + column))
                continue;
            product->faults[column] |= 1u << row;
            product->has_faults = true;
        }
    }
}

// Gives whether both operands are ordinary.
static bool prepare_alignment(const SlabProduct *product, SlabFactors *a) {
    _Alignas(64) uint8_t exponents[SLAB_ROWS * MAX_TERMS];
    Factors *b = product->b;
    if (!b->has_exponents) b->is_ordinary = find_exponents(b, false, b->exponents);
    b->has_exponents = true;
    bool is_ordinary = find_exponents(product->a, true, exponents) && b->is_ordinary;
    transpose_words(product->a->values, product->a->terms, a->values);
    transpose_words(exponents, product->a->terms / WORD_TERMS, a->exponents);
    return is_ordinary;
}

// Gives the columns that are left for a way that aligns.
static SlabProduct add_uncut(const SlabProduct *product, FixedPoint point, const SlabColumn *pairs, size_t first,
                             size_t count) {
    SlabProduct rest = *product;
    if (!FOR_ISA(fixed_point_suits)(product, point, count)) return rest;
    HostFloatMode mode = host_enter_rounding(ROUND_TO_ZERO);
    size_t done = FOR_ISA(fixed_point_add)(product, point, pairs, first, count);
    host_set_float_mode(mode);
    rest.first_column += done, rest.sums += done, rest.columns -= done;
    return rest;
}

static void multiply_floats(SlabProduct *product) {
    uint8_t before[MAX_COLUMNS * SLAB_ROWS];
    bool may_fault = false, is_prepared = false, is_ordinary = false;
    size_t terms = product->a->terms, count = (size_t)product->columns * SLAB_ROWS;
    uint32_t *sums = *product->sums;
    SlabFactors a;
    _Alignas(64) int16_t integers[SLAB_ROWS * MAX_TERMS];
    _Alignas(64) SlabColumn pairs[MAX_TERMS / 2];
    FixedPoint point = product->b->fixed_point.fits ? FOR_ISA(fixed_point_of)(product->a, integers) : (FixedPoint){0};
    if (point.fits) transpose_words(integers, terms / 2, pairs);
    for (size_t first = 0, end; first < terms; first = end) {
        end = min_u64(first + product->terms_at_once, terms);
        if (product->type == PTX_F16)
            for (size_t i = 0; i < count; i++) sums[i] = f32_bits(f16_to_f32(sums[i]));
        SlabProduct rest = add_uncut(product, point, pairs, first, end - first);
        if (rest.columns && !is_prepared) is_ordinary = prepare_alignment(product, &a), is_prepared = true;
        bool is_quick = !rest.columns ||
                        (is_ordinary && are_ordinary(*rest.sums, (size_t)rest.columns * SLAB_ROWS, MIN_SUM, MAX_SUM) &&
                         (product->kept_bits < USUAL_KEPT_BITS || totals_fit(&a, first, end)));
        if (!may_fault && (may_fault = !is_quick || product->type == PTX_F16))
            for (size_t i = 0; i < count; i++) before[i] = finiteness_of_float(f32_from_bits(sums[i]));
        if (!is_quick) {
            for (size_t column = 0; column < rest.columns; column++) add_any_column(&rest, &a, column, first, end);
        } else if (rest.columns) {
            HostFloatMode mode = host_enter_rounding(ROUND_TO_ZERO);
            add_ordinary_pass(&rest, &a, first, end - first);
            host_set_float_mode(mode);
        }
        if (product->type != PTX_F16) continue;
        for (size_t i = 0; i < count; i++) {
            uint32_t half = f32_to_f16(f32_from_bits(sums[i]));
            sums[i] = half & HALF_NAN ? half : 0; // a zero is never negative
        }
    }
    if (may_fault) find_faults(product, before);
}

// One instruction's total is below 2^24, so floats add it exactly.
static void multiply_integers(const SlabProduct *product) {
    size_t terms = product->b->terms;
    SlabFactors a;
    transpose_words(product->a->values, terms, a.values);
    for (size_t column = 0; column < product->columns; column += 2) {
        const float *b = product->b->values + (product->first_column + column) * terms;
        FloatChunk totals[2 * SLAB_CHUNKS] = {0};
        for (size_t term = 0; term < terms; term++)
            UNROLLED for (size_t i = 0; i < COUNT_OF(totals); i++) totals[i] +=
                ((const FloatChunk *)a.values[term])[i % SLAB_CHUNKS] * b[i / SLAB_CHUNKS * terms + term];
        UNROLLED for (size_t i = 0; i < COUNT_OF(totals); i++) {
            Chunk *place = (Chunk *)product->sums[column] + i, old = *place;
            Chunk added = (Chunk) __builtin_convertvector(totals[i], SignedChunk), sum = old + added;
            Chunk overflows = (Chunk)((SignedChunk)((old ^ sum) & (added ^ sum)) >> 31);
            *place = sum ^ ((sum ^ ((old >> 31) + INT32_MAX)) & overflows & -(uint32_t)product->saturates);
        }
    }
}

static void multiply(SlabProduct *product) {
    if (product->type == PTX_S32)
        multiply_integers(product);
    else
        multiply_floats(product);
}

// A register has eight rows of four columns, which are two apart. In a slab, each of those columns is eight words.
static ALWAYS_INLINE void exchange_register(float *row, float *slab, bool to_slab) {
    const size_t step = (size_t)2 * SLAB_ROWS;
#if defined(__AVX2__)
    __m256 in[4], out[4];
    UNROLLED for (size_t i = 0; i < 4; i++) in[i] =
        to_slab ? _mm256_loadu2_m128(row + 16 + 4 * i, row + 4 * i) : _mm256_load_ps(slab + i * step);
    __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]), high01 = _mm256_unpackhi_ps(in[0], in[1]);
    __m256 low23 = _mm256_unpacklo_ps(in[2], in[3]), high23 = _mm256_unpackhi_ps(in[2], in[3]);
    out[0] = _mm256_shuffle_ps(low01, low23, 0x44), out[1] = _mm256_shuffle_ps(low01, low23, 0xee);
    out[2] = _mm256_shuffle_ps(high01, high23, 0x44), out[3] = _mm256_shuffle_ps(high01, high23, 0xee);
    UNROLLED for (size_t i = 0; i < 4; i++) {
        if (to_slab)
            _mm256_store_ps(slab + i * step, out[i]);
        else
            _mm256_storeu2_m128(row + 16 + 4 * i, row + 4 * i, out[i]);
    }
#else
    for (size_t half = 0; half < 2; half++, row += 16, slab += 4) {
        __m128 lines[4];
        UNROLLED for (size_t i = 0; i < 4; i++) lines[i] = _mm_load_ps(to_slab ? row + 4 * i : slab + i * step);
        _MM_TRANSPOSE4_PS(lines[0], lines[1], lines[2], lines[3]);
        UNROLLED for (size_t i = 0; i < 4; i++) _mm_store_ps(to_slab ? slab + i * step : row + 4 * i, lines[i]);
    }
#endif
}

static ALWAYS_INLINE void exchange_fragment(SlabColumn *sums, uint32_t *const *rows, size_t columns, bool to_slab) {
    for (size_t column = 0; column < columns; column += 8, rows += 4)
        UNROLLED for (size_t i = 0; i < 4; i++)
            exchange_register((float *)rows[i], (float *)&sums[column + i % 2][i / 2 * 8], to_slab);
}

static void from_fragment(SlabColumn *sums, const uint32_t *const *rows, unsigned columns) {
    exchange_fragment(sums, (uint32_t *const *)rows, columns, true);
}

static void to_fragment(const SlabColumn *sums, uint32_t *const *rows, unsigned columns) {
    exchange_fragment((SlabColumn *)sums, rows, columns, false);
}

const SlabKernel FOR_ISA(slab_kernel) = {decode, prepare_b, multiply, from_fragment, to_fragment};
