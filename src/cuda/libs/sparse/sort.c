// The sorts of COO, CSR and CSC. They are stable, and move a permutation along with the indices.
#include "cuda/libs/sparse/sparse.h"

enum { MAJORS, MINORS, PERMUTATION };

typedef struct SortItem {
    int32_t major, minor, place, carried;
} SortItem;

static int in_order(const void *one, const void *other) {
    const SortItem *a = one, *b = other;
    if (a->major != b->major) return a->major < b->major ? -1 : 1;
    if (a->minor != b->minor) return a->minor < b->minor ? -1 : 1;
    return a->place - b->place;
}

static int32_t *array_of(const SparseCall *call, unsigned which) {
    return call->others[which] ? library_data(&call->base, call->others[which], 0) : NULL;
}

static bool sort(SparseCall *call) {
    const SparseMatrix *matrix = call->sparse;
    const int32_t *offsets = sparse_part(call, matrix, OFFSETS, 0);
    int32_t *majors = array_of(call, MAJORS), *minors = array_of(call, MINORS),
            *permutation = array_of(call, PERMUTATION);
    if (!minors) return true;
    int32_t count = offsets ? offsets[sparse_line_count(matrix)] - matrix->base : (int32_t)matrix->count;
    SortItem *items = scratch_take(&call->scratch, count, sizeof *items);
    if (!items) return false;
    for (int32_t at = 0, line = 0; at < count; at++) {
        while (offsets && offsets[line + 1] - matrix->base <= at) line++;
        items[at] = (SortItem){majors ? majors[at] : line, minors[at], at, permutation ? permutation[at] : 0};
    }
    qsort(items, count, sizeof *items, in_order);
    for (int32_t at = 0; at < count; at++) {
        if (majors) majors[at] = items[at].major;
        if (permutation) permutation[at] = items[at].carried;
        minors[at] = items[at].minor;
    }
    return true;
}

static size_t workspace_bytes(int nnz) { return nnz * sizeof(int32_t); }

static cusparseStatus_t give_size(cusparseHandle_t handle, int m, int n, int nnz, size_t *pBufferSizeInBytes) {
    library_note_size_asked();
    return sparse_status(handle_find(&sparse_handle_type, handle, NULL) ?: CHECK_SIZE(m) ?: CHECK_SIZE(n) ?: CHECK_SIZE(nnz) ?: GIVE(pBufferSizeInBytes, workspace_bytes(nnz)));
}

static LibraryOperand *add_array(SparseCall *call, const char *name, const int *address, int length, unsigned usage) {
    return library_vector(sparse_operand(call), name, address, element_type_of(CUDA_R_32I), length, usage);
}

static cusparseStatus_t submit_sort(SparseCall *call, CUresult result, const int *P, const void *pBuffer) {
    if (!result && P) call->others[PERMUTATION] = add_array(call, "P", P, call->sparse->count, UPDATES);
    if (!result) sparse_workspace(call, "pBuffer", pBuffer, workspace_bytes(call->sparse->count));
    return sparse_status(sparse_submit(call, result));
}

// These are not told the index base, so any index passes.
static cusparseStatus_t sort_coordinates(cusparseHandle_t handle, bool by_row, int m, int n, int nnz, int *rows,
                                         int *columns, int *P, void *pBuffer) {
    SparseCall *call;
    CUresult result = sparse_begin(&call, handle, sort)
                          ?: sparse_of_arrays(call->sparse, FORMAT_COO, m, n, nnz, 0, NULL, NULL, NULL, NULL);
    if (!result) {
        call->others[by_row ? MAJORS : MINORS] = add_array(call, "cooRows", rows, nnz, UPDATES);
        call->others[by_row ? MINORS : MAJORS] = add_array(call, "cooCols", columns, nnz, UPDATES);
    }
    return submit_sort(call, result, P, pBuffer);
}

static cusparseStatus_t sort_lines(cusparseHandle_t handle, SparseFormat format, SparseNames names, int m, int n,
                                   int nnz, cusparseMatDescr_t descrA, const int *offsets, int *indices, int *P,
                                   void *pBuffer) {
    SparseCall *call;
    int base;
    CUresult result = sparse_begin(&call, handle, sort) ?: sparse_legacy_base(descrA, &base)
             ?: sparse_of_arrays(call->sparse, format, m, n, nnz, base, NULL, offsets, indices, NULL);
    if (!result && nnz) {
        sparse_describe(call, call->sparse, names, READS, 0);
        call->others[MINORS] = call->sparse->operands[INDICES];
        call->others[MINORS]->usage = UPDATES;
    }
    return submit_sort(call, result, P, pBuffer);
}

#define SIZE_OF(name) \
    cusparseStatus_t cusparseX##name##sort_bufferSizeExt(cusparseHandle_t handle, int m, int n, int nnz, \
                                                         UNUSED const int *first, UNUSED const int *second, \
                                                         size_t *size) { \
        return give_size(handle, m, n, nnz, size); \
    }

SIZE_OF(coo)
SIZE_OF(csr)
SIZE_OF(csc)

cusparseStatus_t cusparseXcoosortByRow(cusparseHandle_t handle, int m, int n, int nnz, int *rows, int *columns, int *P,
                                       void *pBuffer) {
    return sort_coordinates(handle, true, m, n, nnz, rows, columns, P, pBuffer);
}

cusparseStatus_t cusparseXcoosortByColumn(cusparseHandle_t handle, int m, int n, int nnz, int *rows, int *columns,
                                          int *P, void *pBuffer) {
    return sort_coordinates(handle, false, m, n, nnz, rows, columns, P, pBuffer);
}

cusparseStatus_t cusparseXcsrsort(cusparseHandle_t handle, int m, int n, int nnz, cusparseMatDescr_t descrA,
                                  const int *offsets, int *indices, int *P, void *pBuffer) {
    return sort_lines(handle, FORMAT_CSR, (SparseNames){"A", "csrRowPtr", "csrColInd"}, m, n, nnz, descrA, offsets,
                      indices, P, pBuffer);
}

cusparseStatus_t cusparseXcscsort(cusparseHandle_t handle, int m, int n, int nnz, cusparseMatDescr_t descrA,
                                  const int *offsets, int *indices, int *P, void *pBuffer) {
    return sort_lines(handle, FORMAT_CSC, (SparseNames){"A", "cscColPtr", "cscRowInd"}, m, n, nnz, descrA, offsets,
                      indices, P, pBuffer);
}

static bool count_up(SparseCall *call) {
    int32_t *permutation = array_of(call, PERMUTATION);
    for (int32_t i = 0; i < call->others[PERMUTATION]->columns; i++) permutation[i] = i;
    return true;
}

cusparseStatus_t cusparseCreateIdentityPermutation(cusparseHandle_t handle, int n, int *p) {
    SparseCall *call;
    CUresult result = sparse_begin(&call, handle, count_up) ?: CHECK_SIZE(n);
    if (!result) call->others[PERMUTATION] = add_array(call, "p", p, n, WRITES);
    return sparse_status(sparse_submit(call, result));
}
