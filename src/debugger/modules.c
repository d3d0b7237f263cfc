#include "debugger/modules.h"

#include "debugger/symbols/folder.h"
#include "finding/settings.h"

#include <pthread.h>

typedef struct DebugModule {
    SymbolFile file;
    const Program *program;
    Map launched; // its kernels that have run
    bool is_unloaded;
} DebugModule;

// Only the thread that runs a launch changes the list. Any thread may unload, under the lock.
static ARRAY(DebugModule *) modules;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const DebugModule *recent; // read and written atomically

static void module_free(DebugModule *module) {
    symbol_file_free(&module->file);
    map_free(&module->launched);
    free(module);
}

// The script tells from this why a breakpoint was never hit.
static void note_launch(DebugModule *module, const PtxFunction *kernel) {
    FunctionRange *range = map_get(&module->file.ranges, (uintptr_t)kernel);
    if (!range || map_get(&module->launched, (uintptr_t)kernel)) return;
    Text line = {0};
    kernel_describe(range, &line);
    if (!map_put(&module->launched, (uintptr_t)kernel, range) ||
        !folder_write(LAUNCHED_FILE, "ae", text_string(&line), line.length))
        finding_our_failure("cannot write in %s", settings()->debug_folder);
    text_free(&line);
}

static DebugModule *need_module(const Program *program, const PtxModule *ptx, bool *is_new) {
    ARRAY_EACH (known, &modules)
        if ((*known)->file.module == ptx && (*known)->program == program) return *known;
    DebugModule *module = calloc(1, sizeof *module);
    if (module) *module = (DebugModule){{ptx}, program};
    if (!module || !folder_add_module(&module->file, is_new) || !ARRAY_PUSH(&modules, module)) {
        finding_our_failure("cannot write the symbols of %s in %s", ptx->name, settings()->debug_folder);
        if (module) module_free(module);
        return NULL;
    }
    if (module->file.is_partial) finding_unchecked("part of the debug information of %s, which is damaged", ptx->name);
    return module;
}

bool modules_update(const LaunchView *launch) {
    pthread_mutex_lock(&lock);
    size_t kept = 0;
    ARRAY_EACH (module, &modules) {
        if ((*module)->is_unloaded)
            module_free(*module);
        else
            modules.items[kept++] = *module;
    }
    bool has_new = false;
    modules.count = kept;
    __atomic_store_n(&recent, NULL, __ATOMIC_RELEASE);
    for (size_t i = 0; i < launch->module_count; i++) {
        bool is_new = false;
        DebugModule *module = need_module(launch->program, launch->modules[i], &is_new);
        if (module) note_launch(module, launch->function);
        has_new |= is_new;
    }
    pthread_mutex_unlock(&lock);
    return has_new;
}

void modules_unload(const Program *program) {
    pthread_mutex_lock(&lock);
    ARRAY_EACH (module, &modules) (*module)->is_unloaded |= (*module)->program == program;
    pthread_mutex_unlock(&lock);
}

const SymbolFile *module_at(uint64_t address) {
    ARRAY_EACH (module, &modules) {
        const SymbolFile *file = &(*module)->file;
        if (address >= file->start && address < symbol_file_end(file) && !(*module)->is_unloaded &&
            (*module)->program == inspect_launch().program)
            return file;
    }
    return NULL;
}

const FunctionRange *function_range_at(uint64_t address) {
    const SymbolFile *file = module_at(address);
    return file ? symbol_file_function_at(file, address) : NULL;
}

static bool serves(const DebugModule *module, const PtxFunction *function, const Program *program) {
    return module && module->file.module == function->module && module->program == program && !module->is_unloaded;
}

const SymbolFile *module_of(const PtxFunction *function) {
    const Program *program = inspect_launch().program;
    const DebugModule *found = __atomic_load_n(&recent, __ATOMIC_ACQUIRE);
    if (serves(found, function, program)) return &found->file;
    ARRAY_EACH (module, &modules) {
        if (!serves(*module, function, program)) continue;
        __atomic_store_n(&recent, *module, __ATOMIC_RELEASE);
        return &(*module)->file;
    }
    return NULL;
}

uint64_t address_of_place(CodePlace place) {
    const SymbolFile *file = module_of(place.function);
    const FunctionRange *range = file ? map_get(&file->ranges, (uintptr_t)place.function) : NULL;
    return range ? instruction_address(range, place.instruction) : IDLE_ADDRESS;
}
