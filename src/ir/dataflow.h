// Where loaded values come from and go to. These need ordered blocks and liveness.
#pragma once

#include "ir/ir.h"

// For each value, whether it is computed from a load of shared memory, and from one of other memory that threads
// share. The three arrays have a zeroed flag for each value; the last is for the work.
void ir_mark_loaded(const IrFunction *function, bool *from_shared, bool *from_elsewhere, bool *points_to_shared);

// For each instruction, whether it is a warp's collective or product, or a call that may hold a collective, that the
// load's value goes into. A call may stand for a load in its callee. The caller frees it; NULL when memory runs out.
bool *ir_find_collectives_fed(const IrFunction *function, const IrInstruction *load);

typedef enum IrRoute { IR_NO_ROUTE, IR_ROUTE_AROUND, IR_ROUTE_THROUGH } IrRoute;

// Whether a thread can get from `start` to one of the `goals` without coming back to `start`, and if so, whether it
// can pass one of the `stops` on the way. Those have a flag for each instruction. Without memory, it goes around.
IrRoute ir_find_route(const IrFunction *function, const IrInstruction *start, const bool *stops, const bool *goals);
// The same, but whether it must pass one.
IrRoute ir_find_worst_route(const IrFunction *function, const IrInstruction *start, const bool *stops,
                            const bool *goals);
