// The stub's answers to gdb, on a real launch.
#include "client.h"

static void bad_packets_are_refused_and_unknown_ones_get_no_answer(UNUSED void **state) {
    static const char *const bad[] = {"m",
                                      "m10",
                                      "M0",
                                      "qCuda:bring 1,0",
                                      "qCuda:nothing",
                                      "qCuda:focus 1,0",
                                      "qCuda:focus 0,40",
                                      "qCuda:threads 1",
                                      "qCuda:instruction 0",
                                      "qCuda:registers 0"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_string_equal(ask("%s", bad[i]), "E01");
    assert_string_equal(ask("M%lx,4:00", client.out), "E01");
    assert_string_equal(ask("qUnknown"), "");
    assert_string_equal(ask("m10,4"), HOST_MEMORY_REPLY);
    assert_int_equal(program_counter(), LOAD_ADDRESS);
    assert_string_equal(ask("c"), ENDED);
}

static void a_breakpoint_stops_each_warp_once(UNUSED void **state) {
    assert_string_equal(run_to(AT_STORE, ALWAYS), AT_BREAKPOINT);
    assert_int_equal(program_counter(), code_address(AT_STORE));
    uint32_t first = focus();
    set_condition(AT_STORE, ALWAYS, 1);
    assert_string_equal(ask("c"), AT_BREAKPOINT);
    assert_int_equal(first ^ focus(), WARP_SIZE);
    set_condition(AT_STORE, ALWAYS, 2);
    assert_string_equal(ask("c"), ENDED);
}

static void a_removed_breakpoint_stops_nothing(UNUSED void **state) {
    assert_string_equal(run_to(AT_STORE, ALWAYS), AT_BREAKPOINT);
    set_condition(AT_STORE, ALWAYS, 1);
    set_points("%s", "");
    assert_string_equal(ask("c"), ENDED);
}

// threadIdx.x == 37
#define IS_THREAD_37 \
    "25000049000000000019" \
    "2225" \
    "1327"

static void a_condition_chooses_the_thread(UNUSED void **state) {
    assert_string_equal(run_to(AT_STORE, IS_THREAD_37), AT_BREAKPOINT);
    assert_string_equal(decode(ask("qThreadExtraInfo,1")), "triple, block (0,0,0), thread (37,0,0)");
    assert_int_equal(read_word(register_address(REGISTER_V)), 111);
    assert_string_equal(ask("c"), ENDED);
}

static void steps_keep_the_focus_across_a_barrier_and_backwards(UNUSED void **state) {
    assert_string_equal(run_to(AT_MULTIPLY, IS_THREAD_37), AT_BREAKPOINT);
    assert_string_equal(ask("vCont;s:1"), STEPPED);
    assert_int_equal(program_counter(), code_address(AT_BARRIER));
    assert_string_equal(ask("vCont;r%lx,%lx", code_address(AT_BARRIER), code_address(AT_LOAD)), STEPPED);
    assert_int_equal(program_counter(), code_address(AT_LOAD));
    assert_int_equal(read_word(client.out + 37 * sizeof(uint32_t)), 111);
    assert_string_equal(ask("bs"), STEPPED);
    assert_int_equal(program_counter(), code_address(AT_STORE));
    assert_int_equal(focus(), 37);
    assert_int_equal(read_word(client.out + 37 * sizeof(uint32_t)), 0);
    assert_string_equal(ask("M%lx,1:01", client.out), "E01");
}

static void a_written_register_reaches_memory(UNUSED void **state) {
    assert_string_equal(run_to(AT_STORE, IS_THREAD_37), AT_BREAKPOINT);
    assert_string_equal(ask("M%lx,4:78563412", register_address(REGISTER_V)), "OK");
    assert_string_equal(ask("s"), STEPPED);
    assert_int_equal(read_word(client.out + 37 * sizeof(uint32_t)), 0x12345678);
    assert_int_equal(read_word(client.out + 38 * sizeof(uint32_t)), 114);
    // A read ends with the variable.
    assert_string_equal(ask("m%lx,10", client.out + 63 * sizeof(uint32_t)), "bd000000");
}

static void assert_watchpoint_stops(const char *kind, unsigned thread, unsigned instruction) {
    char expected[64];
    snprintf(expected, sizeof expected, STEPPED "%s:%lx;", kind, client.out + thread * sizeof(uint32_t));
    assert_string_equal(ask("c"), expected);
    assert_int_equal(focus(), thread);
    assert_int_equal(program_counter(), code_address(instruction));
}

static void watchpoints_stop_after_their_kind_of_access(UNUSED void **state) {
    set_points("2,%lx,4;3,%lx,4;", client.out + 40 * sizeof(uint32_t), client.out + 41 * sizeof(uint32_t));
    assert_watchpoint_stops("watch", 40, AT_LOAD);
    assert_watchpoint_stops("rwatch", 41, AT_RETURN);
    assert_string_equal(ask("c"), ENDED);
}

static void an_access_watchpoint_stops_at_both_kinds(UNUSED void **state) {
    set_points("4,%lx,4;", client.out + 5 * sizeof(uint32_t));
    assert_watchpoint_stops("awatch", 5, AT_LOAD);
    assert_watchpoint_stops("awatch", 5, AT_RETURN);
    assert_string_equal(ask("c"), ENDED);
}

static void a_write_that_changes_nothing_is_passed_over(UNUSED void **state) {
    set_points("2,%lx,4;", client.out);
    assert_string_equal(ask("c"), ENDED);
}

static void queries_describe_the_launch(UNUSED void **state) {
    assert_string_equal(QUERY("name"), "triple");
    assert_string_equal(run_to(AT_STORE, IS_THREAD_37), AT_BREAKPOINT);
    assert_non_null(strstr(QUERY("state"), " 1 1 1 64 1 1 0 37 0 1 "));
    assert_string_equal(QUERY("blocks"), "0\n");
    assert_string_equal(QUERY("instruction %lx", code_address(AT_STORE)), "st.global.u32 [%a], %v;");
    assert_string_equal(QUERY("instruction %lx", code_address(AT_RETURN + 1)), "}");
    char line[64];
    snprintf(line, sizeof line, "%lu b32 %%v\n", register_address(REGISTER_V));
    assert_non_null(strstr(QUERY("registers %lx", frame_address(0)), line));
    snprintf(line, sizeof line, "%lu running\n", code_address(AT_STORE));
    unsigned running = 0;
    for (const char *at = QUERY("threads 0"); (at = strstr(at, line)); at++) running++;
    assert_int_equal(running, WARP_SIZE);
    assert_string_equal(QUERY("focus 0,3f"), "running");
    assert_int_equal(read_word(register_address(REGISTER_T)), 63);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(bad_packets_are_refused_and_unknown_ones_get_no_answer),
        TEST(a_breakpoint_stops_each_warp_once),
        TEST(a_removed_breakpoint_stops_nothing),
        TEST(a_condition_chooses_the_thread),
        TEST(steps_keep_the_focus_across_a_barrier_and_backwards),
        TEST(a_written_register_reaches_memory),
        TEST(watchpoints_stop_after_their_kind_of_access),
        TEST(an_access_watchpoint_stops_at_both_kinds),
        TEST(a_write_that_changes_nothing_is_passed_over),
        TEST(queries_describe_the_launch),
    };
    return cmocka_run_group_tests(tests, NULL, close_folder);
}
