// C++'s exceptions pass through here, so all that a call holds is released by a cleanup function.
#include "cuda/torch/kernel.h"

#include "base/map.h"
#include "base/pages.h"
#include "check/arithmetic/calls.h"
#include "cuda/torch/allocator.h"
#include "cuda/torch/call.h"
#include "cuda/torch/dispatcher.h"
#include "cuda/torch/operator.h"
#include "cuda/torch/seeds.h"
#include "cuda/torch/shapes.h"
#include "framework/libtorch.h"
#include "host/host.h"

#include <string.h>

enum { TYPE_UINT8 = 0, TYPE_HALF = 5, TYPE_COMPLEX_HALF = 8, TYPE_BOOL = 11, TYPE_BFLOAT16 = 15, TYPE_BITS = 64 };
enum { NARROW_TYPES = 1 << TYPE_HALF | 1 << TYPE_COMPLEX_HALF | 1 << TYPE_BFLOAT16, MAX_COMPARED = 8 };

struct TorchKernel {
    BoxedKernel python;
    const KernelTraits *traits;
    uint64_t proven_types; // a bit for each that Python's kernel has computed with
};

// A tensor of the device among the arguments.
typedef struct TorchOperand {
    TorchValue *value;
    StridedTensor layout;
    int32_t type;
    TensorUse use;
    uint8_t *bytes;
    uint64_t reach;
    // Once there is an alias, it and the tensor change places; this handle has the one that `value` has not.
    TensorHandle other;
    const TorchTensor *alias;
    bool is_in_list;
} TorchOperand;

typedef struct TorchCall {
    const KernelTraits *traits;
    OperatorPlace place;
    ARRAY(TorchOperand) operands;
    ARRAY(TorchList *) lists; // retained
    TensorBoxes boxes;
    uint64_t types;
    Finiteness given;
    bool is_seeded, is_entered;
} TorchCall;

static Map kernels; // by Python's functor; it does not change once torch is imported

static void exchange(TorchTensor **a, TorchTensor **b) {
    TorchTensor *first = *a;
    *a = *b;
    *b = first;
}

static void end_seeding(TorchCall *call) {
    if (call->is_seeded) warpcheck_seeding_end();
    call->is_seeded = false;
}

static void call_clean_up(TorchCall *call) {
    end_seeding(call);
    if (call->is_entered) call_leave(NULL);
    ARRAY_EACH (operand, &call->operands) {
        if (!operand->other) continue;
        // A list may be the caller's own.
        if (operand->is_in_list && operand->value->tag == TAG_TENSOR && operand->value->tensor == operand->alias)
            exchange(&operand->value->tensor, operand->other);
        aoti.delete_tensor_object((void *)operand->other);
    }
    ARRAY_EACH (list, &call->lists) torch_object_release(&(*list)->object);
    ARRAY_FREE(&call->operands);
    ARRAY_FREE(&call->lists);
    ARRAY_FREE(&call->boxes);
}

// ---- Arguments. Each of these gives false if the call is Python's.

static bool read_host_number(TorchCall *call, TorchValue *value) {
    StridedTensor layout;
    int32_t type;
    if (!call->traits->takes_host_numbers || !torch_tensor_layout(&value->tensor, &layout, &type) || layout.rank)
        return false;
    call->given = max_u64(call->given, tensor_worst_number(&layout, type));
    return true;
}

