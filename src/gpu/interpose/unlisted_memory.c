// Follows the memory that the program maps into addresses that it has reserved.
#include "gpu/interpose/memory.h"
#include "gpu/monitor/allocations.h"

#include <pthread.h>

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
    HOOK(cuMemAddressReserve, reserve),
    HOOK(cuMemAddressFree, unreserve),
    HOOK(cuMemMap, map),
    HOOK(cuMemUnmap, unmap),
    {0},
};
