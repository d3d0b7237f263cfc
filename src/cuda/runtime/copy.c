// The runtime API's spellings of copies and fills.
#include "cuda/driver/memory/copy.h"

#include "cuda/driver/memory/cuda_array.h"
#include "cuda/runtime/runtime.h"

#define ERROR_INVALID_DIRECTION ((CUresult)cudaErrorInvalidMemcpyDirection)

typedef enum cudaMemcpyKind Kind;

static CUresult apply_kind(Kind kind, CopySide *to, CopySide *from) {
    if ((unsigned)kind > cudaMemcpyDefault)
        return call_fail(ERROR_INVALID_DIRECTION, KIND_INVALID_COPY, SEVERITY_ERROR,
                         "%d is not a cudaMemcpyKind\nhint: the size comes before the direction", kind);
    if (kind == cudaMemcpyDefault) return CUDA_SUCCESS;
    to->claim = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice ? CLAIM_DEVICE : CLAIM_HOST;
    from->claim = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice ? CLAIM_DEVICE : CLAIM_HOST;
    return CUDA_SUCCESS;
}

// A symbol or an array is always on the device.
static CUresult check_direction(const CopySide *side, bool is_fixed, const char *which) {
    if (!is_fixed || side->claim != CLAIM_HOST) return CUDA_SUCCESS;
    return call_fail(ERROR_INVALID_DIRECTION, KIND_INVALID_COPY, SEVERITY_ERROR,
                     "the direction puts the %s on the host, but it is on the device\nhint: use cudaMemcpyDefault",
                     which);
}

static CUresult direct(CopyRequest *request, Kind kind) {
    Copy *box = &request->box;
    CUresult result = apply_kind(kind, &box->to, &box->from);
    if (!result) result = check_direction(&box->to, request->to_array || box->to.allocation, "destination");
    if (!result) result = check_direction(&box->from, request->from_array || box->from.allocation, "source");
    if (result) define_destination(box);
    return result;
}

static cudaError_t submit(CopyRequest request, Kind kind, cudaStream_t stream) {
    CUresult result = direct(&request, kind);
    return runtime_result(result ? result : copy_submit(&request, stream));
}

static CopySide at(const void *pointer, size_t pitch) { return (CopySide){(uint64_t)pointer, .pitch = pitch}; }

static cudaError_t submit_linear(CopySide to, CopySide from, size_t count, Kind kind, cudaStream_t stream) {
    return submit((CopyRequest){{to, from, count, 1, 1, .dimensions = 1}}, kind, stream);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, Kind kind, cudaStream_t stream) {
    return submit_linear(at(dst, 0), at(src, 0), count, kind, stream);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, Kind kind) {
    return cudaMemcpyAsync(dst, src, count, kind, BLOCKING);
}

static cudaError_t check_devices(int to, int from) {
    CUresult result = device_check(to);
    return runtime_result(result ? result : device_check(from));
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice, size_t count,
                                cudaStream_t stream) {
    cudaError_t error = check_devices(dstDevice, srcDevice);
    return error ? error : cudaMemcpyAsync(dst, src, count, cudaMemcpyDefault, stream);
}

cudaError_t cudaMemcpyPeer(void *dst, int dstDevice, const void *src, int srcDevice, size_t count) {
    return cudaMemcpyPeerAsync(dst, dstDevice, src, srcDevice, count, BLOCKING);
}

cudaError_t cudaMemcpyToSymbolAsync(const void *symbol, const void *src, size_t count, size_t offset, Kind kind,
                                    cudaStream_t stream) {
    CopySide to = {offset};
    cudaError_t error = runtime_symbol(symbol, &to.allocation);
    return error ? error : submit_linear(to, at(src, 0), count, kind, stream);
}

cudaError_t cudaMemcpyToSymbol(const void *symbol, const void *src, size_t count, size_t offset, Kind kind) {
    return cudaMemcpyToSymbolAsync(symbol, src, count, offset, kind, BLOCKING);
}

cudaError_t cudaMemcpyFromSymbolAsync(void *dst, const void *symbol, size_t count, size_t offset, Kind kind,
                                      cudaStream_t stream) {
    CopySide from = {offset};
    cudaError_t error = runtime_symbol(symbol, &from.allocation);
    return error ? error : submit_linear(at(dst, 0), from, count, kind, stream);
}

