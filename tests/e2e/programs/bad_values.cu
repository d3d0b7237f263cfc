// NaNs, infinities, divisions by zero and wrapped indices. A marked line makes the value in the scenario that it names,
// and the finding says the words after the colon. Scenarios with no mark are correct, and tempt the check.
#include "scenarios.cuh"

#include <cfloat>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>

const int n = 64;
#define I (blockIdx.x * blockDim.x + threadIdx.x)

// NaNs

__global__ void normalise(const float *x, float *out, float least) {
    out[I] = x[I] / fmaxf(fabsf(x[I]), least); // <-- zero_norm: 0 / 0 gives nan
}
SCENARIO(zero_norm) {
    Buffer<float> x(n, 2, 0), out(n);
    normalise<<<2, 32>>>(x, out, fixed ? 1e-9f : 0);
    out.fetch();
}

__global__ void deviation(const double *squares, double *out, double mean) {
    out[I] = sqrt(squares[I] - mean * mean); // <-- negative_variance: sqrt(-1) gives nan
}
SCENARIO(negative_variance) {
    Buffer<double> squares(n, 9, fixed ? 4 : 3), out(n);
    deviation<<<1, n>>>(squares, out, 2);
    out.fetch();
}

__global__ void entropy(const float *p, float *terms) {
    terms[I] = -logf(p[I]); // <-- log_of_zero: the logarithm of 0 leads to inf
}
__global__ void total(const float *terms, float *sum) {
    __shared__ float parts[n];
    parts[threadIdx.x] = terms[I];
    __syncthreads();
    float mine = parts[n - 1 - threadIdx.x];
    for (int d = 16; d; d /= 2) mine += __shfl_down_sync(~0u, mine, d);
    if (threadIdx.x % 32 == 0) atomicAdd(sum, mine);
}
SCENARIO(log_of_zero) {
    Buffer<float> p(n, 0.5f, fixed ? 0.1f : 0), terms(n), sum(1, 0);
    entropy<<<1, n>>>(p, terms);
    total<<<1, n>>>(terms, sum);
    sum.fetch();
}

__device__ float curve[n];
__global__ void gammaCurve(const float *x) {
    curve[I] = powf(x[I], 2.2f); // <-- negative_base: pow(-0.25, 2.2) leads to nan
}
SCENARIO(negative_base) {
    Buffer<float> x(n, 0.5f, fixed ? 0 : -0.25f);
    gammaCurve<<<1, n>>>(x);
    float got[n];
    cudaMemcpyFromSymbol(got, curve, sizeof got);
}

__global__ void angles(const double *x, double *out) {
    out[I] = asin(x[I]); // <-- arcsine: asin(1.0001) leads to nan
}
SCENARIO(arcsine) {
    Buffer<double> x(n, -1, fixed ? NAN : 1.0001), out(n);
    angles<<<1, n>>>(x, out);
    out.fetch();
}

__global__ void stiffness(const double *x, double *out) {
    out[I] = pow(x[I], 0.3); // <-- negative_double_base: pow(-2, 0.3) leads to nan
}
SCENARIO(negative_double_base) {
    Buffer<double> x(n, 0, fixed ? NAN : -2), out(n);
    stiffness<<<1, n>>>(x, out);
    out.fetch();
}

__global__ void decay(const float *x, float *out, float power) {
    out[I] = powf(x[I], power); // <-- power_overflows: pow(1000, 40) leads to inf
}
SCENARIO(power_overflows) {
    Buffer<float> x(n, 1.5f, fixed ? 2 : 1000), out(n);
    decay<<<1, n>>>(x, out, 40);
    out.fetch();
}

__global__ void inverse(const float *x, float *out) {
    out[I] = x[I] * rsqrtf(x[I]); // <-- infinity_turns_nan: it turns into a NaN
}
SCENARIO(infinity_turns_nan) {
    Buffer<float> x(n, 4, fixed ? 1 : 0), out(n), copy(n);
    inverse<<<1, n>>>(x, out);
    cudaMemcpy(copy, out, n * sizeof(float), cudaMemcpyDeviceToDevice);
    copy.fetch();
}

