#include "cuda/torch/shapes.h"

#include "cuda/torch/dispatcher.h"
#include "framework/libtorch.h"
#include "model/tensor_note.h"

#include <stdio.h>
#include <string.h>

static const char *const known_types[] = {"bool",        "uint8",     "uint16",    "uint32",    "uint64",
                                          "int8",        "int16",     "int32",     "int64",     "bfloat16",
                                          "float16",     "float32",   "float64",   "complex32", "float8_e4m3fn",
                                          "float8_e5m2", "complex64", "complex128"};

static char type_names[64][TENSOR_NAME_BYTES]; // by PyTorch's number
static BoxedFunction *real_empty, *real_empty_strided;

void torch_note_shape(const StridedTensor *layout, int32_t type) {
    if (!layout->address || layout->rank > TENSOR_MAX_RANK || (size_t)type >= COUNT_OF(type_names) ||
        !*type_names[type])
        return;
    TensorView view = {.element_size = (int64_t)layout->element_size, .rank = (int64_t)layout->rank};
    memcpy(view.dtype, type_names[type], sizeof view.dtype);
    memcpy(view.sizes, layout->sizes, layout->rank * sizeof *view.sizes);
    memcpy(view.strides, layout->strides, layout->rank * sizeof *view.strides);
    tensor_note(layout->address, tensor_reach_bytes(layout), NULL, &view);
}

static void note(TorchValue *result) {
    StridedTensor layout;
    int32_t type;
    if (result->tag == TAG_TENSOR && torch_tensor_layout(&result->tensor, &layout, &type))
        torch_note_shape(&layout, type);
}

static void empty(void *functor, const void *handle, uint64_t keys, TorchValues *stack) {
    real_empty(functor, handle, keys, stack);
    note(stack->end - 1);
}

static void empty_strided(void *functor, const void *handle, uint64_t keys, TorchValues *stack) {
    real_empty_strided(functor, handle, keys, stack);
    note(stack->end - 1);
}

static bool learn(void *real, BoxedKernel kernel) { return (*(BoxedFunction **)real = kernel.function); }

void warpcheck_torch_note_shapes(void) {
    for (size_t i = 0; i < COUNT_OF(known_types); i++) {
        char symbol[64];
        (void)snprintf(symbol, sizeof symbol, "aoti_torch_dtype_%s", known_types[i]);
        int32_t (*number)(void) = (int32_t(*)(void))libtorch_find(symbol);
        if (number && (size_t)number() < COUNT_OF(type_names))
            (void)snprintf(type_names[number()], sizeof *type_names, "%s", known_types[i]);
    }
    dispatcher_take_over("aten::empty", "memory_format", empty, learn, (void *)&real_empty);
    dispatcher_take_over("aten::empty_strided", "", empty_strided, learn, (void *)&real_empty_strided);
}
