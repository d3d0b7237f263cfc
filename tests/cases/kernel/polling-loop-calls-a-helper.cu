// kind: deadlock
// gpu: hangs
// The state that the helper works on never repeats, and has no say in when the loop ends.
#include <cstdio>

typedef unsigned long long State;

__device__ __noinline__ State scramble(State state) { return state ^ state >> 29; }
__device__ __noinline__ State advance(State state) { return scramble(state * 6364136223846793005ull + 1); }

__global__ void draw_until_told(volatile int *flag, State *out) {
    State state = threadIdx.x;
    while (!*flag) state = advance(state); // <-- here
    out[threadIdx.x] = state;
}

int main() {
    int *flag;
    State *out;
    cudaMalloc(&flag, sizeof *flag);
    cudaMalloc(&out, 64 * sizeof *out);
#ifdef FIXED
    cudaMemset(flag, 1, sizeof *flag);
#else
    cudaMemset(flag, 0, sizeof *flag);
#endif
    draw_until_told<<<1, 64>>>(flag, out);
    puts(cudaDeviceSynchronize() ? "wrong" : "ok");
    cudaFree(flag);
    cudaFree(out);
}
