// Moves words between tensor memory and registers, and into it from shared memory.
#include "engine/checks/faults.h"
#include "engine/checks/taint.h"
#include "engine/instructions/alu/extremum.h"
#include "engine/instructions/async_matrix/descriptor.h"
#include "engine/instructions/async_matrix/tcgen05.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/instructions/async_matrix/tensor_memory.h"
#include "engine/instructions/collective.h"
#include "engine/instructions/matrix/padded.h"
#include "engine/rows.h"

enum { MAX_MOVED_REGISTERS = 128 };

// An op's `detail`. Its operands are the registers, a reduction's result, and the address; a store's address is first.
typedef struct TensorMove {
    PtxModifier shape;
    uint16_t split; // how much further on the second half of the warp is
    uint8_t registers;
    bool stores, packs;
} TensorMove;
_Static_assert(sizeof(TensorMove) <= sizeof(uint64_t), "a move is an op's detail");

typedef struct TensorPlace {
    unsigned lane, column;
} TensorPlace;

// From the address. Where halves are packed, a register has this word's and the next one's.
static ALWAYS_INLINE TensorPlace place_of(TensorMove move, unsigned lane, unsigned index) {
    TensorPlace place = {lane, index};
    if (move.shape == PTX_MOD_16X64B) place = (TensorPlace){lane / 4 + lane % 2 * 8, lane / 2 % 2 + 2 * index};
    if (move.shape == PTX_MOD_16X128B) place = (TensorPlace){lane / 4 + index % 2 * 8, lane % 4 + index / 2 * 4};
    if (move.shape == PTX_MOD_16X256B)
        place = (TensorPlace){lane / 4 + index / 2 % 2 * 8, lane % 4 * 2 + index % 2 + index / 4 * 8};
    place.column <<= move.packs;
    if (move.shape == PTX_MOD_16X32BX2) place = (TensorPlace){lane % 16, place.column + lane / 16 * move.split};
    return place;
}

// A warp reaches only its own quarter of the lanes. A card ignores which one the address names, and some code relies on
// that by leaving it 0.
static bool find_start(const TmemUse *use, TensorMove move, TensorPlace *start) {
    Warp *warp = use->warp;
    unsigned operand = use->op->info->outputs, quarter = warp->index % 4 * WARP_SIZE;
    const uint32_t *addresses = op_row(use->op, warp->registers, operand);
    uint32_t address = addresses[__builtin_ctz(use->lanes)], lane = tensor_lane(address);
    LaneMask differing = 0;
    if (taint_present(warp) && taint_check_use(warp, use->op, operand, use->lanes, USE_ADDRESS)) return false;
    FOR_EACH_BIT (each, use->lanes) differing |= (LaneMask)(addresses[each] != address) << each;
    *start = (TensorPlace){quarter + lane % WARP_SIZE, tensor_column(address)};
    if (differing || use->lanes != ALL_LANES)
        warp_report(warp, use->op, differing ?: use->lanes, KIND_INVALID_WARP_SYNC,
                    "all 32 lanes give the address of the warp's first lane and column", "%s",
                    differing ? "the lanes of a warp give different addresses in tensor memory"
                              : "only part of a warp accesses tensor memory");
    else if (lane >= WARP_SIZE && lane != start->lane)
        warp_report(warp, use->op, use->lanes, KIND_OUT_OF_BOUNDS,
                    "a warp has the 32 lanes from 32 * (its number in the block % 4)",
                    "warp %u accesses lane %u of tensor memory, but can reach only %u to %u", warp->index, lane,
                    quarter, quarter + WARP_SIZE - 1);
    if (!(lane % (move.shape == PTX_MOD_32X32B ? WARP_SIZE : SLAB_ROWS))) return true;
    warp_report(warp, use->op, use->lanes, KIND_MISALIGNED_ACCESS, "start at a multiple of the shape's number of lanes",
                "an access to tensor memory starts at lane %u", lane);
    return false;
}

