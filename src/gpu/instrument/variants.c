#include "gpu/instrument/variants.h"

#include "gpu/protocol.h"

#include <string.h>

enum { SHORT_KERNEL = 400, LONGEST_PROVEN = 2000, LONGEST_COPIED = 16000 }; // in instructions
enum { MAX_PARAMETER_BYTES = 4096 };                                        // on all cards and in all versions of PTX

// A variable that outlives a launch must not be declared twice.
static bool declares_lasting_variable(const PtxFunction *kernel) {
    static const char *const spaces[] = {".global", ".const"};
    const char *start = kernel->module->text + kernel->body_start, *end = kernel->module->text + kernel->body_end;
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        for (const char *at = start; (at = memmem(at, end - at, spaces[i], strlen(spaces[i]))); at++)
            if (strchr(" \t\r\n;{}", at[-1])) return true;
    return false;
}

static bool may_be_copied(const PtxFunction *kernel, const PtxBody *body) {
    return kernel->is_kernel && body->instruction_count <= LONGEST_COPIED && !kernel->module->has_debug_info &&
           kernel->parameter_count <= MAX_VARIANT_PARAMETERS &&
           kernel->parameter_size + (MAX_PASSED_BOUNDS + 1) * sizeof(Bounds) <= MAX_PARAMETER_BYTES &&
           !declares_lasting_variable(kernel);
}

int parameter_slot(const BoundsParameter *parameter, const IrRoot *root) {
    for (int slot = 0; root->kind == IR_ROOT_ARGUMENT && slot < parameter->count; slot++)
        if (parameter->offsets[slot] == root->variable->offset + root->offset) return slot;
    return -1;
}

static const IrRoot *root_of(const FunctionAnalysis *analysis, const CheckTarget *target) {
    return &analysis->provenance.roots.items[target->root];
}

static BoundsParameter find_parameter(const FunctionAnalysis *analysis) {
    BoundsParameter parameter = {0};
    for (size_t i = 0; i < analysis->target_count && parameter.count < MAX_PASSED_BOUNDS; i++) {
        const IrRoot *root =
            analysis->targets[i].kind == TARGET_CACHED ? root_of(analysis, &analysis->targets[i]) : NULL;
        if (root && root->kind == IR_ROOT_ARGUMENT && parameter_slot(&parameter, root) < 0 &&
            root->offset < root->variable->size && root->variable->size - root->offset >= sizeof(uint64_t))
            parameter.offsets[parameter.count++] = root->variable->offset + root->offset;
    }
    return parameter;
}

static bool follows_launch(const FunctionAnalysis *analysis, const CheckTarget *target) {
    const PtxOperand *extent = target->operand.shape == OPERAND_PARTIAL ? NULL : target->operand.extent;
    return ir_ranges_follow_launch(analysis->ranges, target->value) &&
           (!extent || extent->kind != PTX_OPERAND_REGISTER ||
            ir_ranges_follow_launch(analysis->ranges, extent->index));
}

// The host can read a map that is among the arguments.
static bool is_passed_map(const FunctionAnalysis *analysis, const CheckTarget *map) {
    const IrRoot *root = ir_root_of(&analysis->provenance, analysis->provenance.values[map->value]);
    return root && root->kind == IR_ROOT_VARIABLE && root->variable->space == PTX_SPACE_PARAM &&
           follows_launch(analysis, map);
}

KernelVariant variant_without(const FunctionAnalysis *analysis, const BoundsParameter *parameter,
                              const CheckTarget *target) {
    bool is_tile = target->operand.shape == OPERAND_TILE;
    if (!target->kind || (is_tile && !is_passed_map(analysis, target - 1))) return VARIANT_COUNT;
    if (target->kind == TARGET_ALIGNMENT && is_tile) return VARIANT_BOUNDED;
    if (!follows_launch(analysis, target)) return VARIANT_COUNT;
    if (target->kind != TARGET_CACHED) return VARIANT_BOUNDED;
    return parameter_slot(parameter, root_of(analysis, target)) >= 0 ? VARIANT_PROVEN : VARIANT_COUNT;
}

VariantPlan variants_plan(const FunctionAnalysis *analysis) {
    if (!may_be_copied(analysis->ir.ptx, analysis->ir.body)) return (VariantPlan){0};
    VariantPlan plan = {find_parameter(analysis)};
    size_t checks = 0, length = analysis->ir.body->instruction_count;
    bool spares_tile = false;
    for (const CheckTarget *target = analysis->targets; target < analysis->targets + analysis->target_count; target++) {
        KernelVariant first = variant_without(analysis, &plan.parameter, target);
        checks += target->kind != TARGET_NONE;
        if (first < VARIANT_COUNT) plan.left_out[first]++;
        spares_tile |= first == VARIANT_BOUNDED && target->operand.shape == OPERAND_TILE;
    }
    size_t bounded = plan.left_out[VARIANT_BOUNDED], proven = plan.left_out[VARIANT_PROVEN];
    plan.exists[VARIANT_BOUNDED] =
        (length <= SHORT_KERNEL && plan.parameter.count) || spares_tile || (bounded && 4 * bounded >= checks);
    plan.exists[VARIANT_PROVEN] = length <= LONGEST_PROVEN && proven && 2 * proven >= checks - bounded;
    return plan;
}

bool variant_write_heading(Text *out, const PtxFunction *kernel, KernelVariant variant,
                           const BoundsParameter *parameter, const char *before, size_t length) {
    static const char keyword[] = ".entry";
    const char *end = before + length, *heading = NULL;
    for (const char *at = before; (at = memmem(at, end - at, keyword, strlen(keyword))); at++) heading = at;
    const char *open = heading ? memchr(heading, '(', end - heading) : NULL;
    const char *close = open ? memchr(open, ')', end - open) : NULL;
    if (!close || memchr(heading, '/', end - heading)) return false;
    const char *linkage = kernel->is_weak ? ".weak" : kernel->is_visible ? ".visible" : "";
    text_printf(out, "\n%s .entry %s" VARIANT_SUFFIX "%d%.*s%s.param .align 8 .b8 " BOUNDS_PARAMETER_NAME "[%zu]%.*s",
                linkage, kernel->name, variant, (int)(close - open), open, kernel->parameter_count ? ", " : "",
                (size_t)max_u64(parameter->count, 1) * sizeof(Bounds), (int)(end - close), close);
    return true;
}
