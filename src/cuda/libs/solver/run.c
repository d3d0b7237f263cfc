// Has LAPACK compute each member of a call of cuSOLVER.
#include "cuda/libs/solver/solver.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// More than any routine takes, with the lengths that Fortran passes after the rest, one for each letter.
enum { LAPACK_ARGUMENTS = 24 };
#define EIGHT(x, i) \
    (x)[i], (x)[(i) + 1], (x)[(i) + 2], (x)[(i) + 3], (x)[(i) + 4], (x)[(i) + 5], (x)[(i) + 6], (x)[(i) + 7]
#define EIGHT_POINTERS void *, void *, void *, void *, void *, void *, void *, void *

typedef struct LapackSpace {
    void *work, *reals, *integers;
    int size, real_count, integer_count;
} LapackSpace;

static void invoke(SolverMember *member, LapackSpace *space) {
    const SolverCall *call = member->call;
    void *arguments[LAPACK_ARGUMENTS], **next = arguments;
    for (size_t i = 0; i < LAPACK_ARGUMENTS; i++) arguments[i] = (void *)1;
    const char *cursor = strchr(call->routine->lapack, ' ');
    for (const SolverWord *word; (word = solver_next_word(&cursor));) {
        bool is_pointer = word->role == WORD_POINTER;
        // Only complex routines have a workspace of reals, and only real ones take imaginary parts apart.
        if (call->type->is_complex ? strcmp(word->name, "wi") == 0 : word->role == WORD_REALS) continue;
        *next++ = word->role == WORD_REALS                   ? (word->index ? &space->real_count : space->reals)
                  : word->role == WORD_INTEGERS              ? (word->index ? &space->integer_count : space->integers)
                  : word->role == WORD_STEP                  ? &member->steps[word->index]
                  : is_pointer && word->index == SOLVER_WORK ? space->work
                  : is_pointer && word->index == SOLVER_INFO ? &member->info
                  : is_pointer                               ? member->data[word->index]
                  : word->index == SOLVER_LWORK              ? &space->size
                                                             : &member->values[word->index];
    }
    ((void (*)(EIGHT_POINTERS, EIGHT_POINTERS, EIGHT_POINTERS))call->function)(EIGHT(arguments, 0), EIGHT(arguments, 8),
                                                                               EIGHT(arguments, 16));
}

bool solver_call_lapack(SolverMember *member) {
    const ElementType *type = member->call->type;
    Number wanted = 0;
    LapackSpace space = {&wanted, .size = -1};
    if (!strstr(member->call->routine->lapack, "lwork")) {
        invoke(member, &space);
        return true;
    }
    // These two are as large as any of the routines needs.
    uint64_t n = member->values[SOLVER_N], m = member->values[SOLVER_M] ?: member->values[SOLVER_N],
             least = min_u64(m, n), most = max_u64(m, n);
    space.real_count = (int)min_u64(type->is_complex ? least * (5 * least + 2 * most + 7) + 1 : 1, INT_MAX);
    space.integer_count = (int)min_u64(8 * least + 3, INT_MAX);
    space.reals = calloc(space.real_count, element_real_type(type)->size);
    space.integers = calloc(space.integer_count, sizeof(int));
    if (space.reals && space.integers) invoke(member, &space);
    // A float may have rounded the size down.
    space.size = (int)min_u64((uint64_t)(creal(element_load(type, &wanted, 0)) * 1.001) + 1, INT_MAX);
    space.work = calloc(space.size, type->size);
    bool has_memory = space.work && space.reals && space.integers;
    if (has_memory) invoke(member, &space);
    free(space.work);
    free(space.reals);
    free(space.integers);
    return has_memory;
}

typedef struct SolverElements {
    const ElementType *type;
    void *data;
} SolverElements;

