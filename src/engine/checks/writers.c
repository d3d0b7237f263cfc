#include "engine/checks/writers.h"

#include "check/arithmetic/nonfinite.h"
#include "engine/checks/arguments.h"
#include "engine/traits.h"
#include "ir/definitions.h"

enum { MAX_DEPTH = 4, MAX_TYPED_STORES = 32 };

static PtxType computed_type(const IrFunction *function, IrValue value, unsigned depth);

// Integers are all PTX_S32. Logic and shifts tell nothing by themselves, since programs use them on the bits of floats.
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

static bool is_write(const Op *op) { return opcode_of(op) == IR_STORE || opcode_of(op) == IR_ATOMIC; }

// A vector whose elements differ is a struct, which has no one type.
static PtxType stored_type(const Code *code, const Op *op) {
    const IrInstruction *store = op->info->ir;
    size_t end = store->count - store->outputs - (traits_of(op).mode == ADDRESS_INDEXED);
    PtxType type = store->opcode == IR_STORE ? computed_type(&code->ir, ir_input(store, 1), 0) : PTX_NONE;
    for (size_t i = 2; type && i < end; i++)
        if (computed_type(&code->ir, ir_input(store, i), 0) != type) return PTX_NONE;
    return type;
}

static bool is_alike(const TypedStore *a, const TypedStore *b) {
    return a->type == b->type && !__builtin_memcmp(a->through.offsets, b->through.offsets, sizeof a->through.offsets);
}

bool writers_find(Code *code, Arena *arena) {
    TypedStore stores[MAX_TYPED_STORES];
    size_t count = 0;
    for (const Op *op = code->ops; op < code->ops + code->op_count && count < MAX_TYPED_STORES; op++) {
        TypedStore *store = &stores[count], *same = stores;
        if (!is_write(op) || !access_find_arguments(code, op, &store->through)) continue;
        *store = (TypedStore){store->through, stored_type(code, op), op->site};
        while (!is_alike(same, store)) same++;
        count += same == store;
    }
    code->typed_store_count = count;
    return !count || (code->typed_stores = arena_copy(arena, stores, count * sizeof *stores));
}

void writers_note(const Launch *launch) {
    const Code *code = launch->kernel->entry;
    Definedness *shadows[MAX_TYPED_STORES];
    for (size_t i = 0; i < code->typed_store_count; i++) {
        const TypedStore *store = &code->typed_stores[i];
        uint64_t pointer = launch_pointer_among(launch, &store->through);
        const Allocation *allocation = pointer ? allocation_holding(pointer) : NULL;
        // The host writes managed memory unseen.
        Definedness *shadow = shadows[i] =
            allocation && !allocation_on_host(allocation) ? allocation->definedness : NULL;
        if (!shadow) continue;
        size_t first = 0;
        while (shadows[first] != shadow) first++;
        if (first < i && shadow->written_as != store->type) shadow->writer = 0;
        if (first < i) continue;
        shadow->writer = store->type ? store->site : 0;
        shadow->written_as = store->type;
        shadow->written_from = pointer - allocation->address;
    }
}

// A load that may give a value unchanged, or NULL.
static const Op *load_of(const Code *code, IrValue value, unsigned depth) {
    for (uint32_t n = 0; depth < MAX_DEPTH && n < ir_value(&code->ir, value)->definition_count; n++) {
        const IrInstruction *definition = ir_nth_definition(&code->ir, value, n);
        const Op *load = definition->opcode == IR_LOAD   ? &code->ops[ir_index(&code->ir, definition)]
                         : definition->opcode == IR_MOVE ? load_of(code, ir_input(definition, 0), depth + 1)
                                                         : NULL;
        if (load) return load;
    }
    return NULL;
}

static TypedStore writer_in_global(const Launch *launch, const Code *code, const Op *load, PtxType type) {
    IrArguments arguments;
    uint64_t pointer = access_find_arguments(code, load, &arguments) ? launch_pointer_among(launch, &arguments) : 0;
    const Allocation *allocation = pointer ? allocation_holding(pointer) : NULL;
    const Definedness *shadow = allocation ? allocation->definedness : NULL;
    bool is_other = shadow && shadow->written_as != type && !shadow->was_filled_with_ones &&
                    shadow->written_from <= pointer - allocation->address;
    return is_other ? (TypedStore){.type = shadow->written_as, shadow->writer} : (TypedStore){0};
}

// The NaN may be one that was brought in from global memory, so each value that is only copied has to be ruled out.
static TypedStore writer_in_shared(const Launch *launch, const Code *code, const Op *load, PtxType type) {
    TypedStore other = {0};
    bool copies = false;
    for (const Op *op = code->ops; op < load; op++) {
        if (opcode_of(op) != IR_STORE || traits_of(op).mode != ADDRESS_SHARED) continue;
        const Op *source = load_of(code, ir_input(op->info->ir, 1), 0);
        TypedStore store = source ? writer_in_global(launch, code, source, type) : (TypedStore){0};
        if (store.site) return store;
        PtxType stored = stored_type(code, op);
        copies |= source != NULL;
        if (stored && stored != type) other = (TypedStore){.type = stored, op->site};
    }
    return copies ? (TypedStore){0} : other;
}

TypedStore writer_of_operand(const Warp *warp, const Op *op, unsigned operand, PtxType type) {
    const Code *code = warp->frame->code;
    const Op *load = load_of(code, op->info->ir->operands[operand], 0);
    if (!load) return (TypedStore){0};
    return (traits_of(load).mode == ADDRESS_SHARED ? writer_in_shared : writer_in_global)(warp_launch(warp), code, load,
                                                                                          type);
}
