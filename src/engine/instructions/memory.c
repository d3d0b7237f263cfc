// ld and st.
#include "engine/instructions/memory.h"

#include "engine/instructions/bulk_store.h"
#include "engine/instructions/call.h"
#include "engine/memory/region.h"
#include "engine/rows.h"

#include <string.h>

Order order_of(const PtxInstruction *instruction, Order otherwise) {
    static const Order orders[PTX_MOD_COUNT] = {
        [PTX_MOD_VOLATILE] = ORDER_VOLATILE, [PTX_MOD_RELAXED] = ORDER_RELAXED, [PTX_MOD_ACQUIRE] = ORDER_ACQUIRE,
        [PTX_MOD_RELEASE] = ORDER_RELEASE,   [PTX_MOD_ACQ_REL] = ORDER_ACQ_REL, [PTX_MOD_SC] = ORDER_ACQ_REL};
    for (unsigned i = 0; i < instruction->modifier_count; i++)
        if (orders[instruction->modifiers[i]]) return orders[instruction->modifiers[i]];
    return otherwise;
}

static Scope scope_of(const PtxInstruction *instruction, Scope otherwise) {
    if (ptx_has(instruction, PTX_MOD_CTA)) return SCOPE_BLOCK;
    if (ptx_has(instruction, PTX_MOD_CLUSTER)) return SCOPE_CLUSTER;
    if (ptx_has(instruction, PTX_MOD_GPU) || ptx_has(instruction, PTX_MOD_GL)) return SCOPE_DEVICE;
    return ptx_has(instruction, PTX_MOD_SYS) ? SCOPE_SYSTEM : otherwise;
}

int32_t lower_traits(const PtxInstruction *instruction, Order order, Scope scope, PtxType address) {
    return (PackedTraits){.traits = {instruction->used_bytes <= UINT16_MAX ? instruction->used_bytes : 0,
                                     order_of(instruction, order), scope_of(instruction, scope),
                                     address == PTX_U32 ? ADDRESS_SHARED : ADDRESS_WIDE,
                                     .is_signed = ptx_type_class(instruction->types[0]) == PTX_CLASS_SIGNED,
                                     .is_global = ptx_space(instruction) == PTX_SPACE_GLOBAL}}
        .bits;
}

static void addresses_of(const Op *op, Warp *warp, unsigned index, uint64_t *addresses) {
    // A shared address that went below zero should be seen as that.
    enum { BELOW_ZERO = 1 << 30 };
    const void *row = op_row(op, warp->registers, index);
    AddressMode mode = traits_of(op).mode;
    uint64_t window = warp_launch(warp)->windows;
    FOR_EACH_LANE (lane) addresses[lane] = lane_address(op, warp->registers, row, mode, lane);
    if (mode == ADDRESS_SHARED)
        FOR_EACH_LANE (lane) addresses[lane] = window + (uint32_t)(addresses[lane] + BELOW_ZERO) - BELOW_ZERO;
}

Transfer transfer_for(const Op *op, Warp *warp, unsigned address, uint64_t *addresses, size_t size, AccessKind kind) {
    Traits traits = traits_of(op);
    addresses_of(op, warp, address, addresses);
    return (Transfer){
        warp,
        op,
        addresses,
        warp->mask,
        taint_check_use(warp, op, address, warp->mask, USE_ADDRESS),
        .access = {
            .used_bytes = traits.used_bytes, .size = size, .kind = kind, .order = traits.order, .scope = traits.scope}};
}

static uint64_t read_element(const uint8_t *bytes, size_t size, bool is_signed) {
    uint64_t value = 0;
    if (size == sizeof(uint32_t))
        memcpy(&value, bytes, sizeof(uint32_t));
    else
        memcpy(&value, bytes, size);
    unsigned unused = 64 - size * 8;
    return is_signed ? (uint64_t)((int64_t)(value << unused) >> unused) : value;
}

static ALWAYS_INLINE void write_element(uint8_t *bytes, size_t size, uint64_t value) {
    if (size == sizeof(uint32_t))
        memcpy(bytes, &value, sizeof(uint32_t));
    else
        memcpy(bytes, &value, size);
}

