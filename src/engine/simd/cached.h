// Loads and stores that do as their AccessCache says: the same object, and the same pattern of lanes.
#pragma once

#include "engine/simd/memory.h"
#include "engine/simd/moves.h"
#include "engine/state/warp.h"

// In place of an origin.
#define NOT_CACHED UINT64_MAX

static ALWAYS_INLINE AccessCache *cache_of(const Warp *warp, const Op *op) {
    return &warp->block->caches[op->operands[ACCESS_NUMBER_OPERAND] & warp->block->cache_mask];
}

static ALWAYS_INLINE bool matches_wide(const LanePattern *pattern, const Doubles *row, uint64_t base, LaneMask mask) {
    Doubles wrong = {0};
#pragma GCC unroll 16
    for (size_t i = 0; i < 2 * (size_t)CHUNKS; i++) {
        Doubles apart = (row[i] - base) ^ doubles_of_words(pattern->offsets + i * CHUNK_LANES / 2);
        wrong |= mask == ALL_LANES ? apart : doubles_keep(apart, mask, i);
    }
    return !chunk_any((Chunk)wrong);
}

// Whether the running lanes make the pattern. If so, *base is what the row would have for its offset 0.
static ALWAYS_INLINE bool matches(const LanePattern *pattern, const uint32_t *row, LaneMask mask, AddressMode mode,
                                  unsigned shift, uint64_t *base) {
    unsigned lane = __builtin_ctz(mask);
    if (mode == ADDRESS_WIDE) {
        *base = ((const uint64_t *)row)[lane] - pattern->offsets[lane];
        return LIKELY(mask == ALL_LANES) ? matches_wide(pattern, (const Doubles *)row, *base, ALL_LANES)
                                         : matches_wide(pattern, (const Doubles *)row, *base, mask);
    }
    uint32_t narrow = *base = (uint32_t)(row[lane] - (pattern->offsets[lane] >> shift));
    Chunk wrong = {0};
    FOR_EACH_CHUNK (i) {
        Chunk apart = (((const Chunk *)row)[i] - narrow) ^ ((const Chunk *)pattern->offsets)[i] >> shift;
        wrong |= __builtin_constant_p(mask) ? apart : chunk_keep(apart, mask, i);
    }
    return !chunk_any(wrong);
}

static ALWAYS_INLINE unsigned index_shift(const Op *op, AddressMode mode) {
    return mode == ADDRESS_INDEXED ? traits_of(op).shift : 0;
}

// Gives the origin in the cache's `data` of an access that is as the cache says, and in bounds even `spread` further
// on.
static ALWAYS_INLINE uint64_t cached_origin(const AccessCache *cache, const Op *op, const Warp *warp, LaneMask mask,
                                            unsigned operand, AddressMode mode, size_t size, uint64_t spread) {
    const LanePattern *pattern = cache->series.pattern;
    uint64_t base;
    if (UNLIKELY(cache->op != op || warp->op_is_tainted || mask & ~pattern->lanes) ||
        UNLIKELY(!matches(pattern, op_input(op, warp->registers, operand), mask, mode, index_shift(op, mode), &base)))
        return NOT_CACHED;
    uint64_t bytes = mode == ADDRESS_WIDE ? base - cache->lowest
                                          : (uint64_t)(uint32_t)(base - cache->lowest) << index_shift(op, mode);
    const Allocation *allocation = mode == ADDRESS_SHARED ? NULL : cache->series.allocation;
    if (UNLIKELY(bytes > cache->range || spread > cache->range - bytes || bytes & (size - 1) ||
                 (allocation && allocation->freed)))
        return NOT_CACHED;
    return cache->origin + bytes;
}

// The same for any way of addressing. At a miss it may fill the cache, which can move them all.
uint64_t FOR_ISA(find_origin)(const Op *op, Warp *warp, size_t size, uint64_t spread);

// Stores and then loads, by an element's bytes and the count of elements; and the loads once they have an origin.
typedef const Op *CachedLoader(const Op *op, Warp *warp, uint64_t origin);
extern Handler *const FOR_ISA(cached_handlers)[sizeof(uint64_t) + 1][MAX_ELEMENTS + 1][2];
extern CachedLoader *const FOR_ISA(cached_loaders)[sizeof(uint64_t) + 1][MAX_ELEMENTS + 1];

// Its shadow, unless all of the object is known to be defined.
static ALWAYS_INLINE Definedness *open_shadow(const AccessCache *cache, const Block *block, AddressMode mode) {
    Definedness *shadow = cache->shadow;
    if (!shadow) return NULL;
    return (mode != ADDRESS_SHARED && cache->series.allocation ? shadow->whole
                                                               : shared_variable_is_defined(block, cache->index))
               ? NULL
               : shadow;
}

