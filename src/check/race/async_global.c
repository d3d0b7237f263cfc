#include "check/race/async_global.h"

#include "check/race/global.h"
#include "check/race/judge.h"
#include "check/race/order.h"
#include "check/race/proxy.h"
#include "check/race/report.h"

enum { WIDEST_ELEMENT = 1 << (SIZE_COUNT - 1) };

typedef struct FenceQuery {
    RaceBlock *block;
    const Access *access;
    ProxyFence fence;
} FenceQuery;

// A write that is not even ordered before the copy has been reported as that. Gives false once it has reported.
static bool judge_fence(void *context, unsigned table, uint64_t line, AccessRecord old) {
    const FenceQuery *query = context;
    RaceBlock *block = query->block;
    const Access *access = query->access;
    if (record_agent(old) - block->launch->first >= block->launch->blocks || record_is_silent(old)) return true;
    unsigned lane = __builtin_ctz(access->mask), size_log = table_size_log(table);
    LaneMask fenced =
        proxy_fenced_lanes(block, access->warp, lane, query->fence, access->allocation->address + access->origin,
                           record_agent(old), record_warp(old), record_epoch(old));
    LaneMask unfenced = fenced == ALL_LANES ? 0 : order_known_lanes(block, access->warp, lane, old) & ~fenced;
    FOR_EACH_BIT (element, unfenced ? record_elements(old) : 0) {
        LaneMask writers = record_lanes_at(old, element) & unfenced;
        if (!writers) continue;
        report_in_kernel(block, &(Race){side_of_lane(block, access, lane),
                                        side_of_record(old, table_class(table), __builtin_ctz(writers)),
                                        access->allocation, (line * WARP_SIZE + element) << size_log, 1u << size_log,
                                        CAUSE_IN_FLIGHT, .hazard = HAZARD_NO_SHARED_FENCE + query->fence});
        return false;
    }
    return true;
}

static bool is_fenced(RaceBlock *block, const Access *range, const RaceShadow *shadow, ProxyFence fence) {
    Range bytes = access_bounds(range);
    TableSet writes = __atomic_load_n(&shadow->tables.live, __ATOMIC_ACQUIRE) & tables_against(CLASS_READ);
    return tables_each(&shadow->tables, writes, bytes.low, bytes.high - 1, judge_fence,
                       &(FenceQuery){block, range, fence});
}

typedef struct BoxJudge {
    RaceBlock *block;
    Access range;
    RaceShadow *shadow;
    RecordWindow window;
} BoxJudge;

static bool judge_run(void *context, uint64_t offset, uint64_t size) {
    BoxJudge *judge = context;
    Access range = judge->range;
    range.origin = offset;
    range.box = BOX_OF_BYTES(size);
    const ShadowTables *tables = &judge->shadow->tables;
    judge_range(judge->block, &range, tables,
                __atomic_load_n(&tables->live, __ATOMIC_ACQUIRE) & tables_against(access_class(&range)), &judge->window,
                false);
    is_fenced(judge->block, &range, judge->shadow, FENCE_GLOBAL);
    if (range.values) judge->range.values += size;
    return !judge->block->has_aborted;
}

// Brings the launch to the allocation. For a read that may leave a record of the first byte as the lane's own, which is
// true. An update of a narrow scope is never put off, and so leaves none.
static RaceShadow *enter(RaceBlock *block, const Access *access) {
    Access first = *access;
    first.shape = SHAPE_UNIFORM;
    first.size = access->kind == ACCESS_READ ? 1 : WIDEST_ELEMENT;
    first.scope = SCOPE_BLOCK;
    global_prepare(block, &first);
    return __atomic_load_n(&access->allocation->races, __ATOMIC_ACQUIRE);
}

static bool only_reads(const RaceShadow *shadow, const RaceLaunch *launch) {
    return shadow && __atomic_load_n(&shadow->current_launch, __ATOMIC_ACQUIRE) == launch->first &&
           __atomic_load_n(&shadow->mode, __ATOMIC_ACQUIRE) == CLASS_READ;
}

void async_global_issue(RaceBlock *block, const Access *access, AgentId agent, Epoch epoch) {
    const RaceLaunch *launch = block->launch;
    ASSERT(launch->agents == AGENTS_PER_ASYNC_BLOCK * launch->blocks);
    AccessRecord stamp = stamp_of(block, access);
    stamp.who = agent << AGENT_SHIFT | stamp.who % ((uint64_t)1 << AGENT_SHIFT);
    stamp.what = min_u64(epoch, LAST_EPOCH) << EPOCH_SHIFT | (uint64_t)access->warp << WARP_SHIFT;
    BoxRecord record = {access->origin, *access->box, stamp, __builtin_ctz(access->mask), access_class(access)};

    RaceShadow *shadow = __atomic_load_n(&access->allocation->races, __ATOMIC_ACQUIRE);
    if (access->kind != ACCESS_READ || !only_reads(shadow, launch)) shadow = enter(block, access);
    if (!shadow || (access->kind == ACCESS_READ && only_reads(shadow, launch) &&
                    shadow_defer_box(shadow, launch->info.work->serial, &record)))
        return;
    if (access->kind == ACCESS_READ) enter(block, access); // another worker may just have ended the deferring
    BoxJudge judge = {block, *access, shadow, global_window(block, shadow)};
    if (box_each_range(access->box, access->origin, EVERY_BYTE, judge_run, &judge))
        shadow_record_box(&shadow->tables, &record, &judge.window);
}

void race_tensor_map_read(RaceBlock *block, const Access *access) {
    race_access(block, access);
    const RaceShadow *shadow = __atomic_load_n(&access->allocation->races, __ATOMIC_ACQUIRE);
    if (shadow && is_fenced(block, access, shadow, FENCE_MAP_RELEASE))
        is_fenced(block, access, shadow, FENCE_MAP_ACQUIRE);
}