static bool is_finite_run(void *context, uint64_t offset, uint64_t count) {
    const SolverElements *elements = context;
    for (uint64_t i = offset; i < offset + count; i++) {
        Number value = element_load(elements->type, elements->data, i);
        if (!isfinite(creal(value)) || !isfinite(cimag(value))) return false;
    }
    return true;
}

static bool fill_with_nans(void *context, uint64_t offset, uint64_t count) {
    const SolverElements *elements = context;
    for (uint64_t i = offset; i < offset + count; i++)
        element_store(elements->type, elements->data, i, __builtin_complex((double)NAN, (double)NAN));
    return true;
}

static bool visit_slot(const SolverMember *member, SolverSlot slot, unsigned usage, RunVisitor *visit) {
    const LibraryOperand *operand = &member->call->operands[slot];
    return !(operand->usage & usage) || !member->data[slot] ||
           box_each_run(&operand->argument.box, visit, &(SolverElements){operand->type, member->data[slot]});
}

// No iteration for eigenvalues or singular values ends on a NaN or an infinity. LAPACK would print a complaint, or
// give finite values.
static bool fails_to_converge(SolverMember *member) {
    SolverCall *call = member->call;
    bool iterates = member->data[SOLVER_W] && !call->operands[SOLVER_TAU].usage;
    if (!iterates ||
        (visit_slot(member, SOLVER_A, READS, is_finite_run) && visit_slot(member, SOLVER_B, READS, is_finite_run)))
        return false;
    static const SolverSlot results[] = {SOLVER_U, SOLVER_V, SOLVER_W, SOLVER_ALL_OF_A};
    for (size_t i = 0; i < COUNT_OF(results); i++) visit_slot(member, results[i], WRITES, fill_with_nans);
    if (call->residuals) call->residuals[member->index] = NAN;
    member->info = strstr(call->routine->parameters, "jInfo") ? (int)call->operands[SOLVER_W].columns + 1 : 1;
    return true;
}

static bool compute_member(SolverCall *call, int index, int *pivots) {
    SolverMember member = {call, index};
    memcpy(member.values, call->values, sizeof member.values);
    for (SolverSlot slot = 0; slot < SOLVER_WORK; slot++) {
        const LibraryOperand *operand = &call->operands[slot];
        member.data[slot] = library_data(&call->base, operand, index < operand->batch ? index : 0);
        member.steps[slot] = (int)max_u64(operand->usage ? operand->step : 1, 1);
    }
    member.data[SOLVER_A] = member.data[SOLVER_ALL_OF_A] ?: member.data[SOLVER_A];
    const LibraryOperand *given = &call->operands[SOLVER_PIVOTS];
    const ElementType *ints = element_type_of(CUDA_R_32I);
    void *stored = member.data[SOLVER_PIVOTS];
    if (stored) member.data[SOLVER_PIVOTS] = pivots;
    if (stored && given->usage & READS) element_convert(ints, pivots, given->type, stored, given->columns);
    if (!fails_to_converge(&member) && !(call->routine->compute ?: solver_call_lapack)(&member)) return false;
    if (stored && given->usage & WRITES) element_convert(given->type, stored, ints, pivots, given->columns);
    element_store(ints, member.data[SOLVER_INFO], 0, member.info);
    return true;
}

static bool compute(LibraryCall *base) {
    SolverCall *call = (SolverCall *)base;
    int *pivots = calloc(call->operands[SOLVER_PIVOTS].columns + 1, sizeof *pivots);
    bool has_memory = pivots;
    for (int i = 0; has_memory && i < call->values[SOLVER_BATCH]; i++) has_memory = compute_member(call, i, pivots);
    free(pivots);
    return has_memory;
}

static bool inspect_pivots(LibraryCall *base, LibraryWork *work) {
    return library_check_pivots(base, work->work, &base->operands[SOLVER_PIVOTS],
                                ((SolverCall *)base)->values[SOLVER_UPLO]);
}

const CallMethods solver_methods = {compute, inspect_pivots};
