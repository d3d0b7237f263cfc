#include "ir/polling.h"

#include "ir/locals.h"
#include "ir/slice.h"

static bool is_given_local(const IrFunction *function, const IrInstruction *call) {
    IR_EACH_INPUT (input, call)
        if (ir_points_to_local(function, *input)) return true;
    return false;
}

static bool reaches_local(const IrFunction *function, const IrInstruction *each) {
    return each->opcode == IR_CALL ? is_given_local(function, each)
                                   : ir_has(each, IR_ACCESSES) && ir_accesses_local(function, each);
}

// As ir_slice_forwards, but through shuffles, votes and calls too, and through local memory, which counts as one value.
static void mark_results(const IrFunction *function, const IrInstruction *source, bool *marks) {
    bool is_in_local = source->opcode == IR_CALL && is_given_local(function, source);
    ir_mark(marks, IR_OUTPUTS(source));
    for (bool changed = true; changed;) {
        ir_slice_forwards(function, marks);
        changed = false;
        ARRAY_EACH (each, &function->instructions) {
            bool is_given = ir_any_marked(marks, IR_INPUTS(each));
            bool is_local = (is_given || is_in_local) && reaches_local(function, each);
            if (is_local || (is_given && (each->opcode == IR_COLLECTIVE || each->opcode == IR_CALL)))
                changed |= ir_mark(marks, IR_OUTPUTS(each));
            if (is_local && !is_in_local && each->opcode != IR_LOAD) changed = is_in_local = true;
        }
    }
}

// The last instruction of the innermost loop around both, or NULL.
static const IrInstruction *loop_around(const IrFunction *function, uint32_t first, uint32_t last) {
    for (uint32_t at = last; at < function->instructions.count; at++) {
        const IrInstruction *each = &function->instructions.items[at];
        if (ir_has(each, IR_HAS_TARGET) && each->target <= first) return each;
    }
    return NULL;
}

static bool decides_loop(const IrFunction *function, const IrInstruction *branch, const IrInstruction *load) {
    uint32_t a = ir_index(function, branch), b = ir_index(function, load), first = min_u64(a, b);
    const IrInstruction *end = loop_around(function, first, max_u64(a, b));
    if (!end) return false;
    // A branch may also leave by falling into a jump, or by skipping the one that goes back.
    const IrInstruction *next = branch + 1;
    bool falls_out = branch != end && ir_has(next, IR_ENDS_FLOW) &&
                     (!ir_has(next, IR_HAS_TARGET) || next->target > ir_index(function, end));
    return falls_out || !ir_has(branch, IR_HAS_TARGET) || branch->target <= first ||
           branch->target > ir_index(function, end);
}

static IrPolling use_by(const IrFunction *function, const IrInstruction *user, const IrInstruction *load) {
    if (ir_has(user, IR_IS_CONDITIONAL)) return decides_loop(function, user, load) ? IR_POLLS : IR_TESTS;
    if (user->opcode == IR_BARRIER) return IR_POLLS;
    if (user->opcode == IR_CALL) return user->only_computes ? IR_FETCHES : IR_TESTS;
    if (user->opcode != IR_STORE || ptx_has(user->written, PTX_MOD_VOLATILE) || ir_accesses_local(function, user))
        return IR_FETCHES;
    PtxSpace space = ptx_space(user->written);
    // Without optimisation a store names no space, so only a loop suggests that it hands on a flag.
    bool may_be_shared = space == PTX_SPACE_SHARED || (!space && ir_block_of(function, load)->loop_end);
    return may_be_shared && ptx_space(load->written) != PTX_SPACE_SHARED ? IR_TESTS : IR_FETCHES;
}

// A branch may choose the result, and a store may be to a variable of the caller's.
static bool lets_escape(const IrFunction *function, const IrInstruction *user) {
    if (function->ptx->is_kernel) return false;
    PtxSpace space = ptx_space(user->written);
    if (user->opcode == IR_STORE)
        return (!space || space == PTX_SPACE_LOCAL) && !ptx_has(user->written, PTX_MOD_VOLATILE) &&
               !ir_points_to_local(function, ir_input(user, 0));
    return user->opcode == IR_RETURN || user->opcode == IR_BRANCH || (user->opcode == IR_CALL && !user->only_computes);
}

// Whether it asks which is the greater of the loaded value and another variable.
static bool ranks(const IrFunction *function, const IrInstruction *test, IrValue loaded) {
    if (test->opcode != IR_COMPARE || !test->written || ptx_has(test->written, PTX_MOD_EQ) ||
        ptx_has(test->written, PTX_MOD_NE))
        return false;
    IrValue a = ir_input(test, 0), b = ir_input(test, 1);
    return (a == loaded || b == loaded) && !ir_is_constant(function, a == loaded ? b : a);
}

// As in `if (mine > *best) *best = mine`, where a flag would be compared or replaced with a constant.
static bool keeps_extreme(const IrFunction *function, const IrInstruction *load) {
    bool is_ranked = false;
    for (size_t at = ir_index(function, load); load->outputs && at < function->instructions.count; at++) {
        const IrInstruction *each = &function->instructions.items[at];
        is_ranked |= ranks(function, each, load->operands[0]);
        if (is_ranked && each->opcode == IR_STORE && ir_input(each, 0) == ir_input(load, 0) &&
            each->immediate == load->immediate && !ir_is_constant(function, ir_input(each, 1)))
            return true;
    }
    return false;
}

IrPolling ir_polling_of(const IrFunction *function, const IrInstruction *load, bool *escapes) {
    *escapes = false;
    bool *marks = calloc(function->values.count, sizeof *marks);
    if (!marks) return IR_POLLS;
    mark_results(function, load, marks);
    IrPolling polling = IR_FETCHES;
    ARRAY_EACH (each, &function->instructions) {
        if (polling == IR_POLLS || !ir_any_marked(marks, IR_INPUTS(each))) continue;
        polling = max_u64(polling, use_by(function, each, load));
        *escapes |= lets_escape(function, each);
    }
    free(marks);
    return polling == IR_TESTS && load->opcode == IR_LOAD && keeps_extreme(function, load) ? IR_FETCHES : polling;
}
