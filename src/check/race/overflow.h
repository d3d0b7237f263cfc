// A block's way into the compact tables, for accesses that a journal or a table has no room for.
#pragma once

#include "check/race/state.h"

// Makes the compact table for such accesses live. Gives false when memory runs out.
bool overflow_open(RaceBlock *block, const Access *access);
// Records the access there. Gives false if that is full too.
MUST_CHECK bool overflow_note(RaceBlock *block, const Access *access, AccessClass class, AccessRecord stamp);
