// Builds a SparseCall from an entry point's arguments, and checks what can be known of them at the call.
#include "cuda/libs/sparse/sparse.h"

#include <string.h>

CUresult sparse_value_type(cudaDataType id, const ElementType **type) {
    *type = element_type_of(id);
    if (*type) return CUDA_SUCCESS;
    if (id == CUDA_C_16F || id == CUDA_C_16BF)
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED,
                                "the virtual device does not have 16-bit complex numbers" ON_A_REAL_GPU);
    return FAIL_VALUE("%d is no cudaDataType that cuSPARSE takes", (int)id);
}

CUresult sparse_check_range(const char *name, int64_t value, int64_t least, int64_t most) {
    if (value >= least && value <= most) return CUDA_SUCCESS;
    return FAIL_VALUE("%s is %" PRId64 ", but must be at %s %" PRId64, name, value, value < least ? "least" : "most",
                      value < least ? least : most);
}

CUresult sparse_destroy(const ObjectType *type, const void *descriptor) {
    return descriptor ? handle_destroy(type, descriptor) : CUDA_SUCCESS;
}

SparseState *sparse_state_create(void) {
    SparseState *state = calloc(1, sizeof *state);
    if (state) *state = (SparseState){.references = 1, .pivot = -1};
    return state;
}

void sparse_state_release(SparseState *state) {
    if (!state || --state->references) return;
    scratch_free(&state->memory);
    free(state);
}

void sparse_share(SparseCall *call, SparseState *state) {
    call->state = state;
    state->references++;
}

static bool run(LibraryCall *base) {
    SparseCall *call = (SparseCall *)base;
    bool had_memory = !call->compute || call->compute(call);
    scratch_free(&call->scratch);
    return had_memory;
}

static void release(LibraryCall *base) {
    SparseCall *call = (SparseCall *)base;
    sparse_state_release(call->state);
    scratch_free(&call->picks);
}

CUresult sparse_begin(SparseCall **call, cusparseHandle_t handle, bool (*compute)(SparseCall *)) {
    static const CallMethods methods = {run,
                                        sparse_inspect,
                                        sparse_inspect_afterwards,
                                        release,
                                        sparse_find_runs,
                                        .pointer_mode = "the handle's pointer mode is CUSPARSE_POINTER_MODE",
                                        .pointer_mode_setter = "cusparseSetPointerMode"};
    *call = LIBRARY_CALL(SparseCall, &methods);
    if (!*call) return CUDA_ERROR_OUT_OF_MEMORY;
    (*call)->base.operand_count = 0;
    (*call)->compute = compute;
    const SparseHandle *found = object_find(&sparse_handle_type, handle);
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    (*call)->stream = found->base.stream;
    (*call)->scalars_on_host = found->pointer_mode == CUSPARSE_POINTER_MODE_HOST;
    return CUDA_SUCCESS;
}

CUresult sparse_submit(SparseCall *call, CUresult result) {
    const LibraryOperand *workspace = call ? call->workspace : NULL;
    if (!result && workspace && workspace->columns && !call->is_told_size) library_check_size_asked();
    return call ? library_submit(&call->base, result, call->stream) : result;
}

CUresult sparse_answer(SparseCall *call, CUresult result, size_t *bufferSize) {
    if (!call) return result;
    if (call->workspace) library_note_size_asked();
    result = result ?: GIVE(bufferSize, call->workspace ? (size_t)call->workspace->columns : 0);
    operation_release(&call->base.operation);
    return result;
}

LibraryOperand *sparse_operand(SparseCall *call) {
    ASSERT(call->base.operand_count < SPARSE_OPERANDS);
    return &call->operands[call->base.operand_count++];
}

CUresult sparse_scalar(SparseCall *call, LibraryOperand **operand, const char *name, const void *address,
                       const ElementType *type, unsigned usage) {
    if (!address) return FAIL_VALUE("'%s' is null", name);
    *operand = sparse_operand(call);
    return library_scalar(&call->base, *operand, name, address, type, call->scalars_on_host, usage);
}

CUresult sparse_factors(SparseCall *call, const void *alpha, const void *beta) {
    CUresult result = sparse_scalar(call, &call->alpha, "alpha", alpha, call->compute_type, READS)
                          ?: sparse_scalar(call, &call->beta, "beta", beta, call->compute_type, READS);
    call->base.beta = call->beta;
    return result;
}

void sparse_workspace(SparseCall *call, const char *name, const void *address, size_t bytes) {
    call->workspace = library_workspace(sparse_operand(call), name, address, bytes);
    call->workspace->hint = "allocate the size that the library asks for, with these very arguments";
}

void sparse_describe(SparseCall *call, SparseMatrix *matrix, SparseNames names, unsigned index_usage,
                     unsigned value_usage) {
    static const char *const hints[] = {"offsets have one element more than there are rows, or columns for CSC",
                                        "check nnz, and the type of the indices",
                                        "check nnz, and the type of the values"};
    matrix->name = names[0];
    // Padding has values that nothing uses.
    if (value_usage == READS && matrix->format == FORMAT_SLICED_ELL) value_usage = MOVES;
    for (SparsePart part = 0; part < SPARSE_PARTS; part++) {
        unsigned usage = part == VALUES ? value_usage : index_usage;
        int64_t length = sparse_part_length(matrix, part);
        // A matrix with no entries may come with no offsets.
        if (!usage || !length || !names[1 + part] || (!matrix->count && !matrix->parts[part] && usage == READS))
            continue;
        LibraryOperand *operand = library_vector(sparse_operand(call), names[1 + part], matrix->parts[part],
                                                 part == VALUES ? matrix->type : matrix->index_type, length, usage);
        operand->batch = matrix->batch;
        operand->stride = matrix->strides[part];
        operand->hint = hints[part == OFFSETS && matrix->format == FORMAT_COO ? INDICES : part];
        operand->descriptor = &matrix->object;
        matrix->operands[part] = operand;
    }
}

