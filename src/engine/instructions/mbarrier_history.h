// An mbarrier's state, and what a block remembers beside it so that hangs and mistakes can be explained.
#pragma once

#include "engine/state/state.h"

// What we keep in an mbarrier's eight bytes. An arrival's token is the same, as it was before that arrival.
typedef struct MbarrierState {
    uint64_t phase : 1, expected : 20;
    int64_t pending : 21, bytes : 22;
} MbarrierState;
_Static_assert(sizeof(MbarrierState) == sizeof(uint64_t), "an mbarrier is 64 bits");

enum { INVALIDATED = -1 }; // a `pending` that no other state has

static inline MbarrierState *mbarrier_state(const Block *owner, uint32_t offset) {
    return (MbarrierState *)(owner->shared + offset);
}

typedef struct MbarrierCounts {
    uint64_t arrivals, expected_bytes, bytes;
} MbarrierCounts;

// All that one line has given to one phase.
typedef struct MbarrierSignal {
    Site site;
    uint32_t thread; // the first to give any, and its block's rank in the cluster
    uint32_t rank;
    MbarrierCounts counts;
} MbarrierSignal;

enum { MAX_SIGNALS = 6 };

typedef struct MbarrierPhase {
    MbarrierCounts counts;
    unsigned signal_count; // further lines go only into `counts`
    MbarrierSignal signals[MAX_SIGNALS];
    LaneMask arrived[MAX_WARPS]; // of the barrier's own block
} MbarrierPhase;

// A warp's latest wait that returned true.
typedef struct PassedWait {
    uint64_t completed; // how many phases had ended
    Site site;
    LaneMask lanes;
} PassedWait;

typedef struct MbarrierHistory {
    uint64_t block; // its index; a Block is used again for others, and then this is stale
    uint32_t offset;
    Site set_up_at;
    uint64_t completed;      // phases, so the number of the present one
    MbarrierPhase phases[2]; // by parity
    PassedWait passed[MAX_WARPS];
    uint32_t users[MAX_CLUSTER_BLOCKS]; // the warps whose first use has been judged against mbarrier.init
    bool has_counted_bytes, was_awaited;
    Site idle_wait;               // the latest to return though no new phase had ended; see race_note_idle_wait
    MbarrierSignal early_arrival; // in `early_phase`; it matters once someone waits
    uint64_t early_phase;
} MbarrierHistory;

// The wait that a lane has made last, if that returned false.
typedef struct FailedWait {
    const MbarrierHistory *history;
    Site site;
} FailedWait;

static inline const MbarrierPhase *mbarrier_present(const MbarrierHistory *history) {
    return &history->phases[history->completed & 1];
}

// Empty before the first has ended.
static inline const MbarrierPhase *mbarrier_previous(const MbarrierHistory *history) {
    return &history->phases[~history->completed & 1];
}

// Made if need be. NULL when memory runs out, which fails the launch.
MbarrierHistory *mbarrier_history(Block *owner, uint32_t offset);
void mbarrier_history_restart(MbarrierHistory *history, Site set_up_at);
void mbarrier_history_add(MbarrierHistory *history, const MbarrierSignal *signal);
void mbarrier_history_complete(MbarrierHistory *history);
// Visits those of the block's present run, in no order. Start with *cursor at zero.
const MbarrierHistory *mbarrier_history_next(const Block *block, size_t *cursor);
void mbarrier_histories_free(Block *block);

// A NULL history says that the lanes' wait returned true.
void mbarrier_note_wait(const Warp *warp, LaneMask lanes, FailedWait wait);
FailedWait mbarrier_failed_wait(const Warp *warp, unsigned lane);

// The line that told this phase to expect bytes, or that sent some; NULL if none did.
const MbarrierSignal *mbarrier_expecter(const MbarrierPhase *phase);
const MbarrierSignal *mbarrier_sender(const MbarrierPhase *phase);

// "phase 2 (parity 0) of mbarrier 'full' has had 1 of 1 arrivals and 256 of 512 bytes"
void mbarrier_describe(Text *text, const Block *owner, const MbarrierHistory *history);
