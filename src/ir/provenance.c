#include "ir/provenance.h"

enum { MAX_ROUNDS = 64 };

static const IrPointer an_index = {IR_INDEX}, wide = {IR_WIDE}, exposed = {IR_EXPOSED};

static IrPointer rooted(IrProvenance *self, IrPointerKind kind, IrRoot root) {
    uint64_t key = hash_mix(hash_mix(hash_mix(root.kind, (uintptr_t)root.variable), root.offset), root.size);
    uintptr_t number = (uintptr_t)map_get(&self->root_numbers, key);
    if (!number) {
        number = self->roots.count + 1;
        self->failed |= !ARRAY_RESERVE(&self->roots, number) || !self->roots.items ||
                        !map_put(&self->root_numbers, key, (void *)number);
        if (self->failed) return exposed;
        self->roots.items[self->roots.count++] = root;
    }
    bool is_known = root.kind != IR_ROOT_VALUE;
    return (IrPointer){kind, .is_exact = is_known, .is_start = is_known, .root = number - 1};
}

static IrPointer own_root(IrProvenance *self, IrValue value) {
    return rooted(self, IR_MAYBE_POINTER, (IrRoot){IR_ROOT_VALUE, .offset = value});
}

uint32_t ir_value_root(IrProvenance *provenance, IrValue value) { return own_root(provenance, value).root; }

static bool is_narrow(const IrProvenance *self, IrValue value) {
    return ptx_type_bits(ir_value(self->function, value)->type) < 64;
}

static IrPointer of_symbol(IrProvenance *self, const PtxVariable *variable, uint64_t offset) {
    uint64_t size = variable->definition ? variable->definition->size : 0;
    if (!size && variable->space != PTX_SPACE_SHARED) return exposed;
    if (variable->space == PTX_SPACE_PARAM && ptx_kernel_parameter(self->function->ptx, variable) < 0) return exposed;
    IrPointer pointer = rooted(self, IR_POINTER, (IrRoot){IR_ROOT_VARIABLE, variable, .size = size});
    pointer.is_start &= !offset;
    return pointer;
}

static IrPointer at_start(IrProvenance *self, const IrValueInfo *value) {
    int64_t high_bits = (int64_t)value->bits >> 36;
    if (value->kind == IR_SYMBOL) return of_symbol(self, value->variable, value->bits);
    if (value->kind == IR_IMMEDIATE && (high_bits == 0 || high_bits == -1)) return an_index;
    return value->kind == IR_REGISTER && value->definition_count ? (IrPointer){0} : wide;
}

static bool is_in_variable(const IrProvenance *self, IrPointer pointer) {
    const IrRoot *root = ir_root_of(self, pointer);
    return root && root->kind == IR_ROOT_VARIABLE;
}

static bool involves_variable(const IrProvenance *self, IrPointer pointer) {
    return pointer.kind == IR_EXPOSED || is_in_variable(self, pointer);
}

// What an operation that we do not follow makes of two values.
static IrPointer blend(const IrProvenance *self, IrPointer a, IrPointer b) {
    if (!a.kind || !b.kind) return (IrPointer){0};
    if (involves_variable(self, a) || involves_variable(self, b)) return exposed;
    return a.kind == IR_INDEX && b.kind == IR_INDEX ? an_index : wide;
}

// How likely it is that a term of a sum is its pointer.
static int weight(const IrProvenance *self, IrPointer pointer) {
    if (is_in_variable(self, pointer)) return 4;
    if (pointer.kind == IR_POINTER) return 3;
    return pointer.kind != IR_MAYBE_POINTER ? 0 : ir_root_of(self, pointer)->kind == IR_ROOT_ARGUMENT ? 2 : 1;
}

static IrPointer sum(const IrProvenance *self, IrPointer a, IrPointer b) {
    bool is_first = weight(self, a) >= weight(self, b);
    IrPointer base = is_first ? a : b, offset = is_first ? b : a;
    if (!offset.kind || !ir_root_of(self, base)) return blend(self, a, b);
    if (is_in_variable(self, base) && (offset.kind == IR_POINTER || offset.kind == IR_EXPOSED)) return exposed;
    base.is_exact &= offset.kind == IR_INDEX;
    base.is_start = false;
    return base;
}

