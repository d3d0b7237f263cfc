// Mistakes in what library calls share, reuse or leave unwritten. Run with "wrong" it makes them all, and with "right"
// their mended twins. The comment on a call gives the kind of its finding, and words that the report must have.
#define DISABLE_CUSPARSE_DEPRECATED
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <dlfcn.h>
#include <vector>

using Ints = std::vector<int>;
using Floats = std::vector<float>;
static bool wrong;
static std::vector<void *> buffers;
static cublasHandle_t blas;
static const auto N = CUBLAS_OP_N;
static const auto AS_IS = CUSPARSE_OPERATION_NON_TRANSPOSE;
static const auto I32 = CUSPARSE_INDEX_32I;
static const auto F = CUDA_R_32F;
static const float one = 1, zero = 0;
static float sum;

template <class T = float> static T *fresh(size_t count) {
    cudaMalloc(&buffers.emplace_back(), count * sizeof(T));
    return (T *)buffers.back();
}

template <class T> static T *upload(std::vector<T> items, size_t spare = 0) {
    T *data = fresh<T>(items.size() + spare);
    cudaMemcpy(data, items.data(), items.size() * sizeof(T), cudaMemcpyHostToDevice);
    return data;
}

static float *ones(size_t count, size_t spare = 0) { return upload(Floats(count, 1), spare); }

static void dense() {
    float *a = ones(64), *c = fresh(32), *strided = fresh(8), *swapped = ones(4);
    cublasSgemm(blas, N, N, 4, 4, 4, &one, a, 4, a, 4, &zero, a + 16 - wrong, 4); // invalid-argument: 'C' over its input 'A'
    cublasSaxpy(blas, 8, &one, a, 2, a + (wrong ? 2 : 1), 2); // invalid-argument: 'y' over its input 'x'
    cublasSgemmStridedBatched(blas, N, N, 4, 4, 4, &one, a, 4, 0, a, 4, 0, &zero, c, 4, wrong ? 4 : 16, 2); // invalid-argument: to one place
    float **inputs = upload<float *>({a, a}), **results = upload<float *>({c, wrong ? c : c + 16});
    cublasSgemmBatched(blas, N, N, 4, 4, 4, &one, inputs, 4, inputs, 4, &zero, results, 4, 2); // invalid-argument: to one place
    cublasScopy(blas, 4, ones(4 - wrong, wrong), 1, strided, -2);
    cublasSasum(blas, 4, strided, 2, &sum); // uninitialized-read: in element 0
    cublasSswap(blas, 4, ones(4 - wrong, wrong), 1, swapped, 1);
    cublasSasum(blas, 4, swapped, 1, &sum); // uninitialized-read: in element 3
    int status, size, *info = fresh<int>(1), *pivots = upload(Ints{1, wrong ? 0 : 2});
    inputs = upload<float *>({upload(Floats{4, 1, 1, 3})});
    cublasSgetrsBatched(blas, N, 2, 1, inputs, 2, pivots, results, 2, &status, 1); // invalid-argument: PivotArray[1]

    cusolverDnHandle_t solver;
    gesvdjInfo_t settings;
    cusolverDnCreate(&solver), cusolverDnCreateGesvdjInfo(&settings);
    if (!wrong) cusolverDnSpotrf_bufferSize(solver, CUBLAS_FILL_MODE_LOWER, 2, nullptr, 2, &size);
    a = upload(Floats{4, 1, 1, 3}, 1024);
    cusolverDnSpotrf(solver, CUBLAS_FILL_MODE_LOWER, 2, a, 2, a + 4 - wrong, wrong ? 1024 : size, info); // invalid-argument: 'A' over its output 'work'
#define SVD solver, CUSOLVER_EIG_MODE_NOVECTOR, 32 + wrong, 1, ones(33), 33, c, nullptr, 33, nullptr, 1
    cusolverDnSgesvdjBatched_bufferSize(SVD, &size, settings, 1);
    cusolverDnSgesvdjBatched(SVD, fresh(size), size, info, settings, 1); // invalid-argument: at most 32 by 32
    cusolverDnDestroyGesvdjInfo(settings), cusolverDnDestroy(solver);
}

