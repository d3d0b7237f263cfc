// A block's exit ends its shared memory. Any of its threads may be the last to go, so whatever one of them knows of is
// over by then, and nothing else need be.
#include "check/async.h"
#include "check/quirks.h"
#include "check/race/order.h"
#include "check/race/report.h"
#include "check/race/unit_shadow.h"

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
    const ShadowTables *tables = &block->shared.tables;
    if (launch->clustered && tables->size) tables_each(tables, tables->live, 0, tables->size - 1, judge_visit, &exit);
    vclock_unref(exit.known);
}
