// Has LAPACK compute each member of a call of cuSOLVER.
#include "cuda/libs/solver/solver.h"

#include <inttypes.h>
#include <limits.h>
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
    if (!(call->routine->compute ?: solver_call_lapack)(&member)) return false;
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

// LAPACK would follow a wrong pivot out of the matrix, as a card does. A symmetric factor marks a pair by its sign.
static bool inspect_pivots(LibraryCall *base, LibraryWork *work) {
    const SolverCall *call = (SolverCall *)base;
    const LibraryOperand *operand = &call->operands[SOLVER_PIVOTS];
    const void *pivots = operand->usage & READS ? library_data(base, operand, 0) : NULL;
    bool may_pair = call->values[SOLVER_UPLO], is_open = false;
    for (int64_t i = 0; pivots && i < operand->columns; i++) {
        double pivot = creal(element_load(operand->type, pivots, i)), row = may_pair && pivot < 0 ? -pivot : pivot;
        bool is_paired = is_open ? pivot < 0 : pivot > 0 || i + 1 < operand->columns;
        is_open = !is_open && pivot < 0;
        if (row >= 1 && row <= (double)operand->columns && is_paired) continue;
        Finding finding = {KIND_INVALID_ARGUMENT, SEVERITY_ERROR};
        text_printf(&finding.message, "%s is given the pivot %.0f at ipiv[%" PRId64 "], but the rows are 1 to %" PRId64,
                    work->work->call, pivot, i, operand->columns);
        text_printf(
            &finding.hint,
            "pass the pivots that the factorisation wrote; they count from 1, and the X forms keep them in 64 bits");
        finding_at_host(&finding, ROLE_CALL, work->work->stack, "%s", "");
        finding_send(&finding);
        return false;
    }
    return true;
}

const CallMethods solver_methods = {compute, inspect_pivots};
