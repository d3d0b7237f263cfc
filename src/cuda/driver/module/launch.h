// Launches of kernels, in every style, on streams and in graphs.
#pragma once

#include "cuda/driver/module/module.h"
#include "model/launch_attributes.h"

typedef enum ArgumentStyle {
    ARGUMENTS_GIVEN,    // the program made `arguments` or `extra`
    ARGUMENTS_COMPILED, // the compiler made `arguments`, for <<<>>>
    ARGUMENTS_LEGACY,   // cuParamSet* stored them in the function
} ArgumentStyle;

// A launch as the program asks for it.
typedef struct KernelLaunch {
    const void *function; // a CUfunction or a CUkernel
    LaunchConfig config;
    LaunchOptions options;
    ArgumentStyle style;
    void **arguments, **extra;
} KernelLaunch;

// They set the configuration and the options, and report what is wrong with them.
MUST_CHECK CUresult launch_read_config(const CUlaunchConfig *config, KernelLaunch *asked);
MUST_CHECK CUresult launch_read_attribute(const CUlaunchAttribute *attribute, KernelLaunch *asked);
MUST_CHECK CUresult launch_on_stream(const KernelLaunch *asked, CUstream stream);

// Checks the launch, and copies its arguments. With a NULL context it is for the current one.
MUST_CHECK CUresult kernel_node_create(const KernelLaunch *asked, Context *context, Operation **operation);
// The launch that would make it again. Its arguments last as long as the operation.
MUST_CHECK CUresult kernel_node_launch(Operation *operation, KernelLaunch *asked);

// The cluster that a launch gets when it asks for this one, which may be zero.
Dim3 function_cluster(const CudaFunction *function, Dim3 asked);

bool kernel_node_is_cooperative(const Operation *operation);
// It is launched or instantiated, so the sizes of the heap and of printf's buffer are fixed if it uses them.
void kernel_node_fix_limits(const Operation *operation);
// function.c. A launch's mode, unless it is the default, overrides what is set for the function.
int function_attribute(CudaFunction *function, CUfunction_attribute attribute);
uint64_t function_shared_limit(const CudaFunction *function, unsigned mode); // of dynamic shared memory
bool function_allows_large_clusters(const CudaFunction *function, Portability mode);
CUresult function_get_parameter_count(CUfunction handle, size_t *paramCount);
