#include "finding/launch_notes.h"

#include "finding/channel.h"
#include "finding/diversion.h"
#include "finding/settings.h"

#include <pthread.h>
#include <string.h>

static unsigned open_count;

static void reset_in_child(void) { open_count = 0; }
__attribute__((constructor)) static void register_fork_handler(void) { pthread_atfork(NULL, NULL, reset_in_child); }

static LaunchNote *claim(void) {
    static LaunchNote unread;
    LaunchNote *notes = (LaunchNote *)channel_run_counter(RUN_LAUNCH_NOTES);
    for (LaunchNote *note = notes; note < notes + LAUNCH_NOTES; note++)
        if (__atomic_compare_exchange_n(&note->state, &(uint64_t){NOTE_FREE}, NOTE_RUNNING, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            return note;
    return &unread;
}

LaunchNote *launch_note_open(const char *kernel, uint64_t blocks) {
    __atomic_add_fetch(&open_count, 1, __ATOMIC_RELAXED);
    LaunchNote *note = claim();
    size_t length = strnlen(kernel, sizeof note->kernel - 1);
    memcpy(note->kernel, kernel, length);
    note->kernel[length] = '\0';
    note->figures = (LaunchFigures){.blocks = blocks};
    return note;
}

void launch_note_cut_short(LaunchNote *note) { __atomic_store_n(&note->state, NOTE_CUT_SHORT, __ATOMIC_RELEASE); }

void launch_note_close(LaunchNote *note) {
    __atomic_store_n(&note->state, NOTE_FREE, __ATOMIC_RELEASE);
    __atomic_sub_fetch(&open_count, 1, __ATOMIC_RELAXED);
}

bool launch_notes_are_open(void) { return __atomic_load_n(&open_count, __ATOMIC_RELAXED); }

static void send_figures(Request request, const char *kernel, const LaunchFigures *figures) {
    if (finding_is_diverted()) return;
    Text fields = {0};
    put_string(&fields, kernel);
    put_bytes(&fields, figures, sizeof *figures);
    channel_call(request, &fields, NULL);
    text_free(&fields);
}

void launch_send_stats(const char *kernel, const LaunchFigures *figures) {
    if (settings()->stats) send_figures(REQUEST_LAUNCH_STATS, kernel, figures);
}

void launch_send_progress(const char *kernel, const LaunchFigures *figures) {
    if (settings()->progress && figures->nanoseconds >= PROGRESS_AFTER_NANOSECONDS)
        send_figures(REQUEST_LAUNCH_PROGRESS, kernel, figures);
}
