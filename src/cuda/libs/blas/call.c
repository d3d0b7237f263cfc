// Reads a call of a cuBLAS routine by its row in the table, checks its values, and queues it.
#include "cuda/libs/blas/blas.h"

#include "base/map.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

// clang-format off
static const Parameter vocabulary[] = {
    {"m", COUNT, M}, {"n", COUNT, N}, {"k", COUNT, K}, {"nrhs", COUNT, K}, {"kl", COUNT, KL}, {"ku", COUNT, KU},
    {"batchCount", COUNT, BATCH},
    {"trans", CHOICE, TRANS_A, "NTC"}, {"transa", CHOICE, TRANS_A, "NTC"}, {"transb", CHOICE, TRANS_B, "NTC"},
    {"uplo", CHOICE, UPLO, "LU"}, {"diag", CHOICE, DIAG, "NU"}, {"side", CHOICE, SIDE, "LR"},
    {"A", POINTER, AT_A}, {"Aarray", POINTERS, AT_A}, {"lda", STEP, AT_A}, {"strideA", STRIDE, AT_A},
    {"Atype", TYPE, AT_A}, {"AP", POINTER, AT_A},
    {"B", POINTER, AT_B}, {"Barray", POINTERS, AT_B}, {"ldb", STEP, AT_B}, {"strideB", STRIDE, AT_B},
    {"Btype", TYPE, AT_B},
    {"C", POINTER, AT_C}, {"Carray", POINTERS, AT_C}, {"ldc", STEP, AT_C}, {"strideC", STRIDE, AT_C},
    {"Ctype", TYPE, AT_C}, {"TauArray", POINTERS, AT_C},
    {"x", POINTER, AT_X}, {"xarray", POINTERS, AT_X}, {"incx", STEP, AT_X}, {"stridex", STRIDE, AT_X},
    {"xType", TYPE, AT_X},
    {"y", POINTER, AT_Y}, {"yarray", POINTERS, AT_Y}, {"incy", STEP, AT_Y}, {"stridey", STRIDE, AT_Y},
    {"yType", TYPE, AT_Y},
    {"PivotArray", POINTER, AT_PIVOTS}, {"infoArray", POINTER, AT_INFO},
    {"alpha", POINTER, AT_ALPHA}, {"c", POINTER, AT_ALPHA}, {"alphaType", TYPE, AT_ALPHA},
    {"beta", POINTER, AT_BETA}, {"s", POINTER, AT_BETA},
    {"result", POINTER, AT_RESULT}, {"info", POINTER, AT_RESULT}, {"resultType", TYPE, AT_RESULT},
    {"computeType", ARITHMETIC}, {"executionType", ARITHMETIC}, {"algo", IGNORED},
};
// clang-format on

enum { LONGEST_NAME = 40 };

static bool is_wide(void) { return api_call_has(call_name(), CALL_WIDE); }

static void spell(const char *pattern, const ElementType *type, char name[LONGEST_NAME]) {
    if (type->is_complex && strchr(pattern, '|')) pattern = strchr(pattern, '|') + 1;
    for (; *pattern && *pattern != '|'; pattern++) {
        char letter = strchr("?#", *pattern)   ? type->letter
                      : strchr("%$", *pattern) ? element_real_type(type)->letter
                                               : *pattern;
        *name++ = strchr("#$", *pattern) ? tolower(letter) : letter;
    }
    *name = '\0';
}

// A routine in one of its types, with its parameters looked up. It lasts as long as the process.
typedef struct RoutineForm {
    const Routine *routine;
    const ElementType *type; // NULL if the routine has `types`
    const Parameter *parameters[MAX_PARAMETERS];
    bool is_real[MAX_PARAMETERS];
    unsigned parameter_count;
} RoutineForm;

static void read_parameters(RoutineForm *form) {
    for (const char *word = form->routine->parameters; *word; word += strspn(word, " ")) {
        word += form->is_real[form->parameter_count] = *word == '~';
        size_t length = strcspn(word, " ");
        const Parameter *parameter = vocabulary;
        while (strncmp(parameter->name, word, length) != 0 || parameter->name[length]) parameter++;
        form->parameters[form->parameter_count++] = parameter;
        word += length;
    }
}