static bool read_tensor(TorchCall *call, TorchValue *value, TensorUse use, ParameterKind kind) {
    if (value->tag != TAG_TENSOR) return value->tag == TAG_NONE;
    TensorClass class = torch_tensor_class(&value->tensor);
    if (class == CLASS_UNDEFINED || class == CLASS_OTHER) return class == CLASS_UNDEFINED;
    if (class == CLASS_PLAIN_CPU) return !(use & TENSOR_WRITTEN) && read_host_number(call, value);
    TorchOperand operand = {value, .use = use, .is_in_list = kind != PARAMETER_TENSOR};
    int32_t device;
    if (!torch_tensor_layout(&value->tensor, &operand.layout, &operand.type) || operand.type >= TYPE_BITS ||
        aoti.get_device_index(&value->tensor, &device) || (call->operands.count && device != call->place.device) ||
        (kind == PARAMETER_INDICES && (operand.type == TYPE_BOOL || operand.type == TYPE_UINT8)))
        return false;
    call->place.device = device;
    call->types |= (uint64_t)1 << operand.type;
    operand.reach = tensor_reach_bytes(&operand.layout);
    operand.bytes = operand.reach ? tensor_bytes(operand.layout.address, operand.reach) : NULL;
    return (operand.bytes || !operand.reach) && ARRAY_PUSH(&call->operands, operand) &&
           tensor_boxes_add(&call->boxes, &operand.layout, operand.type, use);
}

static bool read_list(TorchCall *call, TorchValue *value, TensorUse use, ParameterKind kind) {
    if (value->tag == TAG_NONE) return true;
    TorchList *list = value->list;
    size_t count = list->values.end - list->values.begin;
    if (!ARRAY_RESERVE(&call->operands, call->operands.count + count) ||
        !ARRAY_RESERVE(&call->boxes, call->boxes.count + count) || !ARRAY_PUSH(&call->lists, list))
        return false;
    torch_object_retain(&list->object);
    for (TorchValue *item = list->values.begin; item < list->values.end; item++)
        if (!read_tensor(call, item, use, kind)) return false;
    return true;
}

static bool is_training(const KernelTraits *traits, const TorchValue *arguments) {
    for (unsigned i = 0; i < traits->parameter_count; i++)
        if (traits->parameters[i].kind == PARAMETER_TRAINING) return arguments[i].flag;
    return true;
}

static bool read_argument(TorchCall *call, TorchValue *arguments, unsigned index) {
    KernelParameter parameter = call->traits->parameters[index];
    TorchValue *value = &arguments[index];
    if (parameter.written_in_training && is_training(call->traits, arguments)) parameter.use |= TENSOR_WRITTEN;
    if (value->tag == TAG_DOUBLE) call->given = max_u64(call->given, call_worst_number(value->real));
    if (value->tag == TAG_COMPLEX) call->given = IS_NAN; // for all that we know
    switch ((ParameterKind)parameter.kind) {
    case PARAMETER_TENSOR: return read_tensor(call, value, parameter.use, parameter.kind);
    case PARAMETER_TENSORS:
    case PARAMETER_INDICES: return read_list(call, value, parameter.use, parameter.kind);
    case PARAMETER_IS_NONE: return value->tag == TAG_NONE;
    case PARAMETER_IS_FALSE: return !value->flag;
    case PARAMETER_IS_FIRST_TYPE: return call->operands.count && value->integer == call->operands.items->type;
    default: return true;
    }
}

static bool overlap(const uint8_t *a, uint64_t a_size, const uint8_t *b, uint64_t b_size) {
    return (uintptr_t)a < (uintptr_t)b + b_size && (uintptr_t)b < (uintptr_t)a + a_size;
}

// Our aliases share no storage, so PyTorch could not refuse an overlap. Nor does it, among the many tensors of lists.
static bool writes_overlap(const TorchCall *call) {
    if (call->operands.count > MAX_COMPARED) return false;
    ARRAY_EACH (written, &call->operands)
        ARRAY_EACH (other, &call->operands)
            if (written->use & TENSOR_WRITTEN && other != written &&
                overlap(written->bytes, written->reach, other->bytes, other->reach))
                return true;
    return false;
}

static bool read_arguments(TorchCall *call, TorchValue *arguments) {
    for (unsigned i = 0; i < call->traits->parameter_count; i++)
        if (!read_argument(call, arguments, i)) return false;
    return call->operands.count && !writes_overlap(call) && !torch_cpu_autocasts();
}

