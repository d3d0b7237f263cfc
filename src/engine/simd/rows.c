// Handlers that fill or copy whole rows.
#include "engine/instructions/async_matrix/slab.h"
#include "engine/instructions/collective.h"
#include "engine/instructions/control.h"
#include "engine/instructions/memory.h"
#include "engine/instructions/texture/access.h"
#include "engine/simd/lanes.h"
#include "engine/simd/traffic.h"

static void broadcast32(void *row, uint32_t value, LaneMask mask) {
    uint32_t values[WARP_SIZE];
    FOR_EACH_LANE (lane) values[lane] = value;
    lanes_store32(row, values, mask);
}

static void broadcast64(void *row, uint64_t value, LaneMask mask) {
    uint64_t values[WARP_SIZE];
    FOR_EACH_LANE (lane) values[lane] = value;
    lanes_store64(row, values, mask);
}

static void copy32(void *row, const void *values, LaneMask mask) { lanes_store32(row, values, mask); }

static const Op *run_parameter32(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    uint32_t value;
    memcpy(&value, warp_launch(warp)->parameters + op->detail, sizeof value);
    broadcast32(op_output(op, registers, 0), value, mask);
    return op + 1;
}

static const Op *run_parameter64(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    uint64_t value;
    memcpy(&value, warp_launch(warp)->parameters + op->detail, sizeof value);
    broadcast64(op_output(op, registers, 0), value, mask);
    return op + 1;
}

static const uint32_t *thread_ids(const Warp *warp, uint32_t axis) {
    return warp->thread_ids + axis * (sizeof(ThreadIds) / sizeof(uint32_t));
}

static const Op *run_thread_id(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    lanes_store32(op_output(op, registers, 0), thread_ids(warp, op->detail), mask);
    return op + 1;
}

static const Op *run_block_word(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    broadcast32(op_output(op, registers, 0), *(const uint32_t *)((const uint8_t *)warp->block + op->detail), mask);
    return op + 1;
}

static const Op *run_global_id(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    const uint32_t *ids = thread_ids(warp, op->detail);
    uint32_t start = *(const uint32_t *)((const uint8_t *)warp->block + (op->detail >> 32)) *
                     *(const uint32_t *)op_input(op, registers, 1);
    uint32_t values[WARP_SIZE];
    FOR_EACH_LANE (lane) values[lane] = start + ids[lane];
    lanes_store32(op_output(op, registers, 0), values, mask);
    return op + 1;
}

// With `members`, only the lanes of the mask take part. It gives NULL, with nothing changed, if one reads from outside.
static ALWAYS_INLINE const Op *shuffle(const Op *op, uint8_t *registers, PtxModifier variant, const uint32_t *members,
                                       LaneMask mask) {
    const uint32_t *values = op_input(op, registers, VALUE);
    const uint32_t *sources = op_input(op, registers, SOURCE), *clamps = op_input(op, registers, CLAMP);

    _Alignas(64) uint32_t from[WARP_SIZE], inside[WARP_SIZE], results[WARP_SIZE];
    FOR_EACH_LANE (lane) {
        ShuffleSource source = shuffle_source(variant, (int)lane, sources[lane], clamps[lane]);
        from[lane] = source.lane;
        inside[lane] = -(uint32_t)source.is_inside;
    }
    if (members) {
        FOR_EACH_LANE (lane) results[lane] = (members[lane] & mask) << (WARP_SIZE - 1 - from[lane] % WARP_SIZE);
        if (mask & ~lanes_signs(results)) return NULL;
    }
    lanes_permute32(results, values, from);
    lanes_store32(op_output(op, registers, RESULT), results, mask);
    lanes_store_predicate(op_output(op, registers, FLAG), lanes_signs(inside), mask);
    return op + 1;
}

