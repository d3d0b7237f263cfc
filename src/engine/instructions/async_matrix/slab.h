// D = A * B + D for sixteen rows of D, a slab. wgmma and tcgen05.mma are both made of these.
//
// An operand is some lines, which are rows of A or columns of B. It comes as PackedLines, and is decoded into Factors.
#pragma once

#include "check/uninit/origin.h"
#include "engine/instructions/alu/form.h"

enum { SLAB_ROWS = 16, MAX_COLUMNS = 256, MAX_LINE_BYTES = 64, MAX_TERMS = 256 };

typedef struct PackedLines {
    unsigned lines, line_bytes;
    bool tainted; // until then, `taints` holds nothing
    _Alignas(64) uint8_t bytes[MAX_COLUMNS * MAX_LINE_BYTES];
    Taint taints[MAX_COLUMNS * MAX_LINE_BYTES]; // 0 for a defined byte
} PackedLines;

// An element that has a byte to itself is in its low six bits, or if it has only four, in the middle ones.
typedef struct ElementFormat {
    PtxType type;
    uint8_t bits; // that it takes up
} ElementFormat;

// An operand's numbers as 16-bit integers, in units of 2^unit. None is aligned as if it had a bit above `top_bit`.
typedef struct FixedPoint {
    bool fits; // until then, the rest holds nothing
    int unit, top_bit;
} FixedPoint;

// Every type's numbers are exact as floats.
typedef struct Factors {
    unsigned lines, terms;
    int least_exponent; // a subnormal number is aligned as if it had this one
    bool tainted;       // until then, `taints` holds nothing
    bool is_sparse;     // likewise for `is_kept`
    _Alignas(64) float values[MAX_COLUMNS * MAX_TERMS];
    bool is_kept[SLAB_ROWS * MAX_TERMS];
    Taint taints[MAX_COLUMNS * MAX_TERMS];
    // The kernel's own forms of B.
    FixedPoint fixed_point;
    bool has_exponents, is_ordinary;
    _Alignas(64) int16_t integers[MAX_COLUMNS * MAX_TERMS];
    _Alignas(64) uint8_t exponents[MAX_COLUMNS * MAX_TERMS];
} Factors;

// A column of a slab of D. Each element has a word to itself.
typedef uint32_t SlabColumn[SLAB_ROWS];

typedef struct SlabProduct {
    const Factors *a;
    Factors *b;
    unsigned first_column, columns; // of B; the count is a multiple of 8
    PtxType type;                   // of D
    // Floating-point terms are added in passes, as simd/matrix_multiply.c tells, and cut this many bits below the
    // largest. A pass has at most sixteen terms that are not zero, unless it keeps fewer bits.
    unsigned terms_at_once, kept_bits;
    bool saturates;
    SlabColumn *sums;
    // The kernel sets these. For each column, the rows that it has made a NaN or an infinity, from nothing as bad.
    bool has_faults; // until then, `faults` holds nothing
    uint16_t *faults;
} SlabProduct;

enum { USUAL_KEPT_BITS = 25 };

// Built for each instruction set.
typedef struct SlabKernel {
    void (*decode)(const PackedLines *packed, ElementFormat format, float *values);
    void (*prepare_b)(Factors *b); // once its values are final
    void (*multiply)(SlabProduct *product);
    // Between a slab and the rows of registers that hold it as mma does: four for each eight columns.
    void (*from_fragment)(SlabColumn *sums, const uint32_t *const *rows, unsigned columns);
    void (*to_fragment)(const SlabColumn *sums, uint32_t *const *rows, unsigned columns);
} SlabKernel;
extern const SlabKernel slab_kernel_avx512, slab_kernel_avx2, slab_kernel_baseline;
