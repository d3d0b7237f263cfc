#include "launcher/cli/word_size.h"

#include <gelf.h>
#include <string.h>

static uint32_t number_at(const uint8_t *bytes, size_t size, uint64_t offset, size_t width) {
    uint32_t value = 0;
    if (offset + width <= size) memcpy(&value, bytes + offset, width);
    return value;
}

static unsigned bits_of_coff(uint32_t machine) {
    return machine == 0x14c ? 32 : machine == 0x8664 || machine == 0xaa64 ? 64 : 0;
}

unsigned host_word_size(const uint8_t *bytes, size_t size) {
    enum { PE_HEADER_POINTER = 0x3c, PE_MAGIC_OFFSET = 24, PE_MAGIC_64 = 0x20b, IMPORT_MACHINE_OFFSET = 6 };
    uint32_t magic = number_at(bytes, size, 0, 4);
    uint64_t header = number_at(bytes, size, PE_HEADER_POINTER, 4);
    if (memcmp(&magic, ELFMAG, SELFMAG) == 0) {
        if (number_at(bytes, size, offsetof(Elf32_Ehdr, e_machine), 2) == EM_CUDA) return 0;
        return number_at(bytes, size, EI_CLASS, 1) == ELFCLASS32 ? 32 : 64;
    }
    if ((uint16_t)magic == ('M' | 'Z' << 8) && number_at(bytes, size, header, 4) == ('P' | 'E' << 8))
        return number_at(bytes, size, header + PE_MAGIC_OFFSET, 2) == PE_MAGIC_64 ? 64 : 32;
    if (magic == 0xfeedface || magic == 0xfeedfacf) return magic & 1 ? 64 : 32; // Mach-O
    // An import library's member starts so, and any other COFF object with its machine.
    return bits_of_coff(number_at(bytes, size, magic == 0xffff0000 ? IMPORT_MACHINE_OFFSET : 0, 2));
}

void word_sizes_note(WordSizes *sizes, unsigned bits, const char *file, const char *member) {
    Text *first = bits == 32 ? &sizes->narrow : &sizes->wide;
    if (bits && !first->length) text_printf(first, member ? "%s(%s)" : "%s", file, member);
}

void word_sizes_note_archive(WordSizes *sizes, const char *file, const uint8_t *bytes, size_t size) {
    elf_version(EV_CURRENT);
    Elf *archive = elf_memory((char *)bytes, size), *member;
    for (Elf_Cmd next = ELF_C_READ_MMAP; elf_kind(archive) == ELF_K_AR && (member = elf_begin(-1, next, archive));) {
        const Elf_Arhdr *header = elf_getarhdr(member);
        uint64_t start = elf_getbase(member);
        if (header && header->ar_name[0] != '/' && start <= size)
            word_sizes_note(sizes, host_word_size(bytes + start, min_u64(header->ar_size, size - start)), file,
                            header->ar_name);
        next = elf_next(member);
        elf_end(member);
    }
    elf_end(archive);
}

void word_sizes_free(WordSizes *sizes) {
    text_free(&sizes->narrow);
    text_free(&sizes->wide);
}

bool word_sizes_differ(const WordSizes *sizes, Text *message, Text *hint) {
    if (!sizes->narrow.length || !sizes->wide.length) return false;
    text_printf(message, "%s is 32-bit, but %s is 64-bit", text_string(&sizes->narrow), text_string(&sizes->wide));
    text_printf(
        hint,
        "word sizes cannot be mixed in one program; build all of it as 64-bit (remove -m32, or choose the x64 "
        "platform) and link the toolkit's 64-bit libraries, since only CUDA 11.8 and older can build 32-bit code");
    return true;
}
