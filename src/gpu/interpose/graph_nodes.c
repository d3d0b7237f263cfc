#include "gpu/interpose/graph_nodes.h"

#include "gpu/interpose/launch.h"
#include "gpu/interpose/memory.h"
#include "gpu/interpose/sample/sample.h"

// The program can read a node's size back, so these have no padding.
static CUresult add_allocation_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                                    CUDA_MEM_ALLOC_NODE_PARAMS *given) {
    CUresult result = ONWARD(cuGraphAddMemAllocNode)(node, graph, after, count, given);
    if (!result) record_graph_allocation(&given->dptr, given->bytesize, 0);
    return result;
}

// The kernel may be launched in no other way, and must be listed if it is not checked.
static void note_kernel(CUfunction function, CUkernel instead, bool is_new_node) {
    GpuKernel kernel = kernel_of_handle(function ?: (CUfunction)instead);
    sample_note_node(&kernel);
    if (is_new_node) count_launch(kernel.function && module_is_checked(kernel.module));
}

static CUresult note_kernel_node(CUresult result, const CUDA_KERNEL_NODE_PARAMS *given, bool is_new) {
    if (!result) note_kernel(given->func, given->kern, is_new);
    return result;
}

static CUresult add_kernel_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                                const CUDA_KERNEL_NODE_PARAMS *given) {
    return note_kernel_node(ONWARD(cuGraphAddKernelNode)(node, graph, after, count, given), given, true);
}

static CUresult set_kernel_node(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *given) {
    return note_kernel_node(ONWARD(cuGraphKernelNodeSetParams)(node, given), given, false);
}

static CUresult update_kernel_node(CUgraphExec graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *given) {
    return note_kernel_node(ONWARD(cuGraphExecKernelNodeSetParams)(graph, node, given), given, false);
}

static CUresult note_node(CUresult result, const CUgraphNodeParams *given, bool is_new) {
    if (!result && is_new && given->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        record_graph_allocation(&given->alloc.dptr, given->alloc.bytesize, 0);
    if (!result && given->type == CU_GRAPH_NODE_TYPE_KERNEL)
        note_kernel(given->kernel.func, given->kernel.kern, is_new);
    return result;
}

static CUresult add_node_v1(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                            CUgraphNodeParams *given) {
    return note_node(((__typeof__(&add_node_v1))onward_function())(node, graph, after, count, given), given, true);
}

static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges,
                         size_t count, CUgraphNodeParams *given) {
    return note_node(((__typeof__(&add_node))onward_function())(node, graph, after, edges, count, given), given, true);
}

static CUresult set_node(CUgraphNode node, CUgraphNodeParams *given) {
    return note_node(((__typeof__(&set_node))onward_function())(node, given), given, false);
}

static CUresult update_node(CUgraphExec graph, CUgraphNode node, CUgraphNodeParams *given) {
    return note_node(ONWARD(cuGraphExecNodeSetParams)(graph, node, given), given, false);
}

const Hook graph_node_hooks[] = {
    HOOK(cuGraphAddMemAllocNode, add_allocation_node),
    {"cuGraphAddNode", (AnyFunction)add_node_v1},
    {"cuGraphAddNode_v2", (AnyFunction)add_node},
    {"cuGraphAddNode_v3", (AnyFunction)add_node},
    {"cuGraphNodeSetParams", (AnyFunction)set_node},
    {"cuGraphNodeSetParams_v2", (AnyFunction)set_node},
    HOOK(cuGraphExecNodeSetParams, update_node),
    HOOK(cuGraphAddKernelNode, add_kernel_node),
    HOOK(cuGraphKernelNodeSetParams, set_kernel_node),
    HOOK(cuGraphExecKernelNodeSetParams, update_kernel_node),
    {0},
};
