#include "base/clock.h"

#include <time.h>

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MILLISECONDS + now.tv_nsec;
}

uint64_t monotonic_nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }
uint64_t thread_processor_nanoseconds(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }
