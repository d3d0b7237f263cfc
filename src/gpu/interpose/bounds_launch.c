#include "gpu/interpose/bounds_launch.h"

#include "gpu/monitor/allocations.h"

#include <string.h>

// It is loaded now, as loading may wait for kernels that in turn wait for a later launch.
static CUresult find_variant(const GpuKernel *kernel, KernelVariant variant, CUfunction *found) {
    Text name = {0};
    text_printf(&name, "%s" VARIANT_SUFFIX "%d", kernel->name, variant);
    CUresult result = kernel->is_handle_a_kernel
                          ? driver.cuLibraryGetKernel((CUkernel *)found, kernel->module->handle, text_string(&name))
                          : driver.cuModuleGetFunction(found, module_here(kernel->module), text_string(&name));
    if (!result && kernel->is_handle_a_kernel) driver.cuKernelGetFunction(&(CUfunction){0}, (CUkernel)*found);
    text_free(&name);
    return result;
}

KernelVariants kernel_variants_find(const GpuKernel *kernel, CUfunction handle) {
    KernelVariants variants = {module_is_checked(kernel->module) && kernel->function ? kernel_prover(kernel) : NULL};
    if (!variants.prover) return variants;
    CUstreamCaptureMode mode = relax_capture();
    CUfunction own = handle;
    if (!kernel->is_handle_a_kernel) {
        if (driver.cuModuleGetFunction(&own, module_here(kernel->module), kernel->name)) own = NULL;
        driver.cuCtxGetCurrent(&variants.context);
    }
    for (KernelVariant variant = VARIANT_BOUNDED; own == handle && variant < VARIANT_COUNT; variant++)
        if (prover_plan(variants.prover)->exists[variant] && find_variant(kernel, variant, &variants.handles[variant]))
            variants.handles[variant] = NULL;
    restore_capture(mode);
    return variants;
}

bool variant_arguments_make(VariantArguments *passed, const GpuKernel *kernel, const ContextState *state,
                            const LaunchConfig *config, void **pointers, const uint8_t *arguments) {
    const KernelVariants *variants = &kernel->variants;
    size_t count = kernel->function->parameter_count;
    // A graph would keep the bounds after they had ceased to hold.
    if (!variants->prover || !state || (count && !pointers) || is_any_capture_open() ||
        __atomic_load_n(&kernel->module->has_unshared_attributes, __ATOMIC_RELAXED) ||
        (variants->context && variants->context != state->context))
        return false;
    const BoundsParameter *parameter = &prover_plan(variants->prover)->parameter;
    uint64_t addresses[MAX_PASSED_BOUNDS];
    for (size_t i = 0; i < parameter->count; i++)
        memcpy(&addresses[i], arguments + parameter->offsets[i], sizeof *addresses);
    if (!gpu_memory_find_bounds(addresses, parameter->count, passed->bounds)) return false;
    passed->handle = variants->handles[prover_choose(variants->prover, config, arguments, passed->bounds)];
    for (size_t i = 0; i < count; i++) passed->pointers[i] = pointers[i];
    passed->pointers[count] = passed->bounds;
    return passed->handle;
}

typedef struct AttributeCall {
    CUresult (*set)(const struct AttributeCall *call, CUfunction handle);
    CUfunction_attribute attribute;
    int value;
    CUdevice device;
} AttributeCall;

// A kernel's variants must have its attributes, or else not be used.
static CUresult set_on_all_copies(AttributeCall call, CUfunction handle) {
    CUresult result = call.set(&call, handle);
    GpuKernel kernel = known_kernel(handle);
    if (result || !kernel.name) return result;
    KernelVariants variants = kernel.has_launched ? kernel.variants : kernel_variants_find(&kernel, handle);
    for (KernelVariant variant = VARIANT_BOUNDED; variants.prover && variant < VARIANT_COUNT; variant++)
        if (prover_plan(variants.prover)->exists[variant] &&
            (!variants.handles[variant] || call.set(&call, variants.handles[variant])))
            __atomic_store_n(&kernel.module->has_unshared_attributes, true, __ATOMIC_RELAXED);
    return result;
}

static CUresult set_on_function(const AttributeCall *call, CUfunction handle) {
    return ONWARD(cuFuncSetAttribute)(handle, call->attribute, call->value);
}

static CUresult set_on_kernel(const AttributeCall *call, CUfunction handle) {
    return ONWARD(cuKernelSetAttribute)(call->attribute, call->value, (CUkernel)handle, call->device);
}

static CUresult set_functions_attribute(CUfunction function, CUfunction_attribute attribute, int value) {
    return set_on_all_copies((AttributeCall){set_on_function, attribute, value}, function);
}

static CUresult set_kernels_attribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
    return set_on_all_copies((AttributeCall){set_on_kernel, attribute, value, device}, (CUfunction)kernel);
}

static bool is_variant(void *handle, bool is_kernel) {
    const char *name = NULL;
    CUresult result = is_kernel ? driver.cuKernelGetName(&name, handle) : driver.cuFuncGetName(&name, handle);
    return !result && strstr(name, VARIANT_SUFFIX);
}

// Lists up to `room` of the program's own kernels, and counts them all.
static CUresult list_own(void *holder, bool is_library, void **list, unsigned room, unsigned *count) {
    unsigned total = 0;
    CUresult result =
        is_library ? driver.cuLibraryGetKernelCount(&total, holder) : driver.cuModuleGetFunctionCount(&total, holder);
    *count = 0;
    if (result || !total) return result;
    void **all = (void **)calloc(total, sizeof *all);
    if (!all) return CUDA_ERROR_OUT_OF_MEMORY;
    result = is_library ? driver.cuLibraryEnumerateKernels((CUkernel *)all, total, holder)
                        : driver.cuModuleEnumerateFunctions((CUfunction *)all, total, holder);
    for (unsigned i = 0; !result && i < total; i++) {
        if (is_variant(all[i], is_library)) continue;
        if (*count < room) list[*count] = all[i];
        ++*count;
    }
    free((void *)all);
    return result;
}

static CUresult count_functions(unsigned *count, CUmodule module) {
    CUresult result = ONWARD(cuModuleGetFunctionCount)(count, module);
    return result || !module_is_checked(find_module(module)) ? result : list_own(module, false, NULL, 0, count);
}

static CUresult count_kernels(unsigned *count, CUlibrary library) {
    CUresult result = ONWARD(cuLibraryGetKernelCount)(count, library);
    return result || !module_is_checked(find_module(library)) ? result : list_own(library, true, NULL, 0, count);
}

static CUresult list_functions(CUfunction *functions, unsigned room, CUmodule module) {
    unsigned count;
    if (!functions || !module_is_checked(find_module(module)))
        return ONWARD(cuModuleEnumerateFunctions)(functions, room, module);
    return list_own(module, false, (void **)functions, room, &count);
}

static CUresult list_kernels(CUkernel *kernels, unsigned room, CUlibrary library) {
    unsigned count;
    if (!kernels || !module_is_checked(find_module(library)))
        return ONWARD(cuLibraryEnumerateKernels)(kernels, room, library);
    return list_own(library, true, (void **)kernels, room, &count);
}

const Hook bounds_launch_hooks[] = {
    HOOK(cuFuncSetAttribute, set_functions_attribute),
    HOOK(cuKernelSetAttribute, set_kernels_attribute),
    HOOK(cuModuleGetFunctionCount, count_functions),
    HOOK(cuLibraryGetKernelCount, count_kernels),
    HOOK(cuModuleEnumerateFunctions, list_functions),
    HOOK(cuLibraryEnumerateKernels, list_kernels),
    {0},
};
