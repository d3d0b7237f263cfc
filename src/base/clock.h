// Clocks. Times are in nanoseconds, unless a name says otherwise.
#pragma once

#include <stdint.h>

#define MILLISECONDS ((uint64_t)1000000)

uint64_t monotonic_nanoseconds(void);
uint64_t thread_processor_nanoseconds(void);

static inline int64_t monotonic_milliseconds(void) { return (int64_t)(monotonic_nanoseconds() / MILLISECONDS); }
