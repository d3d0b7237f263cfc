// The analyses of values: uniformity, affine forms, alignment and provenance.
#include "ir/affine.h"
#include "ir/alignment.h"
#include "ir/definitions.h"
#include "ir/dump.h"
#include "ir/liveness.h"
#include "ir/provenance.h"
#include "ir/simplify.h"
#include "ir/uniformity.h"
#include "support.h"

#define GLOBAL_INDEX \
    "ld.param.u64 %rd1, [p]; cvta.to.global.u64 %rd2, %rd1; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x;\n" \
    "mov.u32 %r3, %tid.x; mad.lo.s32 %r4, %r1, %r2, %r3;\n"

static bool anything(UNUSED const IrInstruction *instruction) { return true; }

static void uniformity_follows_the_least_uniform_input(UNUSED void **state) {
    Sample sample;
    sample_begin(&sample, GLOBAL_INDEX "mul.lo.s32 %r5, %r1, %r2; mov.u32 %r6, 7; mov.u32 %r7, 1; mov.u32 %r7, 2;");
    ir_find_uniformity(&sample.ir);
    static const struct {
        const char *name;
        IrUniformity uniformity;
    } expected[] = {{"%r6", IR_ALWAYS_SAME},   {"%rd2", IR_SAME_IN_LAUNCH}, {"%r2", IR_SAME_IN_LAUNCH},
                    {"%r5", IR_SAME_IN_BLOCK}, {"%r4", IR_VARYING},         {"%r7", IR_VARYING}};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(ir_value(&sample.ir, named(&sample, expected[i].name))->uniformity, expected[i].uniformity);
    sample_end(&sample);
}

static bool affine_form_of_store(Sample *sample, IrAffine *form) {
    assert_true(ir_hoist_launch_constants(&sample->ir, anything));
    const IrInstruction *store = last_with(sample, IR_STORE);
    return ir_find_affine(&sample->ir, ir_input(store, 0), store, form);
}

static void an_indexed_address_is_affine_however_it_is_spelt(UNUSED void **state) {
    static const struct {
        const char *body;
        unsigned shift;
        bool is_signed;
    } spellings[] = {
        {GLOBAL_INDEX "mul.wide.s32 %rd3, %r4, 4; add.s64 %rd4, %rd2, %rd3; st.global.u32 [%rd4], 0;", 2, true},
        {GLOBAL_INDEX "mad.wide.u32 %rd4, %r4, 16, %rd2; st.global.u32 [%rd4], 0;", 4, false},
        {GLOBAL_INDEX "cvt.s64.s32 %rd3, %r4; shl.b64 %rd5, %rd3, 3; add.s64 %rd4, %rd5, %rd2; st.u32 [%rd4], 0;", 3,
         true},
        {GLOBAL_INDEX "cvt.u64.u32 %rd3, %r4; add.s64 %rd4, %rd2, %rd3; st.global.u8 [%rd4], 0;", 0, false}};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        Sample sample;
        IrAffine form;
        sample_begin(&sample, spellings[i].body);
        assert_true(affine_form_of_store(&sample, &form));
        assert_int_equal(form.base, named(&sample, "%rd2"));
        assert_int_equal(form.index, named(&sample, "%r4"));
        assert_int_equal(form.shift, spellings[i].shift);
        assert_int_equal(form.is_signed, spellings[i].is_signed);
        sample_end(&sample);
    }
}

static void a_changed_index_or_an_odd_factor_is_not_affine(UNUSED void **state) {
    static const char *const bodies[] = {
        GLOBAL_INDEX "mad.wide.u32 %rd4, %r4, 4, %rd2; add.s32 %r4, %r4, 1; st.global.u32 [%rd4], 0;",
        GLOBAL_INDEX "mad.wide.u32 %rd4, %r4, 12, %rd2; st.global.u32 [%rd4], 0;",
        GLOBAL_INDEX "ld.u64 %rd5, [%rd2]; mad.wide.u32 %rd4, %r4, 4, %rd5; st.global.u32 [%rd4], 0;"};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        Sample sample;
        sample_begin(&sample, bodies[i]);
        assert_false(affine_form_of_store(&sample, &(IrAffine){0}));
        sample_end(&sample);
    }
}

