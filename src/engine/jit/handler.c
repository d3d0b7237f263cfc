// How a sequence's code begins and ends. Its body comes twice: for a whole warp, and for some lanes of one.
#include "engine/jit/emit.h"
#include "engine/jit/watch.h"
#include "engine/measure/measures.h"
#include "engine/state/hooks.h"

enum { VECTOR_ALIGNMENT = 64 };

typedef struct HandlerEmitter {
    Text *code;
    const JitGraph *graph;
    const Op *first, *next; // `next` follows the sequence
    bool takes_branch;      // that is a branch in the same block, which the debugger need not see
    size_t whole;           // where that body starts
    size_t to_partial[3];   // jumps to the other
    unsigned partial_jumps;
    size_t to_undo[2]; // from each body
} HandlerEmitter;

static _Alignas(VECTOR_ALIGNMENT) uint32_t literals[LITERAL_COUNT][WARP_SIZE];

static void fill_literals(void) {
    FOR_EACH_LANE (n) {
#define X(name, bits) literals[LITERAL_##name][n] = bits;
        LITERALS(X)
#undef X
    }
}

static AsmOperand in_warp(size_t offset) { return in_memory(WARP_POINTER, (int64_t)offset, sizeof(uint32_t)); }

static AsmOperand stack_bytes(const HandlerEmitter *self) {
    return immediate(self->graph->spill_bytes + VECTOR_ALIGNMENT);
}

static void begin(const HandlerEmitter *self) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_literals);
    Text *code = self->code;
    PUT(code, MOV, in_register(LITERALS_POINTER), immediate((intptr_t)literals));
    PUT(code, MOV, RUNNING_LANES, ENTERING_LANES);
    if (!self->graph->spill_bytes) return;
    PUT(code, SUB, in_register(ZYDIS_REGISTER_RSP), stack_bytes(self));
    PUT(code, LEA, in_register(SPILLS_POINTER), in_memory(ZYDIS_REGISTER_RSP, VECTOR_ALIGNMENT, sizeof(void *)));
    PUT(code, AND, in_register(SPILLS_POINTER), immediate(-VECTOR_ALIGNMENT));
}

// The caller counts one op.
static void count_ops(const HandlerEmitter *self, int64_t count) {
    if (count) PUT(self->code, ADD, in_warp(offsetof(Warp, fused_ops)), immediate(count));
}

static void end_with(const HandlerEmitter *self, ZydisRegister holder, const Op *op) {
    if (self->graph->spill_bytes) PUT(self->code, ADD, in_register(ZYDIS_REGISTER_RSP), stack_bytes(self));
    PUT(self->code, VZEROUPPER, {0});
    PUT(self->code, LEA, in_register(holder),
        in_memory(OP_POINTER, (op - self->first) * (int64_t)sizeof *op, sizeof(void *)));
}

static void return_op(const HandlerEmitter *self, const Op *op) {
    end_with(self, SPARE_POINTER, op);
    PUT(self->code, RET, {0});
}

static void jump_to_partial(HandlerEmitter *self, ZydisMnemonic mnemonic) {
    self->to_partial[self->partial_jumps++] = assemble_jump(self->code, mnemonic);
}

// The lanes in SPARE_WORD go round again. Those that have left keep a predicate which says so, and the branch's own
// handler parts them from the rest when the slice is used up.
static void go_round(HandlerEmitter *self, bool is_whole) {
    Text *code = self->code;
    PUT(code, CMP, in_warp(offsetof(Warp, budget)), immediate(1));
    size_t is_spent = assemble_jump(code, ZYDIS_MNEMONIC_JLE);
    PUT(code, DEC, in_warp(offsetof(Warp, budget)));
    count_ops(self, 1);
    PUT(code, MOV, RUNNING_LANES, SPARE_WORD);
    if (is_whole) {
        PUT(code, CMP, SPARE_WORD, immediate((int32_t)ALL_LANES));
        aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_JZ), self->whole);
    }
    jump_to_partial(self, ZYDIS_MNEMONIC_JMP);
    aim_jump(code, is_spent, code->length);
}

// For coverage. The lanes that take the branch are in SPARE_WORD before and after, and the flags are theirs.
static void note_ways(const HandlerEmitter *self) {
    WayPlaces ways = way_places_of(self->next->info->ir);
    bool is_negated = self->next->detail;
    for (unsigned is_taken = 2; ways.bits && is_taken--;) {
        uint32_t place = is_taken != is_negated ? ways.if_true : ways.if_false;
        PUT(self->code, OR, in_memory(ROWS_POINTER, place, sizeof(LaneMask)), SPARE_WORD);
        PUT(self->code, XOR, SPARE_WORD, RUNNING_LANES);
    }
}

