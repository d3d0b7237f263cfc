// Entries for what no compiler has described: the built-in variables, and code that was built without -G.
#include "debugger/symbols/writer.h"
#include "ptx/debug.h"

#include <string.h>

enum { MAX_INLINE_DEPTH = 64 };

static DwarfEntry *named_entry(DwarfWriter *writer, DwarfEntry *parent, uint64_t tag, const char *name) {
    DwarfEntry *entry = entry_add(writer, parent, tag);
    entry_set_name(writer, entry, name);
    return entry;
}

DwarfEntry *base_type(DwarfWriter *writer, const char *name, unsigned encoding, unsigned size) {
    DwarfEntry *type = named_entry(writer, writer->unit, DW_TAG_base_type, name);
    entry_set(writer, type, DW_AT_encoding, DW_FORM_udata, encoding);
    entry_set(writer, type, DW_AT_byte_size, DW_FORM_udata, size);
    return type;
}

static DwarfEntry *plain_type(DwarfWriter *writer, PtxType type) {
    unsigned encoding = type == PTX_F32 || type == PTX_F64         ? DW_ATE_float
                        : type == PTX_PRED                         ? DW_ATE_boolean
                        : ptx_type_class(type) == PTX_CLASS_SIGNED ? DW_ATE_signed
                                                                   : DW_ATE_unsigned;
    DwarfEntry **known = &writer->plain_types[type];
    if (!*known) *known = base_type(writer, ptx_type_name(type), encoding, max_u64(ptx_type_bits(type) / 8, 1));
    return *known;
}

static DwarfEntry *plain_variable(DwarfWriter *writer, DwarfEntry *parent, uint64_t tag, const char *name,
                                  const PtxVariable *variable) {
    DwarfEntry *entry = named_entry(writer, parent, tag, name), *type = plain_type(writer, variable->type);
    if (variable->is_array) {
        DwarfEntry *array = entry_add(writer, writer->unit, DW_TAG_array_type);
        entry_set_type(writer, array, type);
        entry_set(writer, entry_add(writer, array, DW_TAG_subrange_type), DW_AT_count, DW_FORM_udata,
                  variable->size / max_u64(ptx_type_bits(variable->type) / 8, 1));
        type = array;
    }
    entry_set_type(writer, entry, type);
    return entry;
}

// PTX keeps only the size of most variables, so they are shown under their PTX names and types.
static void add_variable(DwarfWriter *writer, DwarfEntry *parent, const PtxVariable *variable) {
    if (variable->space == PTX_SPACE_PARAM || variable->space == PTX_SPACE_LOCAL || *variable->name == '$') return;
    location_of_variable(writer, plain_variable(writer, parent, DW_TAG_variable, variable->name, variable), variable);
}

// One inlined call, with the runs of instructions that came from it.
typedef struct InlinedSubroutine {
    DwarfEntry *entry;
    ARRAY(uint64_t) bounds;
    LineSpan lines;
} InlinedSubroutine;

typedef struct InlineTree {
    DwarfWriter *writer;
    LineSpan lines; // of the function itself
    Map calls;      // by parent, call site and function
    Map *origins;   // an abstract entry for each function, by name
} InlineTree;

static DwarfEntry *origin_named(InlineTree *inlining, const char *name) {
    DwarfWriter *writer = inlining->writer;
    DwarfEntry *origin = map_get_name(inlining->origins, name, strlen(name));
    if (origin) return origin;
    origin = named_entry(writer, writer->unit, DW_TAG_subprogram, symbol_display_name(name));
    entry_set(writer, origin, DW_AT_inline, DW_FORM_data1, DW_INL_inlined);
    writer->failed |= !map_put_name(inlining->origins, name, strlen(name), origin);
    return origin;
}

// Counts an instruction into each call that it was inlined through, and gives the innermost one's entry.
static DwarfEntry *note_inlined(InlineTree *inlining, DwarfEntry *function, const PtxSource *source, uint64_t offset,
                                unsigned depth) {
    bool is_inlined = source && ptx_is_in_named_inline(source);
    if (source && !is_inlined) span_include(&inlining->lines, &source->point);
    if (!is_inlined || !source->inlined_at->point.file || depth == MAX_INLINE_DEPTH) return function;
    DwarfWriter *writer = inlining->writer;
    DwarfEntry *parent = note_inlined(inlining, function, source->inlined_at, offset, depth + 1);
    const SourcePoint *call = &source->inlined_at->point;
    uint64_t key =
        hash_mix(hash_string((uintptr_t)parent, source->point.function), (uint64_t)call->line << 32 | call->column);
    InlinedSubroutine *inlined = map_get(&inlining->calls, key);
    if (!inlined) {
        inlined = ARENA_NEW(&writer->arena, InlinedSubroutine, 1);
        if (!inlined || !map_put(&inlining->calls, key, inlined)) {
            writer->failed = true;
            return parent;
        }
        DwarfEntry *entry = inlined->entry = entry_add(writer, parent, DW_TAG_inlined_subroutine);
        entry_set(writer, entry, DW_AT_abstract_origin, DW_FORM_ref4, 0)->target =
            origin_named(inlining, source->point.function);
        entry_set(writer, entry, DW_AT_call_file, DW_FORM_udata, file_number(writer, call->file));
        entry_set(writer, entry, DW_AT_call_line, DW_FORM_udata, call->line);
    }
    span_include(&inlined->lines, &source->point);
    if (inlined->bounds.count && inlined->bounds.items[inlined->bounds.count - 1] == offset)
        inlined->bounds.items[inlined->bounds.count - 1] += INSTRUCTION_BYTES;
    else
        writer->failed |=
            !ARRAY_PUSH(&inlined->bounds, offset) || !ARRAY_PUSH(&inlined->bounds, offset + INSTRUCTION_BYTES);
    return inlined->entry;
}

