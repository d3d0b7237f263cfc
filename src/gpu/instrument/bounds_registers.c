#include "gpu/instrument/bounds_registers.h"

#include "gpu/protocol.h"

// What is needed within a loop is needed until its end.
static uint32_t end_of_loop(const FunctionAnalysis *analysis, uint32_t index) {
    uint32_t end = ir_block_of(&analysis->ir, analysis->translated[index])->loop_end;
    return end ? analysis->ir.instructions.items[end - 1].written - analysis->ir.body->instructions : index;
}

static void note_access(RootBounds *bounds, const CheckTarget *target, size_t index) {
    if (!bounds->granule || target->operand.granule < bounds->granule) bounds->granule = target->operand.granule;
    bounds->needed_until = index;
}

BoundsRegisters bounds_registers_find(FunctionAnalysis *analysis, const CheckTarget *targets,
                                      const BoundsParameter *parameter) {
    const PtxBody *body = analysis->ir.body;
    IrProvenance *provenance = &analysis->provenance;
    BoundsRegisters registers = {calloc(provenance->roots.count + 1, sizeof(RootBounds)), provenance->roots.count};
    if (!registers.by_root) return registers;
    for (size_t i = 0; i < analysis->target_count; i++)
        if (targets[i].kind == TARGET_CACHED)
            note_access(&registers.by_root[targets[i].root], &targets[i], i / MAX_MEMORY_OPERANDS);
    for (size_t i = body->instruction_count; i--;) {
        for (size_t n = analysis->translated[i] ? analysis->translated[i]->outputs : 0; n--;) {
            IrPointer loaded = ir_loaded_argument(provenance, analysis->translated[i], n);
            if (loaded.kind && loaded.root < registers.root_count) registers.by_root[loaded.root].loaded_at = i;
        }
    }
    for (size_t root = 0; root < registers.root_count; root++) {
        RootBounds *bounds = &registers.by_root[root];
        bounds->parameter_slot = (int8_t)parameter_slot(parameter, &provenance->roots.items[root]);
        if (!bounds->granule || bounds->parameter_slot >= 0 || provenance->roots.items[root].kind != IR_ROOT_ARGUMENT ||
            registers.spillable_count == MAX_SPILLED)
            continue;
        registers.spillable[registers.spillable_count++] = root;
        bounds->needed_until = end_of_loop(analysis, bounds->needed_until);
    }
    return registers;
}

void bounds_registers_declare(const BoundsRegisters *registers, Text *out) {
    for (size_t root = 0; root < registers->root_count; root++)
        if (registers->by_root[root].granule)
            text_printf(out,
                        ".reg .b64 %%wc_low%1$zu, %%wc_high%1$zu, %%wc_root%1$zu;\n"
                        "mov.b64 %%wc_low%1$zu, 0; mov.b64 %%wc_high%1$zu, 0; mov.b64 %%wc_root%1$zu, 0;\n",
                        root);
    if (registers->spillable_count)
        text_printf(
            out, ".local .align 16 .b8 $wc_spilled[%zu];\n.reg .b64 %%wc_spilled; mov.u64 %%wc_spilled, $wc_spilled;\n",
            registers->spillable_count * sizeof(Bounds));
}

const char *bounds_spill_address(const BoundsRegisters *registers) { return registers->spilled ? "%wc_spilled" : "0"; }

static void store(const BoundsRegisters *registers, Text *out, size_t slot) {
    text_printf(out, "st.local.v2.b64 [$wc_spilled + %1$zu], {%%wc_low%2$u, %%wc_high%2$u};\n", slot * sizeof(Bounds),
                registers->spillable[slot]);
}

static void load(const BoundsRegisters *registers, Text *out, size_t slot) {
    text_printf(out, "ld.local.v2.b64 {%%wc_low%2$u, %%wc_high%2$u}, [$wc_spilled + %1$zu];\n", slot * sizeof(Bounds),
                registers->spillable[slot]);
}

void bounds_spill(BoundsRegisters *registers, Text *out, size_t index) {
    for (size_t slot = 0; slot < registers->spillable_count; slot++) {
        const RootBounds *bounds = &registers->by_root[registers->spillable[slot]];
        if (index <= bounds->loaded_at || index > bounds->needed_until) continue;
        registers->spilled |= 1u << slot;
        store(registers, out, slot);
    }
}

void bounds_reload(BoundsRegisters *registers, Text *out) {
    for (size_t slot = 0; slot < registers->spillable_count; slot++)
        if (registers->spilled >> slot & 1) load(registers, out, slot);
    registers->spilled = 0;
}

void bounds_fetch(const BoundsRegisters *registers, Text *out, uint32_t root) {
    if (registers->by_root[root].parameter_slot >= 0)
        text_printf(out,
                    "ld.param.b64 %%wc_low%1$u, [" BOUNDS_PARAMETER_NAME " + %2$zu];\n"
                    "ld.param.b64 %%wc_high%1$u, [" BOUNDS_PARAMETER_NAME " + %3$zu];\n",
                    root, registers->by_root[root].parameter_slot * sizeof(Bounds),
                    registers->by_root[root].parameter_slot * sizeof(Bounds) + offsetof(Bounds, high));
    for (size_t slot = 0; slot < registers->spillable_count; slot++)
        if (registers->spilled >> slot & 1 && registers->spillable[slot] == root) load(registers, out, slot);
}

void bounds_changed(const BoundsRegisters *registers, Text *out, uint32_t root) {
    for (size_t slot = 0; slot < registers->spillable_count; slot++)
        if (registers->spilled >> slot & 1 && registers->spillable[slot] == root) store(registers, out, slot);
}
