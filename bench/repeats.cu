// usage: repeats BUG [mended]
//
// Makes one mistake again and again, in a hot loop.
#include "check.h"
#include "clocks.h"

#include <map>
#include <string>
#include <vector>

enum { BLOCKS = 2048, THREADS = 256, COUNT = BLOCKS * THREADS, ROUNDS = 16 };

__device__ unsigned own_index() { return blockIdx.x * THREADS + threadIdx.x; }

// A prefix sum whose steps read what the step before wrote.
template <bool mended> __global__ void shared_race(unsigned *values) {
    __shared__ unsigned sums[2][THREADS];
    unsigned t = threadIdx.x;
    sums[0][t] = sums[1][t] = values[own_index()];
    __syncthreads();
    for (unsigned step = 1, from = 0; step < THREADS; step *= 2, from ^= 1) {
        sums[from ^ 1][t] = sums[from][t] + (t >= step ? sums[from][t - step] : 0);
        if (mended) __syncthreads();
    }
    values[own_index()] = sums[0][t];
}

template <bool mended> __global__ void global_race(const unsigned *values, unsigned *bins) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned *bin = &bins[values[own_index()] * (2 * round + 1) >> 22];
        if (mended)
            atomicAdd(bin, 1);
        else
            ++*bin;
    }
}

// This one is a warning.
template <bool mended> __global__ void lockstep(unsigned *values) {
    __shared__ unsigned all[THREADS + 16];
    unsigned t = threadIdx.x;
    all[t] = values[own_index()];
    __syncthreads();
    volatile unsigned *sums = all;
    for (unsigned step = 16; step; step /= 2) {
        unsigned sum = t % 32 < 16 ? sums[t] + sums[t + step] : 0;
        if (mended) __syncwarp();
        if (t % 32 < 16) sums[t] = sum;
        if (mended) __syncwarp();
    }
    values[own_index()] = sums[t];
}

__global__ void mix(unsigned *values) { values[own_index()] = values[own_index()] * 3 + 1; }

// Each block's last thread reads past its tile.
template <bool mended> __global__ void edge(unsigned *values) {
    __shared__ unsigned tile[THREADS];
    unsigned t = threadIdx.x, value = values[own_index()];
    for (unsigned round = 0; round < ROUNDS; round++) {
        tile[t] = value;
        __syncthreads();
        value += tile[mended ? min(t + 1, THREADS - 1) : t + 1];
        __syncthreads();
    }
    values[own_index()] = value;
}

__global__ void add_up(const unsigned *from, unsigned *to) {
    unsigned sum = 0;
    for (unsigned round = 0; round < ROUNDS; round++) sum += from[(own_index() + round * THREADS) % COUNT];
    to[own_index()] = sum;
}

__global__ void spread(unsigned *to) {
    for (unsigned round = 0; round < ROUNDS; round++) to[own_index() * 1ull + round * COUNT] = round;
}

__global__ void keep_odd(const unsigned *from, unsigned *to) {
    for (unsigned round = 0; round < ROUNDS; round++)
        if (from[(own_index() + round * THREADS) % COUNT] % 2) to[own_index()] = round;
}

__global__ void roots(const unsigned *from, float *to, float shift) {
    float sum = 0;
    for (unsigned round = 0; round < ROUNDS; round++)
        sum += sqrtf(from[(own_index() + round * THREADS) % COUNT] % 256 + shift);
    to[own_index()] = sum;
}

__global__ void shuffle(unsigned *values, unsigned mask) {
    unsigned value = values[own_index()];
    for (unsigned round = 0; round < ROUNDS; round++) value += __shfl_xor_sync(mask, value, 1);
    values[own_index()] = value;
}

// Some of the block wait at another barrier.
__global__ void meet(unsigned *values, unsigned threads) {
    unsigned value = values[own_index()];
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (threadIdx.x < threads) {
            value = value * 3 + round;
            __syncthreads();
        } else {
            asm volatile("bar.sync 0; // elsewhere");
            value ^= value >> 3;
        }
    }
    values[own_index()] = value;
}

