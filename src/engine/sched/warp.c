// Which lanes of a warp run next: those in the deepest call, and among them those at the lowest op.

#include "engine/sched/warp.h"
#include "base/invariant.h"
#include "engine/checks/taint.h"
#include "engine/memory/frame.h"
#include "engine/state/choice.h"
#include "engine/state/hooks.h"
#include "engine/state/warp.h"

static ALWAYS_INLINE bool runs_before(const Warp *warp, const LaneGroup *a, const LaneGroup *b) {
    if (LIKELY(!warp->deferred && a->frame == b->frame)) return a->op < b->op;
    bool a_deferred = !(a->lanes & ~warp->deferred), b_deferred = !(b->lanes & ~warp->deferred);
    if (a_deferred != b_deferred) return b_deferred;
    if (a->frame == b->frame) return a->op < b->op;
    return a->frame->depth != b->frame->depth ? a->frame->depth > b->frame->depth : a->lanes < b->lanes;
}

static ALWAYS_INLINE const Op *nearest_ready(const Warp *warp, const Frame *frame, const Op *after) {
    const Op *nearest = OP_LEAVE;
    for (const LaneGroup *other = warp->ready; other < warp->ready + warp->ready_count; other++) {
        bool is_nearer = (other->frame == frame) & (other->op > after) & (other->op < nearest);
        nearest = is_nearer ? other->op : nearest;
    }
    return nearest;
}

static ALWAYS_INLINE const Op *resume(Warp *warp, const LaneGroup *group, const Op *stop) {
    warp->frame = group->frame;
    warp->registers = group->frame->registers;
    warp->mask = group->lanes;
    warp->stop = stop;
    return group->op;
}

// Gives NULL when the warp's turn is over.
static ALWAYS_INLINE const Op *pick_group(Warp *warp, ScheduleTrace *trace) {
    if (!warp->ready_count || warp->budget <= 0) return NULL;
    LaneGroup *best = warp->ready;
    if (LIKELY(warp->ready_count == 1 && !warp->deferred)) {
        warp->ready_count = 0;
        return resume(warp, best, OP_LEAVE);
    }
    for (LaneGroup *other = best + 1; other < warp->ready + warp->ready_count; other++)
        best = runs_before(warp, other, best) ? other : best;
    best =
        warp->ready + schedule_choose(trace, CHOICE_LANE_GROUP, best - warp->ready, choices_below(warp->ready_count));
    LaneGroup group;
    group_copy(&group, best);
    group_copy(best, &warp->ready[--warp->ready_count]);
    // Once every group has had its turn, a new round begins.
    warp->deferred = group.lanes & ~warp->deferred ? warp->deferred & ~group.lanes : 0;
    return resume(warp, &group, nearest_ready(warp, group.frame, group.op));
}

// Most often the running lanes stop because they have caught up with the group that was put aside last.
static ALWAYS_INLINE bool rejoins(Warp *warp, const Op *op) {
    const LaneGroup *group = op == warp->stop && !warp->deferred ? warp_last_ready_at(warp, op) : NULL;
    if (!group) return false;
    warp->mask |= group->lanes;
    warp->ready_count--;
    warp->stop = nearest_ready(warp, warp->frame, op);
    return true;
}

bool warp_rejoins(Warp *warp, const Op *op) { return rejoins(warp, op); }

static ALWAYS_INLINE const Op *run_plain(const Op *op, Warp *warp) {
    uint64_t count = 0;
    do {
        // A branch that is not taken costs less than one that is.
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; i++) {
            op = __atomic_load_n(&op->run, __ATOMIC_RELAXED)(op, warp, warp->registers, warp->mask);
            count++;
            if (UNLIKELY(op >= warp->stop)) break;
        }
    } while (op < warp->stop || rejoins(warp, op));
    warp->block->cluster->instructions += count + warp->fused_ops;
    warp->fused_ops = 0;
    return op;
}

static ALWAYS_INLINE const Op *run_tainted(const Op *op, Warp *warp) {
    do {
        op = taint_run(op, warp);
        warp->block->cluster->instructions++;
    } while (op < warp->stop && warp->tainted_rows);
    return op;
}

static ALWAYS_INLINE const Op *warp_start(Warp *warp) {
    warp->started = true;
    const Code *entry = warp_launch(warp)->kernel->entry;
    Frame *frame = warp->frame = frame_begin(warp, entry);
    return frame ? resume(warp, &(LaneGroup){entry->ops, frame, warp->live}, OP_LEAVE) : NULL;
}

// The lanes that ran last may be waiting for the others, in a way that looks like work. But lanes that go ahead may not
// be caught up with, so that is left until it is long overdue.
static NOINLINE void watch_starvation(Warp *warp, bool has_looked) {
    enum { OVERDUE = 1 << 13, SLICE_THAT_LOOKED = OVERDUE / 16 };
    LaneMask ready = 0;
    for (const LaneGroup *group = warp->ready; group < warp->ready + warp->ready_count; group++)
        ready |= group->lanes & warp->mask ? 0 : group->lanes;
    warp->starved &= ready;
    if (!warp->starved || warp->block->cluster->watch.fair) {
        warp->starved = ready;
        warp->starvation = 0;
    } else if ((warp->starvation += has_looked ? SLICE_THAT_LOOKED : 1) >= OVERDUE) {
        warp->deferred |= warp->live & ~warp->starved;
        warp->starved = 0;
    }
}

// Between runs. A launch that has failed drops lanes.
static UNUSED bool has_each_lane_once(const Warp *warp) {
    LaneMask placed = 0;
    for (unsigned i = 0; i < (unsigned)warp->ready_count + warp->waiting_count; i++) {
        const LaneGroup *group = i < warp->ready_count ? &warp->ready[i] : &warp->waiting[i - warp->ready_count].group;
        if (!group->lanes || group->lanes & placed || group->lanes & ~group->frame->lanes) return false;
        placed |= group->lanes;
    }
    return placed == warp->live || __atomic_load_n(&warp_launch(warp)->result, __ATOMIC_RELAXED);
}

static ALWAYS_INLINE void run_groups(Warp *warp, ScheduleTrace *trace) {
    Cluster *cluster = warp->block->cluster;
    uint32_t looks = cluster->looks;
    for (const Op *op = warp->started ? pick_group(warp, trace) : warp_start(warp); op; op = pick_group(warp, trace)) {
        op = UNLIKELY(debugger_hooks)       ? debugger_hooks->run(op, warp)
             : UNLIKELY(warp->tainted_rows) ? run_tainted(op, warp)
                                            : run_plain(op, warp);
        if (UNLIKELY(cluster->pending.count)) taint_commit(warp);
        if (op == OP_LEAVE) continue;
        if (warp->budget <= 0 && (warp->polled || cluster->watch.fair)) warp->deferred |= warp->mask;
        warp_make_ready(warp, (LaneGroup){op, warp->frame, warp->mask});
    }
    if (UNLIKELY(warp->ready_count > 1 || warp->starved)) watch_starvation(warp, cluster->looks != looks);
    ASSERT(has_each_lane_once(warp));
    warp->frame = NULL;
    warp->polled = false;
}

void warp_run(Warp *warp) { run_groups(warp, NULL); }
void warp_run_with_choices(Warp *warp) { run_groups(warp, warp_launch(warp)->trace); }
