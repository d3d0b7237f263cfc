// The routines of cuSOLVER that LAPACK has in another form.
#include "cuda/libs/solver/solver.h"

#include <ctype.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static Number get(const SolverMember *member, SolverSlot slot, int64_t row, int64_t column) {
    return element_load(member->call->type, member->data[slot], column * member->steps[slot] + row);
}

static void put(const SolverMember *member, SolverSlot slot, int64_t row, int64_t column, Number value) {
    element_store(member->call->type, member->data[slot], column * member->steps[slot] + row, value);
}

static void *place_of(const SolverMember *member, int64_t row, int64_t column) {
    return (char *)member->data[SOLVER_A] + (column * member->steps[SOLVER_A] + row) * member->call->type->size;
}

// With no pivots, it eliminates in the order of the rows.
bool solver_compute_getrf(SolverMember *member) {
    if (member->data[SOLVER_PIVOTS]) return solver_call_lapack(member);
    const ElementType *type = member->call->type;
    char name[sizeof "?geru_"];
    snprintf(name, sizeof name, "%cger%s_", tolower(type->letter), type->is_complex ? "u" : "");
    void (*add_outer_product)(int *, int *, void *, void *, int *, void *, int *, void *, int *) =
        dlsym(openblas.handle, name);
    int m = member->values[SOLVER_M], n = member->values[SOLVER_N], one = 1, *step = &member->steps[SOLVER_A];
    Number minus_one;
    element_store(type, &minus_one, 0, -1);
    for (int k = 0; k < m && k < n; k++) {
        Number pivot = get(member, SOLVER_A, k, k);
        if (pivot == 0 && !member->info) member->info = k + 1;
        for (int i = k + 1; pivot != 0 && i < m; i++) put(member, SOLVER_A, i, k, get(member, SOLVER_A, i, k) / pivot);
        add_outer_product(&(int){m - k - 1}, &(int){n - k - 1}, &minus_one, place_of(member, k + 1, k), &one,
                          place_of(member, k, k + 1), step, place_of(member, k + 1, k + 1), step);
    }
    return true;
}

bool solver_compute_getrs(SolverMember *member) {
    if (member->data[SOLVER_PIVOTS]) return solver_call_lapack(member);
    int *in_order = member->data[SOLVER_PIVOTS] = calloc(member->values[SOLVER_N] + 1, sizeof *in_order);
    for (int i = 0; in_order && i < member->values[SOLVER_N]; i++) in_order[i] = i + 1;
    bool has_memory = in_order && solver_call_lapack(member);
    free(in_order);
    return has_memory;
}

// Finds all eigenvalues, and moves those that are wanted to the front.
bool solver_compute_range(SolverMember *member) {
    if (!solver_call_lapack(member)) return false;
    SolverCall *call = member->call;
    const ElementType *real = element_real_type(call->type);
    int n = member->values[SOLVER_N], range = member->values[SOLVER_RANGE], found = 0;
    for (int i = 0; i < n; i++) {
        double value = creal(element_load(real, member->data[SOLVER_W], i));
        if (range == CUSOLVER_EIG_RANGE_I &&
            (i + 1 < member->values[SOLVER_FIRST] || i + 1 > member->values[SOLVER_LAST]))
            continue;
        if (range == CUSOLVER_EIG_RANGE_V && !(value > call->bounds[0] && value <= call->bounds[1])) continue;
        element_store(real, member->data[SOLVER_W], found, value);
        for (int row = 0; member->values[SOLVER_JOBZ] == 'V' && row < n; row++)
            put(member, SOLVER_A, row, found, get(member, SOLVER_A, row, i));
        found++;
    }
    call->operands[SOLVER_FOUND].value = found;
    return true;
}

static void give_svd(SolverMember *member, const SolverMember *whole, int count) {
    const SolverCall *call = member->call;
    const ElementType *real = element_real_type(call->type);
    const LibraryOperand *u = &call->operands[SOLVER_U], *v = &call->operands[SOLVER_V];
    double dropped = 0;
    for (int i = 0; i < count; i++) {
        double value = creal(element_load(real, whole->data[SOLVER_W], i));
        if (i < call->operands[SOLVER_W].columns)
            element_store(real, member->data[SOLVER_W], i, value);
        else
            dropped = hypot(dropped, value);
    }
    for (int64_t j = 0; member->data[SOLVER_U] && j < u->columns; j++)
        for (int64_t i = 0; i < u->rows; i++) put(member, SOLVER_U, i, j, get(whole, SOLVER_U, i, j));
    for (int64_t j = 0; member->data[SOLVER_V] && j < v->columns; j++)
        for (int64_t i = 0; i < v->rows; i++) put(member, SOLVER_V, i, j, conj(get(whole, SOLVER_V, j, i)));
    if (call->residuals) call->residuals[member->index] = dropped;
    member->info = whole->info;
}

// Decomposes a copy of A. LAPACK gives all the vectors, and V transposed.
bool solver_compute_svd(SolverMember *member) {
    const SolverCall *call = member->call;
    size_t size = call->type->size;
    int m = member->values[SOLVER_M], n = member->values[SOLVER_N], count = m < n ? m : n;
    if (!count) return true;
    SolverMember whole = *member;
    bool has_vectors = member->data[SOLVER_U] || member->data[SOLVER_V];
    bool is_full = call->operands[SOLVER_U].columns > count || call->operands[SOLVER_V].columns > count;
    whole.values[SOLVER_JOBZ] = !has_vectors ? 'N' : is_full ? 'A' : 'S';
    whole.steps[SOLVER_A] = whole.steps[SOLVER_U] = m;
    whole.steps[SOLVER_V] = is_full ? n : count;
    size_t counts[] = {[SOLVER_A] = (size_t)m * n,
                       [SOLVER_U] = has_vectors * (size_t)m * (is_full ? m : count),
                       [SOLVER_V] = has_vectors * (size_t)n * whole.steps[SOLVER_V],
                       [SOLVER_W] = count};
    bool has_memory = true;
    for (size_t slot = 0; slot < COUNT_OF(counts); slot++)
        has_memory &= (whole.data[slot] = calloc(counts[slot] + 1, size)) != NULL;
    for (size_t j = 0; has_memory && j < (size_t)n; j++)
        memcpy((char *)whole.data[SOLVER_A] + j * m * size,
               (char *)member->data[SOLVER_A] + j * member->steps[SOLVER_A] * size, m * size);
    if ((has_memory = has_memory && solver_call_lapack(&whole))) give_svd(member, &whole, count);
    for (size_t slot = 0; slot < COUNT_OF(counts); slot++) free(whole.data[slot]);
    return has_memory;
}

// For a real A, LAPACK gives the eigenvalues' two parts apart.
bool solver_compute_geev(SolverMember *member) {
    const ElementType *type = member->call->type, *wanted = member->call->operands[SOLVER_W].type;
    if (type->is_complex) return solver_call_lapack(member);
    int n = member->values[SOLVER_N];
    void *values = member->data[SOLVER_W];
    char *parts = member->data[SOLVER_W] = calloc(2 * (size_t)n + 1, type->size);
    if (!parts) return false;
    member->data[SOLVER_E] = parts + (size_t)n * type->size;
    bool has_memory = solver_call_lapack(member);
    for (int64_t i = 0; i < member->call->operands[SOLVER_W].columns; i++)
        element_store(wanted, values, i,
                      __builtin_complex(creal(element_load(type, parts, i)),
                                        wanted->is_complex ? creal(element_load(type, parts, n + i)) : 0));
    free(parts);
    return has_memory;
}
