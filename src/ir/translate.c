#include "ir/translate.h"

#include "ir/builder.h"
#include "ir/definitions.h"

#include <string.h>

typedef ARRAY(IrValue) Operands;

static IrValue read_special(IrBuilder *builder, const PtxOperand *operand) {
    static const IrOpcode opcodes[PTX_SPECIAL_COUNT] = {[PTX_SPECIAL_TID] = IR_THREAD_ID,
                                                        [PTX_SPECIAL_LANEID] = IR_THREAD_ID,
                                                        [PTX_SPECIAL_CTAID] = IR_BLOCK_ID,
                                                        [PTX_SPECIAL_NTID] = IR_LAUNCH_SIZE,
                                                        [PTX_SPECIAL_NCTAID] = IR_LAUNCH_SIZE};
    bool has_axis = (uint64_t)operand->value < IR_LANE_AXIS;
    IrValue value = ir_new_value(builder, ptx_special_type(operand->index));
    IrInstruction *read = ir_append(builder, has_axis ? opcodes[operand->index] ?: IR_EFFECT : IR_EFFECT, 1, 1);
    if (read->count) read->operands[0] = value;
    read->immediate = operand->index == PTX_SPECIAL_LANEID ? IR_LANE_AXIS : operand->value;
    if (operand->index == PTX_SPECIAL_NCTAID) read->immediate += IR_LANE_AXIS; // the grid's axes follow the block's
    return value;
}

static IrValue scalar(IrBuilder *builder, const PtxOperand *operand) {
    switch (operand->kind) {
    case PTX_OPERAND_REGISTER: return operand->index;
    case PTX_OPERAND_INTEGER:
    case PTX_OPERAND_DOUBLE: return ir_immediate(builder, PTX_B64, operand->value);
    case PTX_OPERAND_FLOAT: return ir_immediate(builder, PTX_F32, operand->value);
    case PTX_OPERAND_SPECIAL: return read_special(builder, operand);
    default: break;
    }
    IrValue value = ir_new_value(builder, PTX_B64);
    if (operand->kind == PTX_OPERAND_VARIABLE && !builder->failed)
        *ir_value(builder->function, value) =
            (IrValueInfo){IR_SYMBOL, PTX_B64, IR_SAME_IN_LAUNCH, .bits = operand->value, .variable = operand->variable};
    return value;
}

static void flatten(IrBuilder *builder, Operands *flat, const PtxOperand *operand, bool is_output) {
    if (operand->kind >= PTX_OPERAND_ADDRESS) {
        for (size_t i = 0; i < operand->count; i++) flatten(builder, flat, &operand->elements[i], is_output);
        return;
    }
    bool is_dropped = is_output && operand->kind != PTX_OPERAND_REGISTER;
    IrValue value = is_dropped ? ir_new_value(builder, PTX_B64) : scalar(builder, operand);
    builder->failed |= !ARRAY_PUSH(flat, value);
}

static IrInstruction *append(IrBuilder *builder, IrOpcode opcode, Operands *flat, size_t outputs) {
    IrInstruction *made = ir_append(builder, opcode, outputs, flat->count);
    if (made->count && flat->items) memcpy(made->operands, flat->items, made->count * sizeof(IrValue));
    ARRAY_FREE(flat);
    return made;
}

static bool is_kernel_parameter(const IrFunction *function, const PtxOperand *base) {
    return base->kind == PTX_OPERAND_VARIABLE && ptx_kernel_parameter(function->ptx, base->variable) >= 0;
}

static void translate(IrBuilder *builder, const PtxInstruction *instruction) {
    PtxOperation operation = instruction->operation;
    Operands flat = {0};
    bool has_result = ptx_has_result(instruction);
    if (has_result) flatten(builder, &flat, instruction->operands, true);
    if (ptx_has(instruction, PTX_MOD_CC)) builder->failed |= !ARRAY_PUSH(&flat, ir_carry_flag(builder));
    size_t outputs = flat.count;
    // What we do not know may also read its result, as wgmma does.
    size_t first_input = has_result && ptx_operation_family(operation) != PTX_FAMILY_NONE;
    for (size_t i = first_input; i < instruction->operand_count; i++)
        flatten(builder, &flat, &instruction->operands[i], false);
    if (operation == PTX_OP_ADDC || operation == PTX_OP_SUBC || operation == PTX_OP_MADC)
        builder->failed |= !ARRAY_PUSH(&flat, ir_carry_flag(builder));

    IrOpcode opcode = ir_opcode_of(instruction);
    const PtxOperand *address = first_input < instruction->operand_count ? &instruction->operands[first_input] : NULL;
    if (address && address->kind != PTX_OPERAND_ADDRESS) address = NULL;
    if (!address && ir_opcode_has(opcode, IR_ACCESSES)) opcode = IR_EFFECT;
    if (address && opcode == IR_LOAD && is_kernel_parameter(builder->function, address->elements))
        opcode = IR_PARAMETER;
    IrInstruction *made = append(builder, opcode, &flat, outputs);
    made->ptx = instruction;
    made->immediate = address ? address->value : 0;
}

static void define_parameters(IrBuilder *builder, const PtxFunction *ptx) {
    Operands registers = {0};
    for (size_t i = 0; i < ptx->parameter_count; i++)
        if (ptx->parameters[i].space == PTX_SPACE_REGISTER)
            builder->failed |= !ARRAY_PUSH(&registers, ptx->parameters[i].offset);
    if (registers.count) append(builder, IR_EFFECT, &registers, registers.count);
}

bool ir_translate(IrFunction *function, const PtxFunction *ptx, const PtxBody *body) {
    IrBuilder builder = {function, translate};
    ir_build_begin(&builder, ptx, body);
    define_parameters(&builder, ptx);
    return ir_build_body(&builder) && ir_find_definitions(function);
}
