// SpSV and SpSM. As on a card, the analysis keeps the triangle's values, and a solve sees later ones only if it is told
// of them. The triangle is kept on the host; the workspace holds a mark of the analysis that owns it.
#include "cuda/libs/sparse/sparse.h"

#include <string.h>

typedef struct SolvePlan {
    DriverObject object;
    SparseState *state; // NULL before the analysis
    SparseMatrix matrix;
    int operation;
    const void *workspace;
    const char *analysed_by;
    HostStack analysed_at;
} SolvePlan;

static const ObjectType vector_plan_type = {"SpSV descriptor", CUDA_ERROR_INVALID_VALUE};
static const ObjectType matrix_plan_type = {"SpSM descriptor", CUDA_ERROR_INVALID_VALUE};

static size_t workspace_bytes(const SparseMatrix *matrix) { return 256 + matrix->rows * sizeof(int32_t); }

static void load_diagonal(const SparseCall *call, const void *values, const int64_t *places) {
    for (int64_t i = 0; call->state->diagonal && i < call->sparse->rows; i++) {
        Number value = places && places[i] < 0 ? 0 : element_load(call->arithmetic, values, places ? places[i] : i);
        element_store(call->arithmetic, call->state->diagonal, i,
                      call->op_a == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE ? conj(value) : value);
    }
}

static void load_values(const SparseCall *call, const void *values) {
    lines_load(&call->state->lines, call->arithmetic, call->arithmetic, values,
               call->op_a == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE);
    load_diagonal(call, values, call->state->diagonal_places);
}

static bool find_diagonal(SparseCall *call) {
    const SparseMatrix *a = call->sparse;
    SparseEntries entries;
    if (a->diagonal_type == CUSPARSE_DIAG_TYPE_UNIT) return true;
    int64_t *places = call->state->diagonal_places = scratch_take(&call->state->memory, a->rows, sizeof *places);
    if (!places || !sparse_entries(call, a, 0, &entries)) {
        finding_our_failure("no memory to serve %s", call->base.operation.call);
        return false;
    }
    memset(places, -1, a->rows * sizeof *places);
    for (const SparseEntry *entry = entries.items; entry < entries.items + entries.count; entry++)
        if (entry->row == entry->column) places[entry->row] = entry->place;
    for (int64_t i = 0; i < a->rows; i++)
        if (places[i] < 0)
            return sparse_report(call, a, SEVERITY_WARNING,
                                 "a solve divides by it; if the diagonal is all ones, set CUSPARSE_SPMAT_DIAG_TYPE to "
                                 "CUSPARSE_DIAG_TYPE_UNIT",
                                 "whose row %" PRId64 " has no entry on the diagonal", i + a->base);
    return true;
}

static bool analyse(SparseCall *call) {
    const SparseMatrix *a = call->sparse;
    SparseState *state = call->state;
    SparseEntries entries;
    if (!sparse_entries(call, a, 0, &entries)) return false;
    int64_t kept = 0;
    for (const SparseEntry *entry = entries.items; entry < entries.items + entries.count; entry++)
        if (a->fill_mode == CUSPARSE_FILL_MODE_UPPER ? entry->row < entry->column : entry->row > entry->column)
            entries.items[kept++] = *entry;
    entries.count = kept;
    if (!lines_of_entries(&state->memory, entries, a->rows, call->op_a, &state->lines)) return false;
    state->lines.values = scratch_take(&state->memory, kept, a->type->size);
    if (state->diagonal_places) state->diagonal = scratch_take(&state->memory, a->rows, a->type->size);
    if (!state->lines.values || (state->diagonal_places && !state->diagonal)) return false;
    load_values(call, sparse_part(call, a, VALUES, 0));
    memcpy(library_data(&call->base, call->workspace, 0), &state, sizeof state);
    return state->is_ready = true;
}

static bool owns_workspace(SparseCall *call) {
    if (!call->state->is_ready) return false;
    return !memcmp(library_data(&call->base, call->workspace, 0), &call->state, sizeof call->state) ||
           sparse_report(call, call->sparse, SEVERITY_ERROR,
                         "each descriptor needs a buffer of its own, untouched from its analysis to its last solve",
                         "but the buffer that holds its analysis has been overwritten");
}

static bool solve(SparseCall *call) {
    DenseView b, c = dense_in_place(call, &call->dense[1], 0);
    if (!dense_view(call, &call->dense[0], 0, call->op_b, &b)) return false;
    if (b.data && b.data == c.data && (b.row_step != c.row_step || b.column_step != c.column_step) &&
        !dense_copy(call, &b, call->arithmetic, false))
        return false;
    bool is_upper = (call->sparse->fill_mode == CUSPARSE_FILL_MODE_UPPER) == !call->op_a;
    sparse_loops(call)->solve(&call->state->lines, call->state->diagonal, is_upper, b, c, call->alpha->value);
    return true;
}

