// Hints are written for CUDA C++. Those about a Triton kernel or a PyTorch tensor are put in their terms.
#pragma once

#include "finding/finding.h"

// Both are thread-safe.
void kernel_note_tritons(const char *kernel);
bool kernel_is_tritons(const char *kernel);

void python_advice_fit(Finding *finding);
