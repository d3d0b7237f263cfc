#include "ir/special_cases.h"

#include "ir/definitions.h"

enum { LONGEST_ROUTINE = 2500, MAX_OTHERS = 2, DEEPEST_TEST = 3 };

typedef struct CaseShape {
    const char *words, *chosen, *test, *others[MAX_OTHERS];
} CaseShape;

static const CaseShape shapes[] = {
#define CASE(words, chosen, test, ...) {words, chosen, test, {__VA_ARGS__}},
#include "ir/special_cases.def"
#undef CASE
};

static bool has_full_exponent(const PtxOperand *operand) {
    const int64_t of_single = 0x7f800000, of_high_word = 0x7ff00000, of_double = of_high_word << 32;
    switch (operand->kind) {
    case PTX_OPERAND_FLOAT: return (operand->value & of_single) == of_single;
    case PTX_OPERAND_DOUBLE: return (operand->value & of_double) == of_double;
    case PTX_OPERAND_INTEGER: return operand->value == of_single || operand->value == of_high_word;
    default: return false;
    }
}

bool ir_may_have_special_cases(const PtxBody *body) {
    for (const PtxInstruction *each = body->instructions; each < body->instructions + body->instruction_count; each++)
        for (unsigned i = 1; i < each->operand_count; i++)
            if (has_full_exponent(&each->operands[i])) return true;
    return false;
}

static bool test_matches(const IrFunction *function, IrValue predicate, const char *pattern, IrCaptures *captures,
                         unsigned depth) {
    const IrInstruction *logic = ir_definition(function, predicate);
    if (!depth || !logic || logic->opcode < IR_AND || logic->opcode > IR_NOT)
        return ir_value_matches(function, predicate, pattern, captures);
    IR_EACH_INPUT (input, logic)
        if (test_matches(function, *input, pattern, captures, depth - 1)) return true;
    return false;
}

// The nearest is taken.
static bool neighbour_matches(const IrFunction *function, const IrInstruction *choice, const char *pattern,
                              IrCaptures *captures) {
    size_t before = ir_index(function, choice), after = function->instructions.count - 1 - before;
    for (size_t distance = 1; distance <= min_u64(LONGEST_ROUTINE, max_u64(before, after)); distance++)
        if ((distance <= before && ir_instruction_matches(function, choice - distance, pattern, captures)) ||
            (distance <= after && ir_instruction_matches(function, choice + distance, pattern, captures)))
            return true;
    return false;
}

// `arm` is the input of a selection that is chosen, or NULL if it is the whole instruction.
static bool has_shape(const IrFunction *function, const IrInstruction *choice, const IrValue *arm, IrValue test,
                      IrSpecialCase *found) {
    for (const CaseShape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        IrCaptures captures = {0};
        bool matches =
            test_matches(function, test, shape->test, &captures, DEEPEST_TEST) &&
            ((arm && ir_value_matches(function, *arm, shape->chosen, &captures)) ||
             (choice->opcode != IR_SELECT && ir_instruction_matches(function, choice, shape->chosen, &captures)));
        for (size_t i = 0; matches && i < MAX_OTHERS && shape->others[i]; i++)
            matches = neighbour_matches(function, choice, shape->others[i], &captures);
        if (!matches) continue;
        found->words = shape->words;
        found->arguments = captures;
        return true;
    }
    return false;
}

static bool is_special_selection(const IrFunction *function, const IrInstruction *choice, IrSpecialCase *found) {
    const IrValue *arms = choice->operands + 1;
    found->guard = arms[2];
    for (unsigned i = 0; i < 2; i++) {
        found->negated = i;
        found->is_guarded = !ir_is_immediate(function, arms[!i]);
        if (has_shape(function, choice, &arms[i], found->guard, found)) return true;
    }
    return false;
}

// The branch that alone leads to a block, or NULL.
static const IrInstruction *branch_into(const IrFunction *function, const IrBlock *block) {
    for (unsigned step = 0; step < DEEPEST_TEST && block->predecessor_count == 1; step++) {
        const IrInstruction *last = ir_last(function, *block->predecessors);
        if (last->opcode == IR_BRANCH) return last;
        block = ir_block_of(function, last);
    }
    return NULL;
}

// It stands in an arm of its own, or before a branch that skips the other arm.
static bool is_special_move(const IrFunction *function, const IrInstruction *choice, IrSpecialCase *found) {
    if (ir_definition(function, found->result)) return false;
    const IrInstruction *branch = ir_last(function, choice->block);
    if (branch->opcode == IR_BRANCH) {
        found->is_guarded = true;
        found->guard = *branch->operands;
        found->negated = branch->negated;
        found->after = branch[-1].written;
    } else {
        branch = branch_into(function, ir_block_of(function, choice));
    }
    const IrValue *copied = choice->opcode == IR_MOVE ? choice->operands + 1 : NULL;
    return branch && has_shape(function, choice, copied, *branch->operands, found);
}

bool ir_find_special_case(const IrFunction *function, const IrInstruction *choice, IrSpecialCase *found) {
    if (!ir_has(choice, IR_COMPUTES) || choice->outputs != 1) return false;
    *found = (IrSpecialCase){.after = choice->written, *choice->operands};
    PtxType type = ir_value(function, found->result)->type;
    if (type != PTX_F32 && type != PTX_F64) return false;
    if (choice->opcode == IR_SELECT) return is_special_selection(function, choice, found);
    PtxOperation operation = choice->ptx->operation;
    return (operation == PTX_OP_MOV || operation == PTX_OP_ADD || operation == PTX_OP_XOR) &&
           is_special_move(function, choice, found);
}
