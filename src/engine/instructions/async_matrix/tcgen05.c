// Allocation of tensor memory, and the waits for what uses it.
#include "engine/instructions/async_matrix/tcgen05.h"

#include "check/async.h"
#include "engine/checks/faults.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/instructions/async_matrix/tensor_memory.h"
#include "engine/instructions/collective.h"
#include "engine/instructions/mbarrier.h"
#include "engine/instructions/space.h"
#include "engine/memory/region.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

enum { ADDRESS, COLUMNS };

static bool check_column_count(const Op *op, Warp *warp, uint32_t count) {
    if (count >= TENSOR_GRAIN && count <= TENSOR_COLUMNS && !(count & (count - 1))) return true;
    warp_report(warp, op, warp->mask, KIND_INVALID_ARGUMENT, "round the count up to 32, 64, 128, 256 or 512",
                "%u columns of tensor memory, which is not a power of two from %d to %d", count, TENSOR_GRAIN,
                TENSOR_COLUMNS);
    return false;
}

static void set_allocation(Tmem *memory, TensorAllocation allocation) {
    for (unsigned column = allocation.first; column < allocation.first + allocation.count; column += TENSOR_GRAIN)
        memory->grains[column / TENSOR_GRAIN] = allocation;
}

// The first columns that are free in all these blocks; TENSOR_COLUMNS if there are none.
static unsigned find_room(const TmemUse *uses, unsigned blocks, unsigned count) {
    for (unsigned first = 0; first < TENSOR_COLUMNS; first += count) {
        bool is_taken = false;
        for (unsigned i = 0; i < blocks * count; i += TENSOR_GRAIN)
            is_taken |= uses[i / count].memory->grains[(first + i % count) / TENSOR_GRAIN].is_live;
        if (!is_taken) return first;
    }
    return TENSOR_COLUMNS;
}

// The instruction waits for room. Gives false, after a report, if only the waiting warp itself could make any.
static bool can_wait_for_room(const TmemUse *use, unsigned count) {
    const TensorAllocation *latest = NULL;
    unsigned held = 0;
    for (const TensorAllocation *grain = use->memory->grains; grain < use->memory->grains + TENSOR_GRAINS; grain++) {
        if (!grain->is_live || grain->warp != use->warp->index) continue;
        latest = grain;
        held += TENSOR_GRAIN;
    }
    if (!latest || held + count <= TENSOR_COLUMNS) return true;
    Site site = warp_site(use->warp, use->op);
    Finding *finding = fault_first(use->warp, site, use->lanes, KIND_DEADLOCK, SEVERITY_ERROR, site_line_key(site));
    if (!finding) return false;
    text_printf(&finding->message, "a warp waits for ever for %u columns of tensor memory", count);
    text_printf(&finding->details, "there are %d, and it holds %u itself\n", TENSOR_COLUMNS, held);
    finding_at_site(finding, ROLE_ALLOCATION, latest->allocated, "allocated here");
    text_printf(&finding->hint, "free what it holds first, or allocate once, outside the loop");
    return false;
}

// A pair's blocks allocate together. The first to ask does so for both, and the other claims its half. Gives the first
// column, or TENSOR_COLUMNS.
static unsigned allocate(const TmemUse *uses, unsigned blocks, const TmemUse *own, unsigned count) {
    TensorAllocation made = {0, count, own->warp->index, true, .allocated = warp_site(own->warp, own->op)};
    for (; made.first < TENSOR_COLUMNS; made.first += count) {
        const TensorAllocation *grain = &own->memory->grains[made.first / TENSOR_GRAIN];
        if (!grain->is_unclaimed || grain->count != count) continue;
        set_allocation(own->memory, made);
        return made.first;
    }
    made.first = find_room(uses, blocks, count);
    for (const TmemUse *use = uses; made.first < TENSOR_COLUMNS && use < uses + blocks; use++) {
        made.is_unclaimed = use != own;
        set_allocation(use->memory, made);
        for (TensorSlab *slab = use->memory->slabs; slab < use->memory->slabs + TENSOR_SLABS; slab++) {
            tensor_define(slab, made.first, count);
            if (own->owner->launch->checks_definedness) memset(slab->written + made.first, 0, count * sizeof(uint16_t));
        }
    }
    return made.first;
}

static void report_relinquished(const TmemUse *use) {
    Site site = warp_site(use->warp, use->op);
    Finding *finding =
        fault_first(use->warp, site, use->lanes, KIND_INVALID_ARGUMENT, SEVERITY_ERROR, site_line_key(site));
    if (!finding) return;
    text_printf(&finding->message, "a block allocates tensor memory after it has given up the right to");
    finding_at_site(finding, ROLE_OTHER_ACCESS, use->memory->relinquished, "given up here");
    text_printf(&finding->hint, "put tcgen05.relinquish_alloc_permit after the block's last tcgen05.alloc");
}

