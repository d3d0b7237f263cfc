// Where the engine calls up, to a debugger and to a compiler. Each puts its table here before the first launch, for
// good; until then it is NULL.
#pragma once

#include "engine/state/state.h"

struct Transfer;

typedef struct DebuggerHooks {
    LaunchState (*advance)(Launch *launch);                        // in place of schedule_run
    const Op *(*run)(const Op *op, Warp *warp);                    // in place of the loop that runs a group of lanes
    void (*between_clusters)(Launch *launch, WorkerState *worker); // before the next starts; it may run some
    void (*transfer)(const struct Transfer *transfer);             // before its current access
    void (*fault)(Warp *warp, LaneMask lanes);                     // the first of its kind, which is yet to be sent
    void (*deadlock)(Launch *launch, Cluster *clusters);           // in place of deadlock_report
    uint64_t (*time_step)(uint64_t cycles);                        // before a run; gives the step to take instead
    void (*ending)(const Launch *launch);
    void (*unloading)(const Program *program);
    void (*decoded)(Code *code); // of an optimised twin, before it is compiled
    // Before writes to global memory that go around `transfer`.
    void (*overwrite)(Allocation *allocation, uint64_t offset, uint64_t size);
    void (*overwrite_lanes)(Allocation *allocation, uint64_t origin, const uint32_t *offsets, LaneMask lanes,
                            uint32_t size);
} DebuggerHooks;

extern const DebuggerHooks *debugger_hooks;

// A debugger puts this in place of the handler of an op that it must see first. Compiled code stops before it.
Handler run_marked;

// How a debugger gets control back from a chain (jit/chain.h), on the one thread that runs a launch in order.
typedef struct ChainBreak {
    bool is_wanted; // set while an op runs, it ends the chain after that op
    const Op *op;   // the chain then notes the op, and the lanes that it began with
    LaneMask lanes;
} ChainBreak;
extern ChainBreak chain_break;

typedef struct CompilerHooks {
    // A function that has just been decoded, under the program's lock; or if it is debugged, just marked, while no
    // other worker runs.
    void (*add)(Kernel *kernel, Code *code);
    // A worker has run so many more of the kernel's ops.
    void (*count)(Kernel *kernel, uint64_t ops);
    // Forgets all of its functions. Their ops need other handlers before they run again.
    void (*forget)(Kernel *kernel);
} CompilerHooks;

extern const CompilerHooks *compiler_hooks;