__global__ void printRatio(const float *x) {
    if (I == n - 1) printf("%f\n", __fdividef(x[I], x[I])); // <-- printed: is printed
}
SCENARIO(printed) {
    Buffer<float> x(n, 1, fixed);
    printRatio<<<1, n>>>(x);
}

__global__ void roots(float *x) {
    x[I] = sqrtf(x[I]); // <-- through_library: it goes through cublasSgemm
}
SCENARIO(through_library) {
    Buffer<float> a(n, 4, fixed ? 4 : -4), b(n, 1), c(n);
    roots<<<1, n>>>(a);
    cublasHandle_t handle;
    cublasCreate(&handle);
    float one = 1, zero = 0;
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, a, 8, b, 8, &zero, c, 8);
    cublasDestroy(handle);
    c.fetch();
}

__global__ void start(float *x) {
    x[I] = sqrtf(x[I] - 1); // <-- long_run: sqrt(-1) gives nan
}
__global__ void relax(float *x, int steps) {
    float mine = x[I];
    for (int i = 0; i < steps; i++) mine = mine * 0.5f + 1;
    x[I] = mine;
}
SCENARIO(long_run) {
    Buffer<float> x(32, 2, fixed);
    start<<<1, 32>>>(x);
    relax<<<1, 32>>>(x, fixed ? 9 : 4300000);
    x.fetch();
}

// Infinities

__global__ void grow(const float *rate, float *out, const int *rounds) {
    float value = 1, step = rate[I];
    int last = rounds[I];
#pragma unroll 1
    for (int i = 0; i < last; i++) value = value * step + 1; // <-- loop_overflows: thread (63,0,0)
    out[I] = value;
}
SCENARIO(loop_overflows) {
    Buffer<float> rate(n, 1, fixed ? 1 : 1.5f), out(n);
    Buffer<int> rounds(n, 20, 300);
    grow<<<1, n>>>(rate, out, rounds);
    out.fetch();
}

__global__ void weights(const double *x, double *out) {
    out[I] = exp(x[I]); // <-- exponential_overflows: the exponential of 900 leads to inf
}
SCENARIO(exponential_overflows) {
    Buffer<double> x(n, -900, fixed ? 9 : 900), out(n);
    weights<<<1, n>>>(x, out);
    out.fetch();
}

__global__ void toHalves(const float *x, __half2 *out) {
    out[I] = __floats2half2_rn(1, x[I]); // <-- narrowed_to_half: 70000 as f16 gives inf
}
SCENARIO(narrowed_to_half) {
    Buffer<float> x(n, 1, fixed ? 60000 : 70000);
    Buffer<__half2> out(n);
    toHalves<<<1, n>>>(x, out);
    out.fetch();
}

__global__ void toFloats(const double *x, float *out) {
    out[I] = x[I] * x[I]; // <-- narrowed_to_float: 1e+60 as f32 gives inf
}
SCENARIO(narrowed_to_float) {
    Buffer<double> x(n, 1, fixed ? 1e10 : 1e30);
    float *out;
    cudaMallocManaged(&out, n * sizeof *out);
    toFloats<<<1, n>>>(x, out);
    cudaDeviceSynchronize();
    printf("%g\n", out[0]);
    cudaFree(out);
}

__global__ void toE4M3(const float *x, __nv_fp8_storage_t *out) {
    out[I] = __nv_cvt_float_to_fp8(x[I], __NV_NOSAT, __NV_E4M3); // <-- narrowed_to_e4m3: 500 as e4m3 gives nan
}
SCENARIO(narrowed_to_e4m3) {
    Buffer<float> x(n, 448, fixed ? 460 : 500);
    Buffer<__nv_fp8_storage_t> out(n);
    toE4M3<<<1, n>>>(x, out);
    out.fetch();
}

__global__ void toE5M2(const double *x, __nv_fp8_storage_t *out) {
    out[I] = __nv_cvt_double_to_fp8(x[I], __NV_NOSAT, __NV_E5M2); // <-- narrowed_to_e5m2: 70000 as e5m2 gives inf
    out[n + I] = __nv_cvt_double_to_fp8(x[I] * 2, __NV_SATFINITE, __NV_E4M3);
}
SCENARIO(narrowed_to_e5m2) {
    Buffer<double> x(n, 448, fixed ? 57344 : -70000);
    Buffer<__nv_fp8_storage_t> out(2 * n);
    toE5M2<<<1, n>>>(x, out);
    out.fetch();
}

