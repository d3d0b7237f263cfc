// Turns the compiler's expressions for where a variable is into those of gdb's machine.
#include "debugger/symbols/flow.h"

#include <string.h>

static void put_register(Text *out, uint32_t index) {
    put_in_frame(out, FRAME_REGISTERS + (uint64_t)index * REGISTER_BYTES);
}

static void put_variable(DwarfWriter *writer, Text *out, const PtxVariable *variable, uint64_t offset) {
    SymbolFile *file = writer->file;
    if (variable->space == PTX_SPACE_LOCAL) {
        put_in_frame(out, FRAME_SYMBOLS + file->symbols.count * sizeof(uint64_t));
    } else {
        put_fixed(out, DW_OP_addr, 1);
        put_fixed(out, symbol_file_end(file), sizeof(uint64_t));
    }
    put_fixed(out, DW_OP_deref, 1);
    writer->failed |= !ARRAY_PUSH(&file->symbols, (IndirectSymbol){variable, offset});
}

static const PtxVariable *find_variable(const DwarfWriter *writer, const DwarfScope *scope, const char *name) {
    const FunctionRange *range = scope->range;
    for (size_t i = 0; range && i < range->body->variable_count; i++)
        if (!strcmp(range->body->variables[i]->name, name)) return range->body->variables[i];
    for (size_t i = 0; range && i < range->function->parameter_count; i++)
        if (!strcmp(range->function->parameters[i].name, name)) return &range->function->parameters[i];
    const PtxModule *module = writer->file->module;
    const PtxVariable *found = ptx_find_variable(module, name);
    for (size_t i = 0; !found && i < module->variable_count; i++)
        if (!strcmp(module->variables[i]->name, name)) found = module->variables[i];
    // A shared variable of the file moves into the one kernel that uses it.
    ARRAY_EACH (other, &writer->file->functions)
        for (size_t i = 0; !found && i < other->body->variable_count; i++)
            if (other->body->variables[i]->space == PTX_SPACE_SHARED && !strcmp(other->body->variables[i]->name, name))
                found = other->body->variables[i];
    return found;
}

// A register's number is its name, with the last letter in the lowest byte.
static uint32_t take_register(DwarfCursor *cursor, const DwarfScope *scope) {
    uint64_t letters = dwarf_take_uleb(cursor);
    if (!letters || !scope->names) return NO_REGISTER;
    unsigned unused = __builtin_clzll(letters) / 8;
    letters = __builtin_bswap64(letters);
    return (uintptr_t)map_get_name(scope->names, (const char *)&letters + unused, sizeof letters - unused) - 1;
}

// What an expression consists of, when that is a single register or parameter.
typedef struct SimpleLocation {
    uint32_t index;
    const PtxVariable *parameter;
    bool is_whole; // the register holds the variable, and not its address or a piece
} SimpleLocation;

static bool translate_address(DwarfWriter *writer, DwarfCursor *cursor, const DwarfScope *scope, Text *out,
                              SimpleLocation *simple) {
    const PtxDebugReference *reference = ptx_debug_reference_at(cursor->section, cursor->at);
    dwarf_take_block(cursor, writer->file->module->address_bits / 8);
    const PtxVariable *variable = reference ? find_variable(writer, scope, reference->symbol) : NULL;
    if (!variable) return false;
    uint64_t offset = reference->addend;
    // The pieces of a depot lie far apart, so the offset has to choose the piece.
    DwarfCursor ahead = *cursor;
    if (dwarf_take_fixed(&ahead, 1) == DW_OP_plus_uconst) {
        offset += dwarf_take_uleb(&ahead);
        *cursor = ahead;
    }
    if (variable->space == PTX_SPACE_PARAM) {
        if (!offset && !out->length && cursor->at == cursor->end) simple->parameter = variable;
        if (simple->parameter || !scope->range || !scope->range->function->is_kernel) return false;
    }
    put_variable(writer, out, variable, offset);
    return true;
}

