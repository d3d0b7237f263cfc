// Which bytes a tensor copy moves, and where they lie in shared memory.
//
// Every mode comes down to rows of equal width, one after another in shared memory. A row is inside the tensor or
// wholly outside it, and all that are inside are clipped alike.
#pragma once

#include "model/tensor_map.h"

// In bytes. Rows start, and stores are clipped, in units of the second.
enum { TILE_ALIGNMENT = 128, ROW_UNIT = 16 };

typedef enum TensorMode { MODE_TILE, MODE_FOUR_ROWS, MODE_IM2COL, MODE_WIDE, MODE_WIDE_128 } TensorMode;

// What an instruction adds to its map.
typedef struct TensorRequest {
    TensorMode mode;
    unsigned rank;
    bool stores;
    int32_t coordinates[MAX_TENSOR_RANK];
    uint16_t offsets[3]; // for the wide modes, the halo and then the offset
} TensorRequest;

// With its coordinates and offsets zero.
TensorRequest tensor_request_of(const PtxInstruction *instruction);

typedef struct TensorRow {
    uint64_t address; // of its first byte that is inside
    bool is_inside;
} TensorRow;

typedef struct TensorTile {
    uint64_t row_count;
    uint32_t row_bytes;           // as in global memory, where packed types have no padding
    uint32_t before, inside;      // of those, the bytes that come before the tensor, and the ones in it
    uint32_t shared_bytes, pitch; // of a row in shared memory, and from one to the next
} TensorTile;

// Whether the map, which has been checked, can serve the request. If not, this appends why.
bool tensor_request_check(const TensorMap *map, const TensorRequest *request, Text *problem);

TensorTile tensor_box_of(const TensorMap *map, const TensorRequest *request);
// Gives the first `count` rows.
void tensor_box_rows(const TensorMap *map, const TensorRequest *request, const TensorTile *box, TensorRow *rows,
                     size_t count);

// A swizzle flips some of bits 4 to 6 of a shared address by the bits from 7 up.
typedef struct SwizzlePattern {
    uint32_t shift, mask;
} SwizzlePattern;
SwizzlePattern swizzle_pattern(const TensorMap *map);

static inline uint32_t swizzled(SwizzlePattern pattern, uint32_t address) {
    return address ^ (address >> pattern.shift & pattern.mask);
}
