// The warps of a warpgroup meet at each product, and the last to come carries it out for all. What is asynchronous is
// only the judgement: its reads of shared memory, and its hold on registers, last until the wait.
//
// They meet at each commit too. So when one warp's wait ends, the others' reads are over as well, which CUTLASS relies
// on: a single thread hands a stage back.
#include "engine/instructions/async_matrix/wgmma.h"

#include "engine/checks/faults.h"
#include "engine/checks/taint.h"
#include "engine/instructions/async_matrix/descriptor.h"
#include "engine/instructions/async_matrix/fragments.h"
#include "engine/instructions/async_matrix/held_registers.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/instructions/collective.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

enum { GROUP_WARPS = 4, A_REGISTERS = 4, A_LINE_BYTES = 32, FP8_KEPT_BITS = 13 };

// An op's `detail`.
typedef struct WgmmaMode {
    PtxType d, a, b;
    uint8_t selector;
    uint16_t n;
    bool is_sparse : 1, saturates : 1, negates : 1, transposes_a : 1, transposes_b : 1, has_a_registers : 1;
    bool needs_fence : 1;  // other instructions have used its registers since the product before it
    bool is_continued : 1; // the next product takes its accumulators, and nothing sees them before that
} WgmmaMode;
_Static_assert(sizeof(WgmmaMode) == sizeof(uint64_t), "a mode is an op's detail");

// The accumulators are the outputs, and the first inputs. These come after them.
enum { KEEPS_SUMS, B_DESCRIPTOR, METADATA, A_OPERAND };

// One warp's quarter of a product.
typedef struct WarpProduct {
    Warp *warp;
    const Op *op;
    WgmmaMode mode;
    ProductScratch *scratch;
    const SlabKernel *kernel;
} WarpProduct;

static unsigned operand_of(const WarpProduct *part, unsigned which) { return 2 * part->op->info->outputs + which; }

// The value of an operand that is the same in all lanes.
static uint64_t uniform_operand(const WarpProduct *part, unsigned which) {
    Warp *warp = part->warp;
    if (taint_present(warp))
        taint_check_use(warp, part->op, operand_of(part, which), warp->mask,
                        which == KEEPS_SUMS ? USE_BRANCH : USE_ADDRESS);
    return operand_read(part->op, warp->registers, operand_of(part, which), __builtin_ctz(warp->mask));
}

static ElementFormat format_of(PtxType type) { return (ElementFormat){type, ptx_type_bits(type)}; }

static void read_b(const WarpProduct *part, uint64_t descriptor, SharedReader *reader) {
    WgmmaMode mode = part->mode;
    ProductScratch *scratch = part->scratch;
    SharedMatrix matrix = {"B", descriptor_of_wgmma(descriptor), ptx_type_bits(mode.b) / 8, 0, mode.transposes_b};
    shared_reader_begin(reader, part->warp, part->op, __builtin_ctz(part->warp->mask), part->warp->block);
    packed_begin(&scratch->packed, mode.n, A_LINE_BYTES << mode.is_sparse);
    shared_matrix_read(reader, &matrix, 0, mode.n, &scratch->packed, 0);
    factors_decode(&scratch->b, part->kernel, &scratch->packed, format_of(mode.b));
    part->kernel->prepare_b(&scratch->b);
}

static void read_a(const WarpProduct *part) {
    WgmmaMode mode = part->mode;
    ProductScratch *scratch = part->scratch;
    Warp *warp = part->warp;
    packed_begin(&scratch->packed, SLAB_ROWS, A_LINE_BYTES);
    if (mode.has_a_registers) {
        fragment_read_lines(warp, part->op, operand_of(part, A_OPERAND), &scratch->packed);
    } else {
        SharedMatrix matrix = {"A", descriptor_of_wgmma(uniform_operand(part, A_OPERAND)), ptx_type_bits(mode.a) / 8, 0,
                               mode.transposes_a};
        SharedReader reader;
        shared_reader_begin(&reader, warp, part->op, __builtin_ctz(warp->mask), warp->block);
        shared_matrix_read(&reader, &matrix, warp->index % GROUP_WARPS * SLAB_ROWS, SLAB_ROWS, &scratch->packed, 0);
        shared_reader_judge(&reader, warp->mask, COMPLETION_WARPGROUP);
    }
    factors_decode(&scratch->a, part->kernel, &scratch->packed, format_of(mode.a));
    if (mode.negates) factors_negate(&scratch->a);
    if (mode.is_sparse)
        fragment_spread(warp, part->op, operand_of(part, METADATA), mode.selector, format_of(mode.a), &scratch->a);
}

