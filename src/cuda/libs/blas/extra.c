// The routines of cuBLAS that OpenBLAS lacks, or has in another form.
#include "cuda/libs/blas/blas.h"

#include <math.h>
#include <string.h>

static Number get(const Member *member, Slot slot, int64_t row, int64_t column) {
    return element_load(member->call->arithmetic, member->data[slot], row + column * member->call->operands[slot].step);
}

static void put(const Member *member, Slot slot, int64_t row, int64_t column, Number value) {
    const BlasCall *call = member->call;
    element_store(call->arithmetic, member->data[slot], row + column * call->operands[slot].step, value);
}

// With a negative increment, a vector's first element lies last.
static int64_t column_of(const LibraryOperand *vector, int64_t index) {
    return vector->step < 0 ? index - (vector->columns - 1) : index;
}

// A real factor must not spread an infinity to the other part, as a complex product does.
static Number times(Number factor, Number value) { return cimag(factor) == 0 ? creal(factor) * value : factor * value; }

static Number term(const Member *member, Number factor, Slot slot, BlasValue operation, int row, int column) {
    if (factor == 0) return 0;
    switch (member->call->values[operation]) {
    case CUBLAS_OP_N: return times(factor, get(member, slot, row, column));
    case CUBLAS_OP_T: return times(factor, get(member, slot, column, row));
    default: return times(factor, conj(get(member, slot, column, row)));
    }
}

// On some processors with AVX-512, OpenBLAS 0.3.21 gives wrong sums of complex floats.
void blas_compute_asum(Member *member) {
    double sum = 0;
    for (int i = 0; i < member->call->values[N]; i++) {
        Number element = get(member, AT_X, 0, i);
        sum += fabs(creal(element)) + fabs(cimag(element));
    }
    member->result = sum;
}

// The code that OpenBLAS runs on processors that it does not know mishandles an increment of 0.
void blas_compute_axpy(Member *member) {
    const LibraryOperand *x = &member->call->operands[AT_X], *y = &member->call->operands[AT_Y];
    if (x->step && y->step) {
        blas_compute_plain(member);
        return;
    }
    for (int i = 0; i < y->columns; i++) {
        Number added = times(member->alpha, get(member, AT_X, 0, column_of(x, i)));
        put(member, AT_Y, 0, column_of(y, i), get(member, AT_Y, 0, column_of(y, i)) + added);
    }
}

// cuBLAS multiplies by zero as by any number, so a NaN stays. OpenBLAS stores zeros.
void blas_compute_scal(Member *member) {
    if (member->alpha != 0) blas_compute_plain(member);
    for (int i = 0; member->alpha == 0 && i < member->call->values[N]; i++)
        put(member, AT_X, 0, i, get(member, AT_X, 0, i) * 0.0);
}

// cuBLAS takes an increment of 0, with which x is one value repeated. OpenBLAS refuses it.
void blas_compute_gemv(Member *member) {
    const LibraryOperand *x = &member->call->operands[AT_X], *y = &member->call->operands[AT_Y];
    if (x->step && y->step) {
        blas_compute_plain(member);
        return;
    }
    for (int i = 0; i < y->columns; i++) {
        Number sum = member->beta == 0 ? 0 : member->beta * get(member, AT_Y, 0, column_of(y, i));
        for (int j = 0; j < x->columns; j++)
            sum += term(member, member->alpha, AT_A, TRANS_A, i, j) * get(member, AT_X, 0, column_of(x, j));
        put(member, AT_Y, 0, column_of(y, i), sum);
    }
}

void blas_compute_geam(Member *member) {
    for (int j = 0; j < member->call->values[N]; j++)
        for (int i = 0; i < member->call->values[M]; i++)
            put(member, AT_C, i, j,
                term(member, member->alpha, AT_A, TRANS_A, i, j) + term(member, member->beta, AT_B, TRANS_B, i, j));
}

void blas_compute_dgmm(Member *member) {
    const BlasCall *call = member->call;
    const LibraryOperand *x = &call->operands[AT_X];
    for (int j = 0; j < call->values[N]; j++) {
        for (int i = 0; i < call->values[M]; i++) {
            int64_t index = call->values[SIDE] == CUBLAS_SIDE_LEFT ? i : j;
            Number factor = get(member, AT_X, 0, column_of(x, index));
            put(member, AT_C, i, j, times(factor, get(member, AT_A, i, j)));
        }
    }
}

