// How findings speak of allocations.
#include "model/allocation.h"

#include "model/tensor_note.h"

#include <inttypes.h>
#include <string.h>

const char *allocation_kind_name(AllocationKind kind) {
    static const char *const names[] = {
        [ALLOCATION_DEVICE] = "device allocation",
        [ALLOCATION_MANAGED] = "managed allocation",
        [ALLOCATION_PINNED] = "pinned host allocation",
        [ALLOCATION_REGISTERED] = "registered host buffer",
        [ALLOCATION_ARRAY] = "CUDA array",
        [ALLOCATION_VARIABLE] = "__device__ variable",
        [ALLOCATION_CONSTANT] = "__constant__ variable",
        [ALLOCATION_HEAP] = "device-heap block",
        [ALLOCATION_INTERNAL] = "workspace of the driver",
    };
    return names[kind];
}

const char *allocation_name(const Allocation *allocation) {
    if (allocation->name) return allocation->name;
    if (!allocation->allocated_at || !allocation->out_pointer) return NULL;
    return host_stack_result_name(allocation->allocated_at, allocation->out_pointer);
}

Allocation allocation_snapshot(const Allocation *allocation) {
    Allocation copy = {allocation->address, allocation->size};
    size_t start = offsetof(Allocation, kind);
    memcpy((char *)&copy + start, (const char *)allocation + start, sizeof copy - start);
    return copy;
}

void allocation_describe(Text *text, const Allocation *allocation) {
    const char *name = allocation_name(allocation);
    if (name)
        text_printf(text, "'%s'", name);
    else if (!tensor_describe(text, allocation->address, allocation->size))
        text_printf(text, "%s %" PRIu64 "-byte %s", article_for(allocation->size), allocation->size,
                    allocation_kind_name(allocation->kind));
}

static void add_event(Finding *finding, Role role, HostStack stack, Site site, const char *verb, const char *call) {
    if (site)
        finding_at_site(finding, role, site, "%s by %s", verb, call ? call : "a kernel");
    else if (call)
        finding_at_host(finding, role, stack, "%s by %s", verb, call);
}

void finding_at_allocation(Finding *finding, const Allocation *allocation) {
    bool registered = allocation->kind == ALLOCATION_REGISTERED;
    if (allocation->freed)
        add_event(finding, ROLE_FREE, allocation->freed_at, allocation->freed_site,
                  registered ? "unregistered" : "freed", allocation->freed_by);
    add_event(finding, ROLE_ALLOCATION, allocation->allocated_at, allocation->allocated_site,
              registered ? "registered" : "allocated", allocation->allocated_by);
}
