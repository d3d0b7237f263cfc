#include "engine/checks/typed_stores.h"

#include "check/arithmetic/nonfinite.h"
#include "engine/checks/arguments.h"
#include "engine/traits.h"
#include "ir/definitions.h"
#include "ir/locals.h"

#include <string.h>

enum { MAX_DEPTH = 4, MAX_TYPED_STORES = 32, DEEPEST_CALL = 5, MAX_OPS_OF_CALLS = 1 << 16 };

static PtxType computed_type(const IrFunction *function, IrValue value, unsigned depth);

// Logic and shifts tell nothing by themselves, since programs use them on the bits of floats.
static PtxType type_made_by(const IrFunction *function, const IrInstruction *definition, unsigned depth) {
    IrOpcode opcode = definition->opcode;
    if ((opcode >= IR_ADD && opcode <= IR_REM) || (opcode >= IR_BLOCK_ID && opcode <= IR_GLOBAL_ID)) return PTX_S32;
    if (opcode == IR_PARAMETER)
        return ptx_type_class(definition->written->operands[1].elements->variable->type) == PTX_CLASS_UNSIGNED
                   ? PTX_S32
                   : PTX_NONE;
    if (!ir_has(definition, IR_COMPUTES) || !definition->ptx) return PTX_NONE;
    if ((opcode == IR_COMPUTE || opcode == IR_CONVERT) &&
        ptx_operation_family(definition->ptx->operation) != PTX_FAMILY_BITS)
        return float_layout_of(definition->ptx->types[0])->element ?: PTX_S32;
    bool copies = opcode == IR_MOVE || opcode == IR_SELECT || definition->ptx->operation == PTX_OP_MOV;
    for (unsigned i = 0; i < (opcode == IR_SELECT || opcode == IR_XOR ? 2 : 1); i++) {
        PtxType type = computed_type(function, ir_input(definition, i), depth + 1);
        if (type && (copies || (type == PTX_S32 && !ir_is_immediate(function, ir_input(definition, i))))) return type;
    }
    return PTX_NONE;
}

// Of constants, only a small negative number is surely an integer.
static PtxType computed_type(const IrFunction *function, IrValue value, unsigned depth) {
    const IrValueInfo *info = ir_value(function, value);
    if (info->kind == IR_IMMEDIATE)
        return (uint32_t)info->bits >= (uint32_t)INT16_MIN && (info->bits >> 32 == 0 || info->bits >> 32 == UINT32_MAX)
                   ? PTX_S32
                   : PTX_NONE;
    for (uint32_t n = 0; depth < MAX_DEPTH && n < info->definition_count; n++) {
        PtxType type = type_made_by(function, ir_nth_definition(function, value, n), depth);
        if (type) return type;
    }
    return PTX_NONE;
}

static const Op *find_load(const Code *code, IrValue value, unsigned depth) {
    for (uint32_t n = 0; depth < MAX_DEPTH && n < ir_value(&code->ir, value)->definition_count; n++) {
        const IrInstruction *definition = ir_nth_definition(&code->ir, value, n);
        const Op *load = definition->opcode == IR_LOAD   ? &code->ops[ir_index(&code->ir, definition)]
                         : definition->opcode == IR_MOVE ? find_load(code, ir_input(definition, 0), depth + 1)
                                                         : NULL;
        if (load) return load;
    }
    return NULL;
}

const Op *load_of(const Code *code, IrValue value) { return find_load(code, value, 0); }

// Optimised code copies floats as integers, but an atomic sum and unoptimised code mean what they say.
static PtxType declared_type(const Code *code, const Op *op) {
    PtxType type = op->info->written->types[0];
    if (opcode_of(op) == IR_STORE && !code->function->module->has_debug_info) return PTX_NONE;
    bool is_integer = ptx_type_class(type) == PTX_CLASS_SIGNED || ptx_type_class(type) == PTX_CLASS_UNSIGNED;
    return is_integer && ptx_type_bits(type) >= 32 ? PTX_S32 : float_layout_of(type)->element;
}

