// Races on Blackwell's tensor memory.
//
// Every access there is asynchronous. A load or a store ends at its warp's tcgen05.wait, and a product or a copy at the
// barrier that a later tcgen05.commit names. Products and copies that are issued in order also run in order.
#pragma once

#include "base/array.h"
#include "check/race.h"
#include "check/thread_set.h"

typedef enum TensorAccessKind {
    TENSOR_LOAD,
    TENSOR_STORE,
    TENSOR_PIPE_READ,  // by tcgen05.mma
    TENSOR_PIPE_WRITE, // or by tcgen05.cp
    TENSOR_FREE,
} TensorAccessKind;

typedef struct TensorAccess {
    TensorAccessKind kind;
    uint8_t slabs;       // a bit for each sixteen lanes of the memory
    uint16_t first, end; // columns
    uint8_t warp, lane;  // that issues it; a whole warp has synchronised first
    uint64_t block;      // its index
    Site site;
} TensorAccess;

typedef struct TensorConflict {
    TensorAccess earlier;
    bool lacks_only_wait; // it was issued before, and only its end is not known
    Severity severity;
} TensorConflict;

// The accesses to one block's memory that a later one could race with. A zeroed one is empty.
typedef ARRAY(struct TensorRecord) TensorHistory;

// Judges an access and records it. Gives true, and the worst conflict, if it has any.
bool race_tensor_access(RaceBlock *block, TensorHistory *history, const TensorAccess *access, TensorConflict *conflict);
void race_tensor_wait(RaceBlock *block, unsigned warp, TensorAccessKind kind);

void tensor_conflict_word(Finding *finding, const LaunchShape *shape, const TensorAccess *access,
                          const TensorConflict *conflict);
