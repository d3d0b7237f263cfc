// SpGEMM: C = alpha A B + beta C, all sparse. One step finds C's pattern and tells the descriptor its size; the program
// allocates, and a later step fills C in. Meanwhile the product is kept on the host.
#include "cuda/libs/sparse/sparse.h"

typedef struct SpgemmPlan {
    DriverObject object;
    SparseState *state; // NULL until the pattern has been sought
    int64_t rows, columns, products;
    const ElementType *type;
    const void *kept; // the workspace that later steps read
    bool is_estimated;
} SpgemmPlan;

static const ObjectType plan_type = {"SpGEMM descriptor", CUDA_ERROR_INVALID_VALUE};

enum { WORKSPACE_BYTES = 256 };

// What a step does, as a call's `option`.
enum { COUNTS = 1, FINDS_PATTERN = 2, MULTIPLIES = 4, STORES_PATTERN = 8, STORES_VALUES = 16 };

static int rising(const void *one, const void *other) {
    int64_t left = *(const int64_t *)one, right = *(const int64_t *)other;
    return (left > right) - (left < right);
}

// Gives the number of columns in row `i` of the product, and lists them if `columns` is not NULL.
static int64_t list_row(const Lines *a, const Lines *b, int64_t i, int64_t mark, int64_t *marks, int64_t *columns) {
    int64_t count = 0;
    for (int64_t at = line_start(a, i); at < line_start(a, i + 1); at++)
        for (int64_t k = line_index(a, at), in = line_start(b, k), end = line_start(b, k + 1); in < end; in++) {
            int64_t column = line_index(b, in);
            if (marks[column] == mark) continue;
            marks[column] = mark;
            if (columns) columns[count] = column;
            count++;
        }
    return count;
}

static bool find_pattern(SparseCall *call, const Lines *a, const Lines *b) {
    SparseState *state = call->state;
    int64_t *marks = scratch_take(&call->scratch, call->sparse[2].columns, sizeof *marks);
    int64_t *offsets = scratch_take(&state->memory, a->count + 1, sizeof *offsets);
    if (!marks || !offsets) return false;
    for (int64_t i = 0; i < a->count; i++) offsets[i + 1] = offsets[i] + list_row(a, b, i, i + 1, marks, NULL);
    int64_t *columns = scratch_take(&state->memory, offsets[a->count], sizeof *columns);
    state->lines = (Lines){a->count, offsets, columns, true,
                           .values = scratch_take(&state->memory, offsets[a->count], call->arithmetic->size)};
    if (!columns || !state->lines.values) return false;
    for (int64_t i = 0; i < a->count; i++)
        qsort(columns + offsets[i], list_row(a, b, i, -i - 1, marks, columns + offsets[i]), sizeof *columns, rising);
    return state->is_ready = true;
}

static void store_values(const SparseCall *call) {
    const SparseMatrix *c = &call->sparse[2];
    void *values = sparse_part(call, c, VALUES, 0);
    for (int64_t at = 0; at < c->count; at++) {
        Number product = element_load(call->arithmetic, call->state->lines.values, at), beta = call->beta->value;
        element_store(c->type, values, at,
                      call->alpha->value * product + (beta == 0 ? 0 : beta * element_load(c->type, values, at)));
    }
}

static bool compute(SparseCall *call) {
    SparseState *state = call->state;
    Lines a, b;
    if (call->option & (COUNTS | FINDS_PATTERN | MULTIPLIES)) {
        if (!sparse_lines(call, &call->sparse[0], 0, 0, &a) || !sparse_lines(call, &call->sparse[1], 0, 0, &b))
            return false;
        for (int64_t at = 0; call->option & COUNTS && at < line_start(&a, a.count); at++)
            state->total += line_start(&b, line_index(&a, at) + 1) - line_start(&b, line_index(&a, at));
        if (call->option & FINDS_PATTERN && !find_pattern(call, &a, &b)) return false;
    }
    if (call->option & MULTIPLIES) {
        void *row = scratch_take(&call->scratch, call->sparse[2].columns, call->arithmetic->size);
        if (!row) return false;
        sparse_loops(call)->multiply_sparse(&a, &b, &state->lines, row);
    }
    if (call->option & STORES_PATTERN) lines_store_pattern(call, &call->sparse[2], &state->lines);
    if (call->option & STORES_VALUES) store_values(call);
    return true;
}

static bool is_ready(SparseCall *call) { return call->state->is_ready; }

typedef struct SpgemmArguments {
    cusparseHandle_t handle;
    int opA, opB;
    const void *matA, *matB, *matC;
    unsigned alg;
    const void *descriptor, *alpha, *beta;
    const cudaDataType *compute_type; // NULL for a step that is not told
} SpgemmArguments;

// With no buffer, a step only gives its size.
typedef struct SpgemmBuffer {
    const char *name;
    size_t *size;
    void *address;
} SpgemmBuffer;

