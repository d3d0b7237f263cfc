#include "engine/instructions/async_matrix/forms.h"

#include "engine/instructions/alu/form.h"
#include "engine/instructions/async_matrix/narrow_mma.h"
#include "engine/instructions/async_matrix/tcgen05.h"
#include "engine/instructions/async_matrix/wgmma.h"

// clang-format off
#define WGMMA(words) {"wgmma.mma_async.sp?.sync.aligned" words, lower_wgmma_product}
#define FP8 ".e4m3|e5m2"
#define NARROW ".e4m3|e5m2|e3m2|e2m3|e2m1"
#define MMA(words) {"mma.sp::ordered_metadata?.sync.aligned.row.col" words, lower_narrow_mma}
#define GROUP ".cta_group::1|cta_group::2"
#define MOVE ".sync.aligned.16x64b|16x128b|16x256b|32x32b|16x32bx2.x1|x2|x4|x8|x16|x32|x64|x128"
#define REDUCE(words) {"tcgen05.ld.red.sync.aligned.32x32b|16x32bx2.x2|x4|x8|x16|x32|x64|x128.min|max" words, lower_tcgen05_move}
#define COPY(words) {"tcgen05.cp" GROUP words ".b8x16?.b6x16_p32|b4x16_p64?", lower_tcgen05_copy}
#define PRODUCT(words) {"tcgen05.mma.sp?" GROUP words, lower_tcgen05_product}

const AsyncMatrixForm async_matrix_forms[] = {
    WGMMA(".f16|f32.f16.f16"),
    WGMMA(".f32.bf16.bf16"),
    WGMMA(".f32.tf32.tf32"),
    WGMMA(".f16|f32" FP8 FP8),
    WGMMA(".satfinite?.s32.s8|u8.s8|u8"),
    {"wgmma.mma_async.sync.aligned.s32.b1.b1.and.popc", lower_wgmma_product},
    {"wgmma.fence|commit_group|wait_group.sync.aligned", lower_wgmma_ordering},
    {"tcgen05.alloc" GROUP ".sync.aligned.shared::cta?.b32", lower_tcgen05_allocation},
    {"tcgen05.dealloc" GROUP ".sync.aligned.b32", lower_tcgen05_allocation},
    {"tcgen05.relinquish_alloc_permit" GROUP ".sync.aligned", lower_tcgen05_allocation},
    {"tcgen05.ld" MOVE ".pack::16b?.b32", lower_tcgen05_move},
    {"tcgen05.st" MOVE ".unpack::16b?.b32", lower_tcgen05_move},
    REDUCE(".abs?.NaN?.f32"),
    REDUCE(".u32|s32"),
    COPY(".128x256b|128x128b"),
    COPY(".64x128b.warpx2::02_13|warpx2::01_23"),
    COPY(".32x128b.warpx4"),
    PRODUCT(".ws?.kind::f16|kind::tf32|kind::f8f6f4|kind::i8"),
    PRODUCT(".kind::mxf8f6f4.block_scale.scale_vec::1X|block32?"),
    PRODUCT(".kind::mxf4.block_scale.scale_vec::2X|block32?"),
    PRODUCT(".kind::mxf4nvf4.block_scale.scale_vec::2X|scale_vec::4X|block16|block32"),
    {"tcgen05.commit" GROUP ".mbarrier::arrive::one.shared::cluster?.multicast::cluster?.b64", lower_tcgen05_ordering},
    {"tcgen05.wait::ld|wait::st.sync.aligned", lower_tcgen05_ordering},
    {"tcgen05.fence::before_thread_sync|fence::after_thread_sync", lower_tcgen05_ordering},
    MMA(".kind::f8f6f4.f16" NARROW NARROW ".f16"),
    MMA(".kind::f8f6f4.f32" NARROW NARROW ".f32"),
    MMA(".kind::mxf8f6f4.block_scale.scale_vec::1X?.f32" NARROW NARROW ".f32.ue8m0"),
    MMA(".kind::mxf4.block_scale.scale_vec::2X?.f32.e2m1.e2m1.f32.ue8m0"),
    MMA(".kind::mxf4nvf4.block_scale.scale_vec::2X|scale_vec::4X.f32.e2m1.e2m1.f32.ue8m0|ue4m3"),
    {0},
};
// clang-format on

void lower_async_matrix(Builder *builder, const PtxInstruction *instruction) {
    PtxInstruction plain = *instruction;
    plain.modifier_count = 0;
    for (unsigned i = 0; i < instruction->modifier_count; i++)
        if (instruction->modifiers[i] != PTX_MOD_SHAPE && instruction->modifiers[i] != PTX_MOD_HINT)
            plain.modifiers[plain.modifier_count++] = instruction->modifiers[i];
    const AsyncMatrixForm *row = async_matrix_forms;
    while (row->spelling && !spelling_fits(row->spelling, &plain)) row++;
    if (row->spelling)
        row->lower(builder, instruction);
    else
        ir_refuse(&builder->ir, "");
}
