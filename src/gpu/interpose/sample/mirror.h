// The card's memory as the virtual device sees it. The caller holds `mirror_lock` throughout.
//
// A mirror stands for one allocation, one block of a pool or one variable, at the card's own address. Its race shadow
// and its taints last from sample to sample. Its bytes and their definedness last for one, and are fetched from the
// card a chunk at a time, when they are first touched. Nothing is ever written back.
#pragma once

#include "gpu/interpose/driver.h"
#include "gpu/interpose/sample/taints.h"

#include <pthread.h>

typedef struct Mirror {
    Range range;
    Allocation allocation;
    uint64_t identity; // the serial of its original; 0 for a variable, and for memory that only the driver knows
    bool is_variable;
    TaintedWords taints;
    // The rest is of the present sample.
    uint8_t *is_fetched; // for each chunk
    uint64_t chunk_size;
    uint64_t first_nan; // the offset of one that was fetched and has no taint, or NO_NAN
} Mirror;

#define NO_NAN UINT64_MAX

extern pthread_mutex_t mirror_lock;

// Copies the record of the live block or allocation that holds the address. It needs no lock.
bool mirror_original(uint64_t address, Allocation *found);
// NULL if we know of nothing there, or it has no mirror and `creates` is false.
Mirror *mirror_at(uint64_t address, bool creates);
Mirror *mirror_add_variable(const Allocation *variable);
void mirror_drop(Mirror *mirror);
void mirrors_drop_within(Range within); // but for variables

// Reads the card, without waiting for the program's work.
bool mirror_read(const Allocation *allocation, uint64_t offset, void *to, size_t size);

// One sample's use of the mirrors.
typedef struct MirrorView {
    bool for_byte_loads;
    uint64_t room;   // for further chunks, in bytes
    bool has_failed; // some bytes could not be fetched, and read as zeros
    ARRAY(Mirror *) opened;
} MirrorView;

// Runs `body` on a thread of its own, in the caller's context. It waits for that, and then drops the mirrors' bytes.
// Gives false if there can be no such thread.
bool mirrors_run(MirrorView *view, void (*body)(void *argument), void *argument);

// In `body`: has allocation_at give mirrors, or no longer.
void mirrors_show(bool to_engine);
// In `body`: visits the chunks that were fetched.
void mirror_each_chunk(Mirror *mirror, void (*visit)(Mirror *mirror, Range bytes, void *context), void *context);
