// The copy operation, and when the host waits for one.
#include "cuda/driver/memory/copy.h"

#include "base/map.h"
#include "base/pages.h"
#include "check/race.h"
#include "check/uninit/defined.h"
#include "check/uninit/namesakes.h"
#include "cuda/driver/core/context.h"
#include "cuda/driver/guard/guard.h"
#include "cuda/driver/memory/cuda_array.h"
#include "cuda/driver/memory/graph_buffer.h"

#include <string.h>

typedef struct CopyOperation {
    Operation operation;
    CopyRequest request;
    CopyRegion to, from;
    Extent extent;
    uint8_t *staged; // a pageable source, as it was at the call
    bool ran;
    bool runs_late; // long after its host memory was checked
} CopyOperation;

CopyRegion region_of(const CopySide *side, const Copy *box) {
    uint64_t pitch = box->dimensions > 1 && side->pitch ? side->pitch : box->width;
    uint64_t rows = box->dimensions > 2 && side->slice_rows ? side->slice_rows : box->height;
    return (CopyRegion){side->offset + (side->allocation ? side->allocation->address : 0), pitch, pitch * rows,
                        .pageable = !side->allocation};
}

static uint64_t region_offset(CopyRegion region, uint64_t y, uint64_t z) {
    return z * region.slice_pitch + y * region.pitch;
}

static void report_stale(const Allocation *allocation, const Work *work, const char *verb) {
    Finding finding = {.kind = KIND_USE_AFTER_FREE, .severity = SEVERITY_ERROR, .key = hash_mix(1, work->stack)};
    if (finding_repeat(finding.kind, finding.key, 1)) return;
    text_printf(&finding.message, "%s %s ", work->call, verb);
    if (allocation)
        allocation_describe(&finding.message, allocation);
    else
        text_printf(&finding.message, "memory");
    text_printf(&finding.message, " after it was freed");
    text_printf(&finding.hint, "a stream or graph uses the address that it was given when the work runs; "
                               "keep the buffer until then");
    finding_at_host(&finding, ROLE_CALL, work->stack, "%s", "");
    if (allocation) finding_at_allocation(&finding, allocation);
    finding_send(&finding);
}

Allocation *region_allocation(CopyRegion region, Extent extent, const Work *work, const char *verb) {
    Allocation *allocation = allocation_holding(region.address);
    uint64_t reach = region_offset(region, extent.height - 1, extent.depth - 1) + extent.width;
    if (allocation && reach <= allocation->address + allocation->size - region.address) return allocation;
    report_stale(allocation_at(region.address), work, verb);
    return NULL;
}

void region_touch(CopyRegion region, Extent extent, Allocation *allocation, const Work *work, bool write) {
    Box box = {1, extent.width};
    box_repeat(&box, extent.height, region.pitch);
    box_repeat(&box, extent.depth, region.slice_pitch);
    race_stream_access(access_of_box(work, write ? ACCESS_WRITE : ACCESS_READ, allocation,
                                     region.address - allocation->address, &box));
}

void define_destination(const Copy *box) {
    Allocation *allocation = box->to.allocation ?: allocation_holding(box->to.address);
    if (allocation && !allocation->freed) defined_write(allocation, 0, allocation->size);
}

// One row's end: an offset into an allocation, or with none, an address.
typedef struct RowEnd {
    Allocation *allocation;
    uint64_t offset;
} RowEnd;

static RowEnd row_end(CopyRegion region, Allocation *allocation, uint64_t y, uint64_t z) {
    return (RowEnd){allocation, region.address + region_offset(region, y, z) - (allocation ? allocation->address : 0)};
}

static void *row_bytes(RowEnd end) { return end.allocation ? end.allocation->data + end.offset : (void *)end.offset; }

static void carry_definedness(RowEnd to, RowEnd from, uint64_t size, const Work *work) {
    bool reaches_host = !to.allocation || allocation_on_host(to.allocation);
    if (from.allocation && reaches_host) defined_fetch(from.allocation, from.offset, size, work->call, work->stack);
    if (from.allocation && !reaches_host)
        defined_copy(to.allocation, to.offset, from.allocation, from.offset, size);
    else if (to.allocation)
        defined_write(to.allocation, to.offset, size);
}

static bool move_row(const CopyOperation *copy, RowEnd to, RowEnd from) {
    size_t size = copy->extent.width;
    if (copy->runs_late && !to.allocation) return user_write(row_bytes(to), row_bytes(from), size);
    if (copy->runs_late && !from.allocation) return user_read(row_bytes(to), row_bytes(from), size);
    memmove(to.allocation ? pages_to_overwrite(row_bytes(to), size) : row_bytes(to), row_bytes(from), size);
    return true;
}

