// Turns each instruction of the IR into an op.
#include "check/quirks.h"
#include "engine/decode/decode.h"
#include "engine/decode/instruction_set.h"
#include "engine/instructions/control.h"
#include "engine/measure/measures.h"
#include "finding/python_advice.h"
#include "ptx/source_variables.h"

#include <string.h>

// Gives the size of them all.
static size_t place_constants(Code *code) {
    size_t bytes = 0;
    for (IrValue value = 0; value < code->ir.values.count && bytes < INT32_MAX; value++) {
        if (!ir_is_constant(&code->ir, value)) continue;
        code->rows[value].place = (int32_t)bytes;
        bytes += row_bytes(code->rows[value].class);
    }
    return bytes;
}

static void write_constants(Code *code) {
    for (IrValue value = 0; value < code->ir.values.count; value++) {
        if (!ir_is_immediate(&code->ir, value)) continue;
        size_t size = row_bytes(code->rows[value].class) / WARP_SIZE;
        FOR_EACH_LANE (lane)
            memcpy(code->constants + code->rows[value].place + lane * size, &ir_value(&code->ir, value)->bits, size);
    }
}

// `constants` is how far from the op they start.
static bool assemble_op(Builder *builder, IrInstruction *instruction, Op *op, int32_t constants) {
    const Code *code = builder->code;
    size_t count = instruction->count;
    OpInfo *info = info_of(instruction) ?: select_control(builder, instruction);
    int32_t *places = count <= OP_OPERANDS ? op->operands : ARENA_NEW(builder->arena, int32_t, count);
    if (!info || !places) return false;
    *op = (Op){info->run, .detail = info->detail, .info = info, .target = info->traits};
    if (ir_has(instruction, IR_HAS_TARGET))
        op->target = (int32_t)(instruction->target - ir_index(&code->ir, instruction));
    for (size_t at = 0; at < count; at++) {
        IrValue value = instruction->operands[at];
        places[at] = code->rows[value].place + (ir_is_constant(&code->ir, value) ? constants : 0);
        if (at < OP_OPERANDS) op->operands[at] = places[at];
        info->rows |= row_filter(places[at]);
    }
    if (count && count < OP_OPERANDS) op->operands[BASE_OPERAND] = places[count - 1];
    info->ir = instruction;
    info->instruction = instruction->ptx ?: instruction->written;
    info->written = instruction->written;
    info->operands = places;
    info->outputs = instruction->outputs;
    info->count = count;
    return true;
}

// At one position, a site still tells some kinds of access from the rest.
static bool shares_site(const PtxInstruction *a, const PtxInstruction *b) {
    bool only_compute = ptx_operation_family(a->operation) < PTX_FAMILY_MEMORY &&
                        ptx_operation_family(b->operation) < PTX_FAMILY_MEMORY;
    return a == b || (only_compute && a->source && a->source == b->source);
}

// The constants come right before the ops, so that an op finds them at a negative offset from itself.
static bool assemble_body(Builder *builder) {
    Code *code = builder->code;
    size_t constant_bytes = place_constants(code), count = code->op_count = code->ir.instructions.count;
    size_t bytes = constant_bytes + count * sizeof(Op) + ROW_BYTES;
    uint8_t *memory = bytes < INT32_MAX ? arena_alloc(builder->arena, bytes, 1) : NULL;
    if (!memory) return false;
    code->constants = memory + (-(uintptr_t)memory % ROW_BYTES);
    code->ops = (Op *)(code->constants + constant_bytes);
    write_constants(code);
    for (Op *op = code->ops; op < code->ops + count; op++) {
        IrInstruction *instruction = &code->ir.instructions.items[op - code->ops];
        if (!assemble_op(builder, instruction, op, (int32_t)(code->constants - (uint8_t *)op))) return false;
        bool is_as_before = op > code->ops && shares_site(instruction->written, instruction[-1].written);
        op->site = instruction->site = is_as_before ? op[-1].site : site_of(code->function, instruction->written);
    }
    return true;
}

static bool assemble_preamble(Builder *builder) {
    Code *code = builder->code;
    Op *ops = ARENA_NEW(builder->arena, Op, code->ir.preamble.count);
    code->preamble = ops;
    ARRAY_EACH (instruction, &code->ir.preamble)
        if (!ops || !assemble_op(builder, instruction, ops++, 0)) return false;
    return true;
}

