// tcgen05.mma. One thread issues it, and it is carried out at once; its accesses last until a tcgen05.commit's barrier.
#include "engine/checks/faults.h"
#include "engine/checks/taint.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/instructions/async_matrix/descriptor.h"
#include "engine/instructions/async_matrix/tcgen05.h"
#include "engine/instructions/async_matrix/tcgen05_shape.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/instructions/async_matrix/tensor_memory.h"
#include "engine/rows.h"

// Every form has all these operands, and then a word for each 32 lanes that it may leave as they are.
enum { D, A, B, METADATA, SHAPE, A_SCALES, B_SCALES, KEEPS_SUMS, ZERO_COLUMNS, DISABLED_LANES };
enum { A_LINE_BYTES = 32, A_COLUMNS = A_LINE_BYTES / sizeof(uint32_t), MAX_DISABLED_WORDS = 8, SCALES_ACROSS = 32 };

typedef struct TensorProduct {
    const Op *op;
    Warp *warp;
    unsigned lane;
    bool a_is_shared;
    ProductShape shape;
    SharedMatrix a, b;
    TmemUse uses[2];
    SharedReader readers[2];
    ProductScratch *scratch;
    const SlabKernel *kernel;
} TensorProduct;

static uint64_t operand_of(const TensorProduct *product, unsigned which) {
    return operand_read(product->op, product->warp->registers, which, product->lane);
}

static unsigned column_of(const TensorProduct *product, unsigned which) {
    return tensor_column(operand_of(product, which));
}

static unsigned part_columns(const TensorProduct *product) { return product->shape.n / product->shape.parts; }

// The metadata of halves and of tf32 is one column, which the selector picks. That of smaller types is two.
static unsigned metadata_columns(const TensorProduct *product) { return product->shape.a.bits > 8 ? 1 : 2; }
static unsigned metadata_column(const TensorProduct *product) {
    return column_of(product, METADATA) + (product->shape.a.bits > 8 ? product->shape.selector : 0);
}

// A product of 64 rows has the first or the second half of each quarter of the lanes.
static unsigned slabs_of(const TensorProduct *product) {
    return product->shape.uses_half ? 0x55u << tensor_lane(operand_of(product, D)) / SLAB_ROWS % 2 : ALL_SLABS;
}

static bool check_tensor_operands(const TensorProduct *product, const TmemUse *use) {
    const ProductShape *shape = &product->shape;
    unsigned slabs = slabs_of(product), lane = tensor_lane(operand_of(product, D));
    if (lane && (lane != SLAB_ROWS || !shape->uses_half)) {
        warp_report(use->warp, use->op, use->lanes, KIND_MISALIGNED_ACCESS,
                    "start at lane 0, or for a product that has half of the lanes, at 16",
                    "the D of a tcgen05.mma starts at lane %u of tensor memory", lane);
        return false;
    }
    const struct {
        bool is_there;
        unsigned slabs, first, count;
    } reads[] = {
        {!product->a_is_shared, slabs, column_of(product, A), A_COLUMNS},
        {shape->is_sparse, slabs, metadata_column(product), metadata_columns(product)},
        {shape->scales, ALL_SLABS, column_of(product, A_SCALES), shape->rows / SCALES_ACROSS},
        {shape->scales, ALL_SLABS, column_of(product, B_SCALES),
         round_up(part_columns(product), SCALES_ACROSS) / SCALES_ACROSS},
    };
    bool is_allowed =
        tensor_access(use, TENSOR_PIPE_WRITE, slabs, column_of(product, D), part_columns(product), "tcgen05.mma");
    for (size_t i = 0; is_allowed && i < COUNT_OF(reads); i++) {
        if (!reads[i].is_there) continue;
        is_allowed =
            tensor_access(use, TENSOR_PIPE_READ, reads[i].slabs, reads[i].first, reads[i].count, "tcgen05.mma");
        // D is then left as it is, which must not draw a finding of its own.
        FOR_EACH_BIT (slab, is_allowed ? 0 : slabs)
            tensor_define(&use->memory->slabs[slab], column_of(product, D), part_columns(product));
    }
    return is_allowed;
}

// A word holds a line's scales, from the byte that the descriptor names.
static void scale_line(const TensorProduct *product, const TmemUse *use, unsigned lane, unsigned column,
                       unsigned first_byte, Factors *factors, unsigned line) {
    factors_scale(factors, line,
                  &(LineScales){product->shape.scale_type, product->shape.scales, first_byte,
                                *tensor_cell(use, lane, column), tensor_undefined(use, lane, column)});
}

