#include "gpu/instrument/accesses.h"

#include "gpu/instrument/helper.h"
#include "gpu/protocol.h"
#include "model/tensor_box.h"
#include "ptx/print.h"

#include <inttypes.h>

// One of an instruction's accesses, with its operands as text.
typedef struct WrittenAccess {
    CheckEmitter *emitter;
    size_t index;
    const PtxInstruction *instruction;
    const CheckTarget *target;
    const char *base, *extent;
} WrittenAccess;

static uint32_t flags_of(const WrittenAccess *access) {
    const CheckTarget *target = access->target;
    uint32_t flags = (target->operand.alignment - 1) << 8;
    if (target->operand.space == PTX_SPACE_GENERIC)
        flags |= REQUEST_FLAG_GENERIC;
    else if (target->operand.space != PTX_SPACE_GLOBAL)
        flags |= REQUEST_FLAG_WINDOW;
    if (target->is_exact) flags |= REQUEST_FLAG_EXACT;
    if (target->kind == TARGET_VARIABLE) flags |= REQUEST_FLAG_VARIABLE;
    if (target != emitter_targets(access->emitter, access->index)) flags |= REQUEST_FLAG_SECOND;
    return target->operand.is_essential ? flags | REQUEST_FLAG_FATAL : flags;
}

// Sets %wc_t32.
static void emit_flags(const WrittenAccess *access) {
    const CheckEmitter *emitter = access->emitter;
    const AddressOperand *operand = &access->target->operand;
    if (operand->shape == OPERAND_PARTIAL && !is_predicate(emitter->body, operand->extent))
        text_printf(emitter->out, "min.u32 %%wc_t32, %s, %u; or.b32 %%wc_t32, %%wc_t32, %u;\n", access->extent,
                    operand->size, flags_of(access));
    else
        text_printf(emitter->out, "mov.b32 %%wc_t32, %u;\n", flags_of(access) | operand->size);
    if (emitter->keeps_lanes_together)
        text_printf(emitter->out, "selp.b32 %%wc_t32, %u, %%wc_t32, %%wc_ok;\n", REQUEST_FLAG_INACTIVE);
}

// Sets %wc_ok to the helper's verdict on the address that a failed check left, and %wc_t64 to the end of the bounds
// that it gave. Lanes that passed may come along.
static void emit_request(const WrittenAccess *access) {
    CheckEmitter *emitter = access->emitter;
    Text *out = emitter->out;
    const CheckTarget *target = access->target;
    if (target->bits == 32) text_printf(out, "cvt.s64.s32 %%wc_at64, %%wc_at32;\n");
    if (target->bits == 32 && target->kind == TARGET_VARIABLE)
        text_printf(out, "cvt.u64.u32 %%wc_start64, %%wc_start32; cvt.u64.u32 %%wc_size64, %%wc_size32;\n");
    BoundsRegisters *registers = &emitter->registers;
    bool spills = !registers->spilled;
    if (spills) bounds_spill(registers, out, access->index);
    emit_flags(access);
    text_printf(out, ".param .align 16 .b8 wc_reply[16];\ncall (wc_reply), " HELPER_CHECK ", (%%wc_at64, ");
    if (target->kind == TARGET_VARIABLE)
        text_printf(out, "%%wc_start64, %%wc_size64");
    else if (target->kind == TARGET_CACHED)
        text_printf(out, "%%wc_root%u, %s", target->root, bounds_spill_address(registers));
    else
        text_printf(out, "0, 0");
    text_printf(out,
                ", %" PRIu64 ", %%wc_t32);\nld.param.v2.b64 {%%wc_start64, %%wc_t64}, [wc_reply];\n"
                "setp.lt.s64 %%wc_all, %%wc_start64, %%wc_t64; %s\n",
                emitter_place(emitter, access->index),
                emitter->keeps_lanes_together ? "or.pred %wc_ok, %wc_ok, %wc_all;" : "mov.pred %wc_ok, %wc_all;");
    if (spills) bounds_reload(registers, out);
    if (target->kind != TARGET_CACHED || registers->by_root[target->root].parameter_slot >= 0) return;
    bounds_fetch(registers, out, target->root);
    text_printf(out, "@%%wc_all mov.b64 %%wc_low%1$u, %%wc_start64; @%%wc_all mov.b64 %%wc_high%1$u, %%wc_t64;\n",
                target->root);
    bounds_changed(registers, out, target->root);
}

