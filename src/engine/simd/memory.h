// What the files of vector loads and stores share.
#pragma once

#include "engine/instructions/memory.h"
#include "engine/simd/lanes.h"

#define ADDRESS_MODES(X) X(wide, ADDRESS_WIDE) X(shared, ADDRESS_SHARED) X(indexed, ADDRESS_INDEXED)

// X(element bytes, elements), for all but single words
#define OTHER_SIZES(X) X(1, 1) X(1, 2) X(1, 4) X(2, 1) X(2, 2) X(2, 4) X(4, 2) X(4, 4) X(8, 1) X(8, 2)

// The handlers of memory.c, which need no cache: stores, and then loads. Those for words are by address mode.
extern Handler *const FOR_ISA(planned_word_handlers)[][2];
extern Handler *const FOR_ISA(planned_handlers)[sizeof(uint64_t) + 1][MAX_ELEMENTS + 1][2];

// NULL if there is none for that size.
static ALWAYS_INLINE Handler *planned_handler(bool loads, AddressMode mode, size_t size, size_t count) {
    return size == sizeof(uint32_t) && count == 1 ? FOR_ISA(planned_word_handlers)[mode][loads]
                                                  : FOR_ISA(planned_handlers)[size][count][loads];
}

// Lays a store's values out as they go to memory, one lane after another.
static ALWAYS_INLINE void interleave(uint8_t *restrict bytes, const Op *op, uint8_t *registers, size_t size,
                                     size_t count) {
    const void *rows[4];
    for (size_t i = 0; i < count; i++) rows[i] = op_input(op, registers, 1 + i);
    FOR_EACH_LANE (lane) {
        for (size_t i = 0; i < count; i++) {
            size_t at = lane * count + i;
            if (size == 8) ((uint64_t *)bytes)[at] = ((const uint64_t *)rows[i])[lane];
            if (size == 4) ((uint32_t *)bytes)[at] = ((const uint32_t *)rows[i])[lane];
            if (size == 2) ((uint16_t *)bytes)[at] = ((const uint32_t *)rows[i])[lane];
            if (size == 1) bytes[at] = ((const uint32_t *)rows[i])[lane];
        }
    }
}

// Classifies a row of offsets, in which consecutive lanes would be `step` apart. It gives SHAPE_TWO_RUNS,
// SHAPE_TWO_POINTS or SHAPE_SCATTERED; access_set_halves tells the special cases of the first two.
static ALWAYS_INLINE AccessShape classify_lanes(const Chunk *row, uint32_t step) {
    Chunk off_points = {0}, off_runs = {0};
    FOR_EACH_CHUNK (i) {
        Chunk distances = row[i] - row[i < CHUNKS / 2 ? 0 : CHUNKS / 2][0];
        off_points |= distances;
        off_runs |= distances ^ chunk_lane_numbers(i % (CHUNKS / 2)) * step;
    }
    if (!chunk_any(off_runs)) return SHAPE_TWO_RUNS;
    return chunk_any(off_points) ? SHAPE_SCATTERED : SHAPE_TWO_POINTS;
}

// Gives an access one of the two shapes of halves, at these offsets from its origin, or the simpler one that they make.
static ALWAYS_INLINE void access_set_halves(Access *access, AccessShape shape, uint32_t first, uint32_t second) {
    bool are_runs = shape == SHAPE_TWO_RUNS, are_one = second == first + (are_runs ? HALF_WARP * access->size : 0);
    access->shape = !are_one ? shape : are_runs ? SHAPE_CONSECUTIVE : SHAPE_UNIFORM;
    access->origin += are_one ? first : 0;
    // As one store, since the journal loads both at once.
    typedef uint32_t Pair __attribute__((vector_size(sizeof access->halves), may_alias));
    *(Pair *)access->halves = (Pair){first, second};
}

typedef enum Silence { SILENT_NOWHERE, SILENT_PERHAPS, SILENT_EVERYWHERE } Silence;

// Compares a store of two runs, each of these many bytes, with what is there.
static ALWAYS_INLINE Silence compare_runs(const uint8_t *first, const uint8_t *second, const uint8_t *values,
                                          size_t bytes) {
    Chunk any = {0}, all = ~any;
#pragma GCC unroll 8
    for (size_t i = 0; i < bytes / CHUNK_BYTES; i++) {
        Chunk low = (Chunk)(((const LooseChunk *)first)[i] == ((const LooseChunk *)values)[i]);
        Chunk high = (Chunk)(((const LooseChunk *)second)[i] == ((const LooseChunk *)(values + bytes))[i]);
        any |= low | high;
        all &= low & high;
    }
    return !chunk_any(any) ? SILENT_NOWHERE : chunk_any(~all) ? SILENT_PERHAPS : SILENT_EVERYWHERE;
}

static ALWAYS_INLINE void access_set_values(Access *access, const uint8_t *values, Silence silence) {
    access->values = values;
    access->overwrites = silence != SILENT_NOWHERE;
    access->compares = silence == SILENT_EVERYWHERE;
}

// One warp at a time gives the processor too little to look ahead in, so we fetch what later warps and blocks will
// want; or in a loop that strides over the grid, what this warp will.
static ALWAYS_INLINE void prefetch_run(Stride *recent, const uint8_t *start, size_t size) {
    enum { WARPS_AHEAD = 16, STRIDES_AHEAD = 6 };
    int32_t step = (int32_t)((uintptr_t)start - recent->place);
    int64_t ahead = size * WARP_SIZE * WARPS_AHEAD;
    if (step > ahead && (uint32_t)step == recent->step) ahead = (int64_t)step * STRIDES_AHEAD;
    recent->place = (uintptr_t)start;
    recent->step = step;
    for (size_t at = 0; at < WARP_SIZE * size; at += CACHE_LINE) __builtin_prefetch(start + ahead + at);
}

static ALWAYS_INLINE void prefetch_half(const uint8_t *start, size_t size) {
    enum { BLOCKS_AHEAD = 3 };
    __builtin_prefetch(start + size * HALF_WARP * BLOCKS_AHEAD);
}
