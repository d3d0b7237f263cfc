// A process's side of --stop-on-error and --time-limit. The launcher asks first and kills a moment later, so that what
// running launches have found is not lost.
#pragma once

#include "base/base.h"

bool early_stop_is_asked(void);

// Tells the launcher that all has been sent, and waits to be killed. It returns only if the launcher is gone.
void early_stop_obey(void);
