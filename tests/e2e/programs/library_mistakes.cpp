// Mistakes in calls of cuBLAS and cuFFT. Run with "wrong" it makes them all, and with "right" their mended twins.
// The comment on a call gives the kind of its finding, and words that the report must have.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cufftXt.h>
#include <vector>

static bool wrong;
static cublasHandle_t h;
static std::vector<void *> buffers;
static const float one = 1, zero = 0;
static const auto N = CUBLAS_OP_N;

template <class T = float> static T *device(size_t count, size_t written = SIZE_MAX) {
    void *buffer;
    cudaMalloc(&buffer, count * sizeof(T));
    cudaMemset(buffer, 0, (written < count ? written : count) * sizeof(T));
    buffers.push_back(buffer);
    return (T *)buffer;
}

// clang-format off
static void sizes() {
    float *a = device(wrong ? 47 : 48), *b = device(48), *c = device(36, 0), r;
    cublasSgemm(h, N, N, 6, 6, 8, &one, a, 6, b, 8, &zero, c, 6); // out-of-bounds: 'A' needs 192 bytes, and has 188
    cublasSasum(h, 36, c, 1, &r);
    cublasSgemm(h, N, N, 6, 6, 8, &one, b, 6, b, 8, &zero, c, wrong ? 8 : 6); // out-of-bounds: ldc is 6
    cublasSgemm(h, N, N, 6, 6, 8, &one, b, 6, b, wrong ? 6 : 8, &zero, c, 6); // invalid-argument: ldb is 6, but must be at least 8
    cublasSaxpy(h, 24 + wrong, &one, b, -2, c, 1); // out-of-bounds: 'x' needs 196 bytes
    cublasSgemmStridedBatched(h, N, N, 3, 3, 3, &one, b, 3, 9, b, 3, 0, &zero, c, 3, 9, 4 + wrong); // out-of-bounds: 5 times at a stride of 9
    cublasDscal(h, 4, std::vector<double>{2}.data(), (double *)(b + wrong), 1); // misaligned-access: aligned to 8
    float host[40] = {};
    cublasSetVector(36 + wrong, sizeof(float), host, 1, c, 1); // invalid-copy: cublasSetVector
}

static void pointers() {
    float host[16] = {}, *x = device(16), *y = device(16), *scalar = device(1), *gone, r;
    cublasSaxpy(h, 16, &one, wrong ? host : x, 1, y, 1); // invalid-pointer: reads through 'x', which is 'host'
    cublasSscal(h, 16, wrong ? scalar : &one, x, 1); // invalid-argument: 'alpha' is in device memory
    cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);
    cublasSdot(h, 16, x, 1, y, 1, wrong ? &r : scalar); // invalid-pointer: CUBLAS_POINTER_MODE_DEVICE
    cublasSetPointerMode(h, CUBLAS_POINTER_MODE_HOST);
    cudaMalloc((void **)&gone, sizeof host);
    if (wrong) cudaFree(gone);
    cublasScopy(h, 16, x, 1, gone, 1); // use-after-free: writes through 'y'
    if (!wrong) cudaFree(gone);

    float *members[] = {x, device(wrong ? 15 : 16)}, *outputs[] = {y, device(16)};
    float **in = device<float *>(2), **out = device<float *>(2);
    cudaMemcpy(in, members, sizeof members, cudaMemcpyHostToDevice);
    cudaMemcpy(out, outputs, sizeof outputs, cudaMemcpyHostToDevice);
    cublasSgemmBatched(h, N, N, 4, 4, 4, &one, in, 4, in, 4, &zero, out, 4, 2); // out-of-bounds: 'Aarray[1]' needs 64 bytes
    cublasSgemmBatched(h, N, N, 2, 2, 2, &one, in, 2, in, 2, &zero, wrong ? outputs : out, 2, 2); // invalid-pointer: array of 2 pointers

    cublasHandle_t other;
    cublasCreate(&other);
    if (wrong) cublasDestroy(other);
    cublasSscal(other, 16, &one, x, 1); // invalid-argument: already destroyed by cublasDestroy
    if (!wrong) cublasDestroy(other);
}

static void scalars_and_aliases() {
    float *x = device(36), *y = device(36), *z = device(36, 0), narrow;
    double two = 2, wide;
    cublasSscal(h, 36, wrong ? (float *)&two : &one, x, 1); // invalid-argument: 'two', an 8-byte 'double'
    cublasDnrm2(h, 18, (double *)x, 1, wrong ? (double *)&narrow : &wide); // invalid-argument: 'narrow', a 4-byte
    cublasSgemm(h, N, N, 6, 6, 6, &one, x, 6, x, 6, &zero, wrong ? x : y, 6); // invalid-argument: over its input 'A'
    cublasSgemm(h, N, N, 6, 6, 6, &zero, x, 6, x, 6, &one, x, 6);
    cublasScopy(wrong ? (cublasHandle_t)x : h, 36, x, 1, z, 1); // invalid-argument: it needs a cuBLAS handle
    cublasSasum(h, 36, z, 1, &narrow);
}

