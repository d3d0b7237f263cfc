#include "debugger/symbols/writer.h"

// gdb decodes x86 for only one thing: a function that starts by pushing the frame pointer has a prologue, which runs to
// the end of its first line.
static const uint8_t prologue[INSTRUCTION_BYTES] = {0x55, 0x48, 0x89, 0xe5},
                     nop[INSTRUCTION_BYTES] = {0x0f, 0x1f, 0x40};

static bool lay_out(SymbolFile *file) {
    file->code_end = file->start;
    for (size_t i = 0; i < file->module->function_count; i++) {
        const PtxFunction *function = file->module->functions[i];
        const PtxBody *body = function->has_body ? ptx_body(function, &(PtxError){0}) : NULL;
        if (!body) continue;
        FunctionRange range = {function, body, file->code_end};
        for (size_t j = body->instruction_count; j-- && !range.has_lines;)
            range.has_lines = body->instructions[j].source;
        file->code_end = range.end = instruction_address(&range, body->instruction_count + 1);
        if (!ARRAY_PUSH(&file->functions, range)) return false;
    }
    ARRAY_EACH (range, &file->functions)
        if (!map_put(&file->ranges, (uintptr_t)range->function, range)) return false;
    return true;
}

const uint8_t *instruction_bytes(const FunctionRange *range, uint64_t address) {
    return range->has_prologue && !instruction_at(range, address) ? prologue : nop;
}

static void add_code(DwarfWriter *writer, FunctionRange *range) {
    range->has_prologue = map_get(&writer->described, (uintptr_t)range) && is_prologue(point_of(writer, range, 0));
    for (uint64_t address = range->start; address < range->end; address += INSTRUCTION_BYTES)
        text_append(&writer->sections[SECTION_TEXT], instruction_bytes(range, address), INSTRUCTION_BYTES);
    elf_add_function(writer, range->function->name, range->start, range->end,
                     range->function->is_kernel ? CALLED_BY_HOST : CALLED_BY_DEVICE);
}

static void begin_unit(DwarfWriter *writer, const char *name, uint64_t start, uint64_t end) {
    DwarfEntry *unit = writer->unit = entry_add(writer, NULL, DW_TAG_compile_unit);
    entry_set_name(writer, unit, name);
    entry_set(writer, unit, DW_AT_language, DW_FORM_data2, DW_LANG_C_plus_plus);
    entry_set(writer, unit, DW_AT_low_pc, DW_FORM_addr, start);
    entry_set(writer, unit, DW_AT_high_pc, DW_FORM_addr, end);
}

static bool finish(DwarfWriter *writer, uint64_t start, Text *elf) {
    entries_write(writer);
    elf_write(writer, start, elf);
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        writer->failed |= writer->sections[i].failed;
        text_free(&writer->sections[i]);
    }
    map_free(&writer->file_numbers);
    map_free(&writer->labels);
    map_free(&writer->namespaces);
    map_free(&writer->sources);
    map_free(&writer->described);
    ARRAY_FREE(&writer->file_names);
    arena_free(&writer->arena);
    return !writer->failed && !elf->failed;
}

bool symbol_file_build(SymbolFile *file, Text *elf) {
    if (!lay_out(file)) return false;
    DwarfWriter writer = {file};
    const char *name = file->listing;
    ARRAY_EACH (range, &file->functions)
        if (range->has_lines && range->function->is_kernel) name = point_of(&writer, range, 0).file;
    begin_unit(&writer, name, file->start, file->code_end);
    entry_set(&writer, writer.unit, DW_AT_stmt_list, DW_FORM_sec_offset, 0);
    file->is_partial = !entries_read(&writer);
    entries_translate(&writer);
    entries_synthesize(&writer);
    lines_write(&writer);
    ARRAY_EACH (range, &file->functions) add_code(&writer, range);
    return finish(&writer, file->start, elf);
}

bool symbol_file_for_device(Text *elf) {
    DwarfWriter writer = {0};
    begin_unit(&writer, "<built-in>", 0, 0);
    entries_for_device(&writer);
    for (uint64_t address = IDLE_ADDRESS; address <= NO_CALLER_ADDRESS; address += INSTRUCTION_BYTES)
        text_append(&writer.sections[SECTION_TEXT], nop, sizeof nop);
    elf_add_function(&writer, "no_thread_in_focus", IDLE_ADDRESS, NO_CALLER_ADDRESS, CALLED_BY_HOST);
    elf_add_function(&writer, "host_code", NO_CALLER_ADDRESS, NO_CALLER_ADDRESS + INSTRUCTION_BYTES, CALLED_BY_NONE);
    return finish(&writer, IDLE_ADDRESS, elf);
}

void symbol_file_free(SymbolFile *file) {
    ARRAY_FREE(&file->functions);
    ARRAY_FREE(&file->symbols);
    ARRAY_FREE(&file->slot_ranges);
    map_free(&file->ranges);
}

static int compare_to_range(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    const FunctionRange *range = item;
    return (address >= range->end) - (address < range->start);
}

const FunctionRange *symbol_file_function_at(const SymbolFile *file, uint64_t address) {
    if (!file->functions.count) return NULL;
    return ARRAY_FIND(&file->functions, &address, compare_to_range);
}

static int compare_to_slot_range(const void *key, const void *item) {
    const SlotRange *wanted = key, *range = item;
    if (wanted->slot != range->slot) return wanted->slot < range->slot ? -1 : 1;
    return (wanted->start >= range->end) - (wanted->start < range->start);
}

const SlotRange *symbol_file_slot_at(const SymbolFile *file, uint32_t slot, uint64_t address) {
    if (!file->slot_ranges.count) return NULL;
    return bsearch(&(SlotRange){slot, .start = address}, file->slot_ranges.items, file->slot_ranges.count,
                   sizeof(SlotRange), compare_to_slot_range);
}