static CUresult describe(SparseCall *call, const SpgemmArguments *given) {
    SparseMatrix *a = &call->sparse[0], *b = &call->sparse[1], *c = &call->sparse[2];
    unsigned indices = call->option & (COUNTS | FINDS_PATTERN | MULTIPLIES) ? READS : 0,
             values = call->option & MULTIPLIES ? READS : 0;
    CUresult result = sparse_take(call, a, &sparse_matrix_type, given->matA, NAMES("matA"), indices, values)
        ?: sparse_take(call, b, &sparse_matrix_type, given->matB, NAMES("matB"), indices, values)
        ?: sparse_take(call, c, &sparse_matrix_type, given->matC, NAMES("matC"), call->option & STORES_PATTERN ? WRITES : 0, call->option & STORES_VALUES ? TIMES_BETA | WRITES : 0)
        ?: sparse_check_format(a, IN(CSR)) ?: sparse_check_format(b, IN(CSR)) ?: sparse_check_format(c, IN(CSR))
        ?: sparse_check_range("alg", given->alg, 0, CUSPARSE_SPGEMM_ALG3);
    if (!result && (given->opA || given->opB))
        return FAIL_LACKING("SpGEMM takes no transposes\nhint: make one with cusparseCsr2cscEx2");
    return result ?: sparse_check_product(SHAPE(a, 0), SHAPE(b, 0), SHAPE(c, 0))
        ?: CHECK_TYPES(call, "SSSS DDDD CCCC ZZZZ HHHH TTTT HHHS TTTS", given->compute_type ? *given->compute_type : c->type->id, a->type, b->type, c->type);
}

static CUresult take_buffer(SparseCall *call, const SpgemmBuffer *buffer) {
    if (!buffer->address)
        return check_out(buffer->size, sizeof(size_t), "bufferSize") ?: (*buffer->size = WORKSPACE_BYTES, CUDA_SUCCESS);
    CUresult result = check_in(buffer->size, sizeof(size_t), "bufferSize");
    if (!result && *buffer->size < WORKSPACE_BYTES)
        return FAIL_ARGUMENT(
            FAILED_WORK_AREA,
            "'%s' is said to have %zu bytes, but needs %d\nhint: call once with a null buffer, to learn its size",
            buffer->name, *buffer->size, WORKSPACE_BYTES);
    if (!result) sparse_workspace(call, buffer->name, buffer->address, *buffer->size);
    return result;
}

static CUresult use_pattern(SparseCall *call, const SpgemmPlan *plan) {
    const SparseMatrix *c = &call->sparse[2];
    const SparseState *state = plan->state;
    if (!state)
        return FAIL_VALUE("the product's pattern has not been found yet\nhint: first call cusparseSpGEMM_compute, or "
                          "cusparseSpGEMMreuse_nnz, with its buffers");
    if (c->rows != plan->rows || c->columns != plan->columns || c->type != plan->type ||
        (state->is_ready && c->count != line_start(&state->lines, c->rows)))
        return FAIL_VALUE("'matC' is not the matrix that the earlier steps were given\nhint: keep its descriptor, and "
                          "give it its arrays with cusparseCsrSetPointers");
    sparse_share(call, plan->state);
    call->inspect = is_ready;
    library_workspace(sparse_operand(call), "the earlier step's externalBuffer", plan->kept, WORKSPACE_BYTES)->usage =
        MOVES;
    return CUDA_SUCCESS;
}

// Runs a step whose outcome the host needs, and notes that in the descriptors.
static CUresult run_and_learn(SparseCall *call, const SpgemmArguments *given, const void *kept) {
    SparseState *state = sparse_state_create();
    if (!state) return sparse_submit(call, CUDA_ERROR_OUT_OF_MEMORY);
    int work = call->option;
    sparse_share(call, state);
    call->base.waits = true;
    SpgemmPlan *plan;
    SparseMatrix *c;
    CUresult result = sparse_submit(call, CUDA_SUCCESS) ?: handle_find(&plan_type, given->descriptor, &plan)
             ?: handle_find(&sparse_matrix_type, given->matC, &c);
    if (!result && work & COUNTS) plan->products = state->total, plan->is_estimated = true;
    if (!result && work & FINDS_PATTERN) {
        SparseState *old = plan->state;
        *plan =
            (SpgemmPlan){plan->object, state, c->rows, c->columns, plan->products, c->type, kept, plan->is_estimated};
        c->count = state->is_ready ? line_start(&state->lines, c->rows) : 0;
        state = old;
    }
    sparse_state_release(state);
    return result;
}

