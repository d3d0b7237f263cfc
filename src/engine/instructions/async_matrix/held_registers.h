// The registers that a wgmma holds until its wait: nothing may read its accumulators, or write its A.
//
// Compilers copy accumulators about freely, and the assembler then takes the copies out. So a register stands for a
// value here, and a move passes the hold on. A walk through the function finds the instructions that could come too
// soon, and only those ask, as they run, whether the product is still pending. These are warnings, since the assembler
// adds a wait or a fence where it sees the need.
#pragma once

#include "engine/lower/operands.h"

// Before a function is lowered, and then before each of its instructions.
void held_registers_prepare(Builder *builder);
void held_registers_lower_check(Builder *builder, const PtxInstruction *instruction);

// Whether other instructions use the product's registers after the product before it.
bool held_registers_need_fence(Builder *builder, const PtxInstruction *product);
// Whether the same accumulators go straight on to another product, with no branch, wait or other use in between.
bool held_registers_pass_on(Builder *builder, const PtxInstruction *product);

// The warp's block has its TensorCores.
void held_registers_fence(Warp *warp);
void held_registers_issue(Warp *warp, const Op *op, bool needs_fence);
void held_registers_commit(Warp *warp);
void held_registers_wait(Warp *warp, uint64_t spared);
