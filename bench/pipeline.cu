// A product of halves as Hopper's libraries make it, and one of floats by OpenBLAS alone, in one process.
// One warp fills a ring of stages by tensor copies, and two warpgroups multiply them with wgmma.
#include "clocks.h"

#include <cstdint>
#include <cuda.h>
#include <cuda_fp16.h>
#include <dlfcn.h>
#include <numeric>
#include <vector>

constexpr int N = 2048, TILE = 128, DEPTH = 64, STAGES = 4, GROUP = 128, CONSUMERS = 2, SUMS = TILE / 2;

struct Ring {
    alignas(1024) __half a[STAGES][TILE * DEPTH], b[STAGES][TILE * DEPTH];
    uint64_t full[STAGES], empty[STAGES];
};

#define PTX(text, ...) asm volatile(text ";" ::__VA_ARGS__ : "memory")
#define SUMS_4(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define SUMS_16(at) SUMS_4(at), SUMS_4(at + 4), SUMS_4(at + 8), SUMS_4(at + 12)
#define ALL_SUMS SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"

__device__ unsigned offset_of(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// Rows of 128 swizzled bytes, in groups of eight.
__device__ uint64_t descriptor(const void *tile) { return (offset_of(tile) & 0x3ffff) >> 4 | 64ull << 32 | 1ull << 62; }

__device__ void wait(uint64_t *barrier, int parity) {
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(offset_of(barrier)), "r"(parity)
                     : "memory");
}

__device__ void load(void *tile, const CUtensorMap *map, int k, int row, uint64_t *barrier) {
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4]",
        "r"(offset_of(tile)), "l"(map), "r"(k), "r"(row), "r"(offset_of(barrier)));
}

__global__ void __launch_bounds__(CONSUMERS *GROUP + 32)
    product(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float *c) {
    extern __shared__ Ring rings[];
    Ring &ring = rings[0];
    int thread = threadIdx.x % GROUP, group = threadIdx.x / GROUP;
    if (threadIdx.x < STAGES) {
        PTX("mbarrier.init.shared.b64 [%0], 1", "r"(offset_of(&ring.full[thread])));
        PTX("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async", "r"(offset_of(&ring.empty[thread])), "n"(CONSUMERS));
    }
    __syncthreads();
    if (group == CONSUMERS) {
        for (int step = 0; !thread && step < N / DEPTH; step++) {
            int stage = step % STAGES;
            if (step >= STAGES) wait(&ring.empty[stage], (step / STAGES - 1) & 1);
            PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1", "r"(offset_of(&ring.full[stage])),
                "n"(sizeof ring.a[0] + sizeof ring.b[0]));
            load(ring.a[stage], &a, step * DEPTH, blockIdx.y * TILE, &ring.full[stage]);
            load(ring.b[stage], &b, step * DEPTH, blockIdx.x * TILE, &ring.full[stage]);
        }
        return;
    }
    float sums[SUMS] = {};
#pragma unroll 1
    for (int step = 0; step < N / DEPTH; step++) {
        int stage = step % STAGES;
        wait(&ring.full[stage], step / STAGES & 1);
        asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS::"memory");
#pragma unroll
        for (int k = 0; k < DEPTH; k += 16)
            asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {" TEN() TEN(1) TEN(2) TEN(3) TEN(4)
                             TEN(5) "%60,%61,%62,%63}, %64, %65, 1, 1, 1, 0, 0;"
                         : ALL_SUMS
                         : "l"(descriptor(&ring.a[stage][group * 64 * DEPTH + k])), "l"(descriptor(&ring.b[stage][k]))
                         : "memory");
        PTX("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1");
        if (step && !thread) PTX("mbarrier.arrive.shared.b64 _, [%0]", "r"(offset_of(&ring.empty[(step - 1) % STAGES])));
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ALL_SUMS::"memory");
    int row = blockIdx.y * TILE + group * 64 + thread / 32 * 16 + thread % 32 / 4;
    int column = blockIdx.x * TILE + thread % 4 * 2;
#pragma unroll
    for (int i = 0; i < SUMS; i += 2)
        *(float2 *)&c[(row + i / 2 % 2 * 8) * N + column + i / 4 * 8] = {sums[i], sums[i + 1]};
}

static CUtensorMap upload(const std::vector<float> &values, void **device) {
    std::vector<__half> halves(values.begin(), values.end());
    cudaMalloc(device, halves.size() * sizeof(__half));
    cudaMemcpy(*device, halves.data(), halves.size() * sizeof(__half), cudaMemcpyHostToDevice);
    CUtensorMap map;
    cuuint64_t sizes[] = {N, N}, pitch = N * sizeof(__half);
    cuuint32_t box[] = {DEPTH, TILE}, steps[] = {1, 1};
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, *device, sizes, &pitch, box, steps, {},
                           CU_TENSOR_MAP_SWIZZLE_128B, {}, {});
    return map;
}

using Sgemm = void(const char *, const char *, const int *, const int *, const int *, const float *, const float *,
                   const int *, const float *, const int *, const float *, float *, const int *);

int main() {
    const float one = 1, zero = 0;
    const size_t count = size_t(N) * N, bytes = count * sizeof(float);
    std::vector<float> a(count), b(count), c(count);
    for (size_t i = 0; i < count; i++) a[i] = scramble(i) % 8, b[i] = scramble(~i) % 8;
    auto print = [&](const Stopwatch &watch, const char *name) {
        watch.print(name, 2.0 * N * count, 3 * bytes, std::accumulate(c.begin(), c.end(), 0.0));
    };
    void *openblas = dlopen("libopenblas.so.0", RTLD_LAZY), *d_a, *d_b, *d_c;
    Sgemm *sgemm = openblas ? (Sgemm *)dlsym(openblas, "sgemm_") : nullptr;
    if (!sgemm || cudaMalloc(&d_c, bytes)) return 1;
    CUtensorMap map_a = upload(a, &d_a), map_b = upload(b, &d_b);
    cudaFuncSetAttribute(product, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Ring));

    // Ours comes first, as OpenBLAS's threads spin for a while after a product.
    Stopwatch alone, checked;
    checked.start();
    product<<<dim3(N / TILE, N / TILE), CONSUMERS * GROUP + 32, sizeof(Ring)>>>(map_a, map_b, (float *)d_c);
    cudaDeviceSynchronize();
    checked.stop();
    cudaMemcpy(c.data(), d_c, bytes, cudaMemcpyDeviceToHost);
    print(checked, "pipeline");

    for (Stopwatch warming; Stopwatch * watch : {&warming, &alone}) {
        watch->start();
        sgemm("T", "N", &N, &N, &N, &one, b.data(), &N, a.data(), &N, &zero, c.data(), &N);
        watch->stop();
    }
    print(alone, "pipeline-host");
    for (void *buffer : {d_a, d_b, d_c}) cudaFree(buffer);
}
