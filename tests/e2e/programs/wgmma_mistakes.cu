// Mistakes with wgmma: wgmma_mistakes NAME, where `none` is the mended twin of all. Every element of A is 1, and of B 2.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <cuda_fp16.h>

#define MISTAKES(X) \
    X(early_read) X(uncommitted) X(spared) X(a_rewritten) X(no_fence) X(fence_too_soon) X(overrun) X(no_variable) \
    X(unwritten) X(overwritten) X(no_proxy_fence) X(absent_warp) X(overflow)
#define X(name) name,
enum Mistake { MISTAKES(X) none };
#undef X

#define SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#define FENCE() asm volatile("wgmma.fence.sync.aligned;" : SUMS::"memory")
#define COMMIT() asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory")
#define WAIT(spared) asm volatile("wgmma.wait_group.sync.aligned " #spared ";" : SUMS::"memory")
#define PRODUCT(a, b) \
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, {%4,%4,%4,%4}, %5, 1, 1, 1, 0;" \
                 : SUMS \
                 : "r"(a), "l"(b) \
                 : "memory")

template <Mistake M> __global__ void multiply(float *out, int rounds) {
    __shared__ __align__(128) __half tile[128];
    if (M != unwritten || threadIdx.x < 120) tile[threadIdx.x] = M == overflow ? 60000 : 2;
    if (M != no_proxy_fence) asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (M == absent_warp && threadIdx.x >= 96) return;
    uint64_t start = M == no_variable ? 100000 : __cvta_generic_to_shared(tile) & 0x3ffff;
    uint64_t b = start >> 4 | (M == overrun ? 16ull : 8ull) << 16;
    float sums[4] = {}, result = 0;
    uint32_t ones = 0x3c003c00;
    if (M == overflow) {
        uint32_t halves[2] = {};
        asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%0,%1}, "
                     "{%2,%2,%2,%2}, %3, 1, 1, 1, 0; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                     : "+r"(halves[0]), "+r"(halves[1])
                     : "r"(ones), "l"(b));
        out[threadIdx.x] = __half2float(__ushort_as_half(halves[0])) * 0;
        return;
    }
#pragma unroll 1
    for (int round = 0; round < rounds; round++) {
        asm volatile("and.b32 %0, %0, -1;" : "+r"(ones));
        if (M != no_fence && (M != fence_too_soon || !round)) FENCE();
        PRODUCT(ones, b);
        if (M != uncommitted) COMMIT();
        if (M == overwritten) tile[threadIdx.x] = round + 3;
        if (M == a_rewritten) continue;
        if (M == spared) WAIT(1);
        if (M != spared && M != early_read) WAIT(0);
        result += sums[0];
        if (M == fence_too_soon) sums[1] *= 2;
        if (M == overwritten) break;
    }
    COMMIT();
    WAIT(0);
    out[threadIdx.x] = result + sums[3];
}

int main(int, char **words) {
    float *out, results[128];
    cudaMalloc(&out, sizeof results);
    cudaMemset(out, 0, sizeof results);
#define X(name) \
    if (!strcmp(words[1], #name)) multiply<name><<<1, 128>>>(out, 2);
    MISTAKES(X) X(none)
    cudaMemcpy(results, out, sizeof results, cudaMemcpyDeviceToHost);
    printf("%g\n", results[127]);
    cudaFree(out);
}
