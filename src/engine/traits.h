// What loads, stores and atomics share.
//
// A load's operands are its elements and then the address; a store's are the address and then its elements. An indexed
// access has its index in the address's place, and its base as a further, last operand. `detail` is a constant offset.
#pragma once

#include "check/access.h"
#include "engine/op.h"

enum { MAX_INDEX_SHIFT = 7 };

typedef enum AddressMode {
    ADDRESS_WIDE,    // a 64-bit generic address
    ADDRESS_SHARED,  // a 32-bit shared one
    ADDRESS_INDEXED, // a base that is the same for the whole launch, plus a shifted 32-bit index
} AddressMode;

// An access's op holds these in `target`.
typedef struct Traits {
    uint32_t used_bytes : 16; // an atomic keeps its operation here
    Order order : 3;
    Scope scope : 2;
    AddressMode mode : 2;
    uint32_t shift : 3;
    bool is_signed : 1, index_is_signed : 1;
    bool is_global : 1;   // the instruction says so
    uint32_t polling : 2; // the IrPolling of a volatile load
} Traits;

typedef union PackedTraits {
    int32_t bits;
    Traits traits;
} PackedTraits;
_Static_assert(sizeof(Traits) == sizeof(int32_t), "traits fill an op's target");

static ALWAYS_INLINE Traits traits_of(const Op *op) { return (PackedTraits){op->target}.traits; }

// The base of an indexed access is also kept here, so that finding it takes no count of operands.
enum { BASE_OPERAND = OP_OPERANDS - 1 };

// For ADDRESS_SHARED it is still a shared address.
static ALWAYS_INLINE uint64_t lane_address(const Op *op, uint8_t *registers, const void *row, AddressMode mode,
                                           unsigned lane) {
    if (mode == ADDRESS_WIDE) return ((const uint64_t *)row)[lane] + op->detail;
    uint32_t narrow = ((const uint32_t *)row)[lane];
    if (mode == ADDRESS_SHARED) return (uint32_t)(narrow + op->detail);
    uint64_t index = traits_of(op).index_is_signed ? (uint64_t)(int32_t)narrow : narrow;
    return *(const uint64_t *)op_input(op, registers, BASE_OPERAND) + (index << traits_of(op).shift) + op->detail;
}
