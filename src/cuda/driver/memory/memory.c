// Allocating and freeing: the steps that all kinds of memory share, and the calls for device memory.
#include "cuda/driver/memory/memory.h"

#include "check/race.h"
#include "check/uninit/defined.h"
#include "cuda/driver/core/context.h"
#include "cuda/driver/guard/guard.h"
#include "cuda/driver/memory/graph_buffer.h"
#include "cuda/driver/memory/pool.h"
#include "cuda/driver/memory/shared_bytes.h"

#include <string.h>

enum { DRIVER_SHARE = 160 }; // a context takes about this part of a card's memory for itself

static uint64_t used_bytes[MAX_DEVICES];

uint64_t memory_reserved(const Profile *profile) { return profile->memory / DRIVER_SHARE; }
uint64_t memory_used(int device) { return used_bytes[device]; }

static uint64_t free_bytes(int device) {
    return device_profile()->memory - memory_reserved(device_profile()) - used_bytes[device];
}

CUresult fail_no_memory(int device, uint64_t size) {
    return call_fail(CUDA_ERROR_OUT_OF_MEMORY, KIND_API_ERROR, SEVERITY_WARNING,
                     "it asks for %" PRIu64 " bytes, and the device has %" PRIu64 " free%s", size, free_bytes(device),
                     size >> 63 ? "\nhint: the size looks like a negative number; an int may have overflowed" : "");
}

bool memory_try_charge(int device, uint64_t size) {
    if (size > free_bytes(device)) {
        pools_trim(device);
        graph_memory_trim(device);
    }
    if (size > free_bytes(device)) return false;
    used_bytes[device] += size;
    return true;
}

CUresult memory_charge(int device, uint64_t size) {
    return memory_try_charge(device, size) ? CUDA_SUCCESS : fail_no_memory(device, size);
}

void memory_refund(int device, uint64_t size) { used_bytes[device] -= size; }

CUresult clear_out_pointer(void *out, const char *parameter) {
    CUresult result = check_out(out, sizeof(CUdeviceptr), parameter);
    if (!result) memset(out, 0, sizeof(CUdeviceptr));
    return result;
}

static bool takes_device_memory(const Allocation *wanted) {
    return !wanted->data && (wanted->kind == ALLOCATION_DEVICE || wanted->kind == ALLOCATION_ARRAY);
}

CUresult memory_allocate(const Allocation *wanted, const Memory *how, void *out, Allocation **allocation) {
    *allocation = NULL;
    if (!wanted->size) return CUDA_SUCCESS;

    Allocation full = *wanted;
    if (how->context) full.device = how->context->device;
    if (!full.allocated_by) {
        full.allocated_by = call_name();
        full.allocated_at = call_stack();
    }
    if (out) full.out_pointer = (uint64_t)out;
    if (how->source == MEMORY_PLAIN && full.kind == ALLOCATION_DEVICE)
        full.closed_to = peers_without_access(full.device);

    bool is_on_card = takes_device_memory(wanted);
    uint64_t charged = is_on_card && how->source == MEMORY_PLAIN ? wanted->size : 0;
    CUresult result = memory_charge(full.device, charged);
    if (result) return result;
    full.memory = malloc(sizeof(Memory));
    if (full.memory) *allocation = full.address && full.data ? allocation_adopt(&full) : allocation_create(&full);
    if (!*allocation) {
        free(full.memory);
        memory_refund(full.device, charged);
        // The card would have had room, so this is our limit.
        if (is_on_card)
            finding_our_failure("no room for a device allocation of %" PRIu64
                                " bytes; warpcheck reserves terabytes of address space, so lift any ulimit -v",
                                wanted->size);
        return call_fail(CUDA_ERROR_OUT_OF_MEMORY, KIND_API_ERROR, SEVERITY_WARNING,
                         "the host has no room for %" PRIu64 " bytes", wanted->size);
    }
    *full.memory = *how;
    full.memory->charged = charged;
    if (is_on_card || full.kind == ALLOCATION_MANAGED) defined_begin(*allocation);
    redzone_mark(*allocation);
    if (allocation_on_host(*allocation)) host_guard_update_for(*allocation);
    if (out) check_not_device_variable(out);
    if (out) memcpy(out, &(*allocation)->address, sizeof(CUdeviceptr));
    return CUDA_SUCCESS;
}

