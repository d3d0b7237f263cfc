// Watchpoints, and the threads that have hit them.
#pragma once

#include "debugger/packet.h"
#include "debugger/view.h"

// One that is there already stays as it is. Its memory need not exist yet. One on shared or local memory is for
// `focus`.
MUST_CHECK bool watchpoint_insert(BreakpointType kind, uint64_t address, uint64_t size, ThreadId focus);
void watchpoints_remove_all(void);
void watchpoints_commit(void); // when the launch resumes
void watchpoints_clear(void);

bool watchpoints_exist(void);
bool watchpoints_cover(const WatchedAccess *watched);
bool watchpoints_record_access(const WatchedAccess *watched); // the same, and keeps the hits for watchpoints_check
// Registers are watched by comparing them around each operation of their thread.
bool watchpoints_need_thread(ThreadId *thread);

typedef struct WatchpointHit {
    const char *kind; // as a stop reply names it; NULL for no hit
    uint64_t address;
    ThreadId thread;
} WatchpointHit;

// Call at every event, and again after a stop at it. An operation may hit several watchpoints, in several lanes.
void watchpoints_check(const DebugEvent *event);
bool watchpoints_have_hit(void);
// Gives those hits in turn, that of `preferred` first. Once the user has seen one, its other lanes are left out.
WatchpointHit watchpoints_next_hit(ThreadId preferred, bool has_seen_last);