static const Op *run_alloc(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    TmemUse uses[2];
    unsigned blocks = tensor_uses_of(warp, op, mask, uses), lane = __builtin_ctz(mask);
    if (!blocks) return OP_LEAVE;
    const TmemUse *own = &uses[warp->block->rank % blocks];
    uint32_t count = lane32(op, registers, COLUMNS, lane);
    taint_check_address(warp, op, COLUMNS, mask);
    if (!check_column_count(op, warp, count)) return lanes_fail(warp, CUDA_ERROR_ILLEGAL_INSTRUCTION);
    if (own->memory->relinquished) report_relinquished(own);
    uint32_t first = allocate(uses, blocks, own, count);
    if (first == TENSOR_COLUMNS) {
        if (!can_wait_for_room(own, count)) return lanes_fail(warp, CUDA_ERROR_LAUNCH_TIMEOUT);
        warp_look(warp, NULL, 0);
        warp_yield(warp);
        warp_make_ready(warp, (LaneGroup){op, warp->frame, mask});
        return OP_LEAVE;
    }
    Payload payload;
    payload.tainted = 0;
    memcpy(payload.bytes + lane * sizeof first, &first, sizeof first);
    taint_check_address(warp, op, ADDRESS, mask);
    // Triton reads the address, and then has a tensor copy overwrite it with no proxy fence.
    Access write = {.size = sizeof first, .kind = ACCESS_WRITE, .proxy = PROXY_ASYNC};
    transfer_write_all(&(Transfer){warp, op, op_input(op, registers, ADDRESS), 1u << lane, .access = write}, &payload);
    if (warp->block->races) race_warp_sync(warp->block->races, warp->index, mask);
    return op + 1;
}

static void report_bad_free(const TmemUse *use, uint32_t address, uint32_t count, const TensorAllocation *found) {
    Site site = warp_site(use->warp, use->op);
    Finding *finding = fault_first(use->warp, site, use->lanes, KIND_INVALID_FREE, SEVERITY_ERROR, site_line_key(site));
    if (!finding) return;
    if (!found->count)
        text_printf(&finding->message, "tensor memory at 0x%x is freed, but was not allocated", address);
    else if (!found->is_live)
        text_printf(&finding->message, "tensor memory is freed twice");
    else
        text_printf(&finding->message,
                    "%u columns of tensor memory at 0x%x are freed, but the allocation is %u at 0x%x", count, address,
                    found->count, found->first);
    if (found->count && !found->is_live) finding_at_site(finding, ROLE_FREE, found->freed, "first freed here");
    if (found->count) finding_at_site(finding, ROLE_ALLOCATION, found->allocated, "allocated here");
    text_printf(&finding->hint, "one warp frees it, once, with the address and the count of its tcgen05.alloc");
}

static const Op *run_dealloc(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    TmemUse use = {warp, op, mask, warp->block, tensor_memory_of(warp->block)};
    if (!use.memory) return OP_LEAVE;
    uint32_t address = lane32(op, registers, ADDRESS, __builtin_ctz(mask));
    uint32_t count = lane32(op, registers, COLUMNS, __builtin_ctz(mask));
    taint_check_address(warp, op, ADDRESS, mask);
    TensorAllocation found = {0};
    if (tensor_column(address) < TENSOR_COLUMNS) found = use.memory->grains[tensor_column(address) / TENSOR_GRAIN];
    if (!found.is_live || found.first != address || found.count != count) report_bad_free(&use, address, count, &found);
    if (!found.is_live) return op + 1;
    tensor_access(&use, TENSOR_FREE, ALL_SLABS, found.first, found.count, "tcgen05.dealloc");
    found.is_live = found.is_unclaimed = false;
    found.freed = warp_site(warp, op);
    set_allocation(use.memory, found);
    return op + 1;
}

static const Op *run_relinquish(const Op *op, Warp *warp, UNUSED uint8_t *registers, UNUSED LaneMask mask) {
    Tmem *memory = tensor_memory_of(warp->block);
    if (memory) memory->relinquished = warp_site(warp, op);
    return op + 1;
}

void tcgen05_report_leaks(Block *block) {
    const Tmem *memory = block->tensor_cores->memory;
    for (unsigned i = 0; memory && !block->launch->result && i < TENSOR_GRAINS; i++) {
        const TensorAllocation *leaked = &memory->grains[i];
        if (!leaked->is_live || leaked->first != i * TENSOR_GRAIN) continue;
        Finding *finding = fault_first(&block->warps[leaked->warp], leaked->allocated, ALL_LANES, KIND_LEAK,
                                       SEVERITY_ERROR, site_line_key(leaked->allocated));
        if (!finding) continue;
        text_printf(&finding->message, "a block ends without freeing %u columns of tensor memory", leaked->count);
        text_printf(&finding->hint, "PTX requires a tcgen05.dealloc on every path; put it after a barrier that every "
                                    "user has passed");
    }
}

