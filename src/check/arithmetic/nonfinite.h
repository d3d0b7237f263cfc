// Tells NaNs and infinities by their bits.
#pragma once

#include "ptx/syntax.h"

// How a type's elements lie in a lane. For a type that is no float, `count` is 0.
typedef struct FloatLayout {
    uint64_t infinity, largest; // magnitudes: anything above `largest` is not finite
    uint8_t bits, count;
    PtxType element;
} FloatLayout;

static inline const FloatLayout *float_layout_of(PtxType type) {
#define AND_PAIR(type, infinity, largest, bits) \
    [PTX_##type] = {infinity, largest, bits, 1, PTX_##type}, [PTX_##type##X2] = { \
        infinity, \
        largest, \
        bits, \
        2, \
        PTX_##type \
    }
    static const FloatLayout layouts[PTX_TYPE_COUNT] = {
        AND_PAIR(F16, 0x7c00, 0x7bff, 16),
        AND_PAIR(BF16, 0x7f80, 0x7f7f, 16),
        AND_PAIR(F32, 0x7f800000, 0x7f7fffff, 32),
        AND_PAIR(E5M2, 0x7c, 0x7b, 8),
        AND_PAIR(E4M3, 0, 0x7e, 8),
        [PTX_TF32] = {0x7f800000, 0x7f7fffff, 32, 1, PTX_F32},
        [PTX_F64] = {0x7ff0000000000000, 0x7fefffffffffffff, 64, 1, PTX_F64}};
#undef AND_PAIR
    return &layouts[type];
}

static inline uint64_t float_element_mask(const FloatLayout *layout) { return UINT64_MAX >> (64u - layout->bits) % 64; }

static inline uint64_t float_element(const FloatLayout *layout, uint64_t lane, unsigned part) {
    return lane >> part * layout->bits & float_element_mask(layout);
}

// In this order, an operation makes a bad value when its result is worse than all its operands.
typedef enum Finiteness { IS_FINITE, IS_INFINITE, IS_NAN } Finiteness;

static inline Finiteness finiteness_of(const FloatLayout *layout, uint64_t element) {
    uint64_t magnitude = element & float_element_mask(layout) >> 1;
    return magnitude <= layout->largest ? IS_FINITE : magnitude == layout->infinity ? IS_INFINITE : IS_NAN;
}

// -FLT_MAX and its like stand for an infinity.
static inline bool float_is_mask(const FloatLayout *layout, uint64_t element) {
    return layout->bits >= 32 && (element & float_element_mask(layout) >> 1) == layout->largest;
}

// Whether a NaN is one that arithmetic gives, or that languages and libraries call NaN, with either sign.
static inline bool nan_is_usual(const FloatLayout *layout, uint64_t nan) {
    uint64_t magnitude = float_element_mask(layout) >> 1, quiet = ((magnitude & ~layout->infinity) + 1) / 2;
    uint64_t fraction = nan & magnitude & ~layout->infinity;
    return nan == magnitude || fraction == quiet || fraction == quiet / 2 || !layout->infinity;
}
