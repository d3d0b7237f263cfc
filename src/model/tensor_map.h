// Tensor maps, as the virtual device keeps them in a CUtensorMap's 128 bytes.
//
// Programs copy these bytes about, and kernels fill them in field by field, starting from zeros. Captures hold them, so
// the layout never changes; the address is an aligned word, which is how a capture finds the tensor.
#pragma once

#include "base/text.h"
#include "model/site.h"

enum { TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64, MAX_TENSOR_RANK = 5 };

// In the order of tensormap.replace. X(constant, bits, type for reductions, the driver's name)
#define TENSOR_TYPES(X) \
    X(U8, 8, U8, UINT8) \
    X(U16, 16, U16, UINT16) \
    X(U32, 32, U32, UINT32) \
    X(S32, 32, S32, INT32) \
    X(U64, 64, U64, UINT64) \
    X(S64, 64, S64, INT64) \
    X(F16, 16, F16, FLOAT16) \
    X(F32, 32, F32, FLOAT32) \
    X(F32_FTZ, 32, F32, FLOAT32_FTZ) \
    X(F64, 64, F64, FLOAT64) \
    X(BF16, 16, BF16, BFLOAT16) \
    X(TF32, 32, F32, TFLOAT32) \
    X(TF32_FTZ, 32, F32, TFLOAT32_FTZ) \
    X(B4, 4, NONE, 16U4_ALIGN8B) X(B4_PADDED, 4, NONE, 16U4_ALIGN16B) X(B6_PADDED, 6, NONE, 16U6_ALIGN16B)

#define X(constant, ...) TENSOR_##constant,
typedef enum TensorType { TENSOR_TYPES(X) TENSOR_TYPE_COUNT } TensorType;
#undef X

// These too have the numbers of tensormap.replace.
typedef enum Swizzle { SWIZZLE_NONE, SWIZZLE_32, SWIZZLE_64, SWIZZLE_128, SWIZZLE_96, SWIZZLE_COUNT } Swizzle;
typedef enum SwizzleAtom { ATOM_16, ATOM_32, ATOM_32_FLIP_8, ATOM_64, ATOM_COUNT } SwizzleAtom;
typedef enum Interleave { INTERLEAVE_NONE, INTERLEAVE_16, INTERLEAVE_32, INTERLEAVE_COUNT } Interleave;

typedef enum TensorMapLayout {
    LAYOUT_TILED,
    LAYOUT_IM2COL,
    LAYOUT_WIDE,
    LAYOUT_WIDE_128,
    LAYOUT_COUNT
} TensorMapLayout;

// Counts are kept less one, so that zeros are a valid start and 2^32 fits.
typedef struct TensorMap {
    uint64_t address;
    uint64_t unused;                    // CUTLASS clears a bit here, to work around some drivers
    uint64_t strides[MAX_TENSOR_RANK];  // in bytes, of the dimension after each
    uint32_t last[MAX_TENSOR_RANK];     // index of each dimension
    uint16_t box_last[MAX_TENSOR_RANK]; // for im2col, of the channels and then of the pixels
    int16_t lower[3], upper[3];         // im2col's corners
    uint8_t skips[MAX_TENSOR_RANK];     // elements passed over between two that are taken
    uint8_t last_dimension, type, interleave, swizzle, atom, fills_nan, layout;
    uint8_t is_replaced; // a kernel has set its address
    uint8_t zeros[17];
} TensorMap;
_Static_assert(sizeof(TensorMap) == TENSOR_MAP_BYTES, "it is a CUtensorMap");

unsigned tensor_type_bits(TensorType type);
PtxType tensor_type_for_reduction(TensorType type);
static inline bool tensor_type_is_padded(TensorType type) { return type >= TENSOR_B4_PADDED; }

// How wide a row of its box may be; 0 with no swizzle.
unsigned swizzle_span(Swizzle swizzle);

// Whether the bytes can be a map at all: every enumeration is in range.
bool tensor_map_is_well_formed(const TensorMap *map);
// Whether a well-formed map keeps every limit. If not, this appends the first that it breaks.
bool tensor_map_check(const TensorMap *map, Text *problem);

// "a 72 x 41 tensor of 4-byte elements, with rows 320 bytes apart and a box of 32 x 16"
void tensor_map_describe(Text *text, const TensorMap *map);

// The latest few thousand maps are remembered with where they were made: by a call, or by a kernel. Thread-safe.
void tensor_map_note_origin(const TensorMap *map, HostStack stack, Site site);
void finding_at_tensor_map(Finding *finding, const TensorMap *map);
