#include "engine/instructions/control.h"

#include "check/async.h"
#include "check/fault_text.h"
#include "engine/checks/faults.h"
#include "engine/instructions/barrier.h"
#include "engine/instructions/call.h"
#include "engine/instructions/collective.h"
#include "engine/measure/measures.h"
#include "engine/memory/frame.h"

static const Op *run_jump(const Op *op, Warp *warp, UNUSED uint8_t *registers, UNUSED LaneMask mask) {
    if (op->target <= 0) warp_spend(warp);
    return op + op->target;
}

const Op *branch_apart(const Op *op, Warp *warp, LaneMask taken) {
    LaneGroup first = {op + op->target, warp->frame, taken}, second = {op + 1, warp->frame, warp->mask & ~taken};
    bool backward = op->target <= 0;
    warp_make_ready(warp, backward ? second : first);
    warp->mask = backward ? first.lanes : second.lanes;
    if (backward) warp_spend(warp);
    // The scheduler would choose the same group, so it is asked only for a trace.
    if (UNLIKELY(warp->has_trace)) warp->stop = NULL;
    return backward ? first.op : second.op;
}

static const Op *run_branch(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    return branch_on(op, warp, *(const LaneMask *)op_input(op, registers, 0), mask);
}

static void warp_exit(Warp *warp, const Op *op, LaneMask lanes) {
    Block *block = warp->block;
    for (Frame *frame = warp->frame, *parent; frame; frame = parent) {
        parent = frame->parent;
        frame_leave(warp, frame, lanes);
    }
    warp->live &= ~lanes;
    block->cluster->arrived -= __builtin_popcount(lanes & warp->at_cluster_barrier);
    block->live_threads -= __builtin_popcount(lanes);
    block->cluster->live_threads -= __builtin_popcount(lanes);
    block->cluster->watching = false;
    block->exit = op;
    // Others may have been waiting for just these lanes.
    if (warp->waiting_count) collectives_settle(warp);
    if (block->busy_barriers || block->cluster->arrived) barriers_settle(block);
}

// Of a block's exits, the one furthest on tells most of whether threads went around a barrier.
static void leave(Warp *warp, const Op *op, LaneMask lanes) {
    const Op *earlier = warp->block->exit;
    if (warp->block->races && warp->block->live_threads == (uint32_t)__builtin_popcount(lanes) &&
        !warp_launch(warp)->result)
        race_block_exit(warp->block->races, warp_thread(warp, __builtin_ctz(lanes)), op->site);
    warp_exit(warp, (uintptr_t)earlier > (uintptr_t)op ? earlier : op, lanes);
}

static const Op *run_exit(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    leave(warp, op, mask);
    return OP_LEAVE;
}

static const Op *run_exit_if(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    LaneMask leaving = (*(const LaneMask *)op_input(op, registers, 0) ^ (LaneMask)op->detail) & mask;
    if (leaving) leave(warp, op, leaving);
    warp->mask = mask & ~leaving;
    return warp->mask ? op + 1 : OP_LEAVE;
}

static const Op *run_measured(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    WayPlaces ways = way_places_of(op->info->ir);
    LaneMask holding = *(const LaneMask *)op_input(op, registers, 0) & mask;
    *(LaneMask *)(registers + ways.if_true) |= holding;
    *(LaneMask *)(registers + ways.if_false) |= mask ^ holding;
    return opcode_of(op) == IR_BRANCH ? run_branch(op, warp, registers, mask) : run_exit_if(op, warp, registers, mask);
}

static const Op *run_trap(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    Site site = warp_site(warp, op);
    Finding *finding = fault_first(warp, site, mask, KIND_DEVICE_ASSERT, SEVERITY_ERROR, site_line_key(site));
    if (finding) word_trap(finding);
    return lanes_fail(warp, CUDA_ERROR_LAUNCH_FAILED);
}

static const Op *run_unsupported(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    const char *reason = (const char *)(uintptr_t)op->info->ir->immediate;
    const PtxInstruction *written = op->info->written;
    warp_report(warp, op, mask, KIND_UNSUPPORTED,
                "run it on a real card with --device gpu, or build without this feature",
                "the virtual device cannot run '%s'%s%s (line %u of the PTX)", written->spelling, *reason ? " " : "",
                reason, written->line);
    return lanes_fail(warp, CUDA_ERROR_NOT_SUPPORTED);
}

OpInfo *select_control(Builder *builder, IrInstruction *instruction) {
    static Handler *const handlers[IR_OPCODE_COUNT] = {
        [IR_BRANCH] = run_branch, [IR_EXIT_IF] = run_exit_if, [IR_JUMP] = run_jump,
        [IR_EXIT] = run_exit,     [IR_TRAP] = run_trap,       [IR_UNSUPPORTED] = run_unsupported};
    static const PtxType predicate = PTX_PRED;
    OpInfo info = {handlers[instruction->opcode], instruction->negated ? UINT64_MAX : 0, &predicate, .flow = FLOW_OWN};
    if (ir_has(instruction, IR_IS_CONDITIONAL) && way_places_of(instruction).bits) info.run = run_measured;
    return instruction->selection = arena_copy(builder->arena, &info, sizeof info);
}

void lower_control(Builder *builder, const PtxInstruction *instruction) {
    (instruction->operation == PTX_OP_CALL ? lower_call : lower_return)(builder, instruction);
}
