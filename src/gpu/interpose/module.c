#include "gpu/interpose/module.h"

#include "base/arena.h"
#include "base/file.h"
#include "gpu/instrument/operands.h"
#include "gpu/interpose/borrowed_context.h"
#include "gpu/interpose/bounds_launch.h"
#include "gpu/interpose/failure.h"
#include "gpu/interpose/frameworks.h"
#include "gpu/interpose/sample/sample.h"
#include "gpu/monitor/launches.h"
#include "gpu/monitor/requests.h"
#include "ptx/search.h"

#include <stdio.h>
#include <string.h>

enum { MAX_KERNELS_LISTED = 5, LONGEST_NAME_LISTED = 80 };

// No CUDA call that may wait is made under `lock`. `binding` is taken first, and keeps modules from being unloaded.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, binding = PTHREAD_MUTEX_INITIALIZER;
static Map modules, kernels, names; // by handle; `names` interns
static Arena name_memory;
static ARRAY(GpuModule *) checked_modules;
static uint64_t checked_ever;

GpuModule *find_module(const void *handle) {
    pthread_mutex_lock(&lock);
    GpuModule *module = map_get(&modules, (uintptr_t)handle);
    pthread_mutex_unlock(&lock);
    return module;
}

// ---- Loading

typedef struct ModuleLoad {
    ModuleLoader loader;
    GpuModule *module;
    void *replacement;
    CUlibraryOption *options;
    void **values;
    unsigned option_count;
} ModuleLoad;

static void unload(bool is_library, void *handle) {
    if (is_library)
        driver.cuLibraryUnload(handle);
    else
        driver.cuModuleUnload(handle);
}

// A library is compiled only when a context first needs it, and we must know now whether that works.
static CUresult load_replacement(ModuleLoader *loader, const void *image) {
    ModuleLoad *load = (ModuleLoad *)loader;
    if (!load->module->is_library) return driver.cuModuleLoadData((CUmodule *)&load->replacement, image);
    CUresult result = driver.cuLibraryLoadData((CUlibrary *)&load->replacement, image, NULL, NULL, 0, load->options,
                                               load->values, load->option_count);
    CUmodule here;
    if (!result && (result = driver.cuLibraryGetModule(&here, load->replacement))) unload(true, load->replacement);
    return result;
}

static size_t find_largest_frame(const GpuModule *module) {
    int largest = 0, size;
    CUfunction kernel;
    ARRAY_EACH (unit, &module->code.units)
        for (size_t i = 0; i < (*unit)->function_count; i++)
            if ((*unit)->functions[i]->is_kernel &&
                !driver.cuModuleGetFunction(&kernel, module_here(module), (*unit)->functions[i]->name) &&
                !driver.cuFuncGetAttribute(&size, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel) && size > largest)
                largest = size;
    return largest;
}

static void put_checks_in(ModuleLoad *load, const LinkInputs *inputs) {
    GpuModule *module = load->module;
    code_parse(&module->code, inputs);
    bool is_borrowed;
    if (!module->code.units.count || !context_borrow(&is_borrowed)) return;
    CUstreamCaptureMode mode = relax_capture();
    load->loader = (ModuleLoader){module_here(module), load_replacement};
    // If the original does not load, the program is to find that out as it would have.
    if (load->loader.original && code_load_checked(&module->code, inputs, &load->loader)) {
        unload(module->is_library, module->handle);
        module->handle = load->replacement;
        if (module->code.recurses) module->largest_frame = find_largest_frame(module);
    }
    restore_capture(mode);
    context_restore(is_borrowed);
}

static bool enter(GpuModule *module) {
    bool has_room = true;
    ARRAY_EACH (unit, &module->code.units)
        has_room = has_room && ARRAY_PUSH(&module->unit_numbers, units_register(*unit));
    pthread_mutex_lock(&lock);
    has_room = has_room && map_put(&modules, (uintptr_t)module->handle, module) &&
               (!module_is_checked(module) || ARRAY_PUSH(&checked_modules, module));
    checked_ever += module_is_checked(module);
    pthread_mutex_unlock(&lock);
    return has_room;
}

