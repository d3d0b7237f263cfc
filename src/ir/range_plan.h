// What ranges.c works out once for a function, whatever the launch. It is private to the two.
#pragma once

#include "ir/ranges.h"

// A state starts with the ranges of the thread's index and the block's, which comparisons narrow too.
enum { AXES = IR_LANE_AXIS, THREAD_SLOTS = 0, BLOCK_SLOTS = AXES, INDEX_SLOTS = 2 * AXES, NO_SLOT = UINT32_MAX };

typedef struct ValuePlan {
    uint32_t slot;          // in a state, or NO_SLOT
    bool matters;           // to a use, or to a branch
    bool is_fixed;          // a thread only ever has one value in it
    uint32_t derived_until; // before this instruction, that can be worked out again from its inputs; else 0
    bool is_free;           // the launch does not limit it
} ValuePlan;

typedef struct BlockPlan {
    uint32_t first_use;
    uint32_t latch; // the last block that branches back to it, plus one; or 0
    uint32_t loop;  // the head of the innermost loop that it is in, plus one; or 0
} BlockPlan;

// Bytes of the parameter buffer.
typedef struct ArgumentPlace {
    uint32_t offset, size;
} ArgumentPlace;

struct IrRanges {
    IrProvenance *provenance;
    const IrFunction *function;
    const IrUse *uses;
    size_t use_count;
    ValuePlan *values;
    BlockPlan *blocks;
    ARRAY(uint8_t) slot_bits;     // the width of each slot's value
    Map pointers;                 // the arguments that are roots of addresses, by root
    ARRAY(ArgumentPlace) numbers; // the other arguments that matter
};

// Where in the parameter buffer an instruction's n-th output comes from; its size is 0 if it is not from there.
ArgumentPlace ir_argument_place(const IrRanges *ranges, const IrInstruction *instruction, size_t n);
// The origin of the pointer that it loads there, or 0 if it is a number.
uint32_t ir_argument_origin(const IrRanges *ranges, const IrInstruction *instruction, size_t n);

// Whether it is an `and`, an `or`, a `not` or a copy of predicates.
bool ir_is_logic(const IrInstruction *instruction);
// Whether the low bits of its result are all of its first input plus a constant; gives the constant.
bool ir_is_offset_copy(const IrFunction *function, const IrInstruction *instruction, int64_t *distance);

static inline unsigned ir_value_bits(const IrFunction *function, IrValue value) {
    return min_u64(ptx_type_bits(ir_value(function, value)->type), 64);
}
