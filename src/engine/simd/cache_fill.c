// Finds the pattern of an access that has missed its cache, and fills the cache with it.
#include "base/pages.h"
#include "engine/options.h"
#include "engine/simd/cached.h"
#include "engine/simd/plan.h"

#include <stdlib.h>

enum { MAX_CACHES = 2048, PATTERNS_FOR_KERNEL = 1024 };

// A block gets its caches as it comes to need them.
static NOINLINE bool grow_caches(Block *block, uint32_t number) {
    uint32_t count = block->cache_count ?: 4;
    while (count <= number) count *= 2;
    AccessCache *caches = aligned_alloc(_Alignof(AccessCache), count * sizeof *caches);
    if (!caches) return false;
    memset(caches, 0, count * sizeof *caches);
    if (block->cache_count) {
        memcpy(caches, block->caches, block->cache_count * sizeof *caches);
        free(block->caches);
    }
    block->caches = caches;
    block->cache_count = count;
    block->cache_mask = count - 1;
    return true;
}

// How far past an object's end it is safe to read. Mapped memory may end with its last page.
static uint64_t slack_of(const Region *region) {
    uintptr_t end = (uintptr_t)region->data + region->size;
    return !region->allocation || -end % HOST_PAGE >= PAGES_SLACK ? PAGES_SLACK : 0;
}

// Whether fetch_words reads more than the lanes' own bytes.
static bool reads_around(const LanePattern *pattern) {
    return !pattern_has_runs(pattern) && (pattern->size < sizeof(uint32_t) || pattern->shape == SHAPE_SCATTERED);
}

// What may change while the launch runs, or is the program's own memory, is looked up anew for each access.
static bool can_cache(const Region *region, const Block *block) {
    const Allocation *allocation = region->allocation;
    if (!allocation) return !region->lane_stride && (!region->owner || region->owner == block);
    return !allocation->has_pool && allocation->kind != ALLOCATION_HEAP && allocation->kind != ALLOCATION_REGISTERED &&
           allocation != block->cluster->combined.allocation;
}

// Some lanes' places, as they might be a pattern.
typedef struct Candidate {
    _Alignas(64) int32_t offsets[WARP_SIZE]; // from the first running lane
    LaneMask lanes;
} Candidate;

static ALWAYS_INLINE bool agrees(const Candidate *guess, const Candidate *actual) {
    Chunk wrong = {0};
    FOR_EACH_CHUNK (i)
        wrong |= chunk_keep(((const Chunk *)guess->offsets)[i] ^ ((const Chunk *)actual->offsets)[i], actual->lanes, i);
    return !chunk_any(wrong);
}

// Guesses where the absent lanes would be, so that one pattern serves whichever run: evenly spaced, or in two runs.
static ALWAYS_INLINE bool complete(Candidate *guess, const Candidate *actual, int32_t size) {
    LaneMask lanes = actual->lanes, others = lanes & (lanes - 1), high = lanes >> HALF_WARP;
    int32_t first = __builtin_ctz(lanes), second = others ? __builtin_ctz(others) : first;
    int32_t step = others ? actual->offsets[second] / (second - first) : 0;
    guess->lanes = ALL_LANES;
    if (step % size || abs(step) >= WIDEST_PATTERN / WARP_SIZE) return false;
    FOR_EACH_LANE (lane) guess->offsets[lane] = ((int32_t)lane - first) * step;
    if (agrees(guess, actual)) return true;
    if (!high || first >= HALF_WARP) return false;
    int32_t lead = HALF_WARP + __builtin_ctz(high), shift = actual->offsets[lead] - (lead - first) * size;
    FOR_EACH_LANE (lane) guess->offsets[lane] = ((int32_t)lane - first) * size + (lane >= HALF_WARP ? shift : 0);
    return agrees(guess, actual);
}

