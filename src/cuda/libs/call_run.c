// Carries out a library's call when its stream gets there: checks its operands' memory, then has it compute.
#include "cuda/libs/call_run.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static int64_t members_of(const LibraryOperand *operand) { return operand->batch ?: 1; }

static const LibraryOperand *operand_named(const LibraryCall *call, const char *name, size_t length) {
    const LibraryOperand *operand = call->operands;
    while (!operand->usage || strncmp(operand->name, name, length) != 0 || operand->name[length]) operand++;
    return operand;
}

void library_describe_shape(Text *text, const LibraryOperand *operand) {
    if (operand->is_vector || !operand->step_name)
        text_printf(text, "it is %" PRId64 " elements", operand->rows * operand->columns);
    else
        text_printf(text, "it is %" PRId64 " rows by %" PRId64 " columns",
                    operand->by_rows ? operand->columns : operand->rows,
                    operand->by_rows ? operand->rows : operand->columns);
    text_printf(text, " of %s", operand->type->name);
    if (operand->step_name) text_printf(text, ", with %s = %" PRId64, operand->step_name, operand->step);
    if (operand->stride && operand->batch > 1)
        text_printf(text, ", %" PRId64 " times at a stride of %" PRId64, operand->batch, operand->stride);
    text_printf(text, "\n");
}

static void explain(const LibraryWork *work, const LibraryArgument *argument, Finding *finding) {
    const LibraryCall *call = work->call;
    size_t length = strcspn(argument->name, "[");
    const LibraryOperand *operand = operand_named(call, argument->name, length);
    const CallMethods *methods = call->methods;
    const DriverObject *descriptor = operand->descriptor;
    if (descriptor)
        finding_at_host(finding, ROLE_ORIGIN, descriptor->created_at, "described by %s", descriptor->created_by);
    if (operand->is_scalar && !operand->hint) {
        if (!methods->pointer_mode) return;
        text_printf(&finding->details, "%s_DEVICE\n", methods->pointer_mode);
        if (finding->kind == KIND_INVALID_POINTER)
            text_printf(&finding->hint, "for a scalar on the host, set the mode back with %s",
                        methods->pointer_mode_setter);
        return;
    }
    if (operand->is_array && !argument->name[length]) {
        text_printf(&finding->details, "it is an array of %" PRId64 " pointers, which must itself be on the device\n",
                    members_of(operand));
        return;
    }
    if (!operand->is_scalar) library_describe_shape(&finding->details, operand);
    if (operand->hint && finding->kind == KIND_OUT_OF_BOUNDS)
        text_printf(&finding->hint, "%s%s", finding->hint.length ? "; " : "", operand->hint);
    if (finding->hint.length || finding->kind == KIND_INVALID_POINTER) return;
    if (finding->kind == KIND_UNINITIALIZED_READ && (operand->usage & TIMES_BETA) == TIMES_BETA)
        text_printf(&finding->hint, "it is read because beta is not 0");
    else if (!operand->is_vector && operand->step_name && operand->step > operand->rows)
        text_printf(&finding->hint, "if its %s follow one another with no padding, %s is %" PRId64,
                    operand->by_rows ? "rows" : "columns", operand->step_name, operand->rows);
}

static bool is_zero(const LibraryOperand *scalar) { return scalar && scalar->value == 0; }

unsigned library_usage(const LibraryCall *call, const LibraryOperand *operand) {
    unsigned usage = operand->usage;
    if (operand->is_on_host || !box_reach(&operand->argument.box)) return 0;
    if (call->is_empty) return operand->is_scalar ? usage & WRITES : 0;
    bool is_dropped = ((usage & TIMES_ALPHA) == TIMES_ALPHA && is_zero(call->alpha)) ||
                      ((usage & TIMES_BETA) == TIMES_BETA && is_zero(call->beta));
    return is_dropped ? usage & WRITES : usage;
}

uint64_t library_member_address(const LibraryOperand *operand, int64_t member) {
    if (operand->is_array) return ((const uint64_t *)device_bytes(operand->address))[member];
    return operand->address + (uint64_t)member * operand->stride * operand->type->size;
}

void *library_data(const LibraryCall *call, const LibraryOperand *operand, int64_t member) {
    return library_usage(call, operand) ? device_bytes(library_member_address(operand, member)) : NULL;
}

static LibraryArgument argument_at(const LibraryOperand *operand, uint64_t address, unsigned usage) {
    LibraryArgument argument = operand->argument;
    argument.name = operand->name;
    argument.address = address;
    argument.real_type = operand->type->real_type;
    argument.reads = usage & READS;
    argument.writes = usage & WRITES;
    argument.only_moves = (usage & MOVES) == MOVES;
    argument.is_carried = (usage & CARRIED) == CARRIED;
    return argument;
}

static bool take_input(LibraryWork *work, const LibraryArgument *argument) {
    if (!argument_check(work, argument)) return false;
    argument_take_input(work, argument);
    return true;
}

