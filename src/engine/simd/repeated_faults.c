#include "engine/simd/repeated_faults.h"

#include "engine/checks/consequences.h"
#include "engine/checks/fault_counter.h"
#include "engine/simd/plan.h"
#include "engine/state/hooks.h"

// Each lane's offset in the range, or one that is past its end.
static ALWAYS_INLINE void find_offsets(Chunk *offsets, const Op *op, const Warp *warp, const BadRange *range) {
    const void *row = op_input(op, warp->registers, op->info->outputs);
    AddressMode mode = traits_of(op).mode;
    if (mode == ADDRESS_SHARED) {
        uint32_t low = range->low - warp_launch(warp)->windows - op->detail;
        FOR_EACH_CHUNK (i) offsets[i] = ((const Chunk *)row)[i] - low;
        return;
    }
    _Alignas(64) uint64_t wide[WARP_SIZE];
    uint64_t start = op->detail - range->low;
    if (mode == ADDRESS_WIDE) {
        FOR_EACH_LANE (lane) wide[lane] = ((const uint64_t *)row)[lane] + start;
    } else {
        uint32_t bias = (uint32_t)traits_of(op).index_is_signed << 31, shift = traits_of(op).shift;
        start += *(const uint64_t *)op_input(op, warp->registers, BASE_OPERAND) - ((uint64_t)bias << shift);
        FOR_EACH_LANE (lane) wide[lane] = ((uint64_t)(((const uint32_t *)row)[lane] ^ bias) << shift) + start;
    }
    Chunk highs[CHUNKS];
    lanes_split((uint32_t *)offsets, (uint32_t *)highs, (const uint32_t *)wide);
    FOR_EACH_CHUNK (i) offsets[i] |= (Chunk)(highs[i] != 0);
}

static ALWAYS_INLINE LaneMask count_bad_lanes(const KnownRange *known, const Op *op, Warp *warp) {
    const BadRange *range = &known->range;
    Chunk offsets[CHUNKS], are_bad[CHUNKS];
    find_offsets(offsets, op, warp, range);
    uint32_t size = range->size, low = range->low, misaligning = range->misaligning, always = !misaligning;
    FOR_EACH_CHUNK (i)
        are_bad[i] = chunk_keep(
            (Chunk)(offsets[i] < size) & (Chunk)((((offsets[i] + low) & misaligning) | always) != 0), warp->mask, i);
    LaneMask lanes = lanes_signs((const uint32_t *)are_bad);
    if (!lanes) return 0;
    uint32_t lowest = UINT32_MAX, highest = 0;
    const uint32_t *each = (const uint32_t *)offsets, *kept = (const uint32_t *)are_bad;
#pragma GCC unroll 1
    FOR_EACH_LANE (lane) {
        lowest = (each[lane] | ~kept[lane]) < lowest ? each[lane] | ~kept[lane] : lowest;
        highest = (each[lane] & kept[lane]) > highest ? each[lane] & kept[lane] : highest;
    }
    return known_range_count(known, warp, lanes, lowest, highest) ? lanes : 0;
}

// As transfer_read_all has it.
static void give_zeros(const FaultCounter *counter, const Op *op, Warp *warp, LaneMask lanes) {
    enum { ALWAYS_FOLLOWED = 1 << 10 };
    static const _Alignas(64) uint64_t zeros[WARP_SIZE];
    for (unsigned i = 0; i < op->info->outputs; i++)
        (row_class_of(op->info->types[i]) == ROW_64 ? lanes_store64 : lanes_store32)(op_output(op, warp->registers, i),
                                                                                     zeros, lanes);
    if (counter->line->total < ALWAYS_FOLLOWED || consequences_of(warp, op) & CONSEQUENCE_FAULT)
        taint_loaded(warp, op, lanes, TAINT_EXCUSED);
}

