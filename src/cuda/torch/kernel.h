// The kernel that PyTorch's dispatcher calls for an operator on the virtual device.
//
// It serves the common call with no Python: plain dense tensors of one device, outside a capture. It puts tensors of
// the CPU over the same bytes on the stack, calls the CPU's kernel, and gives the results' bytes addresses on the
// device. Any other call goes on to warpcheck_hooks/virtual/operators.py, which has the rules for all. So does the
// first with each type of element, since only Python can catch the CPU's refusal and name it.
#pragma once

#include "base/base.h"

typedef struct TorchKernel TorchKernel;

typedef enum ParameterKind {
    PARAMETER_OTHER,
    PARAMETER_TENSOR,
    PARAMETER_TENSORS,
    PARAMETER_INDICES,  // tensors too; masks among them make the host wait
    PARAMETER_TRAINING, // if true, the parameters that are `written_in_training` are
    // Unless these hold, the call is Python's.
    PARAMETER_IS_NONE,
    PARAMETER_IS_FALSE,
    PARAMETER_IS_FIRST_TYPE,
} ParameterKind;

typedef struct KernelParameter {
    uint8_t kind, use; // a TensorUse
    bool written_in_training;
} KernelParameter;

typedef struct KernelTraits {
    const char *name; // it lasts as long as the process, and so do the parameters
    const KernelParameter *parameters;
    unsigned parameter_count, result_count;
    uint64_t list_results; // a bit for each
    bool moves, picks;     // see moves.h
    bool takes_host_numbers;
    bool widens; // calls with 16-bit floats are Python's, which may set this later
    bool is_random;
} KernelTraits;

#pragma GCC visibility push(default)

// Stands in front of the Python kernel that the operator has for CUDA. NULL if it cannot.
TorchKernel *warpcheck_kernel_install(const char *name, const char *overload);
// Until this, every call is Python's.
void warpcheck_kernel_describe(TorchKernel *kernel, const KernelTraits *traits);

#pragma GCC visibility pop
