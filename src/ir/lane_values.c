#include "ir/lane_values.h"

#include "ir/cfg.h"

#include <float.h>
#include <string.h>

static uint64_t extend(uint64_t bits, unsigned width, bool is_signed) {
    unsigned unused = 64 - (width && width < 64 ? width : 64);
    return is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused) : bits << unused >> unused;
}

static bool is_signed(PtxType type) { return ptx_type_class(type) == PTX_CLASS_SIGNED; }
uint64_t ir_bits_as(uint64_t bits, PtxType type) { return extend(bits, ptx_type_bits(type), is_signed(type)); }

// Makes a float a signed integer of the same order. Gives false for a NaN.
static bool order_float(uint64_t *bits) {
    enum { INFINITE = 0x7f800000 };
    uint64_t magnitude = *bits & INT32_MAX;
    *bits = *bits >> 31 & 1 ? -magnitude : magnitude;
    return magnitude <= INFINITE;
}

static bool compare(const PtxInstruction *ptx, uint64_t a, uint64_t b, uint64_t *result) {
    PtxType type = ptx->types[0];
    if (ptx->modifier_count != 1) return false;
    if (ptx_type_class(type) >= PTX_CLASS_FLOAT && !(type == PTX_F32 && order_float(&a) && order_float(&b)))
        return false;
    bool less = is_signed(type) || type == PTX_F32 ? (int64_t)a < (int64_t)b : a < b;
    switch (ptx->modifiers[0]) {
    case PTX_MOD_EQ: *result = a == b; return true;
    case PTX_MOD_NEU:
    case PTX_MOD_NE: *result = a != b; return true;
    case PTX_MOD_LT: *result = less; return true;
    case PTX_MOD_LE: *result = less || a == b; return true;
    case PTX_MOD_GT: *result = !less && a != b; return true;
    case PTX_MOD_GE: *result = !less; return true;
    default: return false;
    }
}

static bool extract_field(const PtxInstruction *ptx, const uint64_t *in, uint64_t *result) {
    uint64_t start = in[1] & UINT8_MAX, length = in[2] & UINT8_MAX;
    if (!length || start + length > ptx_type_bits(ptx->types[0])) return false;
    *result = extend(in[0] >> start, length, is_signed(ptx->types[0]));
    return true;
}

static uint64_t permute_bytes(const uint64_t *in) {
    uint64_t bytes = in[1] << 32 | (uint32_t)in[0], result = 0;
    for (unsigned i = 0; i < 4; i++) {
        unsigned selector = in[2] >> 4 * i & 15, byte = bytes >> 8 * (selector & 7) & UINT8_MAX;
        result |= (uint64_t)(selector & 8 ? (byte >> 7) * UINT8_MAX : byte) << 8 * i;
    }
    return result;
}

static bool convert_to_float(const PtxInstruction *ptx, uint64_t bits, uint64_t *result) {
    PtxType from = ptx->types[1];
    bits = ir_bits_as(bits, from);
    float number = (float)bits;
    *result = 0;
    memcpy(result, &number, sizeof number);
    bool is_exact = bits < 1 << FLT_MANT_DIG; // so no rounding mode matters
    return is_exact && ptx->types[0] == PTX_F32 && ptx_type_class(from) < PTX_CLASS_FLOAT && ptx->modifier_count == 1;
}

// Those that have no opcode of their own.
static bool fold_other(const PtxInstruction *ptx, const uint64_t *in, uint64_t *result) {
    PtxType type = ptx->types[0];
    uint64_t a = ir_bits_as(in[0], type), b = ir_bits_as(in[1], type);
    bool less = is_signed(type) ? (int64_t)a < (int64_t)b : a < b, is_high = ptx_has(ptx, PTX_MOD_HI);
    if (ptx_type_class(type) >= PTX_CLASS_FLOAT || type == PTX_S16X2 || type == PTX_U16X2 ||
        ptx->modifier_count != is_high)
        return false;
    switch (ptx->operation) {
    case PTX_OP_MIN: *result = less ? a : b; return true;
    case PTX_OP_MAX: *result = less ? b : a; return true;
    case PTX_OP_DIV: *result = b ? a / b : 0; return b && (int64_t)(a | b) >= 0;
    case PTX_OP_MUL: *result = a * b >> ptx_type_bits(type) % 64; return is_high && ptx_type_bits(type) < 64;
    case PTX_OP_PRMT: *result = permute_bytes(in); return true;
    case PTX_OP_BFE: return extract_field(ptx, in, result);
    default: return false;
    }
}

