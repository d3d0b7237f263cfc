// The pointer among a launch's arguments that an access is made through.
#pragma once

#include "engine/state/state.h"
#include "ir/arguments.h"

// For a load, store or atomic of a kernel's own code.
bool access_find_arguments(const Code *code, const Op *op, IrArguments *arguments);
// The same for one in any function, as it has been called this time.
bool frame_find_arguments(const Frame *frame, const Op *op, IrArguments *arguments);

// A 32-bit index does not reach all of a larger buffer.
#define HUGE_BUFFER ((uint64_t)1 << 31)
bool launch_has_huge_argument(const Launch *launch);

// The only one of them that points into an allocation, or 0.
uint64_t launch_pointer_among(const Launch *launch, const IrArguments *arguments);
