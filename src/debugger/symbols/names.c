// nvcc describes the C that it turns C++ into: qualified names are mangled, and a base class is a member.
#include "base/scan.h"
#include "debugger/symbols/writer.h"

#include <string.h>

// The next "::" that is outside all brackets, or NULL.
static const char *next_separator(const char *name) {
    for (int depth = 0; *name; name++) {
        depth += (*name == '<' || *name == '(') - (*name == '>' || *name == ')');
        if (!depth && starts_with(name, "::")) return name;
    }
    return NULL;
}

static DwarfEntry *namespace_in(DwarfWriter *writer, DwarfEntry *parent, const char *name, size_t length) {
    if (*name == '(' || starts_with(name, "_INTERNAL_")) return parent;
    uint64_t key = hash_bytes((uintptr_t)parent, name, length);
    DwarfEntry *entry = map_get(&writer->namespaces, key);
    if (entry) return entry;
    entry = entry_add(writer, parent, DW_TAG_namespace);
    entry_set_name(writer, entry, arena_string(&writer->arena, name, length));
    writer->failed |= !map_put(&writer->namespaces, key, entry);
    return entry;
}

static const char *name_of(const DwarfEntry *entry) {
    const DwarfAttribute *attribute = entry ? entry_find(entry, DW_AT_name) : NULL;
    return attribute && attribute->form == DW_FORM_string ? attribute->bytes : NULL;
}

// CUDA's 16-bit floats are structs that hold the bits. gdb knows the formats, by these names.
static void restore_float(DwarfWriter *writer, DwarfEntry *entry, const char *name) {
    const char *format = !strcmp(name, "__half") ? "_Float16" : !strcmp(name, "__nv_bfloat16") ? "__bf16" : NULL;
    if (!format) return;
    entry->tag = DW_TAG_typedef;
    entry->attributes = NULL;
    entry->children = entry->last_child = NULL;
    entry_set_name(writer, entry, name);
    entry_set_type(writer, entry, base_type(writer, format, DW_ATE_float, sizeof(uint16_t)));
}

// Gives the last part of a mangled name, and the start of the part before it.
static const char *own_name(const char *name, const char **scope) {
    *scope = "";
    if (!starts_with(name, "_Z")) return name;
    name = symbol_display_name(name);
    for (const char *end; (end = next_separator(name)); name = end + strlen("::")) *scope = name;
    return name;
}

// Like other types, it goes by its own name alone. It is scoped if its values' names go on from that.
static void restore_enumeration(DwarfWriter *writer, DwarfEntry *entry, const char *name) {
    const char *scope;
    if (name) entry_set_name(writer, entry, name = own_name(name, &scope));
    for (DwarfEntry *value = entry->children; value && name_of(value); value = value->next) {
        entry_set_name(writer, value, own_name(name_of(value), &scope));
        if (name && starts_with(scope, name) && starts_with(scope + strlen(name), "::"))
            entry_set(writer, entry, DW_AT_enum_class, DW_FORM_flag, 1);
    }
}

void name_restore(DwarfWriter *writer, DwarfEntry *entry, bool is_at_top) {
    DwarfAttribute *attribute = entry_find(entry, DW_AT_name);
    const char *name = name_of(entry);
    if (name && entry->tag == DW_TAG_structure_type) restore_float(writer, entry, name);
    if (entry->tag == DW_TAG_enumeration_type) restore_enumeration(writer, entry, name);
    if (name && entry->tag == DW_TAG_member && starts_with(name, "__b_")) {
        entry->tag = DW_TAG_inheritance;
        attribute->name = 0;
    }
    if (!name || !starts_with(name, "_Z") || entry->tag != DW_TAG_variable) return;
    DwarfEntry *parent = writer->unit;
    name = symbol_display_name(name);
    for (const char *end; (end = next_separator(name)); name = end + strlen("::"))
        if (is_at_top) parent = namespace_in(writer, parent, name, end - name);
    attribute->bytes = name;
    entry_drop(entry, DW_AT_MIPS_linkage_name);
    entry_drop(entry, DW_AT_linkage_name);
    if (parent == writer->unit) return;
    entry_add(writer, parent, entry->tag)->attributes = entry->attributes;
    entry->attributes = NULL;
}

void name_import_namespaces(DwarfWriter *writer, DwarfEntry *function, const char *mangled) {
    if (!writer->namespaces.count || !starts_with(mangled, "_ZN")) return;
    DwarfEntry *parent = writer->unit;
    const char *name = symbol_display_name(mangled);
    for (const char *end; (end = next_separator(name)); name = end + strlen("::")) {
        DwarfEntry *inner = map_get(&writer->namespaces, hash_bytes((uintptr_t)parent, name, end - name));
        if (!inner) continue;
        entry_set(writer, entry_add(writer, function, DW_TAG_imported_module), DW_AT_import, DW_FORM_ref4, 0)->target =
            inner;
        parent = inner;
    }
}
