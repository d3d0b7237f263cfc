#include "ir/pattern.h"

#include "ir/definitions.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_CHAIN = 6, MAX_ANCESTORS = 96 };

IrValue ir_through_constant(const IrFunction *function, IrValue value) {
    const IrInstruction *copy = ir_definition(function, value);
    return copy && copy->opcode == IR_MOVE && ir_is_immediate(function, ir_input(copy, 0)) ? ir_input(copy, 0) : value;
}

void ir_find_float_registers(IrFunction *function) {
    ARRAY_EACH (each, &function->instructions) {
        for (uint32_t i = 0; each->ptx && i < (ir_has(each, IR_COMPUTES) ? each->count : each->outputs); i++) {
            IrValueInfo *info = ir_value(function, each->operands[i]);
            PtxType type = each->ptx->types[each->ptx->operation == PTX_OP_CVT && i];
            if (each->opcode == IR_SELECT && !i && type == PTX_B32) type = ir_value(function, ir_input(each, 1))->type;
            bool is_untyped = info->type == (type == PTX_F32 ? PTX_B32 : PTX_B64);
            if (info->kind == IR_REGISTER && (type == PTX_F32 || type == PTX_F64) && is_untyped) info->type = type;
        }
    }
}

static bool is_float(const IrFunction *function, IrValue value) {
    return ptx_type_class(ir_value(function, value)->type) == PTX_CLASS_FLOAT;
}

static bool is_widening(const IrInstruction *instruction) {
    return instruction->opcode == IR_CONVERT && instruction->ptx->types[0] == PTX_F64 &&
           instruction->ptx->types[1] == PTX_F32;
}

static IrValue without_negation(const IrFunction *function, IrValue value) {
    const IrInstruction *negation = ir_definition(function, value);
    return negation && negation->ptx && negation->ptx->operation == PTX_OP_NEG ? ir_input(negation, 0) : value;
}

// A register that is set again has mostly been scaled, so its first definition tells where it came from.
static IrValue float_behind(const IrFunction *function, IrValue value) {
    IrValue found = value = ir_through_constant(function, value);
    bool has_passed_abs = false;
    for (unsigned step = 0; step < LONGEST_CHAIN && ir_value(function, value)->definition_count; step++) {
        const IrInstruction *first = ir_nth_definition(function, value, 0);
        if (!first->ptx) break;
        PtxOperation operation = first->ptx->operation;
        if (operation == PTX_OP_ABS && !has_passed_abs) {
            found = value = ir_through_constant(function, ir_input(first, 0));
            has_passed_abs = true;
            continue;
        }
        if (is_widening(first)) return ir_input(first, 0);
        if (operation != PTX_OP_MOV && operation != PTX_OP_AND) break;
        // Of two halves, the high one has the exponent.
        IrValue from = operation == PTX_OP_MOV ? first->operands[first->count - 1] : ir_input(first, 0);
        if (ir_is_constant(function, from) ||
            (first->opcode == IR_MOVE && is_float(function, value) && is_float(function, from)))
            break;
        value = from;
        if (is_float(function, value)) found = value;
    }
    return found;
}

static bool is_constant_like(const IrFunction *function, IrValue value, const char *pattern) {
    const uint64_t single_exponent = 0x7f800000, double_exponent = 0x7ff0000000000000;
    const IrValueInfo *info = ir_value(function, ir_through_constant(function, value));
    if (info->kind != IR_IMMEDIATE) return false;
    uint64_t exponent = info->type == PTX_F32 ? single_exponent : double_exponent;
    if (*pattern == '!') return (info->bits & exponent) == exponent;
    uint64_t bits = strtoull(pattern + 1, NULL, 16);
    return info->bits == bits || (bits <= UINT32_MAX && info->bits == (uint64_t)(int32_t)bits);
}

static bool capture(const IrFunction *function, IrValue value, unsigned which, IrCaptures *captures) {
    value = float_behind(function, value);
    if (ir_is_immediate(function, value) ? is_constant_like(function, value, "!") : !is_float(function, value))
        return false;
    if (captures->is_bound[which])
        return without_negation(function, captures->values[which]) == without_negation(function, value);
    captures->values[which] = value;
    return captures->is_bound[which] = true;
}

