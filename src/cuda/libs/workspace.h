// Host memory for a call's packed copies. New pages cost more than packing does, so the last block is used again.
#pragma once

#include "base/base.h"

// Its bytes are not set. Gives NULL when memory runs out. Any thread may call these.
MUST_CHECK void *workspace_take(size_t size);
void workspace_give_back(void *bytes);
