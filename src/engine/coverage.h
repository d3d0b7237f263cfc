// For --coverage: tells the launcher of code that may never run. Without that option, these do nothing.
#pragma once

#include "ptx/syntax.h"

void coverage_add_module(const PtxModule *module);

// For a program's fatbin, which is loaded only if it is used. Only what was built with lines is read.
void coverage_add_image(const void *wrapper);

// For a source or a header that NVRTC was given as a string, and the PTX that came of it. Only with that option.
void coverage_add_source(const char *ptx, const char *name, const char *text);
