// Work that gets nowhere: whether anything can still release it, and what becomes of it at exit.
#include "cuda/driver/exec/tasks.h"

#include "cuda/driver/guard/guard.h"
#include "cuda/driver/guard/threads.h"
#include "finding/channel.h"
#include "finding/launch_counts.h"
#include "finding/settings.h"

#define MAX_STALL_SLEEP (2 * MILLISECONDS)
#define STALL_NOTICE_DELAY (10000 * MILLISECONDS) // how long everything is stalled before the user is told
#define MAX_POLL_INTERVAL (100 * MILLISECONDS)    // between looks at the program's threads, while it is
#define EXIT_TIMEOUT (10000 * MILLISECONDS)
#define EXIT_POLL_INTERVAL (10 * MILLISECONDS)
enum { MAX_BLOCKED_POLLS = 20 }; // in a row at exit, of a host function

static bool is_exiting;

static bool waits_on_host(const Task *task) { return !task->launch || launch_waits_on_host(task->launch); }

bool stall_host_could_release(void) {
    for (const Task *task = scheduler.slow.first; task; task = task->next)
        if (waits_on_host(task)) return true;
    return false;
}

static bool process_could_release(void) {
    for (const Task *task = scheduler.slow.first; task; task = task->next)
        if (task->operation->type->waits_on_process) return true;
    return scheduler.memory->any_exported() || (stall_host_could_release() && host_memory_is_shared());
}

// A signal handler can write the host's memory, but not call CUDA. Tasks know of that memory only for the race check.
static bool handler_could_release(void) {
    for (const Task *task = scheduler.slow.first; task; task = task->next)
        if (task->launch ? waits_on_host(task) : task->uses_host || !check_enabled(CHECK_RACE))
            return host_handles_outside_signal();
    return false;
}

// Any thread that runs may queue what the stalled work waits for. So it is a deadlock only when none ever will again.
static bool is_deadlock(uint64_t now) {
    size_t hosts_waiting = 0;
    for (const HostWaiter *waiter = scheduler.waiters; waiter; waiter = waiter->next) {
        if (point_is_reached(waiter->point)) return false;
        hosts_waiting++;
    }
    if (now < scheduler.stall.next_poll) return false;
    bool was_blocked = scheduler.stall.blocked_at_turn;
    size_t threads = host_thread_count();
    if (threads > hosts_waiting && !host_threads_are_blocked()) {
        scheduler.stall.blocked_at_turn = 0;
    } else if (!was_blocked) {
        scheduler.stall.blocked_at_turn = scheduler.stall.turns;
    }
    // A thread may have written the word just before it blocked, during a turn that missed it.
    bool up_to_host = stall_host_could_release();
    if (scheduler.stall.blocked_at_turn && up_to_host &&
        scheduler.stall.turns <= scheduler.stall.blocked_at_turn + scheduler.slow.count)
        return false;
    if (scheduler.stall.blocked_at_turn && !((up_to_host || threads > 1) && host_has_timer()) &&
        !process_could_release() && !handler_could_release())
        return true;
    scheduler.stall.next_poll = now + min_u64((now - scheduler.stall.since) / 4, MAX_POLL_INTERVAL);
    return false;
}

static void describe_waiting_operation(const Task *task, Finding *finding) {
    const Work *work = &task->open.work;
    *finding = (Finding){.kind = KIND_DEADLOCK, .severity = SEVERITY_ERROR};
    text_printf(&finding->message, "%s waits for a value that nothing is left to write", work->stream_name);
    if (task->operation->type->describe_wait) task->operation->type->describe_wait(task->operation, &finding->message);
    text_printf(&finding->hint, "queue the write on another stream, or make it before the host waits");
    finding_at_host(finding, ROLE_CALL, work->stack, "%s", work->call);
}

// The user may end the run by any means from now on, so the launcher gets the finding that is due if nothing moves.
static void send_provisional_deadlock(const Task *task) {
    if (task->operation->type->waits_on_process || (task->launch && launch_time_to_skip(task->launch))) return;
    Finding finding;
    if (!task->launch)
        describe_waiting_operation(task, &finding);
    else if (!launch_describe_stall(task->launch, &finding))
        return;
    text_printf(&finding.details, "it had waited for more than %d seconds when the program ended\n",
                (int)(STALL_NOTICE_DELAY / (1000 * MILLISECONDS)));
    finding_send_provisional(&finding);
}

static void say_who_waits(void) {
    Text words = {0}, fields = {0};
    text_printf(&words, "nothing has moved for %d seconds, but %s may yet release what waits:",
                (int)(STALL_NOTICE_DELAY / (1000 * MILLISECONDS)),
                process_could_release()   ? "another process"
                : handler_could_release() ? "a signal handler"
                                          : "the host");
    for (const Task *task = scheduler.slow.first; task; task = task->next) {
        const Work *work = &task->open.work;
        text_printf(&words, "%s %s on %s", task == scheduler.slow.first ? "" : ",", work->kernel ?: work->call,
                    work->stream_name);
    }
    put_string(&fields, text_string(&words));
    channel_call(REQUEST_NOTICE, &fields, NULL);
    text_free(&fields);
    text_free(&words);
    for (const Task *task = scheduler.slow.first; task; task = task->next) send_provisional_deadlock(task);
}

