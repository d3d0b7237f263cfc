// What a kernel can reach: the functions that it calls, and its shared memory.
#include "engine/decode/kernel.h"

#include "base/pages.h"
#include "engine/decode/accesses.h"
#include "engine/decode/decode.h"
#include "engine/instructions/memory.h"
#include "engine/options.h"
#include "engine/state/hooks.h"
#include "finding/settings.h"

#include <stdio.h>
#include <string.h>

enum { WIDEST_SHARED_SHIFT = 22, WIDEST_SHARED_ACCESS = 32, MIN_DYNAMIC_ALIGNMENT = 16 };

typedef struct Reachable {
    Kernel *kernel;
    Map seen; // functions and variables
    ARRAY(const PtxFunction *) functions;
    ARRAY(const PtxVariable *) shared;
    const PtxVariable *dynamic;
    uint32_t dynamic_alignment;
    bool is_in_callee, calls_indirectly, failed;
} Reachable;

static bool is_new(Reachable *reach, const void *thing) {
    if (!thing || map_get(&reach->seen, (uintptr_t)thing)) return false;
    reach->failed |= !map_put(&reach->seen, (uintptr_t)thing, reach);
    return true;
}

static void reach_function(Reachable *reach, const PtxFunction *function) {
    if (is_new(reach, function) && function->has_body) reach->failed |= !ARRAY_PUSH(&reach->functions, function);
}

static void reach_variable(Reachable *reach, const PtxVariable *variable) {
    if (variable->space == PTX_SPACE_SHARED && shared_is_dynamic(variable)) {
        if (!reach->dynamic) reach->dynamic = variable;
        reach->dynamic_alignment = max_u64(reach->dynamic_alignment, variable->align);
    } else if (variable->space == PTX_SPACE_SHARED && is_new(reach, variable->definition)) {
        reach->failed |= !ARRAY_PUSH(&reach->shared, variable->definition);
    } else if (variable->space == PTX_SPACE_CONST && is_new(reach, variable)) {
        reach->kernel->usage.constant_bytes += variable->size;
    }
}

static void reach_operands(Reachable *reach, const PtxOperand *operands, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const PtxOperand *operand = &operands[i];
        if (operand->kind == PTX_OPERAND_VARIABLE) reach_variable(reach, operand->variable);
        if (operand->kind == PTX_OPERAND_ADDRESS) reach_operands(reach, operand->elements, 1);
        if (operand->kind == PTX_OPERAND_SPECIAL && operand->index >= PTX_SPECIAL_RESERVED_SMEM_OFFSET &&
            operand->index <= PTX_SPECIAL_RESERVED_SMEM_END)
            reach->kernel->uses_reserved_shared = true;
    }
}

static uint32_t limit_fixed_by(const PtxFunction *callee) {
    if (callee->definition && callee->definition->has_body) return 0;
    if (!strcmp(callee->name, "vprintf") || !strcmp(callee->name, "__assertfail"))
        return 1u << CU_LIMIT_PRINTF_FIFO_SIZE;
    return !strcmp(callee->name, "malloc") || !strcmp(callee->name, "free") ? 1u << CU_LIMIT_MALLOC_HEAP_SIZE : 0;
}

static void reach_call(Reachable *reach, const PtxFunction *callee) {
    reach_function(reach, callee->definition);
    if (!reach->calls_indirectly) reach->kernel->usage.fixed_limits |= limit_fixed_by(callee);
}

// The kernel's own atomics are looked at more closely when it is decoded; see signals.h.
static void note_signals(Reachable *reach, const PtxInstruction *instruction) {
    Kernel *kernel = reach->kernel;
    Order order = order_of(instruction, ORDER_WEAK);
    kernel->has_volatile |= order == ORDER_VOLATILE;
    kernel->has_atomics |= ptx_operation_family(instruction->operation) == PTX_FAMILY_ATOMIC;
    kernel->signals |= instruction->operation == PTX_OP_LD
                           ? order > ORDER_VOLATILE || (order && reach->is_in_callee)
                           : instruction->operation == PTX_OP_ATOM && (reach->is_in_callee || order > ORDER_RELAXED);
}

