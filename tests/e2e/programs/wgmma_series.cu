// Products that follow one another on the same accumulators, on others, under a guard, and with a restart between them.
#include <cstdint>
#include <cstdio>
#include <cuda_fp16.h>

constexpr int M = 64, N = 8, K = 16, GROUP = 128, GROUPS = 2, STEPS = 4;

__host__ __device__ int a_of(int group, int m, int k) { return (group + m + k) % 5 - 2; }
__host__ __device__ int b_of(int step, int n, int k) { return (step * n + k + step) % 7; }

__device__ uint64_t describe(const __half *tile) { return (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32; }
__device__ int place(int line, int k) { return line / 8 * 128 + k / 8 * 64 + line % 8 * 8 + k % 8; }

#define X "{%0,%1,%2,%3}"
#define Y "{%4,%5,%6,%7}"
#define PRODUCT(sums, b, adds) "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 " sums ", %8, " b ", " adds ", 1, 1, 0, 0;"

__global__ void multiply(float *d) {
    __shared__ __align__(128) __half a[GROUPS][M * K], b[STEPS][N * K];
    int group = threadIdx.x / GROUP, thread = threadIdx.x % GROUP;
    for (int i = thread; i < M * K; i += GROUP) a[group][place(i / K, i % K)] = a_of(group, i / K, i % K);
    for (int step = group; step < STEPS; step += GROUPS) b[step][place(thread / K, thread % K)] = b_of(step, thread / K, thread % K);
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    float x[4] = {100, 100, 100, 100}, y[4] = {7, 7, 7, 7};
    asm volatile("{ .reg .pred first; setp.eq.u32 first, %13, 0; wgmma.fence.sync.aligned;"
                 PRODUCT(X, "%9", "1") PRODUCT(X, "%10", "1")
                 PRODUCT(Y, "%9", "1") PRODUCT(Y, "%10", "first") PRODUCT(Y, "%11", "1")
                 "@first " PRODUCT(X, "%11", "1") PRODUCT(X, "%12", "1") "@first " PRODUCT(X, "%9", "1")
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }"
                 : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3]), "+f"(y[0]), "+f"(y[1]), "+f"(y[2]), "+f"(y[3])
                 : "l"(describe(a[group])), "l"(describe(b[0])), "l"(describe(b[1])), "l"(describe(b[2])),
                   "l"(describe(b[3])), "r"(group)
                 : "memory");
    for (int i = 0; i < 4; i++) {
        int m = thread / 32 * 16 + thread % 32 / 4 + i / 2 * 8, n = thread % 4 * 2 + i % 2;
        ((float2 *)d)[(group * M + m) * N + n] = {x[i], y[i]};
    }
}

int main() {
    static float results[GROUPS][M][N][2];
    const int starts[GROUPS][2] = {{100, 7}, {100, 0}};
    const int times[GROUPS][2][STEPS] = {{{2, 1, 1, 1}, {1, 1, 1, 0}}, {{1, 1, 0, 1}, {0, 1, 1, 0}}};
    float *d;
    cudaMalloc(&d, sizeof results);
    multiply<<<1, GROUPS * GROUP>>>(d);
    cudaMemcpy(results, d, sizeof results, cudaMemcpyDeviceToHost);
    cudaFree(d);
    int wrong = 0;
    for (int i = 0; i < GROUPS * M * N * 2; i++) {
        int group = i / (M * N * 2), m = i / (N * 2) % M, n = i / 2 % N, which = i % 2, sum = starts[group][which];
        for (int step = 0; step < STEPS; step++)
            for (int k = 0; k < K; k++) sum += times[group][which][step] * a_of(group, m, k) * b_of(step, n, k);
        wrong += results[group][m][n][which] != sum;
    }
    printf("%d wrong\n", wrong);
}
