// The lanes of one warp in which each value can reach an effect: a store, a barrier, a call, or a branch that decides
// whether one happens. It errs towards more lanes.
#pragma once

#include "ir/lane_values.h"

// A mask for each value. The caller frees it; NULL when memory runs out.
LaneMask *ir_find_demand(const IrLaneValues *lanes);