static void explain_refusal(const Image *image) {
    const Profile *profile = device_profile();
    const ImageEntry *entry = image->format == IMAGE_PTX ? image->entries.items : NULL;
    PtxError error = {0};
    PtxModule *module = entry ? image_entry_parse(entry, "the module", &error) : NULL;
    UNUSED CUresult explained = module ? check_module(module, profile) : CUDA_SUCCESS;
    if (error.fault == PTX_FAULT_MALFORMED)
        call_fail(CUDA_ERROR_INVALID_PTX, KIND_INCOMPATIBLE_MODULE, SEVERITY_ERROR, "in the PTX, %s", error.message);
    if (!entry) call_fail_no_code_fits(image, 0, profile);
    ptx_module_free(module);
}

// Follows the program's own load, which gave `result` and left its handle at `handle`.
static CUresult after_load(CUresult result, void *handle, ModuleLoad load, bool is_library, const void *bytes,
                           size_t size) {
    Image image;
    PtxError error;
    bool is_read = image_read(bytes, size, &image, &error);
    if (result && is_read && kind_of_failure(result) == KIND_INCOMPATIBLE_MODULE && is_programs_own_call())
        explain_refusal(&image);
    GpuModule *module = load.module = result ? NULL : malloc(sizeof *module);
    if (module) *module = (GpuModule){*(void **)handle, is_library};
    if (module && !is_library) driver.cuCtxGetCurrent(&module->context);
    LinkInputs inputs = {0};
    if (module && is_read && !inputs_add_linked(&inputs, bytes, image.size)) {
        if (!is_in_closed_library(bytes) && !is_within_closed_library())
            inputs_add_image(&inputs, &image, &module->code.obstacle);
        else if (image_choose(&image, 0, IMAGE_ENTRY_PTX, device_profile()->architecture))
            text_printf(&module->code.obstacle, "it belongs to one of NVIDIA's libraries");
    }
    if (inputs.count) put_checks_in(&load, &inputs);
    if (module) *(void **)handle = module->handle;
    if (!result && !(module && enter(module))) finding_our_failure("no memory to record a module");
    inputs_free(&inputs);
    if (is_read) image_free(&image);
    return result;
}

static CUresult after_file_load(CUresult result, void *handle, ModuleLoad load, bool is_library, const char *path) {
    Text content = {0};
    if (!path || !file_read(path, &content)) text_free(&content);
    result = after_load(result, handle, load, is_library, content.bytes, content.length);
    text_free(&content);
    return result;
}

static CUresult load_file(CUmodule *module, const char *path) {
    return after_file_load(CHECK_OUT(module) ?: ONWARD(cuModuleLoad)(module, path), module, (ModuleLoad){0}, false,
                           path);
}

static CUresult load_data(CUmodule *module, const void *image) {
    CUresult result = CHECK_OUT(module) ?: ONWARD(cuModuleLoadData)(module, image);
    return after_load(result, module, (ModuleLoad){0}, false, image, IMAGE_SIZE_UNKNOWN);
}

static CUresult load_data_with_options(CUmodule *module, const void *image, unsigned count, CUjit_option *options,
                                       void **values) {
    CUresult result = CHECK_OUT(module) ?: ONWARD(cuModuleLoadDataEx)(module, image, count, options, values);
    return after_load(result, module, (ModuleLoad){0}, false, image, IMAGE_SIZE_UNKNOWN);
}

static CUresult load_library(CUlibrary *library, const void *image, CUjit_option *jit_options, void **jit_values,
                             unsigned jit_count, CUlibraryOption *options, void **values, unsigned count) {
    CUresult result =
        ONWARD(cuLibraryLoadData)(library, image, jit_options, jit_values, jit_count, options, values, count);
    ModuleLoad load = {.options = options, .values = values, .option_count = count};
    return after_load(result, library, load, true, image, IMAGE_SIZE_UNKNOWN);
}

