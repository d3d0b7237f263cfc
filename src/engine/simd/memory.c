// Loads and stores whose lanes all lie well within one object.
// Whatever is out of the ordinary goes to run_any_load or run_any_store before anything has been changed.
#include "engine/memory/pool.h"
#include "engine/simd/plan.h"
#include "engine/state/hooks.h"

// Each lane's distance from the first, in bytes. Gives false if one is too far to tell in 32 bits.
static ALWAYS_INLINE bool measure(Chunk *distances, const void *row, AddressMode mode, unsigned shift, LaneMask mask) {
    _Alignas(64) uint32_t lows[WARP_SIZE], highs[WARP_SIZE];
    unsigned first = __builtin_ctz(mask);
    uint32_t low = ((const uint32_t *)row)[mode == ADDRESS_WIDE ? 2 * first : first];
    if (mode == ADDRESS_WIDE) lanes_split(lows, highs, row);
    Chunk wrong = {0};
    FOR_EACH_CHUNK (i) {
        Chunk values = ((const Chunk *)(mode == ADDRESS_WIDE ? lows : row))[i], distance = values - low, far = {0};
        if (mode == ADDRESS_WIDE) far = ((const Chunk *)highs)[i] ^ ((const uint32_t *)row)[2 * first + 1];
        if (mode == ADDRESS_INDEXED) far = (values ^ low) >> 31 | (distance + (1u << (30 - shift))) >> (31 - shift);
        wrong |= chunk_keep(far, mask, i);
        if (mode == ADDRESS_INDEXED) distance <<= shift;
        distances[i] = chunk_keep(distance, mask, i);
    }
    return !chunk_any(wrong);
}

// Fills in the offsets, and tells whether every lane is in bounds and aligned.
static ALWAYS_INLINE bool scatter(AccessPlan *plan, const Chunk *distances, uint32_t first, uint32_t limit,
                                  uint32_t size) {
    uint32_t stride = plan->region.lane_stride;
    Chunk wrong = {0};
    FOR_EACH_CHUNK (i) {
        Chunk offsets = distances[i] + first;
        wrong |= ((offsets | (limit - offsets)) >> 31) | (distances[i] & (size - 1));
        if (stride) offsets += chunk_lane_numbers(i) * stride;
        ((Chunk *)plan->offsets)[i] = offsets;
    }
    return !chunk_any(wrong);
}

static ALWAYS_INLINE bool make_plan(AccessPlan *plan, const Op *op, Warp *warp, unsigned operand, AddressMode mode,
                                    uint32_t size, bool writes) {
    LaneMask mask = warp->mask;
    if (UNLIKELY(warp->op_is_tainted) && taint_in_inputs(warp, op, mask)) return false;
    const void *row = op_input(op, warp->registers, operand);
    uint64_t address = lane_address(op, warp->registers, row, mode, __builtin_ctz(mask));
    Region *region = &plan->region;
    if (!(mode == ADDRESS_SHARED ? region_in_shared(warp, address, region)
                                 : region_find(warp, address, writes, region)))
        return false;
    if (mode != ADDRESS_SHARED && !region->allocation && UNLIKELY(traits_of(op).is_global)) return false;
    if (mode != ADDRESS_SHARED && region->allocation && UNLIKELY(region->allocation->has_pool) &&
        pool_meant_pointer(warp, op, region))
        return false;
    uint64_t offset = mode == ADDRESS_SHARED ? (uint32_t)(address - region->address) : address - region->address;
    Chunk distances[CHUNKS];
    if (region->size < size || offset > region->size - size || address & (size - 1) ||
        !measure(distances, row, mode, traits_of(op).shift, mask))
        return false;
    plan->shape = region->lane_stride ? SHAPE_SCATTERED : classify_lanes(distances, size);
    if (plan->shape == SHAPE_TWO_RUNS && mask != ALL_LANES) plan->shape = SHAPE_SCATTERED;
    if (plan->shape == SHAPE_TWO_RUNS && distances[CHUNKS / 2][0] == HALF_WARP * size) {
        plan->shape = SHAPE_CONSECUTIVE;
        plan->origin = region->start + offset;
        return region->size - offset >= (uint64_t)WARP_SIZE * size;
    }

    // Offsets are 31 bits, so in a larger object they count from somewhere below the first lane.
    uint64_t part = offset < 1u << 30 ? 0 : (offset >> 30 << 30) - (1u << 29);
    plan->origin = region->start + part;
    return scatter(plan, distances, offset - part,
                   min_u64(region->size - size - part, INT32_MAX - WARP_SIZE * region->lane_stride), size);
}

