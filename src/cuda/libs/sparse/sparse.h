// cuSPARSE. An entry point copies its descriptors into a SparseCall (call.c). When the stream gets there, inspect.c
// checks the matrices' offsets and indices, walk.c turns any format into entries or compressed lines, and loops.c
// computes on those.
#pragma once

#include "base/array.h"
#include "cuda/libs/call.h"
#include "cuda/libs/handle.h"

#define DISABLE_CUSPARSE_DEPRECATED
#include <cusparse.h>
#include <inttypes.h>

// ---- Handles and descriptors

#define FAILED_PIVOT ((CUresult)1101)
#define FAIL_LACKING(...) FAIL_ARGUMENT(CUDA_ERROR_NOT_SUPPORTED, __VA_ARGS__) // NVIDIA's library lacks it
#define GIVE(out, value) (CHECK_OUT(out) ?: (*(out) = (value), CUDA_SUCCESS))

static inline cusparseStatus_t sparse_status(CUresult result) { return library_status(&cusparse_library, result); }

typedef struct SparseHandle {
    LibraryHandle base;
    cusparsePointerMode_t pointer_mode;
} SparseHandle;

typedef enum SparseFormat {
    FORMAT_VECTOR, // a matrix of one row, with no offsets
    FORMAT_CSR = CUSPARSE_FORMAT_CSR,
    FORMAT_CSC = CUSPARSE_FORMAT_CSC,
    FORMAT_COO = CUSPARSE_FORMAT_COO, // its row indices stand in place of offsets
    FORMAT_BLOCKED_ELL = CUSPARSE_FORMAT_BLOCKED_ELL,
    FORMAT_BSR = CUSPARSE_FORMAT_BSR,
    FORMAT_SLICED_ELL = CUSPARSE_FORMAT_SLICED_ELLPACK,
} SparseFormat;
#define IN(format) (1u << FORMAT_##format)
extern const char *const sparse_format_names[];

typedef enum SparsePart { OFFSETS, INDICES, VALUES, SPARSE_PARTS } SparsePart;

typedef struct SparseMatrix {
    DriverObject object; // zeroed for the arrays of a routine that takes no descriptor
    SparseFormat format;
    int64_t rows, columns; // in elements, whatever the blocks
    int64_t count;         // of indices
    const void *parts[SPARSE_PARTS];
    int base;
    const ElementType *index_type, *type; // the first is NULL for 16-bit indices, which no routine takes
    int64_t block_rows, block_columns;    // 1 where there are no blocks
    int64_t slice, nonzeros;              // of sliced ELL, whose `count` includes padding
    bool blocks_by_columns;
    int batch;
    int64_t strides[SPARSE_PARTS];
    int fill_mode, diagonal_type;
    // In a call's copy:
    const char *name;
    LibraryOperand *operands[SPARSE_PARTS];
} SparseMatrix;

typedef struct DenseMatrix { // a vector has one column
    DriverObject object;
    int64_t rows, columns, step;
    const void *values;
    const ElementType *type;
    bool by_rows;
    int batch;
    int64_t stride;
    // In a call's copy:
    const char *name;
    LibraryOperand *operand;
} DenseMatrix;

extern const ObjectType sparse_handle_type, sparse_matrix_type, sparse_vector_type, dense_matrix_type,
    dense_vector_type;

MUST_CHECK CUresult sparse_value_type(cudaDataType id, const ElementType **type);
MUST_CHECK CUresult sparse_check_range(const char *name, int64_t value, int64_t least, int64_t most);
#define CHECK_RANGE(value, least, most) sparse_check_range(#value, value, least, most)
#define CHECK_SIZE(value) CHECK_RANGE(value, 0, INT64_MAX)
MUST_CHECK CUresult sparse_destroy(const ObjectType *type, const void *descriptor); // which may be null
// A matrix with 32-bit indices, for the routines that take its arrays one by one.
MUST_CHECK CUresult sparse_of_arrays(SparseMatrix *matrix, SparseFormat format, int m, int n, int nnz, int idxBase,
                                     const ElementType *type, const void *offsets, const void *indices,
                                     const void *values);
