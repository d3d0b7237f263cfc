// Reads a call of a cuSOLVER routine by its row in the table, checks its values, and queues it.
#include "cuda/libs/solver/solver.h"

#include "base/scan.h"
#include "host/x86_64/gate.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

// clang-format off
#define MATRIX(name, step, slot) {name, WORD_POINTER, SOLVER_##slot}, {step, WORD_STEP, SOLVER_##slot}
static const SolverWord vocabulary[] = {
    {"m", WORD_COUNT, SOLVER_M}, {"n", WORD_COUNT, SOLVER_N}, {"k", WORD_COUNT, SOLVER_K}, {"nrhs", WORD_COUNT, SOLVER_K},
    MATRIX("A", "lda", A), MATRIX("B", "ldb", B), MATRIX("C", "ldc", B), MATRIX("U", "ldu", U), MATRIX("V", "ldv", V),
    MATRIX("VT", "ldvt", V), MATRIX("VL", "ldvl", U), MATRIX("VR", "ldvr", V),
    {"info", WORD_POINTER, SOLVER_INFO}, {"work", WORD_POINTER, SOLVER_WORK}, {"lwork", WORD_COUNT, SOLVER_LWORK},
    {"uplo", WORD_CHOICE, SOLVER_UPLO, "LU"}, {"trans", WORD_CHOICE, SOLVER_TRANS, "NTC"},
    {"side", WORD_CHOICE, SOLVER_SIDE, "LR"}, {"diag", WORD_CHOICE, SOLVER_DIAG, "NU"},
    {"jobz", WORD_CHOICE, SOLVER_JOBZ, "NV"}, {"jobvl", WORD_CHOICE, SOLVER_JOBU, "NV"},
    {"jobvr", WORD_CHOICE, SOLVER_JOBV, "NV"},
    {"jobu", WORD_LETTER, SOLVER_JOBU, "ASON"}, {"jobvt", WORD_LETTER, SOLVER_JOBV, "ASON"},
    {"rank", WORD_COUNT, SOLVER_K}, {"batchSize", WORD_COUNT, SOLVER_BATCH},
    {"il", WORD_NUMBER, SOLVER_FIRST}, {"iu", WORD_NUMBER, SOLVER_LAST}, {"itype", WORD_NUMBER, SOLVER_PROBLEM},
    {"econ", WORD_NUMBER, SOLVER_ECONOMY}, {"range", WORD_NUMBER, SOLVER_RANGE},
    {"vl", WORD_BOUND, 0}, {"vu", WORD_BOUND, 1}, {"meig", WORD_POINTER, SOLVER_FOUND},
    {"W", WORD_POINTER, SOLVER_W}, {"S", WORD_POINTER, SOLVER_W}, {"d", WORD_POINTER, SOLVER_W},
    {"e", WORD_POINTER, SOLVER_E}, {"wi", WORD_POINTER, SOLVER_E}, {"tau", WORD_POINTER, SOLVER_TAU},
    {"ipiv", WORD_POINTER, SOLVER_PIVOTS}, {"Aarray", WORD_POINTERS, SOLVER_A}, {"Barray", WORD_POINTERS, SOLVER_B},
    {"strideA", WORD_STRIDE, SOLVER_A}, {"strideS", WORD_STRIDE, SOLVER_W}, {"strideU", WORD_STRIDE, SOLVER_U},
    {"strideV", WORD_STRIDE, SOLVER_V}, {"type", WORD_TYPE, SOLVER_A}, {"dataTypeW", WORD_TYPE, SOLVER_W},
    {"params", WORD_OBJECT, .object = &solver_params_type}, {"syevjInfo", WORD_OBJECT, .object = &solver_syevj_type},
    {"gesvdjInfo", WORD_OBJECT, .object = &solver_gesvdj_type},
    {"hostWork", WORD_HOST_WORK}, {"residuals", WORD_RESIDUALS}, {"size", WORD_SIZE}, {"_", WORD_IGNORED},
    {"rwork", WORD_REALS}, {"lrwork", WORD_REALS, true}, {"iwork", WORD_INTEGERS}, {"liwork", WORD_INTEGERS, true},
};
// clang-format on

