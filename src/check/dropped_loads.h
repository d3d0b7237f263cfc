// Which lanes of a warp drop what they load. Triton, for one, has a block's spare threads load the elements of a small
// tile again, and guards only their stores. Such a load races with nothing.
#pragma once

#include "model/allocation.h"
#include "model/launch_config.h"
#include "model/site.h"

typedef struct LoadUse {
    LaneMask lanes;  // in which the value may have an effect
    bool is_uniform; // all the lanes load from one address
} LoadUse;

typedef struct LoadingLaunch {
    uint64_t key; // answers are kept by it, so no other launch may share it
    const PtxFunction *kernel;
    const LaunchConfig *config;
    const uint8_t *parameters;
} LoadingLaunch;

#define ANY_BLOCK UINT64_MAX

// Of the loads at a site in the kernel's own body; any other is taken to be used. Given a block's number, the answer
// also follows from its coordinates and the kernel's arguments, but takes a new analysis. Thread-safe.
LoadUse load_use(const LoadingLaunch *launch, Site load, uint64_t block, unsigned warp);

typedef struct RacingLoad {
    Site site;
    uint64_t block;
    unsigned warp;
    LaneMask lanes;
    const Allocation *allocation;
    uint64_t offset;
    Site store; // the other side, if it is of the same block, and else 0; loads beyond a barrier from it do not count
    unsigned storing_thread;
} RacingLoad;

// Whether these lanes drop all that they load at the site from this byte. The answer also follows from loop counters
// and from memory, but takes a run through the code for each.
bool load_is_dropped_by(const LoadingLaunch *launch, const RacingLoad *load);

// The records of an element hold few of the threads that read it. This looks through all the others of the launch, but
// for those of `but_block`, for one that uses this byte. If it cannot, it lists that as not checked.
bool load_find_user(const LoadingLaunch *launch, Site load, uint64_t but_block, const Allocation *allocation,
                    uint64_t offset, uint64_t *block, unsigned *thread);

// Notes that a value from this site has raced and was used. Its blocks are then no longer analysed one by one.
void load_note_used(const LoadingLaunch *launch, Site load);