// How many LEB128 operands follow an operation that needs no translation, or -1 if we do not know it.
static int operands_of(uint64_t operation) {
    switch (operation) {
    case DW_OP_constu:
    case DW_OP_consts:
    case DW_OP_plus_uconst:
    case DW_OP_piece: return 1;
    case DW_OP_bit_piece: return 2;
    case DW_OP_deref:
    case DW_OP_stack_value:
    case DW_OP_nop: return 0;
    default:
        return (operation >= DW_OP_abs && operation <= DW_OP_xor) ||
                       (operation >= DW_OP_lit0 && operation <= DW_OP_lit31)
                   ? 0
                   : -1;
    }
}

static bool translate_expression(DwarfWriter *writer, DwarfCursor cursor, const DwarfScope *scope, Text *out,
                                 SimpleLocation *simple) {
    *simple = (SimpleLocation){NO_REGISTER};
    while (cursor.at < cursor.end && !cursor.failed) {
        size_t start = cursor.at;
        uint64_t operation = dwarf_take_fixed(&cursor, 1);
        if (operation == DW_OP_addr) {
            if (!translate_address(writer, &cursor, scope, out, simple)) return false;
        } else if (operation == DW_OP_regx || operation == DW_OP_bregx) {
            if ((simple->index = take_register(&cursor, scope)) == NO_REGISTER) return false;
            simple->is_whole = operation == DW_OP_regx && !out->length && cursor.at == cursor.end;
            put_register(out, simple->index);
            int64_t offset = operation == DW_OP_bregx ? dwarf_take_sleb(&cursor) : 0;
            // A register that is followed by arithmetic stands for its value.
            DwarfCursor ahead = cursor;
            uint64_t next = dwarf_take_fixed(&ahead, 1);
            if (operation == DW_OP_regx && (!next || next == DW_OP_piece || next == DW_OP_bit_piece)) continue;
            text_append(out, (uint8_t[]){DW_OP_deref, DW_OP_consts}, 2);
            put_sleb(out, offset);
            put_fixed(out, DW_OP_plus, 1);
        } else {
            if (operands_of(operation) < 0) return false;
            for (int i = operands_of(operation); i; i--) dwarf_take_uleb(&cursor);
            text_append(out, cursor.section->bytes + start, cursor.at - start);
        }
    }
    return out->length && !cursor.failed;
}

static bool is_passed_in(const PtxFunction *function, uint32_t index) {
    for (size_t i = 0; i < function->parameter_count; i++)
        if (function->parameters[i].space == PTX_SPACE_REGISTER && function->parameters[i].offset == index) return true;
    return false;
}

static void flow_after_writes(LocationFlow *flow, uint32_t index, uint32_t location) {
    const DwarfScope *scope = flow->scope;
    const PtxBody *body = scope->range->body;
    bool is_set_within = false;
    for (uint32_t i = scope->first; i < scope->end && i < body->instruction_count; i++) {
        if (!sets_register(&body->instructions[i], index)) continue;
        flow_change(flow, i + 1, location);
        is_set_within = true;
    }
    if (is_set_within && !is_passed_in(scope->range->function, index)) return;
    // It comes from outside the scope, which has been entered once it is set.
    bool is_set = is_passed_in(scope->range->function, index);
    for (uint32_t i = scope->first; i-- && !is_set;) is_set = sets_register(&body->instructions[i], index);
    if (is_set) flow_change(flow, scope->first, location);
}

static void follow_register(DwarfWriter *writer, DwarfEntry *variable, const DwarfScope *scope, uint32_t index,
                            bool is_whole, Text *expression) {
    LocationFlow flow;
    if (!flow_begin(writer, &flow, scope)) {
        text_free(expression);
        return;
    }
    flow_after_writes(&flow, index, flow_add_location(writer, &flow, expression, is_whole ? index : NO_REGISTER));
    flow_end(writer, &flow, variable);
}

void location_in_register(DwarfWriter *writer, DwarfEntry *variable, const DwarfScope *scope, uint32_t index) {
    Text expression = {0};
    put_register(&expression, index);
    follow_register(writer, variable, scope, index, false, &expression);
}

void location_of_variable(DwarfWriter *writer, DwarfEntry *entry, const PtxVariable *variable) {
    Text expression = {0};
    put_variable(writer, &expression, variable, 0);
    entry_set_location(writer, entry, &expression);
    text_free(&expression);
}

