// What the race check keeps for a launch, a block and a warp.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "check/race.h"
#include "check/race/owner_filter.h"
#include "check/race/shadow_table.h"
#include "check/race/touch_filter.h"
#include "check/race/trace.h"
#include "check/race/vector_clock.h"

#include <pthread.h>

// How far a release or an acquire reaches. In a launch with clusters, cluster scope counts as far.
typedef enum SyncLevel { LEVEL_BLOCK, LEVEL_DEVICE, LEVEL_COUNT } SyncLevel;

// What some lanes know of other threads, beyond what barriers and __syncwarp imply. Lanes that meet join their clocks.
typedef union ClockSet {
    struct {
        VectorClock *known;                      // ordered before them
        VectorClock *fence_acquire[LEVEL_COUNT]; // released where they have read: a fence would make it known
        // What a strong write of theirs would release. Their own block's part is apart, so that the rest keeps its
        // chain.
        VectorClock *fence_release[LEVEL_COUNT], *fence_release_own[LEVEL_COUNT];
        VectorClock *unreleased; // done before them, by a weak arrival or wait, which does not make a write visible
    };
    VectorClock *all[2 + 3 * LEVEL_COUNT];
} ClockSet;

typedef struct ClockGroup {
    LaneMask lanes;
    ClockSet clocks;
} ClockGroup;

// Bit n is set when a word whose address hashes to n is in the set.
typedef uint64_t WordFilter;

// How far the lanes of a warp have met one another.
typedef struct WarpSyncs {
    Epoch whole;    // what any lane did before this epoch comes before them all
    bool has_parts; // whether `parts` holds anything
    // After a __syncwarp of only some lanes: what lane b did before parts[a][b] comes before lane a.
    Epoch (*parts)[WARP_SIZE];
} WarpSyncs;

typedef struct RaceWarp {
    Epoch now; // or the block's barrier, if that is later
    // As `now`, less the epochs that gatherings have begun since. Writes keep this one, so that their records merge.
    Epoch for_writes;
    bool has_acted; // in its present epoch; if not, that epoch need not end
    bool has_fenced;
    bool has_locked; // it has used the result of a compare-and-swap
    LaneMask waited; // for the launch's prerequisites, themselves
    Site idle_wait;  // see race_note_idle_wait
    WarpSyncs synced, gathered;
    WordFilter observed;      // the words that it has read with strong accesses
    ARRAY(ClockGroup) groups; // disjoint; a lane in none has only its block's clocks
} RaceWarp;

// Shared memory is cut into 64 regions. Bit n stands for the n-th.
typedef uint64_t Regions;

// One asynchronous operation's access to one word; 0 for none. From the top: its source from 1, its epoch, the site and
// the thread that issued it.
typedef uint64_t AsyncRecord;

// An asynchronous agent, as the records of one shadow know it.
typedef struct AsyncSource {
    AgentId agent, issuer;
} AsyncSource;

// Unlike the other records, these outlive a barrier.
typedef struct AsyncShadow {
    Regions regions; // where accesses must go to async_shadow_judge: all, if the launch uses the asynchronous proxy
    Regions always, counted;
    AsyncRecord *words; // the latest cp.async to each; NULL until used
    ARRAY(AsyncSource) sources;
    uint32_t counts[64];      // of the words' records in each region
    struct UnitChunk *chunks; // see unit_shadow.h; NULL until used
    size_t chunk_count;
} AsyncShadow;

// The journal, the owner filter, the regions and the live tables are about the time since the last barrier.
typedef struct SharedShadow {
    Trace trace;
    ShadowTables tables;
    unsigned region_log;
    OwnerFilter owners;
    Regions touched[CLASS_COUNT], unfiltered[CLASS_COUNT];
    Regions overlooked[CLASS_COUNT]; // by accesses that missed both the journal and the owner filter
    uint8_t *journal;
    size_t filtered;     // the entries before this are in the owner filter
    size_t used, room;   // an entry fits while used < room
    bool only_read;      // nothing but reads has happened, and the regions do not show those yet
    bool has_suspected;  // an access has got past the filters
    bool has_overflowed; // compact tables have what the journal lacked room for
    AsyncShadow async;
    struct Visit *visits; // see block_exit.h; NULL until used
} SharedShadow;

// The chunk of an allocation's journal that a block is filling.
typedef struct JournalCursor {
    uint64_t use;               // the number of the one that has the journal
    struct JournalChunk *chunk; // NULL once the journal is full
} JournalCursor;

// A race that was reported, and how often this block has met it since.
typedef struct RepeatedRace {
    uint64_t signature, key, count;
    FindingKind kind;
    uint64_t block_map, thread_map; // of those that raced, as in FindingExtent
    struct RepeatedBug *bug;        // NULL unless its sites may be muted
} RepeatedRace;

// See repeats.h.
typedef struct MutedSite {
    Site site;
    const Allocation *allocation; // NULL for shared memory
    uint64_t offset, size;        // of the object
    const struct RepeatedBug *bug;
    bool is_lockstep; // it is muted only towards the like accesses of its own warp
} MutedSite;

enum { MUTED_SITES = 64 };

// A site's place is its number modulo MUTED_SITES, and the masks have a bit for each place.
typedef struct MutedSites {
    uint64_t filter; // those that are muted in the present block
    uint64_t lockstep_filter;
    uint64_t used;
    MutedSite *sites; // NULL until one is used
    uint64_t counted; // the block's `judged` at its latest race
} MutedSites;

// The agents of one piece of work.
typedef struct AgentGroup {
    AgentId first;
    uint64_t count, serial;
    Dim3 grid, block;
} AgentGroup;

typedef struct AgentRange {
    AgentId first;
    uint64_t count;
} AgentRange;

