// As which type memory was last written, for explaining a NaN that was loaded from it.
//
// Nothing is noted as stores run. A kernel's code tells which arguments it stores through, and a store has a type if
// its value is computed as one. A launch leaves that on each allocation that it wrote as one type only. Only when
// arithmetic meets a NaN that no program would write on purpose is its load traced to an allocation.
#pragma once

#include "engine/state/state.h"
#include "ir/arguments.h"

typedef struct TypedStore {
    IrArguments through;
    PtxType type; // PTX_NONE if the value may be of any
    Site site;
} TypedStore;

// Fills in the code's `typed_stores`. Gives false when memory runs out.
MUST_CHECK bool writers_find(Code *code, Arena *arena);
void writers_note(const Launch *launch);

// For an operand of the running op that is read as this type: the store that wrote its bytes as another, or none.
TypedStore writer_of_operand(const Warp *warp, const Op *op, unsigned operand, PtxType type);
