// Kernels for gpu_launcher.cpp. Each has one fault, at a marked line, when `wrong` is 1, and none when it is 0.
// `a` and `b` each hold N ints, and `a` starts as 0, 1, 2 and so on.
#include <cassert>
#include <cstdint>

constexpr int N = 128;
#define KERNEL(name) extern "C" __global__ void name(int *a, int *b, int *stale, int *on_host, int wrong)
#define T int(threadIdx.x)

__device__ int table[N];
__constant__ int weights[4] = {1, 2, 3, 4};

KERNEL(past_end) { b[T] = a[T + wrong]; } // <-- here

KERNEL(before_start) { b[T - 2 * wrong] = T; } // <-- here

KERNEL(far_stride) { atomicAdd(&a[T * (1 + 3 * wrong)], 1); } // <-- here

KERNEL(unrolled) {
    int sum = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) sum += a[T / 8 * 8 + i + wrong]; // <-- here
    b[T] = sum;
}

KERNEL(misaligned) {
    if (T < 8) b[T] = reinterpret_cast<const int4 *>(a + wrong)[T].w + reinterpret_cast<const int4 *>(a + wrong)[T].x; // <-- here
}

KERNEL(freed) { (wrong ? stale : b)[T] = 1; } // <-- here

KERNEL(host_pointer) { b[T] = (wrong ? on_host : a)[T]; } // <-- here

KERNEL(null_pointer) { reinterpret_cast<int *>(intptr_t(b) * (1 - wrong))[T] = 1; } // <-- here

KERNEL(shared_neighbour) {
    __shared__ int first[N], second[N];
    second[T] = T;
    first[T + wrong] = a[T]; // <-- here
    __syncthreads();
    b[T] = first[N - 1 - T / 2] + second[N - 1 - T];
}

// Each index is limited by the code around it, but by one too few. The barriers put the findings in order.
KERNEL(almost_provable) {
    __shared__ volatile int upper[N / 2], lower[N / 2], masked[N / 2], wrapped[N / 2], halved[N / 2];
    if (!wrong) return;
    if (T <= N / 4) upper[T + N / 4] = T; // <-- here
    __syncthreads();
    if (T >= 3 && T < 8) lower[T - 4] = T; // <-- here
    __syncthreads();
    masked[a[T] & N / 2] = T; // <-- here
    __syncthreads();
    wrapped[unsigned(a[T]) % (N / 2 + 1)] = T; // <-- here
    __syncthreads();
    if (T != 5 && T < N) halved[threadIdx.x / 2 + 1] = T; // <-- here
}

KERNEL(dynamic_shared) {
    extern __shared__ int staged[];
    staged[T * (1 + wrong)] = T; // <-- here
    __syncthreads();
    b[T] = staged[T / 2 * 2];
}

KERNEL(local_neighbour) {
    int first[8] = {}, second[8] = {};
    second[T % 8] = T;
    first[T % 8 + wrong] = T; // <-- here
    b[T] = first[a[T] % 8] + second[a[T] % 8];
}

KERNEL(variable) { table[T + wrong] = T; } // <-- here

KERNEL(constant) { b[T] = weights[T % 4 + wrong]; } // <-- here

__device__ __noinline__ int fetch(const int *from, int index) { return from[index]; } // <-- here

KERNEL(callee) {
    __shared__ int copy[N];
    copy[T] = T;
    b[T] = fetch(a, T + wrong) + fetch(copy, T) + fetch(weights, T % 4) + fetch(table, T);
}

KERNEL(heap_overflow) {
    if (T) return;
    volatile int *list = (int *)malloc(3 * sizeof(int));
    list[2 + wrong] = 1; // <-- here
    free((void *)list);
}

KERNEL(heap_stale) {
    if (T) return;
    volatile int *list = (int *)malloc(sizeof(int));
    if (wrong) free((void *)list);
    *list = 1; // <-- here
    if (!wrong) free((void *)list);
}

KERNEL(heap_twice) {
    if (T) return;
    void *volatile list = malloc(8);
    free(list);
    if (wrong) free(list); // <-- here
}

// Leaving an object is no fault while each access is inside one.
KERNEL(odd_pointers) {
    volatile intptr_t hop = intptr_t(b) - intptr_t(a);
    const int *volatile biased = a - 1000000;
    *reinterpret_cast<int *>(intptr_t(a + T) + hop) = biased[1000000 + T];
}

// Lanes must stay together even when only some of them have to ask the host.
KERNEL(convergence) {
    const int *volatile chosen = T % 3 ? a : table;
    int value = chosen[T];
    b[T] = value + __activemask();
}

// Some lanes change buffers, and so fall behind the others, just before a barrier that need not be met together.
KERNEL(loose_barrier) {
    constexpr int SPLIT = 77;
    for (int round = 0; round < 200; round++) {
        int mine = (T * 37 + round * 11) % N, next = (mine + round + 1) % N;
        int value = (next < SPLIT ? a : b)[next];
        __barrier_sync(0);
        if ((value + T) % 3) (mine < SPLIT ? a : b)[mine] = (value * 5 + T) % 1009;
        __barrier_sync(0);
    }
}

// Its accesses of shared memory need no check.
extern "C" __global__ void provable() {
    __shared__ volatile int tile[N];
    if (T < N) tile[T] = T;
    __syncthreads();
    if (T < N / 2) tile[T] = tile[T + N / 2] + tile[tile[T] & (N - 1)];
}

// These end the context.
KERNEL(assertion) { assert(a[T] < N - wrong); }

KERNEL(trap) {
    if (T == 3 && wrong) __trap();
}

__device__ __noinline__ int descend(const int *a, int depth) { return depth ? descend(a, depth - 1) * 3 + a[depth % N] : 0; }

KERNEL(recursion) { b[T] = descend(a, wrong ? 100000 : 8); }