// For a value that may hold either.
static IrPointer either(IrProvenance *self, IrValue value, IrPointer a, IrPointer b) {
    if (!a.kind || !b.kind) return a.kind ? a : b;
    bool has_roots = ir_root_of(self, a) && ir_root_of(self, b);
    if (has_roots && a.root == b.root && a.is_generic == b.is_generic)
        return (IrPointer){min_u64(a.kind, b.kind),    a.is_exact && b.is_exact,
                           a.is_start && b.is_start,   a.is_generic,
                           a.is_remote || b.is_remote, a.root};
    IrPointer blended = blend(self, a, b);
    if (blended.kind != IR_WIDE || !(ir_root_of(self, a) || ir_root_of(self, b))) return blended;
    return is_narrow(self, value) ? an_index : own_root(self, value);
}

static IrPointer depot_piece(IrProvenance *self, IrPointer depot, uint64_t offset) {
    const PtxVariable *variable = ir_root_of(self, depot)->variable;
    ARRAY_EACH (piece, &self->pieces) {
        if (offset - piece->offset >= piece->size) continue;
        IrPointer pointer =
            rooted(self, IR_POINTER, (IrRoot){IR_ROOT_VARIABLE, variable, piece->offset, piece->size, piece->name});
        pointer.is_start &= offset == piece->offset;
        pointer.is_generic = depot.is_generic;
        return pointer;
    }
    return exposed;
}

static IrPointer cast_address(const IrProvenance *self, const PtxInstruction *cast, IrPointer pointer) {
    if (!is_in_variable(self, pointer)) {
        if (ptx_space(cast) != PTX_SPACE_GLOBAL) return pointer.kind ? exposed : pointer;
        if (pointer.kind == IR_MAYBE_POINTER) pointer.kind = IR_POINTER;
        return pointer;
    }
    if (ir_root_of(self, pointer)->variable->space != ptx_space(cast)) return exposed;
    pointer.is_generic = !ptx_has(cast, PTX_MOD_TO);
    return pointer;
}

// Only the addresses within a small space outlive being cut to 32 bits.
static IrPointer convert(const IrProvenance *self, const IrInstruction *conversion, IrPointer pointer) {
    const PtxType *types = conversion->ptx->types;
    unsigned kept_bits =
        conversion->opcode == IR_RESIZE ? min_u64(ptx_type_bits(types[0]), ptx_type_bits(types[1])) : 0;
    if (!pointer.kind || kept_bits == 64) return pointer;
    if (!involves_variable(self, pointer)) return an_index;
    const IrRoot *root = ir_root_of(self, pointer);
    bool survives = root && kept_bits == 32 && !pointer.is_generic && root->variable->space != PTX_SPACE_GLOBAL;
    return survives ? pointer : exposed;
}

static bool keeps_high_bits(const IrInstruction *masking, const IrValueInfo *mask) {
    uint64_t cleared = ptx_type_bits(masking->ptx->types[0]) == 64 ? ~mask->bits : ~(uint32_t)mask->bits;
    return mask->kind == IR_IMMEDIATE && cleared < 1 << 16;
}

// Two halves may be put together as a pointer.
static bool may_join_halves(const IrFunction *function, const IrInstruction *instruction) {
    if (instruction->opcode == IR_SHL) return ir_value(function, ir_input(instruction, 1))->bits >= 32;
    return instruction->opcode == IR_COMPUTE &&
           (instruction->ptx->operation == PTX_OP_BFI || instruction->ptx->operation == PTX_OP_MOV);
}

static IrPointer compute(IrProvenance *self, const IrInstruction *instruction) {
    const IrFunction *function = self->function;
    IrPointer in[3] = {an_index, an_index, an_index}, all = may_join_halves(function, instruction) ? wide : an_index;
    for (size_t i = 0; instruction->outputs + i < instruction->count; i++) {
        IrPointer input = self->values[ir_input(instruction, i)];
        all = blend(self, all, input);
        if (i < COUNT_OF(in)) in[i] = input;
    }
    switch (instruction->opcode) {
    case IR_MOVE: return in[0];
    case IR_CAST_ADDRESS: return cast_address(self, instruction->ptx, in[0]);
    case IR_RESIZE:
    case IR_CONVERT: return convert(self, instruction, in[0]);
    case IR_SELECT: return either(self, instruction->operands[0], in[0], in[1]);
    case IR_MAD: return sum(self, in[2], blend(self, in[0], in[1]));
    case IR_ADD:
        if (ptx_is_depot_root(function->body, instruction->ptx) && is_in_variable(self, in[0]))
            return depot_piece(self, in[0], ir_value(function, ir_input(instruction, 1))->bits);
        return sum(self, in[0], in[1]);
    case IR_SUB: return in[1].kind == IR_POINTER ? all : sum(self, in[0], blend(self, in[1], an_index));
    case IR_OR:
    case IR_XOR: return in[0].kind == IR_INDEX || in[1].kind == IR_INDEX ? sum(self, in[0], in[1]) : all;
    case IR_AND:
        return keeps_high_bits(instruction, ir_value(function, ir_input(instruction, 1))) ? sum(self, in[0], an_index)
                                                                                          : all;
    default: return all;
    }
}