static void multiply(const WarpProduct *part) {
    WgmmaMode mode = part->mode;
    ProductScratch *scratch = part->scratch;
    read_a(part);
    SlabProduct product = {&scratch->a,
                           &scratch->b,
                           .columns = mode.n,
                           .type = mode.d,
                           .terms_at_once = scratch->b.terms,
                           .kept_bits = ptx_type_bits(mode.a) == 8 ? FP8_KEPT_BITS : USUAL_KEPT_BITS,
                           .saturates = mode.saturates};
    fragment_multiply_in_series(part->warp, part->op, uniform_operand(part, KEEPS_SUMS) ? part->op->info->outputs : 0,
                                &product, mode.is_continued);
}

static void warn_of_other_descriptor(const WarpProduct *part) {
    Site site = warp_site(part->warp, part->op);
    Finding *finding =
        fault_first(part->warp, site, part->warp->mask, KIND_INVALID_WARP_SYNC, SEVERITY_WARNING, site_line_key(site));
    if (!finding) return;
    text_printf(&finding->message, "the warps of a warpgroup give wgmma different descriptors of B");
    text_printf(&finding->hint,
                "the four warps make one product, so make the descriptor from what they have in common");
}

// Takes the lanes that wait in a warp, and makes them its running ones for now. Gives their op.
static const Op *take_waiting(Warp *warp) {
    unsigned index = 0;
    while (warp->waiting[index].kind != WAIT_WARPGROUP) index++;
    LaneGroup group = warp_take_waiter(warp, index);
    warp->frame = group.frame;
    warp->registers = group.frame->registers;
    warp->mask = group.lanes;
    return group.op;
}

static void let_go(Warp *warp, const Op *op, const Warp *running) {
    warp_make_ready(warp, (LaneGroup){op + 1, warp->frame, warp->mask});
    if (warp != running) warp->frame = NULL;
}

// Makes the lanes wait, and gives the first warp of their group if all four now wait at instructions of one kind.
static Warp *meet(const Op *op, Warp *warp, LaneMask mask) {
    warp_wait(warp, op, mask, WAIT_WARPGROUP, 0);
    Warp *first = warp - warp->index % GROUP_WARPS;
    if (first->index + GROUP_WARPS > warp_launch(warp)->block_warps) return NULL;
    for (const Warp *other = first; other < first + GROUP_WARPS; other++) {
        const WaitingLanes *waiting = other->waiting;
        if (other->waiting_count != 1 || waiting->kind != WAIT_WARPGROUP ||
            waiting->group.op->info->run != op->info->run || waiting->group.op->detail != op->detail)
            return NULL;
    }
    return first;
}

static const Op *run_product(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    TensorCores *cores = tensor_cores_of(warp->block);
    Warp *first = cores ? meet(op, warp, mask) : NULL;
    if (!first) return OP_LEAVE;
    WarpProduct part = {.scratch = &cores->scratch, .kernel = warp_launch(warp)->handlers->slab_kernel};
    memcpy(&part.mode, &op->detail, sizeof part.mode);
    SharedReader b_reader;
    uint64_t b_descriptor = 0;
    for (part.warp = first; part.warp < first + GROUP_WARPS; part.warp++) {
        part.op = take_waiting(part.warp);
        uint64_t descriptor = uniform_operand(&part, B_DESCRIPTOR);
        if (part.warp != first && descriptor != b_descriptor) warn_of_other_descriptor(&part);
        if (part.warp == first || descriptor != b_descriptor) read_b(&part, b_descriptor = descriptor, &b_reader);
        b_reader.warp = part.warp, b_reader.op = part.op;
        shared_reader_judge(&b_reader, part.warp->mask, COMPLETION_WARPGROUP);
        held_registers_issue(part.warp, part.op, part.mode.needs_fence);
        multiply(&part);
        let_go(part.warp, part.op, warp);
    }
    warp->block->cluster->spent += (uint64_t)GROUP_WARPS * part.mode.n;
    return OP_LEAVE;
}

static const Op *run_commit(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    Warp *first = tensor_cores_of(warp->block) ? meet(op, warp, mask) : NULL;
    for (Warp *each = first; first && each < first + GROUP_WARPS; each++) {
        const Op *commit = take_waiting(each);
        held_registers_commit(each);
        if (each->block->races) race_async_commit(each->block->races, each->index, each->mask, COMPLETION_WARPGROUP);
        let_go(each, commit, warp);
    }
    return OP_LEAVE;
}

