// What each family of instructions lowers with: it brings operands into rows, and appends ops.
#pragma once

#include "engine/code.h"
#include "engine/isa.h"
#include "ir/builder.h"

// A value as one operand sees it.
typedef struct Term {
    IrValue value;
    PtxType type;
} Term;

// An output that was computed at another width than its register has.
typedef struct PendingConversion {
    Term to, from;
} PendingConversion;

typedef struct Builder {
    IrBuilder ir; // first, so that a selector can find the rest
    Kernel *kernel;
    const PtxFunction *function;
    const PtxBody *body;
    Arena *arena;
    Code *code;
    const InstructionSet *isa;
    ARRAY(LocalVariable) locals;
    ARRAY(PendingConversion) conversions;
    Map storage; // where each .local and .param variable lives: a VariableStorage by PtxVariable
    Arena scratch;
    bool *depot_registers; // which registers hold the start of the split __local_depot
    const struct VariableStorage *depot;
    IrFunction as_written;                      // only if a check has needed it
    const PtxInstruction **only_definitions;    // of each register, once instructions/subscripts.c has needed them
    struct EarlyUse *early_uses;                // for each instruction, if the function has a wgmma
    const struct IrSpecialCase **special_cases; // likewise, if it may call the maths library
    OpInfo spare;                               // handed out when memory runs out
} Builder;

static inline OpInfo *info_of(const IrInstruction *instruction) { return instruction->selection; }

static inline RowClass lower_class(const Builder *builder, IrValue value) {
    return row_class_of(ir_value(&builder->code->ir, value)->type);
}

// Lowers one instruction, ignoring its guard. Each family has one.
typedef void Lowering(Builder *builder, const PtxInstruction *instruction);

// Refuses the instruction unless it has this many operands.
bool lower_expect(Builder *builder, const PtxInstruction *instruction, unsigned least, unsigned most);

Term lower_temporary(Builder *builder, PtxType type);
Term lower_constant(Builder *builder, PtxType type, uint64_t bits);
Term lower_input(Builder *builder, const PtxOperand *operand, PtxType type);
Term lower_output(Builder *builder, const PtxOperand *operand, PtxType type);

// Appends an instruction, and the conversions that its outputs wait for. Its `ir` is valid until the next is appended.
OpInfo *lower_op(Builder *builder, IrOpcode opcode, Handler *run, uint64_t detail, const Term *terms, size_t outputs,
                 size_t count);

// Appends an arithmetic instruction of our own making; terms[0] is its output. `second` is cvt's source type.
void lower_made_up(Builder *builder, PtxOperation operation, PtxType type, PtxType second, const Term *terms,
                   size_t count);
void lower_move(Builder *builder, Term to, Term from);
Term lower_add(Builder *builder, Term term, uint64_t constant);
void lower_pack(Builder *builder, Term whole, Term low, Term high);
void lower_unpack(Builder *builder, Term low, Term high, Term whole);

// The elements of a vector operand, or the operand itself; a .b128 register gives its halves. Gives their count.

size_t lower_elements(Builder *builder, const PtxOperand *operand, PtxType type, bool output, Term *terms);

// A generic address is `base` plus `offset`. A 32-bit base is a shared address, and wraps before the window is added.
typedef struct Address {
    Term base;
    uint64_t offset;
} Address;
Address lower_address(Builder *builder, const PtxOperand *operand, PtxSpace space);
Term lower_generic_address(Builder *builder, const PtxOperand *operand, PtxSpace space);
// What turns an address in this space into a generic one.
uint64_t lower_window(const Builder *builder, PtxSpace space);
