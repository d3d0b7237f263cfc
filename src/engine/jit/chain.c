#include "engine/jit/chain.h"

#include "engine/jit/emit.h"
#include "engine/sched/warp.h"
#include "engine/state/hooks.h"

// These last through the calls.
#define WARP ZYDIS_REGISTER_RBX
#define OPS ZYDIS_REGISTER_RBP
#define KEPT in_register(ZYDIS_REGISTER_R12)
#define KEPT_LANES in_register(ZYDIS_REGISTER_R12D)

#define NEXT_OP in_register(ZYDIS_REGISTER_RAX)
#define SECOND_POINTER in_register(ZYDIS_REGISTER_RCX)

enum { MAX_FOLLOWERS = 3 };

typedef struct PendingJump {
    size_t jump;
    uint32_t op;
} PendingJump;

// Where an op's call has given the op at which the lanes must stop, and where to go on if others join them there.
typedef struct PendingStop {
    size_t jump, resume;
} PendingStop;

typedef struct ChainEmitter {
    Text *code;
    const Code *function;
    ChainLink *links;
    size_t exit;
    ARRAY(PendingJump) jumps, breaks;
    ARRAY(PendingStop) stops;
} ChainEmitter;

static AsmOperand in_warp(size_t offset, unsigned size) { return in_memory(WARP, (int64_t)offset, size); }
static AsmOperand op_at(uint32_t index) { return in_memory(OPS, (int64_t)index * (int64_t)sizeof(Op), sizeof(void *)); }

// The ops that a handler is likely to give.
static unsigned find_followers(const ChainEmitter *self, uint32_t index, uint32_t *followers) {
    const Op *ops = self->function->ops;
    const ChainLink *link = &self->links[index];
    uint32_t next = link->sequence ? link->sequence_end : index + 1, last = index;
    unsigned count = 0;
    if (!link->sequence && ops[index].info->batch) followers[count++] = index + ops[index].info->batch;
    if (link->sequence && next < code_block_of(self->function, ops + index)->end &&
        ir_has(ops[next].info->ir, IR_IS_CONDITIONAL))
        followers[count++] = (last = next) + 1;
    const IrInstruction *end = ops[last].info->ir;
    if (ir_has(end, IR_HAS_TARGET)) followers[count++] = end->target;
    if (last != index || !ir_has(end, IR_ENDS_FLOW)) followers[count++] = next;
    return count;
}

static bool is_left_to_debugger(const ChainEmitter *self, uint32_t index) {
    if (self->links[index].sequence) return false;
    const Op *op = &self->function->ops[index];
    bool is_plain = ir_has(op->info->ir, IR_IS_REMOVABLE | IR_HAS_TARGET) || opcode_of(op) == IR_LOAD;
    return op->run == run_marked || (self->function->is_debugged && !is_plain);
}

static AsmOperand in_break(size_t offset, unsigned size) {
    return in_memory(ZYDIS_REGISTER_RCX, (int64_t)offset, size);
}

static void emit_break_test(ChainEmitter *self, uint32_t index) {
    Text *code = self->code;
    PUT(code, MOV, SECOND_POINTER, immediate((intptr_t)&chain_break));
    PUT(code, CMP, in_break(offsetof(ChainBreak, is_wanted), sizeof(bool)), immediate(0));
    code->failed |= !ARRAY_PUSH(&self->breaks, (PendingJump){assemble_jump(code, ZYDIS_MNEMONIC_JNZ), index});
}

static void emit_break(const ChainEmitter *self, PendingJump pending) {
    Text *code = self->code;
    aim_jump(code, pending.jump, code->length);
    PUT(code, LEA, in_register(OP_POINTER), op_at(pending.op));
    PUT(code, MOV, in_break(offsetof(ChainBreak, op), sizeof(void *)), in_register(OP_POINTER));
    PUT(code, MOV, in_break(offsetof(ChainBreak, lanes), sizeof(LaneMask)), KEPT_LANES);
    aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_JMP), self->exit);
}

static void emit_call(const ChainEmitter *self, uint32_t index) {
    Text *code = self->code;
    PUT(code, INC, in_warp(offsetof(Warp, fused_ops), sizeof(uint32_t)));
    PUT(code, LEA, in_register(OP_POINTER), op_at(index));
    PUT(code, MOV, in_register(WARP_POINTER), in_register(WARP));
    PUT(code, MOV, in_register(ROWS_POINTER), in_warp(offsetof(Warp, registers), sizeof(void *)));
    PUT(code, MOV, ENTERING_LANES, in_warp(offsetof(Warp, mask), sizeof(LaneMask)));
    if (self->function->is_debugged) PUT(code, MOV, KEPT_LANES, ENTERING_LANES);
    if (self->links[index].sequence) {
        aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_CALL), self->links[index].sequence);
        return;
    }
    PUT(code, MOV, NEXT_OP, immediate((intptr_t)self->function->ops[index].run));
    PUT(code, CALL, NEXT_OP);
}

