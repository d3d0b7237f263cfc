// A product in tensor memory: tensor_memory NAME, where `none` is the mended twin of every mistake.
// A is stored there by the threads, and B is in shared memory. D[m][n] is the sum over k of (m + k) % 5 * (n + k) % 3.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <cuda/ptx>
#include <cuda_fp16.h>

#define MISTAKES(X) \
    X(odd_count) X(too_few_columns) X(too_many_columns) X(relinquished) X(leaked) X(freed_twice) X(freed_in_part) \
    X(freed_early) X(never_written) X(store_unwaited) X(store_unordered) X(product_unwaited) X(load_unwaited) \
    X(b_overwritten) X(other_quarter) X(bad_shape) X(none) X(none_by_fragments) X(none_sparse)
#define X(name) name,
enum Mistake { MISTAKES(X) };
#undef X

constexpr int M = 128, N = 16, K = 16, A_COLUMN = 0, D_COLUMN = 32;

__device__ uint32_t shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void allocate(uint32_t *address, uint32_t columns) {
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(shared(address)), "r"(columns)
                 : "memory");
}

__device__ void release(uint32_t address, uint32_t columns) {
    asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(address), "r"(columns) : "memory");
}

// With no swizzle, and eight rows `stride` bytes apart.
__device__ uint64_t describe(const __half *tile, uint64_t stride) {
    return (shared(tile) & 0x3ffff) >> 4 | 8ull << 16 | stride >> 4 << 32 | 1ull << 46;
}

__device__ void issue(uint32_t start, const __half *b, uint32_t m, bool adds, uint64_t *barrier) {
    asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %4, 0;"
                 "tcgen05.mma.cta_group::1.kind::f16 [%0], [%1], %2, %3, adds;"
                 "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%5]; }" ::"r"(start + D_COLUMN),
                 "r"(start + A_COLUMN), "l"(describe(b, 256)), "r"(1 << 4 | N >> 3 << 17 | m >> 4 << 24), "r"(+adds),
                 "l"(uint64_t(shared(barrier)))
                 : "memory");
}

__device__ void wait(uint64_t *barrier, int parity) {
    while (!cuda::ptx::mbarrier_try_wait_parity(barrier, parity)) continue;
}

__device__ void load_rows(uint32_t address, float *d) {
    for (int n = 0; n < N; n++)
        asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=f"(d[threadIdx.x * N + n]) : "r"(address + n));
}

// The first half of a warp's lanes come as mma has its accumulators, and the second in the narrower shapes.
__device__ void load_fragments(uint32_t address, float *d) {
    int lane = threadIdx.x % 32;
    auto at = [&](int row, int n) -> float & { return d[(threadIdx.x - lane + row) * N + n]; };
    for (int n = 0; n < N; n += 8) {
        int row = lane / 4, column = n + lane % 4 * 2;
        asm volatile("tcgen05.ld.sync.aligned.16x256b.x1.b32 {%0,%1,%2,%3}, [%4];"
                     : "=f"(at(row, column)), "=f"(at(row, column + 1)), "=f"(at(row + 8, column)),
                       "=f"(at(row + 8, column + 1))
                     : "r"(address + n));
    }
    address += 16 << 16;
    asm volatile("tcgen05.ld.sync.aligned.16x128b.x1.b32 {%0,%1}, [%2];"
                 : "=f"(at(16 + lane / 4, lane % 4)), "=f"(at(24 + lane / 4, lane % 4))
                 : "r"(address));
    for (int n = 4; n < 8; n += 2)
        asm volatile("tcgen05.ld.sync.aligned.16x64b.x1.b32 {%0}, [%1];"
                     : "=f"(at(16 + lane / 4 + lane % 2 * 8, n + lane / 2 % 2))
                     : "r"(address + n));
    for (int n = 8; n < 12; n++)
        asm volatile("tcgen05.ld.sync.aligned.16x32bx2.x1.b32 {%0}, [%1], 4;"
                     : "=f"(at(16 + lane % 16, n + lane / 16 * 4))
                     : "r"(address + n));
}

