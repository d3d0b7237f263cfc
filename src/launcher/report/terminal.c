#include "launcher/report/terminal.h"

#include "launcher/report/escape.h"
#include "launcher/report/source.h"
#include "launcher/report/terminal_measured.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define BOLD "\033[1m"
#define RED "\033[1;31m"
#define GREEN "\033[1;32m"
#define MAGENTA "\033[1;35m"
#define CYAN "\033[1;36m"
#define PLAIN "\033[0m"
#define SANITIZER_MARK "========= "

enum { EXCERPT_BYTES = 200, CALLERS_SHOWN = 4 };

static const char *const severity_colours[SEVERITY_COUNT] = {
    [SEVERITY_ERROR] = RED, [SEVERITY_WARNING] = MAGENTA, [SEVERITY_NOTE] = CYAN};

static void paint(Text *out, TerminalStyle style, const char *colour) {
    if (style.colour) text_printf(out, "%s", colour);
}

static void append_line(Text *out, const char *lead, const char *text) {
    text_printf(out, "%s", lead);
    append_printable(out, text);
    text_printf(out, "\n");
}

static void append_lines(Text *out, const char *lead, const char *text) {
    for (size_t length; *text; text += length + (text[length] == '\n'), lead = "  ") {
        length = strcspn(text, "\n");
        Text line = {0};
        text_append(&line, text, length);
        append_line(out, lead, text_string(&line));
        text_free(&line);
    }
}

static void append_place(Text *out, const ReportFrame *frame, bool with_column) {
    if (frame->file) {
        append_printable(out, source_display_path(frame->file));
        if (frame->line) text_printf(out, ":%" PRIu32, frame->line);
        if (frame->column && with_column) text_printf(out, ":%" PRIu32, frame->column);
    } else if (frame->function) {
        text_printf(out, "in ");
        append_printable(out, frame->function);
        if (frame->ptx_line) text_printf(out, ", PTX line %" PRIu32, frame->ptx_line);
    } else if (frame->object) {
        append_printable(out, source_display_path(frame->object));
        text_printf(out, "+0x%" PRIx64, frame->address);
    } else {
        text_printf(out, "warpcheck");
    }
    text_printf(out, ": ");
}

static void append_excerpt(Text *out, const ReportLocation *location, TerminalStyle style) {
    if (!location->source) return;
    size_t length = strlen(location->source), column = location->at.column;
    bool has_caret = column && column <= length;
    size_t start = has_caret && column > EXCERPT_BYTES ? column - EXCERPT_BYTES / 2 : 0;
    Text excerpt = {0};
    text_printf(&excerpt, "%s%.*s%s", start ? "..." : "", EXCERPT_BYTES, location->source + start,
                length - start > EXCERPT_BYTES ? "..." : "");
    size_t before = out->length;
    text_printf(out, "%5" PRIu32, location->at.line);
    int margin = (int)(out->length - before);
    append_line(out, " | ", text_string(&excerpt));
    if (has_caret) {
        text_printf(out, "%*s | ", margin, "");
        append_indent(out, text_string(&excerpt), column - 1 - start + (start ? strlen("...") : 0));
        paint(out, style, GREEN);
        text_printf(out, "^");
        paint(out, style, PLAIN);
        text_printf(out, "\n");
    }
    text_free(&excerpt);
}

static void append_callers(Text *out, const ReportLocation *location) {
    const ReportFrame *previous = &location->at;
    for (size_t i = location->depth + 1, shown = 0; i < location->frame_count && shown < CALLERS_SHOWN; i++) {
        const ReportFrame *frame = &location->frames[i];
        if (!frame->is_users || !frame->file || !frame->function) continue;
        if (previous->file && frame->line == previous->line && !strcmp(frame->file, previous->file)) continue;
        text_printf(out, "  ");
        append_place(out, frame, false);
        append_line(out, "called from ", frame->function);
        previous = frame;
        shown++;
    }
}

static void append_heading(Text *out, const ReportFinding *finding, TerminalStyle style) {
    paint(out, style, BOLD);
    append_place(out, finding_place(finding), true);
    paint(out, style, severity_colours[finding->severity]);
    text_printf(out, "%s: ", severity_names[finding->severity]);
    paint(out, style, PLAIN BOLD);
    append_printable(out, finding->message);
    paint(out, style, PLAIN);
    text_printf(out, " [%s]\n", kind_names[finding->kind]);
}

