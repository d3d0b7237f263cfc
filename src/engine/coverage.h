// For --coverage: tells the launcher of code that may never run. Without that option, these do nothing.
#pragma once

#include "ptx/syntax.h"

void coverage_add_module(const PtxModule *module);

// For a program's fatbin, which is loaded only if it is used. Only what was built with lines is read.
void coverage_add_image(const void *wrapper);