using namespace nvcuda::wmma;
template <typename Sum> __device__ void multiply(const __half *x, Sum *out) {
    fragment<matrix_a, 16, 16, 16, __half, row_major> a;
    fragment<matrix_b, 16, 16, 16, __half, col_major> b;
    fragment<accumulator, 16, 16, 16, Sum> c;
    load_matrix_sync(a, x, 16), load_matrix_sync(b, x, 16), fill_fragment(c, 0);
    mma_sync(c, a, b, c); // <-- sums_in_half: a product of matrices, summed in f16
    store_matrix_sync(out, c, 16, mem_row_major);
}
template <typename Sum> __global__ void square(const __half *x, Sum *out) { multiply(x, out); }
SCENARIO(sums_in_half) {
    Buffer<__half> x(256, fixed ? 10.f : 100.f), out(256);
    square<<<1, 32>>>(x.data, out.data);
    out.fetch();
}

__global__ void biased(const __half *x, const __half *bias, __half *out) {
    fragment<matrix_a, 16, 16, 16, __half, row_major> a;
    fragment<matrix_b, 16, 16, 16, __half, col_major> b;
    fragment<accumulator, 16, 16, 16, __half> c;
    load_matrix_sync(a, x, 16), load_matrix_sync(b, x, 16), load_matrix_sync(c, bias, 16, mem_row_major);
    mma_sync(c, a, b, c); // <-- sums_beside_masks: a product of matrices
    store_matrix_sync(out, c, 16, mem_row_major);
}
SCENARIO(sums_beside_masks) {
    Buffer<__half> x(256, fixed ? 10.f : 100.f, -INFINITY), bias(256, 0.f, fixed ? NAN : -INFINITY), out(256);
    biased<<<1, 32>>>(x, bias, out);
    out.fetch(fixed ? 256 : 8);
}

__global__ void addTile(float *sums, float term) {
    __shared__ alignas(16) float tile[4];
    for (float &each : tile) each = term;
    unsigned from = __cvta_generic_to_shared(tile);
    asm volatile("fence.proxy.async;" ::: "memory");
#define ADD "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 16;"
    asm volatile(ADD ::"l"(sums), "r"(from) : "memory"); // <-- bulk_sum: 3e+38 + 2e+38 gives inf
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}
SCENARIO(bulk_sum) {
    Buffer<float> sums(4, -INFINITY, 3e38f);
    addTile<<<1, 1>>>(sums, fixed ? 1 : 2e38f);
    sums.fetch();
}

__global__ void reciprocals(__half *x) {
    x[I] = __float2half(1 / __half2float(x[I])); // <-- through_tensor_cores: it is stored in
}
SCENARIO(through_tensor_cores) {
    Buffer<__half> x(256, 1.f, fixed ? 1.f : 0.f);
    Buffer<float> out(256);
    reciprocals<<<1, 256>>>(x);
    square<<<1, 32>>>(x.data, out.data);
    out.fetch();
}

__global__ void gradients(__half2 *sum, float step) {
    atomicAdd(sum, __floats2half2_rn(1, step)); // <-- atomic_in_half: gives inf
}
SCENARIO(atomic_in_half) {
    Buffer<__half2> sum(1, __half2(0.f, 0.f));
    gradients<<<2, 32>>>(sum, fixed ? 1000 : 2000);
    sum.fetch();
}

__global__ void balance(const float *x, float *out) {
    __shared__ float sum;
    if (!threadIdx.x) sum = 0;
    __syncthreads();
    atomicAdd(&sum, x[I]); // <-- atomic_of_masks: inf + -inf gives nan
    __syncthreads();
    out[I] = sum;
}
SCENARIO(atomic_of_masks) {
    Buffer<float> out(n);
    balance<<<1, n>>>(Buffer<float>(n, INFINITY, fixed ? 1 : -INFINITY), out);
    out.fetch();
}

