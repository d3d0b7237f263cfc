// What serves a call that is in no table, since it is newer than every toolkit that we know.
#pragma once

// Reports it as unsupported, and gives the error code for that.
__attribute__((visibility("default"))) int warpcheck_unknown_call(const char *name);

// Likewise for a call that begins a profile with CUPTI.
__attribute__((visibility("default"))) void warpcheck_refuse_profiler(void);
