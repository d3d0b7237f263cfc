// The lines, functions and branches of the source that a function's blocks hold.
#pragma once

#include "engine/measure/flow.h"

// Fills in the graph's sets and counters. Gives false when memory runs out.
MUST_CHECK bool lines_describe(Arena *arena, const PtxFunction *function, FlowGraph *graph);
