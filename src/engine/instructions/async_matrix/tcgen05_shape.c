#include "engine/instructions/async_matrix/tcgen05_shape.h"

#include "engine/checks/faults.h"
#include "engine/instructions/async_matrix/factors.h"
#include "engine/instructions/async_matrix/tensor_memory.h"

// The types of A and B, and of D, by the numbers that a descriptor has for them.
typedef struct ProductKind {
    PtxModifier word;
    uint8_t bits;
    PtxType factors[8], sums[4];
} ProductKind;

#define SMALL_FLOATS \
    { PTX_E4M3, PTX_E5M2, PTX_NONE, PTX_E2M3, PTX_E3M2, PTX_E2M1 }
static const ProductKind kinds[] = {
    {PTX_MOD_KIND_F16, 16, {PTX_F16, PTX_BF16}, {PTX_F16, PTX_F32}},
    {PTX_MOD_KIND_TF32, 32, {[2] = PTX_TF32}, {[1] = PTX_F32}},
    {PTX_MOD_KIND_F8F6F4, 8, SMALL_FLOATS, {PTX_F16, PTX_F32}},
    {PTX_MOD_KIND_I8, 8, {PTX_U8, PTX_S8}, {[2] = PTX_S32}},
    {PTX_MOD_KIND_MXF8F6F4, 8, SMALL_FLOATS},
    {PTX_MOD_KIND_MXF4, 4, {[1] = PTX_E2M1}},
    {PTX_MOD_KIND_MXF4NVF4, 4, {[1] = PTX_E2M1}},
};

static unsigned field(uint32_t descriptor, unsigned first, unsigned bits) {
    return descriptor >> first & low_bits(bits);
}

// NULL if nothing is wrong.
static const char *fault_in(const ProductShape *shape, const PtxInstruction *written, unsigned m) {
    bool is_stationary = ptx_has(written, PTX_MOD_WS);
    if (!shape->a.type || !shape->b.type || !shape->d) return "a type that its kind does not have";
    if (shape->is_sparse != ptx_has(written, PTX_MOD_SP)) return "a sparsity other than the instruction's";
    if (m != shape->rows * shape->blocks ||
        (shape->rows != 128 && shape->rows != 64 && (shape->rows != 32 || !is_stationary)))
        return "an M that it cannot take";
    if (!shape->n || shape->n > MAX_COLUMNS || shape->n % (is_stationary ? 64 : 8 * shape->blocks))
        return "an N that it cannot take";
    if (shape->a.bits < 8 && (shape->transposes_a || shape->transposes_b))
        return "a transpose of packed 4-bit elements";
    if (shape->scales && (shape->a_scale_byte % shape->scales || shape->b_scale_byte % shape->scales))
        return "scales that are not aligned in their words";
    return NULL;
}

bool product_shape_of(Warp *warp, const Op *op, LaneMask lanes, uint32_t descriptor, ProductShape *shape) {
    const PtxInstruction *written = op->info->written;
    const ProductKind *kind = kinds;
    while (kind + 1 < kinds + COUNT_OF(kinds) && !ptx_has(written, kind->word)) kind++;
    unsigned scales = scales_in_line(written), blocks = 1 + ptx_has(written, PTX_MOD_CTA_GROUP_2);
    unsigned m = scales ? field(descriptor, 27, 2) << 7 : field(descriptor, 24, 5) << 4;
    *shape = (ProductShape){{kind->factors[field(descriptor, 7, 3)], kind->bits},
                            {kind->factors[field(descriptor, 10, 3)], kind->bits},
                            scales ? PTX_F32 : kind->sums[field(descriptor, 4, 2)],
                            field(descriptor, 23, 1) ? PTX_UE8M0 : PTX_UE4M3,
                            blocks,
                            m / blocks,
                            field(descriptor, 17, 6) << 3,
                            .scales = scales,
                            .a_scale_byte = field(descriptor, 29, 2),
                            .b_scale_byte = field(descriptor, 4, 2),
                            .selector = field(descriptor, 0, 2),
                            .is_sparse = field(descriptor, 2, 1),
                            .saturates = field(descriptor, 3, 1),
                            .negates = field(descriptor, 13, 1) != field(descriptor, 14, 1),
                            .transposes_a = field(descriptor, 15, 1),
                            .transposes_b = field(descriptor, 16, 1)};
    if (scales && field(descriptor, 31, 1)) {
        warp_report(warp, op, lanes, KIND_UNSUPPORTED, NULL, "a tcgen05.mma whose K is 96");
        launch_fail(warp_launch(warp), CUDA_ERROR_NOT_SUPPORTED);
        return false;
    }
    const char *fault = fault_in(shape, written, m);
    if (fault) {
        warp_report(warp, op, lanes, KIND_INVALID_ARGUMENT,
                    "the descriptor holds N / 8 from bit 17 and M / 16 from bit 24, and M counts both blocks of a pair",
                    "the instruction descriptor 0x%08x of a tcgen05.mma, for M = %u and N = %u, has %s", descriptor, m,
                    shape->n, fault);
        launch_fail(warp_launch(warp), CUDA_ERROR_ILLEGAL_INSTRUCTION);
        return false;
    }
    shape->uses_half = shape->rows == 64 && !ptx_has(written, PTX_MOD_WS) && (blocks == 1 || shape->is_sparse);
    shape->parts = shape->uses_half ? 1 : TENSOR_LANES / shape->rows;
    return true;
}
