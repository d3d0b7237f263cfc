// Chooses the ops that are watched for bad values.
#include "engine/instructions/watch.h"
#include "check/arithmetic/nonfinite.h"
#include "engine/decode/decode.h"
#include "engine/instructions/async_matrix/narrow_mma.h"
#include "engine/instructions/matrix/fragment.h"
#include "engine/options.h"
#include "ir/definitions.h"
#include "model/backing.h"

enum { MAX_DEPTH = 16 };

static bool is_immediate(const IrFunction *function, IrValue value, uint64_t bits) {
    return ir_is_immediate(function, value) && ir_value(function, value)->bits == bits;
}

// Without optimisation the limit is a variable, set for each format.
static bool may_be_fp8_limit(const IrFunction *function, IrValue value, unsigned depth) {
    enum { MAX_COPIES = 6 };
    for (uint32_t n = 0; depth < MAX_COPIES && n < ir_value(function, value)->definition_count; n++) {
        const IrInstruction *copy = ir_nth_definition(function, value, n);
        bool copies = copy->opcode == IR_MOVE || copy->opcode == IR_SELECT;
        if (copies && may_be_fp8_limit(function, ir_input(copy, 0), depth + 1)) return true;
    }
    return is_immediate(function, value, FP8_E4M3_LIMIT) || is_immediate(function, value, FP8_E5M2_LIMIT);
}

// Only cuda_fp8.h's software narrows without saturating. It compares a double's magnitude with a limit, as integers.
static bool tests_fp8_limit(const IrFunction *function, const IrInstruction *test) {
    return test->opcode == IR_COMPARE && test->ptx->types[0] == PTX_U64 && ptx_has(test->ptx, PTX_MOD_GT) &&
           may_be_fp8_limit(function, ir_input(test, 1), 0);
}

static Watch watch_for(const IrFunction *function, const IrInstruction *instruction) {
    const OpInfo *info = info_of(instruction);
    const PtxInstruction *ptx = instruction->ptx;
    if (is_narrow_mma(ptx)) return WATCH_NOTHING; // its kernel watches for itself
    if (ptx->operation == PTX_OP_MMA || (ptx->operation == PTX_OP_WMMA && ptx_has(ptx, PTX_MOD_MMA)))
        return instruction->outputs <= MAX_REGISTERS ? WATCH_PRODUCT : WATCH_NOTHING;
    if (!ir_has(instruction, IR_COMPUTES) || instruction->outputs != 1 || instruction->count > 4) return WATCH_NOTHING;
    if (tests_fp8_limit(function, instruction)) return WATCH_FP8;
    const FloatLayout *layout = float_layout_of(info->types[0]);
    if (!layout->count) {
        bool divides = ptx->operation == PTX_OP_DIV || ptx->operation == PTX_OP_REM;
        return divides && (!ir_is_immediate(function, ir_input(instruction, 1)) ||
                           is_immediate(function, ir_input(instruction, 1), 0))
                   ? WATCH_DIVISOR
                   : WATCH_NOTHING;
    }
    if (!float_layout_of(info->types[1])->count || ptx_has(ptx, PTX_MOD_SAT)) return WATCH_NOTHING;
    switch (ptx->operation) {
    case PTX_OP_CVT: return info->types[0] != info->types[1] ? WATCH_FLOAT : WATCH_NOTHING;
    case PTX_OP_MIN:
    case PTX_OP_MAX:
    case PTX_OP_ABS:
    case PTX_OP_NEG:
    case PTX_OP_COPYSIGN: return WATCH_NOTHING;
    default: return ptx_operation_family(ptx->operation) == PTX_FAMILY_ARITHMETIC ? WATCH_FLOAT : WATCH_NOTHING;
    }
}

// A large factor is a hash's.
static bool is_scaling(const IrFunction *function, const IrInstruction *product) {
    enum { LARGEST_FACTOR = 1 << 20 };
    IR_EACH_INPUT (input, product)
        if (ir_is_immediate(function, *input) && (uint32_t)ir_value(function, *input)->bits > LARGEST_FACTOR)
            return false;
    return product->opcode == IR_MUL || product->opcode == IR_MAD;
}

// The compiler turns a subtraction into an addition that is meant to wrap, as when n - 1 - i becomes n + ~i.
static bool may_subtract(const IrFunction *function, const IrInstruction *sum) {
    IR_EACH_INPUT (input, sum) {
        const IrInstruction *term = ir_definition(function, *input);
        if (term ? term->opcode == IR_NOT || term->opcode == IR_NEG || term->opcode == IR_SUB
                 : ir_is_immediate(function, *input) && (int32_t)ir_value(function, *input)->bits < 0)
            return true;
    }
    return false;
}

