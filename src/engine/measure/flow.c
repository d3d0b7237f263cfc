#include "engine/measure/flow.h"

#include "base/array.h"
#include "engine/measure/lines.h"

#include <string.h>

static const PtxOperand *labels_of(const PtxInstruction *instruction, uint32_t *count) {
    const PtxOperand *operands = instruction->operands;
    bool is_table =
        instruction->operation == PTX_OP_BRX && instruction->operand_count == 2 && operands[1].kind == PTX_OPERAND_LIST;
    *count = is_table ? operands[1].count : instruction->operation == PTX_OP_BRA && instruction->operand_count;
    return is_table ? operands[1].elements : operands;
}

static bool ends_flow(const PtxInstruction *instruction) {
    if (instruction->operation != PTX_OP_CALL)
        return ptx_operation_family(instruction->operation) == PTX_FAMILY_CONTROL;
    const PtxOperand *callee = &instruction->operands[1];
    return callee->kind == PTX_OPERAND_FUNCTION && !strcmp(callee->function->name, "__assertfail");
}

// Threads may never get past these.
static bool may_wait(const PtxInstruction *instruction) {
    PtxFamily family = ptx_operation_family(instruction->operation);
    return family == PTX_FAMILY_CONTROL || family == PTX_FAMILY_BARRIER || family == PTX_FAMILY_COLLECTIVE;
}

static void find_blocks(FlowGraph *graph) {
    const PtxBody *body = graph->body;
    uint32_t *starts = graph->block_of;
    graph->way_count = FIRST_WAY;
    for (size_t i = 0; i < body->instruction_count; i++) {
        uint32_t count;
        const PtxOperand *labels = labels_of(&body->instructions[i], &count);
        for (uint32_t n = 0; n < count; n++)
            if (labels[n].kind == PTX_OPERAND_LABEL) starts[labels[n].index] = true;
        starts[i + 1] |= may_wait(&body->instructions[i]);
        graph->way_count += ends_flow(&body->instructions[i]) ? FIRST_TABLE_WAY + count : 0;
    }
    starts[0] = starts[body->instruction_count] = true;
    for (size_t i = 0; i <= body->instruction_count; i++) starts[i] = (graph->block_count += starts[i]) - 1;
}

static uint32_t block_at(const FlowGraph *graph, const PtxOperand *label) {
    return label->kind == PTX_OPERAND_LABEL ? graph->block_of[label->index] : NO_BLOCK;
}

static void link_block(FlowGraph *graph, uint32_t index, const PtxInstruction *last) {
    FlowBlock *block = &graph->blocks[index];
    block->next = index + 1;
    if (!ends_flow(last)) return;
    uint32_t count;
    const PtxOperand *labels = labels_of(last, &count);
    uint32_t target = count == 1 ? block_at(graph, labels) : NO_BLOCK;
    bool is_plain = !last->guard && count < 2;
    block->next = is_plain ? target : NO_BLOCK;
    if (is_plain) return;
    block->first_way = graph->way_count;
    graph->targets[graph->way_count++] = target;
    graph->targets[graph->way_count++] = index + 1;
    for (uint32_t n = 0; count > 1 && n < count; n++) graph->targets[graph->way_count++] = block_at(graph, labels + n);
    block->last_way = graph->way_count - 1;
}

// Marks the blocks that lanes reach from a way with no further choice. `stops` may be NULL.
static void follow_way(const FlowGraph *graph, uint32_t way, LaneMask lanes, const LaneMask *stops, LaneMask *reached) {
    for (uint32_t at = graph->targets[way]; at != NO_BLOCK; at = graph->blocks[at].next) {
        lanes &= ~(reached[at] | (stops ? stops[at] : 0));
        if (!lanes) return;
        reached[at] |= lanes;
    }
}

static LaneMask reaching(const BlockSet *set, const LaneMask *reached) {
    LaneMask lanes = 0;
    for (uint32_t i = 0; i < set->count; i++) lanes |= reached[set->blocks[i]];
    return lanes;
}