const Op *run_any_load(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    size_t count = op->info->outputs, size = ptx_type_bits(op->info->types[0]) / 8;
    bool is_signed = traits_of(op).is_signed;
    uint64_t addresses[WARP_SIZE];
    Payload payload;
    Transfer transfer = transfer_for(op, warp, count, addresses, count * size, ACCESS_READ);
    transfer_read_all(&transfer, &payload);
    for (size_t i = 0; i < count; i++) {
        RowClass class = row_class_of(op->info->types[i]);
        void *row = op_row(op, registers, i);
        FOR_EACH_BIT (lane, mask)
            row_write(row, class, lane, read_element(payload.bytes + (lane * count + i) * size, size, is_signed));
        FOR_EACH_BIT (lane, payload.tainted & ~transfer.bad) {
            uint64_t bits = read_element(payload.undefined + (lane * count + i) * size, size, is_signed);
            taint_set(warp, op, i, lane, (Undefined){bits, payload.taints[lane]});
        }
    }
    if (transfer.bad) taint_loaded(warp, op, transfer.bad, TAINT_EXCUSED);
    return op + 1;
}

const Op *run_any_store(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    size_t count = op->info->count - 1 - (traits_of(op).mode == ADDRESS_INDEXED),
           size = ptx_type_bits(op->info->types[1]) / 8;
    uint64_t addresses[WARP_SIZE];
    Payload payload;
    payload.tainted = 0;
    for (size_t i = 1; i <= count; i++) {
        RowClass class = row_class_of(op->info->types[i]);
        const void *row = op_row(op, registers, i);
        int32_t place = op->info->operands[i];
        LaneMask tainted = frame_tainted(warp->frame, place);
        Undefined alike = tainted ? warp->frame->taints.alike[place / ROW_BYTES] : (Undefined){0};
        FOR_EACH_BIT (lane, mask) {
            size_t at = (lane * count + i - 1) * size;
            Undefined undefined = !(tainted >> lane & 1) ? (Undefined){0}
                                  : alike.bits           ? alike
                                                         : taint_get(warp, op, i, lane);
            undefined.bits &= UINT64_MAX >> (sizeof undefined.bits - size) * 8;
            write_element(payload.bytes + at, size, row_read(row, class, lane));
            write_element(payload.undefined + at, size, undefined.bits);
            // One taint serves all the elements, and what was computed is what must not be lost.
            if (!undefined.bits || (payload.tainted >> lane & 1 && !(undefined.taint & TAINT_COMPUTED))) continue;
            payload.tainted |= 1u << lane;
            payload.taints[lane] = undefined.taint;
        }
    }
    Transfer transfer = transfer_for(op, warp, 0, addresses, count * size, ACCESS_WRITE);
    transfer_write_all(&transfer, &payload);
    return op + 1;
}

// A kernel's parameters are the same for every lane, and most often at a known place.
static bool lower_parameter_load(Builder *builder, const PtxOperand *address, const Term *terms, size_t count) {
    if (address->kind != PTX_OPERAND_ADDRESS || address->elements->kind != PTX_OPERAND_VARIABLE) return false;
    const PtxVariable *parameter = address->elements->variable;
    uint64_t offset = address->value + address->elements->value, size = ptx_type_bits(terms->type) / 8;
    // A widened load may reach into the padding after it.
    if (ptx_kernel_parameter(builder->function, parameter) < 0 || offset >= parameter->size) return false;
    for (size_t i = 0; i < count; i++) {
        Term word = size < 4 ? lower_temporary(builder, terms->type) : terms[i];
        lower_op(builder, IR_PARAMETER, builder->isa->handlers->parameter[size == 8],
                 parameter->offset + offset + i * size, &word, 1, 1);
        if (size >= 4) continue;
        Term field[] = {terms[i], word, lower_constant(builder, PTX_U32, 0),
                        lower_constant(builder, PTX_U32, size * 8)};
        lower_made_up(builder, PTX_OP_BFE, ptx_type_class(terms->type) == PTX_CLASS_SIGNED ? PTX_S32 : PTX_U32,
                      PTX_NONE, field, 4);
    }
    return true;
}

static void lower_access(Builder *builder, bool loads, Address address, int32_t traits, const Term *elements,
                         size_t count) {
    Term terms[MAX_ELEMENTS + 1];
    memcpy(terms + !loads, elements, count * sizeof *elements);
    terms[loads ? count : 0] = address.base;
    Handler *run =
        builder->isa->handlers->memory(loads, (PackedTraits){traits}.traits, ptx_type_bits(elements->type) / 8, count);
    lower_op(builder, loads ? IR_LOAD : IR_STORE, run, address.offset, terms, loads ? count : 0, count + 1)->traits =
        traits;
}

