// All of this is under the driver's lock.
#include "cuda/torch/allocator.h"

#include "base/map.h"
#include "check/race.h"
#include "cuda/driver/core/context.h"
#include "cuda/driver/driver.h"
#include "cuda/driver/memory/memory.h"
#include "cuda/torch/call.h"
#include "framework/libtorch.h"

#define ALLOCATOR "PyTorch's allocator"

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
    ARRAY(CUstream) recorded;
    GraphPool *pool; // NULL unless it was allocated in a capture
    TensorMemory *next_dropped;
};

static Map tensors, pools;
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

// Runs `step` in the context of the memory's device, and free of the rules of any capture.
static CUresult on_its_device(CUresult (*step)(TensorMemory *), TensorMemory *memory) {
    Context *context;
    CUresult result = driver_start() ?: context_primary(memory->device, &context);
    if (!result) result = context_sticky_error(context) ?: context_push(context->object.handle);
    if (result) return result;
    CUstreamCaptureMode mode = this_thread()->capture_mode;
    this_thread()->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    result = step(memory);
    this_thread()->capture_mode = mode;
    cuCtxPopCurrent(NULL);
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

static CUresult allocate(TensorMemory *memory) {
    Stream *stream;
    Allocation wanted = {.kind = ALLOCATION_DEVICE, .size = memory->size};
    CUresult result = stream_find(memory->stream, &stream) ?: memory_allocate_plain(&wanted, 0, &memory->address);
    if (result) return result;
    if (stream_is_capturing(stream)) {
        memory->pool = devices[memory->device].latest_pool;
        return CUDA_SUCCESS;
    }
    TensorClaim *claim = operation_create(&claim_type, sizeof *claim);
    if (claim) claim->address = memory->address;
    return stream_submit(stream, (Operation *)claim);
}

CUresult warpcheck_array_allocate(size_t size, int device, CUstream stream, CUdeviceptr *address) {
    torch_call_enter(ALLOCATOR);
    TensorMemory *memory = malloc(sizeof *memory);
    if (memory) *memory = (TensorMemory){.size = size, device, stream};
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

void *warpcheck_tensor_allocate(size_t size, int device, CUstream stream) {
    CUdeviceptr address = 0;
    CUresult result = size ? warpcheck_array_allocate(size, device, stream, &address) : CUDA_SUCCESS;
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

static CUresult release(TensorMemory *memory) {
    Stream *stream;
    CUresult result = stream_find(memory->stream, &stream);
    if (result) return result;
    if (!memory->pool && !memory->recorded.count && !stream_is_capturing(stream))
        return cuMemFreeAsync(memory->address, memory->stream);

    CUstream *freeing = &devices[memory->device].freeing;
    result =
        (*freeing ? CUDA_SUCCESS : cuStreamCreate(freeing, CU_STREAM_NON_BLOCKING)) ?: stream_find(*freeing, &stream);
    if (result) return result;
    if (memory->pool) point_join(&stream->end, &stream_context(stream)->streams->everything);
    result = follow(stream, memory->stream);
    ARRAY_EACH (handle, &memory->recorded) result = result ?: follow(stream, *handle);
    return result ?: cuMemFreeAsync(memory->address, *freeing);
}

static void discard(TensorMemory *memory) {
    on_its_device(release, memory); // PyTorch takes no result, and a failure has its finding
    ARRAY_FREE(&memory->recorded);
    free(memory);
}

// Python may drop a tensor at any time: in a fork's child, in a host function, or as the process ends.
static bool enter_if_possible(void) {
    if (thread_is_interrupted(this_thread()) || this_thread()->in_callback || !driver_is_usable()) return false;
    torch_call_enter(ALLOCATOR);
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