IrPointer ir_loaded_argument(IrProvenance *provenance, const IrInstruction *instruction, size_t n) {
    const PtxInstruction *load = instruction->ptx;
    if ((instruction->opcode != IR_LOAD && instruction->opcode != IR_PARAMETER) || ptx_space(load) != PTX_SPACE_PARAM ||
        load->guard || ptx_type_bits(load->types[0]) != 64)
        return (IrPointer){0};
    IrPointer base = provenance->values[ir_input(instruction, 0)];
    if (!is_in_variable(provenance, base) || !base.is_start) return (IrPointer){0};
    return rooted(provenance, IR_MAYBE_POINTER,
                  (IrRoot){IR_ROOT_ARGUMENT, ir_root_of(provenance, base)->variable,
                           instruction->immediate + n * sizeof(uint64_t)});
}

static IrPointer of_output(IrProvenance *self, const IrInstruction *instruction, size_t n) {
    IrValue output = instruction->operands[n];
    IrPointer pointer = ir_loaded_argument(self, instruction, n);
    if (pointer.kind) return pointer;
    if (instruction->written->operation == PTX_OP_MAPA && instruction->count > instruction->outputs) {
        pointer = self->values[ir_input(instruction, 0)];
        pointer.is_remote = pointer.kind;
        pointer.is_start = false;
        if (!pointer.kind || is_in_variable(self, pointer)) return pointer;
    }
    if (!ir_has(instruction, IR_COMPUTES)) return is_narrow(self, output) ? an_index : own_root(self, output);
    pointer = compute(self, instruction);
    bool is_number = ir_value(self->function, output)->type == PTX_PRED ||
                     (is_narrow(self, output) && (instruction->outputs > 1 || !involves_variable(self, pointer)));
    return pointer.kind && is_number ? an_index : pointer;
}

static bool is_same(IrPointer a, IrPointer b) {
    return a.kind == b.kind && a.is_exact == b.is_exact && a.is_start == b.is_start && a.is_generic == b.is_generic &&
           a.is_remote == b.is_remote && a.root == b.root;
}

// A value that is defined once takes its provenance afresh; the others only ever lose detail, so the rounds end.
static bool visit_definitions(IrProvenance *self) {
    bool changed = false;
    ARRAY_EACH (instruction, &self->function->instructions) {
        for (size_t n = instruction->outputs; n--;) {
            IrValue output = instruction->operands[n];
            IrPointer *known = &self->values[output], found = of_output(self, instruction, n);
            if (ir_value(self->function, output)->definition_count > 1) found = either(self, output, *known, found);
            changed |= !is_same(*known, found);
            *known = found;
        }
    }
    return changed;
}

IrProvenance ir_find_provenance(const IrFunction *function) {
    size_t count = function->values.count;
    IrProvenance self = {function, calloc(count, sizeof(IrPointer))};
    self.failed = !self.values || !ptx_depot_pieces(function->ptx, function->body, &self.pieces);
    if (self.failed) return self;
    for (size_t i = 0; i < count; i++) self.values[i] = at_start(&self, ir_value(function, i));
    unsigned rounds = 0;
    while (visit_definitions(&self) && ++rounds < MAX_ROUNDS) continue;
    for (size_t i = 0; i < count; i++)
        if ((rounds == MAX_ROUNDS && !ir_is_constant(function, i)) || !self.values[i].kind) self.values[i] = exposed;
    return self;
}

void ir_free_provenance(IrProvenance *provenance) {
    free(provenance->values);
    ARRAY_FREE(&provenance->roots);
    ARRAY_FREE(&provenance->pieces);
    map_free(&provenance->root_numbers);
}
