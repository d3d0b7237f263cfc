// Reverse execution takes two replays: one scans the history for the last moment to stop at, and one seeks it.
#include "debugger/control.h"

#include "base/scan.h"
#include "debugger/catch_up.h"
#include "debugger/host_link.h"
#include "debugger/machine.h"
#include "debugger/modules.h"
#include "debugger/origin.h"
#include "finding/finding.h"

// A grid this small is brought to a breakpoint as a whole.
enum { MAX_AWAITED_BLOCKS = 8, MAX_WAITING_TURNS = 256 };

typedef enum ControlMode { MODE_FORWARD, MODE_SCAN, MODE_SEEK, MODE_CATCH_UP, MODE_TRACE } ControlMode;

static struct {
    ControlMode mode;
    ResumeAction action;
    UserState user;
    uint64_t launch; // of the focus
    ThreadId focus;
    uint32_t depth;
    bool keeps_focus;               // from a step until the user sees a stop: other warps pass breakpoints
    bool skips_current;             // the focus has yet to come to the instruction that it is shown at
    bool awaits_focus;              // it is to run as soon as it can, before other warps get any further
    bool enters;                    // the host has stepped into this launch
    bool has_launched, is_outdated; // the latter: gdb has changed its points since they were committed
    const char *stop_next;          // a notice for the next operation of any warp
    Moment origin, scan_start, scan_end, found_at;
    DebugStop found;
} control;

// On hardware a block's warps reach a breakpoint together. Here the first to reach one waits, once, for the others.
static struct {
    bool is_on, parks;
    ThreadId warp;
    uint64_t address;
    unsigned turns;
} waiting;

static bool is_before(const DebugEvent *event) { return event->kind == EVENT_OPERATION && event->moment % 2 == 0; }
static bool is_focus_launch(void) { return control.launch == inspect_launch().serial; }

static LaneMask focus_lane(const DebugEvent *event) {
    uint32_t lane = control.focus.thread - event->warp.thread;
    bool is_here = event->kind == EVENT_OPERATION && control.focus.block == event->warp.block && lane < WARP_SIZE;
    return is_here && is_focus_launch() ? event->lanes & 1u << lane : 0;
}

static DebugStop stop_among(StopReason reason, const DebugEvent *event, LaneMask lanes) {
    unsigned lane = __builtin_ctz(lanes & focus_lane(event) ? focus_lane(event) : lanes);
    return (DebugStop){reason, {event->warp.block, event->warp.thread + lane}, .candidates = lanes & ~(1u << lane)};
}

static DebugStop stop_here(StopReason reason, const DebugEvent *event, const char *notice) {
    return (DebugStop){reason, stop_among(reason, event, event->lanes).thread, .notice = notice};
}

static void set_interest(Moment alarm) {
    Interest interest = {alarm, control.keeps_focus, watchpoints_exist(), control.focus};
    if (!interest.follows) interest.follows = watchpoints_need_thread(&interest.followed);
    inspect_set_interest(interest);
}

static DebugStop check_instruction(const DebugEvent *event) {
    if (!is_before(event) || !event->starts_instruction) return (DebugStop){0};
    uint64_t address = address_of_place(event->place);
    const Breakpoint *breakpoint = breakpoint_at(address);
    const ResumeAction *action = &control.action;
    LaneMask focus = focus_lane(event), lanes = 0;
    if (breakpoint && breakpoint->is_inserted && (focus || !control.keeps_focus))
        lanes = breakpoint_lanes(breakpoint, event, &(ConditionInputs){0}) | (control.keeps_focus ? focus : 0);
    if (lanes & (control.keeps_focus ? focus : ALL_LANES)) return stop_among(STOP_BREAKPOINT, event, lanes);
    bool is_in_range =
        address >= action->range_start && address < action->range_end && event->running.depth == control.depth;
    return focus && action->steps && !is_in_range ? stop_among(STOP_STEP, event, focus) : (DebugStop){0};
}

static bool has_unstarted_blocks(void) {
    LaunchView launch = inspect_launch();
    return dim3_volume(launch.grid) <= MAX_AWAITED_BLOCKS && launch.blocks_started < dim3_volume(launch.grid);
}

// Gives VERDICT_GO unless the warp is to wait where it is.
static DebugVerdict wait_for_other_warps(const DebugEvent *event, bool hits) {
    if (!is_before(event) || !event->starts_instruction || control.keeps_focus || inspect_is_replaying())
        return VERDICT_GO;
    if (!waiting.is_on) {
        if (!hits) return VERDICT_GO;
        waiting = (__typeof__(waiting)){true, has_unstarted_blocks(), event->warp, address_of_place(event->place)};
    } else if (!hits && address_of_place(event->place) != waiting.address) {
        return VERDICT_GO;
    } else if (event->warp.block == waiting.warp.block && event->warp.thread == waiting.warp.thread) {
        waiting.is_on = has_unstarted_blocks() && waiting.turns++ < MAX_WAITING_TURNS;
    }
    return !waiting.is_on ? VERDICT_GO : waiting.parks ? VERDICT_PARK : VERDICT_YIELD;
}

