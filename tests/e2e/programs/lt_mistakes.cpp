// Mistakes in calls of cuBLASLt, cuRAND, NVML and cuBLAS. Run with "wrong" it makes them all, and with "right" their
// mended twins. The comment on a call gives the kind of its finding, and words that the report must have.
#include <cstdio>
#include <cstring>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <curand.h>
#include <dlfcn.h>
#include <vector>

enum { M = 32, N = 8, K = 16 };
static bool wrong;
static std::vector<void *> buffers;

static float *fresh(size_t count) {
    void *data;
    cudaMalloc(&data, count * sizeof(float));
    buffers.push_back(data);
    return (float *)data;
}

static float *ones(size_t count) {
    float *data = fresh(count);
    cudaMemcpy(data, std::vector<float>(count, 1).data(), count * sizeof(float), cudaMemcpyHostToDevice);
    return data;
}

static float first(const float *data) {
    float value;
    cudaMemcpy(&value, data, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

#define SET(name, Type, value) ({ Type given = value; cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_##name, &given, sizeof given); })
#define PRODUCT(a, c, d, work) cublasLtMatmul(lt, op, &one, a, la, b, lb, &one, c, lc, d, lc, nullptr, work, work ? 1024 : 0, 0)

static void products(cublasHandle_t blas) {
    cublasLtHandle_t lt = (cublasLtHandle_t)blas;
    cublasLtMatmulDesc_t op;
    cublasLtMatrixLayout_t la, lb, lc;
    cublasLtMatmulDescCreate(&op, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatrixLayoutCreate(&la, CUDA_R_32F, M, K, M), cublasLtMatrixLayoutCreate(&lb, CUDA_R_32F, K, N, K);
    cublasLtMatrixLayoutCreate(&lc, CUDA_R_32F, M, N, M);
    float *a = ones(M * K), *b = ones(K * N), *c = ones(M * N), *d = fresh(M * N), *none = nullptr, one = 1;
    float *little = fresh(wrong ? 64 : 256);
    PRODUCT(a, c, d, little); // out-of-bounds: 'workspace' needs 1024 bytes
    PRODUCT(a, wrong ? fresh(M * N) : c, d, none); // uninitialized-read: because beta is not 0
    SET(TRANSA, int, wrong ? CUBLAS_OP_T : CUBLAS_OP_N);
    PRODUCT(a, c, d, none); // invalid-argument: op(A) is 16 by 32
    SET(TRANSA, int, CUBLAS_OP_N), SET(EPILOGUE, int, CUBLASLT_EPILOGUE_BGRADB), SET(BIAS_POINTER, float *, fresh(wrong ? N - 1 : N));
    PRODUCT(a, c, d, none); // out-of-bounds: one entry for each column of D
    SET(EPILOGUE, int, CUBLASLT_EPILOGUE_GELU_AUX), SET(BIAS_POINTER, float *, none), SET(EPILOGUE_AUX_LD, int64_t, M);
    SET(EPILOGUE_AUX_POINTER, float *, fresh(wrong ? M : M * N));
    PRODUCT(a, c, d, none); // out-of-bounds: the rows and columns of D
    SET(EPILOGUE, int, CUBLASLT_EPILOGUE_DEFAULT), SET(POINTER_MODE, int, wrong ? CUBLASLT_POINTER_MODE_DEVICE : CUBLASLT_POINTER_MODE_HOST);
    PRODUCT(a, c, d, none); // invalid-pointer: CUBLASLT_POINTER_MODE_DEVICE
    if (!wrong) printf("the product is %g\n", first(d));

    SET(POINTER_MODE, int, CUBLASLT_POINTER_MODE_DEVICE_VECTOR);
    float *threes = fresh(M);
    cudaMemcpy(threes, std::vector<float>(M, 3).data(), M * sizeof(float), cudaMemcpyHostToDevice);
    cublasLtMatmul(lt, op, threes, a, la, b, lb, wrong ? ones(N + 1) : threes, c, lc, d, lc, nullptr, nullptr, 0, 0); // out-of-bounds: each row of D
    if (!wrong) printf("with vectors it is %g\n", first(d));
    cublasLtMatmulDescDestroy(op);
    if (wrong) PRODUCT(a, c, d, none); // invalid-argument: already destroyed
    cublasLtMatrixLayoutDestroy(la), cublasLtMatrixLayoutDestroy(lb), cublasLtMatrixLayoutDestroy(lc);

    float *sums = ones(32);
    int integer = 1;
    cublasSgemmStridedBatched(blas, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &one, a, 4, 16, b, 4, 16, &one, sums, 4, wrong ? 0 : 16, 2); // invalid-argument: to one place
    cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, 4, 4, 7, &integer, a, CUDA_R_8I, 8 - wrong, b, CUDA_R_8I, 8, &integer, sums, CUDA_R_32I, 4, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT); // invalid-argument: multiples of 4
    cublasSetWorkspace(blas, a + wrong, 256); // invalid-argument: not aligned to 256
    float zero = 0;
    cudaMemset(sums, 0xff, 4), cublasSscal(blas, 1, &zero, sums, 1);
    if (!wrong) printf("zero times NaN is %s\n", first(sums) == 0 ? "0" : "NaN");
}

static void random_numbers() {
    curandGenerator_t device, host;
    cudaStream_t stream;
    float *numbers = fresh(8), here[8];
    curandCreateGenerator(&device, CURAND_RNG_PSEUDO_DEFAULT), curandCreateGeneratorHost(&host, CURAND_RNG_PSEUDO_DEFAULT);
    curandGenerateUniform(device, numbers, wrong ? 8 * sizeof(float) : 8); // out-of-bounds: not of bytes
    curandGenerateUniform(host, wrong ? numbers : here, 8); // invalid-argument: curandCreateGenerator
    if (!wrong) printf("both generators agree: %d\n", first(numbers) == here[0]);
    curandGenerateUniform(device, wrong ? here : numbers, 8); // invalid-pointer: 'here'
    curandGenerateNormal(device, numbers, 8 - wrong, 0, 1); // invalid-argument: 7 is odd
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaDeviceSynchronize(), cudaMemsetAsync(numbers, 0, 32, stream);
    curandSetStream(device, wrong ? 0 : stream);
    curandGenerateUniform(device, numbers, 8); // stream-race: cudaMemsetAsync
    cudaStreamDestroy(stream), curandDestroyGenerator(device), curandDestroyGenerator(host);
}

#define NVML(name, ...) ((int (*)(...))dlsym(library, "nvml" #name))(__VA_ARGS__)

static void management() {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW), *device, *again;
    unsigned count;
    char name[96], bus[32];
    size_t memory[3], free, total;
    if (wrong) NVML(DeviceGetCount_v2, &count); // api-error: call nvmlInit first
    NVML(Init_v2), NVML(DeviceGetCount_v2, &count), NVML(DeviceGetHandleByIndex_v2, 0, &device);
    NVML(DeviceGetName, device, name, wrong ? 4 : sizeof name); // invalid-argument: the length is 4
    cudaDeviceGetPCIBusId(bus, sizeof bus, 0), NVML(DeviceGetHandleByPciBusId_v2, bus, &again);
    NVML(DeviceGetMemoryInfo, again, memory), cudaMemGetInfo(&free, &total);
    if (!wrong) printf("%u %s, with CUDA's memory: %d\n", count, name, memory[0] == total && memory[1] == free);
    NVML(Shutdown);
}

int main(int, char **arguments) {
    wrong = !strcmp(arguments[1], "wrong");
    cublasHandle_t blas;
    cublasCreate(&blas);
    products(blas), random_numbers(), management();
    cublasDestroy(blas);
    for (void *buffer : buffers) cudaFree(buffer);
}
