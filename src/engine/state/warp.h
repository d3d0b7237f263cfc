// Where a warp's lanes are, and what handlers tell its scheduler.
#pragma once

#include "engine/state/state.h"

void warp_wait(Warp *warp, const Op *op, LaneMask lanes, WaitKind kind, uint32_t key);

// Notes that a read which others could change gave `value`. If it gave the same before, the lanes soon yield.
void warp_poll(Warp *warp, const Op *op, uint64_t value, const Allocation *allocation, uint64_t offset);
void warp_yield(Warp *warp);
Site frame_site_within(Cluster *cluster, const Frame *frame, Site site);

// Groups are copied field by field throughout: a wider copy of what was just stored would stall the processor.
static ALWAYS_INLINE void group_copy(LaneGroup *to, const volatile LaneGroup *from) {
    to->op = from->op;
    to->frame = from->frame;
    to->lanes = from->lanes;
}

static ALWAYS_INLINE void warp_make_ready(Warp *warp, LaneGroup group) {
    if (!group.lanes) return;
    if (group.frame == warp->frame && group.op < warp->stop) warp->stop = group.op;
    LaneGroup *place = warp->ready, *end = place + warp->ready_count;
    while (place < end && (place->op != group.op || place->frame != group.frame)) place++;
    if (place == end) {
        warp->ready_count++;
        *place = group;
    } else {
        place->lanes |= group.lanes;
    }
}

// The last of the ready groups if it is at this op of the running frame, else NULL.
static ALWAYS_INLINE LaneGroup *warp_last_ready_at(Warp *warp, const Op *op) {
    LaneGroup *last = warp->ready_count ? &warp->ready[warp->ready_count - 1] : NULL;
    return last && last->op == op && last->frame == warp->frame ? last : NULL;
}

static ALWAYS_INLINE LaneGroup warp_take_waiter(Warp *warp, unsigned index) {
    LaneGroup taken;
    group_copy(&taken, &warp->waiting[index].group);
    if (index != --warp->waiting_count) warp->waiting[index] = warp->waiting[warp->waiting_count];
    return taken;
}

// The op's site, with the calls that led to it.
static ALWAYS_INLINE Site warp_site(Warp *warp, const Op *op) {
    return LIKELY(!warp->frame->site) ? op->site : frame_site_within(warp->block->cluster, warp->frame, op->site);
}

// Counts a backward branch or a call that does more than compute, and ends the run when the slice is used up.
static ALWAYS_INLINE void warp_spend(Warp *warp) {
    if (UNLIKELY(--warp->budget <= 0)) warp->stop = NULL;
}

// What an op costs of a turn (see sched/turn.c) is 1, and these cost more.
enum { COST_OF_POLL = 1 << 10, COST_OF_EXCHANGE = 1 << 8 };

// Notes a read that others could change, whatever it gave. Other blocks can change only an allocation.
static ALWAYS_INLINE void warp_look(Warp *warp, const Allocation *allocation, unsigned cost) {
    Cluster *cluster = warp->block->cluster;
    cluster->looks++;
    cluster->spent += allocation ? cost : 0;
}

// Notes a strong write or an atomic, for which other blocks may be waiting. Its first lane stands for all.
static ALWAYS_INLINE void warp_signal(Warp *warp, const Access *access) {
    if (!access->allocation) return;
    ClusterWait *wait = &warp->block->cluster->wait;
    uint64_t word = access->allocation->address + access_offset(access, __builtin_ctz(access->mask));
    wait->has_signalled_last = true;
    if (!wait->signal_count || wait->signals[(wait->signal_count - 1) % NOTED_SIGNALS] != word)
        wait->signals[wait->signal_count++ % NOTED_SIGNALS] = word;
}

// The lanes stop for good, and the launch fails.
const Op *lanes_fail(Warp *warp, CUresult result);
