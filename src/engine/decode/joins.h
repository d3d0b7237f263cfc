// ptxas joins neighbouring loads, or stores, of shared memory into wider ones where it can tell that those are aligned.
// The wide ones are what a card's banks serve.
#pragma once

#include "engine/lower/operands.h"

// What an access becomes. One that was joined to an earlier one has no bytes.
typedef struct JoinedAccess {
    uint8_t bytes;
    uint8_t before; // how far before its own address it starts
} JoinedAccess;

// For each instruction that IR_ACCESSES. The result is in the builder's scratch; NULL when memory runs out.
const JoinedAccess *find_joined_accesses(Builder *builder);