// The values are used as indices.
__global__ void look_up(const unsigned *from, const unsigned *table, unsigned *to) {
    unsigned sum = 0;
    for (unsigned round = 0; round < ROUNDS; round++) sum += table[from[(own_index() + round * THREADS) % COUNT] % 1024];
    to[own_index()] = sum;
}

namespace {

template <class T = unsigned> T *allocate(size_t count) {
    T *values;
    CHECK(cudaMalloc(&values, count * sizeof *values));
    return values;
}

// A small buffer is too small for the kernel, and a blank one has never been written.
unsigned *values, *bins, *small, *blank, *freed, *large;

void prepare() {
    std::vector<unsigned> host(COUNT);
    for (unsigned i = 0; i < COUNT; i++) host[i] = scramble(i);
    values = allocate(COUNT), bins = allocate(1024), small = allocate(COUNT / 2), blank = allocate(COUNT);
    large = allocate(COUNT * ROUNDS);
    CHECK(cudaFree(freed = allocate(COUNT)));
    CHECK(cudaMemcpy(values, host.data(), COUNT * sizeof *values, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(bins, 0, 1024 * sizeof *bins));
    CHECK(cudaMemset(small, 0, COUNT / 2 * sizeof *small));
    CHECK(cudaDeviceSynchronize());
}

void streams(bool mended) {
    cudaStream_t both[2];
    for (cudaStream_t &stream : both) CHECK(cudaStreamCreate(&stream));
    for (unsigned round = 0; round < ROUNDS; round++) mix<<<BLOCKS, THREADS, 0, both[mended ? 0 : round % 2]>>>(values);
    for (cudaStream_t stream : both) CHECK(cudaStreamDestroy(stream));
}

void calls(bool mended) {
    for (unsigned round = 0; round < 20000; round++) cudaMemset(bins + 1024 - 8, 0, mended ? 32 : 64);
    cudaGetLastError();
}

#define GRID <<<BLOCKS, THREADS>>>
#define EITHER(kernel) (mended ? kernel<true> : kernel<false>) GRID

const std::map<std::string, void (*)(bool)> bugs = {
    {"shared-race", [](bool mended) { EITHER(shared_race)(values); }},
    {"global-race", [](bool mended) { EITHER(global_race)(values, bins); }},
    {"lockstep", [](bool mended) { EITHER(lockstep)(values); }},
    {"stream-race", streams},
    {"edge-read", [](bool mended) { EITHER(edge)(values); }},
    {"bad-reads", [](bool mended) { add_up GRID(mended ? values : small, large); }},
    {"bad-indices", [](bool mended) { look_up GRID(mended ? values : small, bins, large); }},
    {"freed", [](bool mended) { add_up GRID(mended ? values : freed, large); }},
    {"null", [](bool mended) { add_up GRID(mended ? values : nullptr, large); }},
    {"misaligned", [](bool mended) { add_up GRID((unsigned *)((char *)values + !mended), large); }},
    {"bad-writes", [](bool mended) { spread GRID(mended ? large : values); }},
    {"never-written", [](bool mended) { keep_odd GRID(mended ? values : blank, large); }},
    {"never-summed", [](bool mended) { add_up GRID(mended ? values : blank, large); }},
    {"nan", [](bool mended) { roots GRID(values, (float *)large, mended ? 1 : -1000); }},
    {"warp-mask", [](bool mended) { shuffle GRID(values, mended ? ~0u : ~0u >> 2); }},
    {"barrier", [](bool mended) { meet GRID(values, mended ? THREADS : THREADS / 2); }},
    {"bad-call", calls}};

} // namespace

int main(int argc, char **argv) {
    if (argc < 2 || !bugs.count(argv[1])) return 2;
    prepare();
    Stopwatch watch;
    watch.start();
    bugs.at(argv[1])(argc > 2);
    cudaDeviceSynchronize();
    watch.stop();
    watch.print(argv[1], COUNT, 0, 0);
    for (unsigned *buffer : {values, bins, small, blank, large}) cudaFree(buffer);
}
