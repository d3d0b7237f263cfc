// The captures that are going on, the streams that belong to each, and the calls that break one.
#include "cuda/driver/exec/capture.h"

static Capture *captures;
static uint64_t last_id;

static Capture *find_capture(uint64_t id) {
    Capture *capture = captures;
    while (capture && capture->id != id) capture = capture->next;
    return capture;
}

bool capture_is_going(uint64_t id) { return find_capture(id); }
uint64_t capture_id(const Stream *stream) { return stream->capture ? stream->capture->id : 0; }

CUresult capture_break(uint64_t id, CUresult code, const char *cause, const char *hint) {
    Capture *capture = find_capture(id);
    if (!capture) return FAIL_STATE(code, "%s\nhint: %s", cause, hint);
    if (capture->broken) return call_fail_quietly(code);
    capture->broken = true;
    FAIL_STATE(code, "%s\nthis breaks the capture of %s: what follows in it fails too, and it gives no graph\nhint: %s",
               cause, capture->streams.items[0]->name, hint);
    call_also_at(ROLE_ORIGIN, capture->begun_at, "the capture began here");
    return code;
}

CUresult capture_forbid_unsafe_call(void) {
    const Thread *thread = this_thread();
    CUresult result = CUDA_SUCCESS;
    for (const Capture *capture = captures; capture; capture = capture->next) {
        bool is_own = capture->thread == thread;
        bool forbids = is_own ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
                                    thread->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED
                              : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                    thread->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (!forbids) continue;
        result = capture_break(capture->id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                               is_own ? "it is not allowed while a stream is being captured"
                                      : "it is not allowed while another thread captures a stream in the global mode",
                               is_own ? "make this call before the capture begins or after it ends; to allocate or "
                                        "free inside one, use cudaMallocAsync and cudaFreeAsync on its stream"
                                      : "begin that capture with cudaStreamCaptureModeThreadLocal");
    }
    return result;
}

static bool captures_in(const Capture *capture, const Context *context, bool blocking_only) {
    ARRAY_EACH (stream, &capture->streams) {
        if (stream_context(*stream) == context && (!blocking_only || stream_is_blocking(*stream))) return true;
    }
    return false;
}

bool capture_blocks_legacy(const Context *context) {
    for (const Capture *capture = captures; capture; capture = capture->next)
        if (captures_in(capture, context, true)) return true;
    return false;
}

static const char *const waiting_hint = "captured work does not run until its graph is launched; wait after that";

CUresult capture_forbid_waiting(const Context *context) {
    CUresult result = CUDA_SUCCESS;
    for (const Capture *capture = captures; capture; capture = capture->next)
        if (captures_in(capture, context, false))
            result = capture_break(capture->id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                   "it waits for the whole device while a stream is being captured", waiting_hint);
    return result;
}

CUresult capture_forbid_waiting_for(const Stream *stream) {
    if (!stream->capture) return CUDA_SUCCESS;
    return capture_break(stream->capture->id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                         "it waits for, or asks after, a stream that is being captured", waiting_hint);
}

