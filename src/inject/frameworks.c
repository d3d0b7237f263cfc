// Starts framework/start.c in a process that imports PyTorch, CuPy or Triton. Nothing is put on Python's path, so this
// works in any environment and with any of Python's flags, and other Python programs see nothing of it.
#include "framework/start.h"
#include "inject/audit.h"
#include "inject/c_library.h"
#include "inject/symbol_table.h"
#include "inject/unknown_calls.h"

static ModuleInit *torch_init, *cupy_init, *triton_init, *bindings_init, *jax_init;
static const char *library_folder, *runtime_path;
static bool torch_has_cuda; // a build without it must not pass for a program that uses CUDA

// Python calls this with its own lock held, and the loader's free.
static void *start(const char *framework, ModuleInit *init) {
    char forwarder[PATH_BYTES];
    JOIN(forwarder, library_folder, "/libcuda.so.1");
    __typeof__(warpcheck_framework_start) *serve =
        runtime_function(*runtime_path ? runtime_path : forwarder, "warpcheck_framework_start");
    return serve ? serve(framework, init) : init();
}

static void *start_torch(void) { return torch_has_cuda ? start("torch", torch_init) : torch_init(); }
static void *start_cupy(void) { return start("cupy", cupy_init); }
static void *start_triton(void) { return start("triton", triton_init); }
static void *start_jax(void) { return start("jax", jax_init); }
static void *start_bindings(void) { return start("cuda.bindings.cyruntime", bindings_init); }

static bool holds(const char *text, const char *part) {
    while (*text && !after_prefix(text, part)) text++;
    return *text;
}

// Points the symbol at `ours`, and gives what it was.
static ModuleInit *hook_module_init(const struct link_map *object, const char *symbol, ModuleInit *ours) {
    SymbolTable table;
    Elf64_Sym *loaded = loaded_table(object, DT_SYMTAB);
    if (!loaded || !symbol_table_open(&table, object, SHT_DYNSYM)) return NULL;
    ModuleInit *real = NULL;
    for (size_t i = 0; !real && i < table.count; i++)
        if (!string_compare(function_name(&table, &table.symbols[i]), symbol))
            real = (ModuleInit *)symbol_redirect(object, &loaded[i], (void *)ours);
    symbol_table_close(&table);
    return real;
}

void hook_frameworks(const struct link_map *object, const char *libraries, const char *runtime) {
    note_c_library(object);
    library_folder = libraries;
    runtime_path = runtime;
    torch_has_cuda |= holds(object->l_name, "/libc10_cuda.so");
    if (!torch_init && holds(object->l_name, "/torch/_C."))
        torch_init = hook_module_init(object, "PyInit__C", start_torch);
    if (!cupy_init && holds(object->l_name, "/cupy/cuda/memory."))
        cupy_init = hook_module_init(object, "PyInit_memory", start_cupy);
    // That module imports this one.
    if (*runtime && !bindings_init && holds(object->l_name, "/cuda/bindings/_internal/runtime."))
        bindings_init = hook_module_init(object, "PyInit_runtime", start_bindings);
    if (!jax_init && holds(object->l_name, "_plugin/cuda_plugin_extension."))
        jax_init = hook_module_init(object, "PyInit_cuda_plugin_extension", start_jax);
    if (!triton_init && holds(object->l_name, "/triton/_C/libtriton."))
        triton_init = hook_module_init(object, "PyInit_libtriton", start_triton);
}
