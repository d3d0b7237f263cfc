// Random programs must give the same findings and the same memory with proofs on and off. Most of their accesses keep
// to their own threads' elements, so that the proofs go a long way before one strays.
#include "base/map.h"
#include "builds.h"
#include "check/race.h"
#include "check/uninit/defined.h"
#include "engine/options.h"
#include "finding/settings.h"
#include "kernels.h"

#include <stdio.h>
#include <sys/mman.h>

enum { BUFFERS = 2, SHARED = BUFFERS, OBJECTS, ROUNDS = 3, MAX_FINDINGS = 64 };

static uint64_t random_state;
static unsigned below(unsigned limit) { return (random_state = hash_mix(random_state, 1)) % limit; }
#define ONE_OF(...) ((const unsigned[]){__VA_ARGS__}[below(COUNT_OF(((const unsigned[]){__VA_ARGS__})))])

typedef struct Type {
    const char *name, *registers;
    unsigned size;
} Type;

static const Type types[] = {{"u32", "%v0", 4},
                             {"u8", "%v0", 1},
                             {"u16", "%v0", 2},
                             {"u64", "%long", 8},
                             {"v2.u32", "{%v0, %v1}", 8},
                             {"v4.u32", "{%v0, %v1, %v2, %v3}", 16},
                             {"v4.u8", "{%v0, %v1, %v2, %v3}", 4},
                             {"v2.u16", "{%v0, %v1}", 4}};

// Each thread has some fields of each round, in the place that `order` gives it.
typedef struct Layout {
    const Type *type;
    unsigned order, fields, threads;
} Layout;

typedef struct Plan {
    unsigned blocks, threads;
    Layout layouts[OBJECTS];
} Plan;

static unsigned bytes_of(const Layout *layout) {
    return layout->threads * layout->fields * ROUNDS * layout->type->size;
}

// Each is a one-to-one map of a thread's number, %i, if there is a multiple of 32 threads.
static void write_order(Text *text, unsigned order, unsigned threads) {
    switch (order) {
    case 0: break;
    case 1: text_printf(text, "sub.u32 %%i, %u, %%i; ", threads - 1); break;
    case 2: text_printf(text, "xor.b32 %%i, %%i, 5; "); break;
    case 3: text_printf(text, "add.u32 %%i, %%i, 7; rem.u32 %%i, %%i, %u; ", threads); break;
    case 4:
        text_printf(text, "and.b32 %%t, %%i, 31; shr.u32 %%i, %%i, 5; mad.lo.u32 %%i, %%t, %u, %%i; ", threads / 32);
        break;
    default:
        text_printf(text,
                    "and.b32 %%t, %%i, 15; bfe.u32 %%u, %%i, 4, 1; shr.u32 %%i, %%i, 5; mad.lo.u32 %%i, %%u, %u, %%i; "
                    "mad.lo.u32 %%i, %%i, 16, %%t; ",
                    threads / 32);
    }
}

static void write_guard(Text *text, const Plan *plan, bool strays) {
    switch (below(strays ? 8 : 10)) {
    case 0: text_printf(text, "setp.lt.u32 %%p, %%thread, %u; ", 1 + below(plan->threads)); break;
    case 1: text_printf(text, "and.b32 %%t, %%sum, %u; setp.ne.u32 %%p, %%t, 0; ", ONE_OF(4, 12, 0x70)); break;
    case 2: text_printf(text, "setp.eq.u32 %%p, %%block, %u; ", plan->blocks - 1); break;
    case 3: text_printf(text, "setp.eq.u32 %%p, %%global, %u; ", below(plan->blocks * plan->threads)); break;
    case 4: text_printf(text, "setp.ge.u32 %%p, %%launch, %u; ", below(3)); break;
    default: text_printf(text, "setp.eq.u32 %%p, 0, 0; ");
    }
}