void terminal_finding(Text *out, const ReportFinding *finding, TerminalStyle style) {
    // CTest counts each marked line that starts with a capital and a small letter as a defect of that name.
    const char *kind = kind_names[finding->kind];
    if (style.sanitizer_marks) text_printf(out, SANITIZER_MARK "%c%s\n", toupper(*kind), kind + 1);
    append_heading(out, finding, style);
    append_excerpt(out, &finding->locations[0], style);
    append_lines(out, "  ", finding->details);
    bool is_race = kind_checks[finding->kind] == CHECK_RACE; // its details say who made the first access
    for (size_t i = 0; i < finding->location_count; i++) {
        const ReportLocation *location = &finding->locations[i];
        if (i && !*location->label && !location->at.file && location->at.function) {
            text_printf(out, "  the %s is in ", role_names[location->role]);
            append_printable(out, location->at.function);
            if (location->at.ptx_line) text_printf(out, ", PTX line %" PRIu32, location->at.ptx_line);
            text_printf(out, "\n");
        } else if (i || (*location->label && !is_race)) {
            text_printf(out, "  ");
            append_place(out, &location->at, false);
            append_line(out, "", *location->label ? location->label : role_names[location->role]);
        }
        if (!i || location->role == ROLE_ACCESS || location->role == ROLE_OTHER_ACCESS) append_callers(out, location);
        if (i && location->role == ROLE_OTHER_ACCESS && location->at.line != finding_place(finding)->line)
            append_excerpt(out, location, style);
    }
    if (finding->process) append_line(out, "  in process ", finding->process);
    append_lines(out, style.colour ? "  " CYAN "hint:" PLAIN " " : "  hint: ", finding->hint);
    text_printf(out, "\n");
}

static int by_time_spent(const void *left, const void *right) {
    uint64_t a = (*(KernelStats *const *)left)->nanoseconds, b = (*(KernelStats *const *)right)->nanoseconds;
    return (a < b) - (a > b);
}

// Older reports do not say.
static void append_how_it_ran(Text *out, const KernelStats *kernel) {
    if (!kernel->decoded_instructions && !kernel->unfinished) return;
    text_printf(out, "%44s", "");
    if (kernel->unfinished) text_printf(out, "%" PRIu64 " unfinished; ", kernel->unfinished);
    if (kernel->compiled_instructions)
        text_printf(out, "%" PRIu64 " of %" PRIu64 " instructions compiled", kernel->compiled_instructions,
                    kernel->decoded_instructions);
    else
        text_printf(out, "not compiled");
    if (kernel->judged_accesses)
        text_printf(out, "; %" PRIu64 " access%s took the slow path of the race check", kernel->judged_accesses,
                    kernel->judged_accesses == 1 ? "" : "es");
    else if (kernel->race_checked)
        text_printf(out, "; all accesses took the fast path of the race check");
    text_printf(out, "\n");
}

void terminal_stats(Text *out, const Report *report) {
    if (!report->kernels.count) return;
    ARRAY_SORT(&report->kernels, by_time_spent);
    text_printf(out, "%10s %10s %18s  %s\n", "seconds", "launches", "warp instructions", "kernel");
    ARRAY_EACH (each, &report->kernels) {
        const KernelStats *kernel = *each;
        text_printf(out, "%10.4f %10" PRIu64 " %18" PRIu64, (double)kernel->nanoseconds / 1e9, kernel->launches,
                    kernel->warp_instructions);
        append_line(out, "  ", kernel->name);
        append_how_it_ran(out, kernel);
    }
}

void terminal_quirks(Text *out, const Report *report) {
    if (report->quirks.count) text_printf(out, "%10s  %s\n", "places", "exception made for a library");
    ARRAY_EACH (use, &report->quirks) {
        text_printf(out, "%10" PRIu64 "  ", use->count);
        append_printable(out, use->name);
        append_line(out, ": ", use->reason);
    }
}

void append_outcome(Text *out, const Report *report) {
    const char *separator = "";
    for (Severity severity = 0; severity < SEVERITY_COUNT; severity++) {
        size_t count = report_count(report, severity);
        if (count) text_printf(out, "%s%zu %s%s", separator, count, severity_names[severity], plural(count));
        if (count) separator = ", ";
    }
    const LaunchCounts *launches = &report->launches;
    bool none_could_be = launches->total && launches->uncheckable == launches->total;
    bool is_void = !*separator && (report->saw_no_cuda || none_could_be || report_lacked_a_device(report));
    if (!*separator)
        text_printf(out, !is_void ? "no findings" : none_could_be ? "no kernel was checked" : "nothing was checked");
    if (report_suppressed(report)) text_printf(out, ", %" PRIu64 " suppressed", report_suppressed(report));
    if (!is_void && !strcmp(report_verdict(report), "incomplete"))
        text_printf(out,
                    report_lacked_a_device(report) ? ", but nothing was checked" : ", but the check is incomplete");
    if (launches->checked < launches->total)
        text_printf(out, "; %" PRIu64 " of %" PRIu64 " launch%s checked", launches->checked, launches->total,
                    launches->total == 1 ? "" : "es");
}

