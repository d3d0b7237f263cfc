#pragma once

#include "engine/lower/operands.h"

Lowering lower_narrow_mma;

bool is_narrow_mma(const PtxInstruction *instruction);
