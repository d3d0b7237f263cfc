#include "engine/instructions/async_matrix/fragments.h"

#include "engine/checks/taint.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/isa.h"

// A register holds 16 bytes of each of eight lines.
enum { TILE_LINES = 8, TILE_BYTES = 16 };

void fragment_read_lines(Warp *warp, const Op *op, unsigned first, PackedLines *packed) {
    unsigned tiles_down = packed->lines / TILE_LINES;
    for (unsigned i = 0; i < tiles_down * packed->line_bytes / TILE_BYTES; i++) {
        const uint8_t *row = op_row(op, warp->registers, first + i);
        size_t start = i % tiles_down * TILE_LINES * packed->line_bytes + i / tiles_down * TILE_BYTES;
        for (size_t line = 0; line < TILE_LINES; line++)
            memcpy(packed->bytes + start + line * packed->line_bytes, row + line * TILE_BYTES, TILE_BYTES);
        FOR_EACH_BIT (lane, frame_tainted(warp->frame, op->info->operands[first + i]))
            packed_taint_word(packed, start + (lane / 4 * packed->line_bytes + lane % 4 * 4),
                              taint_get(warp, op, first + i, lane));
    }
}

// The four lanes that hold a row, and the one eight below it, hold their metadata too.
void fragment_spread(Warp *warp, const Op *op, unsigned metadata, unsigned selector, ElementFormat format, Factors *a) {
    unsigned pair = 2 * (selector & 1);
    const uint32_t *words = op_row(op, warp->registers, metadata);
    uint64_t rows[SLAB_ROWS];
    for (size_t row = 0; row < SLAB_ROWS; row++) {
        const uint32_t *quad = words + row % 8 * 4;
        size_t lower = row / 8;
        rows[row] = format.bits <= 8 ? quad[lower] | (uint64_t)quad[2 + lower] << 32
                                     : (quad[pair] >> 16 * lower & UINT16_MAX) | quad[pair + 1] >> 16 * lower << 16;
    }
    taint_check_address(warp, op, metadata, warp->mask & (format.bits <= 8 ? ALL_LANES : 0x33333333u << pair));
    factors_spread(a, rows, format);
}

// Number a lane's elements of D in the order of its registers, low bits first. This is where one is in a slab.
static uint32_t *element_in(SlabColumn *slab, unsigned number, unsigned lane) {
    return &slab[number / 4 * 8 + lane % 4 * 2 + number % 2][lane / 4 + number / 2 % 2 * 8];
}

static void load_sums(Warp *warp, const Op *op, unsigned first, const SlabProduct *product) {
    unsigned count = op->info->outputs;
    const uint32_t *rows[MAX_ACCUMULATORS];
    for (unsigned i = 0; i < count; i++) rows[i] = op_row(op, warp->registers, first + i);
    if (product->type != PTX_F16) {
        warp_launch(warp)->handlers->slab_kernel->from_fragment(product->sums, rows, product->columns);
        return;
    }
    for (unsigned i = 0; i < count; i++) {
        uint32_t *low = element_in(product->sums, 2 * i, 0), *high = element_in(product->sums, 2 * i + 1, 0);
#pragma GCC unroll 32
        FOR_EACH_LANE (lane) {
            size_t place = lane % 4 * 2 * SLAB_ROWS + lane / 4;
            low[place] = rows[i][lane] & UINT16_MAX, high[place] = rows[i][lane] >> 16;
        }
    }
}

static void store_sums(Warp *warp, const Op *op, const SlabProduct *product) {
    unsigned count = op->info->outputs;
    uint32_t *rows[MAX_ACCUMULATORS];
    for (unsigned i = 0; i < count; i++) rows[i] = op_row(op, warp->registers, i);
    if (product->type != PTX_F16) {
        warp_launch(warp)->handlers->slab_kernel->to_fragment(product->sums, rows, product->columns);
        return;
    }
    for (unsigned i = 0; i < count; i++) {
        const uint32_t *low = element_in(product->sums, 2 * i, 0), *high = element_in(product->sums, 2 * i + 1, 0);
#pragma GCC unroll 32
        FOR_EACH_LANE (lane) {
            size_t place = lane % 4 * 2 * SLAB_ROWS + lane / 4;
            rows[i][lane] = low[place] | high[place] << 16;
        }
    }
}

static bool has_tainted_sums(const Warp *warp, const Op *op, unsigned first) {
    for (unsigned i = 0; warp->frame->taints.rows && i < op->info->outputs; i++)
        if (frame_tainted(warp->frame, op->info->operands[first + i])) return true;
    return false;
}

static NOINLINE void spread_taints(Warp *warp, const Op *op, unsigned first_of_c, const SlabProduct *product) {
    SlabColumn *taints = warp->block->tensor_cores->scratch.taints;
    unsigned count = op->info->outputs, bits = ptx_type_bits(product->type), parts = 32 / bits;
    memset(taints, 0, product->columns * sizeof *taints);
    for (unsigned i = 0; first_of_c && i < count * parts; i++) {
        FOR_EACH_BIT (lane, frame_tainted(warp->frame, op->info->operands[first_of_c + i / parts])) {
            Undefined undefined = taint_get(warp, op, first_of_c + i / parts, lane);
            if (undefined.bits >> i % parts * bits & low_bits(bits))
                *element_in(taints, i, lane) = undefined.taint | TAINT_COMPUTED;
        }
    }
    slab_spread_taints(warp, op, product, taints);
    for (unsigned i = 0; i < count; i++) {
        FOR_EACH_BIT (lane, warp->mask) {
            Undefined undefined = {0};
            for (unsigned half = 0; half < parts; half++) {
                Taint taint = *element_in(taints, i * parts + half, lane);
                if (taint) undefined = (Undefined){undefined.bits | low_bits(bits) << half * bits, taint};
            }
            frame_set_taint(warp, warp->frame, op->info->operands[i], ROW_32, lane, undefined);
        }
    }
}

static void multiply(Warp *warp, const Op *op, unsigned first_of_c, SlabProduct *product, bool loads, bool stores) {
    product->faults = warp->block->tensor_cores->scratch.faults;
    if (!first_of_c)
        memset(product->sums, 0, product->columns * sizeof *product->sums);
    else if (loads)
        load_sums(warp, op, first_of_c, product);
    warp_launch(warp)->handlers->slab_kernel->multiply(product);
    if (stores) store_sums(warp, op, product);
    if (UNLIKELY(product->has_faults || product->a->tainted || product->b->tainted ||
                 (first_of_c && has_tainted_sums(warp, op, first_of_c))))
        spread_taints(warp, op, first_of_c, product);
    else
        for (unsigned i = 0; warp->frame->taints.rows && i < op->info->outputs; i++)
            frame_clear_taint(warp, warp->frame, op->info->operands[i], warp->mask);
}

void fragment_multiply(Warp *warp, const Op *op, unsigned first_of_c, SlabProduct *product) {
    product->sums = warp->block->tensor_cores->scratch.sums;
    multiply(warp, op, first_of_c, product, true, true);
}

void fragment_multiply_in_series(Warp *warp, const Op *op, unsigned first_of_c, SlabProduct *product,
                                 bool is_continued) {
    TensorCores *cores = warp->block->tensor_cores;
    bool was_held = cores->queues[warp->index].holds_sums, is_held = is_continued && warp->mask == ALL_LANES;
    cores->queues[warp->index].holds_sums = is_held;
    product->sums = was_held || is_held ? cores->held_sums[warp->index] : cores->scratch.sums;
    multiply(warp, op, first_of_c, product, !was_held, !is_held);
}
