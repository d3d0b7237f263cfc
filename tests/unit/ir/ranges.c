// A launch that is proven runs with no checks, so a range must hold every value that a thread can have. Random programs
// are run thread by thread to show that.
#include "ir/ranges.h"
#include "support.h"

enum { PROGRAMS = 300, MAX_STEPS = 256, REGISTERS = 256, FUEL = 1500 };

// X(PTX from `a` and `b` to `d`, the same in C)
#define OPERATIONS(X) \
    X("add.s32 %1$s, %2$s, %3$s;", a + b) \
    X("add.s32 %1$s, %3$s, %2$s;", b + a) \
    X("sub.s32 %1$s, %2$s, %3$s;", a - b) \
    X("mul.lo.s32 %1$s, %2$s, %3$s;", a *b) \
    X("mad.lo.s32 %1$s, %2$s, 4, %3$s;", 4 * a + b) \
    X("and.b32 %1$s, %2$s, %3$s;", a &b) \
    X("or.b32 %1$s, %2$s, %3$s;", a | b) \
    X("xor.b32 %1$s, %2$s, %3$s;", a ^ b) \
    X("shl.b32 %1$s, %2$s, %3$s;", b < 32 ? a << b : 0) \
    X("shr.u32 %1$s, %2$s, %3$s;", b < 32 ? a >> b : 0) \
    X("shr.s32 %1$s, %2$s, %3$s;", (int32_t)a >> (b < 32 ? b : 31)) \
    X("rem.u32 %1$s, %2$s, %3$s;", b ? a % b : UINT32_MAX) \
    X("rem.s32 %1$s, %2$s, 7; // %3$s", (int32_t)a % 7) \
    X("min.s32 %1$s, %2$s, %3$s;", (int32_t)a < (int32_t)b ? a : b) \
    X("max.u32 %1$s, %2$s, %3$s;", a > b ? a : b) \
    X("not.b32 %1$s, %2$s; // %3$s", ~a) \
    X("neg.s32 %1$s, %2$s; // %3$s", -a) \
    X("mov.b32 %1$s, %2$s; // %3$s", a) \
    X("bfe.u32 %1$s, %2$s, 1, 3; // %3$s", a >> 1 & 7) \
    X("cvt.s32.s8 %1$s, %2$s; // %3$s", (int8_t)a) \
    X("{ .reg .b64 w; mul.wide.s32 w, %2$s, %3$s; shr.s64 w, w, 3; cvt.u32.u64 %1$s, w; }", \
      (int64_t)(int32_t)a *(int32_t)b >> 3) \
    X("{ .reg .b64 w; mul.wide.u32 w, %2$s, %3$s; shr.u64 w, w, 30; cvt.u32.u64 %1$s, w; }", (uint64_t)a *b >> 30) \
    X("{ .reg .b16 h; cvt.u16.u32 h, %2$s; add.s16 h, h, -3; cvt.u32.u16 %1$s, h; } // %3$s", (uint16_t)(a - 3))
#define COMPARISONS(X) \
    X("setp.lt.s32 %1$s, %2$s, %3$s;", (int32_t)a < (int32_t)b) \
    X("setp.ge.s32 %1$s, %2$s, %3$s;", (int32_t)a >= (int32_t)b) \
    X("setp.le.u32 %1$s, %2$s, %3$s;", a <= b) \
    X("setp.gt.u32 %1$s, %2$s, %3$s;", a > b) \
    X("setp.eq.s32 %1$s, %2$s, %3$s;", a == b) \
    X("setp.ne.b32 %1$s, %2$s, %3$s;", a != b)
#define LOGIC(X) X("and.pred %1$s, %2$s, %3$s;", a &&b) X("or.pred %1$s, %2$s, %3$s;", a || b)

#define SPELLING(text, ...) text,
#define COUNTED(...) +1
static const char *const spellings[] = {OPERATIONS(SPELLING) COMPARISONS(SPELLING) LOGIC(SPELLING)};
enum { FIRST_COMPARISON = 0 OPERATIONS(COUNTED), FIRST_LOGIC = FIRST_COMPARISON COMPARISONS(COUNTED) };
enum { SELECT = COUNT_OF(spellings), BRANCH, USE };

