// Races on volatile data, and the flags that they must be told from.
#include "../reported/scenario.h"

__global__ void count_up(int *data) { data[threadIdx.x] = threadIdx.x + 1; }

// The flags start as zeros.
static void run(void (*kernel)(volatile int *, int *), int blocks, int threads) {
    Zeroed<int> data(256), flags(256);
    count_up<<<1, 256>>>(data);
    kernel<<<blocks, threads>>>(data, flags);
    cudaDeviceSynchronize();
}

// bug: data-race warning: put __syncthreads() between the two
KERNEL scan(volatile int *data, int *) {
    __shared__ volatile int sums[128];
    sums[threadIdx.x] = data[threadIdx.x];
    for (int step = 1; step < 128; step *= 2) {
        __syncthreads();
        int other = threadIdx.x >= step ? sums[threadIdx.x - step] : 0; // <-- here
        Fixed ? __syncthreads() : __syncwarp();
        sums[threadIdx.x] += other;
    }
    data[threadIdx.x] = sums[threadIdx.x];
}
SCENARIO(scan_lacks_a_barrier) { run(EITHER(scan), 1, 128); }

// bug: data-race warning: put __syncthreads() between the two
KERNEL largest(volatile int *data, int *) {
    __shared__ volatile int best[128];
    best[threadIdx.x] = data[threadIdx.x]; // <-- here
    if (Fixed) __syncthreads();
    if (threadIdx.x < 64) data[128 + threadIdx.x] = max(best[threadIdx.x], best[127 - threadIdx.x]);
}
SCENARIO(maximum_lacks_a_barrier) { run(EITHER(largest), 1, 128); }

// bug: data-race warning: use an atomic such as atomicAdd
KERNEL adds(volatile int *data, int *) {
    if (Fixed) atomicAdd((int *)data, blockIdx.x + 1);
    if (!Fixed) *data += blockIdx.x + 1; // <-- here
}
SCENARIO(lost_update) { run(EITHER(adds), 4, 1); }

// bug: data-race warning: use an atomic such as atomicAdd
KERNEL keeps_best(volatile int *data, int *) {
    int mine = 1000 + blockIdx.x;
    if (Fixed) atomicMax((int *)data, mine);
    if (!Fixed && mine > *data) *data = mine; // <-- here
}
SCENARIO(lost_maximum) { run(EITHER(keeps_best), 4, 1); }

// bug: data-race warning: before it is set and after it is seen
KERNEL locks(volatile int *data, int *flags) {
    while (atomicExch(flags, 1)) {}
    if (Fixed) __threadfence();
    data[0] = data[0] * 3 + 1; // <-- here
    if (Fixed) __threadfence();
    *(volatile int *)flags = 0;
}
SCENARIO(lock_without_fences) { run(EITHER(locks), 4, 1); }

// bug: data-race warning: put __threadfence() after taking it too
KERNEL unlocks(volatile int *data, int *flags) {
    while (atomicCAS(flags, 0, 1)) {}
    if (Fixed) __threadfence();
    data[0] = data[0] * 3 + 1; // <-- here
    __threadfence();
    atomicExch(flags, 0);
}
SCENARIO(lock_without_its_first_fence) { run(EITHER(unlocks), 4, 1); }

// bug: data-race warning: reaches only its own block
KERNEL passes_on(volatile int *data, int *flags) {
    volatile int *turn = flags;
    while (*turn != blockIdx.x) {}
    data[blockIdx.x + 1] += data[blockIdx.x]; // <-- here
    Fixed ? __threadfence() : __threadfence_block();
    *turn = blockIdx.x + 1;
}
SCENARIO(fence_of_block_scope) { run(EITHER(passes_on), 4, 1); }

// bug: data-race warning: the atomic update
KERNEL clears(volatile int *data, int *) {
    if (!threadIdx.x) *data = 0; // <-- here
    if (Fixed) __syncthreads();
    if (threadIdx.x >= 32) atomicAdd((int *)data, 1);
}
SCENARIO(sum_is_cleared_late) { run(EITHER(clears), 1, 64); }