Task *stall_next_to_wake(void) {
    Task *next = NULL;
    uint64_t soonest = UINT64_MAX;
    for (Task *task = scheduler.slow.first; task; task = task->next) {
        uint64_t step = task->launch ? launch_time_to_skip(task->launch) : 0;
        if (!step || task->skipped + step >= soonest) continue;
        soonest = task->skipped + step;
        next = task;
    }
    return next;
}

// Lets time pass for stalled launches, until one turns out to have been waiting for that.
static void skip_time(void) {
    host_guard_work_begins();
    for (Task *task = scheduler.slow.first; task; task = task->next) task->skipped = 0;
    uint64_t began_in = scheduler.generation;
    for (Task *task; (task = stall_next_to_wake());) {
        task->skipped += launch_time_to_skip(task->launch);
        device_take();
        bool revived = launch_skip_time(task->launch);
        device_leave();
        if (revived) stall_clear();
        if (scheduler.generation != began_in || scheduler.hosts_pausing || scheduler.fresh.count) return;
    }
    scheduler.stall.time_was_skipped = true;
}

static void give_up(Task *task) {
    if (task->launch) {
        launch_give_up(task->launch);
    } else {
        Finding finding;
        describe_waiting_operation(task, &finding);
        finding_send(&finding);
    }
    task_finish(task, CUDA_ERROR_LAUNCH_TIMEOUT);
}

uint64_t stall_judge(void) {
    uint64_t now = monotonic_nanoseconds();
    if (!scheduler.stall.since) scheduler.stall.since = now;
    bool is_quiet = !scheduler.calling && !scheduler.calls.count, is_deadlocked = is_quiet && is_deadlock(now);
    if (!is_deadlocked && !scheduler.stall.user_was_told && now - scheduler.stall.since > STALL_NOTICE_DELAY) {
        scheduler.stall.user_was_told = true;
        say_who_waits();
    }
    if (!scheduler.stall.time_was_skipped && (is_deadlocked || (is_quiet && is_exiting && !stall_host_could_release())))
        skip_time();
    else if (is_deadlocked)
        give_up(task_dequeue(&scheduler.slow));
    else
        return min_u64(20000 * (scheduler.stall.turns + 1), MAX_STALL_SLEEP);
    return 0;
}

static bool has_work_behind(void) { return scheduler.unfinished > scheduler.slow.count + scheduler.calling; }

// Waits for as long as work that could still be checked is getting anywhere.
static void wait_at_exit(void) {
    // The host may have released stalled work just now, so only turns from here on count.
    scheduler.stall.turns = scheduler.stall.blocked_at_turn = 0;
    uint64_t deadline = monotonic_nanoseconds() + EXIT_TIMEOUT;
    for (unsigned blocked_polls = 0; scheduler.unfinished && monotonic_nanoseconds() < deadline;) {
        bool all_had_turn = scheduler.stall.since && scheduler.stall.turns > scheduler.slow.count;
        bool is_stuck = scheduler.stall.time_was_skipped || (all_had_turn && stall_host_could_release());
        bool is_blocked = scheduler.calling && host_thread_is_waiting(scheduler.callback_thread);
        blocked_polls = is_blocked ? blocked_polls + 1 : 0;
        if (scheduler.calling && has_work_behind()) is_stuck = blocked_polls > MAX_BLOCKED_POLLS;
        if (scheduler.calling && !has_work_behind()) is_stuck |= !scheduler.slow.count || all_had_turn;
        if (is_stuck) return;
        driver_sleep(&scheduler.progress, EXIT_POLL_INTERVAL);
    }
}

static void report_nothing_checked(void) {
    Finding finding = {.kind = KIND_UNSUPPORTED, .severity = SEVERITY_NOTE};
    text_printf(&finding.message, "no launch could be checked: the program ended before any had finished");
    text_printf(&finding.hint, "wait for the device before the program ends, as with cudaDeviceSynchronize");
    if (scheduler.slow.count) finding_at_host(&finding, ROLE_LAUNCH, scheduler.slow.first->open.work.stack, "%s", "");
    finding_send(&finding);
}

void schedule_finish(bool is_certain) {
    is_exiting = true;
    wait_at_exit();
    is_exiting = is_certain;
    if (!scheduler.unfinished) return;
    device_pause();
    bool is_deadlocked =
        is_certain && scheduler.stall.time_was_skipped && host_threads_are_blocked() && !process_could_release();
    for (size_t count = scheduler.slow.count; count; count--) {
        Task *task = task_dequeue(&scheduler.slow);
        if (is_deadlocked && !waits_on_host(task)) {
            give_up(task);
            continue;
        }
        if (task->launch) finding_unchecked("the rest of %s, which was running at exit", task->open.work.kernel);
        task_enqueue(&scheduler.slow, task);
    }
    if (has_work_behind()) finding_unchecked("work that was still queued at exit");
    if (scheduler.unfinished_launches && !scheduler.has_checked_launch) report_nothing_checked();
    launches_settle_pending(RUN_LAUNCHES_ABANDONED);
}
