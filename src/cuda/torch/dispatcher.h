// As much of PyTorch's dispatcher as a kernel written in C needs.
//
// Tensors are reached through the aoti_torch functions, which PyTorch keeps stable. Its stable kernels cannot take
// every operator's arguments, though, so the stack of a boxed call and a few fields are read as they lie in memory.
// warpcheck_dispatcher_probe tries all that on values that Python knows. If any differs, operators stay in Python.
#pragma once

#include "cuda/torch/tensor.h"

#include <cuda.h>

// c10::intrusive_ptr_target, with which a tensor, a storage and a list start.
typedef struct TorchObject {
    void (**vtable)(struct TorchObject *);
    uint32_t references, weak_references;
} TorchObject;

typedef struct TorchTensor {
    TorchObject object;
    TorchObject *storage;
} TorchTensor;

typedef TorchTensor **TensorHandle; // at::Tensor *

enum { TAG_NONE, TAG_TENSOR, TAG_STORAGE, TAG_DOUBLE, TAG_COMPLEX };

// c10::IValue
typedef struct TorchValue {
    union {
        TorchTensor *tensor;
        struct TorchList *list;
        int64_t integer;
        double real;
        bool flag;
    };
    uint32_t tag;
} TorchValue;

typedef struct TorchValues {
    TorchValue *begin, *end, *capacity;
} TorchValues;

typedef struct TorchList {
    TorchObject object;
    TorchValues values;
} TorchList;

// It finds its arguments on top of the stack, and leaves its results in their place. It may throw.
typedef void BoxedFunction(void *functor, const void *handle, uint64_t keys, TorchValues *stack);

typedef struct BoxedKernel {
    void *functor;
    BoxedFunction *function;
} BoxedKernel;

// clang-format off
#define TORCH_CALLS(X) \
    X(get_data_ptr, TensorHandle, void **) X(get_dim, TensorHandle, int64_t *) \
    X(get_sizes, TensorHandle, const int64_t **) X(get_strides, TensorHandle, const int64_t **) \
    X(get_dtype, TensorHandle, int32_t *) X(get_device_index, TensorHandle, int32_t *) \
    X(get_current_cuda_stream, int32_t, CUstream *) X(delete_tensor_object, void *) \
    X(is_defined, TensorHandle, bool *) X(clone, TensorHandle, TensorHandle *) X(dtype_element_size, int32_t) \
    X(create_tensor_from_blob, void *, int64_t, const int64_t *, const int64_t *, int64_t, int32_t, int32_t, int32_t, \
      TensorHandle *)
// clang-format on

// Each gives 0 for success, but for the size of an element.
#define X(name, ...) int32_t (*name)(__VA_ARGS__);
typedef struct TorchCalls {
    TORCH_CALLS(X)
} TorchCalls;
#undef X

extern TorchCalls aoti;

enum { TORCH_DEVICE_CPU, TORCH_DEVICE_CUDA };

// The numbers that differ between versions. The sets hold all the keys that a plain dense tensor may have.
typedef struct DispatchKeys {
    uint64_t cpu, cuda, autocast_cpu;
    uint64_t cpu_set, cuda_set, cpu_dense_set;
} DispatchKeys;

// Plain tensors have no subclass, lazy conjugation, names or the like.
typedef enum TensorClass { CLASS_UNDEFINED, CLASS_PLAIN_CPU, CLASS_PLAIN_CUDA, CLASS_OTHER } TensorClass;
TensorClass torch_tensor_class(TensorHandle tensor);

MUST_CHECK bool torch_tensor_layout(TensorHandle tensor, StridedTensor *layout, int32_t *dtype);
// With these sizes and strides. It goes straight to the allocator, and throws what that does.
void torch_tensor_make_on_device(TensorHandle unset, const StridedTensor *like, int32_t dtype, int device);
bool torch_cpu_autocasts(void);        // on this thread
bool torch_may_fill_new_tensors(void); // with NaN, as it does for deterministic algorithms

void torch_object_retain(TorchObject *object);
void torch_object_release(TorchObject *object); // not for a tensor or a storage

// Puts `ours` in the place of the function of the operator's kernel for CUDA, and gives whether it could.
// `learn` is told first what the kernel was, and may refuse.
bool dispatcher_take_over(const char *name, const char *overload, BoxedFunction *ours,
                          bool (*learn)(void *context, BoxedKernel real), void *context);

// What a call with tensors of the CPU runs, for the operator that a kernel is given the handle of.
BoxedKernel dispatcher_cpu_kernel(const void *handle);
uint64_t dispatcher_cpu_keys(void);

#pragma GCC visibility push(default)

// Python has defined warpcheck::probe(Tensor, Tensor?[], bool, int), with a kernel for the CPU. If this gives true, it
// calls that with (t, [None, t], True, 7), where t is this plain tensor.
bool warpcheck_dispatcher_probe(const DispatchKeys *keys, const TorchTensor *tensor, const TorchObject *storage);

#pragma GCC visibility pop
