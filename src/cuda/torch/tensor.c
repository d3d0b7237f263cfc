#include "cuda/torch/tensor.h"

#include "base/invariant.h"
#include "base/map.h"
#include "check/arithmetic/calls.h"
#include "check/host/hostcheck.h"
#include "check/race.h"
#include "check/uninit/defined.h"
#include "check/uninit/definedness.h"

#include <inttypes.h>

typedef struct TensorWords {
    uint64_t address, use, element_size, dtype, rank;
    int64_t dimensions[]; // sizes, then strides
} TensorWords;

enum { HEADER_WORDS = sizeof(TensorWords) / sizeof(uint64_t), MAX_AXES = 64 }; // each axis at least doubles the size

// From c10::ScalarType.
static PtxType real_type_of(int32_t dtype) {
    static const PtxType types[] = {[5] = PTX_F16,  [6] = PTX_F32,   [7] = PTX_F64,   [8] = PTX_F16,  [9] = PTX_F32,
                                    [10] = PTX_F64, [15] = PTX_BF16, [23] = PTX_E5M2, [24] = PTX_E4M3};
    return (size_t)dtype < COUNT_OF(types) ? types[dtype] : PTX_NONE;
}

// Repeats the box along these axes. Where it has no room for one, there is a box for each step.
static bool add_repeated(TensorBoxes *boxes, TensorBox tensor, const BoxAxis *axes, size_t count) {
    for (; count && tensor.box.axis_count < MAX_BOX_AXES; axes++, count--)
        box_repeat(&tensor.box, axes->count, axes->stride);
    if (!count) return ARRAY_PUSH(boxes, tensor);
    for (uint64_t step = 0; step < axes->count; step++, tensor.address += axes->stride * tensor.box.element_size)
        if (!add_repeated(boxes, tensor, axes + 1, count - 1)) return false;
    return true;
}