static void write_access(Text *text, const Plan *plan, const unsigned *orders, unsigned statement) {
    unsigned object = below(OBJECTS), stray = below(60);
    const Layout *layout = &plan->layouts[object];
    const Type *type = stray == 0 ? &types[below(COUNT_OF(types))] : layout->type;
    bool stores = object ? below(2) : !below(12);
    text_printf(text, "mov.u32 %%i, %s; ", object == SHARED ? "%thread" : "%global");
    write_order(text, stray == 1 ? below(6) : orders[object], layout->threads);
    if (stray == 2) text_printf(text, "shr.u32 %%i, %%i, %u; ", ONE_OF(1, 4, 20));
    if (stray == 3) text_printf(text, "add.u32 %%i, %%i, %u; ", ONE_OF(1, 32));
    if (stray == 4) text_printf(text, "mul.hi.u32 %%i, %%sum, %u; ", layout->threads);
    text_printf(text, "mad.lo.u32 %%i, %s, %u, %%i; mul.lo.u32 %%i, %%i, %u; ", below(4) ? "%round" : "0",
                layout->threads, layout->fields);
    if (object == SHARED)
        text_printf(text, "mov.u32 %%t, tile; mad.lo.u32 %%i, %%i, %u, %%t; ", layout->type->size);
    else if (below(2))
        text_printf(text, "mul.wide.s32 %%o%u, %%i, %u; add.s64 %%a%u, %%base%u, %%o%u; ", statement,
                    layout->type->size, statement, object, statement);
    else
        text_printf(text, "cvt.u64.u32 %%long, %%i; mad.lo.s64 %%a%u, %%long, %u, %%base%u; ", statement,
                    layout->type->size, object);
    char address[16];
    snprintf(address, sizeof address, object == SHARED ? "%%i" : "%%a%u", statement);
    write_guard(text, plan, stray < 5);
    text_printf(text, "@!%%p bra SKIP%u;\n", statement);
    const char *space = object == SHARED ? "shared" : "global";
    static const char *const values[] = {"%sum", "%sum", "%global", "7", "0"};
    for (unsigned field = below(layout->fields), left = ONE_OF(1, 1, 3); left-- && field < layout->fields; field++) {
        unsigned offset = field * layout->type->size;
        if (stores) {
            text_printf(text, "mov.u32 %%v0, %s; add.u32 %%v1, %%v0, 1; mov.u32 %%v2, 2; not.b32 %%v3, %%v0; ",
                        values[below(COUNT_OF(values))]);
            text_printf(text, "mov.b64 %%long, {%%v0, %%v1}; st.%s.%s [%s+%u], %s;\n", space, type->name, address,
                        offset, type->registers);
        } else if (left) {
            text_printf(text, "ld.%s.u%u %%extra%u, [%s+%u];\n", space, type->size < 4 ? 8 * type->size : 32, left,
                        address, offset);
        } else {
            text_printf(text, "ld.%s.%s %s, [%s+%u]; ", space, type->name, type->registers, address, offset);
            if (type->registers[1] == 'l') text_printf(text, "mov.b64 {%%v0, %%v1}, %%long; ");
            text_printf(text, "lop3.b32 %%t, %%v0, %%v1, %%v3, 0x96; lop3.b32 %%t, %%t, %%extra1, %%extra2, 0x96; ");
            text_printf(text, "add.u32 %%t, %%t, %%v2; mad.lo.u32 %%sum, %%sum, 2654435761, %%t;\n");
        }
    }
    text_printf(text, "SKIP%u:\n", statement);
}

