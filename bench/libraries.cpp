// Checked calls of the libraries, each beside the same work by the host's library alone, and then on tiny inputs.
#include "clocks.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_runtime_api.h>
#include <curand.h>
#include <cusolverDn.h>
#include <dlfcn.h>
#include <vector>

enum { LARGE = 2048, TINY = 4, TINY_CALLS = 20000 };

// An untimed call warms the buffers, and `before` restores what a call overwrites.
template <class Call, class Before> static void measure(const std::string &name, int calls, Call call, Before before) {
    Stopwatch watch;
    before(), call(), before(), cudaDeviceSynchronize();
    watch.start();
    for (int i = 0; i < calls; i++) call();
    cudaDeviceSynchronize();
    watch.stop();
    watch.print(name.c_str(), calls, 0, 0);
}

template <class Call, class Host, class Before> static void compare(std::string name, Call call, Host host, Before before) {
    measure(name + "-host", 1, host, before);
    measure(name, 1, [&] { call(LARGE); }, before);
    measure(name + "-tiny", TINY_CALLS, [&] { call(TINY); }, before);
}

int main() {
    const size_t count = size_t(LARGE) * LARGE;
    std::vector<float> start(count), a(count), b(count), c(count), values(LARGE), space(3 * count);
    std::vector<__nv_bfloat16> narrow(count);
    std::vector<int> integers(8 * LARGE);
    for (size_t i = 0; i < count; i++) b[i] = start[i] = i % (LARGE + 1) ? scramble(i) % 8 / 8.0f : LARGE;
    for (size_t i = 0; i < count; i++) narrow[i] = (scramble(i) % 255 - 127.0f) / 512; // products near 0, where GELU is curved
    float *d_a, *d_b, *d_c, one = 1, zero = 0;
    int *d_integers, n = LARGE, info, room = space.size(), integer_room = integers.size();
    void *d_narrow;
    for (float **buffer : {&d_a, &d_b, &d_c}) cudaMalloc((void **)buffer, count * sizeof(float));
    cudaMalloc((void **)&d_integers, (LARGE + 1) * sizeof(int)), cudaMalloc(&d_narrow, count * 2);
    cudaMemcpy(d_b, b.data(), count * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemcpy(d_narrow, narrow.data(), count * 2, cudaMemcpyHostToDevice);
    auto restore = [&] { a = start, cudaMemcpy(d_a, a.data(), count * sizeof(float), cudaMemcpyHostToDevice); };

    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    curandGenerator_t on_device, on_host;
    if (cublasCreate(&blas) || cusolverDnCreate(&solver) || curandCreateGenerator(&on_device, CURAND_RNG_PSEUDO_DEFAULT) ||
        curandCreateGeneratorHost(&on_host, CURAND_RNG_PSEUDO_DEFAULT))
        return 1;
    cublasSscal(blas, 1, &one, d_b, 1); // it loads OpenBLAS
    auto lapack = [](const char *name) { return (void (*)(...))dlsym(dlopen("libopenblas.so.0", RTLD_LAZY), name); };
    auto sgemm = [&] { lapack("sgemm_")("N", "N", &n, &n, &n, &one, a.data(), &n, b.data(), &n, &zero, c.data(), &n); };

    auto product = [&](int size, cudaDataType type, const void *input, cublasLtEpilogue_t epilogue) {
        cublasLtMatmulDescOpaque_t matmul;
        cublasLtMatrixLayoutOpaque_t layout;
        cublasLtMatmulDescInit(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F);
        cublasLtMatrixLayoutInit(&layout, type, size, size, size);
        cublasLtMatmulDescSetAttribute(&matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
        cublasLtMatmulDescSetAttribute(&matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &input, sizeof input);
        cublasLtMatmul((cublasLtHandle_t)blas, &matmul, &one, input, &layout, input, &layout, &zero, d_c, &layout, d_c, &layout, nullptr, nullptr, 0, 0);
    };
    compare("lt-bias-relu", [&](int size) { product(size, CUDA_R_32F, d_b, CUBLASLT_EPILOGUE_RELU_BIAS); }, sgemm, restore);
    compare("lt-bf16-gelu", [&](int size) { product(size, CUDA_R_16BF, d_narrow, CUBLASLT_EPILOGUE_GELU_BIAS); }, sgemm, restore);
    compare("getrf", [&](int size) { cusolverDnSgetrf(solver, size, size, d_a, LARGE, d_c, d_integers, d_integers + LARGE); },
            [&] { lapack("sgetrf_")(&n, &n, a.data(), &n, integers.data(), &info); }, restore);
    compare("syevd",
            [&](int size) { cusolverDnSsyevd(solver, CUSOLVER_EIG_MODE_NOVECTOR, CUBLAS_FILL_MODE_LOWER, size, d_a, LARGE, d_b, d_c, LARGE, d_integers); },
            [&] { lapack("ssyevd_")("N", "L", &n, a.data(), &n, values.data(), space.data(), &room, integers.data(), &integer_room, &info); },
            restore);
    compare("curand-normal", [&](int size) { curandGenerateNormal(on_device, d_c, size * size, 0, 1); },
            [&] { curandGenerateNormal(on_host, c.data(), count, 0, 1); }, restore);

    cublasDestroy(blas), cusolverDnDestroy(solver), curandDestroyGenerator(on_device), curandDestroyGenerator(on_host);
    for (void *buffer : std::initializer_list<void *>{d_a, d_b, d_c, d_integers, d_narrow}) cudaFree(buffer);
}