// Does the work of a probe that begins the sequence. It borrows the pointer to the literals.
static void count_lanes(const HandlerEmitter *self) {
    Text *code = self->code;
    int64_t place = self->first->target;
    PUT(code, MOV, in_register(LITERALS_POINTER),
        in_memory(ROWS_POINTER, offsetof(FrameMeasures, counts), sizeof(void *)));
    PUT(code, POPCNT, SPARE_WORD, RUNNING_LANES);
    PUT(code, INC, in_memory(LITERALS_POINTER, place + (int64_t)offsetof(LaneCounts, runs), sizeof(uint64_t)));
    PUT(code, ADD, in_memory(LITERALS_POINTER, place + (int64_t)offsetof(LaneCounts, lanes), sizeof(uint64_t)),
        in_register(SPARE_POINTER));
    PUT(code, MOV, in_register(LITERALS_POINTER), immediate((intptr_t)literals));
}

// Each branch gets jumps of its own, which the processor can predict. Lanes that part are left to its handler.
static void take_branch(HandlerEmitter *self, bool is_whole, int32_t last_predicate) {
    Text *code = self->code;
    const Op *branch = self->next, *target = branch + branch->target;
    int32_t place = branch->operands[0];
    PUT(code, MOV, SPARE_WORD,
        place == last_predicate ? LAST_PREDICATE : in_memory(ROWS_POINTER, place, sizeof(LaneMask)));
    if (branch->detail) PUT(code, NOT, SPARE_WORD);
    PUT(code, AND, SPARE_WORD, RUNNING_LANES);
    note_ways(self);
    size_t is_taken = assemble_jump(code, ZYDIS_MNEMONIC_JNZ);
    return_op(self, branch + 1);
    aim_jump(code, is_taken, code->length);
    if (opcode_of(branch) == IR_BRANCH && target == self->first) {
        go_round(self, is_whole);
    } else if (opcode_of(branch) == IR_BRANCH && target > branch) {
        PUT(code, CMP, SPARE_WORD, ENTERING_LANES);
        size_t lanes_part = assemble_jump(code, ZYDIS_MNEMONIC_JNZ);
        return_op(self, target);
        aim_jump(code, lanes_part, code->length);
    }
}

static void emit_version(HandlerEmitter *self, bool is_whole) {
    if (self->graph->verdict) watch_emit_start(self->code, self->graph, is_whole);
    int32_t last_predicate = emit_body(self->code, self->graph, is_whole);
    if (self->graph->verdict) self->to_undo[is_whole] = watch_emit_test(self->code);
    if (is_lane_probe(self->first->info)) count_lanes(self);
    count_ops(self, self->next - self->first - !self->takes_branch);
    if (self->takes_branch) take_branch(self, is_whole, last_predicate);
    count_ops(self, -self->takes_branch);
    return_op(self, self->next);
}

// The register that held the running lanes takes a fifth argument.
static void emit_second_run(const HandlerEmitter *self) {
    Text *code = self->code;
    for (size_t i = 0; i < COUNT_OF(self->to_undo); i++) aim_jump(code, self->to_undo[i], code->length);
    watch_emit_undo(code, self->graph);
    end_with(self, OP_POINTER, self->first);
    PUT(code, MOV, ENTERING_LANES, RUNNING_LANES);
    PUT(code, MOV, RUNNING_LANES, immediate(self->next - self->first));
    PUT(code, MOV, in_register(SPARE_POINTER), immediate((intptr_t)watch_run_again));
    PUT(code, JMP, in_register(SPARE_POINTER));
}

void emit_handler(Text *code, const JitGraph *graph, const Code *function, uint32_t first, uint32_t end) {
    const Op *ops = function->ops;
    bool takes_branch = end < code_block_of(function, ops + first)->end && ops[end].run != run_marked &&
                        ir_has(ops[end].info->ir, IR_IS_CONDITIONAL) && ops[end].operands[0] >= 0;
    HandlerEmitter self = {code, graph, ops + first, ops + end, takes_branch};
    begin(&self);
    PUT(code, CMP, ENTERING_LANES, immediate((int32_t)ALL_LANES));
    jump_to_partial(&self, ZYDIS_MNEMONIC_JNZ);
    self.whole = code->length;
    emit_version(&self, true);
    size_t partial = code->length;
    emit_version(&self, false);
    for (unsigned i = 0; i < self.partial_jumps; i++) aim_jump(code, self.to_partial[i], partial);
    if (graph->verdict) emit_second_run(&self);
}
