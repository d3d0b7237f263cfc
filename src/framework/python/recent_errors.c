// The pytest plugin's way to the launcher. It is a library of its own, since to load any other counts as using CUDA.
#include "finding/channel.h"

// Hands `take` the text of the errors that this process and its descendants have come upon since the last call,
// repeats of earlier ones included.
__attribute__((visibility("default"))) void warpcheck_take_recent_errors(void (*take)(const char *text)) {
    Text reply = {0};
    if (channel_call(REQUEST_RECENT_ERRORS, &(Text){0}, &reply) && reply.length) take(reply.bytes);
    text_free(&reply);
}
