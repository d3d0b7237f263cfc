// Mistakes with tensor maps and the asynchronous proxy. The first argument names one; a second asks for it mended.
#include <cooperative_groups.h>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <cuda.h>

enum { SIDE = 16, TILE = SIDE * SIDE, TILE_BYTES = TILE * sizeof(int), THREADS = 64 };

#define PTX(text, ...) asm volatile(text ";" ::__VA_ARGS__ : "memory")
#define MAP const __grid_constant__ CUtensorMap map

__device__ unsigned offset_of(const void *pointer) { return __cvta_generic_to_shared(pointer); }
__device__ void fence() { PTX("fence.proxy.async.shared::cta"); }

__device__ void start(uint64_t *barrier) {
    if (!threadIdx.x) PTX("mbarrier.init.shared.b64 [%0], 1", "r"(offset_of(barrier)));
    __syncthreads();
}

__device__ void load(void *tile, const CUtensorMap *map, uint64_t *barrier, int x = 0, int y = 0) {
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1", "r"(offset_of(barrier)), "n"(int(TILE_BYTES)));
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4]",
        "r"(offset_of(tile)), "l"(map), "r"(x), "r"(y), "r"(offset_of(barrier)));
}

__device__ void wait(uint64_t *barrier, int parity = 0) {
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(offset_of(barrier)), "r"(parity)
                     : "memory");
}

__device__ void store(const CUtensorMap *map, const void *tile) {
    PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1]; cp.async.bulk.commit_group", "l"(map),
        "r"(offset_of(tile)));
}

__device__ void wait_for_store(bool whole) {
    if (whole) PTX("cp.async.bulk.wait_group 0");
    if (!whole) PTX("cp.async.bulk.wait_group.read 0");
}

__device__ void fill(int *tile, int value) {
    for (int i = threadIdx.x; i < TILE; i += THREADS) tile[i] = value + i;
}

__device__ void load_and_show(const CUtensorMap *map, int *out, int skew = 0, int x = 0, int y = 0) {
    __shared__ __align__(128) int tile[TILE + 32];
    __shared__ uint64_t barrier;
    start(&barrier);
    if (!threadIdx.x) load(tile + skew, map, &barrier, x, y);
    wait(&barrier);
    if (!threadIdx.x) *out = tile[skew + 1];
}

__global__ void plain_load(MAP, int *out, int skew, int x, int y) { load_and_show(&map, out, skew, x, y); }
__global__ void load_by_pointer(const CUtensorMap *map, int *out) { load_and_show(map, out); }
__global__ void load_by_copy(CUtensorMap map, int *out) { load_and_show(&map, out); }

enum Fencer { NOBODY, WRITERS, ISSUER_AFTER, ISSUER_BEFORE, WRITERS_OF_GLOBAL };

__global__ void fenced_store(MAP, Fencer fencer, bool waits, bool fills) {
    __shared__ __align__(128) int tile[TILE];
    if (fills) fill(tile, 1);
    if (fencer == WRITERS || (fencer == ISSUER_BEFORE && !threadIdx.x)) fence();
    if (fencer == WRITERS_OF_GLOBAL) PTX("fence.proxy.async.global");
    __syncthreads();
    if (threadIdx.x) return;
    if (fencer == ISSUER_AFTER) fence();
    store(&map, tile);
    if (waits) wait_for_store(false);
}

// The kernel's name has the word by which CUTLASS's epilogue is known.
__global__ void like_Sm100TmaWarpSpecialized(MAP) {
    __shared__ __align__(128) int tile[TILE];
    fill(tile, 1);
    fence();
    __syncthreads();
    if (!threadIdx.x) store(&map, tile);
}

__global__ void cleared_then_loaded(MAP, int *out, bool mended) {
    __shared__ __align__(128) int tile[TILE];
    __shared__ uint64_t barrier;
    fill(tile, 7);
    if (mended) fence();
    start(&barrier);
    // What was only read may be refilled with no fence.
    for (int round = 0; round < 2; round++) {
        if (!threadIdx.x) load(tile, &map, &barrier);
        wait(&barrier, round);
        out[threadIdx.x] = tile[threadIdx.x];
        __syncthreads();
    }
}

__global__ void load_left_behind(MAP, bool mended) {
    __shared__ __align__(128) int tile[TILE];
    __shared__ uint64_t barrier;
    start(&barrier);
    if (!threadIdx.x) load(tile, &map, &barrier);
    if (mended && threadIdx.x == THREADS - 1) wait(&barrier);
}

