#include "engine/checks/tally.h"

#include <string.h>

#define EACH_TALLY(tally, group) \
    for (FaultTally *tally = (FaultTally *)(group)->context, *next; tally && (next = tally->next, true); tally = next)

FaultTally *tally_of_locked(Block *block, FaultGroup *group) {
    FaultTally *tally = map_get(&block->tallies, (uintptr_t)group);
    if (tally || !(tally = malloc(sizeof *tally))) return tally;
    *tally = (FaultTally){(FaultTally *)group->context, .group = group, .lowest = UINT64_MAX, .error = KIND_COUNT};
    group->context = tally;
    return map_put(&block->tallies, (uintptr_t)group, tally) ? tally : NULL;
}

void tally_begin_block(FaultTally *tally, Block *block) {
    tally->block = block->index + 1;
    memset(tally->lanes, 0, sizeof tally->lanes);
    tally->pending.last_block = max_u64(tally->pending.last_block, block->index);
    tally->pending.block_map |= map_cell(block->index, dim3_volume(block->grid));
    if (!ARRAY_PUSH(&block->counted, tally)) launch_out_of_memory(block->launch);
}

void tally_enter_locked(FaultTally *tally, const LaunchShape *shape) {
    FaultGroup *group = tally->group;
    ThreadSet *all = &group->access.thread_set;
    uint64_t threads = dim3_volume(shape->config.block);
    all->occurrences += tally->pending.occurrences;
    all->threads += tally->pending.threads;
    all->last_block = max_u64(all->last_block, tally->pending.last_block);
    all->block_map |= tally->pending.block_map;
    for (unsigned warp = 0; warp < MAX_WARPS; tally->ever[warp++] = 0)
        FOR_EACH_BIT (lane, ~all->thread_map ? tally->ever[warp] : 0)
            all->thread_map |= map_cell(warp * WARP_SIZE + lane, threads);
    if (tally->line) group->total += tally->pending.occurrences;
    if (tally->lowest <= tally->highest) {
        fault_group_widen(group, tally_place_of(&group->access.object, tally->lowest));
        fault_group_widen(group, tally_place_of(&group->access.object, tally->highest));
    }
    tally->pending = (ThreadSet){0};
    tally->lowest = UINT64_MAX;
    tally->highest = 0;
}

bool tally_is_first_locked(const FaultTally *tally, const Warp *warp, LaneMask lanes) {
    const ThreadSet *all = &tally->group->access.thread_set;
    uint64_t block = warp->block->index;
    return !all->threads || block < all->first_block ||
           (block == all->first_block && warp_thread(warp, __builtin_ctz(lanes)) < all->first_thread);
}

void tally_add_locked(FaultTally *tally, Warp *warp, LaneMask lanes) {
    Block *block = warp->block;
    ThreadSet *all = &tally->group->access.thread_set;
    // Groups are ranked by how many faults their first block had made before.
    if (!all->threads || block->index < all->first_block) tally->group->rank = block->counted.count;
    if (tally_is_first_locked(tally, warp, lanes)) {
        all->first_block = block->index;
        all->first_thread = warp_thread(warp, __builtin_ctz(lanes));
    }
    if (!tally_has_earlier(tally, warp, lanes)) tally->first = tally_thread(warp, lanes);
    tally_count(tally, warp, lanes);
    tally_enter_locked(tally, &block->launch->shape);
}

bool known_range_set(FaultTally *tally, Warp *warp, const Op *op, const BadAccess *access, BadRange range) {
    uint64_t key = known_range_key(op, access->site, access->direction);
    KnownRange *known = map_get(&warp->block->tallies, key);
    if (!known) {
        if (!(known = malloc(sizeof *known))) return false;
        known->next = tally->ranges;
        tally->ranges = known;
    }
    *known =
        (KnownRange){range, tally, tally_place_of(&access->object, range.low - access->object.address), known->next};
    return map_put(&warp->block->tallies, key, known);
}

void tallies_enter(FaultGroups *groups, const LaunchShape *shape) {
    ARRAY_EACH (group, &groups->all) EACH_TALLY(tally, *group) tally_enter_locked(tally, shape);
}

void tallies_free(FaultGroups *groups) {
    ARRAY_EACH (group, &groups->all) EACH_TALLY(tally, *group) {
            for (KnownRange *known; (known = tally->ranges); free(known)) tally->ranges = known->next;
            free(tally);
        }
}
