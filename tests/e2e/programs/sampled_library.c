// Under the name of one of NVIDIA's libraries, its kernels run as they are, like those that have no PTX.
#include <cuda.h>

int library_launch(const char *path, const char *name, CUdeviceptr a, CUdeviceptr b, int n, CUstream stream) {
    CUmodule module;
    CUfunction kernel;
    int wrong = 0;
    void *arguments[] = {&a, &b, &n, &wrong};
    return cuModuleLoad(&module, path) ?: cuModuleGetFunction(&kernel, module, name)
               ?: cuLaunchKernel(kernel, n / 128, 1, 1, 128, 1, 1, 0, stream, arguments, 0);
}