static void stop_at_next(const char *notice) {
    control.stop_next = notice;
    set_interest(0);
}

static void await_focus(bool awaits) {
    control.awaits_focus = awaits;
    set_interest(awaits ? 0 : NEVER);
}

// After an operation of the focus.
static void follow_focus(void) {
    ThreadState state = view_of(control.focus).state;
    if (state == THREAD_ENDED) stop_at_next("The thread that was in focus has ended.");
    if (state == THREAD_AT_BARRIER) await_focus(true);
}

static DebugVerdict yield_to_focus(const DebugEvent *event) {
    if (focus_lane(event)) await_focus(false);
    bool is_same_block = event->warp.block == control.focus.block;
    if ((is_same_block && control.focus.thread - event->warp.thread < WARP_SIZE) || inspect_is_replaying() ||
        !is_focus_launch() || view_of(control.focus).state != THREAD_READY)
        return VERDICT_GO;
    return is_same_block ? VERDICT_YIELD : VERDICT_PARK;
}

static DebugVerdict check_before(const DebugEvent *event, DebugStop *stop) {
    DebugVerdict verdict = control.awaits_focus ? yield_to_focus(event) : VERDICT_GO;
    if (verdict != VERDICT_GO) return verdict;
    bool was_seen = catch_up_take_seen(event);
    if (control.skips_current && focus_lane(event)) {
        control.skips_current = false;
        return VERDICT_GO;
    }
    DebugStop found = was_seen ? (DebugStop){0} : check_instruction(event);
    if (control.enters && !found.reason) *stop = stop_here(STOP_STEP, event, NULL);
    if (control.enters) set_interest(NEVER);
    control.enters = false;
    if (stop->reason) return VERDICT_GO;
    verdict = wait_for_other_warps(event, found.reason);
    if (verdict == VERDICT_GO) *stop = found;
    return verdict;
}

static DebugStop next_watch_stop(bool has_seen_last) {
    WatchpointHit hit = watchpoints_next_hit(control.keeps_focus ? control.focus : NO_THREAD, has_seen_last);
    const char *notice = hit.thread.block == NO_THREAD.block ? "It was changed between two kernels." : NULL;
    return (DebugStop){hit.kind ? STOP_WATCH : STOP_NONE, hit.thread, hit, notice};
}

static DebugVerdict check_forward(const DebugEvent *event, DebugStop *stop) {
    DebugStop watch = event->finding ? (DebugStop){0} : next_watch_stop(false);
    if (event->finding) {
        *stop = (DebugStop){STOP_NOTICE, event->faulting, .notice = event->finding};
    } else if (watch.reason) {
        *stop = watch;
    } else if (event->kind == EVENT_HALT) {
        if (control.keeps_focus && is_focus_launch())
            *stop = (DebugStop){STOP_NOTICE, NO_THREAD, .notice = "The kernel has ended.", .has_ended = true};
    } else if (control.stop_next) {
        if (is_before(event))
            *stop = stop_here(*control.stop_next ? STOP_NOTICE : STOP_INTERRUPT, event, control.stop_next);
    } else if (is_before(event)) {
        return check_before(event, stop);
    } else if (control.keeps_focus && focus_lane(event)) {
        follow_focus();
    }
    return VERDICT_GO;
}

static DebugVerdict scan(Moment wanted_start, Moment end) {
    control.mode = MODE_SCAN;
    control.scan_start = inspect_rewind(wanted_start);
    control.scan_end = end;
    set_interest(end);
    return VERDICT_REWIND;
}

static DebugVerdict seek(Moment moment, DebugStop stop) {
    control.mode = MODE_SEEK;
    control.found = stop;
    control.found_at = moment;
    inspect_rewind(moment);
    set_interest(moment);
    return VERDICT_REWIND;
}

static DebugVerdict check_scanning(const DebugEvent *event) {
    // Going backwards, an access has been undone when its watchpoint stops.
    DebugStop found = next_watch_stop(false);
    Moment moment = event->moment - (found.reason == STOP_WATCH);
    if (!found.reason) found = check_instruction(event);
    if (found.reason && moment < control.scan_end) {
        control.found = found;
        control.found_at = moment;
    }
    if (event->moment < control.scan_end) return VERDICT_GO;
    if (control.found.reason) return seek(control.found_at, control.found);
    if (control.scan_start > FIRST_MOMENT) return scan(FIRST_MOMENT, control.scan_start);
    if (control.action.steps) return seek(control.origin, (DebugStop){STOP_BEGINNING, control.focus});
    return seek(FIRST_MOMENT, (DebugStop){STOP_BEGINNING, NO_THREAD});
}

