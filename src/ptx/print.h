// From the IR back to PTX. Names are those of the text, so the result holds in the scope that it came from.
#pragma once

#include "ptx/syntax.h"

void ptx_print_operand(Text *text, const PtxBody *body, const PtxOperand *operand);
