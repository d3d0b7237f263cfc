// Dead code elimination for each lane, from the effects backwards. A branch is live where its two ways lead to
// different live blocks, which is how slicers find control dependence without post-dominators.
#include "ir/demand.h"

#include "ir/cfg.h"

#include <string.h>

typedef struct Demand {
    const IrLaneValues *lanes;
    const IrFunction *function;
    LaneMask *of_value, *live_blocks;
    LaneMask of_local;       // local memory counts as one value
    bool is_local_reachable; // by a generic address, so that a store to it is an effect
    uint32_t *next_live;     // for each block, in the lane at hand
    bool changed;
} Demand;

enum { NEXT_UNKNOWN = UINT32_MAX, NEXT_IS_EXIT = UINT32_MAX - 1 };

static void add_lanes(Demand *demand, LaneMask *mask, LaneMask lanes) {
    demand->changed |= (lanes & ~*mask) != 0;
    *mask |= lanes;
}

static bool is_local(const IrInstruction *access) { return ptx_space(access->ptx) == PTX_SPACE_LOCAL; }

// Such a loop may be waiting for another thread's store, and then its end is an effect.
static bool closes_loop_with_load(const IrFunction *function, const IrInstruction *branch) {
    for (const IrInstruction *at = &function->instructions.items[branch->target]; at < branch; at++)
        if (at->opcode == IR_LOAD && !is_local(at) && !ptx_has(at->ptx, PTX_MOD_NC)) return true;
    return false;
}

static bool has_effect(const Demand *demand, const IrInstruction *instruction) {
    if (ir_has(instruction, IR_HAS_TARGET)) return closes_loop_with_load(demand->function, instruction);
    switch (instruction->opcode) {
    case IR_EXIT:
    case IR_EXIT_IF:
    case IR_RETURN:
    case IR_COLLECTIVE: return false;
    case IR_STORE: return demand->is_local_reachable || !is_local(instruction);
    default: return !ir_has(instruction, IR_IS_REMOVABLE) && !ir_is_weak_load(instruction);
    }
}

static void demand_inputs(Demand *demand, const IrInstruction *instruction, LaneMask live) {
    const IrLaneValues *lanes = demand->lanes;
    add_lanes(demand, &demand->live_blocks[instruction->block], live);
    if (instruction->outputs == 1) live &= ~lanes->values[*instruction->operands].known;
    for (size_t i = 0; instruction->outputs + i < instruction->count; i++) {
        bool is_choice = instruction->opcode == IR_SELECT && i < 2;
        LaneMask passed_over = is_choice ? ir_lanes_where(lanes, ir_input(instruction, 2), i) : 0;
        add_lanes(demand, &demand->of_value[ir_input(instruction, i)], live & ~passed_over);
    }
    if (instruction->opcode == IR_LOAD && is_local(instruction)) add_lanes(demand, &demand->of_local, live);
}

// The lanes that may give these their results, with themselves. Only the shuffles of reductions are followed.
static LaneMask shuffle_sources(const IrLaneValues *lanes, const IrInstruction *shuffle, LaneMask takers) {
    const IrLaneValue *distance = &lanes->values[ir_input(shuffle, 1)];
    if (!ptx_has(shuffle->ptx, PTX_MOD_BFLY) || takers & ~distance->known) return ALL_LANES;
    LaneMask sources = takers;
    FOR_EACH_BIT (lane, takers) sources |= 1u << (lane ^ distance->bits[lane]) % WARP_SIZE;
    return sources;
}

// Every lane must come, whichever of them have a value to give.
static void demand_collective(Demand *demand, const IrInstruction *collective, LaneMask takers) {
    LaneMask coming = demand->lanes->reaching[collective->block];
    if (!takers) return;
    takers &= coming;
    add_lanes(demand, &demand->live_blocks[collective->block], coming);
    for (size_t i = 0; collective->outputs + i < collective->count; i++) {
        bool is_shuffled =
            !i && collective->ptx->operation == PTX_OP_SHFL && collective->count > collective->outputs + 1;
        add_lanes(demand, &demand->of_value[ir_input(collective, i)],
                  coming & (is_shuffled ? shuffle_sources(demand->lanes, collective, takers) : ALL_LANES));
    }
}

