// Turns a matrix of any format and type into what the loops take. All here runs after inspect.c has passed it.
#include "cuda/libs/sparse/sparse.h"

// Adds the entries of index `at`, which is the `nth` of `length` in its line.
static void add_entries(const SparseMatrix *matrix, SparseEntries *entries, int64_t line, int64_t index, int64_t at,
                        int64_t nth, int64_t length) {
    int64_t height = matrix->block_rows, width = matrix->block_columns;
    if (matrix->format == FORMAT_SLICED_ELL) line = line * matrix->slice + nth % matrix->slice;
    if (matrix->format == FORMAT_CSC) {
        entries->items[entries->count++] = (SparseEntry){index, line, at};
        return;
    }
    for (int64_t i = 0; i < height && line * height < matrix->rows; i++)
        for (int64_t j = 0; j < width; j++) {
            int64_t place = matrix->format == FORMAT_BLOCKED_ELL ? ((line * height + i) * length + nth) * width + j
                                                                 : block_place(matrix, at, i, j);
            entries->items[entries->count++] = (SparseEntry){line * height + i, index * width + j, place};
        }
}

bool sparse_entries(SparseCall *call, const SparseMatrix *matrix, int member, SparseEntries *entries) {
    const void *offsets = sparse_part(call, matrix, OFFSETS, member),
               *indices = sparse_part(call, matrix, INDICES, member);
    bool wide = is_wide(matrix), is_coo = offsets && matrix->format == FORMAT_COO;
    int64_t lines = is_coo ? 1 : sparse_line_count(matrix), base = matrix->base;
    *entries = (SparseEntries){scratch_take(&call->scratch, sparse_part_length(matrix, VALUES), sizeof(SparseEntry))};
    if (!entries->items) return false;
    for (int64_t line = 0, start = 0; indices && line < lines; line++) {
        int64_t end = offsets && !is_coo ? index_at(offsets, wide, line + 1) - base : start + matrix->count / lines;
        for (int64_t at = start; at < end; at++)
            if (index_at(indices, wide, at) >= 0)
                add_entries(matrix, entries, is_coo ? index_at(offsets, wide, at) - base : line,
                            index_at(indices, wide, at) - base, at, at - start, end - start);
        start = end;
    }
    return true;
}

// Entries keep their order within a line.
bool lines_of_entries(Scratch *scratch, SparseEntries entries, int64_t count, bool as_columns, Lines *lines) {
    int64_t *offsets = scratch_take(scratch, count + 2, sizeof *offsets);
    int64_t *indices = scratch_take(scratch, entries.count, sizeof *indices);
    int64_t *places = scratch_take(scratch, entries.count, sizeof *places);
    if (!offsets || !indices || !places) return false;
    const SparseEntry *end = entries.items + entries.count;
    for (const SparseEntry *entry = entries.items; entry < end; entry++)
        offsets[(as_columns ? entry->column : entry->row) + 2]++;
    for (int64_t line = 2; line <= count; line++) offsets[line] += offsets[line - 1];
    for (const SparseEntry *entry = entries.items; entry < end; entry++) {
        int64_t at = offsets[(as_columns ? entry->column : entry->row) + 1]++;
        indices[at] = as_columns ? entry->row : entry->column;
        places[at] = entry->place;
    }
    *lines = (Lines){count, offsets, indices, true, as_columns, .places = places};
    return true;
}

static bool find_lines(SparseCall *call, const SparseMatrix *matrix, int member, Lines *lines) {
    *lines = (Lines){sparse_line_count(matrix),
                     sparse_part(call, matrix, OFFSETS, member),
                     sparse_part(call, matrix, INDICES, member),
                     is_wide(matrix),
                     matrix->format == FORMAT_CSC,
                     matrix->base};
    if (lines->offsets && 1u << matrix->format & (IN(CSR) | IN(CSC) | IN(BSR))) {
        if (matrix->format == FORMAT_BSR) lines->blocks = matrix;
        return true;
    }
    if (1u << matrix->format & (IN(COO) | IN(VECTOR))) {
        void *ends = scratch_take(&call->scratch, 2, matrix->index_type->size);
        for (int i = 0; ends && i < 2; i++) index_store(ends, lines->is_wide, i, matrix->base + i * matrix->count);
        lines->majors = lines->offsets;
        lines->offsets = ends;
        lines->count = 1;
        return ends;
    }
    SparseEntries entries;
    return sparse_entries(call, matrix, member, &entries) &&
           lines_of_entries(&call->scratch, entries, matrix->rows, false, lines);
}

