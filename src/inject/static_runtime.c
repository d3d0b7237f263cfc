// Takes over a statically linked runtime by overwriting the start of each entry point with a jump through a slot.
//
// Our own runtime cannot be loaded while the loader is mapping the object, so every slot first holds bind_and_jump,
// which loads it into the program's namespace and fills the slots in.
#include "cuda/api/api.h"
#include "cuda/api/entry_lists.h"
#include "host/x86_64/gate.h"
#include "inject/audit.h"
#include "inject/c_library.h"
#include "inject/symbol_table.h"

#include <dlfcn.h>
#include <driver_types.h>
#include <sys/mman.h>

// The names are stored in place, so that the table needs no relocation in the processes that never read it.
#define X(index, symbol, name, api, ...) {#symbol, API_##api},
static const struct {
    char symbol[79];
    uint8_t api;
} entries[] = {CUDA_ENTRIES(X)};
#undef X

static const void *slots[COUNT_OF(entries)];
static const char *runtime_path;          // NULL until an object is taken over
static const struct link_map *dl_library; // the program's own: libc, or libdl before glibc 2.34
static const struct link_map *c_library;
static bool bound;
static unsigned runtime_count;

// A symbol has two rows where the runtimes differ. Gives -1 if `runtime` lacks it, or with API_RUNTIME, if both do.
static long entry_index(const char *name, Api runtime) {
    if (!after_prefix(name, "cuda") && !after_prefix(name, "__cuda")) return -1;
    size_t low = 0;
    for (size_t high = COUNT_OF(entries); low < high;) {
        size_t middle = (low + high) / 2;
        if (string_compare(name, entries[middle].symbol) <= 0)
            high = middle;
        else
            low = middle + 1;
    }
    for (; low < COUNT_OF(entries) && !string_compare(name, entries[low].symbol); low++)
        if (runtime == API_RUNTIME || entries[low].api == API_RUNTIME || entries[low].api == runtime) return (long)low;
    return -1;
}

typedef struct RuntimeScan {
    uintptr_t lowest, highest; // of the entry points
    bool registers, has_export_table, is_12, is_older;
} RuntimeScan;

static RuntimeScan scan_runtime(const SymbolTable *table) {
    RuntimeScan scan = {.lowest = UINTPTR_MAX};
    for (const Elf64_Sym *symbol = table->symbols; symbol < table->symbols + table->count; symbol++) {
        const char *name = function_name(table, symbol);
        scan.is_older |= !string_compare(name, "cudaBindTexture2D"); // CUDA 12 dropped texture references
        if (entry_index(name, API_RUNTIME) < 0) continue;
        scan.lowest = min_u64(scan.lowest, symbol->st_value);
        scan.highest = max_u64(scan.highest, symbol->st_value);
        scan.registers |= !string_compare(name, "__cudaRegisterFatBinary");
        scan.has_export_table |= !string_compare(name, "cudaGetExportTable");
        scan.is_12 |= !string_compare(name, API_RUNTIME_12_MARK);
    }
    return scan;
}

static void write_jumps(const SymbolTable *table, uintptr_t base, Api api) {
    uint8_t number = 1 + runtime_count++ % UINT8_MAX;
    for (const Elf64_Sym *symbol = table->symbols; symbol < table->symbols + table->count; symbol++) {
        long index = entry_index(function_name(table, symbol), api);
        bool has_room = symbol->st_size >= sizeof(SlotJump) || symbol->st_value % FUNCTION_ALIGNMENT == 0;
        if (index >= 0 && has_room) *(SlotJump *)(base + symbol->st_value) = slot_jump(&slots[index], number);
    }
}

static void refuse(const struct link_map *object, const char *reason) {
    char words[PATH_BYTES];
    JOIN(words, *object->l_name ? object->l_name : "the program", reason);
    tell_launcher(REQUEST_NOT_ENTERED, words);
}

static void patch(const SymbolTable *table, const struct link_map *object, const RuntimeScan *scan) {
    long start = (long)((object->l_addr + scan->lowest) / HOST_PAGE * HOST_PAGE);
    long size = (long)(object->l_addr + scan->highest + sizeof(SlotJump)) - start;
    if (SYSTEM_CALL(SYS_mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC)) {
        refuse(object, " has a static runtime, and this system forbids changing code; link with nvcc -cudart shared");
        return;
    }
    write_jumps(table, object->l_addr, scan->is_12 ? API_RUNTIME_12 : API_RUNTIME_13);
    SYSTEM_CALL(SYS_mprotect, start, size, PROT_READ | PROT_EXEC);
}

void note_c_library(const struct link_map *object) {
    const char *name = base_name(object->l_name);
    if (!c_library && !string_compare(name, "libc.so.6")) c_library = object;
    if (!dl_library && !string_compare(name, "libdl.so.2")) dl_library = object;
}

void take_over_runtime(const struct link_map *object, const char *runtime) {
    note_c_library(object);
    SymbolTable table;
    if (!symbol_table_open(&table, object, SHT_SYMTAB)) return;
    RuntimeScan scan = scan_runtime(&table);
    // A program may have functions of its own under CUDA's names, but hardly these two.
    if (scan.registers && scan.has_export_table) {
        for (size_t i = 0; i < COUNT_OF(slots) && !runtime_path; i++) slots[i] = bind_and_jump;
        runtime_path = runtime;
        if (scan.is_older)
            refuse(object, " was built with CUDA 11 or older; build it with CUDA 12 or later, or use --device gpu");
        else
            patch(&table, object, &scan);
    }
    symbol_table_close(&table);
}

static void *library_function(const struct link_map *library, const char *name) {
    SymbolTable table;
    if (!library || !symbol_table_open(&table, library, SHT_DYNSYM)) return NULL;
    void *function = NULL;
    for (const Elf64_Sym *symbol = table.symbols; symbol < table.symbols + table.count && !function; symbol++)
        if (!string_compare(function_name(&table, symbol), name))
            function = (void *)(library->l_addr + symbol->st_value);
    symbol_table_close(&table);
    return function;
}

static void *loader_function(const char *name) {
    void *function = library_function(c_library, name);
    return function ? function : library_function(dl_library, name);
}

void *runtime_function(const char *runtime, const char *name) {
    __typeof__(dlmopen) *open_in = loader_function("dlmopen");
    __typeof__(dlsym) *find = loader_function("dlsym");
    void *library = open_in && find ? open_in(LM_ID_BASE, runtime, RTLD_NOW) : NULL;
    void *function = library ? find(library, name) : NULL;
    if (function) return function;
    __typeof__(dlerror) *last_error = loader_function("dlerror");
    char words[PATH_BYTES];
    JOIN(words, "cannot load our runtime: ", last_error ? last_error() : "the C library is not glibc");
    tell_launcher(REQUEST_OUR_FAILURE, words);
    return NULL;
}

static cudaError_t not_loaded(void) { return cudaErrorInitializationError; }

// Threads that meet here all write the same values.
void bind_runtime(void) {
    if (!runtime_path || __atomic_load_n(&bound, __ATOMIC_ACQUIRE)) return;
    const char *gates = runtime_function(runtime_path, STRING_OF(GATES));
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        __atomic_store_n(&slots[i], gates ? gates + i * GATE_SIZE + GATE_WITH_VARIANT : (const void *)not_loaded,
                         __ATOMIC_RELEASE);
    __atomic_store_n(&bound, true, __ATOMIC_RELEASE);
}