static void write_kernel(Text *text, const Plan *plan) {
    enum { MAX_STATEMENTS = 10 };
    text_printf(
        text,
        ".version 8.0\n.target sm_90\n.address_size 64\n"
        ".entry k(.param .u64 first, .param .u64 second, .param .u32 launch) {\n"
        ".reg .b32 %%i, %%t, %%u, %%thread, %%block, %%global, %%launch, %%sum, %%round, %%v<4>, %%extra<3>;\n"
        ".reg .b64 %%long, %%base<2>, %%a<%d>, %%o<%d>; .reg .pred %%p; .shared .align 16 .b8 tile[%u];\n"
        "ld.param.u64 %%base0, [first]; ld.param.u64 %%base1, [second]; ld.param.u32 %%launch, [launch];\n"
        "mov.u32 %%thread, %%tid.x; mov.u32 %%block, %%ctaid.x; mad.lo.u32 %%global, %%block, %u, %%thread;\n"
        "mad.lo.u32 %%sum, %%global, 2654435761, %s; mov.u32 %%round, 0; mov.u32 %%extra1, 0; mov.u32 %%extra2, 0;\n"
        "mov.u32 %%v1, 0; mov.u32 %%v2, 0; mov.u32 %%v3, 0;\n",
        MAX_STATEMENTS, MAX_STATEMENTS, bytes_of(&plan->layouts[SHARED]), plan->threads, below(2) ? "%launch" : "1");
    if (below(8))
        text_printf(
            text,
            "mov.u32 %%t, tile; mad.lo.u32 %%i, %%thread, 4, %%t; add.u32 %%u, %%t, %u;\n"
            "FILL: setp.lt.u32 %%p, %%i, %%u; @%%p st.shared.u32 [%%i], 7; add.u32 %%i, %%i, %u; @%%p bra FILL;\n"
            "bar.sync 0;\n",
            bytes_of(&plan->layouts[SHARED]), 4 * plan->threads);
    text_printf(text, "ROUND:\n");
    unsigned orders[OBJECTS];
    for (unsigned object = 0; object < OBJECTS; object++) orders[object] = plan->layouts[object].order;
    for (unsigned statement = 0, count = 2 + below(MAX_STATEMENTS - 1); statement < count; statement++) {
        write_access(text, plan, orders, statement);
        unsigned sync = below(10);
        if (sync == 0) text_printf(text, "bar.sync 0;\n");
        if (sync == 1) text_printf(text, "bar.warp.sync 0xffffffff;\n");
        if (sync < 2) orders[SHARED] = sync ? 2 * below(2) : below(6);
    }
    text_printf(text, "%s add.u32 %%round, %%round, 1; setp.lt.u32 %%p, %%round, %d; @%%p bra ROUND;\nret; }\n",
                below(4) ? "bar.sync 0;" : "", ROUNDS);
}

static Plan choose_plan(void) {
    Plan plan = {ONE_OF(2, 5, 9), ONE_OF(32, 64, 96, 128, 80)};
    for (unsigned object = 0; object < OBJECTS; object++)
        plan.layouts[object] =
            (Layout){&types[below(2) ? 0 : below(COUNT_OF(types))], below(2) ? 0 : below(6), ONE_OF(1, 1, 3),
                     round_up(plan.threads * (object == SHARED ? 1 : plan.blocks), WARP_SIZE)};
    return plan;
}

// What a run leaves, where the process that started it can read it.
typedef struct Outcome {
    uint64_t memory;
    unsigned count;
    uint64_t findings[MAX_FINDINGS]; // the kind, the severity and the first place
    bool has_ended;
} Outcome;

static Outcome *outcome;

static void note_finding(const Finding *finding) {
    const Location *place = finding->locations;
    if (getenv("PROOFS_SEED"))
        printf("proves %d: %s, lines %u and %u\n%s", engine_options()->proves, text_string(&finding->message),
               place[0].frames->ptx_line, place[1].frames->ptx_line, text_string(&finding->details));
    if (outcome->count < MAX_FINDINGS)
        outcome->findings[outcome->count++] =
            (uint64_t)place->frames->ptx_line << 16 | finding->kind << 4 | finding->severity;
}

static void launch_on(Clock *stream, Loaded loaded, const Plan *plan, Allocation **buffers, uint64_t number) {
    OpenWork open = {.work = {.call = "launch", .kernel = "k", .stream_name = "a stream"}};
    work_open(&open, stream);
    uint64_t parameters[] = {buffers[0]->address, buffers[1]->address, number};
    Launch *launch =
        launch_begin(&(LaunchRequest){program_kernel(loaded.program, loaded.module->functions[0], &(PtxError){0}),
                                      profile_find("sm_90"),
                                      &open.work,
                                      {{plan->blocks, 1, 1}, {plan->threads, 1, 1}},
                                      .parameters = parameters});
    if (!launch || launch_run(launch, UINT64_MAX) != LAUNCH_DONE || launch_end(launch)) abort();
    work_close(&open);
}

