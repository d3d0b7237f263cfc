#include "debugger/catch_up.h"

#include "debugger/modules.h"
#include "debugger/symbols/flow.h"

enum { MAX_OPERATIONS = 1 << 20, MAX_IDLE_TURNS = 4096 };

// The goal has one of these for each call, from the kernel's on.
typedef struct GoalCall {
    CodePlace place;
    bool *leads_there; // by instruction
} GoalCall;

typedef struct SeenWarp {
    ThreadId warp;
    uint64_t address;
} SeenWarp;

static struct {
    ThreadId thread, focus;
    ARRAY(GoalCall) goal;
    unsigned operations, idle_turns;
    ARRAY(SeenWarp) seen;
} chase;

static bool is_same_warp(ThreadId a, ThreadId b) {
    return a.block == b.block && a.thread / WARP_SIZE == b.thread / WARP_SIZE;
}

typedef struct SuccessorTest {
    const bool *leads_there;
    bool holds;
} SuccessorTest;

static void test_successor(void *context, uint32_t successor) {
    SuccessorTest *test = context;
    test->holds |= test->leads_there[successor];
}

static bool *instructions_leading_to(CodePlace place) {
    const PtxBody *body = ptx_body(place.function, &(PtxError){0});
    bool *leads_there = calloc(body->instruction_count + 1, sizeof *leads_there);
    if (leads_there) leads_there[place.instruction] = true;
    for (bool has_grown = leads_there; has_grown;) {
        has_grown = false;
        for (uint32_t i = body->instruction_count; i--;) {
            SuccessorTest test = {leads_there};
            if (!leads_there[i]) visit_successors(body, i, test_successor, &test);
            if (test.holds) leads_there[i] = has_grown = true;
        }
    }
    return leads_there;
}

static void forget_goal(void) {
    ARRAY_EACH (call, &chase.goal) free(call->leads_there);
    ARRAY_FREE(&chase.goal);
}

static bool is_on_the_way(const LiveThread *thread) {
    for (uint32_t depth = 0; depth <= thread->depth && depth < chase.goal.count; depth++) {
        const GoalCall *call = &chase.goal.items[depth];
        CodePlace place = inspect_place(thread, depth);
        if (place.function != call->place.function) return false;
        if (place.instruction != call->place.instruction) return call->leads_there[place.instruction];
    }
    return thread->depth + 1 < chase.goal.count;
}

static bool is_resident(uint64_t wanted) {
    size_t cursor = 0;
    for (uint64_t block; inspect_next_block(&cursor, &block);)
        if (block == wanted) return true;
    return false;
}

bool catch_up_begin(const DebugEvent *event, ThreadId focus, ThreadId thread) {
    ThreadView leader = view_of(focus), follower = view_of(thread);
    // Lanes of one warp run in an order that is not ours to choose.
    if (!view_is_live(&leader) || is_same_warp(focus, thread) || follower.state == THREAD_ENDED ||
        !is_resident(thread.block))
        return false;
    forget_goal();
    for (uint32_t depth = 0; depth <= leader.live.depth; depth++) {
        CodePlace place = inspect_place(&leader.live, depth);
        GoalCall call = {place, instructions_leading_to(place)};
        if (call.leads_there && ARRAY_PUSH(&chase.goal, call)) continue;
        free(call.leads_there);
        return false;
    }
    if (view_is_live(&follower) && !is_on_the_way(&follower.live)) return false;
    chase.thread = thread;
    chase.focus = focus;
    chase.operations = chase.idle_turns = 0;
    return is_same_warp(event->warp, thread) ||
           ARRAY_PUSH(&chase.seen, (SeenWarp){event->warp, address_of_place(event->place)});
}

DebugVerdict catch_up_check(const DebugEvent *event, bool *is_over) {
    ThreadView view = view_of(chase.thread);
    bool is_its_warp = is_same_warp(event->warp, chase.thread), is_its_block = event->warp.block == chase.thread.block;
    bool has_stopped = view.state == THREAD_RUNNING && event->starts_instruction && !is_on_the_way(&view.live);
    *is_over = has_stopped || view.state == THREAD_ENDED || chase.operations++ > MAX_OPERATIONS ||
               chase.idle_turns > MAX_IDLE_TURNS;
    // The block's other warps run only if it waits for them.
    bool is_needed = is_its_block && view.state == THREAD_AT_BARRIER && !is_same_warp(event->warp, chase.focus);
    chase.idle_turns = is_its_warp || is_needed ? 0 : chase.idle_turns + 1;
    return *is_over || !chase.idle_turns ? VERDICT_GO : is_its_block ? VERDICT_YIELD : VERDICT_PARK;
}

bool catch_up_take_seen(const DebugEvent *event) {
    ARRAY_EACH (seen, &chase.seen) {
        if (!is_same_warp(seen->warp, event->warp) || inspect_is_replaying()) continue;
        bool is_here = seen->address == address_of_place(event->place);
        *seen = chase.seen.items[--chase.seen.count];
        return is_here;
    }
    return false;
}

void catch_up_forget(void) {
    forget_goal();
    ARRAY_FREE(&chase.seen);
}
