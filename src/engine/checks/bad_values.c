// A NaN or an infinity is followed for as long as it is one, and a wrapped index for as long as it is only added to
// and scaled. So 1 / inf, fmaxf(nan, 0) and a hash that is masked are ordinary values again.
#include "engine/checks/bad_values.h"

#include "check/arithmetic/nonfinite.h"
#include "engine/checks/taint.h"
#include "engine/rows.h"
#include "engine/state/warp.h"
#include "engine/traits.h"

#include <math.h>

LaneMask row_lanes_above(const void *row, const FloatLayout *layout, uint64_t magnitude) {
    uint64_t magnitudes = float_element_mask(layout) >> 1;
    LaneMask lanes = 0;
    if (layout->bits == 64) {
        FOR_EACH_LANE (lane) lanes |= (LaneMask)((((const uint64_t *)row)[lane] & magnitudes) > magnitude) << lane;
        return lanes;
    }
    typedef int32_t Words __attribute__((vector_size(16), may_alias));
    typedef uint32_t Bits __attribute__((vector_size(16)));
    Bits bits = {1, 2, 4, 8}, found = {0};
    for (const Words *part = row, *end = part + ROW_BYTES / sizeof *part; part < end; part++, bits <<= 4)
        found |= (Bits)((*part & (int32_t)magnitudes) > (int32_t)magnitude) & bits;
    return found[0] | found[1] | found[2] | found[3];
}

Taint bad_value_intern(Warp *warp, const Op *op, unsigned lane, Birth birth) {
    const Launch *launch = warp_launch(warp);
    if (!launch->checks_definedness) return 0;
    birth.site = warp_site(warp, op);
    if (!birth.operation) birth.operation = op->info->instruction->operation;
    birth.shape = launch->shape;
    birth.launch = launch->serial;
    birth.block = warp->block->index;
    birth.thread = warp_thread(warp, lane);
    return fault_intern(&birth);
}

Taint bad_value_loaded(Warp *warp, const Op *op, unsigned lane, LoadedNan nan, TypedWrite writer) {
    if (!writer.site) return 0;
    return bad_value_intern(warp, op, lane,
                            (Birth){FAULT_NAN, .type = nan.type, 1, {nan.bits}, NAN, writer.site, writer.type});
}

Undefined bad_value_chosen(Taint taint, uint64_t value) {
    enum { E4M3_NAN = 0x7f, E5M2_INFINITY = 0x7c };
    uint8_t magnitude = value & INT8_MAX;
    if (!taint_is_nonfinite(taint)) return (Undefined){UINT64_MAX, taint};
    return (Undefined){magnitude == E4M3_NAN || magnitude == E5M2_INFINITY ? UINT8_MAX : 0, taint};
}

// Routines take the greater of two floats by their bits. The operand may have been overwritten, so the result is
// judged.
static bool passes_on_bits(const Op *op, uint64_t value) {
    PtxOperation operation = op->info->instruction->operation;
    unsigned bits = ptx_type_bits(op->info->types[0]);
    return (operation == PTX_OP_MIN || operation == PTX_OP_MAX) && bits >= 32 &&
           finiteness_of(float_layout_of(bits == 32 ? PTX_F32 : PTX_F64), value);
}

static Undefined settle_nonfinite(Warp *warp, const Op *op, unsigned output, const PendingTaint *pending) {
    enum { FEWEST_BITS = 7 }; // with fewer it is only a sign, or a piece of a fraction
    Undefined undefined = pending->undefined;
    if (opcode_of(op) == IR_COMPARE && op->info->watch) return undefined;
    if (opcode_of(op) == IR_SELECT && taint_get(warp, op, 3, pending->lane).bits)
        return bad_value_chosen(undefined.taint, operand_read(op, warp->registers, 0, pending->lane));
    if (op->info->flow == FLOW_MOVE || op->info->flow == FLOW_LOGIC)
        return __builtin_popcountll(undefined.bits) < FEWEST_BITS ? (Undefined){0} : undefined;
    const FloatLayout *layout = float_layout_of(op->info->types[output]);
    uint64_t value = operand_read(op, warp->registers, output, pending->lane), kept = 0;
    if (!layout->count && passes_on_bits(op, value)) return undefined;
    for (unsigned part = 0; part < layout->count; part++) {
        Finiteness finiteness = finiteness_of(layout, float_element(layout, value, part));
        if (finiteness == IS_FINITE || !float_element(layout, undefined.bits, part)) continue;
        kept |= float_element_mask(layout) << part * layout->bits;
        if (finiteness == IS_NAN && fault_class(undefined.taint) == FAULT_INFINITY)
            undefined.taint = fault_turned_nan(undefined.taint, warp_site(warp, op));
    }
    return (Undefined){kept, undefined.taint};
}

