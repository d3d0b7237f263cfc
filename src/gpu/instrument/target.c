#include "gpu/instrument/target.h"

#include "ir/alignment.h"
#include "ir/ranges.h"
#include "ir/translate.h"

bool analysis_begin(FunctionAnalysis *analysis, const PtxFunction *function, const PtxBody *body) {
    *analysis = (FunctionAnalysis){.translated = calloc(body->instruction_count + 1, sizeof(IrInstruction *))};
    if (!analysis->translated || !ir_translate(&analysis->ir, function, body)) return false;
    ARRAY_EACH (instruction, &analysis->ir.instructions)
        if (instruction->ptx == instruction->written && instruction->opcode != IR_RETURN)
            analysis->translated[instruction->written - body->instructions] = instruction;
    analysis->provenance = ir_find_provenance(&analysis->ir);
    return !analysis->provenance.failed;
}

void analysis_free(FunctionAnalysis *analysis) {
    ir_free_provenance(&analysis->provenance);
    ir_free(&analysis->ir);
    free((void *)analysis->translated);
}

static bool is_plain_access(const PtxInstruction *instruction) {
    PtxFamily family = ptx_operation_family(instruction->operation);
    return (family == PTX_FAMILY_MEMORY || family == PTX_FAMILY_ATOMIC) && instruction->type_count == 1 &&
           !ptx_has(instruction, PTX_MOD_UNKNOWN) && !ptx_has(instruction, PTX_MOD_ASYNC) &&
           !ptx_has(instruction, PTX_MOD_BULK) && !ptx_has(instruction, PTX_MOD_SHARED_CLUSTER);
}

static const PtxOperand *address_operand(const PtxInstruction *instruction) {
    for (size_t i = 0; i < instruction->operand_count; i++)
        if (instruction->operands[i].kind == PTX_OPERAND_ADDRESS) return &instruction->operands[i];
    return NULL;
}

bool has_unchecked_access(const PtxInstruction *instruction) {
    PtxFamily family = ptx_operation_family(instruction->operation);
    return address_operand(instruction) && !is_plain_access(instruction) && family != PTX_FAMILY_HINT &&
           family != PTX_FAMILY_TEXTURE && instruction->operation != PTX_OP_MBARRIER;
}

static void measure(const PtxInstruction *instruction, CheckTarget *target) {
    unsigned elements = ptx_has(instruction, PTX_MOD_V2)   ? 2
                        : ptx_has(instruction, PTX_MOD_V4) ? 4
                        : ptx_has(instruction, PTX_MOD_V8) ? 8
                                                           : 1;
    target->size = target->alignment = ptx_type_bits(instruction->types[0]) / 8 * elements;
    if (!instruction->used_bytes) return;
    // The compiler widened the load, perhaps past the object's end.
    unsigned first = __builtin_ctz(instruction->used_bytes);
    target->offset += first;
    target->size = 32 - __builtin_clz(instruction->used_bytes) - first;
    if (first) target->alignment = 1;
}

static bool is_surely_inside(const IrRoot *root, IrPointer pointer, const CheckTarget *target) {
    return pointer.is_start && target->offset >= 0 && (uint64_t)target->offset + target->size <= root->size &&
           root->variable->align >= target->alignment && (root->offset + target->offset) % target->alignment == 0;
}

CheckTarget target_of(FunctionAnalysis *analysis, size_t index) {
    const IrInstruction *access = analysis->translated[index];
    if (!access || (!ir_has(access, IR_ACCESSES) && access->opcode != IR_PARAMETER) || !is_plain_access(access->ptx))
        return (CheckTarget){0};
    const PtxInstruction *instruction = access->ptx;
    const PtxOperand *address = address_operand(instruction);
    CheckTarget target = {.space = ptx_space(instruction), .base = address->elements, .offset = address->value};
    target.direction = access->opcode == IR_ATOMIC  ? ACCESS_ATOMIC
                       : access->opcode == IR_STORE ? ACCESS_WRITE
                                                    : ACCESS_READ;
    measure(instruction, &target);
    const PtxOperand *base = target.base;
    target.bits = ptx_type_bits(ir_value(&analysis->ir, ir_input(access, 0))->type);
    if (base->kind == PTX_OPERAND_VARIABLE) target.space = base->variable->space;
    bool is_global = target.space == PTX_SPACE_GLOBAL || target.space == PTX_SPACE_GENERIC;
    if (!target.size || (target.bits != 64 && (target.bits != 32 || is_global))) return (CheckTarget){0};

    IrPointer pointer = analysis->provenance.values[ir_input(access, 0)];
    const IrRoot *root = ir_root_of(&analysis->provenance, pointer);
    target.root = pointer.root;
    if (root && root->kind == IR_ROOT_VARIABLE &&
        (target.space == PTX_SPACE_GENERIC ? pointer.is_generic
                                           : !pointer.is_generic && target.space == root->variable->space)) {
        target.kind = is_surely_inside(root, pointer, &target) ? TARGET_NONE : TARGET_VARIABLE;
        target.is_exact = pointer.is_exact || !is_global;
    } else if (!is_global) {
        bool is_variable = base->kind == PTX_OPERAND_REGISTER && target.alignment > 1;
        target.kind = is_variable && target.space != PTX_SPACE_PARAM ? TARGET_ALIGNMENT : TARGET_NONE;
    } else if (root && root->kind != IR_ROOT_VARIABLE) {
        target.kind = TARGET_CACHED;
        target.is_exact = pointer.is_exact && root->kind == IR_ROOT_ARGUMENT;
    } else if (base->kind != PTX_OPERAND_VARIABLE) {
        target.kind = TARGET_CACHED;
        target.root = ir_value_root(&analysis->provenance, ir_input(access, 0));
    }
    return target;
}

static bool stays_inside(const FunctionAnalysis *analysis, IrThreadBox box, IrValue base, const CheckTarget *target) {
    IrRange offset = ir_range_of(&analysis->provenance, box, base, target->root);
    uint64_t size = analysis->provenance.roots.items[target->root].size;
    return offset.is_known && offset.is_address && target->offset >= -offset.low &&
           (uint64_t)target->offset + offset.high + target->size <= size;
}

CheckTarget *targets_find(FunctionAnalysis *analysis) {
    size_t count = analysis->ir.body->instruction_count;
    IrLowBits *low_bits = ir_find_low_bits(&analysis->ir);
    IrThreadBox *boxes = ir_find_thread_boxes(&analysis->ir);
    CheckTarget *targets = low_bits && boxes ? calloc(count + 1, sizeof *targets) : NULL;
    for (size_t i = 0; targets && i < count; i++) {
        CheckTarget *target = &targets[i];
        *target = target_of(analysis, i);
        if (!target->kind || analysis->provenance.failed) continue;
        const IrInstruction *access = analysis->translated[i];
        IrValue base = ir_input(access, 0);
        if (((uint64_t)1 << ir_zero_bits(low_bits[base]) | target->offset) % target->alignment) continue;
        target->alignment = 1;
        if (target->kind == TARGET_ALIGNMENT ||
            (target->kind == TARGET_VARIABLE && stays_inside(analysis, boxes[access->block], base, target)))
            target->kind = TARGET_NONE;
    }
    free(low_bits);
    free(boxes);
    return targets;
}