// With two blocks, the second is told by a flag.
__global__ void stored_then_read(MAP, const int *tensor, int *out, bool mended) {
    __shared__ __align__(128) int tile[TILE];
    fill(tile, 5);
    fence();
    __syncthreads();
    if (!blockIdx.x && !threadIdx.x) {
        store(&map, tile);
        wait_for_store(mended);
        __threadfence();
        atomicExch(out + 1, 1);
        wait_for_store(gridDim.x > 1);
    }
    while (!threadIdx.x && !atomicAdd(out + 1, 0)) continue;
    __threadfence();
    __syncthreads();
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 1) *out = tensor[3];
}

__global__ void source_rewritten(MAP, int *tensor, bool mended) {
    __shared__ __align__(128) int tile[TILE];
    __shared__ uint64_t barrier;
    start(&barrier);
    if (!threadIdx.x) load(tile, &map, &barrier);
    __syncthreads();
    if (mended) wait(&barrier);
    tensor[threadIdx.x] = -1;
    wait(&barrier);
}

__global__ void word_rewritten(int *tensor, int *out, bool mended) {
    __shared__ int words[THREADS];
    PTX("cp.async.ca.shared.global [%0], [%1], 4", "r"(offset_of(&words[threadIdx.x])), "l"(&tensor[threadIdx.x]));
    if (mended) PTX("cp.async.wait_all");
    tensor[threadIdx.x] = -1;
    PTX("cp.async.wait_all");
    out[threadIdx.x] = words[threadIdx.x];
}

// The second load's end says nothing of the first.
__global__ void other_load_awaited(MAP, int *tensor, bool mended) {
    __shared__ __align__(128) int tiles[2][TILE];
    __shared__ __align__(128) uint64_t barriers[2][16];
    start(barriers[0]), start(barriers[1]);
    if (!threadIdx.x) load(tiles[0], &map, barriers[0], 0, -8), load(tiles[1], &map, barriers[1], 0, 8);
    wait(barriers[1]);
    if (mended) wait(barriers[0]);
    tensor[threadIdx.x] = -1;
    wait(barriers[0]);
}

// The second warp comes last to the barrier and so runs on. Its wait is before the store in time, but in no order.
__global__ void word_rewritten_by_peer(int *tensor, int *out, bool mended) {
    __shared__ int words[THREADS];
    int lane = threadIdx.x % 32;
    bool copies = threadIdx.x >= 32;
    if (copies) PTX("cp.async.ca.shared.global [%0], [%1], 4", "r"(offset_of(&words[lane])), "l"(&tensor[lane]));
    if (mended) PTX("cp.async.wait_all");
    __syncthreads();
    PTX("cp.async.wait_all");
    if (copies) out[lane] = words[lane];
    if (!copies) tensor[lane] = -1;
}

__global__ void word_rewritten_before_barrier(int *tensor, int *out, bool mended) {
    __shared__ int words[THREADS];
    __shared__ uint64_t barrier;
    if (!threadIdx.x) PTX("mbarrier.init.shared.b64 [%0], %1", "r"(offset_of(&barrier)), "n"(int(THREADS)));
    __syncthreads();
    PTX("cp.async.ca.shared.global [%0], [%1], 4", "r"(offset_of(&words[threadIdx.x])), "l"(&tensor[threadIdx.x]));
    PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0]", "r"(offset_of(&barrier)));
    if (mended) wait(&barrier);
    tensor[mended ? THREADS - 1 - threadIdx.x : threadIdx.x] = -1;
    wait(&barrier);
    out[threadIdx.x] = words[threadIdx.x];
}

// By the last round, the store is one that has been seen to be safe.
__global__ void word_rewritten_late(int *tensor, int *out, bool mended) {
    __shared__ int words[THREADS];
#pragma unroll 1
    for (int *word = tensor + threadIdx.x; word < tensor + TILE; word += THREADS) {
        PTX("cp.async.ca.shared.global [%0], [%1], 4", "r"(offset_of(&words[threadIdx.x])), "l"(word));
        if (mended || word + THREADS < tensor + TILE) PTX("cp.async.wait_all");
        *word = -1;
        PTX("cp.async.wait_all");
    }
    out[threadIdx.x] = words[threadIdx.x];
}

