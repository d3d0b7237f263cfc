// The order of a program's work on a real GPU, kept in the clocks of model/work.h. Thread-safe.
//
// Whatever may order work in a way that is not followed here is taken to order all of it. So two works that the clocks
// leave unordered are unordered on the card.
#pragma once

#include "base/clock.h"
#include "gpu/interpose/driver.h"
#include "model/work.h"

typedef enum WorkKind { WORK_OTHER, WORK_KERNEL, WORK_EARLY_KERNEL } WorkKind;

// Submits work whose call, kernel and stack are set.
void order_open(OpenWork *open, CUstream stream, WorkKind kind);
void order_close(OpenWork *open);
uint64_t order_next_serial(void);
// Whether what is submitted to the stream now comes after the work with that serial.
bool order_follows(CUstream stream, uint64_t serial);

// The host has waited for the stream.
void order_host_sees(CUstream stream);
// All work so far comes before all that follows.
void order_assume_all(void);
// The same, for work that may wait for the host or for other work, through memory.
void order_note_signaller(void);
bool order_may_wait_for_host(void);
// Work waits for what we cannot see, perhaps for work that is submitted after it.
void order_give_up(const char *cause);

typedef enum CallEffect {
    EFFECT_NONE = 1,
    EFFECT_ADDS_STREAM,
    EFFECT_QUEUES,       // an operation that a hook follows
    EFFECT_ORDERS,       // work, in some way
    EFFECT_WRITES,       // memory, and orders work too
    EFFECT_SIGNALS,      // likewise, and it may wait for the host
    EFFECT_WAITS_UNSEEN, // or makes later calls do so
    EFFECT_SHARES,       // memory with another process or device
} CallEffect;

CallEffect order_effect_of(const ApiEntry *entry);

// For a hook that has dealt with the order of the current call. The gate deals with all others.
void order_note_followed(void);
// Gives whether the call may have written memory in a way that no hook has seen.
bool order_after_call(const ApiEntry *entry, CUresult result);

bool order_is_known_stream(CUstream stream);
// Whether another process or device may write the program's memory.
bool order_has_outsiders(void);
// Whether nothing could write memory while a kernel runs on this stream, but for the host's own stores.
bool order_runs_alone(CUstream stream);

// It rises with each work that may have written what no sample has seen.
uint64_t order_unseen_writes(void);
void order_note_unseen_write(void);

// Waits for what is queued on the stream, with no effect on the clocks. Gives false if that takes longer, as it does
// when the stream waits for what the program has yet to do.
bool order_drain(CUstream stream, uint64_t nanoseconds);
