// A condition is evaluated for a whole warp at once. What is the same in every lane, such as blockIdx, is worked out
// only once, and lanes that branch apart go on with a stack of their own.
#include "debugger/condition.h"

#include "debugger/machine.h"
#include "host/x86_64/traced.h"

#include <string.h>

enum { STACK_DEPTH = 16 };

// Written without comparisons and signed shifts, these vectorise on any processor.
static inline uint64_t is_zero(uint64_t a) { return (~a & (a - 1)) >> 63; }
static inline uint64_t sign_bit(uint64_t bits) { return (uint64_t)1 << (bits - 1) % 64; }

// Floating-point values are doubles on the stack.
static inline double real(uint64_t bits) {
    return (union {
               uint64_t bits;
               double value;
           }){bits}
        .value;
}
static inline float single(uint32_t bits) {
    return (union {
               uint32_t bits;
               float value;
           }){bits}
        .value;
}
static inline uint64_t bits_of(double value) {
    return (union {
               double value;
               uint64_t bits;
           }){value}
        .bits;
}

// X(constant, code, result from `a` and `b`)
#define BINARY_OPERATIONS(X) \
    X(ADD, 0x02, a + b) \
    X(SUBTRACT, 0x03, a - b) \
    X(MULTIPLY, 0x04, (a) * (b)) \
    X(DIVIDE, 0x05, b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)(b ? b : 1))) \
    X(DIVIDE_UNSIGNED, 0x06, a / (b ? b : 1)) \
    X(REMAINDER, 0x07, b == UINT64_MAX ? 0 : (uint64_t)((int64_t)a % (int64_t)(b ? b : 1))) \
    X(REMAINDER_UNSIGNED, 0x08, a % (b ? b : 1)) \
    X(SHIFT_LEFT, 0x09, a << b % 64) \
    X(SHIFT_RIGHT, 0x0a, (uint64_t)((int64_t)a >> b % 64)) \
    X(SHIFT_RIGHT_UNSIGNED, 0x0b, a >> b % 64) \
    X(AND, 0x0f, (a) & (b)) \
    X(OR, 0x10, a | b) \
    X(XOR, 0x11, a ^ b) \
    X(EQUAL, 0x13, is_zero(a ^ b)) \
    X(LESS, 0x14, (int64_t)a < (int64_t)b) \
    X(LESS_UNSIGNED, 0x15, a < b) \
    X(ADD_REAL, 0x30, bits_of(real(a) + real(b))) \
    X(SUBTRACT_REAL, 0x31, bits_of(real(a) - real(b))) \
    X(MULTIPLY_REAL, 0x32, bits_of(real(a) * real(b))) \
    X(DIVIDE_REAL, 0x33, bits_of(real(a) / real(b))) \
    X(EQUAL_REAL, 0x34, real(a) == real(b)) \
    X(LESS_REAL, 0x35, real(a) < real(b)) \
    X(AT_MOST_REAL, 0x36, real(a) <= real(b))

// X(constant, code, bytes of operand, result from `a` and the operand `b`)
#define UNARY_OPERATIONS(X) \
    X(NOT, 0x0e, 0, is_zero(a)) \
    X(COMPLEMENT, 0x12, 0, ~a) \
    X(EXTEND_SIGN, 0x16, 1, ((a & (2 * sign_bit(b) - 1)) ^ sign_bit(b)) - sign_bit(b)) \
    X(EXTEND_ZERO, 0x2a, 1, a &(2 * sign_bit(b) - 1)) \
    X(FROM_SINGLE, 0x37, 0, bits_of(single(a))) \
    X(FROM_SIGNED, 0x38, 0, bits_of((double)(int64_t)a)) \
    X(FROM_UNSIGNED, 0x39, 0, bits_of((double)a)) \
    X(ROUND_TO_SINGLE, 0x3a, 0, bits_of((float)real(a)))

