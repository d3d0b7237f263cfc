#include "engine/decode/joins.h"

#include "engine/decode/decode.h"
#include "finding/measures.h"
#include "ir/alignment.h"

enum { WIDEST_JOIN = 16, LOOK_AHEAD = 512 };

static uint8_t bytes_of(const IrInstruction *access) {
    const OpInfo *info = info_of(access);
    size_t inputs = access->count - 1 - (traits_in(access).mode == ADDRESS_INDEXED);
    size_t elements = access->outputs ?: inputs;
    return min_u64(elements * ptx_type_bits(info->types[!access->outputs]) / 8, SECTOR_BYTES);
}

static bool is_in_shared(const IrInstruction *access) {
    return ir_has(access, IR_ACCESSES) && traits_in(access).mode == ADDRESS_SHARED;
}

static bool may_join(const IrInstruction *access) {
    return is_in_shared(access) && access->opcode != IR_ATOMIC && traits_in(access).order == ORDER_WEAK;
}

// Whether an access cannot be moved past this instruction.
static bool is_in_the_way(const IrInstruction *lead, const IrInstruction *other) {
    IR_EACH_OUTPUT (output, other)
        if (*output == ir_input(lead, 0)) return true;
    PtxFamily family = ptx_operation_family(other->written->operation);
    if (family == PTX_FAMILY_BARRIER || family == PTX_FAMILY_ASYNC || other->opcode == IR_CALL) return true;
    if (!is_in_shared(other)) return false;
    bool both_load = lead->opcode == IR_LOAD && other->opcode == IR_LOAD;
    return !may_join(other) || (!both_load && ir_input(other, 0) != ir_input(lead, 0));
}

// Joins the accesses within the aligned `width` bytes around the lead's. A load may leave a quarter of them unused.
static bool join(const IrFunction *function, JoinedAccess *joined, const IrInstruction *lead, IrLowBits base,
                 unsigned width) {
    const IrInstruction *all = function->instructions.items, *members[WIDEST_JOIN];
    const IrInstruction *end = all + min_u64(ir_block_of(function, lead)->end, lead - all + LOOK_AHEAD);
    unsigned bytes = joined[lead - all].bytes, before = (base.value + lead->immediate) % width, count = 0, covered = 0;
    if (bytes >= width || width > 1u << base.known || width > 4 * bytes || before % bytes) return false;
    for (const IrInstruction *each = lead; each < end; each++) {
        uint64_t place = each->immediate - lead->immediate + before;
        if (each->opcode == lead->opcode && may_join(each) && ir_input(each, 0) == ir_input(lead, 0) &&
            joined[each - all].bytes == bytes && place < width && !(covered >> place & 1)) {
            covered |= 1u << place;
            members[count++] = each;
        }
        if (is_in_the_way(lead, each)) break;
    }
    if (count * bytes < (lead->opcode == IR_LOAD ? width * 3 / 4 : width) || count < 2) return false;
    while (count--) joined[members[count] - all].bytes = 0;
    joined[lead - all] = (JoinedAccess){width, before};
    return true;
}

const JoinedAccess *find_joined_accesses(Builder *builder) {
    const IrFunction *function = &builder->code->ir;
    JoinedAccess *joined = ARENA_NEW(&builder->scratch, JoinedAccess, function->instructions.count);
    IrLowBits *low_bits = joined ? ir_find_low_bits(function) : NULL;
    if (!low_bits) return NULL;
    ARRAY_EACH (access, &function->instructions)
        if (ir_has(access, IR_ACCESSES)) joined[ir_index(function, access)].bytes = bytes_of(access);
    ARRAY_EACH (access, &function->instructions) {
        if (builder->function->module->has_debug_info || !may_join(access) || !joined[ir_index(function, access)].bytes)
            continue;
        for (unsigned width = WIDEST_JOIN; width > 1; width /= 2)
            if (join(function, joined, access, low_bits[ir_input(access, 0)], width)) break;
    }
    free(low_bits);
    return joined;
}
