// Symbol files for the kernels in a program or library, made before it runs. Without them, gdb would take a kernel's
// lines for those of its host stub, and refuse conditions on its variables.
#pragma once

#include "base/text.h"

// Appends a line for each kernel, as kernel_describe writes it.
void preview_kernels(const char *path, Text *kernels);
