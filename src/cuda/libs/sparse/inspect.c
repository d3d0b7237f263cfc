// Checks the offsets and indices of a call's matrices, which NVIDIA's library follows wherever they lead.
#include "cuda/libs/sparse/sparse.h"

#include "base/map.h"

static const char *const base_hints[] = {
    "the matrix counts from 1: describe it with CUSPARSE_INDEX_BASE_ONE, or subtract 1 from its offsets and indices",
    "the matrix counts from 0: describe it with CUSPARSE_INDEX_BASE_ZERO, or add 1 to its offsets and indices",
};

bool sparse_report(const SparseCall *call, const SparseMatrix *matrix, Severity severity, const char *hint,
                   const char *text, ...) {
    const Operation *operation = &call->base.operation;
    // A faulty matrix is one bug, however many calls use it.
    HostStack origin = matrix->object.created_at ?: operation->stack;
    Finding finding = {KIND_INVALID_ARGUMENT, severity, hash_mix(hash_string(origin, text), severity)};
    if (finding_repeat(finding.kind, finding.key, 1)) return severity != SEVERITY_ERROR;
    va_list arguments;
    va_start(arguments, text);
    text_printf(&finding.message, "%s is given '%s', ", operation->call, matrix->name);
    text_vprintf(&finding.message, text, arguments);
    va_end(arguments);
    if (matrix->format && matrix->object.type)
        text_printf(&finding.details,
                    "it is %s, %" PRId64 " by %" PRId64 ", with %" PRId64 " indices that count from %d\n",
                    sparse_format_names[matrix->format], matrix->rows, matrix->columns, matrix->count, matrix->base);
    text_printf(&finding.hint, "%s", hint);
    finding_at_host(&finding, ROLE_CALL, operation->stack, "%s", "");
    finding_at_host(&finding, ROLE_ORIGIN, matrix->object.created_at, "described by %s", matrix->object.created_by);
    finding_send(&finding);
    return severity != SEVERITY_ERROR;
}

// The loops that sound matrices pass through have no early exit, so that they become vector code.
#define SCANS(Index, bits) \
    static bool any_outside_##bits(const Index *indices, int64_t count, Index least, Index most) { \
        Index signs = 0; \
        for (int64_t i = 0; i < count; i++) \
            signs |= (Index)((uint##bits##_t)indices[i] - least) | (Index)((uint##bits##_t)most - indices[i]); \
        return signs < 0; \
    } \
    static bool any_fall_##bits(const Index *items, int64_t count) { \
        Index falls = 0; \
        for (int64_t i = 1; i < count; i++) falls |= items[i] < items[i - 1]; \
        return falls; \
    }
SCANS(int32_t, 32)
SCANS(int64_t, 64)

// The first item that is less than the one before it, or 0.
static int64_t first_fall(const void *items, bool wide, int64_t count) {
    if (!(wide ? any_fall_64(items, count) : any_fall_32(items, count))) return 0;
    int64_t at = 1;
    while (at < count - 1 && index_at(items, wide, at) >= index_at(items, wide, at - 1)) at++;
    return at;
}

// `*used` takes the number of indices that they cover.
static bool inspect_offsets(const SparseCall *call, const SparseMatrix *matrix, const void *offsets, int64_t *used) {
    bool wide = is_wide(matrix);
    int64_t lines = sparse_line_count(matrix), first = index_at(offsets, wide, 0),
            last = index_at(offsets, wide, lines);
    int64_t fall = first_fall(offsets, wide, lines + 1);
    const char *running =
        "offsets are the running sum of the lengths, from the base to nnz plus the base; check their type too";
    if (fall)
        return sparse_report(call, matrix, SEVERITY_ERROR, running,
                             "whose offsets fall: offset %" PRId64 " is %" PRId64 ", after %" PRId64, fall,
                             index_at(offsets, wide, fall), index_at(offsets, wide, fall - 1));
    if (first != matrix->base)
        return sparse_report(call, matrix, SEVERITY_ERROR,
                             first == !matrix->base && last - first == matrix->count ? base_hints[matrix->base]
                                                                                     : running,
                             "whose offsets start at %" PRId64 ", though its index base is %d", first, matrix->base);
    *used = last - first;
    for (int64_t slice = 0; matrix->slice && slice < lines; slice++)
        if ((index_at(offsets, wide, slice + 1) - first) % matrix->slice)
            return sparse_report(call, matrix, SEVERITY_ERROR,
                                 "pad the rows of a slice to one length, and the last slice to its full height",
                                 "whose slice %" PRId64 " is no multiple of sliceSize, %" PRId64, slice, matrix->slice);
    return *used == matrix->count ||
           sparse_report(call, matrix, *used > matrix->count ? SEVERITY_ERROR : SEVERITY_WARNING,
                         "the last offset is nnz plus the base; check nnz, and the number of rows",
                         "whose offsets end after %" PRId64 " entries, though nnz is %" PRId64, *used, matrix->count);
}

