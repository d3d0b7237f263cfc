// Compiled code makes no taints. A sequence whose ops may make a NaN or an infinity tests only the results that outlast
// it. If one is not finite, it puts back the inputs that it has overwritten, and the ops run again one by one.
#pragma once

#include "engine/jit/graph.h"

// Whether compiled code can do all that the op's watch asks for.
bool watch_can_translate(const OpInfo *info);

// While the graph is built: adds a value to those that are tested, and at the end stores the verdict.
void watch_test_value(JitGraph *graph, RowClass class, const JitNode halves[2]);
void watch_end_graph(JitGraph *graph);
// Once it has its registers: makes room on the stack for the inputs.
void watch_reserve(JitGraph *graph);

// Before and after a body. The second gives a jump that is taken if a value is not finite.
void watch_emit_start(Text *code, const JitGraph *graph, bool is_whole);
size_t watch_emit_test(Text *code);
void watch_emit_undo(Text *code, const JitGraph *graph);

// Then the code leaves by way of this.
const Op *watch_run_again(const Op *first, Warp *warp, uint8_t *registers, LaneMask mask, uint32_t count);