static void emit_zero_results(CheckEmitter *emitter, const IrInstruction *access) {
    for (size_t n = access->outputs; n--;) {
        if (access->operands[n] >= emitter->body->register_count) continue;
        const PtxRegister *result = &emitter->body->registers[access->operands[n]];
        unsigned bits = ptx_type_bits(result->type);
        if (bits == 8)
            text_printf(emitter->out, "cvt.u8.u32 %s, 0;\n", result->name);
        else if (bits == 128)
            text_printf(emitter->out, "mov.b64 %%wc_t64, 0; mov.b128 %s, {%%wc_t64, %%wc_t64};\n", result->name);
        else
            text_printf(emitter->out, "mov.b%u %s, 0;\n", bits, result->name);
    }
}

// Goes on at `label` if %wc_ok holds, and otherwise gives the instruction up.
static void emit_verdict(const WrittenAccess *access, const char *label) {
    CheckEmitter *emitter = access->emitter;
    text_printf(emitter->out, "@%%wc_ok bra %s;\n", label);
    if (access->target->operand.is_essential) {
        text_printf(emitter->out, "trap;\n");
        return;
    }
    emit_zero_results(emitter, emitter->analysis->translated[access->index]);
    text_printf(emitter->out, "bra wc_next;\n");
}

static void emit_sized_check(const WrittenAccess *access) {
    CheckEmitter *emitter = access->emitter;
    const CheckTarget *target = access->target;
    emit_range_check(emitter, &(AccessRange){*target, target->operand.offset}, access->base, access->extent);
    const PtxOperand *guard = access->instruction->guard;
    if (guard) emit_guard_bypass(emitter, emitter->body->registers[guard->index].name, guard->negated);
    text_printf(emitter->out, "mov.pred %%wc_all, %%wc_ok;\n");
    emit_warp_vote(emitter);
    text_printf(emitter->out, "@%%wc_all bra wc_good;\n");
    emit_request(access);
    emit_verdict(access, "wc_good");
}

// Checks the first unit, and then, until the end, the first that lies outside the last one's bounds.
static void emit_bulk_check(const WrittenAccess *access, const PtxOperand *length) {
    CheckEmitter *emitter = access->emitter;
    Text *out = emitter->out;
    const CheckTarget *target = access->target;
    unsigned bits = target->bits, unit = target->operand.size;
    bool is_narrow =
        length->kind == PTX_OPERAND_REGISTER && ptx_type_bits(emitter->body->registers[length->index].type) < 64;
    emit_guarded_jump(emitter, access->instruction, "wc_good");
    text_printf(out,
                ".reg .b%1$u wc_unit; .reg .b64 wc_left, wc_room; mov.u%1$u wc_unit, %2$s; %3$s wc_left, %4$s;\n"
                "wc_again: setp.le.s64 %%wc_ok, wc_left, 0; @%%wc_ok bra wc_good;\n",
                bits, access->base, is_narrow ? "cvt.u64.u32" : "mov.u64", access->extent);
    emit_range_check(emitter, &(AccessRange){*target, target->operand.offset}, "wc_unit", NULL);
    if (target->kind == TARGET_VARIABLE)
        text_printf(
            out,
            "add.s%1$u %%wc_t%1$u, %%wc_start%1$u, %%wc_size%1$u; sub.s%1$u %%wc_t%1$u, %%wc_t%1$u, %%wc_at%1$u;\n"
            "cvt.u64.u%1$u wc_room, %%wc_t%1$u;\n",
            bits);
    else
        text_printf(out, "%s;\n",
                    target->kind == TARGET_CACHED ? "sub.s64 wc_room, %wc_size64, %wc_at64"
                                                  : "add.s64 wc_room, wc_left, 16");
    text_printf(out, "@%%wc_ok bra wc_onward;\n");
    emit_request(access);
    text_printf(out, "sub.s64 wc_room, %%wc_t64, %%wc_at64;\n");
    emit_verdict(access, "wc_onward");
    text_printf(out,
                "wc_onward: and.b64 wc_room, wc_room, -%2$u; max.s64 wc_room, wc_room, %2$u;\n"
                "sub.s64 wc_left, wc_left, wc_room; cvt.u%1$u.u64 %%wc_t%1$u, wc_room;\n"
                "add.s%1$u wc_unit, wc_unit, %%wc_t%1$u; bra wc_again;\n",
                bits, unit);
}

// The n-th of a vector, or of an operand that stands for one; 0 if there is none.
static void emit_element(const CheckEmitter *emitter, const PtxOperand *vector, size_t n) {
    bool is_vector = vector->kind == PTX_OPERAND_VECTOR;
    if (n < (is_vector ? vector->count : 1))
        ptx_print_operand(emitter->out, emitter->body, is_vector ? &vector->elements[n] : vector);
    else
        text_printf(emitter->out, "0");
}