// Scalars decide which operands are used, and arrays of pointers where they are, so both are read first.
static bool take_scalar(LibraryWork *work, LibraryOperand *operand) {
    if (operand->is_on_host && operand->usage & READS)
        work->faults.given =
            max_u64(work->faults.given, call_worst_number(creal(operand->value) + cimag(operand->value)));
    if (!operand->is_scalar || !(library_usage(work->call, operand) & READS)) return true;
    LibraryArgument argument = argument_at(operand, operand->address, READS);
    if (!take_input(work, &argument)) return false;
    operand->value = element_load(operand->type, device_bytes(operand->address), 0);
    return true;
}

static bool take_pointer_array(LibraryWork *work, const LibraryOperand *operand) {
    if (!operand->is_array || !library_usage(work->call, operand)) return true;
    return take_input(work, &(LibraryArgument){operand->name,
                                               operand->address,
                                               {sizeof(uint64_t), members_of(operand)},
                                               .reads = true,
                                               .host_pointer = operand->argument.host_pointer});
}

typedef enum OperandPass { CHECK, TAKE_INPUT, TAKE_OUTPUT, SPOIL, EXCUSE } OperandPass;

static bool apply(LibraryWork *work, const LibraryArgument *argument, OperandPass pass) {
    if (pass == TAKE_INPUT) argument_take_input(work, argument);
    if (pass == TAKE_OUTPUT) argument_take_output(work, argument);
    if (pass == SPOIL) argument_spoil(work, argument);
    if (pass == EXCUSE) argument_excuse(argument);
    return pass != CHECK || argument_check(work, argument);
}

static bool pass_operand(LibraryWork *work, const LibraryOperand *operand, OperandPass pass) {
    unsigned usage = library_usage(work->call, operand) & (operand->is_scalar ? WRITES : ~0u);
    int64_t members = members_of(operand);
    if (!usage) return true;
    if (!operand->is_array) {
        LibraryArgument whole =
            argument_at(operand, library_member_address(operand, operand->stride < 0 ? members - 1 : 0), usage);
        box_repeat(&whole.box, members, operand->stride < 0 ? -(uint64_t)operand->stride : (uint64_t)operand->stride);
        return apply(work, &whole, pass);
    }
    for (int64_t member = 0; member < members; member++) {
        char name[48];
        snprintf(name, sizeof name, "%s[%" PRId64 "]", operand->name, member);
        LibraryArgument argument = argument_at(operand, library_member_address(operand, member), usage);
        argument.name = name;
        if (!apply(work, &argument, pass)) return false;
    }
    return true;
}

static bool pass_all(LibraryWork *work, OperandPass pass) {
    const LibraryCall *call = work->call;
    bool is_sound = true;
    for (size_t i = 0; i < call->operand_count; i++) is_sound &= pass_operand(work, &call->operands[i], pass);
    return is_sound;
}

static void compute(void *argument) {
    LibraryCall *call = argument;
    if (!call->methods->compute(call)) finding_our_failure("no memory to serve %s", call->operation.call);
}

static void give_scalar(LibraryWork *work, const LibraryOperand *operand) {
    if (library_usage(work->call, operand) & WRITES)
        element_store(operand->type, device_bytes(operand->address), 0, operand->value);
    if (!operand->is_on_host || !(operand->usage & WRITES)) return;
    Number rounded;
    element_store(operand->type, &rounded, 0, operand->value);
    rounded = element_load(operand->type, &rounded, 0);
    call_faults_return(&work->faults, work->work, isfinite(creal(rounded)) ? cimag(rounded) : creal(rounded));
}

static bool check_and_compute(LibraryCall *call, LibraryWork *work) {
    if (!pass_all(work, CHECK) || !library_check_apart(call, work->work)) return false;
    if (call->methods->find_runs) call->methods->find_runs(call);
    pass_all(work, TAKE_INPUT);
    if (!call->is_empty && call->methods->inspect && !call->methods->inspect(call, work)) return false;
    pass_all(work, TAKE_OUTPUT);
    if (!call->is_empty) device_compute(compute, call);
    for (const LibraryOperand *operand = call->operands; operand < call->operands + call->operand_count; operand++)
        if (operand->is_scalar) give_scalar(work, operand);
    if (!call->is_empty && call->methods->finish) call->methods->finish(call);
    for (const LibraryOperand *operand = call->operands; operand < call->operands + call->operand_count; operand++)
        if (operand->usage == SPOILS) pass_operand(work, operand, SPOIL);
    return true;
}

CUresult library_call_run(Operation *operation, const Work *work) {
    LibraryCall *call = (LibraryCall *)operation;
    LibraryWork run = {work, explain, call};
    bool has_scalars = true, has_pointers = true;
    for (size_t i = 0; has_scalars && i < call->operand_count; i++) has_scalars = take_scalar(&run, &call->operands[i]);
    for (size_t i = 0; i < call->operand_count; i++) has_pointers &= take_pointer_array(&run, &call->operands[i]);
    if (has_pointers && !(has_scalars && check_and_compute(call, &run))) pass_all(&run, EXCUSE);
    library_work_end(&run);
    return CUDA_SUCCESS;
}
