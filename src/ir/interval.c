#include "ir/interval.h"

enum { CONSTANT_STRIDE = 63 };

// A range of true integers, before they wrap.
typedef __int128 Exact;
typedef struct ExactRange {
    Exact low, high;
    unsigned stride_bits;
} ExactRange;

static Exact power(unsigned bits) { return (Exact)1 << bits; }
static Exact least(Exact a, Exact b) { return a < b ? a : b; }
static Exact most(Exact a, Exact b) { return a > b ? a : b; }
static unsigned zero_bits(Exact value) { return __builtin_ctzll((uint64_t)value | 1ull << CONSTANT_STRIDE); }
static unsigned common_zero_bits(ExactRange range) { return min_u64(range.stride_bits, zero_bits(range.low)); }
static ExactRange exact(IrRange range) { return (ExactRange){range.low, range.high, range.stride_bits}; }
static ExactRange point(Exact value) { return (ExactRange){value, value, CONSTANT_STRIDE}; }

// The numbers from `low` to `high` that are on the stride of `like`.
static ExactRange on_stride(Exact low, Exact high, ExactRange like) {
    Exact mask = power(like.stride_bits) - 1;
    return (ExactRange){low + ((like.low - low) & mask), high - ((high - like.low) & mask), like.stride_bits};
}

// Modulo 2^bits, as numbers from `first` on.
static ExactRange wrap(ExactRange range, unsigned bits, Exact first) {
    Exact turns = ((range.low - first) >> bits) * power(bits);
    if (range.high - turns < first + power(bits))
        return (ExactRange){range.low - turns, range.high - turns, range.stride_bits};
    range.stride_bits = min_u64(range.stride_bits, bits);
    return on_stride(first, first + power(bits) - 1, range);
}

static IrRange stored(ExactRange range, unsigned bits, uint32_t origin) {
    if (range.low > range.high) return ir_no_values;
    range = wrap(range, bits, -power(bits - 1));
    return (IrRange){(int64_t)range.low, (int64_t)range.high, origin,
                     range.low == range.high ? CONSTANT_STRIDE : min_u64(range.stride_bits, CONSTANT_STRIDE)};
}

static ExactRange anything(void) { return (ExactRange){INT64_MIN, INT64_MAX}; }
static unsigned width_of(PtxType type) { return max_u64(min_u64(ptx_type_bits(type), 64), 1); }

static ExactRange wrap_to(ExactRange range, PtxType type) {
    unsigned bits = width_of(type);
    return wrap(range, bits, ptx_type_class(type) == PTX_CLASS_SIGNED ? -power(bits - 1) : 0);
}

// As an instruction of this type reads it. An address may be any number.
static ExactRange read_as(IrRange range, PtxType type) {
    return wrap_to(range.origin ? anything() : exact(range), type);
}

IrRange ir_range_of_type(PtxType type, unsigned bits) { return stored(wrap_to(anything(), type), bits, 0); }
IrRange ir_range_between(int64_t low, int64_t high) { return stored((ExactRange){low, high}, 64, 0); }
IrRange ir_range_convert(IrRange range, PtxType type, unsigned bits) { return stored(read_as(range, type), bits, 0); }

static ExactRange sum(ExactRange a, ExactRange b) {
    return (ExactRange){a.low + b.low, a.high + b.high, min_u64(a.stride_bits, b.stride_bits)};
}

static ExactRange negative(ExactRange a) { return (ExactRange){-a.high, -a.low, a.stride_bits}; }

IrRange ir_range_shift(IrRange range, int64_t distance) {
    ExactRange moved = sum(exact(range), point(distance));
    return moved.low < INT64_MIN || moved.high > INT64_MAX ? stored(anything(), 64, 0)
                                                           : stored(moved, 64, range.origin);
}

static ExactRange hull(ExactRange a, ExactRange b) {
    return (ExactRange){least(a.low, b.low), most(a.high, b.high),
                        min_u64(min_u64(a.stride_bits, b.stride_bits), zero_bits(a.low - b.low))};
}