// bug: data-race warning: put __syncthreads() between the two
__device__ __noinline__ int value_at(volatile int *word) { return *word; } // <-- here
__device__ __noinline__ int mixed(int a, int b) { return a * 3 + b; }
KERNEL mirrors(volatile int *data, int *flags) {
    data[threadIdx.x] = threadIdx.x * 5;
    if (Fixed) __syncthreads();
    flags[threadIdx.x] = mixed(value_at(data + 63 - threadIdx.x), 2);
}
SCENARIO(data_through_calls) { run(EITHER(mirrors), 1, 64); }

// bug: data-race warning: put __syncthreads() between the two
KERNEL windows(volatile int *data, int *flags) {
    int window[8];
    data[threadIdx.x] = threadIdx.x * 5; // <-- here
    if (Fixed) __syncthreads();
    for (int i = 0; i < 8; i++) window[i] = data[(threadIdx.x + 8 * i) % 64];
    flags[threadIdx.x] = window[flags[threadIdx.x] + threadIdx.x % 8];
}
SCENARIO(data_through_local_array) { run(EITHER(windows), 1, 64); }

// bug: data-race warning: volatile read of
KERNEL takes_tickets(volatile int *data, int *counters) {
    for (int i = threadIdx.x; i < 1 << 20; i += 2 * blockDim.x)
        if (atomicAdd(counters + i + blockIdx.x * blockDim.x, 1)) __trap();
    if (!threadIdx.x) Fixed ? atomicAdd((int *)data, 1) : *data += blockIdx.x + 1; // <-- here
}
SCENARIO(data_beside_many_flags) {
    Zeroed<int> data(1), counters(1 << 20);
    EITHER(takes_tickets)<<<2, 256>>>(data, counters);
    cudaDeviceSynchronize();
}

// correct: each lane's flag reaches its loop by way of a result, a test, a reference or a local array.
__device__ __noinline__ bool is_set(volatile int *word) {
    if (value_at(word)) return true;
    return false;
}
__device__ __noinline__ void read_into(volatile int *word, int &value) { value = *word; }
__global__ void polls_indirectly(volatile int *data, int *flags) {
    volatile int *mine = flags + threadIdx.x;
    int second = ((int *)data)[0];
    if (blockIdx.x) {
        for (int i = 0; i < 4; i++) mine[32 * i] = 1;
        return;
    }
    while (!mixed(value_at(mine), 0)) {}
    while (!is_set(mine + 32)) {}
    int seen[2] = {};
    while (!seen[0]) read_into(mine + 64, seen[0]);
    while (!seen[1]) seen[second] = mine[96];
}
SCENARIO(flags_through_calls) { run(polls_indirectly, 2, 32); }

// correct: each lane polls a word of its own, which holds the data too, and one thread polls for its block.
__global__ void polls(volatile int *data, int *flags) {
    volatile int *words = flags;
    __shared__ int is_done;
    int sum = 0;
    if (blockIdx.x == 1) {
        words[threadIdx.x] = threadIdx.x + 1;
        if (!threadIdx.x) words[64] = 1;
        return;
    }
    for (int i = 0; i < 2; i++) {
        while (true)
            if (__all_sync(~0u, words[i * 32 + threadIdx.x % 32])) break;
        sum += words[i * 32 + threadIdx.x % 32];
    }
    do {
        __syncthreads();
        if (!threadIdx.x) is_done = words[64];
        __syncthreads();
    } while (!is_done);
    data[threadIdx.x] = sum;
}
SCENARIO(polled_flags) { run(polls, 2, 64); }

// correct: the last block to take a ticket sums the others' results, with no fence of its own.
__global__ void sums_last(volatile int *data, int *flags) {
    data[blockIdx.x] = blockIdx.x * 7;
    __threadfence();
    if (atomicAdd(flags, 1) != gridDim.x - 1) return;
    for (int i = 1; i < gridDim.x; i++) data[0] += data[i];
    *(volatile int *)flags = 0;
}
SCENARIO(last_block_sums) { run(sums_last, 8, 1); }

// correct: a flag that lets others give up, and a bound that is tested before an atomic.
__global__ void searches(volatile int *data, int *flags) {
    volatile int *found = flags, *best = flags + 1;
    int value = data[blockIdx.x * 64 + threadIdx.x];
    if (value > *best) atomicMax(flags + 1, value);
    if (*found) return;
    if (value % 50 == 0) *found = value;
}
SCENARIO(early_exit_flag) { run(searches, 4, 64); }
