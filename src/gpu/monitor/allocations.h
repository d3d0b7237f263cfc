// A real GPU's allocations, as far as we have seen them made, and the verdict on an access. Everything here is
// thread-safe, and never waits for the GPU.
#pragma once

#include "check/thread_set.h"
#include "gpu/protocol.h"
#include "model/allocation.h"

// Records an allocation, followed by `padding` bytes that belong to no one. It is entered in the model too, unless it
// is on the device heap. `owner` is its context.
void gpu_memory_add(const Allocation *wanted, uint64_t padding, const void *owner);

// The model does not list these two sorts of memory, as no call frees them in the usual way. A graph's allocations
// come and go as it runs, at addresses that they share, so those that overlap become one. So do mapped ranges that
// adjoin, which are one buffer to the program.
typedef enum MemorySort { MEMORY_ALLOCATED, MEMORY_OF_GRAPH, MEMORY_MAPPED } MemorySort;
void gpu_memory_add_unlisted(const Allocation *wanted, uint64_t padding, MemorySort sort);
void gpu_memory_unmap(Range range, const char *freed_by, HostStack freed_at);
// Addresses that were reserved are free for anything again.
void gpu_memory_unreserve(Range range);

// For an address in no allocation of the model: copies the live one that holds it, or that it lies just past. With
// `is_wild` the driver does not know the address, so it may lie further past, unless the host has memory there.
bool gpu_memory_find_meant(uint64_t address, bool is_wild, Allocation *meant);

// Marks it freed. While it `is_quarantined`, its addresses are still ours and can mean nothing else.
void gpu_memory_free(uint64_t address, const char *freed_by, HostStack freed_at, bool is_quarantined);
void gpu_memory_release(uint64_t address);

// Frees a block of the device heap, and gives its bounds. They are empty if the address may not be freed, and
// `*found` is then what it lies in, with an address of 0 if nothing.
Bounds gpu_memory_free_on_heap(uint64_t address, Site site, Allocation *found);

// The owner of the allocation that the address lies in, with its padding, or NULL.
const void *gpu_memory_owner(uint64_t address);

// Whether the address lies in an allocation that was freed and whose addresses may have been given to something else.
bool gpu_memory_is_released(uint64_t address);
void gpu_memory_forget_released(Range within);
void gpu_memory_drop_owner(const void *owner, const char *freed_by, HostStack freed_at);

// Enters what is left on the device heap in the model, for the leak check.
void gpu_memory_adopt_heap(void);

// Work that was queued before an asynchronous free may still use the memory.
void gpu_memory_add_pending_free(Range range, void *token);
// Retires each pending free whose token `has_passed`, which is called with no lock held.
void gpu_memory_retire_frees(bool (*has_passed)(void *token));
size_t gpu_memory_pending_frees(void);

// Kernels may reach ordinary host memory, as on systems with one page table for both.
void gpu_memory_allow_host(void);

// Says that the pieces of a pool at these addresses have changed.
void gpu_memory_pieces_changed(Range within);

// Records a block of a framework's pool; see pool_blocks.h.
void gpu_memory_add_block(const Allocation *wanted, bool is_in_graph);
// Puts the bounds of the blocks that a kernel's arguments point to in the table. Gives whether that changed it.
bool gpu_memory_expect_arguments(const uint8_t *arguments, size_t size);

// It changes whenever what kernels have cached may have become wrong or incomplete.
uint64_t gpu_memory_generation(void);
// Copies the table with which DeviceState.by_argument starts, and gives its generation.
uint64_t gpu_memory_copy_table(Bounds *table);

enum { FEW_CHANGES = 4 };
typedef struct ArgumentTableChanges {
    uint64_t generation;
    size_t count;
    uint32_t slots[FEW_CHANGES];
    Bounds bounds[FEW_CHANGES];
} ArgumentTableChanges;

// What brings a copy of that table from generation `since` up to date. Gives false if it is better copied whole.
bool gpu_memory_list_changes(uint64_t since, ArgumentTableChanges *changes);

// Gives the bounds around each address, or false if one is in no live allocation. A null pointer has empty ones.
bool gpu_memory_find_bounds(const uint64_t *addresses, size_t count, Bounds *bounds);

typedef struct AccessVerdict {
    Bounds bounds; // empty if the access is bad
    bool has_object;
    Allocation object; // a copy of what it lies in or has strayed from
} AccessVerdict;

// It points into the verdict.
static inline Object verdict_object(const AccessVerdict *verdict) {
    const Allocation *found = &verdict->object;
    if (!verdict->has_object) return (Object){OBJECT_NONE};
    return (Object){OBJECT_ALLOCATION, found, .address = found->address, .size = found->size, .ended = found->freed};
}

// For the monitor's thread. The alignment is not looked at.
AccessVerdict gpu_memory_judge(const CheckRequest *request, uint64_t requested_at);