static void aligned() {
    cublasLtHandle_t lt = (cublasLtHandle_t)blas;
    cublasLtMatmulDesc_t op;
    cublasLtMatrixLayout_t square;
    cublasLtMatmulPreference_t wanted;
    cublasLtMatmulHeuristicResult_t best;
    int count, alignment = 2;
    cublasLtMatmulDescCreate(&op, CUBLAS_COMPUTE_32F, F), cublasLtMatrixLayoutCreate(&square, CUDA_R_16F, 16, 16, 16);
    cublasLtMatmulPreferenceCreate(&wanted);
    if (!wrong) cublasLtMatmulPreferenceSetAttribute(wanted, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &alignment, sizeof alignment);
    cublasLtMatmulAlgoGetHeuristic(lt, op, square, square, square, square, wanted, 1, &best, &count);
    short *a = (short *)ones(256), *d = fresh<short>(256);
    cublasLtMatmul(lt, op, &one, a, square, a + 1, square, &zero, d, square, d, square, &best.algo, nullptr, 0, 0); // misaligned-access: MIN_ALIGNMENT_B_BYTES
}

static cusparseDnVecDescr_t vector(float *values, int size) {
    cusparseDnVecDescr_t made;
    cusparseCreateDnVec(&made, size, values, F);
    return made;
}

static cusparseDnMatDescr_t square(float *values) {
    cusparseDnMatDescr_t made;
    cusparseCreateDnMat(&made, 2, 2, 2, values, F, CUSPARSE_ORDER_COL);
    return made;
}

static void sparse() {
    cusparseHandle_t h;
    cusparseSpVecDescr_t few;
    cusparseSpMatDescr_t a, c;
    cusparseCreate(&h);
    float *spread = fresh(3), *picked = fresh(2), *room = fresh(1024);
    cusparseCreateSpVec(&few, 3, 2, upload(Ints{0, wrong ? 2 : 1}), ones(2), I32, {}, F);
    cusparseScatter(h, few, vector(spread, 3));
    cublasSasum(blas, 2, spread, 1, &sum); // uninitialized-read: in element 1
    cusparseSpVecSetValues(few, picked), cusparseGather(h, vector(ones(2, 1), 3), few);
    cublasSasum(blas, 2, picked, 1, &sum); // uninitialized-read: in element 1
    cusparseCreateSlicedEll(&a, 2, 2, 1 + wrong, 2, 2, upload(Ints{0, 2}), upload(Ints{0, wrong ? 1 : -1}), ones(1, 1), I32, I32, {}, F);
    cusparseSpMV(h, AS_IS, &one, a, vector(ones(2), 2), &zero, vector(fresh(2), 2), F, {}, room); // uninitialized-read: 'matA.values'
    cusparseCreateBlockedEll(&a, 2, 2, 2, 2, upload(Ints{-1}), upload(Floats{0, 0, float(wrong), 0}), I32, {}, F);
    cusparseSpMM(h, AS_IS, AS_IS, &one, a, square(ones(4)), &zero, square(fresh(4)), F, {}, room); // invalid-argument: block 0 is padding
    size_t size;
    cusparseCreateCsr(&a, 2, 2, 2, upload(Ints{0, 1, 2}), upload(Ints{0, 1}), ones(2 - wrong, wrong), I32, I32, {}, F);
    cusparseSparseToDense_bufferSize(h, a, square(fresh(4)), {}, &size);
    cusparseSparseToDense(h, a, square(fresh(4)), {}, fresh<char>(size)); // uninitialized-read: 'matA.values'

    cusparseSpSVDescr_t lower;
    cusparseSpMatSetValues(a, ones(2)), cusparseSpSV_createDescr(&lower);
#define SOLVE h, AS_IS, &one, a, vector(ones(2), 2), vector(fresh(2), 2), F, {}, lower
    cusparseSpSV_bufferSize(SOLVE, &size), cusparseSpSV_analysis(SOLVE, fresh<char>(size));
    int half = wrong ? CUSPARSE_FILL_MODE_UPPER : CUSPARSE_FILL_MODE_LOWER;
    cusparseSpMatSetAttribute(a, CUSPARSE_SPMAT_FILL_MODE, &half, sizeof half);
    cusparseSpSV_solve(SOLVE); // invalid-argument: each triangle needs
    cusparseSpGEMMDescr_t plan;
    cusparseCreateCsr(&c, 2, 2, 0, nullptr, nullptr, nullptr, I32, I32, {}, F), cusparseSpGEMM_createDescr(&plan);
#define SQUARE h, AS_IS, AS_IS, &one, a, a, &zero, c, F, {}, plan, &(size = 4096)
    cusparseSpGEMM_workEstimation(SQUARE, wrong ? nullptr : fresh(1024));
    cusparseSpGEMM_compute(SQUARE, room); // invalid-argument: has not been estimated

    float *below = upload(Floats{0, 1, 1}), *above = upload(Floats{1, 1, 0}), *x = ones(3), *hollow = upload(Floats{0, 2, 2});
    cusparseSgtsv2_bufferSizeExt(h, 3, 1, below, hollow, above, x, 3, &size);
    (wrong ? cusparseSgtsv2_nopivot : cusparseSgtsv2)(h, 3, 1, below, hollow, above, x, 3, room); // arithmetic-fault: cusparseSgtsv2_nopivot
    cudaMemcpy(&sum, x, sizeof sum, cudaMemcpyDeviceToHost);
    printf("with a zero on the diagonal it is %s\n", std::isfinite(sum) ? "solved" : "lost");
    cusparseSgtsvInterleavedBatch_bufferSizeExt(h, 0, 3, below, hollow, above, x, 1, &size);
    for (int round = 0; round < 2; round++, above = wrong ? above : upload(Floats{1, 1, 0}))
        cusparseSgtsvInterleavedBatch(h, 0, 3, below, upload(Floats{4, 4, 4}), above, ones(3), 1, room); // uninitialized-read: may have overwritten it here
    cusparseDestroy(h);
}

