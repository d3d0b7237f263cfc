// For a debugger: the asynchronous operations that a thread has issued into groups, and not yet waited for.
#pragma once

#include "check/race.h"

// `age` is how many groups the thread has committed since, so 0 for a copy that is in none yet.
typedef void InFlightVisitor(void *context, Site site, uint32_t bytes, uint32_t age);
void race_each_copy_in_flight(const RaceBlock *block, unsigned warp, unsigned lane, InFlightVisitor *visit,
                              void *context);

// Of the other kinds, only counts are kept.
typedef enum AsyncKind {
    ASYNC_BULK,
    ASYNC_WGMMA,
    ASYNC_TCGEN05,
    ASYNC_TENSOR_LOAD,
    ASYNC_TENSOR_STORE,
    ASYNC_KINDS
} AsyncKind;
typedef struct InFlight {
    bool is_open;     // one has been issued since the last commit, or for a load or a store, since the last wait
    uint32_t groups;  // that are committed, and have not ended
    uint32_t reading; // those of them that may still read shared memory
    Site latest;      // in the warp
} InFlight;
InFlight race_in_flight(const RaceBlock *block, unsigned warp, unsigned lane, AsyncKind kind);