// A vector whose elements differ is a struct, which has no one type.
static PtxType stored_type(const Code *code, const Op *op) {
    const IrInstruction *store = op->info->ir;
    size_t end = store->count - store->outputs - (traits_of(op).mode == ADDRESS_INDEXED);
    PtxType type = store->opcode == IR_STORE ? computed_type(&code->ir, ir_input(store, 1), 0) : PTX_NONE;
    for (size_t i = 2; type && i < end; i++)
        if (computed_type(&code->ir, ir_input(store, i), 0) != type) return PTX_NONE;
    return type ?: declared_type(code, op);
}

static bool stores_zero(const Code *code, const Op *op) {
    if (opcode_of(op) != IR_STORE) return false;
    const IrInstruction *copy = ir_definition(&code->ir, ir_input(op->info->ir, 1));
    IrValue value = ir_input(copy && copy->opcode == IR_MOVE ? copy : op->info->ir, !(copy && copy->opcode == IR_MOVE));
    return ir_is_immediate(&code->ir, value) && !ir_value(&code->ir, value)->bits;
}

typedef struct StoreSearch {
    const Kernel *kernel;
    TypedStore stores[MAX_TYPED_STORES];
    size_t count, ops_of_calls;
    IrActivation chain[DEEPEST_CALL + 1]; // filled from its end
} StoreSearch;

static bool is_alike(const TypedStore *a, const TypedStore *b) {
    return a->type == b->type && !memcmp(a->through.offsets, b->through.offsets, sizeof a->through.offsets) &&
           !memcmp(a->source.offsets, b->source.offsets, sizeof a->source.offsets) &&
           a->through.count == b->through.count && a->source.count == b->source.count;
}

static void add_store(StoreSearch *search, const IrActivation *chain, const Code *code, const Op *op) {
    if (search->count == MAX_TYPED_STORES || stores_zero(code, op) || ir_accesses_local(&code->ir, op->info->ir))
        return;
    TypedStore *store = &search->stores[search->count], *same = search->stores;
    *store = (TypedStore){.type = stored_type(code, op), .site = op->site};
    if (!chain_find_arguments(chain, op, &store->through)) store->through = (IrArguments){0};
    const Op *load = opcode_of(op) == IR_STORE ? load_of(code, ir_input(op->info->ir, 1)) : NULL;
    if (store->type || !load || !chain_find_arguments(chain, load, &store->source)) store->source = (IrArguments){0};
    // An atomic's function has no lines of the user's.
    for (const IrActivation *at = chain; opcode_of(op) == IR_ATOMIC && at->call; at++) store->site = at->call->site;
    while (!is_alike(same, store)) same++;
    search->count += same == store;
}

static void add_stores(StoreSearch *search, const Code *code, const IrInstruction *call, IrActivation *chain) {
    *chain = (IrActivation){&code->ir, call};
    for (const Op *op = code->ops; op < code->ops + code->op_count; op++) {
        if (opcode_of(op) == IR_STORE || opcode_of(op) == IR_ATOMIC) add_store(search, chain, code, op);
        if (opcode_of(op) != IR_CALL || op->info->ir->only_computes || chain == search->chain) continue;
        const PtxOperand *target = &op->info->written->operands[1];
        const Code *callee = target->kind == PTX_OPERAND_FUNCTION
                                 ? map_get(&search->kernel->codes, (uintptr_t)target->function->definition)
                                 : NULL;
        if (callee && (search->ops_of_calls += callee->op_count) < MAX_OPS_OF_CALLS)
            add_stores(search, callee, op->info->ir, chain - 1);
    }
}

void typed_stores_find(Kernel *kernel) {
    if (__atomic_load_n(&kernel->entry->typed_stores, __ATOMIC_ACQUIRE)) return;
    pthread_mutex_lock(&kernel->program->lock);
    StoreSearch search = {kernel};
    Code *entry = (Code *)kernel->entry;
    add_stores(&search, entry, NULL, &search.chain[DEEPEST_CALL]);
    const TypedStore *kept = arena_copy(&kernel->arena, search.stores, max_u64(search.count, 1) * sizeof *kept);
    if (kept && !entry->typed_stores) {
        entry->typed_store_count = search.count;
        __atomic_store_n(&entry->typed_stores, kept, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&kernel->program->lock);
}
