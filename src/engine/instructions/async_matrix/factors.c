#include "engine/instructions/async_matrix/factors.h"

#include "base/invariant.h"
#include "engine/checks/bad_values.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/options.h"

void packed_begin(PackedLines *packed, unsigned lines, unsigned line_bytes) {
    ASSERT(lines <= MAX_COLUMNS && line_bytes <= MAX_LINE_BYTES);
    packed->lines = lines;
    packed->line_bytes = line_bytes;
    packed->tainted = false;
}

void packed_taint(PackedLines *packed, size_t byte, Taint taint) {
    if (!packed->tainted) memset(packed->taints, 0, sizeof(Taint) * packed->lines * packed->line_bytes);
    packed->tainted = true;
    packed->taints[byte] = taint;
}

void packed_taint_word(PackedLines *packed, size_t first_byte, Undefined undefined) {
    for (unsigned byte = 0; byte < sizeof(uint32_t); byte++)
        if (undefined.bits >> 8 * byte & UINT8_MAX) packed_taint(packed, first_byte + byte, undefined.taint);
}

static int least_exponent_of(PtxType type) {
    return type == PTX_F16 || type == PTX_E5M2 ? -14 : type == PTX_E4M3 ? -6 : -126;
}

void factors_decode(Factors *factors, const SlabKernel *kernel, const PackedLines *packed, ElementFormat format) {
    factors->lines = packed->lines;
    factors->terms = packed->line_bytes * 8 / format.bits;
    factors->least_exponent = least_exponent_of(format.type);
    factors->tainted = packed->tainted;
    factors->is_sparse = false;
    ASSERT(factors->terms <= MAX_TERMS);
    kernel->decode(packed, format, factors->values);
    for (size_t i = 0; packed->tainted && i < (size_t)factors->lines * factors->terms; i++) {
        Taint taint = 0;
        for (size_t bit = i * format.bits; bit < (i + 1) * format.bits && !taint; bit += 8)
            taint = packed->taints[bit / 8];
        factors->taints[i] = taint;
    }
}

void factors_negate(Factors *factors) {
    for (size_t i = 0; i < (size_t)factors->lines * factors->terms; i++) factors->values[i] = -factors->values[i];
}

unsigned scales_in_line(const PtxInstruction *instruction) {
    if (!ptx_has(instruction, PTX_MOD_BLOCK_SCALE)) return 0;
    if (ptx_has(instruction, PTX_MOD_SCALE_VEC_4X) || ptx_has(instruction, PTX_MOD_BLOCK16)) return 4;
    return ptx_has(instruction, PTX_MOD_KIND_MXF8F6F4) ? 1 : 2;
}

void factors_scale(Factors *factors, unsigned line, const LineScales *scales) {
    size_t terms = factors->terms / scales->count, start = (size_t)line * factors->terms;
    factors->least_exponent = least_exponent_of(PTX_F32);
    for (unsigned byte = scales->first_byte; byte < scales->first_byte + scales->count; byte++, start += terms) {
        float scale = (float)float_decode(scales->type, scales->word >> byte % 4 * 8 & UINT8_MAX);
        for (size_t i = start; i < start + terms; i++) factors->values[i] *= scale;
        if (!(scales->undefined.bits >> byte % 4 * 8 & UINT8_MAX)) continue;
        if (!factors->tainted) memset(factors->taints, 0, sizeof(Taint) * factors->lines * factors->terms);
        factors->tainted = true;
        for (size_t i = start; i < start + terms; i++)
            factors->taints[i] = factors->taints[i] ?: scales->undefined.taint;
    }
}

void factors_spread(Factors *a, const uint64_t metadata[SLAB_ROWS], ElementFormat format) {
    unsigned terms_per_unit_pair = (format.bits > 8 ? 32 : 16) / format.bits;
    unsigned kept = a->terms, count = SLAB_ROWS * kept;
    ASSERT(a->lines == SLAB_ROWS && 2 * kept <= MAX_TERMS);
    float values[SLAB_ROWS * MAX_TERMS / 2];
    Taint taints[SLAB_ROWS * MAX_TERMS / 2];
    memcpy(values, a->values, count * sizeof *values);
    memset(a->values, 0, sizeof *values * 2 * count);
    memset(a->is_kept, 0, sizeof *a->is_kept * 2 * count);
    if (a->tainted) {
        memcpy(taints, a->taints, count * sizeof *taints);
        memset(a->taints, 0, sizeof *taints * 2 * count);
    }
    a->terms = 2 * kept;
    a->is_sparse = true;
    for (unsigned row = 0; row < SLAB_ROWS; row++) {
        for (unsigned term = 0; term < kept; term++) {
            unsigned unit = 2 * term / terms_per_unit_pair, within = 2 * term % terms_per_unit_pair;
            unsigned place = unit / 2 * 4 + (metadata[row] >> 2 * unit & 3);
            unsigned to = row * a->terms + (place * terms_per_unit_pair + within) / 2;
            a->values[to] = values[row * kept + term];
            a->is_kept[to] = true;
            if (a->tainted) a->taints[to] = taints[row * kept + term];
        }
    }
}

static Taint taint_of_sum(const SlabProduct *product, size_t row, size_t column) {
    const Factors *a = product->a, *b = product->b;
    for (size_t i = row * a->terms, j = column * a->terms; i < (row + 1) * a->terms; i++, j++) {
        Taint of_a = a->tainted ? a->taints[i] : 0, of_b = b->tainted ? b->taints[j] : 0;
        if (!(of_a | of_b) || (a->is_sparse && !a->is_kept[i])) continue;
        if (product->type == PTX_S32 && ((!of_a && a->values[i] == 0) || (!of_b && b->values[j] == 0))) continue;
        return (of_a ?: of_b) | TAINT_COMPUTED;
    }
    return 0;
}

static bool line_is_tainted(const Factors *factors, size_t line) {
    Taint any = 0;
    for (size_t term = 0; factors->tainted && term < factors->terms; term++)
        any |= factors->taints[line * factors->terms + term];
    return any;
}

static Taint taint_of_fault(Warp *warp, const Op *op, PtxType type, uint32_t sum) {
    double result = float_decode(type, sum);
    Birth birth = {result != result ? FAULT_NAN : FAULT_INFINITY, .type = type, .result = result};
    return engine_checks(CHECK_ARITHMETIC) ? bad_value_intern(warp, op, __builtin_ctz(warp->mask), birth) : 0;
}

void slab_spread_taints(Warp *warp, const Op *op, const SlabProduct *product, SlabColumn *taints) {
    uint32_t rows = 0;
    for (unsigned row = 0; row < SLAB_ROWS; row++) rows |= (uint32_t)line_is_tainted(product->a, row) << row;
    for (unsigned column = 0; column < product->columns; column++) {
        unsigned line = product->first_column + column;
        FOR_EACH_BIT (row, line_is_tainted(product->b, line) ? low_bits(SLAB_ROWS) : rows)
            if (!taints[column][row]) taints[column][row] = taint_of_sum(product, row, line);
        FOR_EACH_BIT (row, product->has_faults ? product->faults[column] : 0)
            if (!taints[column][row])
                taints[column][row] = taint_of_fault(warp, op, product->type, product->sums[column][row]);
    }
}
