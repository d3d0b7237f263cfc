// Products in which one matrix is sparse: SpMV, SpMM and SDDMM.
#include "cuda/libs/sparse/sparse.h"

#define PRODUCT_TYPES "SSSS DDDD CCCC ZZZZ HHHS HHSS TTTS TTSS"
#define SPMM_TYPES PRODUCT_TYPES " BBII BBSS"
enum { UNBLOCKED = IN(CSR) | IN(CSC) | IN(COO) };

static bool multiply(SparseCall *call) {
    for (int member = 0; member < call->dense[1].batch; member++) {
        Lines a;
        DenseView b, c;
        if (!sparse_lines(call, call->sparse, member, call->op_a, &a) ||
            !dense_view(call, &call->dense[0], member, call->op_b, &b) ||
            !dense_view(call, &call->dense[1], member, 0, &c))
            return false;
        if (c.data)
            call->met_bad_index |= !sparse_loops(call)->multiply(&a, b, c, call->alpha->value, call->beta->value);
        dense_store(call, &call->dense[1], member, &c);
        scratch_free(&call->scratch);
    }
    return true;
}

static bool sample(SparseCall *call) {
    for (int member = 0; member < call->sparse->batch; member++) {
        DenseView a, b;
        Lines c;
        if (!dense_view(call, &call->dense[0], member, call->op_a, &a) ||
            !dense_view(call, &call->dense[1], member, call->op_b, &b) ||
            !sparse_lines(call, call->sparse, member, 0, &c))
            return false;
        sparse_loops(call)->sample(a, b, &c, call->alpha->value, call->beta->value);
        lines_store(call, call->sparse, member, &c);
        scratch_free(&call->scratch);
    }
    return true;
}

// `formats` has, for each algorithm, those that it takes.
static CUresult check_algorithm(const SparseMatrix *matrix, const unsigned *formats, size_t count, unsigned alg) {
    if (!alg || (alg < count && formats[alg] >> matrix->format & 1)) return CUDA_SUCCESS;
    return FAIL_VALUE("algorithm %u is not one for %s\nhint: the default serves every format", alg,
                      sparse_format_names[matrix->format]);
}

// Ask for a size, prepare, or compute. The first two do not look at the scalars or the dense data.
typedef enum ProductStep { STEP_SIZE, STEP_PREPARE, STEP_RUN } ProductStep;

static cusparseStatus_t finish(SparseCall *call, CUresult result, ProductStep step, const void *alpha, const void *beta,
                               void *last) {
    if (step == STEP_SIZE) return sparse_status(sparse_answer(call, result, last));
    if (!result && step == STEP_RUN) result = sparse_factors(call, alpha, beta);
    if (result) return sparse_status(sparse_submit(call, result));
    const DenseMatrix *input = &call->dense[0], *output = &call->dense[1];
    if (step == STEP_PREPARE) {
        call->compute = NULL;
        input->operand->usage = output->operand->usage = 0;
        if (call->sparse->operands[VALUES]) call->sparse->operands[VALUES]->usage = 0;
    }
    call->is_product = call->compute == multiply;
    call->checks_indices = call->is_product && 1u << call->sparse->format & UNBLOCKED;
    call->base.needs_room = call->sparse->count;
    return sparse_status(sparse_submit(call, CUDA_SUCCESS));
}