cudaError_t cudaMemcpyFromSymbol(void *dst, const void *symbol, size_t count, size_t offset, Kind kind) {
    return cudaMemcpyFromSymbolAsync(dst, symbol, count, offset, kind, BLOCKING);
}

static Copy plane(CopySide to, CopySide from, size_t width, size_t height) {
    return (Copy){to, from, width, height, 1, .dimensions = 2};
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width, size_t height,
                              Kind kind, cudaStream_t stream) {
    return submit((CopyRequest){plane(at(dst, dpitch), at(src, spitch), width, height)}, kind, stream);
}

cudaError_t cudaMemcpy2D(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width, size_t height,
                         Kind kind) {
    return cudaMemcpy2DAsync(dst, dpitch, src, spitch, width, height, kind, BLOCKING);
}

static cudaError_t check_array(cudaArray_const_t handle) {
    CudaArray *array;
    return runtime_result(array_find((CUarray)handle, &array));
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t dst, size_t wOffset, size_t hOffset, const void *src, size_t spitch,
                                     size_t width, size_t height, Kind kind, cudaStream_t stream) {
    // A single row needs no pitch.
    Copy box =
        plane((CopySide){.x = wOffset, .y = hOffset}, at(src, !spitch && height == 1 ? width : spitch), width, height);
    cudaError_t error = check_array(dst);
    return error ? error : submit((CopyRequest){box, .to_array = (CUarray)dst}, kind, stream);
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t dst, size_t wOffset, size_t hOffset, const void *src, size_t spitch,
                                size_t width, size_t height, Kind kind) {
    return cudaMemcpy2DToArrayAsync(dst, wOffset, hOffset, src, spitch, width, height, kind, BLOCKING);
}

cudaError_t cudaMemcpy2DFromArrayAsync(void *dst, size_t dpitch, cudaArray_const_t src, size_t wOffset, size_t hOffset,
                                       size_t width, size_t height, Kind kind, cudaStream_t stream) {
    Copy box =
        plane(at(dst, !dpitch && height == 1 ? width : dpitch), (CopySide){.x = wOffset, .y = hOffset}, width, height);
    cudaError_t error = check_array(src);
    return error ? error : submit((CopyRequest){box, .from_array = (CUarray)src}, kind, stream);
}

cudaError_t cudaMemcpy2DFromArray(void *dst, size_t dpitch, cudaArray_const_t src, size_t wOffset, size_t hOffset,
                                  size_t width, size_t height, Kind kind) {
    return cudaMemcpy2DFromArrayAsync(dst, dpitch, src, wOffset, hOffset, width, height, kind, BLOCKING);
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t dst, size_t wOffsetDst, size_t hOffsetDst, cudaArray_const_t src,
                                     size_t wOffsetSrc, size_t hOffsetSrc, size_t width, size_t height, Kind kind) {
    CopySide to = {.x = wOffsetDst, .y = hOffsetDst}, from = {.x = wOffsetSrc, .y = hOffsetSrc};
    cudaError_t error = check_array(dst);
    if (!error) error = check_array(src);
    if (error) return error;
    return submit((CopyRequest){plane(to, from, width, height), (CUarray)dst, (CUarray)src}, kind, BLOCKING);
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t dst, size_t wOffset, size_t hOffset, const void *src, size_t count,
                                   Kind kind, cudaStream_t stream) {
    CopySide to;
    CUresult result = array_linear_side((CUarray)dst, wOffset, hOffset, count, &to);
    return result ? runtime_result(result) : submit_linear(to, at(src, 0), count, kind, stream);
}

cudaError_t cudaMemcpyToArray(cudaArray_t dst, size_t wOffset, size_t hOffset, const void *src, size_t count,
                              Kind kind) {
    return cudaMemcpyToArrayAsync(dst, wOffset, hOffset, src, count, kind, BLOCKING);
}

cudaError_t cudaMemcpyFromArrayAsync(void *dst, cudaArray_const_t src, size_t wOffset, size_t hOffset, size_t count,
                                     Kind kind, cudaStream_t stream) {
    CopySide from;
    CUresult result = array_linear_side((CUarray)src, wOffset, hOffset, count, &from);
    return result ? runtime_result(result) : submit_linear(at(dst, 0), from, count, kind, stream);
}

