// Notes the type and shape of each new tensor, so that findings can speak of it in PyTorch's terms.
#pragma once

#include "cuda/torch/tensor.h"

void torch_note_shape(const StridedTensor *layout, int32_t type);

// Stands in front of the operators that allocate, from which all but those of kernel.c get their results.
__attribute__((visibility("default"))) void warpcheck_torch_note_shapes(void);
