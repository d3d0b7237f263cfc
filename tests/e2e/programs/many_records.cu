// usage: many_records MODE [mended]
//
// Each mode makes more accesses than a journal holds, and then has one race with a late one of them.
#include <cstring>
#include <unistd.h>

enum { BLOCKS = 1024, THREADS = 256, ROUNDS = 8, WORDS = 1 << 20, TILE = 1024 };

__host__ __device__ unsigned place(unsigned i) {
    i *= 2654435761u;
    return (i ^ i >> 15) * 2246822519u >> 12;
}

// Only one thread of a late block goes to the word after these.
template <bool atomic> __global__ void gather(unsigned *table, unsigned *out, unsigned written) {
    unsigned own = blockIdx.x * THREADS + threadIdx.x, sum = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned at = blockIdx.x == BLOCKS - 9 && threadIdx.x == 77 && round == 5 ? WORDS : place(own * ROUNDS + round);
        if (atomic)
            atomicAdd(&table[at], 1);
        else
            sum += table[at];
    }
    out[own] = sum;
    if (written && own == BLOCKS * THREADS - 1) table[written] = 1;
}

__global__ void read_part(const unsigned *table, unsigned *out, unsigned first) {
    out[threadIdx.x] = table[first + threadIdx.x];
}

__global__ void write_word(unsigned *table, unsigned at) { table[at] = 1; }

// The word that is written was read before a barrier too.
template <bool is_shared> __global__ void look_up(unsigned *table, unsigned *out, unsigned rounds, bool waits) {
    __shared__ unsigned tile[TILE + 1];
    unsigned *words = is_shared ? tile : table, sum = 0;
    for (unsigned i = threadIdx.x; is_shared && i <= TILE; i += THREADS) tile[i] = 0;
    for (unsigned phase = 0; phase < 2; phase++) {
        __syncthreads();
        for (unsigned round = 0; round < rounds; round++)
            sum += words[threadIdx.x == 77 && round == rounds - 1 ? TILE : place(round * THREADS + threadIdx.x) % TILE];
    }
    if (waits) __syncthreads();
    if (threadIdx.x == 200) words[TILE] = 1;
    out[threadIdx.x] = sum;
}

int main(int argc, char **argv) {
    bool mended = argc > 2;
    auto is = [&](const char *mode) { return !strcmp(argv[1], mode); };
    unsigned *table, *out, written = WORDS + mended;
    cudaMalloc(&table, (WORDS + 2) * sizeof *table);
    cudaMalloc(&out, BLOCKS * THREADS * sizeof *out);
    cudaMemset(table, 0, (WORDS + 2) * sizeof *table);
    cudaStream_t first, second;
    cudaEvent_t event;
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    cudaEventCreate(&event);

    if (is("reads")) gather<false><<<BLOCKS, THREADS>>>(table, out, written);
    if (is("atomics")) gather<true><<<BLOCKS, THREADS>>>(table, out, written);
    if (is("barrier")) look_up<false><<<1, THREADS>>>(table, out, 2000, mended);
    if (is("shared")) look_up<true><<<1, THREADS>>>(table, out, 2000, mended);
    if (is("streams") || is("earlier")) {
        if (is("streams")) gather<false><<<BLOCKS, THREADS, 0, first>>>(table, out, 0);
        if (is("earlier")) read_part<<<1, THREADS, 0, first>>>(table, out, WORDS + 1 - THREADS);
        if (mended) cudaEventRecord(event, first), cudaStreamWaitEvent(second, event);
        for (unsigned launch = 0; launch < 40; launch++) read_part<<<1, THREADS, 0, first>>>(table, out, launch % 3);
        usleep(300000); // it is a race in either order, but only this one needs the records
        write_word<<<1, 1, 0, second>>>(table, WORDS);
    }
    cudaDeviceSynchronize();
    cudaEventDestroy(event);
    cudaStreamDestroy(first);
    cudaStreamDestroy(second);
    cudaFree(table);
    cudaFree(out);
}
