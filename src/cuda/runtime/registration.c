// The calls that the compiler adds to a program to tell the runtime of its device code. They run before main, so they
// only take notes: a module is read when one of its kernels or variables is first used.
#include "cuda/runtime/state.h"

#include "base/arena.h"
#include "cuda/driver/core/context.h"
#include "debugger/host_link.h"
#include "engine/coverage.h"
#include "finding/settings.h"

typedef struct RegisteredBinary RegisteredBinary;

// What a host stub or a shadow variable stands for.
typedef struct RegisteredSymbol {
    RegisteredBinary *binary;
    void *host; // for a managed variable, the pointer through which the host reaches it
    const char *name;
    enum { SYMBOL_KERNEL, SYMBOL_VARIABLE, SYMBOL_MANAGED } kind;
    CUkernel kernel; // NULL until it is used
    size_t size;     // of a variable
} RegisteredSymbol;

struct RegisteredBinary {
    const void *wrapper; // first, since the program holds the address of this field
    Library *library;
    Arena arena;
    ARRAY(RegisteredSymbol *) symbols;
    bool has_managed, is_version_checked;
    CUmodule managed_module; // the module that holds the host's managed variables; NULL until they are used
};

static Map symbols;
static ARRAY(RegisteredSymbol *) variables; // those of them that have a shadow
typedef ARRAY(RegisteredBinary *) Binaries;
static Binaries binaries, managed_in_use;

static bool is_shadow_variable(uint64_t address) {
    const RegisteredSymbol *symbol = map_get(&symbols, address);
    return symbol && symbol->kind == SYMBOL_VARIABLE;
}

static bool is_kernel_stub(uint64_t address) {
    const RegisteredSymbol *symbol = map_get(&symbols, address);
    return symbol && symbol->kind == SYMBOL_KERNEL;
}

static uint64_t loaded_address(const RegisteredSymbol *symbol) {
    const Library *library = symbol->binary->library;
    for (size_t i = 0; library && library->modules.count && i < library->code.modules.count; i++) {
        const PtxVariable *variable = ptx_find_variable(library->code.modules.items[i], symbol->name);
        const Allocation *allocation = variable && variable->definition
                                           ? program_variable(library->modules.items[0]->program, variable->definition)
                                           : NULL;
        if (allocation) return allocation->address;
    }
    return 0;
}

static bool find_shadow(uint64_t address, ShadowPlace *place) {
    ARRAY_EACH (variable, &variables) {
        uint64_t offset = address - (uint64_t)(*variable)->host;
        if (offset >= (*variable)->size) continue;
        *place = (ShadowPlace){(*variable)->name, loaded_address(*variable), offset};
        return true;
    }
    return false;
}

void **__cudaRegisterFatBinary(void *wrapper) {
    static const HostSymbols for_debugger = {is_kernel_stub, find_shadow};
    host_link_set_symbols(&for_debugger);
    shadow_variables_hook(is_shadow_variable);
    RegisteredBinary *binary = calloc(1, sizeof *binary);
    if (!binary || !ARRAY_PUSH(&binaries, binary)) {
        free(binary);
        finding_our_failure("no memory to register a module");
        return NULL;
    }
    binary->wrapper = wrapper;
    coverage_add_image(wrapper);
    return (void **)binary;
}

static void add_symbol(void **handle, RegisteredSymbol wanted) {
    RegisteredBinary *binary = (RegisteredBinary *)handle;
    // Each unit that instantiates a template registers the same stub; any one of the copies will do.
    if (!binary || map_get(&symbols, (uint64_t)wanted.host)) return;
    wanted.binary = binary;
    binary->has_managed |= wanted.kind == SYMBOL_MANAGED;
    RegisteredSymbol *symbol = arena_copy(&binary->arena, &wanted, sizeof wanted);
    if (!symbol || !ARRAY_PUSH(&binary->symbols, symbol) || !map_put(&symbols, (uint64_t)wanted.host, symbol) ||
        (wanted.kind == SYMBOL_VARIABLE && !ARRAY_PUSH(&variables, symbol)))
        finding_our_failure("no memory to register '%s'", wanted.name);
}

// These three take further arguments, which we have no use for.
void __cudaRegisterFunction(void **handle, void *stub, UNUSED char *device_function, const char *name) {
    add_symbol(handle, (RegisteredSymbol){.host = stub, .name = name, .kind = SYMBOL_KERNEL});
}

void __cudaRegisterVar(void **handle, void *shadow, UNUSED char *device_address, const char *name, UNUSED int is_extern,
                       size_t size) {
    add_symbol(handle, (RegisteredSymbol){.host = shadow, .name = name, .kind = SYMBOL_VARIABLE, .size = size});
}

void __cudaRegisterManagedVar(void **handle, void **pointer, UNUSED char *device_address, const char *name) {
    add_symbol(handle, (RegisteredSymbol){.host = (void *)pointer, .name = name, .kind = SYMBOL_MANAGED});
}

