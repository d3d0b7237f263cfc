// Inputs that a library's routine may use as its workspace. Afterwards they count as never written.
#pragma once

#include "check/access.h"
#include "model/work.h"

// The box is of whole words.
void spoil_input(const Work *work, Allocation *allocation, uint64_t origin, const Box *box);

// If the never-written byte at this offset was spoiled so, has the finding say that. It becomes a warning, since a card
// may have left the input alone.
void spoiled_explain(Finding *finding, const Allocation *allocation, uint64_t offset);
