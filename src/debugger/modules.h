// The modules that gdb has been told of, as symbol files.
#pragma once

#include "debugger/symbols/symbol_file.h"
#include "engine/inspect.h"

// Describes the launch's modules, and notes that its kernel has run. Gives whether gdb has new files to load.
bool modules_update(const LaunchView *launch);
void modules_unload(const Program *program);

// These look among the modules of the current launch.
const SymbolFile *module_at(uint64_t address);            // its code or its symbols; NULL if there is none
const FunctionRange *function_range_at(uint64_t address); // likewise
const SymbolFile *module_of(const PtxFunction *function);
uint64_t address_of_place(CodePlace place); // IDLE_ADDRESS if its module has no symbol file
