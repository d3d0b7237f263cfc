// Finds data races by happens-before, with vector clocks. docs/internals/races.md has the papers and the structures.
//
// The algorithm: each agent (a block, a queue of asynchronous copies, a piece of work on a stream) counts its epochs,
// and each thread has a vector clock, which says up to which epoch it has synchronised with every other agent. An
// access leaves a record, (agent, epoch, lanes), in the shadow of its bytes. A new access races with a record if one of
// the two writes, they are not both atomic at a scope that holds both, and the new one's clock has not reached the
// record's epoch. Barriers and acquires join clocks, and releases store them. As in FastTrack a record holds an epoch,
// never a clock; what a whole warp or block knows is kept once, so a __syncthreads() is one number; and
// fences work as in Miri, by a clock that waits for the acquire fence and one that the release fence has made ready.
//
// Workers call in at the same time, but the blocks of one cluster are only ever on one worker at a time. Nothing here
// fails: what cannot be tracked is assumed to be ordered, and listed as unchecked.
#pragma once

#include "check/access.h"
#include "check/dataflow.h"
#include "model/launch_config.h"
#include "model/work.h"

typedef struct RaceLaunch RaceLaunch;
typedef struct RaceBlock RaceBlock;

// A variable in a block's packed shared memory.
typedef struct SharedVariable {
    const char *name; // for the user; NULL for ours, whose races are not reported
    uint32_t offset, size, element_size;
} SharedVariable;

// Borrowed until the launch ends.
typedef struct RaceLaunchInfo {
    const Work *work;
    const char *kernel;  // the display name
    LaunchConfig config; // with no clusters, each block is one
    const uint8_t *parameters;

    const SharedVariable *shared;
    size_t shared_count;
    uint32_t shared_size;
    KernelCode code;       // with no entry, each answer of check/dataflow.h is no
    bool proves;           // accesses that are proved not to race need not be judged
    bool uses_async_proxy; // it has bulk copies, wgmma or tcgen05; see check/async.h
} RaceLaunchInfo;

RaceLaunch *race_launch_begin(const RaceLaunchInfo *info); // NULL when it cannot be checked
void race_launch_report(RaceLaunch *launch);               // sends what was found so far; no worker is running
void race_launch_end(RaceLaunch *launch);                  // reports too

// How many accesses by warps have been compared with records, since no proof cleared them. No worker is running.
uint64_t race_launch_judged(const RaceLaunch *launch);

// Blocks are numbered with x fastest; `cluster` numbers their clusters. A RaceBlock is made once and used for many
// blocks.
RaceBlock *race_block_create(RaceLaunch *launch); // NULL when memory runs out
void race_block_begin(RaceBlock *block, uint64_t index, uint64_t cluster);
void race_block_end(RaceBlock *block);
void race_block_destroy(RaceBlock *block);

// In a speculation, blocks run that may have to run again. One that comes upon a race aborts: it reports nothing, and
// leaves the evidence in place. If the speculation does not stand, nothing counts that the blocks from `first` on have
// done so far.
MUST_CHECK bool race_speculation_begin(RaceLaunch *launch); // false when the launch can have no more
bool race_block_aborted(const RaceBlock *block);
void race_speculation_end(RaceLaunch *launch, uint64_t first, bool stands);

// Judges a read, an atomic or a box, before the caller carries it out.
void race_access(RaceBlock *block, const Access *access);
// Judges the lanes of a write, and has access_store carry each out before its record is left: only so can another
// worker that finds the record tell whether it writes the same value.
void race_write(RaceBlock *block, const Access *access);
// Called after a read that is not weak, or an atomic, has its value: the lanes take up what was released there. Not for
// an atomic whose result is never used: a thread learns nothing from that.
void race_observe(RaceBlock *block, const Access *access);

void race_fence(RaceBlock *block, unsigned warp, LaneMask lanes, Order order, Scope scope);

// These lanes have met at __syncwarp, or at another collective that orders memory. Include the exited lanes that the
// mask named.
void race_warp_sync(RaceBlock *block, unsigned warp, LaneMask lanes);
// Likewise at a shuffle, vote, match or redux. That orders no memory, but the loads that fed it have their values.
void race_warp_gather(RaceBlock *block, unsigned warp, LaneMask lanes);
// Every thread of the block that has not exited has met at a barrier. What exited threads did is ordered too.
void race_block_sync(RaceBlock *block);

// Named barriers, mbarriers and cluster barriers: what lanes did before they arrive in a phase is ordered before what
// lanes do after they wait, once that phase is complete. `owner` is the block that holds the barrier and `barrier` any
// number below 2^24 that is unique there. Barriers start empty with their block.
void race_barrier_arrive(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t barrier);
void race_barrier_complete(RaceBlock *owner, uint32_t barrier);
void race_barrier_wait(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t barrier);

// An access with a completion is made by an asynchronous agent. It comes after all that its lanes have done, and before
// only those threads that know of its end: even its own lanes race with it, and even past a __syncthreads(). Threads
// learn of the end by waiting for the barrier's phase, or for the group, or from a thread that has.
void race_async_commit(RaceBlock *block, unsigned warp, LaneMask lanes, CompletionKind queue);
// Waits for all but the latest `spared` groups that these lanes have committed.
void race_async_wait(RaceBlock *block, unsigned warp, LaneMask lanes, CompletionKind queue, uint32_t spared);
// All that these lanes have issued with COMPLETION_GROUP ends with the barrier's present phase too.
void race_async_arrive(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t barrier);

// A lane frees device-heap memory: that conflicts with every access that is not ordered before it.
void race_device_free(RaceBlock *block, unsigned warp, unsigned lane, Site site, Allocation *allocation);

// Judges a box that is touched now by a copy, fill or library call, or by the host. Reports the first conflict with
// work that is not ordered before it, and gives whether there was one.
bool race_stream_access(Access access);
// The same test for an access that may not happen: it reports nothing and leaves no record.
bool race_would_conflict(Access access);
// A stream-ordered free, now.
void race_work_free(const Work *work, Allocation *allocation);
// Whether work that the host has not seen end has read, or written, any of the allocation.
void race_pending_use(const Allocation *allocation, bool *read, bool *written);

// Drops the shadow before the allocation is freed.
void race_release(Allocation *allocation);
