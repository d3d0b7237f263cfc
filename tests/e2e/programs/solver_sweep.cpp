// Sweeps cuSOLVER's dense routines ("results"), or gives them wrong arguments ("statuses"). solver_sweep.txt is what
// NVIDIA's library of CUDA 13.0 answered on an H100, in the form of lt_sweep.txt. Sums are of magnitudes, since the sign
// of an eigenvector or a singular vector is free.
#include <cmath>
#include <cstdio>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>
#include <string>
#include <vector>

enum { M = 7, N = 5, LD = 9, ROOM = 1 << 12, WORKSPACE = 1 << 24 };
static cusolverDnHandle_t h;
static cusolverDnParams_t params;
static syevjInfo_t syevj;
static gesvdjInfo_t gesvdj;
static char *memory, *work;
static int *info;
static std::vector<char> host_work(1 << 22);

static double noise(unsigned i) {
    i = (i ^ i >> 15) * 0x2c1b3c6dU + 1;
    i = (i ^ i >> 12) * 0x297a2d39U;
    return (i >> 8) / double(1 << 23) - 1;
}

// Three matrices of N columns, whose diagonals are real, positive and far apart.
template <class R> static void *filled(int slot, int parts) {
    std::vector<R> values(ROOM / sizeof(R));
    for (size_t i = 0; i < values.size(); i++) {
        size_t at = i / parts % (LD * N), row = at % LD;
        values[i] = row != at / LD ? noise(i + slot * 999) / 2 : i % parts ? 0 : 3 + (slot ? 0.1 : 2) * row;
    }
    cudaMemcpy(memory + slot * ROOM, values.data(), ROOM, cudaMemcpyHostToDevice);
    return memory + slot * ROOM;
}

template <class R> static void show(const std::string &name, const void *data, int parts, int rows, int columns = 1, char triangle = 0) {
    std::vector<R> values(ROOM / sizeof(R));
    cudaMemcpy(values.data(), data, (columns > 1 ? LD * columns : rows) * parts * sizeof(R), cudaMemcpyDeviceToHost);
    double sum = 0, squares = 0;
    for (int j = 0; j < columns; j++)
        for (int i = triangle == 'L' ? j : 0; i < (triangle == 'U' ? j + 1 : rows); i++) {
            const R *at = &values[(j * LD + i) * parts];
            double size = hypot(at[0], parts > 1 ? at[1] : 0);
            sum += size * noise(j * LD + i), squares += size * size;
        }
    printf("= %s %.15g %.6g %g\n", name.c_str(), sum, sqrt(squares), sizeof(R) == 4 ? 1e-4 : 1e-9);
}

static void note(const std::string &name, int status) {
    int value;
    cudaMemcpy(&value, info, sizeof value, cudaMemcpyDeviceToHost);
    printf("! %d %s, info %d\n", status, name.c_str(), status ? 0 : value);
}

#define JOIN(a, b, c) a##b##c
#define DN(L, name) JOIN(cusolverDn, L, name)
#define FRESH A = (T *)filled<R>(0, parts), B = (T *)filled<R>(1, parts)
#define CALL(L, routine, ...) name = #L #routine + more, note(name, DN(L, routine)(h, __VA_ARGS__))
#define SIZE(L, routine, ...) DN(L, routine##_bufferSize)(h, __VA_ARGS__)
// The arguments in brackets stand before the workspace in both calls.
#define EXPAND(...) __VA_ARGS__
#define WITH_WORK(L, routine, first, ...) SIZE(L, routine, EXPAND first, &lwork, ##__VA_ARGS__), CALL(L, routine, EXPAND first, (T *)work, lwork, info, ##__VA_ARGS__)
#define WIDE(routine, first, ...) SIZE(X, routine, EXPAND first, &on_device, &on_host), CALL(X, routine, EXPAND first, work, on_device, host_work.data(), on_host, info, ##__VA_ARGS__)
#define SHOW(data, ...) show<R>(name + "-" #data, data, parts, __VA_ARGS__)
#define REALS(count) show<R>(name + "-W", W, 1, count)

