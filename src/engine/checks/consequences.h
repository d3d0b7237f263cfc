// What following a loaded value could still change, once its fault has been reported.
//
// Undefined bits are followed so that their uses are reported, and so that what goes wrong because of them is not. When
// a load's fault repeats, only the second is left. So if its value reaches nothing that could go wrong, it may count as
// defined, and the warp stays in compiled code.
#pragma once

#include "engine/state/state.h"

typedef enum Consequence {
    CONSEQUENCE_STORE = 1, // the value may be stored
    CONSEQUENCE_FAULT = 2, // it may become an address or a divisor, or go where the analysis cannot follow
} Consequence;

// Those of the load's outputs.
unsigned consequences_of(Warp *warp, const Op *load);
