// The rewritten units and the latest launches, by which a thread's request is traced to its source. Thread-safe.
#pragma once

#include "gpu/protocol.h"
#include "ptx/ptx.h"

// Gives the number for UnitLink.unit, or 0 when memory runs out. The module is borrowed until it is withdrawn, which
// also forgets its launches.
uint32_t units_register(const PtxModule *unit);
void units_unregister(uint32_t number);
const PtxModule *units_find(uint32_t number);

enum { REMEMBERED_LAUNCHES = 2048 }; // more than the driver queues

typedef struct LaunchRecord {
    uint64_t serial;             // from 1
    const char *name;            // mangled; it lasts as long as the process. NULL for a graph.
    const PtxFunction *function; // NULL without PTX
    bool is_checked;
    bool has_ended; // as far as the host has seen
    const void *stream;
    Dim3 grid, block, cluster;
    bool is_cooperative;
    uint32_t dynamic_shared;
    HostStack stack;
    uint64_t heap_limit;
    Text arguments; // the parameter buffer, if `function` is known
} LaunchRecord;

// Copies the launch, with the parameter buffer at `arguments`, and gives its serial.
uint64_t launches_note(const LaunchRecord *launch, const void *arguments);

// Finding the stack takes time, so it is done while the kernel runs.
void launches_set_stack(uint64_t serial, HostStack stack);

// The host has seen all launches up to this one end.
void launches_settle(uint64_t serial);
void launches_settle_stream(uint64_t serial, const void *stream);
uint64_t launches_latest(void);
uint64_t launches_settled(void);

// Of the launches that are checked, graphs among them: the latest, and the oldest that may not have ended.
uint64_t launches_latest_checked(void);
uint64_t launches_oldest_checked(void);

// Each gives a copy, whose `arguments` the caller frees. Its serial is 0 if there is no such launch.
LaunchRecord launches_recall(uint64_t serial);
LaunchRecord launches_match(const CheckRequest *request, const PtxFunction *function);
