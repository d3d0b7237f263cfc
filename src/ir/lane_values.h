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

// The same rules, for one thread. Those that give a bool give false for an instruction that they do not cover.
enum { IR_MAX_FOLDED = 3 }; // inputs
bool ir_fold(const IrInstruction *instruction, const uint64_t in[IR_MAX_FOLDED], uint64_t *result);
bool ir_read_fact(const IrFunction *function, const IrInstruction *read, Dim3 block, const IrBlockFacts *facts,
                  uint64_t *result);
uint32_t ir_thread_coordinate(const IrInstruction *read, Dim3 block, unsigned thread);
uint64_t ir_bits_as(uint64_t bits, PtxType type); // extended to 64

static inline bool ir_is_weak_load(const IrInstruction *instruction) {
    const PtxInstruction *ptx = instruction->ptx;
    return instruction->opcode == IR_LOAD && !ptx_has(ptx, PTX_MOD_VOLATILE) && !ptx_has(ptx, PTX_MOD_RELAXED) &&
           !ptx_has(ptx, PTX_MOD_ACQUIRE);
}
