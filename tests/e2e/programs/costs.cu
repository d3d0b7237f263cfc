// Small kernels whose memory traffic was counted on an H100; costs.csv has the counts, and says how.
#include <cstdio>
#include <cuda_runtime.h>
#include <vector>

using Body = void (*)(float *, const float *);
struct Entry { Body body; dim3 grid, block; int shared; };
static std::vector<Entry> entries;

#define KERNEL(name, grid, block, shared) \
    extern "C" __global__ void name(float *out, const float *in); \
    static int name##_entry = (entries.push_back({name, grid, block, shared}), 0); \
    extern "C" __global__ void name(float *out, const float *in)

template <class T, int N> __device__ __forceinline__ void fill(T (&tile)[N]) {
#pragma unroll 1
    for (int i = threadIdx.x; i < N * sizeof(T) / 4; i += blockDim.x) ((float *)tile)[i] = i;
    __syncthreads();
}

// One warp makes one access of type T: lane i, if it is active, at an index.
#define SHARED_LOAD(name, T, index, active) \
    KERNEL(name, 1, 32, 0) { \
        __shared__ __align__(16) T tile[4096 / sizeof(T)]; \
        fill(tile); \
        unsigned i = threadIdx.x; \
        if (active) ((T *)out)[i] = tile[index]; \
    }
#define SHARED_STORE(name, T, index, active) \
    KERNEL(name, 1, 32, 0) { \
        __shared__ __align__(16) T tile[4096 / sizeof(T)]; \
        fill(tile); \
        unsigned i = threadIdx.x; \
        if (active) tile[index] = *(const T *)in; \
        __syncthreads(); \
        out[i] = ((float *)tile)[i]; \
    }
#define SHARED_ATOMIC(name, T, operation) \
    KERNEL(name, 1, 32, 0) { \
        __shared__ T tile[4096 / sizeof(T)]; \
        fill(tile); \
        unsigned i = threadIdx.x, zero = in[i]; \
        operation; \
        __syncthreads(); \
        out[i] = ((float *)tile)[i]; \
    }
#define GLOBAL_COPY(name, T, to, from, active) \
    KERNEL(name, 1, 32, 0) { \
        unsigned i = threadIdx.x; \
        if (active) ((T *)out)[to] = ((const T *)in)[from]; \
    }
