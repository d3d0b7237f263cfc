// The verdict is the first row on the stack: a lane of it is zero if all its values were finite. The spills follow it,
// and then the inputs.
#include "engine/jit/watch.h"

#include "engine/checks/taint.h"
#include "engine/jit/emit.h"

enum { PIECE_BYTES = 32 }; // the code around a body is the same for AVX2 and AVX-512

bool watch_can_translate(const OpInfo *info) {
    return info->watch == WATCH_FLOAT ? info->types[0] == PTX_F32 || info->types[0] == PTX_F64
                                      : !info->watch || info->watch == WATCH_INDEX;
}

static void accumulate(JitGraph *graph, JitNode *sum, JitNode node) { *sum = *sum ? DO(VORPS, *sum, node) : node; }

// x - x is zero if x is finite, and else a NaN.
void watch_test_value(JitGraph *graph, RowClass class, const JitNode halves[2]) {
    if (class == ROW_32) accumulate(graph, &graph->verdict, DO(VSUBPS, halves[0], halves[0]));
    for (unsigned half = 0; class == ROW_64 && half < 2; half++)
        accumulate(graph, &graph->wide_verdicts[half], DO(VSUBPD, halves[half], halves[half]));
}

void watch_end_graph(JitGraph *graph) {
    const JitNode *wide = graph->wide_verdicts;
    if (wide[0]) {
        JitNode low = NODE(PLAIN, VPSRLQ, 32, wide[0]), high = NODE(PLAIN, VPSRLQ, 32, wide[1]);
        accumulate(graph, &graph->verdict, graph_narrow(graph, low, high));
    }
    if (graph->verdict)
        graph_add(graph, (NodeInfo){NODE_STORE, .inputs = {graph->verdict}, .memory = {BASE_SPILLS, 1}});
}

// The size of the row that a node overwrites, if the sequence has that row as an input; else 0. Each row counts once.
static unsigned overwritten_bytes(const JitGraph *graph, const NodeInfo *store) {
    if (store->kind < NODE_STORE || store->memory.base != BASE_ROWS || store->memory.half) return 0;
    bool is_read = false;
    for (const NodeInfo *node = graph->nodes.items + 1; node < store; node++) {
        bool reads = node->kind == NODE_MEMORY || node->kind == NODE_PREDICATE;
        if ((!reads && node->kind < NODE_STORE) || node->memory.base != BASE_ROWS ||
            node->memory.offset != store->memory.offset)
            continue;
        if (!reads) return 0;
        is_read = true;
    }
    return !is_read ? 0 : store->kind == NODE_STORE_PREDICATE ? PIECE_BYTES : store->memory.stride * ROW_BYTES;
}

void watch_reserve(JitGraph *graph) {
    if (!graph->verdict) return;
    graph->inputs_at = graph->spill_bytes = max_u64(graph->spill_bytes, ROW_BYTES);
    ARRAY_EACH (node, &graph->nodes) graph->spill_bytes += node->overwritten = overwritten_bytes(graph, node);
}

static AsmOperand piece(void) { return in_register(ZYDIS_REGISTER_YMM0); }
static AsmOperand on_stack(uint32_t offset) { return in_memory(SPILLS_POINTER, offset, PIECE_BYTES); }

static void copy_inputs(Text *code, const JitGraph *graph, bool puts_back) {
    uint32_t kept = graph->inputs_at;
    ARRAY_EACH (node, &graph->nodes) {
        // A wider load of a predicate would have to wait for the store before it.
        bool is_word = node->kind == NODE_STORE_PREDICATE;
        unsigned size = is_word ? sizeof(LaneMask) : PIECE_BYTES;
        for (unsigned at = 0; at < node->overwritten; at += PIECE_BYTES, kept += PIECE_BYTES) {
            AsmOperand ends[] = {in_memory(ROWS_POINTER, (int64_t)node->memory.offset + at, size),
                                 in_memory(SPILLS_POINTER, kept, size)};
            ZydisMnemonic move = is_word ? ZYDIS_MNEMONIC_MOV : ZYDIS_MNEMONIC_VMOVAPS;
            AsmOperand holder = is_word ? SPARE_WORD : piece();
            assemble(code, move, (AsmOperand[ZYDIS_ENCODER_MAX_OPERANDS]){holder, ends[puts_back]});
            assemble(code, move, (AsmOperand[ZYDIS_ENCODER_MAX_OPERANDS]){ends[!puts_back], holder});
        }
    }
}

// The body leaves absent lanes of the verdict as they were.
void watch_emit_start(Text *code, const JitGraph *graph, bool is_whole) {
    copy_inputs(code, graph, false);
    if (is_whole) return;
    PUT(code, VXORPS, piece(), piece(), piece());
    for (unsigned at = 0; at < ROW_BYTES; at += PIECE_BYTES) PUT(code, VMOVAPS, on_stack(at), piece());
}

size_t watch_emit_test(Text *code) {
    PUT(code, VMOVAPS, piece(), on_stack(0));
    for (unsigned at = PIECE_BYTES; at < ROW_BYTES; at += PIECE_BYTES) PUT(code, VORPS, piece(), piece(), on_stack(at));
    PUT(code, VPTEST, piece(), piece());
    return assemble_jump(code, ZYDIS_MNEMONIC_JNZ);
}

void watch_emit_undo(Text *code, const JitGraph *graph) { copy_inputs(code, graph, true); }

// The mask lacks the lanes that have left a loop.
const Op *watch_run_again(const Op *first, Warp *warp, UNUSED uint8_t *registers, LaneMask mask, uint32_t count) {
    LaneMask entering = warp->mask;
    warp->mask = mask;
    for (const Op *op = first; op < first + count; op++) taint_run(op, warp);
    warp->mask = entering;
    warp->fused_ops += count - 1;
    return first + count;
}
