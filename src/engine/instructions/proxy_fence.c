// All proxies see the same bytes here, so these fences matter only to the race check.
#include "engine/instructions/proxy_fence.h"

#include "check/async.h"
#include "engine/rows.h"
#include "engine/state/state.h"

static bool is_narrow(const Op *op) { return ptx_has(op->info->written, PTX_MOD_CTA); }

// `detail` has a bit for each ProxyFence.
static const Op *run_proxy_fence(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (fence, warp->block->races ? op->detail : 0)
        race_proxy_fence(warp->block->races, warp->index, mask, fence, 0, is_narrow(op));
    return op + 1;
}

static const Op *run_map_acquire(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    for (LaneMask rest = warp->block->races ? mask : 0, same; rest; rest &= ~same) {
        uint64_t map = lane64(op, registers, 0, __builtin_ctz(rest));
        same = 0;
        FOR_EACH_BIT (lane, rest) same |= (LaneMask)(lane64(op, registers, 0, lane) == map) << lane;
        race_proxy_fence(warp->block->races, warp->index, same, FENCE_MAP_ACQUIRE, map, is_narrow(op));
    }
    return op + 1;
}

static unsigned fences_of(const PtxInstruction *instruction) {
    if (ptx_has(instruction, PTX_MOD_MBARRIER_INIT)) return 1u << FENCE_BARRIER_INIT;
    if (ptx_has(instruction, PTX_MOD_TENSORMAP_GENERIC))
        return 1u << (ptx_has(instruction, PTX_MOD_ACQUIRE) ? FENCE_MAP_ACQUIRE : FENCE_MAP_RELEASE);
    if (ptx_has(instruction, PTX_MOD_ASYNC_GENERIC)) return 1u << FENCE_SHARED;
    if (!ptx_has(instruction, PTX_MOD_ASYNC)) return 0;
    PtxSpace space = ptx_space(instruction);
    return (space != PTX_SPACE_GLOBAL) << FENCE_SHARED | (space != PTX_SPACE_SHARED) << FENCE_GLOBAL;
}

void lower_proxy_fence(Builder *builder, const PtxInstruction *instruction) {
    unsigned fences = fences_of(instruction);
    if (fences != 1u << FENCE_MAP_ACQUIRE) {
        if (fences) lower_op(builder, IR_EFFECT, run_proxy_fence, fences, NULL, 0, 0);
    } else if (lower_expect(builder, instruction, 2, 2)) {
        Term map = lower_generic_address(builder, instruction->operands, PTX_SPACE_GENERIC);
        lower_op(builder, IR_EFFECT, run_map_acquire, 0, &map, 0, 1);
    }
}
