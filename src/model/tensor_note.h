// The types and shapes of the tensors that allocations hold, for findings. Only the latest notes are kept, so a tensor
// is noted again whenever it is used. Thread-safe.
#pragma once

#include "base/text.h"

enum { TENSOR_MAX_RANK = 8, TENSOR_NAME_BYTES = 40 };

typedef struct TensorView {
    char name[TENSOR_NAME_BYTES];  // of the kernel's parameter, or empty
    char dtype[TENSOR_NAME_BYTES]; // "float32"
    int64_t element_size, rank;
    int64_t offset, sizes[TENSOR_MAX_RANK], strides[TENSOR_MAX_RANK]; // in elements
} TensorView;

// `address` and `size` are the storage's. With a kernel's name, the view is that kernel's argument.
void tensor_note(uint64_t address, uint64_t size, const char *kernel, const TensorView *view);

// Appends "a float32 tensor of shape [4, 8]" if such a one fills the storage, and tells whether it did.
bool tensor_describe(Text *text, uint64_t address, uint64_t size);

// If the tensor is known, appends a line that gives the index of the element at this offset in the storage.
void tensor_describe_element(Text *lines, uint64_t address, uint64_t size, const char *kernel, int64_t offset);
