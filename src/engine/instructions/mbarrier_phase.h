// The rules of an mbarrier's phases: whoever arrives in one, sends it bytes or waits for it by its parity must know
// that the one before has ended. They go by happens-before, so they hold whatever the timing was.
#pragma once

#include "engine/instructions/mbarrier.h"

// Before the arrivals or the bytes are counted.
void phase_check_arrival(Mbarrier barrier);
void phase_check_bytes(Mbarrier barrier);
// The phase is told to expect bytes, or gets some.
void phase_note_bytes(Mbarrier barrier);
// Before the lanes learn anything from a wait. `has_passed` is its result.
void phase_check_wait(Mbarrier barrier, LaneMask lanes, bool has_passed);