static CUresult load_library_file(CUlibrary *library, const char *path, CUjit_option *jit_options, void **jit_values,
                                  unsigned jit_count, CUlibraryOption *options, void **values, unsigned count) {
    CUresult result =
        ONWARD(cuLibraryLoadFromFile)(library, path, jit_options, jit_values, jit_count, options, values, count);
    ModuleLoad load = {.options = options, .values = values, .option_count = count};
    return after_file_load(result, library, load, true, path);
}

// ---- Unloading

static GpuModule *unregister(const void *handle) {
    pthread_mutex_lock(&binding);
    pthread_mutex_lock(&lock);
    GpuModule *module = map_get(&modules, (uintptr_t)handle);
    if (module && module->handle != handle) module = NULL;
    if (module) map_remove(&modules, (uintptr_t)handle);
    for (size_t i = 0; module && i < module->aliases.count; i++) {
        uintptr_t alias = (uintptr_t)module->aliases.items[i];
        const GpuKernel *record = map_get(&kernels, alias);
        if (record && record->module == module) free(map_remove(&kernels, alias));
        if (map_get(&modules, alias) == module) map_remove(&modules, alias);
    }
    for (size_t i = checked_modules.count; i--;)
        if (checked_modules.items[i] == module)
            checked_modules.items[i] = checked_modules.items[--checked_modules.count];
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&binding);
    return module;
}

// The driver waits for the module's kernels, which may ask about it until then.
static CUresult unload_either(void *handle) {
    GpuModule *module = unregister(handle);
    CUresult result = ONWARD(cuModuleUnload)(handle);
    if (!module) return result;
    if (faults_are_pending()) faults_report();
    sample_forget_module(module);
    ARRAY_EACH (number, &module->unit_numbers) units_unregister(*number);
    size_t cursor = 0;
    for (Prover *prover; (prover = map_next(&module->provers, &cursor));) prover_free(prover);
    map_free(&module->provers);
    code_free(&module->code);
    ARRAY_FREE(&module->unit_numbers);
    ARRAY_FREE(&module->ready_in);
    ARRAY_FREE(&module->aliases);
    free(module);
    return result;
}

static CUresult unload_module(CUmodule module) { return unload_either(module); }
static CUresult unload_library(CUlibrary library) { return unload_either(library); }

// ---- Kernels

static const char *intern(const char *name) {
    size_t length = strlen(name);
    char *kept = map_get_name(&names, name, length);
    if (!kept && (kept = arena_string(&name_memory, name, length)) && !map_put_name(&names, kept, length, kept))
        kept = NULL;
    return kept ? kept : "?";
}

static void note_kernel(void *handle, GpuKernel kernel) {
    GpuModule *module = kernel.module;
    for (size_t i = 0; module && !kernel.function && i < module->code.units.count; i++) {
        const PtxFunction *function = ptx_find_function(module->code.units.items[i], kernel.name);
        kernel.function = function ? function->definition : NULL;
    }
    pthread_mutex_lock(&lock);
    kernel.name = intern(kernel.name);
    GpuKernel *record = map_get(&kernels, (uintptr_t)handle);
    if (!record || record->name != kernel.name || record->module != module) {
        free(map_remove(&kernels, (uintptr_t)handle));
        record = !module || ARRAY_PUSH(&module->aliases, handle) ? malloc(sizeof *record) : NULL;
        if (record) *record = kernel;
        if (record && !map_put(&kernels, (uintptr_t)handle, record)) free(record);
    }
    pthread_mutex_unlock(&lock);
}

static GpuKernel look_up(const void *handle, bool launches) {
    pthread_mutex_lock(&lock);
    GpuKernel *record = map_get(&kernels, (uintptr_t)handle), copy = record ? *record : (GpuKernel){0};
    if (record) record->has_launched |= launches;
    pthread_mutex_unlock(&lock);
    return copy;
}

static CUresult explain_absence(CUresult result, const void *handle, const char *name, bool is_variable) {
    const GpuModule *module = find_module(handle);
    if (result == CUDA_ERROR_NOT_FOUND && module && module->code.units.count && is_programs_own_call())
        call_fail_no_such_name(name, is_variable, module->code.units.items, module->code.units.count);
    return result;
}

