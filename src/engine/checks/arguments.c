#include "engine/checks/arguments.h"

#include "engine/traits.h"

#include <string.h>

static bool find_arguments(const IrActivation *chain, const Op *op, IrArguments *arguments) {
    const IrInstruction *access = op->info->ir;
    if (!ir_has(access, IR_ACCESSES) || traits_of(op).mode == ADDRESS_SHARED) return false;
    IrValue terms[] = {ir_input(access, 0), access->operands[access->count - 1]};
    return ir_find_arguments(chain, terms, 1 + (traits_of(op).mode == ADDRESS_INDEXED), arguments);
}

bool access_find_arguments(const Code *code, const Op *op, IrArguments *arguments) {
    return code->function->is_kernel && find_arguments(&(IrActivation){&code->ir}, op, arguments);
}

bool frame_find_arguments(const Frame *frame, const Op *op, IrArguments *arguments) {
    enum { DEEPEST = 16 };
    IrActivation chain[DEEPEST];
    for (size_t depth = 0; depth < DEEPEST; depth++, frame = frame->parent) {
        chain[depth] = (IrActivation){&frame->code->ir, frame->parent ? frame->call->info->ir : NULL};
        if (!frame->parent) return find_arguments(chain, op, arguments);
    }
    return false;
}

bool launch_has_huge_argument(const Launch *launch) {
    for (size_t at = 0; at + sizeof(uint64_t) <= launch->kernel->function->parameter_size; at += sizeof(uint64_t)) {
        const Allocation *allocation = allocation_holding(*(const uint64_t *)(launch->parameters + at));
        if (allocation && allocation->size > HUGE_BUFFER) return true;
    }
    return false;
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