// Gives false if it is to be left out. *is_defined says whether all that it covers is.
static bool check_move(const TmemUse *use, TensorMove move, TensorPlace *start, bool *is_defined) {
    if (!find_start(use, move, start)) return false;
    bool has_halves = move.shape == PTX_MOD_16X32BX2, has_two_slabs = move.shape == PTX_MOD_32X32B;
    unsigned count = move.registers << move.packs << !(has_halves || has_two_slabs), slab = start->lane / SLAB_ROWS;
    *is_defined = true;
    for (unsigned half = 0; half <= has_halves; half++) {
        unsigned first = start->column + half * move.split;
        if (!tensor_access(use, move.stores ? TENSOR_STORE : TENSOR_LOAD, (has_two_slabs ? 3u : 1u) << slab, first,
                           count, move.stores ? "tcgen05.st" : "tcgen05.ld"))
            return false;
        *is_defined &=
            tensor_is_defined(use, slab, first, count) && tensor_is_defined(use, slab + has_two_slabs, first, count);
    }
    return true;
}

static Undefined load_undefined(const TmemUse *use, TensorMove move, unsigned lane, unsigned column) {
    Undefined low = tensor_undefined(use, lane, column);
    if (!move.packs) return low;
    Undefined high = tensor_undefined(use, lane, column + 1);
    low.bits &= UINT16_MAX;
    return (Undefined){low.bits | (high.bits & UINT16_MAX) << 16, low.bits ? low.taint : high.taint};
}

static void load_register(const TmemUse *use, TensorMove move, TensorPlace start, unsigned index, bool is_defined) {
    uint32_t *row = op_row(use->op, use->warp->registers, index);
    if (move.shape == PTX_MOD_32X32B && !move.packs && is_defined) {
        for (size_t half = 0; half < WARP_SIZE; half += SLAB_ROWS)
            memcpy(row + half, tensor_cell(use, start.lane + half, start.column + index), sizeof(SlabColumn));
        return;
    }
    FOR_EACH_LANE (lane) {
        TensorPlace place = place_of(move, lane, index);
        const uint32_t *cell = tensor_cell(use, start.lane + place.lane, start.column + place.column);
        row[lane] = move.packs ? (*cell & UINT16_MAX) | cell[SLAB_ROWS] << 16 : *cell;
        if (is_defined) continue;
        Undefined undefined = load_undefined(use, move, start.lane + place.lane, start.column + place.column);
        taint_set(use->warp, use->op, index, lane, undefined);
        if (undefined.bits && use->op->info->outputs > move.registers)
            taint_set(use->warp, use->op, move.registers, lane,
                      (Undefined){UINT32_MAX, undefined.taint | TAINT_COMPUTED});
    }
}

static const Op *run_load(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    TmemUse use = {warp, op, mask, warp->block, tensor_memory_of(warp->block)};
    TensorMove move;
    TensorPlace start;
    bool is_defined;
    memcpy(&move, &op->detail, sizeof move);
    if (!use.memory) return OP_LEAVE;
    bool is_allowed = check_move(&use, move, &start, &is_defined);
    for (unsigned i = 0; is_allowed && i < move.registers; i++) load_register(&use, move, start, i, is_defined);
    for (unsigned i = 0; !is_allowed && i < op->info->outputs; i++) {
        memset(op_row(op, registers, i), 0, ROW_BYTES);
        FOR_EACH_BIT (lane, mask) taint_set(warp, op, i, lane, (Undefined){UINT32_MAX, TAINT_EXCUSED});
    }
    if (op->info->outputs == move.registers) return op + 1;
    Extremum extremum = extremum_of(op->info->written);
    FOR_EACH_LANE (lane) {
        uint32_t result = lane32(op, registers, 0, lane);
        for (unsigned i = 1; i < move.registers; i++)
            result = extremum_pick(extremum, result, lane32(op, registers, i, lane));
        operand_write(op, registers, move.registers, lane, result);
    }
    return op + 1;
}

