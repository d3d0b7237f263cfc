// cuSPARSE's descriptors and the offsets and indices behind them. Whatever they hold, no routine may reach our memory.
#include "cuda/libs/sparse/sparse.h"
#include "../input.h"
#include "cuda/driver/driver.h"

#include <stdlib.h>

enum { ELEMENTS = 64, BUFFER_BYTES = ELEMENTS * sizeof(int64_t), WORKSPACE_BYTES = 1 << 16, MAX_BATCH = 4 };
enum { LEFT_OFFSETS, LEFT_INDICES, LEFT_VALUES, RIGHT_OFFSETS, RIGHT_INDICES, RIGHT_VALUES, IN, OUT, BUFFER_COUNT };

static cusparseHandle_t handle;
static void *buffers[BUFFER_COUNT], *workspace;
static const float one = 1;

// LeakSanitizer cannot see the records of live allocations, which lie in pages of our own.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) { return 1; }

// Gives whether it succeeded. It stands in for the gate.
#define CALL(function, ...) (call_enter(#function), leave(function(__VA_ARGS__)))
static bool leave(int code) {
    call_leave(code ? "an error" : NULL);
    return !code;
}

static void start(void) {
    CUcontext context;
    bool has_started = CALL(cuInit, 0) && CALL(cuDevicePrimaryCtxRetain, &context, 0) &&
                       CALL(cuCtxSetCurrent, context) && CALL(cusparseCreate, &handle) &&
                       CALL(cuMemAlloc, (CUdeviceptr *)&workspace, WORKSPACE_BYTES);
    for (size_t i = 0; i < BUFFER_COUNT; i++) has_started &= CALL(cuMemAlloc, (CUdeviceptr *)&buffers[i], BUFFER_BYTES);
    if (!has_started) abort();
}

static void fill(FuzzInput *input, void *buffer, bool is_wide) {
    int64_t indices[ELEMENTS] = {0};
    for (unsigned i = 0, count = take_byte(input) % ELEMENTS; i < count; i++)
        index_store(indices, is_wide, i, take_number(input));
    CALL(cuMemcpyHtoD, (CUdeviceptr)buffer, indices, sizeof indices);
}

static cusparseSpMatDescr_t take_matrix(FuzzInput *input, void **parts) {
    unsigned form = take_byte(input);
    cusparseIndexType_t index = form & 1 ? CUSPARSE_INDEX_64I : CUSPARSE_INDEX_32I;
    cusparseIndexBase_t base = form >> 1 & 1;
    int64_t n[5]; // rows, columns, entries, and what the format adds
    for (size_t i = 0; i < COUNT_OF(n); i++) n[i] = take_number(input);
    fill(input, parts[OFFSETS], form & 1);
    fill(input, parts[INDICES], form & 1);
    cusparseSpMatDescr_t matrix = NULL;
#define PARTS parts[OFFSETS], parts[INDICES], parts[VALUES]
    switch ((form >> 3) % 6) {
    case 0: CALL(cusparseCreateCsr, &matrix, n[0], n[1], n[2], PARTS, index, index, base, CUDA_R_32F); break;
    case 1: CALL(cusparseCreateCsc, &matrix, n[0], n[1], n[2], PARTS, index, index, base, CUDA_R_32F); break;
    case 2: CALL(cusparseCreateCoo, &matrix, n[0], n[1], n[2], PARTS, index, base, CUDA_R_32F); break;
    case 3:
        CALL(cusparseCreateBsr, &matrix, n[0], n[1], n[2], n[3], n[4], PARTS, index, index, base, CUDA_R_32F,
             CUSPARSE_ORDER_ROW);
        break;
    case 4:
        CALL(cusparseCreateSlicedEll, &matrix, n[0], n[1], n[2], n[3], n[4], PARTS, index, index, base, CUDA_R_32F);
        break;
    default:
        CALL(cusparseCreateBlockedEll, &matrix, n[0], n[1], n[2], n[3], parts[INDICES], parts[VALUES], index, base,
             CUDA_R_32F);
    }
    if (matrix && form & 4) CALL(cusparseCsrSetStridedBatch, matrix, (int)(take_byte(input) % MAX_BATCH), n[3], n[4]);
    return matrix;
}

static cusparseDnMatDescr_t take_dense(FuzzInput *input, void *values) {
    int64_t rows = take_number(input), columns = take_number(input), step = take_number(input);
    unsigned form = take_byte(input);
    cusparseDnMatDescr_t matrix = NULL;
    CALL(cusparseCreateDnMat, &matrix, rows, columns, step, values, CUDA_R_32F,
         form & 1 ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL);
    if (matrix && form & 2) CALL(cusparseDnMatSetStridedBatch, matrix, (int)(form / 4 % MAX_BATCH), take_number(input));
    return matrix;
}