static bool inspect_indices(const SparseCall *call, const SparseMatrix *matrix, const void *indices, int64_t count,
                            int64_t limit, const char *what) {
    bool wide = is_wide(matrix), has_padding = 1u << matrix->format & (IN(BLOCKED_ELL) | IN(SLICED_ELL));
    int64_t least = matrix->base, most = least + limit - 1, bad = -1, lowest = INT64_MAX, highest = INT64_MIN;
    if (!(wide ? any_outside_64(indices, count, least, most) : any_outside_32(indices, count, least, most)))
        return true;
    for (int64_t at = 0; at < count; at++) {
        int64_t index = index_at(indices, wide, at);
        if (has_padding && index == -1) continue;
        if (bad < 0 && (index < least || index > most)) bad = at;
        lowest = index < lowest ? index : lowest;
        highest = index > highest ? index : highest;
    }
    if (bad < 0) return true;
    bool fits_other_base = lowest >= !least && highest < !least + limit;
    return sparse_report(call, matrix, SEVERITY_ERROR,
                         fits_other_base ? (least ? "all its indices would fit if counted from 0: check the index base"
                                                  : "all its indices would fit if counted from 1: check the index base")
                                         : "check the dimensions and their order, and the type of the indices",
                         "whose entry %" PRId64 " has %s %" PRId64 ", outside %" PRId64 " to %" PRId64, bad, what,
                         index_at(indices, wide, bad), least, most);
}

static const void *input_part(const SparseCall *call, const SparseMatrix *matrix, SparsePart part, int member) {
    return matrix->operands[part] && matrix->operands[part]->usage & READS ? sparse_part(call, matrix, part, member)
                                                                           : NULL;
}

static bool inspect_member(const SparseCall *call, const SparseMatrix *matrix, int member, bool with_indices) {
    const void *offsets = input_part(call, matrix, OFFSETS, member),
               *indices = input_part(call, matrix, INDICES, member);
    int64_t used = matrix->count;
    if (offsets && matrix->format == FORMAT_COO) {
        int64_t fall = first_fall(offsets, is_wide(matrix), used);
        bool is_within = !fall && index_at(offsets, is_wide(matrix), 0) >= matrix->base &&
                         index_at(offsets, is_wide(matrix), used - 1) < matrix->base + matrix->rows;
        if (!is_within && !inspect_indices(call, matrix, offsets, used, matrix->rows, "row")) return false;
        // With a descriptor, some of NVIDIA's algorithms happen to take any order.
        if (fall && !sparse_report(
                        call, matrix, matrix->object.type ? SEVERITY_WARNING : SEVERITY_ERROR,
                        "sort it first, with cusparseXcoosortByRow",
                        "which is not sorted by row: entry %" PRId64 " is in row %" PRId64 ", after row %" PRId64, fall,
                        index_at(offsets, is_wide(matrix), fall), index_at(offsets, is_wide(matrix), fall - 1)))
            return false;
    } else if (offsets && !inspect_offsets(call, matrix, offsets, &used)) {
        return false;
    }
    if (!indices || !with_indices) return true;
    if (matrix->format == FORMAT_CSC) return inspect_indices(call, matrix, indices, used, matrix->rows, "row");
    return inspect_indices(call, matrix, indices, used, matrix->columns / matrix->block_columns,
                           !matrix->format             ? "index"
                           : matrix->block_columns > 1 ? "block column"
                                                       : "column");
}

