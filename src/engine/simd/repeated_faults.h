// Loads and stores that go wrong as they have before, a warp at a time. Each gives NULL, having changed nothing, if
// that is not so.
#pragma once

#include "engine/simd/cached.h"

// Some lanes are in the op's known range, and the others run as ever; or their addresses come from a bad read.
const Op *FOR_ISA(run_with_bad_lanes)(const Op *op, Warp *warp, bool loads);
// All the bytes of a cached load are never written.
const Op *FOR_ISA(load_never_written)(const Op *op, Warp *warp, uint64_t origin, CachedLoader *loader);
