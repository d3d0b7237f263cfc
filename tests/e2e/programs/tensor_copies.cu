// Bulk and tensor copies of many shapes. tensor_copies.txt is an H100's output. With DUMP set it prints the bytes too.
#include "groups.h"

#include <cstdint>
#include <cuda.h>
#include <string>

enum { TILE_BYTES = 8 << 10, TENSOR_BYTES = 32 << 10, THREADS = 128 };
enum Action { LOAD, STORE, LOAD_IMAGE, STORE_IMAGE, ADD, MIN, MAX, INC, DEC, AND, OR, XOR, BULK };

// X(operation, and whether shared memory can be its target too)
#define BULK_REDUCTIONS(X) \
    X(add.u32, 1) X(add.s32, 1) X(add.u64, 1) X(min.u32, 1) X(min.s32, 1) X(max.u32, 1) X(max.s32, 1) X(inc.u32, 1) \
    X(dec.u32, 1) X(and.b32, 1) X(or.b32, 1) X(xor.b32, 1) X(add.f32, 0) X(add.f64, 0) X(add.noftz.f16, 0) \
    X(add.noftz.bf16, 0) X(min.f16, 0) X(max.f16, 0) X(min.bf16, 0) X(max.bf16, 0) X(min.u64, 0) X(max.u64, 0) \
    X(min.s64, 0) X(max.s64, 0) X(and.b64, 0) X(or.b64, 0) X(xor.b64, 0)

struct Request {
    int action, rank, at[5];
    unsigned short offsets[3];
    unsigned skew, bytes; // where the tile starts, and what the barrier expects
    bool to_shared;
};

#define OPERANDS \
    "r"(tile), "l"(&map), "r"(barrier), "r"(r.at[0]), "r"(r.at[1]), "r"(r.at[2]), "r"(r.at[3]), "r"(r.at[4]), \
        "h"(r.offsets[0]), "h"(r.offsets[1]), "h"(r.offsets[2]), "l"(tensor), "r"(r.bytes)