__global__ void multiply(Mistake mistake, float *d) {
    __shared__ __align__(128) __half b[N * K];
    __shared__ uint32_t start, spare;
    __shared__ uint64_t done;
    uint32_t thread = threadIdx.x, columns = mistake == odd_count ? 48 : mistake == too_few_columns ? 32 : 64;
    if (thread < 32) {
        if (mistake == relinquished) asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
        if (mistake == too_many_columns) allocate(&spare, 512);
        allocate(&start, columns);
    }
    if (!thread) cuda::ptx::mbarrier_init(&done, 1);
    for (int i = thread; i < N * K; i += M) {
        int n = i / K, k = i % K;
        b[n / 8 * 128 + k / 8 * 64 + n % 8 * 8 + k % 8] = (n + k) % 3;
    }
    cuda::ptx::fence_proxy_async();
    __syncthreads();

    uint32_t own = start + (thread / 32 << 21);
    for (int k = 0; k < K; k += 2) {
        __half2 pair = {int(thread + k) % 5, int(thread + k + 1) % 5};
        asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(own + A_COLUMN + k / 2),
                     "r"(*(uint32_t *)&pair));
    }
    if (mistake != store_unwaited) asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory");
    if (mistake != store_unordered) __syncthreads();
    if (thread == M - 1) issue(start, b, mistake == bad_shape ? 96 : M, mistake == never_written, &done);
    if (mistake == b_overwritten && thread == M - 1) b[0] = 7;
    if (mistake != product_unwaited) wait(&done, 0);
    if (mistake == product_unwaited || mistake == freed_early) __syncthreads();
    if (mistake == freed_early && thread < 32) release(start, columns);
    if (mistake == freed_early) __syncthreads();

    (mistake == none_by_fragments ? load_fragments : load_rows)((mistake == other_quarter ? start + (1 << 21) : own) + D_COLUMN, d);
    if (mistake != load_unwaited) asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
    if (mistake == product_unwaited) wait(&done, 0);
    __syncthreads();
    if (mistake == load_unwaited || mistake == none) {
        if (!thread) issue(start, b, M, false, &done);
        wait(&done, 1);
    }
    if (thread >= 32 || mistake == leaked || mistake == freed_early) return;
    release(start, mistake == freed_in_part ? 32 : columns);
    if (mistake == freed_twice) release(start, columns);
}

// Row m keeps these two places of every four.
__device__ int kept_place(int m, int k) { return k / 2 * 4 + (k % 2 ? 3 - (m + k / 2) % 2 : (m / 8 + k / 2) % 2); }

// The same product of a sparse A, which a copy brings. B has each element twice, once negated.
__global__ void multiply_sparse(float *d) {
    __shared__ __align__(128) __half a[M * K], b[N * 2 * K];
    __shared__ uint32_t start;
    __shared__ uint64_t done;
    int thread = threadIdx.x;
    if (thread < 32) allocate(&start, 64);
    if (!thread) cuda::ptx::mbarrier_init(&done, 1);
    uint32_t metadata = 0;
    for (int k = 0; k < K; k++) {
        // An element that meets a negated one is negated too.
        a[thread / 8 * 128 + k / 8 * 64 + thread % 8 * 8 + k % 8] = (thread + k) % 5 * (kept_place(thread, k) % 2 ? -1 : 1);
        metadata |= kept_place(thread / 16 * 16 + thread % 8 + k / 8 * 8, thread / 8 % 2 * 8 + k % 8) % 4 << 2 * k;
    }
    for (int i = thread; i < N * 2 * K; i += M) {
        int n = i / (2 * K), place = i % (2 * K);
        b[n / 8 * 256 + place / 8 * 64 + n % 8 * 8 + place % 8] = (n + place / 2) % 3 * (place % 2 ? -1 : 1);
    }
    cuda::ptx::fence_proxy_async();
    __syncthreads();
    uint32_t own = start + (thread / 32 << 21), selector = 1, metadata_column = 8;
    asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1}; tcgen05.wait::st.sync.aligned;" ::"r"(own + metadata_column + selector),
                 "r"(metadata) : "memory");
    __syncthreads();
    if (!thread)
        asm volatile("tcgen05.cp.cta_group::1.128x256b [%1], %2;"
                     "tcgen05.mma.sp.cta_group::1.kind::f16 [%0], [%1], %3, [%4], %5, 0;"
                     "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%6];" ::"r"(start + D_COLUMN),
                     "r"(start + A_COLUMN), "l"(describe(a, 256)), "l"(describe(b, 512)), "r"(start + metadata_column),
                     "r"(selector | 1 << 2 | 1 << 4 | N >> 3 << 17 | M >> 4 << 24), "l"(&done)
                     : "memory");
    wait(&done, 0);
    load_rows(own + D_COLUMN, d);
    __syncthreads();
    if (thread < 32) release(start, 64);
}

int main(int, char **words) {
    static float results[M][N];
    float *d;
    cudaMalloc(&d, sizeof results);
#define X(name) \
    if (!strcmp(words[1], #name)) name == none_sparse ? multiply_sparse<<<1, M>>>(d) : multiply<<<1, M>>>(name, d);
    MISTAKES(X)
    cudaMemcpy(results, d, sizeof results, cudaMemcpyDeviceToHost);
    cudaFree(d);
    int wrong = 0;
    for (int i = 0; i < M * N; i++) {
        int sum = 0;
        for (int k = 0; k < K; k++) sum += (i / N + k) % 5 * ((i % N + k) % 3);
        wrong += results[i / N][i % N] != sum;
    }
    printf("%d wrong\n", wrong);
}
