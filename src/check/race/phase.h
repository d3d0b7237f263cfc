// Mistakes with the phases of mbarriers, as causes of races and as findings of their own.
#pragma once

#include "check/race/state.h"

// For a race in shared memory that is an error. If a phase explains it, this adds that to the details and the
// locations, and replaces the hint. `idle_wait` is that of either thread, or 0.
void phase_explain(Finding *finding, RaceLaunch *launch, Site idle_wait);

// The launch ends: sends the suspicion that no race has taken up.
void phase_report(RaceLaunch *launch);