#define RUN(text) asm volatile(text ";" ::OPERANDS : "memory")
#define TELLS ".mbarrier::complete_tx::bytes "
#define RANK(n, at, image) \
    if (r.rank == n && r.action == LOAD) \
        RUN("cp.async.bulk.tensor." #n "d.shared::cluster.global" TELLS "[%0], [%1, {" at "}], [%2]"); \
    if (r.rank == n && r.action == STORE) \
        RUN("cp.async.bulk.tensor." #n "d.global.shared::cta.bulk_group [%1, {" at "}], [%0]"); \
    image
#define IMAGE(n, at, offsets) \
    if (r.rank == n && r.action == LOAD_IMAGE) \
        RUN("cp.async.bulk.tensor." #n "d.shared::cluster.global.im2col" TELLS "[%0], [%1, {" at "}], [%2], {" offsets "}"); \
    if (r.rank == n && r.action == STORE_IMAGE) \
        RUN("cp.async.bulk.tensor." #n "d.global.shared::cta.im2col_no_offs.bulk_group [%1, {" at "}], [%0]");
#define REDUCE(name, operation) \
    if (r.action == name) \
        RUN("cp.reduce.async.bulk.tensor.2d.global.shared::cta." #operation ".tile.bulk_group [%1, {%3, %4}], [%0]");
#define IN_SHARED_0(operation)
#define IN_SHARED_1(operation) \
    RUN("cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes." #operation \
        " [%0 + 4096], [%0], %12, [%2]")
#define REDUCE_IN_BULK(operation, in_shared) \
    if (r.action == number && r.to_shared) { IN_SHARED_##in_shared(operation); } \
    if (r.action == number++ && !r.to_shared) \
        RUN("cp.reduce.async.bulk.global.shared::cta.bulk_group." #operation " [%11], [%0], %12");

__device__ void issue(const CUtensorMap &map, const Request &r, unsigned tile, unsigned barrier, void *tensor) {
    RANK(1, "%3", )
    RANK(2, "%3, %4", )
    RANK(3, "%3, %4, %5", IMAGE(3, "%3, %4, %5", "%8"))
    RANK(4, "%3, %4, %5, %6", IMAGE(4, "%3, %4, %5, %6", "%8, %9"))
    RANK(5, "%3, %4, %5, %6, %7", IMAGE(5, "%3, %4, %5, %6, %7", "%8, %9, %10"))
    REDUCE(ADD, add) REDUCE(MIN, min) REDUCE(MAX, max) REDUCE(INC, inc) REDUCE(DEC, dec) REDUCE(AND, and)
    REDUCE(OR, or) REDUCE(XOR, xor)
    int number = BULK;
    BULK_REDUCTIONS(REDUCE_IN_BULK)
}

// The wait is bounded, so that a wrong count of bytes is an answer and no hang.
__global__ void __cluster_dims__(1, 1, 1)
    copy(const __grid_constant__ CUtensorMap map, Request r, uint4 *image, void *tensor, unsigned *landed) {
    __shared__ __align__(1024) uint4 memory[TILE_BYTES / 16];
    __shared__ uint64_t landing;
    unsigned barrier = __cvta_generic_to_shared(&landing), done = 1;
    for (int i = threadIdx.x; i < TILE_BYTES / 16; i += THREADS) memory[i] = image[i];
    if (!threadIdx.x) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier));
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (!threadIdx.x) {
        bool tells = r.action == LOAD || r.action == LOAD_IMAGE || r.to_shared;
        if (tells) asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(r.bytes));
        issue(map, r, __cvta_generic_to_shared(memory) + r.skew, barrier, tensor);
        asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
        done = !tells;
        for (int tries = 0; !done && tries < 4000; tries++)
            asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(barrier)
                         : "memory");
        *landed = done;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < TILE_BYTES / 16; i += THREADS) image[i] = memory[i];
}

struct Memory {
    uint16_t tile[TILE_BYTES / 2], tensor[TENSOR_BYTES / 2];
    unsigned landed;
};
static Memory before, after, *device;

static uint32_t random_below(uint64_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 32) % limit;
}

static int random_within(int low, int high) { return low + (int)random_below(high - low + 1); }

// Each 16 bits hold their own index, or else are random with many edges of the floating-point types.
static void prepare(bool with_edges) {
    static const uint16_t edges[] = {0, 0, 0, 1, 0x8000, 0x7f80, 0xff80, 0x7ff0, 0x7c00, 0xfc00, 0x7fff, 0xffff, 0x1000, 0x3000, 0x7f7f, 0x3f80};
    uint16_t *words = (uint16_t *)&before;
    for (unsigned i = 0; i < (TILE_BYTES + TENSOR_BYTES) / 2; i++)
        words[i] = !with_edges      ? i < TILE_BYTES / 2 ? 0x8000 + i : i - TILE_BYTES / 2
                   : random_below(3) ? edges[random_below(16)]
                                     : random_below(1 << 16);
    if (!device) cudaMalloc(&device, sizeof *device);
}

static void run(const std::string &name, const CUtensorMap &map, const Request &request) {
    cudaMemcpy(device, &before, sizeof before, cudaMemcpyHostToDevice);
    copy<<<1, THREADS>>>(map, request, (uint4 *)device->tile, device->tensor, &device->landed);
    if (cudaError_t error = cudaMemcpy(&after, device, sizeof after, cudaMemcpyDeviceToHost)) {
        printf("%s: error %d\n", name.c_str(), error);
        exit(0);
    }
    const uint16_t *old = (uint16_t *)&before, *now = (uint16_t *)&after;
    uint32_t digest = 0;
    for (unsigned i = 0; i < (TILE_BYTES + TENSOR_BYTES) / 2; i++) digest = (digest ^ now[i]) * 16777619;
    printf("%s: %u %08x\n", name.c_str(), after.landed, digest);
    for (unsigned i = 0; getenv("DUMP") && i < (TILE_BYTES + TENSOR_BYTES) / 2; i += 8) {
        if (!memcmp(old + i, now + i, 16)) continue;
        printf("  %s %4x:", i < TILE_BYTES / 2 ? "tile" : "tensor", i < TILE_BYTES / 2 ? i : i - TILE_BYTES / 2);
        for (unsigned j = i; j < i + 8; j++) printf(" %04x", now[j]);
        printf("\n");
    }
}

static const unsigned type_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4, 1, 1, 1, 1};

struct Shape {
    int type = CU_TENSOR_MAP_DATA_TYPE_UINT16, rank = 2, interleave = 0, swizzle = 0, promotion = 0, fill = 0;
    cuuint64_t sizes[6] = {40, 9, 3, 2, 2, 2}, strides[5] = {128, 1280, 3840, 7680, 15360};
    cuuint32_t box[6] = {16, 4, 1, 1, 1, 1}, steps[6] = {1, 1, 1, 1, 1, 1};
    int lower[4] = {}, upper[4] = {};
    bool is_image = false;
    uintptr_t offset = 0;

    CUresult encode(CUtensorMap *map) const {
        void *base = (void *)((uintptr_t)device->tensor + offset);
        auto kind = (CUtensorMapDataType)type;
        auto order = (CUtensorMapInterleave)interleave;
        auto mixing = (CUtensorMapSwizzle)swizzle;
        auto hint = (CUtensorMapL2promotion)promotion;
        auto filling = (CUtensorMapFloatOOBfill)fill;
        return is_image ? cuTensorMapEncodeIm2col(map, kind, rank, base, sizes, strides, lower, upper, box[0], box[1],
                                                  steps, order, mixing, hint, filling)
                        : cuTensorMapEncodeTiled(map, kind, rank, base, sizes, strides, box, steps, order, mixing, hint,
                                                 filling);
    }

    unsigned element() const { return interleave ? 16 * interleave : type_bytes[type]; }

    unsigned box_bytes() const {
        unsigned bytes = element() * (interleave ? (box[0] + steps[0] - 1) / steps[0] : box[0]);
        for (int i = 1; i < rank && !is_image; i++) bytes *= (box[i] + steps[i] - 1) / steps[i];
        return is_image ? (interleave ? element() : bytes) * box[1] : bytes;
    }
};

template <class T> static std::string list(const char *name, const T *values, int count) {
    std::string text = std::string(" ") + name + "=";
    for (int i = 0; i < count; i++) text += (i ? "," : "") + std::to_string(values[i]);
    return text;
}

static void run_shape(const Shape &s, Request r) {
    r.rank = r.rank ?: s.rank;
    r.bytes = s.box_bytes();
    int choices[] = {r.action, s.type, s.interleave, s.swizzle, s.fill, (int)r.skew};
    std::string name = list("is", choices, 6) + list("sizes", s.sizes, s.rank) + list("strides", s.strides, s.rank - 1) +
                       list("box", s.box, s.is_image ? 2 : s.rank) + list("steps", s.steps, s.rank) + list("at", r.at, r.rank);
    if (s.is_image)
        name += list("lower", s.lower, s.rank - 2) + list("upper", s.upper, s.rank - 2) + list("by", r.offsets, s.rank - 2);
    CUtensorMap map;
    if (CUresult result = s.encode(&map))
        printf("%s: refused %d\n", name.c_str() + 1, result);
    else
        run(name.substr(1), map, r);
}

static Shape random_shape(int least_rank, int interleave) {
    Shape s;
    s.rank = random_within(least_rank, 5);
    s.type = random_below(11);
    s.interleave = interleave;
    s.swizzle = interleave == 2 ? 1 : random_below(4);
    s.fill = s.type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 && random_below(2);
    unsigned unit = 16 / type_bytes[s.type];
    s.box[0] = interleave ? unit : unit * random_within(1, s.swizzle ? 1 << s.swizzle : 9);
    s.sizes[0] = interleave ? random_within(2, 6) : random_within(1, 8 * unit);
    uint64_t stride = (s.sizes[0] * s.element() + 31) / 32 * 32;
    for (int i = 1; i < s.rank; i++) {
        s.strides[i - 1] = stride + (interleave ? 0 : 16 * random_below(2));
        s.sizes[i] = random_within(2, i == 1 ? 7 : 3);
        stride = s.strides[i - 1] * s.sizes[i];
        s.box[i] = random_within(1, interleave ? 2 : i == 1 ? 5 : 2);
        s.steps[i] = random_below(4) ? 1 : random_within(2, 3);
    }
    if (s.sizes[0] * s.element() > 128 || stride > TENSOR_BYTES) return random_shape(least_rank, interleave);
    return s;
}

static void run_tiles(int action, int least_rank, int interleave, int count) {
    prepare(false);
    for (int n = 0; n < count; n++) {
        Shape s = random_shape(least_rank, interleave);
        Request r = {action};
        if (interleave && n % 3 == 2) s.steps[0] = 2;
        r.skew = 128 * random_below(8);
        for (int i = 0; i < s.rank; i++) r.at[i] = random_below(3) ? 0 : random_within(action == LOAD ? -1 : 0, 2);
        if (!interleave) r.at[0] *= 16 / (int)type_bytes[s.type];
        run_shape(s, r);
    }
}

static void run_images(int action, int interleave, int count) {
    prepare(false);
    for (int n = 0; n < count; n++) {
        Shape s = random_shape(3, interleave);
        Request r = {action};
        s.is_image = true;
        s.box[1] = random_within(1, 24);
        bool loads = action == LOAD_IMAGE;
        for (int i = 0; i + 2 < s.rank; i++) {
            int size = s.sizes[i + !interleave];
            s.lower[i] = loads ? random_within(-2, 0) : 0;
            s.upper[i] = random_within(-1, loads);
            r.at[i + !interleave] = random_within(s.lower[i], size - 1 + s.upper[i]);
            r.offsets[i] = loads * random_below(3);
        }
        r.at[s.rank - 1] = random_below(2);
        r.at[interleave ? s.rank - 2 : 0] = random_below(2) * (interleave ? 1 : 16 / type_bytes[s.type]);
        run_shape(s, r);
    }
}

GROUP(loads) { run_tiles(LOAD, 1, 0, 60); }
GROUP(stores) { run_tiles(STORE, 1, 0, 60); }
GROUP(image_loads) { run_images(LOAD_IMAGE, 0, 40); }
GROUP(image_stores) { run_images(STORE_IMAGE, 0, 20); }
GROUP(interleaved_loads) { run_tiles(LOAD, 3, 1, 12), run_tiles(LOAD, 3, 2, 12); }
GROUP(interleaved_stores) { run_tiles(STORE, 3, 1, 9), run_tiles(STORE, 3, 2, 9); }
GROUP(interleaved_images) { run_images(LOAD_IMAGE, 1, 12), run_images(LOAD_IMAGE, 2, 12); }

static Shape shape_of_type(int type) {
    Shape s;
    s.type = type;
    s.sizes[0] = 120 / type_bytes[type];
    s.box[0] = 128 / type_bytes[type];
    s.box[1] = 10;
    return s;
}

GROUP(values) {
    prepare(true);
    for (int type = 0; type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ; type++)
        for (int action : {LOAD, STORE}) {
            Shape s = shape_of_type(type);
            s.fill = type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
            run_shape(s, {action});
        }
}

static void reduce(int action, std::initializer_list<int> types) {
    prepare(true);
    for (int type : types) run_shape(shape_of_type(type), {action});
}

GROUP(sums) { reduce(ADD, {2, 3, 4, 6, 7, 9, 10, 11, 12, 8}); }
GROUP(extremes) { reduce(MIN, {2, 3, 4, 5, 6, 9}), reduce(MAX, {2, 3, 4, 5, 6, 9}), reduce(INC, {2}), reduce(DEC, {2}); }
GROUP(bits) {
    for (int action : {AND, OR, XOR}) reduce(action, {2, 3, 4});
}

GROUP(bulk_reductions) {
    prepare(true);
    int action = BULK;
#define RUN_IN_BULK(operation, in_shared) \
    for (int to_shared = 0; to_shared <= in_shared; to_shared++) \
        run(#operation + std::string(to_shared ? " in shared" : ""), {}, {action, 0, {}, {}, 0, 2048, to_shared != 0}); \
    action++;
    BULK_REDUCTIONS(RUN_IN_BULK)
}

#define ENCODE(...) \
    { \
        Shape s; \
        __VA_ARGS__; \
        CUtensorMap map; \
        printf("%s: %d\n", #__VA_ARGS__, s.encode(&map)); \
    }
#define IMAGE_SHAPE s.is_image = true, s.rank = 4

GROUP(limits) {
    prepare(false);
    ENCODE(s.rank = 0) ENCODE(s.rank = 6) ENCODE(s.type = 13) ENCODE(s.type = 16) ENCODE(s.offset = 8)
    ENCODE(s.offset = -(uintptr_t)device->tensor) ENCODE(s.offset = 4096 - (uintptr_t)device->tensor)
    ENCODE(s.offset = (1ull << 57) - (uintptr_t)device->tensor) ENCODE(s.sizes[1] = 0) ENCODE(s.sizes[0] = 1ull << 32)
    ENCODE(s.sizes[1] = (1ull << 32) + 1) ENCODE(s.strides[0] = 0) ENCODE(s.strides[0] = 16) ENCODE(s.strides[0] = 88)
    ENCODE(s.strides[0] = 1ull << 40) ENCODE(s.strides[0] = (1ull << 40) - 16) ENCODE(s.box[0] = 0) ENCODE(s.box[0] = 4)
    ENCODE(s.box[0] = 256) ENCODE(s.box[0] = 264) ENCODE(s.box[1] = 257) ENCODE(s.box[0] = s.box[1] = 256)
    ENCODE(s.type = 2, s.box[0] = 256, s.box[1] = 227) ENCODE(s.type = 2, s.box[0] = 256, s.box[1] = 228)
    ENCODE(s.type = 2, s.box[0] = 256, s.box[1] = 229) ENCODE(s.type = 2, s.box[0] = s.box[1] = 256)
    ENCODE(s.type = 2, s.box[0] = s.box[1] = 256, s.steps[1] = 2) ENCODE(s.type = 2, s.box[0] = s.box[1] = 256, s.steps[0] = 2)
    ENCODE(s.rank = 3, s.swizzle = 3, s.box[1] = 256, s.box[2] = 16)
    ENCODE(s.steps[0] = 0) ENCODE(s.steps[0] = 8) ENCODE(s.steps[0] = 9) ENCODE(s.steps[1] = 9) ENCODE(s.interleave = 1)
    ENCODE(s.interleave = 3, s.rank = 3) ENCODE(s.interleave = 2, s.rank = 3) ENCODE(s.interleave = 1, s.rank = 3, s.box[0] = 3)
    ENCODE(s.interleave = 2, s.rank = 3, s.swizzle = 1, s.offset = 16)
    ENCODE(s.interleave = 2, s.rank = 3, s.swizzle = 1, s.strides[1] = 1296)
    ENCODE(s.interleave = 1, s.rank = 3, s.swizzle = 1, s.box[0] = 64) ENCODE(s.swizzle = 1, s.box[0] = 24)
    ENCODE(s.swizzle = 2, s.box[0] = 40) ENCODE(s.swizzle = 3, s.box[0] = 72) ENCODE(s.swizzle = 4) ENCODE(s.swizzle = 7)
    ENCODE(s.promotion = 4) ENCODE(s.fill = 1) ENCODE(s.fill = 2, s.type = 7) ENCODE(IMAGE_SHAPE) ENCODE(s.is_image = true)
    ENCODE(IMAGE_SHAPE, s.lower[0] = -128) ENCODE(IMAGE_SHAPE, s.lower[0] = -129) ENCODE(IMAGE_SHAPE, s.upper[1] = 128)
    ENCODE(IMAGE_SHAPE, s.rank = 5, s.lower[2] = -17) ENCODE(IMAGE_SHAPE, s.rank = 3, s.upper[0] = 32767)
    ENCODE(IMAGE_SHAPE, s.rank = 3, s.upper[0] = 32768) ENCODE(IMAGE_SHAPE, s.upper[0] = -8) ENCODE(IMAGE_SHAPE, s.upper[0] = -9)
    ENCODE(IMAGE_SHAPE, s.upper[1] = -3) ENCODE(IMAGE_SHAPE, s.box[0] = 264) ENCODE(IMAGE_SHAPE, s.box[0] = 4)
    ENCODE(IMAGE_SHAPE, s.box[0] = 0) ENCODE(IMAGE_SHAPE, s.box[1] = 0) ENCODE(IMAGE_SHAPE, s.box[1] = 1024)
    ENCODE(IMAGE_SHAPE, s.box[1] = 1025) ENCODE(IMAGE_SHAPE, s.box[0] = 256, s.box[1] = 1024)
    ENCODE(IMAGE_SHAPE, s.swizzle = 1, s.box[0] = 24)
    CUtensorMap maps[2];
    for (int offset : {16, 64}) printf("a map at %d: %d\n", offset, Shape().encode((CUtensorMap *)((char *)maps + offset)));
    Shape().encode(maps);
    for (int offset : {8, 16})
        printf("a new address at %d: %d\n", offset, cuTensorMapReplaceAddress(maps, (char *)device->tensor + offset));
    run("a new address", maps[0], {LOAD, 2, {}, {}, 0, Shape().box_bytes()});
}

// Each of these may end its context.
#define FAULT(name, ...) \
    GROUP(fault_##name) { \
        prepare(false); \
        Shape s; \
        Request r = {LOAD}; \
        __VA_ARGS__; \
        run_shape(s, r); \
    }
FAULT(inner_coordinate, r.at[0] = 3)
FAULT(inner_coordinate_of_store, r.action = STORE, r.at[0] = 4)
FAULT(negative_store, r.action = STORE, r.at[1] = -1)
FAULT(lower_rank, r.rank = 1)
FAULT(higher_rank, r.rank = 3)
FAULT(tile_at_16, r.skew = 16)
FAULT(tile_at_64, r.skew = 64)
FAULT(stored_tile_at_64, r.action = STORE, r.skew = 64)
FAULT(image_of_tiled_map, s.rank = 4, r.action = LOAD_IMAGE)
FAULT(tile_of_image_map, IMAGE_SHAPE)
FAULT(before_corner, IMAGE_SHAPE, r.action = LOAD_IMAGE, r.at[1] = -1)
FAULT(past_corner, IMAGE_SHAPE, r.action = LOAD_IMAGE, r.at[2] = 3)
FAULT(stored_corner, IMAGE_SHAPE, r.action = STORE_IMAGE, s.upper[0] = 1)
FAULT(sum_of_shorts, r.action = ADD)
FAULT(sum_of_longs, r.action = ADD, s.type = 5)
FAULT(least_float, r.action = MIN, s.type = 7)
FAULT(least_double, r.action = MIN, s.type = 8)
FAULT(signed_counter, r.action = INC, s.type = 3)
FAULT(bits_of_floats, r.action = AND, s.type = 7)
FAULT(bits_of_longs, r.action = AND, s.type = 5)
FAULT(inner_step, s.steps[0] = 2)

int main(int argc, char **argv) { run_groups(argc, argv, 60); }
