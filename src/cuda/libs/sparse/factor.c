// csrilu02 and csric02: the LU and Cholesky factors of a CSR matrix, kept to its own pattern.
#include "base/scan.h"
#include "cuda/libs/sparse/sparse.h"

#include <math.h>
#include <string.h>

typedef struct FactorInfo {
    DriverObject object;
    SparseState *state; // NULL before the analysis
    bool boosts;        // pivots within the tolerance are replaced
    LibraryOperand tolerance, replacement;
} FactorInfo;

static const ObjectType lu_type = {"csrilu02Info_t", CUDA_ERROR_INVALID_VALUE};
static const ObjectType cholesky_type = {"csric02Info_t", CUDA_ERROR_INVALID_VALUE};

typedef enum FactorWork { FACTOR_NOTHING, FACTOR_LU, FACTOR_CHOLESKY } FactorWork;

typedef struct Factoring {
    const SparseCall *call;
    const ElementType *type;
    Lines rows;
    // Each is 1 more than a place among the values, or 0 for none: of each row's diagonal, and the current row's
    // columns.
    int64_t *diagonals, *columns;
} Factoring;

static Number value_at(const Factoring *f, int64_t at) {
    return at < 0 ? 0 : element_load(f->type, f->rows.values, at);
}
static void set_value(const Factoring *f, int64_t at, Number value) {
    element_store(f->type, f->rows.values, at, value);
}

// Each of these gives whether the row's pivot is sound.
static bool factor_lu_row(const Factoring *f, int64_t i) {
    const Lines *rows = &f->rows;
    for (int64_t at = line_start(rows, i); at < line_start(rows, i + 1) && line_index(rows, at) < i; at++) {
        int64_t k = line_index(rows, at);
        Number factor = value_at(f, at) / value_at(f, f->diagonals[k] - 1);
        set_value(f, at, factor);
        for (int64_t in = f->diagonals[k]; in && in < line_start(rows, k + 1); in++) {
            int64_t own = f->columns[line_index(rows, in)] - 1;
            if (own >= 0) set_value(f, own, value_at(f, own) - factor * value_at(f, in));
        }
    }
    int64_t pivot = f->diagonals[i] - 1;
    if (f->call->alpha && pivot >= 0 && cabs(value_at(f, pivot)) <= creal(f->call->alpha->value))
        set_value(f, pivot, f->call->beta->value);
    return value_at(f, pivot) != 0;
}

static bool factor_cholesky_row(const Factoring *f, int64_t i) {
    const Lines *rows = &f->rows;
    Number sum = 0;
    for (int64_t at = line_start(rows, i); at < line_start(rows, i + 1) && line_index(rows, at) <= i; at++) {
        int64_t k = line_index(rows, at);
        sum = value_at(f, at);
        for (int64_t in = line_start(rows, k); in < line_start(rows, k + 1) && line_index(rows, in) < k; in++)
            sum -= value_at(f, f->columns[line_index(rows, in)] - 1) * conj(value_at(f, in));
        set_value(f, at, k < i ? sum / creal(value_at(f, f->diagonals[k] - 1)) : sqrt(creal(sum)));
    }
    return creal(sum) > 0;
}

static bool factor(SparseCall *call) {
    const SparseMatrix *a = call->sparse;
    Factoring f = {call, a->type, .diagonals = scratch_take(&call->scratch, a->rows, sizeof(int64_t)),
                   scratch_take(&call->scratch, a->rows, sizeof(int64_t))};
    if (!f.diagonals || !f.columns || !sparse_lines(call, a, 0, 0, &f.rows)) return false;
    call->state->pivot = -1;
    for (int64_t i = 0; i < a->rows; i++) {
        int64_t start = line_start(&f.rows, i), end = line_start(&f.rows, i + 1);
        for (int64_t at = start; at < end; at++) f.columns[line_index(&f.rows, at)] = at + 1;
        f.diagonals[i] = f.columns[i];
        bool is_sound = !call->option || (call->option == FACTOR_LU ? factor_lu_row : factor_cholesky_row)(&f, i);
        if ((!is_sound || !f.diagonals[i]) && call->state->pivot < 0) call->state->pivot = i + a->base;
        for (int64_t at = start; at < end; at++) f.columns[line_index(&f.rows, at)] = 0;
    }
    return true;
}

static bool is_sorted(SparseCall *call) { return sparse_inspect_sorted(call, call->sparse); }

static CUresult use_info(SparseCall *call, FactorInfo *info) {
    if (!info->state && call->option)
        return FAIL_VALUE("'info' has had no analysis\nhint: call the routine that ends in _analysis first");
    if (!info->state) info->state = sparse_state_create();
    if (!info->state) return CUDA_ERROR_OUT_OF_MEMORY;
    sparse_share(call, info->state);
    if (!call->option || !info->boosts) return CUDA_SUCCESS;
    call->alpha = sparse_operand(call);
    call->beta = sparse_operand(call);
    *call->alpha = info->tolerance, *call->beta = info->replacement;
    return CUDA_SUCCESS;
}