IrRange ir_range_join(IrRange a, IrRange b) {
    if (ir_range_is_empty(a) || ir_range_is_empty(b)) return ir_range_is_empty(a) ? b : a;
    if (a.origin != b.origin) return stored(anything(), 64, 0);
    ExactRange both = hull(exact(a), exact(b));
    return (IrRange){(int64_t)both.low, (int64_t)both.high, a.origin, both.stride_bits};
}

IrRange ir_range_meet(IrRange a, IrRange b) {
    if (ir_range_is_empty(a) || ir_range_is_empty(b)) return ir_no_values;
    if (a.origin != b.origin) return a.origin ? a : b;
    return stored(on_stride(most(a.low, b.low), least(a.high, b.high), exact(a.stride_bits > b.stride_bits ? a : b)),
                  64, a.origin);
}

bool ir_range_covers(IrRange whole, IrRange part) {
    IrRange both = ir_range_join(whole, part);
    return both.low == whole.low && both.high == whole.high && both.origin == whole.origin &&
           both.stride_bits == whole.stride_bits;
}

IrRange ir_range_widen(IrRange before, IrRange now, IrRange limit, unsigned bits) {
    IrRange both = ir_range_join(before, now);
    if (ir_range_is_empty(before)) return both;
    Exact low = both.low, high = both.high;
    if (limit.low < 0 && low >= 0) limit.low = 0;
    if (low < before.low) low = limit.low <= low && !both.origin ? limit.low : least(low, -power(bits - 1));
    if (high > before.high) high = limit.high >= high && !both.origin ? limit.high : most(high, power(bits - 1) - 1);
    return stored(on_stride(low, high, exact(both)), 64, both.origin);
}

// Neither may be wider than 64 bits, and one at most is an unsigned number of that many.
static ExactRange product(ExactRange a, ExactRange b) {
    Exact corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    unsigned stride_bits = min_u64(a.stride_bits + common_zero_bits(b), b.stride_bits + common_zero_bits(a));
    return (ExactRange){least(least(corners[0], corners[1]), least(corners[2], corners[3])),
                        most(most(corners[0], corners[1]), most(corners[2], corners[3])),
                        min_u64(stride_bits, CONSTANT_STRIDE)};
}

// With every bit below its highest set too.
static Exact smeared(Exact value) { return value ? power(64 - __builtin_clzll((uint64_t)value)) - 1 : 0; }
static ExactRange multiples(Exact low, Exact high, unsigned bits) {
    return on_stride(low, high, (ExactRange){.stride_bits = bits});
}

static ExactRange masked(ExactRange a, ExactRange b) {
    if (b.low == b.high && (a.low == a.high || (b.low < 0 && b.low == -power(zero_bits(b.low)))))
        return multiples(a.low & b.low, a.high & b.low, zero_bits(b.low));
    if (a.low < 0 && b.low < 0) return anything();
    Exact high = a.low < 0 ? b.high : b.low < 0 ? a.high : least(a.high, b.high);
    if (a.low >= 0 && b.low == b.high) high = least(high, smeared(a.high) & b.low);
    return multiples(0, high, max_u64(common_zero_bits(a), common_zero_bits(b)));
}

static ExactRange mixed(IrOpcode opcode, ExactRange a, ExactRange b) {
    if (a.low == a.high && b.low == b.high) return point(opcode == IR_OR ? a.low | b.low : a.low ^ b.low);
    // With no bit in common it is a sum, as compilers like to write one.
    if ((b.low >= 0 && b.high < power(common_zero_bits(a))) || (a.low >= 0 && a.high < power(common_zero_bits(b))))
        return sum(a, b);
    if (a.low < 0 || b.low < 0) return anything();
    return multiples(opcode == IR_OR ? most(a.low, b.low) : 0, least(a.high + b.high, smeared(a.high | b.high)),
                     min_u64(common_zero_bits(a), common_zero_bits(b)));
}

static ExactRange shifted_right(ExactRange a, ExactRange by) {
    unsigned fewest = by.low, farthest = by.high;
    return (ExactRange){least(a.low >> fewest, a.low >> farthest), most(a.high >> fewest, a.high >> farthest),
                        fewest == farthest && a.stride_bits > fewest ? a.stride_bits - fewest : 0};
}

