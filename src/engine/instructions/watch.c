// Each test is a glance at one row. Only when that finds something are the lanes looked at, one by one. A lane whose
// operands have a taint makes nothing: its result has that taint.
#include "engine/instructions/watch.h"

#include "check/arithmetic/nonfinite.h"
#include "engine/checks/bad_values.h"
#include "engine/checks/taint.h"
#include "engine/checks/writers.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/rows.h"

#include <math.h>

// An op's first output as it was, since that may be one of its inputs.
typedef struct Overwritten {
    _Alignas(64) uint8_t row[2 * ROW_BYTES];
} Overwritten;

static ALWAYS_INLINE void keep_overwritten(Overwritten *kept, const Op *op, uint8_t *registers, bool is_wide) {
    const int32_t *places = op->operands;
    if (places[0] != places[1] && places[0] != places[2] && places[0] != places[3]) return;
    memcpy(kept->row, registers + places[0], ROW_BYTES);
    if (is_wide) memcpy(kept->row + ROW_BYTES, registers + places[0] + ROW_BYTES, ROW_BYTES);
}

static uint64_t input_before(const Overwritten *kept, const Op *op, uint8_t *registers, unsigned input, unsigned lane) {
    const void *row = op->operands[input] == op->operands[0] ? kept->row : op_input(op, registers, input);
    return row_read(row, row_class_of(op->info->types[input]), lane);
}

static LaneMask untainted_lanes(const Warp *warp, const Op *op, LaneMask lanes) {
    for (unsigned i = op->info->outputs; warp->tainted_rows && i < op->info->count; i++)
        lanes &= ~frame_tainted(warp->frame, op->info->operands[i]);
    return lanes;
}

static bool is_made_of_constants(const Warp *warp, const Op *op) {
    IR_EACH_INPUT (input, op->info->ir)
        if (!ir_is_immediate(&warp->frame->code->ir, *input)) return false;
    return true;
}

// The operands of one element of a result.
typedef struct FloatOperands {
    unsigned count, places[FAULT_OPERANDS];
    const FloatLayout *layout;
    uint64_t bits[FAULT_OPERANDS];
    Finiteness worst;
    bool has_mask;
} FloatOperands;

static ALWAYS_INLINE FloatOperands operands_of(const Overwritten *kept, const Op *op, uint8_t *registers, unsigned lane,
                                               unsigned part) {
    const FloatLayout *layout = float_layout_of(op->info->types[1]);
    FloatOperands found = {.layout = layout};
    // A conversion that packs two numbers takes the high one first.
    bool packs = float_layout_of(op->info->types[0])->count > layout->count;
    for (unsigned at = packs ? 2 - part : 1; at < (packs ? 3 - part : op->info->count); at++) {
        uint64_t bits = float_element(layout, input_before(kept, op, registers, at, lane), packs ? 0 : part);
        found.worst = max_u64(found.worst, finiteness_of(layout, bits));
        found.has_mask |= float_is_mask(layout, bits);
        found.places[found.count] = at;
        found.bits[found.count++] = bits;
    }
    return found;
}

static NOINLINE Taint intern_float(Warp *warp, const Op *op, unsigned lane, uint64_t result,
                                   const FloatOperands *operands) {
    const FloatLayout *layout = float_layout_of(op->info->types[0]);
    Birth birth = {finiteness_of(layout, result) == IS_NAN ? FAULT_NAN : FAULT_INFINITY, .type = layout->element,
                   operands->count, .result = float_decode(layout->element, result)};
    for (unsigned i = 0; i < operands->count; i++)
        birth.operands[i] = float_decode(operands->layout->element, operands->bits[i]);
    return bad_value_intern(warp, op, lane, birth);
}

static Taint judge_loaded(Warp *warp, const Op *op, unsigned lane, const FloatOperands *operands) {
    Taint taint = 0;
    for (unsigned i = 0; i < operands->count && !taint; i++) {
        LoadedNan nan = {operands->bits[i], operands->layout->element};
        if (finiteness_of(operands->layout, nan.bits) == IS_NAN)
            taint = bad_value_loaded(warp, op, lane, nan, writer_of_operand(warp, op, operands->places[i], nan));
    }
    return taint;
}

// Most often it only passes on a mask or a fill, so that is found out first.
static ALWAYS_INLINE Taint judge_element(Warp *warp, const Op *op, const Overwritten *kept, unsigned lane,
                                         unsigned part, uint64_t result) {
    Finiteness finiteness = finiteness_of(float_layout_of(op->info->types[0]), result);
    FloatOperands operands = operands_of(kept, op, warp->registers, lane, part);
    if (operands.worst == IS_NAN) return judge_loaded(warp, op, lane, &operands);
    if (finiteness <= operands.worst || (finiteness == IS_INFINITE && operands.has_mask)) return 0;
    return is_made_of_constants(warp, op) ? 0 : intern_float(warp, op, lane, result, &operands);
}

