#include "engine/instructions/subscripts.h"

#include "check/quirks.h"
#include "engine/checks/faults.h"
#include "engine/checks/taint.h"
#include "engine/memory/region.h"
#include "engine/rows.h"
#include "engine/state/warp.h"
#include "ptx/subscripts.h"

#include <inttypes.h>

enum { BYTES_OPERAND, ADDRESS_OPERAND };

typedef struct SubscriptTest {
    PtxSubscript subscript;
    enum { UNASKED, IS_SUBSCRIPT, IS_FLAT_WALK } verdict; // the source is read only once an index is outside
} SubscriptTest;

static NOINLINE bool is_flat_walk(SubscriptTest *test, const Op *op) {
    if (!test->subscript.may_be_flat) return false;
    if (__atomic_load_n(&test->verdict, __ATOMIC_RELAXED) == UNASKED)
        __atomic_store_n(&test->verdict,
                         ptx_subscript_is_spelled(&test->subscript, op->info->written) ? IS_SUBSCRIPT : IS_FLAT_WALK,
                         __ATOMIC_RELAXED);
    return __atomic_load_n(&test->verdict, __ATOMIC_RELAXED) == IS_FLAT_WALK;
}

// A lane that leaves the whole object, or whose address is undefined, draws an error from the access itself.
static NOINLINE void report_lanes(const Op *op, Warp *warp, LaneMask lanes, const PtxSubscript *subscript) {
    lanes &= ~frame_tainted(warp->frame, op->operands[ADDRESS_OPERAND]);
    FOR_EACH_BIT (lane, lanes) {
        uint64_t address = lane64(op, warp->registers, ADDRESS_OPERAND, lane);
        Region region;
        if (!region_find(warp, address, false, &region) || address - region.address >= region.size)
            lanes &= ~(1u << lane);
    }
    Site site = warp_site(warp, op);
    Finding *finding = lanes ? fault_first(warp, site, lanes, KIND_OUT_OF_BOUNDS, SEVERITY_WARNING,
                                           hash_string(site_line_key(site), subscript->array))
                             : NULL;
    if (!finding) return;
    int64_t bytes = (int64_t)lane64(op, warp->registers, BYTES_OPERAND, __builtin_ctz(lanes));
    text_printf(&finding->message, "%s %s of %s '%s'", op->info->written->operation == PTX_OP_LD ? "read" : "write",
                bytes < 0 ? "before the start" : "past the end", subscript->is_row ? "a row," : "the member",
                subscript->array);
    text_printf(&finding->details,
                "the index is %" PRId64 ", and it has %" PRIu64 " elements; the access stays within the %s\n",
                bytes / (int64_t)subscript->element_size, subscript->length,
                subscript->is_row ? "array, in another row" : "object around it");
    text_printf(&finding->hint,
                "check the index against this bound; to walk the whole object, use a pointer of its own");
}

static const Op *run_subscript_test(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    SubscriptTest *test = (SubscriptTest *)op->detail;
    const PtxSubscript *subscript = &test->subscript;
    const uint64_t *bytes = op_input(op, registers, BYTES_OPERAND), size = subscript->length * subscript->element_size;
    // One glance at the whole row is much quicker than a test of each lane.
    uint64_t signs = 0;
    FOR_EACH_LANE (lane) signs |= bytes[lane] | (size - 1 - bytes[lane]);
    if (LIKELY((int64_t)signs >= 0)) return op + 1;
    LaneMask outside = 0;
    FOR_EACH_LANE (lane) outside |= (LaneMask)(bytes[lane] >= size) << lane;
    if (UNLIKELY(outside & mask) && !is_flat_walk(test, op)) report_lanes(op, warp, outside & mask, subscript);
    return op + 1;
}

// Without optimisation an atomic is a call, and its address is the first argument.
static bool passes_address_to_atomic(const PtxBody *body, const PtxInstruction *store) {
    enum { MAX_ARGUMENTS = 4 };
    const PtxOperand *parameter = store->operands;
    if (store->operation != PTX_OP_ST || ptx_space(store) != PTX_SPACE_PARAM || ptx_type_bits(store->types[0]) != 64 ||
        parameter->kind != PTX_OPERAND_ADDRESS || parameter->elements->kind != PTX_OPERAND_VARIABLE)
        return false;
    const PtxInstruction *call = store, *end = body->instructions + body->instruction_count;
    while (call < end && call < store + MAX_ARGUMENTS && call->operation == PTX_OP_ST) call++;
    return call < end && call->operation == PTX_OP_CALL && call->operands[1].kind == PTX_OPERAND_FUNCTION &&
           call->operands[2].count && call->operands[2].elements->variable == parameter->elements->variable &&
           quirk_matches(QUIRK_ATOMIC_CALL, call->operands[1].function->name);
}

void lower_subscript_tests(Builder *builder, const PtxInstruction *instruction) {
    PtxFamily family = ptx_operation_family(instruction->operation);
    if (!builder->function->module->has_debug_info || (family != PTX_FAMILY_MEMORY && family != PTX_FAMILY_ATOMIC) ||
        instruction->operand_count < 2)
        return;
    PtxSubscriptFinder finder = {builder->function, builder->body, builder->only_definitions, builder->arena};
    if (!finder.definitions && !ptx_subscripts_begin(&finder, &builder->scratch)) {
        builder->ir.failed = true;
        return;
    }
    builder->only_definitions = finder.definitions;
    bool is_call = passes_address_to_atomic(builder->body, instruction);
    PtxOperand passed = {PTX_OPERAND_ADDRESS, .count = 1, .elements = &instruction->operands[1]};
    const PtxOperand *address = is_call ? &passed : &instruction->operands[ptx_has_result(instruction)];
    PtxSubscript subscripts[PTX_MAX_SUBSCRIPTS];
    size_t count = ptx_find_subscripts(&finder, address, subscripts);
    for (size_t i = 0; i < count; i++) {
        const SubscriptTest *kept = arena_copy(builder->arena, &(SubscriptTest){subscripts[i]}, sizeof *kept);
        builder->ir.failed |= !kept;
        Term terms[] = {lower_input(builder, subscripts[i].bytes, PTX_U64),
                        lower_generic_address(builder, address, is_call ? PTX_SPACE_GENERIC : ptx_space(instruction))};
        lower_op(builder, IR_EFFECT, run_subscript_test, (uintptr_t)kept, terms, 0, COUNT_OF(terms));
    }
}
