#include "engine/jit/translate.h"

#include "engine/jit/patterns.h"
#include "engine/jit/watch.h"
#include "engine/measure/measures.h"
#include "engine/state/state.h"

// A value that the sequence has computed, or a predicate that it has loaded.
typedef struct KnownValue {
    uint32_t sequence; // the one that it holds for
    JitNode halves[2]; // the second only for 64 bits
    JitNode number;    // the same as the first, but for which NaN it is
    bool is_untested;  // it may be a NaN or an infinity that the sequence has made, or a copy of one
} KnownValue;

typedef struct Translation {
    Translator *translator;
    JitGraph *graph;
    uint32_t first;
    const Op *op;
} Translation;

bool translator_init(Translator *translator, const Code *code) {
    *translator = (Translator){code, ir_find_last_uses(&code->ir), calloc(code->ir.values.count, sizeof(KnownValue))};
    return translator->last_uses && translator->known;
}

void translator_free(Translator *translator) {
    free(translator->last_uses);
    free(translator->known);
}

bool can_translate(const OpInfo *info) {
    IrOpcode opcode = info->ir->opcode;
    return opcode == IR_THREAD_ID || opcode == IR_BLOCK_ID || opcode == IR_LAUNCH_SIZE || opcode == IR_GLOBAL_ID ||
           is_lane_probe(info) || (jit_pattern_for(info) && watch_can_translate(info));
}

static const RowInfo *value_of(const Translation *self, unsigned operand) {
    return &self->translator->code->rows[self->op->info->ir->operands[operand]];
}

static MemoryOperand memory_of(const Translation *self, unsigned operand, unsigned half) {
    int32_t place = self->op->info->operands[operand];
    int32_t ops_before = self->op - self->translator->code->ops - self->first;
    if (place < 0) return (MemoryOperand){BASE_FIRST_OP, .offset = place + ops_before * (int32_t)sizeof(Op)};
    return (MemoryOperand){BASE_ROWS, row_bytes(value_of(self, operand)->class) / ROW_BYTES, half, place};
}

static KnownValue read_input(const Translation *self, unsigned operand) {
    KnownValue *known = &self->translator->known[self->op->info->ir->operands[operand]];
    if (known->sequence == self->translator->sequence) return *known;
    RowClass class = value_of(self, operand)->class;
    KnownValue read = {self->translator->sequence};
    for (unsigned half = 0; half <= (class == ROW_64); half++)
        read.halves[half] = graph_add(self->graph, (NodeInfo){class == ROW_PREDICATE ? NODE_PREDICATE : NODE_MEMORY,
                                                              .memory = memory_of(self, operand, half)});
    read.number = read.halves[0];
    if (class == ROW_PREDICATE) *known = read;
    return read;
}

static void test_value(const Translation *self, unsigned operand) {
    KnownValue *known = &self->translator->known[self->op->info->ir->operands[operand]];
    if (known->sequence != self->translator->sequence || !known->is_untested) return;
    RowClass class = value_of(self, operand)->class;
    watch_test_value(self->graph, class,
                     (JitNode[]){class == ROW_32 ? known->number : known->halves[0], known->halves[1]});
    known->is_untested = false;
}

// As in checks/bad_values.c, a bad value lives on in a float that is not finite, or in bits that are moved.
static bool may_give_nonfinite(const Translation *self) {
    const OpInfo *info = self->op->info;
    bool is_copy = opcode_of(self->op) == IR_MOVE || opcode_of(self->op) == IR_SELECT, has_untested = false;
    bool takes_apart = !is_copy && (info->flow == FLOW_MOVE || info->flow == FLOW_LOGIC);
    for (unsigned i = info->outputs; i < info->count; i++) {
        const KnownValue *known = &self->translator->known[info->ir->operands[i]];
        if (takes_apart) test_value(self, i);
        has_untested |= known->sequence == self->translator->sequence && known->is_untested;
    }
    return info->watch == WATCH_FLOAT ||
           (has_untested && (is_copy || ptx_type_class(info->types[0]) == PTX_CLASS_FLOAT));
}

static void write_output(const Translation *self, unsigned operand, KnownValue result, uint32_t end) {
    const Translator *translator = self->translator;
    RowClass class = value_of(self, operand)->class;
    result.sequence = self->translator->sequence;
    translator->known[self->op->info->ir->operands[operand]] = result;
    // A breakpoint's condition may read a variable after its last use.
    if (translator->last_uses[self->op - translator->code->ops][operand] < end && !translator->code->is_debugged)
        return;
    test_value(self, operand);
    for (unsigned half = 0; half <= (class == ROW_64); half++)
        graph_add(self->graph, (NodeInfo){class == ROW_PREDICATE ? NODE_STORE_PREDICATE : NODE_STORE,
                                          .inputs = {result.halves[half]}, .memory = memory_of(self, operand, half)});
}

// The bits of a row above its type's are unspecified.
static JitNode extend(JitGraph *graph, JitNode node, PtxType type) {
    int spare = 32 - (int)ptx_type_bits(type);
    if (spare <= 0 || type == PTX_PRED) return node;
    if (type_is_signed(type)) return NODE(PLAIN, VPSRAD, spare, NODE(PLAIN, VPSLLD, spare, node));
    return DO(VANDPS, node, spare == 16 ? LITERAL(HALF_WORD) : LITERAL(BYTE));
}

