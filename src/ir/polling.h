// Tells a load that waits for another thread from one that fetches data.
#pragma once

#include "ir/ir.h"

typedef enum IrPolling {
    IR_FETCHES, // its value only goes into results
    IR_TESTS,   // it decides a branch, or is handed to the block through shared memory
    IR_POLLS,   // it decides whether a loop comes back to it
    IR_ESCAPES, // it leaves the function, so the callers have a say
} IrPolling;

// For the value of a load, or for what a call gives back. The function's blocks must be ordered, with each loop in one
// piece, and its definitions found. This never gives IR_ESCAPES, but tells it apart.
IrPolling ir_polling_of(const IrFunction *function, const IrInstruction *load, bool *escapes);