// Sets wc_flags, with im2col's offsets.
static void emit_box_flags(const WrittenAccess *access, const TensorRequest *form) {
    enum { OFFSETS = 3 };
    const CheckEmitter *emitter = access->emitter;
    text_printf(emitter->out, ".reg .b32 wc_flags; .reg .b16 wc_offset; mov.b32 wc_flags, %u;\n",
                REQUEST_FLAG_SECOND | (flags_of(access) & REQUEST_FLAG_FATAL));
    bool has_offsets = form->mode == MODE_IM2COL && !form->stores && access->instruction->operand_count > OFFSETS;
    for (unsigned i = 0, bits = box_offset_bits(form->rank); has_offsets && i + 2 < form->rank; i++) {
        text_printf(emitter->out, "mov.b16 wc_offset, ");
        emit_element(emitter, &access->instruction->operands[OFFSETS], i);
        text_printf(emitter->out, "; cvt.u32.u16 %%wc_t32, wc_offset; bfi.b32 wc_flags, %%wc_t32, wc_flags, %u, %u;\n",
                    i * bits, bits);
    }
}

static void emit_tensor_check(const WrittenAccess *access) {
    CheckEmitter *emitter = access->emitter;
    Text *out = emitter->out;
    const CheckTarget *tile = access->target, *map = tile - 1;
    TensorRequest form = tensor_request_of(access->instruction);
    emit_guarded_jump(emitter, access->instruction, "wc_good");
    text_printf(out, "mov.u%1$u %%wc_at%1$u, %2$s; add.s%1$u %%wc_at%1$u, %%wc_at%1$u, %3$" PRId64 ";\n", tile->bits,
                access->base, tile->operand.offset);
    if (tile->kind == TARGET_VARIABLE)
        emit_variable_bounds(emitter, tile);
    else
        text_printf(out, "mov.b%1$u %%wc_start%1$u, %%wc_at%1$u; mov.b%1$u %%wc_size%1$u, %2$d;\n", tile->bits,
                    INT32_MAX);
    if (tile->bits == 64)
        text_printf(out, "cvt.u32.u64 %%wc_at32, %%wc_at64; cvt.u32.u64 %%wc_start32, %%wc_start64;\n"
                         "cvt.u32.u64 %%wc_size32, %%wc_size64;\n");
    text_printf(out, "mov.u64 %%wc_at64, ");
    ptx_print_operand(out, emitter->body, map->base);
    text_printf(out, "; add.s64 %%wc_at64, %%wc_at64, %" PRId64 ";\n", map->operand.offset);
    if (map->operand.space != PTX_SPACE_GENERIC)
        text_printf(out, "cvta.%s.u64 %%wc_at64, %%wc_at64;\n", ptx_space_name(map->operand.space));
    emit_box_flags(access, &form);
    text_printf(out, "call (%%wc_t32), " HELPER_TENSOR ", (%%wc_at64, %%wc_at32, %%wc_start32, %%wc_size32");
    for (size_t i = 0; i < MAX_TENSOR_RANK; i++) {
        text_printf(out, ", ");
        emit_element(emitter, &map->operand.address->elements[1], i);
    }
    text_printf(out, ", wc_flags, %u, %" PRIu64 "); setp.ne.b32 %%wc_ok, %%wc_t32, 0;\n",
                (form.mode * 2 + form.stores) * (MAX_TENSOR_RANK + 1) + form.rank,
                emitter_place(emitter, access->index));
    emit_verdict(access, "wc_good");
}

static void emit_check(CheckEmitter *emitter, size_t index, const CheckTarget *target) {
    Text base = {0}, extent = {0};
    ptx_print_operand(&base, emitter->body, target->base);
    const PtxOperand *extent_operand = target->operand.extent;
    if (extent_operand) ptx_print_operand(&extent, emitter->body, extent_operand);
    WrittenAccess access = {
        emitter, index, &emitter->body->instructions[index], target, text_string(&base), text_string(&extent)};
    text_printf(emitter->out, "{\n");
    if (target->operand.shape == OPERAND_TILE)
        emit_tensor_check(&access);
    else if (target->operand.shape == OPERAND_BULK && extent_operand)
        emit_bulk_check(&access, extent_operand);
    else
        emit_sized_check(&access);
    text_printf(emitter->out, "wc_good: }\n");
    emitter->out->failed |= base.failed || extent.failed;
    text_free(&base);
    text_free(&extent);
}

void emit_checked_access(CheckEmitter *emitter, size_t index) {
    const CheckTarget *targets = emitter_targets(emitter, index);
    text_printf(emitter->out, "{\n");
    for (size_t n = 0; n < MAX_MEMORY_OPERANDS; n++)
        if (targets[n].kind) emit_check(emitter, index, &targets[n]);
    emit_instruction(emitter, index);
    text_printf(emitter->out, "\nwc_next: }\n");
}
