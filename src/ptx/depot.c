#include "ptx/depot.h"

#include "base/scan.h"

#include <string.h>

const PtxVariable *ptx_depot(const PtxBody *body) {
    static const char prefix[] = "__local_depot";
    for (size_t i = 0; i < body->variable_count; i++)
        if (starts_with(body->variables[i]->name, prefix)) return body->variables[i];
    return NULL;
}

bool ptx_is_depot_root(const PtxBody *body, const PtxInstruction *instruction) {
    const PtxOperand *operands = instruction->operands;
    if (instruction->operation != PTX_OP_ADD || instruction->operand_count != 3 ||
        operands[1].kind != PTX_OPERAND_REGISTER || operands[2].kind != PTX_OPERAND_INTEGER)
        return false;
    // Only the compiler's own two registers are trusted to stand for the whole frame.
    const char *name = body->registers[operands[1].index].name;
    return strcmp(name, "%SP") == 0 || strcmp(name, "%SPL") == 0;
}

static int by_offset(const void *first, const void *second) {
    const PtxFrameVariable *a = first, *b = second;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset) : !a->name - !b->name;
}

bool ptx_depot_pieces(const PtxFunction *function, const PtxBody *body, PtxDepotPieces *pieces) {
    const PtxVariable *depot = ptx_depot(body);
    if (!depot) return true;
    const PtxFrameVariable *known;
    bool has_room = ARRAY_PUSH(pieces, (PtxFrameVariable){0});
    for (size_t i = ptx_frame_variables(function, &known); has_room && i--;)
        has_room = ARRAY_PUSH(pieces, known[i]) &&
                   ARRAY_PUSH(pieces, (PtxFrameVariable){.offset = known[i].offset + known[i].size});
    for (size_t i = 0; has_room && i < body->instruction_count; i++)
        if (ptx_is_depot_root(body, &body->instructions[i]))
            has_room = ARRAY_PUSH(pieces, (PtxFrameVariable){.offset = body->instructions[i].operands[2].value});
    if (!has_room) return false;
    ARRAY_SORT(pieces, by_offset);

    size_t kept = 1;
    for (size_t i = 1; i < pieces->count && pieces->items[i].offset < depot->size; i++) {
        PtxFrameVariable cut = pieces->items[i], *last = &pieces->items[kept - 1];
        if (cut.offset < last->offset + max_u64(last->size, 1)) continue;
        last->size = cut.offset - last->offset;
        pieces->items[kept++] = cut;
    }
    pieces->items[kept - 1].size = depot->size - pieces->items[kept - 1].offset;
    pieces->count = kept;
    return true;
}
