// Follows one thread through its kernel again, to tell which of its loads could have had an effect.
//
// It computes only what indices and masks are made of, so it knows loop counters, and what is read from memory that the
// thread does not write. Where it cannot tell which way a branch went, it takes both to have run. It errs towards
// "used". A value that is passed on, through shared memory or a shuffle, is followed into the threads that take it, but
// no further.
#pragma once

#include "base/ranges.h"
#include "ir/lane_values.h"
#include "model/allocation.h"
#include "model/site.h"

// Bytes of shared memory, or a lane's place in a shuffle. The epoch counts the barriers and shuffles before it.
typedef struct PassedValue {
    uint64_t epoch;
    Range bytes;
} PassedValue;

typedef ARRAY(PassedValue) PassedValues;

typedef struct ReplayedThread {
    const IrFunction *function; // as ir/translate.h gives it
    const IrBlockFacts *facts;
    Dim3 block;
    unsigned thread;
    Site site;                 // of the loads in question,
    const Allocation *raced;   // and what they read, which has changed since
    const PassedValues *taken; // by its block; if NULL, all that it passes on is used
} ReplayedThread;

typedef struct ReplayedLoad {
    Range bytes; // all addresses, if it is not known which
    uint64_t epoch;
    uint32_t interval; // one more than the barriers of the whole block before it; 0 if that is not known
    bool is_used;
} ReplayedLoad;

typedef ARRAY(ReplayedLoad) ReplayedLoads;

// Lists by epoch what the threads of the block take from each other and use. Gives false if that cannot be told; either
// way the caller frees the list.
MUST_CHECK bool replay_takers(const ReplayedThread *any, PassedValues *taken);

// Lists those loads, and any stores at the site as loads that are used. The list is empty if the thread cannot be
// followed to its end; the caller frees it.
ReplayedLoads replay_loads(const ReplayedThread *thread);
