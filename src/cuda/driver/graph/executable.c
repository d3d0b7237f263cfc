// Executable graphs. A launch queues each node behind the join of those that it depends on, so branches are as
// unordered as streams are.
#include "cuda/driver/graph/graph.h"

#include "cuda/driver/exec/capture.h"
#include "cuda/driver/exec/event.h"
#include "cuda/driver/exec/host_function.h"
#include "cuda/driver/module/launch.h"

typedef struct Executable {
    DriverObject object;
    CudaGraph *graph;
    uint64_t flags;
    CUgraph source;    // the graph that it was last made or updated from
    Point last_launch; // launches of one executable graph follow one another
} Executable;

static void destroy_executable(DriverObject *object) {
    Executable *executable = (Executable *)object;
    graph_destroy(executable->graph);
    point_clear(&executable->last_launch);
    object_close(object);
    free(executable);
}

static const ObjectType executable_type = {"executable graph", CUDA_ERROR_INVALID_VALUE, destroy_executable};

static CUresult find_executable(CUgraphExec handle, Executable **executable) {
    *executable = object_find(&executable_type, handle);
    return *executable ? CUDA_SUCCESS : executable_type.invalid;
}

static CUresult check_body(const CudaGraph *graph, bool is_conditional, const GraphNode **bad_value) {
    ARRAY_EACH (item, &graph->nodes) {
        CUgraphNodeType kind = node_kind(*item);
        bool allowed = kind == CU_GRAPH_NODE_TYPE_KERNEL || kind == CU_GRAPH_NODE_TYPE_MEMCPY ||
                       kind == CU_GRAPH_NODE_TYPE_MEMSET || kind == CU_GRAPH_NODE_TYPE_EMPTY || (*item)->bodies.count;
        if (is_conditional && !allowed) {
            *bad_value = *item;
            FAIL_VALUE("the body of a conditional node cannot hold %s nodes", node_kind_name(kind));
            call_also_at(ROLE_ORIGIN, (*item)->operation->stack, "the node was made here");
            return CUDA_ERROR_INVALID_VALUE;
        }
        ARRAY_EACH (body, &(*item)->bodies) {
            CUresult result = check_body(*body, is_conditional || kind == CU_GRAPH_NODE_TYPE_CONDITIONAL, bad_value);
            if (result) return result;
        }
    }
    return CUDA_SUCCESS;
}

// Makes the sorted clone that an executable graph runs.
static CUresult prepare(CUgraph handle, CudaGraph **prepared, CUgraphNode *bad_value) {
    CudaGraph *graph, *clone = NULL;
    const GraphNode *node = NULL;
    CUresult result = graph_find(handle, &graph)
                          ?: graph_clone(graph, false, &clone) ?: graph_sort(clone, &node) ?: check_body(clone, false, &node);
    if (node) *bad_value = node->original;
    if (result)
        graph_destroy(clone);
    else
        *prepared = clone;
    return result;
}

// A graph's allocations have fixed addresses, so two executable copies would share them.
static CUresult require_unclaimed(CUgraph handle, const Executable *executable) {
    const CudaGraph *graph = object_peek(&graph_type, handle);
    const Executable *other = object_peek(&executable_type, graph->instance);
    if (!other || other == executable || other->source != handle || !graph_has_memory_nodes(graph)) return CUDA_SUCCESS;
    FAIL_STATE(CUDA_ERROR_NOT_SUPPORTED,
               "a graph that allocates or frees can have only one executable graph at a time");
    call_also_at(ROLE_ORIGIN, other->object.created_at, "the other was instantiated here");
    return CUDA_ERROR_NOT_SUPPORTED;
}

static void fix_limits(const CudaGraph *graph) {
    ARRAY_EACH (node, &graph->nodes) {
        if (node_kind(*node) == CU_GRAPH_NODE_TYPE_KERNEL) kernel_node_fix_limits((*node)->operation);
        ARRAY_EACH (body, &(*node)->bodies) fix_limits(*body);
    }
}

static void claim(CUgraph handle, Executable *executable) {
    ((CudaGraph *)object_peek(&graph_type, handle))->instance = executable->object.handle;
    executable->source = handle;
    fix_limits(executable->graph);
}

