#include "inject/symbol_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *object_path(const struct link_map *object) {
    return *object->l_name ? object->l_name : "/proc/self/exe";
}

static bool holds(const SymbolTable *table, uint64_t offset, uint64_t size) {
    return offset <= table->file_size && size <= table->file_size - offset;
}

static bool find_table(SymbolTable *table, const struct link_map *object, unsigned type) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)table->file;
    if (!holds(table, 0, sizeof *header) || !holds(table, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return false;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(table->file + header->e_shoff), *found = NULL;
    bool is_loaded_file = false;
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_type == type) found = section;
        if (section->sh_type == SHT_DYNAMIC)
            is_loaded_file = object->l_addr + section->sh_addr == (uintptr_t)object->l_ld;
    }
    if (!found || !is_loaded_file || found->sh_link >= header->e_shnum) return false;
    const Elf64_Shdr *names = &sections[found->sh_link];
    if (!holds(table, found->sh_offset, found->sh_size) || !holds(table, names->sh_offset, names->sh_size))
        return false;
    table->symbols = (const Elf64_Sym *)(table->file + found->sh_offset);
    table->count = found->sh_size / sizeof(Elf64_Sym);
    table->names = table->file + names->sh_offset;
    table->names_size = names->sh_size;
    return names->sh_size && !table->names[names->sh_size - 1];
}

bool symbol_table_open(SymbolTable *table, const struct link_map *object, unsigned type) {
    long descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)object_path(object), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    long size = SYSTEM_CALL(SYS_lseek, descriptor, 0, SEEK_END);
    long address = SYSTEM_CALL(SYS_mmap, 0, size, PROT_READ, MAP_PRIVATE, descriptor);
    SYSTEM_CALL(SYS_close, descriptor);
    if (address < 0) return false;
    *table = (SymbolTable){.file = (const char *)address, .file_size = size};
    if (find_table(table, object, type)) return true;
    symbol_table_close(table);
    return false;
}

void symbol_table_close(SymbolTable *table) { SYSTEM_CALL(SYS_munmap, (long)table->file, table->file_size); }

void *section_address(const struct link_map *object, const char *name) {
    SymbolTable table;
    if (!symbol_table_open(&table, object, SHT_DYNSYM)) return NULL;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)table.file;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(table.file + header->e_shoff);
    void *address = NULL;
    for (size_t i = 0; i < header->e_shnum && header->e_shstrndx < header->e_shnum; i++) {
        uint64_t offset = sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
        if (holds(&table, offset, string_length(name) + 1) && !string_compare(table.file + offset, name))
            address = (void *)(object->l_addr + sections[i].sh_addr);
    }
    symbol_table_close(&table);
    return address;
}

const char *function_name(const SymbolTable *table, const Elf64_Sym *symbol) {
    bool defined = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
    return defined && symbol->st_name < table->names_size ? table->names + symbol->st_name : "";
}

void *symbol_redirect(const struct link_map *object, Elf64_Sym *loaded, void *ours) {
    long page = (long)loaded / HOST_PAGE * HOST_PAGE;
    if (SYSTEM_CALL(SYS_mprotect, page, (long)(loaded + 1) - page, PROT_READ | PROT_WRITE | PROT_EXEC)) return NULL;
    void *real = (void *)(object->l_addr + loaded->st_value);
    loaded->st_value = (uintptr_t)ours - object->l_addr;
    return real;
}