// The `|`, `,`, `)` or end that follows one term.
static const char *end_of_term(const char *pattern) {
    for (unsigned depth = 0; *pattern && (depth || !strchr("|,)", *pattern)); pattern++)
        depth += (*pattern == '(') - (*pattern == ')');
    return pattern;
}

static bool inputs_match(const IrFunction *function, const IrInstruction *instruction, const char *list, bool swaps,
                         IrCaptures *captures) {
    IrCaptures tried = *captures;
    for (unsigned i = 0; *list != ')'; i++) {
        if (instruction->outputs + (i ^ swaps) >= instruction->count ||
            !ir_value_matches(function, ir_input(instruction, i ^ swaps), list + 1, &tried))
            return false;
        do list = end_of_term(list + 1);
        while (*list == '|');
    }
    // Only its user tells whether a constant is a float.
    for (unsigned i = 0; i < IR_CAPTURES && ptx_type_class(instruction->ptx->types[0]) != PTX_CLASS_FLOAT; i++)
        IR_EACH_INPUT (input, instruction)
            if (tried.is_bound[i] && *input == tried.values[i] && ir_is_immediate(function, *input)) return false;
    *captures = tried;
    return true;
}

static const char *name_of(const PtxInstruction *instruction) {
    if (instruction->operation != PTX_OP_SETP) return ptx_operation_name(instruction->operation);
    return ptx_has(instruction, PTX_MOD_EQ) || ptx_has(instruction, PTX_MOD_NE) || ptx_has(instruction, PTX_MOD_EQU) ||
                   ptx_has(instruction, PTX_MOD_NEU)
               ? "eq"
               : "lt";
}

static bool operation_matches(const IrFunction *function, const IrInstruction *instruction, const char *pattern,
                              IrCaptures *captures) {
    if (!ir_has(instruction, IR_COMPUTES)) return false;
    const char *name = name_of(instruction->ptx);
    size_t length = strlen(name);
    if (strncmp(pattern, name, length) != 0 || pattern[length] != '(') return false;
    PtxOperation operation = instruction->ptx->operation;
    bool commutes = operation == PTX_OP_SETP || operation == PTX_OP_ADD || operation == PTX_OP_MUL;
    return inputs_match(function, instruction, pattern + length, false, captures) ||
           (commutes && inputs_match(function, instruction, pattern + length, true, captures));
}

bool ir_instruction_matches(const IrFunction *function, const IrInstruction *instruction, const char *pattern,
                            IrCaptures *captures) {
    for (;; pattern++) {
        if (operation_matches(function, instruction, pattern, captures)) return true;
        pattern = end_of_term(pattern);
        if (*pattern != '|') return false;
    }
}

// The nearest is taken.
static bool ancestor_matches(const IrFunction *function, IrValue value, const char *pattern, IrCaptures *captures) {
    IrValue queue[MAX_ANCESTORS] = {value};
    for (size_t next = 0, count = 1; next < count; next++) {
        const IrInstruction *definition = ir_definition(function, queue[next]);
        if (!definition || !ir_has(definition, IR_COMPUTES)) continue;
        if (operation_matches(function, definition, pattern, captures)) return true;
        IR_EACH_INPUT (input, definition) {
            size_t same = 0;
            while (same < count && queue[same] != *input) same++;
            if (same == count && count < MAX_ANCESTORS &&
                !ir_is_constant(function, ir_through_constant(function, *input)))
                queue[count++] = *input;
        }
    }
    return false;
}

static bool term_matches(const IrFunction *function, IrValue value, const char *term, IrCaptures *captures) {
    if (*term == '_') return true;
    if (*term == '#' || *term == '!') return is_constant_like(function, value, term);
    if (*term == '^') return ancestor_matches(function, value, term + 1, captures);
    if (end_of_term(term) == term + 1) return capture(function, value, *term - 'x', captures);
    for (uint32_t n = 0; n < ir_value(function, value)->definition_count; n++)
        if (operation_matches(function, ir_nth_definition(function, value, n), term, captures)) return true;
    return false;
}

bool ir_value_matches(const IrFunction *function, IrValue value, const char *pattern, IrCaptures *captures) {
    for (;; pattern++) {
        if (term_matches(function, value, pattern, captures)) return true;
        pattern = end_of_term(pattern);
        if (*pattern != '|') return false;
    }
}
