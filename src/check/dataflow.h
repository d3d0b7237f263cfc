// Questions about where a kernel's values come from and go to, for judging its races and barriers.
//
// They look at code whose instructions have their sites. Only the first follows calls; the others answer no of a site
// in a callee. `kernel` is the display name.
#pragma once

#include "ir/ir.h"
#include "model/site.h"

typedef struct KernelCode {
    const IrFunction *entry;
    const IrFunction *(*callee)(void *kernel, const PtxFunction *function); // NULL if it has none
    void *kernel;
} KernelCode;

// Whether what is loaded goes into a shuffle, vote, match or redux that lies on the way to the store.
bool dataflow_is_gathered(const KernelCode *code, Site load, Site store);

// Likewise, on the way to any arrival at an mbarrier or bulk load. One lane may then hand the buffer back for its warp.
bool dataflow_is_gathered_before_arrival(const IrFunction *function, Site load);

// Whether what is stored comes from other memory, and none of it from shared memory.
bool dataflow_is_refill(const IrFunction *function, Site store);

// Whether the store's address is worked out from a read that has been found to race.
bool dataflow_is_misled(const IrFunction *function, const char *kernel, Site store);

// For each value, whether a racing read gives it or goes into it. The caller frees it; NULL when memory runs out.
bool *dataflow_find_racy(const IrFunction *function, const char *kernel);
