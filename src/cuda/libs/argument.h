// A pointer that a library call is given, the box that the call touches through it, and their checks.
#pragma once

#include "check/arithmetic/calls.h"
#include "check/race.h"

typedef struct LibraryArgument {
    const char *name; // of the parameter
    uint64_t address;
    Box box;
    bool reads, writes;
    bool only_moves;    // what it reads is not computed with, so need not have been written
    bool is_carried;    // what it writes does not yet count as written
    char *host_pointer; // see describe_host_pointer; borrowed
    PtxType real_type;  // as in a CallOperand
    // If not NULL, only these bytes of its allocation can race; borrowed.
    const Range *runs;
    size_t run_count;
} LibraryArgument;

// Words for an address outside the device, or NULL. Ask during the call, while the host's variables can be named.
char *describe_host_pointer(uint64_t address);

// One run of a library's operation.
typedef struct LibraryWork {
    const Work *work;
    // Adds to a finding how the size follows from the call's arguments, and perhaps a hint.
    void (*explain)(const struct LibraryWork *work, const LibraryArgument *argument, Finding *finding);
    const void *call;
    // Evenly spaced members of a batch that are alike become one access. These are not yet known to the race check.
    Access members;
    Box member_box;
    BoxAxis spacing; // in bytes
    CallFaults faults;
} LibraryWork;

// Reports an argument that does not lie in one live allocation, and gives whether it does.
bool argument_check(const LibraryWork *work, const LibraryArgument *argument);

// The rest is for those that passed. Take all of a call's inputs before any of its outputs, compute, and then
// end the work.
void argument_take_input(LibraryWork *work, const LibraryArgument *argument);
void argument_take_output(LibraryWork *work, const LibraryArgument *argument);
void argument_spoil(const LibraryWork *work, const LibraryArgument *argument); // an input, after the arithmetic
void library_work_end(LibraryWork *work);

// Where the bytes at a device address are.
static inline uint8_t *device_bytes(uint64_t address) {
    Allocation *allocation = allocation_holding(address);
    return allocation->data + (address - allocation->address);
}

// Bytes that a routine has moved, or swapped, are as written as they were before.
void argument_carry(uint64_t to, uint64_t from, uint64_t size);
void argument_exchange(uint64_t one, uint64_t other, uint64_t size);
// Whether any of these bytes, which lie in one allocation, was never written.
bool argument_has_gap(uint64_t address, uint64_t size);

// After a call that was dropped: marks what it was meant to write as written, so that no second finding follows.
void argument_excuse(const LibraryArgument *argument);