// Two wrapped terms may cancel, since compilers rearrange sums.
static bool keeps_index_wrapped(const Warp *warp, const Op *op, unsigned lane) {
    unsigned wrapped = 0;
    for (unsigned i = op->info->outputs; i < op->info->count; i++) wrapped += !!taint_get(warp, op, i, lane).bits;
    switch (opcode_of(op)) {
    case IR_ADD:
    case IR_MAD: return wrapped < 2;
    case IR_MUL:
    case IR_SHL:
    case IR_MOVE:
    case IR_SELECT:
    case IR_CAST_ADDRESS: return true;
    case IR_RESIZE: return ptx_type_bits(op->info->types[0]) >= 32;
    default: return op->info->instruction->operation == PTX_OP_DIV || op->info->instruction->operation == PTX_OP_MOV;
    }
}

// Lanes that share a taint may have results of several sorts. Keeps those like the first, and queues the rest again.
static void split_by_finiteness(Warp *warp, const Op *op, unsigned output, size_t index) {
    Cluster *cluster = warp->block->cluster;
    PendingTaint rest = cluster->pending.items[index];
    const FloatLayout *layout = float_layout_of(op->info->types[output]);
    if (!rest.others || !layout->count) return;
    LaneMask same = 0;
    if (layout->count == 1) {
        const void *row = op_row(op, warp->registers, output);
        LaneMask bad = row_lanes_above(row, layout, layout->largest),
                 nans = row_lanes_above(row, layout, layout->infinity);
        same = rest.others & (nans >> rest.lane & 1 ? nans : bad >> rest.lane & 1 ? bad & ~nans : ~bad);
    }
    cluster->pending.items[index].others = same;
    if (rest.others != same) taint_set_lanes(warp, op, output, rest.others & ~same, rest.undefined);
}

void bad_values_settle(Warp *warp, const Op *op, size_t first) {
    Cluster *cluster = warp->block->cluster;
    enum { UNASKED, FOLLOWS, GIVES_UP } state = UNASKED;
    for (size_t index = first; index < cluster->pending.count; index++) {
        PendingTaint *pending = &cluster->pending.items[index];
        Taint taint = pending->undefined.taint;
        if (!taint_is_fault(taint)) continue;
        if (state == UNASKED) state = fault_spend(taint) ? FOLLOWS : GIVES_UP;
        unsigned output = 0;
        while (output + 1 < op->info->outputs && op->info->operands[output] != pending->place) output++;
        if (state == GIVES_UP || (fault_class(taint) == FAULT_INDEX && !keeps_index_wrapped(warp, op, pending->lane))) {
            pending->undefined.bits = 0;
        } else if (taint_is_nonfinite(taint)) {
            split_by_finiteness(warp, op, output, index);
            pending = &cluster->pending.items[index];
            pending->undefined = settle_nonfinite(warp, op, output, pending);
        }
    }
}

bool bad_value_use(Warp *warp, const Op *op, unsigned lane, Taint taint, UseKind kind) {
    if (kind == USE_BRANCH) fault_report(taint, &(Use){kind, warp_site(warp, op), .count = 1});
    if (kind != USE_ADDRESS || taint_is_nonfinite(taint) || !ir_has(op->info->ir, IR_ACCESSES)) return false;
    AddressMode mode = traits_of(op).mode;
    uint64_t address = lane_address(op, warp->registers, op_row(op, warp->registers, op->info->outputs), mode, lane);
    bool is_in_buffer = mode != ADDRESS_SHARED && allocation_holding(address);
    // A lane that is dropped may load from anywhere in bounds.
    if (is_in_buffer && fault_class(taint) == FAULT_QUOTIENT && opcode_of(op) == IR_LOAD)
        for (unsigned i = 0; i < op->info->outputs; i++) taint_set(warp, op, i, lane, (Undefined){UINT64_MAX, taint});
    else
        fault_report(taint, &(Use){kind, warp_site(warp, op), .count = 1});
    return is_in_buffer;
}

void bad_index_mend(Warp *warp, unsigned lane) {
    ARRAY_EACH (pending, &warp->block->cluster->pending) {
        Taint taint = pending->undefined.taint;
        if (pending->lane == lane && taint_is_fault(taint) && fault_class(taint) == FAULT_INDEX)
            pending->undefined.bits = 0;
    }
}
