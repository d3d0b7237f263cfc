// The symbol files in the folder that gdb, the session and the program share.
//
// A module's address follows from its text, so whoever describes it first does so for all, and for every later run.
#pragma once

#include "debugger/symbols/symbol_file.h"

// Takes a file with only its module set, and builds it. *is_new tells whether gdb has yet to load it.
MUST_CHECK bool folder_add_module(SymbolFile *file, bool *is_new);
MUST_CHECK bool folder_add_device(void); // the built-in variables, and the functions that stand for no thread

// Appends a line for the script: the kernel's start and end, how it was built, and its name.
void kernel_describe(const FunctionRange *kernel, Text *line);

// Writes a file there; `mode` is fopen's.
MUST_CHECK bool folder_write(const char *name, const char *mode, const void *bytes, size_t size);