// Where addresses that come from a bad read lead tells nothing of races, so words there are only fetched.
static const Op *load_from_excused(const Op *op, Warp *warp) {
    int32_t address = op->operands[op->info->outputs];
    Undefined alike = warp->frame->taints.alike[address / ROW_BYTES];
    if (op->info->outputs != 1 || ptx_type_bits(op->info->types[0]) != 32 || debugger_hooks ||
        warp->mask & ~frame_tainted(warp->frame, address) || !alike.bits || !taint_is_excused(alike.taint))
        return NULL;
    AccessPlan plan;
    warp->op_is_tainted = false;
    bool is_planned = FOR_ISA(make_any_plan)(&plan, op, warp, 1, sizeof(uint32_t), false);
    warp->op_is_tainted = true;
    return is_planned && load_rows(&plan, op, warp, sizeof(uint32_t), 1) ? op + 1 : NULL;
}

const Op *FOR_ISA(run_with_bad_lanes)(const Op *op, Warp *warp, bool loads) {
    LaneMask mask = warp->mask;
    if (warp->op_is_tainted && frame_tainted(warp->frame, op->operands[op->info->outputs]) & mask)
        return loads ? load_from_excused(op, warp) : NULL;
    const KnownRange *known = known_range_of(warp, op, loads ? ACCESS_READ : ACCESS_WRITE);
    if (!known) return NULL;
    const FaultCounter *counter = known->counter;
    LaneMask bad = count_bad_lanes(known, op, warp);
    if (!bad) return NULL;
    if ((warp->mask = mask & ~bad)) op->info->run(op, warp, warp->registers, warp->mask);
    warp->mask = mask;
    if (loads) give_zeros(counter, op, warp, bad);
    return op + 1;
}

static bool are_never_written(const Definedness *shadow, uint64_t origin, const LanePattern *pattern, LaneMask mask) {
    typedef uint64_t LooseDouble __attribute__((may_alias, aligned(1)));
    const uint8_t *words = shadow->words + origin / WORD_BYTES;
    uint64_t written = 0;
    if (shadow->bits || shadow->host_view) return false;
    if (mask == ALL_LANES && pattern->shape == SHAPE_CONSECUTIVE && pattern->size >= WORD_BYTES) {
        for (size_t at = 0; at < pattern->reach / WORD_BYTES; at += sizeof written)
            written |= *(const LooseDouble *)(words + at);
        return !written;
    }
    FOR_EACH_BIT (lane, mask)
        for (size_t at = 0; at < pattern->size; at += WORD_BYTES)
            written |= shadow->words[(origin + pattern->offsets[lane] + at) / WORD_BYTES];
    return !written;
}

const Op *FOR_ISA(load_never_written)(const Op *op, Warp *warp, uint64_t origin, CachedLoader *loader) {
    enum { LOADS_PER_QUESTION = 32 };
    AccessCache *cache = cache_of(warp, op);
    Definedness *shadow = cache->shadow;
    Site site = warp_site(warp, op);
    if (debugger_hooks || cache->local.op || !warp_launch(warp)->checks_definedness ||
        !are_never_written(shadow, origin, cache->series.pattern, warp->mask))
        return NULL;
    if (cache->never_written.site != site) {
        unsigned lane = __builtin_ctz(warp->mask);
        AddressMode mode = traits_of(op).mode;
        uint64_t address =
            lane_address(op, warp->registers, op_input(op, warp->registers, op->info->outputs), mode, lane);
        if (mode == ADDRESS_SHARED) address += warp_launch(warp)->windows;
        Object object = object_at(warp, address);
        cache->never_written = (NeverWritten){
            site, taint_from(warp, lane, (Origin){ORIGIN_MEMORY, site, object, address - object.address})};
    }
    NeverWritten *known = &cache->never_written;
    if (known->taint && ++known->loads % LOADS_PER_QUESTION == 0 && origin_is_settled(known->taint) &&
        !consequences_of(warp, op)) {
        finding_unchecked("further uses of a never-written value in %s, so its count is too low",
                          warp_launch(warp)->shape.kernel);
        known->taint = 0;
    }
    cache->shadow = NULL;
    loader(op, warp, origin);
    cache->shadow = shadow;
    if (known->taint) taint_loaded(warp, op, warp->mask, known->taint);
    return op + 1;
}
