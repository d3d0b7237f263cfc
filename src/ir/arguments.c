#include "ir/arguments.h"

#include "ir/definitions.h"

enum { MAX_VISITS = 96 };

typedef struct ArgumentSearch {
    const IrFunction *function;
    IrArguments *found;
    IrValue visited[MAX_VISITS];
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
    if (ir_is_immediate(search->function, ir_input(product, 1))) visit(search, ir_input(product, 0), true);
    for (unsigned i = 0; i < 2 && !ir_is_immediate(search->function, ir_input(product, 1)); i++) {
        const IrInstruction *factor = ir_definition(search->function, ir_input(product, i));
        if (factor && factor->opcode == IR_RESIZE) factor = ir_definition(search->function, ir_input(factor, 0));
        search->found->scales_by_argument |= factor && factor->opcode == IR_PARAMETER;
    }
    if (product->opcode == IR_MAD) visit(search, ir_input(product, 2), false);
}

static void visit_definition(ArgumentSearch *search, const IrInstruction *definition, IrValue value, bool is_index) {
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
    const IrValueInfo *info = ir_value(search->function, value);
    if (info->kind == IR_IMMEDIATE) return;
    for (size_t i = 0; i < search->visit_count; i++)
        if (search->visited[i] == value) return;
    search->failed |= search->visit_count == MAX_VISITS;
    if (search->failed) return;
    search->visited[search->visit_count++] = value;
    for (uint32_t n = 0; n < info->definition_count; n++)
        visit_definition(search, ir_nth_definition(search->function, value, n), value,
                         is_index || ptx_type_bits(info->type) < 64);
}

bool ir_find_arguments(const IrFunction *function, const IrValue *terms, size_t count, IrArguments *found) {
    *found = (IrArguments){0};
    ArgumentSearch search = {function, found};
    for (size_t i = 0; i < count; i++) visit(&search, terms[i], false);
    return !search.failed && found->count;
}