MUST_CHECK CUresult sparse_legacy_base(cusparseMatDescr_t descriptor, int *base);

// The rows, columns, block rows or slices that have an offset each; and the elements of one part.
int64_t sparse_line_count(const SparseMatrix *matrix);
int64_t sparse_part_length(const SparseMatrix *matrix, SparsePart part);

// ---- Walking a matrix

typedef ARRAY(void *) Scratch;                                    // memory that is freed together
void *scratch_take(Scratch *scratch, int64_t count, size_t size); // zeroed; NULL if there is none
void scratch_free(Scratch *scratch);

static ALWAYS_INLINE int64_t index_at(const void *indices, bool wide, int64_t at) {
    return wide ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at];
}

static inline void index_store(void *indices, bool wide, int64_t at, int64_t value) {
    if (wide)
        ((int64_t *)indices)[at] = value;
    else
        ((int32_t *)indices)[at] = (int32_t)value;
}

static inline bool is_wide(const SparseMatrix *matrix) { return matrix->index_type->size == sizeof(int64_t); }

// Where element (i, j) of block `at` is among a BSR matrix's values.
static ALWAYS_INLINE int64_t block_place(const SparseMatrix *matrix, int64_t at, int64_t i, int64_t j) {
    int64_t height = matrix->block_rows, width = matrix->block_columns;
    return at * height * width + (matrix->blocks_by_columns ? j * height + i : i * width + j);
}

typedef struct SparseEntry {
    int64_t row, column, place; // from 0; the last is among the matrix's values
} SparseEntry;

typedef struct SparseEntries {
    SparseEntry *items;
    int64_t count;
} SparseEntries;

// Compressed rows or columns. Offsets start at `base` and never fall.
typedef struct Lines {
    int64_t count;
    const void *offsets, *indices;
    bool is_wide, are_columns;
    int base;
    const int64_t *places; // of the values in the matrix's array; NULL if they are in this order
    void *values;          // in this order, and of the arithmetic's type
    // Only `multiply` takes the first of these, and only it and `sample` the second.
    const void *majors;         // COO is one line, and these say which line each entry is really in
    const SparseMatrix *blocks; // BSR, if each index stands for a block of values
} Lines;

static ALWAYS_INLINE int64_t line_start(const Lines *lines, int64_t line) {
    return index_at(lines->offsets, lines->is_wide, line) - lines->base;
}
static ALWAYS_INLINE int64_t line_index(const Lines *lines, int64_t at) {
    return index_at(lines->indices, lines->is_wide, at) - lines->base;
}

typedef struct DenseView {
    void *data;
    int64_t rows, columns, row_step, column_step;
} DenseView;

// ---- Calls

// What one step of a routine leaves for the next. The descriptor and the queued calls share it.
typedef struct SparseState {
    unsigned references;
    Scratch memory;
    bool is_ready; // false until its call has run, and for good if that one was dropped
    Lines lines;
    void *diagonal;
    int64_t *diagonal_places; // -1 where there is no entry
    int64_t total;            // what was counted
    int64_t pivot;            // the first row with a zero one, or -1
} SparseState;

SparseState *sparse_state_create(void);
void sparse_state_release(SparseState *state); // which may be NULL

enum { SPARSE_OPERANDS = 14 };

