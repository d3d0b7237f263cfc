// A program from a toolkit newer than we know may import calls that our libraries lack, and the loader would end it.
// So each such symbol is turned into a local one, at a stub that reports the call as unsupported. The loader maps every
// object before it binds any, so there is time to undo that when one of the program's own libraries has the name.
#include "inject/unknown_calls.h"

#include "cuda/api/api.h"
#include "cuda/api/entry_lists.h"
#include "cuda/entry/unknown_call.h"
#include "inject/audit.h"
#include "inject/symbol_table.h"

#include <sys/mman.h>

typedef struct Import {
    char name[80];
    const struct link_map *object; // NULL once it is undone; it may have been unloaded since
    Elf64_Sym *symbol, before;
} Import;

static Import imports[MAX_UNKNOWN_CALLS];
static unsigned import_count;
static const char *runtime_path;

int enter_unknown_call(unsigned stub) {
    enum { UNKNOWN_ERROR = 999 };
    __typeof__(warpcheck_unknown_call) *serve = runtime_function(runtime_path, "warpcheck_unknown_call");
    return serve ? serve(imports[stub].name) : UNKNOWN_ERROR;
}

static bool is_unknown_call(const char *name) {
#define X(index, symbol, ...) #symbol "\0"
    static const char known[] = CUDA_ENTRIES(X) LIBRARY_ENTRIES(X);
#undef X
#define X(prefix, file) #prefix,
    static const char prefixes[][16] = {API_LIBRARIES(X) "cu", "cuda", "__cuda"};
#undef X
    bool is_cudas = false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const char *rest = after_prefix(name, prefixes[i]);
        is_cudas |= rest && *rest >= 'A' && *rest <= 'Z';
    }
    if (!is_cudas) return false;
    for (const char *next = known; *next; next += string_length(next) + 1)
        if (!string_compare(next, name)) return false;
    return true;
}

static bool needs_cuda(const struct link_map *object) {
    const char *names = loaded_table(object, DT_STRTAB);
    for (const Elf64_Dyn *entry = object->l_ld; names && entry->d_tag != DT_NULL; entry++) {
        const char *name = entry->d_tag == DT_NEEDED ? names + entry->d_un.d_val : "";
#define X(prefix, file) || after_prefix(name, file)
        if (after_prefix(name, "libcuda") API_LIBRARIES(X)) return true;
#undef X
    }
    return false;
}

// True too when that cannot be told.
static bool defines(const struct link_map *object, const char *name) {
    SymbolTable table;
    if (base_name(object->l_name) == object->l_name && *object->l_name) return false; // the kernel's own has no file
    if (!symbol_table_open(&table, object, SHT_DYNSYM)) return true;
    bool is_found = false;
    for (const Elf64_Sym *symbol = table.symbols; !is_found && symbol < table.symbols + table.count; symbol++)
        is_found = symbol->st_shndx != SHN_UNDEF && symbol->st_name < table.names_size &&
                   !string_compare(table.names + symbol->st_name, name);
    symbol_table_close(&table);
    return is_found;
}

static void undo_for_definitions(const struct link_map *object) {
    for (Import *import = imports; import < imports + import_count; import++) {
        const struct link_map *earlier = object;
        while (earlier && earlier != import->object) earlier = earlier->l_prev;
        if (!earlier || earlier == object) import->object = NULL;
        if (!import->object || !defines(object, import->name)) continue;
        *import->symbol = import->before;
        import->object = NULL;
    }
}

static void bind_to_stub(const struct link_map *object, Elf64_Sym *symbol, const char *name) {
    for (const struct link_map *earlier = object->l_prev; earlier; earlier = earlier->l_prev)
        if (defines(earlier, name)) return;
    long start = (long)symbol / HOST_PAGE * HOST_PAGE;
    if (import_count == MAX_UNKNOWN_CALLS ||
        SYSTEM_CALL(SYS_mprotect, start, (long)(symbol + 1) - start, PROT_READ | PROT_WRITE | PROT_EXEC))
        return;
    Import *import = &imports[import_count];
    JOIN(import->name, name);
    import->object = object;
    import->symbol = symbol;
    import->before = *symbol;
    symbol->st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
    symbol->st_other = STV_HIDDEN;
    symbol->st_shndx = 1; // any that is defined and not absolute
    symbol->st_value = (uintptr_t)&unknown_call_stubs[import_count++ * STUB_SIZE] - object->l_addr;
}

void *loaded_table(const struct link_map *object, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) // the loader relocates it only where it may write
            return (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object->l_addr ? object->l_addr : 0));
    return NULL;
}

void catch_unknown_calls(const struct link_map *object, const char *runtime) {
    runtime_path = runtime;
    undo_for_definitions(object);
    SymbolTable table;
    Elf64_Sym *loaded = loaded_table(object, DT_SYMTAB);
    if (!loaded || !needs_cuda(object) || !symbol_table_open(&table, object, SHT_DYNSYM)) return;
    for (size_t i = 0; i < table.count; i++) {
        const Elf64_Sym *symbol = &table.symbols[i];
        if (symbol->st_shndx == SHN_UNDEF && symbol->st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) &&
            symbol->st_name < table.names_size && is_unknown_call(table.names + symbol->st_name))
            bind_to_stub(object, &loaded[i], table.names + symbol->st_name);
    }
    symbol_table_close(&table);
}
