// One GPU thread, as the memory and registers of gdb's machine.
#pragma once

#include "base/text.h"
#include "engine/inspect.h"

typedef struct ThreadView {
    ThreadId id;
    ThreadState state;
    LiveThread live; // only if the state is at least THREAD_RUNNING
} ThreadView;

// A thread that never starts, for when none is in focus.
#define NO_THREAD ((ThreadId){UINT64_MAX})

ThreadView view_of(ThreadId id);
static inline bool view_is_live(const ThreadView *view) { return view->state >= THREAD_RUNNING; }

uint64_t view_address(const ThreadView *view); // of its next instruction
void view_put_registers(const ThreadView *view, uint64_t address, Text *packet);

// Gives how many bytes could be read, from the first on.
size_t view_read(const ThreadView *view, uint64_t address, void *bytes, size_t size);
bool view_is_not_set(const ThreadView *view, uint64_t address); // a variable is there, which reads as 0 until it is set
bool view_register_at(const ThreadView *view, uint64_t address, uint32_t *depth, uint32_t *index); // of a live thread
bool view_write(const ThreadView *view, uint64_t address, const void *bytes, size_t size);

// Reads up to 8 bytes for each of the lanes that run with this one. *is_uniform tells that only values[0] was set.
bool view_read_lanes(const ThreadView *view, LaneMask lanes, uint64_t address, unsigned size, uint64_t *values,
                     bool *is_uniform);

// Who sees the same bytes at an address.
typedef enum AddressOwner { OWNER_NONE, OWNER_BLOCK, OWNER_THREAD } AddressOwner;
AddressOwner address_owner(uint64_t address);
void view_note_dependency(const ThreadView *view, uint64_t address, unsigned size,
                          ConditionInputs *condition_inputs); // of such a read
