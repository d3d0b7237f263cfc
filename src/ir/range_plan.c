#include "ir/range_plan.h"

#include "ir/definitions.h"

#include <string.h>

ArgumentPlace ir_argument_place(const IrRanges *ranges, const IrInstruction *instruction, size_t n) {
    if ((instruction->opcode != IR_LOAD && instruction->opcode != IR_PARAMETER) ||
        ptx_space(instruction->ptx) != PTX_SPACE_PARAM)
        return (ArgumentPlace){0};
    IrPointer base = ranges->provenance->values[ir_input(instruction, 0)];
    const IrRoot *root = ir_root_of(ranges->provenance, base);
    PtxType type = instruction->ptx->types[0];
    uint64_t size = ptx_type_bits(type) / 8, offset = instruction->immediate + n * size;
    if (!root || root->kind != IR_ROOT_VARIABLE || root->variable->space != PTX_SPACE_PARAM || !base.is_start ||
        size > sizeof(uint64_t) || offset > root->size || size > root->size - offset)
        return (ArgumentPlace){0};
    return (ArgumentPlace){root->variable->offset + offset, size};
}

uint32_t ir_argument_origin(const IrRanges *ranges, const IrInstruction *instruction, size_t n) {
    IrPointer loaded = ir_loaded_argument(ranges->provenance, instruction, n);
    return loaded.kind == IR_MAYBE_POINTER && map_get(&ranges->pointers, loaded.root) ? loaded.root + 1 : 0;
}

bool ir_is_logic(const IrInstruction *instruction) {
    IrOpcode opcode = instruction->opcode;
    return (opcode == IR_AND || opcode == IR_OR || opcode == IR_NOT || opcode == IR_MOVE) &&
           instruction->ptx->types[0] == PTX_PRED;
}

bool ir_is_offset_copy(const IrFunction *function, const IrInstruction *instruction, int64_t *distance) {
    *distance = 0;
    if (!instruction || !ir_range_follows(instruction)) return false;
    unsigned bits = ir_value_bits(function, ir_input(instruction, 0));
    for (size_t i = 0; i < instruction->ptx->type_count; i++)
        if (ptx_type_bits(instruction->ptx->types[i]) < bits) return false;
    if (instruction->opcode == IR_MOVE || instruction->opcode == IR_RESIZE) return true;
    if (instruction->opcode != IR_ADD || !ir_is_immediate(function, ir_input(instruction, 1))) return false;
    *distance = (int64_t)ir_value(function, ir_input(instruction, 1))->bits;
    return *distance == (int32_t)*distance;
}

static bool reads_launch(const IrRanges *self, const IrInstruction *instruction) {
    IrOpcode opcode = instruction->opcode;
    return opcode == IR_THREAD_ID || opcode == IR_BLOCK_ID || opcode == IR_LAUNCH_SIZE ||
           ir_argument_place(self, instruction, 0).size;
}

static bool is_followed(const IrInstruction *instruction) {
    return ir_range_follows(instruction) || ir_is_logic(instruction) || ir_is_integer_comparison(instruction);
}

static void find_what_matters(IrRanges *self) {
    const IrFunction *function = self->function;
    for (size_t i = 0; i < self->use_count; i++) self->values[self->uses[i].value].matters = true;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t i = function->instructions.count; i--;) {
            const IrInstruction *instruction = &function->instructions.items[i];
            if (!ir_has(instruction, IR_IS_CONDITIONAL) &&
                !(instruction->outputs && self->values[instruction->operands[0]].matters && is_followed(instruction)))
                continue;
            IR_EACH_INPUT (input, instruction) {
                has_grown |= !self->values[*input].matters;
                self->values[*input].matters = true;
            }
        }
    }
}

// The first instruction after `from`, which is in no loop, that may change the value.
static uint32_t next_change(const IrRanges *self, IrValue value, const IrInstruction *from) {
    for (uint32_t n = 0; !self->values[value].is_fixed && n < ir_value(self->function, value)->definition_count; n++) {
        const IrInstruction *definition = ir_nth_definition(self->function, value, n);
        if (definition >= from) return ir_index(self->function, definition);
    }
    return UINT32_MAX;
}

static uint32_t derived_until(const IrRanges *self, const IrInstruction *instruction) {
    if (reads_launch(self, instruction)) return UINT32_MAX;
    bool is_in_loop = ir_block_of(self->function, instruction)->loop_end;
    uint32_t until = is_followed(instruction) ? UINT32_MAX : 0;
    IR_EACH_INPUT (input, instruction)
        if (until && !self->values[*input].is_fixed)
            until = is_in_loop ? 0 : min_u64(until, next_change(self, *input, instruction));
    return until;
}

static void find_fixed_values(IrRanges *self) {
    const IrFunction *function = self->function;
    for (size_t i = 0; i < function->values.count; i++) self->values[i].is_fixed = ir_is_constant(function, i);
    ARRAY_EACH (instruction, &function->instructions) {
        IR_EACH_OUTPUT (output, instruction) {
            ValuePlan *plan = &self->values[*output];
            if (!plan->matters || ir_value(function, *output)->definition_count != 1) continue;
            plan->derived_until = derived_until(self, instruction);
            plan->is_fixed = plan->derived_until || !ir_block_of(function, instruction)->loop_end;
        }
    }
}

