// The 4- and 6-bit types, against the toolkit's own conversions on the host. Prints how many results of each part differ.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

constexpr int VALUES = 1024, CONVERSIONS = 7;

__managed__ uint32_t converted[VALUES][CONVERSIONS], loaded[32][3], reduced[3], rounded[256];
__managed__ uint8_t stored[128];
__managed__ float sums[3][16][8];

__host__ __device__ float value_at(int i) { return ldexpf(float(i % 64 - 32), i / 64 - 11); }

// The toolkit uses the instructions on a device that has them, and plain arithmetic on the host.
__host__ __device__ void convert(int i, uint32_t *out) {
    float2 pair = {value_at(i), value_at(VALUES - 1 - i)};
    auto bits = [](__half2_raw halves) { return halves.x | uint32_t(halves.y) << 16; };
    out[0] = __nv_cvt_float2_to_fp4x2(pair, __NV_E2M1, cudaRoundNearest);
    out[1] = __nv_cvt_float2_to_fp6x2(pair, __NV_E2M3, cudaRoundNearest);
    out[2] = __nv_cvt_float2_to_fp6x2(pair, __NV_E3M2, cudaRoundNearest);
    out[3] = __nv_cvt_float2_to_e8m0x2(pair, __NV_SATFINITE, i % 2 ? cudaRoundZero : cudaRoundPosInf);
    out[4] = bits(__nv_cvt_fp4x2_to_halfraw2(i, __NV_E2M1));
    out[5] = bits(__nv_cvt_fp6x2_to_halfraw2(i * 37 & 0x3f3f, __NV_E2M3));
    out[6] = bits(__nv_cvt_fp6x2_to_halfraw2(i * 37 & 0x3f3f, __NV_E3M2));
}

__global__ void convert_all() { convert(threadIdx.x, converted[threadIdx.x]); }

__host__ __device__ uint32_t code_at(int line, int k) { return (line * 7 + k * 5 + line * k / 3) % 16; }
__host__ __device__ uint32_t scale_at(int line, int block) { return 126 + (line + block) % 3; }
static float e2m1(uint32_t code) { return __half(__nv_cvt_fp4_to_halfraw(code, __NV_E2M1)); }

__device__ uint32_t eight_codes(int line, int first) {
    uint32_t word = 0;
    for (int k = 0; k < 8; k++) word |= code_at(line, first + k) << 4 * k;
    return word;
}

__device__ uint32_t four_bytes(int line, int first) {
    uint32_t word = 0;
    for (int k = 0; k < 4; k++) word |= code_at(line, first + k) << 2 << 8 * k;
    return word;
}

// B's columns are the lines from 16 on.
__global__ void multiply() {
#if __CUDA_ARCH__ == 1200
    int row = threadIdx.x / 4, part = threadIdx.x % 4, scaled_row = row + part % 2 * 8;
#define D(n) "=f"(sums[n][row][2 * part]), "=f"(sums[n][row][2 * part + 1]), "=f"(sums[n][row + 8][2 * part]), "=f"(sums[n][row + 8][2 * part + 1])
#define FACTORS(word, step) \
    "r"(word(row, step * part)), "r"(word(row + 8, step * part)), "r"(word(row, step * (4 + part))), \
        "r"(word(row + 8, step * (4 + part))), "r"(word(16 + row, step * part)), "r"(word(16 + row, step * (4 + part)))
    asm("mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0 {%0,%1,%2,%3}, "
        "{%4,%5,%6,%7}, {%8,%9}, {%10,%10,%10,%10}, %11, {2, 1}, %12, {0, 3};"
        : D(0)
        : FACTORS(eight_codes, 8), "f"(1.f), "r"(part < 2 ? 0 : (scale_at(scaled_row, 0) | scale_at(scaled_row, 1) << 8) << 16),
          "r"(part < 3 ? 0 : scale_at(16 + row, 0) | scale_at(16 + row, 1) << 8));
    asm("mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%10,%10,%10,%10};"
        : D(1)
        : FACTORS(four_bytes, 4), "f"(1.f));
    // The upper rows keep the first two of every four elements, and the lower rows the last two.
    asm("mma.sp::ordered_metadata.sync.aligned.m16n8k64.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32 {%0,%1,%2,%3}, "
        "{%4,%5,%6,%7}, {%8,%9,%10,%11}, {%12,%12,%12,%12}, %13, 0;"
        : D(2)
        : FACTORS(four_bytes, 4), "r"(four_bytes(16 + row, 32 + 4 * part)), "r"(four_bytes(16 + row, 48 + 4 * part)),
          "f"(1.f), "r"(part % 2 ? 0xeeeeeeee : 0x44444444));
#endif
}

