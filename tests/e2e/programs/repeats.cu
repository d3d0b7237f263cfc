// usage: repeats MODE
//
// Each mode repeats one mistake until it is no longer looked at in full. Some then make another.
#include <cstring>
#include <initializer_list>

enum { BLOCKS = 96, THREADS = 128, COUNT = BLOCKS * THREADS, ROUNDS = 8 };

__device__ unsigned own() { return blockIdx.x * THREADS + threadIdx.x; }

__global__ void add_up(const unsigned *from, unsigned *to) {
    unsigned sum = 0;
    for (unsigned round = 0; round < ROUNDS; round++) sum += from[own() + round * THREADS];
    to[own()] = sum;
}

// What a bad read gives must not lead to findings of its own.
__global__ void divide_and_scatter(const unsigned *from, unsigned *to) {
    unsigned value = from[own()];
    to[value] = own() / value;
}

__global__ void count_odd(const unsigned *from, const unsigned *other, unsigned *to) {
    if (from[own()] % 2) to[own()] = 1;
    if (own() == COUNT - 1 && other[0] % 2) to[own()] = 2;
}

__global__ void bump(unsigned *values, unsigned last) { values[own() == COUNT - 1 ? last : own()] += own() + 1; }

__global__ void lockstep(unsigned *to) {
    __shared__ unsigned all[THREADS + 16];
    volatile unsigned *sums = all;
    unsigned t = threadIdx.x;
    all[t] = t;
    __syncthreads();
    for (unsigned round = 0; round < 5 * ROUNDS; round++)
        if (t % 32 < 16) sums[t] = sums[t] + sums[t + (16 >> round % 5)];
    if (own() == COUNT - 2) all[t - 16] = 0;
    __syncthreads();
    to[own()] = all[t];
}

// In each tile of eight lanes, every lane gets the tile's sum. With `reach` 8, lanes read from the next tile.
__global__ void tiles(unsigned *to, unsigned reach) {
    unsigned value = threadIdx.x, mask = 0xffu << threadIdx.x % 32 / 8 * 8;
    for (unsigned step = reach; step; step /= 2) value += __shfl_xor_sync(mask, value, step);
    if (value != threadIdx.x / 8 * 64 + 28) to[COUNT * (reach == 4) + own()] = 0;
}

int main(int, char **argv) {
    auto is = [&](const char *mode) { return !strcmp(argv[1], mode); };
    unsigned *small, *blank, *other, *values, *freed;
    cudaMalloc(&small, 1000 * sizeof *small);
    cudaMalloc(&blank, COUNT * sizeof *blank);
    cudaMalloc(&other, sizeof *other);
    cudaMalloc(&values, COUNT * sizeof *values);
    cudaMalloc(&freed, 2 * COUNT * sizeof *freed);
    cudaMemset(small, 0, 1000 * sizeof *small);
    cudaMemset(values, 0, COUNT * sizeof *values);
    cudaFree(freed);
    if (is("past")) add_up<<<BLOCKS, THREADS>>>(small, values);
    if (is("freed")) add_up<<<BLOCKS, THREADS>>>(freed, values);
    if (is("null")) add_up<<<BLOCKS, THREADS>>>(nullptr, values);
    if (is("misaligned")) add_up<<<BLOCKS - ROUNDS, THREADS>>>((unsigned *)((char *)values + 2), blank);
    if (is("consequences")) divide_and_scatter<<<BLOCKS, THREADS>>>(small + 1000, values);
    if (is("blank")) count_odd<<<BLOCKS, THREADS>>>(blank, other, values);
    if (is("lockstep")) lockstep<<<BLOCKS, THREADS>>>(values);
    if (is("tiles") || is("wide-tiles")) tiles<<<1, THREADS>>>(values, is("tiles") ? 4 : 8);
    if (is("streams")) {
        cudaStream_t both[2];
        for (cudaStream_t &stream : both) cudaStreamCreate(&stream);
        for (unsigned round = 0; round < ROUNDS; round++)
            bump<<<BLOCKS, THREADS, 0, both[round % 2]>>>(values, round == ROUNDS - 1 ? 0 : COUNT - 1);
        for (cudaStream_t stream : both) cudaStreamDestroy(stream);
    }
    cudaDeviceSynchronize();
    for (unsigned *buffer : {small, blank, other, values}) cudaFree(buffer);
}
