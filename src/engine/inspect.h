// What a debugger can see and do in a running launch.
//
// With an inspector set, each launch has one order of events, as if it ran on one worker. The inspector is consulted on
// the thread that runs the launch, and only then may it call the functions below.
#pragma once

#include "finding/host_stack.h"
#include "ptx/syntax.h"

typedef struct Program Program;

// A time within a launch. It is even just before an operation, and odd just after one.
typedef uint64_t Moment;
enum { FIRST_MOMENT = 2 };
#define NEVER UINT64_MAX

// Blocks, and the threads of a block, are numbered with x fastest.
typedef struct ThreadId {
    uint64_t block;
    uint32_t thread;
} ThreadId;

// `instruction` may equal the body's count: that is the return which ends every body.
typedef struct CodePlace {
    const PtxFunction *function;
    uint32_t instruction;
} CodePlace;

typedef enum ThreadState {
    THREAD_NOT_STARTED,
    THREAD_ENDED,
    THREAD_RUNNING,
    THREAD_READY,
    THREAD_AT_BARRIER,
    THREAD_AT_COLLECTIVE,
} ThreadState;

// A live thread, or with another `lane`, one that runs with it. It holds until the launch goes on.
typedef struct LiveThread {
    struct Warp *warp;
    struct Frame *frame;
    const struct Op *op;
    unsigned lane;
    uint32_t depth; // of its innermost call; the kernel's is 0
} LiveThread;

typedef enum EventKind {
    EVENT_LAUNCH,    // it is about to start
    EVENT_OPERATION, // at a mark, an alarm, an operation of the followed warp, or after a finding or a watched access
    EVENT_HALT,      // no thread is running: the launch is over, or deadlocked
} EventKind;

typedef struct DebugEvent {
    EventKind kind;
    Moment moment;
    ThreadId warp;           // its first thread
    LaneMask lanes;          // that run the operation
    LiveThread running;      // the first of those; only before an operation
    CodePlace place;         // of the operation
    bool starts_instruction; // an instruction may take several operations
    const char *finding;     // a new one's kind and message, or NULL
    ThreadId faulting;
} DebugEvent;

typedef enum DebugVerdict {
    VERDICT_GO,
    VERDICT_YIELD,  // before an operation, in the present: let the block's other warps run first
    VERDICT_PARK,   // likewise, and other blocks too
    VERDICT_REWIND, // go to the moment that inspect_rewind gave, and run forwards from there
} DebugVerdict;

typedef struct WatchedAccess {
    ThreadId warp;
    LaneMask lanes;
    LiveThread running;        // of any lane, and only for reading memory
    const uint64_t *addresses; // by lane
    uint32_t size;
    bool reads, writes;
} WatchedAccess;

// What a breakpoint's condition has read, besides the thread's place in the grid: registers of the innermost call, or
// more.
enum { MAX_CONDITION_REGISTERS = 4 };
typedef struct ConditionInputs {
    uint32_t registers[MAX_CONDITION_REGISTERS], count;
    bool has_more;
} ConditionInputs;

typedef struct Inspector {
    DebugVerdict (*consult)(const DebugEvent *event);
    bool (*is_marked)(CodePlace place);
    bool (*watches_access)(const WatchedAccess *watched); // true asks to be consulted after the operation
    void (*unloading)(const Program *program);            // on any thread, while no launch runs
    // To look ahead, on many threads at once: false promises that `consult` or `watches_access` would do nothing. They
    // may read the warp that they are given, and must change nothing.
    bool (*could_stop)(const DebugEvent *at_mark, ConditionInputs *condition_inputs);
    bool (*could_watch)(const WatchedAccess *watched);
    bool (*is_wanted)(void); // it has an interrupt to see to
} Inspector;

// Before the first launch, and for good.
void inspect_attach(const Inspector *inspector);

typedef struct LaunchView {
    const Program *program;
    PtxModule *const *modules;
    size_t module_count;
    const PtxFunction *function;
    const char *kernel; // the display name
    Dim3 grid, block;
    uint64_t serial, blocks_started;
    HostStack stack; // of the call that launched it
} LaunchView;
LaunchView inspect_launch(void);

// What the inspector wants to be consulted about. Besides, it is asked now and then, so that it can be interrupted.
typedef struct Interest {
    Moment alarm; // and every moment after it
    bool follows, wants_accesses;
    ThreadId followed;
} Interest;
void inspect_set_interest(Interest interest);
void inspect_marks_changed(void);

// Reverse execution is a replay, which ends by itself when it reaches the present.
bool inspect_is_replaying(void);
const char *inspect_why_irreversible(void); // NULL if there is a way back
// Prepares VERDICT_REWIND, and gives the moment that it will go to, which is no later than `wanted`.
Moment inspect_rewind(Moment wanted);

ThreadState inspect_thread(ThreadId id, LiveThread *thread);
CodePlace inspect_place(const LiveThread *thread, uint32_t depth);
// The resident blocks in turn; gives false after the last. Start with *cursor at zero.
bool inspect_next_block(size_t *cursor, uint64_t *block);

enum { REGISTER_BYTES = 16 };
bool inspect_register(const LiveThread *thread, uint32_t depth, uint32_t index, uint8_t bytes[REGISTER_BYTES]);
// The low 64 bits of a register of the innermost call, for all lanes of the warp.
bool inspect_register_row(const LiveThread *thread, uint32_t index, uint64_t row[WARP_SIZE]);
// What the call that has just returned gave; gives the size, which is 0 if there is no such call.
size_t inspect_result(const LiveThread *thread, uint8_t *bytes, size_t room, bool *is_aggregate);

// Generic addresses; 0 if there is none.
uint64_t inspect_global_address(const Program *program, const PtxVariable *variable);
uint64_t inspect_address(const LiveThread *thread, uint32_t depth, const PtxVariable *variable, uint64_t offset);
// Gives how many bytes lie in the object at that address. With no thread, only global memory can be read.
size_t inspect_read(const LiveThread *thread, uint64_t address, void *bytes, size_t size);
// Likewise, but only for shared memory: a flag for each byte, which is 1 if it was never written.
size_t inspect_unwritten_shared(const LiveThread *thread, uint64_t address, uint8_t *flags, size_t size);

// These fail in a replay. A replay makes the same changes at the same moment.
bool inspect_write(ThreadId id, uint64_t address, const void *bytes, size_t size);
bool inspect_write_register(ThreadId id, uint32_t depth, uint32_t index, const uint8_t bytes[REGISTER_BYTES]);