CUresult capture_forbid_on(const Stream *stream, const char *hint) {
    if (!stream->capture) return CUDA_SUCCESS;
    return capture_break(stream->capture->id, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it cannot be captured", hint);
}

CUresult capture_forbid_legacy_use(const Context *context) {
    CUresult result = CUDA_SUCCESS;
    for (const Capture *capture = captures; capture; capture = capture->next)
        if (captures_in(capture, context, true))
            result = capture_break(capture->id, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                   "it uses the default stream, which would wait for one that is being captured",
                                   "name the capturing stream in the launch, or in the call's Async form");
    return result;
}

void capture_warn_of_escape(void) {
    for (const Capture *capture = captures; capture && settings()->strict; capture = capture->next) {
        if (capture->thread != this_thread() || captures_in(capture, context_current(), true)) continue;
        call_report(KIND_API_ERROR, SEVERITY_WARNING,
                    "runs at once on the default stream, and is left out of the graph that %s is capturing\nhint: name "
                    "the capturing stream in the launch or call",
                    capture->streams.items[0]->name);
        call_also_at(ROLE_ORIGIN, capture->begun_at, "the capture began here");
    }
}

CUresult capture_require_intact(const Capture *capture) {
    return capture->broken ? call_fail_quietly(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) : CUDA_SUCCESS;
}

static bool node_list_holds(const NodeList *list, CUgraphNode wanted) {
    ARRAY_EACH (node, list)
        if (*node == wanted) return true;
    return false;
}

CUresult node_list_add(NodeList *list, const CUgraphNode *nodes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!node_list_holds(list, nodes[i]) && !ARRAY_PUSH(list, nodes[i])) return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

CUresult capture_add(Stream *stream, Operation *operation) {
    CUgraphNode node = NULL;
    CUresult result = capture_require_intact(stream->capture);
    if (result) {
        operation_release(operation);
        return result;
    }
    result = stream->capture->target->add_node(stream, operation, &node);
    if (result) return result;
    stream->frontier.count = 0;
    stream->prerequisite = NULL;
    return node_list_add(&stream->frontier, &node, 1);
}

CUresult capture_mark(Stream *stream, CaptureMark *mark) {
    CUresult result = capture_require_intact(stream->capture);
    if (result) return result;
    mark->id = stream->capture->id;
    mark->nodes.count = 0;
    return node_list_add(&mark->nodes, stream->frontier.items, stream->frontier.count);
}

static CUresult add_stream(Capture *capture, Stream *stream) {
    if (!ARRAY_PUSH(&capture->streams, stream)) return CUDA_ERROR_OUT_OF_MEMORY;
    stream->capture = capture;
    return CUDA_SUCCESS;
}

CUresult capture_wait(Stream *stream, const CaptureMark *mark) {
    Capture *capture = find_capture(mark->id);
    if (!capture)
        return FAIL_VALUE("the event was last recorded in a capture that has ended\nhint: record it again first");
    if (stream->is_legacy)
        return capture_break(capture->id, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                             "the default stream cannot join a capture", "wait on a stream that you created");
    if (stream->capture && stream->capture != capture) {
        capture_break(stream->capture->id, CUDA_ERROR_STREAM_CAPTURE_MERGE, "the event belongs to another capture",
                      "begin one capture, and let other streams join it by waiting for its events");
        capture->broken = true;
        return CUDA_ERROR_STREAM_CAPTURE_MERGE;
    }
    if (mark->is_programmatic && mark->nodes.count && !node_list_holds(&stream->frontier, *mark->nodes.items))
        stream->prerequisite = *mark->nodes.items;
    else if (node_list_holds(&mark->nodes, stream->prerequisite))
        stream->prerequisite = NULL;
    return capture_require_intact(capture)
               ?: (stream->capture ? CUDA_SUCCESS : add_stream(capture, stream))
               ?: node_list_add(&stream->frontier, mark->nodes.items, mark->nodes.count);
}

static void remove_stream(Stream *stream) {
    stream->capture = NULL;
    stream->prerequisite = NULL;
    ARRAY_FREE(&stream->frontier);
}

CUresult capture_begin(Stream *stream, const CaptureTarget *target, CUgraph graph, CUstreamCaptureMode mode) {
    Capture *capture = calloc(1, sizeof *capture);
    if (!capture) return CUDA_ERROR_OUT_OF_MEMORY;
    *capture = (Capture){++last_id, target, graph, !graph, mode, this_thread(), call_stack(), .next = captures};
    captures = capture;
    CUresult result = add_stream(capture, stream);
    if (result) capture_end(capture, false);
    return result;
}

void capture_end(Capture *capture, bool keep_graph) {
    Capture **link = &captures;
    while (*link && *link != capture) link = &(*link)->next;
    if (*link) *link = capture->next;
    ARRAY_EACH (stream, &capture->streams) remove_stream(*stream);
    if (capture->graph && capture->owns_graph && !keep_graph) capture->target->discard(capture->graph);
    ARRAY_FREE(&capture->streams);
    ARRAY_FREE(&capture->edges);
    free(capture);
}

void capture_forget_stream(Stream *stream) {
    Capture *capture = stream->capture;
    if (!capture) return;
    if (capture->streams.items[0] == stream) {
        capture_end(capture, false);
        return;
    }
    for (size_t i = capture->streams.count; i--;)
        if (capture->streams.items[i] == stream)
            capture->streams.items[i] = capture->streams.items[--capture->streams.count];
    remove_stream(stream);
}
