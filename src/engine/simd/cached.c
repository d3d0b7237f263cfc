// The handlers of plain loads and stores. What their caches cannot place goes to those of memory.c, before anything has
// been changed.
#include "engine/simd/cached.h"

#include "base/pages.h"

static ALWAYS_INLINE const Op *load(const Op *op, Warp *warp, uint64_t origin, size_t element, size_t count) {
    AccessCache *cache = cache_of(warp, op);
    if (origin != NOT_CACHED) prefetch_pattern(cache, cache->data + origin, element * count);
    if (UNLIKELY(origin == NOT_CACHED || !load_pattern(op, warp, cache->data, origin, cache->series.pattern,
                                                       open_shadow(cache, warp->block), element, count)))
        return planned_handler(true, traits_of(op).mode, element, count)(op, warp, warp->registers, warp->mask);
    judge_cached_read(cache, op, warp, origin, 0);
    return op + 1;
}

static ALWAYS_INLINE LaneMask unchanged_lanes(const Op *op, const Warp *warp, const uint8_t *start,
                                              const LanePattern *pattern, size_t element, size_t count) {
    Rows rows;
    fetch_rows(&rows, start, pattern, element, count);
    LaneMask lanes = warp->mask;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) lanes &= rows_equal(&rows, i, op_input(op, warp->registers, 1 + i), element);
    return lanes;
}

static NOINLINE void judge_and_store(AccessCache *cache, const Warp *warp, uint64_t origin, const uint8_t *values,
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

// One call for many pages costs less than a fault for each. So the store that begins a stretch of new memory asks for
// all of it, as far as the stores before it have earned that.
enum { STRETCH = 64 << 10 };

static NOINLINE void populate(AccessCache *cache, uint64_t origin) {
    const Allocation *allocation = cache->series.allocation;
    origin -= origin % STRETCH;
    if (!allocation || allocation->kind != ALLOCATION_DEVICE || origin + STRETCH > allocation->size) return;
    cache->fresh_bytes -= STRETCH / 2;
    pages_populate(cache->data + origin, STRETCH);
    pages_populate(cache->shadow->words + origin / WORD_BYTES, STRETCH / WORD_BYTES);
}

static ALWAYS_INLINE void define(AccessCache *cache, uint64_t origin, LaneMask mask, size_t size) {
    const LanePattern *pattern = cache->series.pattern;
    Definedness *shadow = cache->shadow;
    uint64_t second = origin + pattern->offsets[HALF_WARP],
             reach = pattern_has_runs(pattern) ? HALF_WARP * size : pattern->reach;
    cache->fresh_bytes += __builtin_popcount(mask) * size;
    if (UNLIKELY(origin % STRETCH < reach || second % STRETCH < reach) && cache->fresh_bytes >= STRETCH / 2 &&
        reach <= HOST_PAGE)
        populate(cache, origin % STRETCH < reach ? origin : second);
    if (size >= WORD_BYTES && mask == ALL_LANES && pattern_has_runs(pattern)) {
        definedness_set(shadow, origin + pattern->offsets[0], HALF_WARP * size);
        definedness_set(shadow, origin + pattern->offsets[HALF_WARP], HALF_WARP * size);
    } else {
        FOR_ISA(define_lanes)(shadow, origin, pattern, mask);
    }
}

static ALWAYS_INLINE const Op *store(const Op *op, Warp *warp, uint64_t origin, size_t element, size_t count) {
    if (UNLIKELY(origin == NOT_CACHED))
        return planned_handler(false, traits_of(op).mode, element, count)(op, warp, warp->registers, warp->mask);
    AccessCache *cache = cache_of(warp, op);
    const LanePattern *pattern = cache->series.pattern;
    Block *block = warp->block;
    LaneMask mask = warp->mask, silent = 0;
    uint8_t *start = cache->data + origin;
    size_t size = element * count;
    prefetch_pattern(cache, start, size);

    Definedness *shadow = open_shadow(cache, block);
    bool overwrites = !shadow || are_defined(shadow, origin, pattern, mask, size);
    if ((overwrites && cache->is_judged) || UNLIKELY(block->cluster->watching)) {
        LaneMask unchanged = unchanged_lanes(op, warp, start, pattern, element, count);
        if (unchanged != mask) block->cluster->watching = false;
        silent = overwrites ? unchanged : 0;
    }
    if (!overwrites) define(cache, origin, mask, size);
    __atomic_signal_fence(__ATOMIC_RELEASE);

    _Alignas(64) uint8_t bytes[WARP_SIZE * MAX_ROWS * sizeof(uint32_t)];
    bool is_row = count == 1 && element >= sizeof(uint32_t);
    if (!is_row) interleave(bytes, op, warp->registers, element, count);
    const uint8_t *values = is_row ? op_input(op, warp->registers, 1) : bytes;
    cache->series.site = warp_site(warp, op);
    if (cache->is_judged &&
        UNLIKELY(!race_series_clear(block->races, &cache->series, origin, mask, warp->index, silent))) {
        judge_and_store(cache, warp, origin, values, silent);
        return op + 1;
    }
    if (silent != mask) put_lanes(start, pattern, values, mask, size, !cache->series.allocation);
    if (cache->is_judged && cache->series.allocation)
        race_series_written(block->races, &cache->series, origin, mask, warp->index, silent);
    return op + 1;
}

#define HANDLER(name, action, origin, element, count) \
    static const Op *name(const Op *op, Warp *warp, UNUSED uint8_t *registers, UNUSED LaneMask mask) { \
        return action(op, warp, origin, element, count); \
    }

// Single words are most of all accesses, so each way of addressing them has handlers of its own.
static ALWAYS_INLINE uint64_t word_origin(const Op *op, Warp *warp, unsigned operand, AddressMode mode) {
    uint64_t origin = cached_origin(cache_of(warp, op), op, warp, operand, mode, sizeof(uint32_t), 0);
    return LIKELY(origin != NOT_CACHED) ? origin : FOR_ISA(fill_cache)(op, warp, sizeof(uint32_t), 0);
}
#define X(name, mode) \
    HANDLER(load_##name, load, word_origin(op, warp, 1, mode), 4, 1) \
    HANDLER(store_##name, store, word_origin(op, warp, 0, mode), 4, 1)
ADDRESS_MODES(X)
#undef X

#define X(element, count) \
    HANDLER(load_##element##_##count, load, FOR_ISA(find_origin)(op, warp, (size_t)(element) * (count), 0), element, \
            count) \
    HANDLER(store_##element##_##count, store, FOR_ISA(find_origin)(op, warp, (size_t)(element) * (count), 0), element, \
            count)
OTHER_SIZES(X)
#undef X

Handler *FOR_ISA(memory_handler)(bool loads, Traits traits, size_t size, size_t count) {
#define X(name, mode) [mode] = {store_##name, load_##name},
    static Handler *const words[][2] = {ADDRESS_MODES(X)};
#undef X
#define X(size, count) [size][count] = {store_##size##_##count, load_##size##_##count},
    static Handler *const others[sizeof(uint64_t) + 1][MAX_ELEMENTS + 1][2] = {OTHER_SIZES(X)};
#undef X
    Handler *handler = traits.order != ORDER_WEAK || traits.used_bytes
                           ? planned_handler(loads, traits.mode, size, count)
                       : size == sizeof(uint32_t) && count == 1 ? words[traits.mode][loads]
                                                                : others[size][count][loads];
    return handler ? handler : loads ? run_any_load : run_any_store;
}
