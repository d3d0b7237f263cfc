// Allocations and frees. An allocation is followed by padding, so that an overflow lands in no neighbour, and is kept
// in quarantine for a while after its free, so that a stale pointer stays stale. Both come out of budgets.
#include "gpu/interpose/memory.h"

#include "base/map.h"
#include "gpu/interpose/borrowed_context.h"
#include "gpu/interpose/context_state.h"
#include "gpu/interpose/sample/sample.h"
#include "gpu/monitor/allocations.h"

#include <string.h>

// The driver gives out multiples of the first; from half of the second on, multiples of that.
enum { SMALL_UNIT = 512, LARGE_UNIT = 2 << 20 };
enum { MAX_PADDING = 64 << 10, SURE_ALIGNMENT = 256 };
// Each of the two budgets is this much, plus this share of what the program has allocated.
enum { FREE_BUDGET = 24 << 20, BUDGET_SHARE = 25 };
enum { MAX_QUARANTINED = 4096, MAX_PENDING_FREES = 256, REFRESH_AT_ONCE_FROM = 64 << 10 };

typedef struct Quarantined {
    CUdeviceptr address;
    uint64_t footprint;
    CUcontext context;
} Quarantined;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t live_bytes, padding_bytes, quarantined_bytes;
static Map paddings; // a live allocation's address -> what its padding costs, plus one
static Quarantined quarantine[MAX_QUARANTINED];
static size_t first_quarantined, quarantined_count;

static uint64_t footprint(uint64_t size) { return round_up(size, size > LARGE_UNIT / 2 ? LARGE_UNIT : SMALL_UNIT); }
static uint64_t budget(void) { return FREE_BUDGET + live_bytes / BUDGET_SHARE; }

static uint64_t padding_for(uint64_t size) {
    if (!size || size >> 48) return 0;
    uint64_t padding = min_u64(max_u64(size, SURE_ALIGNMENT), MAX_PADDING);
    pthread_mutex_lock(&lock);
    bool is_affordable = padding_bytes + footprint(size + padding) - footprint(size) <= budget() + size / BUDGET_SHARE;
    pthread_mutex_unlock(&lock);
    return is_affordable ? padding : min_u64(padding, footprint(size) - size);
}

static CUcontext current_context(void) {
    CUcontext context = NULL;
    driver.cuCtxGetCurrent(&context);
    return context;
}

// Doing it now, in a call that is slow anyway, spares the next launch.
static void refresh_after(uint64_t size) {
    ContextState *state = size >= REFRESH_AT_ONCE_FROM ? context_state_current(false) : NULL;
    if (state) context_state_refresh(state);
}

Allocation made_by_call(Allocation wanted) {
    wanted.allocated_by = call_name();
    wanted.allocated_at = call_stack();
    driver.cuCtxGetDevice(&wanted.device);
    return wanted;
}

void record_graph_allocation(const CUdeviceptr *pointer, uint64_t size, uint64_t padding) {
    Allocation made = made_by_call((Allocation){*pointer, size, .out_pointer = (uintptr_t)pointer});
    if (size) gpu_memory_add_unlisted(&made, round_up(size + padding, SURE_ALIGNMENT) - size, MEMORY_OF_GRAPH);
    finding_unchecked("use after free, and leaks, of what graphs allocate");
}

static void record(Allocation wanted, uint64_t padding) {
    wanted = made_by_call(wanted);
    if (allocation_on_host(&wanted)) wanted.data = (uint8_t *)(uintptr_t)wanted.address;
    uint64_t cost = footprint(wanted.size + padding) - footprint(wanted.size);
    pthread_mutex_lock(&lock);
    if (!allocation_on_host(&wanted) || wanted.kind == ALLOCATION_MANAGED) {
        bool is_kept = map_put(&paddings, wanted.address, (void *)(uintptr_t)(cost + 1));
        live_bytes += is_kept ? wanted.size : 0;
        padding_bytes += is_kept ? cost : 0;
    }
    pthread_mutex_unlock(&lock);
    if (wanted.kind != ALLOCATION_REGISTERED) padding = round_up(wanted.size + padding, SURE_ALIGNMENT) - wanted.size;
    gpu_memory_add(&wanted, padding, current_context());
    context_release_borrowed();
}

