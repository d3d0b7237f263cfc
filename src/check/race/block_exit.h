// The tables keep only two reads of an element, and many warps use an mbarrier. So for the check of a block's exit, the
// latest access by each warp of its peers is kept apart.
#pragma once

#include "check/race/state.h"

void visits_note(RaceBlock *visitor, const Access *access);
void visits_clear(SharedShadow *shadow);