// The axes go in the order of their strides, so that any dense layout becomes one run.
bool tensor_boxes_add(TensorBoxes *boxes, const StridedTensor *tensor, int32_t dtype, TensorUse use) {
    BoxAxis axes[MAX_AXES];
    size_t count = 0;
    for (size_t i = 0; i < tensor->rank; i++) {
        BoxAxis axis = {tensor->sizes[i], tensor->strides[i]};
        if (!axis.count) return true;
        if (axis.count == 1 || !axis.stride) continue;
        if (count == MAX_AXES) return false;
        size_t at = count++;
        for (; at && axes[at - 1].stride > axis.stride; at--) axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    return add_repeated(boxes, (TensorBox){tensor->address, use, {tensor->element_size, 1}, real_type_of(dtype)}, axes,
                        count);
}

bool tensor_boxes_add_words(TensorBoxes *boxes, const uint64_t *words, size_t count) {
    for (size_t at = 0; at < count;) {
        const TensorWords *tensor = (const TensorWords *)(words + at);
        at += HEADER_WORDS + 2 * tensor->rank;
        ASSERT(at <= count);
        StridedTensor layout = {tensor->address, tensor->element_size, tensor->rank, tensor->dimensions,
                                tensor->dimensions + tensor->rank};
        if (!tensor_boxes_add(boxes, &layout, (int32_t)tensor->dtype, tensor->use)) return false;
    }
    return true;
}

uint64_t tensor_reach_bytes(const StridedTensor *tensor) {
    uint64_t last = 0;
    for (size_t i = 0; i < tensor->rank; i++) {
        if (!tensor->sizes[i]) return 0;
        last += (tensor->sizes[i] - 1) * tensor->strides[i];
    }
    return (last + 1) * tensor->element_size;
}

static void report_outside(const TensorBox *tensor, const Work *work) {
    const Allocation *near = allocation_space_holds(tensor->address) ? allocation_at(tensor->address) : NULL;
    FindingKind kind = !near ? KIND_INVALID_POINTER : near->freed ? KIND_USE_AFTER_FREE : KIND_OUT_OF_BOUNDS;
    Finding finding = {.kind = kind, .severity = SEVERITY_ERROR, .key = hash_string(work->stack, work->call)};
    if (finding_repeat(kind, finding.key, 1)) return;
    text_printf(&finding.message, "%s %s a tensor of %" PRIu64 " bytes at ", work->call,
                tensor->use & TENSOR_WRITTEN ? "writes" : "reads", box_reach_bytes(&tensor->box));
    describe_pointer(&finding.message, tensor->address);
    text_printf(&finding.hint, "%s",
                kind == KIND_USE_AFTER_FREE ? "keep a tensor's memory for as long as it, or a graph that uses it, lives"
                                            : "check the pointer and the shape that the tensor was made from");
    finding_at_host(&finding, ROLE_CALL, work->stack, "%s", "");
    if (near) finding_at_allocation(&finding, near);
    finding_send(&finding);
}

bool tensor_boxes_check(const TensorBoxes *boxes, const Work *work) {
    ARRAY_EACH (tensor, boxes) {
        if (tensor_bytes(tensor->address, box_reach_bytes(&tensor->box))) continue;
        report_outside(tensor, work);
        return false;
    }
    return true;
}

typedef struct TensorWalk {
    Allocation *allocation;
    const Work *work;
} TensorWalk;

// As for the host, bytes that were merely never written pass: they may be padding.
static bool fetch_range(void *context, uint64_t offset, uint64_t size) {
    const TensorWalk *walk = context;
    defined_operate(walk->allocation, offset, size, walk->work->call, walk->work->stack);
    return true;
}

static bool define_range(void *context, uint64_t offset, uint64_t size) {
    defined_write(((const TensorWalk *)context)->allocation, offset, size);
    return true;
}

static bool range_is_defined(void *shadow, uint64_t offset, uint64_t size) {
    return definedness_test_range(shadow, offset, size);
}

bool tensor_boxes_are_defined(const TensorBoxes *boxes) {
    ARRAY_EACH (tensor, boxes) {
        Allocation *allocation =
            tensor->use & TENSOR_READ && tensor_bytes(tensor->address, box_reach_bytes(&tensor->box))
                ? allocation_holding(tensor->address)
                : NULL;
        Definedness *shadow = allocation ? allocation->definedness : NULL;
        if (shadow && !shadow->whole &&
            !box_each_range(&tensor->box, tensor->address - allocation->address, EVERY_BYTE, range_is_defined, shadow))
            return false;
    }
    return true;
}

static bool is_updated(const TensorBox *tensor) { return tensor->use & TENSOR_READ && tensor->use & TENSOR_WRITTEN; }

Finiteness tensor_boxes_worst_updated(const TensorBoxes *boxes) {
    Finiteness worst = IS_FINITE;
    ARRAY_EACH (tensor, boxes) {
        if (!is_updated(tensor) || !tensor_bytes(tensor->address, box_reach_bytes(&tensor->box))) continue;
        Allocation *allocation = allocation_holding(tensor->address);
        CallOperand input = {allocation, tensor->address - allocation->address, tensor->box, tensor->real_type};
        worst = max_u64(worst, call_worst_input(&input));
    }
    return worst;
}

Finiteness tensor_worst_number(const StridedTensor *tensor, int32_t dtype) {
    Allocation bytes = {.data = (uint8_t *)tensor->address};
    return call_worst_input(&(CallOperand){&bytes, 0, {tensor->element_size, 1}, real_type_of(dtype)});
}

static void touch(const TensorBox *tensor, const Work *work, AccessKind kind, CallFaults *faults) {
    TensorWalk walk = {allocation_holding(tensor->address), work};
    if (!walk.allocation) return;
    uint64_t origin = tensor->address - walk.allocation->address;
    if (kind == ACCESS_WRITE || !(tensor->use & TENSOR_WRITTEN))
        race_stream_access(access_of_box(work, kind, walk.allocation, origin, &tensor->box));
    const Definedness *shadow = walk.allocation->definedness;
    if (!shadow || tensor->use & TENSOR_MOVED) return;
    bool is_gone = kind == ACCESS_READ && is_updated(tensor);
    CallOperand operand = {walk.allocation, origin, tensor->box, is_gone ? PTX_NONE : tensor->real_type};
    (kind == ACCESS_READ ? call_faults_read : call_faults_write)(faults, &operand);
    if (kind == ACCESS_WRITE ? !shadow->whole || shadow->written.by_kernels->site : shadow->has_computed)
        box_each_range(&tensor->box, origin, EVERY_BYTE, kind == ACCESS_WRITE ? define_range : fetch_range, &walk);
}

void tensor_boxes_touch(const TensorBoxes *boxes, Finiteness given, const Work *work) {
    CallFaults faults = {.given = given};
    ARRAY_EACH (tensor, boxes)
        if (tensor->use & TENSOR_READ) touch(tensor, work, ACCESS_READ, &faults);
    ARRAY_EACH (tensor, boxes)
        if (tensor->use & TENSOR_WRITTEN) touch(tensor, work, ACCESS_WRITE, &faults);
    call_faults_end(&faults, work);
}

uint8_t *tensor_bytes(uint64_t address, uint64_t size) {
    const Allocation *allocation = allocation_holding(address);
    if (!allocation || size > allocation->address + allocation->size - address) return NULL;
    return allocation->data + (address - allocation->address);
}
