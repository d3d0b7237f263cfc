// Where the lanes of an access lie within one object, and how to read them there.
#pragma once

#include "engine/simd/memory.h"
#include "engine/state/warp.h"

typedef struct AccessPlan {
    Region region;
    AccessShape shape; // consecutive, two runs, two points or scattered; only the last two may lack lanes
    uint64_t origin;   // in the region's data; a run starts here
    _Alignas(64) uint32_t offsets[WARP_SIZE]; // from the origin, unless it is a run; absent lanes repeat the first
} AccessPlan;

// Gives false unless every lane is in bounds and aligned. `operand` is the address.
bool FOR_ISA(make_any_plan)(AccessPlan *plan, const Op *op, Warp *warp, unsigned operand, uint32_t size, bool writes);

static ALWAYS_INLINE bool is_run_with_gaps(const AccessPlan *plan, uint32_t start, uint32_t size, LaneMask mask) {
    Chunk wrong = {0};
    FOR_EACH_CHUNK (i)
        wrong |= chunk_keep(((const Chunk *)plan->offsets)[i] ^ (chunk_lane_numbers(i) * size + start), mask, i);
    return !chunk_any(wrong);
}

// It fills the event in place: a copy would have to wait for the many small stores before it.
static ALWAYS_INLINE void describe_access(Access *restrict access, const AccessPlan *plan, const Op *op, Warp *warp,
                                          uint32_t size, AccessKind kind) {
    const Region *region = &plan->region;
    Traits traits = traits_of(op);
    LaneMask mask = warp->mask;
    *access = (Access){.allocation = region->allocation,
                       .owner = region->owner ? region->owner->races : NULL,
                       .data = region->data,
                       .origin = plan->origin,
                       .offsets = plan->offsets,
                       .mask = mask,
                       .used_bytes = traits.used_bytes,
                       .site = warp_site(warp, op),
                       .warp = warp->index,
                       .size = size,
                       .kind = kind,
                       .order = traits.order,
                       .scope = traits.scope,
                       .shape = plan->shape};
    if (plan->shape == SHAPE_TWO_RUNS || plan->shape == SHAPE_TWO_POINTS) {
        access_set_halves(access, plan->shape, plan->offsets[0], plan->offsets[HALF_WARP]);
    } else if (plan->shape == SHAPE_SCATTERED && mask != ALL_LANES) {
        int64_t start = (int64_t)plan->offsets[__builtin_ctz(mask)] - (int64_t)__builtin_ctz(mask) * size;
        if (is_run_with_gaps(plan, start, size, mask)) {
            access->shape = SHAPE_CONSECUTIVE;
            access->origin += start;
        }
    }
}

static ALWAYS_INLINE bool is_run_defined(const Definedness *shadow, uint64_t offset, size_t lanes, size_t size) {
    return size < WORD_BYTES && offset % WORD_BYTES ? definedness_test_range(shadow, offset, lanes * size)
                                                    : definedness_test(shadow, offset, lanes * size);
}

static ALWAYS_INLINE bool is_defined(const AccessPlan *plan, LaneMask mask, size_t size) {
    const Definedness *shadow = region_open_shadow(&plan->region);
    if (!shadow) return true;
    if (plan->shape == SHAPE_CONSECUTIVE) return is_run_defined(shadow, plan->origin, WARP_SIZE, size);
    uint64_t first = plan->origin + plan->offsets[0], second = plan->origin + plan->offsets[HALF_WARP];
    if (plan->shape == SHAPE_TWO_RUNS)
        return is_run_defined(shadow, first, HALF_WARP, size) && is_run_defined(shadow, second, HALF_WARP, size);
    if (plan->shape == SHAPE_TWO_POINTS)
        return definedness_test(shadow, first, size) && definedness_test(shadow, second, size);
    if (CHUNK_BYTES == 64 && size >= WORD_BYTES && size <= sizeof(uint32_t) * WORD_BYTES) {
        _Alignas(64) uint32_t places[WARP_SIZE], words[WARP_SIZE];
        FOR_EACH_LANE (lane) places[lane] = plan->offsets[lane] / WORD_BYTES;
        lanes_gather32(words, shadow->words + plan->origin / WORD_BYTES, places);
        uint32_t wanted = WORD_DEFINED * 0x01010101u >> (32 - 8 * size / WORD_BYTES) % 32;
        Chunk missing = {0};
        FOR_EACH_CHUNK (i) missing |= chunk_keep(~((Chunk *)words)[i] & wanted, mask, i);
        return !chunk_any(missing);
    }
    bool defined = true;
    FOR_EACH_BIT (lane, mask) defined &= definedness_test(shadow, plan->origin + plan->offsets[lane], size);
    return defined;
}