static CUresult get_function(CUfunction *function, CUmodule module, const char *name) {
    CUresult result = ONWARD(cuModuleGetFunction)(function, module, name);
    if (!result) note_kernel(*function, (GpuKernel){name, find_module(module)});
    return explain_absence(result, module, name, false);
}

static CUresult get_kernel(CUkernel *kernel, CUlibrary library, const char *name) {
    CUresult result = ONWARD(cuLibraryGetKernel)(kernel, library, name);
    if (!result) note_kernel(*kernel, (GpuKernel){name, find_module(library), .is_handle_a_kernel = true});
    return explain_absence(result, library, name, false);
}

static CUresult get_kernels_function(CUfunction *function, CUkernel kernel) {
    CUresult result = ONWARD(cuKernelGetFunction)(function, kernel);
    GpuKernel known = look_up(kernel, false);
    if (!result && known.name) note_kernel(*function, (GpuKernel){known.name, known.module, known.function});
    return result;
}

static CUresult get_global(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    return explain_absence(ONWARD(cuModuleGetGlobal)(address, size, module, name), module, name, true);
}

static CUresult get_librarys_module(CUmodule *here, CUlibrary library) {
    CUresult result = ONWARD(cuLibraryGetModule)(here, library);
    pthread_mutex_lock(&lock);
    GpuModule *module = result ? NULL : map_get(&modules, (uintptr_t)library);
    bool is_kept = !module || map_get(&modules, (uintptr_t)*here) == module ||
                   (ARRAY_PUSH(&module->aliases, *here) && map_put(&modules, (uintptr_t)*here, module));
    pthread_mutex_unlock(&lock);
    if (!is_kept) finding_our_failure("no memory to record a module");
    return result;
}

static bool is_unchecked(const PtxInstruction *instruction, UNUSED void *context) {
    return has_unchecked_access(instruction);
}

static void list_what_is_unchecked(const GpuKernel *kernel) {
    static unsigned listed[2];
    bool is_checked = module_is_checked(kernel->module) && kernel->function;
    const PtxInstruction *access = is_checked ? ptx_search(kernel->function, is_unchecked, NULL) : NULL;
    if (is_checked && !access) return;
    const Text *obstacle = kernel->module ? &kernel->module->code.obstacle : &(Text){0};
    bool is_plain = !access && !obstacle->length;
    if (__atomic_fetch_add(&listed[is_plain], 1, __ATOMIC_RELAXED) >= MAX_KERNELS_LISTED) {
        finding_unchecked("further kernels, %s", is_plain ? "which have no PTX for this GPU" : "wholly or in part");
        return;
    }
    const char *name = symbol_display_name(kernel->name);
    if (access)
        finding_unchecked("%s and the like in kernel '%.*s', as only the virtual device checks them", access->spelling,
                          LONGEST_NAME_LISTED, name);
    else
        finding_unchecked("kernel '%.*s', as %s", LONGEST_NAME_LISTED, name,
                          is_plain ? "it has no PTX for this GPU" : text_string(obstacle));
}

GpuKernel kernel_of_handle(CUfunction handle) {
    GpuKernel record = look_up(handle, true);
    if (!record.name) {
        // It was found by some other way, such as enumeration, and may be from any module.
        GpuKernel found = {0};
        found.is_handle_a_kernel = handle && driver.cuFuncGetName(&found.name, handle);
        if (found.is_handle_a_kernel && driver.cuKernelGetName(&found.name, (CUkernel)handle)) found.name = NULL;
        if (!found.name) return found;
        note_kernel(handle, found);
        record = look_up(handle, true);
    }
    if (!record.name || record.has_launched) return record;
    record.is_torchs = !(module_is_checked(record.module) && record.function) && is_launched_by_torch();
    if (record.is_torchs)
        finding_unchecked("PyTorch's own kernels, which have no PTX for this GPU");
    else
        list_what_is_unchecked(&record);
    record.variants = kernel_variants_find(&record, handle);
    pthread_mutex_lock(&lock);
    GpuKernel *kept = map_get(&kernels, (uintptr_t)handle);
    if (kept) kept->variants = record.variants;
    if (kept) kept->is_torchs = record.is_torchs;
    pthread_mutex_unlock(&lock);
    return record;
}