static uint32_t apply(unsigned operation, uint32_t a, uint32_t b) {
#define X(text, value) \
    if (!operation--) return (uint32_t)(value);
    OPERATIONS(X) COMPARISONS(X) LOGIC(X) return 0;
#undef X
}

// Registers up to the first free one hold constants, which are written as such, and then what the launch gives.
static const int32_t constants[] = {0, 1, 2, 3, 4, 8, 15, 16, 31, 100, -1, -4, -16, INT32_MAX, INT32_MIN};
enum { THREAD = COUNT_OF(constants), BLOCK, WIDTH, NUMBER, FIRST_FREE };

typedef struct Step {
    unsigned operation, to, a, b, condition; // a branch goes `to` a step, if its condition is `b`
} Step;

// What is sure to have been set.
typedef struct Scope {
    unsigned numbers[REGISTERS], number_count, predicates[REGISTERS], predicate_count;
} Scope;

typedef struct Program {
    Step steps[MAX_STEPS];
    unsigned count, next_register;
    bool is_predicate[REGISTERS];
    uint64_t seed;
} Program;

static unsigned below(Program *program, unsigned limit) {
    program->seed = hash_mix(program->seed, 1);
    return (program->seed >> 20) % limit;
}

static unsigned a_number(Program *program, const Scope *scope) {
    return scope->numbers[below(program, scope->number_count)];
}
static unsigned an_input(Program *program, const Scope *scope) {
    return below(program, 3) ? below(program, THREAD) : a_number(program, scope);
}

static unsigned add_test(Program *program, Scope *scope, unsigned compared) {
    Step step = {FIRST_COMPARISON + below(program, FIRST_LOGIC - FIRST_COMPARISON), program->next_register++, compared,
                 an_input(program, scope)};
    if (scope->predicate_count > 1 && !below(program, 4))
        step = (Step){FIRST_LOGIC + below(program, 2), step.to, scope->predicates[scope->predicate_count - 1],
                      scope->predicates[below(program, scope->predicate_count)]};
    program->is_predicate[step.to] = true;
    program->steps[program->count++] = step;
    return scope->predicates[scope->predicate_count++] = step.to;
}

static unsigned a_condition(Program *program, Scope *scope, unsigned compared) {
    bool is_old = scope->predicate_count && !below(program, 3);
    return is_old ? scope->predicates[below(program, scope->predicate_count)] : add_test(program, scope, compared);
}

static void add_steps(Program *program, Scope *scope, unsigned depth) {
    for (unsigned left = 2 + below(program, 6); left-- && program->count < MAX_STEPS / 2;) {
        unsigned choice = below(program, 10), chosen = a_number(program, scope), start = program->count;
        if (choice == 0 && depth < 3) {
            Step branch = {BRANCH, .b = below(program, 2), .condition = a_condition(program, scope, chosen)};
            start = program->count++;
            add_steps(program, (Scope[]){*scope}, depth + 1);
            branch.to = program->count;
            program->steps[start] = branch;
        } else if (choice == 1 && depth < 3) {
            add_steps(program, scope, depth + 1);
            program->steps[program->count++] = (Step){0, chosen, chosen, an_input(program, scope)};
            unsigned condition = a_condition(program, scope, chosen);
            program->steps[program->count++] = (Step){BRANCH, start, 0, below(program, 2), condition};
        } else {
            Step step = {below(program, FIRST_COMPARISON), 0, chosen, an_input(program, scope)};
            if (choice == 2) step = (Step){SELECT, 0, step.b, chosen, a_condition(program, scope, chosen)};
            step.to = below(program, 6) ? program->next_register++ : a_number(program, scope);
            program->steps[program->count++] = step;
            scope->numbers[scope->number_count++] = step.to;
        }
        program->steps[program->count++] = (Step){USE, .a = a_number(program, scope)};
    }
}

typedef struct Name {
    char text[16];
} Name;

