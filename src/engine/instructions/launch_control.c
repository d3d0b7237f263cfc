#include "engine/instructions/launch_control.h"

#include "check/sync.h"
#include "engine/checks/faults.h"
#include "engine/instructions/mbarrier.h"
#include "engine/instructions/space.h"
#include "engine/memory/region.h"
#include "engine/rows.h"
#include "engine/state/cluster_order.h"

#include <string.h>

// The prerequisites have really ended before a kernel starts here, so these two matter only to the race check.
static const Op *run_wait(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    if (warp->block->races) race_wait_for_prerequisites(warp->block->races, warp->index, mask);
    return op + 1;
}

static const Op *run_trigger(const Op *op, Warp *warp, UNUSED uint8_t *registers, UNUSED LaneMask mask) {
    if (warp->block->races) race_launch_dependents(warp->block->races, warp->index);
    return op + 1;
}

void lower_grid_dependency(Builder *builder, const PtxInstruction *instruction) {
    lower_op(builder, IR_EFFECT, ptx_has(instruction, PTX_MOD_WAIT) ? run_wait : run_trigger, 0, NULL, 0, 0);
}

// What try_cancel answers, which is opaque to the program.
typedef struct CancelResponse {
    uint32_t first_block[3];
    uint32_t is_cancelled;
} CancelResponse;

enum { RESPONSE_WORDS = sizeof(CancelResponse) / sizeof(uint32_t) };

// A refusal has no block, so one that is used all the same should not look plausible.
enum { NO_BLOCK = 0x3fffffff };

static CancelResponse cancel(Cluster *cluster) {
    const Launch *launch = cluster->launch;
    uint64_t index;
    if (!cluster_order_cancel(cluster, &index)) return (CancelResponse){{NO_BLOCK, NO_BLOCK, NO_BLOCK}, false};
    Dim3 at = dim3_at(launch->cluster_grid, index), size = launch->cluster;
    return (CancelResponse){{at.x * size.x, at.y * size.y, at.z * size.z}, true};
}

static void judge_response(const Transfer *transfer, unsigned lane, Mbarrier barrier) {
    Access access = transfer->access;
    access.origin = access_offset(&access, lane);
    access.shape = SHAPE_BOX;
    access.box = BOX_OF_BYTES(sizeof(CancelResponse));
    access.completion = &(Completion){COMPLETION_BARRIER, barrier.owner->races, mbarrier_number(barrier)};
    access.proxy = PROXY_ASYNC;
    race_access(transfer->warp->block->races, &access);
}

static void respond(const Op *op, Warp *warp, unsigned lane, uint64_t target, uint64_t barrier_address,
                    const CancelResponse *response) {
    uint64_t targets[WARP_SIZE];
    targets[lane] = target;
    Payload payload;
    payload.tainted = 0;
    memcpy(payload.bytes + lane * sizeof *response, response, sizeof *response);
    Mbarrier barrier;
    if (!mbarrier_find(warp, op, lane, barrier_address, &barrier)) return;
    Transfer transfer = {warp, op, targets, 1u << lane, .access = {.size = sizeof *response, .kind = ACCESS_WRITE}};
    if (transfer_next(&transfer)) {
        transfer.is_judged =
            warp->block->races && transfer.region.owner && warp_launch(warp)->race_info.uses_async_proxy;
        if (transfer.is_judged) judge_response(&transfer, lane, barrier);
        transfer_write(&transfer, &payload);
    }
    if (warp->block->races && !transfer.is_judged)
        race_barrier_arrive(warp->block->races, warp->index, 1u << lane, barrier.owner->races,
                            mbarrier_number(barrier));
    mbarrier_adjust(barrier, 0, -(int32_t)sizeof *response);
}

// `detail` says whether every block of the cluster gets the answer.
static const Op *run_try_cancel(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    if (warp->block->refused_warps >> warp->index & 1)
        warp_report(warp, op, mask, KIND_INVALID_LAUNCH, "leave the loop as soon as is_canceled gives false",
                    "clusterlaunchcontrol.try_cancel is issued after one was seen to fail");
    FOR_EACH_BIT (lane, mask) {
        CancelResponse response = cancel(warp->block->cluster);
        uint64_t target = lane64(op, registers, 0, lane), barrier = lane64(op, registers, 1, lane);
        if (!op->detail) respond(op, warp, lane, target, barrier, &response);
        for (uint32_t rank = 0; op->detail && rank < warp_launch(warp)->cluster_blocks; rank++)
            respond(op, warp, lane, address_in_rank(target, rank), address_in_rank(barrier, rank), &response);
    }
    return op + 1;
}

// The outputs are the response's words from `detail` on, and the inputs are its halves.
static const Op *run_query(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    unsigned outputs = op->info->outputs;
    FOR_EACH_BIT (lane, mask) {
        uint64_t halves[] = {lane64(op, registers, outputs, lane), lane64(op, registers, outputs + 1, lane)};
        uint32_t words[RESPONSE_WORDS];
        memcpy(words, halves, sizeof words);
        for (unsigned i = 0; i < outputs; i++) operand_write(op, registers, i, lane, words[op->detail + i]);
        if (op->info->types[0] == PTX_PRED && !words[op->detail] && !warp->op_is_tainted)
            warp->block->refused_warps |= 1u << warp->index;
    }
    return op + 1;
}

static void lower_query(Builder *builder, const PtxInstruction *instruction) {
    static const PtxModifier fields[RESPONSE_WORDS] = {PTX_MOD_FIRST_CTAID_X, PTX_MOD_FIRST_CTAID_Y,
                                                       PTX_MOD_FIRST_CTAID_Z, PTX_MOD_IS_CANCELED};
    unsigned first = 0;
    for (unsigned i = 0; i < RESPONSE_WORDS; i++) first = ptx_has(instruction, fields[i]) ? i : first;
    Term terms[2 * MAX_ELEMENTS];
    size_t outputs = lower_elements(builder, &instruction->operands[0],
                                    fields[first] == PTX_MOD_IS_CANCELED ? PTX_PRED : PTX_B32, true, terms);
    size_t inputs = lower_elements(builder, &instruction->operands[1], PTX_B128, false, terms + outputs);
    if (first + outputs > RESPONSE_WORDS || inputs != 2) ir_refuse(&builder->ir, "with these operands");
    lower_op(builder, IR_EFFECT, run_query, first, terms, outputs, outputs + inputs);
}

void lower_cluster_launch_control(Builder *builder, const PtxInstruction *instruction) {
    if (!lower_expect(builder, instruction, 2, 2)) return;
    if (ptx_has(instruction, PTX_MOD_QUERY_CANCEL)) {
        lower_query(builder, instruction);
        return;
    }
    Term terms[] = {lower_generic_address(builder, &instruction->operands[0], ptx_space(instruction)),
                    lower_generic_address(builder, &instruction->operands[1], ptx_space(instruction))};
    lower_op(builder, IR_EFFECT, run_try_cancel, ptx_has(instruction, PTX_MOD_MULTICAST_ALL), terms, 0,
             COUNT_OF(terms));
}
