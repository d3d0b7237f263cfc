// Which process came upon each finding, for a test runner that asks after each test what it caused.
#pragma once

#include "launcher/report/report.h"

#include <sys/types.h>

typedef struct RecentFinding {
    pid_t runner;
    const ReportFinding *kept; // in the report
    ReportFinding as_sent;     // with this process's own words and stacks
    const uint64_t *repeats;   // may be NULL
    uint64_t told;             // occurrences that the runner knows of
} RecentFinding;

typedef struct RecentErrors {
    ARRAY(pid_t) runners; // the processes that have asked
    ARRAY(RecentFinding) findings;
} RecentErrors;

// The finding goes to the nearest of the process and its ancestors that is a runner, if any. Each of these gives false
// when memory runs out.
MUST_CHECK bool recent_errors_note(RecentErrors *recent, pid_t process, RecentFinding finding);

// Appends the text of the errors that the runner has not been told of, or that have come up again.
MUST_CHECK bool recent_errors_tell(RecentErrors *recent, Report *report, pid_t runner, Text *out);
void recent_errors_free(RecentErrors *recent);
