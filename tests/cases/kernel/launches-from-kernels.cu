// Kernels launch kernels, recursively, and a tail launch sees what all of them wrote. They also ask for
// copies and fills, and put the questions that libraries put before a launch.
// build: -rdc=true -lcudadevrt -default-stream per-thread
#include <cstdio>
#include <cstring>

__global__ void fill(int *values, int first, int count) {
    if (count == 1) {
        values[first] = first;
        return;
    }
    fill<<<1, 1>>>(values, first, count / 2);
    fill<<<1, 1, 0, cudaStreamFireAndForget>>>(values, first + count / 2, count - count / 2);
}

__global__ void add_up(int *values, int count) {
    for (int i = 1; i < count; i++) values[0] += values[i];
}

__global__ void both(int *values, int count) {
    add_up<<<1, 1, 0, cudaStreamTailLaunch>>>(values, count);
    fill<<<1, 1>>>(values, 0, count);
}

__global__ void __launch_bounds__(128) triple(int *values) {
    __shared__ int copy[4];
    copy[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[3 - threadIdx.x] = 3 * copy[threadIdx.x];
}

// `values` is five rows of four.
__global__ void as_a_library(int *values) {
    constexpr size_t PITCH = 4 * sizeof(int);
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, triple);
    values[16] = attributes.maxThreadsPerBlock + attributes.sharedSizeBytes + attributes.ptxVersion;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&values[17], triple, 128, 0);
    cudaGetDeviceCount(&values[18]);
    cudaMemsetAsync(values + 19, 0, sizeof(int));
    cudaMemset2DAsync(values + 8, PITCH, 0, sizeof(int), 2);
    cudaMemcpy2DAsync(values + 10, PITCH, values + 1, PITCH, 2 * sizeof(int), 2, cudaMemcpyDeviceToDevice);
    int **parameters = (int **)cudaGetParameterBuffer(alignof(int *), sizeof(int *));
    *parameters = values;
    cudaLaunchDevice((void *)triple, parameters, 1, 4, 0, 0);
}

int main() {
    const int wanted[20] = {9, 6, 3, 570, 4, 5, 6, 7, 0, 9, 1, 2, 0, 13, 5, 6, 128 + 16 + 90, 16, 1, 0};
    int *values, got[20];
    cudaMalloc(&values, 20 * sizeof(int));
    both<<<1, 1>>>(values, 20);
    as_a_library<<<1, 1>>>(values);
    cudaMemcpy(got, values, sizeof got, cudaMemcpyDeviceToHost);
    cudaFree(values);
    puts(!memcmp(got, wanted, sizeof got) ? "ok" : "wrong");
}
