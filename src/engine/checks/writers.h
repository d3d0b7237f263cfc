// As which type memory was written, for explaining a NaN that was loaded from it.
//
// Nothing is noted as stores run. A kernel's code tells which arguments it stores through, and a store has a type if
// its value is computed as one. A launch leaves that on each allocation. Arithmetic gives only the usual NaNs, so a
// later store of computed floats does not hide an earlier one of integers. Only when arithmetic meets a NaN that no
// program would write on purpose is it traced to an allocation: by the code of its load, or else by its bits.
#pragma once

#include "engine/state/state.h"

// A NaN that is being read.
typedef struct LoadedNan {
    uint64_t bits;
    PtxType type;
} LoadedNan;

void writers_note(const Launch *launch);

// Each gives the store that wrote the NaN's bytes as another type, or none. The first is for an operand of the running
// op.
TypedWrite writer_of_operand(const Warp *warp, const Op *op, unsigned operand, LoadedNan nan);
TypedWrite writer_in_allocation(const Allocation *allocation, uint64_t offset, LoadedNan nan);