static bool update(SparseCall *call) {
    const void *values = library_data(&call->base, call->others[0], 0);
    if (call->option == CUSPARSE_SPSV_UPDATE_DIAGONAL)
        load_diagonal(call, values, NULL);
    else
        load_values(call, values);
    return true;
}

static CUresult use_analysis(SparseCall *call, const SolvePlan *plan) {
    if (!plan->state)
        return FAIL_ARGUMENT(FAILED_START,
                             "the %s has had no analysis\nhint: call the routine that ends in _analysis first",
                             plan->object.type->name);
    const SparseMatrix *a = call->sparse;
    if (a->rows != plan->matrix.rows || a->type != plan->matrix.type || call->op_a != plan->operation) {
        FAIL_VALUE("the analysis was of another matrix or operation\nhint: each matrix, and its transpose, needs a "
                   "descriptor and an analysis of its own");
        call_also_at(ROLE_ORIGIN, plan->analysed_at, "analysed by %s", plan->analysed_by);
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (a->fill_mode != plan->matrix.fill_mode || a->diagonal_type != plan->matrix.diagonal_type) {
        call_report(KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
                    "is given a matrix whose fill mode or diagonal type is not that of the analysis\nhint: each "
                    "triangle needs a descriptor and an analysis of its own; set its attributes before that");
        call_also_at(ROLE_ORIGIN, plan->analysed_at, "analysed by %s", plan->analysed_by);
    }
    call->sparse->fill_mode = plan->matrix.fill_mode;
    call->inspect = owns_workspace;
    sparse_share(call, plan->state);
    sparse_workspace(call, "the analysis's externalBuffer", plan->workspace, workspace_bytes(a));
    call->workspace->usage = MOVES;
    return CUDA_SUCCESS;
}

static CUresult start_analysis(SparseCall *call, SolvePlan *plan, const void *workspace) {
    SparseState *state = sparse_state_create();
    if (!state) return CUDA_ERROR_OUT_OF_MEMORY;
    sparse_state_release(plan->state);
    *plan = (SolvePlan){plan->object, state, *call->sparse, call->op_a, workspace, call_name(), call_stack()};
    call->inspect = find_diagonal;
    sparse_share(call, state);
    return CUDA_SUCCESS;
}

typedef enum SolveStep { SOLVE_SIZE, SOLVE_ANALYSIS, SOLVE_RUN } SolveStep;

static cusparseStatus_t take_step(SolveStep step, const ObjectType *plan_type, cusparseHandle_t handle, int opA,
                                  int opB, const void *alpha, const void *matA, const void *input, const void *output,
                                  cudaDataType computeType, unsigned alg, const void *descriptor, void *last) {
    SparseCall *call;
    SolvePlan *plan = NULL;
    CUresult result =
        sparse_begin(&call, handle, step == SOLVE_RUN ? solve : analyse) ?: handle_find(plan_type, descriptor, &plan);
    if (!call) return sparse_status(result);
    bool of_vectors = plan_type == &vector_plan_type, runs = step == SOLVE_RUN;
    const ObjectType *dense_type = of_vectors ? &dense_vector_type : &dense_matrix_type;
    SparseMatrix *a = call->sparse;
    DenseMatrix *b = &call->dense[0], *c = &call->dense[1];
    call->op_a = opA;
    call->op_b = opB;
    result = result ?: sparse_take(call, a, &sparse_matrix_type, matA, NAMES("matA"), runs ? 0 : READS, runs ? 0 : READS)
             ?: sparse_check_operation("opA", opA, a->type) ?: CHECK_RANGE(alg, 0, 0)
             ?: sparse_check_format(a, IN(CSR) | IN(COO) | IN(SLICED_ELL));
    if (!result && a->rows != a->columns)
        result = FAIL_VALUE("'matA' is %" PRId64 " by %" PRId64 ", but must be square", a->rows, a->columns);
    if (!result && opB == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE)
        result = FAIL_LACKING("opB cannot be the conjugate transpose");
    // The steps before the solve may go without its vectors.
    if (runs || (input && output))
        result = result ?: dense_take(call, b, dense_type, input, of_vectors ? "vecX" : "matB", runs ? READS : 0)
                 ?: dense_take(call, c, dense_type, output, of_vectors ? "vecY" : "matC", runs ? WRITES : 0)
                 ?: sparse_check_operation("opB", opB, b->type)
             ?: sparse_check_product(SHAPE(a, opA), SHAPE(c, 0), SHAPE(b, opB));
    result =
        result
            ?: CHECK_TYPES(call, "SSSS DDDD CCCC ZZZZ", computeType, a->type, b->type ?: a->type, c->type ?: a->type);
    if (!result && !runs) sparse_workspace(call, "externalBuffer", last, workspace_bytes(a));
    if (step == SOLVE_SIZE) return sparse_status(sparse_answer(call, result, last));
    result = result
                 ?: runs ? use_analysis(call, plan)
                               ?: sparse_scalar(call, &call->alpha, "alpha", alpha, call->compute_type, READS)
                         : start_analysis(call, plan, last);
    return sparse_status(sparse_submit(call, result));
}

static cusparseStatus_t update_matrix(const ObjectType *plan_type, cusparseHandle_t handle, const void *descriptor,
                                      const void *newValues, int updatePart) {
    SparseCall *call;
    SolvePlan *plan;
    CUresult result = sparse_begin(&call, handle, update) ?: handle_find(plan_type, descriptor, &plan)
             ?: CHECK_RANGE(updatePart, 0, 1);
    if (result) return sparse_status(sparse_submit(call, result));
    SparseMatrix *a = call->sparse;
    *a = plan->matrix;
    memset(a->operands, 0, sizeof a->operands);
    call->op_a = plan->operation;
    call->arithmetic = a->type;
    call->option = updatePart;
    result = use_analysis(call, plan);
    if (!result) {
        call->workspace->usage |= WRITES;
        call->others[0] = library_vector(sparse_operand(call), "newValues", newValues, a->type,
                                         updatePart ? a->rows : a->count, a->slice ? MOVES : READS);
    }
    return sparse_status(sparse_submit(call, result));
}

static cusparseStatus_t destroy(const ObjectType *plan_type, const void *descriptor) {
    SolvePlan *plan = object_peek(plan_type, descriptor);
    if (plan) sparse_state_release(plan->state);
    return sparse_status(sparse_destroy(plan_type, descriptor));
}

#define SOLVER(Name, plan_type, PARAMETERS, ARGUMENTS) \
    cusparseStatus_t cusparse##Name##_createDescr(cusparse##Name##Descr_t *descr) { \
        SolvePlan *made; \
        return sparse_status(HANDLE_CREATE(plan_type, descr, &made)); \
    } \
    cusparseStatus_t cusparse##Name##_destroyDescr(cusparse##Name##Descr_t descr) { \
        return destroy(plan_type, descr); \
    } \
    cusparseStatus_t cusparse##Name##_bufferSize(PARAMETERS, size_t *size) { \
        return take_step(SOLVE_SIZE, plan_type, ARGUMENTS, size); \
    } \
    cusparseStatus_t cusparse##Name##_analysis(PARAMETERS, void *buffer) { \
        return take_step(SOLVE_ANALYSIS, plan_type, ARGUMENTS, buffer); \
    } \
    cusparseStatus_t cusparse##Name##_solve(PARAMETERS) { return take_step(SOLVE_RUN, plan_type, ARGUMENTS, NULL); } \
    cusparseStatus_t cusparse##Name##_updateMatrix(cusparseHandle_t handle, cusparse##Name##Descr_t descr, \
                                                   void *values, cusparse##Name##Update_t part) { \
        return update_matrix(plan_type, handle, descr, values, part); \
    }

#define SV_PARAMETERS \
    cusparseHandle_t handle, cusparseOperation_t opA, const void *alpha, cusparseConstSpMatDescr_t matA, \
        cusparseConstDnVecDescr_t vecX, cusparseDnVecDescr_t vecY, cudaDataType type, cusparseSpSVAlg_t alg, \
        cusparseSpSVDescr_t descr
#define SV_ARGUMENTS handle, opA, 0, alpha, matA, vecX, vecY, type, alg, descr
#define SM_PARAMETERS \
    cusparseHandle_t handle, cusparseOperation_t opA, cusparseOperation_t opB, const void *alpha, \
        cusparseConstSpMatDescr_t matA, cusparseConstDnMatDescr_t matB, cusparseDnMatDescr_t matC, cudaDataType type, \
        cusparseSpSMAlg_t alg, cusparseSpSMDescr_t descr
#define SM_ARGUMENTS handle, opA, opB, alpha, matA, matB, matC, type, alg, descr

SOLVER(SpSV, &vector_plan_type, SV_PARAMETERS, SV_ARGUMENTS)
SOLVER(SpSM, &matrix_plan_type, SM_PARAMETERS, SM_ARGUMENTS)
