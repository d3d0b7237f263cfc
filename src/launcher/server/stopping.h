// Ends a run early, for --stop-on-error and --time-limit. The processes are asked to send what they have found, and are
// killed once they have, or a second later.
#pragma once

#include "launcher/process/descendants.h"
#include "launcher/report/report.h"

// A zeroed one has not been asked for.
typedef struct Stopping {
    StopCause cause;
    bool awaits_answer; // of the process that found the error
    bool has_killed;
    int64_t kill_at;     // in milliseconds; 0 until it has been stepped
    Processes outsiders; // children that the launcher had before the program, such as the tee of 2> >(tee log)
} Stopping;

void stopping_ask(Stopping *stop, uint64_t *counters, StopCause cause);

// Kills the run's processes if it is time to. Call it until they are gone, since one may just have forked.
void stopping_step(Stopping *stop, const uint64_t *counters, int64_t now_in_milliseconds);
