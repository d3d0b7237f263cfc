// Finds where a function's threads learn of each other through memory.
#pragma once

#include "engine/lower/operands.h"

// Gives each volatile load its `polling`, and notes whether the kernel signals. The blocks have been ordered.
void find_signals(Builder *builder);