CUresult memory_allocate_plain(const Allocation *wanted, unsigned flags, void *out) {
    Allocation *allocation;
    CUresult result = wanted->size ? capture_forbid_unsafe_call() : CUDA_SUCCESS;
    if (result) return result;
    return memory_allocate(wanted, &(Memory){.context = context_current(), .flags = flags}, out, &allocation);
}

CUresult memory_allocate_pitched(uint64_t row_bytes, uint64_t rows, void *out, size_t *pitch) {
    Allocation wanted = {.kind = ALLOCATION_DEVICE, .row_bytes = row_bytes};
    wanted.pitch = round_up(row_bytes, PITCH_ALIGNMENT);
    if (wanted.pitch < row_bytes || __builtin_mul_overflow(wanted.pitch, rows, &wanted.size)) wanted.size = UINT64_MAX;
    CUresult result = memory_allocate_plain(&wanted, 0, out);
    if (!result) *pitch = wanted.size ? wanted.pitch : 0;
    return result;
}

void memory_release(Allocation *allocation, const char *call, HostStack stack) {
    Memory *memory = allocation->memory;

    redzone_check(allocation, call, stack);
    if (allocation->kind == ALLOCATION_REGISTERED) host_guard_suspend(allocation);
    defined_check_unfetched(allocation);
    race_release(allocation);
    defined_release(allocation);
    if (memory->pool) pool_note_free(memory->pool, allocation);
    memory_refund(allocation->device, memory->charged);
    allocation->freed_by = call;
    allocation->freed_at = stack;
    allocation->memory = NULL;
    allocation_free(allocation);
    shared_bytes_release(memory->shared);
    free(memory->advice);
    free(memory);
}

CUresult memory_wait_and_release(Allocation *allocation) {
    uint64_t serial = allocation->serial;
    CUresult result = capture_forbid_unsafe_call();
    if (result) return result;
    Context *owner = allocation->memory->context;
    if (owner && owner != context_current()) result = context_wait_in_passing(owner);
    if (!result) result = context_wait_in_passing(context_current());
    device_pause();
    // Another thread may have freed it during the wait.
    if (!allocation->freed && allocation->serial == serial) memory_release(allocation, call_name(), call_stack());
    return result;
}

static CUresult fail_free(const Allocation *allocation, const char *cause, const char *hint) {
    Text name = {0};
    allocation_describe(&name, allocation);
    call_fail(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_FREE, SEVERITY_ERROR, "%s %s\nhint: %s", text_string(&name), cause,
              hint);
    text_free(&name);
    const Memory *memory = allocation->memory;
    if (memory && memory->freeing_by) call_also_at(ROLE_FREE, memory->freeing_at, "freed by %s", memory->freeing_by);
    if (call_finding()) finding_at_allocation(call_finding(), allocation);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult memory_find_to_free(CUdeviceptr address, Allocation **allocation) {
    CUresult result = check_free(address, 1 << ALLOCATION_DEVICE | 1 << ALLOCATION_MANAGED, allocation);
    if (result || !*allocation) return result;
    const Memory *memory = (*allocation)->memory;
    if (!memory) return fail_free(*allocation, "is a module's variable", "it lasts as long as its module");
    if (memory->freeing_by) return fail_free(*allocation, "was already freed", "free it once");
    if (memory->source == MEMORY_MAPPED)
        return fail_free(*allocation, "was mapped by cuMemMap", "use cuMemUnmap and cuMemAddressFree");
    if (memory->source == MEMORY_IMPORTED && !memory->pool)
        return fail_free(*allocation, "belongs to another process", "close it with cudaIpcCloseMemHandle");
    return CUDA_SUCCESS;
}

CUresult fail_pointer_is_not(CUresult code, Severity severity, const char *parameter, uint64_t address,
                             const char *wanted) {
    Text what = {0};
    describe_pointer(&what, address);
    if (severity == SEVERITY_ERROR)
        call_fail_on(address, code, KIND_INVALID_ARGUMENT, "'%s' is %s, not %s", parameter, text_string(&what), wanted);
    else
        call_fail(code, KIND_INVALID_ARGUMENT, severity, "'%s' is %s, not %s", parameter, text_string(&what), wanted);
    text_free(&what);
    return code;
}

CUresult location_check(CUmemLocation location) {
    switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE: return device_check(location.id);
    case CU_MEM_LOCATION_TYPE_HOST:
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
    case CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT: return CUDA_SUCCESS;
    default:
        if (may_be_newer(location.type, CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT + 1))
            return fail_unknown_value("type of location", location.type, CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT + 1);
        return FAIL_VALUE("the location's type is %d, which is neither a device nor the host", location.type);
    }
}

