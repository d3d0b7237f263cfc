// What a launch tells the launcher while it runs. No worker may be running.
#pragma once

#include "engine/state/state.h"

// `running_for` is the time that `launch->nanoseconds` does not hold yet.
LaunchFigures progress_figures(const Launch *launch, uint64_t running_for);

// Sends the findings that are due, and brings the launch's note and the progress line up to date.
void progress_tell(Launch *launch, LaunchState state, uint64_t running_for);
