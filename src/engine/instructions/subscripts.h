// With -G, an access is held to the member or row that its subscripts index.
#pragma once

#include "engine/lower/operands.h"

// Appends the tests that go before an instruction, if it is such an access.
void lower_subscript_tests(Builder *builder, const PtxInstruction *instruction);
