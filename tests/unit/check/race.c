#include "race_harness.h"

#include "check/sync.h"

static Run run;
static Clock stream, other_stream;
static Allocation *memory;

static int set_up(void **state UNUSED) {
    memory = new_memory(1 << 20);
    return 0;
}

static int tear_down(void **state UNUSED) {
    settings()->strict = false;
    run_uses_async_proxy = false;
    work_host_sees(&stream);
    work_host_sees(&other_stream);
    free_memory(memory);
    return 0;
}

static void expect(unsigned errors, unsigned warnings, const char *words) {
    if (seen.errors != errors || seen.warnings != warnings || (words && !strstr(seen.message, words)))
        fail_msg("%u errors and %u warnings, the last: %s", seen.errors, seen.warnings, seen.message);
    seen = (Seen){0};
}

static Access flag(AccessKind kind, Order order) {
    return (Access){memory, .origin = 4096, .mask = 1, .kind = kind, .order = order, .scope = SCOPE_DEVICE};
}

static void a_barrier_orders_warps(void **state UNUSED) {
    run_begin(&run, &stream, 1, 64, 1);
    perform(&run, 0, (Access){.kind = ACCESS_WRITE});
    race_block_sync(run.blocks[0]);
    perform(&run, 0, (Access){.warp = 1, .origin = 8});
    expect(0, 0, NULL);
    perform(&run, 0, (Access){.kind = ACCESS_WRITE});
    assert_non_null(strstr(seen.details, "element 2 of shared 'tile'"));
    expect(1, 0, "write of shared 'tile' races with a read by another warp");
    run_end(&run);
}

static void a_run_of_warps_keeps_its_threads(void **state UNUSED) {
    run_begin(&run, &stream, 1, 256, 1);
    Site site = new_site();
    for (unsigned warp = 0; warp < 8; warp++)
        perform(&run, 0, (Access){memory, .origin = 8 + warp * 256, .site = site, .warp = warp, .size = 8});
    for (unsigned warp = 0; warp < 7; warp++)
        perform(&run, 0, (Access){memory, .origin = 8 + warp * 256, .warp = warp, .size = 8, .kind = ACCESS_WRITE});
    expect(0, 0, NULL);
    perform(&run, 0, (Access){memory, .origin = 8 * 256 + 4, .mask = 1, .kind = ACCESS_WRITE});
    expect(1, 0, "another warp");
    run_end(&run);
}

static void neighbouring_bytes_do_not_race(void **state UNUSED) {
    run_begin(&run, &stream, 2, 32, 1);
    perform(&run, 0, (Access){memory, .origin = 1, .size = 1, .kind = ACCESS_WRITE});
    perform(&run, 1, (Access){memory, .origin = 33, .size = 1, .kind = ACCESS_WRITE});
    perform(&run, 1, (Access){memory, .mask = 1, .used_bytes = 1});
    expect(0, 0, NULL);
    perform(&run, 1, (Access){memory, .mask = 1, .used_bytes = 2});
    expect(1, 0, "another block");
    run_end(&run);
}

static void equal_writes_are_silent_unless_strict(void **state UNUSED) {
    static const uint8_t zeros[WARP_SIZE * 4];
    for (unsigned strict = 0; strict < 2; strict++) {
        settings()->strict = strict;
        run_begin(&run, &stream, 2, 32, 1);
        Access write = {memory, .values = zeros, .site = new_site(), .kind = ACCESS_WRITE, .shape = SHAPE_UNIFORM};
        perform(&run, 0, write);
        perform(&run, 1, write);
        expect(0, strict, NULL);
        perform(&run, 1, (Access){.kind = ACCESS_WRITE, .shape = SHAPE_UNIFORM});
        expect(1, 0, "another lane");
        run_end(&run);
    }
}

static void volatile_lanes_draw_a_warning(void **state UNUSED) {
    run_begin(&run, &stream, 1, 32, 1);
    perform(&run, 0, (Access){.kind = ACCESS_WRITE, .order = ORDER_VOLATILE});
    race_warp_sync(run.blocks[0], 0, ALL_LANES);
    perform(&run, 0, (Access){.origin = 4, .order = ORDER_VOLATILE});
    expect(0, 0, NULL);
    perform(&run, 0, (Access){.kind = ACCESS_WRITE, .order = ORDER_VOLATILE});
    expect(0, 1, "__syncwarp");
    run_end(&run);
}

