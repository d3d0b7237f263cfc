#include "model/stream_names.h"

#include <stdio.h>

enum { NAMED_STREAMS = 4096 };

static unsigned counts[2];

bool stream_name_was_given(void) { return counts[0] || counts[1]; }

// Names outlive their streams, so there is a fixed stock of them, which goes round.
const char *stream_name_next(bool per_thread) {
    static char names[2][NAMED_STREAMS][32];
    unsigned number = counts[per_thread]++ % NAMED_STREAMS;
    char *name = names[per_thread][number];
    if (!name[0]) snprintf(name, sizeof names[0][0], per_thread ? "per-thread stream %u" : "stream %u", number + 1);
    return name;
}