// The one register that a parameter is loaded into, whole, and that holds nothing else.
static uint32_t register_of_parameter(const PtxBody *body, const PtxVariable *parameter) {
    uint32_t index = NO_REGISTER;
    size_t writes = 0;
    for (const PtxInstruction *load = body->instructions; load < body->instructions + body->instruction_count; load++) {
        const PtxOperand *address = load->operand_count == 2 ? &load->operands[1] : NULL;
        if (!address || address->kind != PTX_OPERAND_ADDRESS || address->elements->kind != PTX_OPERAND_VARIABLE ||
            address->elements->variable != parameter)
            continue;
        if (index != NO_REGISTER || address->value || load->operands->kind != PTX_OPERAND_REGISTER ||
            parameter->is_array)
            return NO_REGISTER;
        index = load->operands->index;
    }
    for (size_t i = 0; i < body->instruction_count; i++) writes += sets_register(&body->instructions[i], index);
    return writes == 1 ? index : NO_REGISTER;
}

// The code works on its copy of a parameter, so that is what `set var` has to change.
void location_of_parameter(DwarfWriter *writer, DwarfEntry *entry, const DwarfScope *scope,
                           const PtxVariable *parameter) {
    LocationFlow flow;
    if (!flow_begin(writer, &flow, scope)) return;
    Text original = {0}, copy = {0};
    if (scope->range->function->is_kernel) {
        put_variable(writer, &original, parameter, 0);
        flow_change(&flow, 0, flow_add_location(writer, &flow, &original, NO_REGISTER));
    }
    uint32_t index = register_of_parameter(scope->range->body, parameter);
    if (index != NO_REGISTER) {
        put_register(&copy, index);
        flow_after_writes(&flow, index, flow_add_location(writer, &flow, &copy, index));
    }
    flow_end(writer, &flow, entry);
}

// list = {first end size expression} 0 0
static void translate_list(DwarfWriter *writer, DwarfEntry *variable, const FunctionRange *range, const Map *names,
                           uint64_t offset) {
    const PtxDebugSection *section = module_section(writer, ".debug_loc");
    unsigned size = writer->file->module->address_bits / 8;
    DwarfScope whole = {range, 0, range->body->instruction_count + 1, names};
    LocationFlow flow;
    if (!flow_begin(writer, &flow, &whole)) return;
    for (DwarfCursor cursor = {section, offset, section->size};;) {
        uint64_t first = label_address(writer, section, dwarf_take_block(&cursor, size).at);
        uint64_t end = label_address(writer, section, dwarf_take_block(&cursor, size).at);
        DwarfCursor block = dwarf_take_block(&cursor, dwarf_take_fixed(&cursor, 2));
        if (cursor.failed || first < range->start || end < first || end > range->end) break;
        Text expression = {0};
        SimpleLocation simple;
        bool is_known = translate_expression(writer, block, &whole, &expression, &simple);
        if (!is_known) text_free(&expression);
        uint32_t index = is_known && simple.is_whole ? simple.index : NO_REGISTER, after = instruction_at(range, end);
        if (first < end && after - 1 < range->body->instruction_count &&
            sets_register(&range->body->instructions[after - 1], index))
            flow_end_listing(&flow, after);
        else
            flow_change(&flow, after, NO_LOCATION);
        flow_change(&flow, instruction_at(range, first),
                    is_known ? flow_add_location(writer, &flow, &expression, index) : NO_LOCATION);
    }
    flow_end(writer, &flow, variable);
}

void location_translate(DwarfWriter *writer, DwarfEntry *variable, const DwarfScope *scope) {
    DwarfAttribute *location = entry_find(variable, DW_AT_location);
    location->name = 0;
    if (location->form != DW_FORM_block) {
        if (scope->range) translate_list(writer, variable, scope->range, scope->names, location->number);
        return;
    }
    Text expression = {0};
    SimpleLocation simple;
    DwarfCursor block = {module_section(writer, ".debug_info"), location->number, location->number + location->size};
    bool is_known = translate_expression(writer, block, scope, &expression, &simple);
    if (is_known && simple.index != NO_REGISTER) {
        follow_register(writer, variable, scope, simple.index, simple.is_whole, &expression);
        return;
    }
    if (is_known)
        entry_set_location(writer, variable, &expression);
    else if (simple.parameter && scope->range)
        location_of_parameter(writer, variable, scope, simple.parameter);
    text_free(&expression);
}
