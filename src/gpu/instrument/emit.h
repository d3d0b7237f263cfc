// Writes the checks of one function.
#pragma once

#include "gpu/instrument/bounds_registers.h"

typedef struct CheckEmitter {
    Text *out;
    const PtxFunction *function;
    const PtxBody *body;
    unsigned unit;
    uint32_t function_index;
    bool keeps_lanes_together;
    FunctionAnalysis *analysis;
    KernelVariant variant;
    BoundsParameter parameter; // empty in the general copy
    CheckTarget *targets;      // the analysis's, without those that this variant leaves out
    BoundsRegisters registers;
} CheckEmitter;

// Accesses from one base, checked as one range.
typedef struct AccessRange {
    CheckTarget target; // with the offset and size of the whole
    int64_t aligned_offset;
} AccessRange;

static inline uint64_t emitter_place(const CheckEmitter *emitter, size_t index) {
    return (uint64_t)emitter->function_index << 32 | index;
}

static inline const CheckTarget *emitter_targets(const CheckEmitter *emitter, size_t index) {
    return &emitter->targets[index * MAX_MEMORY_OPERANDS];
}

static inline bool emitter_checks(const CheckEmitter *emitter, size_t index) {
    return emitter_targets(emitter, index)[0].kind || emitter_targets(emitter, index)[1].kind;
}

// Declares the registers that the rest use, and empties the bounds.
void emit_prologue(CheckEmitter *emitter);

// Sets %wc_ok to whether the range is good. Its base and its extent, if it has one, are in the registers (or are the
// operands) so called.
void emit_range_check(CheckEmitter *emitter, const AccessRange *range, const char *base, const char *extent);

// Makes %wc_ok true in lanes where the guard, called `guard`, is such that the access is not made.
void emit_guard_bypass(CheckEmitter *emitter, const char *guard, bool is_negated);

// Where lanes are kept together, makes %wc_all false in all of them if it is in any. They then call the helper
// together: waiting for each other afterwards, with bar.warp.sync, can hang an H100.
void emit_warp_vote(CheckEmitter *emitter);

// The instruction as it was written, and what must follow it.
void emit_instruction(CheckEmitter *emitter, size_t index);

// ---- For accesses.c

// For a target in a variable whose address is in %wc_at: sets %wc_start and %wc_size, in the width of the base.
void emit_variable_bounds(CheckEmitter *emitter, const CheckTarget *target);

// Goes to the label in the lanes that skip the instruction.
void emit_guarded_jump(CheckEmitter *emitter, const PtxInstruction *instruction, const char *label);