// `detail` is how many of the latest groups are spared.
static const Op *run_wait(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    if (!tensor_cores_of(warp->block)) return OP_LEAVE;
    held_registers_wait(warp, op->detail);
    if (warp->block->races) race_async_wait(warp->block->races, warp->index, mask, COMPLETION_WARPGROUP, op->detail);
    return op + 1;
}

static const Op *run_fence(const Op *op, Warp *warp, UNUSED uint8_t *registers, UNUSED LaneMask mask) {
    if (!tensor_cores_of(warp->block)) return OP_LEAVE;
    held_registers_fence(warp);
    return op + 1;
}

void lower_wgmma_ordering(Builder *builder, const PtxInstruction *instruction) {
    bool waits = ptx_has(instruction, PTX_MOD_WAIT_GROUP);
    if (!lower_expect(builder, instruction, waits, waits)) return;
    lower_gathering(builder);
    Handler *run = waits ? run_wait : ptx_has(instruction, PTX_MOD_FENCE) ? run_fence : run_commit;
    lower_op(builder, IR_EFFECT, run, waits ? instruction->operands->value : 0, NULL, 0, 0);
}

static bool has_usual_operands(const PtxInstruction *instruction, WgmmaMode mode) {
    const PtxOperand *operands = instruction->operands;
    unsigned bits = ptx_type_bits(mode.a), immediates = mode.d == PTX_S32 ? 0
                                                        : bits == 16      ? 4 - mode.has_a_registers
                                                                          : 2;
    if (instruction->shape.m != GROUP_WARPS * SLAB_ROWS || mode.n % 8 || mode.n > MAX_COLUMNS ||
        instruction->shape.k * bits != (8u * A_LINE_BYTES << mode.is_sparse) ||
        instruction->operand_count != 4u + 2 * mode.is_sparse + immediates)
        return false;
    for (unsigned i = instruction->operand_count - immediates; i < instruction->operand_count; i++)
        if (operands[i].kind != PTX_OPERAND_INTEGER) return false;
    return operands[0].kind == PTX_OPERAND_VECTOR && operands[0].count == mode.n * ptx_type_bits(mode.d) / 64 &&
           (!mode.has_a_registers || operands[1].count == A_REGISTERS);
}

void lower_wgmma_product(Builder *builder, const PtxInstruction *instruction) {
    if (!lower_expect(builder, instruction, 4, 10)) return;
    const PtxOperand *operands = instruction->operands, *end = operands + instruction->operand_count;
    WgmmaMode mode = {instruction->types[0],
                      instruction->types[1],
                      instruction->types[2],
                      .n = instruction->shape.n,
                      .is_sparse = ptx_has(instruction, PTX_MOD_SP),
                      .saturates = ptx_has(instruction, PTX_MOD_SATFINITE),
                      .has_a_registers = operands[1].kind == PTX_OPERAND_VECTOR};
    if (!has_usual_operands(instruction, mode)) {
        ir_refuse(&builder->ir, "with these operands");
        return;
    }
    const PtxOperand *keeps = &operands[mode.is_sparse ? 5 : 3];
    mode.selector = mode.is_sparse ? operands[4].value : 0;
    mode.negates = mode.d != PTX_S32 && (keeps[1].value < 0) != (keeps[2].value < 0);
    mode.transposes_a = ptx_type_bits(mode.a) == 16 && !mode.has_a_registers && keeps[3].value;
    mode.transposes_b = ptx_type_bits(mode.a) == 16 && end[-1].value;
    mode.needs_fence = held_registers_need_fence(builder, instruction);
    mode.is_continued = held_registers_pass_on(builder, instruction);

    lower_gathering(builder);
    size_t count = operands[0].count;
    Term terms[2 * MAX_ACCUMULATORS + A_OPERAND + A_REGISTERS], *rest = terms + 2 * count;
    for (size_t i = 0; i < count; i++) {
        terms[i] = lower_output(builder, &operands[0].elements[i], PTX_B32);
        terms[count + i] = lower_input(builder, &operands[0].elements[i], PTX_B32);
    }
    rest[KEEPS_SUMS] = lower_input(builder, keeps, PTX_PRED);
    rest[B_DESCRIPTOR] = lower_input(builder, &operands[2], PTX_B64);
    rest[METADATA] = mode.is_sparse ? lower_input(builder, &operands[3], PTX_B32) : lower_constant(builder, PTX_B32, 0);
    size_t a_count =
        lower_elements(builder, &operands[1], mode.has_a_registers ? PTX_B32 : PTX_B64, false, rest + A_OPERAND);
    uint64_t detail = 0;
    memcpy(&detail, &mode, sizeof mode);
    lower_op(builder, IR_EFFECT, run_product, detail, terms, count, 2 * count + A_OPERAND + a_count);
}
