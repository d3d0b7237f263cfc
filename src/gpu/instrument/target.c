#include "gpu/instrument/target.h"

#include "base/invariant.h"
#include "ir/alignment.h"
#include "ir/translate.h"

bool analysis_begin(FunctionAnalysis *analysis, const PtxFunction *function, const PtxBody *body) {
    *analysis = (FunctionAnalysis){.translated = calloc(body->instruction_count + 1, sizeof(IrInstruction *))};
    if (!analysis->translated || !ir_translate(&analysis->ir, function, body)) return false;
    ARRAY_EACH (instruction, &analysis->ir.instructions)
        if (instruction->ptx == instruction->written && instruction->opcode != IR_RETURN)
            analysis->translated[instruction->written - body->instructions] = instruction;
    for (size_t i = 0; i < body->instruction_count; i++)
        analysis->makes_tensor_maps |= body->instructions[i].operation == PTX_OP_TENSORMAP;
    analysis->provenance = ir_find_provenance(&analysis->ir);
    return !analysis->provenance.failed;
}

void analysis_free(FunctionAnalysis *analysis) {
    ir_ranges_free(analysis->ranges);
    ARRAY_FREE(&analysis->uses);
    free(analysis->targets);
    ir_free_provenance(&analysis->provenance);
    ir_free(&analysis->ir);
    free((void *)analysis->translated);
}

static size_t scalars_in(const PtxOperand *operand) {
    size_t count = operand->kind < PTX_OPERAND_ADDRESS;
    for (size_t i = 0; operand->kind >= PTX_OPERAND_ADDRESS && i < operand->count; i++)
        count += scalars_in(&operand->elements[i]);
    return count;
}

static IrValue first_value_of(const IrInstruction *instruction, const PtxOperand *operand) {
    size_t place = 0;
    for (const PtxOperand *earlier = instruction->ptx->operands; earlier < operand; earlier++)
        place += scalars_in(earlier);
    ASSERT(place < instruction->count);
    return instruction->operands[place];
}

static bool is_surely_inside(const IrRoot *root, IrPointer pointer, const AddressOperand *operand) {
    return pointer.is_start && operand->shape == OPERAND_FIXED && operand->offset >= 0 &&
           (uint64_t)operand->offset + operand->size <= root->size && root->variable->align >= operand->alignment &&
           (root->offset + operand->offset) % operand->alignment == 0;
}

static void classify(FunctionAnalysis *analysis, CheckTarget *target) {
    const AddressOperand *operand = &target->operand;
    bool is_global = operand->space == PTX_SPACE_GLOBAL || operand->space == PTX_SPACE_GENERIC;
    if (target->bits != 64 && (target->bits != 32 || is_global)) return;
    IrPointer pointer = analysis->provenance.values[target->value];
    const IrRoot *root = ir_root_of(&analysis->provenance, pointer);
    target->root = pointer.root;
    if (root && root->kind == IR_ROOT_VARIABLE &&
        (operand->space == PTX_SPACE_GENERIC ? pointer.is_generic
                                             : !pointer.is_generic && operand->space == root->variable->space)) {
        target->kind = is_surely_inside(root, pointer, operand) ? TARGET_NONE : TARGET_VARIABLE;
        target->is_mapped = pointer.is_remote;
        target->is_exact = pointer.is_exact || pointer.is_remote || !is_global;
    } else if (!is_global) {
        bool is_variable = target->base->kind == PTX_OPERAND_REGISTER && operand->alignment > 1;
        if (operand->shape == OPERAND_TILE || (is_variable && operand->space != PTX_SPACE_PARAM))
            target->kind = TARGET_ALIGNMENT;
    } else if (root && root->kind != IR_ROOT_VARIABLE) {
        target->kind = TARGET_CACHED;
        target->is_exact = pointer.is_exact && root->kind == IR_ROOT_ARGUMENT;
    } else if (target->base->kind != PTX_OPERAND_VARIABLE) {
        target->kind = TARGET_CACHED;
        target->root = ir_value_root(&analysis->provenance, target->value);
    }
}

CheckTarget target_of(FunctionAnalysis *analysis, size_t index, unsigned n) {
    const IrInstruction *access = analysis->translated[index];
    AddressOperand operands[MAX_MEMORY_OPERANDS];
    // The host knows nothing of the maps that a kernel makes.
    if (!access || n >= memory_operands_of(access->ptx, operands) ||
        (analysis->makes_tensor_maps && ptx_has(access->ptx, PTX_MOD_TENSOR)))
        return (CheckTarget){0};
    CheckTarget target = {TARGET_NONE, operands[n], operands[n].address->elements,
                          first_value_of(access, operands[n].address)};
    target.bits = ptx_type_bits(ir_value(&analysis->ir, target.value)->type);
    if (target.base->kind == PTX_OPERAND_VARIABLE) target.operand.space = target.base->variable->space;
    classify(analysis, &target);
    return target;
}

