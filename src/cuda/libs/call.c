// Describes and queues a library's call. call_run.c carries it out.
#include "cuda/libs/call_run.h"

#include <inttypes.h>
#include <string.h>

static void release_call(Operation *operation) {
    LibraryCall *call = (LibraryCall *)operation;
    for (size_t i = 0; i < call->operand_count; i++) free(call->operands[i].argument.host_pointer);
    if (call->methods->release) call->methods->release(call);
}

void *library_call_create(const CallMethods *methods, size_t size, size_t operands_offset, size_t operand_count) {
    // In a graph it has no parameters that a program could read or set.
    static const OperationType type = {CU_GRAPH_NODE_TYPE_EMPTY, library_call_run, release_call};
    LibraryCall *call = operation_create(&type, size);
    if (!call) return NULL;
    call->methods = methods;
    call->operands = (LibraryOperand *)((char *)call + operands_offset);
    call->operand_count = operand_count;
    return call;
}

LibraryOperand *library_matrix(LibraryOperand *operand, const char *name, const void *address, const ElementType *type,
                               int64_t rows, int64_t columns, const char *step_name, int64_t step, unsigned usage) {
    *operand = (LibraryOperand){name, step_name, (uintptr_t)address, type, usage, rows, columns, step};
    operand->argument.box = (Box){type->size, rows};
    box_repeat(&operand->argument.box, columns, step);
    return operand;
}

LibraryOperand *library_vector(LibraryOperand *operand, const char *name, const void *address, const ElementType *type,
                               int64_t length, unsigned usage) {
    library_matrix(operand, name, address, type, 1, length, NULL, 1, usage)->is_vector = true;
    return operand;
}

LibraryOperand *library_workspace(LibraryOperand *operand, const char *name, const void *address, size_t bytes) {
    library_vector(operand, name, address, element_type_of(CUDA_R_8U), (int64_t)min_u64(bytes, INT64_MAX), WRITES);
    operand->hint = "allocate the workspace with the size that the call is told, or that the library asked for";
    return operand;
}

void library_triangle(LibraryOperand *matrix, bool is_upper, bool has_diagonal) {
    Box *box = &matrix->argument.box;
    *box = (Box){box->element_size, matrix->rows, .is_cut = true};
    box->first = is_upper ? (BoxEdge){0, 0} : (BoxEdge){!has_diagonal, 1};
    box->end = is_upper ? (BoxEdge){has_diagonal, 1} : (BoxEdge){matrix->rows, 0};
    box_repeat(box, matrix->columns, matrix->step);
}

static CUresult check_host_scalar(const CallMethods *methods, const LibraryOperand *operand) {
    const Allocation *allocation = allocation_holding(operand->address);
    if (allocation && !allocation_on_host(allocation)) {
        if (methods->pointer_mode)
            FAIL_VALUE("'%s' is in device memory, but %s_HOST\n"
                       "hint: pass a host variable, or first choose the device's pointer mode with %s",
                       operand->name, methods->pointer_mode, methods->pointer_mode_setter);
        else
            FAIL_VALUE("'%s' is in device memory\nhint: pass a host variable", operand->name);
        if (call_finding()) finding_at_allocation(call_finding(), allocation);
        return CUDA_ERROR_INVALID_VALUE;
    }
    // A probe of managed memory would be a host access, made before the call has waited for its stream.
    bool is_written = operand->usage & WRITES;
    if (allocation && is_written && operand->address + operand->type->size <= allocation->address + allocation->size)
        return CUDA_SUCCESS;
    const ElementType *part = element_real_type(operand->type);
    HostValue value = {operand->name, operand->type->name, operand->type->size,
                       part->size,    !part->is_integer,   is_written};
    return check_host_value(operand->address, value);
}

CUresult library_scalar(LibraryCall *call, LibraryOperand *operand, const char *name, const void *address,
                        const ElementType *type, bool is_on_host, unsigned usage) {
    library_vector(operand, name, address, type, 1, usage)->is_scalar = true;
    operand->is_on_host = is_on_host;
    CUresult result = is_on_host ? check_host_scalar(call->methods, operand) : CUDA_SUCCESS;
    if (result || !is_on_host) return result;
    call->waits |= usage & WRITES;
    if (!(usage & READS)) return CUDA_SUCCESS;
    Number aligned;
    memcpy(&aligned, address, type->size);
    operand->value = element_load(type, &aligned, 0);
    return CUDA_SUCCESS;
}

// Each is the name of a call such as cusparseSpSV_bufferSize, which stands for all that begin as it does.
static ARRAY(const char *) size_queries;

static bool size_was_asked(void) {
    ARRAY_EACH (query, &size_queries)
        if (!strncmp(*query, call_name(), strcspn(*query, "_"))) return true;
    return false;
}

void library_note_size_asked(void) {
    if (!size_was_asked() && !ARRAY_PUSH(&size_queries, call_name()))
        finding_our_failure("no memory to serve %s", call_name());
}

void library_check_size_asked(void) {
    if (!size_was_asked())
        finding_unchecked("whether the workspace of %s is enough on a card, since the program never asked for its size",
                          call_name());
}

static bool is_host_result(const LibraryOperand *operand) { return operand->is_on_host && operand->usage & WRITES; }

static CUresult queue(LibraryCall *call, CUstream handle) {
    Stream *stream;
    CUresult result = stream_find(handle, &stream);
    bool touches_device = false;
    for (LibraryOperand *operand = call->operands; !result && operand < call->operands + call->operand_count;
         operand++) {
        if (!operand->usage || operand->is_on_host) continue;
        operand->argument.host_pointer = describe_host_pointer(operand->address);
        touches_device |= !call->is_empty || (operand->is_scalar && operand->usage & WRITES);
    }
    if (result || !touches_device) return result;
    return (call->waits ? stream_submit_and_wait : stream_submit)(stream, operation_retain(&call->operation));
}

CUresult library_submit(LibraryCall *call, CUresult result, CUstream stream) {
    if (!call) return result ?: CUDA_ERROR_OUT_OF_MEMORY;
    result = result ?: queue(call, stream);
    for (const LibraryOperand *operand = call->operands; operand < call->operands + call->operand_count; operand++) {
        if (result && !operand->is_on_host)
            argument_excuse(&(LibraryArgument){.address = operand->address, .writes = operand->usage & WRITES});
        if (result || !is_host_result(operand)) continue;
        Number aligned;
        element_store(operand->type, &aligned, 0, operand->value);
        memcpy((void *)operand->address, &aligned, operand->type->size);
    }
    operation_release(&call->operation);
    return result;
}