// The weight-stationary forms can put zeros in place of some columns: in each part, runs of them at even distances.
static void zero_columns(const TensorProduct *product, uint64_t descriptor) {
    Factors *b = &product->scratch->b;
    unsigned zeroed = (descriptor >> 40 & UINT8_MAX) + 1, used = (descriptor >> 48 & UINT8_MAX) + 1;
    for (size_t column = 0; descriptor >> 39 & 1 && column < b->lines; column++) {
        unsigned part = column / part_columns(product);
        unsigned start = (descriptor >> 8 * part & UINT8_MAX) + (descriptor >> (32 + part) & 1 ? used : 0);
        if ((start + column % part_columns(product)) % (used + zeroed) < used) continue;
        memset(b->values + column * b->terms, 0, b->terms * sizeof *b->values);
        memset(b->taints + column * b->terms, 0, b->terms * sizeof *b->taints);
    }
}

// Each block of a pair holds half of B's columns.
static void read_b(TensorProduct *product) {
    const ProductShape *shape = &product->shape;
    ProductScratch *scratch = product->scratch;
    uint64_t zeros = operand_of(product, ZERO_COLUMNS);
    unsigned share = shape->n / shape->blocks, shift = zeros >> 56 & 63;
    packed_begin(&scratch->packed, shape->n, A_LINE_BYTES << shape->is_sparse);
    for (unsigned i = 0; i < shape->blocks; i++)
        shared_matrix_read(&product->readers[i], &product->b, shift, share, &scratch->packed, i * share);
    factors_decode(&scratch->b, product->kernel, &scratch->packed, shape->b);
    zero_columns(product, zeros);
    for (unsigned column = 0; shape->scales && column < shape->n; column++) {
        unsigned part = column / part_columns(product), within = column % part_columns(product);
        scale_line(product, product->uses, part * (TENSOR_LANES / shape->parts) + within % SCALES_ACROSS,
                   column_of(product, B_SCALES) + within / SCALES_ACROSS, shape->b_scale_byte, &scratch->b, column);
    }
    product->kernel->prepare_b(&scratch->b);
}

static void read_tensor_a(const TensorProduct *product, const TmemUse *use, unsigned slab) {
    PackedLines *packed = &product->scratch->packed;
    unsigned first = column_of(product, A);
    bool is_defined = tensor_is_defined(use, slab, first, A_COLUMNS);
    for (size_t word = 0; word < (size_t)SLAB_ROWS * A_COLUMNS; word++) {
        unsigned lane = slab * SLAB_ROWS + word / A_COLUMNS, column = first + word % A_COLUMNS;
        memcpy(packed->bytes + word * sizeof(uint32_t), tensor_cell(use, lane, column), sizeof(uint32_t));
        if (!is_defined) packed_taint_word(packed, word * sizeof(uint32_t), tensor_undefined(use, lane, column));
    }
}

static uint32_t metadata_word(const TmemUse *use, unsigned lane, unsigned column) {
    Undefined undefined = tensor_undefined(use, lane, column);
    if (undefined.bits && !taint_is_excused(undefined.taint))
        origin_report(undefined.taint, &(Use){USE_ADDRESS, use->op->site, .count = 1});
    return *tensor_cell(use, lane, column);
}

static void spread_a(const TensorProduct *product, const TmemUse *use, unsigned slab) {
    uint64_t metadata[SLAB_ROWS];
    unsigned first = slab * SLAB_ROWS, column = metadata_column(product);
    for (unsigned row = 0; row < SLAB_ROWS; row++) {
        unsigned shift = row / 8 * 16;
        if (metadata_columns(product) == 2)
            metadata[row] =
                metadata_word(use, first + row, column) | (uint64_t)metadata_word(use, first + row, column + 1) << 32;
        else
            metadata[row] = (metadata_word(use, first + row % 8, column) >> shift & UINT16_MAX) |
                            metadata_word(use, first + row % 8 + 8, column) >> shift << 16;
    }
    factors_spread(&product->scratch->a, metadata, product->shape.a);
}

