// What is known of the low bits of addresses.
#pragma once

#include "ir/ir.h"

// So many of a value's lowest bits are always those of `value`, up to as many as an access can need.
typedef struct IrLowBits {
    uint8_t known, value;
} IrLowBits;

// For each value. The caller frees it; NULL when memory runs out.
IrLowBits *ir_find_low_bits(const IrFunction *function);

// How many are always zero.
static inline unsigned ir_zero_bits(IrLowBits bits) { return __builtin_ctz(bits.value | 1u << bits.known); }

// The earliest addition on the way to an address that may have put it off this alignment, or NULL. It needs
// definitions.
const IrInstruction *ir_find_misaligning_sum(const IrFunction *function, IrValue address, uint32_t alignment);
