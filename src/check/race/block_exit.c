// A block's exit ends its shared memory. Any of its threads may be the last to go, so whatever one of them knows of is
// over by then, and nothing else need be.
#include "check/race/block_exit.h"

#include "check/async.h"
#include "check/quirks.h"
#include "check/race/order.h"
#include "check/race/report.h"
#include "check/race/unit_shadow.h"

#include <string.h>

// Warps whose places are the same push one another out.
enum { VISIT_PLACES = 512 };

typedef struct Visit {
    RacingAccess side;
    Epoch epoch;
    uint32_t offset, size; // an empty place has no size
} Visit;

void visits_note(RaceBlock *visitor, const Access *access) {
    SharedShadow *shadow = &access->owner->shared;
    if (!shadow->visits && !(shadow->visits = calloc(VISIT_PLACES, sizeof(Visit)))) return;
    unsigned lane = __builtin_ctz(access->mask);
    shadow->visits[(hash_mix(0, visitor->agent) + access->warp) % VISIT_PLACES] =
        (Visit){side_of_lane(visitor, access, lane), record_epoch(stamp_of(visitor, access)),
                access_offset(access, lane), access->size};
}

void visits_clear(SharedShadow *shadow) {
    if (shadow->visits) memset(shadow->visits, 0, VISIT_PLACES * sizeof(Visit));
}

typedef struct BlockExit {
    RaceBlock *block;
    VectorClock *known;
    RacingAccess side;
} BlockExit;

static bool judge_visit(void *context, unsigned table, uint64_t line, AccessRecord old) {
    const BlockExit *exit = context;
    const RaceLaunch *launch = exit->block->launch;
    AgentId visitor = record_agent(old);
    if (visitor == exit->block->agent || visitor - launch->first >= launch->blocks) return true;
    LaneMask known = vclock_lanes(exit->known, visitor, record_warp(old), record_epoch(old));
    FOR_EACH_BIT (element, record_elements(old)) {
        LaneMask unknown = record_lanes_at(old, element) & ~known;
        if (!unknown) continue;
        unsigned size_log = table_size_log(table);
        report_in_kernel(exit->block, &(Race){side_of_record(old, table_class(table), __builtin_ctz(unknown)),
                                              exit->side, NULL, (line * WARP_SIZE + element) << size_log,
                                              1u << size_log, CAUSE_IN_FLIGHT, .hazard = HAZARD_EXIT_VISITED});
        break;
    }
    return true;
}

static void judge_latest_visits(const BlockExit *exit) {
    const Visit *visits = exit->block->shared.visits;
    for (size_t i = 0; visits && i < VISIT_PLACES; i++) {
        const RacingAccess *side = &visits[i].side;
        if (!visits[i].size || vclock_lanes(exit->known, side->agent, side->thread / WARP_SIZE, visits[i].epoch) >>
                                       side->thread % WARP_SIZE &
                                   1)
            continue;
        report_in_kernel(exit->block, &(Race){*side, exit->side, NULL, visits[i].offset, visits[i].size,
                                              CAUSE_IN_FLIGHT, .hazard = HAZARD_EXIT_VISITED});
    }
}

static void excuse_stores(BlockExit *exit) {
    const IrFunction *entry = exit->block->launch->info.code.entry;
    if (!entry || !quirk_applies(QUIRK_LAST_STORE, entry->ptx->name)) return;
    VectorClock *stores = vclock_of_block(async_agent(exit->block, COMPLETION_BULK_GROUP, 0), UINT32_MAX, NULL, 0);
    vclock_join(&exit->known, stores);
    vclock_unref(stores);
}

void race_block_exit(RaceBlock *block, unsigned thread, Site site) {
    const RaceLaunch *launch = block->launch;
    if (!launch->clustered && !launch->info.uses_async_proxy) return;
    BlockExit exit = {block, vclock_ref(block->clocks.known), {block->agent, thread, site, ACCESS_WRITE}};
    vclock_join(&exit.known, block->clocks.unreleased);
    FOR_EACH_BIT (warp, block->grouped_warps) {
        ARRAY_EACH (group, &block->warps[warp].groups) {
            vclock_join(&exit.known, group->clocks.known);
            vclock_join(&exit.known, group->clocks.unreleased);
        }
    }
    excuse_stores(&exit);
    unit_shadow_judge_exit(block, exit.known, thread, site);
    judge_latest_visits(&exit);
    const ShadowTables *tables = &block->shared.tables;
    if (launch->clustered && tables->size) tables_each(tables, tables->live, 0, tables->size - 1, judge_visit, &exit);
    vclock_unref(exit.known);
}
