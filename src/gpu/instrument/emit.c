#include "gpu/instrument/emit.h"

#include "gpu/instrument/dialect.h"
#include "gpu/instrument/helper.h"
#include "gpu/protocol.h"
#include "ptx/print.h"

#include <inttypes.h>

void emit_prologue(CheckEmitter *emitter) {
    Text *out = emitter->out;
    text_printf(
        out, "\n.reg .pred %%wc_ok, %%wc_all;\n.reg .b32 %%wc_lanes, %%wc_at32, %%wc_start32, %%wc_size32, %%wc_t32;\n"
             ".reg .b64 %%wc_at64, %%wc_start64, %%wc_size64, %%wc_t64;\n");
    bounds_registers_declare(&emitter->registers, out);
}

// The variable is that of the block that the address is in, or of the cluster's last if there is no such block.
static void emit_remote_bounds(CheckEmitter *emitter, const CheckTarget *target) {
    text_printf(emitter->out,
                "{ .reg .b32 wc_rank, wc_last; getctarank%2$s.u%1$u wc_rank, %%wc_at%1$u;\n"
                "mapa%2$s.u%1$u %%wc_at%1$u, %%wc_at%1$u, wc_rank;\n"
                "mov.u32 wc_last, %%cluster_nctarank; sub.u32 wc_last, wc_last, 1; min.u32 wc_rank, wc_rank, wc_last;\n"
                "mapa%2$s.u%1$u %%wc_start%1$u, %%wc_start%1$u, wc_rank; }\n",
                target->bits, target->operand.space == PTX_SPACE_GENERIC ? "" : ".shared::cluster");
}

void emit_variable_bounds(CheckEmitter *emitter, const CheckTarget *target) {
    Text *out = emitter->out;
    const IrRoot *root = &emitter->analysis->provenance.roots.items[target->root];
    unsigned bits = target->bits;
    if (root->offset)
        text_printf(out, "add.u64 %%wc_start64, %%SPL, %" PRIu64 "; cvt.u32.u64 %%wc_start32, %%wc_start64;\n",
                    root->offset);
    else
        text_printf(out, "mov.u%1$u %%wc_start%1$u, %2$s;\n", bits, root->variable->name);
    if (target->operand.space == PTX_SPACE_GENERIC)
        text_printf(out, "cvta.%s.u64 %%wc_start64, %%wc_start64;\n", ptx_space_name(root->variable->space));
    if (target->is_mapped || target->operand.is_in_cluster) emit_remote_bounds(emitter, target);
    if (root->size)
        text_printf(out, "mov.u%1$u %%wc_size%1$u, %2$" PRIu64 ";\n", bits, root->size);
    else
        text_printf(out, "mov.u32 %%wc_size32, %%dynamic_smem_size; cvt.u64.u32 %%wc_size64, %%wc_size32;\n");
}

// Each lane checks one line of a matrix. This adds the distance to that line to %wc_t.
static void emit_own_line(Text *out, const CheckTarget *target, const char *stride) {
    const AddressOperand *operand = &target->operand;
    text_printf(out,
                "{ .reg .b32 wc_line; .reg .b64 wc_far; mov.u32 wc_line, %%laneid; min.u32 wc_line, wc_line, %u;\n",
                operand->lines - 1);
    if (operand->extent)
        text_printf(out,
                    "mul.lo.u32 wc_line, wc_line, %u; mul.wide.s32 wc_far, wc_line, %s; shr.s64 wc_far, wc_far, 3;\n",
                    operand->element_bits, stride);
    else
        text_printf(out, "mul.wide.u32 wc_far, wc_line, %u;\n", operand->line_bytes);
    text_printf(out, "%s }\n",
                target->bits == 64 ? "add.s64 %wc_t64, %wc_t64, wc_far;"
                                   : "cvt.u32.u64 wc_line, wc_far; add.s32 %wc_t32, %wc_t32, wc_line;");
}

static void emit_idle_bypass(CheckEmitter *emitter, const AddressOperand *operand, const char *extent) {
    Text *out = emitter->out;
    if (operand->lanes)
        text_printf(out, "mov.u32 %%wc_t32, %%laneid; setp.ge.or.u32 %%wc_ok, %%wc_t32, %u, %%wc_ok;\n",
                    operand->lanes);
    if (operand->shape != OPERAND_PARTIAL) return;
    if (is_predicate(emitter->body, operand->extent))
        text_printf(out, "@%s setp.eq.b32 %%wc_ok, 0, 0;\n", extent);
    else
        text_printf(out, "setp.eq.or.u32 %%wc_ok, %s, 0, %%wc_ok;\n", extent);
}

