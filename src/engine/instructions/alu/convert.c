// cvt in all its forms, a lane at a time. simd/alu_convert.c has vector code for the common ones.
#include "engine/instructions/alu/float_format.h"

#include <math.h>

static uint64_t integer_to_integer(const Op *op, const uint64_t *inputs) {
    Mode mode = mode_of(op);
    if (!(mode.flags & MODE_SAT)) return inputs[0];
    bool is_signed = type_is_signed(mode.type);
    uint64_t most = low_bits(ptx_type_bits(mode.type) - is_signed);
    if (type_is_signed(mode.source) && (int64_t)inputs[0] < 0) return is_signed ? max_u64(inputs[0], ~most) : 0;
    return min_u64(inputs[0], most);
}

static uint64_t integer_to_float(const Op *op, const uint64_t *inputs) {
    Mode mode = mode_of(op);
    bool negative = type_is_signed(mode.source) && (int64_t)inputs[0] < 0;
    if (mode.flags & MODE_SAT) return float_encode_integer(mode.type, false, !negative && inputs[0], mode.rounding);
    return float_encode_integer(mode.type, negative, negative ? -inputs[0] : inputs[0], mode.rounding);
}

static double read_float(Mode mode, uint64_t bits) {
    if (mode.flags & MODE_FTZ && mode.source == PTX_F32 && mode.type != PTX_F16) bits = float_flush(PTX_F32, bits);
    double value = float_decode(element_type(mode.source), bits);
    if (!(mode.flags & MODE_INTEGRAL)) return value;
    switch (mode.rounding) {
    case ROUND_DOWN: return floor(value);
    case ROUND_UP: return ceil(value);
    case ROUND_TO_ZERO: return trunc(value);
    default: return rint(value);
    }
}

static uint64_t float_to_integer(const Op *op, const uint64_t *inputs) {
    Mode mode = mode_of(op);
    double value = read_float(mode, inputs[0]);
    unsigned bits = ptx_type_bits(mode.type);
    if (isnan(value)) return mode.source == PTX_F64 || bits == 64 ? (uint64_t)1 << (bits - 1) : 0;
    bool is_signed = type_is_signed(mode.type);
    uint64_t most = low_bits(bits - is_signed);
    if (value >= (double)most) return most;
    if (value >= 0) return (uint64_t)value;
    return !is_signed ? 0 : value <= (double)(int64_t)~most ? ~most : (uint64_t)(int64_t)value;
}

static uint64_t convert_float(Mode mode, uint64_t bits) {
    PtxType type = element_type(mode.type);
    double value = read_float(mode, bits);
    if (mode.flags & MODE_SAT) value = value > 0 ? fmin(value, 1) : 0;
    if (mode.flags & MODE_RELU && value <= 0) value = 0;
    // A NaN keeps its sign and payload only in the double-precision unit.
    if (isnan(value) && (type == PTX_F64 || mode.source == PTX_F64)) return float_encode_nan(type, value);
    uint64_t result = float_encode(type, value, mode.rounding, mode.flags & MODE_SATFINITE);
    return mode.flags & MODE_FTZ && type == PTX_F32 ? float_flush(type, result) : result;
}

static uint64_t float_to_float(const Op *op, const uint64_t *inputs) { return convert_float(mode_of(op), inputs[0]); }

// The hardware does this one in integer steps, which treat a NaN like an infinity.
static uint64_t round_away_to_tf32(const Op *op, const uint64_t *inputs) {
    const uint32_t unit = 1 << 13;
    uint32_t bits = (inputs[0] + (isfinite(f32_from_bits(inputs[0])) ? unit / 2 : 0)) & -unit;
    return mode_of(op).flags & MODE_SATFINITE && !isfinite(f32_from_bits(bits)) ? bits - unit : bits;
}

static uint64_t convert_pair(Mode mode, uint64_t high, uint64_t low) {
    return convert_float(mode, high) << ptx_type_bits(mode.type) / 2 | convert_float(mode, low);
}

static uint64_t floats_to_pair(const Op *op, const uint64_t *inputs) {
    return convert_pair(mode_of(op), inputs[0], inputs[1]);
}

static uint64_t pair_to_pair(const Op *op, const uint64_t *inputs) {
    Mode mode = mode_of(op);
    unsigned bits = ptx_type_bits(mode.source) / 2;
    return convert_pair(mode, inputs[0] >> bits, inputs[0] & low_bits(bits));
}

// It rounds away from zero if the random fraction and what would be cut off add up to one.
static uint64_t convert_at_random(Mode mode, uint64_t bits, double fraction) {
    PtxType type = element_type(mode.type);
    double value = float_decode(PTX_F32, bits);
    mode.rounding = ROUND_TO_ZERO;
    uint64_t near = convert_float(mode, bits);
    mode.rounding = value < 0 ? ROUND_DOWN : ROUND_UP;
    uint64_t far = convert_float(mode, bits);
    double from = float_decode(type, near);
    return near != far && (value - from) / (float_decode(type, far) - from) + fraction >= 1 ? far : near;
}

// The last input has a share of random bits for each of the others. The manual does not say how four share them.
static uint64_t round_at_random(const Op *op, const uint64_t *inputs) {
    Mode mode = mode_of(op);
    unsigned count = op->info->count - 2, share = 32 / count, used = mode.type == PTX_F16X2 ? 13 : share;
    uint64_t result = 0;
    for (unsigned i = 0; i < count; i++) {
        double fraction = ldexp((double)(inputs[count] >> (count - 1 - i) * share & low_bits(used)), -(int)used);
        result = result << ptx_type_bits(mode.type) / count | convert_at_random(mode, inputs[i], fraction);
    }
    return result;
}