// What happened to a finding after it was printed.
static void append_repeats(Text *out, const ReportFinding *finding) {
    if (finding->state != FINDING_ACTIVE || !finding->count_shown) return;
    if (finding->count > finding->count_shown) {
        text_printf(out, "  ");
        append_place(out, finding_place(finding), false);
        text_printf(out, "%s came up %" PRIu64 " times in all\n", kind_names[finding->kind], finding->count);
    }
    for (size_t i = 0; i < finding->other_message_count; i++) {
        text_printf(out, "  ");
        append_place(out, finding_place(finding), false);
        append_line(out, "also: ", finding->other_messages[i]);
    }
}

static void append_advice_on_lines(Text *out, const Report *report) {
    bool device = false, host = false;
    ARRAY_EACH (each, &report->findings)
        for (size_t i = 0; i < (*each)->location_count && (*each)->state == FINDING_ACTIVE; i++) {
            const ReportFrame *at = &(*each)->locations[i].at;
            if (at->is_users && !at->file && (*each)->kind != KIND_UNSUPPORTED) *(at->object ? &host : &device) = true;
        }
    if (device && !host && getenv("TRITON_DISABLE_LINE_INFO"))
        text_printf(out, "  for source lines in Triton's kernels, unset TRITON_DISABLE_LINE_INFO\n");
    else if (device || host)
        text_printf(out, "  for source lines in %s, build with nvcc %s\n",
                    !host     ? "kernels"
                    : !device ? "host code"
                              : "kernels and host code",
                    !host     ? "-lineinfo"
                    : !device ? "-g"
                              : "-g -lineinfo");
}

void terminal_summary(Text *out, const Report *report, TerminalStyle style) {
    size_t errors = report_count(report, SEVERITY_ERROR), unprinted = 0;
    paint(out, style, errors ? RED : strcmp(report_verdict(report), "clean") ? MAGENTA : GREEN);
    text_printf(out, "warpcheck: ");
    append_outcome(out, report);
    paint(out, style, PLAIN);
    text_printf(out, " (device ");
    append_printable(out, report->device);
    const char *separator = "; checks: ";
    FOR_EACH_BIT (check, report->checks) {
        text_printf(out, "%s%s", separator, check_names[check]);
        separator = ", ";
    }
    text_printf(out, ")\n");

    const LaunchCounts *launches = &report->launches;
    if (launches->sampled)
        text_printf(out,
                    "  sampled with all checks: %" PRIu64 " of %" PRIu64 " launch%s, and %" PRIu64 " of their %" PRIu64
                    " block%s\n",
                    launches->sampled, launches->total, launches->total == 1 ? "" : "es", launches->sampled_blocks,
                    launches->blocks_of_sampled, plural(launches->blocks_of_sampled));
    terminal_coverage(out, report);
    ARRAY_EACH (finding, &report->findings) {
        append_repeats(out, *finding);
        unprinted += (*finding)->state == FINDING_ACTIVE && !(*finding)->count_shown;
    }
    if (unprinted) text_printf(out, "  %zu not printed; --print-limit 0 prints them all\n", unprinted);
    if (report->program_signal)
        text_printf(out, "  the program was ended by signal %d (%s)\n", report->program_signal,
                    strsignal(report->program_signal));
    else if (report->program_status)
        text_printf(out, "  the program exited with status %d\n", report->program_status);
    ARRAY_EACH (sentence, &report->unchecked) append_line(out, "  not checked: ", *sentence);
    ARRAY_EACH (sentence, &report->unused_suppressions) append_line(out, "  suppression matched nothing: ", *sentence);
    append_advice_on_lines(out, report);
    ARRAY_EACH (sentence, &report->failures) append_line(out, "  warpcheck itself failed: ", *sentence);
    if (report->out_of_memory) text_printf(out, "  warpcheck itself failed: it ran out of memory\n");
    if (style.sanitizer_marks) text_printf(out, SANITIZER_MARK "ERROR SUMMARY: %zu error%s\n", errors, plural(errors));
}
