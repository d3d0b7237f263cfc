// A kernel may be compiled up to three times. Its general copy has every check, and looks its arguments' bounds up in
// memory. It serves graphs, launches from kernels, and whatever the two variants cannot.
//
// A variant is passed those bounds as one more parameter, which spares each thread a load. It also leaves out the
// checks whose addresses follow from the launch alone, so it may run only when the host has proven those
// (launch_proof.h). Proofs about global memory fail more often, so only the second variant needs them.
#pragma once

#include "gpu/instrument/target.h"

typedef enum KernelVariant { VARIANT_GENERAL, VARIANT_BOUNDED, VARIANT_PROVEN, VARIANT_COUNT } KernelVariant;

// A variant's name is the kernel's, this, and its number.
#define VARIANT_SUFFIX "$warpcheck"
#define BOUNDS_PARAMETER_NAME "$wc_bounds"

enum { MAX_PASSED_BOUNDS = 8, MAX_VARIANT_PARAMETERS = 64 };

// The parameter is an array of Bounds, one for each of these places in the kernel's parameter buffer.
typedef struct BoundsParameter {
    uint16_t offsets[MAX_PASSED_BOUNDS];
    uint16_t count;
} BoundsParameter;

typedef struct VariantPlan {
    BoundsParameter parameter;
    bool exists[VARIANT_COUNT];     // of the two, those that are worth their time to compile
    size_t left_out[VARIANT_COUNT]; // checks that this variant is the first to lack
} VariantPlan;

// It needs the targets.
VariantPlan variants_plan(const FunctionAnalysis *analysis);

// The first variant that leaves out the target's check, or VARIANT_COUNT.
KernelVariant variant_without(const FunctionAnalysis *analysis, const BoundsParameter *parameter,
                              const CheckTarget *target);

// The root's index in the parameter, or -1.
int parameter_slot(const BoundsParameter *parameter, const IrRoot *root);

// Writes a variant's text up to its body. `before` ends where the kernel's own body starts. Gives false, having written
// nothing, if the kernel's heading is not a plain one.
bool variant_write_heading(Text *out, const PtxFunction *kernel, KernelVariant variant,
                           const BoundsParameter *parameter, const char *before, size_t length);
