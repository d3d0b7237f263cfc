// Mistakes in calls of cuSPARSE. Run with "wrong" it makes them all, and with "right" their mended twins. The comment
// on a call gives the kind of its finding, and words that the report must have.
#define DISABLE_CUSPARSE_DEPRECATED
#include <cstdio>
#include <cstring>
#include <cusparse.h>
#include <vector>

using Ints = std::vector<int>;
using Floats = std::vector<float>;
static bool wrong;
static std::vector<void *> buffers;
static cusparseHandle_t h;
static const auto AS_IS = CUSPARSE_OPERATION_NON_TRANSPOSE;
static const auto I32 = CUSPARSE_INDEX_32I;
static const auto ZERO = CUSPARSE_INDEX_BASE_ZERO, ONE = CUSPARSE_INDEX_BASE_ONE;
static const auto F = CUDA_R_32F;
static const float one = 1, zero = 0;
static const Ints OFFSETS{0, 1, 3, 5}, COLUMNS{0, 0, 1, 1, 2}; // a lower triangle
static const Floats VALUES{1, 2, 1, 3, 1};

static void *fresh(size_t bytes) {
    cudaMalloc(&buffers.emplace_back(), bytes);
    return buffers.back();
}

template <class T> static T *upload(const std::vector<T> &items, size_t spare = 0) {
    T *data = (T *)fresh((items.size() + spare) * sizeof(T));
    cudaMemcpy(data, items.data(), items.size() * sizeof(T), cudaMemcpyHostToDevice);
    return data;
}

static cusparseSpMatDescr_t csr(Ints offsets = OFFSETS, Ints columns = COLUMNS, cusparseIndexBase_t base = ZERO, int width = 3) {
    cusparseSpMatDescr_t matrix;
    cusparseCreateCsr(&matrix, 3, width, 5, upload(offsets), upload(columns), upload(VALUES), I32, I32, base, F);
    return matrix;
}

static cusparseDnVecDescr_t vector(void *values, int size = 3, cudaDataType type = F) {
    cusparseDnVecDescr_t made;
    cusparseCreateDnVec(&made, size, values, type);
    return made;
}

static void print(const char *what, cusparseDnVecDescr_t vector) {
    float values[3];
    void *data;
    cusparseDnVecGetValues(vector, &data);
    cudaMemcpy(values, data, sizeof values, cudaMemcpyDeviceToHost);
    printf("%s %g %g %g\n", what, values[0], values[1], values[2]);
}

#define SPMV(a, x, y, work) cusparseSpMV(h, AS_IS, &one, a, x, &zero, y, F, CUSPARSE_SPMV_ALG_DEFAULT, work)

