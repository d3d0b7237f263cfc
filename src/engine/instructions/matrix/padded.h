// Elements of four or six bits, as they lie in shared memory: sixteen at the start of each 16 bytes.
#pragma once

#include "engine/instructions/alu/form.h"

enum { PADDED_ELEMENTS = 16 };

// 0 if the instruction does not unpack them.
static inline unsigned padded_bits_of(const PtxInstruction *instruction) {
    return ptx_has(instruction, PTX_MOD_B4X16_P64) ? 4 : ptx_has(instruction, PTX_MOD_B6X16_P32) ? 6 : 0;
}

// Gives each element a byte of its own, in the low bits.
static inline void padded_unpack(uint8_t bytes[PADDED_ELEMENTS], unsigned bits) {
    unsigned __int128 all;
    memcpy(&all, bytes, PADDED_ELEMENTS);
    for (unsigned i = 0; i < PADDED_ELEMENTS; i++, all >>= bits) bytes[i] = (uint8_t)(all & low_bits(bits));
}
