// Plain loads and stores by any lanes. What their caches cannot place goes to the handlers of memory.c, before anything
// has been changed.
#include "base/pages.h"
#include "engine/simd/cached_store.h"
#include "engine/simd/repeated_faults.h"

void FOR_ISA(populate_stretch)(AccessCache *cache, uint64_t origin) {
    const Allocation *allocation = cache->series.allocation;
    origin -= origin % STRETCH;
    if (cache->fresh_bytes < STRETCH / 2 || !allocation || allocation->kind != ALLOCATION_DEVICE ||
        origin + STRETCH > allocation->size)
        return;
    cache->fresh_bytes -= STRETCH / 2;
    pages_populate(cache->data + origin, STRETCH);
    pages_populate(cache->shadow->words + origin / WORD_BYTES, STRETCH / WORD_BYTES);
}

void FOR_ISA(judge_cached_store)(AccessCache *cache, const Warp *warp, uint64_t origin, const uint8_t *values,
                                 LaneMask silent) {
    RaceBlock *races = warp->block->races;
    Access access = {.allocation = cache->series.allocation,
                     .owner = cache->series.allocation ? NULL : races,
                     .data = cache->data,
                     .site = cache->series.site,
                     .warp = warp->index,
                     .kind = ACCESS_WRITE,
                     .scope = SCOPE_SYSTEM};
    access_set_pattern(&access, cache->series.pattern, origin, warp->mask);
    access_set_values(&access, values,
                      !silent                ? SILENT_NOWHERE
                      : silent == warp->mask ? SILENT_EVERYWHERE
                                             : SILENT_PERHAPS);
    race_series_write(races, &cache->series, &access);
}

static ALWAYS_INLINE const Op *run_planned(const Op *op, Warp *warp, bool loads, size_t element, size_t count) {
    return planned_handler(loads, traits_of(op).mode, element, count)(op, warp, warp->registers, warp->mask);
}

static ALWAYS_INLINE const Op *load_at(const Op *op, Warp *warp, uint64_t origin, size_t element, size_t count) {
    AccessCache *cache = cache_of(warp, op);
    if (UNLIKELY(!load_pattern(op, warp->registers, warp->mask, cache->data, origin, cache->series.pattern,
                               open_shadow(cache, warp->block, ADDRESS_WIDE), element, count)))
        return FOR_ISA(load_never_written)(op, warp, origin, FOR_ISA(cached_loaders)[element][count])
                   ?: run_planned(op, warp, true, element, count);
    judge_cached_read(cache, op, warp, warp->mask, origin, 0, ADDRESS_WIDE);
    return op + 1;
}

static ALWAYS_INLINE const Op *load(const Op *op, Warp *warp, size_t element, size_t count, CachedLoader *loader) {
    if (UNLIKELY(warp->block->fault_counters.count) && FOR_ISA(run_with_bad_lanes)(op, warp, true)) return op + 1;
    uint64_t origin = FOR_ISA(find_origin)(op, warp, element * count, 0);
    if (origin == NOT_CACHED) return run_planned(op, warp, true, element, count);
    AccessCache *cache = cache_of(warp, op);
    prefetch_pattern(cache, cache->data + origin, element * count);
    return loader(op, warp, origin);
}

static ALWAYS_INLINE const Op *store(const Op *op, Warp *warp, size_t element, size_t count) {
    if (UNLIKELY(warp->block->fault_counters.count) && FOR_ISA(run_with_bad_lanes)(op, warp, false)) return op + 1;
    uint64_t origin = FOR_ISA(find_origin)(op, warp, element * count, 0);
    if (origin == NOT_CACHED) return run_planned(op, warp, false, element, count);
    store_pattern(cache_of(warp, op), op, warp, warp->mask, origin, ADDRESS_WIDE, element, count);
    return op + 1;
}

#define X(element, count) \
    static NOINLINE const Op *load_at_##element##_##count(const Op *op, Warp *warp, uint64_t origin) { \
        return load_at(op, warp, origin, element, count); \
    } \
    static const Op *load_##element##_##count(const Op *op, Warp *warp, UNUSED uint8_t *registers, \
                                              UNUSED LaneMask mask) { \
        return load(op, warp, element, count, load_at_##element##_##count); \
    } \
    static const Op *store_##element##_##count(const Op *op, Warp *warp, UNUSED uint8_t *registers, \
                                               UNUSED LaneMask mask) { \
        return store(op, warp, element, count); \
    }
X(4, 1)
OTHER_SIZES(X)
#undef X

#define X(size, count) [size][count] = {store_##size##_##count, load_##size##_##count},
Handler *const FOR_ISA(cached_handlers)[sizeof(uint64_t) + 1][MAX_ELEMENTS + 1][2] = {X(4, 1) OTHER_SIZES(X)};
#undef X

#define X(size, count) [size][count] = load_at_##size##_##count,
CachedLoader *const FOR_ISA(cached_loaders)[sizeof(uint64_t) + 1][MAX_ELEMENTS + 1] = {X(4, 1) OTHER_SIZES(X)};
#undef X
