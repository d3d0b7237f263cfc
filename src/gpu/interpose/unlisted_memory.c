// Follows the memory that graphs allocate, and that the program maps into addresses that it has reserved.
#include "gpu/interpose/memory.h"
#include "gpu/monitor/allocations.h"

#include <pthread.h>

// The program can read a node's size back, so these have no padding.
static CUresult add_allocation_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                                    CUDA_MEM_ALLOC_NODE_PARAMS *given) {
    CUresult result = ONWARD(cuGraphAddMemAllocNode)(node, graph, after, count, given);
    if (!result) record_graph_allocation(&given->dptr, given->bytesize, 0);
    return result;
}

static CUresult note_node(CUresult result, const CUgraphNodeParams *given) {
    if (!result && given->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        record_graph_allocation(&given->alloc.dptr, given->alloc.bytesize, 0);
    return result;
}

static CUresult add_node_v1(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                            CUgraphNodeParams *given) {
    return note_node(((__typeof__(&add_node_v1))onward_function())(node, graph, after, count, given), given);
}

static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges,
                         size_t count, CUgraphNodeParams *given) {
    return note_node(((__typeof__(&add_node))onward_function())(node, graph, after, edges, count, given), given);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges reservations;

static CUresult reserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wanted,
                        unsigned long long flags) {
    CUresult result = ONWARD(cuMemAddressReserve)(address, size, alignment, wanted, flags);
    Range *range = result ? NULL : malloc(sizeof *range);
    if (!range) return result;
    *range = (Range){*address, *address + size};
    pthread_mutex_lock(&lock);
    if (!ranges_add(&reservations, range)) free(range); // its mappings then have no padding
    pthread_mutex_unlock(&lock);
    return result;
}

// The lock keeps another thread from being given the addresses before we have forgotten them.
static CUresult unreserve(CUdeviceptr address, size_t size) {
    pthread_mutex_lock(&lock);
    CUresult result = ONWARD(cuMemAddressFree)(address, size);
    Range *range = result ? NULL : ranges_search(&reservations, address).holder;
    if (range) ranges_remove(&reservations, range);
    if (!result) gpu_memory_unreserve((Range){address, address + size});
    pthread_mutex_unlock(&lock);
    free(range);
    return result;
}

// The rest of its reservation serves as padding.
static CUresult map(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                    unsigned long long flags) {
    CUresult result = ONWARD(cuMemMap)(address, size, offset, handle, flags);
    if (result) return result;
    Allocation made = made_by_call((Allocation){address, size});
    pthread_mutex_lock(&lock);
    const Range *around = ranges_search(&reservations, address + size - 1).holder;
    gpu_memory_add_unlisted(&made, around ? around->high - address - size : 0, MEMORY_MAPPED);
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult unmap(CUdeviceptr address, size_t size) {
    HostStack stack = call_stack();
    pthread_mutex_lock(&lock);
    CUresult result = ONWARD(cuMemUnmap)(address, size);
    if (!result) gpu_memory_unmap((Range){address, address + size}, call_name(), stack);
    pthread_mutex_unlock(&lock);
    return result;
}

const Hook unlisted_memory_hooks[] = {
    HOOK(cuGraphAddMemAllocNode, add_allocation_node),
    {"cuGraphAddNode", (AnyFunction)add_node_v1},
    {"cuGraphAddNode_v2", (AnyFunction)add_node},
    {"cuGraphAddNode_v3", (AnyFunction)add_node},
    HOOK(cuMemAddressReserve, reserve),
    HOOK(cuMemAddressFree, unreserve),
    HOOK(cuMemMap, map),
    HOOK(cuMemUnmap, unmap),
    {0},
};
