// The part of a dense operand that the indices pick. Other streams, and the host, may use the rest meanwhile.
#include "cuda/libs/sparse/sparse.h"
#include "model/stream_names.h"

#include <string.h>

// Whether each entry's index is a row of op(dense[0]), of which the call touches no other.
static bool indices_pick_rows(const SparseCall *call) {
    const SparseMatrix *matrix = call->sparse;
    const LibraryOperand *dense = call->dense->operand;
    if (!library_usage(&call->base, dense) || dense->batch > 1 || matrix->batch > 1) return false;
    if (matrix->object.type == &sparse_vector_type) return (dense->usage & TIMES_BETA) != TIMES_BETA;
    return call->is_product && (matrix->format == FORMAT_CSC) == (call->op_a != CUSPARSE_OPERATION_NON_TRANSPOSE);
}

// Gives a flag for each index, or NULL if all are picked.
static const bool *find_picked(SparseCall *call, int64_t count) {
    const SparseMatrix *matrix = call->sparse;
    const Lines lines = {.indices = sparse_part(call, matrix, INDICES, 0), is_wide(matrix), .base = matrix->base};
    bool *picked = lines.indices ? scratch_take(&call->picks, count + 1, sizeof *picked) : NULL;
    if (!picked) return NULL;
    for (int64_t at = 0, end = matrix->count; at < end; at++) picked[min_u64(line_index(&lines, at), count)] = true;
    return memchr(picked, false, count) ? picked : NULL;
}

// Each index stands for `bytes`, and the next for those `spacing` further on. Only counts if `runs` is NULL.
static size_t list_runs(const bool *picked, int64_t count, uint64_t bytes, uint64_t spacing, uint64_t start,
                        Range *runs) {
    size_t made = 0;
    for (int64_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && bytes == spacing && picked[end] == picked[first];) end++;
        if (picked[first] && runs) runs[made] = (Range){start + first * spacing, start + (end - 1) * spacing + bytes};
        made += picked[first];
    }
    return made;
}

// It takes a pass over the indices, which is spared where nothing else could be at the operand.
void sparse_find_runs(LibraryCall *base) {
    SparseCall *call = (SparseCall *)base;
    LibraryOperand *dense = call->dense->operand;
    if (!dense) return;
    dense->argument.runs = NULL;
    scratch_free(&call->picks);
    const Allocation *allocation = indices_pick_rows(call) ? allocation_holding(dense->address) : NULL;
    if (!allocation || !check_enabled(CHECK_RACE) || !(stream_name_was_given() || allocation_on_host(allocation)))
        return;

    // An index picks whole stored columns, or else the same elements of each.
    bool picks_columns = dense->is_vector || dense->by_rows != (call->op_b != CUSPARSE_OPERATION_NON_TRANSPOSE);
    uint64_t size = dense->type->size, pitch = dense->step * size, width = call->sparse->block_columns ?: 1;
    uint64_t spacing = width * (picks_columns ? pitch : size);
    uint64_t bytes = picks_columns ? spacing - pitch + dense->rows * size : spacing;
    int64_t count = (picks_columns ? dense->columns : dense->rows) / width,
            repeats = picks_columns ? 1 : dense->columns;
    const bool *picked = find_picked(call, count);
    size_t each = picked ? list_runs(picked, count, bytes, spacing, 0, NULL) : 0;
    Range *runs = picked ? scratch_take(&call->picks, each * repeats + 1, sizeof *runs) : NULL;
    for (int64_t i = 0; runs && i < repeats; i++)
        list_runs(picked, count, bytes, spacing, dense->address - allocation->address + i * pitch, runs + i * each);
    dense->argument.runs = runs;
    dense->argument.run_count = each * repeats;
}