static int64_t value_count(const Lines *lines) {
    return line_start(lines, lines->count) *
           (lines->blocks ? lines->blocks->block_rows * lines->blocks->block_columns : 1);
}

static Number conjugate_if(bool conjugates, Number value) { return conjugates ? conj(value) : value; }

void lines_load(const Lines *lines, const ElementType *arithmetic, const ElementType *type, const void *values,
                bool conjugates) {
    for (int64_t at = 0, count = value_count(lines); at < count; at++)
        element_store(arithmetic, lines->values, at,
                      conjugate_if(conjugates, element_load(type, values, lines->places ? lines->places[at] : at)));
}

bool sparse_lines(SparseCall *call, const SparseMatrix *matrix, int member, int operation, Lines *lines) {
    if (!find_lines(call, matrix, member, lines)) return false;
    bool conjugates = operation == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
    void *values = lines->values = sparse_part(call, matrix, VALUES, member);
    lines->are_columns ^= operation != CUSPARSE_OPERATION_NON_TRANSPOSE;
    if (!values || (matrix->type == call->arithmetic && !lines->places && !conjugates)) return true;
    lines->values = scratch_take(&call->scratch, value_count(lines), call->arithmetic->size);
    if (lines->values) lines_load(lines, call->arithmetic, matrix->type, values, conjugates);
    return lines->values;
}

void lines_store(const SparseCall *call, const SparseMatrix *matrix, int member, const Lines *lines) {
    void *values = sparse_part(call, matrix, VALUES, member);
    for (int64_t at = 0; values != lines->values && at < value_count(lines); at++)
        element_store(matrix->type, values, lines->places ? lines->places[at] : at,
                      element_load(call->arithmetic, lines->values, at));
}

DenseView dense_in_place(const SparseCall *call, const DenseMatrix *matrix, int member) {
    static max_align_t nothing; // loops form the address of a row even if it is empty
    if (!matrix->rows || !matrix->columns) return (DenseView){&nothing, matrix->rows, matrix->columns};
    return (DenseView){library_data(&call->base, matrix->operand, matrix->batch > 1 ? member : 0), matrix->rows,
                       matrix->columns, matrix->by_rows ? matrix->step : 1, matrix->by_rows ? 1 : matrix->step};
}

static void copy_view(const ElementType *to_type, DenseView to, const ElementType *from_type, DenseView from,
                      bool conjugates) {
    for (int64_t j = 0; j < to.columns; j++)
        for (int64_t i = 0; i < to.rows; i++)
            element_store(
                to_type, to.data, i * to.row_step + j * to.column_step,
                conjugate_if(conjugates, element_load(from_type, from.data, i * from.row_step + j * from.column_step)));
}

bool dense_copy(SparseCall *call, DenseView *view, const ElementType *type, bool conjugates) {
    DenseView own = *view;
    *view = (DenseView){scratch_take(&call->scratch, own.rows * own.columns, call->arithmetic->size), own.rows,
                        own.columns, 1, own.rows};
    if (view->data) copy_view(call->arithmetic, *view, type, own, conjugates);
    return view->data;
}

bool dense_view(SparseCall *call, const DenseMatrix *matrix, int member, int operation, DenseView *view) {
    bool conjugates = operation == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
    DenseView own = dense_in_place(call, matrix, member);
    *view = operation ? (DenseView){own.data, own.columns, own.rows, own.column_step, own.row_step} : own;
    return (matrix->type == call->arithmetic && !conjugates) || dense_copy(call, view, matrix->type, conjugates);
}

void dense_store(const SparseCall *call, const DenseMatrix *matrix, int member, const DenseView *view) {
    DenseView own = dense_in_place(call, matrix, member);
    if (own.data != view->data) copy_view(matrix->type, own, call->arithmetic, *view, false);
}

void lines_store_pattern(const SparseCall *call, const SparseMatrix *matrix, const Lines *lines) {
    void *offsets = sparse_part(call, matrix, OFFSETS, 0), *indices = sparse_part(call, matrix, INDICES, 0);
    for (int64_t line = 0; offsets && line <= lines->count; line++)
        index_store(offsets, is_wide(matrix), line, line_start(lines, line) + matrix->base);
    for (int64_t at = 0; indices && at < line_start(lines, lines->count); at++)
        index_store(indices, is_wide(matrix), at, line_index(lines, at) + matrix->base);
}
