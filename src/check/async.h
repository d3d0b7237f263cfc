// The race check's view of the asynchronous proxy: bulk and tensor copies, wgmma and tcgen05. race.h has the waits.
#pragma once

#include "check/race.h"
#include "check/units.h"

// Judges and records one operation's access to the shared memory of `access->owner`, which lasts until
// `access->completion`. The access needs only those two, `mask`, `warp`, `site` and `kind`. Several lanes act as one.
//
// With COMPLETION_WARPGROUP each of the four warps gives what it reads, and commits and waits for itself. A wait ends
// the reads of all four, so the caller must hold it back until they have all committed that group.
void race_async_units(RaceBlock *block, const Access *access, const UnitSet *units);

// tcgen05.commit: all that the lane has issued with COMPLETION_COMMIT ends with the barrier's present phase. It counts
// as the lane's arrival.
void race_async_commit_to_barrier(RaceBlock *block, unsigned warp, unsigned lane, RaceBlock *owner, uint32_t barrier);

// The same as race_async_wait for bulk copies, which frees only their sources; after this their writes have ended too.
void race_async_wait_for_writes(RaceBlock *block, unsigned warp, LaneMask lanes, uint32_t spared);

// The cp.async that these lanes have just issued at this site reads from these addresses.
void race_async_sources(RaceBlock *block, unsigned warp, LaneMask lanes, Site site, const uint64_t *addresses);

// A tensor copy reads its map, a range of global memory, now.
void race_tensor_map_read(RaceBlock *block, const Access *access);

// What a proxy fence lets through: ordinary writes to one state space for the asynchronous proxy, or to a tensor map
// for the copies that use it, which takes both halves. The acquire is of the one map at the address `map`.
// fence.mbarrier_init is of the same sort: it lets only mbarrier.init through a relaxed arrival.
typedef enum ProxyFence {
    FENCE_SHARED,
    FENCE_GLOBAL,
    FENCE_MAP_RELEASE,
    FENCE_MAP_ACQUIRE,
    FENCE_BARRIER_INIT,
    PROXY_FENCES
} ProxyFence;
// A fence that `is_narrow` has the scope of a block, and does nothing between blocks.
void race_proxy_fence(RaceBlock *block, unsigned warp, LaneMask lanes, ProxyFence fence, uint64_t map, bool is_narrow);
// The ordinary writes so far to these bytes of the block's shared memory need no fence.
void race_proxy_exempt(RaceBlock *block, uint32_t offset, uint32_t size);

// The block's last thread exits, at this site. Whatever may still use its shared memory is reported.
void race_block_exit(RaceBlock *block, unsigned thread, Site site);