enum { LONGEST_SOLVER_NAME = 48 };

const SolverWord *solver_next_word(const char **cursor) {
    const char *name = *cursor + strspn(*cursor, " ");
    size_t length = strcspn(name, " ");
    const SolverWord *word = vocabulary;
    *cursor = name + length;
    while (length && (*word->name != *name || strncmp(word->name, name, length) != 0 || word->name[length])) word++;
    return length ? word : NULL;
}

static void spell(const char *pattern, const ElementType *type, char name[LONGEST_SOLVER_NAME]) {
    if (type->is_complex && pattern[strcspn(pattern, "| ")] == '|') pattern = strchr(pattern, '|') + 1;
    snprintf(name, LONGEST_SOLVER_NAME, "%c%.*s", *pattern == '?' ? type->letter : *pattern,
             (int)strcspn(pattern + 1, "| "), pattern + 1);
}

static CUresult read_integer(SolverCall *call, const SolverWord *word, uint64_t given) {
    bool is_long = call->is_wide && (word->role != WORD_NUMBER || word->index <= SOLVER_LAST);
    int64_t integer = is_long ? (int64_t)given : (int32_t)given;
    if (word->role == WORD_COUNT && integer < 0)
        return FAIL_VALUE("%s is %" PRId64 "; it cannot be negative", word->name, integer);
    if (word->role == WORD_COUNT && word->index == SOLVER_LWORK)
        call->operands[SOLVER_WORK].columns = integer;
    else if (integer > INT_MAX && word->role != WORD_NUMBER)
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "%s is %" PRId64 ", and the limit here is %d" ON_A_REAL_GPU,
                                word->name, integer, INT_MAX);
    else if (word->role != WORD_STEP)
        call->values[word->index] = (int)integer;
    else
        call->operands[word->index].step_name = word->name, call->operands[word->index].step = integer;
    return CUDA_SUCCESS;
}

static CUresult read_choice(SolverCall *call, const SolverWord *word, uint64_t given) {
    char letter = (char)(word->role == WORD_LETTER                 ? toupper((uint8_t)given)
                         : (uint32_t)given < strlen(word->letters) ? word->letters[(uint32_t)given]
                                                                   : 0);
    if (!letter || !strchr(word->letters, letter))
        return FAIL_VALUE("%s is %d, which is none of its values\nhint: it takes %s", word->name,
                          word->role == WORD_LETTER ? (int8_t)given : (int)given,
                          word->role == WORD_LETTER ? "one of the letters 'A', 'S', 'O' and 'N'"
                                                    : "a constant of the header, and no letter");
    call->values[word->index] = (unsigned char)letter;
    return CUDA_SUCCESS;
}

static CUresult read_type(SolverCall *call, const SolverWord *word, int id) {
    const ElementType *type = element_type_of(id);
    if (!type || !strchr("SDCZ", type->letter))
        return FAIL_VALUE("a type is %d, which is not single or double precision", id);
    if (word->index != SOLVER_A)
        call->operands[word->index].type = type;
    else if (call->type && call->type != type)
        call->other_type = type;
    else
        call->type = type;
    return CUDA_SUCCESS;
}

// The X forms take a bound by its address.
static CUresult read_bound(SolverCall *call, const SolverWord *word, va_list arguments) {
    const ElementType *type = element_real_type(call->type);
    double *bound = &call->bounds[word->index];
    if (!call->is_wide) {
        *bound = type->size == sizeof(float) ? GATE_FLOAT(arguments) : va_arg(arguments, double);
        return CUDA_SUCCESS;
    }
    const void *address = va_arg(arguments, const void *);
    LibraryOperand scalar = {0};
    CUresult result = call->values[SOLVER_RANGE] == CUSOLVER_EIG_RANGE_V
                          ? library_scalar(&call->base, &scalar, word->name, address, type, true, READS)
                          : CUDA_SUCCESS;
    *bound = creal(scalar.value);
    return result;
}