#define SWEEP(L, T_, R_, type, real, ORM, ORG, SY, adjoint) \
    static void sweep_##L() { \
        using T = T_; \
        using R = R_; \
        const int parts = sizeof(T) / sizeof(R); \
        T *A, *B, *U = (T *)(memory + 2 * ROOM), *V = (T *)(memory + 3 * ROOM), *tau = (T *)(memory + 4 * ROOM); \
        R *W = (R *)(memory + 5 * ROOM), low = 4, high = 10; \
        int *pivots = (int *)(memory + 6 * ROOM), lwork, found; \
        int64_t *wide_pivots = (int64_t *)pivots, wide_found; \
        T **table = (T **)(memory + 7 * ROOM); \
        size_t on_device, on_host; \
        double residuals[2]; \
        std::string name, more; \
        const auto vectors = CUSOLVER_EIG_MODE_VECTOR; \
        for (auto uplo : {CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER}) { \
            char half = "LU"[uplo]; \
            more = std::string("-" #L) + half; \
            FRESH, WITH_WORK(L, potrf, (uplo, N, A, LD)), SHOW(A, N, N, half); \
            CALL(L, potrs, uplo, N, 2, A, LD, B, LD, info), SHOW(B, N, 2); \
            WITH_WORK(L, potri, (uplo, N, A, LD)), SHOW(A, N, N, half); \
            FRESH, WIDE(potrf, (params, uplo, N, type, A, LD, type)); \
            CALL(X, potrs, params, uplo, N, 2, type, A, LD, type, B, LD, info), SHOW(B, N, 2); \
            WIDE(trtri, (uplo, CUBLAS_DIAG_NON_UNIT, N, type, A, LD)), SHOW(A, N, N, half); \
            FRESH; \
            T *members[] = {A + LD * N, A, B, B + LD}; \
            cudaMemcpy(table, members, sizeof members, cudaMemcpyHostToDevice); \
            CALL(L, potrfBatched, uplo, N, table, LD, info, 2); \
            CALL(L, potrsBatched, uplo, N, 1, table, LD, table + 2, LD, info, 2), SHOW(B, N, 2); \
            FRESH, WITH_WORK(L, SY##evd, (vectors, uplo, N, A, LD, W)), SHOW(A, N, N), REALS(N); \
            FRESH, WITH_WORK(L, SY##evjBatched, (vectors, uplo, N, A, LD, W), syevj, 2), SHOW(A, N, 2 * N), REALS(2 * N); \
            FRESH, WITH_WORK(L, SY##gvd, (CUSOLVER_EIG_TYPE_1, vectors, uplo, N, A, LD, B, LD, W)), SHOW(A, N, N), REALS(N); \
            FRESH, WITH_WORK(L, SY##evdx, (vectors, CUSOLVER_EIG_RANGE_V, uplo, N, A, LD, low, high, 0, 0, &found, W)), SHOW(A, N, found), REALS(found); \
            FRESH, WIDE(syevdx, (params, vectors, CUSOLVER_EIG_RANGE_I, uplo, N, type, A, LD, &low, &high, 2, 3, &wide_found, real, W, type)); \
            SHOW(A, N, wide_found), REALS(wide_found); \
            FRESH, WIDE(syevd, (params, CUSOLVER_EIG_MODE_NOVECTOR, uplo, N, type, A, LD, real, W, type)), REALS(N); \
        } \
        for (int *chosen : {pivots, (int *)nullptr}) { \
            more = chosen ? "-" #L : "-" #L "-in-order"; \
            FRESH, SIZE(L, getrf, N, N, A + 1, LD, &lwork), CALL(L, getrf, N, N, A + !!chosen, LD, (T *)work, chosen, info), SHOW(A, M, N); \
            CALL(L, getrs, adjoint, N, 2, A + !!chosen, LD, chosen, B, LD, info), SHOW(B, N, 2); \
        } \
        more = "-" #L; \
        FRESH, SIZE(X, getrf, params, N, N, type, A + 1, LD, type, &on_device, &on_host); \
        CALL(X, getrf, params, N, N, type, A + 1, LD, wide_pivots, type, work, on_device, host_work.data(), on_host, info); \
        CALL(X, getrs, params, CUBLAS_OP_N, N, 2, type, A + 1, LD, wide_pivots, type, B, LD, info), SHOW(B, N, 2); \
        FRESH, SIZE(L, geqrf, M, N, A, LD, &lwork), CALL(L, geqrf, M, N, A, LD, tau, (T *)work, lwork, info), SHOW(A, M, N), SHOW(tau, N); \
        WITH_WORK(L, ORM##qr, (CUBLAS_SIDE_LEFT, adjoint, M, 2, N, A, LD, tau, B, LD)), SHOW(B, M, 2); \
        WITH_WORK(L, ORG##qr, (M, N, N, A, LD, tau)), SHOW(A, M, N); \
        FRESH, WIDE(geqrf, (params, M, N, type, A, LD, type, tau, type)), SHOW(A, M, N); \
        FRESH, SIZE(L, gesvd, M, N, &lwork), CALL(L, gesvd, 'S', 'A', M, N, A, LD, W, U, LD, V, LD, (T *)work, lwork, nullptr, info); \
        SHOW(U, M, N), SHOW(V, N, N), REALS(N); \
        FRESH, WITH_WORK(L, gesvdj, (vectors, 1, 3, N, A, LD, W, U, LD, V, LD), gesvdj), SHOW(U, 3, 3), SHOW(V, N, 3), REALS(3); \
        FRESH, WITH_WORK(L, gesvdjBatched, (vectors, N, N, A, LD, W, U, LD, V, LD), gesvdj, 2), SHOW(V, N, 2 * N), REALS(2 * N); \
        FRESH, WIDE(gesvdp, (params, vectors, 1, M, N, type, A, LD, real, W, type, U, LD, type, V, LD, type), residuals), SHOW(V, N, N), REALS(N); \
        FRESH, SIZE(L, gesvdaStridedBatched, vectors, N, M, N, A, LD, LD * N, W, N, U, LD, LD * N, V, LD, LD * N, &lwork, 2); \
        CALL(L, gesvdaStridedBatched, vectors, N, M, N, A, LD, LD * N, W, N, U, LD, LD * N, V, LD, LD * N, (T *)work, lwork, info, residuals, 2); \
        SHOW(U, M, 2 * N), REALS(2 * N); \
        FRESH, WITH_WORK(L, potrf, (CUBLAS_FILL_MODE_LOWER, 1, (T *)(cudaMemset(A, 0, sizeof(T)), A), LD)); \
    }

SWEEP(S, float, float, CUDA_R_32F, CUDA_R_32F, orm, org, sy, CUBLAS_OP_T)
SWEEP(D, double, double, CUDA_R_64F, CUDA_R_64F, orm, org, sy, CUBLAS_OP_T)
SWEEP(C, cuComplex, float, CUDA_C_32F, CUDA_R_32F, unm, ung, he, CUBLAS_OP_C)
SWEEP(Z, cuDoubleComplex, double, CUDA_C_64F, CUDA_R_64F, unm, ung, he, CUBLAS_OP_C)

#define STATUS(...) printf("! %d %s\n", int(__VA_ARGS__), #__VA_ARGS__)

static void wrong_arguments() {
    float *A = (float *)filled<float>(0, 1), *W = A + 256, *U = A + 512, *space = (float *)work;
    const auto lower = CUBLAS_FILL_MODE_LOWER;
    size_t size;
    STATUS(cusolverDnSpotrf(h, lower, -1, A, LD, space, 4096, info));
    STATUS(cusolverDnSpotrf(h, lower, N, A, N - 1, space, 4096, info));
    STATUS(cusolverDnSpotrf(h, cublasFillMode_t('L'), N, A, LD, space, 4096, info));
    STATUS(cusolverDnSpotrf(h, lower, 0, A, 1, space, 4096, info));
    STATUS(cusolverDnSgetrs(h, CUBLAS_OP_N, N, 1, A, LD, nullptr, U, 2, info));
    STATUS(cusolverDnSgeqrf(h, M, N, A, LD, W, space, 0, info));
    STATUS(cusolverDnSorgqr(h, N, M, N, A, LD, W, space, 1 << 20, info));
    STATUS(cusolverDnSgesvd(h, 'N', 'N', N, M, A, LD, W, U, LD, U, LD, space, 1 << 20, nullptr, info));
    STATUS(cusolverDnSgesvd(h, 'X', 'N', M, N, A, LD, W, U, LD, U, LD, space, 1 << 20, nullptr, info));
    STATUS(cusolverDnSsyevd(h, cusolverEigMode_t('V'), lower, N, A, LD, W, space, 1 << 20, info));
    STATUS(cusolverDnXpotrf_bufferSize(h, params, lower, N, CUDA_R_32F, A, LD, CUDA_R_64F, &size, &size));
    STATUS(cusolverDnXpotrf_bufferSize(h, nullptr, lower, N, CUDA_R_32F, A, LD, CUDA_R_32F, &size, &size));
}

int main(int, char **arguments) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    cudaMalloc((void **)&memory, 8 * ROOM), cudaMalloc((void **)&work, WORKSPACE), cudaMalloc((void **)&info, 8);
    cudaMemset(memory, 0, 8 * ROOM);
    cusolverDnCreate(&h), cusolverDnCreateParams(&params), cusolverDnCreateSyevjInfo(&syevj), cusolverDnCreateGesvdjInfo(&gesvdj);
    if (*arguments[1] == 'r') sweep_S(), sweep_D(), sweep_C(), sweep_Z();
    if (*arguments[1] == 's') wrong_arguments();
    cusolverDnDestroyParams(params), cusolverDnDestroySyevjInfo(syevj), cusolverDnDestroyGesvdjInfo(gesvdj), cusolverDnDestroy(h);
    cudaFree(memory), cudaFree(work), cudaFree(info);
}
