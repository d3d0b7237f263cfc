#include "engine/instructions/alu/float_format.h"

#include <math.h>

typedef struct Format {
    int exponent_bits, fraction_bits;
    int padding;      // unused bits below the fraction
    bool no_infinity; // the top exponent holds numbers, but for one NaN
    bool no_nan;      // and without that one
} Format;

static const Format formats[PTX_TYPE_COUNT] = {
    [PTX_F16] = {5, 10},
    [PTX_BF16] = {8, 7},
    [PTX_TF32] = {8, 10, 13},
    [PTX_F32] = {8, 23},
    [PTX_F64] = {11, 52},
    [PTX_E5M2] = {5, 2},
    [PTX_E4M3] = {4, 3, 0, true},
    [PTX_E2M1] = {2, 1, 0, true, true},
    [PTX_E2M3] = {2, 3, 0, true, true},
    [PTX_E3M2] = {3, 2, 0, true, true},
};

// A ue8m0 is an exponent alone.
enum { UE8M0_BIAS = 127, UE8M0_NAN = 255 };

static int bias(Format format) { return (1 << (format.exponent_bits - 1)) - 1; }
static uint64_t sign_bit(Format format) { return (uint64_t)1 << (format.exponent_bits + format.fraction_bits); }

static uint64_t largest_finite(Format format) {
    return format.no_infinity ? sign_bit(format) - 2 + format.no_nan
                              : (low_bits(format.exponent_bits) << format.fraction_bits) - 1;
}

PtxType element_type(PtxType type) {
    switch (type) {
    case PTX_F16X2: return PTX_F16;
    case PTX_BF16X2: return PTX_BF16;
    case PTX_E4M3X4:
    case PTX_E4M3X2: return PTX_E4M3;
    case PTX_E5M2X4:
    case PTX_E5M2X2: return PTX_E5M2;
    case PTX_E2M1X4:
    case PTX_E2M1X2: return PTX_E2M1;
    case PTX_E2M3X4:
    case PTX_E2M3X2: return PTX_E2M3;
    case PTX_E3M2X4:
    case PTX_E3M2X2: return PTX_E3M2;
    case PTX_UE8M0X2: return PTX_UE8M0;
    default: return type;
    }
}

double float_decode(PtxType type, uint64_t bits) {
    if (type == PTX_F64) return f64_from_bits(bits);
    if (type == PTX_UE8M0) return (uint8_t)bits == UE8M0_NAN ? NAN : ldexp(1, (uint8_t)bits - UE8M0_BIAS);
    if (type == PTX_UE4M3) type = PTX_E4M3, bits &= INT8_MAX;
    Format format = formats[type];
    bits >>= format.padding;
    uint64_t magnitude = bits & (sign_bit(format) - 1), exponent = magnitude >> format.fraction_bits;
    uint64_t fraction = magnitude & low_bits(format.fraction_bits);
    double value;
    if (magnitude > largest_finite(format)) {
        value = f64_from_bits(f64_bits(INFINITY) | fraction << (52 - format.fraction_bits));
    } else {
        uint64_t significand = fraction | (uint64_t)(exponent != 0) << format.fraction_bits;
        uint64_t unit = max_u64(exponent, 1) + 1023 - bias(format) - format.fraction_bits;
        value = (double)significand * f64_from_bits(unit << 52);
    }
    return bits & sign_bit(format) ? -value : value;
}

// Whether to add one to what is kept, given the bits that were dropped as a fraction of 2^64.
static bool rounds_away(Rounding rounding, bool negative, uint64_t kept, uint64_t dropped) {
    const uint64_t half = (uint64_t)1 << 63;
    switch (rounding) {
    case ROUND_NEAREST: return dropped > half || (dropped == half && kept & 1);

    case ROUND_DOWN: return dropped && negative;
    case ROUND_UP: return dropped && !negative;
    default: return false;
    }
}

// Rounds significand * 2^exponent, and gives it without its sign.
static uint64_t encode_magnitude(Format format, bool negative, uint64_t significand, int exponent, Rounding rounding) {
    if (!significand) return 0;
    int leading = __builtin_clzll(significand), biased = exponent + 63 - leading + bias(format);
    significand <<= leading;
    int drop = 63 - format.fraction_bits + (biased < 1 ? 1 - biased : 0);
    uint64_t kept = drop < 64 ? significand >> drop : 0;
    uint64_t dropped = drop <= 64 ? significand << (64 - drop) : 1;
    // The leading bit of `kept` adds one to the exponent, as does a carry out of the fraction.
    uint64_t magnitude = ((uint64_t)(biased < 1 ? 0 : biased - 1) << format.fraction_bits) + kept +
                         rounds_away(rounding, negative, kept, dropped);
    if (magnitude <= largest_finite(format)) return magnitude;
    return largest_finite(format) + rounds_away(rounding, negative, 0, UINT64_MAX);
}

static uint64_t encode_exponent(double magnitude, Rounding rounding, bool finite) {
    if (isnan(magnitude) || magnitude == 0) return magnitude == 0 ? 0 : UE8M0_NAN;
    int64_t biased = (int64_t)(f64_bits(magnitude) >> 52) - 1023 + UE8M0_BIAS;
    return clamp_s64(biased + (rounding == ROUND_UP && f64_bits(magnitude) << 12), 0, UE8M0_NAN - finite);
}

uint64_t float_encode(PtxType type, double value, Rounding rounding, bool finite) {
    if (type == PTX_UE8M0) return encode_exponent(fabs(value), rounding, finite);
    Format format = formats[type];
    if (isnan(value)) return (sign_bit(format) - 1) << format.padding;
    uint64_t bits = f64_bits(value), magnitude = largest_finite(format) + 1;
    bool negative = bits >> 63;
    if (!isinf(value)) {
        int exponent = (int)(bits >> 52 & 0x7ff);
        uint64_t significand = (bits & low_bits(52)) | (uint64_t)(exponent != 0) << 52;
        magnitude = encode_magnitude(format, negative, significand, (exponent ? exponent : 1) - 1075, rounding);
    }
    if (finite) magnitude = min_u64(magnitude, largest_finite(format));
    return (magnitude | (negative ? sign_bit(format) : 0)) << format.padding;
}

uint64_t float_encode_integer(PtxType type, bool negative, uint64_t magnitude, Rounding rounding) {
    Format format = formats[type];
    return encode_magnitude(format, negative, magnitude, 0, rounding) | (negative ? sign_bit(format) : 0);
}

uint64_t float_encode_nan(PtxType type, double value) {
    Format format = formats[type];
    uint64_t payload = (f64_bits(value) & low_bits(52)) | (uint64_t)1 << 51;
    return (signbit(value) ? sign_bit(format) : 0) | (largest_finite(format) + 1) |
           payload >> (52 - format.fraction_bits);
}

uint64_t float_flush(PtxType type, uint64_t bits) {
    Format format = formats[type];
    return (bits & (sign_bit(format) - 1)) >> format.fraction_bits ? bits : bits & sign_bit(format);
}