static void transforms() {
    cufftHandle plans[2];
    cudaStream_t streams[2];
    cufftComplex *spectra[] = {(cufftComplex *)ones(10), (cufftComplex *)ones(10)};
    float *signals[] = {fresh(8), fresh(8)};
    for (int i : {0, 1}) cufftPlan1d(&plans[i], 8, CUFFT_C2R, 1), cudaStreamCreate(&streams[i]);
    for (int i : {0, 1}) {
        cufftSetStream(plans[wrong ? 0 : i], streams[i]);
        cufftExecC2R(plans[wrong ? 0 : i], spectra[i], signals[i]); // stream-race: a plan for each stream
    }
    cublasSasum(blas, 8, wrong ? (float *)spectra[0] : signals[0], 1, &sum); // uninitialized-read: cufftExecC2R uses its input
    for (int i : {0, 1}) cufftDestroy(plans[i]), cudaStreamDestroy(streams[i]);
}

#define NVML(name, ...) ((int (*)(...))dlsym(library, "nvml" #name))(__VA_ARGS__)

static void management() {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW), *device;
    size_t memory[5] = {wrong ? 0 : 2 << 24 | sizeof memory};
    unsigned busy = 1, period;
    NVML(Init_v2), NVML(DeviceGetHandleByIndex_v2, 0, &device), NVML(DeviceGetEncoderUtilization, device, &busy, &period);
    NVML(DeviceGetMemoryInfo_v2, device, memory); // invalid-argument: nvmlMemory_v2
    printf("%u%% busy\n", busy), NVML(Shutdown);
}

int main(int, char **arguments) {
    wrong = !strcmp(arguments[1], "wrong");
    cublasCreate(&blas);
    dense(), aligned(), sparse(), transforms(), management();
    cublasDestroy(blas);
    for (void *buffer : buffers) cudaFree(buffer);
}