// Once a line has made too many values to keep apart, one example serves all its lanes. Gives those that are left.
static LaneMask judge_as_one(const Op *op, Warp *warp, const Overwritten *kept, LaneMask lanes) {
    if (!lanes) return 0;
    const FloatLayout *layout = float_layout_of(op->info->types[0]);
    unsigned first = __builtin_ctz(lanes);
    Taint taint =
        judge_element(warp, op, kept, first, 0, float_element(layout, operand_read(op, warp->registers, 0, first), 0));
    LaneMask served = !taint || fault_is_example(taint) ? lanes : 1u << first;
    if (taint) taint_set_lanes(warp, op, 0, served, (Undefined){float_element_mask(layout), taint});
    return lanes & ~served;
}

// For results and operands of one element. Gives the lanes that are still to be judged one by one.
static LaneMask judge_rows(const Op *op, Warp *warp, const Overwritten *kept, LaneMask lanes) {
    const FloatLayout *layout = float_layout_of(op->info->types[0]), *given = float_layout_of(op->info->types[1]);
    LaneMask given_bad = 0, given_nans = 0;
    for (unsigned i = 1; i < op->info->count; i++) {
        const void *row = op->operands[i] == op->operands[0] ? kept->row : op_input(op, warp->registers, i);
        given_bad |= row_lanes_above(row, given, given->largest - float_is_mask(given, given->largest));
        given_nans |= row_lanes_above(row, given, given->infinity);
    }
    const void *results = op_output(op, warp->registers, 0);
    LaneMask nans = lanes & row_lanes_above(results, layout, layout->infinity);
    LaneMask infinities = lanes & row_lanes_above(results, layout, layout->largest) & ~nans;
    return judge_as_one(op, warp, kept, infinities & ~given_bad) | judge_as_one(op, warp, kept, nans & ~given_nans) |
           (nans & given_nans);
}

static NOINLINE void judge_floats(const Op *op, Warp *warp, const Overwritten *kept, LaneMask mask) {
    const FloatLayout *layout = float_layout_of(op->info->types[0]), *given = float_layout_of(op->info->types[1]);
    LaneMask lanes = untainted_lanes(warp, op, mask);
    if (lanes && layout->count == 1 && given->count == 1) lanes = judge_rows(op, warp, kept, lanes);
    FOR_EACH_BIT (lane, lanes) {
        uint64_t value = operand_read(op, warp->registers, 0, lane);
        Undefined made = {0};
        for (unsigned part = 0; part < layout->count; part++) {
            uint64_t result = float_element(layout, value, part);
            Taint taint = finiteness_of(layout, result) ? judge_element(warp, op, kept, lane, part, result) : 0;
            if (taint) made = (Undefined){made.bits | float_element_mask(layout) << part * layout->bits, taint};
        }
        if (made.bits) taint_set(warp, op, 0, lane, made);
    }
}

static ALWAYS_INLINE void run_as(const FloatLayout *layout, const Op *op, Warp *warp, uint8_t *registers,
                                 LaneMask mask) {
    bool is_wide = layout->bits * layout->count > 32;
    Overwritten kept;
    keep_overwritten(&kept, op, registers, is_wide);
    op->info->unwatched(op, warp, registers, mask);
    // checks/taint.c tries some conversions on rows of its own.
    if (UNLIKELY(row_has_nonfinite(op_output(op, registers, 0), layout, is_wide)) && registers == warp->registers)
        judge_floats(op, warp, &kept, mask);
}

static const Op *run_float(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    PtxType type = op->info->types[0];
    if (LIKELY(type == PTX_F32))
        run_as(float_layout_of(PTX_F32), op, warp, registers, mask);
    else
        run_as(float_layout_of(type), op, warp, registers, mask);
    return op + 1;
}

// The predicate gets the taint, and passes it on to what it chooses if that is no finite fp8.
static const Op *run_fp8_limit(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    op->info->unwatched(op, warp, registers, mask);
    FOR_EACH_BIT (lane, untainted_lanes(warp, op, mask & *(const LaneMask *)op_output(op, registers, 0))) {
        double magnitude = f64_from_bits(lane64(op, registers, 1, lane));
        bool is_e4m3 = lane64(op, registers, 2, lane) == FP8_E4M3_LIMIT;
        Birth birth = {is_e4m3 ? FAULT_NAN : FAULT_INFINITY,
                       .operation = PTX_OP_CVT,
                       is_e4m3 ? PTX_E4M3 : PTX_E5M2,
                       1,
                       {magnitude},
                       is_e4m3 ? NAN : INFINITY};
        Taint taint = isfinite(magnitude) ? bad_value_intern(warp, op, lane, birth) : 0;
        if (taint) taint_set(warp, op, 0, lane, (Undefined){1, taint});
    }
    return op + 1;
}

static long double integer_operand(const Op *op, uint8_t *registers, unsigned operand, unsigned lane) {
    PtxType type = op->info->types[operand];
    int64_t value = extend_bits(operand_read(op, registers, operand, lane), ptx_type_bits(type), type_is_signed(type));
    return type_is_signed(type) ? (long double)value : (long double)(uint64_t)value;
}

