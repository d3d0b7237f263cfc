// Conversions between dense and sparse matrices, and between sparse formats.
#include "cuda/libs/sparse/sparse.h"

#include <string.h>

#define SAME_TYPES "SSS DDD CCC ZZZ HHH TTT BBB"

static int64_t place_in(DenseView view, int64_t i, int64_t j) { return i * view.row_step + j * view.column_step; }

static void move(const ElementType *type, void *to, int64_t to_place, const void *from, int64_t from_place) {
    memmove((char *)to + to_place * type->size, (const char *)from + from_place * type->size, type->size);
}

static bool expand(SparseCall *call) {
    const SparseMatrix *a = call->sparse;
    const LibraryOperand *stored = call->dense->operand;
    DenseView b = dense_in_place(call, call->dense, 0);
    const void *values = sparse_part(call, a, VALUES, 0);
    SparseEntries entries;
    if (!b.data) return true;
    if (!sparse_entries(call, a, 0, &entries)) return false;
    for (int64_t line = 0; line < stored->columns; line++)
        memset((char *)b.data + line * stored->step * a->type->size, 0, stored->rows * a->type->size);
    for (const SparseEntry *entry = entries.items; entry < entries.items + entries.count; entry++)
        move(a->type, b.data, place_in(b, entry->row, entry->column), values, entry->place);
    return true;
}

// Blocked ELL keeps the blocks that its indices name.
static bool fill_blocks(SparseCall *call) {
    const SparseMatrix *b = call->sparse;
    DenseView a = dense_in_place(call, call->dense, 0);
    void *values = sparse_part(call, b, VALUES, 0);
    SparseEntries entries;
    if (!values) return true;
    if (!sparse_entries(call, b, 0, &entries)) return false;
    memset(values, 0, sparse_part_length(b, VALUES) * b->type->size);
    for (const SparseEntry *entry = entries.items; entry < entries.items + entries.count; entry++)
        move(b->type, values, entry->place, a.data, place_in(a, entry->row, entry->column));
    return true;
}

static DenseView lines_view(const SparseCall *call, bool by_columns) {
    DenseView a = dense_in_place(call, call->dense, 0);
    return by_columns ? (DenseView){a.data, a.columns, a.rows, a.column_step, a.row_step} : a;
}

static int64_t count_line(const SparseCall *call, DenseView a, int64_t i) {
    int64_t count = 0;
    for (int64_t j = 0; j < a.columns; j++) count += element_load(call->dense->type, a.data, place_in(a, i, j)) != 0;
    return count;
}

static bool count_entries(SparseCall *call) {
    const SparseMatrix *b = call->sparse;
    DenseView a = lines_view(call, b->format == FORMAT_CSC);
    void *offsets = sparse_part(call, b, OFFSETS, 0);
    for (int64_t i = 0; i <= a.rows; i++) {
        if (offsets) index_store(offsets, is_wide(b), i, call->state->total + b->base);
        if (i < a.rows) call->state->total += count_line(call, a, i);
    }
    return true;
}

static bool has_room(SparseCall *call) {
    DenseView a = lines_view(call, !call->dense->by_rows);
    int64_t count = 0;
    for (int64_t i = 0; i < a.rows; i++) count += count_line(call, a, i);
    return count <= call->sparse->count ||
           sparse_report(
               call, call->sparse, SEVERITY_ERROR,
               "call cusparseDenseToSparse_analysis first, and leave the dense matrix as it is between the two",
               "whose nnz is %" PRId64 ", though the dense matrix has %" PRId64 " values that are not 0",
               call->sparse->count, count);
}

static bool compress(SparseCall *call) {
    const SparseMatrix *b = call->sparse;
    DenseView a = lines_view(call, b->format == FORMAT_CSC);
    void *offsets = sparse_part(call, b, OFFSETS, 0), *indices = sparse_part(call, b, INDICES, 0),
         *values = sparse_part(call, b, VALUES, 0);
    for (int64_t i = 0, at = 0; i <= a.rows; i++) {
        if (b->format != FORMAT_COO) index_store(offsets, is_wide(b), i, at + b->base);
        for (int64_t j = 0; i < a.rows && j < a.columns && at < b->count; j++) {
            if (element_load(b->type, a.data, place_in(a, i, j)) == 0) continue;
            if (b->format == FORMAT_COO) index_store(offsets, is_wide(b), at, i + b->base);
            index_store(indices, is_wide(b), at, j + b->base);
            move(b->type, values, at++, a.data, place_in(a, i, j));
        }
    }
    return true;
}