static void copy_columns(const BlasCall *call, void *to, int64_t to_step, const void *from,
                         const LibraryOperand *source) {
    size_t size = call->arithmetic->size;
    for (int64_t j = 0; j < source->columns; j++)
        memmove((char *)to + j * to_step * size, (const char *)from + j * source->step * size, source->rows * size);
}

// OpenBLAS multiplies in place, and ignores the two parameters that follow B's.
void blas_compute_trmm(Member *member) {
    BlasCall in_place = *member->call;
    copy_columns(&in_place, member->data[AT_C], in_place.operands[AT_C].step, member->data[AT_B],
                 &in_place.operands[AT_B]);
    in_place.operands[AT_B] = in_place.operands[AT_C];
    Member moved = *member;
    moved.call = &in_place;
    moved.data[AT_B] = moved.data[AT_C];
    blas_compute_plain(&moved);
}

static int first_zero_pivot(const Member *member) {
    for (int i = 0; i < member->call->values[N]; i++)
        if (get(member, AT_A, i, i) == 0) return i + 1;
    return 0;
}

static void factor_without_pivots(const Member *member) {
    int n = member->call->values[N];
    for (int k = 0; k < n; k++) {
        Number pivot = get(member, AT_A, k, k);
        for (int i = k + 1; i < n && pivot != 0; i++) put(member, AT_A, i, k, get(member, AT_A, i, k) / pivot);
        for (int j = k + 1; j < n; j++)
            for (int i = k + 1; i < n; i++)
                put(member, AT_A, i, j, get(member, AT_A, i, j) - get(member, AT_A, i, k) * get(member, AT_A, k, j));
    }
}

static void factor(const Member *member, void *function) {
    int n = member->call->values[N], step = member->call->operands[AT_A].step, info;
    void *arguments[MAX_BLAS_ARGUMENTS] = {&n, &n, member->data[AT_A], &step, member->data[AT_PIVOTS], &info};
    BLAS_INVOKE(void, function, arguments);
}

void blas_compute_getrf(Member *member) {
    if (member->data[AT_PIVOTS])
        factor(member, member->call->function);
    else
        factor_without_pivots(member);
    *(int *)member->data[AT_INFO] = first_zero_pivot(member);
}

void blas_compute_geqrf(Member *member) {
    int m = member->call->values[M], n = member->call->values[N], step = member->call->operands[AT_A].step, info;
    void *work = calloc(n + 1, member->call->arithmetic->size);
    void *arguments[MAX_BLAS_ARGUMENTS] = {&m, &n, member->data[AT_A], &step, member->data[AT_C], work, &info};
    if (work) BLAS_INVOKE(void, member->call->function, arguments);
    member->lacks_memory |= !work;
    free(work);
}

static void solve(Member *member, Slot slot) {
    const BlasCall *call = member->call;
    int n = call->values[N], columns = call->operands[slot].columns, info;
    int a_step = call->operands[AT_A].step, step = call->operands[slot].step;
    const int *given = member->data[AT_PIVOTS];
    int *pivots = malloc(n * sizeof *pivots);
    member->lacks_memory |= !pivots;
    if (!pivots) return;
    for (int i = 0; i < n; i++) pivots[i] = given ? given[i] : i + 1;
    char trans = "NTC"[call->values[TRANS_A]];
    void *arguments[MAX_BLAS_ARGUMENTS] = {
        &trans, &n, &columns, member->data[AT_A], &a_step, pivots, member->data[slot], &step, &info};
    BLAS_INVOKE(void, call->function, arguments);
    free(pivots);
}

void blas_compute_getrs(Member *member) {
    if (member->call->values[K]) solve(member, AT_B);
}

void blas_compute_getri(Member *member) {
    for (int j = 0; j < member->call->values[N]; j++)
        for (int i = 0; i < member->call->values[N]; i++) put(member, AT_C, i, j, i == j);
    solve(member, AT_C);
    *(int *)member->data[AT_INFO] = first_zero_pivot(member);
}

void blas_compute_matinv(Member *member) {
    BlasCall packed = *member->call;
    size_t n = packed.operands[AT_A].step = packed.values[N];
    Member factored = *member;
    factored.call = &packed;
    void *matrix = factored.data[AT_A] = calloc(n * n, packed.arithmetic->size);
    void *pivots = factored.data[AT_PIVOTS] = calloc(n, sizeof(int));
    if (matrix && pivots) {
        copy_columns(&packed, matrix, n, member->data[AT_A], &member->call->operands[AT_A]);
        factor(&factored, packed.second_function);
        blas_compute_getri(&factored);
    }
    member->lacks_memory |= !matrix || !pivots || factored.lacks_memory;
    free(matrix);
    free(pivots);
}