typedef struct IndexSearch {
    const IrFunction *function;
    uint8_t *watches; // the ones that each value has been searched for, a bit for each
} IndexSearch;

// Goes back from a 32-bit index through all that only adds, scales or divides.
static void watch_index(const IndexSearch *search, IrValue value, Watch watch, bool is_signed, unsigned depth) {
    const IrFunction *function = search->function;
    if (depth == MAX_DEPTH || search->watches[value] >> watch & 1) return;
    search->watches[value] |= 1u << watch;
    for (uint32_t n = 0; n < ir_value(function, value)->definition_count; n++) {
        const IrInstruction *definition = ir_nth_definition(function, value, n);
        IrOpcode opcode = definition->opcode;
        OpInfo *info = info_of(definition);
        if (!ir_has(definition, IR_COMPUTES) || !definition->ptx || ptx_type_bits(definition->ptx->types[0]) != 32)
            continue;
        if (opcode == IR_COMPUTE && definition->ptx->operation == PTX_OP_DIV)
            watch_index(search, ir_input(definition, 0), WATCH_SCALING, type_is_signed(info->types[0]), depth + 1);
        bool wraps = (opcode == IR_ADD || opcode == IR_MUL || opcode == IR_MAD || opcode == IR_SHL) &&
                     !ptx_has(definition->ptx, PTX_MOD_WIDE);
        if (wraps && info->watch != WATCH_SCALING && (is_signed || !may_subtract(function, definition))) {
            info->watch = watch == WATCH_SCALING && is_scaling(function, definition) ? watch : WATCH_INDEX;
            info->is_signed_index = is_signed;
        }
        unsigned followed = opcode == IR_SELECT ? 2 : wraps || opcode == IR_MOVE ? definition->count - 1 : 0;
        for (unsigned i = 0; i < followed; i++)
            watch_index(search, ir_input(definition, i), opcode == IR_MOVE || opcode == IR_ADD ? watch : WATCH_INDEX,
                        is_signed, depth + 1);
    }
}

// Each 32-bit number that is widened may be an index.
static void watch_widened(const IndexSearch *search, const IrInstruction *instruction) {
    const OpInfo *info = info_of(instruction);
    IrOpcode opcode = instruction->opcode;
    if ((opcode != IR_RESIZE && opcode != IR_MUL && opcode != IR_MAD) || ptx_type_bits(info->types[0]) != 64 ||
        ptx_type_bits(info->types[1]) != 32)
        return;
    for (unsigned i = 0; i < (opcode == IR_RESIZE ? 1 : 2); i++)
        watch_index(search, ir_input(instruction, i), WATCH_INDEX, type_is_signed(info->types[1]), 0);
}

bool choose_watches(Builder *builder) {
    IrFunction *function = &builder->code->ir;
    if (!engine_checks(CHECK_ARITHMETIC)) return true;
    IndexSearch search = {function, ARENA_NEW(&builder->scratch, uint8_t, function->values.count)};
    if (!search.watches || !ir_find_definitions(function)) return false;
    ARRAY_EACH (instruction, &function->instructions)
        if (instruction->ptx && info_of(instruction)) info_of(instruction)->watch = watch_for(function, instruction);
    ARRAY_EACH (instruction, &function->instructions)
        if (instruction->ptx && info_of(instruction)) watch_widened(&search, instruction);
    return true;
}

// The preamble gives no taints. An index is worth keeping out of it only where a buffer is large enough for it to wrap.
bool watch_allows_hoisting(const IrInstruction *instruction) {
    Watch watch = info_of(instruction)->watch;
    return !watch || (watch == WATCH_INDEX && !allocation_any_huge());
}

bool install_watches(Builder *builder) {
    Code *code = builder->code;
    if (!engine_checks(CHECK_ARITHMETIC)) return true;
    for (Op *op = code->ops; op < code->ops + code->op_count; op++) {
        OpInfo *info = info_of(op->info->ir);
        if (!info || !info->watch) continue;
        if (opcode_of(op) == IR_GLOBAL_ID) {
            info->watch = WATCH_NOTHING;
            continue;
        }
        info->unwatched = info->run;
        info->run = watch_handler(info->watch);
        // The op before a comparison may have been fused with it.
        if (opcode_of(op) == IR_COMPARE && op > code->ops && opcode_of(op - 1) == IR_AND) op[-1].run = op[-1].info->run;
        if (info->watch != WATCH_INDEX) op->run = info->run;
    }
    return true;
}
