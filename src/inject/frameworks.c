// Starts cuda/torch in a process that imports PyTorch. Nothing is put on Python's path, so this works in any
// environment and with any of Python's flags, and other Python programs see nothing of it.
#include "cuda/torch/start.h"
#include "inject/audit.h"
#include "inject/symbol_table.h"
#include "inject/unknown_calls.h"

#include <sys/mman.h>

static ModuleInit *real_init;
static const char *runtime_path;
static bool has_cuda; // a build without it must not pass for a program that uses CUDA

// Python calls this with its own lock held, and the loader's free.
static void *init_module(void) {
    __typeof__(warpcheck_torch_start) *start =
        has_cuda ? runtime_function(runtime_path, "warpcheck_torch_start") : NULL;
    return start ? start(real_init) : real_init();
}

static bool holds(const char *text, const char *part) {
    while (*text && !after_prefix(text, part)) text++;
    return *text;
}

static void hook_module_init(const struct link_map *object) {
    SymbolTable table;
    Elf64_Sym *loaded = loaded_table(object, DT_SYMTAB);
    if (!loaded || !symbol_table_open(&table, object, SHT_DYNSYM)) return;
    for (size_t i = 0; i < table.count; i++) {
        long start = (long)&loaded[i] / HOST_PAGE * HOST_PAGE, size = (long)&loaded[i + 1] - start;
        if (string_compare(function_name(&table, &table.symbols[i]), "PyInit__C") != 0 ||
            SYSTEM_CALL(SYS_mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC))
            continue;
        real_init = (ModuleInit *)(object->l_addr + loaded[i].st_value);
        loaded[i].st_value = (uintptr_t)init_module - object->l_addr;
    }
    symbol_table_close(&table);
}

void hook_torch(const struct link_map *object, const char *runtime) {
    runtime_path = runtime;
    has_cuda |= holds(object->l_name, "/libc10_cuda.so");
    if (!real_init && holds(object->l_name, "/torch/_C.")) hook_module_init(object);
}
