// Runs the lanes of a warp.
#pragma once

#include "engine/state/state.h"

// If the running lanes have stopped at `op` only to be joined by others, this joins them, and they may go on.
bool warp_rejoins(Warp *warp, const Op *op);

// Until none is ready, or its budget is spent.
void warp_run(Warp *warp);
void warp_run_with_choices(Warp *warp); // the same, for a launch with a trace
