#include "check/race/proxy.h"

#include "check/race/order.h"

_Static_assert(PROXY_FENCES == COUNT_OF(((RaceBlock *)0)->fenced), "a clock for each kind of fence");

// Past every barrier's number; see async_agent. Maps that are a multiple of 256 MB apart share an agent. A map's
// release has a second one, for other blocks.
static AgentId fenced_agent(AgentId block, ProxyFence fence, uint64_t map, bool is_for_others) {
    enum { FIRST = 1 << 25, MAP_ALIGNMENT = 64, MAP_PLACES = 1 << 22 };
    uint64_t place =
        fence == FENCE_MAP_ACQUIRE ? map / MAP_ALIGNMENT % MAP_PLACES : fence == FENCE_MAP_RELEASE && is_for_others;
    return (FIRST + place * PROXY_FENCES + fence) << AGENT_BITS | block;
}

void proxy_reset(RaceBlock *block) {
    for (ProxyFence fence = 0; fence < PROXY_FENCES; fence++) {
        vclock_unref(block->fenced[fence]);
        block->fenced[fence] = NULL;
    }
}

static void join_renamed(VectorClock **into, const VectorClock *clock, AgentId from, AgentId to) {
    VectorClock *renamed = vclock_renamed(clock, from, to);
    vclock_join(into, renamed);
    vclock_unref(renamed);
}

void race_proxy_fence(RaceBlock *block, unsigned warp, LaneMask lanes, ProxyFence fence, uint64_t map, bool is_narrow) {
    if (fence == FENCE_BARRIER_INIT)
        block->warps[warp].has_fenced = true;
    else if (!block->launch->info.uses_async_proxy)
        return;
    ClockSet before = order_clocks_of(block, warp, lanes), news = {0};
    vclock_join(&before.known, before.unreleased);
    VectorClock *own = order_own_clock(block, warp, lanes);
    order_next_epoch(block, warp);
    for (int is_for_others = fence == FENCE_MAP_RELEASE && !is_narrow; is_for_others >= 0; is_for_others--) {
        AgentId agent = fenced_agent(block->agent, fence, map, is_for_others);
        join_renamed(&news.known, own, block->agent, agent);
        join_renamed(&news.known, before.known, block->agent, agent);
    }
    order_join(block, warp, lanes, &news);
    if (fence != FENCE_BARRIER_INIT && !is_narrow && (block->launch->clustered || block->observed))
        vclock_join(&block->fenced[fence], before.known);
    vclock_unref(own);
    clocks_clear(&before);
    clocks_clear(&news);
}

LaneMask proxy_fenced_lanes(const RaceBlock *block, unsigned warp, unsigned lane, ProxyFence fence, uint64_t map,
                            AgentId writer, unsigned writer_warp, Epoch epoch) {
    return order_clock_lanes(block, warp, lane, fenced_agent(writer, fence, map, writer != block->agent), writer_warp,
                             epoch) |
           (writer == block->agent ? 0 : vclock_lanes(block->fenced[fence], writer, writer_warp, epoch));
}
