// The state of a running launch: its clusters, their blocks, their warps, and each warp's frames.
//
// A cluster (most often one block) is on one worker at a time, so nothing inside it needs a lock.
#pragma once

#include "check/bounds/bad_access.h"
#include "check/fault_group.h"
#include "check/uninit/definedness.h"
#include "check/uninit/origin.h"
#include "engine/code.h"
#include "engine/state/access_cache.h"
#include "finding/launch_notes.h"

typedef struct Block Block;
typedef struct Cluster Cluster;

enum { MAX_WARPS = 32, BLOCK_BARRIERS = 16, MAX_CLUSTER_BLOCKS = 16, NEW_PATTERNS = 64 };

// A value's undefined bits.
typedef struct Undefined {
    uint64_t bits;
    Taint taint;
} Undefined;

// Undefined bits in a frame's registers. `bits` is laid out like the registers; the other three have an entry for each
// ROW_BYTES of them. A lane's bits and taint count only while `lanes` has its bit. While a row's entry in `alike` has
// bits, it stands for all those lanes, and `bits` and `taints` are stale.
typedef struct FrameTaints {
    LaneMask *lanes;
    uint8_t *bits;
    Taint (*taints)[WARP_SIZE];
    Undefined *alike;
    uint32_t rows;   // with any lane
    uint64_t filter; // row_filter of those rows, and perhaps of some that were
} FrameTaints;

// One activation of a function, shared by the lanes of a warp that came to it through the same calls.
typedef struct Frame {
    uint8_t *registers;
    const Code *code;
    struct Frame *parent;
    const Op *call;     // in the parent
    struct Frame *next; // among its warp's frames, or the spare ones
    LaneMask lanes;     // those in it or in its callees
    uint32_t depth, stack_bytes;
    bool has_allocas;
    Site site;           // of the calls that lead here
    uint64_t local_base; // its place in the local window
    uint8_t *locals;     // code->local_bytes for each lane
    Definedness local_shadow;
    FrameTaints taints;
} Frame;

// Lanes that are at the same op of the same frame.
typedef struct LaneGroup {
    const Op *op;
    Frame *frame;
    LaneMask lanes;
} LaneGroup;

typedef enum WaitKind { WAIT_BARRIER, WAIT_CLUSTER, WAIT_COLLECTIVE, WAIT_WARPGROUP } WaitKind;

// Lanes that wait at `group.op`, and go on from the op after it.
typedef struct WaitingLanes {
    LaneGroup group;
    WaitKind kind;
    uint32_t key; // the barrier's number, or the collective's member mask
} WaitingLanes;

// One coordinate of each thread of a block: x, y, z, or its lane.
typedef uint32_t ThreadIds[MAX_WARPS * WARP_SIZE];

// Returned by a handler that has put its lanes away itself.
#define OP_LEAVE ((const Op *)UINTPTR_MAX)

// Every live lane is in exactly one place: the running group (`mask`, in `frame`), `ready` or `waiting`.
struct Warp {
    const Op *stop; // the running group goes on while it is below this, where other lanes are ready to join it
    uint8_t *registers;
    LaneMask mask;
    int32_t budget; // left in this slice; see warp_spend
    Frame *frame;
    Block *block;
    const uint32_t *thread_ids; // its lanes' place in the launch's first
    uint32_t fused_ops;         // that handlers have run besides their own, since the cluster last counted them
    uint32_t index;
    uint32_t tainted_rows; // over all frames, plus 1 if its launch `watches_indices`
    LaneMask live;
    LaneMask deferred;   // they were spinning, and run only when no others can
    LaneMask starved;    // they were ready at the end of each of the latest slices, and others ran
    uint32_t starvation; // what those slices count for
    bool started;
    bool has_trace;     // its launch has
    bool op_is_tainted; // some row of the running op has undefined bits
    bool polled;        // the running group read the same thing again
    uint8_t ready_count, waiting_count, branches_traced;
    Frame *frames;
    LaneMask at_cluster_barrier; // they have arrived in its current phase
    uint64_t recent_polls[4];
    struct Allocas *allocas; // made on first use
    LaneGroup ready[WARP_SIZE];
    WaitingLanes waiting[WARP_SIZE];
};

typedef struct Barrier {
    uint32_t arrived, expected; // threads; with none expected all that are live, and else whole warps
    uint32_t votes;             // for bar.red
    uint32_t warps;             // that have lanes waiting
    LaneGroup first;            // to arrive
    Site first_site;
    uint32_t first_thread;
} Barrier;