static cusparseStatus_t spmv(ProductStep step, cusparseHandle_t handle, int opA, const void *alpha, const void *matA,
                             const void *vecX, const void *beta, const void *vecY, cudaDataType computeType,
                             unsigned alg, void *last) {
    static const unsigned algorithms[] = {
        [CUSPARSE_SPMV_CSR_ALG1] = IN(CSR) | IN(CSC), [CUSPARSE_SPMV_CSR_ALG2] = IN(CSR) | IN(CSC),
        [CUSPARSE_SPMV_COO_ALG1] = IN(COO),           [CUSPARSE_SPMV_COO_ALG2] = IN(COO),
        [CUSPARSE_SPMV_SELL_ALG1] = IN(SLICED_ELL),   [CUSPARSE_SPMV_BSR_ALG1] = IN(BSR)};
    SparseCall *call;
    CUresult result = sparse_begin(&call, handle, multiply);
    if (!call) return sparse_status(result);
    SparseMatrix *a = call->sparse;
    DenseMatrix *x = &call->dense[0], *y = &call->dense[1];
    result = result ?: sparse_take(call, a, &sparse_matrix_type, matA, NAMES("matA"), READS, READS)
             ?: dense_take(call, x, &dense_vector_type, vecX, "vecX", MOVES)
             ?: dense_take(call, y, &dense_vector_type, vecY, "vecY", TIMES_BETA | WRITES)
             ?: sparse_check_operation("opA", opA, y->type)
             ?: sparse_check_product(SHAPE(a, opA), SHAPE(x, 0), SHAPE(y, 0))
             ?: sparse_check_format(a, UNBLOCKED | IN(SLICED_ELL) | (opA ? 0 : IN(BSR)))
             ?: check_algorithm(a, algorithms, COUNT_OF(algorithms), alg)
             ?: CHECK_TYPES(call, SPMM_TYPES " SDDD SCCC DZZZ", computeType, a->type, x->type, y->type);
    call->op_a = opA;
    call->indexed = x;
    size_t bytes = a->format == FORMAT_COO && !opA ? 512 : sparse_partition_bytes(a);
    if (!result && step != STEP_SIZE && bytes && !last)
        result = FAIL_VALUE("'externalBuffer' is null\nhint: allocate the size that cusparseSpMV_bufferSize gives");
    if (!result) sparse_workspace(call, "externalBuffer", last, bytes);
    return finish(call, result, step, alpha, beta, last);
}

static cusparseStatus_t spmm(ProductStep step, cusparseHandle_t handle, int opA, int opB, const void *alpha,
                             const void *matA, const void *matB, const void *beta, const void *matC,
                             cudaDataType computeType, unsigned alg, void *last) {
    static const unsigned algorithms[] = {[CUSPARSE_SPMM_COO_ALG1] = IN(COO),
                                          [CUSPARSE_SPMM_COO_ALG2] = IN(COO),
                                          [CUSPARSE_SPMM_COO_ALG3] = IN(COO),
                                          [CUSPARSE_SPMM_COO_ALG4] = IN(COO),
                                          [CUSPARSE_SPMM_CSR_ALG1] = IN(CSR) | IN(CSC),
                                          [CUSPARSE_SPMM_CSR_ALG2] = IN(CSR) | IN(CSC),
                                          [CUSPARSE_SPMM_CSR_ALG3] = IN(CSR),
                                          [CUSPARSE_SPMM_BLOCKED_ELL_ALG1] = IN(BLOCKED_ELL),
                                          [CUSPARSE_SPMM_BSR_ALG1] = IN(BSR)};
    SparseCall *call;
    CUresult result = sparse_begin(&call, handle, multiply);
    if (!call) return sparse_status(result);
    SparseMatrix *a = call->sparse;
    DenseMatrix *b = &call->dense[0], *c = &call->dense[1];
    result = result ?: sparse_take(call, a, &sparse_matrix_type, matA, NAMES("matA"), READS, READS)
             ?: dense_take(call, b, &dense_matrix_type, matB, "matB", READS)
             ?: dense_take(call, c, &dense_matrix_type, matC, "matC", TIMES_BETA | WRITES)
             ?: sparse_check_operation("opA", opA, a->type) ?: sparse_check_operation("opB", opB, b->type)
             ?: sparse_check_product(SHAPE(a, opA), SHAPE(b, opB), SHAPE(c, 0))
             ?: sparse_check_format(a, UNBLOCKED | (opA || a->blocks_by_columns ? 0 : IN(BSR) | IN(BLOCKED_ELL)))
             ?: check_algorithm(a, algorithms, COUNT_OF(algorithms), alg)
             ?: CHECK_TYPES(call, a->block_rows > 1 ? SPMM_TYPES " HHHH" : SPMM_TYPES, computeType, a->type, b->type, c->type);
    call->op_a = opA;
    call->op_b = opB;
    if (!result) sparse_workspace(call, "externalBuffer", last, sparse_partition_bytes(a));
    return finish(call, result, step, alpha, beta, last);
}