CUresult sparse_take(SparseCall *call, SparseMatrix *matrix, const ObjectType *type, const void *descriptor,
                     SparseNames names, unsigned index_usage, unsigned value_usage) {
    const SparseMatrix *found = object_find(type, descriptor);
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    if (!found->index_type) return FAIL_LACKING("'%s' has 16-bit indices", names[0]);
    *matrix = *found;
    sparse_describe(call, matrix, names, index_usage, value_usage);
    return CUDA_SUCCESS;
}

CUresult dense_take(SparseCall *call, DenseMatrix *matrix, const ObjectType *type, const void *descriptor,
                    const char *name, unsigned usage) {
    const DenseMatrix *found = object_find(type, descriptor);
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    *matrix = *found;
    matrix->name = name;
    LibraryOperand *operand = matrix->operand = sparse_operand(call);
    if (type == &dense_vector_type)
        library_vector(operand, name, matrix->values, matrix->type, matrix->rows, usage);
    else
        library_matrix(operand, name, matrix->values, matrix->type, matrix->by_rows ? matrix->columns : matrix->rows,
                       matrix->by_rows ? matrix->rows : matrix->columns, "ld", matrix->step, usage);
    operand->by_rows = matrix->by_rows;
    operand->batch = matrix->batch;
    operand->stride = matrix->stride;
    operand->descriptor = &matrix->object;
    return CUDA_SUCCESS;
}

CUresult sparse_check_types(SparseCall *call, const char *allowed, cudaDataType computeType, size_t count,
                            const ElementType *const types[]) {
    char word[8] = "";
    ASSERT(count + 1 < sizeof word);
    CUresult result = sparse_value_type(computeType, &call->compute_type);
    if (result) return result;
    const ElementType *compute = call->compute_type;
    call->arithmetic = compute->is_integer             ? element_type_of(CUDA_R_64F)
                       : compute->size < sizeof(float) ? element_type_of(CUDA_R_32F)
                                                       : compute;
    for (size_t i = 0; i <= count; i++) word[i] = (i < count ? types[i] : compute)->letter;
    if (strstr(allowed, word)) return CUDA_SUCCESS;
    Text names = {0};
    for (size_t i = 0; i < count; i++) text_printf(&names, "%s%s", i ? ", " : "", types[i]->name);
    FAIL_LACKING("cuSPARSE has no such routine for operands of %s, computed in %s\nhint: give the descriptors and "
                 "computeType the same type",
                 text_string(&names), compute->name);
    text_free(&names);
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult sparse_check_format(const SparseMatrix *matrix, unsigned formats) {
    if (formats >> matrix->format & 1) return CUDA_SUCCESS;
    FAIL_LACKING("'%s' is %s, which this routine does not take with these arguments\nhint: convert it to CSR",
                 matrix->name, sparse_format_names[matrix->format]);
    call_also_at(ROLE_ORIGIN, matrix->object.created_at, "described by %s", matrix->object.created_by);
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult sparse_check_operation(const char *name, int operation, const ElementType *type) {
    if (operation == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE && !type->is_complex)
        return FAIL_VALUE(
            "%s is the conjugate transpose, but %s is not complex\nhint: use CUSPARSE_OPERATION_TRANSPOSE", name,
            type->name);
    return sparse_check_range(name, operation, 0, CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE);
}

static CUresult fail_shapes(const SparseShape *shapes, size_t count, const char *hint) {
    Text text = {0};
    for (const SparseShape *shape = shapes; shape < shapes + count; shape++) {
        text_printf(&text, "%s'%s'%s ", shape == shapes ? "" : ", ", shape->name,
                    shape->operation ? " transposed" : "");
        if (shape->descriptor->type == &dense_vector_type || shape->descriptor->type == &sparse_vector_type)
            text_printf(&text, "has %" PRId64 " elements", shape->rows * shape->columns);
        else
            text_printf(&text, "is %" PRId64 " by %" PRId64, shape->rows, shape->columns);
        if (shape->batch > 1) text_printf(&text, " in a batch of %d", shape->batch);
    }
    FAIL_VALUE("the dimensions do not fit: %s\nhint: %s", text_string(&text), hint);
    text_free(&text);
    for (const SparseShape *shape = shapes; shape < shapes + count; shape++)
        call_also_at(ROLE_ORIGIN, shape->descriptor->created_at, "'%s' described by %s", shape->name,
                     shape->descriptor->created_by);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult sparse_check_product(SparseShape left, SparseShape right, SparseShape result) {
    const SparseShape shapes[] = {left, right, result};
    if (left.columns != right.rows || left.rows != result.rows || right.columns != result.columns)
        return fail_shapes(shapes, COUNT_OF(shapes),
                           "an m by k matrix times a k by n one is m by n, and a vector is one column");
    if ((left.batch > 1 && left.batch != result.batch) || (right.batch > 1 && right.batch != result.batch) ||
        (left.batch == 1 && right.batch == 1 && result.batch > 1 && result.descriptor->type == &dense_matrix_type))
        return fail_shapes(shapes, COUNT_OF(shapes),
                           "the batches are all of one size, though one factor may be a single matrix");
    return CUDA_SUCCESS;
}

CUresult sparse_check_alike(SparseShape one, SparseShape other) {
    if (one.rows == other.rows && one.columns == other.columns) return CUDA_SUCCESS;
    return fail_shapes((SparseShape[]){one, other}, 2, "they must be the same");
}