static RoutineForm search_table(const char *name) {
    for (const Routine *routine = blas_routines; routine->name; routine++) {
        if (routine->types && !strcmp(routine->name, name)) return (RoutineForm){routine};
        for (const char *letter = "SDCZ"; !routine->types && *letter; letter++) {
            char spelled[LONGEST_NAME];
            spell(routine->name, element_type_lettered(*letter), spelled);
            if (!strcmp(spelled, name)) return (RoutineForm){routine, element_type_lettered(*letter)};
        }
    }
    return (RoutineForm){0};
}

// The name must last as long as the process. Gives NULL when memory runs out.
static const RoutineForm *form_named(const char *name) {
    static Map forms;
    RoutineForm *form = map_get(&forms, (uintptr_t)name);
    if (form) return form;
    form = malloc(sizeof *form);
    if (!form || !map_put(&forms, (uintptr_t)name, form)) {
        free(form);
        return NULL;
    }
    *form = search_table(name);
    if (form->routine) read_parameters(form);
    return form;
}

// computeType takes a cudaDataType too, as it did before CUDA 11.
const ElementType *blas_arithmetic_named(int id) {
    if (id < CUBLAS_COMPUTE_16F) return element_type_of(id);
    switch (id) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC: return element_type_lettered('H');
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32: return element_type_lettered('S');
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return element_type_lettered('D');
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC: return element_type_lettered('I');
    default: return NULL;
    }
}

static CUresult refuse_type(const Parameter *parameter, uint64_t word) {
    return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "the virtual device does not have %s %d" ON_A_REAL_GPU,
                            parameter->name, (int)word);
}

static CUresult read_argument(BlasCall *call, const Parameter *parameter, uint64_t word) {
    int64_t integer = is_wide() ? (int64_t)word : (int32_t)word;
    bool is_integer = parameter->role == COUNT || parameter->role == STEP;
    if (is_integer && integer > INT_MAX)
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "%s is %" PRId64 ", and the limit here is %d" ON_A_REAL_GPU,
                                parameter->name, integer, INT_MAX);
    if (integer < -INT_MAX) integer = -INT_MAX;
    LibraryOperand *operand = &call->operands[parameter->index % SLOT_COUNT];
    switch (parameter->role) {
    case COUNT:
        if (integer < 0 && !(call->routine->flags & LEVEL_1))
            return FAIL_VALUE("%s is %" PRId64 "; it cannot be negative", parameter->name, integer);
        call->values[parameter->index] = integer < 0 ? 0 : integer;
        call->base.is_empty |=
            integer <= 0 && (parameter->index == M || parameter->index == N || parameter->index == BATCH);
        break;
    case CHOICE:
        if ((uint32_t)word >= strlen(parameter->letters))
            return FAIL_VALUE("%s is %d, which is none of its values%s", parameter->name, (int)word,
                              (uint32_t)word <= CHAR_MAX && isalpha((int)word)
                                  ? "\nhint: cublas_v2.h takes constants such as CUBLAS_OP_N, and not letters"
                                  : "");
        call->values[parameter->index] = (int)word;
        break;
    case POINTER:
    case POINTERS:
        operand->name = parameter->name;
        operand->address = word;
        operand->is_array = parameter->role == POINTERS;
        break;
    case STEP:
        operand->step_name = parameter->name;
        operand->step = integer;
        break;
    case STRIDE: operand->stride = (int64_t)word; break;
    case TYPE: return (operand->type = element_type_of((int)word)) ? CUDA_SUCCESS : refuse_type(parameter, word);
    case ARITHMETIC:
        return (call->arithmetic = blas_arithmetic_named((int)word)) ? CUDA_SUCCESS : refuse_type(parameter, word);
    case IGNORED: break;
    }
    return CUDA_SUCCESS;
}

// Which of the three letters of a word in `types` applies to an operand.
static unsigned letter_for(const BlasCall *call, Slot slot) {
    if (slot == AT_ALPHA || slot == AT_BETA) return 2;
    return slot == AT_RESULT || call->operands[slot].usage & WRITES;
}

static bool types_fit(const BlasCall *call, const char *letters) {
    const ElementType *arithmetic = element_type_lettered(letters[2]);
    if (call->arithmetic && call->arithmetic != arithmetic && call->arithmetic != element_real_type(arithmetic))
        return false;
    for (Slot slot = 0; slot < SLOT_COUNT; slot++)
        if (call->operands[slot].type && call->operands[slot].type->letter != letters[letter_for(call, slot)])
            return false;
    return true;
}