static CUresult check_pair(SparseCall *call, unsigned formats, unsigned alg) {
    const SparseMatrix *sparse = call->sparse;
    return CHECK_RANGE(alg, 0, 0) ?: sparse_check_alike(SHAPE(sparse, 0), SHAPE(call->dense, 0))
             ?: sparse_check_format(sparse, IN(CSR) | IN(CSC) | IN(COO) | formats)
           ?: CHECK_TYPES(call, SAME_TYPES, sparse->type->id, sparse->type, call->dense->type);
}

static CUresult begin_expansion(SparseCall **made, cusparseHandle_t handle, const void *matA, const void *matB,
                                unsigned alg, const void *buffer) {
    CUresult result = sparse_begin(made, handle, expand);
    SparseCall *call = *made;
    result = result ?: sparse_take(call, call->sparse, &sparse_matrix_type, matA, NAMES("matA"), READS, READS)
             ?: dense_take(call, call->dense, &dense_matrix_type, matB, "matB", WRITES) ?: check_pair(call, 0, alg);
    if (!result) sparse_workspace(call, "externalBuffer", buffer, sparse_partition_bytes(call->sparse));
    return result;
}

cusparseStatus_t cusparseSparseToDense_bufferSize(cusparseHandle_t handle, cusparseConstSpMatDescr_t matA,
                                                  cusparseDnMatDescr_t matB, cusparseSparseToDenseAlg_t alg,
                                                  size_t *bufferSize) {
    SparseCall *call;
    CUresult result = begin_expansion(&call, handle, matA, matB, alg, NULL);
    return sparse_status(sparse_answer(call, result, bufferSize));
}

cusparseStatus_t cusparseSparseToDense(cusparseHandle_t handle, cusparseConstSpMatDescr_t matA,
                                       cusparseDnMatDescr_t matB, cusparseSparseToDenseAlg_t alg, void *buffer) {
    SparseCall *call;
    CUresult result = begin_expansion(&call, handle, matA, matB, alg, buffer);
    return sparse_status(sparse_submit(call, result));
}

// Leaves the sparse matrix with no operands.
static CUresult begin_compression(SparseCall **made, cusparseHandle_t handle, const void *matA, const void *matB,
                                  unsigned alg, const void *buffer) {
    CUresult result = sparse_begin(made, handle, NULL);
    SparseCall *call = *made;
    result = result ?: dense_take(call, call->dense, &dense_matrix_type, matA, "matA", READS)
             ?: sparse_take(call, call->sparse, &sparse_matrix_type, matB, NAMES("matB"), 0, 0)
             ?: check_pair(call, IN(BLOCKED_ELL), alg);
    if (!result) sparse_workspace(call, "externalBuffer", buffer, call->sparse->format == FORMAT_BLOCKED_ELL ? 0 : 256);
    return result;
}

cusparseStatus_t cusparseDenseToSparse_bufferSize(cusparseHandle_t handle, cusparseConstDnMatDescr_t matA,
                                                  cusparseSpMatDescr_t matB, cusparseDenseToSparseAlg_t alg,
                                                  size_t *bufferSize) {
    SparseCall *call;
    CUresult result = begin_compression(&call, handle, matA, matB, alg, NULL);
    return sparse_status(sparse_answer(call, result, bufferSize));
}

cusparseStatus_t cusparseDenseToSparse_analysis(cusparseHandle_t handle, cusparseConstDnMatDescr_t matA,
                                                cusparseSpMatDescr_t matB, cusparseDenseToSparseAlg_t alg,
                                                void *buffer) {
    SparseCall *call;
    CUresult result = begin_compression(&call, handle, matA, matB, alg, buffer);
    if (result || call->sparse->format == FORMAT_BLOCKED_ELL) return sparse_status(sparse_submit(call, result));
    SparseState *state = sparse_state_create();
    if (!state) return sparse_status(sparse_submit(call, CUDA_ERROR_OUT_OF_MEMORY));
    SparseMatrix *b = call->sparse;
    if (b->format != FORMAT_COO && b->parts[OFFSETS])
        sparse_describe(call, b, (SparseNames){"matB", "matB.offsets"}, WRITES, 0);
    sparse_share(call, state);
    call->compute = count_entries;
    call->base.waits = true;
    result = sparse_submit(call, CUDA_SUCCESS) ?: handle_find(&sparse_matrix_type, matB, &b);
    if (!result) b->count = state->total;
    sparse_state_release(state);
    return sparse_status(result);
}

