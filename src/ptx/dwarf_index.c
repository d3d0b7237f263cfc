#include "ptx/dwarf_index.h"

#include "ptx/parser.h"

uint64_t dwarf_register_letters(DwarfCursor expression) {
    uint64_t letters = dwarf_take_fixed(&expression, 1) == DW_OP_regx ? dwarf_take_uleb(&expression) : 0;
    return expression.failed || expression.at != expression.end ? 0 : letters;
}

static void read_member_offset(const DwarfReader *reader, const DwarfRawAttribute *value, DwarfSummary *entry) {
    DwarfCursor block = {reader->info, value->number, value->number + value->size};
    bool is_block = value->form == DW_FORM_block;
    entry->has_member_offset = !is_block || dwarf_take_fixed(&block, 1) == DW_OP_plus_uconst;
    entry->member_offset = is_block ? dwarf_take_uleb(&block) : value->number;
}

// location = DW_OP_addr symbol [DW_OP_plus_uconst offset]
static void read_location(const DwarfReader *reader, const DwarfRawAttribute *location, DwarfSummary *entry) {
    DwarfCursor block = {reader->info, location->number, location->number + location->size};
    if (location->form != DW_FORM_block) {
        entry->has_location_list = true;
        entry->location_list = location->number;
        return;
    }
    entry->register_letters = dwarf_register_letters(block);
    if (dwarf_take_fixed(&block, 1) != DW_OP_addr) return;
    const PtxDebugReference *reference = ptx_debug_reference_at(reader->info, block.at);
    dwarf_take_block(&block, reader->address_size);
    bool has_offset = block.at < block.end && dwarf_take_fixed(&block, 1) == DW_OP_plus_uconst;
    uint64_t offset = has_offset ? dwarf_take_uleb(&block) : 0;
    if (!reference || block.failed || block.at != block.end) return;
    entry->depot = reference->symbol;
    entry->depot_offset = offset + (uint64_t)reference->addend;
}

static const char *label_of(const DwarfReader *reader, const DwarfRawAttribute *value) {
    const PtxDebugReference *reference =
        value->form == DW_FORM_addr ? ptx_debug_reference_at(reader->info, value->number) : NULL;
    return reference ? reference->symbol : NULL;
}

static const char *string_of(const DwarfRawAttribute *value) {
    return value->form == DW_FORM_string ? value->bytes : NULL;
}

// A block computes its value at run time.
static uint64_t constant_of(const DwarfRawAttribute *value) { return value->form == DW_FORM_block ? 0 : value->number; }

static DwarfSummary summarize(const DwarfReader *reader, const DwarfRawEntry *raw) {
    DwarfSummary entry = {raw->offset, raw->tag, raw->depth};
    for (const DwarfRawAttribute *value = raw->attributes; value < raw->attributes + raw->attribute_count; value++) {
        switch (value->name) {
        case DW_AT_location: read_location(reader, value, &entry); break;
        case DW_AT_data_member_location: read_member_offset(reader, value, &entry); break;
        case DW_AT_name: entry.name = string_of(value); break;
        case DW_AT_byte_size: entry.size = constant_of(value); break;
        case DW_AT_upper_bound: entry.count = constant_of(value) + 1; break;
        case DW_AT_count: entry.count = constant_of(value); break;
        case DW_AT_MIPS_linkage_name: entry.linkage_name = string_of(value); break;
        case DW_AT_low_pc: entry.start = label_of(reader, value); break;
        case DW_AT_high_pc: entry.end = label_of(reader, value); break;
        case DW_AT_call_file: entry.call_file = value->number; break;
        case DW_AT_call_line: entry.call_line = value->number; break;
        case DW_AT_specification:
        case DW_AT_abstract_origin: entry.origin = value->number; break;
        case DW_AT_type: entry.type = value->number; break;
        default: break;
        }
    }
    return entry;
}

static int compare_entry(const void *offset, const void *entry) {
    uint64_t wanted = *(const uint64_t *)offset, own = ((const DwarfSummary *)entry)->offset;
    return (wanted > own) - (wanted < own);
}

const DwarfSummary *dwarf_entry_at(const DwarfIndex *dwarf, uint64_t offset) {
    return ARRAY_FIND(&dwarf->entries, &offset, compare_entry);
}

const char *dwarf_function_name(const DwarfIndex *dwarf, const DwarfSummary *entry) {
    for (unsigned hops = 0; entry && hops < DWARF_MAX_HOPS; hops++, entry = dwarf_entry_at(dwarf, entry->origin))
        if (entry->linkage_name || entry->name) return entry->linkage_name ?: entry->name;
    return NULL;
}

DwarfIndex dwarf_index_read(const PtxModule *module) {
    PtxError error = {0};
    DwarfReader reader = {section_assemble(module, ".debug_info", &error),
                          section_assemble(module, ".debug_abbrev", &error),
                          section_assemble(module, ".debug_str", &error)};
    DwarfIndex dwarf = {module->address_bits / 8};
    if (error.fault) return dwarf;
    for (DwarfRawEntry raw; dwarf_read_entry(&reader, &raw);)
        if (!ARRAY_PUSH(&dwarf.entries, summarize(&reader, &raw))) break;
    dwarf_reader_close(&reader);
    return dwarf;
}
