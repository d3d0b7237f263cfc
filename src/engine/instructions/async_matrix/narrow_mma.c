// The forms of mma that have a .kind: elements of 4, 6 and 8 bits, perhaps with a scale for each block of them.
#include "engine/instructions/async_matrix/narrow_mma.h"

#include "engine/checks/taint.h"
#include "engine/instructions/async_matrix/fragments.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/instructions/collective.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

enum { COLUMNS = 8, A_LINE_BYTES = 32, A_REGISTERS = 4, MAX_B_REGISTERS = 4, MAX_D_REGISTERS = 4 };
enum { SCALE_WORD, SCALE_BYTE, SCALE_LANE, SCALE_OPERANDS };

bool is_narrow_mma(const PtxInstruction *instruction) {
    return instruction->operation == PTX_OP_MMA &&
           (ptx_has(instruction, PTX_MOD_KIND_F8F6F4) || ptx_has(instruction, PTX_MOD_BLOCK_SCALE));
}

static bool is_sparse(const PtxInstruction *written) { return ptx_has(written, PTX_MOD_SP_ORDERED); }

static ElementFormat format_of(const PtxInstruction *written, PtxType type) {
    return (ElementFormat){type,
                           ptx_has(written, PTX_MOD_KIND_MXF4) || ptx_has(written, PTX_MOD_KIND_MXF4NVF4) ? 4 : 8};
}

// Of the four lanes that hold a line, the operands from `first` on say which has its scales.
static void scale_lines(Warp *warp, const Op *op, unsigned first, Factors *factors) {
    const PtxInstruction *written = op->info->written;
    unsigned byte = lane32(op, warp->registers, first + SCALE_BYTE, 0) % 4;
    unsigned chosen = lane32(op, warp->registers, first + SCALE_LANE, 0) * (factors->lines / 8);
    for (unsigned line = 0; line < factors->lines; line++) {
        unsigned lane = line % 8 * 4 + (chosen + line / 8) % 4;
        factors_scale(factors, line,
                      &(LineScales){written->types[4], scales_in_line(written), byte,
                                    lane32(op, warp->registers, first + SCALE_WORD, lane),
                                    taint_get(warp, op, first + SCALE_WORD, lane)});
    }
}

// The operands are as written: D, A, B, C, then any metadata and selector, then any scales of A and of B.
static const Op *run_product(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    const PtxInstruction *written = op->info->written;
    const SlabKernel *kernel = warp_launch(warp)->handlers->slab_kernel;
    TensorCores *cores = tensor_cores_of(warp->block);
    if (!cores) return OP_LEAVE;
    ProductScratch *scratch = &cores->scratch;
    ElementFormat a = format_of(written, written->types[1]);
    unsigned sparse = is_sparse(written), first_of_a = op->info->outputs, first_of_b = first_of_a + A_REGISTERS;
    unsigned first_of_c = first_of_b + (2 << sparse), metadata = first_of_c + op->info->outputs;
    packed_begin(&scratch->packed, SLAB_ROWS, A_LINE_BYTES);
    fragment_read_lines(warp, op, first_of_a, &scratch->packed);
    factors_decode(&scratch->a, kernel, &scratch->packed, a);
    packed_begin(&scratch->packed, COLUMNS, A_LINE_BYTES << sparse);
    fragment_read_lines(warp, op, first_of_b, &scratch->packed);
    factors_decode(&scratch->b, kernel, &scratch->packed, format_of(written, written->types[2]));
    if (sparse) fragment_spread(warp, op, metadata, 0, a, &scratch->a);
    if (scales_in_line(written)) {
        scale_lines(warp, op, metadata + 2 * sparse, &scratch->a);
        scale_lines(warp, op, metadata + 2 * sparse + SCALE_OPERANDS, &scratch->b);
    }
    kernel->prepare_b(&scratch->b);
    fragment_multiply(warp, op, first_of_c,
                      &(SlabProduct){&scratch->a, &scratch->b, 0, COLUMNS, written->types[0],
                                     .terms_at_once = SLAB_ROWS << sparse, .kept_bits = USUAL_KEPT_BITS});
    warp_make_ready(warp, (LaneGroup){op + 1, warp->frame, mask});
    return OP_LEAVE;
}

void lower_narrow_mma(Builder *builder, const PtxInstruction *instruction) {
    unsigned sparse = is_sparse(instruction), sums = instruction->types[0] == PTX_F16 ? 2 : MAX_D_REGISTERS;
    unsigned sizes[10] = {sums, A_REGISTERS, 2 << sparse, sums}, operands = 4, count = 0;
    for (unsigned i = 0; i < 2 * sparse; i++) sizes[operands++] = 1;
    for (unsigned i = 0; i < 4 && scales_in_line(instruction); i++) sizes[operands++] = 1 + i % 2;
    if (instruction->shape.m != SLAB_ROWS || instruction->shape.n != COLUMNS ||
        instruction->shape.k * format_of(instruction, PTX_NONE).bits != 8u * A_LINE_BYTES << sparse)
        ir_refuse(&builder->ir, "");
    if (!lower_expect(builder, instruction, operands, operands)) return;
    lower_gathering(builder);
    Term terms[2 * MAX_D_REGISTERS + A_REGISTERS + MAX_B_REGISTERS + 2 + 2 * SCALE_OPERANDS + MAX_ELEMENTS];
    for (unsigned i = 0; i < operands && !builder->ir.refusal; count += sizes[i++])
        if (lower_elements(builder, &instruction->operands[i], PTX_B32, !i, terms + count) != sizes[i])
            ir_refuse(&builder->ir, "with these operands");
    if (!builder->ir.refusal) lower_op(builder, IR_EFFECT, run_product, 0, terms, sums, count);
}