static ALWAYS_INLINE const Op *any_shuffle(const Op *op, uint8_t *registers, const uint32_t *members, LaneMask mask) {
    switch (collective_of(op).variant) {
    case PTX_MOD_UP: return shuffle(op, registers, PTX_MOD_UP, members, mask);
    case PTX_MOD_DOWN: return shuffle(op, registers, PTX_MOD_DOWN, members, mask);
    case PTX_MOD_BFLY: return shuffle(op, registers, PTX_MOD_BFLY, members, mask);
    default: return shuffle(op, registers, PTX_MOD_IDX, members, mask);
    }
}

// A shuffle by part of a warp, or by tiles side by side, where no lane has to wait for another.
static NOINLINE const Op *run_in_tiles(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    Collective collective = collective_of(op);
    const uint32_t *members = op_input(op, registers, MEMBERS);
    if (collective.operation != PTX_OP_SHFL || !collective.has_mask || warp->op_is_tainted)
        return run_collective(op, warp, registers, mask);
    LaneMask keys[WARP_SIZE], *end = keys;
    for (LaneMask rest = mask; rest; rest &= ~*end++) {
        Chunk same[CHUNKS];
        *end = members[__builtin_ctz(rest)];
        FOR_EACH_CHUNK (i) same[i] = (Chunk)(((const Chunk *)members)[i] == *end);
        if ((lanes_signs((const uint32_t *)same) & rest) != (*end & warp->live))
            return run_collective(op, warp, registers, mask);
    }
    if (!any_shuffle(op, registers, members, mask)) return run_collective(op, warp, registers, mask);
    for (const LaneMask *key = keys; warp->block->races && key < end; key++)
        collective_tell_races(collective, warp->block->races, warp->index, *key);
    return op + 1;
}

static const Op *vote(const Op *op, uint8_t *registers, PtxModifier variant) {
    LaneMask true_lanes = *(const LaneMask *)op_input(op, registers, VALUE);
    bool all = true_lanes == ALL_LANES,
         holds = variant == PTX_MOD_ANY ? true_lanes : all || (variant == PTX_MOD_UNI && !true_lanes);
    if (variant == PTX_MOD_BALLOT)
        broadcast32(op_output(op, registers, RESULT), true_lanes, ALL_LANES);
    else
        *(LaneMask *)op_output(op, registers, RESULT) = holds ? ALL_LANES : 0;
    return op + 1;
}

// A shuffle, vote or __syncwarp by a whole warp whose values are all defined. Any other goes the general way.
static const Op *run_whole_warp(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    Collective collective = collective_of(op);
    const Chunk *members = op_input(op, registers, MEMBERS);
    LaneMask key = members[0][0];
    Chunk others = {0};
    FOR_EACH_CHUNK (i) others |= members[i] ^ key;
    bool is_simple = collective.operation == PTX_OP_SHFL || collective.operation == PTX_OP_VOTE ||
                     collective.operation == PTX_OP_BAR || collective.operation == PTX_OP_MMA;
    if (mask != ALL_LANES || chunk_any(others) || warp->op_is_tainted || !is_simple)
        return run_in_tiles(op, warp, registers, mask);
    if (UNLIKELY(key != ALL_LANES)) collective_report_outsiders(op, warp, mask, key);
    if (warp->block->races) collective_tell_races(collective, warp->block->races, warp->index, mask);
    if (collective.operation == PTX_OP_VOTE) return vote(op, registers, collective.variant);
    if (collective.operation == PTX_OP_BAR || collective.operation == PTX_OP_MMA) return op + 1;
    return any_shuffle(op, registers, NULL, ALL_LANES);
}

const VectorHandlers FOR_ISA(vector_handlers) = {FOR_ISA(memory_handler),
                                                 FOR_ISA(batch_handler),
                                                 {run_parameter32, run_parameter64},
                                                 run_thread_id,
                                                 run_block_word,
                                                 run_whole_warp,
                                                 run_global_id,
                                                 FOR_ISA(locate),
                                                 FOR_ISA(copy_lanes),
                                                 FOR_ISA(fused_comparison),
                                                 broadcast64,
                                                 copy32,
                                                 FOR_ISA(sample_warp),
                                                 &FOR_ISA(slab_kernel),
                                                 FOR_ISA(run_access_probe),
                                                 FOR_ISA(cost_pattern)};