static ExactRange remainder_of(ExactRange a, ExactRange b) {
    if (b.low <= 0) return anything();
    if (a.low == a.high && b.low == b.high) return point(a.low % b.low);
    return (ExactRange){most(least(a.low, 0), 1 - b.high), least(most(a.high, 0), b.high - 1)};
}

static ExactRange extremum(bool is_minimum, ExactRange a, ExactRange b) {
    Exact (*choose)(Exact, Exact) = is_minimum ? least : most;
    return (ExactRange){choose(a.low, b.low), choose(a.high, b.high), hull(a, b).stride_bits};
}

static ExactRange field(ExactRange a, ExactRange place, ExactRange length, unsigned bits) {
    if (place.high >= bits || length.high >= bits) return anything();
    return (ExactRange){0, least(shifted_right(a, place).high, power(length.high) - 1)};
}

static bool has_integer_types(const PtxInstruction *instruction) {
    for (size_t i = 0; i < instruction->type_count; i++) {
        unsigned bits = ptx_type_bits(instruction->types[i]);
        if (ptx_type_class(instruction->types[i]) >= PTX_CLASS_FLOAT || bits < 8 || bits > 64) return false;
    }
    return instruction->type_count;
}

bool ir_range_follows(const IrInstruction *instruction) {
    const PtxInstruction *ptx = instruction->ptx;
    if (!ir_has(instruction, IR_COMPUTES) || instruction->outputs != 1 || instruction->count != ptx->operand_count ||
        instruction->count > 4 || !has_integer_types(ptx))
        return false;
    if (instruction->opcode != IR_COMPUTE)
        return instruction->opcode != IR_CONVERT && instruction->opcode != IR_COMPARE;
    if (ptx->operation == PTX_OP_BFE) return ptx_type_class(ptx->types[0]) == PTX_CLASS_UNSIGNED;
    return (ptx->operation == PTX_OP_MIN || ptx->operation == PTX_OP_MAX) && !ptx->modifier_count &&
           instruction->count == 3;
}

// The same bits, as a signed number, which is how a negative offset stays small.
static ExactRange signed_bits(IrRange range, unsigned bits) {
    return wrap(range.origin ? anything() : exact(range), bits, -power(bits - 1));
}

static ExactRange multiply(const PtxInstruction *ptx, const IrRange in[2]) {
    PtxType type = ptx->types[0];
    if (ptx_has(ptx, PTX_MOD_WIDE) && width_of(type) < 64) return product(read_as(in[0], type), read_as(in[1], type));
    return product(signed_bits(in[0], width_of(type)), signed_bits(in[1], width_of(type)));
}

static ExactRange compute_number(const IrInstruction *instruction, const IrRange in[3]) {
    const PtxInstruction *ptx = instruction->ptx;
    PtxType type = ptx->types[0];
    unsigned bits = width_of(type);
    ExactRange a = signed_bits(in[0], bits), b = signed_bits(in[1], bits), by = read_as(in[1], PTX_U32);
    switch (instruction->opcode) {
    case IR_RESIZE: return read_as(in[0], ptx->types[1]);
    case IR_NEG: return negative(a);
    case IR_NOT: return sum(negative(a), point(-1));
    case IR_MUL: return multiply(ptx, in);
    case IR_SHL:
        if (by.high >= bits) return anything();
        return product(a, by.low == by.high ? point(power(by.low)) : multiples(power(by.low), power(by.high), by.low));
    case IR_SHR: return by.high < bits ? shifted_right(read_as(in[0], type), by) : anything();
    case IR_AND: return a.low == a.high ? masked(b, a) : masked(a, b);
    case IR_OR:
    case IR_XOR: return mixed(instruction->opcode, a, b);
    case IR_REM: return remainder_of(read_as(in[0], type), read_as(in[1], type));
    case IR_COMPUTE:
        if (ptx->operation == PTX_OP_BFE) return field(read_as(in[0], type), by, read_as(in[2], PTX_U32), bits);
        return extremum(ptx->operation == PTX_OP_MIN, read_as(in[0], type), read_as(in[1], type));
    default: return anything();
    }
}

