// Instructions that make, convert and test addresses.

#include "engine/instructions/space.h"
#include "engine/checks/taint.h"
#include "engine/memory/alloca.h"
#include "engine/rows.h"

static PtxSpace space_holding(const Launch *launch, uint64_t address) {
    switch ((address - launch->windows) / WINDOW_SIZE) {
    case WINDOW_SHARED: return PTX_SPACE_SHARED;
    case WINDOW_LOCAL: return PTX_SPACE_LOCAL;
    case WINDOW_PARAM: return PTX_SPACE_PARAM;
    default: break;
    }
    const Allocation *allocation = allocation_at(address);
    return allocation && allocation->kind == ALLOCATION_CONSTANT ? PTX_SPACE_CONST : PTX_SPACE_GLOBAL;
}

// The cluster rank of the block that a shared or generic address is in.
static uint32_t rank_of(const Warp *warp, uint64_t address) {
    uint32_t field = (uint32_t)address >> SHARED_RANK_SHIFT;
    return field ? field - 1 : warp->block->rank;
}

static const Op *run_isspacep(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    PtxSpace wanted = ptx_space(op->info->written);
    bool any_block = wanted != PTX_SPACE_SHARED || ptx_has(op->info->written, PTX_MOD_SHARED_CLUSTER);
    FOR_EACH_BIT (lane, mask) {
        uint64_t address = lane64(op, registers, 1, lane);
        PtxSpace space = space_holding(warp_launch(warp), address);
        // Kernel parameters lie within the global window.
        bool holds = space == wanted || (space == PTX_SPACE_PARAM && wanted == PTX_SPACE_GLOBAL);
        operand_write(op, registers, 0, lane, holds && (any_block || rank_of(warp, address) == warp->block->rank));
    }
    return op + 1;
}

static const Op *run_mapa(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (lane, mask) {
        uint64_t rank = min_u64(lane32(op, registers, 2, lane), MAX_CLUSTER_BLOCKS),
                 address = operand_read(op, registers, 1, lane);
        operand_write(op, registers, 0, lane, mapped_address(warp, address, rank));
    }
    return op + 1;
}

static const Op *run_getctarank(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (lane, mask)
        operand_write(op, registers, 0, lane, rank_of(warp, operand_read(op, registers, 1, lane)));
    return op + 1;
}

static void lower_cvta(Builder *builder, const PtxInstruction *instruction) {
    PtxType type = instruction->types[0];
    uint64_t window = lower_window(builder, ptx_space(instruction));
    Term from = lower_input(builder, &instruction->operands[1], type),
         to = lower_output(builder, instruction->operands, type);
    if (ptx_has(instruction, PTX_MOD_TO)) window = -window;
    if (!window || ir_is_constant(&builder->code->ir, from.value))
        lower_move(builder, to, lower_add(builder, from, window));
    else
        lower_made_up(builder, PTX_OP_ADD, type, PTX_NONE, (Term[]){to, from, lower_constant(builder, type, window)},
                      3);
}

static void lower_by_types(Builder *builder, const PtxInstruction *instruction, Handler *run, const PtxType *types,
                           size_t count) {
    Term terms[3];
    if (!lower_expect(builder, instruction, count, count)) return;
    for (size_t i = 0; i < count; i++)
        terms[i] = (i ? lower_input : lower_output)(builder, &instruction->operands[i], types[i]);
    lower_op(builder, IR_EFFECT, run, 0, terms, 1, count)->flow = FLOW_COMPUTE;
}

static const Op *run_alloca(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    uint64_t addresses[WARP_SIZE];
    taint_check_use(warp, op, 1, mask, USE_ADDRESS);
    if (!alloca_take(warp, op, mask, op_input(op, registers, 1), addresses)) return OP_LEAVE;
    FOR_EACH_BIT (lane, mask) operand_write(op, registers, 0, lane, addresses[lane]);
    return op + 1;
}

// A saved stack pointer is the number of bytes that the lane held.
static const Op *run_stacksave(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (lane, mask) operand_write(op, registers, 0, lane, alloca_bytes(warp, lane));
    return op + 1;
}

static const Op *run_stackrestore(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (lane, mask) alloca_release(warp, warp->frame, lane, lane64(op, registers, 0, lane));
    return op + 1;
}

// Every block is aligned more than an alloca can usefully ask, so its third operand is not needed.
static void lower_stack(Builder *builder, const PtxInstruction *instruction) {
    const PtxOperand *operands = instruction->operands;
    bool allocates = instruction->operation == PTX_OP_ALLOCA, restores = instruction->operation == PTX_OP_STACKRESTORE;
    if (instruction->types[0] != PTX_U64) ir_refuse(&builder->ir, "");
    if (!lower_expect(builder, instruction, 1 + allocates, 1 + 2 * allocates)) return;
    Term terms[2] = {(restores ? lower_input : lower_output)(builder, operands, PTX_U64)};
    if (allocates) terms[1] = lower_input(builder, &operands[1], PTX_U64);
    lower_op(builder, IR_EFFECT,
             allocates  ? run_alloca
             : restores ? run_stackrestore
                        : run_stacksave,
             0, terms, !restores, 1 + allocates);
}

void lower_space(Builder *builder, const PtxInstruction *instruction) {
    PtxType type = instruction->types[0];
    switch (instruction->operation) {
    case PTX_OP_CVTA:
        if (lower_expect(builder, instruction, 2, 2)) lower_cvta(builder, instruction);
        break;
    case PTX_OP_ISSPACEP: lower_by_types(builder, instruction, run_isspacep, (PtxType[]){PTX_PRED, PTX_U64}, 2); break;
    case PTX_OP_MAPA: lower_by_types(builder, instruction, run_mapa, (PtxType[]){type, type, PTX_U32}, 3); break;
    case PTX_OP_GETCTARANK: lower_by_types(builder, instruction, run_getctarank, (PtxType[]){PTX_U32, type}, 2); break;
    default: lower_stack(builder, instruction);
    }
}
