#include "engine/instructions/bulk_copy.h"

#include "engine/checks/faults.h"
#include "engine/instructions/bulk.h"
#include "engine/instructions/space.h"
#include "engine/rows.h"

// A copy into global memory has no barrier, and its mask chooses bytes of each unit in place of blocks.
enum { TARGET, SOURCE, SIZE, BARRIER, MASK, BULK_OPERANDS };
enum { WHOLE_UNIT = UINT16_MAX };

// How many of `size` bytes from an address are whole units of its object. The first unit that is not is reported.
static uint32_t locate_range(const BulkCopy *copy, uint64_t address, uint32_t size, AccessKind kind, Region *region) {
    if (!size || !bulk_locate(copy, address, UNIT_BYTES, kind, region)) return 0;
    uint32_t fitting = min_u64(size, (region->address + region->size - address) / UNIT_BYTES * UNIT_BYTES);
    if (fitting < size) bulk_locate(copy, address + fitting, UNIT_BYTES, kind, &(Region){0});
    bulk_announce(copy, address + UNIT_BYTES, fitting - UNIT_BYTES, kind);
    return fitting;
}

typedef struct BulkRanges {
    Region to, from;
    uint64_t target, source;
} BulkRanges;

static void move(const BulkCopy *copy, const BulkRanges *ranges, uint32_t offset, uint32_t size) {
    uint64_t target = ranges->target + offset, source = ranges->source + offset;
    if (region_is_defined(&ranges->from, source, size)) {
        bulk_write(copy, &ranges->to, target, region_bytes(&ranges->from, source), size, NULL, 0);
        return;
    }
    for (uint32_t done = 0; done < size; done += UNIT_BYTES) {
        uint8_t undefined[UNIT_BYTES];
        unsigned step = min_u64(size - done, UNIT_BYTES);
        Taint taint = bulk_get_undefined(copy, &ranges->from, source + done, step, undefined);
        bulk_write(copy, &ranges->to, target + done, region_bytes(&ranges->from, source + done), step, undefined,
                   taint);
    }
}

static void move_chosen_bytes(const BulkCopy *copy, const BulkRanges *ranges, uint32_t size, uint32_t chosen) {
    while (chosen) {
        uint32_t rest = chosen & (chosen + (chosen & -chosen)), first = __builtin_ctz(chosen);
        Box box = {1, __builtin_popcount(chosen ^ rest)};
        uint32_t run = box.run;
        box_repeat(&box, size / UNIT_BYTES, UNIT_BYTES);
        if (ranges->to.allocation) bulk_judge_box(copy, &ranges->to, ranges->target + first, &box, ACCESS_WRITE, NULL);
        for (uint32_t done = 0; done < size; done += UNIT_BYTES) move(copy, ranges, done + first, run);
        chosen = rest;
    }
}

static void copy_range(const BulkCopy *copy, uint64_t target, uint64_t source, uint32_t size, uint32_t chosen) {
    static const uint8_t zeros[UNIT_BYTES];
    BulkRanges ranges = {.target = target, .source = source};
    uint32_t read = locate_range(copy, source, size, ACCESS_READ, &ranges.from);
    uint32_t written = locate_range(copy, target, size, bulk_write_kind(copy), &ranges.to);
    uint32_t moved = min_u64(read, written);
    if (read) bulk_judge_box(copy, &ranges.from, source, BOX_OF_BYTES(read), ACCESS_READ, NULL);
    if (!written) return;
    if (copy->has_barrier) mbarrier_check_target(copy->barrier, ranges.to.owner);
    if (chosen != WHOLE_UNIT) {
        if (moved) move_chosen_bytes(copy, &ranges, moved, chosen);
        return;
    }
    bulk_judge_box(copy, &ranges.to, target, BOX_OF_BYTES(written), bulk_write_kind(copy),
                   read < written ? NULL : region_bytes(&ranges.from, source));
    if (moved) move(copy, &ranges, 0, moved);
    // A bad read gives zeros.
    for (uint32_t done = moved; done < written && !copy->reduction.operation; done += UNIT_BYTES)
        bulk_write(copy, &ranges.to, target + done, zeros, UNIT_BYTES, NULL, 0);
}