static NOINLINE const Op *judge_division(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    long double dividends[WARP_SIZE];
    LaneMask by_zero = 0;
    FOR_EACH_BIT (lane, untainted_lanes(warp, op, mask)) {
        if (operand_read(op, registers, 2, lane) & low_bits(ptx_type_bits(op->info->types[2]))) continue;
        by_zero |= 1u << lane;
        dividends[lane] = integer_operand(op, registers, 1, lane);
    }
    op->info->unwatched(op, warp, registers, mask);
    FOR_EACH_BIT (lane, by_zero) {
        Birth birth = {
            FAULT_QUOTIENT, .type = op->info->types[0], 2, {dividends[lane]}, integer_operand(op, registers, 0, lane)};
        Taint taint = bad_value_intern(warp, op, lane, birth);
        if (taint) taint_set(warp, op, 0, lane, (Undefined){UINT64_MAX, taint});
    }
    return op + 1;
}

static const Op *run_division(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    PtxType type = op->info->types[2];
    const uint32_t *words = op_input(op, registers, 2);
    uint32_t used = type == PTX_S16 || type == PTX_U16 ? UINT16_MAX : UINT32_MAX, zeros = 0;
    if (row_class_of(type) == ROW_64)
        FOR_EACH_LANE (lane) zeros |= !(words[(size_t)2 * lane] | words[(size_t)2 * lane + 1]);
    else
        FOR_EACH_LANE (lane) zeros |= !(words[lane] & used);
    return (UNLIKELY(zeros) ? judge_division : op->info->unwatched)(op, warp, registers, mask);
}

// Unsigned arithmetic subtracts by adding, so a number that is close to 2^32 counts as a negative one.
static int64_t index_operand(const Op *op, uint8_t *registers, unsigned operand, unsigned lane) {
    enum { NEGATIVES = 1 << 28 };
    uint32_t bits = operand < op->info->count ? lane32(op, registers, operand, lane) : 0;
    return op->info->is_signed_index ? (int32_t)bits : (int64_t)(uint32_t)(bits + NEGATIVES) - NEGATIVES;
}

static unsigned bits_needed(const Op *op, uint8_t *registers, unsigned operand) {
    if (operand >= op->info->count) return 0;
    const int32_t *lanes = op_input(op, registers, operand);
    uint32_t all = 1;
    FOR_EACH_LANE (lane) all |= lanes[lane] ^ lanes[lane] >> 31;
    return 32 - __builtin_clz(all);
}

static bool may_wrap(const Op *op, uint8_t *registers) {
    enum { SAFE_BITS = 27 };
    unsigned a = bits_needed(op, registers, 1), b = bits_needed(op, registers, 2);
    unsigned most = opcode_of(op) == IR_ADD ? max_u64(a, b) : a + (opcode_of(op) == IR_SHL ? 1u << min_u64(b, 5) : b);
    return max_u64(most, bits_needed(op, registers, 3)) > SAFE_BITS;
}

static const Op *run_index(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    const OpInfo *info = op->info;
    bool is_watched = info->watch == WATCH_SCALING || warp_launch(warp)->watches_indices;
    LaneMask untainted = untainted_lanes(warp, op, mask);
    FOR_EACH_BIT (lane, is_watched && may_wrap(op, registers) ? mask : 0) {
        int64_t a = index_operand(op, registers, 1, lane), b = index_operand(op, registers, 2, lane),
                c = index_operand(op, registers, 3, lane);
        __int128 exact = opcode_of(op) == IR_ADD   ? a + b
                         : opcode_of(op) == IR_SHL ? (__int128)a * ((int64_t)1 << min_u64(b, 32))
                                                   : (__int128)a * b + c;
        if (LIKELY(exact >= INT32_MIN && exact <= (info->is_signed_index ? INT32_MAX : UINT32_MAX))) continue;
        // A wrapped index that wraps back is right again.
        if (!(untainted >> lane & 1)) {
            if (exact < 0 && opcode_of(op) == IR_ADD) bad_index_mend(warp, lane);
            continue;
        }
        int64_t result = info->is_signed_index ? (int64_t)(int32_t)exact : (int64_t)(uint32_t)exact;
        Birth birth = {FAULT_INDEX, .type = info->types[0], info->count - 1, {a, b, c}, result};
        Taint taint = exact > 0 ? bad_value_intern(warp, op, lane, birth) : 0;
        if (taint) taint_set(warp, op, 0, lane, (Undefined){UINT64_MAX, taint});
    }
    return info->unwatched(op, warp, registers, mask);
}

Handler *watch_handler(Watch watch) {
    static Handler *const handlers[] = {
        [WATCH_FLOAT] = run_float,      [WATCH_FP8] = run_fp8_limit, [WATCH_PRODUCT] = watch_product,
        [WATCH_DIVISOR] = run_division, [WATCH_SCALING] = run_index, [WATCH_INDEX] = run_index};
    return handlers[watch];
}
