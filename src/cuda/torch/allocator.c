// All of this is under the driver's lock.
#include "cuda/torch/allocator.h"

#include "base/map.h"
#include "base/pages.h"
#include "check/race.h"
#include "check/uninit/defined.h"
#include "cuda/driver/core/context.h"
#include "cuda/driver/driver.h"
#include "cuda/driver/memory/memory.h"
#include "cuda/torch/call.h"
#include "framework/libtorch.h"
#include "model/backing.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>

#define TORCH_ALLOCATOR "PyTorch's allocator"
#define CUPY_ALLOCATOR "CuPy's pool"

typedef struct TensorMemory TensorMemory;

// The record stays for good, since tensors may outlive their graphs.
typedef struct GraphPool {
    unsigned graphs;
    TensorMemory *dropped; // by PyTorch; empty while there are no graphs
} GraphPool;

struct TensorMemory {
    CUdeviceptr address;
    size_t size;
    int device;
    CUstream stream;
    const char *allocator;
    ARRAY(CUstream) recorded;
    GraphPool *pool; // NULL unless it was allocated for a graph
    TensorMemory *next_dropped;
    LentBytes lent;
};

static Map tensors, pools;
static _Thread_local LentBytes *offered;
static _Thread_local bool keeps_in_pool;
static struct {
    TorchUsage usage;
    GraphPool *latest_pool;
    CUstream freeing; // for frees that none of the program's streams waits for
} devices[MAX_DEVICES];

TorchUsage *warpcheck_tensor_usage(int device) {
    return (unsigned)device < MAX_DEVICES ? &devices[device].usage : NULL;
}

static void count_allocated(TorchCount *count, uint64_t amount) {
    count->allocated += amount;
    count->current += amount;
    count->peak = max_u64(count->peak, count->current);
}

static void count_freed(TorchCount *count, uint64_t amount) {
    count->freed += amount;
    count->current -= amount;
}

static CUresult on_its_device(CUresult (*step)(TensorMemory *), TensorMemory *memory) {
    DeviceScope scope;
    CUresult result = device_scope_enter(&scope, memory->device) ?: step(memory);
    device_scope_leave(&scope);
    return result;
}

// Stands for the last use of a cached block by its earlier owner.
typedef struct TensorClaim {
    Operation operation;
    CUdeviceptr address;
} TensorClaim;

static CUresult run_claim(Operation *operation, const Work *work) {
    Allocation *allocation = allocation_holding(((TensorClaim *)operation)->address);
    if (allocation)
        race_stream_access(access_of_box(work, ACCESS_WRITE, allocation, 0, BOX_OF_BYTES(allocation->size)));
    return CUDA_SUCCESS;
}

static const OperationType claim_type = {CU_GRAPH_NODE_TYPE_EMPTY, run_claim};

static CUresult allocate_in(TensorMemory *memory, LentBytes *lent) {
    Allocation *allocation, wanted = {.kind = ALLOCATION_DEVICE, .size = memory->size, .data = lent->bytes};
    CUresult result = memory_charge(memory->device, memory->size);
    if (result) return result;
    if ((result = memory_allocate(&wanted, &(Memory){.context = context_current()}, NULL, &allocation))) {
        memory_refund(memory->device, memory->size);
        return result;
    }
    allocation->memory->charged = memory->size;
    allocation_keep_private(allocation);
    defined_begin(allocation);
    memory->address = allocation->address;
    memory->lent = *lent;
    lent->owner = NULL;
    return CUDA_SUCCESS;
}

void tensor_offer_bytes(LentBytes *bytes) { offered = bytes; }

static int32_t free_bytes(void *bytes) {
    free(bytes);
    return 0;
}

// Tensors come and go at every step. Clearing the heap's pages costs much less than faulting in new ones.
static CUresult allocate_zeroed(TensorMemory *memory) {
    enum { MAX_FROM_HEAP = 16 << 20 };
    size_t padded = round_up(memory->size + PAGES_SLACK, PAGES_ALIGNMENT);
    bool is_middling = pages_are_mapped(memory->size) && memory->size <= MAX_FROM_HEAP;
    uint8_t *bytes = is_middling ? aligned_alloc(PAGES_ALIGNMENT, padded) : NULL;
    if (!bytes)
        return memory_allocate_plain(&(Allocation){.kind = ALLOCATION_DEVICE, .size = memory->size}, 0,
                                     &memory->address);
    LentBytes lent = {memset(bytes, 0, padded), memory->size, bytes, free_bytes};
    CUresult result = allocate_in(memory, &lent);
    free(lent.owner);
    return result;
}