// It sends one lane down each of 32 ways at a time, and sees where they come.
static bool find_set_ways(Arena *arena, FlowGraph *graph) {
    ARRAY(uint32_t) *lists = calloc(graph->set_count + 1, sizeof *lists), all = {0};
    LaneMask *reached = calloc(graph->block_count, sizeof *reached);
    bool has_room = lists && reached;
    for (uint32_t first = 0; has_room && first < graph->way_count; first += WARP_SIZE) {
        memset(reached, 0, graph->block_count * sizeof *reached);
        for (uint32_t way = first; way < min_u64(first + WARP_SIZE, graph->way_count); way++)
            follow_way(graph, way, 1u << (way - first), NULL, reached);
        for (uint32_t set = 0; set < graph->set_count; set++)
            FOR_EACH_BIT (lane, reaching(&graph->sets[set], reached)) has_room &= ARRAY_PUSH(&lists[set], first + lane);
    }
    for (uint32_t set = 0; lists && set < graph->set_count; set++) {
        ARRAY_EACH (way, &lists[set]) has_room &= ARRAY_PUSH(&all, *way);
        if (!lists[set].count) has_room &= ARRAY_PUSH(&all, WAY_NEVER);
        if (has_room && all.count) all.items[all.count - 1] |= LAST_OF_SET;
        ARRAY_FREE(&lists[set]);
    }
    if (has_room && all.count)
        has_room = (graph->set_ways = arena_copy(arena, all.items, all.count * sizeof *all.items));
    ARRAY_FREE(&all);
    free(reached);
    free(lists);
    return has_room;
}

const FlowGraph *flow_graph_make(Arena *arena, const PtxFunction *function, const PtxBody *body) {
    FlowGraph *graph = ARENA_NEW(arena, FlowGraph, 1);
    if (!graph) return NULL;
    *graph = (FlowGraph){body, .block_of = ARENA_NEW(arena, uint32_t, body->instruction_count + 1)};
    if (!graph->block_of) return NULL;
    find_blocks(graph);
    graph->blocks = ARENA_NEW(arena, FlowBlock, graph->block_count);
    graph->targets = ARENA_NEW(arena, uint32_t, graph->way_count); // which was an upper bound
    if (!graph->blocks || !graph->targets) return NULL;
    graph->targets[WAY_UNUSED] = graph->targets[WAY_NEVER] = graph->blocks[graph->block_count - 1].next = NO_BLOCK;
    graph->way_count = FIRST_WAY;
    for (size_t i = 0; i < body->instruction_count; i++)
        if (graph->block_of[i] != graph->block_of[i + 1]) link_block(graph, graph->block_of[i], &body->instructions[i]);
    return lines_describe(arena, function, graph) && find_set_ways(arena, graph) ? graph : NULL;
}

uint32_t flow_block_of(const FlowGraph *graph, const PtxInstruction *instruction) {
    size_t index = ((uintptr_t)instruction - (uintptr_t)graph->body->instructions) / sizeof *instruction;
    return graph->block_of[min_u64(index, graph->body->instruction_count)];
}

// In a loop they have been there before, if they came to the next branch or there is none.
void flow_stop(const FlowGraph *graph, const LaneMask *ways, uint32_t block, LaneMask lanes, LaneMask *stops) {
    if (block == NO_BLOCK) return;
    const FlowBlock *last = &graph->blocks[block];
    for (uint32_t steps = 0; last->next != NO_BLOCK; last = &graph->blocks[last->next])
        if (++steps > graph->block_count) return;
    for (uint32_t way = last->first_way; way && way <= last->last_way; way++) lanes &= ~ways[way];
    stops[block] |= lanes;
}

void flow_count(const FlowGraph *graph, const LaneMask *ways, uint64_t warps, uint64_t *counts) {
    for (uint32_t way = 0, count = graph->way_count; way < count; way++)
        *counts++ += warps * __builtin_popcount(ways[way]);
    const uint32_t *way = graph->set_ways;
    for (const uint64_t *end = counts + graph->set_count; counts < end; counts++) {
        LaneMask lanes = 0;
        do lanes |= ways[*way & ~LAST_OF_SET];
        while (!(*way++ & LAST_OF_SET));
        *counts += warps * __builtin_popcount(lanes);
    }
}

bool flow_count_stopped(const FlowGraph *graph, const LaneMask *ways, const LaneMask *stops, uint64_t *counts) {
    LaneMask *reached = calloc(graph->block_count, sizeof *reached);
    if (!reached) return false;
    for (uint32_t way = 0; way < graph->way_count; way++) {
        *counts++ += __builtin_popcount(ways[way]);
        follow_way(graph, way, ways[way], stops, reached);
    }
    for (uint32_t set = 0; set < graph->set_count; set++)
        *counts++ += __builtin_popcount(reaching(&graph->sets[set], reached));
    free(reached);
    return true;
}