static JitNode widen(JitGraph *graph, JitNode node, PtxType type, unsigned half) {
    if (type == PTX_F32) return NODE(WIDEN, VCVTPS2PD, half, node);
    return type == PTX_PRED || type_is_signed(type) ? NODE(WIDEN, VPMOVSXDQ, half, node)
                                                    : NODE(WIDEN, VPMOVZXDQ, half, node);
}

static PatternInputs gather(const Translation *self, const JitPattern *pattern, Mode mode, bool is_wide,
                            unsigned half) {
    JitGraph *graph = self->graph;
    PatternInputs with = {.half = half, .mode = mode};
    for (unsigned i = 0; i < pattern->inputs; i++) {
        PtxType type = self->op->info->types[pattern->outputs + i];
        KnownValue input = read_input(self, pattern->outputs + i);
        JitNode node = row_class_of(type) == ROW_64 ? input.halves[half] : extend(graph, input.halves[0], type);
        if (pattern->numbers == NUMBERS_FLOATS)
            node = mode.flags & MODE_FTZ ? graph_flush(graph, input.number) : input.number;
        if (!i) with.plain = node;
        with.inputs[i] = is_wide && row_class_of(type) != ROW_64 ? widen(graph, node, type, half) : node;
    }
    return with;
}

// The row may be written while the value is still wanted.
static JitNode out_of_its_row(JitGraph *graph, JitNode node) {
    const NodeInfo *info = &graph->nodes.items[node];
    return info->kind == NODE_MEMORY && info->memory.base == BASE_ROWS ? DO(VMOVAPS, node) : node;
}

static KnownValue finish_float(JitGraph *graph, JitNode number, Mode mode) {
    if (mode.flags & MODE_SAT) number = DO(VMINPS, DO(VMAXPS, number, LITERAL(ZERO)), LITERAL(FLOAT_ONE));
    if (mode.flags & MODE_FTZ) number = graph_flush(graph, number);
    return (KnownValue){.halves = {graph_canonical(graph, number)}, number};
}

static KnownValue build(const Translation *self, const JitPattern *pattern, unsigned output) {
    JitGraph *graph = self->graph;
    const OpInfo *info = self->op->info;
    Mode mode = mode_of(self->op);
    bool is_wide = false;
    for (size_t i = 0; i < info->count; i++) is_wide |= row_class_of(info->types[i]) == ROW_64;
    KnownValue result = {0};
    for (unsigned half = 0; half <= is_wide; half++) {
        PatternInputs with = gather(self, pattern, mode, is_wide, half);
        with.output = output;
        result.halves[half] = out_of_its_row(graph, pattern->build(graph, &with));
    }
    if (is_wide && row_class_of(info->types[output]) != ROW_64)
        result.halves[0] = graph_narrow(graph, result.halves[0], result.halves[1]);
    result.number = result.halves[0];
    bool is_number = pattern->numbers == NUMBERS_FLOATS && info->types[output] == PTX_F32;
    return is_number ? finish_float(graph, result.number, mode) : result;
}

static JitNode thread_id(JitGraph *graph, uint32_t axis) {
    return graph_add(graph, (NodeInfo){NODE_FETCH, ZYDIS_MNEMONIC_VMOVAPS,
                                       .memory = {BASE_THREAD_IDS, 1, .offset = axis * sizeof(ThreadIds)}});
}

static JitNode block_word(JitGraph *graph, uint32_t offset) {
    return graph_add(graph,
                     (NodeInfo){NODE_FETCH, ZYDIS_MNEMONIC_VPBROADCASTD, .memory = {BASE_BLOCK, .offset = offset}});
}

static KnownValue read_id(const Translation *self) {
    JitGraph *graph = self->graph;
    const Op *op = self->op;
    bool is_of_block = opcode_of(op) == IR_BLOCK_ID || opcode_of(op) == IR_LAUNCH_SIZE;
    JitNode id = (is_of_block ? block_word : thread_id)(graph, (uint32_t)op->detail);
    if (opcode_of(op) == IR_GLOBAL_ID)
        id = DO(VPADDD, DO(VPMULLD, block_word(graph, op->detail >> 32), read_input(self, 1).halves[0]), id);
    return (KnownValue){.halves = {id}, id};
}

void translate(Translator *translator, JitGraph *graph, uint32_t first, uint32_t end) {
    graph_reset(graph);
    translator->sequence++;
    // A probe comes first, and is left to the handler's ending.
    for (uint32_t i = first + is_lane_probe(translator->code->ops[first].info); i < end && !graph->failed; i++) {
        Translation self = {translator, graph, first, &translator->code->ops[i]};
        const JitPattern *pattern = jit_pattern_for(self.op->info);
        KnownValue results[COUNT_OF(*translator->last_uses)];
        unsigned count = pattern ? pattern->outputs : 1;
        for (unsigned at = 0; at < count; at++) results[at] = pattern ? build(&self, pattern, at) : read_id(&self);
        results->is_untested = pattern && may_give_nonfinite(&self);
        for (unsigned at = 0; at < count; at++) write_output(&self, at, results[at], end);
    }
    watch_end_graph(graph);
}
