// Loading and unloading modules and libraries, and finding what is in them.
#include "cuda/driver/module/module.h"

#include "cuda/driver/core/context.h"
#include "engine/coverage.h"

#include <string.h>

static void destroy_module(DriverObject *object);

const ObjectType library_type = {"library", CUDA_ERROR_INVALID_HANDLE};
const ObjectType module_type = {"module", CUDA_ERROR_INVALID_HANDLE, destroy_module};
const ObjectType function_type = {"function", CUDA_ERROR_INVALID_HANDLE};
const ObjectType kernel_type = {"kernel", CUDA_ERROR_INVALID_HANDLE};

static void free_library(Library *library) {
    size_t cursor = 0;
    for (LibraryKernel *kernel; (kernel = map_next(&library->kernels, &cursor));) {
        object_close(&kernel->object);
        ARRAY_FREE(&kernel->settings);
        free(kernel);
    }
    map_free(&library->kernels);
    map_free(&library->definitions);
    code_free(&library->code);
    ARRAY_FREE(&library->modules);
    object_close(&library->object);
    free(library);
}

static void destroy_module(DriverObject *object) {
    CudaModule *module = (CudaModule *)object;
    Library *library = module->library;
    size_t cursor = 0;
    for (CudaFunction *function; (function = map_next(&module->functions, &cursor));) {
        legacy_arguments_free(function->legacy.arguments);
        object_close(&function->object);
        free(function);
    }
    map_free(&module->functions);
    program_unload(module->program);
    for (size_t i = library->modules.count; i--;)
        if (library->modules.items[i] == module)
            library->modules.items[i] = library->modules.items[--library->modules.count];
    object_close(object);
    free(module);
    if (!library->object.handle) free_library(library);
}

static void unload_module(CudaModule *module) {
    CUmodule handle = module->object.handle;
    context_settle(module->object.context);
    device_pause();
    if (object_peek(&module_type, handle)) destroy_module(&module->object);
}

void library_destroy(Library *library) {
    // Unloading waits, and another thread may destroy the library meanwhile.
    CUlibrary handle = library->object.handle;
    for (Library *found; (found = object_peek(&library_type, handle));) {
        if (found->modules.count)
            unload_module(found->modules.items[0]);
        else
            free_library(found);
    }
}

