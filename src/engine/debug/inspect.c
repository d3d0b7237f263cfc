// Runs a launch for an inspector: counts its operations, and consults the inspector at those that concern it.
// `chain_break.is_wanted` asks for that after the one that is running, whether or not it runs in a chain.

#include "engine/checks/faults.h"
#include "engine/debug/state.h"
#include "engine/sched/deadlock.h"
#include "engine/sched/schedule.h"
#include "engine/state/hooks.h"

#include <string.h>

enum { TICKS_PER_POLL = 1 << 17 };
#define SLICE_NANOSECONDS UINT64_C(50000000)

InspectorState inspection;

static Map histories; // by Launch
static pthread_mutex_t histories_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_engine_thread;

// About the operation that is running.
static struct {
    uint64_t attention; // the next tick that needs it
    bool runs_compiled; // which cannot stop at a given tick
    bool has_fault, was_resumed;
    Warp *faulting_warp;
    LaneMask faulting_lanes;
    Finding found; // a copy of the first new finding's place and details; its message is the summary
} current;

void inspect_set_interest(Interest interest) {
    if (interest.wants_accesses != inspection.interest.wants_accesses) inspect_marks_changed();
    inspection.interest = interest;
    current.attention = 0;
    current.was_resumed = true;
}

static bool is_followed(const Warp *warp) {
    const Interest *interest = &inspection.interest;
    return interest->follows && interest->followed.block == warp->block->index &&
           interest->followed.thread / WARP_SIZE == warp->index;
}

static Moment next_alarm(void) {
    Moment alarm = inspection.interest.alarm;
    return inspection.is_replaying ? min_u64(alarm, replay_next_moment()) : alarm;
}

static void plan_attention(const Warp *warp) {
    uint64_t poll = round_up(inspection.execution.tick + 1, TICKS_PER_POLL);
    Moment alarm = is_followed(warp) ? 0 : next_alarm();
    current.attention = min_u64(poll, alarm / 2);
    // Lanes that were made to yield may wait in the middle of a sequence, where a replay would join them.
    current.runs_compiled = alarm == NEVER && !(warp->ready_count && inspection.history->edits.count);
}

static DebugVerdict consult(DebugEvent *event) {
    inspection.moment = event->moment;
    DebugVerdict verdict;
    if (inspection.is_replaying) {
        verdict = replay_arrive(event);
        if (verdict == VERDICT_GO && event->finding) inspection.running = inspection.ran;
        if (verdict == VERDICT_GO) replay_leave(event, verdict = inspection.inspector->consult(event));
    } else {
        while ((verdict = inspection.inspector->consult(event)) == VERDICT_REWIND) replay_enter(event);
        Edit edit = {event->moment, verdict == VERDICT_YIELD ? EDIT_YIELD : EDIT_PARK};
        if (verdict != VERDICT_GO && !ARRAY_PUSH(&inspection.history->edits, edit)) history_lose(HISTORY_NO_MEMORY);
    }
    marks_update(inspection.execution.launch->kernel);
    return verdict;
}

DebugEvent event_for(Warp *warp, LaneGroup group, Moment moment) {
    return (DebugEvent){EVENT_OPERATION,
                        moment,
                        {warp->block->index, warp_thread(warp, 0)},
                        group.lanes,
                        {warp, group.frame, group.op, __builtin_ctz(group.lanes), group.frame->depth},
                        place_of_op(group.frame->code, group.op)};
}

static void forget_finding(void) {
    text_free(&current.found.message);
    text_free(&current.found.details);
    current.faulting_warp = NULL;
}

static void present_finding(DebugEvent *event, Warp *warp, LaneMask lanes) {
    FindingMark mark = {event->moment, faulting_thread(warp, lanes, &current.found),
                        strdup(text_string(&current.found.message))};
    forget_finding();
    if (!mark.words || !ARRAY_PUSH(&inspection.history->findings, mark)) {
        free(mark.words);
        launch_out_of_memory(inspection.execution.launch);
        return;
    }
    event->finding = mark.words;
    event->faulting = mark.faulting;
}

static void halt(bool has_finding) {
    DebugEvent event = {EVENT_HALT, 2 * inspection.execution.tick + 2};
    if (has_finding) present_finding(&event, NULL, 0);
    consult(&event);
}

static void make_current(ExecutionHistory *history, Launch *launch) {
    if (inspection.history == history) return;
    if (inspection.history) inspection.history->present = inspection.execution;
    inspection.history = history;
    inspection.execution = history->present;
    inspection.execution.launch = launch;
    memory_leave_history();
}

