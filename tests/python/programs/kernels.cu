// Kernels of the user's own, for the Python programs here to call through ctypes. They are alike, but findings at one
// line would be reported as one.
#define TWICE(name) \
    __global__ void name(const float *in, float *out, int stride) { \
        out[threadIdx.x * stride] = 2 * in[threadIdx.x * stride]; \
    }
TWICE(first)
TWICE(second)
TWICE(third)
TWICE(fourth)
TWICE(fifth)
TWICE(sixth)
TWICE(seventh)

extern "C" void launch(const float *in, float *out, cudaStream_t stream, int count, int stride, int kernel) {
    decltype(&first) kernels[] = {first, second, third, fourth, fifth, sixth, seventh};
    kernels[kernel]<<<1, count, 0, stream>>>(in, out, stride);
}

__global__ void poll(volatile int *flag) {
    while (!*flag) {
    }
}

extern "C" void wait_for_host(int *flag) { poll<<<1, 1>>>(flag); }

extern "C" void release_and_wait(volatile int *flag, bool polls) {
    *flag = 1;
    while (polls && cudaStreamQuery(nullptr) == cudaErrorNotReady) {
    }
    cudaStreamSynchronize(nullptr);
}

// An allocator for PyTorch.
extern "C" void *take(size_t size) {
    void *pointer = nullptr;
    cudaMalloc(&pointer, size);
    return pointer;
}

extern "C" void give(void *pointer) { cudaFree(pointer); }
