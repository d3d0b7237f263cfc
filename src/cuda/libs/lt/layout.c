// Where the elements of cuBLASLt's matrices and of their scales lie.
#include "cuda/libs/lt/lt.h"

#include <inttypes.h>
#include <limits.h>

// The orders for 8-bit integers hold tiles of 32 columns, whose rows come in groups.
enum { TILE_COLUMNS = 32 };
static const uint8_t row_groups[] = {
    [CUBLASLT_ORDER_COL32] = 1, [CUBLASLT_ORDER_COL4_4R2_8C] = 8, [CUBLASLT_ORDER_COL32_2R_4R4] = 32};

static bool is_tiled(const LtLayout *layout) { return row_groups[layout->order]; }

// The elements that follow one another, and how many such runs there are.
static int64_t run_length(const LtLayout *layout) {
    if (is_tiled(layout)) return (int64_t)round_up(layout->rows, row_groups[layout->order]) * TILE_COLUMNS;
    return (int64_t)(layout->order == CUBLASLT_ORDER_ROW ? layout->columns : layout->rows);
}

static int64_t run_count(const LtLayout *layout) {
    if (is_tiled(layout)) return (int64_t)round_up(layout->columns, TILE_COLUMNS) / TILE_COLUMNS;
    return (int64_t)(layout->order == CUBLASLT_ORDER_ROW ? layout->rows : layout->columns);
}

static int64_t offset_of(const LtLayout *layout, int64_t row, int64_t column) {
    int64_t tile = column / TILE_COLUMNS * layout->step, within = column % TILE_COLUMNS;
    switch (layout->order) {
    case CUBLASLT_ORDER_COL: return column * layout->step + row;
    case CUBLASLT_ORDER_ROW: return row * layout->step + column;
    case CUBLASLT_ORDER_COL32: return tile + row * TILE_COLUMNS + within;
    case CUBLASLT_ORDER_COL4_4R2_8C:
        return tile + (row / 8 * 8 + row % 2 * 4 + within / 8) * TILE_COLUMNS + within / 4 % 2 * 16 + row % 8 / 2 * 4 +
               within % 4;
    default: return tile + (row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2) * TILE_COLUMNS + within;
    }
}

CUresult lt_read_matrix(cublasLtMatrixLayout_t given, const char *name, LtMatrix *matrix) {
    const LtLayout *layout = &matrix->layout;
    CUresult result = lt_read(LT_LAYOUT, given, name, &matrix->layout);
    if (result) return result;
    if (layout->order >= COUNT_OF(row_groups)) return FAIL_VALUE("'%s' has the unknown order %u", name, layout->order);
    if (layout->batch < 1) return FAIL_VALUE("'%s' has a batch count of %d", name, layout->batch);
    matrix->type = element_type_of((int)layout->type);
    const char *lacking = !matrix->type                                            ? "that type of element"
                          : layout->plane_offset                                   ? "planar complex matrices"
                          : layout->batch_mode > CUBLASLT_BATCH_MODE_POINTER_ARRAY ? "grouped batches"
                          : max_u64(layout->rows, layout->columns) > INT_MAX / TILE_COLUMNS * (uint64_t)TILE_COLUMNS ||
                                  layout->step > INT_MAX
                              ? "dimensions past 32 bits"
                              : NULL;
    if (lacking)
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED,
                                "the virtual device does not have %s, as in '%s'" ON_A_REAL_GPU, lacking, name);
    if (layout->step >= run_length(layout) || run_count(layout) <= 1) return CUDA_SUCCESS;
    const char *run = layout->order == CUBLASLT_ORDER_ROW ? "row" : is_tiled(layout) ? "tile" : "column";
    return FAIL_VALUE("the leading dimension of '%s' is %" PRId64 ", but must be at least %" PRId64 "\nit is %" PRIu64
                      " rows by %" PRIu64 " columns\nhint: it is the distance from one %s to the next%s",
                      name, layout->step, run_length(layout), layout->rows, layout->columns, run,
                      layout->order ? "" : "; for a matrix stored by rows, set CUBLASLT_ORDER_ROW");
}

void lt_describe_matrix(LibraryOperand *operand, const char *name, const void *address, const LtMatrix *matrix,
                        unsigned usage) {
    const LtLayout *layout = &matrix->layout;
    bool is_padded = is_tiled(layout) && (layout->columns % TILE_COLUMNS || layout->rows % row_groups[layout->order]);
    library_matrix(operand, name, address, matrix->type, run_length(layout), run_count(layout),
                   is_tiled(layout) ? NULL : "ld", layout->step, usage | (is_padded && usage & READS ? MOVES : 0));
    operand->by_rows = layout->order == CUBLASLT_ORDER_ROW;
    operand->batch = layout->batch;
    operand->is_array = layout->batch_mode == CUBLASLT_BATCH_MODE_POINTER_ARRAY;
    operand->stride = layout->stride;
}

static void convert(const LtMatrix *matrix, char *data, const ElementType *type, char *packed, bool stores) {
    enum { BAND = 32 }; // rows at a time, so that a matrix stored by rows stays in the cache
    const LtLayout *layout = &matrix->layout;
    int64_t rows = (int64_t)layout->rows, run = layout->order == CUBLASLT_ORDER_COL ? rows : 1;
    int64_t band = layout->order == CUBLASLT_ORDER_COL ? rows : BAND;
    for (int64_t first = 0; first < rows; first += band)
        for (int64_t column = 0; column < (int64_t)layout->columns; column++)
            for (int64_t row = first; row < rows && row < first + band; row += run) {
                char *there = data + offset_of(layout, row, column) * matrix->type->size;
                char *here = packed + (column * rows + row) * type->size;
                if (stores)
                    element_convert(matrix->type, there, type, here, run);
                else
                    element_convert(type, here, matrix->type, there, run);
            }
}

void lt_load(const LtMatrix *matrix, const void *data, const ElementType *type, void *packed) {
    convert(matrix, (char *)data, type, packed, false);
}

void lt_store(const LtMatrix *matrix, void *data, const ElementType *type, const void *packed) {
    convert(matrix, data, type, (char *)packed, true);
}

static int64_t blocks_in(int64_t length, int64_t block) { return (length + block - 1) / block; }

int64_t lt_scale_index(int mode, int64_t outer, int64_t inner, int64_t at_outer, int64_t at_inner) {
    switch (mode) {
    case CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F: return at_outer;
    case CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F: return at_inner / 128 * outer + at_outer;
    case CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F:
        return at_outer / 128 * blocks_in(inner, 512) * 4 + at_inner / 128;
    case CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0: // in tiles of 128 by 4 scales
        return (at_outer / 128 * blocks_in(inner, 128) + at_inner / 128) * 512 + at_outer % 32 * 16 +
               at_outer % 128 / 32 * 4 + at_inner / 32 % 4;
    default: return 0;
    }
}

int64_t lt_scale_count(int mode, int64_t outer, int64_t inner) {
    if (mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0) return blocks_in(outer, 128) * blocks_in(inner, 128) * 512;
    return outer && inner ? lt_scale_index(mode, outer, inner, outer - 1, inner - 1) + 1 : 0;
}
