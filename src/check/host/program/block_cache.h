// Small heap blocks that one thread has freed, kept for its next allocations.
//
// glibc keeps seven of each size for a thread, and none for calloc or memalign. A framework frees hundreds at once, so
// most of its calls would take the allocator's slow paths and scatter its objects.
#pragma once

#include "base/base.h"

enum { CACHED_STEP = 16, CACHED_SIZES = 64, CACHED_ALIGNMENT = 64, MAX_CACHED_OF_A_SIZE = 512 };

// A block has its `mark` only while it is in a list.
typedef struct CachedBlock {
    struct CachedBlock *next;
    uintptr_t mark;
} CachedBlock;

typedef struct CachedBlocks {
    CachedBlock *latest;
    size_t count;
} CachedBlocks;

// Only the owner touches the lists. They go by the size of a chunk, and then by whether blocks have CACHED_ALIGNMENT.
typedef struct BlockCache {
    void *owner; // its thread pointer
    CachedBlocks lists[CACHED_SIZES + 1][2];
} BlockCache;

static inline bool block_cache_is_mine(const BlockCache *cache) {
    return __atomic_load_n(&cache->owner, __ATOMIC_RELAXED) == __builtin_thread_pointer();
}

static inline uintptr_t cached_mark(const void *block) { return (uintptr_t)block ^ 0x9e3779b97f4a7c15; }

static inline bool block_is_cached(const void *block) {
    return ((const CachedBlock *)block)->mark == cached_mark(block);
}

static inline void *cached_pop(CachedBlocks *list) {
    CachedBlock *block = list->latest;
    if (!block) return NULL;
    *list = (CachedBlocks){block->next, list->count - 1};
    block->mark = 0;
    __builtin_prefetch(list->latest, 1);
    return block;
}

// NULL if it has none, or is another thread's.
static inline void *block_cache_take(BlockCache *cache, size_t size, size_t alignment) {
    enum { HEADER = 8, SMALLEST = 2, LEFT_OVER = 2 };
    if (size > (CACHED_SIZES - LEFT_OVER) * CACHED_STEP - HEADER || !block_cache_is_mine(cache)) return NULL;
    CachedBlocks(*lists)[2] = &cache->lists[max_u64((size + HEADER + CACHED_STEP - 1) / CACHED_STEP, SMALLEST)];
    if (!alignment) return cached_pop(&lists[0][false]) ?: cached_pop(&lists[0][true]);
    // memalign leaves a small remainder with the block.
    for (size_t more = 0; alignment == CACHED_ALIGNMENT && more <= LEFT_OVER; more++)
        if (lists[more][true].latest) return cached_pop(&lists[more][true]);
    return NULL;
}

// For the owner. Gives false if the block is for the allocator.
static inline bool block_cache_put(BlockCache *cache, void *block, uint64_t chunk_size) {
    if (chunk_size - 2 * CACHED_STEP > (CACHED_SIZES - 2) * CACHED_STEP ||
        ((uintptr_t)block | chunk_size) % CACHED_STEP)
        return false;
    CachedBlocks *list = &cache->lists[chunk_size / CACHED_STEP][(uintptr_t)block % CACHED_ALIGNMENT == 0];
    if (list->count == MAX_CACHED_OF_A_SIZE) return false;
    *(CachedBlock *)block = (CachedBlock){list->latest, cached_mark(block)};
    *list = (CachedBlocks){block, list->count + 1};
    return true;
}
