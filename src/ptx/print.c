#include "ptx/print.h"

#include <inttypes.h>

static void print_list(Text *text, const PtxBody *body, const PtxOperand *operands, size_t count, const char *between) {
    for (size_t i = 0; i < count; i++) {
        if (i) text_printf(text, "%s", between);
        ptx_print_operand(text, body, &operands[i]);
    }
}

static void print_register(Text *text, const PtxBody *body, const PtxOperand *operand) {
    const PtxRegister *named = &body->registers[operand->index];
    if (operand->negated) text_printf(text, "%c", named->type == PTX_PRED ? '!' : '-');
    text_printf(text, "%s%s%s", named->name, operand->selector[0] ? "." : "", operand->selector);
}

static void print_special(Text *text, const PtxOperand *operand) {
    text_printf(text, "%s", ptx_special_name(operand->index));
    switch ((PtxSpecial)operand->index) {
    case PTX_SPECIAL_TID:
    case PTX_SPECIAL_NTID:
    case PTX_SPECIAL_CTAID:
    case PTX_SPECIAL_NCTAID:
    case PTX_SPECIAL_CLUSTERID:
    case PTX_SPECIAL_NCLUSTERID:
    case PTX_SPECIAL_CLUSTER_CTAID:
    case PTX_SPECIAL_CLUSTER_NCTAID: text_printf(text, ".%c", "xyz"[operand->value]); break;
    case PTX_SPECIAL_ENVREG:
    case PTX_SPECIAL_PM:
    case PTX_SPECIAL_RESERVED_SMEM_OFFSET: text_printf(text, "%" PRId64, operand->value); break;
    default: break;
    }
}

static void print_label(Text *text, const PtxBody *body, uint32_t index) {
    size_t low = 0, high = body->label_count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (body->labels[middle].index < index)
            low = middle + 1;
        else
            high = middle;
    }
    text_printf(text, "%s", body->labels[low].name);
}

static void print_offset(Text *text, int64_t offset) {
    if (offset) text_printf(text, "+%" PRId64, offset);
}

void ptx_print_operand(Text *text, const PtxBody *body, const PtxOperand *operand) {
    switch (operand->kind) {
    case PTX_OPERAND_REGISTER: print_register(text, body, operand); break;
    case PTX_OPERAND_INTEGER: text_printf(text, "%" PRId64, operand->value); break;
    case PTX_OPERAND_FLOAT: text_printf(text, "0f%08" PRIX64, (uint64_t)operand->value); break;
    case PTX_OPERAND_DOUBLE: text_printf(text, "0d%016" PRIX64, (uint64_t)operand->value); break;
    case PTX_OPERAND_SPECIAL: print_special(text, operand); break;
    case PTX_OPERAND_FUNCTION: text_printf(text, "%s", operand->function->name); break;
    case PTX_OPERAND_LABEL: print_label(text, body, operand->index); break;
    case PTX_OPERAND_SINK: text_printf(text, "_"); break;
    case PTX_OPERAND_PAIR: print_list(text, body, operand->elements, operand->count, "|"); break;
    case PTX_OPERAND_VARIABLE:
        text_printf(text, "%s", operand->variable->name);
        print_offset(text, operand->value);
        break;
    case PTX_OPERAND_ADDRESS:
        text_printf(text, "[");
        ptx_print_operand(text, body, &operand->elements[0]);
        print_offset(text, operand->value);
        if (operand->count > 1) text_printf(text, ", ");
        print_list(text, body, operand->elements + 1, operand->count - 1, ", ");
        text_printf(text, "]");
        break;
    case PTX_OPERAND_VECTOR:
    case PTX_OPERAND_LIST:
        text_printf(text, "%c", operand->kind == PTX_OPERAND_VECTOR ? '{' : '(');
        print_list(text, body, operand->elements, operand->count, ", ");
        text_printf(text, "%c", operand->kind == PTX_OPERAND_VECTOR ? '}' : ')');
        break;
    }
}