static void products() {
    auto a = csr();
    auto x = vector(upload(Floats{1, 10, 100})), y = vector(fresh(12));
    size_t size;
    cusparseSpMV_bufferSize(h, AS_IS, &one, a, x, &zero, y, F, CUSPARSE_SPMV_ALG_DEFAULT, &size);
    void *work = fresh(size), *ample = fresh(4096);
    SPMV(csr({0, wrong ? 4 : 1, 3, 5}), x, y, work); // invalid-argument: offset 2 is 3, after 4
    SPMV(csr({1, 2, 4, 6}, {1, 1, 2, 2, 3}, wrong ? ZERO : ONE), x, y, work); // invalid-argument: with CUSPARSE_INDEX_BASE_ONE
    SPMV(csr(OFFSETS, COLUMNS, wrong ? ONE : ZERO), x, y, work); // invalid-argument: described by cusparseCreateCsr
    SPMV(csr(OFFSETS, wrong ? Ints{1, 1, 2, 2, 3} : COLUMNS), x, y, work); // invalid-argument: would fit if counted from 1
    SPMV(csr(OFFSETS, {0, 0, 1, wrong ? -7 : 1, 2}), x, y, work); // invalid-argument: entry 3 has column -7, outside 0 to 2
    SPMV(csr({0, 1, 3, wrong ? 6 : 5}), x, y, work); // invalid-argument: end after 6 entries, though nnz is 5
    SPMV(csr(wrong ? Ints{0, 1, 3} : OFFSETS), x, y, work); // out-of-bounds: one element more than there are rows
    SPMV(a, vector(upload(Floats(wrong ? 2 : 3))), y, work); // out-of-bounds: described by cusparseCreateDnVec
    SPMV(a, x, y, wrong ? fresh(size / 2) : work); // out-of-bounds: 'externalBuffer' needs
    SPMV(a, x, y, wrong ? nullptr : work); // invalid-argument: 'externalBuffer' is null
    SPMV(a, vector(upload(Floats(4)), wrong ? 4 : 3), y, work); // invalid-argument: 'vecX' has 4 elements
    SPMV(a, vector(upload(Floats(6)), 3, wrong ? CUDA_R_64F : F), y, work); // invalid-argument: CUDA_R_32F, CUDA_R_64F
    SPMV(a, x, wrong ? x : y, work); // invalid-argument: over its input
    Floats host(3);
    SPMV(a, wrong ? vector(host.data()) : x, y, work); // invalid-pointer: 'vecX'
    auto holed = vector(upload(Floats{1, 10, 100}, 1), 4);
    SPMV(csr(OFFSETS, {0, 0, 1, 1, wrong ? 3 : 2}, ZERO, 4), holed, y, work); // uninitialized-read: in element 3
    cusparseSpMatDescr_t other;
    cusparseCreateCoo(&other, 3, 3, 5, upload(Ints{0, 1, 1, wrong ? 0 : 2, 2}), upload(COLUMNS), upload(VALUES), I32, ZERO, F);
    SPMV(other, x, y, ample); // invalid-argument: not sorted by row
    cusparseCreateBsr(&other, 1, 1, 1, 3, 3, upload(Ints{0, 1}), upload(Ints{wrong}), upload(Floats(9)), I32, I32, ZERO, F, CUSPARSE_ORDER_ROW);
    SPMV(other, x, y, ample); // invalid-argument: block column 1
    cusparseSpVecDescr_t few;
    cusparseCreateSpVec(&few, 3, 2, upload(Ints{0, wrong ? 3 : 2}), fresh(8), I32, ZERO, F);
    cusparseGather(h, x, few); // invalid-argument: has index 3
    cusparseScatter(h, few, y);
    cusparseCreateSpVec(&few, 3, 1, upload(Ints{wrong ? 3 : 2}), upload(VALUES), I32, ZERO, F);
    cusparseAxpby(h, &one, few, &one, y); // invalid-argument: has index 3
    cusparseCreateCoo(&other, 3, 3, 2, upload(Ints{0, 1}), upload(Ints{0, wrong ? -1 : 1}), upload(VALUES), I32, ZERO, F);
    SPMV(other, x, y, ample); // invalid-argument: entry 1 has column -1
    cusparseCreateCsr(&other, 3, 3, 0, nullptr, nullptr, nullptr, I32, I32, ZERO, F);
    if (wrong) cusparseDestroySpMat(other);
    SPMV(other, x, y, nullptr); // invalid-argument: already destroyed

    cusparseCreateSpVec(&few, 3, 1, upload(Ints{1}), upload(Floats{2}), I32, ZERO, F);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStreamCreate(&stream), cusparseSetStream(h, stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    SPMV(a, x, y, work);
    static float dot;
    cusparseSpVV(h, AS_IS, few, y, &dot, F, nullptr);
    cusparseDestroySpMat(a);
    cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&runnable, graph), cudaGraphLaunch(runnable, stream);
    print("the product is", y);
    printf("the graph's sum is %g\n", dot);
    cusparseSetStream(h, 0), cudaGraphExecDestroy(runnable), cudaGraphDestroy(graph), cudaStreamDestroy(stream);
}

