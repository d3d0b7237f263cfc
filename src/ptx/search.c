#include "ptx/search.h"

#include "base/map.h"
#include "ptx/ptx.h"

typedef struct InstructionSearch {
    bool (*is_wanted)(const PtxInstruction *instruction, void *context);
    void *context;
    Map seen;
} InstructionSearch;

static const PtxInstruction *search_in(InstructionSearch *search, const PtxFunction *function) {
    if (!function || map_get(&search->seen, (uintptr_t)function) ||
        !map_put(&search->seen, (uintptr_t)function, search))
        return NULL;
    const PtxBody *body = ptx_body(function, &(PtxError){0});
    for (size_t i = 0; body && i < body->instruction_count; i++) {
        const PtxInstruction *instruction = &body->instructions[i], *found;
        if (search->is_wanted(instruction, search->context)) return instruction;
        if (instruction->operation == PTX_OP_CALL && instruction->operands[1].kind == PTX_OPERAND_FUNCTION &&
            (found = search_in(search, instruction->operands[1].function->definition)))
            return found;
    }
    return NULL;
}

const PtxInstruction *ptx_search(const PtxFunction *function,
                                 bool (*is_wanted)(const PtxInstruction *instruction, void *context), void *context) {
    InstructionSearch search = {is_wanted, context};
    const PtxInstruction *found = search_in(&search, function);
    map_free(&search.seen);
    return found;
}