// LAPACK's workspace is our own. The user's is checked all the same, and so has a size that grows as NVIDIA's does.
static size_t least_workspace(const SolverCall *call) {
    return max_u64(call->values[SOLVER_M], call->values[SOLVER_N]) * (call->is_wide ? call->type->size : 1);
}

static CUresult store_sizes(const SolverCall *call, void *size, va_list arguments) {
    enum { SPARE = 256 };
    size_t wanted = min_u64(least_workspace(call) + SPARE, call->is_wide ? SIZE_MAX : INT_MAX), none = 0;
    void *host_size = call->is_wide ? va_arg(arguments, void *) : &none;
    CUresult result = check_out(size, call->is_wide ? sizeof wanted : sizeof(int), "lwork")
                          ?: check_out(host_size, sizeof none, "workspaceInBytesOnHost");
    if (result) return result;
    memcpy(size, &wanted, call->is_wide ? sizeof wanted : sizeof(int));
    memcpy(host_size, &none, sizeof none);
    library_note_size_asked();
    return CUDA_SUCCESS;
}

static CUresult read_argument(SolverCall *call, const SolverWord *word, va_list arguments) {
    if (word->role == WORD_BOUND) return read_bound(call, word, arguments);
    uint64_t given = va_arg(arguments, uint64_t);
    LibraryOperand *operand = &call->operands[word->index % SOLVER_SLOT_COUNT];
    switch (word->role) {
    case WORD_COUNT:
    case WORD_NUMBER:
    case WORD_STEP: return read_integer(call, word, given);
    case WORD_CHOICE:
    case WORD_LETTER: return read_choice(call, word, given);
    case WORD_TYPE: return read_type(call, word, (int)given);
    case WORD_OBJECT:
        return given || word->object != &solver_params_type ? handle_find(word->object, (void *)given, NULL)
                                                            : CUDA_SUCCESS;
    case WORD_HOST_WORK: return check_array_out((void *)given, va_arg(arguments, size_t), 1, "bufferOnHost");
    case WORD_SIZE: return store_sizes(call, (void *)given, arguments);
    case WORD_RESIDUALS: call->residuals = (double *)given; break;
    case WORD_STRIDE: operand->stride = (int64_t)given; break;
    case WORD_POINTER:
    case WORD_POINTERS:
        operand->name = word->name;
        operand->address = given;
        operand->is_array = word->role == WORD_POINTERS;
        break;
    default: break;
    }
    return CUDA_SUCCESS;
}

static CUresult read_arguments(SolverCall *call, const char *words, bool is_query, va_list arguments) {
    CUresult result = CUDA_SUCCESS;
    for (const SolverWord *word; !result && (word = solver_next_word(&words));) {
        if (is_query && strcmp(word->name, "work") == 0) return store_sizes(call, va_arg(arguments, void *), arguments);
        result = read_argument(call, word, arguments);
    }
    return result;
}

// Members of a batch follow one another, unless the call gives a stride or pointers.
static CUresult complete_operand(SolverCall *call, LibraryOperand *operand) {
    if (!operand->usage) return CUDA_SUCCESS;
    if (!operand->type) operand->type = call->type;
    if (!operand->batch) operand->batch = call->values[SOLVER_BATCH];
    if (!operand->stride) operand->stride = operand->step * operand->columns;
    int64_t least = operand->rows ?: 1;
    if (!operand->is_vector && operand->step < least)
        return FAIL_VALUE(
            "%s is %" PRId64 ", but must be at least %" PRId64 "\n'%s' is stored as %" PRId64 " rows by %" PRId64
            " columns\n"
            "hint: cuSOLVER stores matrices by columns, and %s is the distance from one column to the next",
            operand->step_name, operand->step, least, operand->name, operand->rows, operand->columns,
            operand->step_name);
    Box *box = &operand->argument.box;
    if (!box->is_cut) {
        *box = (Box){.run = operand->rows};
        box_repeat(box, operand->columns, operand->step);
    }
    box->element_size = operand->type->size;
    return CUDA_SUCCESS;
}

