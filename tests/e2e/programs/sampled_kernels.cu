// Kernels for sampled_host.cpp. With `wrong` set, each has one bug, at the line that is marked with its scene.
#include <cstdio>

#define KERNEL(name) extern "C" __global__ void name(int *a, int *b, int n, int wrong)
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__constant__ int guard_with_barrier;
__device__ int tickets;

// Only the last block skips the barrier.
KERNEL(reverse_last) {
    __shared__ int tile[128];
    tile[threadIdx.x] = a[INDEX]; // <-- last_block
    if (!wrong || blockIdx.x + 1 < gridDim.x) __syncthreads();
    b[INDEX] = tile[127 - threadIdx.x];
}

KERNEL(reverse_by_variable) {
    __shared__ int tile[128];
    tile[threadIdx.x] = a[INDEX]; // <-- variable
    if (guard_with_barrier) __syncthreads();
    b[INDEX] = tile[127 - threadIdx.x];
}

KERNEL(smooth) {
    if (INDEX + 128 < n) (wrong ? a : b)[INDEX] = a[INDEX + 128] + 1; // <-- neighbours
}

KERNEL(increment) {
    if (INDEX < n) a[INDEX]++; // <-- stream
}

KERNEL(copy) {
    if (INDEX < n) b[INDEX] = a[INDEX];
}

KERNEL(fill) {
    if (INDEX < n) b[INDEX] = INDEX;
}

KERNEL(threshold) {
    if (a[INDEX] > 5) b[INDEX] = 1; // <-- short_fill
}

KERNEL(count) {
    atomicAdd(&b[a[INDEX] % 8], 1); // <-- counters
}

// Each block waits for the one before it.
KERNEL(chain) {
    if (threadIdx.x) return;
    volatile int *sums = b;
    int before = 1;
    while (blockIdx.x && !(before = sums[blockIdx.x - 1])) continue;
    sums[blockIdx.x] = before + 1;
}

KERNEL(meet) {
    if (threadIdx.x) return;
    atomicAdd(&tickets, 1);
    __threadfence();
    while (atomicAdd(&tickets, 0) < gridDim.x) continue; // <-- too_many_blocks
}

KERNEL(await) {
    while (!*(volatile int *)a) continue; // <-- no_signal
    b[INDEX] = 7;
}

KERNEL(count_and_await) {
    if (threadIdx.x) return;
    atomicAdd(&a[1], 1);
    while (!*(volatile int *)a) continue;
}

KERNEL(await_a_while) {
    for (long long start = clock64(); !*(volatile int *)a && clock64() - start < 1000000;) continue;
    for (int tries = 0; !*(volatile int *)a && tries < 100000; tries++) continue;
    b[INDEX] = 7;
}

KERNEL(set_flag) { *(volatile int *)a = 1; }

KERNEL(print) {
    if (!INDEX) printf("from the kernel\n");
}

// It never ends, but always has something to store.
KERNEL(endless) {
    while (wrong || b[0] < 10) ++*(volatile int *)b;
}

KERNEL(roots) {
    ((float *)b)[INDEX] = sqrtf(INDEX == n ? -wrong * 1.0f * (a[INDEX] + 1) : a[INDEX]); // <-- nan
}

KERNEL(halve) {
    ((float *)b)[INDEX] = ((float *)a)[INDEX] / 2 + 1; // <-- halve
}

KERNEL(roots_in_place) { ((float *)a)[INDEX] = __fsqrt_rn(((float *)a)[INDEX]); }

struct Tagged {
    char tag;
    double value;
};

// Its tags are every byte, that of the pattern among them, and the padding beside them is never written.
KERNEL(tag) { ((Tagged *)a)[INDEX].tag = INDEX; }

KERNEL(count_tags) {
    if (((Tagged *)a)[INDEX].tag < 0) atomicAdd(b, 1);
}
