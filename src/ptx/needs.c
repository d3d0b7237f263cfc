#include "ptx/needs.h"

#define X(constant, spelling, family, architecture) architecture,
static const uint8_t operation_needs[] = {PTX_OPERATIONS(X)};
#undef X

// Forms that came later than their operation. A zero field matches anything.
static const struct Rule {
    uint8_t architecture;
    const char *feature;
    PtxFamily family;
    PtxOperation operation;
    PtxModifier modifier;
    PtxType type;
    bool is_optional; // a compiler can do without it
} rules[] = {
    {11, "atomics on global memory", PTX_FAMILY_ATOMIC},
    {12, "atomics on shared memory", PTX_FAMILY_ATOMIC, .modifier = PTX_MOD_SHARED},
    {12, "64-bit atomics", PTX_FAMILY_ATOMIC, .type = PTX_U64},
    {12, "64-bit atomics", PTX_FAMILY_ATOMIC, .type = PTX_B64},
    {12, "warp votes", .operation = PTX_OP_VOTE},
    {13, "double precision", .type = PTX_F64},
    {20, "atomics on floats", PTX_FAMILY_ATOMIC, .type = PTX_F32},
    {20, "fused multiply-add of floats", .operation = PTX_OP_FMA, .type = PTX_F32, .is_optional = true},
    {20, "ballots", .modifier = PTX_MOD_BALLOT},
    {20, "barriers that count or only arrive", .operation = PTX_OP_BAR, .modifier = PTX_MOD_RED},
    {20, "barriers that count or only arrive", .operation = PTX_OP_BAR, .modifier = PTX_MOD_ARRIVE},
    {20, "system-wide fences", .modifier = PTX_MOD_SYS},
    {30, "warp shuffles", .operation = PTX_OP_SHFL},
    {30, "warp synchronisation", PTX_FAMILY_COLLECTIVE, .modifier = PTX_MOD_SYNC},
    {30, "warp synchronisation", .modifier = PTX_MOD_WARP},
    {32, "loads through the read-only cache", .modifier = PTX_MOD_NC, .is_optional = true},
    {53, "half-precision arithmetic", PTX_FAMILY_ARITHMETIC, .type = PTX_F16},
    {53, "half-precision arithmetic", PTX_FAMILY_COMPARE, .type = PTX_F16},
    {53, "half-precision arithmetic", .type = PTX_F16X2},
    {60, "atomics on doubles", PTX_FAMILY_ATOMIC, .type = PTX_F64},
    {60, "atomics on pairs of halves", PTX_FAMILY_ATOMIC, .type = PTX_F16X2},
    {60, "scoped atomics", PTX_FAMILY_ATOMIC, .modifier = PTX_MOD_CTA},
    {60, "scoped atomics", PTX_FAMILY_ATOMIC, .modifier = PTX_MOD_SYS},
    {61, "dot products of bytes", .operation = PTX_OP_DP4A},
    {61, "dot products of bytes", .operation = PTX_OP_DP2A},
    {70, "warp matches", .operation = PTX_OP_MATCH},
    {70, "__nanosleep", .operation = PTX_OP_NANOSLEEP},
    {80, "warp reductions", .operation = PTX_OP_REDUX},
    {80, "mbarriers", .operation = PTX_OP_MBARRIER},
    {70, "atomics on halves", PTX_FAMILY_ATOMIC, .type = PTX_F16},
    {70, "memory orders", .modifier = PTX_MOD_RELAXED},
    {70, "memory orders", .modifier = PTX_MOD_ACQUIRE},
    {70, "memory orders", .modifier = PTX_MOD_RELEASE},
    {70, "memory orders", .modifier = PTX_MOD_ACQ_REL},
    {70, "tensor cores", PTX_FAMILY_MATRIX},
    {70, "128-bit values", .type = PTX_B128},
    {80, "asynchronous copies to shared memory", .operation = PTX_OP_CP},
    {80, "bfloat16", .type = PTX_BF16},
    {80, "bfloat16", .type = PTX_BF16X2},
    {80, "TensorFloat-32", .type = PTX_TF32},
    {80, "cache policies", .modifier = PTX_MOD_CACHE_HINT},
    {80, "tensor cores for doubles", PTX_FAMILY_MATRIX, .type = PTX_F64},
    {89, "8-bit floating point", .type = PTX_E4M3},
    {89, "8-bit floating point", .type = PTX_E5M2},
    {89, "8-bit floating point", .type = PTX_E4M3X2},
    {89, "8-bit floating point", .type = PTX_E5M2X2},
    {90, "thread block clusters", .modifier = PTX_MOD_CLUSTER},
    {90, "thread block clusters", .modifier = PTX_MOD_SHARED_CLUSTER},
    {90, "bulk copies", .modifier = PTX_MOD_BULK},
    {90, "barriers that count bytes", .modifier = PTX_MOD_EXPECT_TX},
    {90, "barriers that suspend", .modifier = PTX_MOD_TRY_WAIT},
    {90, "arithmetic on pairs of 16-bit integers", .type = PTX_U16X2},
    {90, "arithmetic on pairs of 16-bit integers", .type = PTX_S16X2},
    {100, "arithmetic on pairs of floats", .type = PTX_F32X2},
};

static bool has_type(const PtxInstruction *instruction, PtxType type) {
    for (unsigned i = 0; i < instruction->type_count; i++)
        if (instruction->types[i] == type) return true;
    return false;
}

static bool applies(const struct Rule *rule, const PtxInstruction *instruction) {
    return (!rule->family || rule->family == ptx_operation_family(instruction->operation)) &&
           (!rule->operation || rule->operation == instruction->operation) &&
           (!rule->modifier || ptx_has(instruction, rule->modifier)) &&
           (!rule->type || has_type(instruction, rule->type));
}

bool ptx_next_feature(const PtxInstruction *instruction, size_t *cursor, PtxNeed *need) {
    while (*cursor < COUNT_OF(rules)) {
        const struct Rule *rule = &rules[(*cursor)++];
        *need = (PtxNeed){rule->architecture, rule->feature};
        if (!rule->is_optional && applies(rule, instruction)) return true;
    }
    return false;
}

PtxNeed ptx_instruction_need(const PtxFunction *function, const PtxInstruction *instruction) {
    PtxNeed need = {operation_needs[instruction->operation]};
    bool is_demoted = function->module->demotes_doubles && has_type(instruction, PTX_F64);
    if (is_demoted && instruction->operation == PTX_OP_FMA) need.architecture = 10;
    for (const struct Rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (rule->architecture < need.architecture || (is_demoted && rule->type == PTX_F64)) continue;
        if (!applies(rule, instruction)) continue;
        need.architecture = rule->architecture;
        need.feature = rule->feature;
    }
    return need.architecture > 10 ? need : (PtxNeed){10};
}
