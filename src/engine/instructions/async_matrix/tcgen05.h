// Blackwell's tensor cores, and the instructions that look after their memory.
#pragma once

#include "engine/lower/operands.h"
#include "engine/state/state.h"

Lowering lower_tcgen05_allocation, lower_tcgen05_ordering; // tcgen05.c
Lowering lower_tcgen05_move, lower_tcgen05_copy;           // tcgen05_move.c
Lowering lower_tcgen05_product;                            // tcgen05_product.c

// An operand in brackets that is an address of 32 bits, as those of tensor memory are.
Term lower_short_address(Builder *builder, const PtxOperand *operand);

// On a card, bit 24 of a shared address says which block of a pair it is in, and code clears that bit to name the
// first. Our addresses are laid out otherwise, so this lowers such an `and` itself. Gives false for any other.
bool lower_pair_mask(Builder *builder, const PtxInstruction *instruction);

// For a block whose threads have all exited.
void tcgen05_report_leaks(Block *block);
