// How far addresses can be from their roots, in one launch or in any, as in `if (i < n) out[i]` or `counts[key & 255]`.
#pragma once

#include "ir/interval.h"
#include "ir/provenance.h"

// A value as an instruction reads it.
typedef struct IrUse {
    const IrInstruction *instruction;
    IrValue value;
    bool is_address;
} IrUse;

typedef struct IrLaunch {
    Dim3 grid, block;
    const uint8_t *arguments; // the kernel's parameter buffer
} IrLaunch;

typedef struct IrRanges IrRanges;

// The uses are in the order of their instructions, and are borrowed, like the provenance. NULL when memory runs out.
IrRanges *ir_ranges_new(IrProvenance *provenance, const IrUse *uses, size_t count);
void ir_ranges_free(IrRanges *ranges);

// Gives each use's range in all threads, which is empty if none comes to it. `launch` may be NULL. Gives false if that
// cannot be told soon, or memory runs out.
MUST_CHECK bool ir_ranges_find(const IrRanges *ranges, const IrLaunch *launch, IrRange *found);

// Whether a used value follows from the launch alone, or is cut down to something that does.
bool ir_ranges_follow_launch(const IrRanges *ranges, IrValue value);

// Launches with the same key have the same ranges.
uint64_t ir_ranges_key(const IrRanges *ranges, const IrLaunch *launch);
