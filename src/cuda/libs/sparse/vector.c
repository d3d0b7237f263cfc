// The routines on a sparse vector x and a dense vector y.
#include "cuda/libs/sparse/sparse.h"

#include <string.h>

#define VECTOR_TYPES "SSS DDD CCC ZZZ HHS TTS"

typedef struct VectorPair {
    const ElementType *type;
    Lines x;
    int64_t count;
    char *values, *y;
} VectorPair;

static VectorPair pair_of(const SparseCall *call) {
    const SparseMatrix *x = call->sparse;
    return (VectorPair){x->type,
                        {.indices = sparse_part(call, x, INDICES, 0), is_wide(x), .base = x->base},
                        x->count,
                        sparse_part(call, x, VALUES, 0),
                        library_data(&call->base, call->dense->operand, 0)};
}

static ALWAYS_INLINE void move_all(VectorPair pair, bool gathers, size_t size) {
    for (int64_t at = 0; at < pair.count; at++) {
        char *own = pair.values + at * size, *indexed = pair.y + line_index(&pair.x, at) * size;
        memmove(gathers ? own : indexed, gathers ? indexed : own, size);
    }
}

// With a constant size, a move is one instruction.
static ALWAYS_INLINE bool move(const SparseCall *call, bool gathers) {
    VectorPair pair = pair_of(call);
    switch (pair.type->size) {
    case sizeof(float): move_all(pair, gathers, sizeof(float)); break;
    case sizeof(double): move_all(pair, gathers, sizeof(double)); break;
    default: move_all(pair, gathers, pair.type->size);
    }
    return true;
}

static bool gather(SparseCall *call) { return move(call, true); }
static bool scatter(SparseCall *call) { return move(call, false); }

// Only the indexed elements of y take part, and they keep whether they were written.
static void carry(SparseCall *call) {
    const LibraryOperand *x = call->sparse->operands[VALUES], *y = call->dense->operand;
    VectorPair pair = pair_of(call);
    size_t size = pair.type->size;
    bool gathers = call->compute == gather;
    if (!x || !(argument_has_gap(y->address, y->columns * size) || argument_has_gap(x->address, x->columns * size)))
        return;
    for (int64_t at = 0; at < pair.count; at++) {
        uint64_t own = x->address + at * size, indexed = y->address + line_index(&pair.x, at) * size;
        argument_carry(gathers ? own : indexed, gathers ? indexed : own, size);
    }
}

// x, as a column, times the 1 by 1 matrix that holds 1.
static bool add(SparseCall *call) {
    Lines x;
    DenseView y;
    Number one;
    if (!sparse_lines(call, call->sparse, 0, CUSPARSE_OPERATION_TRANSPOSE, &x) ||
        !dense_view(call, call->dense, 0, 0, &y))
        return false;
    element_store(call->arithmetic, &one, 0, 1);
    call->met_bad_index =
        !sparse_loops(call)->multiply(&x, (DenseView){&one, 1, 1, 1}, y, call->alpha->value, call->beta->value);
    dense_store(call, call->dense, 0, &y);
    return true;
}

static bool rotate(SparseCall *call) {
    VectorPair pair = pair_of(call);
    const ElementType *type = pair.type;
    Number cosine = call->alpha->value, sine = call->beta->value;
    for (int64_t at = 0; at < pair.count; at++) {
        int64_t i = line_index(&pair.x, at);
        Number x = element_load(type, pair.values, at), y = element_load(type, pair.y, i);
        element_store(type, pair.values, at, cosine * x + sine * y);
        element_store(type, pair.y, i, cosine * y - sine * x);
    }
    return true;
}

static bool dot(SparseCall *call) {
    Lines x;
    DenseView y;
    Number sum = 0;
    if (!sparse_lines(call, call->sparse, 0, call->option, &x) || !dense_view(call, call->dense, 0, 0, &y))
        return false;
    x.are_columns = false;
    call->met_bad_index = !sparse_loops(call)->multiply(&x, y, (DenseView){&sum, 1, 1, 1}, 1, 0);
    LibraryOperand *result = call->others[0];
    result->value = element_load(call->arithmetic, &sum, 0);
    if (!result->usage) element_store(result->type, (void *)result->address, 0, result->value); // see keep_for_graph
    return true;
}