// Gives what the allocation took of the device's memory.
static uint64_t remove_from_budgets(const Allocation *allocation) {
    pthread_mutex_lock(&lock);
    uintptr_t cost = (uintptr_t)map_remove(&paddings, allocation->address);
    live_bytes -= cost ? allocation->size : 0;
    padding_bytes -= cost ? cost - 1 : 0;
    pthread_mutex_unlock(&lock);
    return footprint(allocation->size) + (cost ? cost - 1 : 0);
}

// Really frees the oldest of what is in quarantine, until `room` more bytes fit. Gives whether there was any.
static bool release_quarantined(uint64_t room) {
    for (bool has_released = false;; has_released = true) {
        pthread_mutex_lock(&lock);
        bool must_release = quarantined_count && (quarantined_count == MAX_QUARANTINED || room > budget() ||
                                                  quarantined_bytes > budget() - room);
        Quarantined oldest = quarantine[first_quarantined];
        if (must_release) {
            first_quarantined = (first_quarantined + 1) % MAX_QUARANTINED;
            quarantined_count--;
            quarantined_bytes -= oldest.footprint;
        }
        pthread_mutex_unlock(&lock);
        if (!must_release) return has_released;
        if (!oldest.context) continue;
        gpu_memory_release(oldest.address);
        driver.cuMemFree(oldest.address);
    }
}

static bool put_in_quarantine(Quarantined entry) {
    pthread_mutex_lock(&lock);
    bool fits = quarantined_count < MAX_QUARANTINED && quarantined_bytes + entry.footprint <= budget();
    if (fits) {
        quarantine[(first_quarantined + quarantined_count++) % MAX_QUARANTINED] = entry;
        quarantined_bytes += entry.footprint;
    }
    pthread_mutex_unlock(&lock);
    return fits;
}

void memory_forget_context(CUcontext context) {
    pthread_mutex_lock(&lock);
    for (Quarantined *entry = quarantine; entry < quarantine + MAX_QUARANTINED; entry++)
        if (entry->context == context) entry->context = NULL;
    pthread_mutex_unlock(&lock);
}

bool is_foreign(uint64_t address) {
    if (allocation_holding(address)) return false;
    bool is_released = gpu_memory_is_released(address);
    if (allocation_at(address) && !is_released) return false;
    unsigned type;
    char byte;
    bool is_drivers = address && !driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    bool is_hosts =
        !is_drivers && (is_released || is_any_capture_open()) && user_read(&byte, (const void *)(uintptr_t)address, 1);
    // What a graph will allocate is not yet known even to the driver.
    if (is_any_capture_open() && !is_hosts && !is_released && address) is_drivers = true;
    if (is_released && (is_drivers || is_hosts)) gpu_memory_forget_released((Range){address, address + 1});
    return is_drivers && !gpu_memory_owner(address);
}

// How the hooks that allocate differ.
typedef struct AllocationRequest {
    CUresult (*make)(const struct AllocationRequest *request, size_t size);
    CUdeviceptr *pointer;
    AllocationKind kind;
    unsigned flags;
    CUmemoryPool pool;
    CUstream stream;
} AllocationRequest;

static CUresult make_ordered(const AllocationRequest *request, size_t size);

static CUresult allocate(AllocationRequest request, size_t size) {
    CUresult result = check_out(request.pointer, sizeof *request.pointer, "dptr");
    if (result) return result;
    uint64_t padding = padding_for(size);
    result = request.make(&request, size + padding);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && (release_quarantined(UINT64_MAX) || padding)) {
        padding = 0;
        result = request.make(&request, size);
    }
    if (result || !size) return result;
    record((Allocation){*request.pointer, size, .kind = request.kind, .out_pointer = (uintptr_t)request.pointer},
           padding);
    if (request.kind == ALLOCATION_DEVICE)
        sample_note_allocation(*request.pointer, size,
                               request.make == make_ordered ? meant_stream(request.stream) : NULL);
    return result;
}

static CUresult make_plain(const AllocationRequest *request, size_t size) {
    return ONWARD(cuMemAlloc)(request->pointer, size);
}

