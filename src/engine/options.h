// All that the engine takes from the user and from the environment.
#pragma once

#include "base/base.h"
#include "finding/kinds.h"

typedef enum CompileMode { COMPILE_HOT, COMPILE_EVERYTHING, COMPILE_NOTHING } CompileMode;

typedef struct EngineOptions {
    unsigned isa;        // a place in HOST_ISAS; WARPCHECK_ISA can name a narrower one than the processor has
    CompileMode compile; // WARPCHECK_COMPILE
    bool proves;         // unless WARPCHECK_PROOFS=off, accesses are not checked for what is already known of them
    bool dumps_ir;       // WARPCHECK_DUMP_IR
    // The rest are as in finding/settings.h.
    uint64_t seed, explore;
    unsigned jobs, checks;
    bool strict, stats, progress;
    bool debugging; // every variable must stay as written
    uint64_t launch_skip, launch_count;
} EngineOptions;

// They are read on first use. Tests may change them between launches.
EngineOptions *engine_options(void);

static inline bool engine_checks(Check check) { return engine_options()->checks >> check & 1; }
