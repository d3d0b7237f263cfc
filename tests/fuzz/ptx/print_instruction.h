#pragma once

#include "ptx/print.h"

// "@!%p1 ld.global.f32 %f1, [%rd2+4];". An indirect call is shown without its prototype, and brx with its labels.
static inline void print_instruction(Text *text, const PtxBody *body, const PtxInstruction *instruction) {
    if (instruction->guard) {
        text_printf(text, "@");
        ptx_print_operand(text, body, instruction->guard);
        text_printf(text, " ");
    }
    text_printf(text, "%s", instruction->spelling);
    size_t first = instruction->operation == PTX_OP_CALL && !instruction->operands[0].count;
    for (size_t i = first; i < instruction->operand_count; i++) {
        text_printf(text, i > first ? ", " : " ");
        ptx_print_operand(text, body, &instruction->operands[i]);
    }
    text_printf(text, ";");
}
