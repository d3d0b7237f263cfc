// The tridiagonal and pentadiagonal solvers. One elimination serves them all, and pivots where a card does.
#include "cuda/libs/sparse/sparse.h"

#include <string.h>

// Several right sides of one system; or a batch of systems, one after another or element by element.
typedef enum BandLayout { BAND_SIDES, BAND_STRIDED, BAND_INTERLEAVED } BandLayout;

typedef struct BandRoutine {
    const char *name;
    BandLayout layout;
    int side, last_algorithm;
    int first_pivoting; // the algorithms before it divide by whatever they meet
} BandRoutine;

static const BandRoutine routines[] = {
    {"gtsv2", BAND_SIDES, 1},
    {"gtsv2_nopivot", BAND_SIDES, 1, 0, 1},
    {"gtsv2StridedBatch", BAND_STRIDED, 1, 0, 1},
    {"gtsvInterleavedBatch", BAND_INTERLEAVED, 1, 2, 1},
    {"gpsvInterleavedBatch", BAND_INTERLEAVED, 2},
};

// The right sides are the columns of dense[0]. In a batch, each diagonal is laid out as they are.
static bool solve(SparseCall *call) {
    const BandRoutine *routine = &routines[call->option];
    DenseView x = dense_in_place(call, call->dense, 0), one = x;
    size_t size = call->arithmetic->size;
    void *room = scratch_take(&call->scratch, x.rows * (3 * routine->side + 1), size);
    if (!room) return false;
    if (routine->layout != BAND_SIDES) one.columns = 1;
    for (int64_t j = 0; x.data && j < x.columns; j += one.columns) {
        const void *diagonals[2 * MAX_BAND + 1] = {0};
        size_t offset = j * x.column_step * size;
        for (int d = 0; d <= 2 * routine->side; d++)
            diagonals[d] = (char *)library_data(&call->base, call->others[d], 0) + offset;
        one.data = (char *)x.data + offset;
        sparse_loops(call)->solve_banded(routine->side, call->pivots, diagonals, x.row_step, one, room);
    }
    return true;
}

static CUresult call_solver(const BandRoutine *routine, bool asks_size, const ElementType *type, va_list arguments) {
    static const char *const names[] = {"ds", "dl", "d", "du", "dw"};
    BandLayout layout = routine->layout;
    cusparseHandle_t handle = va_arg(arguments, cusparseHandle_t);
    int algo = layout == BAND_INTERLEAVED ? va_arg(arguments, int) : 0, m = va_arg(arguments, int);
    int count = layout == BAND_SIDES ? va_arg(arguments, int) : 0;
    const void *diagonals[2 * MAX_BAND + 1] = {0};
    for (int d = 0; d <= 2 * routine->side; d++) diagonals[d] = va_arg(arguments, void *);
    const void *x = va_arg(arguments, void *);
    if (layout != BAND_SIDES) count = va_arg(arguments, int);
    int step = layout == BAND_INTERLEAVED ? count : va_arg(arguments, int);
    void *last = va_arg(arguments, void *);

    bool by_rows = layout == BAND_INTERLEAVED;
    const char *step_name = layout == BAND_SIDES ? "ldb" : by_rows ? "batchCount" : "batchStride";
    SparseCall *call;
    CUresult result = sparse_begin(&call, handle, solve) ?: CHECK_RANGE(algo, 0, routine->last_algorithm)
             ?: CHECK_RANGE(m, by_rows ? 0 : 3, INT32_MAX)
                      ?: sparse_check_range(layout == BAND_SIDES ? "n" : "batchCount", count, 0, INT32_MAX)
             ?: sparse_check_range(step_name, step, by_rows ? 0 : m, INT32_MAX);
    if (!result) {
        call->pivots = algo >= routine->first_pivoting;
        call->base.needs_room = true;
        int inner = by_rows ? count : m, outer = by_rows ? m : count;
        for (int d = 0; d <= 2 * routine->side; d++)
            call->others[d] =
                library_matrix(sparse_operand(call), names[MAX_BAND - routine->side + d], diagonals[d], type, inner,
                               layout == BAND_SIDES ? 1 : outer, layout == BAND_SIDES ? NULL : step_name, step,
                               by_rows && (call->pivots || d > routine->side) ? SPOILS : READS);
        *call->dense = (DenseMatrix){{0}, m, count, step, x, type, by_rows};
        call->dense->operand = library_matrix(sparse_operand(call), layout == BAND_SIDES ? "B" : "x", x, type, inner,
                                              outer, step_name, step, UPDATES);
        call->arithmetic = type;
        call->option = (int)(routine - routines);
        sparse_workspace(call, "pBuffer", last, count ? min_u64((uint64_t)m * type->size, 128) : 0);
    }
    return asks_size ? sparse_answer(call, result, last) : sparse_submit(call, result);
}

bool sparse_banded_routine(const char *name, const ElementType *type, va_list arguments, CUresult *result) {
    for (const BandRoutine *routine = routines; routine < routines + COUNT_OF(routines); routine++) {
        size_t length = strlen(routine->name);
        if (strncmp(name, routine->name, length) != 0 || (name[length] && strcmp(name + length, "_bufferSizeExt") != 0))
            continue;
        *result = call_solver(routine, name[length], type, arguments);
        return true;
    }
    return false;
}
