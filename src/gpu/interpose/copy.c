// Copies and fills go through the same checks as on the virtual device, unless a side is foreign or an array.
#include "gpu/interpose/memory.h"
#include "gpu/interpose/sample/sample.h"
#include "gpu/monitor/allocations.h"
#include "gpu/monitor/launches.h"

// Gives whether the side can be checked. If the model cannot tell its allocation, that is put in `meant`.
static bool place_side(CopySide *side, Allocation *meant) {
    if (allocation_holding(side->address)) return true;
    bool is_drivers = is_foreign(side->address);
    if (side->claim == CLAIM_HOST) return !is_drivers;
    if (!gpu_memory_find_meant(side->address, !is_drivers, meant)) return !is_drivers;
    side->allocation = meant;
    side->address -= meant->address;
    return true;
}

// A check may cut the copy down, so that it does not overrun a host object.
static CUresult check_known(Copy *copy, const CUstream *stream) {
    Copy placed = *copy;
    Allocation to, from;
    if (!place_side(&placed.to, &to) || !place_side(&placed.from, &from)) return CUDA_SUCCESS;
    CUresult result = check_copy(&placed);
    if (!result) sample_before_copy(&placed, stream);
    *copy = (Copy){copy->to, copy->from, placed.width, placed.height, placed.depth, placed.dimensions};
    return result;
}

static CUresult check_linear(uint64_t to, Claim to_claim, uint64_t from, Claim from_claim, size_t *size,
                             const CUstream *stream) {
    Copy copy = {{to, to_claim}, {from, from_claim}, *size, 1, 1, 1};
    CUresult result = check_known(&copy, stream);
    *size = copy.width;
    return result;
}

// X(entry point, its form for streams, the destination's type and claim, the source's)
#define LINEAR_COPIES(X) \
    X(cuMemcpy, cuMemcpyAsync, CUdeviceptr, ANY, CUdeviceptr, ANY) \
    X(cuMemcpyHtoD, cuMemcpyHtoDAsync, CUdeviceptr, DEVICE, const void *, HOST) \
    X(cuMemcpyDtoH, cuMemcpyDtoHAsync, void *, HOST, CUdeviceptr, DEVICE) \
    X(cuMemcpyDtoD, cuMemcpyDtoDAsync, CUdeviceptr, DEVICE, CUdeviceptr, DEVICE)

