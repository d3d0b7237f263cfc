// How many launches were checked. The counts are shared with the launcher, so they cost no message, and a process that
// dies leaves its unfinished launches on record. Every function here is thread-safe.
#pragma once

#include "base/base.h"
#include "finding/protocol.h"

void launches_count(RunCounter counter, int64_t change);

// A launch is pending from when the program makes it until all that it found has been sent.
void launches_add_pending(int change);
bool launches_are_pending(void); // in this process

// Moves all of this process's pending launches to another counter.
void launches_settle_pending(RunCounter counter);

// The process is about to end in good order: what is pending is abandoned, and no launch becomes pending any more.
void launches_close(void);

// For the virtual device, which counts nothing while it stands in for a real one.
void launch_count_queued(void);
void launch_count_retired(void);
void launch_count_run(bool had_all_checks);
