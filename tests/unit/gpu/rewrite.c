// Which accesses get which check, and that the rewritten text is still the program.
#include "gpu/instrument/rewrite.h"

#include "../ir/support.h"
#include "gpu/instrument/variants.h"

#define ELEMENT \
    "ld.param.u64 %rd1, [p]; cvta.to.global.u64 %rd2, %rd1; mov.u32 %r1, %tid.x; mad.wide.u32 %rd3, %r1, 4, %rd2;\n"
#define CELL "mov.u32 %r1, %tid.x; mov.u32 %r2, tile; mad.lo.s32 %r3, %r1, 4, %r2;\n"

// That of the last instruction.
static CheckTarget last_target(const char *body) {
    Sample sample;
    FunctionAnalysis analysis;
    sample_begin(&sample, body);
    assert_true(analysis_begin(&analysis, sample.ir.ptx, sample.ir.body));
    assert_true(analysis_find_targets(&analysis));
    CheckTarget last = analysis.targets[analysis.target_count - MAX_MEMORY_OPERANDS];
    analysis_free(&analysis);
    sample_end(&sample);
    return last;
}

static void only_what_can_fail_is_checked(UNUSED void **state) {
    static const struct {
        const char *body;
        CheckTargetKind kind;
        uint32_t alignment;
        bool is_exact;
    } expected[] = {{ELEMENT "st.global.u32 [%rd3], 0;", TARGET_CACHED, 4, true},
                    {ELEMENT "ld.u64 %rd4, [%rd3]; st.u32 [%rd4], 0;", TARGET_CACHED, 4, false},
                    {CELL "st.shared.u32 [%r3], 0;", TARGET_VARIABLE, 1, true},
                    {CELL "st.shared.v2.u32 [%r3], {0, 0};", TARGET_VARIABLE, 8, true},
                    {CELL "setp.lt.u32 %p1, %r1, 64; @%p1 st.shared.u32 [%r3], 0;", TARGET_NONE},
                    {CELL "setp.lt.u32 %p1, %r1, 65; @%p1 st.shared.u32 [%r3], 0;", TARGET_VARIABLE, 1, true},
                    {CELL "setp.lt.u32 %p1, %r1, 64; @%p1 st.shared.u32 [%r3 + -4], 0;", TARGET_VARIABLE, 1, true},
                    {"st.shared.u32 [tile + 252], 0;", TARGET_NONE},
                    {"st.shared.u32 [tile + 256], 0;", TARGET_VARIABLE, 1, true},
                    {"ld.param.u32 %r1, [n]; st.shared.u32 [%r1], 0;", TARGET_ALIGNMENT, 4, false},
                    {"ld.param.u32 %r1, [n];", TARGET_NONE}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        CheckTarget target = last_target(expected[i].body);
        assert_int_equal(target.kind, expected[i].kind);
        if (!target.kind) continue;
        assert_int_equal(target.operand.alignment, expected[i].alignment);
        assert_int_equal(target.is_exact, expected[i].is_exact);
    }
}

static PtxModule *rewritten(PtxModule *module) {
    Rewriting rewriting = {&module, 1};
    Text text = {0};
    PtxError error;
    assert_true(rewriting_begin(&rewriting, &error) && rewrite_unit(&rewriting, 0, &text, &error));
    rewriting_end(&rewriting);
    PtxModule *result = parse(text_string(&text));
    text_free(&text);
    return result;
}

static size_t count_spelt(const PtxBody *body, const char *spelling) {
    size_t count = 0;
    for (size_t i = 0; i < body->instruction_count; i++) count += !strcmp(body->instructions[i].spelling, spelling);
    return count;
}

// A run of accesses stands twice, for when its one test passes and when it fails; a lone access stands once.
static void straight_accesses_share_one_test(UNUSED void **state) {
    static const struct {
        const char *body;
        size_t stores;
    } expected[] = {{ELEMENT "st.global.s32 [%rd3], 0; st.global.s32 [%rd3 + 4], 0;", 4},
                    {ELEMENT "st.global.s32 [%rd3], 0; @%p1 st.global.s32 [%rd3 + 4], 0; st.global.s32 [%rd3], 0;", 6},
                    {ELEMENT "st.global.s32 [%rd3], 0; bar.sync 0; st.global.s32 [%rd3 + 4], 0;", 2},
                    {ELEMENT "@%p1 bra join; st.global.s32 [%rd3], 0; join: st.global.s32 [%rd3 + 4], 0;", 2}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        Sample sample;
        sample_begin(&sample, expected[i].body);
        PtxModule *checked = rewritten(sample.module);
        assert_int_equal(count_spelt(body_of(checked, "k"), "st.global.s32"), expected[i].stores);
        ptx_module_free(checked);
        sample_end(&sample);
    }
}

static void a_short_kernel_gets_a_copy_that_is_passed_its_bounds(UNUSED void **state) {
    Sample sample;
    sample_begin(&sample, ELEMENT "st.global.u32 [%rd3], 0;");
    PtxModule *checked = rewritten(sample.module);
    assert_int_equal(ptx_find_function(checked, "k")->parameter_count, 2);
    assert_int_equal(ptx_find_function(checked, "k" VARIANT_SUFFIX "1")->parameter_count, 3);
    assert_int_equal(ptx_find_function(checked, "k" VARIANT_SUFFIX "1")->parameters[2].size, 2 * sizeof(uint64_t));
    ptx_module_free(checked);
    sample_end(&sample);
}

static void only_cycles_of_calls_count_as_recursion(UNUSED void **state) {
    PtxModule *module = parse(HEADER ".func b();\n.func leaf() { ret; }\n.func a() { call leaf; call b; }\n"
                                     ".func b() { call a; }\n.entry k() { call leaf; call a; }\n");
    PtxError error;
    Rewriting rewriting = {&module, 1};
    assert_true(ptx_link(&module, 1, &error) && rewriting_begin(&rewriting, &error));
    assert_int_equal(rewriting.recursive_calls.count, 1);
    assert_true(map_get(&rewriting.recursive_calls, (uintptr_t)ptx_find_function(module, "a")) ||
                map_get(&rewriting.recursive_calls, (uintptr_t)ptx_find_function(module, "b")));
    rewriting_end(&rewriting);
    ptx_module_free(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_what_can_fail_is_checked),
                                       cmocka_unit_test(straight_accesses_share_one_test),
                                       cmocka_unit_test(a_short_kernel_gets_a_copy_that_is_passed_its_bounds),
                                       cmocka_unit_test(only_cycles_of_calls_count_as_recursion)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
