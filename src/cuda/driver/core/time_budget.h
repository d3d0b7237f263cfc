// Time that a check may spend (a token bucket). It starts full, and is earned back as real time passes.
#pragma once

#include "cuda/driver/core/thread.h"

typedef struct TimeBudget {
    int64_t most;   // in nanoseconds
    unsigned share; // one part in so many of real time is earned
    int64_t spent;  // the user adds to it
    uint64_t earned_until;
} TimeBudget;

// Negative if it is overdrawn.
static inline int64_t budget_left(TimeBudget *budget) {
    uint64_t earned = (monotonic_nanoseconds() - budget->earned_until) / budget->share;
    budget->earned_until += earned * budget->share;
    budget->spent -= (int64_t)min_u64(earned, budget->spent);
    return budget->most - budget->spent;
}
