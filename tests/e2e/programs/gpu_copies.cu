// Kernels for gpu_copier.cpp. Each has one fault, at a marked line, when `wrong` is 1, and none when it is 0.
// `a` and `b` each hold N ints, and `a` starts as 0, 1, 2 and so on. `map` is of `a`, in rows of 32 and boxes of 4 rows.
#include <cooperative_groups.h>
#include <cuda.h>
#include <mma.h>

constexpr int N = 1024, THREADS = 128;
#define PARAMETERS (int *a, int *b, int wrong, const __grid_constant__ CUtensorMap map, const CUtensorMap *stored)
#define KERNEL(name) extern "C" __global__ void name PARAMETERS
#define CLUSTER_KERNEL(name) extern "C" __global__ void __cluster_dims__(2) name PARAMETERS
#define T int(threadIdx.x)
#define SHARED(pointer) "r"(unsigned(__cvta_generic_to_shared(pointer)))
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

#define COPY(to, from, bytes) PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;", SHARED(to), "l"(from), "r"(bytes))
#define FINISH_COPIES() PTX("cp.async.wait_all; bar.sync 0;")
#define PUBLISH() PTX("fence.proxy.async; bar.sync 0;")
#define FINISH_STORES "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
#define EXPECT(barrier, bytes) \
    PTX("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", \
        SHARED(barrier), "r"(bytes))
#define LOAD_BULK(to, from, bytes, barrier) \
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];", SHARED(to), \
        "l"(from), "r"(bytes), SHARED(barrier))
#define STORE_BULK(to, from, bytes) \
    PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" FINISH_STORES, "l"(to), SHARED(from), "r"(bytes))
#define LOAD_BOX(to, map, row, barrier) \
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%4, %2}], [%3];", \
        SHARED(to), "l"(map), "r"(row), SHARED(barrier), "r"(0))
#define STORE_BOX(map, row, from) \
    PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%3, %1}], [%2];" FINISH_STORES, "l"(map), \
        "r"(row), SHARED(from), "r"(0))

// It gives up in time, so that no test can hang a card.
__device__ __forceinline__ void wait_for(uint64_t *barrier) {
    __syncthreads();
    for (unsigned done = 0, tries = 0; !done && tries < 1000; tries++)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : SHARED(barrier)
                     : "memory");
}

// ---- These survive their faults.

KERNEL(async_source) {
    __shared__ int4 tile[THREADS];
    COPY(&tile[T], a + N / 2 + 4 * (T + wrong), 16); // <-- async_source
    FINISH_COPIES();
    b[T] = tile[T / 2].y;
}

KERNEL(async_target) {
    __shared__ int4 tile[THREADS];
    COPY(&tile[T + wrong], a + 4 * T, 16); // <-- async_target
    FINISH_COPIES();
    b[T] = tile[T | 1].z;
}

// Threads past the end are told to read nothing.
KERNEL(async_masked) {
    __shared__ int4 tile[THREADS];
    COPY(&tile[T], a + N - 64 + 4 * T, T < 16 + wrong ? 16 : 0); // <-- async_masked
    FINISH_COPIES();
    b[T] = tile[T / 16 * 16].x;
}

KERNEL(bulk_store) {
    __shared__ __align__(16) int tile[THREADS];
    tile[T] = T;
    PUBLISH();
    if (!T) STORE_BULK(b + N - THREADS + 4 * wrong, tile, 4 * THREADS); // <-- bulk_store
}

KERNEL(bulk_from_tile) {
    __shared__ __align__(16) int tile[THREADS];
    tile[T] = T;
    PUBLISH();
    if (!T) STORE_BULK(b, tile, 4 * THREADS + 16 * wrong); // <-- bulk_from_tile
}

// The map claims 8 more rows than there are.
KERNEL(box_store) {
    __shared__ __align__(128) int tile[THREADS];
    tile[T] = T;
    PUBLISH();
    if (!T) STORE_BOX(stored, N / 32 - 4 + wrong, tile); // <-- box_store
}

CLUSTER_KERNEL(remote_store) {
    __shared__ int inbox[THREADS], beside[THREADS];
    auto cluster = cooperative_groups::this_cluster();
    inbox[T] = 0, beside[T] = T;
    cluster.sync();
    cluster.map_shared_rank(inbox, cluster.block_rank() ^ 1)[T + wrong] = a[T]; // <-- remote_store
    cluster.sync();
    b[blockIdx.x * THREADS + T] = inbox[T | 1] + beside[T / 2];
}

