// What the inspect files share.
//
// The present is the real launch, which only ever goes forwards. To show the past, it waits where it is while a copy
// of it is run from the start, with no checks, on memory that has been put back as it was. That is why the history
// keeps all that a second run could not work out again: old memory, what the debugger changed, when the clock took a
// step, and what malloc gave.
#pragma once

#include "engine/inspect.h"
#include "engine/memory/region.h"

// The host waits for a launch this long, not counting stops. After that it goes on, in case the kernel waits for it.
#define HOST_WAIT_NANOSECONDS UINT64_C(2000000000)

typedef enum EditKind { EDIT_YIELD, EDIT_PARK, EDIT_TIME, EDIT_MEMORY, EDIT_REGISTER } EditKind;

typedef struct Edit {
    Moment moment;
    EditKind kind;
    ThreadId thread;
    uint64_t target; // an address, a register's index, or the cycles of a stall's step
    uint32_t depth, size;
    uint8_t bytes[REGISTER_BYTES];
} Edit;

typedef struct ResultWord {
    uint32_t lanes[WARP_SIZE];
} ResultWord;

typedef struct FindingMark {
    Moment moment;
    ThreadId faulting;
    char *words;
} FindingMark;

// One execution of a launch: the real one, or a replay.
typedef struct ExecutionState {
    Launch *launch;
    uint64_t tick;                // operations so far
    size_t edit, result, finding; // how far a replay has come in each of the history's lists
    const Cluster *cluster;       // the last one to run
    uint64_t cluster_index;
    // Clusters start in order, but for a shuffle within each group of 64.
    uint64_t newest_group, started_in_group, started;
} ExecutionState;

// The start of a block, while no other was resident: little more than memory is needed to go on from there.
typedef struct Checkpoint {
    Launch launch;
    WorkerState worker;
    ExecutionState execution;
    uint64_t clock;
} Checkpoint;

typedef enum MemoryVersion {
    VERSION_FIRST,
    VERSION_CHECKPOINT,
    VERSION_PRESENT,
    VERSION_EPOCH,
    VERSION_COUNT
} MemoryVersion;

typedef struct Speculation {
    uint64_t last_tick, backoff;
    bool wants_checkpoint; // it has just gone so far that a copy of memory costs little beside it
} Speculation;

typedef struct ExecutionHistory {
    Checkpoint starts[VERSION_PRESENT];
    ExecutionState present;
    uint64_t checkpoint_tick; // where the next checkpoint should be
    Speculation speculation;
    Map chunks;
    ARRAY(Edit) edits;
    ARRAY(ResultWord) results;
    ARRAY(FindingMark) findings;
    const char *lost; // why there is no way back
} ExecutionHistory;

// Where the running lanes are, while the inspector is consulted.
typedef struct InspectorState {
    const Inspector *inspector;
    ExecutionHistory *history;
    ExecutionState execution;
    Interest interest;
    bool is_replaying;
    Moment moment;
    Warp *warp;             // NULL between runs
    LaneGroup running, ran; // after an operation, `ran` is where the lanes were
} InspectorState;
extern InspectorState inspection;

// inspect.c
DebugEvent event_for(Warp *warp, LaneGroup group, Moment moment);

// watch.c: before any op that is marked.
void watch_before_op(const Op *op, Warp *warp);
void inspect_transfer(const Transfer *transfer);

// speculation.c
bool speculation_runs_whole(Launch *launch); // before its first block; true if the launch is then over
void inspect_between_clusters(Launch *launch, WorkerState *worker);
const Op *speculation_run(const Op *op, Warp *warp);
void speculation_abort(Launch *copy, const Cluster *cluster);

// memory.c: the versions of what the launch has written. Workers may note writes at the same time.
void memory_note_write(Allocation *allocation, uint64_t offset, uint64_t size);
void memory_note_lanes(Allocation *allocation, uint64_t origin, const uint32_t *offsets, LaneMask lanes, uint32_t size);
void memory_keep(MemoryVersion version);
void memory_restore(MemoryVersion version);
bool memory_equals(MemoryVersion version);
void memory_begin_epoch(void);
MUST_CHECK bool memory_end_epoch(bool commits); // false if there was no memory to undo it with
void memory_leave_history(void);                // before another becomes current
void memory_forget(ExecutionHistory *history);

// marks.c: which ops the loop must attend to.
typedef enum OpRole {
    OP_STARTS = 1,
    OP_MARKED = 2,
    OP_REPLAYED = 4,
    OP_ASSERTS = 8,
    OP_FINAL = 16,
    OP_SLEEPS = 32,
    OP_IN_ORDER = OP_REPLAYED | OP_ASSERTS | OP_FINAL | OP_SLEEPS, // an epoch cannot undo these
} OpRole;
void marks_update(Kernel *kernel);
void marks_set_in_twin(Code *code);
bool marks_cover(const Code *code);
// Of the kernel that was updated last, as far as it is decoded:
bool marks_may_stop(void);        // it has a breakpoint, or memory is watched
bool marks_atomics_commute(void); // nothing can tell in which order its blocks make their atomics
// No breakpoint lies in anything that it may call, and its twin is worth a try.
bool marks_allow_twin(void);
void marks_note_commit(void); // of its twin
unsigned marks_role(const Code *code, const Op *op);
CodePlace place_of_op(const Code *code, const Op *op);

// thread.c
bool edit_apply(const Edit *edit);
ThreadId faulting_thread(Warp *warp, LaneMask lanes, const Finding *finding);

// reverse.c
uint64_t inspect_time_step(uint64_t cycles);
void replay_enter(const DebugEvent *present); // returns when a replay has come back to it
Moment replay_next_moment(void);              // at which a replay has something to do
bool replay_is_over(void);
void replay_note_cluster(const Cluster *cluster);
// Does what the history holds for this moment, and gives what was decided then; VERDICT_REWIND ends the replay.
DebugVerdict replay_arrive(DebugEvent *event);
void replay_leave(const DebugEvent *event, DebugVerdict verdict);
const Op *replay_run_builtin(const Op *op, Warp *warp, unsigned role);
void history_lose(const char *why);

#define HISTORY_NO_MEMORY "there was no memory to keep its past"