static ALWAYS_INLINE void prefetch(const AccessPlan *plan, size_t size) {
    const uint8_t *start = plan->region.data + plan->origin;
    if (!plan->region.allocation) return;
    if (plan->shape == SHAPE_CONSECUTIVE)
        prefetch_run(&(Stride){0}, start, size);
    else if (plan->shape == SHAPE_TWO_RUNS)
        for (size_t half = 0; half < WARP_SIZE; half += HALF_WARP) prefetch_half(start + plan->offsets[half], size);
}

static ALWAYS_INLINE void fetch(const AccessPlan *plan, size_t skipped, uint8_t *restrict bytes, size_t size) {
    const uint8_t *start = plan->region.data + plan->origin + skipped;
    if (plan->shape == SHAPE_CONSECUTIVE) {
        lanes_copy(bytes, start, WARP_SIZE * size);
    } else if (plan->shape == SHAPE_TWO_RUNS) {
        for (size_t half = 0; half < WARP_SIZE; half += HALF_WARP)
            lanes_copy(bytes + half * size, start + plan->offsets[half], HALF_WARP * size);
    } else if (plan->shape == SHAPE_TWO_POINTS && size == sizeof(uint32_t)) {
        FOR_EACH_CHUNK (i)
            ((Chunk *)bytes)[i] =
                (Chunk){0} + *(const uint32_t *)(start + plan->offsets[i < CHUNKS / 2 ? 0 : HALF_WARP]);
    } else if (size == sizeof(uint32_t)) {
        lanes_gather32((uint32_t *)bytes, start, plan->offsets);
    } else {
#pragma GCC unroll 4
        FOR_EACH_LANE (lane) memcpy(bytes + lane * size, start + plan->offsets[lane], size);
    }
}

// Gives each of a vector's words a row. Unless the lanes are in runs, that is quicker than sorting them out afterwards.
static ALWAYS_INLINE bool fetches_rows(const AccessPlan *plan, size_t size, size_t count) {
    return size == sizeof(uint32_t) && count > 1 &&
           (plan->shape == SHAPE_TWO_POINTS || (plan->shape == SHAPE_SCATTERED && CHUNK_BYTES == 64));
}

static ALWAYS_INLINE void fetch_elements(const AccessPlan *plan, uint8_t *restrict bytes, size_t size, size_t count) {
    if (!fetches_rows(plan, size, count)) {
        fetch(plan, 0, bytes, size * count);
        return;
    }
    for (size_t i = 0; i < count; i++) fetch(plan, i * size, bytes + i * ROW_BYTES, size);
}

static ALWAYS_INLINE void spread_element(const Op *op, void *row, const uint8_t *bytes, LaneMask mask, size_t size,
                                         size_t stride) {
    if (size >= 4 && stride == 1) {
        (size == 8 ? lanes_store64 : lanes_store32)(row, bytes, mask);
    } else if (size == 8) {
        uint64_t values[WARP_SIZE];
        FOR_EACH_LANE (lane) values[lane] = ((const uint64_t *)bytes)[lane * stride];
        lanes_store64(row, values, mask);
    } else {
        uint32_t values[WARP_SIZE], sign = size < 4 && traits_of(op).is_signed ? 1u << (size * 8 - 1) % 32 : 0;
        FOR_EACH_LANE (lane) {
            uint32_t value = size == 4   ? ((const uint32_t *)bytes)[lane * stride]
                             : size == 2 ? ((const uint16_t *)bytes)[lane * stride]
                                         : bytes[lane * stride];
            values[lane] = (value ^ sign) - sign;
        }
        lanes_store32(row, values, mask);
    }
}

// Gives false, with no register changed, if any of the bytes is not defined.
static ALWAYS_INLINE bool load_rows(const AccessPlan *plan, const Op *op, Warp *warp, size_t size, size_t count) {
    _Alignas(64) uint8_t bytes[WARP_SIZE * MAX_PAYLOAD_BYTES];
    LaneMask mask = warp->mask;
    uint8_t *registers = warp->registers;
    bool in_rows = fetches_rows(plan, size, count);
    prefetch(plan, size * count);
    // A writer marks bytes defined before it stores them, so the bytes are read first.
    fetch_elements(plan, bytes, size, count);
    __atomic_signal_fence(__ATOMIC_ACQUIRE);
    if (!is_defined(plan, mask, size * count)) return false;
    for (size_t i = 0; i < count; i++) {
        if (in_rows)
            lanes_store32(op_output(op, registers, i), bytes + i * ROW_BYTES, mask);
        else
            spread_element(op, op_output(op, registers, i), bytes + i * size, mask, size, count);
    }
    return true;
}