static void add_inlined_calls(DwarfWriter *writer, DwarfEntry *function, const FunctionRange *range, Map *origins) {
    InlineTree inlining = {writer, .origins = origins};
    for (size_t i = 0; i < range->body->instruction_count; i++)
        note_inlined(&inlining, function, range->body->instructions[i].source,
                     instruction_address(range, i) - writer->file->start, 0);
    Text *out = &writer->sections[SECTION_RANGES];
    size_t cursor = 0;
    for (InlinedSubroutine *inlined; (inlined = map_next(&inlining.calls, &cursor));) {
        entry_set(writer, inlined->entry, DW_AT_ranges, DW_FORM_sec_offset, out->length);
        ARRAY_EACH (bound, &inlined->bounds) put_fixed(out, *bound, sizeof *bound);
        text_append(out, (uint64_t[2]){0}, sizeof(uint64_t[2]));
        ARRAY_FREE(&inlined->bounds);
        // Its parameters are most often on the line before its first code.
        inlined->lines.first -= inlined->lines.first > 1;
        declare_optimized_out(writer, inlined->entry, plain_type(writer, PTX_B32), inlined->lines);
    }
    declare_optimized_out(writer, function, plain_type(writer, PTX_B32), inlining.lines);
    map_free(&inlining.calls);
}

static void add_function(DwarfWriter *writer, const FunctionRange *range, Map *origins) {
    const PtxFunction *function = range->function;
    const PtxBody *body = range->body;
    DwarfScope scope = {range, 0, body->instruction_count + 1};
    DwarfEntry *entry = named_entry(writer, writer->unit, DW_TAG_subprogram, symbol_display_name(function->name));
    entry_set(writer, entry, DW_AT_external, DW_FORM_flag, 1);
    entry_set(writer, entry, DW_AT_low_pc, DW_FORM_addr, range->start);
    entry_set(writer, entry, DW_AT_high_pc, DW_FORM_addr, range->end);
    for (const PtxVariable *parameter = function->parameters;
         parameter < function->parameters + function->parameter_count; parameter++) {
        if (parameter->space != PTX_SPACE_PARAM) continue;
        const char *suffix = strstr(parameter->name, "_param_"), *name = suffix ? suffix + 1 : parameter->name;
        location_of_parameter(writer, plain_variable(writer, entry, DW_TAG_formal_parameter, name, parameter), &scope,
                              parameter);
    }
    for (size_t i = 0; i < body->variable_count; i++) add_variable(writer, entry, body->variables[i]);
    // Where the PTX is the source, its registers are the variables.
    enum { MAX_WORK = 1 << 24 };
    for (size_t i = 0; !range->has_lines && i < body->register_count && i * body->instruction_count < MAX_WORK; i++) {
        const char *name = body->registers[i].name;
        DwarfEntry *variable = named_entry(writer, entry, DW_TAG_variable, name + (*name == '%'));
        entry_set_type(writer, variable, plain_type(writer, body->registers[i].type));
        location_in_register(writer, variable, &scope, i);
    }
    add_inlined_calls(writer, entry, range, origins);
}

void entries_synthesize(DwarfWriter *writer) {
    const PtxModule *module = writer->file->module;
    Map origins = {0};
    for (size_t i = 0; !writer->described.count && i < module->variable_count; i++)
        add_variable(writer, writer->unit, module->variables[i]);
    ARRAY_EACH (range, &writer->file->functions)
        if (is_described(writer, range) && !map_get(&writer->described, (uintptr_t)range))
            add_function(writer, range, &origins);
    map_free(&origins);
}

static void add_builtin(DwarfWriter *writer, const char *name, DwarfEntry *type, uint64_t offset) {
    DwarfEntry *variable = named_entry(writer, writer->unit, DW_TAG_variable, name);
    entry_set_type(writer, variable, type);
    entry_set(writer, variable, DW_AT_external, DW_FORM_flag, 1);
    Text expression = {0};
    put_fixed(&expression, DW_OP_addr, 1);
    put_fixed(&expression, BUILTINS_ADDRESS + offset, sizeof offset);
    entry_set_location(writer, variable, &expression);
    text_free(&expression);
}

void entries_for_device(DwarfWriter *writer) {
    static const char *const axes[] = {"x", "y", "z"};
    DwarfEntry *number = base_type(writer, "unsigned int", DW_ATE_unsigned, sizeof(uint32_t));
    DwarfEntry *triple = named_entry(writer, writer->unit, DW_TAG_structure_type, "uint3");
    entry_set(writer, triple, DW_AT_byte_size, DW_FORM_udata, sizeof(Dim3));
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        DwarfEntry *member = named_entry(writer, triple, DW_TAG_member, axes[i]);
        entry_set_type(writer, member, number);
        entry_set(writer, member, DW_AT_data_member_location, DW_FORM_udata, i * sizeof(uint32_t));
    }
#define X(name) add_builtin(writer, #name, triple, offsetof(Builtins, name));
    BUILTIN_VARIABLES(X)
#undef X
    DwarfEntry *size = named_entry(writer, writer->unit, DW_TAG_variable, "warpSize");
    entry_set_type(writer, size, base_type(writer, "int", DW_ATE_signed, sizeof(int32_t)));
    entry_set(writer, size, DW_AT_external, DW_FORM_flag, 1);
    entry_set(writer, size, DW_AT_const_value, DW_FORM_udata, WARP_SIZE);
}
