#include "support.h"

#include "../../fuzz/ptx/print_instruction.h"
#include "ptx/debug.h"
#include "ptx/needs.h"

static void assert_prints(const PtxBody *body, size_t index, const char *expected) {
    Text text = {0};
    print_instruction(&text, body, &body->instructions[index]);
    assert_string_equal(text_string(&text), expected);
    text_free(&text);
}

static void declarations_have_sizes_and_values(UNUSED void **state) {
    PtxModule *module = parse_seed("syntax.ptx");
    assert_true(module->version == 87 && module->architecture == 90 && module->variant == 'a');
    const PtxVariable *grid = ptx_find_variable(module, "grid");
    assert_true(grid->size == 12 && grid->align == 8 && grid->is_managed && grid->initial_size == 8);
    assert_memory_equal(grid->initial, ((int16_t[]){1, -2, 0, 3}), 8);
    const PtxRelocation *pointers = ptx_find_variable(module, "pointers")->relocations;
    assert_true(pointers[0].variable == grid && pointers[0].addend == 6 && pointers[0].is_generic);
    assert_true(pointers[1].function == ptx_find_function(module, "add") && pointers[1].offset == 8);
    const PtxVariable *packed = ptx_find_variable(module, "packed");
    assert_memory_equal(packed->initial, "\x07\x00\x34", 3);
    assert_true(packed->relocations[0].size == 1 && packed->relocations[0].first_byte == 1);
    assert_memory_equal(ptx_find_variable(module, "pair")->initial, ((float[]){1.5f, 2}), 8);
    assert_string_equal(module->variables[module->variable_count - 1]->name, "counter");
    assert_ptr_equal(ptx_find_function(module, "plus")->definition, ptx_find_function(module, "add"));
    assert_null(ptx_find_function(module, "vprintf")->definition);

    const PtxFunction *kernel = ptx_find_function(module, "kernel");
    assert_true(kernel->parameters[1].offset == 8 && kernel->parameters[2].offset == 16);
    assert_int_equal(kernel->parameter_size, 36);
    assert_true(kernel->max_threads.y == 2 && kernel->max_threads.z == 1 && kernel->cluster.x == 2);
    const PtxFunction *add = ptx_find_function(module, "add");
    assert_string_equal(body_of(module, "add")->registers[add->parameters[1].offset].name, "b");
    ptx_module_free(module);
}