static Name name_of(const Program *program, unsigned index) {
    Name name;
    (void)snprintf(name.text, sizeof name.text,
                   index < THREAD                 ? "%d"
                   : program->is_predicate[index] ? "%%q%d"
                                                  : "%%v%d",
                   index < THREAD ? constants[index] : (int)index);
    return name;
}

static void write_program(const Program *program, Text *text) {
    text_printf(text, ".reg .b32 %%v<%d>; .reg .pred %%q<%d>; mov.u32 %%v%d, %%tid.x; mov.u32 %%v%d, %%ctaid.x;\n",
                REGISTERS, REGISTERS, THREAD, BLOCK);
    text_printf(text, "mov.u32 %%v%d, %%ntid.x; ld.param.u32 %%v%d, [n];\n", WIDTH, NUMBER);
    for (const Step *step = program->steps; step < program->steps + program->count; step++) {
        Name to = name_of(program, step->to), a = name_of(program, step->a), b = name_of(program, step->b);
        text_printf(text, "L%td: ", step - program->steps);
        if (step->operation == USE)
            text_printf(text, "st.shared.u32 [%s], 0;", a.text);
        else if (step->operation == BRANCH)
            text_printf(text, "@%s%%q%u bra L%u;", step->b ? "" : "!", step->condition, step->to);
        else if (step->operation == SELECT)
            text_printf(text, "selp.b32 %s, %s, %s, %%q%u;", to.text, a.text, b.text, step->condition);
        else
            text_printf(text, spellings[step->operation], to.text, a.text, b.text);
        text_printf(text, "\n");
    }
}

// `ranges` has one for each step.
static bool thread_stays_within(const Program *program, const IrRange *ranges, const uint32_t given[4]) {
    uint32_t registers[REGISTERS];
    memcpy(registers, constants, sizeof constants);
    memcpy(registers + THREAD, given, 4 * sizeof *given);
    for (unsigned at = 0, fuel = FUEL; at < program->count && fuel--; at++) {
        Step step = program->steps[at];
        if (step.operation == BRANCH) {
            if (registers[step.condition] == step.b) at = step.to - 1;
        } else if (step.operation == USE) {
            int32_t value = (int32_t)registers[step.a];
            if (!ir_range_covers(ranges[at], ir_range_between(value, value))) return false;
        } else {
            uint32_t a = registers[step.a], b = registers[step.b];
            registers[step.to] = step.operation != SELECT    ? apply(step.operation, a, b)
                                 : registers[step.condition] ? a
                                                             : b;
        }
    }
    return true;
}

static void check_program(Program *program) {
    Text text = {0};
    write_program(program, &text);
    Sample sample;
    sample_begin(&sample, text_string(&text));
    IrProvenance provenance = ir_find_provenance(&sample.ir);
    IrUse uses[MAX_STEPS];
    size_t count = 0;
    ARRAY_EACH (instruction, &sample.ir.instructions)
        if (instruction->opcode == IR_STORE) uses[count++] = (IrUse){instruction, ir_input(instruction, 0)};
    IrRanges *ranges = ir_ranges_new(&provenance, uses, count);
    uint32_t arguments[] = {0, 0, constants[below(program, THREAD)] + below(program, 9)};
    IrLaunch launch = {{1 + below(program, 3), 1, 1}, {1 + below(program, 20), 1, 1}, (const uint8_t *)arguments};
    IrRange found[MAX_STEPS], by_step[MAX_STEPS];
    bool is_found = ir_ranges_find(ranges, below(program, 4) ? &launch : NULL, found);
    for (size_t at = 0, use = 0; at < program->count; at++)
        if (program->steps[at].operation == USE) by_step[at] = found[use++];
    for (uint32_t i = 0; is_found && i < launch.grid.x * launch.block.x; i++)
        if (!thread_stays_within(program, by_step,
                                 (uint32_t[]){i % launch.block.x, i / launch.block.x, launch.block.x, arguments[2]}))
            fail_msg("thread %u, with %u to a block and n = %d, leaves its ranges in\n%s", i, launch.block.x,
                     (int)arguments[2], text_string(&text));
    ir_ranges_free(ranges);
    ir_free_provenance(&provenance);
    sample_end(&sample);
    text_free(&text);
}

