// Fills.
#include "cuda/driver/memory/copy.h"

#include "base/pages.h"
#include "check/uninit/defined.h"
#include "cuda/driver/memory/graph_buffer.h"

#include <string.h>

typedef struct FillOperation {
    Operation operation;
    CopyRegion to;
    Extent extent;
    uint32_t value;
    unsigned element_size;
} FillOperation;

static void fill_row(uint8_t *row, uint64_t size, uint32_t value, unsigned element_size) {
    if (element_size == 1 || !value) {
        memset(row, (int)value, size);
        return;
    }
    memcpy(row, &value, element_size);
    for (uint64_t done = element_size; done < size; done *= 2) memcpy(row + done, row, min_u64(done, size - done));
}

static CUresult run_fill(Operation *operation, const Work *work) {
    const FillOperation *fill = (FillOperation *)operation;
    Extent extent = fill->extent;
    Allocation *allocation = extent.width ? region_allocation(fill->to, extent, work, "writes to") : NULL;
    if (!allocation) return CUDA_SUCCESS;
    region_touch(fill->to, extent, allocation, work, true);
    for (uint64_t z = 0; z < extent.depth; z++) {
        for (uint64_t y = 0; y < extent.height; y++) {
            uint64_t offset = fill->to.address - allocation->address + z * fill->to.slice_pitch + y * fill->to.pitch;
            fill_row(pages_to_overwrite(allocation->data + offset, extent.width), extent.width, fill->value,
                     fill->element_size);
            defined_write(allocation, offset, extent.width);
        }
    }
    defined_note_fill(allocation, fill->value, fill->element_size);
    return CUDA_SUCCESS;
}

static const OperationType fill_type = {CU_GRAPH_NODE_TYPE_MEMSET, run_fill};

static CUresult create_fill(Copy *box, uint32_t value, unsigned element_size, FillOperation **created) {
    box->to.claim = CLAIM_DEVICE;
    CUresult result = check_fill(box, element_size);
    if (result) {
        define_destination(box);
        return result;
    }
    FillOperation *fill = operation_create(&fill_type, sizeof *fill);
    if (!fill) return CUDA_ERROR_OUT_OF_MEMORY;
    fill->to = region_of(&box->to, box);
    if (box->height && box->depth) fill->extent = (Extent){box->width, box->height, box->depth};
    // Slices that follow one another are more rows, which is how a graph's node describes them.
    if (fill->extent.depth > 1 && fill->to.slice_pitch == fill->to.pitch * fill->extent.height)
        fill->extent = (Extent){box->width, box->height * box->depth, 1};
    fill->value = value;
    fill->element_size = element_size;
    *created = fill;
    return CUDA_SUCCESS;
}

CUresult fill_submit(Copy box, uint32_t value, unsigned element_size, CUstream handle) {
    Stream *stream;
    FillOperation *fill;
    CUresult result = stream_find(handle == BLOCKING ? NULL : handle, &stream);
    if (result) define_destination(&box);
    if (!result && stream_is_capturing(stream)) graph_buffer_assume_allocated(&box.to);
    if (!result) result = create_fill(&box, value, element_size, &fill);
    if (result) return result;
    if (!fill->extent.width) {
        operation_release(&fill->operation);
        return CUDA_SUCCESS;
    }
    if (handle == BLOCKING && blocking_calls_wait_for(box.to.allocation))
        return submit_blocking(stream, &fill->operation);
    return stream_submit(stream, &fill->operation);
}

static Copy fill_box(CUdeviceptr address, size_t pitch, size_t elements, size_t rows, unsigned element_size) {
    Copy box = {
        .to = {.address = address, .pitch = pitch}, .height = rows, .depth = 1, .dimensions = rows == 1 ? 1 : 2};
    if (__builtin_mul_overflow(elements, element_size, &box.width)) box.width = UINT64_MAX;
    return box;
}

