// The handler of a probe that stands before an access.
#pragma once

#include "engine/isa.h"
#include "engine/measure/measures.h"
#include "engine/simd/lanes.h"

Handler FOR_ISA(run_access_probe);
PatternCoster FOR_ISA(cost_pattern);