// A new pattern is worth keeping only if it comes again soon. So lanes that go where the data says make none.
static const LanePattern *intern(const uint32_t *offsets, LaneMask lanes, unsigned size, Block *block) {
    uint32_t hash = lane_pattern_hash(offsets, lanes, size);
    const LanePattern *pattern = lane_pattern_find(hash, offsets, lanes, size);
    if (LIKELY(pattern)) return pattern;
    Kernel *kernel = block->launch->kernel;
    uint32_t *seen = &block->new_patterns[(hash >> 16) % COUNT_OF(block->new_patterns)], before = *seen;
    *seen = hash;
    if (before != hash || __atomic_load_n(&kernel->pattern_count, __ATOMIC_RELAXED) >= PATTERNS_FOR_KERNEL) return NULL;
    __atomic_add_fetch(&kernel->pattern_count, 1, __ATOMIC_RELAXED);
    return lane_pattern_add(hash, offsets, lanes, size);
}

// `first` is the first running lane's offset in the object. Gives the pattern if all of it is in bounds.
static ALWAYS_INLINE const LanePattern *fit(const Candidate *candidate, const Op *op, Block *block, uint64_t first,
                                            uint64_t room, unsigned size, uint64_t *offset) {
    int32_t lowest = 0, highest = 0, spaced = 0;
    FOR_EACH_LANE (lane) {
        lowest = candidate->offsets[lane] < lowest ? candidate->offsets[lane] : lowest;
        highest = candidate->offsets[lane] > highest ? candidate->offsets[lane] : highest;
        spaced |= candidate->offsets[lane];
    }
    bool splits_index = traits_of(op).mode == ADDRESS_INDEXED && spaced & ((1 << traits_of(op).shift) - 1);
    if (splits_index || (int64_t)highest - lowest + size >= WIDEST_PATTERN || (int64_t)first + lowest < 0 ||
        first + highest + size > room)
        return NULL;
    _Alignas(64) uint32_t offsets[WARP_SIZE];
    FOR_EACH_CHUNK (i)
        ((Chunk *)offsets)[i] =
            chunk_keep(((const Chunk *)candidate->offsets)[i] - (uint32_t)lowest, candidate->lanes, i);
    *offset = first + lowest;
    return intern(offsets, candidate->lanes, size, block);
}

static ALWAYS_INLINE const LanePattern *find_pattern(const AccessPlan *plan, const Op *op, const Warp *warp,
                                                     unsigned size, uint64_t spread, uint64_t *offset) {
    Candidate actual = {.lanes = warp->mask}, guess;
    uint32_t lead = plan->shape == SHAPE_CONSECUTIVE ? 0 : plan->offsets[__builtin_ctz(warp->mask)];
    FOR_EACH_CHUNK (i)
        ((Chunk *)actual.offsets)[i] =
            plan->shape == SHAPE_CONSECUTIVE ? chunk_lane_numbers(i) * size : ((const Chunk *)plan->offsets)[i] - lead;
    uint64_t first = plan->origin - plan->region.start + lead,
             room = plan->region.size - min_u64(spread, plan->region.size);
    const LanePattern *pattern = actual.lanes != ALL_LANES && complete(&guess, &actual, (int32_t)size)
                                     ? fit(&guess, op, warp->block, first, room, size, offset)
                                     : NULL;
    return pattern ?: fit(&actual, op, warp->block, first, room, size, offset);
}

// The pattern is now at that offset of the object. It may move both ways by whole indices and aligned steps, as long as
// no index wraps between its lanes.
static void set_range(AccessCache *cache, const Op *op, const Warp *warp, const LanePattern *pattern, uint64_t offset,
                      const Region *region) {
    AddressMode mode = traits_of(op).mode;
    unsigned shift = index_shift(op, mode), lane = __builtin_ctz(warp->mask);
    const void *row = op_input(op, warp->registers, op->info->outputs);
    uint64_t base = (mode == ADDRESS_WIDE ? ((const uint64_t *)row)[lane] : ((const uint32_t *)row)[lane]) -
                    (pattern->offsets[lane] >> shift);
    uint64_t down = offset, up = region->size - pattern->reach - offset;
    if (mode == ADDRESS_INDEXED) {
        uint64_t above_least = (uint32_t)(base + ((uint32_t)traits_of(op).index_is_signed << 31));
        uint64_t last = above_least + (pattern->reach >> shift);
        if (last > UINT32_MAX) cache->op = NULL;
        down = min_u64(down, above_least << shift);
        up = min_u64(up, (UINT32_MAX - last) << shift);
    }
    down &= -max_u64(pattern->size, 1u << shift);
    cache->lowest = base - (down >> shift);
    cache->origin = region->start + offset - down;
    cache->range = down + up;
}