static void a_hand_off_needs_both_fences(void **state UNUSED) {
    for (unsigned fences = 0; fences < 4; fences++) {
        run_begin(&run, &stream, 2, 64, 1);
        perform(&run, 0, (Access){memory, .warp = 1, .kind = ACCESS_WRITE});
        race_block_sync(run.blocks[0]);
        race_fence(run.blocks[0], 0, 1, ORDER_ACQ_REL, fences & 1 ? SCOPE_DEVICE : SCOPE_BLOCK);
        perform(&run, 0, flag(ACCESS_ATOMIC, ORDER_RELAXED));
        perform(&run, 1, flag(ACCESS_READ, ORDER_VOLATILE));
        race_fence(run.blocks[1], 0, 1, ORDER_ACQ_REL, fences & 2 ? SCOPE_DEVICE : SCOPE_BLOCK);
        race_block_sync(run.blocks[1]);
        perform(&run, 1, (Access){memory, .warp = 1});
        expect(!(fences & 1), fences == 1, NULL);
        run_end(&run);
    }
}

static void a_device_release_reaches_its_own_block(void **state UNUSED) {
    run_begin(&run, &stream, 1, 64, 1);
    perform(&run, 0, (Access){memory, .kind = ACCESS_WRITE, .mask = 1});
    perform(&run, 0, flag(ACCESS_WRITE, ORDER_RELEASE));
    Access acquire = flag(ACCESS_READ, ORDER_ACQUIRE);
    acquire.warp = 1;
    acquire.scope = SCOPE_BLOCK;
    perform(&run, 0, acquire);
    perform(&run, 0, (Access){memory, .warp = 1, .mask = 1});
    expect(0, 0, NULL);
    run_end(&run);
}

static void the_last_ticket_may_reset_the_counter(void **state UNUSED) {
    run_begin(&run, &stream, 3, 32, 1);
    perform(&run, 0, flag(ACCESS_ATOMIC, ORDER_RELAXED));
    perform(&run, 1, flag(ACCESS_ATOMIC, ORDER_RELAXED));
    perform(&run, 1, flag(ACCESS_READ, ORDER_WEAK));
    expect(0, 0, NULL);
    perform(&run, 2, flag(ACCESS_WRITE, ORDER_WEAK));
    expect(1, 0, NULL);
    run_end(&run);
}

static void a_look_back_orders_reads_but_not_writes(void **state UNUSED) {
    for (AccessKind kind = ACCESS_READ; kind <= ACCESS_WRITE; kind++) {
        run_begin(&run, &stream, 2, 32, 1);
        perform(&run, 0, (Access){memory, .kind = kind});
        perform(&run, 0, flag(ACCESS_WRITE, ORDER_RELAXED));
        perform(&run, 1, flag(ACCESS_READ, ORDER_RELAXED));
        perform(&run, 1, (Access){memory, .kind = ACCESS_WRITE});
        expect(kind == ACCESS_WRITE, 0, NULL);
        run_end(&run);
    }
}

static int set_up_async(void **state) {
    int status = set_up(state);
    run_uses_async_proxy = true;
    return status;
}

// Lane 0 of a warp touches four rows of 64 bytes, 128 apart.
static void issue_box(unsigned warp, AccessKind kind, Completion completion) {
    static const uint8_t values[4 * 64] = {1, [64] = 1, [128] = 1, [192] = 1};
    Access access = {.box = &(Box){1, 64, 1, .axes = {{4, 128}}},
                     .values = values,
                     .completion = &completion,
                     .mask = 1,
                     .warp = warp,
                     .size = 16,
                     .kind = kind,
                     .proxy = PROXY_ASYNC,
                     .shape = SHAPE_BOX};
    access = complete(&run, 0, access);
    race_access(run.blocks[0], &access);
}

static void a_box_lasts_until_each_thread_knows_of_its_phase(void **state UNUSED) {
    run_begin(&run, &stream, 1, 96, 1);
    RaceBlock *block = run.blocks[0];
    for (unsigned phase = 0; phase < 2; phase++) {
        issue_box(0, ACCESS_WRITE, (Completion){COMPLETION_BARRIER, block, 7});
        perform(&run, 0, (Access){.origin = 64, .mask = LOW_HALF, .warp = 2});
        expect(0, 0, NULL);
        race_barrier_wait(block, 1, ALL_LANES, block, 7); // for the phase before
        perform(&run, 0, (Access){.origin = 384, .mask = 1, .warp = 1});
        expect(1, 0, "asynchronous copy");
        race_phase_complete(block, 7);
        race_barrier_wait(block, 1, ALL_LANES, block, 7);
        perform(&run, 0, (Access){.origin = 384, .warp = 1});
        expect(0, 0, NULL);
        race_block_sync(block);
        perform(&run, 0, (Access){.warp = 2});
        expect(0, 0, NULL);
        race_block_sync(block);
        run_end(&run);
        run_begin(&run, &stream, 1, 96, 1);
        block = run.blocks[0];
        issue_box(0, ACCESS_WRITE, (Completion){COMPLETION_BARRIER, block, 7});
        race_phase_complete(block, 7);
        race_barrier_wait(block, 0, 1, block, 7);
    }
    race_barrier_wait(block, 1, ALL_LANES, block, 7);
    perform(&run, 0, (Access){.mask = 2});
    expect(1, 0, "asynchronous copy");
    run_end(&run);
}

