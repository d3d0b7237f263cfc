#include "check/race/async_words.h"

#define UNWAITED "races with an asynchronous copy that has not been waited for", "copy"
#define UNFENCED "by an asynchronous operation lacks a proxy fence after an ordinary write", NULL

const HazardWords *hazard_words(Hazard hazard) {
    static const HazardWords words[] = {
        [HAZARD_COPY_WRITES] = {UNWAITED,
                                "commit the copy and wait for it (__pipeline_wait_prior, cp.async.wait_group or its "
                                "barrier), then synchronise; if it refills a buffer that is still being read, put "
                                "__syncthreads() before the copy, or wait until the readers hand the buffer back"},
        [HAZARD_COPY_READS] = {UNWAITED, "the copy may still be reading it; the thread that issued it must commit it "
                                         "and wait (cp.async.bulk.wait_group.read), and then synchronise with the "
                                         "writers"},
        [HAZARD_WGMMA_READS] = {"races with a wgmma that may still be reading it", "wgmma",
                                "hand the buffer back only after the wgmma.wait_group that covers that wgmma's commit "
                                "group, and let the writer wait for that"},
        [HAZARD_TCGEN05_READS] = {"races with a tcgen05 operation that may still be reading it", "tcgen05 operation",
                                  "follow the operation with tcgen05.commit, and let the writer wait at that mbarrier"},
        [HAZARD_COPY_WRITES_GLOBAL] = {UNWAITED,
                                       "the thread that issued the copy must commit it and wait with "
                                       "cp.async.bulk.wait_group, and only then synchronise or signal; a wait with "
                                       ".read frees the source, but the bytes may not have arrived"},
        [HAZARD_COPY_READS_GLOBAL] = {UNWAITED, "the copy may still be reading it; wait for the copy's end before "
                                                "the write, or before signalling to the writer"},
        [HAZARD_NO_SHARED_FENCE] = {UNFENCED,
                                    "a barrier does not show ordinary writes to bulk copies or tensor cores; let each "
                                    "writer run fence.proxy.async between its writes and the barrier"},
        [HAZARD_NO_GLOBAL_FENCE] = {UNFENCED, "put fence.proxy.async.global between the write and the copy; a fence "
                                              "with .shared::cta does not cover global memory"},
        [HAZARD_NO_MAP_RELEASE] =
            {"as a tensor map lacks a release fence after the map was changed", NULL,
             "follow the change with fence.proxy.tensormap::generic.release, or copy the map "
             "with tensormap.cp_fenceproxy; for another block, its scope must be wider than .cta"},
        [HAZARD_NO_MAP_ACQUIRE] = {"as a tensor map lacks an acquire fence after the map was changed", NULL,
                                   "the copy may use a cached map; put fence.proxy.tensormap::generic.acquire between "
                                   "the change and the copy, with a scope wider than .cta if another block made it"},
        [HAZARD_EXIT_IN_FLIGHT] = {"by an asynchronous operation may outlast the block that owns the memory", "exit",
                                   "shared memory ends with its block; wait for the operation before the last thread "
                                   "exits (cp.async.bulk.wait_group.read for a store, the mbarrier for a load)"},
        [HAZARD_EXIT_VISITED] = {"by another block of the cluster may come after its owner has exited", "exit",
                                 "shared memory ends with its block; put cluster.sync() before the owner's exit"},
    };
    return &words[hazard];
}