// The operations that compilers make indices and masks of.
bool ir_fold(const IrInstruction *instruction, const uint64_t in[IR_MAX_FOLDED], uint64_t *result) {
    const PtxInstruction *ptx = instruction->ptx;
    PtxType type = ptx->types[instruction->opcode == IR_RESIZE];
    uint64_t a = ir_bits_as(in[0], type), b = ir_bits_as(in[1], type), shift = (uint32_t)in[1];
    switch (instruction->opcode) {
    case IR_MOVE: *result = a; return true;
    case IR_RESIZE: *result = ir_bits_as(a, ptx->types[0]); return true;
    case IR_ADD: *result = a + b; return true;
    case IR_SUB: *result = a - b; return true;
    case IR_NEG: *result = -a; return true;
    case IR_MUL: *result = a * b; return true;
    case IR_MAD: *result = a * b + in[2]; return true;
    case IR_REM: *result = b ? a % b : 0; return b && (int64_t)(a | b) >= 0;
    case IR_SHL: *result = shift < 64 ? a << shift : 0; return true;
    case IR_SHR: *result = is_signed(type) ? (uint64_t)((int64_t)a >> shift % 64) : a >> shift % 64; return shift < 64;
    case IR_AND: *result = a & b; return true;
    case IR_OR: *result = a | b; return true;
    case IR_XOR: *result = a ^ b; return true;
    case IR_NOT: *result = ~a; return true;
    case IR_SELECT: *result = in[2] & 1 ? a : b; return true;
    case IR_COMPARE: return compare(ptx, a, b, result);
    case IR_CONVERT: return convert_to_float(ptx, in[0], result);
    case IR_CAST_ADDRESS: *result = a; return ptx_space(ptx) == PTX_SPACE_GLOBAL;
    case IR_COMPUTE: return fold_other(ptx, in, result);
    default: return false;
    }
}

LaneMask ir_lanes_where(const IrLaneValues *lanes, IrValue predicate, bool truth) {
    const IrLaneValue *value = &lanes->values[predicate];
    LaneMask found = 0;
    FOR_EACH_BIT (lane, value->known) found |= (LaneMask)((value->bits[lane] & 1) == truth) << lane;
    return found;
}

static void evaluate(const IrLaneValues *lanes, const IrInstruction *instruction, IrLaneValue *out) {
    size_t count = instruction->count - instruction->outputs;
    if (!ir_has(instruction, IR_COMPUTES) || count > IR_MAX_FOLDED) return;
    LaneMask known = ALL_LANES;
    IR_EACH_INPUT (input, instruction) known &= lanes->values[*input].known;
    FOR_EACH_BIT (lane, known) {
        uint64_t in[IR_MAX_FOLDED] = {0};
        for (size_t i = 0; i < count; i++) in[i] = lanes->values[ir_input(instruction, i)].bits[lane];
        out->known |= (LaneMask)ir_fold(instruction, in, &out->bits[lane]) << lane;
    }
    if (instruction->ptx->types[0] != PTX_PRED || (instruction->opcode != IR_AND && instruction->opcode != IR_OR))
        return;
    bool decisive = instruction->opcode == IR_OR;
    IR_EACH_INPUT (input, instruction) {
        LaneMask decided = ir_lanes_where(lanes, *input, decisive);
        FOR_EACH_BIT (lane, decided) out->bits[lane] = decisive;
        out->known |= decided;
    }
}

uint32_t ir_thread_coordinate(const IrInstruction *read, Dim3 block, unsigned thread) {
    Dim3 at = dim3_at(block, thread);
    return ((uint32_t[IR_THREAD_AXES]){at.x, at.y, at.z, thread % WARP_SIZE})[read->immediate];
}

static void read_coordinate(const IrInstruction *instruction, Dim3 block, unsigned warp, IrLaneValue *out) {
    FOR_EACH_LANE (lane) out->bits[lane] = ir_thread_coordinate(instruction, block, warp * WARP_SIZE + lane);
    out->known = ALL_LANES;
}

static bool read_parameter(const IrFunction *function, const IrInstruction *load, const uint8_t *parameters,
                           uint64_t *result) {
    const IrValueInfo *symbol = ir_value(function, ir_input(load, 0));
    PtxType type = load->ptx->types[0];
    uint64_t offset = symbol->bits + load->immediate, size = ptx_type_bits(type) / 8;
    if (size > sizeof *result || offset > symbol->variable->size || size > symbol->variable->size - offset)
        return false;
    memcpy(result, parameters + symbol->variable->offset + offset, size);
    *result = ir_bits_as(*result, type);
    return true;
}

