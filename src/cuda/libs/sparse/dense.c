// The descriptors of dense vectors and matrices.
#include "cuda/libs/sparse/sparse.h"

const ObjectType dense_matrix_type = {"dense matrix descriptor", CUDA_ERROR_INVALID_VALUE};
const ObjectType dense_vector_type = {"dense vector descriptor", CUDA_ERROR_INVALID_VALUE};

static cusparseStatus_t create(const ObjectType *type, void *out, int64_t rows, int64_t cols, int64_t ld,
                               const void *values, cudaDataType valueType, cusparseOrder_t order) {
    DenseMatrix matrix = {{0}, rows, cols, ld, values, .by_rows = order == CUSPARSE_ORDER_ROW, .batch = 1}, *made;
    CUresult result = CHECK_SIZE(rows) ?: CHECK_SIZE(cols) ?: CHECK_RANGE(order, CUSPARSE_ORDER_COL, CUSPARSE_ORDER_ROW)
                      ?: sparse_value_type(valueType, &matrix.type);
    int64_t least = matrix.by_rows ? cols : rows, elements;
    if (!result && ld < least)
        result = FAIL_VALUE("ld is %" PRId64 ", but a %s has %" PRId64 " elements\n"
                            "hint: with CUSPARSE_ORDER_%s, ld is at least the number of %s",
                            ld, matrix.by_rows ? "row" : "column", least, matrix.by_rows ? "ROW" : "COL",
                            matrix.by_rows ? "columns" : "rows");
    if (!result && __builtin_mul_overflow(ld, matrix.by_rows ? rows : cols, &elements))
        result = FAIL_VALUE("the matrix is too large for any memory");
    result = result ?: handle_create(type, sizeof matrix, out, "descriptor", &made);
    if (result) return sparse_status(result);
    matrix.object = made->object;
    *made = matrix;
    return CUSPARSE_STATUS_SUCCESS;
}

// Runs `expression` with the descriptor as `dense`.
#define WITH(type, expression) \
    DenseMatrix *dense; \
    return sparse_status(handle_find(&dense_##type##_type, descriptor, &dense) ?: (expression))

// Each of these has a form for descriptors of constant data.
#define BOTH_FORMS(Const, CONST) \
    cusparseStatus_t cusparseCreate##Const##DnVec(cusparse##Const##DnVecDescr_t *out, int64_t size, \
                                                  CONST void *values, cudaDataType valueType) { \
        CUresult result = CHECK_SIZE(size); \
        return result ? sparse_status(result) \
                      : create(&dense_vector_type, out, size, 1, size, values, valueType, CUSPARSE_ORDER_COL); \
    } \
    cusparseStatus_t cusparseCreate##Const##DnMat(cusparse##Const##DnMatDescr_t *out, int64_t rows, int64_t cols, \
                                                  int64_t ld, CONST void *values, cudaDataType valueType, \
                                                  cusparseOrder_t order) { \
        return create(&dense_matrix_type, out, rows, cols, ld, values, valueType, order); \
    } \
    cusparseStatus_t cusparse##Const##DnVecGet(cusparse##Const##DnVecDescr_t descriptor, int64_t *size, \
                                               CONST void **values, cudaDataType *valueType) { \
        WITH(vector, GIVE(size, dense->rows) ?: GIVE(values, (void *)dense->values) ?: GIVE(valueType, dense->type->id)); \
    } \
    cusparseStatus_t cusparse##Const##DnMatGet(cusparse##Const##DnMatDescr_t descriptor, int64_t *rows, int64_t *cols, \
                                               int64_t *ld, CONST void **values, cudaDataType *type, \
                                               cusparseOrder_t *order) { \
        WITH(matrix, GIVE(rows, dense->rows) ?: GIVE(cols, dense->columns) ?: GIVE(ld, dense->step) ?: GIVE(values, (void *)dense->values) ?: GIVE(type, dense->type->id) ?: GIVE(order, dense->by_rows ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL)); \
    } \
    cusparseStatus_t cusparse##Const##DnVecGetValues(cusparse##Const##DnVecDescr_t descriptor, CONST void **values) { \
        WITH(vector, GIVE(values, (void *)dense->values)); \
    } \
    cusparseStatus_t cusparse##Const##DnMatGetValues(cusparse##Const##DnMatDescr_t descriptor, CONST void **values) { \
        WITH(matrix, GIVE(values, (void *)dense->values)); \
    }

BOTH_FORMS(, )
BOTH_FORMS(Const, const)

cusparseStatus_t cusparseDestroyDnVec(cusparseConstDnVecDescr_t descriptor) {
    return sparse_status(sparse_destroy(&dense_vector_type, descriptor));
}

cusparseStatus_t cusparseDestroyDnMat(cusparseConstDnMatDescr_t descriptor) {
    return sparse_status(sparse_destroy(&dense_matrix_type, descriptor));
}

cusparseStatus_t cusparseDnVecSetValues(cusparseDnVecDescr_t descriptor, void *values) {
    WITH(vector, (dense->values = values, CUDA_SUCCESS));
}

cusparseStatus_t cusparseDnMatSetValues(cusparseDnMatDescr_t descriptor, void *values) {
    WITH(matrix, (dense->values = values, CUDA_SUCCESS));
}

static CUresult set_batch(DenseMatrix *dense, int batchCount, int64_t batchStride) {
    int64_t each = dense->step * (dense->by_rows ? dense->rows : dense->columns);
    CUresult result = CHECK_RANGE(batchCount, 1, INT32_MAX) ?: CHECK_SIZE(batchStride);
    if (result) return result;
    if (batchCount > 1 && batchStride && batchStride < each)
        return FAIL_VALUE("batchStride is %" PRId64 ", but each matrix takes %" PRId64 " elements", batchStride, each);
    dense->batch = batchCount;
    dense->stride = batchStride;
    return CUDA_SUCCESS;
}

cusparseStatus_t cusparseDnMatSetStridedBatch(cusparseDnMatDescr_t descriptor, int batchCount, int64_t batchStride) {
    WITH(matrix, set_batch(dense, batchCount, batchStride));
}

cusparseStatus_t cusparseDnMatGetStridedBatch(cusparseConstDnMatDescr_t descriptor, int *batchCount,
                                              int64_t *batchStride) {
    WITH(matrix, GIVE(batchCount, dense->batch) ?: GIVE(batchStride, dense->stride));
}