cudaError_t cudaMemcpyFromArray(void *dst, cudaArray_const_t src, size_t wOffset, size_t hOffset, size_t count,
                                Kind kind) {
    return cudaMemcpyFromArrayAsync(dst, src, wOffset, hOffset, count, kind, BLOCKING);
}

cudaError_t cudaMemcpyArrayToArray(cudaArray_t dst, size_t wOffsetDst, size_t hOffsetDst, cudaArray_const_t src,
                                   size_t wOffsetSrc, size_t hOffsetSrc, size_t count, Kind kind) {
    CopySide to, from;
    CUresult result = array_linear_side((CUarray)dst, wOffsetDst, hOffsetDst, count, &to);
    if (!result) result = array_linear_side((CUarray)src, wOffsetSrc, hOffsetSrc, count, &from);
    return result ? runtime_result(result) : submit_linear(to, from, count, kind, BLOCKING);
}

// Positions and widths count an array's elements where there is one, and bytes otherwise.
static CUresult side_element(cudaArray_t array, const void *pointer, const char *side, size_t *size) {
    *size = 1;
    if (!array == !pointer)
        return FAIL_VALUE("%s of %sArray and %sPtr %s set\nhint: zero the parameters, then set one of the two",
                          array ? "both" : "neither", side, side, array ? "are" : "is");
    return array ? array_element_size((CUarray)array, size) : CUDA_SUCCESS;
}

cudaError_t copy_parameters_to_driver(const struct cudaMemcpy3DParms *from, CUDA_MEMCPY3D *to) {
    size_t source_element, target_element;
    CopyRequest claims = {.to_array = (CUarray)from->dstArray, .from_array = (CUarray)from->srcArray};
    CUresult result = side_element(from->srcArray, from->srcPtr.ptr, "src", &source_element);
    if (!result) result = side_element(from->dstArray, from->dstPtr.ptr, "dst", &target_element);
    if (!result) result = direct(&claims, from->kind);
    if (!result && from->srcArray && from->dstArray && source_element != target_element)
        result = FAIL_VALUE("the arrays' elements have %zu and %zu bytes", source_element, target_element);
    if (result) return runtime_result(result);
#define SIDE(side, element, claim) \
    .side##XInBytes = from->side##Pos.x * (element), .side##Y = from->side##Pos.y, .side##Z = from->side##Pos.z, \
    .side##MemoryType = copy_memory_type(claim, from->side##Array), .side##Host = from->side##Ptr.ptr, \
    .side##Device = (CUdeviceptr)from->side##Ptr.ptr, .side##Array = (CUarray)from->side##Array, \
    .side##Pitch = from->side##Ptr.pitch, .side##Height = from->side##Ptr.ysize
    *to = (CUDA_MEMCPY3D){SIDE(src, source_element, claims.box.from.claim),
                          SIDE(dst, target_element, claims.box.to.claim),
                          .WidthInBytes = from->extent.width * max_u64(source_element, target_element),
                          .Height = from->extent.height, .Depth = from->extent.depth};
#undef SIDE
    return cudaSuccess;
}

static Kind kind_between(CUmemorytype to, CUmemorytype from) {
    if (to == CU_MEMORYTYPE_UNIFIED || from == CU_MEMORYTYPE_UNIFIED) return cudaMemcpyDefault;
    if (to == CU_MEMORYTYPE_HOST) return from == CU_MEMORYTYPE_HOST ? cudaMemcpyHostToHost : cudaMemcpyDeviceToHost;
    return from == CU_MEMORYTYPE_HOST ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToDevice;
}

static size_t element_of(CUarray array) {
    size_t size = 1;
    return array && array_element_size(array, &size) ? 1 : size;
}

void copy_parameters_from_driver(const CUDA_MEMCPY3D *from, struct cudaMemcpy3DParms *to) {
    size_t source_element = element_of(from->srcArray), target_element = element_of(from->dstArray);
#define SIDE(side, element) \
    .side##Array = (cudaArray_t)from->side##Array, \
    .side##Pos = {from->side##XInBytes / (element), from->side##Y, from->side##Z}, \
    .side##Ptr = {from->side##Host ? (void *)from->side##Host : (void *)from->side##Device, from->side##Pitch, \
                  from->side##Pitch, from->side##Height}
    *to = (struct cudaMemcpy3DParms){
        SIDE(src, source_element), SIDE(dst, target_element),
        .extent = {from->WidthInBytes / max_u64(source_element, target_element), from->Height, from->Depth},
        .kind = kind_between(from->dstMemoryType, from->srcMemoryType)};
#undef SIDE
}

