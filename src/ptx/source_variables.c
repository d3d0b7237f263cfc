#include "ptx/source_variables.h"

#include "ptx/dwarf_index.h"
#include "ptx/parser.h"

typedef struct TypeReader {
    PtxModuleState *state;
    const DwarfIndex *dwarf;
    const PtxDebugSection *locations;
    const PtxSourceType **types; // by entry, once they are begun
} TypeReader;

static const PtxSourceType opaque;

static const PtxSourceType *type_at(const TypeReader *reader, uint64_t offset, unsigned depth);

static const DwarfSummary *end_of_children(const DwarfIndex *dwarf, const DwarfSummary *parent) {
    const DwarfSummary *child = parent + 1;
    while (child < dwarf->entries.items + dwarf->entries.count && child->depth > parent->depth) child++;
    return child;
}

static bool is_member(const DwarfSummary *parent, const DwarfSummary *child) {
    return child->depth == parent->depth + 1 && child->has_member_offset;
}

static void read_members(const TypeReader *reader, const DwarfSummary *entry, PtxSourceType *type, unsigned depth) {
    const DwarfSummary *end = end_of_children(reader->dwarf, entry);
    size_t count = 0;
    for (const DwarfSummary *child = entry + 1; child < end; child++) count += is_member(entry, child);
    PtxSourceMember *member = count ? ARENA_NEW(&reader->state->arena, PtxSourceMember, count) : NULL;
    if (!member) return;
    type->members = member;
    for (const DwarfSummary *child = entry + 1; child < end; child++)
        if (is_member(entry, child))
            *member++ = (PtxSourceMember){child->tag == DW_TAG_member ? child->name : NULL, child->member_offset,
                                          type_at(reader, child->type, depth + 1)};
    type->kind = PTX_SOURCE_STRUCT;
    type->count = count;
}

// The last dimension is the innermost.
static const PtxSourceType *read_array(const TypeReader *reader, const DwarfSummary *entry, unsigned depth) {
    const PtxSourceType *element = type_at(reader, entry->type, depth + 1);
    for (const DwarfSummary *child = end_of_children(reader->dwarf, entry); --child > entry;) {
        if (child->tag != DW_TAG_subrange_type) continue;
        PtxSourceType array = {PTX_SOURCE_ARRAY, .target = element, child->count};
        if (__builtin_mul_overflow(element->size, child->count, &array.size)) return &opaque;
        element = arena_copy(&reader->state->arena, &array, sizeof array) ?: &opaque;
    }
    return element;
}

static const PtxSourceType *type_at(const TypeReader *reader, uint64_t offset, unsigned depth) {
    const DwarfSummary *entry = dwarf_entry_at(reader->dwarf, offset);
    if (!entry || depth > DWARF_MAX_HOPS) return &opaque;
    const PtxSourceType **known = &reader->types[entry - reader->dwarf->entries.items];
    if (*known) return *known;
    if (entry->tag == DW_TAG_array_type) return *known = read_array(reader, entry, depth);
    bool is_reference = entry->tag == DW_TAG_reference_type || entry->tag == DW_TAG_rvalue_reference_type;
    bool points = is_reference || entry->tag == DW_TAG_pointer_type;
    if (!points && !entry->size && entry->type) return *known = type_at(reader, entry->type, depth + 1);
    PtxSourceType *type = ARENA_NEW(&reader->state->arena, PtxSourceType, 1);
    if (!type) return &opaque;
    *known = type;
    type->size = points ? reader->dwarf->pointer_size : entry->size;
    if (points) type->target = type_at(reader, entry->type, depth + 1);
    if (points) type->kind = is_reference ? PTX_SOURCE_REFERENCE : PTX_SOURCE_POINTER;
    if (entry->tag == DW_TAG_structure_type || entry->tag == DW_TAG_class_type)
        read_members(reader, entry, type, depth);
    return type;
}

static uint64_t key_of(const char *owner, bool is_register, uint64_t place) {
    return hash_mix(hash_string(is_register, owner), place);
}

uint64_t source_home_key(PtxHome home) {
    uint64_t letters = 0;
    for (const char *letter = home.register_name; letter && *letter; letter++)
        letters = letters << 8 | (uint8_t)*letter;
    return key_of(home.owner, home.register_name, home.register_name ? letters : home.offset);
}

static bool is_same_type(const PtxSourceType *a, const PtxSourceType *b) {
    return a == b || (a->kind == b->kind && a->count == b->count && a->target && a->target == b->target);
}

static void keep(const TypeReader *reader, uint64_t key, PtxSourceVariable variable) {
    PtxSourceVariable *kept = map_get(&reader->state->source_variables, key);
    if (kept && !is_same_type(kept->type, variable.type)) kept->type = &opaque;
    // Without memory, a variable is merely unknown.
    if (!kept && (kept = arena_copy(&reader->state->arena, &variable, sizeof variable)) &&
        !map_put(&reader->state->source_variables, key, kept))
        return;
}

// list = {first end size expression} 0 0
static void keep_listed(const TypeReader *reader, const char *function, uint64_t offset, PtxSourceVariable variable) {
    unsigned size = reader->dwarf->pointer_size;
    for (DwarfCursor cursor = {reader->locations, offset, reader->locations->size};
         !cursor.failed && ptx_debug_reference_at(reader->locations, cursor.at);) {
        dwarf_take_block(&cursor, 2 * (uint64_t)size);
        uint64_t letters = dwarf_register_letters(dwarf_take_block(&cursor, dwarf_take_fixed(&cursor, 2)));
        if (letters) keep(reader, key_of(function, true, letters), variable);
    }
}

void source_variables_keep(const PtxModule *module, const DwarfIndex *dwarf) {
    PtxError error = {0};
    TypeReader reader = {module->state, dwarf, section_assemble(module, ".debug_loc", &error),
                         calloc(dwarf->entries.count + 1, sizeof(PtxSourceType *))};
    const char *function = NULL;
    for (size_t i = 0; reader.types && !error.fault && i < dwarf->entries.count; i++) {
        const DwarfSummary *entry = &dwarf->entries.items[i];
        if (entry->tag == DW_TAG_subprogram && entry->start) function = dwarf_function_name(dwarf, entry);
        const DwarfSummary *described = entry->origin ? dwarf_entry_at(dwarf, entry->origin) : entry;
        if (!described || !described->name || !(entry->depot || entry->register_letters || entry->has_location_list))
            continue;
        PtxSourceVariable variable = {described->name, type_at(&reader, described->type, 0)};
        if (entry->depot) keep(&reader, key_of(entry->depot, false, entry->depot_offset), variable);
        if (entry->register_letters) keep(&reader, key_of(function, true, entry->register_letters), variable);
        if (entry->has_location_list && entry->location_list < reader.locations->size)
            keep_listed(&reader, function, entry->location_list, variable);
    }
    free(reader.types);
}