static void reach_instruction(Reachable *reach, const PtxInstruction *instruction) {
    reach_operands(reach, instruction->operands, instruction->operand_count);
    if (instruction->operation == PTX_OP_CALL && instruction->operands[1].kind == PTX_OPERAND_FUNCTION)
        reach_call(reach, instruction->operands[1].function);
    else if (instruction->operation == PTX_OP_CALL)
        reach->calls_indirectly = true;
    note_signals(reach, instruction);
    PtxOperation operation = instruction->operation;
    reach->kernel->uses_async_proxy |= operation == PTX_OP_WGMMA || operation == PTX_OP_TCGEN05 ||
                                       operation == PTX_OP_CLUSTERLAUNCHCONTROL ||
                                       (operation == PTX_OP_CP && ptx_has(instruction, PTX_MOD_BULK));
    Order order = order_of(instruction, ORDER_WEAK);
    Order plainest = ptx_operation_family(operation) == PTX_FAMILY_ATOMIC ? ORDER_RELAXED : ORDER_WEAK;
    reach->kernel->has_ordering |= operation == PTX_OP_MEMBAR || operation == PTX_OP_FENCE ||
                                   (order > plainest && ptx_space(instruction) != PTX_SPACE_SHARED);
}

// A pointer could have been made by any kernel, so every device function counts.
static void reach_every_function(Reachable *reach) {
    ARRAY_EACH (module, &reach->kernel->program->modules)
        for (size_t i = 0; i < (*module)->function_count; i++)
            if (!(*module)->functions[i]->is_kernel) reach_function(reach, (*module)->functions[i]->definition);
}

// Moves those of the declared variables that are used to the front, from `*placed` on.
static void order_shared(Reachable *reach, const PtxVariable *const *declared, size_t count, size_t *placed) {
    const PtxVariable **used = reach->shared.items;
    for (size_t i = 0; i < count; i++)
        for (size_t at = *placed; declared[i]->space == PTX_SPACE_SHARED && at < reach->shared.count; at++) {
            if (used[at] != declared[i]) continue;
            used[at] = used[*placed];
            used[(*placed)++] = declared[i];
        }
}

static bool explore(Reachable *reach, PtxError *error) {
    reach_function(reach, reach->kernel->function);
    for (size_t i = 0; i < reach->functions.count && !reach->failed; i++) {
        const PtxBody *body = ptx_body(reach->functions.items[i], error);
        if (!body) return false;
        reach->is_in_callee = i;
        bool called_indirectly = reach->calls_indirectly;
        for (size_t at = 0; at < body->instruction_count; at++) reach_instruction(reach, &body->instructions[at]);
        if (reach->calls_indirectly && !called_indirectly) reach_every_function(reach);
    }
    Kernel *kernel = reach->kernel;
    kernel->watches_memory = kernel->has_ordering;
    kernel->reachable_count = reach->functions.count;
    kernel->reachable =
        arena_copy(&kernel->arena, reach->functions.items, reach->functions.count * sizeof(const PtxFunction *));
    if (reach->failed || (kernel->reachable_count && !kernel->reachable)) return out_of_memory(error);
    // The assembler keeps the order of declaration.
    const PtxModule *module = kernel->function->module;
    size_t placed = 0;
    if (reach->shared.count > 1) order_shared(reach, module->variables, module->variable_count, &placed);
    ARRAY_EACH (function, &reach->functions) {
        const PtxBody *body = ptx_body(*function, error);
        order_shared(reach, body->variables, body->variable_count, &placed);
    }
    return true;
}

// "_ZZ4blurPfE4tile" is the variable 'tile' of the function blur.
static const char *shared_name(const PtxVariable *variable) {
    const char *name = symbol_display_name(variable->name), *last = strrchr(name, ':');
    return last && last[1] ? last + 1 : name;
}