static cusparseStatus_t take_step(SpgemmArguments given, int work, const SpgemmBuffer *buffers, size_t count) {
    SparseCall *call;
    SpgemmPlan *plan = NULL;
    CUresult result = sparse_begin(&call, given.handle, compute) ?: handle_find(&plan_type, given.descriptor, &plan);
    if (!call) return sparse_status(result);
    call->option = work;
    call->is_told_size = true;
    result = result ?: describe(call, &given);
    for (size_t i = 0; i < count; i++) result = result ?: take_buffer(call, &buffers[i]);
    if (count && !call->workspace) return sparse_status(sparse_answer(call, result, &(size_t){0}));
    if (!result && work & FINDS_PATTERN && !plan->is_estimated)
        call_report(
            KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
            "is given a descriptor whose work has not been estimated\nhint: first call the routine that ends in "
            "_workEstimation twice: for the size of its buffer, and then with that buffer");
    if (!result && work & (COUNTS | FINDS_PATTERN))
        return sparse_status(run_and_learn(call, &given, buffers[count - 1].address));
    if (work & (STORES_PATTERN | STORES_VALUES)) result = result ?: use_pattern(call, plan);
    if (work & STORES_VALUES) result = result ?: sparse_factors(call, given.alpha, given.beta);
    return sparse_status(sparse_submit(call, result));
}

#define FIRST cusparseHandle_t handle, cusparseOperation_t opA, cusparseOperation_t opB
#define LAST cusparseSpGEMMAlg_t alg, cusparseSpGEMMDescr_t descr
#define BARE FIRST, cusparseConstSpMatDescr_t matA, cusparseConstSpMatDescr_t matB, cusparseSpMatDescr_t matC, LAST
#define FULL \
    FIRST, const void *alpha, cusparseConstSpMatDescr_t matA, cusparseConstSpMatDescr_t matB, const void *beta, \
        cusparseSpMatDescr_t matC, cudaDataType type, LAST
#define GIVEN(...) \
    (SpgemmArguments) { handle, opA, opB, matA, matB, matC, alg, descr, __VA_ARGS__ }
#define WITH_BUFFER(n) size_t *bufferSize##n, void *externalBuffer##n
#define BUFFER(n) \
    (SpgemmBuffer) { "externalBuffer" #n, bufferSize##n, externalBuffer##n }

cusparseStatus_t cusparseSpGEMM_workEstimation(FULL, WITH_BUFFER(1)) {
    return take_step(GIVEN(alpha, beta, &type), COUNTS, &BUFFER(1), 1);
}

cusparseStatus_t cusparseSpGEMM_estimateMemory(FULL, float chunk_fraction, WITH_BUFFER(3), size_t *bufferSize2) {
    if (alg == CUSPARSE_SPGEMM_ALG3 && !(chunk_fraction > 0 && chunk_fraction <= 1))
        return sparse_status(FAIL_VALUE("chunk_fraction is %g, but must be above 0 and at most 1", chunk_fraction));
    return take_step(GIVEN(alpha, beta, &type), 0, &BUFFER(3), 1)
               ?: sparse_status(bufferSize2 ? GIVE(bufferSize2, WORKSPACE_BYTES) : CUDA_SUCCESS);
}

cusparseStatus_t cusparseSpGEMM_compute(FULL, WITH_BUFFER(2)) {
    return take_step(GIVEN(alpha, beta, &type), FINDS_PATTERN | MULTIPLIES, &BUFFER(2), 1);
}

cusparseStatus_t cusparseSpGEMM_copy(FULL) {
    return take_step(GIVEN(alpha, beta, &type), STORES_PATTERN | STORES_VALUES, NULL, 0);
}

cusparseStatus_t cusparseSpGEMMreuse_workEstimation(BARE, WITH_BUFFER(1)) {
    return take_step(GIVEN(), COUNTS, &BUFFER(1), 1);
}

cusparseStatus_t cusparseSpGEMMreuse_nnz(BARE, WITH_BUFFER(2), WITH_BUFFER(3), WITH_BUFFER(4)) {
    return take_step(GIVEN(), FINDS_PATTERN, (SpgemmBuffer[]){BUFFER(2), BUFFER(3), BUFFER(4)}, 3);
}

cusparseStatus_t cusparseSpGEMMreuse_copy(BARE, WITH_BUFFER(5)) {
    return take_step(GIVEN(), STORES_PATTERN, &BUFFER(5), 1);
}

cusparseStatus_t cusparseSpGEMMreuse_compute(FULL) {
    return take_step(GIVEN(alpha, beta, &type), MULTIPLIES | STORES_VALUES, NULL, 0);
}

cusparseStatus_t cusparseSpGEMM_createDescr(cusparseSpGEMMDescr_t *descr) {
    SpgemmPlan *made;
    return sparse_status(HANDLE_CREATE(&plan_type, descr, &made));
}

cusparseStatus_t cusparseSpGEMM_destroyDescr(cusparseSpGEMMDescr_t descr) {
    SpgemmPlan *plan = object_peek(&plan_type, descr);
    if (plan) sparse_state_release(plan->state);
    return sparse_status(sparse_destroy(&plan_type, descr));
}

cusparseStatus_t cusparseSpGEMM_getNumProducts(cusparseSpGEMMDescr_t descr, int64_t *num_prods) {
    SpgemmPlan *plan;
    return sparse_status(handle_find(&plan_type, descr, &plan) ?: GIVE(num_prods, plan->products));
}
