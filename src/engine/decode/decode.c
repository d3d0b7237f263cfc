#include "engine/decode/decode.h"

#include "engine/decode/instruction_set.h"
#include "engine/decode/measures.h"
#include "engine/decode/modifiers.h"
#include "engine/decode/signals.h"
#include "engine/instructions/async_copy.h"
#include "engine/instructions/async_matrix/forms.h"
#include "engine/instructions/async_matrix/held_registers.h"
#include "engine/instructions/async_matrix/narrow_mma.h"
#include "engine/instructions/atomic.h"
#include "engine/instructions/barrier.h"
#include "engine/instructions/call.h"
#include "engine/instructions/collective.h"
#include "engine/instructions/control.h"
#include "engine/instructions/forms.h"
#include "engine/instructions/launch_control.h"
#include "engine/instructions/memory.h"
#include "engine/instructions/space.h"
#include "engine/instructions/special_cases.h"
#include "engine/instructions/subscripts.h"
#include "engine/lower/local_layout.h"
#include "engine/lower/truncation.h"
#include "engine/options.h"
#include "ir/cfg.h"
#include "ir/definitions.h"
#include "ir/dump.h"
#include "ir/liveness.h"
#include "ir/simplify.h"
#include "ir/uniformity.h"

#include <stdio.h>

static void lower_instruction(IrBuilder *ir, const PtxInstruction *instruction) {
    static Lowering *const lowerings[PTX_FAMILY_COUNT] = {
        [PTX_FAMILY_ARITHMETIC] = lower_arithmetic,
        [PTX_FAMILY_BITS] = lower_arithmetic,
        [PTX_FAMILY_COMPARE] = lower_form,
        [PTX_FAMILY_CONVERT] = lower_form,
        [PTX_FAMILY_VIDEO] = lower_form,
        [PTX_FAMILY_MATRIX] = lower_form,
        [PTX_FAMILY_ASYNC_MATRIX] = lower_async_matrix,
        [PTX_FAMILY_TEXTURE] = lower_form,
        [PTX_FAMILY_MEMORY] = lower_memory,
        [PTX_FAMILY_ATOMIC] = lower_atomic,
        [PTX_FAMILY_ADDRESS] = lower_space,
        [PTX_FAMILY_HINT] = lower_hint,
        [PTX_FAMILY_CONTROL] = lower_control,
        [PTX_FAMILY_BARRIER] = lower_barrier,
        [PTX_FAMILY_ASYNC] = lower_async,
        [PTX_FAMILY_COLLECTIVE] = lower_collective,
    };
    Builder *builder = (Builder *)ir;
    builder->conversions.count = 0;
    lower_subscript_tests(builder, instruction);
    if (builder->early_uses) held_registers_lower_check(builder, instruction);
    // With no mbarrier, st.async and red.async are releases to global memory, and may as well be made at once.
    bool writes_remotely = ptx_has(instruction, PTX_MOD_COMPLETE_TX_BYTES) &&
                           (instruction->operation == PTX_OP_ST || instruction->operation == PTX_OP_RED);
    Lowering *lower = writes_remotely ? lower_async : lowerings[ptx_operation_family(instruction->operation)];
    if (instruction->operation == PTX_OP_CLUSTERLAUNCHCONTROL) lower = lower_cluster_launch_control;
    if (is_narrow_mma(instruction)) lower = lower_async_matrix;
    if (lower && modifiers_are_understood(instruction))
        lower(builder, instruction);
    else
        ir_refuse(&builder->ir, "");
    special_cases_lower(builder, instruction);
}

static bool lower_body(Builder *builder) {
    ir_build_begin(&builder->ir, builder->function, builder->body);
    if (!builder->ir.failed) prepare_truncation_checks(builder);
    if (!builder->ir.failed) special_cases_prepare(builder);
    if (!builder->ir.failed) held_registers_prepare(builder);
    if (!builder->ir.failed) lower_local_layout(builder);
    if (!builder->ir.failed) lower_parameters(builder);
    return ir_build_body(&builder->ir);
}

// The preamble's ops have no warp to speak of.
static bool can_hoist(const IrInstruction *instruction) {
    return instruction->count <= OP_OPERANDS && watch_allows_hoisting(instruction) &&
           !(ir_has(instruction, IR_COMPUTES) && info_of(instruction)->flow == FLOW_OWN);
}

// Every op costs a dispatch and a trip through memory. None of this changes what is found in a function.
static bool simplify(Builder *builder) {
    IrFunction *function = &builder->code->ir;
    // In unoptimised code, a variable that is set on one path only must still be unset on the others.
    bool hoists = builder->function->is_kernel && !builder->function->module->has_debug_info;
    if (!ir_find_definitions(function) || (hoists && !ir_hoist_launch_constants(function, can_hoist))) return false;
    ir_propagate_copies(function);
    select_fused_ops(builder);
    return ir_remove_dead_code(function);
}

static void dump_if_asked(const IrFunction *function) {
    if (!engine_options()->dumps_ir) return;
    Text text = {0};
    ir_dump(&text, function);
    (void)fputs(text_string(&text), stderr);
    text_free(&text);
}

static bool decode(Builder *builder) {
    IrFunction *function = &builder->code->ir;
    bool is_debugged = builder->ir.is_debugged;
    if (!lower_body(builder) || !choose_watches(builder) || (!is_debugged && !simplify(builder)) ||
        !plan_measures(builder) || !ir_order_blocks(function, engine_options()->seed, is_debugged))
        return false;
    if (!is_debugged) gather_batches(function);
    if (!insert_probes(builder) || !ir_find_liveness(function)) return false;
    find_signals(builder);
    dump_if_asked(function);
    return allocate_rows(builder) && assemble_ops(builder) && install_watches(builder);
}

Code *decode_function(Kernel *kernel, const PtxFunction *function, PtxError *error) {
    const PtxBody *body = ptx_body(function, error);
    if (!body) return NULL;
    Code *code = ARENA_NEW(&kernel->arena, Code, 1);
    if (!code) return out_of_memory(error);
    *code = (Code){function, body, .is_debugged = kernel->is_debugged};
    Builder builder = {{&code->ir, lower_instruction, kernel->is_debugged},
                       kernel,
                       function,
                       body,
                       &kernel->arena,
                       code,
                       instruction_set()};
    bool is_decoded = decode(&builder);
    ARRAY_FREE(&builder.locals);
    ARRAY_FREE(&builder.conversions);
    map_free(&builder.storage);
    ir_free(&builder.as_written);
    arena_free(&builder.scratch);
    if (is_decoded) return code;
    ir_free(&code->ir);
    return out_of_memory(error);
}
