// Beginning and ending the capture of streams into a graph, and asking about it.
#include "cuda/driver/graph/graph.h"

#include <string.h>

static bool legacy_was_refused; // so the end of that capture needs no finding of its own

// The first edge is from the stream's own last node.
static void mark_programmatic_edges(const Stream *stream, GraphNode *node) {
    ARRAY_EACH (edge, &node->dependencies) {
        bool is_early = edge->from->object.handle == stream->prerequisite ||
                        (node->operation->starts_early && edge == node->dependencies.items);
        if (is_early && node_kind(node) == CU_GRAPH_NODE_TYPE_KERNEL && node_kind(edge->from) == node_kind(node))
            edge->data = (CUgraphEdgeData){.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                           .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    }
}

static CUresult add_node(const Stream *stream, Operation *operation, CUgraphNode *node) {
    Placement place = {stream->capture->graph, stream->frontier.items, NULL, stream->frontier.count};
    CUresult result = graph_add_node(&place, operation, NULL, 0, node);
    if (!result) mark_programmatic_edges(stream, object_peek(&node_type, *node));
    return result;
}

static void discard(CUgraph graph) { graph_destroy(object_peek(&graph_type, graph)); }

static const CaptureTarget graph_target = {add_node, discard};

static CUresult check_mode(CUstreamCaptureMode mode) {
    return (unsigned)mode <= CU_STREAM_CAPTURE_MODE_RELAXED ? CUDA_SUCCESS : FAIL_VALUE("%d is no capture mode", mode);
}

static CUresult begin_capture(CUstream handle, const Placement *place, CUstreamCaptureMode mode) {
    Stream *stream;
    CUresult result = stream_find(handle, &stream) ?: check_mode(mode);
    if (result) return result;
    legacy_was_refused |= stream->is_legacy;
    if (stream->is_legacy)
        return FAIL_STATE(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                          "the default stream cannot be captured\n"
                          "hint: create a stream, or use cudaStreamPerThread, and name it in every captured call");
    if (stream->capture) {
        FAIL_STATE(CUDA_ERROR_ILLEGAL_STATE, "%s is already being captured", stream->name);
        call_also_at(ROLE_ORIGIN, stream->capture->begun_at, "that capture began here");
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    result = capture_begin(stream, &graph_target, place->graph, mode);
    if (result) return result;
    Capture *capture = stream->capture;
    result = (capture->owns_graph ? cuGraphCreate(&capture->graph, 0) : CUDA_SUCCESS)
                 ?: node_list_add(&stream->frontier, place->dependencies, place->count);
    if (result) capture_end(capture, false);
    return result;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
    return begin_capture(handle, &(Placement){0}, mode);
}

CUresult stream_begin_capture_v1(CUstream handle) {
    return cuStreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult cuStreamBeginCaptureToGraph(CUstream handle, CUgraph graph, const CUgraphNode *dependencies,
                                     const CUgraphEdgeData *edges, size_t count, CUstreamCaptureMode mode) {
    Placement place = {graph, dependencies, edges, count};
    return graph_check_placement(&place) ?: begin_capture(handle, &place, mode);
}

// Fails unless all that the other streams captured is before the end of the first.
static CUresult check_joined(const Capture *capture) {
    CudaGraph *graph = object_peek(&graph_type, capture->graph);
    if (!graph) return FAIL_VALUE("the graph was destroyed during its capture");
    const NodeList *end = &capture->streams.items[0]->frontier;
    CUresult result = graph_mark_ancestors(graph, end->items, end->count);
    for (size_t i = 1; !result && i < capture->streams.count; i++) {
        const Stream *stream = capture->streams.items[i];
        ARRAY_EACH (handle, &stream->frontier) {
            const GraphNode *node = object_peek(&node_type, *handle);
            if (!node || node->marked) continue;
            FAIL_STATE(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                       "%s joined the capture, but %s never waited for its last work\n"
                       "hint: record an event on %s, and wait for it on %s, before the capture ends",
                       stream->name, capture->streams.items[0]->name, stream->name, capture->streams.items[0]->name);
            call_also_at(ROLE_ORIGIN, node->operation->stack, "that work was captured here");
            return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
        }
    }
    return result;
}

static CUresult require_capturing(const Stream *stream) {
    if (stream->is_legacy && legacy_was_refused) return call_fail_quietly(CUDA_ERROR_ILLEGAL_STATE);
    return stream->capture ? CUDA_SUCCESS
                           : FAIL_STATE(CUDA_ERROR_ILLEGAL_STATE, "%s is not being captured", stream->name);
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *phGraph) {
    Stream *stream = NULL;
    CUresult result = CHECK_OUT_OR_NULL(phGraph) ?: stream_find(handle, &stream);
    if (result) return result;
    if (phGraph) *phGraph = NULL;
    result = require_capturing(stream);
    if (result) return result;
    Capture *capture = stream->capture;
    if (capture->streams.items[0] != stream)
        return capture_break(capture->id, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "this stream only joined the capture",
                             "end a capture on the stream that it began on");
    if (capture->thread != this_thread() && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        result = capture_break(capture->id, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture",
                               "end it on that thread, or begin it in the relaxed mode");
    result = result ?: capture_require_intact(capture) ?: check_joined(capture);
    if (!result && phGraph) *phGraph = capture->graph;
    capture_end(capture, !result && phGraph);
    return result;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUresult result = CHECK_OUT(mode) ?: check_mode(*mode);
    if (result) return result;
    CUstreamCaptureMode before = this_thread()->capture_mode;
    this_thread()->capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                const CUgraphNode **dependencies, const CUgraphEdgeData **edges, size_t *count) {
    Stream *stream = NULL;
    CUresult result = CHECK_OUT(status)
                          ?: CHECK_OUT_OR_NULL(id)
                          ?: CHECK_OUT_OR_NULL(graph)
                          ?: CHECK_OUT_OR_NULL(dependencies)
                          ?: CHECK_OUT_OR_NULL(edges) ?: CHECK_OUT_OR_NULL(count) ?: stream_find(handle, &stream);
    if (result) return result;
    if (stream->is_legacy && capture_blocks_legacy(stream_context(stream)))
        return call_fail_quietly(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);

    Capture *capture = stream->capture;
    *status = !capture          ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->broken ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return CUDA_SUCCESS;
    if (id) *id = capture->id;
    if (graph) *graph = capture->graph;
    if (dependencies) *dependencies = stream->frontier.items;
    if (count) *count = stream->frontier.count;
    if (edges) {
        if (!ARRAY_RESERVE(&capture->edges, stream->frontier.count + 1)) return CUDA_ERROR_OUT_OF_MEMORY;
        *edges = memset(capture->edges.items, 0, capture->edges.capacity * sizeof **edges);
    }
    return CUDA_SUCCESS;
}

CUresult stream_get_capture_info_v2(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                    const CUgraphNode **dependencies, size_t *count) {
    return cuStreamGetCaptureInfo(handle, status, id, graph, dependencies, NULL, count);
}

CUresult stream_get_capture_info_v1(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id) {
    return cuStreamGetCaptureInfo(handle, status, id, NULL, NULL, NULL, NULL);
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
    return stream_get_capture_info_v1(handle, status, NULL);
}

CUresult cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode *dependencies, const CUgraphEdgeData *edges,
                                           size_t count, unsigned flags) {
    Stream *stream;
    CUresult result =
        stream_find(handle, &stream)
            ?: check_known_flags(flags, CU_STREAM_SET_CAPTURE_DEPENDENCIES)
            ?: require_capturing(stream)
            ?: capture_require_intact(stream->capture)
            ?: graph_check_placement(&(Placement){stream->capture->graph, dependencies, edges, count});
    if (result) return result;
    if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream->frontier.count = 0;
    return node_list_add(&stream->frontier, dependencies, count);
}

CUresult stream_update_capture_dependencies_v1(CUstream handle, CUgraphNode *dependencies, size_t count,
                                               unsigned flags) {
    return cuStreamUpdateCaptureDependencies(handle, dependencies, NULL, count, flags);
}
