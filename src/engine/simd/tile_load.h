// The common case of ldmatrix.
#pragma once

#include "engine/op.h"
#include "engine/simd/lanes.h"

Handler FOR_ISA(run_tile_load);