CUresult fill_node_create(const CUDA_MEMSET_NODE_PARAMS *parameters, Operation **operation) {
    unsigned size = parameters->elementSize;
    if (size != 1 && size != 2 && size != 4) return FAIL_VALUE("elementSize is %u; it must be 1, 2 or 4", size);
    if (!parameters->width || !parameters->height)
        return FAIL_VALUE("the %s is 0", parameters->width ? "height" : "width");
    Copy box = fill_box(parameters->dst, parameters->pitch, parameters->width, parameters->height, size);
    graph_buffer_assume_allocated(&box.to);
    FillOperation *fill;
    CUresult result = create_fill(&box, parameters->value, size, &fill);
    if (!result) *operation = &fill->operation;
    return result;
}

bool fill_node_may_become(const Operation *before, const Operation *after) {
    const FillOperation *old = (const FillOperation *)before, *new = (const FillOperation *)after;
    if (old->extent.height * old->extent.depth == 1 && new->extent.height *new->extent.depth == 1) return true;
    return !memcmp(&old->extent, &new->extent, sizeof old->extent) && old->to.pitch == new->to.pitch &&
           old->element_size == new->element_size;
}

void fill_node_parameters(const Operation *operation, CUDA_MEMSET_NODE_PARAMS *parameters) {
    const FillOperation *fill = (const FillOperation *)operation;
    *parameters = (CUDA_MEMSET_NODE_PARAMS){
        fill->to.address,   fill->to.pitch, fill->value, fill->element_size, fill->extent.width / fill->element_size,
        fill->extent.height};
}

CUresult cuMemsetD2D8Async(CUdeviceptr dstDevice, size_t dstPitch, unsigned char uc, size_t Width, size_t Height,
                           CUstream hStream) {
    return fill_submit(fill_box(dstDevice, dstPitch, Width, Height, sizeof uc), uc, sizeof uc, hStream);
}

CUresult cuMemsetD2D8(CUdeviceptr dstDevice, size_t dstPitch, unsigned char uc, size_t Width, size_t Height) {
    return cuMemsetD2D8Async(dstDevice, dstPitch, uc, Width, Height, BLOCKING);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    return cuMemsetD2D8Async(dstDevice, 0, uc, N, 1, hStream);
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) {
    return cuMemsetD8Async(dstDevice, uc, N, BLOCKING);
}

CUresult cuMemsetD2D16Async(CUdeviceptr dstDevice, size_t dstPitch, unsigned short us, size_t Width, size_t Height,
                            CUstream hStream) {
    return fill_submit(fill_box(dstDevice, dstPitch, Width, Height, sizeof us), us, sizeof us, hStream);
}

CUresult cuMemsetD2D16(CUdeviceptr dstDevice, size_t dstPitch, unsigned short us, size_t Width, size_t Height) {
    return cuMemsetD2D16Async(dstDevice, dstPitch, us, Width, Height, BLOCKING);
}

CUresult cuMemsetD16Async(CUdeviceptr dstDevice, unsigned short us, size_t N, CUstream hStream) {
    return cuMemsetD2D16Async(dstDevice, 0, us, N, 1, hStream);
}

CUresult cuMemsetD16(CUdeviceptr dstDevice, unsigned short us, size_t N) {
    return cuMemsetD16Async(dstDevice, us, N, BLOCKING);
}

CUresult cuMemsetD2D32Async(CUdeviceptr dstDevice, size_t dstPitch, unsigned ui, size_t Width, size_t Height,
                            CUstream hStream) {
    return fill_submit(fill_box(dstDevice, dstPitch, Width, Height, sizeof ui), ui, sizeof ui, hStream);
}

CUresult cuMemsetD2D32(CUdeviceptr dstDevice, size_t dstPitch, unsigned ui, size_t Width, size_t Height) {
    return cuMemsetD2D32Async(dstDevice, dstPitch, ui, Width, Height, BLOCKING);
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream) {
    return cuMemsetD2D32Async(dstDevice, 0, ui, N, 1, hStream);
}

CUresult cuMemsetD32(CUdeviceptr dstDevice, unsigned ui, size_t N) {
    return cuMemsetD32Async(dstDevice, ui, N, BLOCKING);
}
