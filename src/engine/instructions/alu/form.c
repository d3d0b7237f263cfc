#include "engine/instructions/alu/form.h"

#include "engine/checks/taint.h"
#include "engine/rows.h"
#include "host/x86_64/float_mode.h"

// Whether `name` is one of the alternatives of the pattern's word that starts at `word`.
static bool word_allows(const char *word, const char *name) {
    for (;; word++) {
        const char *letter = name;
        while (*letter && *letter == *word) letter++, word++;
        const char *matched = word;
        while (*word && *word != '|' && *word != '.' && *word != '?') word++;
        if (!*letter && word == matched && letter != name) return true;
        if (*word != '|') return false;
    }
}

// Marks the first modifier that the word allows and no earlier word took.
static bool take_modifier(const char *word, const PtxInstruction *instruction, uint32_t *taken) {
    for (unsigned i = 0; i < instruction->modifier_count; i++) {
        if (*taken >> i & 1 || !word_allows(word, ptx_modifier_name(instruction->modifiers[i]))) continue;
        *taken |= 1u << i;
        return true;
    }
    return false;
}

static bool later_words_fit(const char *pattern, const PtxInstruction *instruction) {
    unsigned types = 0;
    uint32_t modifiers = 0;
    for (const char *end = strchrnul(pattern, '.'); *end;) {
        const char *word = end + 1;
        end = strchrnul(word, '.');
        if (types < instruction->type_count && word_allows(word, ptx_type_name(instruction->types[types])))
            types++;
        else if (!take_modifier(word, instruction, &modifiers) && end[-1] != '?')
            return false;
    }
    return types == instruction->type_count && modifiers == low_bits(instruction->modifier_count);
}

bool spelling_fits(const char *pattern, const PtxInstruction *instruction) {
    return word_allows(pattern, ptx_operation_name(instruction->operation)) && later_words_fit(pattern, instruction);
}

typedef struct ModifierMeaning {
    uint16_t flags;
    Rounding rounding;
    uint8_t outcomes;
} ModifierMeaning;

enum { LESS = OUTCOME_LESS, EQUAL = OUTCOME_EQUAL, GREATER = OUTCOME_GREATER, UNORDERED = OUTCOME_UNORDERED };

// clang-format off
static const ModifierMeaning meanings[PTX_MOD_COUNT] = {
    [PTX_MOD_FTZ] = {MODE_FTZ}, [PTX_MOD_SAT] = {MODE_SAT}, [PTX_MOD_SATFINITE] = {MODE_SATFINITE},
    [PTX_MOD_RELU] = {MODE_RELU}, [PTX_MOD_PROPAGATE_NAN] = {MODE_PROPAGATE_NAN}, [PTX_MOD_XORSIGN] = {MODE_XORSIGN},
    [PTX_MOD_ABS] = {MODE_ABS}, [PTX_MOD_CC] = {MODE_CC}, [PTX_MOD_CLAMP] = {MODE_CLAMP},
    [PTX_MOD_SHIFTAMT] = {MODE_SHIFTAMT}, [PTX_MOD_PO] = {MODE_PLUS_ONE},
    [PTX_MOD_RZ] = {0, ROUND_TO_ZERO}, [PTX_MOD_RM] = {0, ROUND_DOWN}, [PTX_MOD_RP] = {0, ROUND_UP},
    [PTX_MOD_RNI] = {MODE_INTEGRAL}, [PTX_MOD_RZI] = {MODE_INTEGRAL, ROUND_TO_ZERO},
    [PTX_MOD_RMI] = {MODE_INTEGRAL, ROUND_DOWN}, [PTX_MOD_RPI] = {MODE_INTEGRAL, ROUND_UP},
    [PTX_MOD_EQ] = {.outcomes = EQUAL}, [PTX_MOD_EQU] = {.outcomes = EQUAL | UNORDERED},
    [PTX_MOD_NE] = {.outcomes = LESS | GREATER}, [PTX_MOD_NEU] = {.outcomes = LESS | GREATER | UNORDERED},
    [PTX_MOD_LT] = {.outcomes = LESS}, [PTX_MOD_LTU] = {.outcomes = LESS | UNORDERED},
    [PTX_MOD_LE] = {.outcomes = LESS | EQUAL}, [PTX_MOD_LEU] = {.outcomes = LESS | EQUAL | UNORDERED},
    [PTX_MOD_GT] = {.outcomes = GREATER}, [PTX_MOD_GTU] = {.outcomes = GREATER | UNORDERED},
    [PTX_MOD_GE] = {.outcomes = GREATER | EQUAL}, [PTX_MOD_GEU] = {.outcomes = GREATER | EQUAL | UNORDERED},
    [PTX_MOD_LO] = {.outcomes = LESS}, [PTX_MOD_LS] = {.outcomes = LESS | EQUAL},
    [PTX_MOD_HI] = {MODE_HI, .outcomes = GREATER}, [PTX_MOD_HS] = {.outcomes = GREATER | EQUAL},
    [PTX_MOD_NUM] = {.outcomes = LESS | EQUAL | GREATER}, [PTX_MOD_NAN] = {.outcomes = UNORDERED},
};
// clang-format on

