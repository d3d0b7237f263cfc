// Runs earlier launches again, to find the one that made a NaN. The caller holds `mirror_lock`.
#pragma once

#include "gpu/interpose/sample/nans.h"

// The kernels that compute floats into its allocation, or into one from which it may have come. There are none if
// anything else may have put a NaN there, but for the host's copies.
typedef struct NanMakers {
    const char *names[4];
    size_t count;
    HostStack stack; // of the first's latest launch
} NanMakers;

typedef struct NanTrace {
    Taint taint; // 0 if it was not made again
    NanMakers makers;
    const char *unfollowed; // the mangled name of the latest kernel that may have made it and cannot be run again
} NanTrace;

// Begins with the launch that has this serial, as in monitor/launches.h.
NanTrace nan_trace(NanPlace place, uint64_t serial);
