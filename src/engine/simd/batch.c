// Runs the loads that decode/batches.c has brought together. If the first and the last lie within one object, so do
// all.
#include "engine/simd/cached.h"

static ALWAYS_INLINE size_t load_each(const uint8_t *data, uint64_t origin, const Op *op, uint8_t *registers,
                                      LaneMask mask, const LanePattern *pattern, const Definedness *shadow,
                                      size_t element, size_t count) {
    size_t done = 0, loads = op->info->batch;
    for (origin -= op->detail; done < loads; done++)
        if (!load_pattern(op + done, registers, mask, data, origin + op[done].detail, pattern, shadow, element, count))
            break;
    return done;
}

// The usual cases have loops with no tests. For them a copy of the pattern has just what its shape needs.
static ALWAYS_INLINE size_t load_all(const AccessCache *cache, uint64_t origin, const Op *op, const Warp *warp,
                                     size_t element, size_t count) {
    const LanePattern *pattern = cache->series.pattern;
    const Definedness *shadow = open_shadow(cache, warp->block, ADDRESS_WIDE);
    if (shadow || warp->mask != ALL_LANES || pattern->shape == SHAPE_SCATTERED || element * count > sizeof(uint32_t))
        return load_each(cache->data, origin, op, warp->registers, warp->mask, pattern, shadow, element, count);
    LanePattern halves;
    halves.offsets[0] = pattern->offsets[0];
    halves.offsets[HALF_WARP] = pattern->offsets[HALF_WARP];
    halves.shape = SHAPE_TWO_RUNS;
    if (pattern_has_runs(pattern))
        return load_each(cache->data, origin, op, warp->registers, ALL_LANES, &halves, NULL, element, count);
    halves.shape = SHAPE_TWO_POINTS;
    return load_each(cache->data, origin, op, warp->registers, ALL_LANES, &halves, NULL, element, count);
}

static ALWAYS_INLINE const Op *run_batch(const Op *op, Warp *warp, size_t element, size_t count) {
    // The sites of its repeats are those of the kernel's own body.
    uint64_t origin = warp->frame->site ? NOT_CACHED
                                        : FOR_ISA(find_origin)(op, warp, element * count,
                                                               op[op->info->batch - 1].detail - op->detail);
    AccessCache *cache = cache_of(warp, op);
    size_t done = origin == NOT_CACHED ? 0 : load_all(cache, origin, op, warp, element, count);
    if (!done) return op->info->run(op, warp, warp->registers, warp->mask);
    prefetch_pattern(cache, cache->data + origin, element * count);
    judge_cached_read(cache, op, warp, warp->mask, origin, done - 1, ADDRESS_WIDE);
    warp->fused_ops += done - 1;
    return op + done;
}

// X(element bytes, elements)
#define SHAPES(X) X(1, 1) X(2, 1) X(4, 1) X(4, 2) X(4, 4) X(8, 1) X(8, 2)
#define X(size, count) \
    static const Op *batch_##size##_##count(const Op *op, Warp *warp, UNUSED uint8_t *registers, \
                                            UNUSED LaneMask mask) { \
        return run_batch(op, warp, size, count); \
    }
SHAPES(X)
#undef X

Handler *FOR_ISA(batch_handler)(size_t size, size_t count) {
#define X(size, count) [size][count] = batch_##size##_##count,
    static Handler *const handlers[sizeof(uint64_t) + 1][MAX_ELEMENTS + 1] = {SHAPES(X)};
#undef X
    return handlers[size][count];
}
