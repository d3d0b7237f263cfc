// Computes cuBLASLt's product. OpenBLAS multiplies; what it cannot take as it lies is first packed by columns.
#include "base/pages.h"
#include "cuda/libs/lt/lt.h"
#include "cuda/libs/workspace.h"
#include "host/x86_64/wide_moves.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// One member of the batch. The packed matrices and `line` are kept from one member to the next.
typedef struct ProductRun {
    LtCall *call;
    const LtProduct *product;
    const ElementType *type; // of the arithmetic
    int member;
    void *packed[PART_COUNT];
    double *line, *bias, *aux; // a column of the result, and its bias and auxiliary values
    double amax, aux_amax;
} ProductRun;

static void *data_of(const ProductRun *run, unsigned slot) {
    return library_data(&run->call->base, &run->call->operands[slot], run->member);
}

static bool is_per_element(const ProductRun *run, unsigned slot) {
    return run->call->operands[slot].is_vector && !run->call->operands[slot].is_scalar;
}

static Number entry_of(const ProductRun *run, unsigned slot, int64_t index) {
    return is_per_element(run, slot) ? element_load(run->call->operands[slot].type, data_of(run, slot), index) : 1;
}

static double scale_of(const ProductRun *run, LtScale scale) {
    return creal(run->call->operands[LT_SCALES + scale].value);
}

static bool is_in_place(const ProductRun *run, LtPart part) {
    const LtMatrix *matrix = &run->product->parts[part];
    if (matrix->type != run->type) return false;
    if (part == PART_D) return matrix->layout.order == CUBLASLT_ORDER_COL;
    int operation = part == PART_A ? run->product->matmul.trans_a : run->product->matmul.trans_b;
    return !(part == PART_A && is_per_element(run, LT_ALPHA)) &&
           (matrix->layout.order == CUBLASLT_ORDER_COL ||
            (matrix->layout.order == CUBLASLT_ORDER_ROW && operation != CUBLAS_OP_C));
}

// A matrix as OpenBLAS takes it.
typedef struct GemmFactor {
    char *data;
    int step, operation;
} GemmFactor;

static Number element_of(const ProductRun *run, GemmFactor factor, int64_t row, int64_t column) {
    return element_load(run->type, factor.data,
                        factor.operation ? row * factor.step + column : column * factor.step + row);
}

// Folds the scales that differ from element to element into a packed A or B.
static void apply_scales(const ProductRun *run, LtPart part, GemmFactor factor) {
    const LtProduct *product = run->product;
    bool has_alpha = part == PART_A && is_per_element(run, LT_ALPHA);
    int mode = product->matmul.scale_modes[part];
    int64_t outer = part == PART_A ? product->m : product->n;
    bool is_inner_first = (part == PART_A) == (factor.operation != CUBLAS_OP_N);
    for (int64_t i = 0; (has_alpha || mode) && i < outer; i++) {
        Number alpha = has_alpha ? entry_of(run, LT_ALPHA, i) : 1;
        if (factor.operation == CUBLAS_OP_C) alpha = conj(alpha);
        for (int64_t j = 0; j < product->k; j++) {
            int64_t at = is_inner_first ? i * factor.step + j : j * factor.step + i;
            double scale = creal(entry_of(run, LT_SCALES + part, lt_scale_index(mode, outer, product->k, i, j)));
            element_store(run->type, factor.data, at, element_load(run->type, factor.data, at) * scale * alpha);
        }
    }
}

static GemmFactor take_factor(const ProductRun *run, LtPart part) {
    const LtMatrix *matrix = &run->product->parts[part];
    GemmFactor factor = {data_of(run, part), (int)matrix->layout.step,
                         part == PART_A ? run->product->matmul.trans_a : run->product->matmul.trans_b};
    bool by_rows = matrix->layout.order == CUBLASLT_ORDER_ROW;
    if (!run->packed[part]) {
        factor.step = (int)max_u64(
            max_u64(factor.step < 0 ? 0 : factor.step, by_rows ? matrix->layout.columns : matrix->layout.rows), 1);
        if (by_rows) factor.operation = !factor.operation;
        return factor;
    }
    const void *stored = factor.data;
    factor = (GemmFactor){run->packed[part], (int)max_u64(matrix->layout.rows, 1), factor.operation};
    if (!stored)
        return (GemmFactor){memset(factor.data, 0, matrix->layout.rows * matrix->layout.columns * run->type->size),
                            factor.step, factor.operation};
    lt_load(matrix, stored, run->type, factor.data);
    apply_scales(run, part, factor);
    return factor;
}