static bool is_our_turn(TorchCall *call) {
    OperatorTurn turn;
    return !aoti.get_current_cuda_stream(call->place.device, &call->place.stream) &&
           !warpcheck_operator_wait(&call->place, &turn) && turn == TURN_NOW &&
           !(call->traits->moves && operator_needs_moves(&call->boxes, call->traits->picks));
}

static void put_aliases(TorchCall *call) {
    ARRAY_EACH (operand, &call->operands) {
        const StridedTensor *layout = &operand->layout;
        if (aoti.create_tensor_from_blob(operand->bytes, (int64_t)layout->rank, layout->sizes, layout->strides, 0,
                                         operand->type, TORCH_DEVICE_CPU, 0, &operand->other))
            libtorch_throw(false, "warpcheck cannot make a tensor of the CPU");
        operand->alias = *operand->other;
        exchange(&operand->value->tensor, operand->other);
    }
}

// ---- Results

// Whether the result's bytes are its own alone, and fit to be an allocation's.
static bool can_lend(const TorchCall *call, const TorchTensor *result, const uint8_t *bytes, uint64_t size) {
    uintptr_t last = (uintptr_t)bytes + size - 1;
    if (!size || result->object.references != 1 || result->storage->references != 1 ||
        (uintptr_t)bytes % PAGES_ALIGNMENT || last / HOST_PAGE != (last + PAGES_SLACK) / HOST_PAGE ||
        torch_may_fill_new_tensors())
        return false;
    ARRAY_EACH (operand, &call->operands)
        if (overlap(bytes, size, operand->bytes, operand->reach)) return false;
    return true;
}

static bool is_dense(const StridedTensor *layout) {
    uint64_t size = layout->element_size;
    for (size_t i = 0; i < layout->rank; i++) size *= layout->sizes[i];
    return size == tensor_reach_bytes(layout);
}

static bool read_result(TorchValue *value, StridedTensor *layout, int32_t *type) {
    return torch_tensor_class(&value->tensor) == CLASS_PLAIN_CPU && torch_tensor_layout(&value->tensor, layout, type);
}

// A lazy conjugate or an expanded tensor becomes a plain one.
static void read_dense_result(TorchValue *value, StridedTensor *layout, int32_t *type) {
    if (read_result(value, layout, type) && is_dense(layout)) return;
    TensorHandle copy;
    if (!aoti.clone(&value->tensor, &copy)) {
        exchange(&value->tensor, copy);
        aoti.delete_tensor_object((void *)copy);
        if (read_result(value, layout, type)) return;
    }
    finding_our_failure("%s gives a kind of tensor that we did not expect", call_name());
    libtorch_throw(false, "warpcheck cannot put this result on the device");
}

static void end_offer(LentBytes *lent) {
    tensor_offer_bytes(NULL);
    if (lent->owner) lent->release(lent->owner);
}

static void move_to_device(TorchCall *call, TorchValue *value) {
    StridedTensor layout;
    int32_t type;
    read_dense_result(value, &layout, &type);
    // The owner is a handle, which PyTorch deletes as it does its own.
    TensorHandle owner = (TensorHandle)malloc(sizeof *owner);
    if (!owner) libtorch_throw(false, "out of memory");
    *owner = value->tensor;
    __attribute__((cleanup(end_offer)))
    LentBytes lent = {(uint8_t *)layout.address, tensor_reach_bytes(&layout), (void *)owner, aoti.delete_tensor_object};
    if (can_lend(call, *owner, lent.bytes, lent.size)) tensor_offer_bytes(&lent);
    value->tag = TAG_NONE;
    torch_tensor_make_on_device(&value->tensor, &layout, type, call->place.device);
    value->tag = TAG_TENSOR;

    if (!torch_tensor_layout(&value->tensor, &layout, &type) ||
        !tensor_boxes_add(&call->boxes, &layout, type, TENSOR_WRITTEN))
        libtorch_throw(false, "out of memory");
    torch_note_shape(&layout, type);
    uint8_t *bytes = lent.owner ? tensor_bytes(layout.address, lent.size) : NULL;
    if (bytes) memcpy(bytes, lent.bytes, lent.size);
} // NOLINT(clang-analyzer-unix.Malloc): end_offer releases the owner

