#include "engine/instructions/atomic_sums.h"

#include "check/arithmetic/nonfinite.h"
#include "engine/checks/bad_values.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/rows.h"

#include <string.h>

static NOINLINE void judge_sum(Transfer *transfer, PtxType type, size_t element, unsigned lane, uint64_t old,
                               uint64_t added) {
    const FloatLayout *layout = float_layout_of(type);
    for (unsigned part = 0, size = layout->bits / 8; part < layout->count; part++) {
        uint64_t a = float_element(layout, old, part), b = float_element(layout, added, part);
        double first = float_decode(layout->element, a), second = float_decode(layout->element, b);
        uint64_t sum = float_encode(layout->element, first + second, ROUND_NEAREST, false);
        bool has_mask = float_is_mask(layout, a) || float_is_mask(layout, b);
        Finiteness made = finiteness_of(layout, sum);
        uint8_t undefined[MAX_PAYLOAD_BYTES] = {0};
        LoadedNan held = {a, layout->element};
        TypedWrite writer =
            finiteness_of(layout, a) == IS_NAN
                ? writer_in_allocation(transfer->access.allocation, access_offset(&transfer->access, lane), held)
                : (TypedWrite){0};
        if (!writer.site && (made <= max_u64(finiteness_of(layout, a), finiteness_of(layout, b)) || has_mask)) continue;
        // Bytes with a taint keep it; in a pair or a vector, that of a neighbour serves.
        Taint taint = transfer_get_undefined(transfer, lane, undefined)
                          ?: bad_value_loaded(transfer->warp, transfer->op, lane, held, writer)
                          ?: bad_value_intern(transfer->warp, transfer->op, lane,
                                              (Birth){made == IS_NAN ? FAULT_NAN : FAULT_INFINITY,
                                                      .operation = PTX_OP_ADD,
                                                      layout->element,
                                                      2,
                                                      {first, second},
                                                      float_decode(layout->element, sum)});
        memset(undefined + (element * layout->count + part) * size, UINT8_MAX, size);
        if (taint) transfer_put_undefined(transfer, lane, undefined, taint);
    }
}

// A sum can fail to be finite only if a term lies in the upper half of its type's range.
static ALWAYS_INLINE bool has_large_term(const FloatLayout *layout, uint64_t old, uint64_t added) {
    uint64_t ones = layout->count > 1 ? 1 | (uint64_t)1 << layout->bits : 1;
    uint64_t signs = ones << (layout->bits - 1u) % 64, magnitudes = signs - ones;
    uint64_t half_of_range = layout->infinity - (layout->infinity & -layout->infinity);
    uint64_t gaps = signs - ones * half_of_range;
    return (((old & magnitudes) + gaps) | ((added & magnitudes) + gaps)) & signs;
}

void atomic_sums_watch(Transfer *transfer, PtxType type, size_t element, const uint64_t *olds) {
    const FloatLayout layout = *float_layout_of(type);
    if (!layout.count) return;
    const Op *op = transfer->op;
    const void *row = op_row(op, transfer->warp->registers, op->info->outputs + 1 + element);
    FOR_EACH_BIT (lane, transfer->access.mask) {
        uint64_t added = row_read(row, layout.bits == 64 ? ROW_64 : ROW_32, lane);
        if (UNLIKELY(has_large_term(&layout, olds[lane], added)))
            judge_sum(transfer, type, element, lane, olds[lane], added);
    }
}

void atomic_sums_watch_one(Transfer *transfer, PtxType type, size_t element, uint64_t old, uint64_t added) {
    const FloatLayout *layout = float_layout_of(type);
    if (layout->count && UNLIKELY(has_large_term(layout, old, added)))
        judge_sum(transfer, type, element, __builtin_ctz(transfer->access.mask), old, added);
}