GpuKernel known_kernel(CUfunction handle) { return look_up(handle, false); }

Prover *kernel_prover(const GpuKernel *kernel) {
    Map *provers = &kernel->module->provers;
    pthread_mutex_lock(&lock);
    Prover *prover = map_get(provers, (uintptr_t)kernel->function);
    if (!prover && (prover = prover_new(kernel->function)) && !map_put(provers, (uintptr_t)kernel->function, prover)) {
        prover_free(prover);
        prover = NULL;
    }
    pthread_mutex_unlock(&lock);
    return prover;
}

// ---- Context states

static void bind_module(GpuModule *module, ContextState *state) {
    ARRAY_EACH (serial, &module->ready_in)
        if (*serial == state->serial) return;
    CUstreamCaptureMode mode = relax_capture();
    CUmodule here = module_here(module);
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; !result && i < module->unit_numbers.count; i++) {
        char name[sizeof UNIT_LINK_NAME + 20];
        (void)snprintf(name, sizeof name, UNIT_LINK_NAME "%zu", i);
        CUdeviceptr address;
        UnitLink link = unit_link(state->device_state, module->unit_numbers.items[i]);
        result = driver.cuModuleGetGlobal(&address, NULL, here, name)
                     ?: context_state_write(state, address, &link, sizeof link);
    }
    restore_capture(mode);
    if (result || !ARRAY_PUSH(&module->ready_in, state->serial))
        finding_unchecked("a module whose checks cannot be turned on: %s", failure_name(result, false));
    else if (module->code.recurses)
        context_state_deepen_stack(state, module->largest_frame);
}

ContextState *module_make_ready(GpuModule *module) {
    ContextState *state = context_state_current(true);
    context_release_borrowed();
    if (!module_is_checked(module)) return state;
    if (!state) {
        if (!has_kernel_failed()) finding_unchecked("kernels in a context that has no room for our tables");
        return NULL;
    }
    pthread_mutex_lock(&binding);
    bind_module(module, state);
    pthread_mutex_unlock(&binding);
    context_state_expect_work(state);
    return state;
}

void modules_make_all_ready(void) {
    ContextState *state = checked_ever ? context_state_current(true) : NULL;
    if (!state) return;
    pthread_mutex_lock(&binding);
    for (size_t i = 0; state->modules_ready != checked_ever; i++) {
        pthread_mutex_lock(&lock);
        GpuModule *module = i < checked_modules.count ? checked_modules.items[i] : NULL;
        if (!module) state->modules_ready = checked_ever;
        pthread_mutex_unlock(&lock);
        if (module && (module->is_library || module->context == state->context)) bind_module(module, state);
    }
    pthread_mutex_unlock(&binding);
    context_state_expect_work(state);
}

void modules_forget_context(CUcontext context) {
    pthread_mutex_lock(&lock);
    ARRAY_EACH (module, &checked_modules) {
        if ((*module)->context == context) (*module)->context = NULL;
        ARRAY_EACH (alias, &(*module)->aliases) {
            GpuKernel *record = map_get(&kernels, (uintptr_t)*alias);
            if (record && context && record->variants.context == context) record->variants = (KernelVariants){0};
        }
    }
    pthread_mutex_unlock(&lock);
}

const Hook module_hooks[] = {
    HOOK(cuModuleLoad, load_file),
    HOOK(cuModuleLoadData, load_data),
    HOOK(cuModuleLoadFatBinary, load_data),
    HOOK(cuModuleLoadDataEx, load_data_with_options),
    HOOK(cuLibraryLoadData, load_library),
    HOOK(cuLibraryLoadFromFile, load_library_file),
    HOOK(cuModuleUnload, unload_module),
    HOOK(cuLibraryUnload, unload_library),
    HOOK(cuModuleGetFunction, get_function),
    HOOK(cuLibraryGetKernel, get_kernel),
    HOOK(cuKernelGetFunction, get_kernels_function),
    HOOK(cuModuleGetGlobal, get_global),
    HOOK(cuLibraryGetModule, get_librarys_module),
    {0},
};
