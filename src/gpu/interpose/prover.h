// Chooses the variant that a launch of one kernel may run, and remembers the proofs that it took. Thread-safe.
#pragma once

#include "gpu/instrument/variants.h"
#include "gpu/protocol.h"
#include "model/launch_config.h"

typedef struct Prover Prover;

// NULL if the kernel has no variants, or memory runs out.
Prover *prover_new(const PtxFunction *kernel);
void prover_free(Prover *prover);
const VariantPlan *prover_plan(const Prover *prover);

// `bounds` are those of the plan's parameter.
KernelVariant prover_choose(Prover *prover, const LaunchConfig *config, const uint8_t *arguments, const Bounds *bounds);
