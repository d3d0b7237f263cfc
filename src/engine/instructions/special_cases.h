// Gives a taint to each NaN or infinity that a routine of the maths library returns as a constant.
#pragma once

#include "engine/lower/operands.h"

void special_cases_prepare(Builder *builder);
// After an instruction has been lowered: adds an op that judges a routine's result by its arguments.
void special_cases_lower(Builder *builder, const PtxInstruction *instruction);