static bool has_varying_extent(const AddressOperand *operand) {
    return operand->shape != OPERAND_PARTIAL && operand->extent && operand->extent->kind != PTX_OPERAND_INTEGER;
}

// The most bytes from one address; negative if that cannot be told.
static int64_t widest_span(const CheckTarget *target, const IrRange *found) {
    const AddressOperand *operand = &target->operand;
    if (operand->shape == OPERAND_TILE) return 1;
    if (operand->shape == OPERAND_LINES && !operand->extent) return (int64_t)operand->lines * operand->size;
    if (operand->shape != OPERAND_LINES && operand->shape != OPERAND_BULK) return operand->size;
    IrRange extent = has_varying_extent(operand) ? found[target->use + 1]
                                                 : ir_range_between(operand->extent->value, operand->extent->value);
    if (extent.origin || extent.low < 0 || extent.high > INT32_MAX) return -1;
    if (operand->shape == OPERAND_BULK) return (int64_t)round_up(max_u64(extent.high, 1), operand->size);
    return (operand->lines - 1) * extent.high * operand->element_bits / 8 + operand->size;
}

IrRange target_reach(const CheckTarget *target, const IrRange *found) {
    IrRange first = found[target->use];
    if (ir_range_is_empty(first)) return first;
    first = ir_range_shift(first, target->operand.offset);
    int64_t span = widest_span(target, found);
    bool is_known = first.origin == target->root + 1 && span > 0 && first.high <= INT64_MAX - span;
    return is_known ? (IrRange){first.low, first.high + span - 1, first.origin} : (IrRange){0};
}

Alignedness target_alignedness(const CheckTarget *target, const IrRange *found) {
    IrRange first = found[target->use];
    uint64_t stride = (uint64_t)1 << first.stride_bits, alignment = target->operand.alignment;
    if (ir_range_is_empty(first)) return ALWAYS_ALIGNED;
    if (((uint64_t)first.low + target->operand.offset) % min_u64(stride, alignment)) return NEVER_ALIGNED;
    return stride >= alignment ? ALWAYS_ALIGNED : PERHAPS_ALIGNED;
}

static bool note_uses(FunctionAnalysis *analysis, CheckTarget *target, const IrInstruction *access) {
    target->use = analysis->uses.count;
    return ARRAY_PUSH(&analysis->uses, (IrUse){access, target->value, true}) &&
           (!has_varying_extent(&target->operand) ||
            ARRAY_PUSH(&analysis->uses, (IrUse){access, first_value_of(access, target->operand.extent)}));
}

static bool list_targets(FunctionAnalysis *analysis, const IrLowBits *low_bits) {
    for (size_t i = 0; i < analysis->target_count; i++) {
        CheckTarget *target = &analysis->targets[i];
        AddressOperand *operand = &target->operand;
        *target = target_of(analysis, i / MAX_MEMORY_OPERANDS, i % MAX_MEMORY_OPERANDS);
        if (!operand->size) continue;
        if (!note_uses(analysis, target, analysis->translated[i / MAX_MEMORY_OPERANDS])) return false;
        if (((uint64_t)1 << ir_zero_bits(low_bits[target->value]) | operand->offset) % operand->alignment) continue;
        operand->alignment = 1;
        if (target->kind == TARGET_ALIGNMENT && operand->shape != OPERAND_TILE) target->kind = TARGET_NONE;
    }
    return !analysis->provenance.failed;
}

static bool may_be_proven(const FunctionAnalysis *analysis, const CheckTarget *target) {
    return target->kind == TARGET_VARIABLE && target->operand.alignment == 1 && target->operand.shape != OPERAND_TILE &&
           analysis->provenance.roots.items[target->root].size;
}

// In whatever launch.
static void leave_out_what_is_proven(FunctionAnalysis *analysis) {
    CheckTarget *target = analysis->targets, *end = target + analysis->target_count;
    while (target < end && !may_be_proven(analysis, target)) target++;
    IrRange *found = target < end ? calloc(analysis->uses.count + 1, sizeof *found) : NULL;
    if (found && ir_ranges_find(analysis->ranges, NULL, found))
        for (; target < end; target++)
            if (may_be_proven(analysis, target) &&
                reach_is_within(target_reach(target, found), analysis->provenance.roots.items[target->root].size))
                target->kind = TARGET_NONE;
    free(found);
}

bool analysis_find_targets(FunctionAnalysis *analysis) {
    analysis->target_count = analysis->ir.body->instruction_count * MAX_MEMORY_OPERANDS;
    analysis->targets = calloc(analysis->target_count + 1, sizeof(CheckTarget));
    IrLowBits *low_bits = ir_find_low_bits(&analysis->ir);
    if (analysis->targets && low_bits && list_targets(analysis, low_bits))
        analysis->ranges = ir_ranges_new(&analysis->provenance, analysis->uses.items, analysis->uses.count);
    free(low_bits);
    if (analysis->ranges) leave_out_what_is_proven(analysis);
    return analysis->ranges && !analysis->provenance.failed;
}