// The register that is unset is often one that the compiler made up, and copies to the variable's own.
static const char *source_name(const Code *code, IrValue value) {
    enum { MAX_COPIES = 4 };
    const PtxBody *body = code->body;
    for (unsigned copies = 0; code->function->module->has_debug_info && copies < MAX_COPIES; copies++) {
        const PtxSourceVariable *variable =
            ptx_source_variable(code->function->module, (PtxHome){code->function->name, body->registers[value].name});
        if (variable) return variable->name;
        const PtxInstruction *copy = body->instructions, *end = copy + body->instruction_count;
        while (copy < end && !(copy->operation == PTX_OP_MOV && copy->operand_count == 2 &&
                               copy->operands[0].kind == PTX_OPERAND_REGISTER &&
                               copy->operands[1].kind == PTX_OPERAND_REGISTER && copy->operands[1].index == value))
            copy++;
        if (copy == end) break;
        value = copy->operands[0].index;
    }
    return NULL;
}

// A register that is live on entry is read before it is set, on some path.
static bool find_unset_reads(Code *code, Arena *arena) {
    const IrBlock *entry = code->ir.blocks.items;
    // Triton always fixes the block's size. A kernel in C++ that only has such a name does not.
    if (code->function->required_threads.x && kernel_is_tritons(code->function->name)) {
        if (entry->live_count) quirk_note(QUIRK_TRITON_UNSET, hash_string(0, code->function->name));
        return true;
    }
    code->first_reads = ARENA_NEW(arena, const Op *, entry->live_count);
    code->unset_names = ARENA_NEW(arena, const char *, entry->live_count);
    if (!code->first_reads || !code->unset_names) return false;
    for (size_t i = 0; i < entry->live_count; i++) {
        if (entry->live[i] >= code->body->register_count) continue;
        for (const Op *op = code->ops; op < code->ops + code->op_count && !code->first_reads[i]; op++)
            IR_EACH_INPUT (input, op->info->ir)
                if (*input == entry->live[i]) code->first_reads[i] = op;
        code->unset_names[i] = source_name(code, entry->live[i]);
        code->reads_unset = true;
    }
    return true;
}

// The compiler puts the copies for a loop's next round between its comparison and its branch.
static int32_t distance_to_branch(const Code *code, const IrInstruction *test) {
    const IrInstruction *last = ir_last(&code->ir, test->block);
    if (!ir_has(last, IR_IS_CONDITIONAL) || *test->operands != *last->operands || way_places_of(last).bits) return 0;
    for (const IrInstruction *copy = test + 1; copy < last; copy++)
        if (copy->opcode != IR_MOVE || code->rows[*copy->operands].class != ROW_32 ||
            code->rows[ir_input(copy, 0)].class != ROW_32)
            return 0;
    return (int32_t)(last->opcode == IR_BRANCH ? last - test : test - last);
}

// Only the ops change. A warp with undefined bits goes by the plain handlers, and so still sees each.
static void fuse_comparisons(Code *code) {
    ComparisonFuser *fuser = instruction_set()->handlers->fused_comparison;
    for (Op *op = code->ops; op < code->ops + code->op_count; op++) {
        const IrInstruction *test = op->info->ir;
        Handler *fused = test->opcode == IR_COMPARE ? fuser(test->ptx, false) : NULL;
        if (!fused) continue;
        op->run = fused;
        op->target = distance_to_branch(code, test);
        if (op > code->ops && test[-1].block == test->block && test[-1].opcode == IR_AND &&
            *test[-1].operands == ir_input(test, 0))
            op[-1].run = fuser(test->ptx, true);
    }
}

bool assemble_ops(Builder *builder) {
    Code *code = builder->code;
    code->locals = arena_copy(builder->arena, builder->locals.items, builder->locals.count * sizeof(LocalVariable));
    code->local_count = builder->locals.count;
    if (!code->locals || !assemble_body(builder) || !assemble_preamble(builder) ||
        !find_unset_reads(code, builder->arena))
        return false;
    if (!builder->ir.is_debugged) fuse_comparisons(code);
    fuse_batches(code);
    return true;
}