cusparseStatus_t cusparseDenseToSparse_convert(cusparseHandle_t handle, cusparseConstDnMatDescr_t matA,
                                               cusparseSpMatDescr_t matB, cusparseDenseToSparseAlg_t alg,
                                               void *buffer) {
    SparseCall *call;
    CUresult result = begin_compression(&call, handle, matA, matB, alg, buffer);
    if (result) return sparse_status(sparse_submit(call, result));
    bool is_blocked = call->sparse->format == FORMAT_BLOCKED_ELL;
    sparse_describe(call, call->sparse, NAMES("matB"), is_blocked ? READS : WRITES, WRITES);
    call->compute = is_blocked ? fill_blocks : compress;
    call->inspect = is_blocked ? NULL : has_room;
    return sparse_status(sparse_submit(call, CUDA_SUCCESS));
}

static bool count_nonzeros(SparseCall *call) {
    DenseView a = lines_view(call, call->option == CUSPARSE_DIRECTION_COLUMN);
    int32_t *counts = library_data(&call->base, call->others[0], 0);
    int64_t total = 0;
    for (int64_t i = 0; i < a.rows; i++) total += counts[i] = count_line(call, a, i);
    call->others[1]->value = total;
    return true;
}

CUresult sparse_count_nonzeros(const ElementType *type, va_list arguments) {
    cusparseHandle_t handle = va_arg(arguments, cusparseHandle_t);
    int dirA = va_arg(arguments, int), m = va_arg(arguments, int), n = va_arg(arguments, int), base;
    cusparseMatDescr_t descrA = va_arg(arguments, cusparseMatDescr_t);
    const void *values = va_arg(arguments, void *);
    int lda = va_arg(arguments, int);
    const void *counts = va_arg(arguments, void *), *total = va_arg(arguments, void *);
    const ElementType *integer = element_type_of(CUDA_R_32I);
    SparseCall *call;
    CUresult result = sparse_begin(&call, handle, count_nonzeros) ?: CHECK_RANGE(dirA, 0, 1) ?: CHECK_SIZE(m)
             ?: CHECK_SIZE(n) ?: CHECK_RANGE(lda, m, INT32_MAX)
                      ?: sparse_legacy_base(descrA, &base)
             ?: sparse_scalar(call, &call->others[1], "nnzTotalDevHostPtr", total, integer, WRITES);
    if (result) return sparse_submit(call, result);
    *call->dense =
        (DenseMatrix){{0},
                      m,
                      n,
                      lda,
                      values,
                      type,
                      .operand = library_matrix(sparse_operand(call), "A", values, type, m, n, "lda", lda, READS)};
    call->others[0] = library_vector(sparse_operand(call), "nnzPerRowCol", counts, integer, dirA ? n : m, WRITES);
    call->option = dirA;
    return sparse_submit(call, CUDA_SUCCESS);
}

static bool transpose(SparseCall *call) {
    const SparseMatrix *from = &call->sparse[0], *to = &call->sparse[1];
    void *values = sparse_part(call, to, VALUES, 0);
    const void *source = sparse_part(call, from, VALUES, 0);
    SparseEntries entries;
    Lines columns;
    if (!sparse_entries(call, from, 0, &entries) ||
        !lines_of_entries(&call->scratch, entries, from->columns, true, &columns))
        return false;
    lines_store_pattern(call, to, &columns);
    for (int64_t at = 0; values && at < entries.count; at++) move(to->type, values, at, source, columns.places[at]);
    return true;
}

