// From a PTX function to ops: build its IR with a handler for each instruction, simplify it, order its blocks, give its
// values rows, and assemble.
#pragma once

#include "engine/lower/operands.h"

Code *decode_function(Kernel *kernel, const PtxFunction *function, PtxError *error);

// The passes after lowering, in order. Those that give a bool give false when memory runs out.
bool choose_watches(Builder *builder);
bool watch_allows_hoisting(const IrInstruction *instruction);
void select_fused_ops(Builder *builder);
void gather_batches(IrFunction *function);
bool allocate_rows(Builder *builder);
bool assemble_ops(Builder *builder);
void fuse_batches(Code *code);
bool install_watches(Builder *builder);

static inline Traits traits_in(const IrInstruction *access) { return (PackedTraits){info_of(access)->traits}.traits; }