void warpcheck_tensor_keep_in_pool(bool keeps) { keeps_in_pool = keeps; }

static CUresult allocate(TensorMemory *memory) {
    if (keeps_in_pool) memory->pool = devices[memory->device].latest_pool;
    // The operator that computed those bytes writes them all, so there is no claim.
    if (offered && offered->owner && offered->size == memory->size) return allocate_in(memory, offered);
    Stream *stream;
    CUresult result = stream_find(memory->stream, &stream) ?: allocate_zeroed(memory);
    if (result) return result;
    if (stream_is_capturing(stream)) {
        static GraphPool everlasting = {1};
        memory->pool = strcmp(memory->allocator, CUPY_ALLOCATOR) ? devices[memory->device].latest_pool : &everlasting;
        return CUDA_SUCCESS;
    }
    TensorClaim *claim = operation_create(&claim_type, sizeof *claim);
    if (claim) claim->address = memory->address;
    return stream_submit(stream, (Operation *)claim);
}

static CUresult serve(const char *allocator, size_t size, int device, CUstream stream, CUdeviceptr *address) {
    torch_call_enter(allocator);
    TensorMemory *memory = malloc(sizeof *memory);
    if (memory) *memory = (TensorMemory){.size = size, device, stream, allocator};
    CUresult result = memory ? on_its_device(allocate, memory) : CUDA_ERROR_OUT_OF_MEMORY;
    if (!result && !map_put(&tensors, memory->address, memory)) result = CUDA_ERROR_OUT_OF_MEMORY;
    if (!result) {
        count_allocated(&devices[device].usage.bytes, size);
        count_allocated(&devices[device].usage.tensors, 1);
    }
    *address = result ? 0 : memory->address;
    if (result) free(memory);
    return torch_call_leave(result);
}

// CuPy has no pools for graphs: a graph may use what was allocated in its capture for as long as it lives.
CUresult warpcheck_array_allocate(size_t size, int device, CUstream stream, CUdeviceptr *address) {
    return serve(CUPY_ALLOCATOR, size, device, stream, address);
}

// The heap stands in for the caching allocator. Left alone, it gives pages back at every step and faults them in again.
static void keep_freed_pages(void) {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    mallopt(M_TOP_PAD, 64 << 20);
}

void *warpcheck_tensor_allocate(size_t size, int device, CUstream stream) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, keep_freed_pages);
    CUdeviceptr address = 0;
    CUresult result = size ? serve(TORCH_ALLOCATOR, size, device, stream, &address) : CUDA_SUCCESS;
    if (!result) return (void *)address;
    bool is_full = result == CUDA_ERROR_OUT_OF_MEMORY;
    libtorch_throw(is_full, is_full ? "CUDA out of memory" : "CUDA error: a tensor cannot be allocated");
}

static CUresult follow(Stream *later, CUstream handle) {
    Stream *earlier;
    CUresult result = stream_find(handle, &earlier);
    if (!result) point_join(&later->end, &earlier->end);
    return result;
}

typedef struct TensorFree {
    Operation operation;
    CUdeviceptr address;
    LentBytes lent;
} TensorFree;

static CUresult run_free(Operation *operation, const Work *work) {
    TensorFree *freeing = (TensorFree *)operation;
    Allocation *allocation = allocation_holding(freeing->address);
    if (allocation) {
        race_work_free(work, allocation);
        memory_release(allocation, operation->call, operation->stack);
    }
    if (freeing->lent.owner) freeing->lent.release(freeing->lent.owner);
    return CUDA_SUCCESS;
}

static const OperationType free_type = {CU_GRAPH_NODE_TYPE_EMPTY, run_free};

static CUresult free_on(Stream *stream, const TensorMemory *memory) {
    TensorFree *freeing = operation_create(&free_type, sizeof *freeing);
    if (freeing) *freeing = (TensorFree){freeing->operation, memory->address, memory->lent};
    if (freeing) freeing->operation.call = memory->allocator;
    return stream_submit(stream, (Operation *)freeing);
}