static void a_box_races_with_a_read_that_it_overtakes(void **state UNUSED) {
    for (unsigned is_between_rows = 0; is_between_rows < 2; is_between_rows++) {
        run_begin(&run, &stream, 1, 64, 1);
        perform(&run, 0, (Access){.origin = 256 + 64 * is_between_rows, .mask = LOW_HALF, .warp = 1});
        issue_box(0, ACCESS_WRITE, (Completion){COMPLETION_BARRIER, run.blocks[0], 7});
        expect(!is_between_rows, 0, is_between_rows ? NULL : "another warp");
        run_end(&run);
    }
}

static void a_source_is_read_until_every_readers_group_is_waited_for(void **state UNUSED) {
    for (unsigned waits = 0; waits < 4; waits++) {
        run_begin(&run, &stream, 1, 64, 1);
        for (unsigned warp = 0; warp < 2; warp++) {
            issue_box(warp, ACCESS_READ, (Completion){COMPLETION_BULK_GROUP});
            race_async_commit(run.blocks[0], warp, 1, COMPLETION_BULK_GROUP);
            race_async_wait(run.blocks[0], warp, 1, COMPLETION_BULK_GROUP, !(waits >> warp & 1));
        }
        race_block_sync(run.blocks[0]);
        perform(&run, 0, (Access){.warp = 1});
        expect(0, 0, NULL);
        perform(&run, 0, (Access){.mask = 1, .warp = 1, .kind = ACCESS_WRITE});
        expect(waits != 3, 0, waits != 3 ? "asynchronous copy" : NULL);
        run_end(&run);
    }
}

static void a_copy_in_flight_outlasts_a_barrier(void **state UNUSED) {
    run_begin(&run, &stream, 1, 64, 1);
    perform(&run, 0, (Access){.completion = &(Completion){COMPLETION_GROUP}, .size = 16, .kind = ACCESS_WRITE});
    race_block_sync(run.blocks[0]);
    perform(&run, 0, (Access){.origin = 512});
    expect(0, 0, NULL);
    perform(&run, 0, (Access){.mask = 1});
    expect(1, 0, "asynchronous copy");
    race_async_arrive(run.blocks[0], 0, ALL_LANES, run.blocks[0], 7);
    race_phase_complete(run.blocks[0], 7);
    race_barrier_wait(run.blocks[0], 1, ALL_LANES, run.blocks[0], 7);
    perform(&run, 0, (Access){.warp = 1});
    expect(0, 0, NULL);
    run_end(&run);
}

static void a_free_races_with_an_unordered_read(void **state UNUSED) {
    for (unsigned waits = 0; waits < 2; waits++) {
        Allocation *piece = allocation_create(&(Allocation){.size = 128, .kind = ALLOCATION_HEAP});
        run_begin(&run, &stream, 1, 64, 1);
        perform(&run, 0, (Access){piece, .warp = 1});
        if (waits) race_block_sync(run.blocks[0]);
        race_device_free(run.blocks[0], 0, 0, new_site(), piece);
        free_memory(piece);
        expect(!waits, 0, waits ? NULL : "free of");
        run_end(&run);
    }
}

static void many_blocks_pass_through_one_atomic(void **state UNUSED) {
    enum { BLOCKS = 100000 };
    run_begin(&run, &stream, BLOCKS, 32, 1);
    Access write = {memory, .mask = 1, .site = new_site(), .kind = ACCESS_WRITE},
           ticket = flag(ACCESS_ATOMIC, ORDER_ACQ_REL);
    ticket.site = new_site();
    for (unsigned block = 0; block < BLOCKS; block++) {
        race_block_begin(run.blocks[0], block, block);
        write.origin = 8192 + 4 * block;
        perform(&run, 0, write);
        if (block != BLOCKS / 2) perform(&run, 0, ticket);
    }
    perform(&run, 0, (Access){memory, .origin = 8192 + 4 * (BLOCKS / 2 + 1), .mask = 1});
    perform(&run, 0, (Access){memory, .origin = 8192, .mask = 1});
    expect(0, 0, NULL);
    perform(&run, 0, (Access){memory, .origin = 8192 + 4 * (BLOCKS / 2), .mask = 1});
    expect(1, 0, NULL);
    run_end(&run);
}

static void launch_one(Clock *on, Access access) {
    run_begin(&run, on, 1, 32, 1);
    perform(&run, 0, access);
    run_end(&run);
}

