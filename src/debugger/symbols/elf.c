// The ELF file around the sections, with each function's symbol and the rules for unwinding its frame.
#include "debugger/symbols/writer.h"
#include "host/x86_64/elf_machine.h"
#include "host/x86_64/traced.h"

#include <elf.h>

enum { WORD = sizeof(uint64_t), RETURN_COLUMN = DWARF_PC };

static void end_record(Text *out, size_t start) {
    while (out->length % WORD && !out->failed) put_fixed(out, DW_CFA_nop, 1);
    patch_length(out, start);
}

// Every frame is like one that has pushed its frame pointer.
static void put_common_rules(Text *out) {
    put_fixed(out, 0, 4);
    put_fixed(out, DW_CIE_ID_32, 4);
    text_append(out, (uint8_t[]){1, 0, 1}, 3); // the version, no augmentation, and the unit of code
    put_sleb(out, -WORD);
    const uint8_t rules[] = {RETURN_COLUMN,
                             DW_CFA_def_cfa,
                             DWARF_FRAME_POINTER,
                             2 * WORD,
                             DW_CFA_offset | RETURN_COLUMN,
                             1,
                             DW_CFA_offset | DWARF_FRAME_POINTER,
                             2};
    text_append(out, rules, sizeof rules);
    end_record(out, 0);
}

static void put_host_caller_rules(Text *out) {
    static const uint8_t columns[] = {CALLER_REGISTERS};
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        text_append(out, (uint8_t[]){DW_CFA_expression, columns[i], 1 + WORD, DW_OP_const8u}, 4);
        put_fixed(out, CALLER_ADDRESS + i * WORD, WORD);
    }
}

void elf_add_function(DwarfWriter *writer, const char *name, uint64_t start, uint64_t end, CalledBy caller) {
    Text *frames = &writer->sections[SECTION_FRAMES], *symbols = &writer->sections[SECTION_SYMBOLS],
         *names = &writer->sections[SECTION_NAMES];
    if (!frames->length) {
        put_common_rules(frames);
        text_append(symbols, &(Elf64_Sym){0}, sizeof(Elf64_Sym));
        put_terminated(names, "");
    }
    size_t record = frames->length;
    put_fixed(frames, 0, WORD); // its length, and the offset of the common rules
    put_fixed(frames, start, WORD);
    put_fixed(frames, end - start, WORD);
    if (caller == CALLED_BY_HOST) put_host_caller_rules(frames);
    if (caller == CALLED_BY_NONE) text_append(frames, (uint8_t[]){DW_CFA_undefined, RETURN_COLUMN}, 2);
    end_record(frames, record);
    Elf64_Sym symbol = {names->length, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1 + SECTION_TEXT, start, end - start};
    text_append(symbols, &symbol, sizeof symbol);
    put_terminated(names, name);
}

void elf_write(DwarfWriter *writer, uint64_t start, Text *elf) {
#define X(constant, name) name,
    static const char *const names[] = {SECTIONS(X)};
#undef X
    Elf64_Shdr table[1 + SECTION_COUNT] = {0}, *headers = table + 1;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        headers[i] = (Elf64_Shdr){writer->sections[SECTION_NAMES].length, SHT_PROGBITS, .sh_addralign = 1};
        put_terminated(&writer->sections[SECTION_NAMES], names[i]);
    }
    uint64_t offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr) + sizeof table;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        headers[i].sh_offset = offset;
        offset += headers[i].sh_size = writer->sections[i].length;
    }
    Elf64_Shdr *text = &headers[SECTION_TEXT], *symbols = &headers[SECTION_SYMBOLS];
    text->sh_flags = SHF_ALLOC | SHF_EXECINSTR;
    text->sh_addr = start;
    symbols->sh_type = SHT_SYMTAB;
    symbols->sh_link = 1 + SECTION_NAMES;
    symbols->sh_info = 1;
    symbols->sh_entsize = sizeof(Elf64_Sym);
    headers[SECTION_NAMES].sh_type = SHT_STRTAB;
    Elf64_Phdr segment = {PT_LOAD, PF_R | PF_X, text->sh_offset, start, start, text->sh_size, text->sh_size, 1};
    Elf64_Ehdr header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         ET_DYN,
                         HOST_ELF_MACHINE,
                         EV_CURRENT,
                         .e_phoff = sizeof header,
                         .e_shoff = sizeof header + sizeof segment,
                         .e_ehsize = sizeof header,
                         .e_phentsize = sizeof segment,
                         .e_phnum = 1,
                         .e_shentsize = sizeof *table,
                         .e_shnum = COUNT_OF(table),
                         .e_shstrndx = 1 + SECTION_NAMES};
    text_append(elf, &header, sizeof header);
    text_append(elf, &segment, sizeof segment);
    text_append(elf, table, sizeof table);
    for (size_t i = 0; i < SECTION_COUNT; i++)
        text_append(elf, text_string(&writer->sections[i]), writer->sections[i].length);
}