NOINLINE bool FOR_ISA(make_any_plan)(AccessPlan *plan, const Op *op, Warp *warp, unsigned operand, uint32_t size,
                                     bool writes) {
    switch (traits_of(op).mode) {
    case ADDRESS_SHARED: return make_plan(plan, op, warp, operand, ADDRESS_SHARED, size, writes);
    case ADDRESS_WIDE: return make_plan(plan, op, warp, operand, ADDRESS_WIDE, size, writes);
    default: return make_plan(plan, op, warp, operand, ADDRESS_INDEXED, size, writes);
    }
}

static ALWAYS_INLINE void mark_run(Definedness *shadow, uint64_t offset, size_t lanes, size_t size) {
    if (size < WORD_BYTES && offset % WORD_BYTES)
        definedness_set_range(shadow, offset, lanes * size);
    else
        definedness_set(shadow, offset, lanes * size);
}

static ALWAYS_INLINE void mark_defined(const AccessPlan *plan, LaneMask mask, size_t size) {
    Definedness *shadow = region_open_shadow(&plan->region);
    if (!shadow) return;
    if (plan->shape == SHAPE_CONSECUTIVE) {
        mark_run(shadow, plan->origin, WARP_SIZE, size);
    } else if (plan->shape == SHAPE_TWO_RUNS) {
        mark_run(shadow, plan->origin + plan->offsets[0], HALF_WARP, size);
        mark_run(shadow, plan->origin + plan->offsets[HALF_WARP], HALF_WARP, size);
    } else {
        FOR_EACH_BIT (lane, mask) definedness_set(shadow, plan->origin + plan->offsets[lane], size);
    }
}

static ALWAYS_INLINE void judge_read(const AccessPlan *plan, const Op *op, Warp *warp, uint32_t size) {
    Access access;
    describe_access(&access, plan, op, warp, size, ACCESS_READ);
    if (warp->block->races) race_access(warp->block->races, &access);
    if (UNLIKELY(access.order != ORDER_WEAK)) access_observe(warp, op, &access, true);
}

static ALWAYS_INLINE const Op *load(const AccessPlan *plan, const Op *op, Warp *warp, size_t size, size_t count) {
    if (!load_rows(plan, op, warp, size, count)) return run_any_load(op, warp, warp->registers, warp->mask);
    if ((warp->block->races || traits_of(op).order != ORDER_WEAK) && region_reads_matter(&plan->region, warp->block))
        judge_read(plan, op, warp, size * count);
    return op + 1;
}

static NOINLINE void judge_and_store(const AccessPlan *plan, const Op *op, Warp *warp, const uint8_t *values,
                                     uint32_t size, Silence silence, const Completion *completion) {
    Access access;
    describe_access(&access, plan, op, warp, size, ACCESS_WRITE);
    access_set_values(&access, values, silence);
    access.completion = completion;
    race_write(warp->block->races, &access);
}

static ALWAYS_INLINE Silence compare_with_memory(const AccessPlan *plan, const uint8_t *values, size_t size) {
    const uint8_t *start = plan->region.data + plan->origin;
    size_t half = HALF_WARP * size;
    if (size < sizeof(uint32_t)) return SILENT_PERHAPS;
    if (plan->shape == SHAPE_CONSECUTIVE) return compare_runs(start, start + half, values, half);
    if (plan->shape != SHAPE_TWO_RUNS) return SILENT_PERHAPS;
    return compare_runs(start + plan->offsets[0], start + plan->offsets[HALF_WARP], values, half);
}