// Memory that the host reads with no call

__global__ void slopes(float *x) {
    x[I] = x[I] / x[I]; // <-- read_then_replaced: host-visible memory
}
__global__ void zeroNans(float *x) {
    if (isnan(x[I])) x[I] = 0;
}
SCENARIO(read_then_replaced) {
    float *x;
    cudaMallocHost(&x, n * sizeof *x);
    for (int i = 0; i < n; i++) x[i] = i + fixed;
    slopes<<<1, n>>>(x);
    cudaDeviceSynchronize();
    printf("%g\n", x[0]);
    zeroNans<<<1, n>>>(x);
    cudaFreeHost(x);
}

__global__ void logarithms(float *x) {
    x[I] = __log2f(x[I]); // <-- through_managed: lg2(0) gives -inf
}
SCENARIO(through_managed) {
    float *x;
    cudaMallocManaged(&x, n * sizeof *x);
    for (int i = 0; i < n; i++) x[i] = i + fixed;
    Buffer<float> sum(1, 0);
    logarithms<<<1, n>>>(x);
    cudaDeviceSynchronize();
    total<<<1, n>>>(x, sum);
    sum.fetch();
    cudaFree(x);
}

// The test of aborts runs this one.
SCENARIO(aborts) {
    float *x;
    cudaMallocManaged(&x, n * sizeof *x);
    for (int i = 0; i < n; i++) x[i] = i + fixed;
    slopes<<<1, n>>>(x);
    cudaDeviceSynchronize();
    if (x[0] != 1) abort();
    cudaFree(x);
}

SCENARIO(host_visible_scratch) {
    for (bool is_managed : {false, true}) {
        float *scratch, *cleansed;
        for (float **each : {&scratch, &cleansed}) {
            is_managed ? cudaMallocManaged(each, 2 * n * sizeof(float)) : cudaMallocHost(each, 2 * n * sizeof(float));
            for (int i = 0; i < 2 * n; i++) (*each)[i] = i;
            slopes<<<1, n>>>(*each);
            cudaDeviceSynchronize();
        }
        Buffer<float> sum(1, 0);
        total<<<1, n>>>(scratch + n, sum);
        sum.fetch();
        zeroNans<<<1, n>>>(cleansed);
        cudaDeviceSynchronize();
        printf("%g\n", cleansed[0]);
        for (float *each : {scratch, cleansed}) is_managed ? cudaFree(each) : cudaFreeHost(each);
    }
}

// Made in a library

struct Blas {
    cublasHandle_t handle;
    Blas() { cublasCreate(&handle); }
    ~Blas() { cublasDestroy(handle); }
    operator cublasHandle_t() const { return handle; }
};

SCENARIO(library_overflows) {
    Buffer<__half> a(n, fixed ? 10.f : 100.f), c(n), doubled(n);
    __half one = 1.f, zero = 0.f;
    const cublasOperation_t N = CUBLAS_OP_N;
    cublasHgemm(Blas(), N, N, 8, 8, 8, &one, a, 8, a, 8, &zero, c, 8); // <-- library_overflows: gives inf in f16
    c.fetch();
}

SCENARIO(library_in_place) {
    Buffer<double> x(n, 1, INFINITY);
    double factor = fixed ? 2 : 0, minus = -1;
    Buffer<double> y(n, 1, factor ? 1 : INFINITY);
    cublasDaxpy(Blas(), n, &minus, x, 1, y, 1); // <-- library_in_place: a NaN that cublasDaxpy makes
    y.fetch();
}

SCENARIO(library_scalar) {
    Buffer<float> x(n, fixed ? 1e10f : 1e20f);
    float dot;
    cublasSdot(Blas(), n, x, 1, x, 1, &dot); // <-- library_scalar: cublasSdot returns it to the host
}

__global__ void averages(const int *counts, float *out) {
    out[I] = 12 / counts[I]; // <-- quotient_through_library: cublasSasum returns it to the host
}
SCENARIO(quotient_through_library) {
    Buffer<float> out(n);
    averages<<<1, n>>>(Buffer<int>(n, 3, fixed), out);
    float sum;
    cublasSasum(Blas(), n, out, 1, &sum);
}