#define X(constant, code, ...) OPERATION_##constant = (code),
enum {
    BINARY_OPERATIONS(X) UNARY_OPERATIONS(X) OPERATION_READ_8 = 0x17,
    OPERATION_READ_64 = 0x1a,
    OPERATION_BRANCH = 0x20, // these two skip some bytes, so every condition ends
    OPERATION_JUMP,
    OPERATION_CONSTANT_8,
    OPERATION_CONSTANT_64 = 0x25,
    OPERATION_REGISTER,
    OPERATION_END,
};
#undef X

typedef struct AgentValue {
    bool is_uniform; // then only the first lane counts
    uint64_t lanes[WARP_SIZE];
} AgentValue;

typedef struct AgentEvaluator {
    const Text *code;
    const ThreadView *view;
    ConditionInputs *condition_inputs;
    size_t at, depth;
    LaneMask lanes, holding; // those still being evaluated, and those of the others for which it holds
    bool failed;
    AgentValue *stack;
} AgentEvaluator;

static ALWAYS_INLINE uint64_t take(AgentEvaluator *agent, size_t size) {
    uint64_t value = 0;
    agent->failed |= agent->at + size > agent->code->length;
    while (size-- && !agent->failed) value = value << 8 | (uint8_t)agent->code->bytes[agent->at++];
    return value;
}

// These two give the bottom of the stack when they fail.
static AgentValue *pop(AgentEvaluator *agent) {
    agent->failed |= !agent->depth;
    return &agent->stack[agent->depth ? --agent->depth : 0];
}

static AgentValue *push(AgentEvaluator *agent) {
    agent->failed |= agent->depth == STACK_DEPTH;
    return &agent->stack[agent->failed ? 0 : agent->depth++];
}

static AgentValue *top(AgentEvaluator *agent) {
    agent->failed |= !agent->depth;
    return &agent->stack[agent->depth ? agent->depth - 1 : 0];
}

static void push_number(AgentEvaluator *agent, uint64_t number) {
    AgentValue *value = push(agent);
    value->is_uniform = true;
    value->lanes[0] = number;
}

static void broadcast(AgentValue *value) {
    for (unsigned lane = 1; value->is_uniform && lane < WARP_SIZE; lane++) value->lanes[lane] = value->lanes[0];
    value->is_uniform = false;
}

static LaneMask nonzero_lanes(const AgentValue *value) {
    if (value->is_uniform) return value->lanes[0] ? ALL_LANES : 0;
    uint64_t any = 0;
    FOR_EACH_LANE (lane) any |= value->lanes[lane];
    LaneMask lanes = 0;
    for (unsigned lane = 0; any && lane < WARP_SIZE; lane++) lanes |= (LaneMask)(value->lanes[lane] != 0) << lane;
    return lanes;
}

static void read_memory(AgentEvaluator *agent, unsigned size) {
    AgentValue *value = top(agent);
    if (agent->failed) return;
    if (value->is_uniform) {
        view_note_dependency(agent->view, value->lanes[0], size, agent->condition_inputs);
        agent->failed =
            !view_read_lanes(agent->view, agent->lanes, value->lanes[0], size, value->lanes, &value->is_uniform);
        return;
    }
    ThreadView view = *agent->view;
    agent->condition_inputs->has_more = true;
    FOR_EACH_BIT (lane, agent->lanes) {
        uint64_t address = value->lanes[lane];
        view.id.thread += lane - view.live.lane;
        view.live.lane = lane;
        value->lanes[lane] = 0;
        if (view_read(&view, address, &value->lanes[lane], size) == size) continue;
        agent->lanes &= ~(1u << lane);
        agent->holding |= 1u << lane;
    }
}

#define X(constant, code, result) \
    static inline uint64_t compute_##constant(uint64_t a, uint64_t b) { return result; }
BINARY_OPERATIONS(X)
#undef X
#define X(constant, code, size, result) \
    static inline uint64_t compute_##constant(uint64_t a, UNUSED uint64_t b) { return result; }
UNARY_OPERATIONS(X)
#undef X