// How far the variables so far reach: in our own bytes for the block, where each starts a cache line, and on a card.
typedef struct SharedExtent {
    uint32_t packed, on_card;
} SharedExtent;

static void place_shared(Kernel *kernel, const PtxVariable *variable, const char *name, uint32_t size,
                         uint32_t alignment, SharedExtent *used) {
    size_t index = kernel->shared_count++;
    used->on_card = round_up(used->on_card, alignment);
    used->packed =
        round_up(used->packed, PAGES_ALIGNMENT) + (kernel->uses_async_proxy ? used->on_card % PAGES_ALIGNMENT : 0);
    uint32_t gap = 1u << kernel->shared_shift, place = gap / 2;
    if (kernel->shared_shift >= SHARED_OFFSET_BITS)
        place = (place >> SHARED_OFFSET_BITS << SHARED_OFFSET_BITS) + used->on_card;
    unsigned element_size = variable && variable->type != PTX_B8 ? ptx_type_bits(variable->type) / 8 : 0;
    kernel->shared[index] = (SharedVariable){name, used->packed, size, element_size};
    kernel->shared_slots[index] = (SharedSlot){(index + 1) * gap + place, size ? variable : NULL};
    used->packed += size;
    used->on_card += size;
}

// Across functions, the assembler may order variables otherwise than we do. So that no access is misaligned by our
// order alone, each is aligned for the widest access that it can hold. But swizzles and tensor copies depend on
// higher bits of an address, which any padding would change.
static uint32_t shared_alignment(const Kernel *kernel, const PtxVariable *variable) {
    if (kernel->uses_async_proxy) return max_u64(variable->align, 1);
    uint32_t alignment = WIDEST_SHARED_ACCESS;
    while (alignment > max_u64(variable->size, 1)) alignment /= 2;
    return max_u64(alignment, variable->align);
}

static bool lay_out_shared(Kernel *kernel, const Reachable *reach, PtxError *error) {
    size_t most = reach->shared.count + 2;
    kernel->shared = ARENA_NEW(&kernel->arena, SharedVariable, most);
    kernel->shared_slots = ARENA_NEW(&kernel->arena, SharedSlot, most);
    if (!kernel->shared || !kernel->shared_slots) return out_of_memory(error);
    kernel->shared_shift = WIDEST_SHARED_SHIFT;
    while (most + 1 > 1u << (SHARED_RANK_SHIFT - kernel->shared_shift)) kernel->shared_shift--;

    SharedExtent used = {0};
    if (kernel->uses_reserved_shared) place_shared(kernel, NULL, NULL, SHARED_RESERVED_BYTES, 1, &used);
    used.on_card = SHARED_RESERVED_BYTES;
    ARRAY_EACH (each, &reach->shared) {
        const PtxVariable *variable = *each;
        if (variable->size >= 1u << (kernel->shared_shift - 2)) {
            *error = (PtxError){PTX_FAULT_UNSUPPORTED};
            snprintf(error->message, sizeof error->message, "shared '%s' is too large", shared_name(variable));
            return false;
        }
        kernel->usage.shared_bytes = round_up(kernel->usage.shared_bytes, max_u64(variable->align, 1)) + variable->size;
        place_shared(kernel, variable, shared_name(variable), variable->size, shared_alignment(kernel, variable),
                     &used);
    }
    place_shared(
        kernel, reach->dynamic, reach->dynamic ? shared_name(reach->dynamic) : NULL, 0,
        max_u64(reach->dynamic_alignment, kernel->uses_async_proxy ? MIN_DYNAMIC_ALIGNMENT : WIDEST_SHARED_ACCESS),
        &used);
    return true;
}