bool FOR_ISA(lanes_are_defined)(const Definedness *shadow, uint64_t origin, const LanePattern *pattern, LaneMask mask);
// `is_private` memory has no other worker at it.
void FOR_ISA(define_lanes)(Definedness *shadow, uint64_t origin, const LanePattern *pattern, LaneMask mask,
                           bool is_private);

static ALWAYS_INLINE bool are_defined(const Definedness *shadow, uint64_t origin, const LanePattern *pattern,
                                      LaneMask mask, size_t size) {
    if (!definedness_test(shadow, origin + pattern->offsets[__builtin_ctz(mask)], size)) return false;
    if (pattern->shape == SHAPE_UNIFORM) return true;
    if (size >= WORD_BYTES && pattern_has_runs(pattern) &&
        definedness_test(shadow, origin + pattern->offsets[0], HALF_WARP * size) &&
        definedness_test(shadow, origin + pattern->offsets[HALF_WARP], HALF_WARP * size))
        return true;
    return FOR_ISA(lanes_are_defined)(shadow, origin, pattern, mask);
}

// Blocks go through memory at an even pace, so the way from some accesses ago leads as far on again.
static ALWAYS_INLINE void prefetch_pattern(AccessCache *cache, const uint8_t *start, size_t size) {
    const LanePattern *pattern = cache->series.pattern;
    if (!cache->series.allocation || pattern->shape == SHAPE_UNIFORM) return;
    if (!cache->lookahead) {
        prefetch_run(&cache->stride, start, size);
        return;
    }
    unsigned turn = cache->turn++;
    int32_t way = (int32_t)((uintptr_t)start - cache->places[(turn - cache->lookahead) % PAST_PLACES]);
    cache->places[turn % PAST_PLACES] = (uintptr_t)start;
    if (pattern_has_runs(pattern)) {
        for (size_t half = 0; half < WARP_SIZE; half += HALF_WARP)
            for (size_t at = 0; at < HALF_WARP * size + CACHE_LINE; at += CACHE_LINE)
                __builtin_prefetch(start + way + pattern->offsets[half] + min_u64(at, HALF_WARP * size - 1));
    } else if (way) {
        for (const GranuleSpan *span = pattern->spans, *end = span + pattern->span_count; span < end; span++)
            __builtin_prefetch(start + way + (span->first << granule_log_of(size)));
    }
}

// Gives false, with no register changed, if any of the bytes is not defined.
static ALWAYS_INLINE bool load_pattern(const Op *op, uint8_t *registers, LaneMask mask, const uint8_t *data,
                                       uint64_t origin, const LanePattern *pattern, const Definedness *shadow,
                                       size_t element, size_t count) {
    Rows rows;
    // A writer marks bytes defined before it stores them, so the bytes are read first.
    fetch_rows(&rows, data + origin, pattern, element, count);
    __atomic_signal_fence(__ATOMIC_ACQUIRE);
    if (shadow && !are_defined(shadow, origin, pattern, mask, element * count)) return false;
#pragma GCC unroll 4
    for (size_t row = 0; row < count; row++) {
        if (element < sizeof(uint32_t)) {
            uint32_t top = 1u << (element * 8 - 1) % 32, sign = traits_of(op).is_signed ? top : 0;
            FOR_EACH_CHUNK (i) rows.chunks[row][i] = ((rows.chunks[row][i] & (2 * top - 1)) ^ sign) - sign;
        }
        if (element == sizeof(uint64_t))
            lanes_store64(op_output(op, registers, row), rows.doubles[row], mask);
        else
            lanes_store32(op_output(op, registers, row), rows.words[row], mask);
    }
    return true;
}

// Kernels cannot write constant memory, so one block's reads of it stand for all.
static ALWAYS_INLINE void judge_cached_read(AccessCache *cache, const Op *op, Warp *warp, LaneMask mask,
                                            uint64_t origin, unsigned repeat_count, AddressMode mode) {
    if (!cache->is_judged || (mode != ADDRESS_SHARED && UNLIKELY(cache->is_constant) && warp->block->index)) return;
    cache->series.site = warp_site(warp, op);
    cache->series.repeat_count = repeat_count;
    if (mode == ADDRESS_SHARED || !cache->series.allocation)
        race_series_read_shared(warp->block->races, &cache->series, origin, mask, warp->index);
    else
        race_series_read_global(warp->block->races, &cache->series, origin, mask, warp->index);
}
