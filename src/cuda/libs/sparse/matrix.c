// The descriptors of sparse matrices and vectors.
#include "cuda/libs/sparse/sparse.h"

#include <string.h>

CUresult sparse_of_arrays(SparseMatrix *matrix, SparseFormat format, int m, int n, int nnz, int idxBase,
                          const ElementType *type, const void *offsets, const void *indices, const void *values) {
    *matrix = (SparseMatrix){
        {0},  format, m, n,         nnz, {offsets, indices, values}, idxBase, element_type_of(CUDA_R_32I),
        type, 1,      1, .batch = 1};
    return CHECK_SIZE(m) ?: CHECK_SIZE(n) ?: CHECK_SIZE(nnz) ?: CHECK_RANGE(idxBase, 0, 1);
}

static CUresult check_dimensions(const SparseMatrix *matrix, cusparseIndexType_t index_type) {
    int64_t most = (index_type == CUSPARSE_INDEX_64I ? INT64_MAX - 1 : INT32_MAX) - matrix->base;
    int64_t rows = matrix->rows / matrix->block_rows, cols = matrix->columns / matrix->block_columns, room;
    int64_t nnz = matrix->format == FORMAT_SLICED_ELL ? matrix->nonzeros : matrix->count;
    CUresult result = CHECK_RANGE(rows, 0, most)
             ?: sparse_check_range(matrix->format ? "cols" : "size", cols, 0, most) ?: CHECK_RANGE(nnz, 0, most);
    if (!result && !__builtin_mul_overflow(rows, cols, &room) && nnz > room)
        return FAIL_VALUE("nnz is %" PRId64 ", but %" PRId64 " by %" PRId64 " has room for only %" PRId64 "\n"
                          "hint: check the order of the arguments",
                          nnz, rows, cols, room);
    if (!result && (__builtin_mul_overflow(matrix->count, matrix->block_rows, &room) ||
                    __builtin_mul_overflow(room, matrix->block_columns, &room)))
        return FAIL_VALUE("the matrix is too large for any memory");
    return result;
}

static cusparseStatus_t create(void *out, SparseMatrix matrix, cusparseIndexType_t offsetsType,
                               cusparseIndexType_t idxType, cudaDataType valueType) {
    SparseMatrix *made;
    matrix.block_rows = matrix.block_rows ?: 1;
    matrix.block_columns = matrix.block_columns ?: 1;
    matrix.batch = 1;
    if (idxType != CUSPARSE_INDEX_16U)
        matrix.index_type = element_type_of(idxType == CUSPARSE_INDEX_64I ? CUDA_R_64I : CUDA_R_32I);
    CUresult result = sparse_check_range("idxBase", matrix.base, 0, 1)
             ?: CHECK_RANGE(idxType, CUSPARSE_INDEX_16U, CUSPARSE_INDEX_64I)
                      ?: sparse_value_type(valueType, &matrix.type) ?: check_dimensions(&matrix, idxType);
    if (!result && offsetsType != idxType)
        result = FAIL_LACKING("the offsets and the indices differ in type\nhint: give both 32 bits, or both 64");
    result = result
                 ?: handle_create(matrix.format ? &sparse_matrix_type : &sparse_vector_type, sizeof matrix, out,
                                  "descriptor", &made);
    if (result) return sparse_status(result);
    matrix.object = made->object;
    *made = matrix;
    return CUSPARSE_STATUS_SUCCESS;
}

// `matrix` counts its rows and columns in blocks.
static cusparseStatus_t create_blocked(void *out, SparseMatrix matrix, cusparseIndexType_t offsetsType,
                                       cusparseIndexType_t idxType, cudaDataType valueType, cusparseOrder_t order) {
    CUresult result = sparse_check_range("rowBlockSize", matrix.block_rows, 1, INT32_MAX)
             ?: sparse_check_range("colBlockSize", matrix.block_columns, 1, INT32_MAX)
                      ?: sparse_check_range("brows", matrix.rows, 0, INT64_MAX / matrix.block_rows)
             ?: sparse_check_range("bcols", matrix.columns, 0, INT64_MAX / matrix.block_columns)
                      ?: CHECK_RANGE(order, CUSPARSE_ORDER_COL, CUSPARSE_ORDER_ROW);
    if (result) return sparse_status(result);
    matrix.rows *= matrix.block_rows;
    matrix.columns *= matrix.block_columns;
    matrix.blocks_by_columns = order == CUSPARSE_ORDER_COL;
    return create(out, matrix, offsetsType, idxType, valueType);
}

