// The words for races that asynchronous operations take part in.
#pragma once

#include "base/base.h"

// What the earlier party of a race with CAUSE_IN_FLIGHT still lacked.
typedef enum Hazard {
    HAZARD_COPY_WRITES,
    HAZARD_COPY_READS,
    HAZARD_WGMMA_READS,
    HAZARD_TCGEN05_READS,
    HAZARD_COPY_WRITES_GLOBAL,
    HAZARD_COPY_READS_GLOBAL,
    HAZARD_NO_SHARED_FENCE, // these four are in the order of ProxyFence
    HAZARD_NO_GLOBAL_FENCE,
    HAZARD_NO_MAP_RELEASE,
    HAZARD_NO_MAP_ACQUIRE,
    HAZARD_EXIT_IN_FLIGHT, // in these two the earlier party is the exit
    HAZARD_EXIT_VISITED,
} Hazard;

// The message follows "read of OBJECT". `other` names the earlier party, or is NULL to call it by what it did.
typedef struct HazardWords {
    const char *message, *other, *hint;
} HazardWords;

const HazardWords *hazard_words(Hazard hazard);