#define X(name, async_name, To, to_claim, From, from_claim) \
    static CUresult on_##name(To to, From from, size_t size) { \
        uint64_t latest = launches_latest(); \
        CUresult result = \
            check_linear((uintptr_t)to, CLAIM_##to_claim, (uintptr_t)from, CLAIM_##from_claim, &size, NULL) \
                ?: ONWARD(name)(to, from, size); \
        if (!result && size && CLAIM_##to_claim == CLAIM_HOST) launches_settle_stream(latest, meant_stream(NULL)); \
        return result; \
    } \
    static CUresult on_##async_name(To to, From from, size_t size, CUstream stream) { \
        return check_linear((uintptr_t)to, CLAIM_##to_claim, (uintptr_t)from, CLAIM_##from_claim, &size, &stream) \
                   ?: ONWARD(async_name)(to, from, size, stream); \
    }
LINEAR_COPIES(X)
#undef X

static CopySide side_of(CUmemorytype type, const void *host, CUdeviceptr device, size_t pitch, size_t x, size_t y) {
    Claim claim = type == CU_MEMORYTYPE_HOST ? CLAIM_HOST : type == CU_MEMORYTYPE_DEVICE ? CLAIM_DEVICE : CLAIM_ANY;
    return (CopySide){type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device, claim, pitch, .x = x, .y = y};
}

#define SIDE(box, end) \
    side_of((box)->end##MemoryType, (box)->end##Host, (box)->end##Device, (box)->end##Pitch, (box)->end##XInBytes, \
            (box)->end##Y)

static bool is_linear(CUmemorytype type) { return type != CU_MEMORYTYPE_ARRAY; }

// A pitch of 0 stands for the width.
static CUresult check_box(Copy *copy, const CUstream *stream) {
    if (!copy->to.pitch) copy->to.pitch = copy->width + copy->to.x;
    if (!copy->from.pitch) copy->from.pitch = copy->width + copy->from.x;
    if (!copy->to.slice_rows) copy->to.slice_rows = copy->height + copy->to.y;
    if (!copy->from.slice_rows) copy->from.slice_rows = copy->height + copy->from.y;
    return check_known(copy, stream);
}

static CUresult check_2d(const CUDA_MEMCPY2D *pCopy, CUDA_MEMCPY2D *box, const CUstream *stream) {
    CUresult result = CHECK_IN(pCopy);
    if (result) return result;
    *box = *pCopy;
    if (!is_linear(box->srcMemoryType) || !is_linear(box->dstMemoryType)) return CUDA_SUCCESS;
    Copy copy = {SIDE(box, dst), SIDE(box, src), box->WidthInBytes, box->Height, 1, 2};
    result = check_box(&copy, stream);
    box->WidthInBytes = copy.width;
    box->Height = copy.height;
    return result;
}

static CUresult check_3d(const CUDA_MEMCPY3D *pCopy, CUDA_MEMCPY3D *box, const CUstream *stream) {
    CUresult result = CHECK_IN(pCopy);
    if (result) return result;
    *box = *pCopy;
    if (!is_linear(box->srcMemoryType) || !is_linear(box->dstMemoryType)) return CUDA_SUCCESS;
    Copy copy = {SIDE(box, dst), SIDE(box, src), box->WidthInBytes, box->Height, box->Depth, 3};
    copy.to.slice_rows = box->dstHeight;
    copy.to.z = box->dstZ;
    copy.from.slice_rows = box->srcHeight;
    copy.from.z = box->srcZ;
    result = check_box(&copy, stream);
    box->WidthInBytes = copy.width;
    box->Height = copy.height;
    box->Depth = copy.depth;
    return result;
}

static CUresult copy_2d(const CUDA_MEMCPY2D *given) {
    CUDA_MEMCPY2D box;
    return check_2d(given, &box, NULL) ?: ONWARD(cuMemcpy2D)(&box);
}

static CUresult copy_2d_async(const CUDA_MEMCPY2D *given, CUstream stream) {
    CUDA_MEMCPY2D box;
    return check_2d(given, &box, &stream) ?: ONWARD(cuMemcpy2DAsync)(&box, stream);
}

static CUresult copy_3d(const CUDA_MEMCPY3D *given) {
    CUDA_MEMCPY3D box;
    return check_3d(given, &box, NULL) ?: ONWARD(cuMemcpy3D)(&box);
}

static CUresult copy_3d_async(const CUDA_MEMCPY3D *given, CUstream stream) {
    CUDA_MEMCPY3D box;
    return check_3d(given, &box, &stream) ?: ONWARD(cuMemcpy3DAsync)(&box, stream);
}

static CUresult check_set(CUdeviceptr to, size_t pitch, size_t count, size_t rows, unsigned element,
                          unsigned dimensions, const CUstream *stream) {
    uint64_t width;
    if (__builtin_mul_overflow(count, element, &width)) width = UINT64_MAX;
    Copy fill = {{to, .pitch = pitch}, .width = width, .height = rows, .depth = 1, .dimensions = dimensions};
    Allocation meant;
    if (!place_side(&fill.to, &meant)) return CUDA_SUCCESS;
    CUresult result = check_fill(&fill, element);
    if (!result) sample_before_copy(&fill, stream);
    return result;
}

#define FILLS(X) X(8, unsigned char) X(16, unsigned short) X(32, unsigned)

#define X(bits, Value) \
    static CUresult fill_##bits(CUdeviceptr to, Value value, size_t count) { \
        return check_set(to, 0, count, 1, sizeof value, 1, NULL) ?: ONWARD(cuMemsetD##bits)(to, value, count); \
    } \
    static CUresult fill_async_##bits(CUdeviceptr to, Value value, size_t count, CUstream stream) { \
        return check_set(to, 0, count, 1, sizeof value, 1, &stream) \
                   ?: ONWARD(cuMemsetD##bits##Async)(to, value, count, stream); \
    } \
    static CUresult fill_2d_##bits(CUdeviceptr to, size_t pitch, Value value, size_t count, size_t rows) { \
        return check_set(to, pitch, count, rows, sizeof value, 2, NULL) \
                   ?: ONWARD(cuMemsetD2D##bits)(to, pitch, value, count, rows); \
    } \
    static CUresult fill_2d_async_##bits(CUdeviceptr to, size_t pitch, Value value, size_t count, size_t rows, \
                                         CUstream stream) { \
        return check_set(to, pitch, count, rows, sizeof value, 2, &stream) \
                   ?: ONWARD(cuMemsetD2D##bits##Async)(to, pitch, value, count, rows, stream); \
    }
FILLS(X)
#undef X

#define LINEAR_HOOKS(name, async_name, ...) HOOK(name, on_##name), HOOK(async_name, on_##async_name),
#define FILL_HOOKS(bits, Value) \
    HOOK(cuMemsetD##bits, fill_##bits), HOOK(cuMemsetD##bits##Async, fill_async_##bits), \
        HOOK(cuMemsetD2D##bits, fill_2d_##bits), HOOK(cuMemsetD2D##bits##Async, fill_2d_async_##bits),

const Hook copy_hooks[] = {
    HOOK(cuMemcpy2D, copy_2d), HOOK(cuMemcpy2DUnaligned, copy_2d),   HOOK(cuMemcpy2DAsync, copy_2d_async),
    HOOK(cuMemcpy3D, copy_3d), HOOK(cuMemcpy3DAsync, copy_3d_async), LINEAR_COPIES(LINEAR_HOOKS) FILLS(FILL_HOOKS){0},
};