SCENARIO(library_passes_masks) {
    Blas blas;
    Buffer<float> masks(n, 0, -INFINITY), lowest(n, -FLT_MAX), fills(n, 1, NAN), x(n, 1), y(n, 1), spare(n, 1, 1e30f);
    float two = 2, infinity = INFINITY, large = 1e30f;
    cublasSaxpy(blas, n, &two, masks, 1, x, 1);
    cublasSscal(blas, n, &two, lowest, 1);
    cublasSscal(blas, n, &two, fills, 1);
    cublasSscal(blas, n, &infinity, y, 1);
    cublasSscal(blas, n, &large, spare, 1);
    x.fetch(), lowest.fetch(), fills.fetch(), y.fetch(), spare.fetch(n - 1);
}

// Bytes of another type

template <typename T> __global__ void twice(const T *x, T *out) { out[I] = x[I] + x[I]; }
template <typename T> static void read_as(void *workspace) {
    if (fixed) cudaMemset(workspace, 0, n * sizeof(T));
    Buffer<T> out(n);
    twice<<<1, n>>>((const T *)workspace, out.data);
    out.fetch();
}

__global__ void parents(int *out) {
    out[I] = (int)I - 1; // <-- integers_as_floats: written as integers
}
SCENARIO(integers_as_floats) {
    Buffer<int> workspace(n);
    parents<<<1, n>>>(workspace);
    read_as<float>(workspace);
}

__global__ void clearLinks(int *links) {
    links[I] = -1; // <-- sentinels_as_sums: 0xffffffff, read as f32
}
__global__ void accumulate(float *sums, int rounds) {
    float sum = sums[I];
    for (int i = 0; i < rounds; i++) sum += i;
    sums[I] = sum;
}
SCENARIO(sentinels_as_sums) {
    Buffer<float> workspace(n);
    clearLinks<<<1, n>>>((int *)workspace.data);
    if (fixed) cudaMemset(workspace, 0, n * sizeof(float));
    accumulate<<<1, n>>>(workspace, 9);
    workspace.fetch();
}

__global__ void balances(long long *out, long long debt) {
    out[I] = I - debt; // <-- integers_as_doubles: read as f64
}
SCENARIO(integers_as_doubles) {
    Buffer<long long> workspace(n);
    balances<<<1, n>>>(workspace, 5);
    read_as<double>(workspace);
}

__global__ void ramp(float *out) {
    out[I] = (I + 1) * 0.99999f; // <-- floats_as_halves: written as f32
}
SCENARIO(floats_as_halves) {
    Buffer<float> workspace(n);
    ramp<<<1, n>>>(workspace.data);
    read_as<__half>(workspace);
}

__global__ void justBelow(double *out, double step) {
    out[I] = I + 1 - step; // <-- doubles_as_floats: written as f64
}
SCENARIO(doubles_as_floats) {
    Buffer<double> workspace(n);
    justBelow<<<1, n>>>(workspace, 1e-12);
    read_as<float>(workspace);
}

__global__ void reuseShared(float *out, int count) {
    extern __shared__ int words[];
    words[threadIdx.x] = 3 - (int)threadIdx.x; // <-- shared_reused: written as integers
    __syncthreads();
    float *values = (float *)words, first = words[0];
    __syncthreads();
    if (threadIdx.x < count) values[threadIdx.x] = first * 0.5f;
    __syncthreads();
    out[I] = values[n - 1 - threadIdx.x] * 3;
}
SCENARIO(shared_reused) {
    Buffer<float> out(n);
    reuseShared<<<1, n, n * sizeof(int)>>>(out, fixed ? n : n / 2);
    out.fetch();
}

__global__ void halve(float *out, int count) {
    if (I < count) out[I] = I * 0.5f;
}
__global__ void offsets(int *out) {
    out[I] = 9 - (int)I; // <-- partly_rewritten: written as integers
}
SCENARIO(partly_rewritten) {
    Buffer<float> workspace(n), copy(n), out(n);
    offsets<<<1, n>>>((int *)workspace.data);
    halve<<<1, n>>>(workspace, fixed ? n : n / 2);
    cudaMemcpy(copy, workspace, n * sizeof(float), cudaMemcpyDeviceToDevice);
    twice<<<1, n>>>(copy.data, out.data);
    out.fetch();
}

