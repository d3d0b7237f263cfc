// Words races as findings, one for each bug.
#pragma once

#include "check/race/async_words.h"
#include "check/race/state.h"

typedef enum RaceCause {
    CAUSE_UNORDERED,
    CAUSE_NARROW_SCOPE,
    CAUSE_IN_FLIGHT,
    CAUSE_NO_ACQUIRE,
    CAUSE_LOCKSTEP,
    CAUSE_BESIDE_MATRIX,
    CAUSE_SAME_VALUE,
    CAUSE_SILENT_REFILL,
    CAUSE_TRITON_ATOMIC,
    CAUSE_STREAMS,
    CAUSE_VOLATILE,
    CAUSE_RELAXED_ARRIVAL,
    CAUSE_NARROW_ARRIVAL,
    CAUSE_UNFENCED_INIT,
} RaceCause;

// What came between two unordered accesses, for the hint.
typedef enum SyncAttempt {
    ATTEMPT_NONE,
    ATTEMPT_UNFENCED,     // the later block has read a flag or taken a lock, but nothing was released
    ATTEMPT_NARROW_FENCE, // likewise, and releases have reached only their own blocks
    ATTEMPT_TOO_SOON,     // the earlier block's release has arrived, but does not hold that access
    ATTEMPT_UNACQUIRED,   // it does hold it, but the later thread has taken its lock with no fence
} SyncAttempt;

// One side of a race. A copy, and the host, have only a kind.
typedef struct RacingAccess {
    AgentId agent;
    unsigned thread;
    Site site;
    AccessKind kind;
    Strength strength;
    bool frees;
} RacingAccess;

typedef struct Race {
    RacingAccess later, earlier;
    const Allocation *allocation; // NULL for shared memory
    uint64_t offset;              // of the bytes that both touched
    unsigned size;
    RaceCause cause;
    SyncAttempt attempt;
    bool is_by_copy;   // the later is an asynchronous operation
    bool is_silent;    // one party reads, and the other stores the value that is there
    Hazard hazard;     // for CAUSE_IN_FLIGHT
    Site arrival;      // the weak one that came between the two
    Site idle_wait;    // by either thread; see race_note_idle_wait
    bool is_read_only; // for CAUSE_STREAMS: the later has waited for the earlier, but loads through the read-only cache
} Race;

static inline RacingAccess side_of_lane(const RaceBlock *block, const Access *access, unsigned lane) {
    return (RacingAccess){block->agent, access->warp * WARP_SIZE + lane, access->site, access->kind,
                          access_strength(access)};
}

static inline RacingAccess side_of_record(AccessRecord record, AccessClass class, unsigned lane) {
    AccessKind kind = record.who & RECORD_UPDATES ? ACCESS_ATOMIC : class == CLASS_READ ? ACCESS_READ : ACCESS_WRITE;
    return (RacingAccess){record_agent(record), record_warp(record) * WARP_SIZE + lane, record_site(record), kind,
                          record_strength(record)};
}

const SharedVariable *race_variable_at(const RaceLaunchInfo *info, uint64_t offset); // or NULL

// The later party is a thread of this block. For CAUSE_STREAMS, the earlier is the block's `unordered_work`.
void report_in_kernel(RaceBlock *block, const Race *race);

// For a race that was put off. No worker may be running.
void report_now(RaceLaunch *launch, const Race *race);

// Passes on how often the block has met races that were already reported.
void report_repeats(RaceBlock *block);

// Sends the warning that the launch has put off, if it still stands. No worker may be running.
void report_deferred_warning(RaceLaunch *launch);

// The later party is `work`, or the host if that is NULL.
void report_outside_kernel(const Work *work, HostStack stack, const AgentGroup *earlier, const Race *race);