static void on_finding(const Finding *finding) {
    if (!is_engine_thread || inspection.is_replaying || current.found.message.length) return;
    current.found.locations->frames[0] = finding->locations->frames[0];
    text_printf(&current.found.details, "%s", text_string(&finding->details));
    text_printf(&current.found.message, "%s: %s [%s]", severity_names[finding->severity],
                text_string(&finding->message), kind_names[finding->kind]);
    if (inspection.warp)
        chain_break.is_wanted = true;
    else
        halt(true);
}

static void inspect_fault(Warp *warp, LaneMask lanes) {
    if (warp_launch(warp)->is_speculative) speculation_abort(warp_launch(warp), warp->block->cluster);
    if (warp_launch(warp)->is_speculative || inspection.is_replaying) return;
    if (!current.has_fault) {
        current.faulting_warp = warp;
        current.faulting_lanes = lanes;
    }
    chain_break.is_wanted = current.has_fault = true;
}

static const Op *run_tainted(const Op *op, Warp *warp) {
    LaneMask lanes = 0;
    for (unsigned i = op->info->outputs; i < op->info->count; i++)
        lanes |= frame_tainted(warp->frame, op->info->operands[i]) & warp->mask;
    const Op *next = taint_run(op, warp);
    if (chain_break.is_wanted && !current.has_fault && lanes) {
        current.faulting_warp = warp;
        current.faulting_lanes = lanes;
    }
    return next;
}

static void keep_result(const Op *op, Warp *warp) {
    for (unsigned i = 0; i < op->info->outputs; i++) {
        ResultWord word;
        memcpy(word.lanes, op_row(op, warp->registers, i), sizeof word);
        if (!ARRAY_PUSH(&inspection.history->results, word)) history_lose(HISTORY_NO_MEMORY);
    }
}

static const Op *run_attended(const Op *op, Warp *warp, unsigned role) {
    watch_before_op(op, warp);
    if (inspection.is_replaying && role & (OP_REPLAYED | OP_ASSERTS)) return replay_run_builtin(op, warp, role);
    if (role & OP_FINAL) history_lose("it has freed memory, written to a surface or called the device runtime");
    const Op *next = warp->tainted_rows ? run_tainted(op, warp) : op->info->run(op, warp, warp->registers, warp->mask);
    if (role & OP_REPLAYED) keep_result(op, warp);
    if (opcode_of(op) == IR_CALL) marks_update(warp_launch(warp)->kernel);
    return next;
}

static DebugVerdict consult_before(const Op *op, Warp *warp, unsigned role) {
    inspection.running = (LaneGroup){op, warp->frame, warp->mask};
    DebugEvent event = event_for(warp, inspection.running, 2 * inspection.execution.tick);
    event.starts_instruction = role & OP_STARTS;
    DebugVerdict verdict = consult(&event);
    chain_break.is_wanted |= verdict == VERDICT_GO && (is_followed(warp) || next_alarm() <= event.moment + 1);
    plan_attention(warp);
    if (verdict == VERDICT_GO) return verdict;
    warp->stop = NULL;
    warp->budget = 0;
    warp->block->cluster->watching = false;
    warp->block->cluster->polled_global |= verdict == VERDICT_PARK;
    return verdict;
}

static NOINLINE const Op *attend(const Op *op, Warp *warp) {
    unsigned role = marks_role(warp->frame->code, op);
    bool consults = role & OP_MARKED || inspection.execution.tick >= current.attention;
    DebugVerdict verdict = consults ? consult_before(op, warp, role) : VERDICT_GO;
    return verdict == VERDICT_GO ? run_attended(op, warp, role) : verdict == VERDICT_REWIND ? OP_LEAVE : op;
}

// A thread that caused a finding is shown at the operation; any other has moved on to the next.
static NOINLINE const Op *consult_after(LaneGroup ran, const Op *next, Warp *warp) {
    if (chain_break.op) ran = (LaneGroup){chain_break.op, ran.frame, chain_break.lanes};
    chain_break.op = NULL;
    if (current.has_fault) faults_send(warp_launch(warp));
    chain_break.is_wanted = current.has_fault = false;
    bool has_left = next == OP_LEAVE, keeps_frame = has_left || warp->frame == ran.frame;
    inspection.running = (LaneGroup){next, warp->frame, has_left ? 0 : warp->mask};
    inspection.ran = keeps_frame ? ran : inspection.running;
    DebugEvent event = event_for(warp, ran, 2 * inspection.execution.tick + 1);
    if (current.found.message.length) {
        inspection.running = inspection.ran;
        present_finding(&event, current.faulting_warp ? current.faulting_warp : warp,
                        current.faulting_warp ? current.faulting_lanes : ran.lanes);
    }
    current.faulting_warp = NULL;
    consult(&event);
    plan_attention(warp);
    return replay_is_over() ? OP_LEAVE : next;
}