static CUresult release(TensorMemory *memory) {
    Stream *stream;
    // CuPy's array may outlive its stream, and its block is then never used again. A graph's is used on any stream.
    bool is_orphan = stream_was_destroyed(memory->stream), follows_all = is_orphan || memory->pool;
    if (is_orphan) memory->stream = NULL;
    CUresult result = stream_find(memory->stream, &stream);
    if (result) return result;
    if (!follows_all && !memory->recorded.count && !stream_is_capturing(stream)) return free_on(stream, memory);

    CUstream *freeing = &devices[memory->device].freeing;
    result =
        (*freeing ? CUDA_SUCCESS : cuStreamCreate(freeing, CU_STREAM_NON_BLOCKING)) ?: stream_find(*freeing, &stream);
    if (result) return result;
    if (follows_all) point_join(&stream->end, &stream_context(stream)->streams->everything);
    result = follow(stream, memory->stream);
    ARRAY_EACH (handle, &memory->recorded) result = result ?: follow(stream, *handle);
    return result ?: free_on(stream, memory);
}

static void discard(TensorMemory *memory) {
    on_its_device(release, memory); // PyTorch takes no result, and a failure has its finding
    ARRAY_FREE(&memory->recorded);
    free(memory);
}

// Python may drop a tensor at any time: in a fork's child, in a host function, or as the process ends.
static bool enter_if_possible(void) {
    if (thread_is_interrupted(this_thread()) || this_thread()->in_callback || !driver_is_usable()) return false;
    torch_call_enter(TORCH_ALLOCATOR);
    return true;
}

void warpcheck_tensor_free(void *pointer) {
    if (!enter_if_possible()) return;
    TensorMemory *memory = map_remove(&tensors, (uintptr_t)pointer);
    if (memory) {
        count_freed(&devices[memory->device].usage.bytes, memory->size);
        count_freed(&devices[memory->device].usage.tensors, 1);
    }
    if (memory && memory->pool && memory->pool->graphs) {
        memory->next_dropped = memory->pool->dropped;
        memory->pool->dropped = memory;
    } else if (memory) {
        discard(memory);
    }
    torch_call_leave(CUDA_SUCCESS);
}

static bool record_stream(TensorMemory *memory, CUstream stream) {
    ARRAY_EACH (handle, &memory->recorded)
        if (*handle == stream) return true;
    return ARRAY_PUSH(&memory->recorded, stream);
}

void warpcheck_tensor_record_stream(void *pointer, CUstream stream) {
    if (!enter_if_possible()) return;
    TensorMemory *memory = map_get(&tensors, (uintptr_t)pointer);
    torch_call_leave(!memory || record_stream(memory, stream) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY);
}

static uint64_t pool_key(int device, TorchPoolId id) { return hash_bytes(device, &id, sizeof id); }

void warpcheck_tensor_begin_pool(int device, TorchPoolId id) {
    if (!enter_if_possible()) return;
    GraphPool *pool = map_get(&pools, pool_key(device, id)) ?: calloc(1, sizeof *pool);
    if (pool && !map_put(&pools, pool_key(device, id), pool)) pool = NULL;
    if (pool) pool->graphs++;
    devices[device].latest_pool = pool;
    torch_call_leave(pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY);
}

void warpcheck_tensor_release_pool(int device, TorchPoolId id) {
    if (!enter_if_possible()) return;
    GraphPool *pool = map_get(&pools, pool_key(device, id));
    if (pool && pool->graphs) pool->graphs--;
    for (TensorMemory *memory; pool && !pool->graphs && (memory = pool->dropped);) {
        pool->dropped = memory->next_dropped;
        discard(memory);
    }
    torch_call_leave(CUDA_SUCCESS);
}

unsigned warpcheck_tensor_pool_users(int device, TorchPoolId id) {
    if (!enter_if_possible()) return 0;
    const GraphPool *pool = map_get(&pools, pool_key(device, id));
    unsigned users = pool ? pool->graphs : 0;
    torch_call_leave(CUDA_SUCCESS);
    return users;
}

bool warpcheck_tensor_is_kept_by_pool(CUdeviceptr address) {
    if (!enter_if_possible()) return false;
    bool is_kept = allocation_holding(address) && !map_get(&tensors, address);
    torch_call_leave(CUDA_SUCCESS);
    return is_kept;
}