static CUresult check_ell(int64_t rows, int64_t cols, int64_t ellBlockSize, int64_t ellCols) {
    CUresult result = CHECK_RANGE(ellBlockSize, 1, INT32_MAX) ?: CHECK_RANGE(rows, 0, INT32_MAX)
             ?: CHECK_RANGE(cols, 0, INT32_MAX) ?: CHECK_RANGE(ellCols, 0, cols);
    if (result || !(rows % ellBlockSize || cols % ellBlockSize || ellCols % ellBlockSize)) return result;
    return FAIL_VALUE("rows (%" PRId64 "), cols (%" PRId64 ") and ellCols (%" PRId64
                      ") must be multiples of ellBlockSize (%" PRId64 ")",
                      rows, cols, ellCols, ellBlockSize);
}

static CUresult find(const void *descriptor, SparseFormat format, SparseMatrix **matrix) {
    CUresult result = handle_find(format ? &sparse_matrix_type : &sparse_vector_type, descriptor, matrix);
    if (result || (*matrix)->format == format) return result;
    FAIL_VALUE("the matrix is %s, not %s", sparse_format_names[(*matrix)->format], sparse_format_names[format]);
    call_also_at(ROLE_ORIGIN, (*matrix)->object.created_at, "described by %s", (*matrix)->object.created_by);
    return CUDA_ERROR_INVALID_VALUE;
}

