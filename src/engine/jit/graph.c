#include "engine/jit/graph.h"

#include <immintrin.h>

void graph_reset(JitGraph *graph) {
    graph->nodes.count = graph->spill_bytes = 0;
    graph->verdict = graph->wide_verdicts[0] = graph->wide_verdicts[1] = 0;
    graph->failed = !ARRAY_PUSH(&graph->nodes, (NodeInfo){0});
}

JitNode graph_add(JitGraph *graph, NodeInfo info) {
    graph->failed = graph->failed || !ARRAY_PUSH(&graph->nodes, info);
    return graph->failed ? 0 : graph->nodes.count - 1;
}

JitNode graph_literal(JitGraph *graph, Literal literal) {
    return graph_add(graph, (NodeInfo){NODE_MEMORY, .memory = {BASE_LITERALS, .offset = literal * ROW_BYTES}});
}

JitNode graph_select(JitGraph *graph, JitNode predicate, JitNode set, JitNode clear) {
    enum { FIRST_CHOOSES = 0xca }; // as a truth table
    return graph_has_avx512(graph) ? NODE(ONTO, VPTERNLOGD, FIRST_CHOOSES, predicate, set, clear)
                                   : NODE(BLEND, VBLENDVPS, NO_IMMEDIATE, clear, set, predicate);
}

// AVX2 compares integers only as signed, and only for "equal" and "greater".
static JitNode compare_with_avx2(JitGraph *graph, bool is_wide, bool is_signed, unsigned outcomes, JitNode a,
                                 JitNode b) {
    bool is_negated = outcomes & (outcomes - 1);
    if (is_negated) outcomes ^= OUTCOME_LESS | OUTCOME_EQUAL | OUTCOME_GREATER;
    if (!is_signed && outcomes != OUTCOME_EQUAL) {
        JitNode sign = is_wide ? LITERAL(WIDE_SIGN) : LITERAL(SIGN);
        a = DO(VXORPS, a, sign);
        b = DO(VXORPS, b, sign);
    }
    JitNode more = outcomes == OUTCOME_LESS ? b : a, less = outcomes == OUTCOME_LESS ? a : b;
    JitNode holds = outcomes == OUTCOME_EQUAL ? (is_wide ? DO(VPCMPEQQ, a, b) : DO(VPCMPEQD, a, b))
                    : is_wide                 ? DO(VPCMPGTQ, more, less)
                                              : DO(VPCMPGTD, more, less);
    return is_negated ? DO(VXORPS, holds, LITERAL(ONES)) : holds;
}

JitNode graph_compare(JitGraph *graph, PtxType type, unsigned outcomes, JitNode a, JitNode b) {
    // By outcomes. For integers, the low three bits are the code.
    static const uint8_t codes[] = {_CMP_FALSE_OQ, _CMP_LT_OQ,  _CMP_EQ_OQ,   _CMP_LE_OQ,  _CMP_GT_OQ, _CMP_NEQ_OQ,
                                    _CMP_GE_OQ,    _CMP_ORD_Q,  _CMP_UNORD_Q, _CMP_NGE_UQ, _CMP_EQ_UQ, _CMP_NGT_UQ,
                                    _CMP_NLE_UQ,   _CMP_NEQ_UQ, _CMP_NLT_UQ,  _CMP_TRUE_UQ};
    static const ZydisMnemonic integers[2][2] = {{ZYDIS_MNEMONIC_VPCMPUD, ZYDIS_MNEMONIC_VPCMPD},
                                                 {ZYDIS_MNEMONIC_VPCMPUQ, ZYDIS_MNEMONIC_VPCMPQ}};
    bool is_wide = row_class_of(type) == ROW_64, is_signed = type_is_signed(type);
    NodeInfo info = {!graph_has_avx512(graph) ? NODE_PLAIN
                     : is_wide                ? NODE_COMPARE_WIDE
                                              : NODE_COMPARE,
                     is_wide ? ZYDIS_MNEMONIC_VCMPPD : ZYDIS_MNEMONIC_VCMPPS,
                     {a, b},
                     codes[outcomes]};
    if (type == PTX_F32 || type == PTX_F64) return graph_add(graph, info);
    if (!graph_has_avx512(graph)) return compare_with_avx2(graph, is_wide, is_signed, outcomes, a, b);
    info.mnemonic = integers[is_wide][is_signed];
    info.immediate &= 7;
    return graph_add(graph, info);
}

JitNode graph_narrow(JitGraph *graph, JitNode low, JitNode high) {
    if (graph_has_avx512(graph)) return NODE(ONTO, VPERMI2D, NO_IMMEDIATE, LITERAL(EVEN_NUMBERS), low, high);
    return NODE(PLAIN, VPERMQ, _MM_SHUFFLE(3, 1, 2, 0), NODE(PLAIN, VSHUFPS, _MM_SHUFFLE(2, 0, 2, 0), low, high));
}

JitNode graph_canonical(JitGraph *graph, JitNode floats) {
    if (graph_has_avx512(graph)) return NODE(ONTO, VFIXUPIMMPS, 0, LITERAL(THE_NAN), floats, LITERAL(KEEP_ALL_BUT_NAN));
    return graph_select(graph, graph_compare(graph, PTX_F32, OUTCOME_UNORDERED, floats, floats), LITERAL(THE_NAN),
                        floats);
}

JitNode graph_flush(JitGraph *graph, JitNode floats) {
    if (graph->failed || graph->nodes.items[floats].is_flushed) return floats;
    JitNode is_small =
        graph_compare(graph, PTX_U32, OUTCOME_EQUAL, DO(VANDPS, floats, LITERAL(EXPONENT)), LITERAL(ZERO));
    JitNode flushed = DO(VANDNPS, DO(VANDPS, is_small, LITERAL(MAGNITUDE)), floats);
    graph->nodes.items[flushed].is_flushed = true;
    return flushed;
}