static CUresult index_kernels(Library *library) {
    ARRAY_EACH (module, &library->code.modules) {
        coverage_add_module(*module);
        for (size_t i = 0; i < (*module)->function_count; i++) {
            const PtxFunction *function = (*module)->functions[i];
            if (!function->is_kernel || function->definition != function) continue;
            if (!map_put_name(&library->definitions, function->name, strlen(function->name), (void *)function))
                return CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    return CUDA_SUCCESS;
}

static CUresult read_library(Library *library, const void *image, size_t size, const char *name) {
    CUresult result =
        code_add_image(&library->code, image, size, name) ?: code_link(&library->code) ?: (library->image ? CUDA_SUCCESS : code_check_bodies(&library->code)) ?: index_kernels(library);
    if (result) {
        map_free(&library->definitions);
        code_free(&library->code);
    }
    return result;
}

static CUresult require_read(Library *library) {
    if (!library->image) return CUDA_SUCCESS;
    CUresult result = read_library(library, library->image, IMAGE_SIZE_UNKNOWN, "the program");
    if (!result) library->image = NULL;
    return result;
}

CUresult library_create_lazy(const void *image, Library **library) {
    *library = calloc(1, sizeof **library);
    if (!*library || object_open(&(*library)->object, &library_type, NULL)) {
        free(*library);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    (*library)->image = image;
    return CUDA_SUCCESS;
}

// Reads `image`, or if there is a path, that file. The library has no handle yet.
static CUresult load_library(const void *image, const char *path, const JitOptions *jit, Library **loaded) {
    CUresult result = jit_options_check(jit);
    if (result) return result;
    Library *library = calloc(1, sizeof *library);
    if (!library) return CUDA_ERROR_OUT_OF_MEMORY;
    Text file = {0};
    jit_options_keep(jit, &library->code);
    result = path ? read_code_file(path, &file) ?: read_library(library, text_string(&file), file.length, path)
                  : read_library(library, image, IMAGE_SIZE_UNKNOWN, "the module");
    text_free(&file);
    jit_options_answer(jit, library->code.error);
    if (result)
        free_library(library);
    else
        *loaded = library;
    return result;
}

CUresult library_module(Library *library, Context *context, CudaModule **found) {
    ARRAY_EACH (module, &library->modules) {
        *found = *module;
        if ((*module)->object.context == context) return CUDA_SUCCESS;
    }
    CUresult result = require_read(library);
    if (result) return result;
    CudaModule *module = calloc(1, sizeof *module);
    if (!module || !ARRAY_RESERVE(&library->modules, library->modules.count + 1) ||
        object_open(&module->object, &module_type, context)) {
        free(module);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    PtxError error = {0};
    module->library = library;
    module->program = program_load(library->code.modules.items, library->code.modules.count, context->device, &error);
    if (!module->program) {
        object_close(&module->object);
        free(module);
        return code_fail(&error, CUDA_ERROR_INVALID_PTX) ?: CUDA_ERROR_UNKNOWN;
    }
    library->modules.items[library->modules.count++] = *found = module;
    return CUDA_SUCCESS;
}

static CUresult load_module(CUmodule *module, const void *image, const char *path, const JitOptions *jit) {
    Library *library = NULL;
    CudaModule *loaded;
    CUresult result = CHECK_OUT(module) ?: load_library(image, path, jit, &library);
    if (result) return result;
    result = library_module(library, context_current(), &loaded);
    if (result)
        free_library(library);
    else
        *module = loaded->object.handle;
    return result;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    return load_module(module, image, NULL, &(JitOptions){count, options, values});
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return load_module(module, image, NULL, &(JitOptions){0});
}

CUresult cuModuleLoad(CUmodule *module, const char *fname) {
    return CHECK_OUT(module) ?: check_string(fname, "fname") ?: load_module(module, NULL, fname, &(JitOptions){0});
}

static CUresult find_module(CUmodule handle, CudaModule **module) {
    *module = object_find(&module_type, handle);
    return *module ? context_sticky_error((*module)->object.context) : module_type.invalid;
}

static CUresult find_library(CUlibrary handle, Library **library) {
    *library = object_find(&library_type, handle);
    return *library ? require_read(*library) : library_type.invalid;
}

CUresult cuModuleUnload(CUmodule handle) {
    CudaModule *module;
    CUresult result = find_module(handle, &module);
    if (result) return result;
    if (module->library->object.handle)
        return FAIL_STATE(CUDA_ERROR_NOT_PERMITTED, "the module belongs to a library\nhint: unload the library");
    result = capture_forbid_unsafe_call();
    if (!result) unload_module(module);
    return result;
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode *mode) {
    CUresult result = CHECK_OUT(mode);
    if (!result) *mode = CU_MODULE_LAZY_LOADING;
    return result;
}

static CUresult fail_no_such_name(const Library *library, const char *name, bool is_variable) {
    if (library->code.lacks_ptx) return code_fail_no_ptx(&library->code, symbol_display_name(name));
    return call_fail_no_such_name(name, is_variable, library->code.modules.items, library->code.modules.count);
}

static CUresult find_definition(const Library *library, const char *name, const PtxFunction **ptx) {
    *ptx = map_get_name(&library->definitions, name, strlen(name));
    return *ptx ? CUDA_SUCCESS : fail_no_such_name(library, name, false);
}

static CUresult module_function(CudaModule *module, const PtxFunction *ptx, CudaFunction **found) {
    *found = map_get(&module->functions, (uint64_t)ptx);
    if (*found) return CUDA_SUCCESS;
    CudaFunction *function = calloc(1, sizeof *function);
    if (!function) return CUDA_ERROR_OUT_OF_MEMORY;
    function->module = module;
    function->ptx = ptx;
    if (object_open(&function->object, &function_type, module->object.context) ||
        !map_put(&module->functions, (uint64_t)ptx, function)) {
        object_close(&function->object);
        free(function);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *found = function;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule handle, const char *name) {
    CudaModule *module;
    const PtxFunction *ptx;
    CudaFunction *function = NULL;
    CUresult result = CHECK_OUT(hfunc)
                          ?: find_module(handle, &module)
                          ?: check_string(name, "name")
                          ?: find_definition(module->library, name, &ptx) ?: module_function(module, ptx, &function);
    if (!result) *hfunc = function->object.handle;
    return result;
}

CUresult cuModuleGetFunctionCount(unsigned *count, CUmodule handle) {
    CudaModule *module = NULL;
    CUresult result = CHECK_OUT(count) ?: find_module(handle, &module);
    if (!result) *count = module->library->definitions.count;
    return result;
}

CUresult cuModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule handle) {
    CudaModule *module = NULL;
    CUresult result =
        check_array_out(functions, count, sizeof(CUfunction), "functions") ?: find_module(handle, &module);
    size_t cursor = 0;
    const PtxFunction *ptx;
    for (unsigned i = 0; !result && i < count && (ptx = map_next(&module->library->definitions, &cursor)); i++)
        result = cuModuleGetFunction(&functions[i], handle, ptx->name);
    return result;
}

CUresult module_variable(const CudaModule *module, const char *name, Allocation **variable) {
    ARRAY_EACH (part, &module->library->code.modules) {
        for (size_t i = 0; i < (*part)->variable_count; i++) {
            const PtxVariable *candidate = (*part)->variables[i];
            if (!candidate->definition || strcmp(candidate->name, name) != 0) continue;
            *variable = program_variable(module->program, candidate->definition);
            if (*variable) return CUDA_SUCCESS;
        }
    }
    return fail_no_such_name(module->library, name, true);
}

static CUresult get_global(CUdeviceptr *dptr, size_t *bytes, const CudaModule *module, const char *name) {
    Allocation *variable = NULL;
    if (!dptr && !bytes) return FAIL_VALUE("both of its out-parameters are null");
    CUresult result = check_string(name, "name");
    if (!result && map_get_name(&module->library->definitions, name, strlen(name)))
        result = FAIL_VALUE("'%s' is a kernel, not a variable\nhint: look it up with cuModuleGetFunction", name);
    result = result ?: module_variable(module, name, &variable);
    if (result || !variable) return result;
    if (dptr) *dptr = variable->address;
    if (bytes) *bytes = variable->size;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *dptr, size_t *bytes, CUmodule handle, const char *name) {
    CudaModule *module;
    return CHECK_OUT_OR_NULL(dptr)
               ?: CHECK_OUT_OR_NULL(bytes) ?: find_module(handle, &module) ?: get_global(dptr, bytes, module, name);
}

static CUresult open_library(CUlibrary *library, const void *image, const char *path, const JitOptions *jit) {
    Library *loaded = NULL;
    CUresult result = CHECK_OUT(library) ?: load_library(image, path, jit, &loaded);
    if (result) return result;
    result = object_open(&loaded->object, &library_type, NULL);
    if (result)
        free_library(loaded);
    else
        *library = loaded->object.handle;
    return result;
}

// A library's own options only say how long its image lasts.
CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *options, void **values, unsigned count,
                           UNUSED CUlibraryOption *own_options, UNUSED void **own_values, UNUSED unsigned own_count) {
    return open_library(library, code, NULL, &(JitOptions){count, options, values});
}

CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *fileName, CUjit_option *options, void **values,
                               unsigned count, UNUSED CUlibraryOption *own_options, UNUSED void **own_values,
                               UNUSED unsigned own_count) {
    return check_string(fileName, "fileName")
               ?: open_library(library, NULL, fileName, &(JitOptions){count, options, values});
}

CUresult cuLibraryUnload(CUlibrary handle) {
    Library *library;
    CUresult result = find_library(handle, &library);
    if (!result) result = capture_forbid_unsafe_call();
    if (!result) library_destroy(library);
    return result;
}

CUresult library_kernel(Library *library, const char *name, LibraryKernel **found) {
    size_t length = strlen(name);
    *found = map_get_name(&library->kernels, name, length);
    if (*found) return CUDA_SUCCESS;
    LibraryKernel *kernel = calloc(1, sizeof *kernel + length + 1);
    if (!kernel) return CUDA_ERROR_OUT_OF_MEMORY;
    kernel->library = library;
    memcpy(kernel->name, name, length + 1);
    if (object_open(&kernel->object, &kernel_type, NULL) ||
        !map_put_name(&library->kernels, kernel->name, length, kernel)) {
        object_close(&kernel->object);
        free(kernel);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *found = kernel;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary handle, const char *name) {
    Library *library;
    const PtxFunction *ptx;
    LibraryKernel *kernel = NULL;
    CUresult result = CHECK_OUT(pKernel)
                          ?: find_library(handle, &library)
                          ?: check_string(name, "name")
                          ?: find_definition(library, name, &ptx) ?: library_kernel(library, name, &kernel);
    if (!result) *pKernel = kernel->object.handle;
    return result;
}

CUresult cuLibraryGetKernelCount(unsigned *count, CUlibrary handle) {
    Library *library = NULL;
    CUresult result = CHECK_OUT(count) ?: find_library(handle, &library);
    if (!result) *count = library->definitions.count;
    return result;
}

CUresult cuLibraryEnumerateKernels(CUkernel *kernels, unsigned count, CUlibrary handle) {
    Library *library = NULL;
    CUresult result = check_array_out(kernels, count, sizeof(CUkernel), "kernels") ?: find_library(handle, &library);
    size_t cursor = 0;
    const PtxFunction *ptx;
    for (unsigned i = 0; !result && i < count && (ptx = map_next(&library->definitions, &cursor)); i++)
        result = cuLibraryGetKernel(&kernels[i], handle, ptx->name);
    return result;
}

CUresult cuLibraryGetModule(CUmodule *pMod, CUlibrary handle) {
    Library *library;
    CudaModule *module = NULL;
    CUresult result =
        CHECK_OUT(pMod) ?: find_library(handle, &library) ?: library_module(library, context_current(), &module);
    if (!result) *pMod = module->object.handle;
    return result;
}

CUresult cuLibraryGetGlobal(CUdeviceptr *dptr, size_t *bytes, CUlibrary handle, const char *name) {
    CUmodule module;
    return cuLibraryGetModule(&module, handle) ?: cuModuleGetGlobal(dptr, bytes, module, name);
}

CUresult cuLibraryGetManaged(CUdeviceptr *dptr, size_t *bytes, CUlibrary handle, const char *name) {
    CUdeviceptr address = 0;
    CUresult result = cuLibraryGetGlobal(&address, NULL, handle, name);
    const Allocation *variable = result ? NULL : allocation_at(address);
    if (variable && variable->kind != ALLOCATION_MANAGED)
        return call_fail(CUDA_ERROR_NOT_FOUND, KIND_API_ERROR, SEVERITY_WARNING, "'%s' is not __managed__", name);
    return result ?: cuLibraryGetGlobal(dptr, bytes, handle, name);
}

CUresult cuKernelGetLibrary(CUlibrary *pLib, CUkernel handle) {
    CUresult result = CHECK_OUT(pLib);
    if (result) return result;
    const LibraryKernel *kernel = object_find(&kernel_type, handle);
    if (!kernel) return kernel_type.invalid;
    *pLib = kernel->library->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetName(const char **name, CUkernel handle) {
    CUresult result = CHECK_OUT(name);
    if (result) return result;
    const LibraryKernel *kernel = object_find(&kernel_type, handle);
    if (!kernel) return kernel_type.invalid;
    *name = kernel->name;
    return CUDA_SUCCESS;
}

CUresult function_find(const void *handle, Context *context, CudaFunction **function) {
    LibraryKernel *kernel = object_peek(&kernel_type, handle);
    if (!kernel) {
        *function = object_find(&function_type, handle);
        return *function ? context_sticky_error((*function)->object.context) : function_type.invalid;
    }
    CUresult result = context ? CUDA_SUCCESS : context_require();
    if (result) return result;
    context = context ?: context_current();
    *function = object_peek(&function_type, kernel->recent);
    if (*function && (*function)->object.context == context) return CUDA_SUCCESS;

    CudaModule *module = NULL;
    const PtxFunction *ptx = NULL;
    result = library_module(kernel->library, context, &module)
                 ?: find_definition(kernel->library, kernel->name, &ptx) ?: module_function(module, ptx, function);
    if (result) return result;
    (*function)->host_function = kernel->host_function;
    kernel->recent = (*function)->object.handle;
    return CUDA_SUCCESS;
}
