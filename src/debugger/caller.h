// The host's frames that a kernel's backtrace goes on into.
#pragma once

#include "host/x86_64/traced.h"

// Call it on the thread that runs the launch, before a stop, while the host's other threads still run.
void caller_find(void);

// The registers of the frame that launched the kernel, as CALLER_REGISTERS lists them. If that call has returned, or
// the process is not traced, they are those of the outermost function at NO_CALLER_ADDRESS.
const uint64_t *caller_registers(void);
