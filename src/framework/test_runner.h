// What the plugin pytest_warpcheck calls.
#pragma once

#include "base/base.h"

#pragma GCC visibility push(default)

// Whether this process has launches that may yet have findings.
bool warpcheck_test_has_pending_launches(void);

// Hands `take` the text of the errors that this process and its descendants have come upon since the last call,
// repeats of earlier ones included. Gives false if there is no launcher.
bool warpcheck_test_take_errors(void (*take)(const char *text));

#pragma GCC visibility pop