// Like a scan, but through the whole history of one thread after another, for the first time that it made the value.
static DebugVerdict trace_next_suspect(void) {
    control.keeps_focus = origin_next_suspect(&control.focus);
    if (!control.keeps_focus) return seek(control.origin, control.found);
    scan(FIRST_MOMENT, control.origin);
    control.mode = MODE_TRACE;
    return VERDICT_REWIND;
}

static DebugVerdict check_tracing(const DebugEvent *event) {
    if (!is_before(event) && focus_lane(event) && origin_is_made(event, control.focus)) {
        origin_cancel();
        return seek(event->moment - 1, (DebugStop){STOP_NOTICE, control.focus, .notice = "The value is made here."});
    }
    return event->moment < control.scan_end ? VERDICT_GO : trace_next_suspect();
}

static DebugStop no_history(void) {
    return (DebugStop){STOP_BEGINNING, control.focus,
                       .notice = "This launch cannot go backwards: ", inspect_why_irreversible()};
}

static void break_on_launch(void) {
    bool is_stepped_into =
        control.user.steps_into_launch && !control.enters && inspect_launch().function->module->has_lines;
    if ((control.user.stops_at_launch || is_stepped_into) && !control.keeps_focus) stop_at_next("A kernel starts.");
}

static void begin_launch(const DebugEvent *event, DebugStop *stop) {
    LaunchView launch = inspect_launch();
    waiting.is_on = false;
    catch_up_forget();
    // In a new run, the script has gdb read the watched memory afresh.
    bool needs_script = modules_update(&launch) || (!control.has_launched && watchpoints_exist());
    control.has_launched = true;
    control.enters &= !needs_script; // gdb's step would end at that stop
    set_interest(control.enters || control.stop_next ? 0 : NEVER);
    break_on_launch();
    watchpoints_check(event);
    *stop = needs_script ? (DebugStop){STOP_MODULES, NO_THREAD} : next_watch_stop(false);
}

// update = enters ";" {point ";"}
void control_update(const char *update, ThreadId focus) {
    control.enters = take_word(&update, "1");
    take_word(&update, "0");
    if (!take_word(&update, ";") || !breakpoints_replace(update, focus))
        finding_our_failure("there is no memory to set the breakpoints");
    control.is_outdated = true;
}

// gdb takes points out and puts them back as it likes, so they count only once the launch goes on.
static void commit(void) {
    control.user = breakpoints_commit();
    control.is_outdated = false;
}

static DebugVerdict check_catching_up(const DebugEvent *event, DebugStop *stop) {
    // gdb hears of a watchpoint's hit when it next resumes.
    bool is_over = event->finding || event->kind == EVENT_HALT || watchpoints_have_hit();
    DebugVerdict verdict = !is_over && is_before(event) ? catch_up_check(event, &is_over) : VERDICT_GO;
    if (!is_over) return verdict;
    control.mode = MODE_FORWARD;
    *stop = (DebugStop){STOP_NOTICE, event->finding ? event->faulting : control.found.thread, .notice = event->finding};
    if (view_of(stop->thread).state < THREAD_RUNNING) stop->thread = control.focus;
    return VERDICT_GO;
}

DebugVerdict control_bring(const DebugEvent *event, ThreadId thread, DebugStop *stop) {
    // At a finding or a watchpoint, where the other threads are is part of the evidence.
    if (!is_before(event) || inspect_is_replaying() || !catch_up_begin(event, stop->thread, thread)) return VERDICT_GO;
    control.mode = MODE_CATCH_UP;
    control.focus = stop->thread;
    control.found.thread = thread;
    *stop = (DebugStop){0};
    set_interest(0);
    return check_catching_up(event, stop);
}

