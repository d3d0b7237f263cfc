// The kinds of sparse descriptor, and the arrays that make up each format.
#include "cuda/libs/sparse/sparse.h"

const ObjectType sparse_matrix_type = {"sparse matrix descriptor", CUDA_ERROR_INVALID_VALUE};
const ObjectType sparse_vector_type = {"sparse vector descriptor", CUDA_ERROR_INVALID_VALUE};

const char *const sparse_format_names[] = {
    [FORMAT_VECTOR] = "a vector",
    [FORMAT_CSR] = "CSR",
    [FORMAT_CSC] = "CSC",
    [FORMAT_COO] = "COO",
    [FORMAT_BLOCKED_ELL] = "blocked ELL",
    [FORMAT_BSR] = "BSR",
    [FORMAT_SLICED_ELL] = "sliced ELL",
};

int64_t sparse_line_count(const SparseMatrix *matrix) {
    if (matrix->format == FORMAT_SLICED_ELL) return matrix->rows / matrix->slice + (matrix->rows % matrix->slice != 0);
    return matrix->format == FORMAT_CSC ? matrix->columns : matrix->rows / matrix->block_rows;
}

int64_t sparse_part_length(const SparseMatrix *matrix, SparsePart part) {
    if (part == VALUES) return matrix->count * matrix->block_rows * matrix->block_columns;
    if (part == INDICES || matrix->format == FORMAT_COO) return matrix->count;
    if (matrix->format == FORMAT_VECTOR || matrix->format == FORMAT_BLOCKED_ELL) return 0;
    return sparse_line_count(matrix) + 1;
}

void *sparse_part(const SparseCall *call, const SparseMatrix *matrix, SparsePart part, int member) {
    return matrix->operands[part] ? library_data(&call->base, matrix->operands[part], matrix->batch > 1 ? member : 0)
                                  : NULL;
}