static CUresult instantiate(CUgraphExec *phGraphExec, CUgraph graph, uint64_t flags, CUgraphNode *bad_value) {
    CUresult result = CHECK_OUT(phGraphExec)
                          ?: check_known_flags(flags, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                                                          CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD |
                                                          CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH |
                                                          CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) ?: capture_forbid_unsafe_call();
    if (result) return result;
    Executable *executable = calloc(1, sizeof *executable);
    if (!executable) return CUDA_ERROR_OUT_OF_MEMORY;
    executable->flags = flags & ~(uint64_t)CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
    result = prepare(graph, &executable->graph, bad_value)
                 ?: object_open(&executable->object, &executable_type, context_current()) ?: require_unclaimed(graph, executable);
    if (result) {
        destroy_executable(&executable->object);
        return result;
    }
    claim(graph, executable);
    *phGraphExec = executable->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags) {
    CUgraphNode bad_value;
    return instantiate(exec, graph, flags, &bad_value);
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *parameters) {
    CUresult result = CHECK_OUT(parameters);
    if (result) return result;
    parameters->hErrNode_out = NULL;
    result = instantiate(exec, graph, parameters->flags, &parameters->hErrNode_out);
    parameters->result_out = !result                    ? CUDA_GRAPH_INSTANTIATE_SUCCESS
                             : parameters->hErrNode_out ? CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE
                                                        : CUDA_GRAPH_INSTANTIATE_ERROR;
    return result;
}

CUresult graph_instantiate_v1(CUgraphExec *exec, CUgraph graph, CUgraphNode *phErrorNode, char *log, size_t log_size) {
    CUgraphNode bad_value = NULL;
    CUresult result = CHECK_OUT_OR_NULL(phErrorNode) ?: check_array_out(log, log ? log_size : 0, 1, "logBuffer");
    if (result) return result;
    result = instantiate(exec, graph, 0, &bad_value);
    if (phErrorNode) *phErrorNode = bad_value;
    if (log && log_size) log[0] = '\0';
    return result;
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    Executable *executable;
    CUresult result = find_executable(handle, &executable) ?: capture_forbid_unsafe_call();
    if (!result) destroy_executable(&executable->object);
    return result;
}

CUresult cuGraphExecGetFlags(CUgraphExec handle, cuuint64_t *flags) {
    Executable *executable = NULL;
    CUresult result = CHECK_OUT(flags) ?: find_executable(handle, &executable);
    if (!result) *flags = executable->flags;
    return result;
}

CUresult cuGraphUpload(CUgraphExec handle, CUstream stream_handle) {
    Executable *executable;
    Stream *stream = NULL;
    return find_executable(handle, &executable) ?: stream_find(stream_handle, &stream) ?: capture_forbid_on(stream, "make it before the capture begins") ?: graph_memory_reserve(executable->graph);
}

// Takes over the reference.
static CUresult queue_once(Point *point, Operation *operation, const Stream *stream) {
    CUresult result =
        operation ? schedule_add(point, operation, stream_context(stream), stream->name) : CUDA_ERROR_OUT_OF_MEMORY;
    operation_release(operation);
    return result;
}

static CUresult queue_graph(const CudaGraph *graph, Point *point, const Stream *stream);

static CUresult queue_node(const GraphNode *node, Point *point, const Stream *stream) {
    // A library's call passes for an empty node, but has something to run.
    if (node->disabled || (node_kind(node) == CU_GRAPH_NODE_TYPE_EMPTY && !node->operation->type->run))
        return CUDA_SUCCESS;
    switch (node_kind(node)) {
    case CU_GRAPH_NODE_TYPE_GRAPH: return queue_graph(node->bodies.items[0], point, stream);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return queue_once(point, conditional_run_create(node), stream);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return event_node_apply(node->operation, point, stream->name);
    default: return schedule_add(point, node->operation, stream_context(stream), stream->name);
    }
}

// Moves the point past all that comes before the node: the graph's start, or the `ends` of earlier nodes.
static void join_dependencies(Point *point, const GraphNode *node, const Point *start, const Point *ends) {
    if (!node->dependencies.count) point_join(point, start);
    ARRAY_EACH (edge, &node->dependencies) {
        if (edge->data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)
            point_join_early(point, &ends[edge->from->index]);
        else if (edge->data.from_port == CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER)
            join_dependencies(point, edge->from, start, ends);
        else
            point_join(point, &ends[edge->from->index]);
    }
}

