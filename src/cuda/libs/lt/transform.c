// cublasLtMatrixTransform: C = alpha op(A) + beta op(B), between any two orders and types.
#include "cuda/libs/lt/lt.h"

#include <inttypes.h>

enum { TERMS = 2, TRANSFORM_RESULT = TERMS, TRANSFORM_FACTORS };

typedef struct TransformCall {
    LibraryCall base;
    LtMatrix matrices[TERMS + 1];
    int operations[TERMS];
    LibraryOperand operands[TRANSFORM_FACTORS + TERMS];
} TransformCall;

static void add_term(const TransformCall *call, unsigned term, int member, Number *sum, Number *packed) {
    const void *data = library_data(&call->base, &call->operands[term], member);
    const LtLayout *layout = &call->matrices[TRANSFORM_RESULT].layout;
    const LibraryOperand *factor = &call->operands[TRANSFORM_FACTORS + term];
    int operation = call->operations[term];
    if (!data) return;
    lt_load(&call->matrices[term], data, element_type_of(CUDA_C_64F), packed);
    for (uint64_t j = 0; j < layout->columns; j++)
        for (uint64_t i = 0; i < layout->rows; i++) {
            Number value = packed[operation ? i * layout->columns + j : j * layout->rows + i];
            Number times = factor->is_scalar
                               ? factor->value
                               : element_load(factor->type, library_data(&call->base, factor, 0), (int64_t)i);
            sum[j * layout->rows + i] += factor->type->is_complex
                                             ? times * (operation == CUBLAS_OP_C ? conj(value) : value)
                                             : creal(times) * value;
        }
}

static bool compute(LibraryCall *base) {
    const TransformCall *call = (TransformCall *)base;
    const LtMatrix *result = &call->matrices[TRANSFORM_RESULT];
    size_t count = result->layout.rows * result->layout.columns;
    Number *sum = calloc(count, 2 * sizeof *sum);
    if (!sum) return false;
    for (int member = 0; member < result->layout.batch; member++) {
        for (size_t i = 0; i < count; i++) sum[i] = 0;
        for (unsigned term = 0; term < TERMS; term++) add_term(call, term, member, sum, sum + count);
        lt_store(result, library_data(base, &call->operands[TRANSFORM_RESULT], member), element_type_of(CUDA_C_64F),
                 sum);
    }
    free(sum);
    return true;
}

static CUresult describe_term(TransformCall *call, unsigned term, const LtTransform *transform, const void *factor,
                              const void *address, cublasLtMatrixLayout_t given) {
    static const char *const names[][3] = {{"alpha", "A", "Adesc"}, {"beta", "B", "Bdesc"}};
    const LtLayout *result = &call->matrices[TRANSFORM_RESULT].layout, *layout = &call->matrices[term].layout;
    const ElementType *type = element_type_of(transform->scale_type);
    LibraryOperand *scalar = &call->operands[TRANSFORM_FACTORS + term];
    if (!type) return FAIL_VALUE("the scale type is %d, which is unknown", transform->scale_type);
    if (!factor || !address) return CUDA_SUCCESS;
    CUresult outcome = CUDA_SUCCESS;
    if (transform->pointer_mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR)
        library_vector(scalar, names[term][0], factor, type, (int64_t)result->rows, READS)->value = 1;
    else
        outcome = library_scalar(&call->base, scalar, names[term][0], factor, type, !transform->pointer_mode, READS);
    if (outcome || (scalar->is_on_host && scalar->value == 0)) return outcome;
    outcome = lt_read_matrix(given, names[term][2], &call->matrices[term]);
    if (outcome) return outcome;
    int operation = call->operations[term] = term ? transform->trans_b : transform->trans_a;
    uint64_t rows = operation ? layout->columns : layout->rows, columns = operation ? layout->rows : layout->columns;
    if (rows != result->rows || columns != result->columns || layout->batch != result->batch)
        return FAIL_VALUE("op(%s) is %" PRIu64 " by %" PRIu64 " in a batch of %d, but C is %" PRIu64 " by %" PRIu64
                          " in a batch of %d",
                          names[term][1], rows, columns, layout->batch, result->rows, result->columns, result->batch);
    lt_describe_matrix(&call->operands[term], names[term][1], address, &call->matrices[term],
                       term ? TIMES_BETA : TIMES_ALPHA);
    return CUDA_SUCCESS;
}

cublasStatus_t cublasLtMatrixTransform(cublasLtHandle_t handle, cublasLtMatrixTransformDesc_t transformDesc,
                                       const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc, const void *beta,
                                       const void *B, cublasLtMatrixLayout_t Bdesc, void *C,
                                       cublasLtMatrixLayout_t Cdesc, cudaStream_t stream) {
    static const CallMethods methods = {compute, LT_POINTER_MODE,
                                        .pointer_mode_setter = "cublasLtMatrixTransformDescSetAttribute"};
    TransformCall *call = LIBRARY_CALL(TransformCall, &methods);
    if (!call) return lt_status(CUDA_ERROR_OUT_OF_MEMORY);
    LtTransform transform;
    LtMatrix *target = &call->matrices[TRANSFORM_RESULT];
    CUresult result = lt_check_handle(handle) ?: lt_read(LT_TRANSFORM, transformDesc, "transformDesc", &transform)
                      ?: lt_read_matrix(Cdesc, "Cdesc", target);
    if (!result) lt_describe_matrix(&call->operands[TRANSFORM_RESULT], "C", C, target, WRITES);
    call->base.alpha = &call->operands[TRANSFORM_FACTORS];
    call->base.beta = &call->operands[TRANSFORM_FACTORS + 1];
    call->base.is_empty = !target->layout.rows || !target->layout.columns;
    result = result ?: describe_term(call, 0, &transform, alpha, A, Adesc) ?: describe_term(call, 1, &transform, beta, B, Bdesc);
    return lt_status(library_submit(&call->base, result, stream));
}
