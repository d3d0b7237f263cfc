#include "gpu/interpose/sample/kernel.h"

#include "base/scan.h"
#include "check/arithmetic/nonfinite.h"
#include "gpu/interpose/sample/mirror.h"
#include "gpu/interpose/sample/postponed.h"
#include "ptx/search.h"

#include <string.h>

enum { MAX_KERNELS_LISTED = 5, LONGEST_NAME_LISTED = 80 };

typedef struct LoadedModule {
    const GpuModule *module;
    CUcontext context;
    Program *program;
    ARRAY(Mirror *) variables;
} LoadedModule;

static Map kernels; // by function
static ARRAY(LoadedModule) loaded;

static bool is_strong(const PtxInstruction *access) {
    static const PtxModifier orders[] = {PTX_MOD_VOLATILE, PTX_MOD_MMIO, PTX_MOD_RELAXED, PTX_MOD_ACQUIRE,
                                         PTX_MOD_RELEASE};
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (ptx_has(access, orders[i])) return true;
    return false;
}

static bool may_signal(const PtxInstruction *instruction, bool may_be_global) {
    switch (instruction->operation) {
    case PTX_OP_LD:
    case PTX_OP_ST: return may_be_global && is_strong(instruction);
    case PTX_OP_ATOM: return may_be_global && (ptx_has(instruction, PTX_MOD_CAS) || ptx_has(instruction, PTX_MOD_EXCH));
    case PTX_OP_MEMBAR:
    case PTX_OP_FENCE:
        return !ptx_has(instruction, PTX_MOD_PROXY) && !ptx_has(instruction, PTX_MOD_CTA) &&
               !ptx_has(instruction, PTX_MOD_CLUSTER);
    case PTX_OP_CALL: return instruction->operands[1].kind != PTX_OPERAND_FUNCTION;
    default: return false;
    }
}

static bool is_nan_constant(const PtxOperand *operand) {
    if (operand->kind == PTX_OPERAND_DOUBLE) return finiteness_of(float_layout_of(PTX_F64), operand->value) == IS_NAN;
    if (operand->kind == PTX_OPERAND_FLOAT) return finiteness_of(float_layout_of(PTX_F32), operand->value) == IS_NAN;
    return operand->kind == PTX_OPERAND_INTEGER && operand->value > 0 &&
           (word_is_given_nan(operand->value) || word_is_given_nan(operand->value >> 32));
}

static bool note_traits(const PtxInstruction *instruction, void *context) {
    SampleTraits *traits = context;
    PtxOperation operation = instruction->operation;
    bool may_be_global = ptx_space(instruction) == PTX_SPACE_GLOBAL || ptx_space(instruction) == PTX_SPACE_GENERIC;
    traits->signals |= may_signal(instruction, may_be_global);
    traits->has_mbarriers |= operation == PTX_OP_MBARRIER;
    traits->has_textures |= ptx_operation_family(operation) == PTX_FAMILY_TEXTURE;
    traits->loads_bytes |= operation == PTX_OP_LD && may_be_global && ptx_type_bits(instruction->types[0]) == 8;
    traits->waits_for_grid |= operation == PTX_OP_GRIDDEPCONTROL;
    for (unsigned i = 0; i < instruction->operand_count; i++)
        traits->has_nan_constant |= is_nan_constant(&instruction->operands[i]);
    return false;
}

SampledKernel *sampled_kernel_find(const PtxFunction *function) { return map_get(&kernels, (uintptr_t)function); }

SampledKernel *sampled_kernel_of(const GpuKernel *launched) {
    SampledKernel *kernel = sampled_kernel_find(launched->function);
    if (kernel || !launched->function || !launched->module || !(kernel = malloc(sizeof *kernel))) return kernel;
    *kernel = (SampledKernel){launched->function, launched->module, symbol_display_name(launched->name),
                              .is_selected = settings_selects_kernel(launched->name)};
    ptx_search(kernel->function, note_traits, &kernel->traits);
    if (map_put(&kernels, (uintptr_t)kernel->function, kernel)) return kernel;
    free(kernel);
    return NULL;
}