__device__ __noinline__ void setLink(int *link, int to) {
    *link = to - 70; // <-- stale_sums: read as f32
}
__global__ void relink(int *links) { setLink(links + I, I); }
__global__ void bump(float *sums) { atomicAdd(&sums[I], 1); }
SCENARIO(stale_sums) {
    Buffer<float> workspace(n);
    cudaMemset(workspace, 0xff, n * sizeof(float));
    relink<<<1, n>>>((int *)workspace.data);
    cudaMemset(workspace, 0, fixed ? n * sizeof(float) : n);
    bump<<<1, n>>>(workspace);
    workspace.fetch();
}

// Divisions by zero

template <typename T> static void divide(void (*kernel)(const T *, T *)) {
    Buffer<T> divisors(n, 3, fixed), out(n, 0);
    kernel<<<1, n>>>(divisors, out);
    out.fetch();
}

__global__ void buckets(const unsigned *sizes, unsigned *out) {
    out[I] = 1000 % sizes[I] + 1; // <-- remainder: 1000 % 0
}
SCENARIO(remainder) { divide(buckets); }

__global__ void rates(const long long *times, long long *out) {
    out[I] = (1ll << 40) / times[I]; // <-- wide_quotient: 1099511627776 / 0
}
SCENARIO(wide_quotient) { divide(rates); }

__global__ void means(const int *counts, int *out) {
    atomicAdd(out, (int)(0.5f * (77 / counts[I]))); // <-- quotient_in_sum: 77 / 0
}
SCENARIO(quotient_in_sum) { divide(means); }

__global__ void scatter(const unsigned *strides, unsigned *out) {
    atomicAdd(&out[(I / strides[I]) & 15], 1); // <-- quotient_as_index: forms an address
}
SCENARIO(quotient_as_index) { divide(scatter); }

__global__ void shares(int *out, int whole, int parts) {
    out[I] = whole / parts + I; // <-- quotient_of_arguments: 640 / 0
}
SCENARIO(quotient_of_arguments) {
    Buffer<int> out(n);
    shares<<<1, n>>>(out, 640, fixed);
    out.fetch();
}

__global__ void everyNth(const int *periods, int *out) {
    if (I % periods[I] == 1) out[I] = 1; // <-- quotient_in_test: decides a branch
}
SCENARIO(quotient_in_test) { divide(everyNth); }

// Wrapped indices

static void on_huge(void (*kernel)(char *, unsigned, unsigned), unsigned wrapping, unsigned other) {
    Buffer<char> huge((size_t)5 << 30);
    kernel<<<2, 32>>>(huge, fixed ? wrapping / 2 : wrapping, other);
}

__global__ void byProduct(char *out, unsigned row, unsigned width) {
    out[(row + blockIdx.x) * width + threadIdx.x] = 1; // <-- product_wraps: 65536 * 65536
}
SCENARIO(product_wraps) { on_huge(byProduct, 65535, 65536); }

__global__ void bySum(char *out, unsigned start, unsigned step) {
    out[start + I * step] = 1; // <-- sum_wraps: forms an address
}
SCENARIO(sum_wraps) { on_huge(bySum, 3u << 30, 1 << 25); }

__global__ void byShift(char *out, unsigned page, unsigned) {
    out[(size_t)((page + blockIdx.x) << 20) + threadIdx.x] = 1; // <-- shift_wraps: forms an address
}
SCENARIO(shift_wraps) { on_huge(byShift, 4095, 0); }

__global__ void byArguments(char *out, unsigned layer, unsigned size) {
    char *mine = out + (int)layer * (int)size; // <-- arguments_wrap: gives 4194304
    mine[I] = 1;
}
SCENARIO(arguments_wrap) {
    byArguments<<<2, 32>>>(Buffer<char>(2 * n), 1, n);
    Buffer<char> huge((size_t)5 << 30);
    byArguments<<<2, 32>>>(huge, fixed ? 2000 : 4100, 1 << 20);
}