static bool leaves_free(const IrRanges *self, const IrInstruction *instruction) {
    enum { SMALL = 1 << 16 };
    if (reads_launch(self, instruction)) return false;
    if (instruction->opcode == IR_LOAD) return instruction->ptx->types[0] != PTX_U8;
    if (!ir_range_follows(instruction)) return true;
    if (instruction->opcode == IR_AND && ir_is_immediate(self->function, ir_input(instruction, 1)) &&
        ir_value(self->function, ir_input(instruction, 1))->bits < SMALL)
        return false;
    IR_EACH_INPUT (input, instruction)
        if (self->values[*input].is_free && ir_value(self->function, *input)->type != PTX_PRED) return true;
    return false;
}

static void find_free_values(IrRanges *self) {
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        ARRAY_EACH (instruction, &self->function->instructions) {
            IR_EACH_OUTPUT (output, instruction) {
                ValuePlan *plan = &self->values[*output];
                if (plan->matters && !plan->is_free && leaves_free(self, instruction)) has_grown = plan->is_free = true;
            }
        }
    }
}

static bool give_slot(IrRanges *self, IrValue value) {
    ValuePlan *plan = &self->values[value];
    unsigned bits = ir_value_bits(self->function, value);
    if (plan->slot != NO_SLOT || !plan->matters || ir_is_constant(self->function, value) || bits < 8) return true;
    plan->slot = self->slot_bits.count;
    return ARRAY_PUSH(&self->slot_bits, bits);
}

// A comparison narrows its inputs, and what they are copies of.
static bool give_slots_to_compared(IrRanges *self, IrValue value) {
    for (int64_t distance; give_slot(self, value);) {
        const IrInstruction *definition = ir_definition(self->function, value);
        if (!self->values[value].derived_until || !ir_is_offset_copy(self->function, definition, &distance))
            return true;
        value = ir_input(definition, 0);
    }
    return false;
}

// A state holds only what differs between the ways to a block.
static bool give_slots(IrRanges *self) {
    const IrFunction *function = self->function;
    bool has_room = true;
    for (int i = 0; i < INDEX_SLOTS; i++) has_room &= ARRAY_PUSH(&self->slot_bits, 32);
    ARRAY_EACH (instruction, &function->instructions) {
        bool narrows = ir_is_integer_comparison(instruction) && self->values[instruction->operands[0]].matters;
        IR_EACH_INPUT (input, instruction) {
            const IrInstruction *definition = ir_definition(function, *input);
            bool is_local = definition && definition->block == instruction->block && definition < instruction;
            if (narrows)
                has_room &= give_slots_to_compared(self, *input);
            else if (!is_local && !self->values[*input].is_fixed)
                has_room &= give_slot(self, *input);
        }
    }
    return has_room;
}

static bool find_arguments(IrRanges *self) {
    bool has_room = true;
    for (const IrUse *use = self->uses; use < self->uses + self->use_count; use++) {
        IrPointer pointer = self->provenance->values[use->value];
        if (use->is_address && ir_root_of(self->provenance, pointer))
            has_room &= map_put(&self->pointers, pointer.root, self);
    }
    ARRAY_EACH (instruction, &self->function->instructions) {
        for (size_t n = 0; n < instruction->outputs; n++) {
            ArgumentPlace place = ir_argument_place(self, instruction, n);
            if (place.size && self->values[instruction->operands[n]].matters &&
                !ir_argument_origin(self, instruction, n))
                has_room &= ARRAY_PUSH(&self->numbers, place);
        }
    }
    return has_room;
}

static void plan_blocks(IrRanges *self) {
    const IrFunction *function = self->function;
    for (uint32_t block = 0, use = 0; block < function->blocks.count; block++) {
        BlockPlan *plan = &self->blocks[block];
        while (use < self->use_count && self->uses[use].instruction->block < block) use++;
        plan->first_use = use;
        IR_EACH_PREDECESSOR (from, &function->blocks.items[block])
            if (*from >= block) plan->latch = max_u64(plan->latch, *from + 1);
        for (uint32_t inside = block; inside < plan->latch; inside++) self->blocks[inside].loop = block + 1;
    }
}

IrRanges *ir_ranges_new(IrProvenance *provenance, const IrUse *uses, size_t count) {
    const IrFunction *function = provenance->function;
    IrRanges *self = malloc(sizeof *self);
    if (!self) return NULL;
    *self = (IrRanges){provenance,
                       function,
                       uses,
                       count,
                       calloc(function->values.count, sizeof(ValuePlan)),
                       calloc(function->blocks.count, sizeof(BlockPlan))};
    if (self->values && self->blocks) {
        for (size_t i = 0; i < function->values.count; i++) self->values[i].slot = NO_SLOT;
        find_what_matters(self);
        find_fixed_values(self);
        find_free_values(self);
        plan_blocks(self);
        if (give_slots(self) && find_arguments(self)) return self;
    }
    ir_ranges_free(self);
    return NULL;
}

void ir_ranges_free(IrRanges *ranges) {
    if (!ranges) return;
    free(ranges->values);
    free(ranges->blocks);
    ARRAY_FREE(&ranges->slot_bits);
    ARRAY_FREE(&ranges->numbers);
    map_free(&ranges->pointers);
    free(ranges);
}

bool ir_ranges_follow_launch(const IrRanges *ranges, IrValue value) { return !ranges->values[value].is_free; }

uint64_t ir_ranges_key(const IrRanges *ranges, const IrLaunch *launch) {
    Dim3 grid = launch->grid, block = launch->block;
    uint64_t key = hash_mix(hash_mix((uint64_t)grid.x << 32 | grid.y, (uint64_t)grid.z << 32 | block.x),
                            (uint64_t)block.y << 32 | block.z);
    ARRAY_EACH (place, &ranges->numbers) {
        uint64_t number = 0;
        memcpy(&number, launch->arguments + place->offset, place->size);
        key = hash_mix(key, number);
    }
    return key;
}
