#include "launcher/server/coverage.h"

#include "check/quirks.h"
#include "finding/protocol.h"

#include <inttypes.h>
#include <string.h>

static void count_launches(Report *report, const uint64_t *counters, bool is_debugged) {
    LaunchCounts *launches = &report->launches;
    uint64_t pending = counters[RUN_LAUNCHES_PENDING];
    if ((int64_t)pending < 0) pending = 0; // see launches_add_pending
    *launches = (LaunchCounts){.checked = counters[RUN_LAUNCHES_CHECKED],
                               .uncheckable = counters[RUN_LAUNCHES_UNCHECKABLE],
                               .unfinished = pending + counters[RUN_LAUNCHES_ABANDONED],
                               .lost = is_debugged || report->stopped ? 0 : pending,
                               .sampled = counters[RUN_LAUNCHES_SAMPLED],
                               .sampled_blocks = counters[RUN_BLOCKS_SAMPLED],
                               .blocks_of_sampled = counters[RUN_BLOCKS_OF_SAMPLED]};
    launches->total =
        launches->checked + launches->uncheckable + launches->unfinished + counters[RUN_LAUNCHES_LEFT_OUT];
    if (launches->lost)
        report_note(report, &report->unchecked, "%" PRIu64 " %s unfinished when a process ended abruptly", pending,
                    pending == 1 ? "launch that was" : "launches that were");
}

static void note_running_launches(Report *report, const uint64_t *counters, bool keeps_stats) {
    for (size_t i = 0; i < LAUNCH_NOTES; i++) {
        LaunchNote note;
        memcpy(&note, (const char *)&counters[RUN_LAUNCH_NOTES] + i * sizeof note, sizeof note);
        if (note.state == NOTE_FREE) continue;
        note.kernel[sizeof note.kernel - 1] = '\0';
        if (report->launches.lost || report->stopped)
            report_note(report, &report->unchecked,
                        "the rest of %s, which was running: %" PRIu64 " of %" PRIu64 " block%s had ended", note.kernel,
                        note.figures.blocks_done, note.figures.blocks, plural(note.figures.blocks));
        KernelStats stats = stats_of_launch(note.kernel, note.figures);
        stats.unfinished = 1;
        if (keeps_stats) report_kernel(report, stats);
    }
}

static void note_idle_filters(Report *report, const char *line, uint64_t matched) {
    for (unsigned index = 0; line && *line && index < MAX_FILTERS_WATCHED; index++, line = strchr(line, '\n') + 1) {
        bool excludes = *line == FILTER_EXCLUDING_GLOB;
        if (!(matched >> index & 1))
            report_note(report, &report->unchecked, "the filter '%s%.*s%s' %s no kernel", excludes ? "!(" : "",
                        (int)strcspn(line + 1, "\n"), line + 1, excludes ? ")" : "", excludes ? "excluded" : "matched");
    }
}

void coverage_sum_up(Report *report, const Options *options, const uint64_t *shared, bool is_debugged) {
    uint64_t counters[RUN_COUNTER_COUNT];
    for (size_t i = 0; i < RUN_COUNTER_COUNT; i++) counters[i] = __atomic_load_n(&shared[i], __ATOMIC_RELAXED);
    const Settings *chosen = &options->settings;
    report->saw_no_cuda = !counters[RUN_USED_CUDA];
    if (report->saw_no_cuda && !report->not_entered) report_note(report, &report->unchecked, NO_CUDA_SENTENCE);
    report->had_no_device = counters[RUN_HAD_NO_DEVICE];
    if (report->stopped)
        report_note(report, &report->unchecked, "the rest of the run, which %s ended", stop_options[report->stopped]);
    count_launches(report, counters, is_debugged);
    note_running_launches(report, counters, chosen->stats);
    if (!on_real_gpu(options) || chosen->sample != SAMPLE_OFF)
        note_idle_filters(report, chosen->kernel_filters, counters[RUN_FILTERS_MATCHED]);
    for (Quirk quirk = 0; quirk < QUIRK_COUNT; quirk++)
        report_quirk(report, (QuirkUse){quirk_name(quirk), quirk_reason(quirk), counters[RUN_QUIRK_USES + quirk]});
    uint64_t matches = counters[RUN_CAPTURE_MATCHES];
    if (options->outputs[OUTPUT_CAPTURE] && !chosen->capture_kernel && !matches)
        report_note(report, &report->unchecked, "the capture, as no sample had a finding before its launch");
    if (chosen->capture_kernel && matches < chosen->capture_index)
        report_note(report, &report->unchecked, "the capture, as '%s' was launched %" PRIu64 " time%s",
                    chosen->capture_kernel, matches, plural(matches));
}