bool sparse_inspect_sorted(const SparseCall *call, const SparseMatrix *matrix) {
    Lines rows = {matrix->rows, sparse_part(call, matrix, OFFSETS, 0), sparse_part(call, matrix, INDICES, 0),
                  is_wide(matrix), .base = matrix->base};
    for (int64_t row = 0; rows.indices && row < rows.count; row++)
        for (int64_t at = line_start(&rows, row) + 1; at < line_start(&rows, row + 1); at++)
            if (line_index(&rows, at) <= line_index(&rows, at - 1))
                return sparse_report(
                    call, matrix, SEVERITY_ERROR,
                    "this routine needs each row's columns in rising order: sort them with cusparseXcsrsort",
                    "whose row %" PRId64 " has column %" PRId64 " after column %" PRId64, row + rows.base,
                    line_index(&rows, at) + rows.base, line_index(&rows, at - 1) + rows.base);
    return true;
}

static Box stretch_of(const LibraryOperand *vector, int64_t first, int64_t last) {
    Box box = {vector->type->size, vector->columns, .is_cut = true, {first}, {last + 1}};
    box_repeat(&box, 1, 1);
    return box;
}

static bool is_unwritten(const SparseCall *call, const LibraryOperand *operand, int64_t first, int64_t count) {
    return operand && library_usage(&call->base, operand) &&
           argument_has_gap(operand->address + first * operand->type->size, count * operand->type->size);
}

static bool has_unwritten(const SparseCall *call, const LibraryOperand *operand) {
    return operand && is_unwritten(call, operand, 0, operand->columns);
}

// Reports the first never-written element that an entry uses, in the indexed vector or among padded values.
static void inspect_used(SparseCall *call, LibraryWork *work, const LibraryOperand *operand) {
    SparseEntries entries;
    if (!sparse_entries(call, call->sparse, 0, &entries)) {
        finding_our_failure("no memory to serve %s", call->base.operation.call);
        return;
    }
    for (const SparseEntry *entry = entries.items; entry < entries.items + entries.count; entry++) {
        int64_t at = operand == call->sparse->operands[VALUES] ? entry->place : call->op_a ? entry->row : entry->column;
        if (!is_unwritten(call, operand, at, 1)) continue;
        argument_take_input(
            work, &(LibraryArgument){operand->name, operand->address, stretch_of(operand, at, at), .reads = true});
        return;
    }
}

// A card multiplies by a block of padding as by any other.
static void inspect_padding(const SparseCall *call, const SparseMatrix *matrix) {
    const void *indices = input_part(call, matrix, INDICES, 0), *values = input_part(call, matrix, VALUES, 0);
    int64_t side = matrix->block_rows, length = values ? matrix->count / sparse_line_count(matrix) : 0;
    for (int64_t at = 0; values && at < matrix->count; at++)
        for (int64_t i = 0; index_at(indices, is_wide(matrix), at) < 0 && i < side * side; i++) {
            int64_t row = at / length * side + i / side;
            if (element_load(matrix->type, values, (row * length + at % length) * side + i % side) == 0) continue;
            sparse_report(call, matrix, SEVERITY_WARNING, "a card adds it to the product: fill the padding with zeros",
                          "whose block %" PRId64 " is padding, but is not all zeros", at);
            return;
        }
}

static bool inspect_matrices(const SparseCall *call, bool with_indices) {
    for (const SparseMatrix *matrix = call->sparse; matrix < call->sparse + COUNT_OF(call->sparse); matrix++) {
        int patterns = matrix->strides[OFFSETS] || matrix->strides[INDICES] ? matrix->batch : matrix->batch > 0;
        for (int member = 0; member < patterns; member++)
            if (!inspect_member(call, matrix, member, with_indices)) return false;
    }
    return true;
}

void sparse_inspect_afterwards(LibraryCall *base) {
    SparseCall *call = (SparseCall *)base;
    if (call->met_bad_index) inspect_matrices(call, true);
    call->met_bad_index = false;
    if (call->finish) call->finish(call);
}

bool sparse_inspect(LibraryCall *base, LibraryWork *work) {
    SparseCall *call = (SparseCall *)base;
    const LibraryOperand *padded = call->sparse->slice ? call->sparse->operands[VALUES] : NULL;
    bool has_gap = call->indexed && has_unwritten(call, call->indexed->operand);
    if (!inspect_matrices(call, has_gap || !call->checks_indices)) return false;
    if (has_gap) inspect_used(call, work, call->indexed->operand);
    if (has_unwritten(call, padded)) inspect_used(call, work, padded);
    if (call->sparse->format == FORMAT_BLOCKED_ELL) inspect_padding(call, call->sparse);
    bool is_sound = !call->inspect || call->inspect(call);
    scratch_free(&call->scratch);
    return is_sound;
}
