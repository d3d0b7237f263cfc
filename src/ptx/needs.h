// The oldest architecture that can run some PTX, whatever its .target says.
#pragma once

#include "ptx/ptx.h"

typedef struct PtxNeed {
    unsigned architecture; // 10 when any card will do
    const char *feature;   // what needs it, in a sentence: "atomics on shared memory"; NULL if the spelling says it
} PtxNeed;

// Visits the features that the source must have asked for, and not those that a compiler would only choose to use on a
// card that has them. Start the cursor at 0. Each has its `feature`.
bool ptx_next_feature(const PtxInstruction *instruction, size_t *cursor, PtxNeed *need);

// Doubles do not count in a module that demotes them.
PtxNeed ptx_instruction_need(const PtxFunction *function, const PtxInstruction *instruction);