__global__ void move() {
    __shared__ __align__(16) uint8_t tile[256];
    uint32_t lane = threadIdx.x, row = __cvta_generic_to_shared(tile + lane % 16 * 16);
    for (int i = lane; i < 256; i += 32) tile[i] = i;
    __syncwarp();
    asm volatile("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%0,%1}, [%2];"
                 : "=r"(loaded[lane][0]), "=r"(loaded[lane][1])
                 : "r"(row)
                 : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b4x16_p64 {%0}, [%1];" : "=r"(loaded[lane][2]) : "r"(row) : "memory");
    __syncwarp();
    asm volatile("stmatrix.sync.aligned.m16n8.x1.trans.shared.b8 [%0], {%1};" ::"r"(row), "r"(0x03020100 + lane * 0x04040404) : "memory");
    __syncwarp();
    for (int i = lane; i < 128; i += 32) stored[i] = tile[i];
}

__global__ void reduce_and_round() {
#if __CUDA_ARCH__ == 1000
    float value = threadIdx.x % 32 == 3 ? NAN : threadIdx.x % 32 - 20.f;
    uint32_t results[3];
    asm("redux.sync.min.f32 %0, %3, -1; redux.sync.max.abs.f32 %1, %3, -1; redux.sync.max.NaN.f32 %2, %3, -1;"
        : "=&r"(results[0]), "=&r"(results[1]), "=&r"(results[2])
        : "f"(value));
    if (threadIdx.x < 3) reduced[threadIdx.x] = results[threadIdx.x];
    asm("cvt.rs.bf16x2.f32 %0, %1, %2, %3;" : "=r"(rounded[threadIdx.x]) : "f"(1 + 0x1p-9f), "f"(-1 - 0x1p-8f), "r"(threadIdx.x * 0x01000100));
#endif
}

static int wrong_conversions() {
    int wrong = 0;
    for (int i = 0; i < VALUES; i++) {
        uint32_t expected[CONVERSIONS];
        convert(i, expected);
        for (int n = 0; n < CONVERSIONS; n++) wrong += converted[i][n] != expected[n];
    }
    return wrong;
}

static int wrong_moves() {
    int wrong = 0;
    for (int i = 0; i < 128; i++) {
        int lane = i / 4, byte = i % 4, padded = lane / 4 * 16 + lane % 4 * 2 + byte / 2;
        for (int half = 0; half < 2; half++)
            wrong += uint8_t(loaded[lane][half] >> 8 * byte) != (lane % 4 * 4 + byte) * 16 + lane / 4 + 8 * half;
        wrong += uint8_t(loaded[lane][2] >> 8 * byte) != (padded >> byte % 2 * 4 & 15);
        wrong += stored[(lane % 4 * 2 + byte % 2) * 16 + lane / 4 + byte / 2 * 8] != i;
    }
    return wrong;
}

static int wrong_products() {
    int wrong = 0;
    for (int i = 0; i < 128; i++) {
        int row = i / 8, line = 16 + i % 8;
        float scaled = 1, plain = 1, sparse = 1;
        for (int k = 0; k < 64; k++) {
            float term = e2m1(code_at(row, k)) * e2m1(code_at(line, k));
            scaled += ldexpf(term, int(scale_at(row, k / 32) + scale_at(line, k / 32)) - 254);
            plain += k < 32 ? term : 0;
            sparse += k < 32 ? e2m1(code_at(row, k)) * e2m1(code_at(line, k / 2 * 4 + row / 8 * 2 + k % 2)) : 0;
        }
        wrong += (sums[0][row][i % 8] != scaled) + (sums[1][row][i % 8] != plain) + (sums[2][row][i % 8] != sparse);
    }
    return wrong;
}

// A quarter of the first number's roundings go up, and half of the second's down.
static int wrong_reductions_and_roundings() {
    int wrong = (reduced[0] != 0xc1a00000) + (reduced[1] != 0x41a00000) + (reduced[2] != 0x7fffffff);
    for (uint32_t i = 0; i < 256; i++) wrong += rounded[i] != 0x3f80bf80 + (i >= 192) * 0x10000 + (i >= 128);
    return wrong;
}

int main() {
    int major;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    convert_all<<<1, VALUES>>>();
    move<<<1, 32>>>();
    multiply<<<1, 32>>>();
    reduce_and_round<<<1, 256>>>();
    cudaDeviceSynchronize();
    printf("%d %d %d\n", wrong_conversions(), wrong_moves(), major == 12 ? wrong_products() : wrong_reductions_and_roundings());
}
