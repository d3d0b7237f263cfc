// Drives check/race.h as the engine would, with no kernel. Each access is at a line of its own unless it names one.
#pragma once

#include "check/race.h"
#include "finding/settings.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { MEMORY_BYTES = 1024, MAX_BLOCKS = 4 };

typedef struct Seen {
    unsigned errors, warnings;
    FindingKind kind;
    uint32_t lines[2];
    char message[256], details[256];
} Seen;

static Seen seen;

static void watch(const Finding *finding) {
    *(finding->severity == SEVERITY_ERROR ? &seen.errors : &seen.warnings) += 1;
    seen.kind = finding->kind;
    for (size_t i = 0; i < 2; i++) seen.lines[i] = finding->locations[i].frames[0].line;
    snprintf(seen.message, sizeof seen.message, "%s", text_string(&finding->message));
    snprintf(seen.details, sizeof seen.details, "%s", text_string(&finding->details));
}

static uint32_t last_line;

static Site new_site(void) {
    PtxSource source = {.point = {"test.cu", "kernel", ++last_line}};
    return site_of(&(PtxFunction){.name = "kernel"}, &(PtxInstruction){.source = &source});
}

static Allocation *new_memory(uint64_t size) {
    Allocation *memory = allocation_create(&(Allocation){.size = size, .kind = ALLOCATION_VARIABLE, .name = "data"});
    assert_non_null(memory);
    seen = (Seen){0};
    finding_observe(watch);
    return memory;
}

static void free_memory(Allocation *memory) {
    race_release(memory);
    allocation_free(memory);
}

typedef struct Run {
    OpenWork work;
    RaceLaunch *launch;
    RaceBlock *blocks[MAX_BLOCKS];
    _Alignas(32) uint8_t shared[MAX_BLOCKS][MEMORY_BYTES];
} Run;

// Findings about one call are folded, so each work has a name of its own.
static void open_work(OpenWork *work, Clock *stream, bool is_kernel) {
    static char names[256][16];
    static unsigned count;
    char *name = names[count % COUNT_OF(names)];
    snprintf(name, sizeof names[0], "work%u", count++);
    *work = (OpenWork){.work = {.call = name, .kernel = is_kernel ? name : NULL, .stream_name = "a stream"}};
    work_open(work, stream);
}

static bool run_uses_async_proxy; // for the runs that begin from now on

static void run_begin(Run *run, Clock *stream, unsigned blocks, unsigned threads, unsigned cluster) {
    static const SharedVariable tile = {"tile", 0, MEMORY_BYTES, 4};
    *run = (Run){0};
    open_work(&run->work, stream, true);
    run->launch = race_launch_begin(&(RaceLaunchInfo){&run->work.work,
                                                      run->work.work.kernel,
                                                      {{blocks, 1, 1}, {threads, 1, 1}, {cluster, 1, 1}},
                                                      .shared = &tile,
                                                      .shared_count = 1,
                                                      .shared_size = MEMORY_BYTES,
                                                      .uses_async_proxy = run_uses_async_proxy});
    assert_non_null(run->launch);
    for (unsigned i = 0; i < blocks && i < MAX_BLOCKS; i++) {
        run->blocks[i] = race_block_create(run->launch);
        race_block_begin(run->blocks[i], i, i / cluster);
    }
}

static void run_end(Run *run) {
    for (unsigned i = 0; i < MAX_BLOCKS; i++) race_block_destroy(run->blocks[i]);
    race_launch_end(run->launch);
    work_close(&run->work);
}

// Fills in what the caller left out: with no allocation it is in the block's shared memory.
static Access complete(Run *run, unsigned block, Access access) {
    static uint8_t values[WARP_SIZE * 32];
    static uint8_t counter;
    if (!access.allocation && !access.owner) access.owner = run->blocks[block];
    if (!access.data) access.data = access.allocation ? access.allocation->data : run->shared[block];
    if (!access.site) access.site = new_site();
    if (!access.size) access.size = 4;
    if (!access.mask) access.mask = ALL_LANES;
    if (!access.offsets && access.shape == SHAPE_SCATTERED) access.shape = SHAPE_CONSECUTIVE;
    if (access.kind == ACCESS_ATOMIC && access.order == ORDER_WEAK) access.order = ORDER_RELAXED;
    if (!access.values && access.kind == ACCESS_WRITE) {
        counter += 33;
        FOR_EACH_LANE (lane) memset(values + (size_t)lane * access.size, (uint8_t)(counter + lane), access.size);
        access.values = values;
    }
    return access;
}

static void perform(Run *run, unsigned block, Access access) {
    access = complete(run, block, access);
    if (access.kind == ACCESS_WRITE) {
        race_write(run->blocks[block], &access);
        return;
    }
    race_access(run->blocks[block], &access);
    if (access.order != ORDER_WEAK) race_observe(run->blocks[block], &access);
}