// The second operand is the size of the whole vector.
static const Op *run_vector_check(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    uint64_t addresses[WARP_SIZE];
    AccessKind kind = op->info->written->operation == PTX_OP_ST ? ACCESS_WRITE : ACCESS_READ;
    Transfer whole = transfer_for(op, warp, 0, addresses, lane32(op, registers, 1, 0), kind);
    transfer_check_alignment(warp, op, addresses, mask & ~whole.quiet, whole.access.size, kind);
    return op + 1;
}

static bool has_sink(const PtxOperand *vector) {
    for (size_t i = 0; vector->kind == PTX_OPERAND_VECTOR && i < vector->count; i++)
        if (vector->elements[i].kind == PTX_OPERAND_SINK) return true;
    return false;
}

// The memory of a sink is not touched, so each other element is an access of its own.
static void lower_around_sinks(Builder *builder, bool loads, Address address, PackedTraits packed,
                               const PtxOperand *vector, const Term *elements) {
    uint64_t size = ptx_type_bits(elements->type) / 8;
    Term base = lower_temporary(builder, address.base.type); // an element may be loaded into the address's register
    lower_move(builder, base, address.base);
    packed.traits.used_bytes = 0;
    Term checked[] = {base, lower_constant(builder, PTX_U32, vector->count * size)};
    lower_op(builder, IR_EFFECT, run_vector_check, address.offset, checked, 0, COUNT_OF(checked))->traits = packed.bits;
    for (size_t i = 0; i < vector->count; i++)
        if (vector->elements[i].kind != PTX_OPERAND_SINK)
            lower_access(builder, loads, (Address){base, address.offset + i * size}, packed.bits, &elements[i], 1);
}

void lower_memory(Builder *builder, const PtxInstruction *instruction) {
    if (ptx_has(instruction, PTX_MOD_BULK)) {
        lower_bulk_store(builder, instruction);
        return;
    }
    if (!lower_expect(builder, instruction, 2, 3) || lower_parameter_words(builder, instruction)) return;
    bool loads = instruction->operation != PTX_OP_ST;
    const PtxOperand *data = &instruction->operands[!loads];
    Term elements[MAX_ELEMENTS];
    size_t count = lower_elements(builder, data, instruction->types[0], loads, elements);
    size_t size = ptx_type_bits(elements->type) / 8;
    if (!size || count & (count - 1) || count * size > MAX_PAYLOAD_BYTES) ir_refuse(&builder->ir, "");
    if (builder->ir.refusal || (loads && lower_parameter_load(builder, &instruction->operands[1], elements, count)))
        return;

    Address address = lower_address(builder, &instruction->operands[loads], ptx_space(instruction));
    int32_t traits = lower_traits(instruction, ORDER_WEAK, SCOPE_SYSTEM, address.base.type);
    if (has_sink(data) && count == data->count)
        lower_around_sinks(builder, loads, address, (PackedTraits){traits}, data, elements);
    else
        lower_access(builder, loads, address, traits, elements, count);
}

bool lower_indexed(Builder *builder, IrInstruction *access, IrAffine form) {
    OpInfo *info = info_of(access);
    size_t count = access->count, address = access->outputs;
    IrValue *operands = ARENA_NEW(builder->arena, IrValue, count + 1);
    PtxType *types = ARENA_NEW(builder->arena, PtxType, count + 1);
    if (!operands || !types || count >= OP_OPERANDS) return false;
    memcpy(operands, access->operands, count * sizeof *operands);
    memcpy(types, info->types, count * sizeof *types);
    operands[count] = form.base;
    types[count] = PTX_U64;
    types[address] = PTX_U32;
    PackedTraits packed = {info->traits};
    packed.traits.mode = ADDRESS_INDEXED;
    packed.traits.shift = form.shift;
    packed.traits.index_is_signed = form.is_signed;
    if (access->opcode != IR_ATOMIC)
        info->run = builder->isa->handlers->memory(access->opcode == IR_LOAD, packed.traits,
                                                   ptx_type_bits(types[!address]) / 8, count - 1);
    info->traits = packed.bits;
    info->types = types;
    access->operands = operands;
    access->count++;
    return true;
}
