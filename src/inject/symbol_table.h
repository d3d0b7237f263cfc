// A loaded object's table of symbols, read from its file.
#pragma once

#include "inject/freestanding.h"

#include <link.h>

typedef struct SymbolTable {
    const Elf64_Sym *symbols;
    size_t count;
    const char *names;
    size_t names_size;
    const char *file;
    size_t file_size;
} SymbolTable;

// `type` is SHT_SYMTAB or SHT_DYNSYM. Gives false if the file has no such table, or is not the one that was loaded.
MUST_CHECK bool symbol_table_open(SymbolTable *table, const struct link_map *object, unsigned type);
void symbol_table_close(SymbolTable *table);

// Where the object's section of this name is loaded, or NULL.
void *section_address(const struct link_map *object, const char *name);

// The symbol's name if it is a function that the object defines, and otherwise "".
const char *function_name(const SymbolTable *table, const Elf64_Sym *symbol);

// Points an entry of the loaded table at `ours`, and gives what it pointed at; NULL if it cannot.
void *symbol_redirect(const struct link_map *object, Elf64_Sym *loaded, void *ours);