static void release_if_of_context(Allocation *allocation, void *context) {
    if (allocation->memory && allocation->memory->context == context)
        memory_release(allocation, call_name(), call_stack());
}

void memory_context_destroyed(Context *context) {
    device_pause();
    allocation_each(release_if_of_context, context);
    peers_context_destroyed(context);
}

void memory_host_advanced(void) {
    host_guard_update();
    pools_release_excess();
}

static void note_if_shared(Allocation *allocation, void *is_shared) {
    *(bool *)is_shared |= allocation->memory && allocation->memory->shared;
}

bool memory_any_exported(void) {
    bool is_shared = shared_bytes_any_exchanged();
    allocation_each(note_if_shared, &is_shared);
    return is_shared;
}

CUresult memory_find_word(CUdeviceptr address, size_t size, Allocation **allocation) {
    if (address % size) return FAIL_VALUE("address 0x%llx is not a multiple of %zu", address, size);
    return check_device_range(address, size, "addr", allocation);
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    CUresult result = clear_out_pointer(dptr, "dptr");
    if (result) return result;
    if (!bytesize) return FAIL_VALUE("the size is 0");
    return memory_allocate_plain(&(Allocation){.kind = ALLOCATION_DEVICE, .size = bytesize}, 0, dptr);
}

CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height,
                         unsigned ElementSizeBytes) {
    CUresult result = clear_out_pointer(dptr, "dptr");
    if (!result) result = CHECK_OUT(pPitch);
    if (result) return result;
    if (ElementSizeBytes != 4 && ElementSizeBytes != 8 && ElementSizeBytes != 16)
        return FAIL_VALUE("the element size is %u; it must be 4, 8 or 16", ElementSizeBytes);
    if (!WidthInBytes || !Height) return FAIL_VALUE("the %s is 0", Height ? "width" : "height");
    return memory_allocate_pitched(WidthInBytes, Height, dptr, pPitch);
}

CUresult cuMemFree(CUdeviceptr dptr) {
    Allocation *allocation;
    CUresult result = capture_forbid_unsafe_call();
    if (!result && graph_buffer_at(dptr)) result = graph_buffer_require_allocated(graph_buffer_at(dptr));
    if (!result) result = memory_find_to_free(dptr, &allocation);
    if (result || !allocation) return result;
    if (allocation->memory->source != MEMORY_POOL && allocation->memory->source != MEMORY_GRAPH)
        return memory_wait_and_release(allocation);
    // Stream-ordered memory is freed with no wait, so the program must have seen its work end.
    device_pause();
    race_stream_access(access_by_host(call_stack(), true, allocation, 0, BOX_OF_BYTES(allocation->size)));
    memory_release(allocation, call_name(), call_stack());
    if (graph_buffer_at(dptr)) graph_buffer_deallocate(graph_buffer_at(dptr));
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    CUresult result = CHECK_OUT_OR_NULL(free);
    if (!result) result = CHECK_OUT_OR_NULL(total);
    if (result) return result;
    if (free) *free = free_bytes(context_current()->device);
    if (total) *total = device_profile()->memory;
    return CUDA_SUCCESS;
}
