#include "engine/instructions/bulk_store.h"

#include "engine/checks/faults.h"
#include "engine/memory/region.h"
#include "engine/rows.h"

#include <inttypes.h>
#include <string.h>

enum { UNIT = 8, MAX_BYTES = 1 << 24 };

// It stops at the first unit that faults.
static void fill(const Op *op, Warp *warp, unsigned lane, uint64_t address, uint64_t size) {
    uint64_t addresses[WARP_SIZE];
    Payload zeros;
    zeros.tainted = 0;
    memset(zeros.bytes + (size_t)lane * UNIT, 0, UNIT);
    for (uint64_t done = 0; done < size; done += UNIT) {
        addresses[lane] = address + done;
        Transfer unit = {warp, op, addresses, 1u << lane, .access = {.size = UNIT, .kind = ACCESS_WRITE}};
        if (!transfer_next(&unit)) return;
        if (!unit.region.owner) {
            warp_report(warp, op, 1u << lane, KIND_INVALID_POINTER, "fill other memory with ordinary stores",
                        "st.bulk is given an address that is not in shared memory");
            return;
        }
        transfer_write(&unit, &zeros);
    }
}

static const Op *run_bulk_store(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    mask &= ~taint_check_use(warp, op, 0, mask, USE_ADDRESS);
    FOR_EACH_BIT (lane, mask) {
        uint64_t size = operand_read(op, registers, 1, lane);
        if (size % UNIT || size > MAX_BYTES)
            warp_report(warp, op, 1u << lane, KIND_MISALIGNED_ACCESS,
                        "its size counts bytes, and is a multiple of 8 up to 2^24; store the odd ones by other means",
                        "st.bulk is given a size of %" PRIu64 " bytes", size);
        fill(op, warp, lane, lane64(op, registers, 0, lane), min_u64(size, MAX_BYTES));
    }
    return op + 1;
}

void lower_bulk_store(Builder *builder, const PtxInstruction *instruction) {
    if (!lower_expect(builder, instruction, 3, 3)) return;
    const PtxOperand *size = &instruction->operands[1], *value = &instruction->operands[2];
    if (value->kind != PTX_OPERAND_INTEGER || value->value) ir_refuse(&builder->ir, "with a value other than 0");
    bool is_narrow = size->kind == PTX_OPERAND_REGISTER && lower_class(builder, size->index) == ROW_32;
    Term terms[] = {lower_generic_address(builder, instruction->operands, ptx_space(instruction)),
                    lower_input(builder, size, is_narrow ? PTX_U32 : PTX_U64)};
    lower_op(builder, IR_EFFECT, run_bulk_store, 0, terms, 0, COUNT_OF(terms));
}
