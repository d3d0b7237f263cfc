// The ways in which instructions reach memory, from their text alone.
#pragma once

#include "check/access.h"
#include "ptx/syntax.h"

enum { MAX_MEMORY_OPERANDS = 2 };

typedef enum OperandShape {
    OPERAND_FIXED,   // `size` bytes
    OPERAND_PARTIAL, // the first `extent` of them; or, if that is a predicate, none where it holds
    OPERAND_LINES,   // a matrix of `lines` lines of `size` bytes, `extent` elements apart, which a warp shares
    OPERAND_BULK,    // `extent` bytes, in units of `size`
    OPERAND_TILE,    // as much as the box of the tensor map that is the instruction's first memory operand
} OperandShape;

typedef struct AddressOperand {
    OperandShape shape;
    AccessKind direction;
    PtxSpace space;
    const PtxOperand *address; // one of the instruction's
    const PtxOperand *extent;  // NULL if it is fixed, or the lines adjoin
    int64_t offset;            // from the address's base
    uint32_t size, alignment;
    uint8_t granule;                         // it starts and ends on multiples of this
    uint8_t lanes;                           // only the first so many give an address; 0 if all do
    uint8_t lines, line_bytes, element_bits; // of a matrix
    bool is_in_cluster;                      // it may be in another block's shared memory
    bool is_collective;                      // all the warp's lanes make it together
    // It cannot be left out without the risk of a hang, so a bad one ends the kernel. That holds for what lanes do
    // together, and for what a barrier counts.
    bool is_essential;
} AddressOperand;

static inline bool is_predicate(const PtxBody *body, const PtxOperand *operand) {
    return operand->kind == PTX_OPERAND_REGISTER && body->registers[operand->index].type == PTX_PRED;
}

// Gives how many the instruction has that we can check. What is read comes first.
unsigned memory_operands_of(const PtxInstruction *instruction, AddressOperand operands[MAX_MEMORY_OPERANDS]);

// Whether the instruction reaches memory through a pointer in a way that is not checked.
bool has_unchecked_access(const PtxInstruction *instruction);
