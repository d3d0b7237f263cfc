// Lets one thread run a kernel with no effect on memory.
//
// While that thread is in a sandbox, allocation_at gives it a private copy of each allocation, made when it is first
// asked for. A copy has the address and the bytes of its original, counts as wholly written, and has no shadows yet.
// Other threads see the originals throughout.
#pragma once

#include "base/map.h"
#include "model/allocation.h"

typedef struct SandboxCopy {
    Allocation allocation;
    const Allocation *original;
} SandboxCopy;

typedef struct Sandbox {
    Map copies;          // SandboxCopy by the serial of its original
    uint64_t room;       // for the bytes of further copies
    bool has_overflowed; // an allocation did not fit, and so seemed not to exist
    // If set, it makes the copies instead, of a real GPU's memory. What lies in our own address space is not copied.
    Allocation *(*find)(uint64_t address);
} Sandbox;

// One thread at a time.
void sandbox_enter(Sandbox *sandbox);
void sandbox_leave(void);
bool sandbox_holds_caller(void);
// Frees the copies. The caller has released their shadows.
void sandbox_free(Sandbox *sandbox);

// The rest is for allocation_at.
extern Sandbox *open_sandbox;
static inline bool sandbox_may_be_open(void) { return __atomic_load_n(&open_sandbox, __ATOMIC_RELAXED); }
Allocation *sandbox_substitute(uint64_t address, Allocation *original);