static void zero_bits_hold_around_a_loop(UNUSED void **state) {
    Sample sample;
    sample_begin(&sample, "mov.u32 %r1, tile; mov.u32 %r2, %tid.x; shl.b32 %r3, %r2, 3; add.s32 %r4, %r1, %r3;\n"
                          "add.s32 %r6, %r1, 6;\n"
                          "again: add.s32 %r4, %r4, 4; mul.hi.u32 %r5, %r3, 8; add.s32 %r6, %r6, 8; bra again;");
    IrLowBits *low_bits = ir_find_low_bits(&sample.ir);
    assert_int_equal(ir_zero_bits(low_bits[named(&sample, "%r1")]), 4);
    assert_int_equal(ir_zero_bits(low_bits[named(&sample, "%r3")]), 3);
    assert_int_equal(ir_zero_bits(low_bits[named(&sample, "%r4")]), 2);
    assert_int_equal(ir_zero_bits(low_bits[named(&sample, "%r5")]), 0);
    assert_memory_equal(&low_bits[named(&sample, "%r6")], (&(IrLowBits){3, 6}), sizeof(IrLowBits));
    free(low_bits);
    sample_end(&sample);
}

static void the_first_misaligning_sum_is_blamed(UNUSED void **state) {
    Sample sample;
    sample_begin(&sample, GLOBAL_INDEX "add.s64 %rd3, %rd2, 4; mov.b64 %rd4, %rd3; add.s64 %rd5, %rd4, 32;");
    assert_ptr_equal(ir_find_misaligning_sum(&sample.ir, named(&sample, "%rd5"), 16),
                     ir_definition(&sample.ir, named(&sample, "%rd3")));
    assert_null(ir_find_misaligning_sum(&sample.ir, named(&sample, "%rd5"), 4));
    sample_end(&sample);
}

static void pointers_keep_their_roots(UNUSED void **state) {
    Sample sample;
    sample_begin(&sample, GLOBAL_INDEX "mad.wide.u32 %rd3, %r4, 4, %rd2; ld.u64 %rd4, [%rd3]; add.s64 %rd5, %rd4, 8;\n"
                                       "mov.u32 %r5, tile; add.s32 %r6, %r5, %r3; mul.lo.s32 %r7, %r6, 3;");
    IrProvenance provenance = ir_find_provenance(&sample.ir);
    IrPointer element = provenance.values[named(&sample, "%rd3")];
    assert_int_equal(element.kind, IR_POINTER);
    assert_true(element.is_exact && !element.is_start);
    assert_string_equal(ir_root_of(&provenance, element)->variable->name, "p");
    assert_int_equal(ir_root_of(&provenance, provenance.values[named(&sample, "%rd5")])->kind, IR_ROOT_VALUE);
    assert_int_equal(ir_root_of(&provenance, provenance.values[named(&sample, "%r6")])->size, 256);
    assert_int_equal(provenance.values[named(&sample, "%r7")].kind, IR_EXPOSED);
    assert_int_equal(provenance.values[named(&sample, "%r4")].kind, IR_INDEX);
    ir_free_provenance(&provenance);
    sample_end(&sample);
}

static void the_dump_shows_a_simplified_function(UNUSED void **state) {
    Sample sample;
    sample_begin(&sample, "ld.param.u32 %r1, [n];\nmov.u32 %r2, %tid.x;\n"
                          "again: add.s32 %r2, %r2, 32;\nmov.u32 %r3, %r2;\nsetp.ge.u32 %p1, %r3, %r1;\n"
                          "not.pred %p2, %p1;\n@%p2 bra again;\n");
    assert_true(ir_hoist_launch_constants(&sample.ir, anything));
    ir_propagate_copies(&sample.ir);
    assert_true(ir_remove_dead_code(&sample.ir) && ir_find_liveness(&sample.ir));
    Text text = {0};
    ir_dump(&text, &sample.ir);
    assert_string_equal(text_string(&text), "function k\n"
                                            "preamble\n"
                                            "    %r1 = PARAMETER &n+0 ; ld.param.u32 at line 7, same in a launch\n"
                                            "block 0\n"
                                            "    v7 = THREAD_ID ; mov.u32 at line 8\n"
                                            "    %r2 = MOVE v7 ; mov.u32 at line 8\n"
                                            "block 1, in a loop, from 0 and 1; live: %r2\n"
                                            "    %r2 = ADD %r2, 32 ; add.s32 at line 9\n"
                                            "    %p1 = COMPARE %r2, %r1 ; setp.ge.u32 at line 11\n"
                                            "    BRANCH not %p1 to block 1 ; bra at line 13\n"
                                            "block 2, from 1\n"
                                            "    EXIT ; ret at line 4\n");
    text_free(&text);
    sample_end(&sample);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(uniformity_follows_the_least_uniform_input),
                                       cmocka_unit_test(an_indexed_address_is_affine_however_it_is_spelt),
                                       cmocka_unit_test(a_changed_index_or_an_odd_factor_is_not_affine),
                                       cmocka_unit_test(zero_bits_hold_around_a_loop),
                                       cmocka_unit_test(the_first_misaligning_sum_is_blamed),
                                       cmocka_unit_test(pointers_keep_their_roots),
                                       cmocka_unit_test(the_dump_shows_a_simplified_function)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
