// Gives each load and store what its AccessCache needs.
#pragma once

#include "engine/code.h"

// Gives false when memory runs out.
MUST_CHECK bool number_accesses(Kernel *kernel, Code *code);
