// Puts cuda/libs/compilers.c in front of a few functions of NVRTC and nvJitLink. Their symbols are pointed at our
// hooks before anything is bound to them, so a linked call and dlsym find the same, wherever the library lies.
#include "cuda/libs/compiler_hooks.h"
#include "inject/audit.h"
#include "inject/symbol_table.h"
#include "inject/unknown_calls.h"

#include <sys/mman.h>

enum { MAX_LIBRARIES = 16 };

#define X(id, name, is_hooked) {name, is_hooked},
static const struct {
    char name[31];
    bool is_hooked;
} functions[] = {COMPILER_FUNCTIONS(X)};
#undef X

static CompilerHook hooks[MAX_COMPILER_HOOKS];
static CompilerEntry *libraries[MAX_LIBRARIES][COMPILER_FUNCTION_COUNT];
static unsigned hook_count, library_count;
static const char *runtime_path;

int enter_compiler_hook(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, unsigned stub) {
    __typeof__(warpcheck_compiler_call) *serve = runtime_function(runtime_path, "warpcheck_compiler_call");
    return serve ? serve(&hooks[stub], (uint64_t[]){a, b, c, d, e, f}) : hooks[stub].real(a, b, c, d, e, f);
}

static int function_named(const char *symbol) {
    for (int i = 0; i < COMPILER_FUNCTION_COUNT; i++) {
        const char *rest = after_prefix(after_prefix(symbol, "__") ?: symbol, functions[i].name);
        if (rest && (!*rest || *rest == '_')) return i;
    }
    return -1;
}

static void hook_symbols(const SymbolTable *table, uintptr_t base, Elf64_Sym *loaded, CompilerEntry **library) {
    for (size_t i = 0; i < table->count; i++) {
        int function = function_named(function_name(table, &table->symbols[i]));
        if (function < 0) continue;
        library[function] = (CompilerEntry *)(base + loaded[i].st_value);
        if (!functions[function].is_hooked) continue;
        hooks[hook_count] = (CompilerHook){function, library[function], library};
        loaded[i].st_value = (uintptr_t)&compiler_hook_stubs[hook_count++ * STUB_SIZE] - base;
    }
}

void hook_compilers(const struct link_map *object, const char *runtime) {
    const char *name = base_name(object->l_name);
    SymbolTable table;
    if (!after_prefix(name, "libnvrtc") && !after_prefix(name, "libnvJitLink")) return;
    if (library_count == MAX_LIBRARIES || !symbol_table_open(&table, object, SHT_DYNSYM)) return;
    // All of a library's hooks or none: a cubin's size and its bytes must agree.
    size_t needed = 0;
    for (size_t i = 0; i < table.count; i++) needed += function_named(function_name(&table, &table.symbols[i])) >= 0;
    Elf64_Sym *loaded = loaded_table(object, DT_SYMTAB);
    long start = (long)loaded / HOST_PAGE * HOST_PAGE, size = (long)(loaded + table.count) - start;
    runtime_path = runtime;
    // The pages stay writable, since a wheel's tools may have moved the table in among data.
    if (loaded && needed && needed <= MAX_COMPILER_HOOKS - hook_count &&
        !SYSTEM_CALL(SYS_mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC))
        hook_symbols(&table, object->l_addr, loaded, libraries[library_count++]);
    symbol_table_close(&table);
}
