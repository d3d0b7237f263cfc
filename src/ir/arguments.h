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

// For an address that is the sum of these values, in the engine's form of a kernel. It needs definitions. Gives false
// if the pointer may come from anywhere else.
bool ir_find_arguments(const IrFunction *function, const IrValue *terms, size_t count, IrArguments *found);
