#pragma once

#include "cuda/libs/call.h"

// The `run` of a LibraryCall's operation.
CUresult library_call_run(Operation *operation, const Work *work);