cudaError_t cudaMemcpy3DAsync(const struct cudaMemcpy3DParms *p, cudaStream_t stream) {
    CUDA_MEMCPY3D described;
    cudaError_t error = runtime_result(CHECK_IN(p));
    if (!error) error = copy_parameters_to_driver(p, &described);
    if (!error && (p->srcArray || p->dstArray) && p->extent.width && !(p->extent.height && p->extent.depth))
        call_report(KIND_INVALID_COPY, SEVERITY_WARNING,
                    "copies nothing: the extent's %s is 0\nhint: an array is made with 0 for a dimension that it "
                    "lacks, but a copy needs 1 there",
                    p->extent.height ? "depth" : "height");
    return error ? error : runtime_result(copy_described(&described, 3, stream));
}

cudaError_t cudaMemcpy3D(const struct cudaMemcpy3DParms *p) { return cudaMemcpy3DAsync(p, BLOCKING); }

cudaError_t cudaMemcpy3DPeerAsync(const struct cudaMemcpy3DPeerParms *p, cudaStream_t stream) {
    cudaError_t error = runtime_result(CHECK_IN(p));
    if (!error) error = check_devices(p->dstDevice, p->srcDevice);
    if (error) return error;
    struct cudaMemcpy3DParms plain = {p->srcArray, p->srcPos, p->srcPtr, p->dstArray,
                                      p->dstPos,   p->dstPtr, p->extent, cudaMemcpyDefault};
    return cudaMemcpy3DAsync(&plain, stream);
}

cudaError_t cudaMemcpy3DPeer(const struct cudaMemcpy3DPeerParms *p) { return cudaMemcpy3DPeerAsync(p, BLOCKING); }

// A word of equal bytes, such as -1 or 0x3f3f3f3f, gives what it says.
static void check_fill_value(int value, size_t count) {
    if ((value >= INT8_MIN && value <= UINT8_MAX) || (unsigned)value == (uint8_t)value * 0x01010101u) return;
    if (count)
        call_report(KIND_INVALID_COPY, SEVERITY_WARNING,
                    "is given the value %d, but sets each byte to %d\nhint: it fills bytes, not elements; use a "
                    "kernel, or cuMemsetD32",
                    value, (uint8_t)value);
    else
        call_report(KIND_INVALID_COPY, SEVERITY_WARNING,
                    "sets 0 bytes to the value %d\nhint: the value comes before the size", value);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    check_fill_value(value, count);
    return runtime_result(cuMemsetD8Async((CUdeviceptr)devPtr, value, count, stream));
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count) {
    return cudaMemsetAsync(devPtr, value, count, BLOCKING);
}

cudaError_t cudaMemset2DAsync(void *devPtr, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
    return runtime_result(cuMemsetD2D8Async((CUdeviceptr)devPtr, pitch, value, width, height, stream));
}

cudaError_t cudaMemset2D(void *devPtr, size_t pitch, int value, size_t width, size_t height) {
    return cudaMemset2DAsync(devPtr, pitch, value, width, height, BLOCKING);
}

cudaError_t cudaMemset3DAsync(struct cudaPitchedPtr pitchedDevPtr, int value, struct cudaExtent extent,
                              cudaStream_t stream) {
    Copy box = {at(pitchedDevPtr.ptr, pitchedDevPtr.pitch), .width = extent.width, extent.height, extent.depth,
                .dimensions = extent.depth > 1 ? 3 : 2};
    box.to.slice_rows = pitchedDevPtr.ysize;
    return runtime_result(fill_submit(box, (uint8_t)value, 1, stream));
}

cudaError_t cudaMemset3D(struct cudaPitchedPtr pitchedDevPtr, int value, struct cudaExtent extent) {
    return cudaMemset3DAsync(pitchedDevPtr, value, extent, BLOCKING);
}