static CUresult refuse_types(const BlasCall *call) {
    Text types = {0};
    for (Slot slot = 0; slot < SLOT_COUNT; slot++)
        if (call->operands[slot].type)
            text_printf(&types, "%s'%s' is %s", types.length ? ", " : "", call->operands[slot].name,
                        call->operands[slot].type->name);
    if (call->arithmetic) text_printf(&types, ", and the arithmetic %s", call->arithmetic->name);
    FAIL_ARGUMENT(CUDA_ERROR_NOT_SUPPORTED, "these types do not go together\n%s", text_string(&types));
    text_free(&types);
    return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult settle_types(BlasCall *call, const ElementType *type) {
    char same[] = {type ? type->letter : 0, type ? type->letter : 0, type ? type->letter : 0};
    const char *letters = type ? same : call->routine->types;
    for (; !type && !types_fit(call, letters); letters += 4)
        if (!letters[3]) return refuse_types(call);
    unsigned flags = call->routine->flags;
    if (flags & (INDEX_RESULT | STATUS_RESULT))
        call->operands[AT_RESULT].type = element_type_of(is_wide() ? CUDA_R_64I : CUDA_R_32I);
    for (Slot slot = 0; slot < SLOT_COUNT; slot++) {
        LibraryOperand *operand = &call->operands[slot];
        if (!operand->type) operand->type = element_type_lettered(letters[letter_for(call, slot)]);
        if (call->is_real[slot]) operand->type = element_real_type(operand->type);
        operand->argument.box.element_size = operand->type->size;
    }
    // Sums of small integers are exact in a double.
    char input = letters[0], letter = letters[2] == 'I' ? 'D' : strchr("SDCZ", input) ? input : 'S';
    call->arithmetic = element_type_lettered(letter);
    return CUDA_SUCCESS;
}

static CUresult check_operand(BlasCall *call, LibraryOperand *operand) {
    unsigned flags = call->routine->flags;
    if (operand->is_vector && flags & FORWARD_ONLY) call->base.is_empty |= operand->step <= 0;
    if (operand->is_vector && !operand->step && !(flags & (LEVEL_1 | ANY_INCREMENT)))
        return FAIL_VALUE("%s is 0\nhint: for consecutive elements it is 1", operand->step_name);
    int64_t least = operand->rows || flags & NO_ROWS_NO_STEP ? operand->rows : 1;
    if (!operand->is_vector && operand->step_name && operand->step < least)
        return FAIL_VALUE("%s is %" PRId64 ", but must be at least %" PRId64 "\n'%s' is stored as %" PRId64
                          " rows by %" PRId64 " columns\n"
                          "hint: cuBLAS stores matrices by columns, and %s is the distance from one column to the next",
                          operand->step_name, operand->step, least, operand->name, operand->rows, operand->columns,
                          operand->step_name);
    box_repeat(&operand->argument.box, operand->columns, llabs(operand->step));
    return CUDA_SUCCESS;
}

static CUresult check_in_place(const BlasCall *call, Slot slot, BlasValue operation) {
    const LibraryOperand *input = &call->operands[slot], *output = &call->operands[AT_C];
    if (call->base.is_empty || input->address != output->address) return CUDA_SUCCESS;
    if (call->values[operation] == CUBLAS_OP_N && input->step == output->step) return CUDA_SUCCESS;
    return FAIL_VALUE("'C' is '%s', which is transposed or has another leading dimension\n"
                      "hint: give the result a buffer of its own",
                      input->name);
}

static CUresult check_bytes_aligned(const BlasCall *call) {
    for (const LibraryOperand *input = &call->operands[AT_A]; input <= &call->operands[AT_B]; input++)
        if (call->operands[AT_C].type->id == CUDA_R_32I && input->usage && !call->base.is_empty &&
            (input->step % 4 || (!input->is_array && input->address % 4)))
            return FAIL_ARGUMENT(
                CUDA_ERROR_NOT_SUPPORTED,
                "a product of 8-bit integers needs '%s' and %s to be multiples of 4, and %s is %" PRId64
                "\nhint: pad the matrix's columns",
                input->name, input->step_name, input->step_name, input->step);
    return CUDA_SUCCESS;
}

static CUresult check_values(BlasCall *call) {
    unsigned flags = call->routine->flags;
    if (flags & (NO_TRANSPOSE | NO_CONJUGATE) && call->values[TRANS_A] != CUBLAS_OP_N)
        call->values[TRANS_A] = flags & NO_TRANSPOSE ? CUBLAS_OP_C : CUBLAS_OP_T;
    CUresult result = CUDA_SUCCESS;
    if (flags & MAY_BE_IN_PLACE) result = check_in_place(call, AT_A, TRANS_A) ?: check_in_place(call, AT_B, TRANS_B);
    for (Slot slot = 0; !result && slot < AT_ALPHA; slot++)
        if (call->operands[slot].usage) result = check_operand(call, &call->operands[slot]);
    return result ?: check_bytes_aligned(call);
}

static CUresult take_scalars(BlasCall *call) {
    for (Slot slot = AT_ALPHA; slot <= AT_RESULT; slot++) {
        LibraryOperand *operand = &call->operands[slot];
        if (!operand->name || (call->base.is_empty && slot != AT_RESULT)) continue;
        bool is_status = call->routine->flags & STATUS_RESULT, is_on_host = !call->scalars_on_device || is_status;
        CUresult result = library_scalar(&call->base, operand, operand->name, (const void *)operand->address,
                                         operand->type, is_on_host, slot == AT_RESULT ? WRITES : READS);
        if (result) return result;
        if (slot != AT_RESULT && !is_on_host) operand->value = 1;
        call->base.waits &= !is_status;
    }
    return CUDA_SUCCESS;
}

static CUresult find_function(const BlasCall *call, const char *pattern, void **function) {
    if (!pattern || !*pattern) return CUDA_SUCCESS;
    char name[LONGEST_NAME + 1], *next = name;
    spell(pattern, call->arithmetic, name);
    for (; *next; next++) *next = tolower(*next);
    memcpy(next, "_", 2);
    *function = provider_function(&openblas, name);
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult read_call(BlasCall *call, const RoutineForm *form, va_list arguments) {
    const Routine *routine = call->routine = form->routine;
    memcpy(call->parameters, form->parameters, sizeof call->parameters);
    call->parameter_count = form->parameter_count;
    call->values[BATCH] = 1;
    call->base.alpha = &call->operands[AT_ALPHA];
    call->base.beta = &call->operands[AT_BETA];
    call->operands[AT_ALPHA].value = call->operands[AT_BETA].value = 1;
    for (unsigned i = 0; i < form->parameter_count; i++) {
        CUresult result = read_argument(call, form->parameters[i], va_arg(arguments, uint64_t));
        if (result) return result;
        if (form->is_real[i]) call->is_real[form->parameters[i]->index] = true;
    }
    routine->shape(call);
    for (Slot slot = 0; slot < AT_ALPHA; slot++) call->operands[slot].batch = call->values[BATCH];
    return CUDA_SUCCESS;
}

static CUresult check_call(BlasCall *call, const RoutineForm *form) {
    const Routine *routine = call->routine;
    CUresult result = settle_types(call, form->type) ?: check_values(call) ?: take_scalars(call);
    for (Slot slot = 0; slot < AT_ALPHA; slot++)
        call->base.needs_room |= call->operands[slot].usage == (TIMES_BETA | WRITES);
    return result ?: find_function(call, routine->blas ?: routine->name, &call->function)
               ?: find_function(call, routine->second_blas, &call->second_function);
}

static CUresult call_form(const RoutineForm *form, va_list arguments) {
    BlasCall *call = LIBRARY_CALL(BlasCall, &blas_methods);
    if (!call) return CUDA_ERROR_OUT_OF_MEMORY;
    BlasHandle *handle;
    Stream *stream;
    CUresult result =
        blas_find_handle(va_arg(arguments, cublasHandle_t), &handle) ?: stream_find(handle->base.stream, &stream);
    call->scalars_on_device = !result && handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE;
    // Even a call that has failed is read, for what it would have written.
    CUresult read = read_call(call, form, arguments);
    result = result ?: read ?: check_call(call, form);
    return library_submit(&call->base, result, result ? NULL : handle->base.stream);
}

bool blas_call_routine(const char *name, va_list arguments, CUresult *result) {
    const RoutineForm *form = form_named(name + strlen("cublas"));
    if (form && !form->routine) return false;
    *result = form ? call_form(form, arguments) : CUDA_ERROR_OUT_OF_MEMORY;
    return true;
}
