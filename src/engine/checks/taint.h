// Never-written bits in registers, for handlers whose flow is FLOW_OWN.
#pragma once

#include "engine/state/state.h"

// False while every register of the warp is wholly defined; a handler that adds no undefined bits then has nothing to
// do.
bool taint_present(const Warp *warp);

// Whether any lane of any input of the op has undefined bits.
bool taint_in_inputs(const Warp *warp, const Op *op, LaneMask mask);

Undefined taint_get(const Warp *warp, const Op *op, unsigned operand, unsigned lane);

// The engine makes the outputs defined, for the lanes that ran, unless the handler calls this for them. What is set
// takes effect when the handler returns, so inputs can be read at any time.
void taint_set(Warp *warp, const Op *op, unsigned operand, unsigned lane, Undefined undefined);
void taint_set_lanes(Warp *warp, const Op *op, unsigned operand, LaneMask lanes, Undefined undefined);

// The same for all that a load gives these lanes. It is not for a bad value.
void taint_loaded(Warp *warp, const Op *load, LaneMask lanes, Taint taint);

// Reports lanes in which an operand that serves as an address or a coordinate has undefined bits.
void taint_check_address(Warp *warp, const Op *op, unsigned operand, LaneMask mask);

// The rest is for the engine itself, by a row's place in a frame.
const Op *taint_run(const Op *op, Warp *warp);
void taint_commit(Warp *warp);
LaneMask frame_tainted(const Frame *frame, int32_t place);
Undefined frame_taint(const Frame *frame, int32_t place, RowClass class, unsigned lane);
void frame_set_taint(Warp *warp, Frame *frame, int32_t place, RowClass class, unsigned lane, Undefined undefined);
void frame_set_taints(Warp *warp, Frame *frame, int32_t place, RowClass class, LaneMask lanes, Undefined undefined);
void frame_clear_taint(Warp *warp, Frame *frame, int32_t place, LaneMask lanes);
void frame_drop_taints(Warp *warp, Frame *frame, LaneMask lanes, const IrBlock *still_live);
Taint taint_from(Warp *warp, unsigned lane, Origin origin);
// Reports the lanes in which an operand is undefined, and gives them. What was reported is not reported again.
LaneMask taint_check_use(Warp *warp, const Op *op, unsigned operand, LaneMask mask, UseKind kind);
