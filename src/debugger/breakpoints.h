// Breakpoints, and what gdb's script tells us that its protocol does not.
#pragma once

#include "base/array.h"
#include "debugger/watchpoints.h"

typedef struct Breakpoint {
    uint64_t address;
    bool is_inserted;
    ARRAY(Text) conditions; // from the script: one for each of the user's breakpoints here
} Breakpoint;

// gdb's internal breakpoints, for `next` and `finish`, are meant for the thread in focus alone.
static inline bool is_user_breakpoint(const Breakpoint *breakpoint) { return breakpoint->conditions.count; }

typedef struct UserState {
    uint64_t hits, stops; // of breakpoints that gdb agreed with, and that the user has seen
    bool steps_instructions, stops_at_launch, steps_into_launch;
} UserState;

// Reads what the script has written, and commits what gdb has inserted and removed since the last time.
UserState breakpoints_commit(void);
void breakpoints_clear(void);

// Takes all that gdb has inserted: points as in Z packets, each followed by a semicolon. Gives false if memory runs
// out.
MUST_CHECK bool breakpoints_replace(const char *list, ThreadId focus);

const Breakpoint *breakpoint_at(uint64_t address); // inserted or not; NULL if there is none
bool breakpoints_have_internal(void);
LaneMask breakpoint_lanes(const Breakpoint *breakpoint, const DebugEvent *event, ConditionInputs *condition_inputs);
