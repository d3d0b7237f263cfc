#include "ir/lane_values.h"

#include "ir/cfg.h"

#include <string.h>

static uint64_t extend(uint64_t bits, unsigned width, bool is_signed) {
    unsigned unused = 64 - (width && width < 64 ? width : 64);
    return is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused) : bits << unused >> unused;
}

static bool is_signed(PtxType type) { return ptx_type_class(type) == PTX_CLASS_SIGNED; }
static uint64_t as_type(uint64_t bits, PtxType type) { return extend(bits, ptx_type_bits(type), is_signed(type)); }

static bool compare(const PtxInstruction *ptx, uint64_t a, uint64_t b, uint64_t *result) {
    bool less = is_signed(ptx->types[0]) ? (int64_t)a < (int64_t)b : a < b;
    if (ptx->modifier_count != 1 || ptx_type_class(ptx->types[0]) >= PTX_CLASS_FLOAT) return false;
    switch (ptx->modifiers[0]) {
    case PTX_MOD_EQ: *result = a == b; return true;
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
    if (ptx->operation != PTX_OP_BFE || !length || start + length > ptx_type_bits(ptx->types[0])) return false;
    *result = extend(in[0] >> start, length, is_signed(ptx->types[0]));
    return true;
}

// The integer operations that compilers make indices and masks of. Gives false for any other.
static bool fold(const IrInstruction *instruction, const uint64_t *in, uint64_t *result) {
    const PtxInstruction *ptx = instruction->ptx;
    PtxType type = ptx->types[instruction->opcode == IR_RESIZE];
    uint64_t a = as_type(in[0], type), b = as_type(in[1], type), shift = (uint32_t)in[1];
    switch (instruction->opcode) {
    case IR_MOVE: *result = a; return true;
    case IR_RESIZE: *result = as_type(a, ptx->types[0]); return true;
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
    case IR_COMPUTE: return extract_field(ptx, in, result);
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
    enum { MAX_INPUTS = 3 };
    size_t count = instruction->count - instruction->outputs;
    if (!ir_has(instruction, IR_COMPUTES) || count > MAX_INPUTS) return;
    LaneMask known = ALL_LANES;
    IR_EACH_INPUT (input, instruction) known &= lanes->values[*input].known;
    FOR_EACH_BIT (lane, known) {
        uint64_t in[MAX_INPUTS] = {0};
        for (size_t i = 0; i < count; i++) in[i] = lanes->values[ir_input(instruction, i)].bits[lane];
        out->known |= (LaneMask)fold(instruction, in, &out->bits[lane]) << lane;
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

static void read_coordinate(const IrInstruction *instruction, Dim3 block, unsigned warp, IrLaneValue *out) {
    FOR_EACH_LANE (lane) {
        Dim3 thread = dim3_at(block, warp * WARP_SIZE + lane);
        out->bits[lane] = ((uint32_t[IR_THREAD_AXES]){thread.x, thread.y, thread.z, lane})[instruction->immediate];
    }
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
    *result = as_type(*result, type);
    return true;
}

static bool read_fact(const IrFunction *function, const IrInstruction *read, Dim3 block, const IrBlockFacts *facts,
                      IrLaneValue *out) {
    uint64_t bits = 0;
    if (read->opcode == IR_BLOCK_ID || read->opcode == IR_LAUNCH_SIZE) {
        Dim3 of = read->opcode == IR_BLOCK_ID ? facts->index : read->immediate < IR_LANE_AXIS ? block : facts->grid;
        bits = ((uint32_t[]){of.x, of.y, of.z})[read->immediate % IR_LANE_AXIS];
    } else if (read->opcode != IR_PARAMETER || !read_parameter(function, read, facts->parameters, &bits)) {
        return false;
    }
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