static CUresult make_managed(const AllocationRequest *request, size_t size) {
    return ONWARD(cuMemAllocManaged)(request->pointer, size, request->flags);
}

static CUresult make_ordered(const AllocationRequest *request, size_t size) {
    if (request->pool) return ONWARD(cuMemAllocFromPoolAsync)(request->pointer, size, request->pool, request->stream);
    return ONWARD(cuMemAllocAsync)(request->pointer, size, request->stream);
}

static CUresult allocate_plain(CUdeviceptr *pointer, size_t size) {
    CUresult result = allocate((AllocationRequest){make_plain, pointer, ALLOCATION_DEVICE}, size);
    if (!result) refresh_after(size);
    return result;
}

static CUresult allocate_managed(CUdeviceptr *pointer, size_t size, unsigned flags) {
    return allocate((AllocationRequest){make_managed, pointer, ALLOCATION_MANAGED, flags}, size);
}

static CUresult allocate_ordered(AllocationRequest request, size_t size) {
    if (!is_capturing(meant_stream(request.stream))) return allocate(request, size);
    uint64_t padding = padding_for(size);
    CUresult result = make_ordered(&request, size + padding);
    if (!result) record_graph_allocation(request.pointer, size, padding);
    return result;
}

static CUresult allocate_async(CUdeviceptr *pointer, size_t size, CUstream stream) {
    return allocate_ordered((AllocationRequest){make_ordered, pointer, .stream = stream}, size);
}

static CUresult allocate_from_pool(CUdeviceptr *pointer, size_t size, CUmemoryPool pool, CUstream stream) {
    if (!pool) return ONWARD(cuMemAllocFromPoolAsync)(pointer, size, pool, stream);
    return allocate_ordered((AllocationRequest){make_ordered, pointer, .pool = pool, .stream = stream}, size);
}

static CUresult allocate_pitched(CUdeviceptr *dptr, size_t *pPitch, size_t width, size_t height, unsigned element) {
    CUresult result = CHECK_OUT(dptr) ?: CHECK_OUT(pPitch) ?: ONWARD(cuMemAllocPitch)(dptr, pPitch, width, height, element);
    if (!result && *dptr)
        record(
            (Allocation){*dptr, *pPitch * height, .pitch = *pPitch, .row_bytes = width, .out_pointer = (uintptr_t)dptr},
            0);
    if (!result && *dptr) sample_note_allocation(*dptr, *pPitch * height, NULL);
    return result;
}

static CUresult record_pinned(CUresult result, void **pointer, size_t size) {
    if (!result && size)
        record((Allocation){(uintptr_t)*pointer, size, .kind = ALLOCATION_PINNED, .out_pointer = (uintptr_t)pointer},
               0);
    return result;
}

static CUresult allocate_pinned(void **pp, size_t size) {
    return record_pinned(CHECK_OUT(pp) ?: ONWARD(cuMemAllocHost)(pp, size), pp, size);
}

static CUresult allocate_pinned_with_flags(void **pp, size_t size, unsigned flags) {
    return record_pinned(CHECK_OUT(pp) ?: ONWARD(cuMemHostAlloc)(pp, size, flags), pp, size);
}

static CUresult register_host(void *pointer, size_t size, unsigned flags) {
    CUresult result = ONWARD(cuMemHostRegister)(pointer, size, flags);
    if (!result) record((Allocation){(uintptr_t)pointer, size, .kind = ALLOCATION_REGISTERED}, 0);
    return result;
}

// Copies the record of what is to be freed; its address is 0 if it is not ours to follow.
static CUresult check_release(uint64_t address, unsigned kinds, Allocation *copy) {
    Allocation *allocation = NULL;
    CUresult result = is_foreign(address) ? CUDA_SUCCESS : check_free(address, kinds, &allocation);
    *copy = allocation ? *allocation : (Allocation){0};
    return result;
}

// For after the driver's free, by when another thread may have been given the addresses.
static void record_release(const Allocation *freed) {
    const Allocation *there = allocation_holding(freed->address);
    if (there && there->serial == freed->serial) gpu_memory_free(freed->address, call_name(), call_stack(), false);
}

static const unsigned device_kinds = 1 << ALLOCATION_DEVICE | 1 << ALLOCATION_MANAGED;

