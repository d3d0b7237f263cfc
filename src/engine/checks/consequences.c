#include "engine/checks/consequences.h"

#include "check/quirks.h"
#include "engine/state/hooks.h"
#include "ir/if_else.h"

static bool is_math_routine(const char *name) { return quirk_applies(QUIRK_MATH_ROUTINE, name); }

// Whether a wrong value in this input can do no more than give a wrong result.
static bool only_computes_with(const IrInstruction *instruction, size_t input) {
    if (instruction->opcode == IR_REM) return !input;
    if (instruction->opcode != IR_COMPUTE) return ir_has(instruction, IR_COMPUTES);
    switch (instruction->ptx ? instruction->ptx->operation : PTX_OP_COUNT) {
    case PTX_OP_DIV:
    case PTX_OP_REM: return !input;
    case PTX_OP_ADD:
    case PTX_OP_SUB:
    case PTX_OP_MUL:
    case PTX_OP_MAD:
    case PTX_OP_FMA:
    case PTX_OP_MIN:
    case PTX_OP_MAX:
    case PTX_OP_ABS:
    case PTX_OP_NEG: return true;
    default: return false;
    }
}

static unsigned of_values(const uint8_t *found, const IrValue *values, size_t count) {
    unsigned all = 0;
    for (size_t i = 0; i < count; i++) all |= found[values[i]];
    return all;
}

static unsigned of_input(const IrFunction *function, const uint8_t *found, const IrInstruction *instruction,
                         size_t input) {
    if (instruction->opcode == IR_EXIT_IF) return 0;
    if (instruction->opcode == IR_STORE) return input ? CONSEQUENCE_STORE : CONSEQUENCE_FAULT;
    if (instruction->opcode == IR_BRANCH) {
        IrIfElse arms;
        ir_find_if_else(function, instruction, is_math_routine, &arms);
        return arms.join ? of_values(found, arms.results, arms.result_count) : 0;
    }
    return only_computes_with(instruction, input) ? of_values(found, instruction->operands, instruction->outputs)
                                                  : CONSEQUENCE_FAULT;
}

// For each value; NULL when memory runs out.
static uint8_t *analyse(const IrFunction *function) {
    uint8_t *found = calloc(function->values.count, 1);
    for (bool changed = found; changed;) {
        changed = false;
        for (size_t at = function->instructions.count; at--;) {
            const IrInstruction *instruction = &function->instructions.items[at];
            for (size_t input = 0; input < instruction->count - instruction->outputs; input++) {
                uint8_t *own = &found[ir_input(instruction, input)];
                unsigned more = of_input(function, found, instruction, input) & ~*own;
                changed |= more;
                *own |= more;
            }
        }
    }
    return found;
}

unsigned consequences_of(Warp *warp, const Op *load) {
    Launch *launch = warp_launch(warp);
    if (warp->frame->parent || debugger_hooks) return CONSEQUENCE_FAULT;
    uint8_t *found = __atomic_load_n(&launch->consequences, __ATOMIC_ACQUIRE);
    if (UNLIKELY(!found)) {
        pthread_mutex_lock(&launch->lock);
        found = launch->consequences ?: analyse(&warp->frame->code->ir);
        __atomic_store_n(&launch->consequences, found, __ATOMIC_RELEASE);
        pthread_mutex_unlock(&launch->lock);
    }
    return found ? of_values(found, load->info->ir->operands, load->info->outputs) : CONSEQUENCE_FAULT;
}
