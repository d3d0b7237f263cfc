#include "engine/state/warp.h"

void warp_wait(Warp *warp, const Op *op, LaneMask lanes, WaitKind kind, uint32_t key) {
    for (WaitingLanes *other = warp->waiting; other < warp->waiting + warp->waiting_count; other++) {
        if (other->group.op != op || other->group.frame != warp->frame || other->key != key) continue;
        other->group.lanes |= lanes;
        return;
    }
    warp->waiting[warp->waiting_count++] = (WaitingLanes){{op, warp->frame, lanes}, kind, key};
}

void warp_yield(Warp *warp) {
    warp->polled = true;
    warp->budget = 0;
}

void warp_poll(Warp *warp, const Op *op, uint64_t value, const Allocation *allocation, uint64_t offset) {
    warp_look(warp, allocation, COST_OF_POLL);
    uint64_t signature = hash_mix(hash_mix(value, offset), (uint64_t)(op - warp->frame->code->ops) << 32 | warp->mask);
    uint64_t *recent = &warp->recent_polls[signature % COUNT_OF(warp->recent_polls)];
    if (*recent != signature) {
        *recent = signature;
        return;
    }
    warp_yield(warp);
    if (!allocation) return;
    warp->block->cluster->polled_global = true;
    warp->block->cluster->polled = allocation;
    warp->block->cluster->wait.word = allocation->address + offset;
    warp->block->cluster->wait.has_signalled_last = false;
}

Site frame_site_within(Cluster *cluster, const Frame *frame, Site site) {
    __auto_type cached = &cluster->joined_sites[(site * 31 + frame->site) % COUNT_OF(cluster->joined_sites)];
    if (cached->site != site || cached->call != frame->site) {
        cached->site = site;
        cached->call = frame->site;
        cached->joined = site_within(site, frame->site);
    }
    return cached->joined;
}

const Op *lanes_fail(Warp *warp, CUresult result) {
    launch_fail(warp_launch(warp), result);
    return OP_LEAVE;
}
