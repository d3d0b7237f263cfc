#include "check/thread_set.h"

#include "base/map.h"

#include <inttypes.h>

uint64_t map_cell(uint64_t index, uint64_t total) {
    uint64_t cell = total <= THREAD_MAP_CELLS ? index : (uint64_t)((__uint128_t)index * THREAD_MAP_CELLS / total);
    return (uint64_t)1 << cell % THREAD_MAP_CELLS;
}

bool thread_set_add(ThreadSet *thread_set, const LaunchShape *shape, uint64_t block, uint32_t thread) {
    bool first = !thread_set->threads++ || block < thread_set->first_block ||
                 (block == thread_set->first_block && thread < thread_set->first_thread);
    if (first) {
        thread_set->first_block = block;
        thread_set->first_thread = thread;
    }
    thread_set->last_block = max_u64(thread_set->last_block, block);
    thread_set->block_map |= map_cell(block, dim3_volume(shape->config.grid));
    thread_set->thread_map |= map_cell(thread, dim3_volume(shape->config.block));
    return first;
}

void thread_set_widen(ThreadSet *thread_set, const ThreadSet *all) {
    thread_set->threads = all->threads;
    thread_set->block_map = all->block_map;
    thread_set->thread_map = all->thread_map;
}

static void describe_dimensions(Text *text, Dim3 shape) {
    if (shape.z != 1)
        text_printf(text, "(%u,%u,%u)", shape.x, shape.y, shape.z);
    else if (shape.y != 1)
        text_printf(text, "(%u,%u)", shape.x, shape.y);
    else
        text_printf(text, "%u", shape.x);
}

void describe_launch(Text *text, const LaunchShape *shape) {
    text_printf(text, "%s<<<", shape->kernel);
    describe_dimensions(text, shape->config.grid);
    text_printf(text, ", ");
    describe_dimensions(text, shape->config.block);
    if (shape->config.dynamic_shared) text_printf(text, ", %u", (unsigned)shape->config.dynamic_shared);
    text_printf(text, ">>>");
}

void describe_thread(Text *text, const LaunchShape *shape, uint64_t block, uint32_t thread) {
    Dim3 in_grid = dim3_at(shape->config.grid, block), in_block = dim3_at(shape->config.block, thread);
    text_printf(text, "block (%u,%u,%u) thread (%u,%u,%u)", in_grid.x, in_grid.y, in_grid.z, in_block.x, in_block.y,
                in_block.z);
}

void finding_set_threads(Finding *finding, const LaunchShape *shape, const ThreadSet *thread_set) {
    finding->count = thread_set->occurrences;
    FindingExtent *extent = &finding->extent;
    extent->kernel = shape->kernel;
    extent->grid = shape->config.grid;
    extent->block = shape->config.block;
    extent->first_block = dim3_at(shape->config.grid, thread_set->first_block);
    extent->first_thread = dim3_at(shape->config.block, thread_set->first_thread);
    extent->block_map = thread_set->block_map;
    extent->thread_map = thread_set->thread_map;

    text_printf(&finding->details, thread_set->threads > 1 || thread_set->is_partial ? "first in " : "only in ");
    describe_thread(&finding->details, shape, thread_set->first_block, thread_set->first_thread);
    if (thread_set->is_partial)
        text_printf(&finding->details, "; the rest were not all counted");
    else if (thread_set->threads > 1)
        text_printf(&finding->details, "; %" PRIu64 " threads in all", thread_set->threads);
    text_printf(&finding->details, "\n");
}

void describe_object(Text *text, const Object *object) {
    switch (object->kind) {
    case OBJECT_NONE: text_printf(text, "no object"); break;
    case OBJECT_ALLOCATION: allocation_describe(text, object->allocation); break;
    case OBJECT_SHARED: text_printf(text, object->name ? "shared '%s'" : "shared memory", object->name); break;
    case OBJECT_DYNAMIC_SHARED:
        text_printf(text, "dynamic shared memory");
        if (object->name) text_printf(text, " '%s'", object->name);
        break;
    case OBJECT_LOCAL:
        if (object->name)
            text_printf(text, "local '%s'", object->name);
        else if (object->size)
            text_printf(text, "a %" PRIu64 "-byte local array", object->size);
        else
            text_printf(text, "a local variable");
        break;
    case OBJECT_TENSOR_MEMORY: text_printf(text, "tensor memory"); break;
    case OBJECT_PARAMETER: text_printf(text, "the kernel's parameter %u", object->number); break;
    }
}

uint64_t object_key(const Object *object) {
    const Allocation *allocation = object->allocation;
    if (!allocation) return hash_mix(hash_string(object->kind, object->name), object->address);
    return hash_string(hash_mix(allocation->allocated_at, allocation->allocated_site), allocation->name);
}

uint64_t object_family(const Object *object) {
    if (object->allocation) return object_key(object);
    return hash_string(object->kind == OBJECT_DYNAMIC_SHARED ? OBJECT_SHARED : object->kind, object->name);
}
