#include "engine/checks/fault_counter.h"

#include <string.h>

#define EACH_COUNTER(counter, group) \
    for (FaultCounter *counter = (FaultCounter *)(group)->context, *next; counter && (next = counter->next, true); \
         counter = next)

FaultCounter *counter_of_locked(Block *block, FaultGroup *group) {
    FaultCounter *counter = map_get(&block->fault_counters, (uintptr_t)group);
    if (counter || !(counter = malloc(sizeof *counter))) return counter;
    *counter =
        (FaultCounter){(FaultCounter *)group->context, .group = group, .lowest = UINT64_MAX, .error = KIND_COUNT};
    group->context = counter;
    return map_put(&block->fault_counters, (uintptr_t)group, counter) ? counter : NULL;
}

void counter_begin_block(FaultCounter *counter, Block *block) {
    counter->block = block->index + 1;
    memset(counter->lanes, 0, sizeof counter->lanes);
    counter->pending.last_block = max_u64(counter->pending.last_block, block->index);
    counter->pending.block_map |= map_cell(block->index, dim3_volume(block->grid));
    if (!ARRAY_PUSH(&block->counted, counter)) launch_out_of_memory(block->launch);
}

void counter_enter_locked(FaultCounter *counter, const LaunchShape *shape) {
    FaultGroup *group = counter->group;
    ThreadSet *all = &group->access.thread_set;
    uint64_t threads = dim3_volume(shape->config.block);
    all->occurrences += counter->pending.occurrences;
    all->threads += counter->pending.threads;
    all->last_block = max_u64(all->last_block, counter->pending.last_block);
    all->block_map |= counter->pending.block_map;
    for (unsigned warp = 0; warp < MAX_WARPS; counter->ever[warp++] = 0)
        FOR_EACH_BIT (lane, ~all->thread_map ? counter->ever[warp] : 0)
            all->thread_map |= map_cell(warp * WARP_SIZE + lane, threads);
    if (counter->line) group->total += counter->pending.occurrences;
    if (counter->lowest <= counter->highest) {
        fault_group_widen(group, counter_place_of(&group->access.object, counter->lowest));
        fault_group_widen(group, counter_place_of(&group->access.object, counter->highest));
    }
    counter->pending = (ThreadSet){0};
    counter->lowest = UINT64_MAX;
    counter->highest = 0;
}

bool counter_is_first_locked(const FaultCounter *counter, const Warp *warp, LaneMask lanes) {
    const ThreadSet *all = &counter->group->access.thread_set;
    uint64_t block = warp->block->index;
    return !all->threads || block < all->first_block ||
           (block == all->first_block && warp_thread(warp, __builtin_ctz(lanes)) < all->first_thread);
}

void counter_add_locked(FaultCounter *counter, Warp *warp, LaneMask lanes) {
    Block *block = warp->block;
    ThreadSet *all = &counter->group->access.thread_set;
    // Groups are ranked by how many faults their first block had made before.
    if (!all->threads || block->index < all->first_block) counter->group->rank = block->counted.count;
    if (counter_is_first_locked(counter, warp, lanes)) {
        all->first_block = block->index;
        all->first_thread = warp_thread(warp, __builtin_ctz(lanes));
    }
    if (!counter_has_earlier(counter, warp, lanes)) counter->first = counter_thread(warp, lanes);
    counter_add(counter, warp, lanes);
    counter_enter_locked(counter, &block->launch->shape);
}

bool known_range_set(FaultCounter *counter, Warp *warp, const Op *op, const BadAccess *access, BadRange range) {
    uint64_t key = known_range_key(op, access->site, access->direction);
    KnownRange *known = map_get(&warp->block->fault_counters, key);
    if (!known) {
        if (!(known = malloc(sizeof *known))) return false;
        known->next = counter->ranges;
        counter->ranges = known;
    }
    *known = (KnownRange){range, counter, counter_place_of(&access->object, range.low - access->object.address),
                          known->next};
    return map_put(&warp->block->fault_counters, key, known);
}

void fault_counters_enter(FaultGroups *groups, const LaunchShape *shape) {
    ARRAY_EACH (group, &groups->all) EACH_COUNTER(counter, *group) counter_enter_locked(counter, shape);
}

void fault_counters_free(FaultGroups *groups) {
    ARRAY_EACH (group, &groups->all) EACH_COUNTER(counter, *group) {
            for (KnownRange *known; (known = counter->ranges); free(known)) counter->ranges = known->next;
            free(counter);
        }
}
