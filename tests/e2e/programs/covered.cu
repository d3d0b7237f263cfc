// Kernels whose lines are marked with the threads that run them in one launch. The arguments choose what is launched.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

__device__ __forceinline__ void tally(int *sums, int i) {
    atomicAdd(&sums[i % 4], 1); // plain: 34
}

__device__ __noinline__ void mark(volatile int *out, int i) {
    if (i >= 90)     // plain: 100
        out[i] += 7; // plain: 10
}

__device__ __noinline__ void unreached(int *out) {
    out[0] = -1; // plain: 0
}

__device__ __noinline__ int either(volatile int *out, int i) {
    if (i < 1000) return out[i] + 1; // plain: 100
    return out[0] * out[1];          // plain: 0
}

__device__ __forceinline__ int either_inline(volatile int *out, int i) {
    if (i != out[i]) return out[i] + 1; // plain: 100
    return out[0] * out[1];             // plain: 0
}

__global__ void plain(volatile int *out, int *sums, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x; // plain: 128
    if (i >= n) return;                            // plain: 128
    out[i] = i;                                    // plain: 100
    if (i % 3 == 0)                                // plain: 100
        tally(sums, i);                            // plain: 34
    for (int k = 0; k < i / 2; k++)                // plain: 100
        out[i] += k;                               // plain: 98
    mark(out, i);                                  // plain: 100
    mark(out, i);                                  // plain: 100
    out[i] = either(out, i);
    out[i] = either_inline(out, i);
    if (n < 0) unreached(sums);
    if (n > 1000)
        out[i] = 0; // plain: 0
}

__global__ void never_launched(int *out) {
    out[threadIdx.x] = 1; // plain: 0
}

// It is tried under other schedules too, and is long enough to be compiled, and for the debugger to run ahead.
__global__ void tickets(int *next, volatile int *out, int rounds) {
    unsigned value = threadIdx.x;
    for (int k = 0; k < rounds + threadIdx.x % 2; k++) value = value * 3 + (value >> 5);
    if (threadIdx.x < 5)                                // tickets: 4096
        out[2 * atomicAdd(next, 1)] = value;            // tickets: 320
}

__global__ void long_sums(const int *in, volatile int *out, int rounds) {
    unsigned value = threadIdx.x;
    for (int k = 0; k < rounds; k++) value = value * 3 + in[2 * threadIdx.x];
    if (threadIdx.x == 0)        // long_sums: 4096
        out[blockIdx.x] = value; // long_sums: 64
}

__global__ void stuck(volatile int *out) {
    out[threadIdx.x] = 1; // stuck: 64
    if (threadIdx.x >= 32)
        while (!out[100]) continue; // stuck: 32
    __syncthreads();                // stuck: 32
    out[threadIdx.x] = 2;           // stuck: 0
}

__global__ void asserts(volatile int *out, int n) {
    out[threadIdx.x] = 1; // asserts: 32
    assert(n > 0);        // asserts: 32
    out[threadIdx.x] = 2; // asserts: 0
}

int main(int argc, char **argv) {
    int *out, *sums;
    cudaMalloc(&out, 4096), cudaMalloc(&sums, 4096);
    cudaMemset(out, 0, 4096), cudaMemset(sums, 0, 4096);
    for (char **word = argv + 1; *word; word++) {
        if (!strcmp(*word, "plain")) plain<<<2, 64>>>(out, sums, 100);
        if (!strcmp(*word, "tickets")) tickets<<<64, 64>>>(sums + 8, out, 300);
        if (!strcmp(*word, "long_sums")) long_sums<<<64, 64>>>(sums, out, 300);
        if (!strcmp(*word, "stuck")) stuck<<<1, 64>>>(out);
        if (!strcmp(*word, "asserts")) asserts<<<1, 32>>>(out, 0);
        cudaDeviceSynchronize();
        if (!strcmp(*word, "die")) _exit(0);
        if (!strcmp(*word, "child")) {
            pid_t child;
            const char *words[] = {argv[0], "plain", "die", nullptr};
            posix_spawn(&child, argv[0], nullptr, nullptr, (char **)words, environ);
            waitpid(child, nullptr, 0);
        }
    }
    cudaFree(out), cudaFree(sums);
}