// Starts the result from C, if that is used.
static GemmFactor take_sum(const ProductRun *run) {
    const LtProduct *product = run->product;
    GemmFactor sum = {run->packed[PART_D] ?: data_of(run, PART_D),
                      run->packed[PART_D] ? product->m : (int)max_u64(product->parts[PART_D].layout.step, product->m)};
    const char *c = data_of(run, PART_C);
    size_t size = run->type->size;
    if (c && c != sum.data) {
        char *packed = run->packed[PART_C] ?: sum.data;
        lt_load(&product->parts[PART_C], c, run->type, packed);
        for (int64_t j = 0; packed != sum.data && j < product->n; j++)
            element_convert(run->type, sum.data + j * sum.step * size, run->type, packed + j * product->m * size,
                            product->m);
    }
    for (int64_t j = 0; c && is_per_element(run, LT_BETA) && j < product->n; j++)
        for (int64_t i = 0; i < product->m; i++)
            element_store(run->type, sum.data, j * sum.step + i,
                          element_of(run, sum, i, j) * entry_of(run, LT_BETA, i));
    return sum;
}

static void multiply(const ProductRun *run, GemmFactor a, GemmFactor b, GemmFactor sum) {
    const LibraryCall *base = &run->call->base;
    Number scalars[2];
    element_store(run->type, &scalars[0], 0, base->alpha->value * scale_of(run, SCALE_A) * scale_of(run, SCALE_B));
    element_store(run->type, &scalars[1], 0, base->beta->value * scale_of(run, SCALE_C));
    int m = run->product->m, n = run->product->n, k = a.data && b.data ? run->product->k : 0;
    static const char letters[] = "NTC";
    void *arguments[] = {(void *)&letters[a.operation],
                         (void *)&letters[b.operation],
                         &m,
                         &n,
                         &k,
                         &scalars[0],
                         a.data,
                         &a.step,
                         b.data,
                         &b.step,
                         &scalars[1],
                         sum.data,
                         &sum.step};
    BLAS_INVOKE(void, run->call->gemm, arguments);
}

// cuBLASLt's GELU is the approximation by tanh, which is the logistic function of this.
static const double gelu_slope = 1.5957691216057308, gelu_cubic = 0.044715;

// The C library has it for vectors too.
#pragma omp declare simd notinbranch
float expf(float power) __attribute__((const)); // NOLINT(readability-redundant-declaration)

// Past the limit the gate is 0 or 1 to the last bit that counts, and exp is slow out there.
static ALWAYS_INLINE double gelu_gate(double x, bool is_single) {
    double power = -gelu_slope * x * (1 + gelu_cubic * x * x), limit = is_single ? 80 : 700;
    double within = power < -limit ? -limit : power > limit ? limit : power;
    double gate = is_single ? 1 / (1 + expf((float)within)) : 1 / (1 + exp(within));
    return power > limit ? 0 : gate;
}

HOST_VECTOR_CLONES static void apply_gelu(double *restrict line, double *restrict inputs, int count, bool is_single) {
    for (int i = 0; is_single && i < count; i++) inputs[i] = line[i], line[i] *= gelu_gate(line[i], true);
    for (int i = 0; !is_single && i < count; i++) inputs[i] = line[i], line[i] *= gelu_gate(line[i], false);
}

static ALWAYS_INLINE double gelu_derivative(double x, bool is_single) {
    double gate = gelu_gate(x, is_single);
    return gate + x * gate * (1 - gate) * gelu_slope * (1 + 3 * gelu_cubic * x * x);
}

HOST_VECTOR_CLONES static void apply_gelu_derivative(double *restrict line, const double *restrict inputs, double scale,
                                                     int count, bool is_single) {
    for (int i = 0; is_single && i < count; i++) line[i] *= gelu_derivative(inputs[i] * scale, true);
    for (int i = 0; !is_single && i < count; i++) line[i] *= gelu_derivative(inputs[i] * scale, false);
}

static double largest_in(const double *values, int count, double largest) {
    for (int i = 0; i < count; i++) largest = fmax(largest, fabs(values[i]));
    return largest;
}

static void scale_line(double *values, int count, double scale) {
    for (int i = 0; scale != 1 && i < count; i++) values[i] *= scale;
}

static void activate_column(ProductRun *run, int64_t column) {
    const ElementType *wide = element_type_of(CUDA_R_64F);
    const LibraryOperand *aux = &run->call->operands[LT_AUX];
    int epilogue = run->product->matmul.epilogue, m = run->product->m;
    uint8_t *stored = aux->usage ? (uint8_t *)data_of(run, LT_AUX) + column * aux->step * aux->type->size : NULL;
    double *line = run->line;
    bool is_single = run->type->id == CUDA_R_32F;
    if (epilogue & EPILOGUE_RELU) {
        for (int i = 0; stored && i < m; i++) stored[i / 8] = (i % 8 ? stored[i / 8] : 0) | (line[i] > 0) << i % 8;
        for (int i = 0; i < m; i++) line[i] = line[i] < 0 ? 0 : line[i];
    } else if (epilogue & EPILOGUE_GELU) {
        apply_gelu(line, run->aux, m, is_single);
        if (!stored) return;
        run->aux_amax = largest_in(run->aux, m, run->aux_amax);
        scale_line(run->aux, m, scale_of(run, SCALE_AUX));
        element_convert(aux->type, stored, wide, run->aux, m);
    } else if (stored && epilogue & EPILOGUE_DRELU) {
        for (int i = 0; i < m; i++) line[i] = stored[i / 8] >> i % 8 & 1 ? line[i] : 0;
    } else if (stored) {
        element_convert(wide, run->aux, aux->type, stored, m);
        apply_gelu_derivative(line, run->aux, scale_of(run, SCALE_AUX), m, is_single);
    }
}