static ALWAYS_INLINE void apply_to_top(AgentEvaluator *agent, uint64_t (*compute)(uint64_t, uint64_t),
                                       uint64_t operand) {
    AgentValue *a = top(agent);
    if (a->is_uniform)
        a->lanes[0] = compute(a->lanes[0], operand);
    else
        FOR_EACH_LANE (lane) a->lanes[lane] = compute(a->lanes[lane], operand);
}

static ALWAYS_INLINE void apply_to_two(AgentEvaluator *agent, uint64_t (*compute)(uint64_t, uint64_t)) {
    const AgentValue *b = pop(agent);
    if (b->is_uniform) {
        apply_to_top(agent, compute, b->lanes[0]);
        return;
    }
    AgentValue *a = top(agent);
    broadcast(a);
    FOR_EACH_LANE (lane) a->lanes[lane] = compute(a->lanes[lane], b->lanes[lane]);
}

static LaneMask run(AgentEvaluator *agent);

static NOINLINE void run_divergent(AgentEvaluator *agent, LaneMask lanes, size_t at) {
    AgentValue stack[STACK_DEPTH];
    memcpy(stack, agent->stack, max_u64(agent->depth, 1) * sizeof *stack);
    agent->holding |= run(
        &(AgentEvaluator){agent->code, agent->view, agent->condition_inputs, at, agent->depth, lanes, .stack = stack});
    agent->lanes &= ~lanes;
}

static void jump(AgentEvaluator *agent) {
    size_t distance = take(agent, 2);
    agent->at += distance;
}

static void branch(AgentEvaluator *agent) {
    size_t distance = take(agent, 2), target = agent->at + distance;
    LaneMask taken = nonzero_lanes(pop(agent)) & agent->lanes;
    if (taken == agent->lanes)
        agent->at = target;
    else if (taken && !agent->failed)
        run_divergent(agent, taken, target);
}

static void push_register(AgentEvaluator *agent, uint64_t number) {
    agent->failed |= number != DWARF_FRAME_POINTER && number != DWARF_SP && number != DWARF_PC;
    push_number(agent, number == DWARF_PC ? view_address(agent->view) : frame_address(agent->view->live.depth));
}

static void step(AgentEvaluator *agent, unsigned operation) {
    switch (operation) {
#define X(constant, code, result) \
    case code: apply_to_two(agent, compute_##constant); break;
        BINARY_OPERATIONS(X)
#undef X
#define X(constant, code, size, result) \
    case code: apply_to_top(agent, compute_##constant, take(agent, size)); break;
        UNARY_OPERATIONS(X)
#undef X
    case OPERATION_READ_8 ... OPERATION_READ_64: read_memory(agent, 1u << (operation - OPERATION_READ_8)); break;
    case OPERATION_CONSTANT_8 ... OPERATION_CONSTANT_64:
        push_number(agent, take(agent, 1u << (operation - OPERATION_CONSTANT_8)));
        break;
    case OPERATION_BRANCH: branch(agent); break;
    case OPERATION_JUMP: jump(agent); break;
    case OPERATION_REGISTER: push_register(agent, take(agent, 2)); break;
    default: agent->failed = true;
    }
}

static LaneMask run(AgentEvaluator *agent) {
    for (unsigned operation; !agent->failed && (operation = take(agent, 1)) != OPERATION_END;) step(agent, operation);
    LaneMask holding = nonzero_lanes(pop(agent));
    return agent->holding | (agent->failed ? agent->lanes : holding & agent->lanes);
}

LaneMask condition_holds(const Text *code, const ThreadView *view, LaneMask lanes, ConditionInputs *condition_inputs) {
    // Lanes that are never set are worked on too, and their results ignored. Clearing them would double the cost.
    AgentValue stack[STACK_DEPTH];
    __asm__("" : "=m"(stack));
    stack->is_uniform = true;
    return run(&(AgentEvaluator){code, view, condition_inputs, .lanes = lanes, .stack = stack});
}
