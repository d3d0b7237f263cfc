// Decides where a launch stops, going forwards or backwards.
#pragma once

#include "debugger/breakpoints.h"

typedef enum StopReason {
    STOP_NONE,
    STOP_STEP,
    STOP_BREAKPOINT,
    STOP_WATCH,
    STOP_NOTICE, // for a reason that gdb has no name for
    STOP_INTERRUPT,
    STOP_MODULES,   // at LOAD_ADDRESS
    STOP_BEGINNING, // the execution history ends here
} StopReason;

typedef struct DebugStop {
    StopReason reason;
    ThreadId thread; // comes into focus
    WatchpointHit watch;
    const char *notice, *detail; // for the user; either may be NULL
    // At a breakpoint, other lanes that gdb should be shown if its own evaluation of the condition rejects this one.
    LaneMask candidates;
    bool is_half_step;
    bool has_ended; // the kernel has, so a step goes on in its caller
} DebugStop;

// How gdb wants to resume. A step goes on while the thread stays within the range, which may be empty.
typedef struct ResumeAction {
    bool steps, reverses;
    uint64_t range_start, range_end;
} ResumeAction;

// Takes what the session says that gdb has set, at any event or stop; see debugger/session/kernels.c.
void control_update(const char *update, ThreadId focus);
// Each either sets stop->reason, or gives what the engine is to do.
DebugVerdict control_check_stop(const DebugEvent *event, bool is_interrupted, DebugStop *stop);
// `stop` is the one that is being left, with the thread that is now in focus.
DebugVerdict control_resume(const DebugEvent *event, ResumeAction action, DebugStop *stop);
// The same, to bring a thread to where the focus is. gdb is not told of this, nor of the stop that follows.
DebugVerdict control_bring(const DebugEvent *event, ThreadId thread, DebugStop *stop);