static void read_a(TensorProduct *product, unsigned block, unsigned slab, unsigned first_row) {
    const ProductShape *shape = &product->shape;
    const TmemUse *use = &product->uses[block];
    ProductScratch *scratch = product->scratch;
    packed_begin(&scratch->packed, SLAB_ROWS, A_LINE_BYTES);
    if (product->a_is_shared)
        shared_matrix_read(&product->readers[block], &product->a, first_row, SLAB_ROWS, &scratch->packed, 0);
    else
        read_tensor_a(product, use, slab);
    factors_decode(&scratch->a, product->kernel, &scratch->packed, shape->a);
    if (shape->negates) factors_negate(&scratch->a);
    if (shape->is_sparse) spread_a(product, use, slab);
    for (unsigned row = 0; shape->scales && row < SLAB_ROWS; row++)
        scale_line(product, use, slab * SLAB_ROWS + row, column_of(product, A_SCALES) + first_row / SCALES_ACROSS,
                   shape->a_scale_byte, &scratch->a, row);
}

// `detail` is the power of two that D is first divided by.
static void scale_sums(const TensorProduct *product, const SlabProduct *part) {
    float scale = 1.0f / (float)(1u << product->op->detail);
    uint32_t *sums = *part->sums;
    for (size_t i = 0; i < (size_t)part->columns * SLAB_ROWS; i++)
        sums[i] =
            part->type == PTX_F16 ? f32_to_f16(f16_to_f32(sums[i]) * scale) : f32_bits(f32_from_bits(sums[i]) * scale);
}

static NOINLINE void spread_taints(const TensorProduct *product, const TmemUse *use, unsigned slab, unsigned rows,
                                   const SlabProduct *part) {
    SlabColumn *taints = product->scratch->taints;
    unsigned first = column_of(product, D);
    uint64_t field = low_bits(ptx_type_bits(part->type));
    memset(taints, 0, part->columns * sizeof *taints);
    for (unsigned column = 0; column < part->columns; column++) {
        FOR_EACH_BIT (row, operand_of(product, KEEPS_SUMS) ? rows : 0) {
            Undefined undefined = tensor_undefined(use, slab * SLAB_ROWS + row, first + column);
            if (undefined.bits & field) taints[column][row] = undefined.taint | TAINT_COMPUTED;
        }
    }
    slab_spread_taints(use->warp, use->op, part, taints);
    for (unsigned column = 0; column < part->columns; column++)
        FOR_EACH_BIT (row, rows)
            tensor_mark(use, slab * SLAB_ROWS + row, first + column,
                        (Undefined){taints[column][row] ? field : 0, taints[column][row]});
}

static void multiply_slab(TensorProduct *product, unsigned block, unsigned slab) {
    const ProductShape *shape = &product->shape;
    const TmemUse *use = &product->uses[block];
    ProductScratch *scratch = product->scratch;
    unsigned place = shape->uses_half ? slab / 2 : slab, row_slabs = shape->rows / SLAB_ROWS;
    unsigned first = column_of(product, D), count = part_columns(product);
    unsigned disabling = DISABLED_LANES + (block * TENSOR_SLABS + slab) / 2;
    unsigned disabled =
        disabling < product->op->info->count ? operand_of(product, disabling) >> slab % 2 * SLAB_ROWS & ALL_ROWS : 0;
    bool keeps_sums = operand_of(product, KEEPS_SUMS);
    read_a(product, block, slab, place % row_slabs * SLAB_ROWS);
    SlabProduct part = {&scratch->a,
                        &scratch->b,
                        place / row_slabs * count,
                        count,
                        shape->d,
                        .terms_at_once = SLAB_ROWS << shape->is_sparse,
                        .kept_bits = USUAL_KEPT_BITS,
                        .saturates = shape->saturates,
                        .sums = use->memory->slabs[slab].cells + first,
                        .faults = scratch->faults};
    if (disabled) memcpy(scratch->sums, part.sums, count * sizeof *part.sums);
    if (!keeps_sums) memset(part.sums, 0, count * sizeof *part.sums);
    if (keeps_sums && product->op->detail) scale_sums(product, &part);
    product->kernel->multiply(&part);
    FOR_EACH_BIT (row, disabled)
        for (unsigned column = 0; column < count; column++) part.sums[column][row] = scratch->sums[column][row];
    if (UNLIKELY(disabled || part.has_faults || scratch->a.tainted || scratch->b.tainted ||
                 (keeps_sums && !tensor_is_defined(use, slab, first, count))))
        spread_taints(product, use, slab, ALL_ROWS & ~disabled, &part);
    else
        tensor_define(&use->memory->slabs[slab], first, count);
}

