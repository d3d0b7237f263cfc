#pragma once

#include "cuda/libs/call.h"

// The `run` of a LibraryCall's operation.
CUresult library_call_run(Operation *operation, const Work *work);

uint64_t library_member_address(const LibraryOperand *operand, int64_t member);
void library_describe_shape(Text *text, const LibraryOperand *operand);

// For operands that are in bounds. Reports a result that overlaps something, and then gives false.
bool library_check_apart(const LibraryCall *call, const Work *work);
