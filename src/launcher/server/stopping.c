#include "launcher/server/stopping.h"

#include "finding/protocol.h"

#include <signal.h>

enum { GRACE_MILLISECONDS = 1000 };

void stopping_ask(Stopping *stop, uint64_t *counters, StopCause cause) {
    if (stop->cause) return;
    stop->cause = cause;
    stop->awaits_answer = cause == STOP_AT_ERROR;
    __atomic_store_n(&counters[RUN_IS_STOPPING], 1, __ATOMIC_RELEASE);
}

static bool any_launch_runs(const uint64_t *counters) {
    const LaunchNote *notes = (const LaunchNote *)&counters[RUN_LAUNCH_NOTES];
    for (const LaunchNote *note = notes; note < notes + LAUNCH_NOTES; note++)
        if (__atomic_load_n(&note->state, __ATOMIC_ACQUIRE) == NOTE_RUNNING) return true;
    return false;
}

void stopping_step(Stopping *stop, const uint64_t *counters, int64_t now_in_milliseconds) {
    if (!stop->cause) return;
    if (!stop->kill_at) stop->kill_at = now_in_milliseconds + GRACE_MILLISECONDS;
    if (!stop->has_killed && now_in_milliseconds < stop->kill_at && (stop->awaits_answer || any_launch_runs(counters)))
        return;
    Processes processes = {0};
    descendants_list_except(&processes, &stop->outsiders);
    // Parents come first, so that no script goes on to its next command.
    ARRAY_EACH (process, &processes) kill(*process, SIGKILL);
    ARRAY_FREE(&processes);
    stop->has_killed = true;
}