// The latest weak arrival in a phase that a block has waited for; the site is 0 if there was none.
typedef struct WeakArrivalSite {
    Site site;
    bool is_relaxed;
} WeakArrivalSite;

// See early_launch.h.
typedef struct EarlyLaunch {
    Work work; // stands for the launch's own, with these prerequisites
    Prerequisites prerequisites;
    Epoch late_reads_from[MAX_PREREQUISITES]; // in each, the epoch from which a read is surely after its trigger
    bool waits_first;                         // some block waited before it triggered
    bool has_triggered;
    uint64_t trigger_epoch; // the latest of any block
} EarlyLaunch;

enum { PREDECESSOR_COUNT = 4, CURSOR_COUNT = 16, REPEAT_COUNT = 128, ANSWER_COUNT = 128 };

struct RaceBlock {
    RaceLaunch *launch;
    AgentId agent;
    Epoch barrier;          // what any thread did before this epoch is ordered before them all
    Epoch latest;           // of any warp
    uint32_t grouped_warps; // those that have groups
    WordFilter observed, observed_before_barrier;
    WordFilter released_to_device; // the words where it has made releases to the whole device
    ClockSet clocks;               // of every thread
    MutedSites muted;
    uint64_t judged; // accesses, over all its blocks
    SharedShadow shared;
    struct AsyncQueues *queues; // for each warp; NULL until a lane issues a copy into a group
    VectorClock *fenced[5];     // what it knew of other blocks at each kind of proxy fence
    Map barriers;
    Map sync_vars; // what its threads have released to one another, and all releases in its shared memory
    JournalCursor cursors[CURSOR_COUNT];
    struct CompactWay *compact_ways; // see overflow.h; NULL until used
    OwnLog own_log;
    Touch cleared;                    // the store that race_series_clear has just passed
    uint64_t last_lines[CLASS_COUNT]; // that it judged whole in global memory; a hint
    RepeatedRace *repeats;            // REPEAT_COUNT of them; NULL until it meets a race
    uint64_t answers[ANSWER_COUNT];   // to the latest questions of the code: two sites, and then a bit for yes
    WeakArrivalSite weak_arrival;
    bool has_repeats, has_aborted, has_triggered, has_waited_weakly;
    bool has_polled, has_signalled;             // it has made a strong load from global memory, or a strong store
    AgentGroup unordered_work;                  // the unordered work that it last came across
    AgentRange predecessors[PREDECESSOR_COUNT]; // and the latest that was ordered
    unsigned predecessor_count;
    RaceBlock *previous, *next;
    unsigned warp_count;
    RaceWarp warps[];
};

enum { SYNC_VAR_STRIPES = 16 };

typedef struct SyncVarStripe {
    _Alignas(64) pthread_mutex_t lock;
    Map sync_vars;
} SyncVarStripe;

// Records are never taken back. After a speculation that was undone, blocks start at a later epoch than any that it
// reached, so that its records can be told from theirs. Both members rise from one rollback to the next.
typedef struct Rollback {
    AgentId from;
    Epoch before;
} Rollback;

struct RaceLaunch {
    RaceLaunchInfo info;
    AgentId first; // block n has agent first + n
    uint64_t blocks;
    uint64_t agents;         // from `first`: the blocks, and then those of async_global.h
    unsigned threads, warps; // of a block
    bool clustered, strict, is_speculating;
    bool knows_definedness; // without it, memory that was never written looks like zeros
    Epoch first_epoch, latest_speculated;
    ARRAY(Rollback) rollbacks;
    bool has_released_to_device, has_released_to_block; // in global memory: to the device, and to a block

    bool has_overflowed; // every strong read is taken to have seen everything
    uint64_t *signals;   // the blocks' latest strong stores to global memory; NULL until the first
    uint8_t host_steps;  // see streams.h
    bool has_listed_epochs, has_listed_repeats;
    // A missing barrier also leaves each warp's own lanes unordered at a matrix load or store. So the warning for that
    // is put off, and dropped if the launch has a worse race.
    struct Race *deferred_warning;
    bool has_deferred_warning, has_error;
    struct PhaseRace *suspicion;     // see phase.h; it changes under the lock
    struct VolatileRaces *volatiles; // NULL unless the kernel has volatile accesses
    EarlyLaunch early;
    _Alignas(64) pthread_mutex_t lock; // for the next two
    RaceBlock *block_list;
    ARRAY(struct RaceShadow *) freed; // by kernels, while other workers may still be looking

    int64_t journal_budget, trace_budget; // for shared memory
    SyncVarStripe stripes[SYNC_VAR_STRIPES];
};

static inline Epoch warp_epoch(const RaceBlock *block, unsigned warp) {
    return block->warps[warp].now > block->barrier ? block->warps[warp].now : block->barrier;
}

// Past the last epoch that a record can hold, accesses seem earlier than they are, and so ordered.
static ALWAYS_INLINE AccessRecord stamp_of(RaceBlock *block, const Access *access) {
    ASSERT(access->warp < block->warp_count && block->barrier <= block->latest);
    block->warps[access->warp].has_acted = true;
    const RaceWarp *warp = &block->warps[access->warp];
    Epoch own = access->kind == ACCESS_READ ? warp->now : warp->for_writes;
    uint64_t epoch = min_u64(own > block->barrier ? own : block->barrier, LAST_EPOCH);
    return (AccessRecord){block->agent << AGENT_SHIFT | (uint64_t)access->site << SITE_SHIFT |
                              (access->kind == ACCESS_ATOMIC ? RECORD_UPDATES : 0) |
                              access->compares * RECORD_COMPARES | access_strength(access),
                          epoch << EPOCH_SHIFT | (uint64_t)access->warp << WARP_SHIFT};
}
