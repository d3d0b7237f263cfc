// Matches values against patterns, in a function as it is written (translate.h).
//
//   _           anything
//   x, y        a float, even if it is widened, its sign changed or its bits taken; each stands for one value
//   throughout,
//               which is no constant NaN or infinity
//   #3f800000   a constant with these bits
//   !           a constant NaN or infinity
//   add(a,b)    the result of this operation, whose first inputs match; two that commute may be swapped
//   eq(a,b)     a test for equality, or its opposite; `lt` is any other comparison
//   ^a          a value that is computed from one that matches, without a branch
//   a|b         either
#pragma once

#include "ir/ir.h"

enum { IR_CAPTURES = 2 };

typedef struct IrCaptures {
    bool is_bound[IR_CAPTURES];
    IrValue values[IR_CAPTURES];
} IrCaptures;

// The compiler for the newest cards declares all registers as bits. Gives a float's type to those that are used as one.
void ir_find_float_registers(IrFunction *function);

// Only a match changes the captures. The second asks it of one definition.
bool ir_value_matches(const IrFunction *function, IrValue value, const char *pattern, IrCaptures *captures);
bool ir_instruction_matches(const IrFunction *function, const IrInstruction *instruction, const char *pattern,
                            IrCaptures *captures);

// The immediate that a register is set to once and for all, or else the value itself.
IrValue ir_through_constant(const IrFunction *function, IrValue value);
