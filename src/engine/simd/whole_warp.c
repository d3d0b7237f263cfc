// The commonest loads and stores of all: by a whole warp, of a common size, and just as their caches say. Each way of
// addressing has handlers of its own, which leave all else to those of cached.c.
#include "engine/simd/cached_store.h"

static ALWAYS_INLINE const Op *load(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask, AddressMode mode,
                                    size_t element, size_t count) {
    AccessCache *cache = cache_of(warp, op);
    size_t size = element * count;
    uint64_t origin = mask == ALL_LANES ? cached_origin(cache, op, warp, ALL_LANES, count, mode, size, 0) : NOT_CACHED;
    if (UNLIKELY(origin == NOT_CACHED))
        return FOR_ISA(cached_handlers)[element][count][true](op, warp, registers, mask);
    const Definedness *shadow = open_shadow(cache, warp->block, mode);
    if (mode != ADDRESS_SHARED) prefetch_pattern(cache, cache->data + origin, size);
    if (UNLIKELY(shadow)) return FOR_ISA(cached_loaders)[element][count](op, warp, origin);
    load_pattern(op, registers, ALL_LANES, cache->data, origin, cache->series.pattern, NULL, element, count);
    judge_cached_read(cache, op, warp, ALL_LANES, origin, 0, mode);
    return op + 1;
}

static ALWAYS_INLINE const Op *store(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask, AddressMode mode,
                                     size_t element, size_t count) {
    AccessCache *cache = cache_of(warp, op);
    uint64_t origin =
        mask == ALL_LANES ? cached_origin(cache, op, warp, ALL_LANES, 0, mode, element * count, 0) : NOT_CACHED;
    if (UNLIKELY(origin == NOT_CACHED))
        return FOR_ISA(cached_handlers)[element][count][false](op, warp, registers, mask);
    store_pattern(cache, op, warp, ALL_LANES, origin, mode, element, count);
    return op + 1;
}

#define HANDLERS(name, mode, element, count) \
    static const Op *load_##name##_##element##_##count(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) { \
        return load(op, warp, registers, mask, mode, element, count); \
    } \
    static const Op *store_##name##_##element##_##count(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) { \
        return store(op, warp, registers, mask, mode, element, count); \
    }
#define ROW(name, mode, element, count) \
    [mode][element][count] = {store_##name##_##element##_##count, load_##name##_##element##_##count},
#define COMMON_SIZES(X, name, mode) \
    X(name, mode, 1, 1) X(name, mode, 2, 1) X(name, mode, 4, 1) X(name, mode, 8, 1) X(name, mode, 4, 4)

#define X(name, mode) COMMON_SIZES(HANDLERS, name, mode)
ADDRESS_MODES(X)
#undef X

Handler *FOR_ISA(memory_handler)(bool loads, Traits traits, size_t size, size_t count) {
#define X(name, mode) COMMON_SIZES(ROW, name, mode)
    static Handler *const handlers[][sizeof(uint64_t) + 1][MAX_ELEMENTS + 1][2] = {ADDRESS_MODES(X)};
#undef X
    Handler *handler = traits.order != ORDER_WEAK || traits.used_bytes
                           ? planned_handler(loads, traits.mode, size, count)
                           : handlers[traits.mode][size][count][loads] ?: FOR_ISA(cached_handlers)[size][count][loads];
    return handler ? handler : loads ? run_any_load : run_any_store;
}