DebugVerdict control_check_stop(const DebugEvent *event, bool is_interrupted, DebugStop *stop) {
    if (is_interrupted && (control.mode == MODE_SCAN || control.mode == MODE_TRACE))
        return seek(control.origin, (DebugStop){STOP_INTERRUPT, control.focus});
    if (is_interrupted && control.mode == MODE_FORWARD) stop_at_next("");
    if (event->kind == EVENT_LAUNCH) {
        UserState before = control.user;
        if (host_link_take_stop() || control.is_outdated) commit();
        if (control.user.stops != before.stops) control.keeps_focus = false;
        begin_launch(event, stop);
        return VERDICT_GO;
    }
    if (control.is_outdated && control.mode == MODE_FORWARD) { // the host was stopped while the kernel ran
        commit();
        set_interest(control.stop_next || control.awaits_focus ? 0 : NEVER);
    }
    watchpoints_check(event);
    if (control.mode == MODE_CATCH_UP) return check_catching_up(event, stop);
    if (control.mode == MODE_FORWARD) return check_forward(event, stop);
    if (inspect_why_irreversible()) {
        *stop = no_history();
    } else if (control.mode == MODE_SCAN) {
        return check_scanning(event);
    } else if (control.mode == MODE_TRACE) {
        return check_tracing(event);
    } else if (event->moment >= control.found_at) {
        *stop = control.found;
        if (stop->thread.block == NO_THREAD.block && is_before(event)) stop->thread = stop_here(0, event, NULL).thread;
    }
    return VERDICT_GO;
}

// gdb leaves a breakpoint by taking it out, stepping, and putting it back. If that step waited at a barrier, other
// warps would slip past, so it only moves to the middle of the instruction.
static bool is_half_step(const ThreadView *focus, ResumeAction action, const DebugStop *stop) {
    const Breakpoint *breakpoint = breakpoint_at(view_address(focus));
    return action.steps && breakpoint && !breakpoint->is_inserted && !stop->is_half_step &&
           !control.user.steps_instructions;
}

DebugVerdict control_resume(const DebugEvent *event, ResumeAction action, DebugStop *stop) {
    if (stop->reason == STOP_MODULES && action.steps && !stop->is_half_step) { // gdb leaves the script's breakpoint
        stop->is_half_step = true;
        return VERDICT_GO;
    }
    UserState before = control.user;
    commit();
    control.enters = false;
    DebugStop left = *stop;
    *stop = (DebugStop){0};
    if (left.reason == STOP_MODULES) {
        // gdb may have inserted its first watchpoint at this stop.
        set_interest(control.stop_next || control.awaits_focus ? 0 : NEVER);
        *stop = next_watch_stop(false);
        return VERDICT_GO;
    }
    if (control.user.hits != before.hits) left.candidates = 0;
    if (control.user.stops != before.stops) control.keeps_focus = false;
    if (!action.reverses && (*stop = next_watch_stop(control.user.hits != before.hits)).reason) return VERDICT_GO;
    // A watchpoint's condition is false for that thread, and the step goes on.
    if (left.reason == STOP_WATCH && control.keeps_focus) left.thread = control.focus;
    ThreadView focus = view_of(left.thread);
    if (is_half_step(&focus, action, &left)) {
        *stop = (DebugStop){STOP_STEP, left.thread, .candidates = left.candidates, .is_half_step = true};
        return VERDICT_GO;
    }
    control.mode = MODE_FORWARD;
    control.action = action;
    control.launch = inspect_launch().serial;
    control.focus = left.thread;
    control.depth = focus.live.depth;
    control.keeps_focus = view_is_live(&focus) && (control.keeps_focus || action.steps || breakpoints_have_internal());
    control.skips_current = control.keeps_focus && focus.state == THREAD_READY;
    bool is_interrupted = control.stop_next && !*control.stop_next && left.reason != STOP_INTERRUPT;
    control.stop_next = NULL;
    waiting.is_on = false;
    if (left.candidates && !control.keeps_focus && !origin_is_chosen()) {
        *stop = stop_among(STOP_BREAKPOINT, event, left.candidates);
        return VERDICT_GO;
    }
    watchpoints_check(event);
    if (!action.reverses) {
        origin_cancel();
        await_focus(control.keeps_focus && focus.state != THREAD_RUNNING);
        if (event->kind == EVENT_LAUNCH) break_on_launch();
        if (action.steps && !view_is_live(&focus)) stop_at_next("A kernel runs.");
        if (is_interrupted) stop_at_next("");
        return VERDICT_GO;
    }
    if (inspect_why_irreversible()) *stop = no_history();
    if (event->moment <= FIRST_MOMENT) *stop = (DebugStop){STOP_BEGINNING, control.focus};
    if (stop->reason) return VERDICT_GO;
    if (action.steps && !view_is_live(&focus)) return seek(event->moment - 2, (DebugStop){STOP_NOTICE, NO_THREAD});
    control.origin = event->moment;
    if (!action.steps && origin_is_chosen()) {
        control.found = (DebugStop){STOP_NOTICE, left.thread,
                                    .notice = "That was before this launch, which is as far back as one can go."};
        return trace_next_suspect();
    }
    control.found = (DebugStop){0};
    return scan(event->moment - 1, event->moment);
}
