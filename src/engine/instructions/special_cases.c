// An inlined routine is judged where it chooses the constant (ir/special_cases.h). Without optimisation a routine is a
// call of a function that has no lines, and is judged as a whole.
#include "engine/instructions/special_cases.h"

#include "base/invariant.h"
#include "check/arithmetic/nonfinite.h"
#include "engine/checks/bad_values.h"
#include "engine/checks/taint.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/options.h"
#include "engine/rows.h"
#include "engine/state/warp.h"
#include "ir/special_cases.h"
#include "ir/translate.h"
#include "ptx/ptx.h"

#include <stdio.h>
#include <string.h>

// The op's operands. It leaves the result as it is.
enum { OUTPUT, RESULT, GUARD, FIRST_ARGUMENT };
enum { MAX_ARGUMENTS = 4 };

typedef struct RoutineCheck {
    const char *words;
    bool negated, is_whole;
} RoutineCheck;

static Undefined judge_result(const Op *op, Warp *warp, unsigned lane, Undefined own) {
    const RoutineCheck *check = (const RoutineCheck *)(uintptr_t)op->detail;
    const FloatLayout *layout = float_layout_of(op->info->types[RESULT]);
    uint64_t result = operand_read(op, warp->registers, RESULT, lane);
    Finiteness made = finiteness_of(layout, result), given = IS_FINITE;
    if (!made || (own.bits && !(check->is_whole && taint_is_nonfinite(own.taint)))) return own;
    Birth birth = {made == IS_NAN ? FAULT_NAN : FAULT_INFINITY, .type = layout->element,
                   .result = float_decode(layout->element, result), .routine = check->words};
    for (unsigned at = FIRST_ARGUMENT; at < op->info->count; at++) {
        const FloatLayout *its = float_layout_of(op->info->types[at]);
        uint64_t bits = operand_read(op, warp->registers, at, lane);
        Undefined argument = taint_get(warp, op, at, lane);
        if (argument.bits && (check->is_whole || taint_is_fault(argument.taint)))
            return own.bits ? own : (Undefined){UINT64_MAX, argument.taint | TAINT_COMPUTED};
        if (birth.operand_count < FAULT_OPERANDS)
            birth.operands[birth.operand_count++] = its->count ? float_decode(its->element, bits) : (int32_t)bits;
        if (its->count) given = max_u64(given, float_is_mask(its, bits) ? IS_INFINITE : finiteness_of(its, bits));
    }
    Taint taint = made > given ? bad_value_intern(warp, op, lane, birth) : 0;
    return (Undefined){taint ? UINT64_MAX : 0, taint};
}

static NOINLINE void judge_lanes(const Op *op, Warp *warp, LaneMask mask, LaneMask chosen) {
    FOR_EACH_BIT (lane, mask) {
        Undefined own = taint_get(warp, op, RESULT, lane);
        taint_set(warp, op, OUTPUT, lane, chosen >> lane & 1 ? judge_result(op, warp, lane, own) : own);
    }
}

static const Op *run_check(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    const RoutineCheck *check = (const RoutineCheck *)(uintptr_t)op->detail;
    LaneMask guard = *(const LaneMask *)op_input(op, registers, GUARD),
             chosen = mask & (check->negated ? ~guard : guard);
    const FloatLayout *layout = float_layout_of(op->info->types[RESULT]);
    ASSERT(op->operands[OUTPUT] == op->operands[RESULT]);
    if (UNLIKELY(warp->op_is_tainted) ||
        (chosen && row_has_nonfinite(op_input(op, registers, RESULT), layout, layout->bits == 64)))
        judge_lanes(op, warp, mask, chosen);
    return op + 1;
}

// `terms` has the result, the guard and the arguments in their places.
static void lower_check(Builder *builder, RoutineCheck check, Term *terms, size_t count) {
    terms[OUTPUT] = terms[RESULT];
    const RoutineCheck *kept = arena_copy(builder->arena, &check, sizeof check);
    const PtxInstruction *copy =
        ir_make_up(&builder->ir, (PtxInstruction){PTX_OP_MOV, .types = {terms->type}}, &(PtxOperand){0});
    builder->ir.failed |= !kept || !check.words;
    lower_op(builder, IR_COMPUTE, run_check, (uintptr_t)kept, terms, 1, count)->ir->ptx = copy;
}

// The two forms of a function number the body's registers alike, but not their constants.
static Term term_for(Builder *builder, IrValue value, PtxType type_of_constant) {
    const IrValueInfo *info = ir_value(&builder->as_written, value);
    if (info->kind != IR_IMMEDIATE) return (Term){value, info->type};
    return lower_constant(builder, info->type == PTX_F32 ? PTX_F32 : type_of_constant, info->bits);
}