static void with_vectors(FuzzInput *input, cusparseSpMatDescr_t a, cusparseOperation_t operation) {
    cusparseDnVecDescr_t x = NULL, y = NULL;
    cusparseSpSVDescr_t plan = NULL;
    CALL(cusparseCreateDnVec, &x, take_number(input), buffers[IN], CUDA_R_32F);
    CALL(cusparseCreateDnVec, &y, take_number(input), buffers[OUT], CUDA_R_32F);
    CALL(cusparseSpMV, handle, operation, &one, a, x, &one, y, CUDA_R_32F, 0, workspace);
    CALL(cusparseSpSV_createDescr, &plan);
    CALL(cusparseSpSV_bufferSize, handle, operation, &one, a, x, y, CUDA_R_32F, 0, plan, &(size_t){0});
    CALL(cusparseSpSV_analysis, handle, operation, &one, a, x, y, CUDA_R_32F, 0, plan, workspace);
    CALL(cusparseSpSV_solve, handle, operation, &one, a, x, y, CUDA_R_32F, 0, plan);
    CALL(cusparseSpSV_destroyDescr, plan);
    CALL(cusparseDestroyDnVec, x);
    CALL(cusparseDestroyDnVec, y);
}

static void with_dense(FuzzInput *input, cusparseSpMatDescr_t a, cusparseOperation_t operation) {
    cusparseDnMatDescr_t b = take_dense(input, buffers[IN]), c = take_dense(input, buffers[OUT]);
    CALL(cusparseSpMM, handle, operation, 0, &one, a, b, &one, c, CUDA_R_32F, 0, workspace);
    CALL(cusparseSDDMM, handle, operation, 0, &one, b, c, &one, a, CUDA_R_32F, 0, workspace);
    CALL(cusparseSparseToDense, handle, a, c, 0, workspace);
    CALL(cusparseDenseToSparse_analysis, handle, b, a, 0, workspace);
    CALL(cusparseDenseToSparse_convert, handle, b, a, 0, workspace);
    CALL(cusparseDestroyDnMat, b);
    CALL(cusparseDestroyDnMat, c);
}

static void with_sparse(FuzzInput *input, cusparseSpMatDescr_t a) {
    cusparseSpMatDescr_t c = take_matrix(input, buffers + RIGHT_OFFSETS);
    cusparseSpGEMMDescr_t plan = NULL;
    CALL(cusparseSpGEMM_createDescr, &plan);
#define PRODUCT handle, 0, 0, &one, a, a, &(float){0}, c, CUDA_R_32F, 0, plan
    CALL(cusparseSpGEMM_workEstimation, PRODUCT, &(size_t){WORKSPACE_BYTES}, workspace);
    CALL(cusparseSpGEMM_compute, PRODUCT, &(size_t){WORKSPACE_BYTES}, workspace);
    CALL(cusparseSpGEMM_copy, PRODUCT);
    CALL(cusparseSpGEMM_destroyDescr, plan);
    CALL(cusparseDestroySpMat, c);
}

// These take the matrix's arrays, and sizes of their own.
static void with_arrays(FuzzInput *input, cusparseIndexBase_t base) {
    int rows = (int)take_number(input), columns = (int)take_number(input), count = (int)take_number(input);
    void **a = buffers + LEFT_OFFSETS, **b = buffers + RIGHT_OFFSETS;
    CALL(cusparseCsr2cscEx2, handle, rows, columns, count, a[VALUES], a[OFFSETS], a[INDICES], b[VALUES], b[OFFSETS],
         b[INDICES], CUDA_R_32F, CUSPARSE_ACTION_NUMERIC, base, CUSPARSE_CSR2CSC_ALG1, workspace);
    CALL(cusparseXcsr2coo, handle, a[OFFSETS], count, rows, b[OFFSETS], base);
    CALL(cusparseXcoo2csr, handle, a[INDICES], count, rows, b[OFFSETS], base);
    CALL(cusparseXcoosortByRow, handle, rows, columns, count, a[OFFSETS], a[INDICES], b[INDICES], workspace);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    driver_lock();
    if (!handle) start();
    FuzzInput input = {bytes, size};
    for (size_t i = 0; i < BUFFER_COUNT; i++) CALL(cuMemsetD8, (CUdeviceptr)buffers[i], 0, BUFFER_BYTES);
    unsigned choice = take_byte(&input);
    cusparseSpMatDescr_t matrix = take_matrix(&input, buffers + LEFT_OFFSETS);
    switch (choice % 4) {
    case 0: with_vectors(&input, matrix, choice / 4 % 2); break;
    case 1: with_dense(&input, matrix, choice / 4 % 2); break;
    case 2: with_sparse(&input, matrix); break;
    default: with_arrays(&input, choice / 4 % 2);
    }
    CALL(cusparseDestroySpMat, matrix);
    CALL(cuCtxSynchronize);
    driver_unlock();
    return 0;
}
