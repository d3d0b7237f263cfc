// Unrolled loops and stencils load from one address at many constant offsets. This brings such loads together, lowest
// offset first, so that one op can run them all and check their bounds once. Each keeps an op of its own, for when
// anything is out of the ordinary.
#include "engine/decode/decode.h"
#include "engine/decode/instruction_set.h"

#include <string.h>

enum { SHORTEST_BATCH = 2, LOOK_AHEAD = 128, WIDEST_SPREAD = 1 << 20 };

static size_t element_bytes(const IrInstruction *load) { return ptx_type_bits(info_of(load)->types[0]) / 8; }

static bool is_plain_load(const IrInstruction *instruction) {
    return instruction->opcode == IR_LOAD && traits_in(instruction).order == ORDER_WEAK &&
           !traits_in(instruction).used_bytes;
}

static bool writes(const IrInstruction *instruction, IrValue value) {
    for (size_t at = 0; at < instruction->outputs; at++)
        if (instruction->operands[at] == value) return true;
    return false;
}

static bool writes_any(const IrInstruction *instruction, const IrInstruction *other, size_t first) {
    for (size_t at = first; at < other->count; at++)
        if (writes(instruction, other->operands[at])) return true;
    return false;
}

static bool has_same_base(const IrInstruction *lead, const IrInstruction *load) {
    size_t outputs = lead->outputs;
    uint64_t distance = load->immediate - lead->immediate;
    return is_plain_load(load) && info_of(load)->traits == info_of(lead)->traits && load->outputs == outputs &&
           element_bytes(load) == element_bytes(lead) && load->count == lead->count &&
           distance + WIDEST_SPREAD < 2 * (uint64_t)WIDEST_SPREAD && distance % (outputs * element_bytes(lead)) == 0 &&
           !memcmp(load->operands + outputs, lead->operands + outputs, (lead->count - outputs) * sizeof(IrValue));
}

static bool can_rise(const IrInstruction *lead, const IrInstruction *load) {
    for (const IrInstruction *instruction = lead; instruction < load; instruction++)
        if (writes_any(load, instruction, 0)) return false;
    return true;
}

static void move_back(IrInstruction *to, IrInstruction *from) {
    IrInstruction moved = *from;
    memmove(to + 1, to, (from - to) * sizeof *to);
    *to = moved;
}

// Gives how many loads now stand together.
static size_t gather(IrInstruction *first, const IrInstruction *end) {
    size_t count = 1, most = LONGEST_BATCH / first->outputs;
    if (writes_any(first, first, first->outputs)) return count;
    for (IrInstruction *instruction = first + 1; instruction < end && instruction < first + LOOK_AHEAD && count < most;
         instruction++) {
        if ((!ir_has(instruction, IR_IS_REMOVABLE) && !is_plain_load(instruction)) ||
            writes_any(instruction, first, first->outputs))
            break;
        if (!has_same_base(first, instruction) || !can_rise(first, instruction)) continue;
        IrInstruction *place = first + count++;
        while (place > first && (int64_t)(instruction->immediate - place[-1].immediate) < 0) place--;
        move_back(place, instruction);
    }
    return count;
}

static Handler *handler_for(const IrInstruction *load) {
    return instruction_set()->handlers->batch(element_bytes(load), load->outputs);
}

void gather_batches(IrFunction *function) {
    ARRAY_EACH (block, &function->blocks) {
        IrInstruction *end = function->instructions.items + block->end;
        for (IrInstruction *load = function->instructions.items + block->first; load < end;) {
            size_t count = is_plain_load(load) && handler_for(load) ? gather(load, end) : 1;
            if (count >= SHORTEST_BATCH) info_of(load)->batch = count;
            load += count;
        }
    }
}

// Only the ops change, as with fused comparisons.
void fuse_batches(Code *code) {
    for (Op *op = code->ops; op < code->ops + code->op_count; op++)
        if (op->info->batch) op->run = handler_for(op->info->ir);
}