static void copy_on(Clock *stream, Allocation *buffer) {
    OpenWork open = {.work = {.call = "copy", .stream_name = "a stream"}};
    work_open(&open, stream);
    uint64_t size = ONE_OF(1, 4, 16), origin = below(buffer->size / size) * size;
    race_stream_access(
        access_of_box(&open.work, below(2) ? ACCESS_READ : ACCESS_WRITE, buffer, origin, BOX_OF_BYTES(size)));
    work_close(&open);
}

// Some launches on one stream, and then perhaps other work that is not ordered after them.
static void run_program(uint64_t seed) {
    random_state = seed;
    Plan plan = choose_plan();
    Text text = {0};
    write_kernel(&text, &plan);
    if (getenv("PROOFS_SEED") && engine_options()->proves) puts(text_string(&text));
    Loaded loaded = load_text(text.bytes, text.length);
    if (!loaded.program) abort();
    Allocation *buffers[BUFFERS];
    for (unsigned i = 0; i < BUFFERS; i++) {
        buffers[i] = allocation_create(&(Allocation){.size = bytes_of(&plan.layouts[i])});
        if (!below(6))
            defined_begin(buffers[i]);
        else
            for (size_t at = 0; at < buffers[i]->size; at++) buffers[i]->data[at] = at % 4 ? 0 : hash_mix(seed, at) % 8;
    }
    Clock stream = {0}, other_stream = {0};
    for (unsigned left = ONE_OF(1, 1, 2, 3, 12); left--;) launch_on(&stream, loaded, &plan, buffers, left);
    unsigned ending = below(4);
    if (ending == 0) launch_on(&other_stream, loaded, &plan, buffers, 0);
    if (ending == 1) copy_on(&other_stream, buffers[1]);
    for (unsigned i = 0; i < BUFFERS; i++)
        outcome->memory = hash_bytes(outcome->memory, buffers[i]->data, buffers[i]->size);
    outcome->has_ended = true;
}

// A finding is sent once in a process, so each run has its own.
static void run_apart(uint64_t seed, bool proves, Outcome *result) {
    outcome = memset(result, 0, sizeof *result);
    pid_t child = fork();
    if (child == 0) {
        engine_options()->proves = proves;
        run_program(seed);
        fflush(stdout);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &(int){0}, 0), child);
    if (!result->has_ended) fail_msg("seed %lu did not end", seed);
}

// PROOFS_KERNELS sets how many are drawn, and PROOFS_SEED prints one.
static void proofs_change_no_finding(UNUSED void **state) {
    settings()->checks = 1 << CHECK_MEMORY | 1 << CHECK_UNINIT | 1 << CHECK_RACE;
    engine_options()->jobs = 1;
    finding_observe(note_finding);
    Outcome *both = mmap(NULL, 2 * sizeof *both, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(both, MAP_FAILED);
    uint64_t only = strtoull(getenv("PROOFS_SEED") ?: "0", NULL, 10), clean = 0, differing = 0;
    uint64_t count = only ? 1 : strtoull(getenv("PROOFS_KERNELS") ?: "250", NULL, 10);
    for (uint64_t seed = only ?: 1, end = seed + count; seed < end; seed++) {
        run_apart(seed, false, &both[0]);
        run_apart(seed, true, &both[1]);
        clean += !both->count;
        if (both[0].memory == both[1].memory && !memcmp(both[0].findings, both[1].findings, sizeof both->findings))
            continue;
        print_error("seed %lu: %u findings become %u\n", seed, both[0].count, both[1].count);
        differing++;
    }
    assert_int_equal(differing, 0);
    if (!only) assert_in_range(clean, count / 5, count * 4 / 5);
}

int main(void) { return test_each_build((struct CMUnitTest)cmocka_unit_test(proofs_change_no_finding)); }