#define MATRIX_LOAD(name, shape, outputs, offset) \
    KERNEL(name, 1, 32, 0) { \
        __shared__ __align__(128) char tile[4096]; \
        fill(tile); \
        unsigned i = threadIdx.x, a = 0, b = 0, c = 0, d = 0, at = __cvta_generic_to_shared(tile) + (offset); \
        asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 " outputs ", [%4];" \
                     : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : "r"(at) : "memory"); \
        out[i] = a ^ b ^ c ^ d; \
    }
#define MATRIX_STORE(name, offset) \
    KERNEL(name, 1, 32, 0) { \
        __shared__ __align__(128) char tile[4096]; \
        fill(tile); \
        unsigned i = threadIdx.x, at = __cvta_generic_to_shared(tile) + (offset); \
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %1, %1, %1};" ::"r"(at), "r"(i) : "memory"); \
        __syncthreads(); \
        out[i] = ((float *)tile)[i]; \
    }
#define ASYNC_COPY(name, cache, bytes, to, from) \
    KERNEL(name, 1, 32, 0) { \
        __shared__ __align__(128) char tile[4096]; \
        fill(tile); \
        unsigned i = threadIdx.x, at = __cvta_generic_to_shared(tile) + (to) * bytes; \
        asm volatile("cp.async." cache ".shared.global [%0], [%1], " #bytes "; cp.async.wait_all;" ::"r"(at), \
                     "l"((const char *)in + (from) * bytes) : "memory"); \
        __syncthreads(); \
        out[i] = ((float *)tile)[i]; \
    }
// Scalar loads that the assembler may join into one.
#define NEIGHBOURS(name, sum) \
    KERNEL(name, 1, 32, 0) { \
        __shared__ float tile[1024]; \
        fill(tile); \
        unsigned i = threadIdx.x; \
        out[i] = sum; \
    }

KERNEL(transpose_plain, dim3(4, 4), dim3(32, 32), 0) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    out[x * 128 + y] = in[y * 128 + x];
}
template <int PITCH> __device__ __forceinline__ void transpose(float *out, const float *in) {
    __shared__ float tile[32][PITCH];
    tile[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 32 + threadIdx.y) * 128 + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    out[(blockIdx.x * 32 + threadIdx.y) * 128 + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
KERNEL(transpose_tiled, dim3(4, 4), dim3(32, 32), 0) { transpose<32>(out, in); }
KERNEL(transpose_padded, dim3(4, 4), dim3(32, 32), 0) { transpose<33>(out, in); }
KERNEL(reduce_interleaved, 8, 256, 0) {
    __shared__ float sums[256];
    sums[threadIdx.x] = in[blockIdx.x * 256 + threadIdx.x];
    __syncthreads();
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        unsigned at = 2 * step * threadIdx.x;
        if (at < blockDim.x) sums[at] += sums[at + step];
        __syncthreads();
    }
    if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}
KERNEL(product_tiled, dim3(4, 4), dim3(16, 16), 0) {
    __shared__ float a[16][16], b[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int base = 0; base < 64; base += 16) {
        a[y][x] = in[row * 64 + base + x], b[y][x] = in[4096 + (base + y) * 64 + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += a[y][k] * b[k][x];
        __syncthreads();
    }
    out[row * 64 + column] = sum;
}
KERNEL(product_in_registers, 2, 256, 0) {
    __shared__ float a[8][64], b[8][64];
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    float sums[4][4] = {};
    for (int i = threadIdx.x; i < 512; i += 256) a[i % 8][i / 8] = in[i], b[i / 64][i % 64] = in[512 + i];
    __syncthreads();
    for (int k = 0; k < 8; k++)
        for (int m = 0; m < 4; m++)
            for (int n = 0; n < 4; n++) sums[m][n] += a[k][y * 4 + m] * b[k][x * 4 + n];
    for (int m = 0; m < 4; m++)
        for (int n = 0; n < 4; n++) out[blockIdx.x * 4096 + (y * 4 + m) * 64 + x * 4 + n] = sums[m][n];
}
KERNEL(stencil, dim3(2, 4), dim3(32, 8), 0) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, at = y * 67 + x;
    if (x > 0 && y > 0) out[at] = in[at - 1] + in[at + 1] + in[at - 67] + in[at + 67];
}
KERNEL(structs, 4, 128, 0) {
    float3 p = ((const float3 *)in)[blockIdx.x * 128 + threadIdx.x];
    out[blockIdx.x * 128 + threadIdx.x] = p.x + p.y * p.z;
}
KERNEL(histogram, 4, 256, 0) {
    __shared__ unsigned bins[256];
    bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[(threadIdx.x * threadIdx.x * 2654435761u + blockIdx.x) >> 24], 1);
    __syncthreads();
    atomicAdd((unsigned *)out + threadIdx.x, bins[threadIdx.x]);
}
KERNEL(local_same_index, 2, 64, 0) {
    float own[32];
#pragma unroll 1
    for (int i = 0; i < 32; i++) own[i] = i * threadIdx.x;
    out[blockIdx.x * 64 + threadIdx.x] = own[(int)in[0]];
}
KERNEL(local_own_index, 2, 64, 0) {
    float own[32];
#pragma unroll 1
    for (int i = 0; i < 32; i++) own[i] = i * threadIdx.x;
    out[blockIdx.x * 64 + threadIdx.x] = own[(threadIdx.x + (int)in[0]) % 32];
}
KERNEL(local_vectors, 1, 32, 0) {
    float4 own[8];
#pragma unroll 1
    for (int i = 0; i < 8; i++) own[i] = make_float4(i, threadIdx.x, 1, 2);
    ((float4 *)out)[threadIdx.x] = own[(threadIdx.x + (int)in[0]) % 8];
}
KERNEL(local_bytes, 1, 32, 0) {
    char own[64];
#pragma unroll 1
    for (int i = 0; i < 64; i++) own[i] = i * threadIdx.x;
    out[threadIdx.x] = own[threadIdx.x + (int)in[0]];
}
KERNEL(limit_blocks, 1, 32, 0) { out[threadIdx.x] = 1; }
KERNEL(limit_warps, 1, 768, 0) { out[threadIdx.x] = 1; }
KERNEL(limit_shared, 1, 128, 40000) { out[threadIdx.x] = 1; }
KERNEL(limit_little_shared, 1, 64, 9000) { out[threadIdx.x] = 1; }
KERNEL(limit_registers, 1, 160, 0) {
    float kept[80];
    for (int i = 0; i < 80; i++) kept[i] = in[i * 160 + threadIdx.x];
#pragma unroll 1
    for (int round = 0; round < blockDim.y; round++)
#pragma unroll
        for (int i = 0; i < 80; i++) kept[i] = kept[i] * kept[(i + 1) % 80] + 1;
    for (int i = 0; i < 80; i++) out[i * 160 + threadIdx.x] = kept[i];
}

