// Tells a load that waits for another thread from one that fetches data.
#pragma once

#include "ir/ir.h"

typedef enum IrPolling {
    IR_FETCHES, // its value only goes into results
    IR_TESTS,   // it decides a branch, or is handed to the block through shared memory
    IR_POLLS,   // it decides whether a loop comes back to it, or goes where it cannot be followed
} IrPolling;

// The function's blocks must be ordered, with each loop in one piece.
IrPolling ir_polling_of(const IrFunction *function, const IrInstruction *load);
