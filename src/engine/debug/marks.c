// Marks the ops that the inspecting loop must attend to, by swapping their handler. Its OpInfo keeps the real one.
// What lies between marks may then be compiled. Marks last from launch to launch, so that the compiled code does.
#include "engine/debug/state.h"
#include "engine/instructions/atomic.h"
#include "engine/state/hooks.h"
#include "engine/traits.h"

#include <string.h>

typedef struct MarkedKernel {
    const Code *entry;
    const uint8_t *entry_roles; // which most marked ops ask for
    bool has_breakpoint;
    bool sees_order;     // of atomics on global memory
    Reduction reduction; // what those do, if they all do the same
    bool reaches_breakpoint;
    uint64_t launches_since_commit; // of its twin
} MarkedKernel;

static struct {
    const Kernel *kernel; // the one that was updated last
    MarkedKernel latest;  // and what is known of it
    size_t code_count;
    bool is_current;
    Map kernels; // a MarkedKernel for each that is marked
    Map codes;   // for each Code, an OpRole set for each op
    Arena arena;
} marks;

static uint32_t index_in(const PtxBody *body, const PtxInstruction *written) {
    return min_u64(((uintptr_t)written - (uintptr_t)body->instructions) / sizeof *written, body->instruction_count);
}

static const uint8_t *roles_of(const Code *code) {
    return code == marks.latest.entry ? marks.latest.entry_roles : map_get(&marks.codes, (uintptr_t)code);
}
bool marks_cover(const Code *code) { return !code->is_debugged || roles_of(code); }

CodePlace place_of_op(const Code *code, const Op *op) {
    return (CodePlace){code->function, index_in(code->body, op->info->written)};
}

// What a replay must do in place of an instruction whose effects lie outside the launch.
static unsigned role_in_replay(const IrInstruction *instruction) {
    const PtxInstruction *written = instruction->written;
    if (written->operation == PTX_OP_NANOSLEEP) return OP_SLEEPS;
    if (written->operation == PTX_OP_SUST || written->operation == PTX_OP_SURED) return OP_FINAL;
    if (written->operation != PTX_OP_CALL || instruction->opcode != IR_EFFECT || written->operand_count < 2 ||
        written->operands[1].kind != PTX_OPERAND_FUNCTION)
        return 0;
    const char *name = written->operands[1].function->name;
    if (!strcmp(name, "__assertfail")) return OP_ASSERTS;
    return !strcmp(name, "vprintf") || !strcmp(name, "malloc") ? OP_REPLAYED : OP_FINAL;
}

// Integer sums, minima and the like come out the same in any order, if no thread looks at them or orders by them.
static void note_order(MarkedKernel *marked, const Code *code, const Op *op) {
    const PtxInstruction *written = op->info->written;
    marked->sees_order |= written->operation == PTX_OP_MEMBAR || written->operation == PTX_OP_FENCE;
    if ((opcode_of(op) != IR_LOAD && opcode_of(op) != IR_ATOMIC) || ptx_space(written) == PTX_SPACE_SHARED) return;
    if (opcode_of(op) == IR_LOAD) {
        marked->sees_order |= traits_of(op).order != ORDER_WEAK;
        return;
    }
    Reduction reduction = reduction_of(written);
    if (!marked->reduction.operation) marked->reduction = reduction;
    marked->sees_order |= !atomic_commutes(code, op) || reduction.operation != marked->reduction.operation ||
                          reduction.type != marked->reduction.type;
}

bool marks_may_stop(void) { return marks.latest.has_breakpoint || inspection.interest.wants_accesses; }
bool marks_atomics_commute(void) { return !marks.latest.sees_order && !marks_may_stop(); }

// Whether the loop must see an op first, breakpoints aside. A plain store is seen by its handler's hook.
static bool is_attended(const Op *op) {
    IrOpcode opcode = opcode_of(op);
    return role_in_replay(op->info->ir) || opcode == IR_ATOMIC ||
           (opcode == IR_STORE && traits_of(op).order != ORDER_WEAK);
}

void marks_set_in_twin(Code *code) {
    for (Op *op = code->ops + !code->function->is_kernel; op < code->ops + code->op_count; op++)
        if (is_attended(op)) op->run = run_marked;
}