static void give_back(TorchCall *call, TorchValue *value) {
    if (value->tag != TAG_TENSOR || torch_tensor_class(&value->tensor) == CLASS_UNDEFINED) return;
    ARRAY_EACH (operand, &call->operands) {
        if (!(operand->use & TENSOR_WRITTEN) || operand->is_in_list || operand->alias != value->tensor) continue;
        exchange(&value->tensor, operand->other);
        operand->alias = NULL;
        return;
    }
    move_to_device(call, value);
}

static void give_back_results(TorchCall *call, TorchValue *results) {
    for (unsigned i = 0; i < call->traits->result_count; i++) {
        bool is_list = call->traits->list_results >> i & 1;
        TorchValues values = is_list ? results[i].list->values : (TorchValues){&results[i], &results[i + 1]};
        for (TorchValue *value = values.begin; value < values.end; value++) give_back(call, value);
    }
}

// ---- The kernel

// Gives false, with the stack as it was, if the call is Python's.
static bool run(TorchKernel *kernel, const KernelTraits *traits, const void *handle, TorchValues *stack,
                uint64_t *types) {
    __attribute__((cleanup(call_clean_up))) TorchCall call = {traits, {traits->name}};
    ptrdiff_t first = stack->end - stack->begin - traits->parameter_count;
    if (!read_arguments(&call, stack->begin + first)) return false;
    if (call.types & NARROW_TYPES && __atomic_load_n(&traits->widens, __ATOMIC_RELAXED)) return false;
    *types = call.types;
    if (call.types & ~__atomic_load_n(&kernel->proven_types, __ATOMIC_RELAXED) || !is_our_turn(&call)) return false;

    if (traits->is_random && !(call.is_seeded = seeding_try_to_begin(call.place.device))) return false;

    call.given = max_u64(call.given, tensor_boxes_worst_updated(&call.boxes));
    put_aliases(&call);
    BoxedKernel cpu = dispatcher_cpu_kernel(handle);
    cpu.function(cpu.functor, handle, dispatcher_cpu_keys(), stack);
    end_seeding(&call);

    // The results' allocations and the operation share one name and stack.
    call_enter(traits->name);
    call.is_entered = true;
    give_back_results(&call, stack->begin + first);
    if (operator_submit_boxes(&call.place, &call.boxes, call.given)) libtorch_throw(false, "CUDA error in an operator");
    return true;
}

static void dispatch(void *functor, const void *handle, uint64_t keys, TorchValues *stack) {
    TorchKernel *kernel = map_get(&kernels, (uintptr_t)functor);
    const KernelTraits *traits = __atomic_load_n(&kernel->traits, __ATOMIC_ACQUIRE);
    uint64_t types = 0;
    if (traits && run(kernel, traits, handle, stack, &types)) return;
    kernel->python.function(functor, handle, keys, stack);
    __atomic_or_fetch(&kernel->proven_types, types, __ATOMIC_RELAXED);
}

static bool learn(void *context, BoxedKernel python) {
    TorchKernel *kernel = context;
    kernel->python = python;
    return map_put(&kernels, (uintptr_t)python.functor, kernel);
}

TorchKernel *warpcheck_kernel_install(const char *name, const char *overload) {
    TorchKernel *kernel = calloc(1, sizeof *kernel);
    if (kernel && dispatcher_take_over(name, overload, dispatch, learn, kernel)) return kernel;
    free(kernel);
    return NULL;
}

void warpcheck_kernel_describe(TorchKernel *kernel, const KernelTraits *traits) {
    __atomic_store_n(&kernel->traits, traits, __ATOMIC_RELEASE);
}
