// Whether a launch may do without the checks that a kernel's variants leave out.
//
// Outside global memory it does not prove alignment, which depends on where the assembler puts each variable. A card
// faults on a misaligned access anyway, and a launch of the same kind has been run with every check, to name the line.
#pragma once

#include "gpu/instrument/variants.h"
#include "model/tensor_box.h"

enum { MAX_PROVEN_MAPS = 16 };

// The bytes that a launch reaches from a pointer that it is passed, both ends included; none if `low` is above `high`.
typedef struct ArgumentReach {
    int64_t low, high;
    uint32_t alignment; // that the pointer needs
} ArgumentReach;

// Copies with the tensor map at this place among the arguments have `room` bytes for their tiles.
typedef struct MapUse {
    uint32_t offset;
    uint64_t room;
    TensorRequest form;
} MapUse;

// It holds for all launches with the same shape and the same numbers as arguments, so it says what their pointers and
// maps must allow.
typedef struct LaunchProof {
    bool holds[VARIANT_COUNT];                // for the checks that this variant is the first to lack
    ArgumentReach reaches[MAX_PASSED_BOUNDS]; // for the second variant
    MapUse maps[MAX_PROVEN_MAPS];             // for both
    size_t map_count;
} LaunchProof;

LaunchProof launch_proof_find(const FunctionAnalysis *analysis, const BoundsParameter *parameter,
                              const IrLaunch *launch, uint32_t dynamic_shared);