#define TRANSPOSE(suffix, Last, end) \
    cusparseStatus_t cusparseCsr2cscEx2##suffix( \
        cusparseHandle_t handle, int m, int n, int nnz, const void *csrVal, const int *csrRowPtr, \
        const int *csrColInd, void *cscVal, int *cscColPtr, int *cscRowInd, cudaDataType valType, \
        cusparseAction_t copyValues, cusparseIndexBase_t idxBase, UNUSED cusparseCsr2CscAlg_t alg, Last *last) { \
        SparseCall *call; \
        const ElementType *type; \
        CUresult result = sparse_begin(&call, handle, transpose) ?: sparse_value_type(valType, &type) ?: CHECK_RANGE(copyValues, 0, 1) \
            ?: sparse_of_arrays(&call->sparse[0], FORMAT_CSR, m, n, nnz, idxBase, type, csrRowPtr, csrColInd, csrVal) \
            ?: sparse_of_arrays(&call->sparse[1], FORMAT_CSC, m, n, nnz, idxBase, type, cscColPtr, cscRowInd, cscVal); \
        if (!result) describe_transpose(call, copyValues, last); \
        return sparse_status(end); \
    }

static void describe_transpose(SparseCall *call, bool has_values, const void *buffer) {
    sparse_describe(call, &call->sparse[0],
                    (SparseNames){"csrRowPtr and csrColInd", "csrRowPtr", "csrColInd", "csrVal"}, READS,
                    has_values ? READS : 0);
    sparse_describe(call, &call->sparse[1], (SparseNames){"csc", "cscColPtr", "cscRowInd", "cscVal"}, WRITES,
                    has_values ? WRITES : 0);
    sparse_workspace(call, "buffer", buffer, call->sparse->count * sizeof(int32_t));
    call->base.needs_room = true;
}

TRANSPOSE(_bufferSize, size_t, sparse_answer(call, result, last))
TRANSPOSE(, void, sparse_submit(call, result))

static bool compress_rows(SparseCall *call) {
    const SparseMatrix *from = call->sparse;
    const int32_t *rows = sparse_part(call, from, OFFSETS, 0);
    int32_t *offsets = sparse_part(call, &call->sparse[1], OFFSETS, 0);
    for (int64_t row = 0, at = 0; row <= from->rows; row++) {
        while (at < from->count && rows[at] - from->base < row) at++;
        offsets[row] = at + from->base;
    }
    return true;
}

static bool expand_rows(SparseCall *call) {
    const SparseMatrix *from = call->sparse;
    const int32_t *offsets = sparse_part(call, from, OFFSETS, 0);
    int32_t *rows = sparse_part(call, &call->sparse[1], OFFSETS, 0);
    for (int32_t row = 0, at = 0; rows && row < from->rows; row++)
        while (at < offsets[row + 1] - from->base) rows[at++] = row + from->base;
    return true;
}

static cusparseStatus_t convert_rows(cusparseHandle_t handle, bool compresses, const int *rows, const int *offsets,
                                     int nnz, int m, int base) {
    SparseCall *call;
    CUresult result = sparse_begin(&call, handle, compresses ? compress_rows : expand_rows);
    if (!call) return sparse_status(result);
    SparseMatrix *coo = &call->sparse[!compresses], *csr = &call->sparse[compresses];
    result = result ?: sparse_of_arrays(coo, FORMAT_COO, m, 0, nnz, base, NULL, rows, NULL, NULL)
             ?: sparse_of_arrays(csr, FORMAT_CSR, m, 0, nnz, base, NULL, offsets, NULL, NULL);
    if (result || !m) return sparse_status(sparse_submit(call, result));
    sparse_describe(call, coo, (SparseNames){"cooRowInd", "cooRowInd"}, compresses ? READS : WRITES, 0);
    sparse_describe(call, csr, (SparseNames){"csrRowPtr", "csrRowPtr"}, compresses ? WRITES : READS, 0);
    return sparse_status(sparse_submit(call, CUDA_SUCCESS));
}

cusparseStatus_t cusparseXcoo2csr(cusparseHandle_t handle, const int *rows, int nnz, int m, int *offsets,
                                  cusparseIndexBase_t idxBase) {
    return convert_rows(handle, true, rows, offsets, nnz, m, idxBase);
}

cusparseStatus_t cusparseXcsr2coo(cusparseHandle_t handle, const int *offsets, int nnz, int m, int *rows,
                                  cusparseIndexBase_t idxBase) {
    return convert_rows(handle, false, rows, offsets, nnz, m, idxBase);
}
