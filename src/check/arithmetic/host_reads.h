// Bad values in managed and pinned memory, which the host reads with no call. One counts as fetched if it is there when
// the host has waited for the device, and the host then touches its page.
#pragma once

#include "model/allocation.h"

// A bad value has been stored in this allocation, of any kind. Thread-safe.
void host_reads_expect(Allocation *allocation);

// The host has seen work end: reports what it has read since the last time, and notes what it can read from now on.
void host_reads_update(void);

// Reports what the host has read, before the allocation is freed or the run ends.
void host_reads_end(const Allocation *allocation);
