// Writes an instruction with checks of its own, which ask the helper before they give up.
#pragma once

#include "gpu/instrument/emit.h"

// A bad access is dropped, or if it is essential, ends the kernel.
void emit_checked_access(CheckEmitter *emitter, size_t index);
