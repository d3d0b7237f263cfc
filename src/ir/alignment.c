#include "ir/alignment.h"

#include "ir/definitions.h"

enum { MAX_KNOWN_BITS = 5, NOT_YET_SET = UINT8_MAX, DEEPEST_TRACE = 12 };

static IrLowBits low_bits_of(uint64_t known, uint64_t value) {
    known = min_u64(known, MAX_KNOWN_BITS);
    return (IrLowBits){known, value & ((1u << known) - 1)};
}

static IrLowBits either(IrLowBits a, IrLowBits b) {
    if (a.known == NOT_YET_SET) return b;
    return low_bits_of(__builtin_ctz((a.value ^ b.value) | 1u << a.known | 1u << b.known), a.value);
}

static IrLowBits sum_of(IrLowBits a, IrLowBits b) { return low_bits_of(min_u64(a.known, b.known), a.value + b.value); }

static IrLowBits product_of(IrLowBits a, IrLowBits b) {
    return low_bits_of(min_u64(a.known + ir_zero_bits(b), b.known + ir_zero_bits(a)), (uint64_t)a.value * b.value);
}

static IrLowBits result_of(const IrFunction *function, const IrInstruction *instruction, const IrLowBits *in) {
    unsigned in_both = min_u64(in[0].known, in[1].known);
    switch (instruction->opcode) {
    case IR_MOVE:
    case IR_RESIZE:
    case IR_CAST_ADDRESS: return in[0];
    case IR_NEG: return low_bits_of(in[0].known, -in[0].value);
    case IR_ADD: return sum_of(in[0], in[1]);
    case IR_SUB: return low_bits_of(in_both, in[0].value - in[1].value);
    case IR_OR: return low_bits_of(in_both, in[0].value | in[1].value);
    case IR_XOR: return low_bits_of(in_both, in[0].value ^ in[1].value);
    case IR_SELECT: return either(in[0], in[1]);
    case IR_AND:
        return low_bits_of(max_u64(in_both, max_u64(ir_zero_bits(in[0]), ir_zero_bits(in[1]))),
                           in[0].value & in[1].value);
    case IR_MUL: return product_of(in[0], in[1]);
    case IR_MAD: return sum_of(product_of(in[0], in[1]), in[2]);
    case IR_SHL: {
        const IrValueInfo *amount = ir_value(function, ir_input(instruction, 1));
        if (amount->kind != IR_IMMEDIATE) return low_bits_of(ir_zero_bits(in[0]), 0);
        unsigned shift = min_u64((uint32_t)amount->bits, MAX_KNOWN_BITS);
        return low_bits_of(in[0].known + shift, (uint64_t)in[0].value << shift);
    }
    default: return (IrLowBits){0};
    }
}

// Gives whether less is now known of its outputs. It waits until its inputs are set.
static bool follow(const IrFunction *function, const IrInstruction *instruction, IrLowBits *all, bool gives_up) {
    IrLowBits in[3] = {0};
    bool is_ready = true, changed = false;
    for (size_t i = 0; i < COUNT_OF(in) && instruction->outputs + i < instruction->count; i++)
        is_ready &= (in[i] = all[ir_input(instruction, i)]).known != NOT_YET_SET;
    if (!is_ready && !gives_up) return false;
    IrLowBits result = gives_up ? (IrLowBits){0} : result_of(function, instruction, in);
    IR_EACH_OUTPUT (output, instruction) {
        IrLowBits joined = either(all[*output], result);
        changed |= joined.known != all[*output].known;
        all[*output] = joined;
    }
    return changed;
}

static void follow_all(const IrFunction *function, IrLowBits *all) {
    enum { MAX_ROUNDS = 64 };
    for (unsigned round = 0, changed = true; changed; round++) {
        changed = false;
        ARRAY_EACH (each, &function->preamble) changed |= follow(function, each, all, round >= MAX_ROUNDS);
        ARRAY_EACH (each, &function->instructions) changed |= follow(function, each, all, round >= MAX_ROUNDS);
    }
}

// A register takes the bits of the first value written to it, and loses those in which a later one differs. One that
// nothing sets may be taken for zero.
IrLowBits *ir_find_low_bits(const IrFunction *function) {
    IrLowBits *all = calloc(function->values.count, sizeof *all);
    if (!all) return NULL;
    for (IrValue i = 0; i < function->values.count; i++) {
        const IrValueInfo *value = ir_value(function, i);
        unsigned alignment = value->kind == IR_SYMBOL ? value->variable->align : 0;
        all[i] = value->kind == IR_REGISTER || value->kind == IR_LAUNCH_CONSTANT
                     ? (IrLowBits){NOT_YET_SET}
                     : low_bits_of(__builtin_ctz(alignment | 1u << MAX_KNOWN_BITS), value->bits);
    }
    follow_all(function, all);
    for (IrValue i = 0; i < function->values.count; i++)
        if (all[i].known == NOT_YET_SET) all[i] = (IrLowBits){MAX_KNOWN_BITS, 0};
    follow_all(function, all);
    return all;
}

// The definition behind copies and changes of width.
static const IrInstruction *source_of(const IrFunction *function, IrValue value) {
    const IrInstruction *source = ir_definition(function, value);
    for (int hops = 0; hops < DEEPEST_TRACE && source && (source->opcode == IR_MOVE || source->opcode == IR_RESIZE);
         hops++)
        source = ir_definition(function, ir_input(source, 0));
    return source;
}

static bool scales_too_finely(const IrFunction *function, const IrInstruction *scaling, uint32_t alignment) {
    if (!scaling || (scaling->opcode != IR_SHL && scaling->opcode != IR_MUL && scaling->opcode != IR_MAD)) return false;
    const IrValueInfo *factor = ir_value(function, ir_input(scaling, 1));
    return factor->kind == IR_IMMEDIATE &&
           (scaling->opcode == IR_SHL ? (uint64_t)1 << factor->bits % 64 : factor->bits) % alignment;
}

static const IrInstruction *find_sum(const IrFunction *function, IrValue value, uint32_t alignment, int depth) {
    const IrInstruction *sum = source_of(function, value);
    if (depth == DEEPEST_TRACE || !sum || sum->opcode != IR_ADD) return NULL;
    IR_EACH_INPUT (term, sum) {
        const IrInstruction *earlier = find_sum(function, *term, alignment, depth + 1);
        if (earlier) return earlier;
    }
    IR_EACH_INPUT (term, sum)
        if (ir_value(function, *term)->bits % alignment ||
            scales_too_finely(function, source_of(function, *term), alignment))
            return sum;
    return NULL;
}

const IrInstruction *ir_find_misaligning_sum(const IrFunction *function, IrValue address, uint32_t alignment) {
    return find_sum(function, address, alignment, 0);
}