SHARED_LOAD(load4_row, float, i, true)
SHARED_LOAD(load4_stride2, float, 2 * i, true)
SHARED_LOAD(load4_stride3, float, 3 * i, true)
SHARED_LOAD(load4_stride32, float, 32 * i, true)
SHARED_LOAD(load4_broadcasts, float, i / 8 * 32, true)
SHARED_LOAD(load4_some_lanes, float, 16 * i, i % 3 == 0)
SHARED_LOAD(load1_stride8, char, 8 * i, true)
SHARED_LOAD(load2_stride32, short, 32 * i, true)
SHARED_LOAD(load8_row, double, i, true)
SHARED_LOAD(load8_stride2, double, 2 * i, true)
SHARED_LOAD(load8_stride16, double, 16 * i, true)
SHARED_LOAD(load8_one, double, i / 32, true)
SHARED_LOAD(load8_pairs, double, i / 2, true)
SHARED_LOAD(load8_far_pairs, double, i / 4 * 2 + i % 2, true)
SHARED_LOAD(load8_halves_alike, double, i % 16, true)
SHARED_LOAD(load8_halves_apart, double, i % 8 + i % 16 / 8 * 16 + i / 16 * 8, true)
SHARED_LOAD(load8_pairs_stride2, double, i / 2 * 2, true)
SHARED_LOAD(load8_mixed_pairs, double, i < 16 ? i / 2 : i / 4 * 2 + i % 2, true)
SHARED_LOAD(load8_half, double, i, i < 16)
SHARED_LOAD(load8_even_lanes, double, i, i % 2 == 0)
SHARED_LOAD(load8_half_stride4, double, 4 * i, i < 16)
SHARED_LOAD(load16_row, float4, i, true)
SHARED_LOAD(load16_stride2, float4, 2 * i, true)
SHARED_LOAD(load16_stride8, float4, 8 * i, true)
SHARED_LOAD(load16_one, float4, i / 32, true)
SHARED_LOAD(load16_pairs, float4, i / 2, true)
SHARED_LOAD(load16_far_pairs, float4, i / 4 * 2 + i % 2, true)
SHARED_LOAD(load16_quarters_alike, float4, i % 8, true)
SHARED_LOAD(load16_one_a_quarter, float4, i / 8 * 8, true)
SHARED_LOAD(load16_pairs_stride2, float4, i / 2 * 2, true)
SHARED_LOAD(load16_mixed_pairs, float4, i < 16 ? i / 2 : i / 4 * 2 + i % 2, true)
SHARED_LOAD(load16_quarter, float4, i, i < 8)
SHARED_LOAD(load16_quarter_stride2, float4, 2 * i, i < 8)
SHARED_LOAD(load16_half_stride4, float4, 4 * i, i < 16)
SHARED_LOAD(load16_even_lanes, float4, i, i % 2 == 0)
SHARED_STORE(store4_stride8, float, 8 * i, true)
SHARED_STORE(store4_broadcasts, float, i / 8 * 32, true)
SHARED_STORE(store8_stride2, double, 2 * i, true)
SHARED_STORE(store8_pairs, double, i / 2, true)
SHARED_STORE(store8_pairs_stride2, double, i / 2 * 2, true)
SHARED_STORE(store8_even_lanes, double, i, i % 2 == 0)
SHARED_STORE(store16_stride4, float4, 4 * i, true)
SHARED_STORE(store16_one_a_quarter, float4, i / 8 * 8, true)
SHARED_STORE(store16_quarter_stride2, float4, 2 * i, i < 8)
SHARED_ATOMIC(atomic_row, unsigned, atomicAdd(&tile[i], i))
SHARED_ATOMIC(atomic_stride8, unsigned, atomicAdd(&tile[8 * i], i))
SHARED_ATOMIC(atomic_four_words, unsigned, atomicAdd(&tile[i / 8 + zero], i))
SHARED_ATOMIC(atomic_counts, unsigned, atomicAdd(&tile[i / 8 + zero], 1))
SHARED_ATOMIC(atomic_one_word, unsigned, atomicAdd(&tile[0], i))
SHARED_ATOMIC(atomic_maxima, unsigned, atomicMax(&tile[i / 8 * 32 + zero], i))
SHARED_ATOMIC(atomic_floats, float, atomicAdd(&tile[4 * i], 1.0f))
MATRIX_LOAD(matrices_packed, "x4", "{%0, %1, %2, %3}", 16 * i)
MATRIX_LOAD(matrices_pitch128, "x4", "{%0, %1, %2, %3}", i % 16 * 128 + i / 16 * 16)
MATRIX_LOAD(matrices_swizzled, "x4", "{%0, %1, %2, %3}", i % 16 * 128 + (i / 16 ^ i % 8) * 16)
MATRIX_LOAD(matrices_two_pitch64, "x2.trans", "{%0, %1}", 64 * i)
MATRIX_LOAD(matrix_pitch32, "x1", "{%0}", 32 * i)
MATRIX_STORE(matrices_stored_pitch64, 64 * i)
ASYNC_COPY(async16_row, "cg", 16, i, i)
ASYNC_COPY(async16_to_stride4, "cg", 16, 4 * i, i)
ASYNC_COPY(async16_from_stride4, "ca", 16, i, 4 * i)
ASYNC_COPY(async4_to_stride8, "ca", 4, 8 * i, i)
NEIGHBOURS(join_two, tile[2 * i] + tile[2 * i + 1])
NEIGHBOURS(join_four, tile[4 * i] + tile[4 * i + 1] + tile[4 * i + 2] + tile[4 * i + 3])
NEIGHBOURS(join_three, tile[4 * i] + tile[4 * i + 1] + tile[4 * i + 2])
NEIGHBOURS(join_last_three, tile[4 * i + 1] + tile[4 * i + 2] + tile[4 * i + 3])
NEIGHBOURS(join_gap, tile[4 * i] + tile[4 * i + 2])
NEIGHBOURS(join_misaligned, tile[4 * i + 1] + tile[4 * i + 2])
NEIGHBOURS(join_four_stride8, tile[8 * i] + tile[8 * i + 1] + tile[8 * i + 2] + tile[8 * i + 3])
NEIGHBOURS(join_four_stride6, tile[6 * i] + tile[6 * i + 1] + tile[6 * i + 2] + tile[6 * i + 3])
NEIGHBOURS(join_unknown, tile[2 * i + (int)in[0]] + tile[2 * i + (int)in[0] + 1])
NEIGHBOURS(join_volatile, ((volatile float *)tile)[2 * i] + ((volatile float *)tile)[2 * i + 1])
NEIGHBOURS(join_doubles, ((double *)tile)[2 * i] + ((double *)tile)[2 * i + 1])
NEIGHBOURS(join_shorts, ((short *)tile)[4 * i] + ((short *)tile)[4 * i + 1] + ((short *)tile)[4 * i + 2] + ((short *)tile)[4 * i + 3])
KERNEL(join_stores, 1, 32, 4096) {
    extern __shared__ float dynamic[];
    for (int k = 0; k < 4; k++) dynamic[4 * threadIdx.x + k] = threadIdx.x + k;
    __syncthreads();
    out[threadIdx.x] = dynamic[threadIdx.x];
}
KERNEL(join_stores_between_loads, 1, 32, 4096) {
    extern __shared__ float dynamic[];
    for (int k = 0; k < 4; k++) dynamic[4 * threadIdx.x + k] = in[32 * k + threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = dynamic[threadIdx.x];
}
GLOBAL_COPY(copy4_shifted, float, i + 3, i + 1, true)
GLOBAL_COPY(copy4_strides, float, 2 * i, 32 * i, true)
GLOBAL_COPY(copy4_broadcast, float, 31 - i, i / 32, true)
GLOBAL_COPY(copy4_some_lanes, float, 3 * i, 5 * i, i % 3 == 0)
GLOBAL_COPY(copy1_strides, char, i, 3 * i, true)
GLOBAL_COPY(copy8_strides, double, 3 * i, i + 1, true)
GLOBAL_COPY(copy8_halves_alike, double, i % 16 * 4 + i / 16, i % 16, true)
GLOBAL_COPY(copy16_strides, float4, 2 * i, i + 1, true)
GLOBAL_COPY(copy16_quarters_alike, float4, i % 8 * 4 + i / 8, i % 8, true)
GLOBAL_COPY(copy16_broadcast, float4, i, i / 32, true)
KERNEL(global_atomics_stride4, 1, 32, 0) { atomicAdd(&out[4 * threadIdx.x], 1.0f); }
KERNEL(global_atomics_four_words, 1, 32, 0) { atomicAdd(&out[threadIdx.x / 8], 1.0f); }
KERNEL(global_atomics_returned, 1, 32, 0) { out[64 + threadIdx.x] = atomicAdd((int *)out + threadIdx.x / 8, threadIdx.x); }

int main() {
    const size_t bytes = 1 << 17;
    float *out, *in;
    cudaMalloc(&out, bytes), cudaMalloc(&in, bytes);
    cudaMemset(out, 0, bytes), cudaMemset(in, 0, bytes);
    for (const Entry &entry : entries) entry.body<<<entry.grid, entry.block, entry.shared>>>(out, in);
    puts(cudaDeviceSynchronize() == cudaSuccess ? "ok" : "failed");
    cudaFree(out), cudaFree(in);
}
