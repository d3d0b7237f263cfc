// Takes a sample, and decides what follows from it. The caller holds `mirror_lock`.
#pragma once

#include "gpu/interpose/sample/choice.h"
#include "gpu/interpose/sample/sample.h"

typedef struct SampleOutcome {
    SampleVerdict verdict;
    bool is_whole; // it has seen all that the launch will write
} SampleOutcome;

SampleOutcome judge_sample(SampledKernel *kernel, const HeldLaunch *launch, const Work *work, LaunchChoice choice);
