// Finds the functions that only compute, so that their arguments matter no more than their results do.
#include "virtual/code.h"

enum { DEEPEST_CALL = 16 }; // a longer chain counts as having effects, and so does recursion

static bool only_computes(Kernel *kernel, const PtxFunction *function, unsigned depth);

static bool has_effects(Kernel *kernel, const PtxInstruction *instruction, unsigned depth) {
    switch (instruction->operation) {
    case PTX_OP_BRA:
    case PTX_OP_RET:
    case PTX_OP_CVTA:
    case PTX_OP_LD: return false;
    case PTX_OP_ST: return ptx_space(instruction) != PTX_SPACE_PARAM;
    case PTX_OP_CALL:
        return instruction->operands[1].kind != PTX_OPERAND_FUNCTION ||
               !only_computes(kernel, instruction->operands[1].function->definition, depth + 1);
    default: break;
    }
    PtxFamily family = ptx_operation_family(instruction->operation);
    return family != PTX_FAMILY_ARITHMETIC && family != PTX_FAMILY_BITS && family != PTX_FAMILY_COMPARE &&
           family != PTX_FAMILY_CONVERT;
}

static bool only_computes(Kernel *kernel, const PtxFunction *function, unsigned depth) {
    if (!function || !function->has_body || depth > DEEPEST_CALL) return false;
    bool *answer = map_get(&kernel->only_computes, (uintptr_t)function);
    if (answer) return *answer;
    answer = ARENA_NEW(&kernel->arena, bool, 1);
    const PtxBody *body = ptx_body(function, &(PtxError){0});
    if (!answer || !body || !map_put(&kernel->only_computes, (uintptr_t)function, answer)) return false;
    for (size_t i = 0; i < body->instruction_count; i++)
        if (has_effects(kernel, &body->instructions[i], depth)) return false;
    return *answer = true;
}

bool kernel_callee_only_computes(Kernel *kernel, const PtxFunction *function) {
    return only_computes(kernel, function, 0);
}
