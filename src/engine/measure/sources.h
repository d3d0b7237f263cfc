// For --coverage: gives a file to code that was compiled from a string, so that reports can show it, and so that two
// strings of one name do not count as one. The launcher writes the file, at a REQUEST_MEASURES that names no function.
#pragma once

#include "ptx/syntax.h"

uint64_t sources_key(const PtxModule *module);

// The path that coverage counts one of that module's files under. NULL stays NULL.
const char *sources_path(uint64_t key, const char *path);
