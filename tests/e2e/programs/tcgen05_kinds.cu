// tcgen05.mma of integers, of scaled 4-bit floats, and weight-stationary with columns of zeros, against sums on the host.
// Built for sm_103a, it also has the loads that reduce.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cuda/ptx>

constexpr int LANES = 128, N = 64, LINE = 32, SPARE_LINES = 8, A_SCALES = 64, B_SCALES = 68, COLUMNS = 128;

enum Kind { INTEGERS, STATIONARY, NVFP4 };

struct Product {
    Kind kind;
    uint32_t shape, columns;
    uint64_t zeros;
    uint8_t a[LANES][LINE], b[N + SPARE_LINES][LINE];
    uint32_t a_scales[LANES], b_scales[N];
    uint32_t d[LANES][N], extremes[LANES][3];
};
__managed__ Product product;

// Where a line's byte is with no swizzle.
__device__ int place(int line, int byte) { return line / 8 * 256 + byte / 16 * 128 + line % 8 * 16 + byte % 16; }
__device__ uint64_t describe(const void *tile) {
    return (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32 | 1ull << 46;
}

#define PTX(text, ...) asm volatile("tcgen05." text ";" ::__VA_ARGS__ : "memory")

__device__ void store(uint32_t address, uint32_t word) {
    PTX("st.sync.aligned.32x32b.x1.b32 [%0], {%1}", "r"(address), "r"(word));
}

#define ISSUE(text) \
    PTX("mma." text, "r"(start), "l"(describe(a)), "l"(describe(b)), "r"(product.shape), "r"(start + A_SCALES), \
        "r"(start + B_SCALES), "l"(product.zeros), "n"(0))
#define REDUCE(words, result) \
    asm volatile("{ .reg .b32 t<4>; tcgen05.ld.red.sync.aligned.32x32b.x4." words " {t0,t1,t2,t3}, %0, [%1]; }" \
                 : "=r"(product.extremes[thread][result]) : "r"(own))

__global__ void multiply() {
    __shared__ __align__(128) uint8_t a[sizeof product.a], b[sizeof product.b];
    __shared__ uint32_t start;
    __shared__ uint64_t done;
    uint32_t thread = threadIdx.x;
    if (thread < 32) PTX("alloc.cta_group::1.sync.aligned.b32 [%0], %1", "l"(&start), "n"(COLUMNS));
    if (!thread) cuda::ptx::mbarrier_init(&done, 1);
    for (int byte = 0; byte < LINE; byte++) {
        a[place(thread, byte)] = product.a[thread][byte];
        if (thread < N + SPARE_LINES) b[place(thread, byte)] = product.b[thread][byte];
    }
    cuda::ptx::fence_proxy_async();
    __syncthreads();
    // Each quarter of the lanes has all the scales, those of 32 lines in a column.
    uint32_t own = start + (thread / 32 << 21);
    for (int i = 0; i < LANES / 32; i++) store(own + A_SCALES + i, product.a_scales[32 * i + thread % 32]);
    for (int i = 0; i < N / 32; i++) store(own + B_SCALES + i, product.b_scales[32 * i + thread % 32]);
    PTX("wait::st.sync.aligned");
    __syncthreads();
    if (!thread) {
#ifndef __CUDA_ARCH_FEAT_SM103_ALL
        if (product.kind == INTEGERS) ISSUE("cta_group::1.kind::i8 [%0], %1, %2, %3, %7");
#endif
        if (product.kind == STATIONARY) ISSUE("ws.cta_group::1.kind::f8f6f4.collector::b1::fill [%0], %1, %2, %3, %7, %6");
        if (product.kind == NVFP4) ISSUE("cta_group::1.kind::mxf4nvf4.block_scale.scale_vec::4X [%0], %1, %2, %3, [%4], [%5], %7");
        PTX("commit.cta_group::1.mbarrier::arrive::one.b64 [%0]", "l"(&done));
    }
    while (!cuda::ptx::mbarrier_try_wait_parity(&done, 0)) continue;
    for (int n = 0; n < product.columns; n++)
        asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(product.d[thread][n]) : "r"(own + n));
#ifdef __CUDA_ARCH_FEAT_SM103_ALL
    REDUCE("min.f32", 0);
    REDUCE("max.abs.NaN.f32", 1);
    REDUCE("max.u32", 2);
#endif
    PTX("wait::ld.sync.aligned");
    __syncthreads();
    if (thread < 32) PTX("dealloc.cta_group::1.sync.aligned.b32 %0, %1", "r"(start), "n"(COLUMNS));
}

