#include "framework/test_runner.h"

#include "finding/channel.h"
#include "finding/launch_counts.h"

bool warpcheck_test_has_pending_launches(void) { return launches_are_pending(); }

bool warpcheck_test_take_errors(void (*take)(const char *text)) {
    Text reply = {0};
    bool is_served = channel_call(REQUEST_RECENT_ERRORS, &(Text){0}, &reply);
    if (reply.length) take(reply.bytes);
    text_free(&reply);
    return is_served;
}
