// kind: deadlock
// gpu: hangs
// The flag is never raised for the second launch. By then the kernel is hot, and its sum goes on changing.
#include <cstdio>

__global__ void refine(volatile int *flag, float *out) {
    float sum = threadIdx.x;
    int is_raised;
    do {
        int seen = threadIdx.x ? 0 : *flag; // <-- here
        is_raised = __syncthreads_or((((seen * 3 + 1) ^ 5) >> 1 & 127) == 77); // <-- here
        sum += 1;
        sum += __sinf(sum * 0.5f) * 0.25f;
    } while (!is_raised);
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

int main() {
    const int blocks = 8192, threads = 64, raised = 138;
    int *flag;
    float *out;
    cudaMalloc(&flag, sizeof *flag);
    cudaMalloc(&out, blocks * threads * sizeof *out);
    cudaMemcpy(flag, &raised, sizeof raised, cudaMemcpyHostToDevice);
    refine<<<blocks, threads>>>(flag, out);
#ifndef FIXED
    cudaMemset(flag, 0, sizeof *flag);
#endif
    refine<<<1, threads>>>(flag, out);
    puts(cudaDeviceSynchronize() ? "wrong" : "ok");
    cudaFree(flag);
    cudaFree(out);
}