// Pageable memory may begin before a registered range and run into it.
static bool strays_into_guarded(CopyRegion region, Extent extent) {
    uint64_t reach = region_offset(region, extent.height - 1, extent.depth - 1) + extent.width;
    return region.pageable && host_guard_first_within(region.address, reach);
}

static CUresult run_copy(Operation *operation, const Work *work) {
    CopyOperation *copy = (CopyOperation *)operation;
    Extent extent = copy->extent;
    copy->ran = true;
    if (!extent.width) return CUDA_SUCCESS;
    Allocation *to = copy->to.pageable ? NULL : region_allocation(copy->to, extent, work, "writes to");
    Allocation *from = copy->from.pageable ? NULL : region_allocation(copy->from, extent, work, "reads");
    if ((!to && !copy->to.pageable) || (!from && !copy->from.pageable)) {
        define_destination(&(Copy){.to.allocation = to});
        return CUDA_SUCCESS;
    }
    if (strays_into_guarded(copy->to, extent) || strays_into_guarded(copy->from, extent))
        host_guard_work_begins();
    else
        host_guard_copy_begins(to, from);
    if (from) region_touch(copy->from, extent, from, work, false);
    if (to) region_touch(copy->to, extent, to, work, true);
    for (uint64_t z = 0; z < extent.depth; z++) {
        for (uint64_t y = 0; y < extent.height; y++) {
            RowEnd target = row_end(copy->to, to, y, z), source = row_end(copy->from, from, y, z);
            if (!move_row(copy, target, source)) report_stale(NULL, work, "uses host");
            carry_definedness(target, source, extent.width, work);
        }
    }
    if (to) namesakes_note_copy(to, work);
    return CUDA_SUCCESS;
}

static void release_copy(Operation *operation) { free(((CopyOperation *)operation)->staged); }

static const OperationType copy_type = {CU_GRAPH_NODE_TYPE_MEMCPY, run_copy, release_copy};

// Rows that follow one another on both sides are one row.
static void join_rows(CopyOperation *copy) {
    Extent *extent = &copy->extent;
    if (!extent->width || !extent->height || !extent->depth) *extent = (Extent){0};
    if (extent->height > 1 && (copy->to.pitch != extent->width || copy->from.pitch != extent->width)) return;
    *extent = (Extent){extent->width * extent->height, extent->depth, 1};
    copy->to.pitch = copy->to.slice_pitch;
    copy->from.pitch = copy->from.slice_pitch;
    if (copy->to.pitch == extent->width && copy->from.pitch == extent->width)
        *extent = (Extent){extent->width * extent->height, 1, 1};
}

static CUresult create_copy(const CopyRequest *request, bool in_graph, Copy *box, CopyOperation **created) {
    *box = request->box;
    if (in_graph) graph_buffer_assume_allocated(&box->to);
    if (in_graph) graph_buffer_assume_allocated(&box->from);
    CUresult result = request->to_array ? array_copy_side(request->to_array, box, &box->to) : CUDA_SUCCESS;
    if (!result && request->from_array) result = array_copy_side(request->from_array, box, &box->from);
    if (!result) result = check_copy(box);
    if (result || box->width != request->box.width || box->height != request->box.height) define_destination(box);
    if (result) return result;

    CopyOperation *copy = operation_create(&copy_type, sizeof *copy);
    if (!copy) return CUDA_ERROR_OUT_OF_MEMORY;
    copy->request = *request;
    copy->runs_late = in_graph;
    copy->to = region_of(&box->to, box);
    copy->from = region_of(&box->from, box);
    copy->extent = (Extent){box->width, box->height, box->depth};
    join_rows(copy);
    *created = copy;
    return CUDA_SUCCESS;
}

CUresult submit_blocking(Stream *stream, Operation *operation) {
    host_guard_begin_blocking();
    CUresult result = stream_submit_and_wait(stream, operation);
    host_guard_end_blocking();
    return result;
}

static bool is_host_side(const CopySide *side) {
    return !side->allocation || side->allocation->kind == ALLOCATION_PINNED ||
           side->allocation->kind == ALLOCATION_REGISTERED;
}

bool blocking_calls_wait_for(const Allocation *allocation) {
    return allocation && (allocation_on_host(allocation) || (allocation->memory && allocation->memory->sync_memops));
}

