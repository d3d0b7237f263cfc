// tensormap.replace and tensormap.cp_fenceproxy. To the checks these are ordinary reads and writes of the map.
#include "engine/instructions/alu/form.h"
#include "engine/instructions/collective.h"
#include "engine/instructions/tensor/tensor.h"
#include "engine/memory/region.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

#include <string.h>

enum { PART = MAX_PAYLOAD_BYTES };

typedef struct MapField {
    PtxModifier name;
    uint8_t offset, size, count;
    bool is_count; // it is kept less one
} MapField;

#define FIELD(name, member, count, is_count) \
    { PTX_MOD_##name, offsetof(TensorMap, member), sizeof(((TensorMap *)0)->member) / (count), count, is_count }
static const MapField fields[] = {
    FIELD(GLOBAL_ADDRESS, address, 1, false),
    FIELD(RANK, last_dimension, 1, false),
    FIELD(BOX_DIM, box_last, MAX_TENSOR_RANK, true),
    FIELD(GLOBAL_DIM, last, MAX_TENSOR_RANK, true),
    FIELD(GLOBAL_STRIDE, strides, MAX_TENSOR_RANK, false),
    FIELD(ELEMENT_STRIDE, skips, MAX_TENSOR_RANK, true),
    FIELD(ELEMTYPE, type, 1, false),
    FIELD(INTERLEAVE_LAYOUT, interleave, 1, false),
    FIELD(SWIZZLE_MODE, swizzle, 1, false),
    FIELD(SWIZZLE_ATOMICITY, atom, 1, false),
    FIELD(FILL_MODE, fills_nan, 1, false),
};

static void write_field(Warp *warp, const Op *op, unsigned lane, uint64_t address, unsigned size, uint64_t value) {
    uint64_t addresses[WARP_SIZE];
    Payload payload;
    addresses[lane] = address;
    payload.tainted = 0;
    memcpy(payload.bytes + (size_t)lane * size, &value, size);
    transfer_store(warp, op, addresses, 1u << lane, size, &payload);
}

// The operands are the map, the value and its dimension; `detail` is the field's place in the table.
static const Op *run_replace(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    enum { FIRST_WITH_STRIDES_IN_BYTES = 85 }; // the assemblers of earlier PTX took units of 16
    const MapField *field = &fields[op->detail];
    taint_check_address(warp, op, 1, mask);
    FOR_EACH_BIT (lane, mask) {
        uint64_t map = lane64(op, registers, 0, lane), value = operand_read(op, registers, 1, lane) - field->is_count;
        if (field->name == PTX_MOD_GLOBAL_STRIDE &&
            warp->frame->code->function->module->version < FIRST_WITH_STRIDES_IN_BYTES)
            value *= UNIT_BYTES;
        // What does not fit must still break the field's limit.
        if (field->size < sizeof(uint32_t)) value = min_u64(value, low_bits(8 * field->size));
        write_field(warp, op, lane, map + field->offset + (uint64_t)lane32(op, registers, 2, lane) * field->size,
                    field->size, value);
        if (field->name != PTX_MOD_GLOBAL_ADDRESS) continue;
        write_field(warp, op, lane, map + offsetof(TensorMap, is_replaced), 1, true);
        tensor_map_note_origin(&(TensorMap){value, .is_replaced = true}, 0, warp_site(warp, op));
    }
    return op + 1;
}

// The warp makes one copy, which all its lanes then know of.
static const Op *run_copy_and_fence(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    RaceBlock *races = warp->block->races;
    unsigned lane = __builtin_ctz(mask);
    if (races) race_warp_sync(races, warp->index, mask);
    for (uint64_t at = 0; at < TENSOR_MAP_BYTES; at += PART) {
        uint64_t addresses[WARP_SIZE];
        Payload payload;
        addresses[lane] = lane64(op, registers, 1, lane) + at;
        transfer_load(warp, op, addresses, 1u << lane, PART, &payload);
        addresses[lane] = lane64(op, registers, 0, lane) + at;
        transfer_store(warp, op, addresses, 1u << lane, PART, &payload);
    }
    if (races) race_warp_sync(races, warp->index, mask);
    if (races)
        race_proxy_fence(races, warp->index, mask, FENCE_MAP_RELEASE, 0, ptx_has(op->info->written, PTX_MOD_CTA));
    // Triton then has a tensor copy overwrite the map that it has built, with no fence but this one.
    Region source;
    uint64_t address = lane64(op, registers, 1, lane);
    if (races && region_find(warp, address, false, &source) && source.owner == warp->block &&
        address - source.address < source.size)
        race_proxy_exempt(races, source.start + address - source.address,
                          min_u64(TENSOR_MAP_BYTES, source.address + source.size - address));
    return op + 1;
}

static void lower_replace(Builder *builder, const PtxInstruction *instruction) {
    const MapField *field = fields;
    while (field < fields + COUNT_OF(fields) && !ptx_has(instruction, field->name)) field++;
    if (field == fields + COUNT_OF(fields)) {
        ir_refuse(&builder->ir, "");
        return;
    }
    unsigned count = 2 + (field->count > 1);
    if (!lower_expect(builder, instruction, count, count)) return;
    const PtxOperand *operands = instruction->operands;
    uint64_t dimension = field->count > 1 ? operands[1].value : 0;
    if (dimension >= field->count) ir_refuse(&builder->ir, "with these operands");
    Term terms[] = {lower_generic_address(builder, operands, ptx_space(instruction)),
                    lower_input(builder, &operands[count - 1], field->size == sizeof(uint64_t) ? PTX_B64 : PTX_B32),
                    lower_constant(builder, PTX_U32, dimension)};
    lower_op(builder, IR_EFFECT, run_replace, field - fields, terms, 0, COUNT_OF(terms));
}

void lower_tensormap(Builder *builder, const PtxInstruction *instruction) {
    if (!ptx_has(instruction, PTX_MOD_CP_FENCEPROXY)) {
        lower_replace(builder, instruction);
    } else if (lower_expect(builder, instruction, 3, 3)) {
        lower_gathering(builder);
        Term terms[] = {lower_generic_address(builder, &instruction->operands[0], PTX_SPACE_GLOBAL),
                        lower_generic_address(builder, &instruction->operands[1], PTX_SPACE_SHARED)};
        lower_op(builder, IR_EFFECT, run_copy_and_fence, 0, terms, 0, COUNT_OF(terms));
    }
}