void lower_tcgen05_allocation(Builder *builder, const PtxInstruction *instruction) {
    bool allocates = ptx_has(instruction, PTX_MOD_ALLOC);
    unsigned count = ptx_has(instruction, PTX_MOD_RELINQUISH) ? 0 : 2;
    if (!lower_expect(builder, instruction, count, count)) return;
    lower_gathering(builder);
    Term terms[2];
    if (count) {
        terms[ADDRESS] = allocates ? lower_generic_address(builder, instruction->operands, ptx_space(instruction))
                                   : lower_input(builder, instruction->operands, PTX_U32);
        terms[COLUMNS] = lower_input(builder, &instruction->operands[COLUMNS], PTX_U32);
    }
    lower_op(builder, IR_EFFECT, allocates ? run_alloc : count ? run_dealloc : run_relinquish, 0, terms, 0, count);
}

// The operands are the barrier, and perhaps the ranks of the blocks that have one there.
static const Op *run_commit(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    bool multicasts = op->info->count > 1;
    FOR_EACH_BIT (lane, mask) {
        uint64_t address = warp_launch(warp)->windows + lane32(op, registers, 0, lane);
        FOR_EACH_BIT (rank, multicasts ? (uint16_t)lane32(op, registers, 1, lane) : 1) {
            Mbarrier barrier;
            if (!mbarrier_find(warp, op, lane, multicasts ? mapped_address(warp, address, rank) : address, &barrier))
                continue;
            if (warp->block->races)
                race_async_commit_to_barrier(warp->block->races, warp->index, lane, barrier.owner->races,
                                             mbarrier_number(barrier));
            mbarrier_adjust(barrier, -1, 0);
        }
    }
    return op + 1;
}

// Products take time on a card, in which other warps see the phases that have ended. CuTe's tutorials count on that:
// nothing else keeps the warp that issues them from getting a whole lap ahead.
static const Op *run_pause(const Op *op, Warp *warp, UNUSED uint8_t *registers, UNUSED LaneMask mask) {
    warp->budget = 0;
    warp->stop = NULL;
    return op + 1;
}

// `detail` is the kind of access that it waits for.
static const Op *run_wait(const Op *op, Warp *warp, UNUSED uint8_t *registers, UNUSED LaneMask mask) {
    if (warp->block->races) race_tensor_wait(warp->block->races, warp->index, op->detail);
    return op + 1;
}

// The two fences become nothing: CUTLASS and Triton leave them out, and rely on the barriers alone.
void lower_tcgen05_ordering(Builder *builder, const PtxInstruction *instruction) {
    if (ptx_has(instruction, PTX_MOD_WAIT_LD) || ptx_has(instruction, PTX_MOD_WAIT_ST)) {
        lower_gathering(builder);
        lower_op(builder, IR_EFFECT, run_wait, ptx_has(instruction, PTX_MOD_WAIT_LD) ? TENSOR_LOAD : TENSOR_STORE, NULL,
                 0, 0);
    }
    unsigned count = 1 + ptx_has(instruction, PTX_MOD_MULTICAST_CLUSTER);
    if (!ptx_has(instruction, PTX_MOD_COMMIT) || !lower_expect(builder, instruction, count, count)) return;
    // A card takes the low half of a generic address, and Triton gives no more than that.
    Term terms[2] = {lower_short_address(builder, instruction->operands)};
    if (count > 1) terms[1] = lower_input(builder, &instruction->operands[1], PTX_U16);
    lower_op(builder, IR_EFFECT, run_pause, 0, NULL, 0, 0);
    lower_op(builder, IR_EFFECT, run_commit, 0, terms, 0, count);
    lower_op(builder, IR_EFFECT, run_pause, 0, NULL, 0, 0);
}

Term lower_short_address(Builder *builder, const PtxOperand *operand) {
    if (operand->kind == PTX_OPERAND_ADDRESS)
        return lower_add(builder, lower_input(builder, operand->elements, PTX_U32), operand->value);
    ir_refuse(&builder->ir, "with these operands");
    return lower_constant(builder, PTX_U32, 0);
}

enum { PAIR_BIT = 1 << 24 };

// `detail` is the mask.
static const Op *run_pair_mask(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (lane, mask) {
        uint32_t value = lane32(op, registers, 1, lane), result = value & op->detail;
        Region region;
        if (region_in_shared(warp, value, &region))
            result = mapped_address(warp, value & (op->detail | PAIR_BIT), region.owner->rank & ~1u);
        operand_write(op, registers, 0, lane, result);
    }
    return op + 1;
}

bool lower_pair_mask(Builder *builder, const PtxInstruction *instruction) {
    const uint32_t alignment_bits = 127;
    const PtxOperand *operands = instruction->operands;
    if (instruction->operation != PTX_OP_AND || instruction->types[0] != PTX_B32 || instruction->operand_count != 3 ||
        operands[2].kind != PTX_OPERAND_INTEGER ||
        ((uint32_t)operands[2].value | alignment_bits) != ~(uint32_t)PAIR_BIT ||
        builder->function->module->architecture < 100)
        return false;
    Term terms[] = {lower_output(builder, &operands[0], PTX_B32), lower_input(builder, &operands[1], PTX_B32)};
    lower_op(builder, IR_EFFECT, run_pair_mask, (uint32_t)operands[2].value, terms, 1, COUNT_OF(terms))->flow =
        FLOW_COMPUTE;
    return true;
}
