// A store that does as its AccessCache says.
#pragma once

#include "engine/simd/cached.h"
#include "engine/state/hooks.h"

// One call for many pages costs less than a fault for each. So the store that begins a stretch of new memory asks for
// all of it, as far as the stores before it have earned that.
enum { STRETCH = 64 << 10 };

void FOR_ISA(populate_stretch)(AccessCache *cache, uint64_t origin);
// For a store that race_series_clear has not cleared.
void FOR_ISA(judge_cached_store)(AccessCache *cache, const Warp *warp, uint64_t origin, const uint8_t *values,
                                 LaneMask silent);

static ALWAYS_INLINE LaneMask unchanged_lanes(const Op *op, uint8_t *registers, const uint8_t *start,
                                              const LanePattern *pattern, size_t element, size_t count) {
    Rows rows;
    fetch_rows(&rows, start, pattern, element, count);
    LaneMask lanes = ALL_LANES;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) lanes &= rows_equal(&rows, i, op_input(op, registers, 1 + i), element);
    return lanes;
}

static ALWAYS_INLINE void define(AccessCache *cache, uint64_t origin, LaneMask mask, size_t size, AddressMode mode) {
    const LanePattern *pattern = cache->series.pattern;
    uint64_t second = origin + pattern->offsets[HALF_WARP];
    uint64_t reach = pattern_has_runs(pattern) ? HALF_WARP * size : pattern->reach;
    if (mode != ADDRESS_SHARED && cache->series.allocation) {
        cache->fresh_bytes += __builtin_popcount(mask) * size;
        if (UNLIKELY(origin % STRETCH < reach || second % STRETCH < reach) && reach <= HOST_PAGE)
            FOR_ISA(populate_stretch)(cache, origin % STRETCH < reach ? origin : second);
    }
    if (size >= WORD_BYTES && mask == ALL_LANES && pattern_has_runs(pattern)) {
        definedness_set(cache->shadow, origin + pattern->offsets[0], HALF_WARP * size);
        definedness_set(cache->shadow, second, HALF_WARP * size);
    } else {
        FOR_ISA(define_lanes)(cache->shadow, origin, pattern, mask, !cache->series.allocation);
    }
}

static inline void show_pattern(const AccessSeries *series, uint64_t origin, LaneMask mask) {
    const LanePattern *pattern = series->pattern;
    if (pattern->reach <= HOST_PAGE)
        debugger_hooks->overwrite(series->allocation, origin, pattern->reach);
    else
        debugger_hooks->overwrite_lanes(series->allocation, origin, pattern->offsets, mask, pattern->size);
}

// `mode` may be ADDRESS_WIDE for any.
static ALWAYS_INLINE void store_pattern(AccessCache *cache, const Op *op, Warp *warp, LaneMask mask, uint64_t origin,
                                        AddressMode mode, size_t element, size_t count) {
    const LanePattern *pattern = cache->series.pattern;
    Block *block = warp->block;
    LaneMask silent = 0;
    uint8_t *start = cache->data + origin;
    size_t size = element * count;
    bool is_global = mode != ADDRESS_SHARED && cache->series.allocation;
    if (is_global) prefetch_pattern(cache, start, size);
    if (is_global && UNLIKELY(debugger_hooks)) show_pattern(&cache->series, origin, mask);

    Definedness *shadow = open_shadow(cache, block, mode);
    bool overwrites = !shadow || are_defined(shadow, origin, pattern, mask, size);
    if ((overwrites && cache->is_judged) || (UNLIKELY(block->cluster->watching) && !cache->local.op)) {
        LaneMask unchanged = unchanged_lanes(op, warp->registers, start, pattern, element, count) & mask;
        block->cluster->watching &= unchanged == mask;
        silent = overwrites ? unchanged : 0;
    }
    if (!overwrites) define(cache, origin, mask, size, mode);
    __atomic_signal_fence(__ATOMIC_RELEASE);

    _Alignas(64) uint8_t bytes[(size_t)WARP_SIZE * MAX_ROWS * sizeof(uint32_t)];
    bool is_row = count == 1 && element >= sizeof(uint32_t);
    if (!is_row) interleave(bytes, op, warp->registers, element, count);
    const uint8_t *values = is_row ? op_input(op, warp->registers, 1) : bytes;
    cache->series.site = warp_site(warp, op);
    if (cache->is_judged && UNLIKELY(!(is_global ? race_series_clear_global : race_series_clear_shared)(
                                block->races, &cache->series, origin, mask, warp->index, silent))) {
        FOR_ISA(judge_cached_store)(cache, warp, origin, values, silent);
        return;
    }
    if (!is_global || silent != mask) put_lanes(start, pattern, values, mask, size, !is_global);
    if (is_global && cache->is_judged)
        race_series_written(block->races, &cache->series, origin, mask, warp->index, silent);
}
