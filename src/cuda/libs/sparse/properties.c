// cusparseMatDescr_t: the properties of a matrix, for the routines that take its arrays one by one.
#include "cuda/libs/sparse/sparse.h"

typedef struct MatrixProperties {
    DriverObject object;
    int type, fill_mode, diagonal_type, base;
} MatrixProperties;

static const ObjectType properties_type = {"cusparseMatDescr_t", CUDA_ERROR_INVALID_VALUE};

cusparseStatus_t cusparseCreateMatDescr(cusparseMatDescr_t *descrA) {
    MatrixProperties *made;
    return sparse_status(HANDLE_CREATE(&properties_type, descrA, &made));
}

cusparseStatus_t cusparseDestroyMatDescr(cusparseMatDescr_t descrA) {
    return sparse_status(sparse_destroy(&properties_type, descrA));
}

// Makes cusparseSetMatNAME and cusparseGetMatNAME. The second has no way to fail.
#define PROPERTY(Name, Type, field, most) \
    cusparseStatus_t cusparseSetMat##Name(cusparseMatDescr_t descrA, Type value) { \
        MatrixProperties *found; \
        CUresult result = handle_find(&properties_type, descrA, &found) ?: CHECK_RANGE(value, 0, most); \
        if (!result) found->field = value; \
        return sparse_status(result); \
    } \
    Type cusparseGetMat##Name(cusparseMatDescr_t descrA) { \
        const MatrixProperties *found = object_find(&properties_type, descrA); \
        return found ? found->field : 0; \
    }

PROPERTY(Type, cusparseMatrixType_t, type, CUSPARSE_MATRIX_TYPE_TRIANGULAR)
PROPERTY(FillMode, cusparseFillMode_t, fill_mode, CUSPARSE_FILL_MODE_UPPER)
PROPERTY(DiagType, cusparseDiagType_t, diagonal_type, CUSPARSE_DIAG_TYPE_UNIT)
PROPERTY(IndexBase, cusparseIndexBase_t, base, CUSPARSE_INDEX_BASE_ONE)

CUresult sparse_legacy_base(cusparseMatDescr_t descriptor, int *base) {
    const MatrixProperties *found = object_find(&properties_type, descriptor);
    if (!found) return properties_type.invalid;
    *base = found->base;
    if (found->type == CUSPARSE_MATRIX_TYPE_GENERAL) return CUDA_SUCCESS;
    return FAIL_ARGUMENT(FAILED_TYPE, "the matrix's type is not CUSPARSE_MATRIX_TYPE_GENERAL");
}
