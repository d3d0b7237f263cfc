#include "engine/memory/combining.h"

enum { LARGEST_COMBINED = 1 << 20, ADDS_TO_START = 1024 };

static size_t word_count(const Allocation *allocation) { return allocation->size / sizeof(uint32_t); }

// It starts only after adds that cost more than going through all the sums will.
uint8_t *combining_buffer(Cluster *cluster, const Allocation *allocation, unsigned adds) {
    AtomicSums *combined = &cluster->combined;
    if (combined->allocation) return combined->allocation == allocation ? (uint8_t *)combined->sums : NULL;
    if (allocation->size > LARGEST_COMBINED || allocation->kind == ALLOCATION_HEAP || allocation_on_host(allocation) ||
        (combined->adds_made += adds) < ADDS_TO_START + word_count(allocation) ||
        !(combined->sums = calloc(word_count(allocation), sizeof *combined->sums)))
        return NULL;
    combined->allocation = allocation;
    for (Block *block = cluster->blocks; block < cluster->blocks + cluster->launch->cluster_blocks; block++)
        for (AccessCache *cache = block->caches; cache < block->caches + block->cache_count; cache++)
            if (cache->series.allocation == allocation) cache->op = NULL;
    return (uint8_t *)combined->sums;
}

void combining_flush(AtomicSums *combined) {
    if (!combined->allocation) return;
    uint32_t *words = (uint32_t *)combined->allocation->data;
    for (size_t i = 0, count = word_count(combined->allocation); i < count; i++)
        if (combined->sums[i]) __atomic_fetch_add(&words[i], combined->sums[i], __ATOMIC_SEQ_CST);
    free(combined->sums);
    *combined = (AtomicSums){0};
}