typedef struct SparseCall {
    LibraryCall base;
    bool (*compute)(struct SparseCall *call); // NULL if it only checks
    bool (*inspect)(struct SparseCall *call); // once the matrices are known to be sound; may be NULL
    void (*finish)(struct SparseCall *call);  // under the lock, after `compute`; may be NULL
    CUstream stream;
    bool scalars_on_host;
    bool is_product;   // SpMV or SpMM
    bool is_told_size; // of its workspace, so that it can refuse a short one
    SparseMatrix sparse[3];
    DenseMatrix dense[3];
    const DenseMatrix *indexed; // a vector that is read only where op(sparse[0]) has columns
    // To read the indices only once, `compute` checks their range. If it met a bad one, that is reported afterwards.
    bool checks_indices, met_bad_index;
    int op_a, op_b, option;
    bool pivots;
    const ElementType *compute_type, *arithmetic; // the second is one of the four that loops.c has
    LibraryOperand *alpha, *beta, *workspace, *others[6];
    SparseState *state;
    Scratch scratch; // for one step of a run
    Scratch picks;   // for sparse_find_runs
    LibraryOperand operands[SPARSE_OPERANDS];
} SparseCall;

// Leaves `*call` NULL only if memory ran out. In any case pass it to sparse_submit, or else to sparse_answer, which
// stores the size of the workspace and runs nothing.
MUST_CHECK CUresult sparse_begin(SparseCall **call, cusparseHandle_t handle, bool (*compute)(SparseCall *));
MUST_CHECK CUresult sparse_submit(SparseCall *call, CUresult result);
MUST_CHECK CUresult sparse_answer(SparseCall *call, CUresult result, size_t *bufferSize);

// The names of a matrix and its parts.
typedef const char *const SparseNames[1 + SPARSE_PARTS];
#define NAMES(name) \
    (SparseNames) { name, name ".offsets", name ".indices", name ".values" }

// Each copies a descriptor into the call, and makes operands of it.
MUST_CHECK CUresult sparse_take(SparseCall *call, SparseMatrix *matrix, const ObjectType *type, const void *descriptor,
                                SparseNames names, unsigned index_usage, unsigned value_usage);
MUST_CHECK CUresult dense_take(SparseCall *call, DenseMatrix *matrix, const ObjectType *type, const void *descriptor,
                               const char *name, unsigned usage);
void sparse_describe(SparseCall *call, SparseMatrix *matrix, SparseNames names, unsigned index_usage,
                     unsigned value_usage);
LibraryOperand *sparse_operand(SparseCall *call); // the next one
MUST_CHECK CUresult sparse_scalar(SparseCall *call, LibraryOperand **operand, const char *name, const void *address,
                                  const ElementType *type, unsigned usage);
MUST_CHECK CUresult sparse_factors(SparseCall *call, const void *alpha, const void *beta); // of the compute type
// Sizes are never above NVIDIA's, so that a program with a size of its own draws no false alarm.
void sparse_workspace(SparseCall *call, const char *name, const void *address, size_t bytes);
static inline size_t sparse_partition_bytes(const SparseMatrix *matrix) { // for sharing out its lines among blocks
    return matrix->count && 1u << matrix->format & (IN(CSR) | IN(CSC)) ? 4 + matrix->count / 1024 : 0;
}
void sparse_share(SparseCall *call, SparseState *state);

// `allowed` has a word for each mix, with a letter for each of the call's `types` and the last for the compute type.
MUST_CHECK CUresult sparse_check_types(SparseCall *call, const char *allowed, cudaDataType computeType, size_t count,
                                       const ElementType *const types[]);
#define CHECK_TYPES(call, allowed, computeType, ...) \
    sparse_check_types(call, allowed, computeType, COUNT_OF(((const ElementType *[]){__VA_ARGS__})), \
                       (const ElementType *[]){__VA_ARGS__})
MUST_CHECK CUresult sparse_check_format(const SparseMatrix *matrix, unsigned formats);
MUST_CHECK CUresult sparse_check_operation(const char *name, int operation, const ElementType *type);

typedef struct SparseShape {
    const char *name;
    int64_t rows, columns;
    const DriverObject *descriptor;
    int batch, operation;
} SparseShape;
#define SHAPE(matrix, operation) \
    (SparseShape) { \
        (matrix)->name, (operation) ? (matrix)->columns : (matrix)->rows, \
            (operation) ? (matrix)->rows : (matrix)->columns, &(matrix)->object, (matrix)->batch, operation \
    }