static CUresult describe_workspace(SolverCall *call) {
    LibraryOperand *work = &call->operands[SOLVER_WORK];
    if (!work->name) return CUDA_SUCCESS;
    size_t least = least_workspace(call),
           given = strstr(call->routine->parameters, "lwork") ? (size_t)work->columns : least;
    // NVIDIA's library uses what it needs, whatever it is told.
    if (given < least)
        call_report(KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                    "is told of a workspace of size %zu, which is too small for this matrix\nhint: ask %s_bufferSize, "
                    "with the same dimensions",
                    given, call_name());
    library_check_size_asked();
    library_workspace(work, "work", (void *)work->address,
                      max_u64(given, least) * (call->is_wide ? 1 : call->type->size));
    if (!call->is_wide) work->hint = "lwork counts elements; allocate lwork times the size of one";
    return CUDA_SUCCESS;
}

static CUresult describe_results(SolverCall *call) {
    LibraryOperand *info = &call->operands[SOLVER_INFO], *found = &call->operands[SOLVER_FOUND];
    const ElementType *integers = element_type_of(call->is_wide ? CUDA_R_64I : CUDA_R_32I);
    library_vector(info, "info", (void *)info->address, element_type_of(CUDA_R_32I), 1, WRITES)->hint =
        "a batch has one int for each member";
    call->operands[SOLVER_PIVOTS].type = integers;
    call->base.waits = call->residuals;
    CUresult result = call->residuals
                          ? check_array_out(call->residuals, call->values[SOLVER_BATCH], sizeof(double), "the residual")
                          : CUDA_SUCCESS;
    return result || !found->name
               ? result
               : library_scalar(&call->base, found, "meig", (void *)found->address, integers, true, WRITES);
}

static CUresult prepare(SolverCall *call) {
    if (call->type && call->other_type)
        return FAIL_VALUE("the types %s and %s do not go together", call->type->name, call->other_type->name);
    CUresult result = describe_results(call) ?: call->routine->shape(call);
    for (SolverSlot slot = 0; !result && slot < SOLVER_WORK; slot++)
        result = complete_operand(call, &call->operands[slot]);
    result = result ?: describe_workspace(call);
    if (result) return result;
    call->base.needs_room = true;
    call->base.is_empty = !call->values[SOLVER_BATCH];
    char name[LONGEST_SOLVER_NAME + 1];
    spell(call->routine->lapack, call->type, name);
    *name = (char)tolower(*name);
    memcpy(name + strlen(name), "_", 2);
    return (call->function = provider_function(&openblas, name)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult call_row(const SolverRoutine *routine, const ElementType *type, bool is_query, va_list arguments) {
    LibraryHandle *handle;
    CUresult result = handle_find(&solver_handle_type, va_arg(arguments, void *), &handle);
    SolverCall *call = result ? NULL : LIBRARY_CALL(SolverCall, &solver_methods);
    if (!call) return result ?: CUDA_ERROR_OUT_OF_MEMORY;
    call->routine = routine;
    call->type = type;
    call->is_wide = !type;
    call->values[SOLVER_BATCH] = 1;
    result =
        read_arguments(call, is_query && routine->query ? routine->query : routine->parameters, is_query, arguments);
    if (!is_query) return library_submit(&call->base, result ?: prepare(call), handle->stream);
    operation_release(&call->base.operation);
    return result;
}

bool solver_call_routine(const char *name, va_list arguments, CUresult *result) {
    static const char prefix[] = "cusolverDn";
    if (!starts_with(name, prefix)) return false;
    name += strlen(prefix);
    size_t length = strcspn(name, "_");
    const ElementType *type = strchr("SDCZ", *name) ? element_type_lettered(*name) : NULL;
    for (const SolverRoutine *routine = solver_routines; routine->name; routine++) {
        const char *pattern = routine->name;
        if (type && type->is_complex && strchr(pattern, '|')) pattern = strchr(pattern, '|') + 1;
        if (*pattern != (type ? '?' : *name) || strcspn(pattern, "|") != length ||
            strncmp(pattern + 1, name + 1, length - 1) != 0)
            continue;
        *result = call_row(routine, type, name[length], arguments);
        return true;
    }
    return false;
}