static CUresult call_step(const ObjectType *info_type, const char *step, const ElementType *type, va_list arguments) {
    cusparseHandle_t handle = va_arg(arguments, cusparseHandle_t);
    int m = va_arg(arguments, int), nnz = va_arg(arguments, int), base;
    cusparseMatDescr_t descrA = va_arg(arguments, cusparseMatDescr_t);
    const void *values = va_arg(arguments, void *), *offsets = va_arg(arguments, void *),
               *indices = va_arg(arguments, void *), *given = va_arg(arguments, void *);
    bool asks_size = strstr(step, "_bufferSize");
    int policy = asks_size ? 0 : va_arg(arguments, int);
    void *last = va_arg(arguments, void *);

    SparseCall *call;
    FactorInfo *info;
    CUresult result = sparse_begin(&call, handle, factor) ?: sparse_legacy_base(descrA, &base)
             ?: handle_find(info_type, given, &info) ?: CHECK_RANGE(policy, 0, 1)
                      ?: sparse_of_arrays(call->sparse, FORMAT_CSR, m, m, nnz, base, type, offsets, indices, values);
    if (result) return sparse_submit(call, result);
    enum { WORKSPACE_BYTES = 256 };
    sparse_workspace(call, "pBuffer", last, WORKSPACE_BYTES);
    if (!strcmp(step, "_bufferSize")) return sparse_answer(call, GIVE((int *)last, WORKSPACE_BYTES), &(size_t){0});
    if (asks_size) return sparse_answer(call, CUDA_SUCCESS, last);
    call->option = *step ? FACTOR_NOTHING : info_type == &lu_type ? FACTOR_LU : FACTOR_CHOLESKY;
    call->arithmetic = type;
    call->inspect = is_sorted;
    sparse_describe(call, call->sparse, (SparseNames){"A", "csrRowPtrA", "csrColIndA", "csrValA"}, READS,
                    call->option ? UPDATES : 0);
    return sparse_submit(call, use_info(call, info));
}

static CUresult set_boost(const ElementType *type, va_list arguments) {
    cusparseHandle_t handle = va_arg(arguments, cusparseHandle_t);
    const void *given = va_arg(arguments, void *);
    bool enables = va_arg(arguments, int);
    const void *tol = va_arg(arguments, void *), *boost_val = va_arg(arguments, void *);
    SparseCall *call;
    FactorInfo *info;
    CUresult result = sparse_begin(&call, handle, NULL) ?: handle_find(&lu_type, given, &info);
    if (!result && enables)
        result = sparse_scalar(call, &call->alpha, "tol", tol, element_type_of(CUDA_R_64F), READS)
                     ?: sparse_scalar(call, &call->beta, "boost_val", boost_val, type, READS);
    if (!result) info->boosts = enables;
    if (!result && enables) info->tolerance = *call->alpha, info->replacement = *call->beta;
    return sparse_answer(call, result, &(size_t){0});
}

bool sparse_factor_routine(const char *name, const ElementType *type, va_list arguments, CUresult *result) {
    bool is_lu = starts_with(name, "csrilu02");
    if (!is_lu && !starts_with(name, "csric02")) return false;
    const char *step = name + strcspn(name, "_");
    *result = strcmp(step, "_numericBoost") != 0 ? call_step(is_lu ? &lu_type : &cholesky_type, step, type, arguments)
                                                 : set_boost(type, arguments);
    return true;
}

// As NVIDIA documents, it waits for the device.
static cusparseStatus_t find_zero_pivot(const ObjectType *info_type, cusparseHandle_t handle, const void *given,
                                        int *position) {
    SparseCall *call;
    FactorInfo *info;
    CUresult result = sparse_begin(&call, handle, NULL) ?: context_wait(context_current())
             ?: handle_find(info_type, given, &info)
                      ?: sparse_scalar(call, call->others, "position", position, element_type_of(CUDA_R_32I), WRITES);
    if (result) return sparse_status(sparse_submit(call, result));
    int64_t pivot = info->state ? info->state->pivot : -1;
    call->others[0]->value = pivot;
    return sparse_status(sparse_submit(call, CUDA_SUCCESS)
                             ?: pivot < 0 ? CUDA_SUCCESS
                                          : call_fail_quietly(FAILED_PIVOT));
}

#define INFO(name, Name, info_type) \
    cusparseStatus_t cusparseCreate##Name##Info(name##Info_t *info) { \
        FactorInfo *made; \
        return sparse_status(HANDLE_CREATE(info_type, info, &made)); \
    } \
    cusparseStatus_t cusparseDestroy##Name##Info(name##Info_t info) { \
        FactorInfo *found = object_peek(info_type, info); \
        if (found) sparse_state_release(found->state); \
        return sparse_status(sparse_destroy(info_type, info)); \
    } \
    cusparseStatus_t cusparseX##name##_zeroPivot(cusparseHandle_t handle, name##Info_t info, int *position) { \
        return find_zero_pivot(info_type, handle, info, position); \
    }

INFO(csrilu02, Csrilu02, &lu_type)
INFO(csric02, Csric02, &cholesky_type)