MUST_CHECK CUresult sparse_check_product(SparseShape left, SparseShape right, SparseShape result);
MUST_CHECK CUresult sparse_check_alike(SparseShape one, SparseShape other);

// ---- While a call runs

void *sparse_part(const SparseCall *call, const SparseMatrix *matrix, SparsePart part, int member); // NULL if unused

bool sparse_inspect(LibraryCall *base, LibraryWork *work);
void sparse_find_runs(LibraryCall *base);
void sparse_inspect_afterwards(LibraryCall *base);
// Reports a fault in a matrix's contents, and gives false for an error. The text follows "NAME is given 'matA', ".
PRINTF_LIKE(5)
bool sparse_report(const SparseCall *call, const SparseMatrix *matrix, Severity severity, const char *hint,
                   const char *text, ...);
bool sparse_inspect_sorted(const SparseCall *call, const SparseMatrix *matrix); // CSR's columns rise in each row

// These give false when memory runs out. Entries come in the order of storage, with no padding.
MUST_CHECK bool sparse_entries(SparseCall *call, const SparseMatrix *matrix, int member, SparseEntries *entries);
MUST_CHECK bool lines_of_entries(Scratch *scratch, SparseEntries entries, int64_t count, bool as_columns, Lines *lines);
// The lines of op(matrix), with values if the call reads or writes those. Neither is copied without need.
MUST_CHECK bool sparse_lines(SparseCall *call, const SparseMatrix *matrix, int member, int operation, Lines *lines);
void lines_load(const Lines *lines, const ElementType *arithmetic, const ElementType *type, const void *values,
                bool conjugates);
void lines_store(const SparseCall *call, const SparseMatrix *matrix, int member, const Lines *lines);
void lines_store_pattern(const SparseCall *call, const SparseMatrix *matrix, const Lines *lines); // CSR or CSC
// Likewise for op(matrix), in the arithmetic's type.
MUST_CHECK bool dense_view(SparseCall *call, const DenseMatrix *matrix, int member, int operation, DenseView *view);
// Turns a view of elements of `type` into one of a copy in the arithmetic's type.
MUST_CHECK bool dense_copy(SparseCall *call, DenseView *view, const ElementType *type, bool conjugates);
void dense_store(const SparseCall *call, const DenseMatrix *matrix, int member, const DenseView *view);
DenseView dense_in_place(const SparseCall *call, const DenseMatrix *matrix, int member);

enum { MAX_BAND = 2 }; // diagonals on each side

typedef struct SparseLoops {
    // Stops, and gives false, at an index that is out of range.
    bool (*multiply)(const Lines *a, DenseView b, DenseView c, Number alpha, Number beta);
    void (*sample)(DenseView a, DenseView b, const Lines *c, Number alpha, Number beta);
    // `a` has the rows of a triangle without its diagonal, which is NULL for ones.
    void (*solve)(const Lines *a, const void *diagonal, bool is_upper, DenseView b, DenseView c, Number alpha);
    // Fills in the values of c = a b, whose indices are known. `row` is zeroed room for one dense row.
    void (*multiply_sparse)(const Lines *a, const Lines *b, const Lines *c, void *row);
    // Solves in place. The 2 `side` + 1 diagonals start with the lowest, and their elements are `step` apart. `room`
    // has 3 `side` + 1 elements for each row.
    void (*solve_banded)(int side, bool pivots, const void *const diagonals[], int64_t step, DenseView x, void *room);
} SparseLoops;

const SparseLoops *sparse_loops(const SparseCall *call);

// The routines that have a type in their name; each gives false for a name that it lacks. `name` follows that letter.
bool sparse_banded_routine(const char *name, const ElementType *type, va_list arguments, CUresult *result);
bool sparse_factor_routine(const char *name, const ElementType *type, va_list arguments, CUresult *result);
CUresult sparse_count_nonzeros(const ElementType *type, va_list arguments);
