// What each of a function's accesses is checked against.
#pragma once

#include "gpu/instrument/operands.h"
#include "ir/ranges.h"

typedef enum CheckTargetKind {
    TARGET_NONE,      // it accesses nothing that we check, or cannot go wrong
    TARGET_ALIGNMENT, // it is in a small state space, but in which variable is not known
    TARGET_VARIABLE,
    TARGET_CACHED, // global memory, against the bounds that are cached for the root
} CheckTargetKind;

typedef struct CheckTarget {
    CheckTargetKind kind;
    AddressOperand operand;
    const PtxOperand *base;
    IrValue value; // of the base
    unsigned bits; // likewise
    uint32_t root;
    bool is_exact;
    bool is_mapped; // the base has been through mapa
    uint32_t use;   // among the analysis's; the extent's follows it, if that is a register
} CheckTarget;

// What the IR tells of one function. It points into itself, so it cannot be moved.
typedef struct FunctionAnalysis {
    IrFunction ir;
    IrProvenance provenance;
    const IrInstruction **translated; // for each instruction of the body; NULL for control flow
    bool makes_tensor_maps;
    // The rest is from analysis_find_targets.
    CheckTarget *targets; // MAX_MEMORY_OPERANDS for each instruction
    size_t target_count;
    ARRAY(IrUse) uses;
    IrRanges *ranges;
} FunctionAnalysis;

// Each gives false when memory runs out; either way the caller frees the analysis.
MUST_CHECK bool analysis_begin(FunctionAnalysis *analysis, const PtxFunction *function, const PtxBody *body);
// It leaves out the checks that cannot fail.
MUST_CHECK bool analysis_find_targets(FunctionAnalysis *analysis);
void analysis_free(FunctionAnalysis *analysis);

// For the n-th memory operand of the body's instruction at `index`.
CheckTarget target_of(FunctionAnalysis *analysis, size_t index, unsigned n);

// The bytes that the target reaches in all threads, as offsets from its root, given what was found for the analysis's
// uses. They have no origin if that cannot be told. A tile reaches only its first byte.
IrRange target_reach(const CheckTarget *target, const IrRange *found);

// Whether its addresses are aligned, if its root is.
typedef enum Alignedness { NEVER_ALIGNED, PERHAPS_ALIGNED, ALWAYS_ALIGNED } Alignedness;
Alignedness target_alignedness(const CheckTarget *target, const IrRange *found);

static inline bool reach_is_within(IrRange reach, uint64_t size) {
    return ir_range_is_empty(reach) || (reach.origin && reach.low >= 0 && (uint64_t)reach.high < size);
}