static Mode mode_from(const PtxInstruction *instruction) {
    Mode mode = {instruction->operation, instruction->types[0], instruction->types[instruction->type_count > 1]};
    for (unsigned i = 0; i < instruction->modifier_count; i++) {
        PtxModifier modifier = instruction->modifiers[i];
        ModifierMeaning meaning = meanings[modifier];
        mode.flags |= meaning.flags;
        mode.rounding |= meaning.rounding;
        mode.outcomes |= meaning.outcomes;
        if (!meaning.flags && !meaning.rounding && !meaning.outcomes && modifier != PTX_MOD_WRAP)
            mode.variant = modifier;
    }
    return mode;
}

static bool operands_fit(const AluForm *row, const PtxInstruction *instruction) {
    unsigned written[2] = {0}, wanted[2] = {0}; // outputs, inputs
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        const PtxOperand *operand = &instruction->operands[i];
        bool several = operand->kind == PTX_OPERAND_VECTOR || operand->kind == PTX_OPERAND_PAIR;
        written[i > 0] += several ? operand->count : 1;
    }
    for (unsigned i = 0; i < OP_OPERANDS && row->operands[i]; i++)
        wanted[i >= row->outputs] += row->operands[i] != OPERAND_CARRY;
    return written[0] == wanted[0] && written[1] == wanted[1];
}

static PtxType operand_type(unsigned operand, const PtxInstruction *instruction) {
    PtxType first = instruction->types[0];
    switch (operand) {
    case OPERAND_FIRST_TYPE: return first;
    case OPERAND_SECOND_TYPE: return instruction->types[1];
    case OPERAND_LAST_TYPE: return instruction->types[instruction->type_count - 1];
    case OPERAND_CARRY: return PTX_U32;
    default:
        return ptx_type_class(operand) == PTX_CLASS_BITS && ptx_type_bits(operand) == ptx_type_bits(first) ? first
                                                                                                           : operand;
    }
}

static void fill_form(const AluForm *row, const PtxInstruction *instruction, Form *form) {
    Mode mode = mode_from(instruction);
    memcpy(&form->detail, &mode, sizeof mode);
    form->run = row->run;
    form->flow = row->flow == FLOW_HALVES && ptx_type_bits(mode.source) == 16 ? FLOW_COMPUTE : row->flow;
    form->steering = row->steering;
    form->outputs = row->outputs;
    for (unsigned i = 0; i < OP_OPERANDS && row->operands[i]; i++) {
        form->types[form->count++] = operand_type(row->operands[i], instruction);
        if (row->operands[i] == OPERAND_CARRY) *(i < row->outputs ? &form->writes_carry : &form->reads_carry) = true;
    }
}

bool alu_select_from(const AluForm *const *tables, const PtxInstruction *instruction, Form *form) {
    const char *operation = ptx_operation_name(instruction->operation);
    for (; *tables; tables++) {
        for (const AluForm *row = *tables; row->spelling; row++) {
            if (!word_allows(row->spelling, operation) || !later_words_fit(row->spelling, instruction) ||
                !operands_fit(row, instruction))
                continue;
            fill_form(row, instruction, form);
            return true;
        }
    }
    return false;
}

// The call through a pointer keeps the compiler from moving arithmetic across the change of mode.
NOINLINE const Op *alu_run_directed(Handler *handler, const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    HostFloatMode before = host_enter_rounding(mode_of(op).rounding);
    const Op *next = handler(op, warp, registers, mask);
    host_set_float_mode(before);
    return next;
}

const Op *alu_run_by_lane(LaneFunction *function, const Op *op, uint8_t *registers, LaneMask mask) {
    unsigned outputs = op->info->outputs, count = op->info->count, bits[OP_OPERANDS] = {0};
    bool is_signed[OP_OPERANDS];
    RowClass classes[OP_OPERANDS] = {0};
    for (unsigned i = 0; i < count; i++) {
        classes[i] = row_class_of(op->info->types[i]);
        bits[i] = ptx_type_bits(op->info->types[i]);
        is_signed[i] = type_is_signed(op->info->types[i]);
    }
    FOR_EACH_BIT (lane, mask) {
        uint64_t inputs[OP_OPERANDS] = {0};
        for (unsigned i = outputs; i < count; i++)
            inputs[i - outputs] =
                extend_bits(row_read(op_input(op, registers, i), classes[i], lane), bits[i], is_signed[i]);
        uint64_t result = function(op, inputs);
        for (unsigned i = 0, shift = 0; i < outputs; shift += bits[i++])
            row_write(op_output(op, registers, i), classes[i], lane, result >> shift);
    }
    return op + 1;
}

void alu_taint_parts(LaneFunction *undefined_of, const Op *op, Warp *warp, LaneMask mask) {
    if (LIKELY(!taint_present(warp)) || !taint_in_inputs(warp, op, mask)) return;
    FOR_EACH_BIT (lane, mask) {
        uint64_t inputs[OP_OPERANDS] = {0};
        Taint taint = 0;
        for (unsigned i = op->info->count; i-- > 1;) {
            Undefined undefined = taint_get(warp, op, i, lane);
            inputs[i - 1] = undefined.bits;
            if (undefined.bits) taint = undefined.taint;
        }
        uint64_t bits = undefined_of(op, inputs);
        if (bits) taint_set(warp, op, 0, lane, (Undefined){bits, taint | TAINT_COMPUTED});
    }
}
