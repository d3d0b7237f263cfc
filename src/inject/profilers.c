// CUPTI works only with NVIDIA's driver, and some versions of it crash when they find another. So on the virtual device
// none of its code runs: each function fails, and those that begin a profile say why.
#include "cuda/entry/unknown_call.h"
#include "inject/audit.h"
#include "inject/symbol_table.h"
#include "inject/unknown_calls.h"

enum { CUPTI_NOT_INITIALIZED = 15 };

static const char *runtime_path;

static int fail(void) { return CUPTI_NOT_INITIALIZED; }

static int fail_to_begin(void) {
    __typeof__(warpcheck_refuse_profiler) *refuse = runtime_function(runtime_path, "warpcheck_refuse_profiler");
    if (refuse) refuse();
    return fail();
}

static int name_result(UNUSED int result, const char **text) {
    if (text) *text = "CUPTI_ERROR_NOT_INITIALIZED";
    return 0;
}

static void *stand_in_for(const char *name) {
    if (!after_prefix(name, "cupti")) return NULL;
    if (!string_compare(name, "cuptiGetResultString") || !string_compare(name, "cuptiGetErrorMessage"))
        return (void *)name_result;
    bool begins = after_prefix(name, "cuptiSubscribe") || after_prefix(name, "cuptiActivityEnable") ||
                  after_prefix(name, "cuptiProfilerInitialize") || after_prefix(name, "cuptiGetVersion");
    return begins ? (void *)fail_to_begin : (void *)fail;
}

void hook_profilers(const struct link_map *object, const char *runtime) {
    SymbolTable table;
    Elf64_Sym *loaded = after_prefix(base_name(object->l_name), "libcupti") ? loaded_table(object, DT_SYMTAB) : NULL;
    if (!loaded || !symbol_table_open(&table, object, SHT_DYNSYM)) return;
    runtime_path = runtime;
    for (size_t i = 0; i < table.count; i++) {
        void *ours = stand_in_for(function_name(&table, &table.symbols[i]));
        if (ours) symbol_redirect(object, &loaded[i], ours);
    }
    symbol_table_close(&table);
}
