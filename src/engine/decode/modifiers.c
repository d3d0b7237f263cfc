// The modifiers that each lowering understands. A newer PTX may give a known word a meaning on another instruction, so
// any other makes the instruction unsupported. Arithmetic and matrices are matched by their whole spelling instead.
#include "engine/decode/modifiers.h"

#include <string.h>

#define SHARED "shared shared::cta shared::cluster "
#define SPACES SHARED "global local const param param::entry param::func "
#define VECTORS "v2 v4 v8 "
#define SCOPES "cta cluster gpu sys "
#define ORDERS "relaxed acquire release acq_rel "
#define UPDATES "and or xor add min max inc dec "
#define ACCESS SPACES VECTORS SCOPES "weak volatile mmio relaxed L2::cache_hint "
#define ATOMIC SHARED VECTORS SCOPES ORDERS UPDATES "global noftz L2::cache_hint "
#define REMOTE "async mbarrier::complete_tx::bytes "
#define BARRIER "cta sync arrive red popc and or aligned "
#define SURFACE "1d 2d 3d a1d a2d v2 v4 b p trap clamp zero "
#define TEXTURE "1d 2d 3d a1d a2d cube acube v2 v4 "
#define SIZES "width height depth "

// Each word ends in a space.
static const char *const understood[PTX_OP_COUNT] = {
    [PTX_OP_LD] = ACCESS "acquire nc ",
    [PTX_OP_LDU] = VECTORS "global ",
    [PTX_OP_ST] = ACCESS REMOTE "release bulk ",
    [PTX_OP_ATOM] = ATOMIC "exch cas ",
    [PTX_OP_RED] = ATOMIC REMOTE "mmio ",
    [PTX_OP_CVTA] = SPACES "to ",
    [PTX_OP_ISSPACEP] = SPACES,
    [PTX_OP_MAPA] = SHARED,
    [PTX_OP_GETCTARANK] = SHARED,
    [PTX_OP_ALLOCA] = "local ",
    [PTX_OP_BRA] = "uni ",
    [PTX_OP_BRX] = "uni idx ",
    [PTX_OP_CALL] = "uni ",
    [PTX_OP_RET] = "uni ",
    [PTX_OP_BAR] = BARRIER "warp ",
    [PTX_OP_BARRIER] = BARRIER ORDERS "cluster wait ",
    [PTX_OP_MEMBAR] = "cta gl sys proxy alias async global " SHARED,
    [PTX_OP_FENCE] = SCOPES ORDERS SHARED "sc proxy alias async global mbarrier_init tensormap::generic async::generic "
                                          "sync_restrict::shared::cta sync_restrict::shared::cluster ",
    [PTX_OP_MBARRIER] = SHARED SCOPES ORDERS "init inval arrive arrive_drop expect_tx complete_tx noComplete test_wait "
                                             "try_wait parity pending_count ",
    [PTX_OP_CP] = SHARED REMOTE UPDATES "global bulk reduce prefetch commit_group wait_group wait_all read bulk_group "
                                        "mbarrier arrive noinc multicast::cluster noftz L2::cache_hint cp_mask "
                                        "tensor 1d 2d 3d 4d 5d tile tile::gather4 tile::scatter4 im2col im2col_no_offs "
                                        "im2col::w im2col::w::128 cta_group::1 cta_group::2 ",
    [PTX_OP_TENSORMAP] = SHARED SCOPES
    "global replace tile b1024 global_address rank box_dim global_dim global_stride element_stride elemtype "
    "interleave_layout swizzle_mode swizzle_atomicity fill_mode cp_fenceproxy tensormap::generic release sync aligned ",
    [PTX_OP_CLUSTERLAUNCHCONTROL] = REMOTE "shared::cta try_cancel multicast::cluster::all query_cancel is_canceled v4 "
                                           "get_first_ctaid get_first_ctaid::x get_first_ctaid::y get_first_ctaid::z ",
    [PTX_OP_SHFL] = "sync up down bfly idx ",
    [PTX_OP_VOTE] = "sync all any uni ballot ",
    [PTX_OP_MATCH] = "sync all any ",
    [PTX_OP_REDUX] = "sync add min max and or xor abs NaN ",
    [PTX_OP_ELECT] = "sync ",
    [PTX_OP_TEX] = TEXTURE "base level grad ",
    [PTX_OP_TLD4] = TEXTURE "r g b a ",
    [PTX_OP_TXQ] = SIZES "level array_size num_mipmap_levels ",
    [PTX_OP_SULD] = SURFACE,
    [PTX_OP_SUST] = SURFACE,
    [PTX_OP_SURED] = SURFACE "add min max and or ",
    [PTX_OP_SUQ] = SIZES "array_size ",
};

static bool is_listed(const char *list, const char *word) {
    size_t length = strlen(word);
    for (; *list; list = strchr(list, ' ') + 1)
        if (!strncmp(list, word, length) && list[length] == ' ') return true;
    return false;
}

bool modifiers_are_understood(const PtxInstruction *instruction) {
    if (ptx_has(instruction, PTX_MOD_UNKNOWN)) return false;
    switch (ptx_operation_family(instruction->operation)) {
    case PTX_FAMILY_ARITHMETIC:
    case PTX_FAMILY_BITS:
    case PTX_FAMILY_COMPARE:
    case PTX_FAMILY_CONVERT:
    case PTX_FAMILY_VIDEO:
    case PTX_FAMILY_MATRIX:
    case PTX_FAMILY_ASYNC_MATRIX:
    case PTX_FAMILY_HINT: return true; // a hint changes no result
    default: break;
    }
    for (unsigned i = 0; i < instruction->modifier_count; i++)
        if (instruction->modifiers[i] != PTX_MOD_HINT &&
            !is_listed(understood[instruction->operation] ?: "", ptx_modifier_name(instruction->modifiers[i])))
            return false;
    return true;
}
