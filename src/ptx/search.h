#pragma once

#include "ptx/syntax.h"

// The first instruction that `is_wanted`, in the function or in one that it calls by name; else NULL.
const PtxInstruction *ptx_search(const PtxFunction *function,
                                 bool (*is_wanted)(const PtxInstruction *instruction, void *context), void *context);
