// The tensor copies that only Blackwell has. No card has answered for these: what is expected is the PTX manual's.
#include <cooperative_groups.h>
#include <cstdint>
#include <cstdio>
#include <cuda.h>

enum { PITCH = 128, ROWS = 16, BYTES = PITCH * ROWS };
enum Action { LOAD, STORE, GATHER, SCATTER, WIDE, MASKED };

#define PTX(text) asm volatile(text ";" ::"r"(tile), "l"(&map), "r"(barrier), "r"(bytes), "l"(tensor) : "memory")
#define TELLS ".mbarrier::complete_tx::bytes "

__device__ void wait(unsigned barrier) {
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(barrier)
                     : "memory");
}

__global__ void copy(const __grid_constant__ CUtensorMap map, Action action, int bytes, uint8_t *image, void *tensor) {
    __shared__ __align__(1024) uint8_t memory[BYTES];
    __shared__ uint64_t landing;
    unsigned tile = __cvta_generic_to_shared(memory), barrier = __cvta_generic_to_shared(&landing);
    for (int i = 0; i < BYTES; i++) memory[i] = image[i];
    PTX("mbarrier.init.shared.b64 [%2], 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%2], %3");
    if (action == LOAD) PTX("cp.async.bulk.tensor.2d.shared::cta.global" TELLS "[%0], [%1, {0, 0}], [%2]");
    if (action == STORE) PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {0, 0}], [%0]");
    if (action == GATHER)
        PTX("cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4" TELLS "[%0], [%1, {16, 5, 0, 99, 2}], [%2]");
    if (action == SCATTER)
        PTX("cp.async.bulk.tensor.2d.global.shared::cta.tile::scatter4.bulk_group [%1, {16, 5, 0, 99, 2}], [%0]");
    if (action == WIDE)
        PTX("cp.async.bulk.tensor.3d.shared::cta.global.im2col::w" TELLS "[%0], [%1, {0, 1, 0}], [%2], {2, 1}");
    if (action == MASKED) PTX("cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%4], [%0], 32, 0x8006");
    PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0");
    wait(barrier);
    for (int i = 0; i < BYTES; i++) image[i] = memory[i];
}

// Both blocks get the row, and the first one's barrier counts it twice.
__global__ void __cluster_dims__(2, 1, 1) pair(const __grid_constant__ CUtensorMap map, uint8_t *image) {
    __shared__ __align__(128) uint8_t memory[16];
    __shared__ uint64_t landing;
    unsigned tile = __cvta_generic_to_shared(memory), barrier = __cvta_generic_to_shared(&landing), bytes = 32;
    void *tensor = nullptr;
    PTX("mbarrier.init.shared.b64 [%2], 1");
    cooperative_groups::this_cluster().sync();
    if (!blockIdx.x) {
        PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%2], %3");
        PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.cta_group::2 "
            "[%0], [%1, {0, 1}], [%2], 3");
        wait(barrier);
    }
    cooperative_groups::this_cluster().sync();
    image[blockIdx.x] = memory[blockIdx.x];
}

static uint8_t *image, *tensor;

static uint8_t in_tensor(int at) { return at * 7 + at / PITCH; }
static uint8_t in_image(int at) { return at * 3 + 1; }

static CUtensorMap map_of(CUtensorMapDataType type, cuuint32_t width, cuuint32_t rows, CUtensorMapSwizzle swizzle = {}) {
    CUtensorMap map;
    cuuint64_t sizes[] = {128, ROWS}, pitch = PITCH;
    cuuint32_t box[] = {width, rows}, steps[] = {1, 1};
    cuTensorMapEncodeTiled(&map, type, 2, tensor, sizes, &pitch, box, steps, {}, swizzle, {}, {});
    return map;
}

static void run(const CUtensorMap &map, Action action, int bytes) {
    for (int i = 0; i < BYTES; i++) tensor[i] = in_tensor(i), image[i] = in_image(i);
    copy<<<1, 1>>>(map, action, bytes, image, tensor);
    cudaDeviceSynchronize();
}

#define EXPECT_ALL(name, count, condition) \
    for (int i = 0; i < (count); i++) \
        if (!(condition)) return printf("%s is wrong at %d\n", name, i), 1;

int main() {
    const CUtensorMapDataType bytes = CU_TENSOR_MAP_DATA_TYPE_UINT8;
    const int rows[] = {5, 0, 99, 2};
    cudaMallocManaged(&image, BYTES);
    cudaMallocManaged(&tensor, BYTES);
    run(map_of(bytes, 32, 1), GATHER, 128);
    EXPECT_ALL("gather4", 128, image[i] == (i / 32 == 2 ? 0 : in_tensor(rows[i / 32] * PITCH + 16 + i % 32)));
    run(map_of(bytes, 32, 1), SCATTER, 0);
    EXPECT_ALL("scatter4", 128, i / 32 == 2 || tensor[rows[i / 32] * PITCH + 16 + i % 32] == in_image(i));
    run(map_of(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B, 64, 2), LOAD, 64);
    EXPECT_ALL("4 bits", 64, image[i] == in_tensor(i / 32 * PITCH + i % 32));
    run(map_of(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B, 128, 2), LOAD, 128);
    EXPECT_ALL("4 bits, padded", 128, image[i / 8 * 16 + i % 8] == in_tensor(i / 64 * PITCH + i % 64));
    run(map_of(CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, 128, 2), LOAD, 192);
    EXPECT_ALL("6 bits", 192, image[i / 12 * 16 + i % 12] == in_tensor(i / 96 * PITCH + i % 96));
    run(map_of(CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, 128, 1), STORE, 0);
    EXPECT_ALL("6 bits, stored", 128 * 6, (tensor[i / 8] >> i % 8 & 1) == (in_image(i / 6) >> i % 6 & 1));
    run(map_of(bytes, 128, 8, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B), LOAD, 1024);
    EXPECT_ALL("atoms of 32", 1024, image[i ^ i / 128 % 4 * 32] == in_tensor(i));
    run(map_of(bytes, 128, 8, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B_FLIP_8B), LOAD, 1024);
    EXPECT_ALL("flipped atoms", 1024, image[i ^ i / 128 % 4 * 32 ^ i / 128 % 2 * 8] == in_tensor(i));
    run(map_of(bytes, 128, 8, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B), LOAD, 1024);
    EXPECT_ALL("atoms of 64", 1024, image[i ^ i / 128 % 2 * 64] == in_tensor(i));
    run({}, MASKED, 0);
    EXPECT_ALL("a mask of bytes", 48, tensor[i] == (i < 32 && 0x8006 >> i % 16 & 1 ? in_image(i) : in_tensor(i)));

    CUtensorMap map;
    cuuint64_t sizes[] = {128, 8, 2}, strides[] = {PITCH, 8 * PITCH};
    cuuint32_t steps[] = {1, 1, 1};
    cuTensorMapEncodeIm2colWide(&map, bytes, 3, tensor, sizes, strides, 0, 0, 128, 4, steps, {},
                                CU_TENSOR_MAP_IM2COL_WIDE_MODE_W, CU_TENSOR_MAP_SWIZZLE_128B, {}, {});
    run(map, WIDE, 6 * PITCH);
    EXPECT_ALL("wide im2col", 6 * PITCH, image[i ^ i / 128 * 16] == in_tensor(2 * PITCH + i));
    pair<<<2, 1>>>(map_of(bytes, 16, 1), image);
    cudaDeviceSynchronize();
    EXPECT_ALL("a pair of blocks", 2, image[i] == in_tensor(PITCH + i));
    cudaFree(image), cudaFree(tensor);
    puts("ok");
}