static const Code *find_or_decode(Kernel *kernel, const PtxFunction *function, PtxError *error) {
    Code *code = map_get(&kernel->codes, (uintptr_t)function);
    if (code) return code;
    code = decode_function(kernel, function, error);
    if (!code) return NULL;
    code->index = kernel->codes.count;
    if (!number_accesses(kernel, code) || !map_put(&kernel->codes, (uintptr_t)function, code)) {
        ir_free(&code->ir);
        return out_of_memory(error);
    }
    if (kernel->is_debugged) return code;
    if (debugger_hooks) debugger_hooks->decoded(code);
    if (compiler_hooks) compiler_hooks->add(kernel, code);
    return code;
}

const Code *kernel_code(Kernel *kernel, const PtxFunction *function, PtxError *error) {
    pthread_mutex_lock(&kernel->program->lock);
    const Code *code = find_or_decode(kernel, function, error);
    pthread_mutex_unlock(&kernel->program->lock);
    return code;
}

static Kernel *create_kernel(Program *program, const PtxFunction *function, bool is_debugged, PtxError *error) {
    Kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return out_of_memory(error);
    *kernel = (Kernel){program, function, symbol_display_name(function->name), .is_debugged = is_debugged,
                       .is_selected = settings_selects_kernel(function->name)};
    Reachable reach = {kernel};
    if (explore(&reach, error) && lay_out_shared(kernel, &reach, error))
        kernel->entry = find_or_decode(kernel, function, error);
    map_free(&reach.seen);
    ARRAY_FREE(&reach.functions);
    ARRAY_FREE(&reach.shared);
    if (kernel->entry) {
        kernel->usage.local_bytes = kernel->entry->local_bytes;
        return kernel;
    }
    kernel_free(kernel);
    return NULL;
}

Kernel *program_kernel(Program *program, const PtxFunction *function, PtxError *error) {
    if (function->definition) function = function->definition;
    pthread_mutex_lock(&program->lock);
    Kernel *kernel = map_get(&program->kernels, (uintptr_t)function);
    if (!kernel && (kernel = create_kernel(program, function, engine_options()->debugging, error)) &&
        !map_put(&program->kernels, (uintptr_t)function, kernel)) {
        kernel_free(kernel);
        kernel = out_of_memory(error);
    }
    pthread_mutex_unlock(&program->lock);
    return kernel;
}

Kernel *kernel_optimised(Kernel *kernel) {
    pthread_mutex_lock(&kernel->program->lock);
    if (!kernel->optimised) kernel->optimised = create_kernel(kernel->program, kernel->function, false, &(PtxError){0});
    pthread_mutex_unlock(&kernel->program->lock);
    return kernel->optimised;
}

// The twin is listed beside the kernel, and so is freed with the program.
Kernel *kernel_for_huge_buffers(Kernel *kernel) {
    bool has_hoisted = false;
    ARRAY_EACH (each, &kernel->entry->ir.preamble) has_hoisted |= info_of(each)->watch == WATCH_INDEX;
    if (!has_hoisted) return kernel;
    Program *program = kernel->program;
    uintptr_t key = (uintptr_t)kernel->function + 1;
    pthread_mutex_lock(&program->lock);
    Kernel *twin = map_get(&program->kernels, key);
    if (!twin && (twin = create_kernel(program, kernel->function, kernel->is_debugged, &(PtxError){0})) &&
        !map_put(&program->kernels, key, twin)) {
        kernel_free(twin);
        twin = NULL;
    }
    pthread_mutex_unlock(&program->lock);
    if (!twin) finding_unchecked("some indices of %s that may wrap: out of memory", kernel->name);
    return twin ?: kernel;
}

void kernel_free(Kernel *kernel) {
    if (kernel->optimised) kernel_free(kernel->optimised);
    if (compiler_hooks) compiler_hooks->forget(kernel);
    size_t cursor = 0;
    for (Code *code; (code = map_next(&kernel->codes, &cursor));) ir_free(&code->ir);
    map_free(&kernel->codes);
    map_free(&kernel->only_computes);
    arena_free(&kernel->arena);
    free(kernel);
}