static bool describe_matrix(const TensorProduct *product, unsigned which, SharedMatrix *matrix) {
    const ProductShape *shape = &product->shape;
    ElementFormat format = which == A ? shape->a : shape->b;
    unsigned bits = ptx_type_bits(format.type);
    *matrix = (SharedMatrix){which == A ? "A" : "B", .element_bytes = format.bits / 8,
                             .padded_bits = bits < format.bits ? bits : 0,
                             .is_transposed = which == A ? shape->transposes_a : shape->transposes_b};
    return descriptor_of_tcgen05(product->warp, product->op, 1u << product->lane, operand_of(product, which),
                                 &matrix->descriptor);
}

static void issue(TensorProduct *product) {
    Warp *warp = product->warp;
    LaneMask lane = 1u << product->lane;
    unsigned blocks = tensor_uses_of(warp, product->op, lane, product->uses);
    if (!blocks || !product_shape_of(warp, product->op, lane, operand_of(product, SHAPE), &product->shape) ||
        (product->a_is_shared && !describe_matrix(product, A, &product->a)) ||
        !describe_matrix(product, B, &product->b))
        return;
    for (unsigned i = 0; i < blocks; i++) {
        if (!check_tensor_operands(product, &product->uses[i])) return;
        shared_reader_begin(&product->readers[i], warp, product->op, product->lane, product->uses[i].owner);
    }
    product->scratch = &warp->block->tensor_cores->scratch;
    read_b(product);
    for (unsigned i = 0; i < blocks; i++) {
        FOR_EACH_BIT (slab, slabs_of(product)) multiply_slab(product, i, slab);
        shared_reader_judge(&product->readers[i], lane, COMPLETION_COMMIT);
    }
    warp->block->cluster->spent += (uint64_t)blocks * TENSOR_SLABS * product->shape.n;
}

static const Op *run_product(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    TensorProduct product;
    product.op = op;
    product.warp = warp;
    product.a_is_shared = op->info->types[A] == PTX_B64;
    product.kernel = warp_launch(warp)->handlers->slab_kernel;
    for (unsigned i = 0; taint_present(warp) && i < op->info->count; i++)
        taint_check_use(warp, op, i, mask, i == KEEPS_SUMS ? USE_BRANCH : USE_ADDRESS);
    FOR_EACH_BIT (lane, mask) {
        product.lane = lane;
        issue(&product);
    }
    return warp_launch(warp)->result ? OP_LEAVE : op + 1;
}

void lower_tcgen05_product(Builder *builder, const PtxInstruction *instruction) {
    bool is_sparse = ptx_has(instruction, PTX_MOD_SP), is_scaled = ptx_has(instruction, PTX_MOD_BLOCK_SCALE);
    unsigned least = 5 + is_sparse + 2 * is_scaled, count = DISABLED_LANES;
    if (!lower_expect(builder, instruction, least, least + 2)) return;
    const PtxOperand *next = instruction->operands, *end = next + instruction->operand_count;
    Term terms[DISABLED_LANES + MAX_DISABLED_WORDS], zero = lower_constant(builder, PTX_U32, 0);
    terms[D] = lower_short_address(builder, next++);
    terms[A] =
        next->kind == PTX_OPERAND_ADDRESS ? lower_short_address(builder, next) : lower_input(builder, next, PTX_B64);
    terms[B] = lower_input(builder, next + 1, PTX_B64);
    next += 2;
    terms[METADATA] = is_sparse ? lower_short_address(builder, next++) : zero;
    terms[SHAPE] = lower_input(builder, next++, PTX_U32);
    terms[A_SCALES] = is_scaled ? lower_short_address(builder, next++) : zero;
    terms[B_SCALES] = is_scaled ? lower_short_address(builder, next++) : zero;
    if (next->kind == PTX_OPERAND_VECTOR && next + 1 < end)
        count += lower_elements(builder, next++, PTX_U32, false, terms + DISABLED_LANES);
    terms[KEEPS_SUMS] = lower_input(builder, next++, PTX_PRED);
    terms[ZERO_COLUMNS] = next < end && ptx_has(instruction, PTX_MOD_WS) ? lower_input(builder, next++, PTX_B64) : zero;
    uint64_t halvings = next < end && next->kind == PTX_OPERAND_INTEGER ? next++->value : 0;
    if (next != end || halvings > 15) ir_refuse(&builder->ir, "with these operands");
    lower_op(builder, IR_EFFECT, run_product, halvings, terms, 0, count);
}