static void statements_keep_their_meaning(UNUSED void **state) {
    static const char *const expected[] = {
        "mov.u32 %r1, %tid.y;",
        "ld.global.nc.L2::128B.v4.f32 {v.x, v.y, v.z, v.w}, [%rd1+-16];",
        "setp.lt.and.f32 p|q, v.y, 0d3FF0000000000000, !q;",
        "mov.b32 {%r1, _}, %rd2;",
        "@!p bra again;",
        "bra done;",
        "vadd4.u32.u32.u32 %r1.b10, %r2.b3210, %r3, %r4;",
        "brx.idx %r1, (again, done);",
        "call (%r1), %rd1, (%r2, 64);",
        "tex.2d.v4.f32.f32 {v.x, v.y, v.z, v.w}, [%rd1, {v.x, v.y}];",
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {v.x, v.y, v.z, v.w}, {%r1, %r2}, {%r3}, {v.x, v.y, v.z, "
        "v.w};",
        "st.shared.u32 [pool+4], %r19;",
    };
    PtxModule *module = parse_seed("syntax.ptx");
    const PtxBody *body = body_of(module, "kernel");
    const PtxInstruction *code = body->instructions;
    assert_int_equal(body->instruction_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) assert_prints(body, i, expected[i]);
    assert_true(ptx_has(&code[1], PTX_MOD_HINT) && code[1].used_bytes == 0xf0 && !code[2].used_bytes);
    assert_true(code[10].shape.m == 16 && code[10].shape.k == 8 && code[10].types[1] == PTX_F16);
    // The inner scope has its own %r1 and its own label.
    assert_int_not_equal(code[3].operands[0].elements[0].index, code[0].operands[0].index);
    assert_int_equal(code[6].operands[0].index, code[0].operands[0].index);
    assert_true(code[4].operands[0].index == 3 && code[7].operands[1].elements[0].index == 6);
    assert_int_equal(code[5].operands[0].index, body->instruction_count);
    assert_memory_equal(module->text + code[4].start, "@!p bra again;", code[4].end - code[4].start);

    assert_string_equal(code[0].source->point.file, "/src/café.cu");
    assert_string_equal(code[0].source->point.function, "kernel");
    assert_string_equal(code[1].source->point.file, "/src/inner.h");
    assert_string_equal(code[1].source->point.function, "f");
    assert_ptr_equal(code[1].source->inlined_at, code[0].source);
    ptx_module_free(module);
}

static unsigned greatest_need(const PtxModule *module) {
    unsigned greatest = 0;
    for (size_t at = 0; at < module->function_count; at++) {
        const PtxBody *body = ptx_body(module->functions[at], &(PtxError){0});
        for (size_t i = 0; body && i < body->instruction_count; i++)
            greatest =
                max_u64(greatest, ptx_instruction_need(module->functions[at], &body->instructions[i]).architecture);
    }
    return greatest;
}

static void old_ptx_is_read(UNUSED void **state) {
    PtxModule *module = parse_seed("old.ptx");
    const PtxFunction *kernel = ptx_find_function(module, "scale");
    assert_true(module->version == 13 && module->demotes_doubles && module->address_bits == 32);
    assert_true(kernel->parameter_count == 2 && kernel->parameter_size == 8);
    assert_ptr_equal(body_of(module, "scale")->instructions[1].operands[1].elements[0].variable,
                     &kernel->parameters[1]);
    assert_int_equal(ptx_find_variable(module, "image")->type, PTX_TEXREF);
    assert_int_equal(greatest_need(module), 10);
    ptx_module_free(module);
}

static PtxModule *parse_statement(const char *statement) {
    Text text = {0};
    text_printf(&text, HEADER ".entry k() { .reg .b64 r; .reg .b32 %%r<2>; %s }", statement);
    PtxModule *module = parse(text_string(&text));
    text_free(&text);
    return module;
}

static void constants_are_folded(UNUSED void **state) {
    static const char *const cases[][2] = {
        {"1 + 2 * 3", "7"},
        {"010 + 0x10 + 0b10", "26"},
        {"-7 / 2", "-3"},
        {"-8 >> 1", "-4"},
        {"(.u64)-8 >> 61", "7"},
        {"-1 < 1U", "0"},
        {"!0 ? ~0 : 5", "-1"},
        {"1 << 4 | 3 & 2 ^ 1", "19"},
        {"-.5 * 3e0", "0dBFF8000000000000"},
        {"-0f3F800000", "0fBF800000"},
        {"%envreg31", "%envreg31"},
        {"%clock64", "%clock64"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Text written = {0}, folded = {0};
        text_printf(&written, "mov.b64 r, %s;", cases[i][0]);
        text_printf(&folded, "mov.b64 r, %s;", cases[i][1]);
        PtxModule *module = parse_statement(written.bytes);
        assert_prints(body_of(module, "k"), 0, folded.bytes);
        ptx_module_free(module);
        text_free(&written);
        text_free(&folded);
    }
}

static void unknown_words_fail_only_when_run(UNUSED void **state) {
    PtxModule *module =
        parse_statement("frob.b32 r, [r] => 3; mov.b32 r, %future.x; add.novel.s32 r, r, r; frob r, 1;");
    const PtxInstruction *code = body_of(module, "k")->instructions;
    assert_true(code[0].operation == PTX_OP_UNKNOWN && code[1].operation == PTX_OP_UNKNOWN);
    assert_true(code[2].operation == PTX_OP_ADD && ptx_has(&code[2], PTX_MOD_UNKNOWN));
    assert_int_equal(code[3].operand_count, 2);
    ptx_module_free(module);
}

static void needs_name_the_newest_feature(UNUSED void **state) {
    static const struct {
        const char *statements;
        unsigned architecture;
    } cases[] = {
        {"add.s32 r, r, r;", 10},
        {"atom.global.add.u32 r, [r], 1;", 11},
        {"atom.shared.add.u32 r, [r], 1;", 12},
        {"cvt.f32.f16 r, r; add.f64 r, r, r;", 13},
        {"atom.global.add.f64 r, [r], r; popc.b32 r, r;", 60},
        {"barrier.cluster.wait;", 90},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        PtxModule *module = parse_statement(cases[i].statements);
        assert_int_equal(greatest_need(module), cases[i].architecture);
        ptx_module_free(module);
    }
}

static void assert_refused(const char *text, PtxFault fault, const char *message) {
    PtxError error;
    PtxModule *module = ptx_parse("test", text, strlen(text), &error);
    if (module) assert_null(ptx_body(module->functions[0], &error));
    assert_contains(error.message, message);
    assert_int_equal(error.fault, fault);
    ptx_module_free(module);
}

static void mistakes_are_placed(UNUSED void **state) {
    static const char *const cases[][2] = {
        {"", "line 1, column 1: expected PTX"},
        {HEADER ".entry k() {\n ret;", "line 5, column 6: the text ends before the '{' of line 4"},
        {HEADER ".entry k() {\n .reg .b32 r\n ret; }", "line 6, column 2: expected ';', found 'ret'"},
        {HEADER ".entry k() { bra away; }", "line 4, column 18: there is no label 'away'"},
        {HEADER ".entry k() { .reg .b32 %r<2>; mov.b32 %r1, %r2; }", "'%r2' is not declared"},
        {HEADER ".entry k() { .reg .b32 r; mov.b32 r, 1 / 0; }", "'/' does not apply"},
        {HEADER ".global .u8 a[1] = {1, 2};", "more values than"},
        {HEADER ".global .u8 a; .global .u8 a;", "'a' is declared twice"},
        {HEADER ".global .align 3 .u8 a;", "power of two"},
        {HEADER "\xe2\x80\x9c", "line 4, column 1: stray byte 0xe2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_refused(cases[i][0], PTX_FAULT_MALFORMED, cases[i][1]);
}

static void limits_are_stated(UNUSED void **state) {
    assert_refused(HEADER ".entry k() { .reg .b32 %r<4000000000>; }", PTX_FAULT_UNSUPPORTED, "registers");
    assert_refused(HEADER ".global .u8 a[2][1<<30] = {{1}, {2}};", PTX_FAULT_UNSUPPORTED, "512 MiB");
    Text text = {0};
    text_printf(&text, HEADER ".global .u8 a = ");
    for (int i = 0; i < 100000; i++) text_printf(&text, "(");
    assert_refused(text.bytes, PTX_FAULT_UNSUPPORTED, "nested more than 128 deep");
    text_free(&text);
}

static void a_byte_order_mark_and_crlf_change_nothing(UNUSED void **state) {
    PtxModule *module = parse("\xef\xbb\xbf// saved on Windows\r\n.version 8.0\r\n.target sm_90\r\n"
                              ".entry k()\r\n{\r\n\texit; // done\r\n}\r\n");
    assert_int_equal(body_of(module, "k")->instructions[0].line, 6);
    ptx_module_free(module);
}

static void linking_prefers_strong_definitions(UNUSED void **state) {
    PtxModule *modules[] = {
        parse(HEADER ".extern .global .u32 count; .extern .func f(); .weak .func g() {} .func hidden() {}"),
        parse(HEADER ".visible .global .u32 count; .weak .func f() {} .visible .func g() {} .extern .func hidden();"),
        parse(HEADER ".visible .func g() {}"),
    };
    PtxError error;
    assert_true(ptx_link(modules, 2, &error));
    assert_ptr_equal(ptx_find_variable(modules[0], "count")->definition, ptx_find_variable(modules[1], "count"));
    assert_ptr_equal(ptx_find_function(modules[0], "f")->definition, ptx_find_function(modules[1], "f"));
    assert_ptr_equal(ptx_find_function(modules[0], "g")->definition, ptx_find_function(modules[1], "g"));
    assert_null(ptx_find_function(modules[1], "hidden")->definition);
    assert_false(ptx_link(modules, 3, &error));
    assert_contains(error.message, "'g' is defined in both");
    for (size_t i = 0; i < COUNT_OF(modules); i++) ptx_module_free(modules[i]);
}

static void dwarf_divides_the_depot(UNUSED void **state) {
    PtxModule *module = parse_seed("debug.ptx");
    const PtxFrameVariable *variables;
    assert_int_equal(ptx_frame_variables(ptx_find_function(module, "frame"), &variables), 2);
    assert_string_equal(variables[0].name, "list");
    assert_true(variables[0].offset == 0 && variables[0].size == 40 && variables[0].element_size == 4);
    assert_string_equal(variables[1].name, "last");
    assert_true(variables[1].offset == 40 && variables[1].size == 8);
    PtxError error;
    const PtxDebugSection *info = ptx_debug_section(module, ".debug_info", &error);
    assert_int_equal(info->bytes[0], info->size - 4);
    assert_string_equal(ptx_debug_reference_at(info, 12)->symbol, body_of(module, "frame")->labels[0].name);
    assert_int_equal(ptx_debug_section(module, ".debug_ranges", &error)->size, 0);
    ptx_module_free(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declarations_have_sizes_and_values),
        cmocka_unit_test(statements_keep_their_meaning),
        cmocka_unit_test(old_ptx_is_read),
        cmocka_unit_test(constants_are_folded),
        cmocka_unit_test(unknown_words_fail_only_when_run),
        cmocka_unit_test(needs_name_the_newest_feature),
        cmocka_unit_test(mistakes_are_placed),
        cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(a_byte_order_mark_and_crlf_change_nothing),
        cmocka_unit_test(linking_prefers_strong_definitions),
        cmocka_unit_test(dwarf_divides_the_depot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
