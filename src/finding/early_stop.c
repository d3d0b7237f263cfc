#include "finding/early_stop.h"

#include "finding/channel.h"

#include <stdio.h>
#include <unistd.h>

bool early_stop_is_asked(void) { return __atomic_load_n(channel_run_counter(RUN_IS_STOPPING), __ATOMIC_ACQUIRE); }

void early_stop_obey(void) {
    enum { MICROSECONDS_BETWEEN_CALLS = 20000 };
    // What the program has printed tells how far it came.
    (void)fflush(stdout);
    while (channel_call(REQUEST_STOPPED, &(Text){0}, NULL)) usleep(MICROSECONDS_BETWEEN_CALLS);
}