// Each runs `expression` with the descriptor as `matrix`.
#define WITH(format, expression) \
    SparseMatrix *matrix; \
    return sparse_status(find(descriptor, FORMAT_##format, &matrix) ?: (expression))
#define WITH_ANY(expression) \
    SparseMatrix *matrix; \
    return sparse_status(handle_find(&sparse_matrix_type, descriptor, &matrix) ?: (expression))

static CUresult give_size(const SparseMatrix *matrix, int64_t *rows, int64_t *cols, int64_t *nnz) {
    int64_t count = matrix->format == FORMAT_SLICED_ELL ? matrix->nonzeros : sparse_part_length(matrix, VALUES);
    return GIVE(rows, matrix->rows) ?: GIVE(cols, matrix->columns) ?: GIVE(nnz, count);
}

static CUresult give_arrays(const SparseMatrix *matrix, const void **indices, const void **values,
                            cusparseIndexType_t *idxType, cusparseIndexBase_t *idxBase, cudaDataType *valueType) {
    cusparseIndexType_t type = !matrix->index_type ? CUSPARSE_INDEX_16U
                               : is_wide(matrix)   ? CUSPARSE_INDEX_64I
                                                   : CUSPARSE_INDEX_32I;
    return GIVE(indices, matrix->parts[INDICES]) ?: GIVE(values, matrix->parts[VALUES]) ?: GIVE(idxType, type)
             ?: GIVE(idxBase, matrix->base) ?: GIVE(valueType, matrix->type->id);
}

#define MATRIX(format, ...) \
    (SparseMatrix) { {0}, FORMAT_##format, __VA_ARGS__ }
#define TYPES(P) cusparseIndexType_t P idxType, cusparseIndexBase_t P idxBase, cudaDataType P valueType
#define GIVE_ARRAYS give_arrays(matrix, (const void **)indices, (const void **)values, idxType, idxBase, valueType)
#define GIVE_MATRIX give_size(matrix, rows, cols, nnz) ?: GIVE(offsets, (void *)matrix->parts[OFFSETS]) ?: GIVE_ARRAYS

#define COMPRESSED(Const, CONST, Name, FORMAT) \
    cusparseStatus_t cusparseCreate##Const##Name(cusparse##Const##SpMatDescr_t *out, int64_t rows, int64_t cols, \
                                                 int64_t nnz, CONST void *offsets, CONST void *indices, \
                                                 CONST void *values, cusparseIndexType_t offsetsType, TYPES()) { \
        return create(out, MATRIX(FORMAT, rows, cols, nnz, {offsets, indices, values}, idxBase), offsetsType, idxType, \
                      valueType); \
    } \
    cusparseStatus_t cusparse##Const##Name##Get( \
        cusparse##Const##SpMatDescr_t descriptor, int64_t *rows, int64_t *cols, int64_t *nnz, CONST void **offsets, \
        CONST void **indices, CONST void **values, cusparseIndexType_t *offsetsType, TYPES(*)) { \
        WITH(FORMAT, GIVE_MATRIX ?: GIVE(offsetsType, *idxType)); \
    }

// Each of these has a form for descriptors of constant data.
#define BOTH_FORMS(Const, CONST) \
    COMPRESSED(Const, CONST, Csr, CSR) \
    COMPRESSED(Const, CONST, Csc, CSC) \
    cusparseStatus_t cusparseCreate##Const##Coo(cusparse##Const##SpMatDescr_t *out, int64_t rows, int64_t cols, \
                                                int64_t nnz, CONST void *offsets, CONST void *indices, \
                                                CONST void *values, TYPES()) { \
        return create(out, MATRIX(COO, rows, cols, nnz, {offsets, indices, values}, idxBase), idxType, idxType, \
                      valueType); \
    } \
    cusparseStatus_t cusparse##Const##CooGet(cusparse##Const##SpMatDescr_t descriptor, int64_t *rows, int64_t *cols, \
                                             int64_t *nnz, CONST void **offsets, CONST void **indices, \
                                             CONST void **values, TYPES(*)) { \
        WITH(COO, GIVE_MATRIX); \
    } \
    cusparseStatus_t cusparseCreate##Const##Bsr(cusparse##Const##SpMatDescr_t *out, int64_t rows, int64_t cols, \
                                                int64_t nnz, int64_t height, int64_t width, CONST void *offsets, \
                                                CONST void *indices, CONST void *values, \
                                                cusparseIndexType_t offsetsType, TYPES(), cusparseOrder_t order) { \
        return create_blocked( \
            out, MATRIX(BSR, rows, cols, nnz, {offsets, indices, values}, idxBase, .block_rows = height, width), \
            offsetsType, idxType, valueType, order); \
    } \
    cusparseStatus_t cusparseCreate##Const##BlockedEll(cusparse##Const##SpMatDescr_t *out, int64_t rows, int64_t cols, \
                                                       int64_t side, int64_t width, CONST void *indices, \
                                                       CONST void *values, TYPES()) { \
        return sparse_status(check_ell(rows, cols, side, width)) \
                   ?: create(out, \
                             MATRIX(BLOCKED_ELL, rows, cols, rows / side * (width / side), {NULL, indices, values}, \
                                    idxBase, .block_rows = side, side), \
                             idxType, idxType, valueType); \
    } \
    cusparseStatus_t cusparse##Const##BlockedEllGet(cusparse##Const##SpMatDescr_t descriptor, int64_t *rows, \
                                                    int64_t *cols, int64_t *ellBlockSize, int64_t *ellCols, \
                                                    CONST void **indices, CONST void **values, TYPES(*)) { \
        WITH(BLOCKED_ELL, GIVE(rows, matrix->rows) ?: GIVE(cols, matrix->columns) ?: GIVE(ellBlockSize, matrix->block_rows) ?: GIVE(ellCols, sparse_part_length(matrix, VALUES) / (matrix->rows ?: 1)) ?: GIVE_ARRAYS); \
    } \
    cusparseStatus_t cusparseCreate##Const##SlicedEll(cusparse##Const##SpMatDescr_t *out, int64_t rows, int64_t cols, \
                                                      int64_t nnz, int64_t sellValuesSize, int64_t sliceSize, \
                                                      CONST void *offsets, CONST void *indices, CONST void *values, \
                                                      cusparseIndexType_t offsetsType, TYPES()) { \
        return sparse_status(CHECK_RANGE(sliceSize, 1, INT32_MAX) ?: CHECK_RANGE(sellValuesSize, nnz, INT64_MAX)) \
                   ?: create(out, \
                             MATRIX(SLICED_ELL, rows, cols, sellValuesSize, {offsets, indices, values}, idxBase, \
                                    .slice = sliceSize, nnz), \
                             offsetsType, idxType, valueType); \
    } \
    cusparseStatus_t cusparse##Const##SpMatGetValues(cusparse##Const##SpMatDescr_t descriptor, CONST void **values) { \
        WITH_ANY(GIVE(values, (void *)matrix->parts[VALUES])); \
    } \
    cusparseStatus_t cusparseCreate##Const##SpVec(cusparse##Const##SpVecDescr_t *out, int64_t size, int64_t nnz, \
                                                  CONST void *indices, CONST void *values, TYPES()) { \
        return create(out, MATRIX(VECTOR, 1, size, nnz, {NULL, indices, values}, idxBase), idxType, idxType, \
                      valueType); \
    } \
    cusparseStatus_t cusparse##Const##SpVecGet(cusparse##Const##SpVecDescr_t descriptor, int64_t *size, int64_t *nnz, \
                                               CONST void **indices, CONST void **values, TYPES(*)) { \
        WITH(VECTOR, GIVE(size, matrix->columns) ?: GIVE(nnz, matrix->count) ?: GIVE_ARRAYS); \
    } \
    cusparseStatus_t cusparse##Const##SpVecGetValues(cusparse##Const##SpVecDescr_t descriptor, CONST void **values) { \
        WITH(VECTOR, GIVE(values, (void *)matrix->parts[VALUES])); \
    }

BOTH_FORMS(, )
BOTH_FORMS(Const, const)

cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t descriptor) {
    return sparse_status(sparse_destroy(&sparse_matrix_type, descriptor));
}

cusparseStatus_t cusparseDestroySpVec(cusparseConstSpVecDescr_t descriptor) {
    return sparse_status(sparse_destroy(&sparse_vector_type, descriptor));
}