static ALWAYS_INLINE void show_debugger(const AccessPlan *plan, LaneMask mask, uint32_t size) {
    if (LIKELY(!debugger_hooks) || !plan->region.allocation) return;
    if (plan->shape == SHAPE_CONSECUTIVE)
        debugger_hooks->overwrite(plan->region.allocation, plan->origin, (uint64_t)WARP_SIZE * size);
    else
        debugger_hooks->overwrite_lanes(plan->region.allocation, plan->origin, plan->offsets, mask, size);
}

static ALWAYS_INLINE void write_lanes(const AccessPlan *plan, const Op *op, Warp *warp, const uint8_t *values,
                                      size_t size, const Completion *completion) {
    LaneMask mask = warp->mask;
    uint8_t *start = plan->region.data + plan->origin;
    show_debugger(plan, mask, size);
    prefetch(plan, size);
    // The misses in the data can then overlap those in its shadows.
    if (plan->shape == SHAPE_SCATTERED && plan->region.allocation)
        FOR_EACH_LANE (lane) __builtin_prefetch(start + plan->offsets[lane], true);
    bool is_judged = warp->block->races && region_is_contended(&plan->region);
    bool overwrites = is_judged && is_defined(plan, mask, size);
    if (!overwrites) mark_defined(plan, mask, size);
    __atomic_signal_fence(__ATOMIC_RELEASE);
    if (is_judged)
        judge_and_store(plan, op, warp, values, size,
                        overwrites ? compare_with_memory(plan, values, size) : SILENT_NOWHERE, completion);
    else if (plan->shape == SHAPE_CONSECUTIVE)
        lanes_copy(start, values, WARP_SIZE * size);
    else if (plan->shape == SHAPE_TWO_RUNS)
        for (size_t half = 0; half < WARP_SIZE; half += HALF_WARP)
            lanes_copy(start + plan->offsets[half], values + half * size, HALF_WARP * size);
    else
        FOR_EACH_BIT (lane, mask) memcpy(start + plan->offsets[lane], values + lane * size, size);
}

static NOINLINE void signal_store(const AccessPlan *plan, const Op *op, Warp *warp, uint32_t size) {
    Access access;
    describe_access(&access, plan, op, warp, size, ACCESS_WRITE);
    warp_signal(warp, &access);
}

static ALWAYS_INLINE const Op *store(const AccessPlan *plan, const Op *op, Warp *warp, size_t element, size_t count) {
    _Alignas(64) uint8_t bytes[WARP_SIZE * MAX_PAYLOAD_BYTES];
    LaneMask mask = warp->mask;
    if (UNLIKELY(warp->block->cluster->watching) && !plan->region.lane_stride)
        return run_any_store(op, warp, warp->registers, mask);
    size_t size = element * count;
    bool is_row = count == 1 && element >= 4;
    if (!is_row) interleave(bytes, op, warp->registers, element, count);
    const uint8_t *values = is_row ? op_input(op, warp->registers, 1) : bytes;
    write_lanes(plan, op, warp, values, size, NULL);
    if (UNLIKELY(traits_of(op).order != ORDER_WEAK)) signal_store(plan, op, warp, size);
    return op + 1;
}

// Defines load_NAME and store_NAME. `planner` makes the plan, given the address operand and whether it writes.
#define HANDLERS(name, size, count, planner) \
    static const Op *load_##name(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) { \
        AccessPlan plan; \
        return planner(count, (size) * (count), false) ? load(&plan, op, warp, size, count) \
                                                       : run_any_load(op, warp, registers, mask); \
    } \
    static const Op *store_##name(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) { \
        AccessPlan plan; \
        return planner(0, (size) * (count), true) ? store(&plan, op, warp, size, count) \
                                                  : run_any_store(op, warp, registers, mask); \
    }

