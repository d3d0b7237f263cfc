// The checks need PTX 4.1 for sm_30. An older unit is raised to that, and keeps its meaning.
#pragma once

#include "base/text.h"
#include "ptx/syntax.h"

// Why the checks cannot be put into this unit, or NULL.
const char *dialect_obstacle(const PtxModule *unit);

// These write the text before the unit's first declaration, and one of its instructions.
void dialect_write_header(Text *out, const PtxModule *unit);
void dialect_write_instruction(Text *out, const PtxModule *unit, const PtxInstruction *instruction);
