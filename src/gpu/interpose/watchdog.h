// Names the kernel that a real GPU does not come back from. Thread-safe.
//
// A process may be killed at any moment, so once it has waited a little, the launcher is given a provisional finding.
// It enters the report only if the wait never ends. The user is told at once if the wait is far longer than any before.
#pragma once

#include "gpu/interpose/driver.h"

// Around each call that may wait for kernels. `has_ended` is false for a query that says "not ready".
void watchdog_begin_wait(void);
void watchdog_end_wait(bool has_ended);

// A sample of the launch with this serial has stalled, though other work may release it. Takes over the finding.
void watchdog_suspect(Finding *deadlock, uint64_t serial);