static void no_thread_leaves_its_ranges(UNUSED void **state) {
    for (unsigned seed = 0; seed < PROGRAMS; seed++) {
        Program program = {.next_register = FIRST_FREE, .seed = seed};
        Scope scope = {{THREAD, BLOCK, WIDTH, NUMBER}, 4};
        for (int part = 0; part < 2; part++) add_steps(&program, &scope, 0);
        check_program(&program);
    }
}

static void usual_kernels_have_exact_ranges(UNUSED void **state) {
#define TILE "mov.u32 %r1, %tid.x; mov.u32 %r2, tile; mad.lo.s32 %r3, %r1, 4, %r2; ld.param.u32 %r4, [n];\n"
#define STORE "st.shared.u32 [%r3], 0;"
#define STORE_AT(index) "mad.lo.s32 %r8, " index ", 4, %r2; st.shared.u32 [%r8], 0;"
    static const struct {
        const char *body;
        bool knows_launch; // of 64 threads, with n = 1000
        int64_t low, high;
    } expected[] = {
        {TILE STORE, false, 0, 4092},
        {TILE STORE, true, 0, 252},
        {TILE "setp.lt.u32 %p1, %r1, 32; @%p1 " STORE, false, 0, 124},
        {TILE "mov.u32 %r5, %tid.x; setp.lt.u32 %p1, %r5, 32; @%p1 bra done; " STORE "done: ret;", false, 128, 4092},
        {TILE "setp.lt.u32 %p1, %r1, 32; @!%p1 bra join; bar.sync 0; join: " STORE, false, 0, 4092},
        {TILE "and.b32 %r5, %r4, 63;" STORE_AT("%r5"), false, 0, 252},
        {TILE "xor.b32 %r5, %r1, 32;" STORE_AT("%r5"), true, 0, 252},
        // The index changes only after the address's last use.
        {TILE "setp.lt.u32 %p1, %r1, 8; @%p1 " STORE "l: add.s32 %r1, %r1, 64; setp.lt.s32 %p2, %r1, %r4; @%p2 bra l;",
         true, 0, 28},
        {TILE "l: " STORE_AT("%r1") "add.s32 %r1, %r1, 7; setp.lt.s32 %p1, %r1, %r4; @%p1 bra l;", true, 0, 3996},
        // A pointer that steps beside a count.
        {TILE "l: " STORE "add.s32 %r3, %r3, 256; add.s32 %r4, %r4, -1; setp.ne.s32 %p1, %r4, 0; @%p1 bra l;", true, 0,
         255996},
        // A ring's index, in a loop whose end the data decides.
        {TILE "mov.u32 %r5, 1; l: add.s32 %r6, %r5, 1; setp.gt.s32 %p1, %r6, 2; selp.b32 %r5, 0, %r6, %p1;" STORE_AT(
             "%r5") "ld.shared.u32 %r7, [tile]; setp.ne.s32 %p2, %r7, 0; @%p2 bra l;",
         false, 0, 8}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        Sample sample;
        sample_begin(&sample, expected[i].body);
        IrProvenance provenance = ir_find_provenance(&sample.ir);
        const IrInstruction *store = last_with(&sample, IR_STORE);
        IrUse use = {store, ir_input(store, 0), true};
        IrRanges *ranges = ir_ranges_new(&provenance, &use, 1);
        IrLaunch launch = {{1, 1, 1}, {64, 1, 1}, (const uint8_t *)(uint32_t[]){0, 0, 1000}};
        IrRange range;
        assert_true(ir_ranges_find(ranges, expected[i].knows_launch ? &launch : NULL, &range));
        assert_int_equal(range.origin, provenance.values[use.value].root + 1);
        assert_int_equal(range.low, expected[i].low);
        assert_int_equal(range.high, expected[i].high);
        ir_ranges_free(ranges);
        ir_free_provenance(&provenance);
        sample_end(&sample);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(usual_kernels_have_exact_ranges),
                                       cmocka_unit_test(no_thread_leaves_its_ranges)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
