// Memory that API calls allocate: what the files of memory entry points share with each other and with the runtime.
#pragma once

#include "cuda/driver/exec/capture.h"

#include <inttypes.h>

enum { PITCH_ALIGNMENT = 512 };

// Which call has to give it back.
typedef enum MemorySource {
    MEMORY_PLAIN,
    MEMORY_POOL,
    MEMORY_GRAPH,
    MEMORY_IMPORTED, // another process's
    MEMORY_MAPPED,   // by cuMemMap
} MemorySource;

// The driver's part of a live allocation.
typedef struct Memory {
    Context *context; // that takes it along when it is destroyed, or NULL
    MemorySource source;
    unsigned flags; // as given to the allocating call
    bool sync_memops;
    uint64_t charged; // against its device's memory; pools and graphs pay for theirs in larger units
    struct MemoryPool *pool;
    struct SharedBytes *shared; // set once another process can see it
    struct PageAdvice *advice;  // of managed memory, once there is any
    uint64_t ipc_key;           // of the handle that it was opened from
    unsigned ipc_opens;
    const char *freeing_by; // a stream-ordered free that has not run yet
    HostStack freeing_at;
} Memory;

// Checks where a pointer is to be stored, and leaves null there in case the call fails.
MUST_CHECK CUresult clear_out_pointer(void *out, const char *parameter);

// Makes an allocation under the current call's name, and stores its address at `out`, a checked pointer or NULL.
// A size of 0 gives a null address. `wanted->device` matters only when `how->context` is NULL.
MUST_CHECK CUresult memory_allocate(const Allocation *wanted, const Memory *how, void *out, Allocation **allocation);
// The same for the current context, as cudaMalloc and its like do it.
MUST_CHECK CUresult memory_allocate_plain(const Allocation *wanted, unsigned flags, void *out);
MUST_CHECK CUresult memory_allocate_pitched(uint64_t row_bytes, uint64_t rows, void *out, size_t *pitch);
MUST_CHECK CUresult memory_allocate_pinned(void **out, size_t size, unsigned flags);
MUST_CHECK CUresult memory_allocate_managed(void *out, size_t size, unsigned flags);

// Frees at once. No kernel may be running.
void memory_release(Allocation *allocation, const char *call, HostStack stack);
// Frees as a blocking call does: after waiting for the device.
MUST_CHECK CUresult memory_wait_and_release(Allocation *allocation);
// Checks a pointer for cudaFree or cudaFreeAsync. Null gives no allocation.
MUST_CHECK CUresult memory_find_to_free(CUdeviceptr address, Allocation **allocation);

// If the device is too full, pools and graphs first give back what they do not use.
MUST_CHECK CUresult memory_charge(int device, uint64_t size);
bool memory_try_charge(int device, uint64_t size); // reports nothing
CUresult fail_no_memory(int device, uint64_t size);
void pools_trim(int device);
void graph_memory_trim(int device);
void memory_refund(int device, uint64_t size);

// Fails with "'devPtr' is WHAT IT IS, not `wanted`".
CUresult fail_pointer_is_not(CUresult code, Severity severity, const char *parameter, uint64_t address,
                             const char *wanted);

// A device, or the host in any of its forms.
MUST_CHECK CUresult location_check(CUmemLocation location);

// The devices that cannot reach what cudaMalloc allocates on this one.
uint32_t peers_without_access(int device);
void peers_context_destroyed(const Context *context);

// What memory_release does for other files' parts of a Memory.
void pool_note_free(struct MemoryPool *pool, const Allocation *allocation);
void shared_bytes_release(struct SharedBytes *shared);

void memory_context_destroyed(Context *context); // frees its allocations; its work has ended

void memory_host_advanced(void); // the host has seen more work end
bool memory_any_exported(void);  // whether another process may have some of it

// A word that cuStreamWaitValue or cuStreamWriteValue names: checks it, then gives its allocation.
MUST_CHECK CUresult memory_find_word(CUdeviceptr address, size_t size, Allocation **allocation);

// The operations of graph nodes. Each checks its parameters, and the matching getter takes any operation with that
// node_type, captured ones too. An allocation's address is fixed, and stored in `parameters`, when the node is made.
MUST_CHECK CUresult copy_node_create(const CUDA_MEMCPY3D *parameters, Operation **operation);
MUST_CHECK CUresult fill_node_create(const CUDA_MEMSET_NODE_PARAMS *parameters, Operation **operation);
MUST_CHECK CUresult alloc_node_create(CUDA_MEM_ALLOC_NODE_PARAMS *parameters, Operation **operation);
MUST_CHECK CUresult free_node_create(CUdeviceptr address, Operation **operation);
void copy_node_parameters(const Operation *operation, CUDA_MEMCPY3D *parameters);
void fill_node_parameters(const Operation *operation, CUDA_MEMSET_NODE_PARAMS *parameters);
void alloc_node_parameters(const Operation *operation, CUDA_MEM_ALLOC_NODE_PARAMS *parameters);
CUdeviceptr memory_node_address(const Operation *operation);

uint64_t memory_reserved(const Profile *profile); // what the driver keeps for itself
uint64_t memory_used(int device);