static void lower_inlined(Builder *builder, const IrSpecialCase *found) {
    Term terms[FIRST_ARGUMENT + IR_CAPTURES] = {[RESULT] = term_for(builder, found->result, PTX_NONE),
                                                [GUARD] = found->is_guarded ? (Term){found->guard, PTX_PRED}
                                                                            : lower_constant(builder, PTX_PRED, true)};
    size_t count = FIRST_ARGUMENT;
    for (unsigned i = 0; i < IR_CAPTURES && found->arguments.is_bound[i]; i++)
        terms[count++] = term_for(builder, found->arguments.values[i], PTX_F64);
    lower_check(builder, (RoutineCheck){found->words, found->is_guarded && found->negated}, terms, count);
}

static bool is_whole_routine(const PtxFunction *function) {
    const PtxBody *body = function->module->has_debug_info ? ptx_body(function, &(PtxError){0}) : NULL;
    return body && body->instruction_count && !body->instructions[body->instruction_count - 1].source;
}

// NULL for any other function. Even with optimisation, pow calls its inner part.
static const char *routine_called_by(const PtxInstruction *call) {
    if (call->operation != PTX_OP_CALL || call->operands[1].kind != PTX_OPERAND_FUNCTION) return NULL;
    const PtxFunction *callee = call->operands[1].function->definition;
    if (!callee || !callee->has_body) return NULL;
    if (strstr(callee->name, "__internal_accurate_pow")) return "pow";
    return is_whole_routine(callee) ? callee->name : NULL;
}

static bool moves_parameter(const PtxInstruction *instruction, PtxOperation operation) {
    return instruction->operation == operation && instruction->operand_count == 2 &&
           ptx_space(instruction) == PTX_SPACE_PARAM;
}

// A call stands between the stores of its arguments and the load of its result.
static void lower_called(Builder *builder, const PtxInstruction *load) {
    static const char *const lists[MAX_ARGUMENTS] = {"$x", "$x, $y", "$x, $y, $z", "$x, $y, $z, ..."};
    const PtxInstruction *start = builder->body->instructions, *call = load - 1, *first = call;
    PtxType type = load->types[0];
    if ((type != PTX_F32 && type != PTX_F64) || load->operands->kind != PTX_OPERAND_REGISTER) return;
    const char *name = routine_called_by(call);
    if (!name) return;
    while (first > start && moves_parameter(first - 1, PTX_OP_ST)) first--;
    Term terms[FIRST_ARGUMENT + MAX_ARGUMENTS] = {
        [RESULT] = {load->operands->index, type}, [GUARD] = lower_constant(builder, PTX_PRED, true)};
    size_t count = FIRST_ARGUMENT;
    bool takes_float = false;
    for (const PtxInstruction *store = first; store < call; store++) {
        bool is_float = float_layout_of(store->types[0])->count;
        if (!is_float && ptx_type_bits(store->types[0]) != 32) continue;
        if (count == COUNT_OF(terms) || store->operands[1].kind == PTX_OPERAND_VECTOR) return;
        terms[count++] = lower_input(builder, &store->operands[1], store->types[0]);
        takes_float |= is_float;
    }
    if (!takes_float || call->operands[2].count != call - first) return;
    char words[80];
    (void)snprintf(words, sizeof words, "%.60s(%s)", name, lists[count - FIRST_ARGUMENT - 1]);
    lower_check(builder, (RoutineCheck){arena_string(builder->arena, words, strlen(words)), .is_whole = true}, terms,
                count);
}

void special_cases_prepare(Builder *builder) {
    const PtxBody *body = builder->body;
    IrFunction *written = &builder->as_written;
    if (!engine_checks(CHECK_ARITHMETIC) || is_whole_routine(builder->function) || !ir_may_have_special_cases(body))
        return;
    builder->special_cases = ARENA_NEW(&builder->scratch, const IrSpecialCase *, body->instruction_count);
    builder->ir.failed |=
        !builder->special_cases || (!written->body && !ir_translate(written, builder->function, body));
    if (!builder->ir.failed) ir_find_float_registers(written);
    ARRAY_EACH (instruction, &written->instructions) {
        IrSpecialCase found;
        if (builder->ir.failed || !ir_find_special_case(written, instruction, &found)) continue;
        builder->ir.failed |= !(builder->special_cases[found.after - body->instructions] =
                                    arena_copy(&builder->scratch, &found, sizeof found));
    }
}

void special_cases_lower(Builder *builder, const PtxInstruction *instruction) {
    size_t index = ((uintptr_t)instruction - (uintptr_t)builder->body->instructions) / sizeof *instruction;
    if (index >= builder->body->instruction_count || !engine_checks(CHECK_ARITHMETIC)) return;
    if (builder->special_cases && builder->special_cases[index])
        lower_inlined(builder, builder->special_cases[index]);
    else if (index && moves_parameter(instruction, PTX_OP_LD))
        lower_called(builder, instruction);
}
