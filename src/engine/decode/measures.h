// The decoder's passes for --coverage and --efficiency. Each does nothing without its option, and gives false when
// memory runs out.
#pragma once

#include "engine/lower/operands.h"

// Tells each branch where to note its lanes. The blocks must still be in the order written.
MUST_CHECK bool plan_measures(Builder *builder);

// Puts a probe before each access, and at the start of each block that has none. The batches must have been gathered.
MUST_CHECK bool insert_probes(Builder *builder);
