// Instructions that are described by a Form, and those that do nothing here.
#include "engine/instructions/forms.h"

#include "engine/instructions/async_matrix/tcgen05.h"
#include "engine/instructions/collective.h"
#include "engine/instructions/launch_control.h"
#include "engine/instructions/texture/texture.h"
#include "engine/lower/form.h"
#include "engine/lower/local_layout.h"
#include "engine/lower/special.h"
#include "engine/rows.h"

void lower_form(Builder *builder, const PtxInstruction *instruction) {
    PtxFamily family = ptx_operation_family(instruction->operation);
    FormSelector *select = family == PTX_FAMILY_MATRIX    ? builder->isa->select_matrix
                           : family == PTX_FAMILY_TEXTURE ? texture_select
                                                          : builder->isa->select;
    Form form = {0};
    if (!select(instruction, &form)) {
        ir_refuse(&builder->ir, "");
        return;
    }
    if (form.whole_warp) lower_gathering(builder);
    lower_with_form(builder, instruction, &form);
}

static void lower_wide_move(Builder *builder, const PtxInstruction *instruction) {
    Term to[MAX_ELEMENTS], from[MAX_ELEMENTS];
    size_t count = lower_elements(builder, &instruction->operands[1], instruction->types[0], false, from);
    if (count != lower_elements(builder, &instruction->operands[0], instruction->types[0], true, to))
        ir_refuse(&builder->ir, "");
    for (size_t i = 0; i < count && !builder->ir.refusal; i++) lower_move(builder, to[i], from[i]);
}

// An add to the start of the local depot names one of its arrays, which we have moved.
static void lower_add_to_depot(Builder *builder, const PtxInstruction *instruction) {
    const PtxOperand *operands = instruction->operands;
    Term terms[] = {lower_output(builder, &operands[0], PTX_S64), lower_input(builder, &operands[1], PTX_S64),
                    lower_constant(builder, PTX_S64, lower_depot_offset(builder, &operands[1], operands[2].value))};
    lower_made_up(builder, PTX_OP_ADD, PTX_S64, PTX_NONE, terms, COUNT_OF(terms));
}

void lower_arithmetic(Builder *builder, const PtxInstruction *instruction) {
    const PtxOperand *operands = instruction->operands;
    bool is_move = instruction->operation == PTX_OP_MOV && instruction->operand_count == 2;
    if (is_move && operands[1].kind == PTX_OPERAND_SPECIAL && operands[0].kind == PTX_OPERAND_REGISTER)
        lower_special(builder, &operands[1], &operands[0]);
    else if (is_move && (instruction->types[0] == PTX_B128 || ptx_has(instruction, PTX_MOD_V2) ||
                         ptx_has(instruction, PTX_MOD_V4)))
        lower_wide_move(builder, instruction);
    else if (instruction->operation == PTX_OP_ADD && instruction->operand_count == 3 &&
             operands[2].kind == PTX_OPERAND_INTEGER &&
             lower_depot_offset(builder, &operands[1], operands[2].value) != operands[2].value)
        lower_add_to_depot(builder, instruction);
    else if (!lower_pair_mask(builder, instruction))
        lower_form(builder, instruction);
}

static const Op *run_sleep(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    uint64_t nanoseconds = lane32(op, registers, 0, __builtin_ctz(mask));
    warp->block->cluster->clock += nanoseconds * warp_launch(warp)->request.profile->clock_khz / 1000000;
    return op + 1;
}

void lower_hint(Builder *builder, const PtxInstruction *instruction) {
    if (instruction->operation == PTX_OP_NANOSLEEP && lower_expect(builder, instruction, 1, 1)) {
        Term time = lower_input(builder, instruction->operands, PTX_U32);
        lower_op(builder, IR_EFFECT, run_sleep, 0, &time, 0, 1);
    } else if (instruction->operation == PTX_OP_GRIDDEPCONTROL) {
        lower_grid_dependency(builder, instruction);
    } else if (instruction->operation == PTX_OP_CREATEPOLICY && lower_expect(builder, instruction, 1, 4)) {
        lower_move(builder, lower_output(builder, instruction->operands, PTX_B64), lower_constant(builder, PTX_B64, 0));
    }
}
