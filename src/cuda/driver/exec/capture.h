// What streams do while they are captured, and what is forbidden meanwhile.
#pragma once

#include "cuda/driver/core/context.h"
#include "cuda/driver/exec/stream.h"

// What a capture does to its graph, which is in a room above.
typedef struct CaptureTarget {
    // Puts it behind the stream's frontier, and takes over the caller's reference.
    CUresult (*add_node)(const Stream *stream, Operation *operation, CUgraphNode *node);
    void (*discard)(CUgraph graph);
} CaptureTarget;

typedef struct Capture {
    uint64_t id;
    const CaptureTarget *target;
    CUgraph graph;
    bool owns_graph;
    CUstreamCaptureMode mode;
    const Thread *thread;
    HostStack begun_at;
    ARRAY(Stream *) streams;      // the first is the one that it began on
    ARRAY(CUgraphEdgeData) edges; // zeroes, for cuStreamGetCaptureInfo
    bool broken;
    struct Capture *next;
} Capture;

// With no graph, the caller then makes one, which the capture owns.
MUST_CHECK CUresult capture_begin(Stream *stream, const CaptureTarget *target, CUgraph graph, CUstreamCaptureMode mode);
void capture_end(Capture *capture, bool keep_graph);
MUST_CHECK CUresult capture_require_intact(const Capture *capture);
MUST_CHECK CUresult node_list_add(NodeList *list, const CUgraphNode *nodes, size_t count); // those that it lacks

// Where an event was recorded inside a capture. `id` is 0 for one that was not.
typedef struct CaptureMark {
    uint64_t id;
    NodeList nodes;
    bool is_programmatic;
} CaptureMark;

// Adds a node behind the capturing stream's frontier. It takes over the caller's reference.
MUST_CHECK CUresult capture_add(Stream *stream, Operation *operation);

MUST_CHECK CUresult capture_mark(Stream *stream, CaptureMark *mark);
// The stream waits for the mark, and so joins its capture.
MUST_CHECK CUresult capture_wait(Stream *stream, const CaptureMark *mark);
void capture_forget_stream(Stream *stream);

// Reports why the current call fails, breaks the capture with that id if it is still going, and gives `code` back.
CUresult capture_break(uint64_t id, CUresult code, const char *cause, const char *hint);
uint64_t capture_id(const Stream *stream);
bool capture_is_going(uint64_t id);
bool capture_blocks_legacy(const Context *context); // whether its default stream would wait for a captured one

// Under --strict, warns that work on the default stream is not part of the capture that this thread has begun.
void capture_warn_of_escape(void);
// Each breaks any capture that forbids the deed, and then gives the error.
MUST_CHECK CUresult capture_forbid_waiting(const Context *context);
MUST_CHECK CUresult capture_forbid_waiting_for(const Stream *stream);
MUST_CHECK CUresult capture_forbid_on(const Stream *stream, const char *hint); // for what no node can stand for
MUST_CHECK CUresult capture_forbid_legacy_use(const Context *context);

// For calls such as cudaMalloc: if a capture forbids them on this thread, breaks it, reports, and gives the error.
MUST_CHECK CUresult capture_forbid_unsafe_call(void);