static uint64_t pack_integers(const Op *op, const uint64_t *inputs) {
    PtxType type = mode_of(op).type;
    unsigned bits = ptx_type_bits(type);
    uint64_t result = inputs[2];
    for (unsigned i = 0; i < 2; i++)
        result = result << bits | (saturate_bits((int64_t)inputs[i], bits, type_is_signed(type)) & low_bits(bits));
    return result;
}

uint64_t alu_undefined_of_pair(const Op *op, const uint64_t *inputs) {
    Mode mode = mode_of(op);
    unsigned from = ptx_type_bits(mode.source) / 2, to = ptx_type_bits(mode.type) / 2;
    bool high = mode.source == PTX_F32 ? inputs[0] : inputs[0] >> from;
    bool low = mode.source == PTX_F32 ? inputs[1] : inputs[0] & low_bits(from);
    return (high ? low_bits(to) << to : 0) | (low ? low_bits(to) : 0);
}

static uint64_t undefined_of_pack(const Op *op, const uint64_t *inputs) {
    unsigned bits = ptx_type_bits(mode_of(op).type);
    uint64_t result = inputs[2];
    for (unsigned i = 0; i < 2; i++) result = result << bits | (inputs[i] ? low_bits(bits) : 0);
    return result & UINT32_MAX;
}

BY_LANE(integer_to_integer)
BY_LANE(integer_to_float)
BY_LANE(float_to_integer)
BY_LANE(float_to_float)
BY_LANE(round_away_to_tf32)
BY_LANE(floats_to_pair)
BY_LANE(pair_to_pair)
BY_LANE(round_at_random)
BY_LANE(pack_integers)
IN_PARTS(floats_to_pair, alu_undefined_of_pair)
IN_PARTS(pair_to_pair, alu_undefined_of_pair)
IN_PARTS(pack_integers, undefined_of_pack)

// clang-format off
#define INTEGER ".u8|u16|u32|u64|s8|s16|s32|s64"
#define FLOAT ".f16|bf16|f32|f64"
#define NARROW_PAIR ".e4m3x2|e5m2x2|e3m2x2|e2m3x2|e2m1x2"
#define ONE_INPUT 1, {OPERAND_FIRST_TYPE, OPERAND_SECOND_TYPE}
#define TWO_INPUTS 1, {OPERAND_FIRST_TYPE, OPERAND_SECOND_TYPE, OPERAND_SECOND_TYPE}

const AluForm alu_convert_forms[] = {
    {"cvt" INTEGER INTEGER, run_integer_to_integer, ALU_MOVE, ONE_INPUT},
    {"cvt.sat" INTEGER INTEGER, run_integer_to_integer, ALU_COMPUTE, ONE_INPUT},
    {"cvt.rn|rz|rm|rp?.ftz?.sat?" FLOAT INTEGER, run_integer_to_float, ALU_COMPUTE, ONE_INPUT},
    {"cvt.rni|rzi|rmi|rpi.ftz?.sat?" INTEGER FLOAT, run_float_to_integer, ALU_COMPUTE, ONE_INPUT},
    {"cvt.rn|rz|rm|rp|rni|rzi|rmi|rpi?.ftz?.sat?" FLOAT FLOAT, run_float_to_float, ALU_COMPUTE, ONE_INPUT},
    {"cvt.rn|rz.relu?.satfinite?.f16|bf16|tf32.f32", run_float_to_float, ALU_COMPUTE, ONE_INPUT},
    {"cvt.rna.satfinite?.tf32.f32", run_round_away_to_tf32, ALU_COMPUTE, ONE_INPUT},
    {"cvt.rn|rz.relu?.satfinite?.f16x2|bf16x2.f32", run_floats_to_pair_in_parts, ALU_OWN, TWO_INPUTS},
    {"cvt.rn.satfinite.relu?" NARROW_PAIR ".f32", run_floats_to_pair_in_parts, ALU_OWN, TWO_INPUTS},
    {"cvt.rn.satfinite.relu?" NARROW_PAIR ".f16x2|bf16x2", run_pair_to_pair_in_parts, ALU_OWN, ONE_INPUT},
    {"cvt.rn.relu?.f16x2" NARROW_PAIR, run_pair_to_pair_in_parts, ALU_OWN, ONE_INPUT},
    {"cvt.rz|rp.satfinite?.ue8m0x2.f32", run_floats_to_pair_in_parts, ALU_OWN, TWO_INPUTS},
    {"cvt.rz|rp.satfinite?.ue8m0x2.bf16x2", run_pair_to_pair_in_parts, ALU_OWN, ONE_INPUT},
    {"cvt.rn.bf16x2.ue8m0x2", run_pair_to_pair_in_parts, ALU_OWN, ONE_INPUT},
    {"cvt.rs.relu?.satfinite?.f16x2|bf16x2.f32", run_round_at_random, ALU_COMPUTE, 1, {PTX_U32, PTX_F32, PTX_F32, PTX_U32}},
    {"cvt.rs.relu?.satfinite.e4m3x4|e5m2x4|e3m2x4|e2m3x4|e2m1x4.f32", run_round_at_random, ALU_COMPUTE, 1,
     {OPERAND_FIRST_TYPE, PTX_F32, PTX_F32, PTX_F32, PTX_F32, PTX_U32}},
    {"cvt.pack.sat.u16|s16.s32", run_pack_integers_in_parts, ALU_OWN, 1, {PTX_U32, PTX_S32, PTX_S32}},
    {"cvt.pack.sat.u2|s2|u4|s4|u8|s8.s32.b32", run_pack_integers_in_parts, ALU_OWN, 1,
     {PTX_U32, PTX_S32, PTX_S32, PTX_U32}},
    {0},
};
// clang-format on