static void store_register(const TmemUse *use, TensorMove move, TensorPlace start, unsigned index) {
    const uint32_t *row = op_row(use->op, use->warp->registers, 1 + index);
    LaneMask tainted = frame_tainted(use->warp->frame, use->op->info->operands[1 + index]);
    if (move.shape == PTX_MOD_32X32B && !move.packs && !tainted) {
        for (size_t half = 0; half < WARP_SIZE; half += SLAB_ROWS) {
            memcpy(tensor_cell(use, start.lane + half, start.column + index), row + half, sizeof(SlabColumn));
            tensor_define(&use->memory->slabs[(start.lane + half) / SLAB_ROWS], start.column + index, 1);
        }
        return;
    }
    uint32_t field = move.packs ? UINT16_MAX : UINT32_MAX;
    FOR_EACH_LANE (lane) {
        TensorPlace place = place_of(move, lane, index);
        Undefined undefined = tainted >> lane & 1 ? taint_get(use->warp, use->op, 1 + index, lane) : (Undefined){0};
        for (unsigned half = 0; half <= move.packs; half++) {
            unsigned column = start.column + place.column + half;
            *tensor_cell(use, start.lane + place.lane, column) = row[lane] >> 16 * half & field;
            tensor_mark(use, start.lane + place.lane, column,
                        (Undefined){undefined.bits >> 16 * half & field, undefined.taint});
        }
    }
}

static const Op *run_store(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    TmemUse use = {warp, op, mask, warp->block, tensor_memory_of(warp->block)};
    TensorMove move;
    TensorPlace start;
    bool is_defined;
    memcpy(&move, &op->detail, sizeof move);
    if (!use.memory) return OP_LEAVE;
    if (!check_move(&use, move, &start, &is_defined)) return op + 1;
    for (unsigned i = 0; i < move.registers; i++) store_register(&use, move, start, i);
    return op + 1;
}

// The one of these words that the instruction has, as its place among them.
static unsigned choice_among(const PtxInstruction *instruction, const PtxModifier *words, size_t count) {
    unsigned choice = 0;
    while (choice + 1 < count && !ptx_has(instruction, words[choice])) choice++;
    return choice;
}

void lower_tcgen05_move(Builder *builder, const PtxInstruction *instruction) {
    static const PtxModifier shapes[] = {PTX_MOD_32X32B, PTX_MOD_16X32BX2, PTX_MOD_16X64B, PTX_MOD_16X128B,
                                         PTX_MOD_16X256B};
    static const PtxModifier repeats[] = {PTX_MOD_X1,  PTX_MOD_X2,  PTX_MOD_X4,  PTX_MOD_X8,
                                          PTX_MOD_X16, PTX_MOD_X32, PTX_MOD_X64, PTX_MOD_X128};
    TensorMove move = {shapes[choice_among(instruction, shapes, COUNT_OF(shapes))],
                       .stores = ptx_has(instruction, PTX_MOD_ST),
                       .packs = ptx_has(instruction, PTX_MOD_PACK_16B) || ptx_has(instruction, PTX_MOD_UNPACK_16B)};
    unsigned reduces = ptx_has(instruction, PTX_MOD_RED), has_split = move.shape == PTX_MOD_16X32BX2;
    unsigned count = (move.shape == PTX_MOD_16X256B   ? 4u
                      : move.shape == PTX_MOD_16X128B ? 2u
                                                      : 1u)
                     << choice_among(instruction, repeats, COUNT_OF(repeats));
    if (!lower_expect(builder, instruction, 2 + reduces + has_split, 2 + reduces + has_split)) return;
    const PtxOperand *data = &instruction->operands[move.stores ? 1 + has_split : 0];
    const PtxOperand *address = &instruction->operands[move.stores ? 0 : 1 + reduces];
    if (count > MAX_MOVED_REGISTERS || data->kind != PTX_OPERAND_VECTOR || data->count != count ||
        (has_split && address[1].kind != PTX_OPERAND_INTEGER)) {
        ir_refuse(&builder->ir, "with these operands");
        return;
    }
    move.registers = count;
    move.split = has_split ? address[1].value : 0;
    lower_gathering(builder);
    Term terms[MAX_MOVED_REGISTERS + 2];
    size_t outputs = move.stores ? 0 : count + reduces;
    for (size_t i = 0; i < count; i++)
        terms[move.stores + i] = (move.stores ? lower_input : lower_output)(builder, &data->elements[i], PTX_B32);
    if (reduces) terms[count] = lower_output(builder, &instruction->operands[1], PTX_B32);
    terms[outputs] = lower_short_address(builder, address);
    uint64_t detail = 0;
    memcpy(&detail, &move, sizeof move);
    lower_op(builder, IR_EFFECT, move.stores ? run_store : run_load, detail, terms, outputs, count + reduces + 1);
}

