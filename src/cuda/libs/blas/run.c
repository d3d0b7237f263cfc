// Computes each member of a call of cuBLAS.
#include "cuda/libs/blas/blas.h"

static Number call_for_result(const BlasCall *call, void *const *arguments) {
    if (call->routine->flags & INDEX_RESULT) return BLAS_INVOKE(int, call->function, arguments);
    switch ((call->is_real[AT_RESULT] ? element_real_type(call->arithmetic) : call->arithmetic)->id) {
    case CUDA_R_32F: return BLAS_INVOKE(float, call->function, arguments);
    case CUDA_R_64F: return BLAS_INVOKE(double, call->function, arguments);
    case CUDA_C_32F: return BLAS_INVOKE(float complex, call->function, arguments);
    default: return BLAS_INVOKE(double complex, call->function, arguments);
    }
}

void blas_compute_plain(Member *member) {
    const BlasCall *call = member->call;
    void *arguments[MAX_PARAMETERS] = {0}, **next = arguments;
    int integers[MAX_PARAMETERS];
    for (unsigned i = 0; i < call->parameter_count; i++) {
        const Parameter *parameter = call->parameters[i];
        unsigned index = parameter->index;
        if (parameter->role == CHOICE) *next++ = (void *)&parameter->letters[call->values[index]];
        if ((parameter->role == POINTER || parameter->role == POINTERS) && index != AT_RESULT)
            *next++ = member->data[index];
        if (parameter->role == STEP || (parameter->role == COUNT && index != BATCH)) {
            integers[i] = parameter->role == STEP ? call->operands[index].step : call->values[index];
            *next++ = &integers[i];
        }
    }
    if (call->operands[AT_RESULT].name)
        member->result = call_for_result(call, arguments);
    else
        BLAS_INVOKE(void, call->function, arguments);
}

typedef struct ElementConversion {
    const ElementType *to_type, *from_type;
    void *to;
    const void *from;
} ElementConversion;

static bool convert_run(void *context, uint64_t offset, uint64_t count) {
    const ElementConversion *conversion = context;
    element_convert(conversion->to_type, (char *)conversion->to + offset * conversion->to_type->size,
                    conversion->from_type, (const char *)conversion->from + offset * conversion->from_type->size,
                    count);
    return true;
}

// OpenBLAS gets a copy of an operand in a type that it lacks, and zeros for one that the call is not to touch.
static bool needs_copy(const BlasCall *call, Slot slot) {
    const LibraryOperand *operand = &call->operands[slot];
    return operand->usage && slot < AT_PIVOTS &&
           (operand->type != call->arithmetic || !library_usage(&call->base, operand));
}

static void compute_member(const BlasCall *call, int index, Member *member) {
    void *on_device[AT_ALPHA] = {0};
    for (Slot slot = 0; slot < AT_ALPHA; slot++) {
        const LibraryOperand *operand = &call->operands[slot];
        on_device[slot] = library_data(&call->base, operand, index);
        if (!needs_copy(call, slot))
            member->data[slot] = on_device[slot];
        else if (library_usage(&call->base, operand) & READS)
            box_each_run(&operand->argument.box, convert_run,
                         &(ElementConversion){call->arithmetic, operand->type, member->data[slot], on_device[slot]});
    }
    (call->routine->compute ?: blas_compute_plain)(member);
    for (Slot slot = 0; slot < AT_ALPHA; slot++) {
        const LibraryOperand *operand = &call->operands[slot];
        if (needs_copy(call, slot) && library_usage(&call->base, operand) & WRITES)
            box_each_run(&operand->argument.box, convert_run,
                         &(ElementConversion){operand->type, call->arithmetic, on_device[slot], member->data[slot]});
    }
}

static bool compute(LibraryCall *base) {
    BlasCall *call = (BlasCall *)base;
    Number scalars[2]; // a real scalar is the first half of a complex one
    element_store(call->arithmetic, &scalars[0], 0, base->alpha->value);
    element_store(call->arithmetic, &scalars[1], 0, base->beta->value);
    Member member = {call, {[AT_ALPHA] = &scalars[0], [AT_BETA] = &scalars[1]}, base->alpha->value, base->beta->value};
    void *stand_ins[AT_ALPHA] = {0};
    for (Slot slot = 0; slot < AT_ALPHA; slot++) {
        if (!needs_copy(call, slot)) continue;
        const LibraryOperand *operand = &call->operands[slot];
        uint64_t count = (operand->columns ? operand->columns - 1 : 0) * llabs(operand->step) + operand->rows;
        member.data[slot] = stand_ins[slot] = calloc(count + 1, call->arithmetic->size);
        member.lacks_memory |= !stand_ins[slot];
    }
    for (int i = 0; i < call->values[BATCH] && !member.lacks_memory; i++) compute_member(call, i, &member);
    for (Slot slot = 0; slot < AT_ALPHA; slot++) free(stand_ins[slot]);
    call->operands[AT_RESULT].value = member.result;
    return !member.lacks_memory;
}

// With a negative increment, a vector starts at its end.
static uint64_t element_address(const LibraryOperand *vector, int64_t i) {
    return vector->address + (vector->step < 0 ? i + 1 - vector->columns : i) * vector->step * vector->type->size;
}

static bool has_gap(const LibraryOperand *vector) {
    return argument_has_gap(vector->address, box_reach_bytes(&vector->argument.box));
}

// `copy` and `swap` carry along which elements were never written.
static void carry_definedness(LibraryCall *base) {
    const LibraryOperand *x = &base->operands[AT_X], *y = &base->operands[AT_Y];
    if ((x->usage & MOVES) != MOVES) return;
    bool swaps = x->usage & WRITES;
    if (!swaps && x->step == 1 && y->step == 1)
        argument_carry(y->address, x->address, x->columns * x->type->size);
    else if (has_gap(x) || (swaps && has_gap(y)))
        for (int64_t i = 0; i < x->columns; i++)
            (swaps ? argument_exchange : argument_carry)(element_address(y, i), element_address(x, i), x->type->size);
}

static bool inspect_pivots(LibraryCall *base, LibraryWork *work) {
    return library_check_pivots(base, work->work, &base->operands[AT_PIVOTS], false);
}

const CallMethods blas_methods = {compute, inspect_pivots, .finish = carry_definedness,
                                  .pointer_mode = "the handle's pointer mode is CUBLAS_POINTER_MODE",
                                  .pointer_mode_setter = "cublasSetPointerMode"};