static bool reaches_breakpoint(const Kernel *kernel) {
    for (size_t i = 0; i < kernel->reachable_count; i++) {
        const PtxBody *body = ptx_body(kernel->reachable[i], &(PtxError){0});
        for (uint32_t at = 0; body && at <= body->instruction_count; at++)
            if (inspection.inspector->is_marked((CodePlace){kernel->reachable[i], at})) return true;
    }
    return false;
}

// A twin that keeps being undone is tried ever more seldom.
bool marks_allow_twin(void) {
    MarkedKernel *marked = map_get(&marks.kernels, (uintptr_t)marks.kernel);
    return marked && !marked->reaches_breakpoint && !inspection.interest.wants_accesses &&
           __builtin_popcountll(++marked->launches_since_commit) == 1;
}

void marks_note_commit(void) {
    MarkedKernel *marked = map_get(&marks.kernels, (uintptr_t)marks.kernel);
    if (marked) marked->launches_since_commit = 0;
}

static bool mark_code(Kernel *kernel, MarkedKernel *marked, Code *code) {
    const PtxBody *body = code->body;
    uint8_t *roles = ARENA_NEW(&marks.arena, uint8_t, code->op_count);
    bool *seen = ARENA_NEW(&marks.arena, bool, body->instruction_count + 1);
    if (!roles || !seen || !map_put(&marks.codes, (uintptr_t)code, roles)) return false;
    // A function's first op only receives its arguments.
    for (size_t i = !code->function->is_kernel; i < code->op_count; i++) {
        const IrInstruction *instruction = code->ops[i].info->ir;
        CodePlace place = {code->function, index_in(body, instruction->written)};
        if (!seen[place.instruction]) roles[i] = OP_STARTS | (inspection.inspector->is_marked(place) ? OP_MARKED : 0);
        seen[place.instruction] = true;
        roles[i] |= role_in_replay(instruction);
        marked->has_breakpoint |= (roles[i] & OP_MARKED) != 0;
        note_order(marked, code, &code->ops[i]);
        bool is_marked = roles[i] & OP_MARKED || is_attended(&code->ops[i]) || instruction->opcode == IR_CALL ||
                         (ir_has(instruction, IR_ACCESSES) && inspection.interest.wants_accesses);
        code->ops[i].run = is_marked ? run_marked : code->ops[i].info->run;
    }
    if (compiler_hooks) compiler_hooks->add(kernel, code);
    return true;
}

void inspect_marks_changed(void) { __atomic_store_n(&marks.is_current, false, __ATOMIC_RELAXED); }

// Functions are decoded when they are first called, so more may have come.
void marks_update(Kernel *kernel) {
    if (UNLIKELY(!__atomic_load_n(&marks.is_current, __ATOMIC_RELAXED))) {
        __atomic_store_n(&marks.is_current, true, __ATOMIC_RELAXED);
        marks.latest = (MarkedKernel){0};
        map_free(&marks.kernels);
        map_free(&marks.codes);
        arena_free(&marks.arena);
    } else if (LIKELY(marks.kernel == kernel && marks.code_count == kernel->codes.count)) {
        return;
    }
    MarkedKernel *marked = map_get(&marks.kernels, (uintptr_t)kernel);
    if (!marked) {
        marked = ARENA_NEW(&marks.arena, MarkedKernel, 1);
        if (!marked || !map_put(&marks.kernels, (uintptr_t)kernel, marked)) {
            launch_out_of_memory(inspection.execution.launch);
            return;
        }
        marked->reaches_breakpoint = reaches_breakpoint(kernel);
        if (compiler_hooks) compiler_hooks->forget(kernel);
    }
    marks.kernel = kernel;
    marks.code_count = kernel->codes.count;
    size_t cursor = 0;
    for (Code *code; (code = map_next(&kernel->codes, &cursor));)
        if (!marks_cover(code) && !mark_code(kernel, marked, code)) launch_out_of_memory(inspection.execution.launch);
    marked->entry = kernel->entry;
    marked->entry_roles = map_get(&marks.codes, (uintptr_t)kernel->entry);
    marks.latest = *marked;
}

unsigned marks_role(const Code *code, const Op *op) {
    if (!code->is_debugged) return role_in_replay(op->info->ir);
    const uint8_t *roles = roles_of(code);
    return roles ? roles[op - code->ops] : 0;
}