static void emit_link(ChainEmitter *self, uint32_t index) {
    Text *code = self->code;
    self->links[index].call = code->length;
    if (is_left_to_debugger(self, index)) {
        PUT(code, LEA, NEXT_OP, op_at(index));
        aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_JMP), self->exit);
        return;
    }
    emit_call(self, index);
    if (self->function->is_debugged) emit_break_test(self, index);
    PUT(code, CMP, NEXT_OP, in_warp(offsetof(Warp, stop), sizeof(void *)));
    size_t stops = assemble_jump(code, ZYDIS_MNEMONIC_JNB);
    code->failed |= !ARRAY_PUSH(&self->stops, (PendingStop){stops, stops});

    uint32_t followers[MAX_FOLLOWERS], after = index + 1;
    unsigned count = find_followers(self, index, followers);
    while (after < self->function->op_count && !self->links[after].is_reached) after++;
    bool falls_through = false;
    for (const uint32_t *follower = followers; follower < followers + count; follower++) {
        falls_through |= *follower == after;
        if (*follower == after) continue;
        PUT(code, LEA, SECOND_POINTER, op_at(*follower));
        PUT(code, CMP, NEXT_OP, SECOND_POINTER);
        code->failed |= !ARRAY_PUSH(&self->jumps, (PendingJump){assemble_jump(code, ZYDIS_MNEMONIC_JZ), *follower});
    }
    if (falls_through) {
        PUT(code, LEA, SECOND_POINTER, op_at(after));
        PUT(code, CMP, NEXT_OP, SECOND_POINTER);
    }
    aim_jump(code, assemble_jump(code, falls_through ? ZYDIS_MNEMONIC_JNZ : ZYDIS_MNEMONIC_JMP), self->exit);
}

// Three registers keep the stack aligned.
static void emit_exit(ChainEmitter *self) {
    self->exit = self->code->length;
    PUT(self->code, POP, KEPT);
    PUT(self->code, POP, in_register(OPS));
    PUT(self->code, POP, in_register(WARP));
    PUT(self->code, RET, {0});
}

// The caller counts the first op.
static void emit_entry(const ChainEmitter *self, uint32_t index) {
    Text *code = self->code;
    self->links[index].entry = code->length;
    PUT(code, PUSH, in_register(WARP));
    PUT(code, PUSH, in_register(OPS));
    PUT(code, PUSH, KEPT);
    PUT(code, MOV, in_register(WARP), in_register(WARP_POINTER));
    PUT(code, LEA, in_register(OPS), in_memory(OP_POINTER, -(int64_t)index * (int64_t)sizeof(Op), sizeof(void *)));
    PUT(code, DEC, in_warp(offsetof(Warp, fused_ops), sizeof(uint32_t)));
    aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_JMP), self->links[index].call);
}

// A routine that gives the op back, with the zero flag set unless other lanes have joined the running ones there.
static size_t emit_rejoin(const ChainEmitter *self) {
    Text *code = self->code;
    size_t start = code->length;
    PUT(code, PUSH, NEXT_OP);
    PUT(code, MOV, in_register(ZYDIS_REGISTER_RDI), in_register(WARP));
    PUT(code, MOV, in_register(ZYDIS_REGISTER_RSI), NEXT_OP);
    PUT(code, MOV, NEXT_OP, immediate((intptr_t)warp_rejoins));
    PUT(code, CALL, NEXT_OP);
    PUT(code, TEST, in_register(ZYDIS_REGISTER_AL), in_register(ZYDIS_REGISTER_AL));
    PUT(code, POP, NEXT_OP);
    PUT(code, RET, {0});
    return start;
}

static void emit_stop(const ChainEmitter *self, PendingStop stop, size_t rejoin) {
    Text *code = self->code;
    aim_jump(code, stop.jump, code->length);
    PUT(code, CMP, NEXT_OP, immediate((intptr_t)OP_LEAVE));
    aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_JZ), self->exit);
    aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_CALL), rejoin);
    aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_JNZ), stop.resume);
    aim_jump(code, assemble_jump(code, ZYDIS_MNEMONIC_JMP), self->exit);
}

void emit_chain(Text *code, const Code *function, ChainLink *links) {
    ChainEmitter self = {code, function, links};
    ARRAY_EACH (block, &function->ir.blocks) links[block->first].is_reached = true;
    for (uint32_t index = 0, followers[MAX_FOLLOWERS]; index < function->op_count; index++)
        for (unsigned i = links[index].is_reached ? find_followers(&self, index, followers) : 0; i--;)
            links[followers[i]].is_reached = true;
    emit_exit(&self);
    for (uint32_t index = 0; index < function->op_count; index++)
        if (links[index].is_reached) emit_link(&self, index);
    ARRAY_EACH (pending, &self.jumps) aim_jump(code, pending->jump, links[pending->op].call);
    size_t rejoin = emit_rejoin(&self);
    ARRAY_EACH (stop, &self.stops) emit_stop(&self, *stop, rejoin);
    ARRAY_EACH (pending, &self.breaks) emit_break(&self, *pending);
    for (uint32_t index = 0; index < function->op_count; index++)
        if (links[index].is_reached && !is_left_to_debugger(&self, index)) emit_entry(&self, index);
    ARRAY_FREE(&self.breaks);
    ARRAY_FREE(&self.jumps);
    ARRAY_FREE(&self.stops);
}
