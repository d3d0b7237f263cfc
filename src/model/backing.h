// Who else can reach the bytes of an allocation.
#pragma once

#include "model/allocation.h"

// For one that was made with `data` set: nothing writes those bytes but through us, so it is not exposed.
void allocation_keep_private(Allocation *allocation);