static void never_written() {
    float *a = device(16), *c = device(16, 0), *half = device(16, wrong ? 8 : 16), *copy = device(16), r;
    cublasSgemm(h, N, N, 4, 4, 4, &one, a, 4, a, 4, wrong ? &one : &zero, c, 4); // uninitialized-read: because beta is not 0
    cublasScopy(h, 16, half, 1, copy, 1);
    cublasSnrm2(h, 16, copy, 1, &r); // uninitialized-read: in element 8

    // Only one triangle is ever written, and only the rows that a padded matrix uses.
    float *triangle = device(16, 0), *padded = device(24, 0);
    cublasSsyrk(h, CUBLAS_FILL_MODE_UPPER, N, 4, 4, &one, a, 4, &zero, triangle, 4);
    cublasSsymm(h, CUBLAS_SIDE_LEFT, wrong ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER, 4, 4, &one, triangle, 4, a, 4, &zero, padded, 6); // uninitialized-read: in element 1
    cublasSgeam(h, N, N, 4, 4, &one, padded, 6, &zero, nullptr, 4, c, 4);
}

static void streams() {
    cudaStream_t first, second;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    float *x = device(64), *y = device(64);
    cufftHandle plan;
    cufftPlan1d(&plan, 32, CUFFT_C2C, 1);
    cufftSetStream(plan, first);
    cufftExecC2C(plan, (cufftComplex *)x, (cufftComplex *)x, CUFFT_FORWARD);
    cublasSetStream(h, wrong ? second : first);
    cublasSaxpy(h, 64, &one, x, 1, y, 1); // stream-race: cufftExecC2C
    cudaDeviceSynchronize();

    // Two streams may share a buffer whose elements they take in turns.
    cublasSscal(h, 32, &one, y, 2);
    cublasSetStream(h, wrong ? first : second);
    cublasSscal(h, 32, &one, y + 1, 2);
    cudaDeviceSynchronize();

    cudaGraph_t graph;
    cudaGraphExec_t instance;
    float value = 3, two = 2;
    cudaMemcpy(y, &value, sizeof value, cudaMemcpyHostToDevice);
    cublasSetStream(h, first);
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    cublasSscal(h, 1, &two, y, 1);
    cudaStreamEndCapture(first, &graph);
    cudaGraphInstantiate(&instance, graph, 0);
    cudaGraphLaunch(instance, first), cudaGraphLaunch(instance, first);
    cublasSasum(h, 1, y, 1, &value);
    printf("a graph that ran twice gives %g\n", value);
    cudaGraphExecDestroy(instance), cudaGraphDestroy(graph), cufftDestroy(plan);
    cublasSetStream(h, nullptr);
    cudaStreamDestroy(first), cudaStreamDestroy(second);
}

static void transforms() {
    cufftHandle plan, own;
    cufftPlan2d(&plan, 4, 8, CUFFT_R2C);
    float *image = device(wrong ? 32 : 40), host[32] = {};
    cufftExecR2C(plan, image, (cufftComplex *)image); // out-of-bounds: each row of 8 real values must be padded to 10
    float *packed = device(40, wrong ? 32 : 38);
    cufftExecR2C(plan, packed, (cufftComplex *)packed); // uninitialized-read: must be padded to 10
    cufftExecR2C(plan, packed, device<cufftComplex>(wrong ? 16 : 20)); // out-of-bounds: 'odata' needs 160 bytes, and has 128
    cufftExecR2C(plan, wrong ? host : packed, device<cufftComplex>(20)); // invalid-pointer: reads through 'idata'
    cufftDestroy(plan);

    size_t size;
    cufftCreate(&own);
    cufftSetAutoAllocation(own, 0);
    long long length = 16;
    cufftXtMakePlanMany(own, 1, &length, nullptr, 1, 1, CUDA_C_32F, nullptr, 1, 1, CUDA_C_32F, 1, &size, CUDA_C_32F);
    cufftSetWorkArea(own, device<char>(size - wrong));
    cufftXtExec(own, packed, packed, CUFFT_INVERSE); // out-of-bounds: 'workArea' needs
    cufftDestroy(own);
}

static void managed() {
    float *shared, sum;
    cudaMallocManaged((void **)&shared, 4 * sizeof(float));
    for (int i = 0; i < 4; i++) shared[i] = i;
    cublasSaxpy(h, 2, &one, shared, 1, shared + 2, 1);
    if (!wrong) cudaDeviceSynchronize();
    sum = shared[3]; // stream-race: cublasSaxpy
    cublasSgemv(h, N, 2, 2, &one, shared, 2, shared + 1, 0, &zero, device(2), 1);
    cublasSasum(h, 2, (float *)buffers.back(), 1, shared);
    printf("managed memory gives %g and %g\n", sum, shared[0]);
    cudaFree(shared);
}

static void lacking() {
    float *x = device(8), parameters[5] = {};
    if (wrong) printf("a routine that is lacking gives %d\n", cublasSrotm(h, 4, x, 1, x + 4, 1, parameters)); // unsupported: --device gpu
}
// clang-format on

int main(int argc, char **argv) {
    wrong = argc > 1 && !strcmp(argv[1], "wrong");
    cublasCreate(&h);
    sizes(), pointers(), scalars_and_aliases(), never_written(), streams(), transforms(), managed(), lacking();
    cublasDestroy(h);
    for (void *buffer : buffers) cudaFree(buffer);
}