// At the end of an object, the absent lanes of a run may lie past it. The cache still serves, if their bytes can be
// read.
static ALWAYS_INLINE uint64_t origin_at_end(const AccessCache *cache, const AccessPlan *plan, const Op *op,
                                            const Warp *warp) {
    const LanePattern *pattern = cache->series.pattern;
    const Region *region = &plan->region;
    if (cache->op != op || pattern->shape != SHAPE_CONSECUTIVE || plan->shape == SHAPE_CONSECUTIVE ||
        cache->data != region->data || cache->index != region->index ||
        cache->series.allocation != region->allocation || !(region->allocation || region->owner))
        return NOT_CACHED;
    unsigned lane = __builtin_ctz(warp->mask);
    uint32_t start = plan->offsets[lane] - lane * pattern->size;
    uint64_t origin = plan->origin + start, bytes = region->owner ? warp_launch(warp)->shared_bytes : region->size;
    bool is_readable =
        plan->offsets[lane] >= lane * pattern->size && origin + pattern->reach <= bytes + slack_of(region);
    return is_readable && is_run_with_gaps(plan, start, pattern->size, warp->mask) ? origin : NOT_CACHED;
}

static ALWAYS_INLINE bool is_at_one_address(const Op *op, const Warp *warp, uint64_t *address) {
    static const LanePattern together;
    return traits_of(op).mode == ADDRESS_WIDE &&
           matches(&together, op_input(op, warp->registers, op->info->outputs), warp->mask, ADDRESS_WIDE, 0, address);
}

static ALWAYS_INLINE uint64_t local_origin(AccessCache *cache, const Op *op, const Warp *warp, size_t size,
                                           uint64_t spread) {
    Frame *frame = warp->frame;
    for (uint32_t calls = cache->local.calls; calls && frame; calls--) frame = frame->parent;
    uint64_t address;
    if (warp->op_is_tainted || !frame || frame->code != cache->local.code || frame->local_base != cache->local.base ||
        !is_at_one_address(op, warp, &address))
        return NOT_CACHED;
    uint64_t bytes = address - cache->lowest;
    if (bytes > cache->range || spread > cache->range - bytes || bytes & (size - 1)) return NOT_CACHED;
    cache->data = frame->locals;
    cache->shadow = frame->local_shadow.words ? &frame->local_shadow : NULL;
    return cache->origin + bytes;
}

static NOINLINE uint64_t fill_local(AccessCache *cache, const Region *region, const Op *op, Warp *warp, size_t size,
                                    uint64_t spread) {
    uint64_t address;
    if (!is_at_one_address(op, warp, &address) || (region->start | region->lane_stride) & (size - 1) ||
        region->address & (size - 1) || region->lane_stride >= WIDEST_PATTERN / WARP_SIZE)
        return NOT_CACHED;
    _Alignas(64) uint32_t offsets[WARP_SIZE];
    FOR_EACH_LANE (lane) offsets[lane] = lane * region->lane_stride;
    const LanePattern *pattern = intern(offsets, ALL_LANES, size, warp->block);
    if (!pattern) return NOT_CACHED;
    *cache = (AccessCache){
        .lowest = region->address - op->detail,
        region->start,
        region->size - size,
        .index = NOTED_VARIABLES,
        .series = {pattern},
        .local = {op, region->frame->code, region->frame->local_base, warp->frame->depth - region->frame->depth}};
    return local_origin(cache, op, warp, size, spread);
}