static void note_cluster(const Cluster *cluster) {
    ExecutionState *execution = &inspection.execution;
    execution->cluster = cluster;
    execution->cluster_index = cluster->index;
    uint64_t group = cluster->index / 64, bit = (uint64_t)1 << cluster->index % 64;
    if (group < execution->newest_group || (group == execution->newest_group && execution->started_in_group & bit))
        return;
    replay_note_cluster(cluster);
    execution->started_in_group = group == execution->newest_group ? execution->started_in_group | bit : bit;
    execution->newest_group = group;
    execution->started++;
}

static const Op *inspect_run(const Op *op, Warp *warp) {
    Cluster *cluster = warp->block->cluster;
    ExecutionState *execution = &inspection.execution;
    if (cluster->launch->is_speculative) return speculation_run(op, warp);
    if (replay_is_over()) return OP_LEAVE;
    if (cluster != execution->cluster || cluster->index != execution->cluster_index) note_cluster(cluster);
    inspection.warp = warp;
    plan_attention(warp);
    uint64_t first = execution->tick;
    do {
        LaneGroup ran = {op, warp->frame, warp->mask};
        if (UNLIKELY(++execution->tick >= current.attention || op->run == run_marked || warp->tainted_rows)) {
            op = attend(op, warp);
        } else {
            op = (current.runs_compiled ? op->run : op->info->run)(op, warp, warp->registers, warp->mask);
            execution->tick += warp->fused_ops;
            warp->fused_ops = 0;
        }
        if (UNLIKELY(chain_break.is_wanted)) op = consult_after(ran, op, warp);
    } while (op < warp->stop);
    cluster->instructions += execution->tick - first;
    inspection.warp = NULL;
    return op;
}

static ExecutionHistory *history_of(Launch *launch, bool *is_new) {
    pthread_mutex_lock(&histories_lock);
    ExecutionHistory *history = map_get(&histories, (uintptr_t)launch);
    *is_new = !history;
    if (!history && (history = aligned_alloc(_Alignof(ExecutionHistory), sizeof *history))) {
        *history = (ExecutionHistory){.starts[VERSION_FIRST].launch = *launch};
        if (!map_put(&histories, (uintptr_t)launch, history)) {
            free(history);
            history = NULL;
        }
    }
    if (history) make_current(history, launch);
    pthread_mutex_unlock(&histories_lock);
    return history;
}

static LaunchState inspect_advance(Launch *launch) {
    bool is_new;
    if (!history_of(launch, &is_new)) {
        launch_out_of_memory(launch);
        return LAUNCH_DONE;
    }
    is_engine_thread = true;
    if (is_new) consult(&(DebugEvent){EVENT_LAUNCH});
    marks_update(launch->kernel);
    if (is_new && speculation_runs_whole(launch)) {
        is_engine_thread = false;
        return LAUNCH_DONE;
    }
    LaunchState state = LAUNCH_RUNNING;
    // A slice with a stop in it does not count, so the host stays at the launch while the user steps.
    for (uint64_t spent = 0; state == LAUNCH_RUNNING && spent < HOST_WAIT_NANOSECONDS;) {
        current.was_resumed = false;
        state = schedule_run(launch, SLICE_NANOSECONDS);
        spent += current.was_resumed ? 0 : SLICE_NANOSECONDS;
    }
    if (state == LAUNCH_DONE) halt(false);
    is_engine_thread = false;
    return state;
}

static void inspect_deadlock(Launch *launch, Cluster *clusters) {
    is_engine_thread = history_of(launch, &(bool){0});
    deadlock_report(launch, clusters);
    is_engine_thread = false;
}

static void inspect_ending(const Launch *launch) {
    pthread_mutex_lock(&histories_lock);
    ExecutionHistory *history = map_remove(&histories, (uintptr_t)launch);
    if (inspection.history == history) inspection.history = NULL;
    pthread_mutex_unlock(&histories_lock);
    if (!history) return;
    memory_forget(history);
    ARRAY_EACH (mark, &history->findings) free(mark->words);
    ARRAY_FREE(&history->findings);
    ARRAY_FREE(&history->results);
    ARRAY_FREE(&history->edits);
    free(history);
}

static void inspect_unloading(const Program *program) {
    inspect_marks_changed();
    inspection.inspector->unloading(program);
}

void inspect_attach(const Inspector *inspector) {
    inspection = (InspectorState){inspector, .interest.alarm = NEVER};
    finding_observe(on_finding);
    static const DebuggerHooks hooks = {inspect_advance,   inspect_run,       inspect_between_clusters,
                                        inspect_transfer,  inspect_fault,     inspect_deadlock,
                                        inspect_time_step, inspect_ending,    inspect_unloading,
                                        marks_set_in_twin, memory_note_write, memory_note_lanes};
    debugger_hooks = &hooks;
}