static cusparseStatus_t sddmm(ProductStep step, cusparseHandle_t handle, int opA, int opB, const void *alpha,
                              const void *matA, const void *matB, const void *beta, const void *matC,
                              cudaDataType computeType, unsigned alg, void *last) {
    SparseCall *call;
    CUresult result = sparse_begin(&call, handle, sample);
    if (!call) return sparse_status(result);
    DenseMatrix *a = &call->dense[0], *b = &call->dense[1];
    SparseMatrix *c = call->sparse;
    result = result ?: dense_take(call, a, &dense_matrix_type, matA, "matA", READS)
             ?: dense_take(call, b, &dense_matrix_type, matB, "matB", READS)
             ?: sparse_take(call, c, &sparse_matrix_type, matC, NAMES("matC"), READS, TIMES_BETA | WRITES)
             ?: sparse_check_operation("opA", opA, a->type) ?: sparse_check_operation("opB", opB, b->type)
             ?: CHECK_RANGE(alg, 0, 0)
             ?: sparse_check_product(SHAPE(a, opA), SHAPE(b, opB), SHAPE(c, 0))
             ?: sparse_check_format(c, IN(CSR) | IN(BSR))
             ?: CHECK_TYPES(call, PRODUCT_TYPES, computeType, a->type, b->type, c->type);
    if (!result && (opA == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE || opB == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE))
        call_report(KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                    "is asked for a conjugate transpose, which a card accepts and gets wrong\nhint: conjugate the "
                    "matrix first, and ask for CUSPARSE_OPERATION_TRANSPOSE");
    call->op_a = opA;
    call->op_b = opB;
    if (!result) sparse_workspace(call, "externalBuffer", last, c->format == FORMAT_BSR ? 8 : 0);
    return finish(call, result, step, alpha, beta, last);
}

#define PRODUCTS(suffix, step, Last) \
    cusparseStatus_t cusparseSpMV##suffix(cusparseHandle_t handle, cusparseOperation_t opA, const void *alpha, \
                                          cusparseConstSpMatDescr_t matA, cusparseConstDnVecDescr_t vecX, \
                                          const void *beta, cusparseDnVecDescr_t vecY, cudaDataType type, \
                                          cusparseSpMVAlg_t alg, Last *last) { \
        return spmv(step, handle, opA, alpha, matA, vecX, beta, vecY, type, alg, last); \
    } \
    cusparseStatus_t cusparseSpMM##suffix(cusparseHandle_t handle, cusparseOperation_t opA, cusparseOperation_t opB, \
                                          const void *alpha, cusparseConstSpMatDescr_t matA, \
                                          cusparseConstDnMatDescr_t matB, const void *beta, cusparseDnMatDescr_t matC, \
                                          cudaDataType type, cusparseSpMMAlg_t alg, Last *last) { \
        return spmm(step, handle, opA, opB, alpha, matA, matB, beta, matC, type, alg, last); \
    } \
    cusparseStatus_t cusparseSDDMM##suffix( \
        cusparseHandle_t handle, cusparseOperation_t opA, cusparseOperation_t opB, const void *alpha, \
        cusparseConstDnMatDescr_t matA, cusparseConstDnMatDescr_t matB, const void *beta, cusparseSpMatDescr_t matC, \
        cudaDataType type, cusparseSDDMMAlg_t alg, Last *last) { \
        return sddmm(step, handle, opA, opB, alpha, matA, matB, beta, matC, type, alg, last); \
    }

PRODUCTS(_bufferSize, STEP_SIZE, size_t)
PRODUCTS(_preprocess, STEP_PREPARE, void)
PRODUCTS(, STEP_RUN, void)