// Single words are most of all accesses, so each way of addressing them has handlers of its own.
#define PLAN_ANY(operand, size, writes) FOR_ISA(make_any_plan)(&plan, op, warp, operand, size, writes)
#define PLAN_SHARED(operand, size, writes) make_plan(&plan, op, warp, operand, ADDRESS_SHARED, size, writes)
#define PLAN_WIDE(operand, size, writes) make_plan(&plan, op, warp, operand, ADDRESS_WIDE, size, writes)
#define PLAN_INDEXED(operand, size, writes) make_plan(&plan, op, warp, operand, ADDRESS_INDEXED, size, writes)
HANDLERS(shared_word, 4, 1, PLAN_SHARED)
HANDLERS(wide_word, 4, 1, PLAN_WIDE)
HANDLERS(indexed_word, 4, 1, PLAN_INDEXED)

#define X(name, mode) [mode] = {store_##name##_word, load_##name##_word},
Handler *const FOR_ISA(planned_word_handlers)[][2] = {ADDRESS_MODES(X)};
#undef X

#define X(size, count) HANDLERS(size##_##count, size, count, PLAN_ANY)
OTHER_SIZES(X)
#undef X

#define X(size, count) [size][count] = {store_##size##_##count, load_##size##_##count},
Handler *const FOR_ISA(planned_handlers)[sizeof(uint64_t) + 1][MAX_ELEMENTS + 1][2] = {OTHER_SIZES(X)};
#undef X

bool FOR_ISA(locate)(Transfer *restrict transfer, const Op *op, Warp *warp, uint32_t size) {
    AccessPlan plan;
    if (!FOR_ISA(make_any_plan)(&plan, op, warp, op->info->outputs, size, true)) return false;
    show_debugger(&plan, warp->mask, size);
    transfer->warp = warp;
    transfer->op = op;
    transfer->rest = transfer->quiet = transfer->bad = 0;
    transfer->is_judged = false;
    transfer->is_defined = size == sizeof(uint32_t) && is_defined(&plan, warp->mask, sizeof(uint32_t));
    transfer->region = plan.region;
    Access *access = &transfer->access;
    describe_access(access, &plan, op, warp, size, ACCESS_ATOMIC);
    // Whatever the shape, the transfer's offsets are good too.
    uint32_t step = access->shape == SHAPE_CONSECUTIVE ? size : 0;
    FOR_EACH_CHUNK (i) ((LooseChunk *)transfer->offsets)[i] = chunk_lane_numbers(i) * step;
    if (access->shape != SHAPE_CONSECUTIVE && access->shape != SHAPE_UNIFORM)
        lanes_copy(transfer->offsets, plan.offsets, ROW_BYTES);
    if (access->shape == SHAPE_SCATTERED) access->offsets = transfer->offsets;
    return true;
}

static ALWAYS_INLINE bool copy(const AccessPlan *target, const AccessPlan *source, const Op *op, Warp *warp,
                               size_t size) {
    _Alignas(64) uint8_t bytes[WARP_SIZE * MAX_PAYLOAD_BYTES];
    prefetch(source, size);
    fetch(source, 0, bytes, size);
    __atomic_signal_fence(__ATOMIC_ACQUIRE);
    if (!is_defined(source, warp->mask, size)) return false;
    if (warp->block->races && region_reads_matter(&source->region, warp->block)) judge_read(source, op, warp, size);
    write_lanes(target, op, warp, bytes, size, &(Completion){COMPLETION_GROUP});
    return true;
}

bool FOR_ISA(copy_lanes)(const Op *op, Warp *warp, uint32_t size) {
    AccessPlan target, source;
    if (warp->block->cluster->watching || !FOR_ISA(make_any_plan)(&target, op, warp, 0, size, true) ||
        !FOR_ISA(make_any_plan)(&source, op, warp, 1, size, false) || !source.region.allocation)
        return false;
    return size == 16  ? copy(&target, &source, op, warp, 16)
           : size == 8 ? copy(&target, &source, op, warp, 8)
                       : copy(&target, &source, op, warp, 4);
}
