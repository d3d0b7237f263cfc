// Loads a program, and gives its variables memory.
#include "check/uninit/namesakes.h"
#include "engine/code.h"
#include "engine/decode/kernel.h"
#include "engine/sample.h"
#include "engine/state/hooks.h"

#include <string.h>

static ARRAY(Program *) loaded_programs;

// The same modules, loaded in another context; NULL if there are none.
static const Program *sibling_of(const Program *program) {
    ARRAY_EACH (other, &loaded_programs)
        if (*other != program && program->modules.count && (*other)->modules.count &&
            (*other)->modules.items[0] == program->modules.items[0])
            return *other;
    return NULL;
}

static bool needs_memory(const PtxVariable *variable) {
    return variable->definition == variable &&
           (variable->space == PTX_SPACE_GLOBAL || variable->space == PTX_SPACE_CONST);
}

// The others were located on a real GPU.
static bool is_ours(const Allocation *variable) { return allocation_space_holds(variable->address); }

static bool locate_variables(Program *program, const PtxModule *module, VariableLocator *locate, void *context) {
    for (size_t i = 0; locate && i < module->variable_count; i++) {
        Allocation *located = needs_memory(module->variables[i]) ? locate(context, module->variables[i]) : NULL;
        if (located && !map_put(&program->variables, (uintptr_t)module->variables[i], located)) return false;
    }
    return true;
}

static bool create_variable(Program *program, const PtxVariable *variable) {
    if (!needs_memory(variable) || program_variable(program, variable)) return true;
    const Program *sibling = variable->is_managed ? sibling_of(program) : NULL;
    if (sibling) return map_put(&program->variables, (uintptr_t)variable, program_variable(sibling, variable));
    AllocationKind kind = variable->space == PTX_SPACE_CONST ? ALLOCATION_CONSTANT
                          : variable->is_managed             ? ALLOCATION_MANAGED
                                                             : ALLOCATION_VARIABLE;
    Allocation *allocation = allocation_create(&(Allocation){.size = max_u64(variable->size, 1),
                                                             .kind = kind,
                                                             .device = program->device,
                                                             .name = symbol_display_name(variable->name)});
    if (!allocation) return false;
    if (variable->initial_size)
        memcpy(allocation->data, variable->initial, min_u64(variable->initial_size, variable->size));
    if (!variable->initial_size && !variable->relocation_count) namesakes_add(allocation);
    if (map_put(&program->variables, (uintptr_t)variable, allocation)) return true;
    allocation_discard(allocation);
    return false;
}

static bool relocate(Program *program, const PtxVariable *variable) {
    if (variable->is_managed && sibling_of(program)) return true;
    Allocation *allocation = variable->definition == variable ? program_variable(program, variable) : NULL;
    for (size_t i = 0; allocation && is_ours(allocation) && i < variable->relocation_count; i++) {
        const PtxRelocation *relocation = &variable->relocations[i];
        const Allocation *target = relocation->variable ? program_variable(program, relocation->variable) : NULL;
        uint64_t address = relocation->function ? function_address(relocation->function) : target ? target->address : 0;
        if (relocation->function && !address) return false;
        address = (address + relocation->addend) >> relocation->first_byte % sizeof address * 8;
        size_t size = min_u64(relocation->size, sizeof address);
        if (relocation->offset + size <= allocation->size)
            memcpy(allocation->data + relocation->offset, &address, size);
    }
    return true;
}

static bool for_each_variable(Program *program, bool (*visit)(Program *, const PtxVariable *)) {
    ARRAY_EACH (module, &program->modules)
        for (size_t i = 0; i < (*module)->variable_count; i++)
            if (!visit(program, (*module)->variables[i])) return false;
    return true;
}

Program *program_load(PtxModule *const *modules, size_t count, int device, PtxError *error) {
    return program_load_over(modules, count, device, NULL, NULL, error);
}

Program *program_load_over(PtxModule *const *modules, size_t count, int device, VariableLocator *locate, void *context,
                           PtxError *error) {
    Program *program = calloc(1, sizeof *program);
    if (!program) return out_of_memory(error);
    *program = (Program){PTHREAD_MUTEX_INITIALIZER, device, .find_kernel = program_kernel, .find_code = kernel_code};
    bool loaded = window_base(WINDOW_CODE);
    for (size_t i = 0; i < count && loaded; i++)
        loaded = ARRAY_PUSH(&program->modules, modules[i]) && locate_variables(program, modules[i], locate, context);
    if (loaded && for_each_variable(program, create_variable) && for_each_variable(program, relocate) &&
        ARRAY_PUSH(&loaded_programs, program))
        return program;
    program_unload(program);
    return out_of_memory(error);
}

void program_unload(Program *program) {
    if (!program) return;
    if (debugger_hooks) debugger_hooks->unloading(program);
    for (size_t i = loaded_programs.count; i--;)
        if (loaded_programs.items[i] == program)
            loaded_programs.items[i] = loaded_programs.items[--loaded_programs.count];
    bool is_last = !sibling_of(program);
    size_t cursor = 0;
    for (Kernel *kernel; (kernel = map_next(&program->kernels, &cursor));) kernel_free(kernel);
    cursor = 0;
    for (Allocation *allocation; (allocation = map_next(&program->variables, &cursor));) {
        if (!is_ours(allocation) || (allocation->kind == ALLOCATION_MANAGED && !is_last)) continue;
        allocation->freed_by = "unloading its module";
        allocation_discard(allocation);
    }
    ARRAY_EACH (module, &program->modules)
        if (is_last) function_addresses_forget(*module);
    map_free(&program->kernels);
    map_free(&program->variables);
    ARRAY_FREE(&program->modules);
    free(program);
}