__global__ void written_then_loaded(MAP, int *tensor, int *out, bool mended) {
    fill(tensor, 9);
    if (mended) PTX("fence.proxy.async.global");
    fence();
    load_and_show(&map, out);
}

__global__ void retarget(CUtensorMap *map, int *tensor, int *out, bool releases, bool acquires) {
    if (!threadIdx.x) {
        PTX("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1", "l"(map), "l"(tensor));
        if (releases) PTX("fence.proxy.tensormap::generic.release.gpu");
        PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128", "l"(acquires ? map : map + 1));
    }
    load_and_show(map, out);
}

__global__ void retarget_for_peer(CUtensorMap *map, int *tensor, int *out, bool releases_far, bool acquires_far) {
    if (!blockIdx.x && !threadIdx.x) {
        PTX("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1", "l"(map), "l"(tensor));
        if (releases_far) PTX("fence.proxy.tensormap::generic.release.gpu");
        if (!releases_far) PTX("fence.proxy.tensormap::generic.release.cta");
        __threadfence();
        atomicExch(out + 1, 1);
    }
    if (!blockIdx.x) return;
    while (!threadIdx.x && !atomicAdd(out + 1, 0)) continue;
    __threadfence();
    if (acquires_far) PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128", "l"(map));
    if (!acquires_far) PTX("fence.proxy.tensormap::generic.acquire.cta [%0], 128", "l"(map));
    load_and_show(map, out);
}

__global__ void make_map(CUtensorMap *map, int *tensor, int *out, int rows) {
    __shared__ __align__(128) int draft[32];
    if (threadIdx.x < 32) {
        draft[threadIdx.x] = 0;
        __syncwarp();
#define REPLACE(field, type, operands, ...) \
    if (!threadIdx.x) \
    PTX("tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " operands, "r"(offset_of(draft)), ##__VA_ARGS__)
        REPLACE("global_address", "b64", "%1", "l"(tensor)); // <-- here
        REPLACE("rank", "b32", "1");
        REPLACE("box_dim", "b32", "0, 16");
        REPLACE("box_dim", "b32", "1, 16");
        REPLACE("global_dim", "b32", "0, 16");
        REPLACE("global_dim", "b32", "1, %1", "r"(rows));
        REPLACE("global_stride", "b64", "0, 64");
        REPLACE("elemtype", "b32", "3");
        __syncwarp();
        PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128",
            "l"(map), "r"(offset_of(draft)));
        PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128", "l"(map));
    }
    load_and_show(map, out, 0, 0, 4);
}

// The block that is read runs last, so the read itself succeeds.
__global__ void __cluster_dims__(2, 1, 1) visit(int *out, bool mended) {
    __shared__ int value;
    auto cluster = cooperative_groups::this_cluster();
    if (!threadIdx.x) value = 3;
    cluster.sync();
    if (!blockIdx.x && !threadIdx.x) {
        *out = *cluster.map_shared_rank(&value, 1);
        atomicExch(out + 1, 1);
    }
    while (blockIdx.x && !threadIdx.x && !atomicAdd(out + 1, 0)) continue;
    if (mended) cluster.sync();
}

__global__ void branch_on(int *out) {
    if (*out > 5) out[1 + threadIdx.x] = 1;
}

static CUtensorMap map_of(int *tensor, cuuint64_t rows = SIDE, cuuint64_t pitch = SIDE * sizeof(int)) {
    CUtensorMap map = {};
    cuuint64_t sizes[] = {SIDE, rows};
    cuuint32_t box[] = {SIDE, SIDE}, steps[] = {1, 1};
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, tensor, sizes, &pitch, box, steps, {}, {}, {}, {}); // <-- here
    return map;
}