static void follow_values(Demand *demand) {
    for (size_t i = demand->function->instructions.count; i--;) {
        const IrInstruction *instruction = &demand->function->instructions.items[i];
        LaneMask live = has_effect(demand, instruction)   ? ALL_LANES
                        : instruction->opcode == IR_STORE ? demand->of_local
                                                          : 0;
        IR_EACH_OUTPUT (output, instruction) live |= demand->of_value[*output];
        if (instruction->opcode == IR_COLLECTIVE)
            demand_collective(demand, instruction, live);
        else if ((live &= demand->lanes->reaching[instruction->block]))
            demand_inputs(demand, instruction, live);
    }
}

// Gives the first live block from this one on, and makes this one live if that depends on its branch.
static uint32_t find_next_live(Demand *demand, uint32_t block, LaneMask lane) {
    const IrInstruction *last = ir_last(demand->function, block);
    bool is_open = ir_has(last, IR_IS_CONDITIONAL) && !(demand->lanes->values[ir_input(last, 0)].known & lane);
    uint32_t successors[2], count = ir_successors(demand->function, block, successors);
    uint32_t found = !count || (last->opcode == IR_EXIT_IF && is_open) ? NEXT_IS_EXIT : NEXT_UNKNOWN;
    bool goes_on = false;
    for (unsigned n = 0; n < count; n++) {
        if (!(ir_lanes_leaving(demand->lanes, block, n) & lane)) continue;
        goes_on = true;
        uint32_t next = demand->next_live[successors[n]];
        if (next == NEXT_UNKNOWN) continue;
        if (found != NEXT_UNKNOWN && found != next) demand_inputs(demand, last, lane);
        found = next;
    }
    return demand->live_blocks[block] & lane ? block : goes_on ? found : NEXT_IS_EXIT;
}

static void follow_branches(Demand *demand, LaneMask lane) {
    size_t count = demand->function->blocks.count;
    memset(demand->next_live, UINT8_MAX, count * sizeof *demand->next_live);
    // An answer is set only once, so this ends. One that a later pass outdates has marked a change, and all is redone.
    for (bool is_new = true; is_new;) {
        is_new = false;
        for (uint32_t block = count; block--;) {
            if (!(demand->lanes->reaching[block] & lane)) continue;
            uint32_t next = find_next_live(demand, block, lane);
            if (next == NEXT_UNKNOWN || demand->next_live[block] != NEXT_UNKNOWN) continue;
            demand->next_live[block] = next;
            is_new = true;
        }
    }
}

static bool may_reach_local(const IrInstruction *instruction) {
    return instruction->opcode == IR_CALL ||
           (ir_has(instruction, IR_ACCESSES) && ptx_space(instruction->ptx) == PTX_SPACE_GENERIC);
}

LaneMask *ir_find_demand(const IrLaneValues *lanes) {
    const IrFunction *function = lanes->function;
    Demand demand = {lanes,
                     function,
                     calloc(function->values.count + 1, sizeof(LaneMask)),
                     calloc(function->blocks.count, sizeof(LaneMask)),
                     .next_live = calloc(function->blocks.count, sizeof(uint32_t)),
                     .changed = true};
    bool has_room = demand.of_value && demand.live_blocks && demand.next_live;
    ARRAY_EACH (instruction, &function->instructions) demand.is_local_reachable |= may_reach_local(instruction);
    while (has_room && demand.changed) {
        demand.changed = false;
        follow_values(&demand);
        if (demand.changed) continue;
        FOR_EACH_BIT (lane, lanes->reaching[0]) follow_branches(&demand, 1u << lane);
    }
    free(demand.live_blocks);
    free(demand.next_live);
    if (has_room) return demand.of_value;
    free(demand.of_value);
    return NULL;
}
