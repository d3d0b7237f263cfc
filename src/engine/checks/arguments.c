#include "engine/checks/arguments.h"

#include "engine/traits.h"
#include "model/backing.h"

#include <string.h>

bool chain_find_arguments(const IrActivation *chain, const Op *op, IrArguments *arguments) {
    const IrInstruction *access = op->info->ir;
    if (!ir_has(access, IR_ACCESSES) || traits_of(op).mode == ADDRESS_SHARED) return false;
    IrValue terms[] = {ir_input(access, 0), access->operands[access->count - 1]};
    return ir_find_arguments(chain, terms, 1 + (traits_of(op).mode == ADDRESS_INDEXED), arguments);
}

bool frame_find_arguments(const Frame *frame, const Op *op, IrArguments *arguments) {
    enum { DEEPEST = 16 };
    IrActivation chain[DEEPEST];
    for (size_t depth = 0; depth < DEEPEST; depth++, frame = frame->parent) {
        chain[depth] = (IrActivation){&frame->code->ir, frame->parent ? frame->call->info->ir : NULL};
        if (!frame->parent) return chain_find_arguments(chain, op, arguments);
    }
    return false;
}

// A table or a struct of pointers is looked into as well, with a limit.
static bool leads_to_huge(const uint8_t *bytes, uint64_t size, unsigned depth) {
    enum { LONGEST_TABLE = 4096 };
    uint64_t pointer;
    for (size_t at = 0; at + sizeof pointer <= size; at += sizeof pointer) {
        memcpy(&pointer, bytes + at, sizeof pointer);
        const Allocation *allocation = allocation_holding(pointer);
        if (!allocation) continue;
        uint64_t offset = round_up(pointer - allocation->address, sizeof pointer);
        if (allocation->size > HUGE_BUFFER ||
            (depth && allocation->data && offset < allocation->size &&
             leads_to_huge(allocation->data + offset, min_u64(allocation->size - offset, LONGEST_TABLE), depth - 1)))
            return true;
    }
    return false;
}

bool request_reaches_huge(const LaunchRequest *request) {
    if (!allocation_any_huge()) return false;
    size_t cursor = 0;
    for (const Allocation *variable; (variable = map_next(&request->kernel->program->variables, &cursor));)
        if (leads_to_huge((const uint8_t *)&variable->address, sizeof variable->address, 1)) return true;
    return leads_to_huge(request->parameters, request->kernel->function->parameter_size, 1);
}

uint64_t launch_pointer_among(const Launch *launch, const IrArguments *arguments) {
    uint64_t pointer = 0, value;
    for (size_t i = 0; i < arguments->count; i++) {
        if (arguments->offsets[i] + sizeof value > launch->kernel->function->parameter_size) return 0;
        memcpy(&value, launch->parameters + arguments->offsets[i], sizeof value);
        if (!allocation_holding(value)) continue;
        if (pointer) return 0;
        pointer = value;
    }
    return pointer;
}
