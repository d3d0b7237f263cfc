// Which of a kernel's arguments an address is worked out from.
#pragma once

#include "ir/ir.h"

enum { IR_MAX_ARGUMENTS = 4 };

typedef struct IrArguments {
    // Where the 64-bit arguments that are added into it lie in the parameter buffer. Some may be only numbers.
    uint32_t offsets[IR_MAX_ARGUMENTS], count;
    bool adds_narrow_argument; // perhaps scaled by a constant, so it may be the offset of another buffer
    bool adds_loaded_index;    // likewise
    bool scales_by_argument;
} IrArguments;

// A function in the engine's form, with definitions. In a chain of calls, the next is its caller, and the last a
// kernel.
typedef struct IrActivation {
    const IrFunction *function;
    const IrInstruction *call; // in the next
} IrActivation;

// For an address that is the sum of these values of the chain's first function. Gives false if the pointer may come
// from anywhere else.
bool ir_find_arguments(const IrActivation *chain, const IrValue *terms, size_t count, IrArguments *found);