static void apply_epilogue(ProductRun *run, GemmFactor a, GemmFactor b, GemmFactor sum) {
    const LtProduct *product = run->product;
    const ElementType *wide = element_type_of(CUDA_R_64F);
    const LibraryOperand *bias = &run->call->operands[LT_BIAS];
    int epilogue = product->matmul.epilogue, m = product->m;
    for (int64_t i = 0; bias->usage & WRITES && i < bias->columns; i++) {
        run->bias[i] = 0;
        for (int64_t j = 0; !(epilogue & EPILOGUE_BGRAD) && j < product->k; j++)
            run->bias[i] += creal(epilogue & EPILOGUE_BGRADA ? element_of(run, a, i, j) : element_of(run, b, j, i));
    }
    if (bias->usage & READS) element_convert(wide, run->bias, bias->type, data_of(run, LT_BIAS), m);
    for (int64_t j = 0; j < product->n; j++) {
        char *column = sum.data + j * sum.step * run->type->size;
        element_convert(wide, run->line, run->type, column, m);
        for (int i = 0; epilogue & EPILOGUE_BIAS && i < m; i++) run->line[i] += run->bias[i];
        activate_column(run, j);
        for (int i = 0; epilogue & EPILOGUE_BGRAD && i < m; i++) run->bias[i] += run->line[i];
        if (product->matmul.amax) run->amax = largest_in(run->line, m, run->amax);
        scale_line(run->line, m, scale_of(run, SCALE_D));
        element_convert(run->type, column, wide, run->line, m);
    }
    if (bias->usage & WRITES) element_convert(bias->type, data_of(run, LT_BIAS), wide, run->bias, bias->columns);
}

static void compute_member(ProductRun *run) {
    const LtProduct *product = run->product;
    GemmFactor a = take_factor(run, PART_A), b = take_factor(run, PART_B), sum = take_sum(run);
    multiply(run, a, b, sum);
    if (product->matmul.epilogue != CUBLASLT_EPILOGUE_DEFAULT || product->matmul.amax || scale_of(run, SCALE_D) != 1)
        apply_epilogue(run, a, b, sum);
    if (run->packed[PART_D]) lt_store(&product->parts[PART_D], data_of(run, PART_D), run->type, sum.data);
}

static bool is_packed(const ProductRun *run, LtPart part) {
    if (part != PART_C) return !is_in_place(run, part) || (part < PART_C && run->product->matmul.scale_modes[part]);
    return is_in_place(run, PART_D) && run->product->parts[PART_D].layout.step != run->product->m;
}

bool lt_compute_product(LibraryCall *base) {
    LtCall *call = (LtCall *)base;
    const LtProduct *product = &call->product;
    size_t longest = max_u64(product->m, product->n);
    ProductRun run = {call, product, call->arithmetic, .line = calloc(3 * longest, sizeof(double))};
    bool has_memory = run.line;
    if (has_memory) run.bias = run.line + longest, run.aux = run.bias + longest;
    size_t starts[PART_COUNT + 1] = {0};
    for (LtPart part = 0; part < PART_COUNT; part++) {
        const LtLayout *layout = &product->parts[part].layout;
        size_t bytes = 0;
        has_memory &= !is_packed(&run, part) ||
                      (!__builtin_mul_overflow(layout->rows * layout->columns + 1, run.type->size, &bytes) &&
                       bytes < SIZE_MAX / 8);
        starts[part + 1] = starts[part] + round_up(bytes, PAGES_ALIGNMENT);
    }
    char *workspace = has_memory ? workspace_take(starts[PART_COUNT]) : NULL;
    has_memory = workspace;
    for (LtPart part = 0; has_memory && part < PART_COUNT; part++)
        if (is_packed(&run, part)) run.packed[part] = workspace + starts[part];
    for (; has_memory && run.member < product->parts[PART_D].layout.batch; run.member++) compute_member(&run);
    call->operands[LT_AMAX].value = run.amax;
    call->operands[LT_AUX_AMAX].value = run.aux_amax;
    workspace_give_back(workspace);
    free(run.line);
    return has_memory;
}
