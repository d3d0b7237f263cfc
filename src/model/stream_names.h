// What findings call streams, on both devices.
#pragma once

#include "base/base.h"

#define DEFAULT_STREAM_NAME "the default stream"

// For a new stream. The name lasts as long as the process. One thread at a time.
const char *stream_name_next(bool per_thread);
bool stream_name_was_given(void); // the program has had a stream besides the default one