static void remove_binary(Binaries *list, const RegisteredBinary *binary) {
    for (size_t i = list->count; i--;)
        if (list->items[i] == binary) list->items[i] = list->items[--list->count];
}

void __cudaUnregisterFatBinary(void **handle) {
    RegisteredBinary *binary = (RegisteredBinary *)handle;
    // At exit everything stays, for the destructors that are still to run.
    if (!binary || (binary->library && !driver_is_usable())) return;
    ARRAY_EACH (symbol, &binary->symbols) map_remove(&symbols, (uint64_t)(*symbol)->host);
    for (size_t i = variables.count; i--;)
        if (variables.items[i]->binary == binary) variables.items[i] = variables.items[--variables.count];
    remove_binary(&binaries, binary);
    remove_binary(&managed_in_use, binary);
    if (binary->library) library_destroy(binary->library);
    ARRAY_FREE(&binary->symbols);
    arena_free(&binary->arena);
    free(binary);
}

int runtime_version(void) {
    static int version = 13000;
    ARRAY_EACH (binary, &binaries) {
        Image image;
        if ((*binary)->is_version_checked ||
            !image_read((*binary)->wrapper, IMAGE_SIZE_UNKNOWN, &image, &(PtxError){0}))
            continue;
        (*binary)->is_version_checked = true;
        ARRAY_EACH (entry, &image.entries) version = (int)max_u64(version, cuda_of_ptx(entry->version));
        image_free(&image);
    }
    return version;
}

static CUresult require_library(RegisteredBinary *binary) {
    return binary->library ? CUDA_SUCCESS : library_create_lazy(binary->wrapper, &binary->library);
}

static CUresult load(RegisteredBinary *binary, CudaModule **module) {
    return require_library(binary) ?: library_module(binary->library, context_current(), module);
}

static CUresult place_managed_variables(RegisteredBinary *binary) {
    if (!binary->has_managed || object_peek(&module_type, binary->managed_module)) return CUDA_SUCCESS;
    CudaModule *module;
    CUresult result = load(binary, &module);
    if (result) return result;
    if (!binary->managed_module && !ARRAY_PUSH(&managed_in_use, binary)) return CUDA_ERROR_OUT_OF_MEMORY;
    binary->managed_module = module->object.handle;
    ARRAY_EACH (symbol, &binary->symbols) {
        Allocation *variable;
        if ((*symbol)->kind != SYMBOL_MANAGED) continue;
        result = module_variable(module, (*symbol)->name, &variable);
        if (result) return result;
        *(void **)(*symbol)->host = (void *)variable->address;
    }
    return CUDA_SUCCESS;
}

void runtime_reload_managed_variables(void) {
    ARRAY_EACH (binary, &managed_in_use) (void)place_managed_variables(*binary);
}

// The program calls this before it first touches a managed variable.
char __cudaInitModule(void **handle) {
    if (!handle || driver_start() || runtime_require_context() || place_managed_variables((RegisteredBinary *)handle))
        return 0;
    return 1;
}

cudaError_t runtime_symbol(const void *address, Allocation **variable) {
    const RegisteredSymbol *symbol = map_get(&symbols, (uint64_t)address);
    if (symbol && symbol->kind != SYMBOL_KERNEL) {
        CudaModule *module;
        return runtime_result(load(symbol->binary, &module) ?: module_variable(module, symbol->name, variable));
    }
    *variable = allocation_holding((uint64_t)address);
    bool is_managed = *variable && (*variable)->kind == ALLOCATION_MANAGED && !(*variable)->memory;
    if (is_managed && (*variable)->address == (uint64_t)address) return cudaSuccess;
    *variable = NULL;
    return runtime_result(call_fail_not_a_symbol((CUresult)cudaErrorInvalidSymbol, address, false));
}

CUresult runtime_kernel(const void *function, CUfunction *handle) {
    RegisteredSymbol *symbol = map_get(&symbols, (uint64_t)function);
    if (!symbol || symbol->kind != SYMBOL_KERNEL) {
        *handle = (CUfunction)function;
        if (object_is_handle(function)) return CUDA_SUCCESS;
        return call_fail_not_a_symbol(function ? CUDA_ERROR_INVALID_HANDLE : (CUresult)cudaErrorInvalidDeviceFunction,
                                      function, true);
    }
    if (!symbol->kernel) {
        LibraryKernel *kernel;
        CUresult result =
            require_library(symbol->binary) ?: library_kernel(symbol->binary->library, symbol->name, &kernel);
        if (result) return result;
        kernel->host_function = function;
        symbol->kernel = kernel->object.handle;
        // A debugger reads managed variables through the host's pointers, which the program may not have needed yet.
        if (symbol->binary->has_managed && (settings()->debug_folder || settings()->debug_host))
            __cudaInitModule((void **)symbol->binary);
    }
    *handle = (CUfunction)symbol->kernel;
    return CUDA_SUCCESS;
}
