// Matches the IR's conditional instructions with the ways of the branches in the PTX.
#include "engine/decode/measures.h"
#include "engine/measure/measures.h"
#include "finding/settings.h"

static uint32_t place_of(uint32_t way) { return offsetof(FrameMeasures, ways) + way * sizeof(LaneMask); }

static void set_ways(IrInstruction *branch, uint32_t taken, uint32_t not_taken) {
    branch->immediate = (WayPlaces){.if_true = place_of(branch->negated ? not_taken : taken),
                                    .if_false = place_of(branch->negated ? taken : not_taken)}
                            .bits;
}

// A table is a tree of branches, whose leaves are a jump for each of its ways, in order.
static uint32_t way_into_table(const IrInstruction *start, const IrInstruction *node, const FlowBlock *block) {
    if (node->opcode != IR_JUMP) return WAY_UNUSED;
    uint32_t way = block->first_way + FIRST_TABLE_WAY;
    for (; start < node; start++) way += start->opcode == IR_JUMP;
    return way <= block->last_way ? way : WAY_UNUSED;
}

// Any guarded instruction but a bra starts with a branch around it.
static void number_ways(const IrFunction *function, const FlowGraph *flow) {
    const IrInstruction *start = NULL; // of the instructions that stem from one in the PTX
    ARRAY_EACH (branch, &function->instructions) {
        const PtxInstruction *written = branch->written;
        if (!start || start->written != written) start = branch;
        if (!ir_has(branch, IR_IS_CONDITIONAL)) continue;
        const FlowBlock *block = &flow->blocks[flow_block_of(flow, written)];
        if (!block->first_way || flow_block_of(flow, written + 1) == flow_block_of(flow, written)) continue;
        uint32_t holds = block->first_way + WAY_IF_GUARD_HOLDS, fails = block->first_way + WAY_IF_GUARD_FAILS;
        if (written->operation == PTX_OP_BRA)
            set_ways(branch, holds, fails);
        else if (branch == start && written->guard)
            set_ways(branch, fails, holds);
        else
            set_ways(branch, way_into_table(start, &function->instructions.items[branch->target], block),
                     way_into_table(start, branch + 1, block));
    }
}

bool plan_measures(Builder *builder) {
    if (!settings()->coverage && !settings()->efficiency) return true;
    CodeMeasures *measures = ARENA_NEW(builder->arena, CodeMeasures, 1);
    if (!measures) return false;
    measures->counts_bytes = sizeof(CodeCounts);
    if (settings()->coverage) {
        if (!(measures->flow = flow_graph_make(builder->arena, builder->function, builder->body))) return false;
        number_ways(&builder->code->ir, measures->flow);
    }
    builder->code->measures = measures;
    builder->code->register_bytes = round_up(place_of(measures->flow ? measures->flow->way_count : 0), ROW_BYTES);
    return true;
}
