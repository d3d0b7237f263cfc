// One pass over the nodes. When registers run out, the node that is wanted longest goes to the stack, and stays there.
#include "engine/jit/graph.h"

enum { SPILL_ROWS = 32 };

typedef struct Allocator {
    JitGraph *graph;
    JitNode in_vector[FREE_VECTORS], in_spill[SPILL_ROWS]; // the latest to have each; it may have died since
} Allocator;

static bool is_store(const NodeInfo *info) { return info->kind >= NODE_STORE; }

static void find_last_uses(JitGraph *graph) {
    for (JitNode node = graph->nodes.count; --node;) {
        NodeInfo *info = &graph->nodes.items[node];
        if (is_store(info)) info->last_use = node;
        for (size_t i = 0; i < NODE_INPUTS && info->last_use && info->inputs[i]; i++)
            if (!graph->nodes.items[info->inputs[i]].last_use) graph->nodes.items[info->inputs[i]].last_use = node;
    }
}

// The first of some places that `node` does not need to be left alone, or `count`.
static unsigned find_free(const JitGraph *graph, const JitNode *holders, unsigned count, JitNode node) {
    unsigned place = 0;
    while (place < count && graph->nodes.items[holders[place]].last_use >= node) place++;
    return place;
}

// Gives the register that it frees, or FREE_VECTORS.
static unsigned evict(Allocator *self, JitNode node) {
    NodeInfo *nodes = self->graph->nodes.items;
    unsigned vector = 0, row = find_free(self->graph, self->in_spill, SPILL_ROWS, node);
    if (row == SPILL_ROWS) return FREE_VECTORS;
    for (unsigned other = 1; other < FREE_VECTORS; other++)
        if (nodes[self->in_vector[other]].last_use > nodes[self->in_vector[vector]].last_use) vector = other;
    JitNode victim = self->in_spill[row] = nodes[node].evicts = self->in_vector[vector];
    nodes[victim].evicted_at = node;
    row += self->graph->verdict != 0;
    nodes[victim].spill = (MemoryOperand){BASE_SPILLS, 1, .offset = row * ROW_BYTES};
    self->graph->spill_bytes = max_u64(self->graph->spill_bytes, (row + 1) * ROW_BYTES);
    return vector;
}

// A result never shares a register with an input, except with one that it is computed onto.
static unsigned choose_vector(Allocator *self, JitNode node) {
    const NodeInfo *info = &self->graph->nodes.items[node], *first = &self->graph->nodes.items[info->inputs[0]];
    if (info->kind == NODE_ONTO && first->last_use == node && self->in_vector[first->vector] == info->inputs[0])
        return first->vector;
    unsigned vector = find_free(self->graph, self->in_vector, FREE_VECTORS, node);
    return vector < FREE_VECTORS ? vector : evict(self, node);
}

bool graph_allocate(JitGraph *graph) {
    Allocator self = {graph};
    find_last_uses(graph);
    for (JitNode node = 1; node < graph->nodes.count; node++) {
        NodeInfo *info = &graph->nodes.items[node];
        if (!info->last_use || info->kind == NODE_MEMORY || is_store(info)) continue;
        info->vector = choose_vector(&self, node);
        if (info->vector == FREE_VECTORS) return false;
        self.in_vector[info->vector] = node;
    }
    return true;
}
