// Each loop stores the same word again and again, until its counter makes it another. Neither waits for ever.
#include <cstdio>

__global__ void count_alone(volatile int *flag, int rounds) {
    int round = 0;
    do *flag = ++round > rounds;
    while (!*flag);
}

__global__ void count_in_a_local(int *slot, int rounds) {
    volatile int done[4] = {};
    for (int round = 0; !done[*slot]; round++) done[*slot] = round > rounds;
}

__device__ __noinline__ int is_past(int round, int rounds) { return round > rounds; }
__device__ __noinline__ void publish(volatile int *flag, int round, int rounds) { *flag = is_past(round, rounds); }

__global__ void count_through_calls(volatile int *flag, int rounds) {
    for (int round = 0; !*flag; round++) publish(flag, round, rounds);
    for (int round = 0; *flag; round++) *flag = !is_past(round, rounds);
    for (int round = 0; !is_past(round, rounds);) round++;
}

int main() {
    const int rounds = 100000;
    int *words;
    cudaMalloc(&words, 3 * sizeof *words);
    cudaMemset(words, 0, 3 * sizeof *words);
    count_alone<<<1, 1>>>(words, rounds);
    count_in_a_local<<<1, 1>>>(words + 1, rounds);
    count_through_calls<<<1, 1>>>(words + 2, rounds);
    puts(cudaDeviceSynchronize() ? "wrong" : "ok");
    cudaFree(words);
}