// A shape of fewer than 128 rows goes to several quarters of the lanes.
static unsigned copied_row(const PtxInstruction *copy, unsigned lane) {
    if (ptx_has(copy, PTX_MOD_WARPX2_01_23)) return lane / 64 * 32 + lane % 32;
    return lane % (ptx_has(copy, PTX_MOD_WARPX4) ? 32 : ptx_has(copy, PTX_MOD_WARPX2_02_13) ? 64 : TENSOR_LANES);
}

static Undefined undefined_word(const PackedLines *packed, size_t start) {
    Undefined undefined = {0};
    for (unsigned byte = 0; packed->tainted && byte < sizeof(uint32_t); byte++)
        if (packed->taints[start + byte])
            undefined = (Undefined){undefined.bits | (uint64_t)UINT8_MAX << 8 * byte, packed->taints[start + byte]};
    return undefined;
}

static void copy_into(const TmemUse *use, uint32_t first, uint64_t descriptor) {
    const PtxInstruction *copy = use->op->info->written;
    PackedLines *packed = &use->owner->tensor_cores->scratch.packed;
    SharedMatrix matrix = {"the source", .padded_bits = padded_bits_of(copy)};
    unsigned columns = ptx_has(copy, PTX_MOD_128X256B) ? 8 : 4;
    if (!descriptor_of_tcgen05(use->warp, use->op, use->lanes, descriptor, &matrix.descriptor)) return;
    SharedReader reader;
    shared_reader_begin(&reader, use->warp, use->op, __builtin_ctz(use->lanes), use->owner);
    packed_begin(packed, copied_row(copy, TENSOR_LANES - 1) + 1, columns * sizeof(uint32_t));
    shared_matrix_read(&reader, &matrix, 0, packed->lines, packed, 0);
    shared_reader_judge(&reader, use->lanes, COMPLETION_COMMIT);
    if (!tensor_access(use, TENSOR_PIPE_WRITE, ALL_SLABS, first, columns, "tcgen05.cp")) return;
    for (unsigned lane = 0; lane < TENSOR_LANES; lane++) {
        size_t start = (size_t)copied_row(copy, lane) * packed->line_bytes;
        for (unsigned column = first; column < first + columns; column++, start += sizeof(uint32_t)) {
            memcpy(tensor_cell(use, lane, column), packed->bytes + start, sizeof(uint32_t));
            tensor_mark(use, lane, column, undefined_word(packed, start));
        }
    }
}

static const Op *run_copy(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    for (unsigned i = 0; i < op->info->count; i++) taint_check_address(warp, op, i, mask);
    FOR_EACH_BIT (lane, mask) {
        TmemUse uses[2];
        unsigned blocks = tensor_uses_of(warp, op, 1u << lane, uses);
        for (unsigned i = 0; i < blocks; i++)
            copy_into(&uses[i], tensor_column(lane32(op, registers, 0, lane)), lane64(op, registers, 1, lane));
    }
    return warp_launch(warp)->result ? OP_LEAVE : op + 1;
}

void lower_tcgen05_copy(Builder *builder, const PtxInstruction *instruction) {
    if (!lower_expect(builder, instruction, 2, 2)) return;
    Term terms[] = {lower_short_address(builder, instruction->operands),
                    lower_input(builder, &instruction->operands[1], PTX_B64)};
    lower_op(builder, IR_EFFECT, run_copy, 0, terms, 0, COUNT_OF(terms));
}
