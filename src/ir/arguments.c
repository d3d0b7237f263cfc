#include "ir/arguments.h"

#include "ir/definitions.h"

enum { MAX_VISITS = 96 };

typedef struct ArgumentSearch {
    const IrActivation *at;
    IrArguments *found;
    const IrValueInfo *visited[MAX_VISITS];
    size_t visit_count;
    bool failed;
} ArgumentSearch;

static void visit(ArgumentSearch *search, IrValue value, bool is_index);

static void add_argument(ArgumentSearch *search, const IrInstruction *load, IrValue value) {
    const PtxOperand *address = &load->written->operands[1], *elements = load->written->operands;
    IrArguments *found = search->found;
    uint64_t offset = address->elements->variable->offset + address->value + address->elements->value;
    for (size_t i = 0; elements->kind == PTX_OPERAND_VECTOR && i < elements->count; i++)
        if (elements->elements[i].index == value) offset += i * sizeof(uint64_t);
    for (size_t i = 0; i < found->count; i++)
        if (found->offsets[i] == offset) return;
    search->failed |= found->count == IR_MAX_ARGUMENTS;
    if (!search->failed) found->offsets[found->count++] = offset;
}

static void visit_product(ArgumentSearch *search, const IrInstruction *product) {
    if (ir_is_immediate(search->at->function, ir_input(product, 1))) visit(search, ir_input(product, 0), true);
    for (unsigned i = 0; i < 2 && !ir_is_immediate(search->at->function, ir_input(product, 1)); i++) {
        const IrInstruction *factor = ir_definition(search->at->function, ir_input(product, i));
        if (factor && factor->opcode == IR_RESIZE) factor = ir_definition(search->at->function, ir_input(factor, 0));
        // In a called function, any factor may have been an argument of the kernel.
        search->found->scales_by_argument |= search->at->call || (factor && factor->opcode == IR_PARAMETER);
    }
    if (product->opcode == IR_MAD) visit(search, ir_input(product, 2), false);
}

static IrValue before_moves(const IrFunction *function, IrValue value) {
    for (unsigned depth = 0; depth < MAX_VISITS; depth++) {
        const IrInstruction *definition = ir_definition(function, value);
        if (!definition || definition->opcode != IR_MOVE) break;
        value = ir_input(definition, 0);
    }
    return value;
}

// A function's first instruction gives the words of its parameters. Finds what the caller has passed for one.
static bool find_passed(const IrActivation *at, IrValue word, IrValue *passed) {
    const IrInstruction *entry = at->function->instructions.items;
    for (unsigned i = 0; at->call && i < entry->outputs && at->call->outputs + i < at->call->count; i++) {
        if (entry->operands[i] != word) continue;
        *passed = ir_input(at->call, i);
        return true;
    }
    return false;
}

static bool moves_halves(const IrInstruction *instruction, unsigned outputs) {
    return instruction->ptx && instruction->ptx->operation == PTX_OP_MOV && instruction->count == 3 &&
           instruction->outputs == outputs;
}

// A 64-bit argument is split into two words, which the callee joins.
static bool visit_caller(ArgumentSearch *search, const IrInstruction *definition, IrValue value, bool is_index) {
    const IrActivation *at = search->at;
    bool joins = moves_halves(definition, 1);
    if (!joins && ir_index(at->function, definition)) return false;
    if (!find_passed(at, joins ? before_moves(at->function, ir_input(definition, 0)) : value, &value)) return false;
    if (joins) {
        const IrInstruction *split = ir_definition(at[1].function, before_moves(at[1].function, value));
        if (!split || !moves_halves(split, 2)) return false;
        value = ir_input(split, 0);
    }
    search->at++;
    visit(search, value, is_index);
    search->at--;
    return true;
}

static void visit_definition(ArgumentSearch *search, const IrInstruction *definition, IrValue value, bool is_index) {
    if (visit_caller(search, definition, value, is_index)) return;
    switch (definition->opcode) {
    case IR_PARAMETER:
        search->found->adds_narrow_argument |= is_index;
        if (!is_index) add_argument(search, definition, value);
        break;
    case IR_ADD:
    case IR_SUB:
    case IR_SELECT: visit(search, ir_input(definition, 1), is_index); __attribute__((fallthrough));
    case IR_MOVE:
    case IR_CAST_ADDRESS: visit(search, ir_input(definition, 0), is_index); break;
    case IR_RESIZE: visit(search, ir_input(definition, 0), true); break;
    case IR_MUL:
    case IR_MAD:
    case IR_SHL: visit_product(search, definition); break;
    case IR_LOAD: search->found->adds_loaded_index |= is_index; __attribute__((fallthrough));
    default: search->failed |= !is_index;
    }
}

static void visit(ArgumentSearch *search, IrValue value, bool is_index) {
    const IrValueInfo *info = ir_value(search->at->function, value);
    if (info->kind == IR_IMMEDIATE) return;
    for (size_t i = 0; i < search->visit_count; i++)
        if (search->visited[i] == info) return;
    search->failed |= search->visit_count == MAX_VISITS;
    if (search->failed) return;
    search->visited[search->visit_count++] = info;
    for (uint32_t n = 0; n < info->definition_count; n++)
        visit_definition(search, ir_nth_definition(search->at->function, value, n), value,
                         is_index || ptx_type_bits(info->type) < 64);
}

bool ir_find_arguments(const IrActivation *chain, const IrValue *terms, size_t count, IrArguments *found) {
    *found = (IrArguments){0};
    ArgumentSearch search = {chain, found};
    for (size_t i = 0; i < count; i++) visit(&search, terms[i], false);
    return !search.failed && found->count;
}