static void solves() {
    auto a = csr(), hollow = csr(OFFSETS, {0, 0, 1, 1, wrong ? 0 : 2});
    auto x = vector(upload(Floats{1, 12, 130})), y = vector(fresh(12));
    cusparseSpSVDescr_t plan, second;
    cusparseSpSV_createDescr(&plan), cusparseSpSV_createDescr(&second);
    size_t size;
#define SOLVE(a, plan) h, AS_IS, &one, a, x, y, F, CUSPARSE_SPSV_ALG_DEFAULT, plan
    cusparseSpSV_bufferSize(SOLVE(a, plan), &size);
    void *work = fresh(size), *brief;
    if (!wrong) cusparseSpSV_analysis(SOLVE(a, plan), work);
    cusparseSpSV_solve(SOLVE(a, plan)); // invalid-argument: has had no analysis
    cusparseSpSV_analysis(SOLVE(a, plan), work);
    cusparseSpSV_analysis(SOLVE(hollow, second), wrong ? work : fresh(size)); // invalid-argument: row 2 has no entry on the diagonal
    cusparseSpSV_solve(SOLVE(a, plan)); // invalid-argument: needs a buffer of its own
    cudaMalloc(&brief, size);
    cusparseSpSV_analysis(SOLVE(a, plan), brief);
    if (wrong) cudaFree(brief);
    cusparseSpSV_solve(SOLVE(a, plan)); // use-after-free: the analysis's externalBuffer
    print("the solution is", y);
    if (!wrong) cudaFree(brief);

    float *band = upload(Floats(4)), *middle = upload(Floats(4, 2)), *sides = upload(Floats(wrong ? 7 : 8));
    cusparseSgtsv2(h, 4, 2, band, middle, band, sides, 4, fresh(4096)); // out-of-bounds: 'B' needs 32 bytes
}

static void others() {
    auto a = csr();
    cusparseSpMatDescr_t c;
    cusparseSpGEMMDescr_t plan;
    cusparseCreateCsr(&c, 3, 3, 0, nullptr, nullptr, nullptr, I32, I32, ZERO, F), cusparseSpGEMM_createDescr(&plan);
    size_t size = 1 << 16, little = wrong ? 8 : size;
#define SQUARE h, AS_IS, AS_IS, &one, a, a, &zero, c, F, CUSPARSE_SPGEMM_DEFAULT, plan
    cusparseSpGEMM_workEstimation(SQUARE, &size, fresh(size));
    cusparseSpGEMM_compute(SQUARE, &little, fresh(little)); // invalid-argument: is said to have 8 bytes
    cusparseSpGEMM_compute(SQUARE, &size, fresh(size));
    cusparseCsrSetPointers(c, fresh(16), fresh(24), fresh(wrong ? 20 : 24));
    cusparseSpGEMM_copy(SQUARE); // out-of-bounds: 'matC.values' needs 24 bytes

    cusparseXcoo2csr(h, upload(Ints{0, wrong ? 2 : 1, 1}), 3, 3, (int *)fresh(16), ZERO); // invalid-argument: cusparseXcoosortByRow
    cusparseDnMatDescr_t dense;
    cusparseCreateDnMat(&dense, 3, 3, 3, upload(Floats{1, 1, 1, 1, 1, float(wrong), 0, 0, 0}), F, CUSPARSE_ORDER_ROW);
    cusparseDenseToSparse_convert(h, dense, csr(), {}, fresh(4096)); // invalid-argument: has 6 values that are not 0
    cusparseMatDescr_t kind;
    csrilu02Info_t info;
    cusparseCreateMatDescr(&kind), cusparseCreateCsrilu02Info(&info);
    int *columns = upload(wrong ? Ints{0, 1, 0, 1, 2} : COLUMNS);
    cusparseScsrilu02_analysis(h, 3, 5, kind, upload(VALUES), upload(OFFSETS), columns, info, {}, fresh(4096)); // invalid-argument: has column 0 after column 1
}

int main(int, char **arguments) {
    wrong = !strcmp(arguments[1], "wrong");
    cusparseCreate(&h);
    products(), solves(), others();
    cusparseDestroy(h);
    for (void *buffer : buffers) cudaFree(buffer);
}
