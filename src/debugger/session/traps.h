// The traced process's memory, with the breakpoints and watchpoints that are set in it.
#pragma once

#include "base/base.h"
#include "host/x86_64/traced.h"

// Begins with a process that has just executed a program, or with 0 for none.
bool traps_reset(pid_t process);

// These give how many bytes they could move. Breakpoints do not show, and stay.
size_t host_read(uint64_t address, void *bytes, size_t size);
size_t host_write(uint64_t address, const void *bytes, size_t size);
bool host_has_touched(uint64_t address); // its page

// A breakpoint stays as long as it has an owner.
typedef enum TrapOwner { TRAP_OF_GDB = 1, TRAP_OF_SESSION = 2 } TrapOwner;
MUST_CHECK bool trap_insert(uint64_t address, TrapOwner owner);
void trap_remove(uint64_t address, TrapOwner owner);
unsigned trap_owners(uint64_t address);
void traps_lift_from(pid_t process); // a child that has copied or borrowed them
void traps_restore(void);

// Runs the instruction under a breakpoint. Gives false, with the wait status, if something else came first.
bool trap_step_over(pid_t thread, int *status);

// Debug registers. Adding gives false, and adds nothing, if they do not suffice.
void watches_clear(void);
bool watches_add(uint64_t address, uint64_t size, bool sees_reads);
void watches_apply(pid_t thread, uint64_t *applied); // `applied` is the thread's own, and starts at 0
bool watches_take_hit(pid_t thread, uint64_t *address);