__global__ void byTable(char *const *planes, unsigned row, unsigned width) {
    planes[0][(row + blockIdx.x) * width + threadIdx.x] = 1; // <-- wraps_behind_table: 65536 * 65536
}
SCENARIO(wraps_behind_table) {
    Buffer<char> huge((size_t)5 << 30);
    byTable<<<2, 32>>>(Buffer<char *>(1, huge.data), fixed ? 9 : 65535, 65536);
}

__global__ void resample(const float *x, float *out, unsigned from, unsigned to) {
    out[I] = x[I * from / to]; // <-- scaling_wraps: * 100000000
}
SCENARIO(scaling_wraps) {
    Buffer<float> x(n, 1), out(n);
    unsigned size = fixed ? 1000 : 100000000;
    resample<<<1, n>>>(x, out, size, size);
}

// Correct

__global__ void masks(const float *x, float *out, __half *narrow) {
    float score = I % 2 ? x[I] : -INFINITY;
    out[I] = score * 0.125f + x[I];
    narrow[I] = __float2half(I % 2 ? score : -FLT_MAX * x[I]);
    out[n + I] = (I % 3 ? nanf("") : x[I]) + 1;
}
SCENARIO(masks_and_fills) {
    Buffer<float> x(n, 1), out(2 * n);
    Buffer<__half> narrow(n);
    masks<<<1, n>>>(x, out, narrow);
    out.fetch(), narrow.fetch();
    Buffer<int> workspace(2 * n);
    cudaMemset(workspace, 0xff, 2 * n * sizeof(int));
    parents<<<1, n>>>(workspace);
    twice<<<1, n>>>((const float *)workspace.data + n, out.data);
    out.fetch();
}

__global__ void innerSteps(const float *x, float *out) {
    float v = x[I];
    out[I] = 1 / (1 + expf(v)) + tanhf(v) + erff(v) + atanf(1 / (v - v)) + expf(logf(v - v)) + powf(0.5f, v) +
             fmaxf(sqrtf(-v), 0) + fminf(v / (v - v), 1) + (float)(1 / (1 + exp((double)v))) + copysignf(1, -expf(v));
}
SCENARIO(inner_steps) {
    Buffer<float> x(n, 1000), out(n);
    innerSteps<<<1, n>>>(x, out);
    out.fetch();
}

__global__ void ratios(const float *x, float *out) { out[I] = x[I] / x[I]; }
__global__ void cleanse(float *x) {
    if (isnan(x[I])) x[I] = 0;
}
__global__ void dropLanes(const int *x, int *out, int *nearest) {
    int quotient;
    asm volatile("div.s32 %0, 100, %1;" : "=r"(quotient) : "r"(x[I]));
    int looked_up = x[quotient & 7];
    out[I] = x[I] ? quotient + looked_up : 0;
    atomicMin(nearest, __float_as_int(1.f / x[I]));
}
SCENARIO(dropped_lanes) {
    Buffer<float> x(n, 1, 0), out(n);
    ratios<<<1, n>>>(x, out);
    out.fetch(n - 1);
    cleanse<<<1, n>>>(out);
    out.fetch();
    Buffer<int> divisors(n, 5, 0), quotients(n), nearest(1, 0x7f000000);
    dropLanes<<<1, n>>>(divisors, quotients, nearest);
    quotients.fetch(), nearest.fetch();
}

__global__ void hashes(char *table, unsigned long long *out, unsigned size, unsigned back) {
    unsigned hash = (I + 7) * 2654435761u;
    table[hash % size] = 1;
    table[size + (hash >> 8)] = 1;
    table[(3u << 30) + I * 2 + back] = 1;
    table[(size << 11) - 1 - I * (size << 4)] = 1;
    out[I] = hash;
}
SCENARIO(hashes) {
    Buffer<char> huge((size_t)5 << 30);
    Buffer<unsigned long long> out(n);
    hashes<<<1, n>>>(huge, out, 1 << 20, -5u);
    out.fetch();
}
