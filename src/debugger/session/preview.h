// Symbol files for the kernels in a program or library, made before it runs. Without them, gdb would take a kernel's
// lines for those of its host stub, and refuse conditions on its variables.
#pragma once

#include "base/text.h"

// Appends a line for each kernel, as kernel_describe writes it. With no `kernels`, it only notes the variables.
void preview_kernels(const char *path, Text *kernels);
// Reads what a variable starts with, by its name in the PTX. Gives how many bytes are known.
size_t preview_read(const char *name, uint64_t offset, void *bytes, size_t size);