// An address in a small state space has 32 bits, and is far from their ends.
static bool keeps_address(const PtxInstruction *resize, IrRange range) {
    unsigned bits = min_u64(width_of(resize->types[0]), width_of(resize->types[1]));
    return range.origin && (bits == 64 || (bits == 32 && range.low >= 0 && range.high < 1 << 24));
}

IrRange ir_range_compute(const IrInstruction *instruction, const IrRange in[3], unsigned bits) {
    const PtxInstruction *ptx = instruction->ptx;
    IrRange a = in[0], b = in[1];
    switch (instruction->opcode) {
    case IR_MOVE: return stored(exact(a), bits, a.origin);
    case IR_SELECT: a = ir_range_join(a, b); return stored(exact(a), bits, a.origin);
    case IR_CAST_ADDRESS: return a.origin ? a : stored(anything(), bits, 0);
    case IR_MAD: return stored(sum(multiply(ptx, in), exact(in[2])), bits, in[2].origin);
    case IR_ADD: return stored(a.origin && b.origin ? anything() : sum(exact(a), exact(b)), bits, a.origin ?: b.origin);
    case IR_SUB: return stored(b.origin ? anything() : sum(exact(a), negative(exact(b))), bits, a.origin);
    case IR_RESIZE:
        return keeps_address(ptx, a) ? a : stored(wrap_to(compute_number(instruction, in), ptx->types[0]), bits, 0);
    default: return stored(compute_number(instruction, in), bits, 0);
    }
}

enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };
static const uint8_t outcomes[PTX_MOD_COUNT] = {
    [PTX_MOD_LT] = BELOW, [PTX_MOD_LO] = BELOW,         [PTX_MOD_LE] = BELOW | EQUAL, [PTX_MOD_LS] = BELOW | EQUAL,
    [PTX_MOD_EQ] = EQUAL, [PTX_MOD_NE] = BELOW | ABOVE, [PTX_MOD_GE] = EQUAL | ABOVE, [PTX_MOD_HS] = EQUAL | ABOVE,
    [PTX_MOD_GT] = ABOVE, [PTX_MOD_HI] = ABOVE};

bool ir_is_integer_comparison(const IrInstruction *instruction) {
    const PtxInstruction *ptx = instruction->ptx;
    return instruction->opcode == IR_COMPARE && ptx->operation == PTX_OP_SETP && instruction->outputs == 1 &&
           instruction->count == 3 && ptx->modifier_count == 1 && outcomes[ptx->modifiers[0]] && has_integer_types(ptx);
}

IrRange ir_range_allowed(const IrInstruction *comparison, bool holds, unsigned n, const IrRange in[2]) {
    PtxType type = comparison->ptx->types[0];
    unsigned bits = width_of(type), allowed = outcomes[comparison->ptx->modifiers[0]];
    if (!holds) allowed ^= BELOW | EQUAL | ABOVE;
    bool is_ordered = !(allowed & BELOW) != !(allowed & ABOVE);
    if (in[0].origin != in[1].origin || (is_ordered && in[0].origin)) return stored(anything(), 64, 0);
    IrRange own = in[n], other = stored(exact(in[!n]), bits, own.origin);
    if (allowed == EQUAL) return other;
    if (!is_ordered) {
        own = stored(exact(own), bits, own.origin);
        bool is_one = other.low == other.high;
        return stored(on_stride((Exact)own.low + (is_one && own.low == other.low),
                                (Exact)own.high - (is_one && own.high == other.low), exact(own)),
                      bits, own.origin);
    }
    ExactRange limit = read_as(other, type), rest = wrap_to(anything(), type), mine = read_as(own, type);
    if (!(allowed & BELOW) == !n)
        rest.low = limit.low + !(allowed & EQUAL);
    else
        rest.high = limit.high - !(allowed & EQUAL);
    // An unsigned range that reaches the upper half is no range of signed numbers, so that half is left out if it can
    // be.
    if (mine.high < power(bits - 1)) rest.high = least(rest.high, power(bits - 1) - 1);
    return stored(rest, bits, 0);
}