// Leaves the range's first address in %wc_at, and the end of cached bounds in %wc_size64.
void emit_range_check(CheckEmitter *emitter, const AccessRange *range, const char *base, const char *extent) {
    Text *out = emitter->out;
    const CheckTarget *target = &range->target;
    const AddressOperand *operand = &target->operand;
    unsigned bits = target->bits;
    text_printf(out, "mov.u%1$u %%wc_t%1$u, %2$s;\n", bits, base);
    if (operand->shape == OPERAND_LINES) emit_own_line(out, target, extent);
    text_printf(out,
                "add.s%1$u %%wc_at%1$u, %%wc_t%1$u, %2$" PRId64 "; add.s%1$u %%wc_t%1$u, %%wc_t%1$u, %3$" PRId64
                ";%4$s\n"
                "and.b32 %%wc_t32, %%wc_t32, %5$u; setp.eq.b32 %%wc_ok, %%wc_t32, 0;\n",
                bits, operand->offset, range->aligned_offset & (operand->alignment - 1),
                bits == 64 ? " cvt.u32.u64 %wc_t32, %wc_t64;" : "", operand->alignment - 1);
    if (target->kind == TARGET_CACHED) {
        bounds_fetch(&emitter->registers, out, target->root);
        unsigned granule = emitter->registers.by_root[target->root].granule;
        text_printf(
            out,
            "setp.ge.and.s64 %%wc_ok, %%wc_at64, %%wc_low%1$u, %%wc_ok; add.s64 %%wc_t64, %%wc_at64, %2$u;\n"
            "and.b64 %%wc_size64, %%wc_high%1$u, -%3$u; setp.lt.and.s64 %%wc_ok, %%wc_t64, %%wc_size64, %%wc_ok;\n",
            target->root, operand->size - granule, granule);
    } else if (target->kind == TARGET_VARIABLE) {
        emit_variable_bounds(emitter, target);
        text_printf(out,
                    "sub.s%1$u %%wc_t%1$u, %%wc_size%1$u, %2$u; add.s%1$u %%wc_t%1$u, %%wc_t%1$u, 1;\n"
                    "max.s%1$u %%wc_t%1$u, %%wc_t%1$u, 0;\n"
                    "{ .reg .b%1$u wc_offset; sub.s%1$u wc_offset, %%wc_at%1$u, %%wc_start%1$u;\n"
                    "setp.lt.and.u%1$u %%wc_ok, wc_offset, %%wc_t%1$u, %%wc_ok; }\n",
                    bits, operand->size);
    }
    emit_idle_bypass(emitter, operand, extent);
}

void emit_guard_bypass(CheckEmitter *emitter, const char *guard, bool is_negated) {
    text_printf(emitter->out, "@%s%s setp.eq.b32 %%wc_ok, 0, 0;\n", is_negated ? "" : "!", guard);
}

void emit_warp_vote(CheckEmitter *emitter) {
    if (emitter->keeps_lanes_together)
        text_printf(emitter->out, "activemask.b32 %%wc_lanes; vote.sync.all.pred %%wc_all, %%wc_all, %%wc_lanes;\n");
}

void emit_guarded_jump(CheckEmitter *emitter, const PtxInstruction *instruction, const char *label) {
    if (!instruction->guard) return;
    PtxOperand opposite = *instruction->guard;
    opposite.negated = !opposite.negated;
    text_printf(emitter->out, "@");
    ptx_print_operand(emitter->out, emitter->body, &opposite);
    text_printf(emitter->out, " bra %s;\n", label);
}

static void emit_guard(CheckEmitter *emitter, const PtxInstruction *instruction) {
    if (!instruction->guard) return;
    text_printf(emitter->out, "@");
    ptx_print_operand(emitter->out, emitter->body, instruction->guard);
}

static void emit_wrapped_call(CheckEmitter *emitter, size_t index) {
    Text *out = emitter->out;
    const PtxInstruction *call = &emitter->body->instructions[index];
    const PtxOperand *arguments = &call->operands[2];
    emit_guard(emitter, call);
    text_printf(out, " %s ", call->spelling);
    if (call->operands[0].count) {
        ptx_print_operand(out, emitter->body, &call->operands[0]);
        text_printf(out, ", ");
    }
    text_printf(out, HELPER_WRAPPER "%s, (", call->operands[1].function->name);
    for (size_t i = 0; i < arguments->count; i++) {
        ptx_print_operand(out, emitter->body, &arguments->elements[i]);
        text_printf(out, ", ");
    }
    text_printf(out, "%" PRIu64 ");", emitter_place(emitter, index));
}

static void emit_look_ups(CheckEmitter *emitter, const IrInstruction *load) {
    for (size_t n = load ? load->outputs : 0; n--;) {
        IrPointer loaded = ir_loaded_argument(&emitter->analysis->provenance, load, n);
        if (!loaded.kind || load->operands[n] >= emitter->body->register_count ||
            !emitter->registers.by_root[loaded.root].granule)
            continue;
        text_printf(emitter->out, "\nmov.b64 %%wc_root%u, %s;\n", loaded.root,
                    emitter->body->registers[load->operands[n]].name);
        if (emitter->registers.by_root[loaded.root].parameter_slot >= 0) continue;
        helper_look_up(emitter->out, emitter->unit, loaded.root);
        bounds_changed(&emitter->registers, emitter->out, loaded.root);
    }
}

// Lanes that wait for the host let the others run ahead. On an H100, a warp that then comes in pieces to a barrier
// without .aligned gets through it too soon. Such a barrier waits for the whole warp anyway, so this changes no
// meaning.
static void gather_warp_for(CheckEmitter *emitter, const PtxInstruction *instruction) {
    if (instruction->operation != PTX_OP_BARRIER || ptx_has(instruction, PTX_MOD_ALIGNED) ||
        ptx_has(instruction, PTX_MOD_CLUSTER))
        return;
    emit_guard(emitter, instruction);
    text_printf(emitter->out, " bar.warp.sync -1;\n");
}

void emit_instruction(CheckEmitter *emitter, size_t index) {
    const PtxInstruction *instruction = &emitter->body->instructions[index];
    if (instruction->operation == PTX_OP_CALL && instruction->operands[1].kind == PTX_OPERAND_FUNCTION &&
        helper_wraps(instruction->operands[1].function)) {
        emit_wrapped_call(emitter, index);
        return;
    }
    if (instruction->operation == PTX_OP_TRAP) {
        text_printf(emitter->out, "{\n");
        emit_guarded_jump(emitter, instruction, "wc_next");
        helper_notify(emitter->out, emitter_place(emitter, index), REQUEST_KIND_TRAP);
        text_printf(emitter->out, "wc_next: }\n");
    }
    gather_warp_for(emitter, instruction);
    dialect_write_instruction(emitter->out, emitter->function->module, instruction);
    emit_look_ups(emitter, emitter->analysis->translated[index]);
}
