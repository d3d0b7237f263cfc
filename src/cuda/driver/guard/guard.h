// The host against pending work: its view of pinned, managed and registered memory is protected while work that
// it has not seen end has used that memory, and each fault is judged by the race check.
#pragma once

#include "model/allocation.h"

// What the guard asks of the scheduler, which is above it. Only the last is called without the driver's lock.
typedef struct GuardedQueue {
    bool (*is_idle)(void);
    bool (*is_calling)(void); // a host function
    // Whether work that may use pinned, managed or registered memory has yet to end, and is worth waiting for.
    bool (*holds_host_work)(void);
    // Waits for that work for as long as it seems to need nothing from this thread, which is in the program's code.
    // Gives false if it could not even ask.
    bool (*hold_host)(void);
} GuardedQueue;

// Call it after all constructors, so that at a fork the guard's lock is taken before those that it reports under.
MUST_CHECK bool host_guard_start(const GuardedQueue *queue);

// The next five are called under the driver's lock. This one says that work was queued, has ended or was seen to end.
void host_guard_update(void);
// The same, where only this allocation can need other protection, if it is new or a copy has used it. With NULL, that
// is so of none, unless the queue now holds work that it did not, or the other way round.
void host_guard_update_for(Allocation *allocation);
// Brings protections up to date, before the program's code goes on.
void host_guard_refresh(void);
// Looks for writes that no fault has shown. Call it before the host sees work end, and at exit.
void host_guard_check(void);
// Whether a host access will wait for queued work. If not, that work is guarded only once it has run.
bool host_guard_watches_queue(void);

// Before an access by the host: waits for queued work, as far as that can run. Gives whether protections have changed.
bool host_guard_await_queue(void);
void host_guard_forget(const Allocation *allocation); // what the host has written there needs no further finding

// Brackets the time in which work may touch memory. Neither nests.
void host_guard_work_begins(void);
// In place of the first, for a copy that touches only these two. Either may be NULL.
void host_guard_copy_begins(Allocation *to, Allocation *from);
void host_guard_work_ends(void);
// `may_protect` says that its pages are writable, and hold nothing that the process needs meanwhile, such as a stack.
void host_guard_add_registered(Allocation *allocation, bool may_protect);
// Brackets a blocking call, whose work the host cannot race with.
void host_guard_begin_blocking(void);
void host_guard_end_blocking(void);

// Whether the program has memory that the guard looks after.
bool host_guard_is_watching(void);

// A system call fails on a protected page instead of faulting, so its buffer is open for as long as its guard is
// suspended.
Allocation *host_guard_first_within(uint64_t address, uint64_t size); // NULL if none of it is guarded
void host_guard_suspend(Allocation *allocation);
void host_guard_resume(Allocation *allocation);

// Makes the C library's functions that hand buffers to the kernel do that.
bool host_calls_wrap(void);
// Makes threads join the trap (trap.h) before they could get in its way.
bool host_joining_wrap(void);

// Has `observer` called before _exit, exec and their like, once the second has wrapped them. Call both under the lock.
void host_exits_observe(void (*observer)(bool may_fail));
void host_exits_wrap(void);