static void copy(Clock *on, uint64_t origin, const Box *box) {
    OpenWork work;
    open_work(&work, on, false);
    race_stream_access(access_of_box(&work.work, ACCESS_WRITE, memory, origin, box));
    work_close(&work);
}

static void streams_race_only_on_the_same_bytes(void **state UNUSED) {
    copy(&stream, 129, &(Box){1, 127, 1, .axes = {{4, 256}}});
    launch_one(&other_stream, (Access){memory, .origin = 256, .kind = ACCESS_WRITE});
    launch_one(&other_stream, (Access){memory, .origin = 128, .mask = 1, .size = 1});
    launch_one(&stream, (Access){memory, .origin = 132, .mask = 1});
    expect(0, 0, NULL);
    launch_one(&other_stream, (Access){memory, .origin = 3 * 256 + 128, .mask = 1});
    assert_int_equal(seen.kind, KIND_STREAM_RACE);
    expect(1, 0, "reads 'data' while");
    copy(&stream, 128, BOX_OF_BYTES(1));
    expect(1, 0, "may still be reading");
    clock_join(&stream, &other_stream);
    copy(&stream, 0, BOX_OF_BYTES(memory->size));
    expect(0, 0, NULL);
}

static void atomics_of_two_streams_do_not_race(void **state UNUSED) {
    launch_one(&stream, flag(ACCESS_ATOMIC, ORDER_RELAXED));
    launch_one(&other_stream, flag(ACCESS_ATOMIC, ORDER_RELAXED));
    expect(0, 0, NULL);
    launch_one(&other_stream, flag(ACCESS_READ, ORDER_WEAK));
    expect(1, 0, NULL);
}

static void the_host_must_wait(void **state UNUSED) {
    bool read, written;
    launch_one(&stream, (Access){memory, .kind = ACCESS_WRITE});
    for (unsigned i = 0; i < 20; i++) launch_one(&stream, (Access){memory, .origin = 1024});
    race_pending_use(memory, &read, &written);
    assert_true(read && written);
    assert_false(race_stream_access(access_of_box(NULL, ACCESS_READ, memory, 128, BOX_OF_BYTES(1024))));
    assert_true(race_would_conflict(access_of_box(NULL, ACCESS_READ, memory, 0, BOX_OF_BYTES(4096))));
    expect(0, 0, NULL);
    assert_true(race_stream_access(access_of_box(NULL, ACCESS_READ, memory, 127, BOX_OF_BYTES(1))));
    expect(1, 0, "the host reads");
    work_host_sees(&stream);
    assert_false(race_stream_access(access_of_box(NULL, ACCESS_WRITE, memory, 0, BOX_OF_BYTES(4096))));
    race_pending_use(memory, &read, &written);
    assert_false(read || written);
}

static void kernels_may_signal_each_other(void **state UNUSED) {
    run_begin(&run, &stream, 1, 32, 1);
    perform(&run, 0, (Access){memory, .kind = ACCESS_WRITE});
    perform(&run, 0, flag(ACCESS_WRITE, ORDER_RELEASE));
    run_end(&run);
    run_begin(&run, &other_stream, 1, 32, 1);
    perform(&run, 0, flag(ACCESS_READ, ORDER_ACQUIRE));
    perform(&run, 0, (Access){memory, .mask = 1});
    run_end(&run);
    expect(0, 0, NULL);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_barrier_orders_warps),
        TEST(a_run_of_warps_keeps_its_threads),
        TEST(neighbouring_bytes_do_not_race),
        TEST(equal_writes_are_silent_unless_strict),
        TEST(volatile_lanes_draw_a_warning),
        TEST(a_hand_off_needs_both_fences),
        TEST(a_device_release_reaches_its_own_block),
        TEST(the_last_ticket_may_reset_the_counter),
        TEST(a_look_back_orders_reads_but_not_writes),
        TEST(a_copy_in_flight_outlasts_a_barrier),
        cmocka_unit_test_setup_teardown(a_box_lasts_until_each_thread_knows_of_its_phase, set_up_async, tear_down),
        cmocka_unit_test_setup_teardown(a_box_races_with_a_read_that_it_overtakes, set_up_async, tear_down),
        cmocka_unit_test_setup_teardown(a_source_is_read_until_every_readers_group_is_waited_for, set_up_async,
                                        tear_down),
        TEST(a_free_races_with_an_unordered_read),
        TEST(many_blocks_pass_through_one_atomic),
        TEST(streams_race_only_on_the_same_bytes),
        TEST(atomics_of_two_streams_do_not_race),
        TEST(the_host_must_wait),
        TEST(kernels_may_signal_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
