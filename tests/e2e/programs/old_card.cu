// Uses several things that the oldest cards lack, and some that a compiler for them would do without.
#include <cstdio>

__global__ void tally(const float *__restrict__ in, float *out) {
    float value = fmaf(in[threadIdx.x], 2.0f, 1.0f);
    value += __shfl_down_sync(~0u, value, 1); // <-- shuffle
    atomicAdd(out, value);                    // <-- atomic
}

__global__ void shade(float *out, double from, int count, double to) {
    if (threadIdx.x < count) out[threadIdx.x] = from < to;
}

int main() {
    float *data;
    cudaMalloc(&data, 33 * sizeof *data);
    cudaMemset(data, 0, 33 * sizeof *data);
    tally<<<1, 32>>>(data + 1, data);
    shade<<<1, 32>>>(data, 0, 32, 99);
    cudaFree(data);
}