static int wrong;

static uint8_t random_byte() {
    static uint32_t state;
    return (state = state * 1664525 + 1013904223) >> 24;
}

// Within a few powers of two, so that every sum is exact.
static uint8_t random_e4m3() { return random_byte() % 32 + 0x30; }
static float e4m3(uint8_t byte) { return std::ldexp(byte & 0x80 ? -8 - byte % 8 : 8 + byte % 8, byte / 8 % 16 - 10); }

static float e2m1(const uint8_t *line, int k) {
    const float values[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    int bits = line[k / 2] >> k % 2 * 4;
    return bits & 8 ? -values[bits & 7] : values[bits & 7];
}

static void run(Kind kind, uint32_t types, int m, uint64_t zeros = 0) {
    product = {kind, types | N >> 3 << 17 | m >> 4 << 24, uint32_t(N * m / LANES), zeros};
    auto element = [&] { return kind == STATIONARY ? random_e4m3() | (random_byte() & 0x80) : random_byte(); };
    for (auto &line : product.a) std::generate_n(line, LINE, element);
    for (auto &line : product.b) std::generate_n(line, LINE, element);
    auto scale = [] { return random_byte() % 8 + 0x38; };
    std::generate_n((uint8_t *)product.a_scales, sizeof product.a_scales, scale);
    std::generate_n((uint8_t *)product.b_scales, sizeof product.b_scales, scale);
    multiply<<<1, LANES>>>();
    wrong += cudaDeviceSynchronize() != cudaSuccess;
}

static float sum_at(int lane, int column) { return ((const float *)product.d[lane])[column]; }

static void check_integers() {
    run(INTEGERS, 2 << 4 | 1 << 7, LANES);
    for (int m = 0; m < LANES; m++) {
        for (int n = 0; n < N; n++) {
            int sum = 0;
            for (int k = 0; k < LINE; k++) sum += int8_t(product.a[m][k]) * product.b[n][k];
            wrong += int(product.d[m][n]) != sum;
        }
    }
}

static void check_nvfp4() {
    run(NVFP4, 1 << 7 | 1 << 10, LANES);
    for (int m = 0; m < LANES; m++) {
        for (int n = 0; n < N; n++) {
            float sum = 0;
            for (int k = 0; k < 2 * LINE; k++)
                sum += e2m1(product.a[m], k) * e4m3(product.a_scales[m] >> k / 16 * 8) * e2m1(product.b[n], k) *
                       e4m3(product.b_scales[n] >> k / 16 * 8);
            wrong += sum_at(m, n) != sum;
        }
    }
}

// With fewer than 128 rows, each part of the columns has lanes of its own. `masks` has the first seven columns of each
// part, which then repeat: 1 for zeros.
static void check_stationary(int rows, uint64_t zeros, std::initializer_list<const char *> masks) {
    run(STATIONARY, 1 << 4, rows, zeros);
    for (int lane = 0; lane < LANES; lane++) {
        for (int column = 0; column < product.columns; column++) {
            int part = lane / rows, n = part * product.columns + column + (zeros >> 56);
            float sum = 0;
            for (int k = 0; k < LINE; k++) sum += e4m3(product.a[lane % rows][k]) * e4m3(product.b[n][k]);
            wrong += sum_at(lane, column) != (masks.begin()[part][column % 7] == '1' ? 0 : sum);
        }
    }
}

static void check_extremes() {
    for (int lane = 0; lane < LANES; lane++) {
        const float *sums = (const float *)product.d[lane], *extremes = (const float *)product.extremes[lane];
        auto [least, most] = std::minmax_element(sums, sums + 4);
        wrong += extremes[0] != *least || extremes[1] != std::max(-*least, *most) ||
                 product.extremes[lane][2] != *std::max_element(product.d[lane], product.d[lane] + 4);
    }
}

int main(int, char **words) {
    // Runs of three columns of zeros and four of B.
    const uint64_t runs = 1ull << 39 | 2ull << 40 | 3ull << 48;
    check_stationary(128, 0, {"0000000"});
    check_stationary(128, runs, {"0000111"});
    check_stationary(64, runs | 1ull << 32, {"1110000", "0000111"});
    check_stationary(32, runs | 3ull << 32 | 0x01020100 | 2ull << 56, {"1110000", "1100001", "0011100", "0001110"});
    check_nvfp4();
    // No device has both.
    *words[1] ? check_extremes() : check_integers();
    printf("%d wrong\n", wrong);
}
