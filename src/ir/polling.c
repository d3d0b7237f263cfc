#include "ir/polling.h"

#include "ir/slice.h"

// As ir_slice_forwards, but through shuffles and votes too.
static void mark_results(const IrFunction *function, bool *marks) {
    for (bool changed = true; changed;) {
        ir_slice_forwards(function, marks);
        changed = false;
        ARRAY_EACH (each, &function->instructions)
            if (each->opcode == IR_COLLECTIVE && ir_any_marked(marks, IR_INPUTS(each)))
                changed |= ir_mark(marks, IR_OUTPUTS(each));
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
    if (user->opcode == IR_CALL || user->opcode == IR_RETURN || user->opcode == IR_BARRIER) return IR_POLLS;
    if (user->opcode != IR_STORE || ptx_has(user->written, PTX_MOD_VOLATILE)) return IR_FETCHES;
    PtxSpace space = ptx_space(user->written);
    if (space == PTX_SPACE_LOCAL || space == PTX_SPACE_PARAM) return IR_POLLS;
    // Without optimisation a store names no space, so only a loop suggests that it hands on a flag.
    bool may_be_shared = space == PTX_SPACE_SHARED || (!space && ir_block_of(function, load)->loop_end);
    return may_be_shared && ptx_space(load->written) != PTX_SPACE_SHARED ? IR_TESTS : IR_FETCHES;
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

IrPolling ir_polling_of(const IrFunction *function, const IrInstruction *load) {
    bool *marks = calloc(function->values.count, sizeof *marks);
    if (!marks) return IR_POLLS;
    ir_mark(marks, IR_OUTPUTS(load));
    mark_results(function, marks);
    IrPolling polling = IR_FETCHES;
    ARRAY_EACH (each, &function->instructions)
        if (polling != IR_POLLS && ir_any_marked(marks, IR_INPUTS(each)))
            polling = max_u64(polling, use_by(function, each, load));
    free(marks);
    return polling == IR_TESTS && keeps_extreme(function, load) ? IR_FETCHES : polling;
}