// All that an access needs to know of a shared variable.
typedef struct SharedBounds {
    _Alignas(16) uint32_t address;
    uint32_t size, offset;
} SharedBounds;

enum { NOTED_VARIABLES = 64 }; // one for each bit of `defined_variables`

struct Block {
    RaceBlock *races; // NULL when races are not checked
    uint8_t *shared;
    AccessCache *caches; // a power of two; with a count of 0, a borrowed one that holds nothing
    uint32_t cache_count, cache_mask;
    const SharedBounds *shared_bounds; // this and the next two are the launch's, kept within reach
    uint32_t shared_shift, shared_count;
    Definedness shared_shadow;  // `words` is NULL when definedness is not checked
    uint64_t defined_variables; // bit n is set once a barrier has found all of that shared variable defined
    uint32_t barriers_passed;
    Launch *launch;
    Cluster *cluster;
    uint64_t index;
    Dim3 position, size, grid;
    uint32_t rank; // in its cluster
    uint32_t live_threads;
    uint32_t busy_barriers;
    Barrier barriers[BLOCK_BARRIERS];
    // The latest exit since barrier 0 last completed.
    const Op *exit;
    ARRAY(struct FaultCounter *) counted; // those of `fault_counters` that this block has added to
    Map fault_counters;                   // see checks/fault_counter.h
    struct MbarrierLog *mbarriers;        // see instructions/mbarrier_history.h; NULL until one is used
    uint32_t refused_warps;               // they have seen clusterlaunchcontrol.try_cancel fail
    struct TensorCores *tensor_cores;     // made on first use
    Warp *warps;
    uint32_t new_patterns[NEW_PATTERNS]; // the hashes of some that have come once
};

// Brent's method, on a hash of everything that steers a cluster's threads, while none of them changes memory.
typedef struct SpinWatch {
    uint32_t quiet_slices, age, horizon;
    uint64_t remembered;
    uint64_t least;        // of the hashes since then; once stuck, it is the same wherever in the loop watching began
    uint64_t quiet_cycles; // that it has spent reading the clock
    bool fair;             // ready groups take turns, whether or not they seem to be spinning
    bool stuck;            // with turns taken, the state came round again
} SpinWatch;

typedef struct PendingTaint {
    Frame *frame;
    int32_t place;
    uint8_t lane;
    RowClass class;
    Undefined undefined;
    LaneMask others; // that get the same; none for a quotient or an index
} PendingTaint;

// Adds to one allocation that a cluster has put off; see memory/combining.h.
typedef struct AtomicSums {
    const Allocation *allocation; // NULL when no sums are owed
    uint32_t *sums;               // one for each of its words
    uint64_t adds_made;           // straight to memory, since sums last went in
    bool is_adding;               // the running op may be put off
} AtomicSums;

enum { NOTED_SIGNALS = 4 };

// What a cluster has done with words of global memory in its latest slice; see sched/parking.h.
typedef struct ClusterWait {
    uint64_t word;                   // the latest that it polled in vain, or 0
    uint64_t signals[NOTED_SIGNALS]; // a ring of those that it changed by strong writes
    uint32_t signal_count;
    bool has_signalled_last; // since it polled
    bool is_for_own_threads;
    Cluster *older, *newer; // among those that are listed under `word`; NULL unless it is
} ClusterWait;

struct Cluster {
    bool watching; // nothing has changed memory in this slice so far, and stores must tell if they do
    bool polled_global;
    Launch *launch;
    uint64_t index;
    uint64_t clock;
    uint64_t instructions;
    uint64_t spent;     // in this turn; see turn.c
    uint32_t looks;     // reads that could have been waits for another thread; it wraps
    bool was_preempted; // since it started
    // These three are for cluster_order.c, and count from its start.
    uint8_t cancelled, holds, rounds_held;
    uint32_t live_threads;
    const Op *early_exit, *early_exit_barrier; // the last pair found to be a plain early exit
    uint32_t arrived;                          // at the cluster barrier
    AtomicSums combined;
    SpinWatch watch;
    bool counts_as_stuck;     // it was when it was last parked
    const Allocation *polled; // the latest that was polled in vain
    Cluster *next;            // among the parked or the spare ones
    Cluster *previous;        // among the parked
    ClusterWait wait;
    ARRAY(Frame *) spare_frames; // a chain for each Code
    ARRAY(PendingTaint) pending;
    struct CodeCounts *counts; // a chain, the newest first; see measure/measures.h
    struct {
        Site site, call, joined;
    } joined_sites[64];
    struct {
        const Op *op;
        uint64_t address;
        Object object;
    } last_bad_access;
    uint64_t retried_addresses[WARP_SIZE]; // see spaces.c
    Block blocks[];
};

