// cp.async, the groups of all copies, and the way to the other asynchronous instructions.
//
// The bytes move at once. What is asynchronous is only the judgement: each access to shared memory names what will
// complete it, and the race check holds it to last until then.

#include "engine/instructions/async_copy.h"
#include "check/async.h"
#include "engine/checks/faults.h"
#include "engine/instructions/atomic.h"
#include "engine/instructions/bulk_copy.h"
#include "engine/instructions/mbarrier.h"
#include "engine/instructions/memory.h"
#include "engine/instructions/tensor/tensor.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

#include <string.h>

// Reads the first `length` bytes of a lane's unit; the rest of it is zero.
static void read_partly(Warp *warp, const Op *op, unsigned lane, uint64_t source, uint32_t length, size_t size,
                        Payload *payload) {
    uint64_t addresses[WARP_SIZE];
    Payload byte;
    memset(payload->bytes + lane * size, 0, size);
    memset(payload->undefined + lane * size, 0, size);
    for (size_t at = 0; at < length; at++) {
        addresses[lane] = source + at;
        transfer_load(warp, op, addresses, 1u << lane, 1, &byte);
        payload->bytes[lane * size + at] = byte.bytes[lane];
        if (!byte.tainted) continue;
        payload->undefined[lane * size + at] = byte.undefined[lane];
        payload->taints[lane] = byte.taints[lane];
        payload->tainted |= byte.tainted;
    }
}

static int64_t copy_size(const PtxInstruction *copy) {
    return copy->operands[2].kind == PTX_OPERAND_INTEGER ? copy->operands[2].value : 0;
}

static const Op *note_sources(const Op *op, Warp *warp, LaneMask lanes) {
    if (warp->block->races)
        race_async_sources(warp->block->races, warp->index, lanes, warp_site(warp, op),
                           op_input(op, warp->registers, 1));
    return op + 1;
}

// The operands are the target, the source, and how many of the source's bytes to read.
static const Op *run_copy(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    size_t size = copy_size(op->info->written);
    uint32_t lengths[WARP_SIZE];
    LaneMask whole = 0, reading = 0, quiet = taint_check_use(warp, op, 0, mask, USE_ADDRESS);
    FOR_EACH_BIT (lane, mask) {
        uint32_t given = operand_read(op, registers, 2, lane);
        lengths[lane] = op->info->types[2] == PTX_PRED ? (given ? 0 : size) : given;
        whole |= (LaneMask)(lengths[lane] >= size) << lane;
        reading |= (LaneMask)(lengths[lane] != 0) << lane;
        if (lengths[lane] > size)
            warp_report(warp, op, 1u << lane, KIND_INVALID_COPY,
                        "limit the source's size to the copy's; it counts bytes",
                        "an asynchronous copy of %zu bytes is told to read %u", size, lengths[lane]);
    }
    transfer_check_alignment(warp, op, op_input(op, registers, 1), reading & ~whole, size, ACCESS_READ);
    Payload payload;
    taint_check_address(warp, op, 1, whole);
    transfer_load(warp, op, op_input(op, registers, 1), whole, size, &payload);
    FOR_EACH_BIT (lane, mask & ~whole)
        read_partly(warp, op, lane, lane64(op, registers, 1, lane), lengths[lane], size, &payload);
    Access write = {.completion = &(Completion){COMPLETION_GROUP}, .size = size, .kind = ACCESS_WRITE};
    transfer_write_all(&(Transfer){warp, op, op_input(op, registers, 0), mask, quiet, .access = write}, &payload);
    return note_sources(op, warp, whole);
}

// For a copy whose lanes all read as much as they write.
static const Op *run_whole_copy(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    if (warp_launch(warp)->handlers->copy_lanes(op, warp, copy_size(op->info->written)))
        return note_sources(op, warp, mask);
    return run_copy(op, warp, registers, mask);
}

// Tells a barrier that `detail` bytes have come, after a st.async or a red.async to the second operand's address.
static const Op *run_completion(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (lane, mask) {
        Mbarrier barrier;
        if (!mbarrier_find(warp, op, lane, lane64(op, registers, 0, lane), &barrier)) continue;
        Region target;
        if (region_find(warp, lane64(op, registers, 1, lane), true, &target))
            mbarrier_check_target(barrier, target.owner);
        if (warp->block->races)
            race_barrier_arrive(warp->block->races, warp->index, 1u << lane, barrier.owner->races,
                                mbarrier_number(barrier));
        mbarrier_adjust(barrier, 0, -(int32_t)op->detail);
    }
    return op + 1;
}

static void lower_remote_write(Builder *builder, const PtxInstruction *instruction) {
    if (!lower_expect(builder, instruction, 3, 3)) return;
    PtxInstruction write = *instruction;
    write.operand_count = 2;
    (instruction->operation == PTX_OP_ST ? lower_memory : lower_atomic)(builder, &write);
    const PtxOperand *data = &instruction->operands[1];
    uint64_t bytes =
        (uint64_t)(data->kind == PTX_OPERAND_VECTOR ? data->count : 1) * ptx_type_bits(instruction->types[0]) / 8;
    Term terms[] = {lower_generic_address(builder, &instruction->operands[2], ptx_space(instruction)),
                    lower_generic_address(builder, instruction->operands, ptx_space(instruction))};
    lower_op(builder, IR_EFFECT, run_completion, bytes, terms, 0, COUNT_OF(terms));
}

