// Finds the NaNs and infinities that atomic sums make.
#pragma once

#include "engine/memory/region.h"

// An atomic has added to this element of each lane's bytes. `olds` is what was there.
void atomic_sums_watch(Transfer *transfer, PtxType type, size_t element, const uint64_t *olds);
// The same for one element of a bulk reduction.
void atomic_sums_watch_one(Transfer *transfer, PtxType type, size_t element, uint64_t old, uint64_t added);
