// Mistakes in calls of cuSOLVER. Run with "wrong" it makes them all, and with "right" their mended twins.
// The comment on a call gives the kind of its finding, and words that the report must have.
#include <cstdio>
#include <cstring>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>
#include <vector>

static std::vector<void *> buffers;

template <class T> static T *fresh(size_t count) {
    cudaMalloc(&buffers.emplace_back(), count * sizeof(T));
    return (T *)buffers.back();
}

template <class T> static T *upload(std::vector<T> values) {
    T *data = fresh<T>(values.size());
    cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    return data;
}

static double *matrix() { return upload<double>({4, 1, 1, 3}); }

int main(int, char **arguments) {
    bool wrong = !strcmp(arguments[1], "wrong");
    const auto lower = CUBLAS_FILL_MODE_LOWER;
    const auto vectors = CUSOLVER_EIG_MODE_VECTOR;
    cusolverDnHandle_t h;
    cusolverDnCreate(&h);
    int size, on_host, *info = fresh<int>(1);
    cusolverDnDpotrf_bufferSize(h, lower, 2, nullptr, 2, &size);
    double *work = fresh<double>(size), *bytes = (double *)fresh<char>(size), *b = upload<double>({6, 7}), x[4];
    cusolverDnDpotrf(h, lower, 2, matrix(), 2, wrong ? bytes : work, size, info); // out-of-bounds: 'work' needs
    cusolverDnDpotrf(h, lower, 2, matrix(), 2, work, wrong ? 0 : size, info); // invalid-argument: Dpotrf_bufferSize
    cusolverDnDpotrf(h, lower, 2, matrix(), 2, work, size, wrong ? &on_host : info); // invalid-pointer: 'on_host'
    cusolverDnDpotrf(h, lower, 2, wrong ? fresh<double>(4) : matrix(), 2, work, size, info); // uninitialized-read: 'A'
    double **members = upload<double *>({matrix(), matrix()});
    cusolverDnDpotrfBatched(h, lower, 2, members, 2, wrong ? info : fresh<int>(2), 2); // out-of-bounds: one int for each
    double *a = matrix();
    int *pivots = fresh<int>(2), *from_zero = upload<int>({0, 1});
    cusolverDnDgetrf(h, 2, 2, a, 2, work, pivots, info);
    cusolverDnDgetrs(h, CUBLAS_OP_N, 2, 1, a, 2, wrong ? from_zero : pivots, b, 2, info); // invalid-argument: count from 1
    cusolverDnDsyevd(h, vectors, lower, 2, matrix(), 2, fresh<double>(2 - wrong), work, size, info); // out-of-bounds: 'W'
    double *w = fresh<double>(4);
    cusolverDnXgeev(h, nullptr, CUSOLVER_EIG_MODE_NOVECTOR, vectors, 2, CUDA_R_64F, upload<double>({0, 2, -2, 0}), 2, CUDA_C_64F,
                    w, CUDA_R_64F, nullptr, 1, CUDA_R_64F, fresh<double>(4), 2, CUDA_R_64F, work, size, nullptr, 0, info);
    cudaMemcpy(x, b, 16, cudaMemcpyDeviceToHost), cudaMemcpy(x + 2, w, 16, cudaMemcpyDeviceToHost);
    printf("%g %g, %g%+gi\n", x[0], x[1], x[2], x[3]);
    cusolverDnDestroy(h);
    for (void *buffer : buffers) cudaFree(buffer);
}