static bool host_waits(const Copy *box, bool blocking) {
    if (!box->to.allocation || (is_host_side(&box->to) && is_host_side(&box->from))) return true;
    if (!blocking) return false;
    return !box->from.allocation || blocking_calls_wait_for(box->to.allocation) ||
           blocking_calls_wait_for(box->from.allocation);
}

// A pageable source is staged unless it must be read in stream order. Any other is read in stream order.
static bool batch_waits(const Copy *box, CUmemcpySrcAccessOrder order) {
    return order ==
           (box->from.allocation ? CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL : CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
}

// The program may reuse a pageable source as soon as the call returns.
static CUresult stage_source(CopyOperation *copy) {
    Extent extent = copy->extent;
    CopyRegion staged = {0, extent.width, extent.width * extent.height, .pageable = true};
    copy->staged = malloc(staged.slice_pitch * extent.depth);
    if (!copy->staged) {
        copy->extent = (Extent){0};
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    staged.address = (uint64_t)copy->staged;
    for (uint64_t z = 0; z < extent.depth; z++)
        for (uint64_t y = 0; y < extent.height; y++)
            memcpy(row_bytes(row_end(staged, NULL, y, z)), row_bytes(row_end(copy->from, NULL, y, z)), extent.width);
    copy->from = staged;
    return CUDA_SUCCESS;
}

static Context *foreign_owner(const CopySide *side) {
    const Allocation *allocation = side->allocation;
    if (!allocation || allocation_on_host(allocation) || !allocation->memory) return NULL;
    return allocation->device == context_current()->device ? NULL : allocation->memory->context;
}

// A blocking copy to or from another device comes after all of that device's work, and before all that follows.
static CUresult submit_between_devices(Stream *stream, CopyOperation *copy, const Copy *box) {
    Context *owners[] = {foreign_owner(&box->to), foreign_owner(&box->from)};
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; !result && i < COUNT_OF(owners); i++)
        if (owners[i]) result = context_wait_in_passing(owners[i]);
    if (!result) return submit_blocking(stream, &copy->operation);
    operation_release(&copy->operation);
    return result;
}

CUresult copy_submit(const CopyRequest *request, CUstream handle) {
    Stream *stream;
    Copy box;
    CopyOperation *copy;
    CUresult result = stream_find(handle == BLOCKING ? NULL : handle, &stream);
    if (result) define_destination(&request->box);
    if (!result) result = create_copy(request, stream_is_capturing(stream), &box, &copy);
    if (result) return result;
    if (!copy->extent.width) {
        operation_release(&copy->operation);
        return CUDA_SUCCESS;
    }
    if (handle == BLOCKING && (foreign_owner(&box.to) || foreign_owner(&box.from)))
        return submit_between_devices(stream, copy, &box);
    bool in_graph = stream_is_capturing(stream);
    bool waits = request->order ? batch_waits(&box, request->order) : host_waits(&box, handle == BLOCKING);
    if (waits && (!in_graph || handle == BLOCKING)) return submit_blocking(stream, &copy->operation);

    result = stream_submit(stream, operation_retain(&copy->operation));
    copy->runs_late |= !copy->ran && copy->to.pageable;
    if (!result && !copy->ran && !in_graph && copy->from.pageable) result = stage_source(copy);
    operation_release(&copy->operation);
    return result;
}

CUresult copy_linear(CopySide to, CopySide from, size_t size, CUstream stream) {
    return copy_submit(&(CopyRequest){{to, from, size, 1, 1, .dimensions = 1}}, stream);
}

static CUresult describe_side(CUmemorytype type, const void *host, CUdeviceptr device, CUarray array, CopySide *side,
                              CUarray *side_array) {
    switch (type) {
    case CU_MEMORYTYPE_HOST:
        side->address = (uint64_t)host;
        side->claim = CLAIM_HOST;
        return CUDA_SUCCESS;
    case CU_MEMORYTYPE_DEVICE:
    case CU_MEMORYTYPE_UNIFIED:
        side->address = device;
        side->claim = type == CU_MEMORYTYPE_DEVICE ? CLAIM_DEVICE : CLAIM_ANY;
        return CUDA_SUCCESS;
    case CU_MEMORYTYPE_ARRAY: *side_array = array; return array ? CUDA_SUCCESS : FAIL_VALUE("an array is null");
    default: return FAIL_VALUE("a memory type is %d\nhint: set both srcMemoryType and dstMemoryType", type);
    }
}

static CUresult describe(const CUDA_MEMCPY3D *p, unsigned dimensions, CopyRequest *request) {
    *request = (CopyRequest){{
        .to = {.pitch = p->dstPitch, .slice_rows = p->dstHeight, .x = p->dstXInBytes, .y = p->dstY, .z = p->dstZ},
        .from = {.pitch = p->srcPitch, .slice_rows = p->srcHeight, .x = p->srcXInBytes, .y = p->srcY, .z = p->srcZ},
        .width = p->WidthInBytes,
        .height = p->Height,
        .depth = p->Depth,
        .dimensions = dimensions,
    }};
    Copy *box = &request->box;
    // A pitch or a slice's height may be left at 0 where the box does not go on to a second row or slice.
    if (box->depth == 1 && !box->to.z && !box->from.z) box->dimensions = 2;
    if (box->dimensions == 2 && box->height == 1 && !box->to.y && !box->from.y) {
        if (!box->to.pitch) box->to.pitch = box->to.x + box->width;
        if (!box->from.pitch) box->from.pitch = box->from.x + box->width;
    }
    CUresult result =
        describe_side(p->dstMemoryType, p->dstHost, p->dstDevice, p->dstArray, &box->to, &request->to_array);
    if (result) return result;
    return describe_side(p->srcMemoryType, p->srcHost, p->srcDevice, p->srcArray, &box->from, &request->from_array);
}

CUresult copy_described(const CUDA_MEMCPY3D *parameters, unsigned dimensions, CUstream stream) {
    CopyRequest request;
    CUresult result = describe(parameters, dimensions, &request);
    return result ? result : copy_submit(&request, stream);
}

CUresult copy_node_create(const CUDA_MEMCPY3D *parameters, Operation **operation) {
    CopyRequest request;
    Copy box;
    CopyOperation *copy;
    CUresult result = describe(parameters, 3, &request);
    if (!result) result = create_copy(&request, true, &box, &copy);
    if (result) return result;
    *operation = &copy->operation;
    return CUDA_SUCCESS;
}

static bool is_one_row(const CopyOperation *copy) { return copy->request.box.height * copy->request.box.depth <= 1; }

static bool is_same_region(CopyRegion a, CopyRegion b) {
    return a.address == b.address && a.pitch == b.pitch && a.slice_pitch == b.slice_pitch;
}

bool copy_node_may_become(const Operation *before, const Operation *after) {
    const CopyOperation *old = (const CopyOperation *)before, *new = (const CopyOperation *)after;
    if (is_one_row(old) && is_one_row(new))
        return !old->request.to_array == !new->request.to_array && !old->request.from_array == !new->request.from_array;
    return !memcmp(&old->extent, &new->extent, sizeof old->extent) && is_same_region(old->to, new->to) &&
           is_same_region(old->from, new->from);
}

CUmemorytype copy_memory_type(Claim claim, const void *array) {
    if (array) return CU_MEMORYTYPE_ARRAY;
    if (claim == CLAIM_ANY) return CU_MEMORYTYPE_UNIFIED;
    return claim == CLAIM_HOST ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

static uint64_t side_address(const CopySide *side, bool host) {
    if ((side->claim == CLAIM_HOST) != host) return 0;
    return side->address + (side->allocation ? side->allocation->address : 0);
}

void copy_node_parameters(const Operation *operation, CUDA_MEMCPY3D *parameters) {
    const CopyRequest *request = &((const CopyOperation *)operation)->request;
    const CopySide *to = &request->box.to, *from = &request->box.from;
    *parameters = (CUDA_MEMCPY3D){.srcXInBytes = from->x,
                                  .srcY = from->y,
                                  .srcZ = from->z,
                                  .srcMemoryType = copy_memory_type(from->claim, request->from_array),
                                  .srcHost = (void *)side_address(from, true),
                                  .srcDevice = side_address(from, false),
                                  .srcArray = request->from_array,
                                  .srcPitch = from->pitch,
                                  .srcHeight = from->slice_rows,
                                  .dstXInBytes = to->x,
                                  .dstY = to->y,
                                  .dstZ = to->z,
                                  .dstMemoryType = copy_memory_type(to->claim, request->to_array),
                                  .dstHost = (void *)side_address(to, true),
                                  .dstDevice = side_address(to, false),
                                  .dstArray = request->to_array,
                                  .dstPitch = to->pitch,
                                  .dstHeight = to->slice_rows,
                                  .WidthInBytes = request->box.width,
                                  .Height = request->box.height,
                                  .Depth = request->box.depth};
}
