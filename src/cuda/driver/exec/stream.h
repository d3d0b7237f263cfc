// Streams, as events, captures and graphs see them.
#pragma once

#include "cuda/driver/exec/schedule.h"

typedef ARRAY(CUgraphNode) NodeList;

// What was set for a stream or a kernel node, by its CUlaunchAttributeID.
typedef struct LaunchAttributes {
    CUlaunchAttributeValue values[LAUNCH_ATTRIBUTE_COUNT];
} LaunchAttributes;

struct Stream {
    DriverObject object;
    const char *name;
    uint64_t id;
    unsigned flags;
    bool is_legacy;
    Point end;
    LaunchAttributes attributes;
    struct Capture *capture;  // NULL unless it is capturing
    NodeList frontier;        // what the next captured node will depend on
    CUgraphNode prerequisite; // one of those that came by a programmatic event, or NULL
};

typedef struct ContextStreams {
    Stream legacy;
    Point floor;      // before all further work of the context
    Point blocking;   // after all work of the streams that the legacy one waits for, destroyed ones too
    Point everything; // after all work of the context
} ContextStreams;

MUST_CHECK CUresult streams_open(Context *context);
void streams_close(Context *context);
void stream_destroy_if_open(CUstream handle);
bool stream_was_destroyed(CUstream handle);
bool streams_any_created(void); // ever, besides the legacy ones; it takes no lock

static inline bool stream_is_blocking(const Stream *stream) { return !(stream->flags & CU_STREAM_NON_BLOCKING); }

// Work is added to a stream that is not capturing in three steps: this one applies the rules of the legacy stream to
// stream->end; the caller moves that on; the last tells the context, and runs what it can. The last waits.
MUST_CHECK CUresult stream_begin_work(Stream *stream);
void stream_end_work(Stream *stream);

// Takes the null, legacy and per-thread handles too. Which stream null means depends on the symbol that was called.
MUST_CHECK CUresult stream_find(CUstream handle, Stream **stream);
Context *stream_context(const Stream *stream);
bool stream_is_capturing(const Stream *stream);

// Queues the operation, or adds it to the graph that the stream is capturing. It takes over the caller's reference,
// even when it fails; a NULL operation gives CUDA_ERROR_OUT_OF_MEMORY. If nothing holds the operation up, it has run
// when this returns, but counts as pending until the host has waited for it. Waits.
MUST_CHECK CUresult stream_submit(Stream *stream, Operation *operation);
// For a blocking copy: submits, waits for the stream, and gives the sticky error. It is refused during a capture.
MUST_CHECK CUresult stream_submit_and_wait(Stream *stream, Operation *operation);

// context.c

MUST_CHECK CUresult context_activate(Context *context); // unless it is active
void context_deactivate(Context *context);              // it is active, and holds no more work, objects or memory
// A device's primary context, made active if it is not.
MUST_CHECK CUresult context_primary(CUdevice device, Context **context);
// Waits for all work of the context, and gives its sticky error. It is refused during a capture.
MUST_CHECK CUresult context_wait(Context *context);
// As context_wait, for a call that waits only as a side effect, and so is allowed in a relaxed capture.
MUST_CHECK CUresult context_wait_in_passing(Context *context);

// Waits for all the context's work, whatever captures and faults there are.
void context_settle(Context *context);