bool ir_read_fact(const IrFunction *function, const IrInstruction *read, Dim3 block, const IrBlockFacts *facts,
                  uint64_t *result) {
    if (read->opcode == IR_PARAMETER) return read_parameter(function, read, facts->parameters, result);
    if (read->opcode != IR_BLOCK_ID && read->opcode != IR_LAUNCH_SIZE) return false;
    Dim3 of = read->opcode == IR_BLOCK_ID ? facts->index : read->immediate < IR_LANE_AXIS ? block : facts->grid;
    *result = ((uint32_t[]){of.x, of.y, of.z})[read->immediate % IR_LANE_AXIS];
    return true;
}

static bool read_fact(const IrFunction *function, const IrInstruction *read, Dim3 block, const IrBlockFacts *facts,
                      IrLaneValue *out) {
    uint64_t bits = 0;
    if (!ir_read_fact(function, read, block, facts, &bits)) return false;
    out->known = ALL_LANES;
    FOR_EACH_LANE (lane) out->bits[lane] = bits;
    return true;
}

// Gives whether any output is newly found to vary.
static bool spread_variation(const IrLaneValues *lanes, const IrInstruction *instruction) {
    bool varies = !ir_has(instruction, IR_IS_REMOVABLE) && instruction->opcode != IR_LOAD, changed = false;
    varies |= instruction->opcode == IR_THREAD_ID;
    IR_EACH_INPUT (input, instruction) varies |= lanes->values[*input].varies;
    IR_EACH_OUTPUT (output, instruction) {
        IrLaneValue *out = &lanes->values[*output];
        if (out->varies || !varies) continue;
        out->varies = out->known != ALL_LANES;
        FOR_EACH_LANE (lane) out->varies |= out->bits[lane] != out->bits[0];
        changed |= out->varies;
    }
    return changed;
}

LaneMask ir_lanes_leaving(const IrLaneValues *lanes, uint32_t block, unsigned n) {
    const IrInstruction *last = ir_last(lanes->function, block);
    if (!ir_has(last, IR_IS_CONDITIONAL)) return lanes->reaching[block];
    bool acts = last->opcode == IR_BRANCH && !n;
    return lanes->reaching[block] & ~ir_lanes_where(lanes, ir_input(last, 0), acts == last->negated);
}

static void find_reaching(IrLaneValues *lanes) {
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t block = 0, next[2]; block < lanes->function->blocks.count; block++)
            for (unsigned n = ir_successors(lanes->function, block, next); n--;) {
                LaneMask arriving = ir_lanes_leaving(lanes, block, n);
                changed |= (arriving & ~lanes->reaching[next[n]]) != 0;
                lanes->reaching[next[n]] |= arriving;
            }
    }
}

bool ir_find_lane_values(IrLaneValues *lanes, const IrFunction *function, Dim3 block, unsigned warp,
                         const IrBlockFacts *facts) {
    *lanes = (IrLaneValues){function, calloc(function->values.count + 1, sizeof *lanes->values),
                            calloc(function->blocks.count, sizeof *lanes->reaching)};
    if (!lanes->values || !lanes->reaching) return false;
    for (IrValue value = 0; value < function->values.count; value++) {
        if (!ir_is_immediate(function, value)) continue;
        lanes->values[value].known = ALL_LANES;
        FOR_EACH_LANE (lane) lanes->values[value].bits[lane] = ir_value(function, value)->bits;
    }
    // A value with one definition and known inputs is the same whenever that runs, so one pass does.
    ARRAY_EACH (instruction, &function->instructions) {
        if (instruction->outputs != 1 || ir_value(function, *instruction->operands)->definition_count != 1) continue;
        IrLaneValue *out = &lanes->values[*instruction->operands];
        if (instruction->opcode == IR_THREAD_ID)
            read_coordinate(instruction, block, warp, out);
        else if (!facts || !read_fact(function, instruction, block, facts, out))
            evaluate(lanes, instruction, out);
    }
    for (bool changed = true; changed;) {
        changed = false;
        ARRAY_EACH (instruction, &function->instructions) changed |= spread_variation(lanes, instruction);
    }
    uint64_t threads = min_u64(dim3_volume(block) - (uint64_t)warp * WARP_SIZE, WARP_SIZE);
    lanes->reaching[0] = (LaneMask)(((uint64_t)1 << threads) - 1);
    find_reaching(lanes);
    return true;
}

void ir_lane_values_free(IrLaneValues *lanes) {
    free(lanes->values);
    free(lanes->reaching);
}