CLUSTER_KERNEL(remote_load) {
    extern __shared__ int staged[];
    auto cluster = cooperative_groups::this_cluster();
    staged[T] = T + blockIdx.x;
    cluster.sync();
    int value;
    asm volatile("{ .reg .u32 at; mapa.shared::cluster.u32 at, %1, %2; ld.shared::cluster.u32 %0, [at]; }" : "=r"(value) : SHARED(staged + T + wrong), "r"(blockIdx.x ^ 1)); // <-- remote_load
    cluster.sync();
    b[blockIdx.x * THREADS + T] = value;
}

// ---- These end the context.

KERNEL(bulk_load) {
    __shared__ __align__(16) int tile[THREADS];
    __shared__ uint64_t landed;
    if (!T) EXPECT(&landed, 4 * THREADS);
    if (!T) LOAD_BULK(tile, a + N - THREADS + 4 * wrong, 4 * THREADS, &landed); // <-- bulk_load
    wait_for(&landed);
    b[T] = tile[T];
}

KERNEL(box_tile) {
    __shared__ __align__(128) int tile[2 * THREADS];
    __shared__ uint64_t landed;
    if (!T) EXPECT(&landed, 4 * THREADS);
    if (!T) LOAD_BOX(tile + THREADS + 32 * wrong, &map, 3, &landed); // <-- box_tile
    wait_for(&landed);
    b[T] = tile[THREADS + T];
}

KERNEL(box_misaligned) {
    __shared__ __align__(128) int tile[2 * THREADS];
    __shared__ uint64_t landed;
    if (!T) EXPECT(&landed, 4 * THREADS);
    if (!T) LOAD_BOX(tile + 4 * wrong, &map, N / 32 - 2, &landed); // <-- box_misaligned
    wait_for(&landed);
    b[T] = tile[T];
}

KERNEL(box_load) {
    __shared__ __align__(128) int tile[THREADS];
    __shared__ uint64_t landed;
    if (!T) EXPECT(&landed, 4 * THREADS);
    if (!T) LOAD_BOX(tile, stored, N / 32 - 4 + wrong, &landed); // <-- box_load
    wait_for(&landed);
    b[T] = tile[T];
}

// Only the first 16 lanes give addresses.
KERNEL(matrix_rows) {
    __shared__ __align__(16) int tile[64];
    if (T < 64) tile[T] = a[T];
    __syncthreads();
    int first, second;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(first), "=r"(second) : SHARED(tile + 4 * (T % 32 + wrong))); // <-- matrix_rows
    b[T] = first * second + a[T];
}

KERNEL(matrix_tile) {
    using namespace nvcuda::wmma;
    fragment<accumulator, 16, 16, 16, int> sums;
    if (T >= 32) return;
    load_matrix_sync(sums, a + 40, 64 + 8 * wrong, mem_row_major); // <-- matrix_tile
    store_matrix_sync(b, sums, 16, mem_col_major);
}

// ---- A launch with `wrong` at 0 can be proven to need no checks, and one with it at 1 just cannot.

KERNEL(proven_guard) {
    int i = 8 * (blockIdx.x * blockDim.x + T) + 64;
    if (i < N + wrong) b[i] = T; // <-- proven_guard
}

KERNEL(proven_loop) {
    int sum = 0;
    for (int i = T; i < N + wrong; i += 2 * blockDim.x) sum += a[i & ~1]; // <-- proven_loop
    b[T] = sum;
}

KERNEL(proven_tree) {
    extern __shared__ int partial[];
    partial[T] = a[T];
    for (int reach = blockDim.x / 2 + wrong; reach; reach /= 2) {
        __syncthreads();
        if (T < reach) partial[T] += partial[T + reach]; // <-- proven_tree
    }
    if (!T) b[0] = partial[0];
}

KERNEL(proven_partner) {
    __shared__ int keys[THREADS];
    keys[T] = a[T];
    __syncthreads();
    int sum = 0;
    for (int reach = 1; reach < THREADS << wrong; reach *= 2) sum += keys[T ^ reach]; // <-- proven_partner
    b[T] = sum;
}

KERNEL(proven_clamp) { b[T] = a[min(max(9 * T - 20, -wrong), N - 1)]; } // <-- proven_clamp
