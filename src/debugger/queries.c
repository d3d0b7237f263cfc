// Answers to the script behind the `cuda` commands. Questions have numbers in hex. Answers are lines of fields in
// decimal or words, and free text comes last on its line.
#include "base/scan.h"
#include "debugger/host_link.h"
#include "debugger/modules.h"
#include "debugger/origin.h"
#include "debugger/packet.h"
#include "debugger/stub.h"
#include "engine/inspect_mbarriers.h"
#include "finding/host_frames.h"
#include "model/allocation.h"

#include <unwind.h>

static const char *const state_names[] = {
    [THREAD_NOT_STARTED] = "not started", [THREAD_ENDED] = "ended",
    [THREAD_RUNNING] = "running",         [THREAD_READY] = "ready",
    [THREAD_AT_BARRIER] = "at a barrier", [THREAD_AT_COLLECTIVE] = "waiting for its warp",
};

typedef bool QueryHandler(const char *at, DebugStop *stop, Text *answer);

static bool query_state(UNUSED const char *at, DebugStop *stop, Text *answer) {
    LaunchView launch = inspect_launch();
    ThreadView view = view_of(stop->thread);
    text_printf(answer, "%lu %u %u %u %u %u %u %ld %u %d %lu %lu %lu\n%s\n%s%s", launch.serial, launch.grid.x,
                launch.grid.y, launch.grid.z, launch.block.x, launch.block.y, launch.block.z,
                view_is_live(&view) ? (int64_t)view.id.block : -1, view.id.thread, inspect_is_replaying(),
                launch.blocks_started, window_base(WINDOW_LOCAL), window_base(WINDOW_LOCAL) + WINDOW_SIZE,
                launch.kernel, stop->notice ? stop->notice : "", stop->detail ? stop->detail : "");
    return true;
}

static bool query_name(UNUSED const char *at, DebugStop *stop, Text *answer) {
    LaunchView launch = inspect_launch();
    text_printf(answer, "%s", launch.kernel);
    if (view_of(stop->thread).state < THREAD_RUNNING) return true;
    Dim3 block = dim3_at(launch.grid, stop->thread.block), thread = dim3_at(launch.block, stop->thread.thread);
    text_printf(answer, ", block (%u,%u,%u), thread (%u,%u,%u)", block.x, block.y, block.z, thread.x, thread.y,
                thread.z);
    return true;
}

bool query_take_thread(const char *at, ThreadId *id) {
    LaunchView launch = inspect_launch();
    uint64_t thread;
    if (!packet_take_range(&at, &id->block, &thread)) return false;
    id->thread = thread;
    return id->block < dim3_volume(launch.grid) && thread < dim3_volume(launch.block);
}

// Where the launch was made, for when that call has returned.
static bool query_launched_from(UNUSED const char *at, UNUSED DebugStop *stop, Text *answer) {
    StackFrames frames = {0};
    if (host_link_is_traced()) host_stack_frames(inspect_launch().stack, &frames);
    size_t first = 0;
    for (size_t i = 0; i + 1 < frames.count && !first; i++)
        if (host_is_kernel_stub((uintptr_t)_Unwind_FindEnclosingFunction((void *)frames.frames[i].pc))) first = i + 1;
    for (size_t i = first; i < frames.count; i++) text_printf(answer, "%lu\n", frames.frames[i].pc);
    return true;
}

// Empty for an ordinary value.
static bool query_origin(const char *at, DebugStop *stop, Text *answer) {
    uint64_t address, size;
    ThreadView view = view_of(stop->thread);
    if (!packet_take_range(&at, &address, &size)) return false;
    origin_choose(&view, address, size, answer);
    return true;
}

static bool query_mbarriers(UNUSED const char *at, DebugStop *stop, Text *answer) {
    ThreadView view = view_of(stop->thread);
    if (view_is_live(&view)) inspect_describe_mbarriers(&view.live, answer);
    return true;
}

static bool query_groups(UNUSED const char *at, DebugStop *stop, Text *answer) {
    ThreadView view = view_of(stop->thread);
    if (view_is_live(&view)) inspect_describe_groups(&view.live, answer);
    return true;
}

// Moves the focus only to a live thread.
static bool query_focus(const char *at, DebugStop *stop, Text *answer) {
    ThreadId thread;
    if (!query_take_thread(at, &thread)) return false;
    ThreadView view = view_of(thread);
    if (view_is_live(&view)) stop->thread = view.id;
    text_printf(answer, "%s", state_names[view.state]);
    return true;
}

static bool query_blocks(UNUSED const char *at, UNUSED DebugStop *stop, Text *answer) {
    size_t cursor = 0;
    for (uint64_t block; inspect_next_block(&cursor, &block);) text_printf(answer, "%lu\n", block);
    return true;
}

static bool query_threads(const char *at, UNUSED DebugStop *stop, Text *answer) {
    LaunchView launch = inspect_launch();
    uint64_t block;
    if (!packet_take_number(&at, &block) || block >= dim3_volume(launch.grid)) return false;
    for (uint32_t thread = 0; thread < dim3_volume(launch.block); thread++) {
        ThreadView view = view_of((ThreadId){block, thread});
        text_printf(answer, "%lu %s\n", view_is_live(&view) ? view_address(&view) : 0, state_names[view.state]);
    }
    return true;
}

// The instruction as it is written, on one line.
static bool query_instruction(const char *at, UNUSED DebugStop *stop, Text *answer) {
    uint64_t address;
    const FunctionRange *range = packet_take_number(&at, &address) ? function_range_at(address) : NULL;
    if (!range) return false;
    uint32_t index = instruction_at(range, address);
    if (index == range->body->instruction_count) {
        text_printf(answer, "}");
        return true;
    }
    const PtxInstruction *instruction = &range->body->instructions[index];
    text_append(answer, range->function->module->text + instruction->start, instruction->end - instruction->start);
    return true;
}

// For the frame at an address: each register's address, type and name.
static bool query_registers(const char *at, DebugStop *stop, Text *answer) {
    uint64_t frame;
    ThreadView view = view_of(stop->thread);
    if (!packet_take_number(&at, &frame) || !view_is_live(&view) || !is_in_frames(frame) ||
        frame_depth(frame) > view.live.depth)
        return false;
    const PtxBody *body = ptx_body(inspect_place(&view.live, frame_depth(frame)).function, &(PtxError){0});
    for (size_t i = 0; i < body->register_count; i++) {
        const PtxRegister *each = &body->registers[i];
        if (!inspect_register(&view.live, frame_depth(frame), i, (uint8_t[REGISTER_BYTES]){0})) continue;
        text_printf(answer, "%lu %s %s\n", frame + FRAME_REGISTERS + i * REGISTER_BYTES, ptx_type_name(each->type),
                    each->name);
    }
    return true;
}

static const struct {
    const char *start;
    QueryHandler *answer;
} queries[] = {
    {"state", query_state},
    {"name", query_name},
    {"focus ", query_focus},
    {"blocks", query_blocks},
    {"threads ", query_threads},
    {"instruction ", query_instruction},
    {"registers ", query_registers},
    {"origin ", query_origin},
    {"mbarriers", query_mbarriers},
    {"groups", query_groups},
    {"launched from", query_launched_from},
};

bool query_answer(const char *question, DebugStop *stop, Text *answer) {
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        if (take_word(&question, queries[i].start)) return queries[i].answer(question, stop, answer);
    return false;
}