cusparseStatus_t cusparseSpVecGetIndexBase(cusparseConstSpVecDescr_t descriptor, cusparseIndexBase_t *idxBase) {
    WITH(VECTOR, GIVE(idxBase, matrix->base));
}

cusparseStatus_t cusparseSpVecSetValues(cusparseSpVecDescr_t descriptor, void *values) {
    WITH(VECTOR, (matrix->parts[VALUES] = values, CUDA_SUCCESS));
}

cusparseStatus_t cusparseSpMatSetValues(cusparseSpMatDescr_t descriptor, void *values) {
    WITH_ANY((matrix->parts[VALUES] = values, CUDA_SUCCESS));
}

cusparseStatus_t cusparseSpMatGetFormat(cusparseConstSpMatDescr_t descriptor, cusparseFormat_t *format) {
    WITH_ANY(GIVE(format, (cusparseFormat_t)matrix->format));
}

cusparseStatus_t cusparseSpMatGetIndexBase(cusparseConstSpMatDescr_t descriptor, cusparseIndexBase_t *idxBase) {
    WITH_ANY(GIVE(idxBase, matrix->base));
}

cusparseStatus_t cusparseSpMatGetSize(cusparseConstSpMatDescr_t descriptor, int64_t *rows, int64_t *cols,
                                      int64_t *nnz) {
    WITH_ANY(give_size(matrix, rows, cols, nnz));
}

cusparseStatus_t cusparseSpMatGetStridedBatch(cusparseConstSpMatDescr_t descriptor, int *batchCount) {
    WITH_ANY(GIVE(batchCount, matrix->batch));
}

#define SET_POINTERS(Name, FORMAT) \
    cusparseStatus_t cusparse##Name##SetPointers(cusparseSpMatDescr_t descriptor, void *offsets, void *indices, \
                                                 void *values) { \
        WITH(FORMAT, \
             (memcpy(matrix->parts, (void *[]){offsets, indices, values}, sizeof matrix->parts), CUDA_SUCCESS)); \
    }

SET_POINTERS(Csr, CSR)
SET_POINTERS(Csc, CSC)
SET_POINTERS(Coo, COO)

static CUresult set_batch(SparseMatrix *matrix, int batchCount, const int64_t strides[SPARSE_PARTS]) {
    CUresult result = CHECK_RANGE(batchCount, 1, INT32_MAX);
    for (SparsePart part = 0; part < SPARSE_PARTS; part++)
        result = result ?: sparse_check_range("a stride", strides[part], 0, INT64_MAX);
    if (result) return result;
    matrix->batch = batchCount;
    memcpy(matrix->strides, strides, sizeof matrix->strides);
    return CUDA_SUCCESS;
}

cusparseStatus_t cusparseCooSetStridedBatch(cusparseSpMatDescr_t descriptor, int count, int64_t stride) {
    WITH(COO, set_batch(matrix, count, (int64_t[]){stride, stride, stride}));
}

cusparseStatus_t cusparseCsrSetStridedBatch(cusparseSpMatDescr_t descriptor, int count, int64_t offsets,
                                            int64_t others) {
    WITH(CSR, set_batch(matrix, count, (int64_t[]){offsets, others, others}));
}

cusparseStatus_t cusparseBsrSetStridedBatch(cusparseSpMatDescr_t descriptor, int count, int64_t offsets,
                                            int64_t indices, int64_t values) {
    WITH(BSR, set_batch(matrix, count, (int64_t[]){offsets, indices, values}));
}

static CUresult access_attribute(SparseMatrix *matrix, cusparseSpMatAttribute_t attribute, int *data, size_t dataSize,
                                 bool sets) {
    int *field = attribute == CUSPARSE_SPMAT_FILL_MODE ? &matrix->fill_mode : &matrix->diagonal_type;
    CUresult result =
        CHECK_RANGE(attribute, 0, CUSPARSE_SPMAT_DIAG_TYPE) ?: CHECK_RANGE(dataSize, sizeof *field, sizeof *field);
    if (!sets) return result ?: GIVE(data, *field);
    result = result ?: CHECK_IN(data) ?: CHECK_RANGE(*data, 0, 1);
    if (!result) *field = *data;
    return result;
}

cusparseStatus_t cusparseSpMatGetAttribute(cusparseConstSpMatDescr_t descriptor, cusparseSpMatAttribute_t attribute,
                                           void *data, size_t size) {
    WITH_ANY(access_attribute(matrix, attribute, data, size, false));
}

cusparseStatus_t cusparseSpMatSetAttribute(cusparseSpMatDescr_t descriptor, cusparseSpMatAttribute_t attribute,
                                           void *data, size_t size) {
    WITH_ANY(access_attribute(matrix, attribute, data, size, true));
}