int main(int argc, char **argv) {
    bool mended = argc > 2;
    int *tensor, *out, host[TILE];
    CUtensorMap *stored;
    cudaMalloc(&tensor, TILE_BYTES);
    cudaMalloc(&out, TILE_BYTES);
    cudaMalloc(&stored, 2 * sizeof *stored);
    for (int i = 0; i < TILE; i++) host[i] = 100 + i;
    cudaMemcpy(tensor, host, TILE_BYTES, cudaMemcpyHostToDevice);
    cudaMemset(out, 0, TILE_BYTES);
    CUtensorMap map = map_of(tensor), blank = {};
    cudaMemcpy(stored, &map, sizeof map, cudaMemcpyHostToDevice);
#define CASE(name) if (!strcmp(argv[1], #name))
#define ONE <<<1, THREADS>>>
    CASE(stride) map_of(tensor, SIDE, mended ? 64 : 72);
    CASE(too_many_rows) plain_load ONE(map_of(tensor, mended ? SIDE : 2 * SIDE), out, 0, 0, 4);
    CASE(tile_overrun) plain_load ONE(map, out, mended ? 32 : 64, 0, 0);
    CASE(tile_misaligned) plain_load ONE(map, out, mended ? 32 : 4, 0, 0);
    CASE(odd_coordinate) plain_load ONE(map, out, 0, mended ? 4 : 1, 0);
    CASE(freed) {
        cudaFree(tensor);
        cudaMalloc(&tensor, TILE_BYTES);
        cudaMemset(tensor, 0, TILE_BYTES);
        if (mended) cuTensorMapReplaceAddress(&map, tensor);
        plain_load ONE(map, out, 0, 0, 0);
    }
    CASE(map_on_host) load_by_pointer ONE(mended ? stored : &map, out);
    CASE(map_copied) mended ? plain_load ONE(map, out, 0, 0, 0) : load_by_copy ONE(map, out);
    CASE(map_blank) plain_load ONE(mended ? map : blank, out, 0, 0, 0);
    CASE(made_too_large) make_map ONE(stored, tensor, out, mended ? SIDE : 2 * SIDE);
    CASE(no_release) retarget ONE(stored, out, out + 1, mended, true);
    CASE(no_acquire) retarget ONE(stored, out, out + 1, true, mended);
    CASE(narrow_release) retarget_for_peer<<<2, THREADS>>>(stored, tensor, out, mended, true);
    CASE(narrow_acquire) retarget_for_peer<<<2, THREADS>>>(stored, tensor, out, true, mended);
    CASE(no_fence) fenced_store ONE(map, mended ? WRITERS : NOBODY, true, true);
    CASE(fence_too_soon) fenced_store ONE(map, mended ? ISSUER_AFTER : ISSUER_BEFORE, true, true);
    CASE(fence_of_other_space) fenced_store ONE(map, mended ? WRITERS : WRITERS_OF_GLOBAL, true, true);
    CASE(cleared_then_loaded) cleared_then_loaded ONE(map, out, mended);
    CASE(written_then_loaded) written_then_loaded ONE(map, tensor, out, mended);
    CASE(store_left_behind) fenced_store ONE(map, WRITERS, mended, true);
    CASE(last_store) like_Sm100TmaWarpSpecialized ONE(map);
    CASE(load_left_behind) load_left_behind ONE(map, mended);
    CASE(stored_then_read) stored_then_read ONE(map, tensor, out, mended);
    CASE(stored_then_signalled) stored_then_read<<<2, THREADS>>>(map, tensor, out, mended);
    CASE(source_rewritten) source_rewritten ONE(map, tensor, mended);
    CASE(word_rewritten) word_rewritten ONE(tensor, out, mended);
    CASE(other_load_awaited) other_load_awaited ONE(map, tensor, mended);
    CASE(word_rewritten_by_peer) word_rewritten_by_peer ONE(tensor, out, mended);
    CASE(word_rewritten_late) word_rewritten_late ONE(tensor, out, mended);
    CASE(word_rewritten_before_barrier) word_rewritten_before_barrier ONE(tensor, out, mended);
    CASE(visit) visit<<<2, THREADS>>>(out, mended);
    CASE(other_stream) {
        cudaStream_t stream;
        cudaStreamCreateWithFlags(&stream, mended ? cudaStreamDefault : cudaStreamNonBlocking);
        cudaDeviceSynchronize();
        plain_load ONE(map, out, 0, 0, 0);
        cudaMemsetAsync(tensor + TILE - 1, 1, sizeof(int), stream);
        cudaDeviceSynchronize();
        cudaStreamDestroy(stream);
    }
    CASE(unwritten_tile) {
        fenced_store ONE(map, WRITERS, true, mended);
        plain_load ONE(map, out, 0, 0, 0);
        branch_on ONE(out);
    }
    cudaMemcpy(host, out, sizeof(int), cudaMemcpyDeviceToHost);
    if (mended) printf("%d\n", host[0]);
    cudaFree(tensor), cudaFree(out), cudaFree(stored);
}