void sampled_kernel_list(SampledKernel *kernel, const char *cause) {
    static unsigned listed;
    if (kernel->was_listed) return;
    kernel->was_listed = true;
    if (listed++ < MAX_KERNELS_LISTED)
        finding_unchecked("all but memory accesses in launches of '%.*s', as %s", LONGEST_NAME_LISTED, kernel->name,
                          cause);
    else
        finding_unchecked("all but memory accesses in launches of further kernels");
}

// A table of virtual functions holds the card's addresses of code, so the virtual device makes its own.
static Allocation *locate(void *context, const PtxVariable *variable) {
    LoadedModule *module = context;
    Allocation found = {.size = max_u64(variable->size, 1),
                        .kind = variable->space == PTX_SPACE_CONST ? ALLOCATION_CONSTANT
                                : variable->is_managed             ? ALLOCATION_MANAGED
                                                                   : ALLOCATION_VARIABLE};
    if (starts_with(variable->name, "_ZTV") || !ARRAY_RESERVE(&module->variables, module->variables.count + 1) ||
        driver.cuModuleGetGlobal((CUdeviceptr *)&found.address, NULL, module_here(module->module), variable->name))
        return NULL;
    found.name = symbol_display_name(variable->name);
    Mirror *mirror = mirror_add_variable(&found);
    if (mirror) module->variables.items[module->variables.count++] = mirror;
    return mirror ? &mirror->allocation : NULL;
}

static void unload(LoadedModule *module) {
    program_unload(module->program);
    ARRAY_EACH (variable, &module->variables) mirror_drop(*variable);
    ARRAY_FREE(&module->variables);
}

static Program *program_of(const GpuModule *module) {
    LoadedModule fresh = {module};
    CUdevice device = 0;
    if (driver.cuCtxGetCurrent(&fresh.context) || driver.cuCtxGetDevice(&device)) return NULL;
    ARRAY_EACH (known, &loaded)
        if (known->module == module && known->context == fresh.context) return known->program;
    fresh.program =
        program_load_over(module->code.units.items, module->code.units.count, device, locate, &fresh, &(PtxError){0});
    if (fresh.program && ARRAY_PUSH(&loaded, fresh)) return fresh.program;
    unload(&fresh);
    return NULL;
}

Kernel *sampled_kernel_load(const SampledKernel *kernel) {
    Program *program = program_of(kernel->module);
    return program ? program_kernel(program, kernel->function, &(PtxError){0}) : NULL;
}

static void unload_where(const GpuModule *module, CUcontext context) {
    for (size_t i = loaded.count; i--;) {
        if (loaded.items[i].module != module && loaded.items[i].context != context) continue;
        unload(&loaded.items[i]);
        loaded.items[i] = loaded.items[--loaded.count];
    }
}

void sample_forget_context(CUcontext context) {
    pthread_mutex_lock(&mirror_lock);
    if (context) unload_where(NULL, context);
    pthread_mutex_unlock(&mirror_lock);
}

void sample_forget_module(const GpuModule *module) {
    postponed_decide(NULL);
    pthread_mutex_lock(&mirror_lock);
    unload_where(module, NULL);
    ARRAY_EACH (unit, &module->code.units) {
        for (size_t i = 0; i < (*unit)->function_count; i++) {
            SampledKernel *kernel = map_remove(&kernels, (uintptr_t)(*unit)->functions[i]);
            if (!kernel) continue;
            size_t cursor = 0;
            for (void *shape; (shape = map_next(&kernel->shapes, &cursor));) free(shape);
            map_free(&kernel->shapes);
            free(kernel);
        }
    }
    pthread_mutex_unlock(&mirror_lock);
}
