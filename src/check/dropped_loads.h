// Which lanes of a warp drop what they load. Triton, for one, has a block's spare threads load the elements of a small
// tile again, and guards only their stores. Such a load races with nothing.
#pragma once

#include "model/site.h"

typedef struct LoadUse {
    LaneMask lanes;  // in which the value may have an effect
    bool is_uniform; // all the lanes load from one address
} LoadUse;

// Of the loads at a site in the kernel's own body; any other is taken to be used. Answers are kept by `launch`, which
// no other launch may share. Thread-safe.
LoadUse load_use(const PtxFunction *kernel, Dim3 block, uint64_t launch, Site load, unsigned warp);