// A worker's part in a launch. It lasts from one launch_run to the next, so a pause does not change the order.
typedef struct WorkerState {
    _Alignas(64) Cluster *current;
    Cluster *spare;
    uint64_t next, end;         // the clusters that it has claimed
    uint64_t finished, unstuck; // not yet settled with the launch's counts
    bool waits;                 // `current` is to be parked
    int64_t retries;            // parked clusters tried since it last started one; below zero, more are due
    unsigned woken_in_a_row;    // that it has taken; see sched/parking.h
    uint64_t credit;            // what short clusters may spend before a preempted one runs again
    uint64_t started;           // a bit for each cluster of the latest window that a seed or a trace may reorder
} WorkerState;

// See stall.c. It starts afresh when the launch changes memory, or acts on a change.
typedef struct Stall {
    uint64_t since;  // the real time from which the next step counts; 0 unless the launch is stalled
    uint64_t loops;  // a hash of the states that its clusters are stuck in
    uint64_t waited; // in those states, in cycles
    uint32_t tries;
    bool skips_wait; // the next step does not wait for real time
} Stall;

struct Launch {
    LaunchRequest request;
    Kernel *kernel;
    LaunchShape shape;
    const struct VectorHandlers *handlers;
    uint8_t *parameters;
    uint64_t windows;       // window_base(0)
    SharedVariable *shared; // the kernel's, with this launch's dynamic size
    SharedBounds *shared_bounds;
    uint32_t shared_bytes;
    uint32_t block_threads, block_warps, cluster_blocks;
    Dim3 cluster, cluster_grid;
    ThreadIds *thread_ids;
    uint64_t cluster_count, max_resident;
    uint64_t serial, start_clock;
    uint64_t seed;
    struct ScheduleTrace *trace; // most often NULL; see choice.h
    bool checks_definedness;     // taints are followed, of never-written or of bad values
    bool watches_indices;        // it was given so large a buffer that its warps run op by op, to see indices wrap
    RaceLaunchInfo race_info;
    RaceLaunch *races;
    Allocation *workspace; // of a cooperative launch
    WorkerState *worker_states;
    unsigned workers;
    uint64_t deadline, nanoseconds;
    LaunchNote *note; // NULL until it runs, and for one that a kernel launched
    Stall stall;
    CUresult result;
    bool halted;         // workers should come back
    bool progressed;     // something has changed since all its clusters were last stuck
    bool is_wide;        // the other workers have joined in
    bool is_speculative; // a copy that runs ahead for the debugger, and reports nothing
    bool polls_host, reads_clock;
    bool is_trial;                   // it runs in a sandbox, to try another schedule
    struct Exploration *exploration; // what its trials found; see sched/explore.h
    bool is_child;                   // a kernel launched it
    bool yields;                     // its turn among the launches of its tree is over
    struct DeviceLaunches *children; // the launches that its threads have made
    Site failed_malloc;

    // The lock is for the rest. Each claimed cluster is resident or finished; a resident one is parked, or with a
    // worker until that settles its counts. `stuck` counts the resident ones that were stuck when they were last
    // parked.
    _Alignas(64) pthread_mutex_t lock;
    uint64_t claimed, finished, resident, stuck;
    bool has_waited;                            // some cluster has been parked
    Cluster *parked, *parked_last, *last_woken; // see sched/parking.h
    Map waiters;
    Cluster *spare; // for any worker
    uint64_t parked_count;
    const Cluster *prioritized; // see turn.c
    uint64_t spent;             // by the clusters that were parked in its turn
    FaultGroups faults;
    uint8_t *consequences;   // for each of the kernel's values; see checks/consequences.h
    uint64_t first_fault_at; // by `nanoseconds`
};

static inline uint32_t warp_thread(const Warp *warp, unsigned lane) { return warp->index * WARP_SIZE + lane; }
static inline Launch *warp_launch(const Warp *warp) { return warp->block->launch; }

// The first failure decides how the launch ends.
void launch_fail(Launch *launch, CUresult result);
void launch_out_of_memory(Launch *launch);

uint64_t monotonic_nanoseconds(void);
