// Who else can reach the bytes of an allocation, and how.
#pragma once

#include "model/allocation.h"

// For one that was made with `data` set: nothing writes those bytes but through us, so it is not exposed.
void allocation_keep_private(Allocation *allocation);

// A 32-bit index does not reach all of a larger buffer.
#define HUGE_BUFFER ((uint64_t)1 << 31)
bool allocation_any_huge(void); // among the live ones
