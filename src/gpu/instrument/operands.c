#include "gpu/instrument/operands.h"

#include "model/tensor_box.h"

enum { BULK_UNIT = 16, FILL_UNIT = 8, BARRIER_BYTES = 8, MATRIX_ROW_BYTES = 16, MATRIX_ROWS = 8 };

static const PtxOperand *nth_address(const PtxInstruction *instruction, unsigned n) {
    for (size_t i = 0; i < instruction->operand_count; i++)
        if (instruction->operands[i].kind == PTX_OPERAND_ADDRESS && !n--) return &instruction->operands[i];
    return NULL;
}

// A copy names the target's state space, and then the source's.
static PtxModifier nth_space(const PtxInstruction *instruction, unsigned n) {
    for (size_t i = 0; i < instruction->modifier_count; i++) {
        PtxModifier word = instruction->modifiers[i];
        if (word >= PTX_MOD_GLOBAL && word <= PTX_MOD_SHARED_CLUSTER && !n--) return word;
    }
    return PTX_MOD_UNKNOWN;
}

static AddressOperand operand_at(const PtxInstruction *instruction, unsigned n, AccessKind direction, uint32_t size) {
    const PtxOperand *address = nth_address(instruction, n);
    PtxModifier word = nth_space(instruction, n);
    PtxSpace second_space = word == PTX_MOD_GLOBAL ? PTX_SPACE_GLOBAL : PTX_SPACE_SHARED;
    return (AddressOperand){.direction = direction,
                            .space = n ? second_space : ptx_space(instruction),
                            .address = address,
                            .offset = address ? address->value : 0,
                            .size = size,
                            .alignment = size,
                            .granule = size,
                            .is_in_cluster = word == PTX_MOD_SHARED_CLUSTER,
                            .is_essential = ptx_has(instruction, PTX_MOD_COMPLETE_TX_BYTES)};
}

static AddressOperand of_plain_access(const PtxInstruction *instruction) {
    unsigned elements = ptx_has(instruction, PTX_MOD_V2)   ? 2
                        : ptx_has(instruction, PTX_MOD_V4) ? 4
                        : ptx_has(instruction, PTX_MOD_V8) ? 8
                                                           : 1;
    AccessKind direction = ptx_operation_family(instruction->operation) == PTX_FAMILY_ATOMIC ? ACCESS_ATOMIC
                           : instruction->operation == PTX_OP_ST                             ? ACCESS_WRITE
                                                                                             : ACCESS_READ;
    AddressOperand operand = operand_at(instruction, 0, direction, ptx_type_bits(instruction->types[0]) / 8 * elements);
    if (!instruction->used_bytes) return operand;
    // The compiler widened the load, perhaps past the object's end.
    unsigned first = __builtin_ctz(instruction->used_bytes);
    operand.offset += first;
    operand.size = 32 - __builtin_clz(instruction->used_bytes) - first;
    operand.granule = 1;
    if (first) operand.alignment = 1;
    return operand;
}

static AddressOperand in_bulk(AddressOperand operand, const PtxOperand *length) {
    operand.shape = OPERAND_BULK;
    operand.extent = length;
    return operand;
}

static AddressOperand of_matrix_rows(const PtxInstruction *instruction) {
    bool loads = instruction->operation == PTX_OP_LDMATRIX;
    AddressOperand operand = operand_at(instruction, 0, loads ? ACCESS_READ : ACCESS_WRITE, MATRIX_ROW_BYTES);
    unsigned matrices = ptx_has(instruction, PTX_MOD_X4) ? 4 : ptx_has(instruction, PTX_MOD_X2) ? 2 : 1;
    operand.lanes = matrices * (loads ? instruction->shape.m : MATRIX_ROWS) % WARP_SIZE;
    operand.is_collective = operand.is_essential = true;
    return operand;
}

static AddressOperand of_wmma(const PtxInstruction *instruction) {
    unsigned rows = ptx_has(instruction, PTX_MOD_B) ? instruction->shape.k : instruction->shape.m;
    unsigned columns = ptx_has(instruction, PTX_MOD_A) ? instruction->shape.k : instruction->shape.n;
    unsigned bits = ptx_type_bits(instruction->types[0]);
    bool by_column = ptx_has(instruction, PTX_MOD_COL);
    unsigned lines = by_column ? columns : rows, size = (by_column ? rows : columns) * bits / 8;
    AddressOperand operand =
        operand_at(instruction, 0, ptx_has(instruction, PTX_MOD_STORE) ? ACCESS_WRITE : ACCESS_READ,
                   lines <= WARP_SIZE && size <= UINT8_MAX ? size : 0);
    operand.shape = OPERAND_LINES;
    operand.extent = instruction->operand_count > 2 ? &instruction->operands[2] : NULL;
    operand.alignment = operand.granule = max_u64(bits / 8, 1);
    operand.lines = lines;
    operand.line_bytes = size;
    operand.element_bits = bits;
    operand.is_collective = operand.is_essential = true;
    return operand;
}