static CompletionKind queue_of(const Op *op) {
    return ptx_has(op->info->written, PTX_MOD_BULK) ? COMPLETION_BULK_GROUP : COMPLETION_GROUP;
}

static const Op *run_commit(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    if (warp->block->races) race_async_commit(warp->block->races, warp->index, mask, queue_of(op));
    return op + 1;
}

// `detail` is how many of the latest groups are spared.
static const Op *run_wait(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    RaceBlock *races = warp->block->races;
    if (races && queue_of(op) == COMPLETION_BULK_GROUP && !ptx_has(op->info->written, PTX_MOD_READ))
        race_async_wait_for_writes(races, warp->index, mask, op->detail);
    else if (races)
        race_async_wait(races, warp->index, mask, queue_of(op), op->detail);
    return op + 1;
}

static const Op *run_wait_all(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    run_commit(op, warp, registers, mask);
    return run_wait(op, warp, registers, mask);
}

// `detail` is how many arrivals each lane makes: without .noinc it first raises the count that it then lowers.
static const Op *run_arrive(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (lane, mask) {
        Mbarrier barrier;
        if (!mbarrier_find(warp, op, lane, lane64(op, registers, 0, lane), &barrier)) continue;
        if (warp->block->races)
            race_async_arrive(warp->block->races, warp->index, 1u << lane, barrier.owner->races,
                              mbarrier_number(barrier));
        if (op->detail) mbarrier_adjust(barrier, -1, 0);
    }
    return op + 1;
}

static void lower_copy(Builder *builder, const PtxInstruction *instruction) {
    if (!lower_expect(builder, instruction, 3, 5)) return;
    const PtxOperand *operands = instruction->operands, *length = &operands[2];
    int64_t size = copy_size(instruction);
    if (size != 4 && size != 8 && size != 16) ir_refuse(&builder->ir, "of this size");
    if (instruction->operand_count - ptx_has(instruction, PTX_MOD_CACHE_HINT) > 3) length++;
    bool is_switch = length->kind == PTX_OPERAND_REGISTER && lower_class(builder, length->index) == ROW_PREDICATE;
    Term terms[] = {lower_generic_address(builder, &operands[0], PTX_SPACE_SHARED),
                    lower_generic_address(builder, &operands[1], PTX_SPACE_GLOBAL),
                    lower_input(builder, length, is_switch ? PTX_PRED : PTX_U32)};
    // The debugger sees only the accesses that take the general way.
    bool is_whole = length->kind == PTX_OPERAND_INTEGER && length->value == size && !builder->ir.is_debugged;
    lower_op(builder, IR_EFFECT, is_whole ? run_whole_copy : run_copy, 0, terms, 0, COUNT_OF(terms))->traits =
        lower_traits(instruction, ORDER_WEAK, SCOPE_SYSTEM, PTX_U64);
}

void lower_async(Builder *builder, const PtxInstruction *instruction) {
    bool is_bulk = ptx_has(instruction, PTX_MOD_BULK);
    if (instruction->operation == PTX_OP_MBARRIER) {
        lower_mbarrier(builder, instruction);
    } else if (instruction->operation == PTX_OP_ST || instruction->operation == PTX_OP_RED) {
        lower_remote_write(builder, instruction);
    } else if (instruction->operation == PTX_OP_TENSORMAP) {
        lower_tensormap(builder, instruction);
    } else if (instruction->operation != PTX_OP_CP) {
        ir_refuse(&builder->ir, "");
    } else if (ptx_has(instruction, PTX_MOD_COMMIT_GROUP)) {
        lower_op(builder, IR_EFFECT, run_commit, 0, NULL, 0, 0);
    } else if (ptx_has(instruction, PTX_MOD_WAIT_ALL)) {
        lower_op(builder, IR_EFFECT, run_wait_all, 0, NULL, 0, 0);
    } else if (ptx_has(instruction, PTX_MOD_WAIT_GROUP)) {
        if (lower_expect(builder, instruction, 1, 1))
            lower_op(builder, IR_EFFECT, run_wait, instruction->operands->value, NULL, 0, 0);
    } else if (is_bulk) {
        (ptx_has(instruction, PTX_MOD_TENSOR) ? lower_tensor_copy : lower_bulk_copy)(builder, instruction);
    } else if (!ptx_has(instruction, PTX_MOD_MBARRIER)) {
        lower_copy(builder, instruction);
    } else if (lower_expect(builder, instruction, 1, 1)) {
        Term address = lower_generic_address(builder, instruction->operands, ptx_space(instruction));
        lower_op(builder, IR_EFFECT, run_arrive, ptx_has(instruction, PTX_MOD_NOINC), &address, 0, 1);
    }
}
