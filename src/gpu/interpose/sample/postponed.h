// A launch that waits for a flag which nothing can set, since the program has no other stream. It may yet make one, so
// the launch is kept from the card until the next call tells: a new stream lets it go, and other work or a wait makes
// it a deadlock, unless another thread soon makes a stream. Thread-safe.
#pragma once

#include "gpu/interpose/sample/sample.h"

// Takes over the finding, unless it gives false.
bool postpone(const HeldLaunch *launch, Finding *deadlock);
// With NULL, its module or the process is about to end.
void postponed_decide(const ApiEntry *next_call);