static unsigned of_async_copy(const PtxInstruction *copy, AddressOperand *operands) {
    const PtxOperand *size = &copy->operands[2], *length = size + 1;
    if (size->kind != PTX_OPERAND_INTEGER || (size->value != 4 && size->value != 8 && size->value != 16)) return 0;
    operands[0] = operand_at(copy, 1, ACCESS_READ, size->value);
    operands[1] = operand_at(copy, 0, ACCESS_WRITE, size->value);
    if (copy->operand_count - ptx_has(copy, PTX_MOD_CACHE_HINT) > 3 &&
        (length->kind != PTX_OPERAND_INTEGER || length->value != size->value)) {
        operands[0].shape = OPERAND_PARTIAL;
        operands[0].extent = length;
    }
    return 2;
}

static unsigned of_tensor_copy(const PtxInstruction *copy, AddressOperand *operands) {
    TensorRequest request = tensor_request_of(copy);
    operands[0] = operand_at(copy, !request.stores, ACCESS_READ, TENSOR_MAP_BYTES);
    operands[0].space = PTX_SPACE_GENERIC;
    operands[0].alignment = operands[0].granule = TENSOR_MAP_ALIGNMENT;
    operands[1] = operand_at(copy, request.stores, request.stores ? ACCESS_READ : ACCESS_WRITE, TILE_ALIGNMENT);
    operands[1].shape = OPERAND_TILE;
    return request.rank && request.mode < MODE_WIDE && operands[0].address && operands[0].address->count == 2 ? 2 : 0;
}

static unsigned of_copy(const PtxInstruction *copy, AddressOperand *operands) {
    if (!nth_address(copy, 1)) return 0;
    if (ptx_has(copy, PTX_MOD_TENSOR)) return of_tensor_copy(copy, operands);
    if (copy->operand_count < 3) return 0;
    if (!ptx_has(copy, PTX_MOD_BULK)) return of_async_copy(copy, operands);
    AccessKind direction = ptx_has(copy, PTX_MOD_REDUCE) ? ACCESS_ATOMIC : ACCESS_WRITE;
    operands[0] = in_bulk(operand_at(copy, 1, ACCESS_READ, BULK_UNIT), &copy->operands[2]);
    operands[1] = in_bulk(operand_at(copy, 0, direction, BULK_UNIT), &copy->operands[2]);
    return 2;
}

static AddressOperand only_operand(const PtxInstruction *instruction) {
    AddressOperand operand = {0};
    switch (instruction->operation) {
    case PTX_OP_LDMATRIX:
    case PTX_OP_STMATRIX: return of_matrix_rows(instruction);
    case PTX_OP_WMMA: return of_wmma(instruction);
    case PTX_OP_MBARRIER: // its other forms are in the hottest loops, and follow this one
        if (ptx_has(instruction, PTX_MOD_INIT)) operand = operand_at(instruction, 0, ACCESS_WRITE, BARRIER_BYTES);
        operand.is_essential = true;
        return operand;
    default: break;
    }
    PtxFamily family = ptx_operation_family(instruction->operation);
    if (family != PTX_FAMILY_MEMORY && family != PTX_FAMILY_ATOMIC) return operand;
    if (ptx_has(instruction, PTX_MOD_BULK) && instruction->operand_count > 1)
        return in_bulk(operand_at(instruction, 0, ACCESS_WRITE, FILL_UNIT), &instruction->operands[1]);
    return instruction->type_count == 1 ? of_plain_access(instruction) : operand;
}

unsigned memory_operands_of(const PtxInstruction *instruction, AddressOperand operands[MAX_MEMORY_OPERANDS]) {
    if (!nth_address(instruction, 0) || ptx_has(instruction, PTX_MOD_UNKNOWN)) return 0;
    if (instruction->operation == PTX_OP_CP) return of_copy(instruction, operands);
    operands[0] = only_operand(instruction);
    return operands[0].size > 0;
}

bool has_unchecked_access(const PtxInstruction *instruction) {
    PtxFamily family = ptx_operation_family(instruction->operation);
    // Its tiles are named by descriptors, which are not addresses.
    if (instruction->operation == PTX_OP_WGMMA) return instruction->operand_count > 2;
    if (instruction->operation == PTX_OP_TXQ || instruction->operation == PTX_OP_SUQ) return false;
    return nth_address(instruction, 0) && !memory_operands_of(instruction, (AddressOperand[MAX_MEMORY_OPERANDS]){0}) &&
           family != PTX_FAMILY_HINT && family != PTX_FAMILY_BARRIER && instruction->operation != PTX_OP_MBARRIER &&
           !ptx_has(instruction, PTX_MOD_MBARRIER) && !ptx_has(instruction, PTX_MOD_PREFETCH);
}
