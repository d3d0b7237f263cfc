// What the threads' own coordinates settle in one warp: the values that follow from them alone, and the lanes that can
// reach each block. It works on a function as translate.h gives it.
#pragma once

#include "ir/ir.h"

typedef struct IrLaneValue {
    LaneMask known;
    bool varies; // it may differ between lanes that define it together
    uint64_t bits[WARP_SIZE];
} IrLaneValue;

typedef struct IrLaneValues {
    const IrFunction *function;
    IrLaneValue *values;
    LaneMask *reaching; // for each block
} IrLaneValues;

// What else is settled, for one block of one launch.
typedef struct IrBlockFacts {
    Dim3 grid, index;
    const uint8_t *parameters;
} IrBlockFacts;

// Without `facts`, the answers hold for every block. Gives false when memory runs out; either way the caller frees it.
MUST_CHECK bool ir_find_lane_values(IrLaneValues *lanes, const IrFunction *function, Dim3 block, unsigned warp,
                                    const IrBlockFacts *facts);
void ir_lane_values_free(IrLaneValues *lanes);

// The lanes in which a predicate is sure to have this truth.
LaneMask ir_lanes_where(const IrLaneValues *lanes, IrValue predicate, bool truth);

// The lanes that may leave a block for the n-th of its successors.
LaneMask ir_lanes_leaving(const IrLaneValues *lanes, uint32_t block, unsigned n);
