#include "gpu/instrument/rewrite.h"

#include "gpu/instrument/dialect.h"
#include "gpu/instrument/helper.h"
#include "gpu/instrument/segments.h"
#include "ir/calls.h"

#include <string.h>

bool rewriting_begin(Rewriting *rewriting, PtxError *error) {
    *error = (PtxError){0};
    return ir_find_recursion((const PtxModule *const *)rewriting->units, rewriting->unit_count,
                             &rewriting->recursive_calls, error);
}

void rewriting_end(Rewriting *rewriting) { map_free(&rewriting->recursive_calls); }

static bool choose_targets(CheckEmitter *emitter) {
    const FunctionAnalysis *analysis = emitter->analysis;
    emitter->targets = calloc(analysis->target_count + 1, sizeof(CheckTarget));
    if (!emitter->targets) return false;
    for (size_t i = 0; i < analysis->target_count; i++) {
        emitter->targets[i] = analysis->targets[i];
        if (variant_without(analysis, &emitter->parameter, &analysis->targets[i]) <= emitter->variant)
            emitter->targets[i].kind = TARGET_NONE;
    }
    emitter->registers = bounds_registers_find(emitter->analysis, emitter->targets, &emitter->parameter);
    return emitter->registers.by_root && !analysis->provenance.failed;
}

static bool may_check(const CheckEmitter *emitter) {
    for (size_t i = 0; i < emitter->body->instruction_count; i++) {
        PtxOperation operation = emitter->body->instructions[i].operation;
        if (emitter_checks(emitter, i) || operation == PTX_OP_CALL || operation == PTX_OP_TRAP) return true;
    }
    return false;
}

// Checks take registers, and a kernel that has too many can no longer be launched with its largest blocks.
static void limit_registers(const Rewriting *rewriting, const CheckEmitter *emitter) {
    const PtxFunction *kernel = emitter->function;
    if (!rewriting->register_limit || kernel->max_registers || kernel->max_threads.x || kernel->required_threads.x ||
        !may_check(emitter))
        return;
    unsigned limit = rewriting->register_limit(kernel, emitter->variant != VARIANT_GENERAL, rewriting->context);
    if (limit) text_printf(emitter->out, ".maxnreg %u\n", limit);
}

static void write_body(const Rewriting *rewriting, CheckEmitter emitter) {
    const PtxFunction *function = emitter.function;
    if (choose_targets(&emitter)) {
        if (function->is_kernel) limit_registers(rewriting, &emitter);
        text_printf(emitter.out, "{");
        emit_prologue(&emitter);
        const PtxInstruction *call = map_get(&rewriting->recursive_calls, (uintptr_t)function);
        if (function->is_kernel && rewriting->recursive_calls.count)
            helper_mark_stack(emitter.out, emitter.unit);
        else if (call)
            helper_check_stack(emitter.out, emitter.unit, emitter_place(&emitter, call - emitter.body->instructions));
        segments_emit(&emitter);
    } else {
        emitter.out->failed = true;
    }
    free(emitter.targets);
    free(emitter.registers.by_root);
}

// Writes the body, and then the function's variants. `before` is the text since the last body.
static void rewrite_function(const Rewriting *rewriting, CheckEmitter emitter, const char *before, size_t length) {
    FunctionAnalysis analysis;
    emitter.analysis = &analysis;
    if (analysis_begin(&analysis, emitter.function, emitter.body) && analysis_find_targets(&analysis)) {
        VariantPlan plan = variants_plan(&analysis);
        write_body(rewriting, emitter);
        emitter.parameter = plan.parameter;
        while (++emitter.variant < VARIANT_COUNT)
            if (plan.exists[emitter.variant] &&
                variant_write_heading(emitter.out, emitter.function, emitter.variant, &plan.parameter, before, length))
                write_body(rewriting, emitter);
    } else {
        emitter.out->failed = true;
    }
    analysis_free(&analysis);
}

// Lanes that wait for the host let the rest of their warp run ahead. Only such code can tell.
static bool relies_on_convergence(const PtxModule *module) {
    return module->version >= FIRST_VERSION_WITH_ACTIVEMASK &&
           (strstr(module->text, "activemask") || strstr(module->text, ".volatile"));
}

static bool kernels_free(const Rewriting *rewriting) {
    for (size_t unit = 0; unit < rewriting->unit_count; unit++)
        if (ptx_find_function(rewriting->units[unit], "free")) return true;
    return false;
}

static int by_place_in_text(const void *first, const void *second, void *functions) {
    uint32_t a = ((const PtxFunction **)functions)[*(const uint32_t *)first]->body_start;
    uint32_t b = ((const PtxFunction **)functions)[*(const uint32_t *)second]->body_start;
    return (a > b) - (a < b);
}

bool rewrite_unit(const Rewriting *rewriting, unsigned unit, Text *out, PtxError *error) {
    *error = (PtxError){0};
    const PtxModule *module = rewriting->units[unit];
    uint32_t *order = calloc(module->function_count + 1, sizeof *order);
    if (!order) return ptx_fail(error, PTX_FAULT_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < module->function_count; i++) order[i] = i;
    qsort_r(order, module->function_count, sizeof *order, by_place_in_text, (void *)module->functions);

    bool keeps_lanes_together = relies_on_convergence(module);
    size_t copied = module->header_size;
    dialect_write_header(out, module);
    helper_declare(out, module, unit);
    for (size_t i = 0; i < module->function_count && !error->fault; i++) {
        const PtxFunction *function = module->functions[order[i]];
        const PtxBody *body = function->has_body ? ptx_body(function, error) : NULL;
        if (!body) continue;
        text_append(out, module->text + copied, function->body_start - copied);
        rewrite_function(rewriting, (CheckEmitter){out, function, body, unit, order[i], keeps_lanes_together},
                         module->text + copied, function->body_start - copied);
        copied = function->body_end;
    }
    free(order);
    text_append(out, module->text + copied, module->text_size - copied);
    text_printf(out, "\n");
    helper_define(out, module, unit, kernels_free(rewriting));
    if (out->failed) ptx_fail(error, PTX_FAULT_NO_MEMORY, "out of memory");
    return !error->fault;
}