static void copy_for_lane(BulkCopy copy, uint64_t target, uint64_t barrier) {
    const Op *op = copy.op;
    uint8_t *registers = copy.warp->registers;
    uint32_t size = lane32(op, registers, SIZE, copy.lane);
    bool tells = ptx_has(op->info->written, PTX_MOD_COMPLETE_TX_BYTES);
    copy.has_barrier = tells && mbarrier_find(copy.warp, op, copy.lane, barrier, &copy.barrier);
    if (size % UNIT_BYTES)
        warp_report(copy.warp, op, 1u << copy.lane, KIND_MISALIGNED_ACCESS, "copy the odd bytes by other means",
                    "a bulk copy of %u bytes, which is not a multiple of %d", size, UNIT_BYTES);
    else if (copy.has_barrier == tells)
        copy_range(&copy, target, lane64(op, registers, SOURCE, copy.lane), size,
                   tells ? WHOLE_UNIT : (uint16_t)lane32(op, registers, MASK, copy.lane));
    bulk_complete(&copy, size);
}

static const Op *run_bulk_copy(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    const PtxInstruction *written = op->info->written;
    BulkCopy copy = {warp, op, .reduction = reduction_of(written)};
    FOR_EACH_BIT (lane, mask) {
        uint64_t target = lane64(op, registers, TARGET, lane), barrier = lane64(op, registers, BARRIER, lane);
        copy.lane = lane;
        if (!ptx_has(written, PTX_MOD_MULTICAST_CLUSTER))
            copy_for_lane(copy, target, barrier);
        else
            FOR_EACH_BIT (rank, (uint16_t)lane32(op, registers, MASK, lane))
                copy_for_lane(copy, address_in_rank(target, rank), address_in_rank(barrier, rank));
    }
    return op + 1;
}

void lower_bulk_copy(Builder *builder, const PtxInstruction *instruction) {
    if (ptx_has(instruction, PTX_MOD_PREFETCH)) return;
    bool tells = ptx_has(instruction, PTX_MOD_COMPLETE_TX_BYTES),
         to_global = ptx_space(instruction) == PTX_SPACE_GLOBAL;
    bool multicasts = tells && ptx_has(instruction, PTX_MOD_MULTICAST_CLUSTER);
    bool chooses_bytes = ptx_has(instruction, PTX_MOD_CP_MASK);
    if (ptx_has(instruction, PTX_MOD_REDUCE) && !atomic_can_reduce(reduction_of(instruction)))
        ir_refuse(&builder->ir, "");
    unsigned count = BARRIER + tells + multicasts + chooses_bytes;
    if (!lower_expect(builder, instruction, count, count + ptx_has(instruction, PTX_MOD_CACHE_HINT))) return;
    const PtxOperand *operands = instruction->operands;
    const PtxOperand *mask = multicasts      ? &operands[MASK]
                             : chooses_bytes ? &operands[instruction->operand_count - 1]
                                             : NULL;
    Term terms[BULK_OPERANDS] = {
        lower_generic_address(builder, &operands[TARGET], ptx_space(instruction)),
        lower_generic_address(builder, &operands[SOURCE],
                              !to_global && ptx_has(instruction, PTX_MOD_GLOBAL) ? PTX_SPACE_GLOBAL : PTX_SPACE_SHARED),
        lower_input(builder, &operands[SIZE], PTX_U32),
        tells ? lower_generic_address(builder, &operands[BARRIER], PTX_SPACE_SHARED)
              : lower_constant(builder, PTX_U64, 0),
        mask ? lower_input(builder, mask, PTX_U16) : lower_constant(builder, PTX_U16, WHOLE_UNIT)};
    lower_op(builder, IR_EFFECT, run_bulk_copy, 0, terms, 0, BULK_OPERANDS);
}