// Queues the graph behind the point, and moves the point past it.
static CUresult queue_graph(const CudaGraph *graph, Point *point, const Stream *stream) {
    Point *ends = calloc(graph->nodes.count + 1, sizeof *ends);
    bool *is_needed = calloc(graph->nodes.count + 1, sizeof *is_needed);
    CUresult result = ends && is_needed ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; !result && i < graph->nodes.count; i++)
        ARRAY_EACH (edge, &graph->nodes.items[i]->dependencies) is_needed[edge->from->index] = true;
    Point end = {0};
    for (size_t i = 0; !result && i < graph->nodes.count; i++) {
        const GraphNode *node = graph->nodes.items[i];
        join_dependencies(&ends[i], node, point, ends);
        result = queue_node(node, &ends[i], stream);
        point_join(&end, &ends[i]);
        if (!is_needed[i]) point_clear(&ends[i]); // in a wide graph, their clocks are large
    }
    if (graph->nodes.count) point_join(point, &end);
    point_clear(&end);
    for (size_t i = 0; ends && i < graph->nodes.count; i++) point_clear(&ends[i]);
    free(is_needed);
    free(ends);
    return result;
}

// A copy into a buffer that is gone would destroy whatever is there now, so that one is refused.
static CUresult check_host_buffers(const CudaGraph *graph) {
    ARRAY_EACH (node, &graph->nodes) {
        HostStack recorded = (*node)->operation->stack;
        if (node_kind(*node) == CU_GRAPH_NODE_TYPE_HOST)
            check_buffer_outlives_graph((uintptr_t)host_node_parameters((*node)->operation).userData, 0, "callback",
                                        recorded);
        if (node_kind(*node) == CU_GRAPH_NODE_TYPE_GRAPH && check_host_buffers((*node)->bodies.items[0]))
            return CUDA_ERROR_INVALID_VALUE;
        if (node_kind(*node) != CU_GRAPH_NODE_TYPE_MEMCPY || (*node)->disabled) continue;
        CUDA_MEMCPY3D copy;
        copy_node_parameters((*node)->operation, &copy);

        if (!copy.srcArray)
            check_buffer_outlives_graph((uintptr_t)copy.srcHost ?: copy.srcDevice, copy.WidthInBytes, "copy", recorded);
        if (!copy.dstArray && !check_buffer_outlives_graph((uintptr_t)copy.dstHost ?: copy.dstDevice, copy.WidthInBytes,
                                                           "copy", recorded))
            return call_fail_quietly(CUDA_ERROR_INVALID_VALUE);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
    Executable *executable;
    Stream *stream = NULL;
    CUresult result = find_executable(handle, &executable) ?: stream_find(stream_handle, &stream);
    if (result) return result;
    result = capture_forbid_on(stream, "add the graph as a child node") ?: check_host_buffers(executable->graph) ?: stream_begin_work(stream) ?: graph_memory_launch(executable->graph, executable->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    if (result) return result;
    point_join(&stream->end, &executable->last_launch);
    result = queue_once(&stream->end, conditions_reset_create(executable->graph), stream)
                 ?: queue_graph(executable->graph, &stream->end, stream);
    point_join(&executable->last_launch, &stream->end);
    stream_end_work(stream);
    return result;
}

static GraphNode *find_copy(const CudaGraph *graph, CUgraphNode original) {
    ARRAY_EACH (node, &graph->nodes) {
        if ((*node)->original == original) return *node;
        ARRAY_EACH (body, &(*node)->bodies) {
            GraphNode *found = find_copy(*body, original);
            if (found) return found;
        }
    }
    return NULL;
}

static CUresult find_node_in(CUgraphExec handle, CUgraphNode original, GraphNode **node) {
    Executable *executable;
    CUresult result = find_executable(handle, &executable) ?: node_find(original, node);
    if (result) return result;
    *node = find_copy(executable->graph, original);
    if (*node) return CUDA_SUCCESS;
    FAIL_VALUE("the node was not in the graph that this executable graph was made from");
    call_also_at(ROLE_ALLOCATION, executable->object.created_at, "instantiated here");
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphExecNodeSetParams(CUgraphExec handle, CUgraphNode original, CUgraphNodeParams *nodeParams) {
    GraphNode *node;
    return find_node_in(handle, original, &node) ?: CHECK_IN(nodeParams) ?: node_set_parameters(node, nodeParams);
}

static CUresult find_switchable(CUgraphExec handle, CUgraphNode original, GraphNode **node) {
    CUresult result = find_node_in(handle, original, node);
    if (result || node_kind(*node) <= CU_GRAPH_NODE_TYPE_MEMSET) return result;
    return FAIL_VALUE("only kernel, copy and fill nodes can be disabled");
}

CUresult cuGraphNodeSetEnabled(CUgraphExec handle, CUgraphNode original, unsigned isEnabled) {
    GraphNode *node;
    CUresult result = find_switchable(handle, original, &node);
    if (!result) node->disabled = !isEnabled;
    return result;
}

CUresult cuGraphNodeGetEnabled(CUgraphExec handle, CUgraphNode original, unsigned *isEnabled) {
    GraphNode *node = NULL;
    CUresult result = CHECK_OUT(isEnabled) ?: find_switchable(handle, original, &node);
    if (!result) *isEnabled = !node->disabled;
    return result;
}

static CUgraphExecUpdateResult compare_graphs(const CudaGraph *old, const CudaGraph *new, CUgraphNode *bad_value) {
    if (old->nodes.count != new->nodes.count) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    for (size_t i = 0; i < old->nodes.count; i++) {
        const GraphNode *before = old->nodes.items[i], *after = new->nodes.items[i];
        *bad_value = after->original;
        if (before->dependencies.count != after->dependencies.count) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
        for (size_t j = 0; j < before->dependencies.count; j++)
            if (before->dependencies.items[j].from->index != after->dependencies.items[j].from->index)
                return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
        if (node_kind(before) != node_kind(after)) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
        CUgraphExecUpdateResult change = node_judge_change(before->operation, after->operation);
        if (change) return change;
        if (before->bodies.count != after->bodies.count) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
        for (size_t j = 0; j < before->bodies.count; j++) {
            CUgraphExecUpdateResult found = compare_graphs(before->bodies.items[j], after->bodies.items[j], bad_value);
            if (found) return found;
        }
    }
    *bad_value = NULL;
    return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

// The program goes on naming nodes by the graph that was first instantiated.
static void carry_over(const CudaGraph *old, CudaGraph *new) {
    for (size_t i = 0; i < old->nodes.count; i++) {
        const GraphNode *before = old->nodes.items[i];
        GraphNode *after = new->nodes.items[i];
        after->original = before->original;
        after->disabled = before->disabled;
        for (size_t j = 0; j < before->bodies.count; j++) carry_over(before->bodies.items[j], after->bodies.items[j]);
    }
}

CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo *resultInfo) {
    CUresult result = CHECK_OUT(resultInfo);
    if (result) return result;
    *resultInfo = (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR};
    // Programs try an update, with a null handle at first, and instantiate afresh when it fails.
    if (!handle) return call_fail_quietly(CUDA_ERROR_INVALID_VALUE);
    Executable *executable;
    CudaGraph *updated = NULL;
    result = find_executable(handle, &executable) ?: prepare(graph, &updated, &resultInfo->errorNode);
    if (result) return result;
    resultInfo->result = compare_graphs(executable->graph, updated, &resultInfo->errorNode);
    result = resultInfo->result ? call_fail_quietly(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)
                                : require_unclaimed(graph, executable);
    if (result) {
        graph_destroy(updated);
        return result;
    }
    carry_over(executable->graph, updated);
    graph_destroy(executable->graph);
    executable->graph = updated;
    claim(graph, executable);
    return CUDA_SUCCESS;
}

CUresult graph_exec_update_v1(CUgraphExec handle, CUgraph graph, CUgraphNode *hErrorNode_out,
                              CUgraphExecUpdateResult *updateResult_out) {
    CUgraphExecUpdateResultInfo info = {0};
    CUresult result = CHECK_OUT(hErrorNode_out) ?: CHECK_OUT(updateResult_out);
    if (result) return result;
    result = cuGraphExecUpdate(handle, graph, &info);
    *hErrorNode_out = info.errorNode;
    *updateResult_out = info.result;
    return result;
}