static ALWAYS_INLINE uint64_t fill(AccessCache *cache, const Op *op, Warp *warp, size_t size, uint64_t spread) {
    Block *block = warp->block;
    AccessPlan plan;
    const Region *region = &plan.region;
    const LanePattern *pattern = NULL;
    uint64_t offset = 0;
    bool is_planned = engine_options()->proves &&
                      FOR_ISA(make_any_plan)(&plan, op, warp, op->info->outputs, size, opcode_of(op) == IR_STORE);
    if (is_planned && region->frame) {
        uint64_t origin = fill_local(cache, region, op, warp, size, spread);
        if (origin != NOT_CACHED) return origin;
    } else if (is_planned && can_cache(region, block)) {
        uint64_t origin = spread ? NOT_CACHED : origin_at_end(cache, &plan, op, warp);
        if (origin != NOT_CACHED) return origin;
        pattern = find_pattern(&plan, op, warp, size, spread, &offset);
    }
    cache->wait = pattern ? 0 : cache->backoff / 4;
    cache->backoff = pattern ? cache->backoff / 2 : min_u64(2 * cache->backoff + 1, UINT8_MAX);
    if (!pattern) return NOT_CACHED;
    uint64_t unsafe = reads_around(pattern) ? PAGES_SLACK - slack_of(region) : 0;
    if (offset + pattern->reach + spread + unsafe > region->size) return NOT_CACHED;
    plan.region.size -= unsafe;
    if (cache->op != op) cache->series = (AccessSeries){0};
    if (cache->op != op || cache->series.allocation != region->allocation || cache->index != region->index)
        cache->never_written.site = 0;
    cache->op = op;
    cache->local.op = NULL;
    set_range(cache, op, warp, pattern, offset, region);
    cache->data = region->data;
    cache->shadow = region->shadow;
    cache->index = region->index;
    cache->is_judged = block->races && (region->allocation || region->owner);
    cache->is_constant = region->allocation && region->allocation->kind == ALLOCATION_CONSTANT;
    bool is_in_rows = block->size.y > 1 && !code_block_of(warp->frame->code, op)->loop_end;
    unsigned warps = block->launch->block_warps;
    cache->lookahead =
        pattern->shape != SHAPE_CONSECUTIVE || is_in_rows ? warps * max_u64(PAST_PLACES / 2 / warps, 1) : 0;
    cache->series.pattern = pattern;
    cache->series.allocation = region->allocation;
    cache->series.repeats = op->info->repeats;
    return offset + region->start;
}

static NOINLINE uint64_t fill_cache(const Op *op, Warp *warp, size_t size, uint64_t spread) {
    Block *block = warp->block;
    uint32_t number = op->operands[ACCESS_NUMBER_OPERAND] % MAX_CACHES;
    if (warp->op_is_tainted || (UNLIKELY(number >= block->cache_count) && !grow_caches(block, number)))
        return NOT_CACHED;
    AccessCache *cache = cache_of(warp, op);
    if (!cache->wait) return fill(cache, op, warp, size, spread);
    cache->wait--;
    return NOT_CACHED;
}

uint64_t FOR_ISA(find_origin)(const Op *op, Warp *warp, size_t size, uint64_t spread) {
    AccessCache *cache = cache_of(warp, op);
    unsigned operand = op->info->outputs;
    uint64_t origin =
        cache->op != op && cache->local.op == op ? local_origin(cache, op, warp, size, spread) : NOT_CACHED;
    if (origin != NOT_CACHED) return origin;
    switch (traits_of(op).mode) {
    case ADDRESS_SHARED:
        origin = cached_origin(cache, op, warp, warp->mask, operand, ADDRESS_SHARED, size, spread);
        break;
    case ADDRESS_WIDE: origin = cached_origin(cache, op, warp, warp->mask, operand, ADDRESS_WIDE, size, spread); break;
    default: origin = cached_origin(cache, op, warp, warp->mask, operand, ADDRESS_INDEXED, size, spread);
    }
    return LIKELY(origin != NOT_CACHED) ? origin : fill_cache(op, warp, size, spread);
}
