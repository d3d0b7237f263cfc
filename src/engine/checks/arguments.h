// The pointer among a launch's arguments that an access is made through.
#pragma once

#include "engine/state/state.h"
#include "ir/arguments.h"

// For a load, store or atomic in any function, as it has been called this time.
bool frame_find_arguments(const Frame *frame, const Op *op, IrArguments *arguments);
// And for one in the first function of a chain of calls.
bool chain_find_arguments(const IrActivation *chain, const Op *op, IrArguments *arguments);

// Whether an argument or a variable points into a huge buffer, or to a table that does.
bool request_reaches_huge(const LaunchRequest *request);

// The only one of them that points into an allocation, or 0.
uint64_t launch_pointer_among(const Launch *launch, const IrArguments *arguments);
