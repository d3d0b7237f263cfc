// A sum is made bad by a tensor core if it is worse than its row of A, its column of B and its element of C.
#include "engine/checks/bad_values.h"
#include "engine/checks/taint.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/instructions/matrix/fragment.h"
#include "engine/instructions/watch.h"
#include "engine/rows.h"

enum { LONGEST_SIDE = 32 };

// The outputs as they were, since they may be inputs too.
typedef struct KeptRows {
    _Alignas(64) uint8_t rows[MAX_REGISTERS][2 * ROW_BYTES];
} KeptRows;

// The worst of the elements that go into a sum. One with a taint makes nothing, since the sum gets that taint.
typedef struct Terms {
    Finiteness worst;
    Taint loaded; // of a NaN among them whose bytes were written as another type
} Terms;

typedef struct ProductScan {
    const Op *op;
    Warp *warp;
    const KeptRows *kept;
    MatrixMode mode;
    Terms terms[MATRIX_D][LONGEST_SIDE][LONGEST_SIDE]; // A's are all in column 0, and B's in row 0
} ProductScan;

// A fragment's registers are full of elements.
static FloatLayout layout_in_fragment(PtxType type) {
    FloatLayout layout = *float_layout_of(type);
    if (layout.count && layout.bits < 32) layout.count = 32 / layout.bits;
    return layout;
}

// The four products of the first tensor cores count as one sum.
static void find_places(const ProductScan *scan, Matrix which, FragmentLayout *places) {
    Fragment fragment = fragment_of(scan->mode, which);
    bool has_rows = which != MATRIX_B && !is_fourfold(scan->mode),
         has_columns = which != MATRIX_A && !is_fourfold(scan->mode);
    fragment_places(&fragment, has_rows ? LONGEST_SIDE : 0, has_columns, places);
}

static void scan_operand(ProductScan *scan, Matrix which, unsigned first) {
    const Op *op = scan->op;
    FloatLayout layout = layout_in_fragment(scan->mode.types[which]);
    FragmentLayout places;
    find_places(scan, which, &places);
    for (unsigned i = 0, count = fragment_of(scan->mode, which).registers; i < count; i++) {
        const void *row = op_row(op, scan->warp->registers, first + i);
        for (unsigned output = 0; output < op->info->outputs; output++)
            if (op->info->operands[output] == op->info->operands[first + i]) row = scan->kept->rows[output];
        FOR_EACH_LANE (lane) {
            uint64_t value = row_read(row, layout.bits == 64 ? ROW_64 : ROW_32, lane);
            uint64_t undefined = taint_get(scan->warp, op, first + i, lane).bits;
            for (unsigned part = 0; part < layout.count; part++) {
                int64_t place = places.lanes[lane] + places.elements[i * layout.count + part];
                Terms *terms = &scan->terms[which][place / LONGEST_SIDE][place % LONGEST_SIDE];
                LoadedNan element = {float_element(&layout, value, part), layout.element};
                bool is_tainted = float_element(&layout, undefined, part);
                Finiteness finiteness = finiteness_of(&layout, element.bits);
                terms->worst = max_u64(terms->worst, is_tainted ? IS_NAN : finiteness);
                if (finiteness == IS_NAN && !is_tainted && !terms->loaded)
                    terms->loaded = bad_value_loaded(scan->warp, op, lane, element,
                                                     writer_of_operand(scan->warp, op, first + i, element));
            }
        }
    }
}

static Taint judge_sum(const ProductScan *scan, int64_t place, unsigned lane, const FloatLayout *layout, uint64_t sum) {
    size_t row = place / LONGEST_SIDE, column = place % LONGEST_SIDE;
    Terms a = scan->terms[MATRIX_A][row][0], b = scan->terms[MATRIX_B][0][column],
          c = scan->terms[MATRIX_C][row][column];
    Finiteness made = finiteness_of(layout, sum);
    if (made <= max_u64(max_u64(a.worst, b.worst), c.worst)) return made ? a.loaded ?: b.loaded ?: c.loaded : 0;
    return bad_value_intern(scan->warp, scan->op, lane,
                            (Birth){made == IS_NAN ? FAULT_NAN : FAULT_INFINITY, .type = layout->element,
                                    .result = float_decode(layout->element, sum)});
}

static NOINLINE void judge_product(const Op *op, Warp *warp, const KeptRows *kept, LaneMask mask) {
    ProductScan scan = {op, warp, kept, matrix_mode_of(op)};
    for (unsigned which = MATRIX_A, at = op->info->outputs; which <= MATRIX_C;
         at += fragment_of(scan.mode, which++).operands)
        scan_operand(&scan, which, at);
    FloatLayout layout = layout_in_fragment(scan.mode.types[MATRIX_D]);
    FragmentLayout places;
    find_places(&scan, MATRIX_D, &places);
    for (unsigned i = 0; i < op->info->outputs; i++) {
        FOR_EACH_BIT (lane, mask) {
            Undefined made = {0};
            for (unsigned part = 0; part < layout.count; part++) {
                uint64_t sum = float_element(&layout, operand_read(op, warp->registers, i, lane), part);
                Taint taint =
                    judge_sum(&scan, places.lanes[lane] + places.elements[i * layout.count + part], lane, &layout, sum);
                if (taint) made = (Undefined){made.bits | float_element_mask(&layout) << part * layout.bits, taint};
            }
            taint_set(warp, op, i, lane, made);
        }
    }
}

const Op *watch_product(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    const OpInfo *info = op->info;
    FloatLayout layout = layout_in_fragment(matrix_mode_of(op).types[MATRIX_D]);
    bool is_wide = layout.bits == 64, is_found = false;
    KeptRows kept;
    for (unsigned i = 0; i < info->outputs; i++)
        for (unsigned half = 0; half <= is_wide; half++)
            memcpy(kept.rows[i] + (size_t)half * ROW_BYTES,
                   (uint8_t *)op_row(op, registers, i) + (size_t)half * ROW_BYTES, ROW_BYTES);
    const Op *next = info->unwatched(op, warp, registers, mask);
    for (unsigned i = 0; layout.count && i < info->outputs; i++)
        is_found |= row_has_nonfinite(op_row(op, registers, i), &layout, is_wide);
    if (UNLIKELY(is_found)) judge_product(op, warp, &kept, mask);
    return next;
}
