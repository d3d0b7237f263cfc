// Where an inlined routine of the maths library gives a NaN or an infinity with no arithmetic: it tests its argument,
// and chooses a constant. Nothing but the shape of the code tells that from a program's own mask, so special_cases.def
// lists the shapes.
#pragma once

#include "ir/pattern.h"

typedef struct IrSpecialCase {
    const char *words;           // for the call, with $x and $y for its arguments
    const PtxInstruction *after; // once this has run, `result` holds the constant
    IrValue result;
    bool is_guarded, negated; // if so, only in the lanes where `guard` is true, or false
    IrValue guard;
    IrCaptures arguments;
} IrSpecialCase;

// A quick test, before the function is translated.
bool ir_may_have_special_cases(const PtxBody *body);

// Whether an instruction of a function as it is written is such a choice.
bool ir_find_special_case(const IrFunction *function, const IrInstruction *choice, IrSpecialCase *found);