// With a NULL `compute_type`, the scalars have the values' type, or are floats where that is narrower.
static CUresult begin(SparseCall **made, cusparseHandle_t handle, bool (*compute)(SparseCall *), const void *vecX,
                      unsigned x_usage, const void *vecY, unsigned y_usage, const char *types,
                      const cudaDataType *compute_type) {
    CUresult result = sparse_begin(made, handle, compute);
    if (result) return result;
    SparseCall *call = *made;
    SparseMatrix *x = call->sparse;
    DenseMatrix *y = call->dense;
    result = sparse_take(call, x, &sparse_vector_type, vecX, NAMES("vecX"), READS, x_usage)
                 ?: dense_take(call, y, &dense_vector_type, vecY, "vecY", y_usage);
    if (result) return result;
    call->checks_indices = compute == add || compute == dot;
    if (compute == gather || compute == scatter) call->finish = carry;
    SparseShape shape = {x->name, x->columns, 1, &x->object};
    cudaDataType scalars = compute_type ? *compute_type : x->type->size < sizeof(float) ? CUDA_R_32F : x->type->id;
    return sparse_check_alike(shape, SHAPE(y, 0)) ?: CHECK_TYPES(call, types, scalars, x->type, y->type);
}

cusparseStatus_t cusparseGather(cusparseHandle_t handle, cusparseConstDnVecDescr_t vecY, cusparseSpVecDescr_t vecX) {
    SparseCall *call;
    CUresult result = begin(&call, handle, gather, vecX, WRITES, vecY, MOVES, VECTOR_TYPES " BBS", NULL);
    return sparse_status(sparse_submit(call, result));
}

cusparseStatus_t cusparseScatter(cusparseHandle_t handle, cusparseConstSpVecDescr_t vecX, cusparseDnVecDescr_t vecY) {
    SparseCall *call;
    CUresult result = begin(&call, handle, scatter, vecX, MOVES, vecY, CARRIED, VECTOR_TYPES " BBS", NULL);
    return sparse_status(sparse_submit(call, result));
}

cusparseStatus_t cusparseAxpby(cusparseHandle_t handle, const void *alpha, cusparseConstSpVecDescr_t vecX,
                               const void *beta, cusparseDnVecDescr_t vecY) {
    SparseCall *call;
    CUresult result = begin(&call, handle, add, vecX, READS, vecY, TIMES_BETA | WRITES, VECTOR_TYPES, NULL)
                          ?: sparse_factors(call, alpha, beta);
    return sparse_status(sparse_submit(call, result));
}

cusparseStatus_t cusparseRot(cusparseHandle_t handle, const void *c_coeff, const void *s_coeff,
                             cusparseSpVecDescr_t vecX, cusparseDnVecDescr_t vecY) {
    SparseCall *call;
    CUresult result = begin(&call, handle, rotate, vecX, UPDATES, vecY, MOVES | CARRIED, VECTOR_TYPES, NULL)
                      ?: sparse_scalar(call, &call->alpha, "c_coeff", c_coeff, call->compute_type, READS)
                      ?: sparse_scalar(call, &call->beta, "s_coeff", s_coeff, call->compute_type, READS);
    if (!result) call->indexed = call->dense;
    return sparse_status(sparse_submit(call, result));
}

static CUresult begin_dot(SparseCall **call, cusparseHandle_t handle, int opX, const void *vecX, const void *vecY,
                          cudaDataType computeType) {
    return begin(call, handle, dot, vecX, READS, vecY, MOVES, VECTOR_TYPES " BBI BBS", &computeType)
               ?: sparse_check_operation("opX", opX, (*call)->compute_type);
}

// A captured call cannot wait for a result on the host. As on a card, each run of the graph stores it there.
static CUresult keep_for_graph(SparseCall *call) {
    CUstreamCaptureStatus status;
    CUresult result = cuStreamIsCapturing(call->stream, &status);
    if (result || !status || !call->scalars_on_host) return result;
    call->base.waits = false;
    call->others[0]->usage = 0;
    return CUDA_SUCCESS;
}

cusparseStatus_t cusparseSpVV_bufferSize(cusparseHandle_t handle, cusparseOperation_t opX,
                                         cusparseConstSpVecDescr_t vecX, cusparseConstDnVecDescr_t vecY,
                                         UNUSED const void *sum, cudaDataType computeType, size_t *bufferSize) {
    SparseCall *call;
    CUresult result = begin_dot(&call, handle, opX, vecX, vecY, computeType);
    return sparse_status(sparse_answer(call, result, bufferSize));
}

cusparseStatus_t cusparseSpVV(cusparseHandle_t handle, cusparseOperation_t opX, cusparseConstSpVecDescr_t vecX,
                              cusparseConstDnVecDescr_t vecY, void *sum, cudaDataType computeType,
                              UNUSED void *externalBuffer) {
    SparseCall *call;
    CUresult result = begin_dot(&call, handle, opX, vecX, vecY, computeType)
             ?: sparse_scalar(call, call->others, "result", sum, call->compute_type, WRITES) ?: keep_for_graph(call);
    if (!result) call->indexed = call->dense, call->option = opX;
    return sparse_status(sparse_submit(call, result));
}