static CUresult free_plain(CUdeviceptr address) {
    Allocation freed;
    CUresult result = check_release(address, device_kinds, &freed);
    if (result || !freed.address) return result ?: ONWARD(cuMemFree)(address);
    sample_note_free(address, NULL);
    CUcontext context = current_context();
    if (is_any_capture_open() || !context || gpu_memory_owner(address) != context) {
        if ((result = ONWARD(cuMemFree)(address))) return result;
        remove_from_budgets(&freed);
        record_release(&freed);
        return result;
    }
    // The driver would wait too, and kernels must not be judged by a free that follows them.
    if ((result = driver.cuCtxSynchronize())) return result;
    Quarantined entry = {address, remove_from_budgets(&freed), context};
    if (entry.footprint <= budget()) release_quarantined(entry.footprint);
    bool is_quarantined = put_in_quarantine(entry);
    gpu_memory_free(address, call_name(), call_stack(), is_quarantined);
    result = is_quarantined ? CUDA_SUCCESS : ONWARD(cuMemFree)(address);
    refresh_after(freed.size);
    return result;
}

static bool has_passed(void *event) {
    if (driver.cuEventQuery(event) == CUDA_ERROR_NOT_READY) return false;
    driver.cuEventDestroy(event);
    return true;
}

void memory_retire_frees(void) {
    if (!gpu_memory_pending_frees()) return;
    CUstreamCaptureMode mode = relax_capture();
    gpu_memory_retire_frees(has_passed);
    restore_capture(mode);
}

static CUresult free_async(CUdeviceptr address, CUstream stream) {
    if (is_capturing(meant_stream(stream))) return ONWARD(cuMemFreeAsync)(address, stream);
    Allocation freed;
    CUresult result = check_release(address, device_kinds, &freed);
    if (result || !freed.address) return result ?: ONWARD(cuMemFreeAsync)(address, stream);
    sample_note_free(address, meant_stream(stream));
    if (gpu_memory_pending_frees() > MAX_PENDING_FREES) memory_retire_frees();
    CUevent event;
    result = driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result) return result;
    if ((result = driver.cuEventRecord(event, meant_stream(stream)))) {
        driver.cuEventDestroy(event);
        return result;
    }
    remove_from_budgets(&freed);
    gpu_memory_add_pending_free((Range){address, address + freed.size}, event);
    gpu_memory_free(address, call_name(), call_stack(), false);
    return ONWARD(cuMemFreeAsync)(address, stream);
}

static CUresult release_host(void *pointer, AllocationKind kind) {
    Allocation freed;
    CUresult result = check_release((uintptr_t)pointer, 1 << kind, &freed) ?: ONWARD(cuMemFreeHost)(pointer);
    if (!result && freed.address) sample_note_free(freed.address, NULL);
    if (!result && freed.address) record_release(&freed);
    return result;
}

static CUresult free_pinned(void *pointer) { return release_host(pointer, ALLOCATION_PINNED); }
static CUresult unregister_host(void *pointer) { return release_host(pointer, ALLOCATION_REGISTERED); }

static CUresult get_range(CUdeviceptr *base, size_t *size, CUdeviceptr address) {
    CUresult result = ONWARD(cuMemGetAddressRange)(base, size, address);
    const Allocation *allocation = allocation_holding(address);
    if (!result && size && allocation) *size = allocation->size;
    return result;
}

const Hook memory_hooks[] = {
    HOOK(cuMemAlloc, allocate_plain),
    HOOK(cuMemAllocManaged, allocate_managed),
    HOOK(cuMemAllocAsync, allocate_async),
    HOOK(cuMemAllocFromPoolAsync, allocate_from_pool),
    HOOK(cuMemAllocPitch, allocate_pitched),
    HOOK(cuMemAllocHost, allocate_pinned),
    HOOK(cuMemHostAlloc, allocate_pinned_with_flags),
    HOOK(cuMemHostRegister, register_host),
    HOOK(cuMemFree, free_plain),
    HOOK(cuMemFreeAsync, free_async),
    HOOK(cuMemFreeHost, free_pinned),
    HOOK(cuMemHostUnregister, unregister_host),
    HOOK(cuMemGetAddressRange, get_range),
    {0},
};
