#include "launcher/report/html.h"

#include "launcher/report/escape.h"
#include "launcher/report/html_measured.h"
#include "launcher/report/source.h"
#include "launcher/report/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { CONTEXT_LINES = 3 };

static const char head[] =
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--ink:#1c2128;--dim:#59636e;--paper:#fff;--panel:#f5f7f9;--rule:#d5dbe1;"
    "--error:#c62828;--warning:#945f00;--note:#0b62c4;--mark:#ffe5e2}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e9ee;--dim:#9aa5b1;--paper:#11161c;--panel:#1b222b;"
    "--rule:#38424d;--error:#ff7b72;--warning:#e3b341;--note:#6cb6ff;--mark:#4b2424}}\n"
    "body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:66rem;"
    "margin:2rem auto;padding:0 1rem;overflow-wrap:anywhere}\n"
    "h1{font-size:1.6rem;margin:0}h2{font-size:1.15rem;margin:0 0 .5rem}a{color:inherit}p{margin:.3rem 0}\n"
    "code,pre{font:13px/1.5 ui-monospace,monospace}small,summary,.dim{color:var(--dim)}\n"
    ".error{color:var(--error)}.warning{color:var(--warning)}.note{color:var(--note)}\n"
    "section{border:1px solid var(--rule);border-radius:8px;padding:1rem 1.25rem;margin:1.25rem 0}\n"
    ".places{display:flex;flex-wrap:wrap;gap:0 1rem}figure{margin:.75rem 0 0;flex:1 1 100%;min-width:0}\n"
    "figure.side{flex-basis:24rem}.side b{display:block}\n"
    "pre{background:var(--panel);border-radius:6px;margin:.25rem 0;padding:.4rem 0;overflow-x:auto;display:grid;"
    "tab-size:4}\n"
    "pre span{padding-right:1rem}pre .here{background:var(--mark)}\n"
    "pre i{display:inline-block;width:5ch;margin-right:2ch;text-align:right;font-style:normal;color:var(--dim);"
    "user-select:none}\n"
    ".hint{border-left:3px solid var(--note);padding-left:.75rem;margin:.6rem 0}\n"
    "svg{display:block;width:100%;max-width:640px}svg text{font-size:12px;fill:var(--dim)}\n"
    "rect{fill:var(--rule)}rect.guilty{fill:var(--error)}\n"
    "</style>\n";

static void write_place(Text *out, const Report *report, const ReportFrame *frame) {
    if (frame->file) {
        append_element(out, "<code>", source_relative_path(report, frame->file), "");
        text_printf(out, ":%" PRIu32 "</code>", frame->line);
    }
    if (frame->function) append_element(out, " in <code>", frame->function, "</code>");
    if (frame->ptx_line) text_printf(out, ", PTX line %" PRIu32, frame->ptx_line);
    if (!frame->file && frame->object) append_element(out, " <small>", frame->object, "</small>");
}

// The lines around come from the file, unless it has changed since the run.
static void write_source(Text *out, Report *report, const ReportLocation *location, bool highlight) {
    if (!location->source || !location->at.file) return;
    const char *now = source_line(report, location->at.file, location->at.line);
    uint64_t context = highlight && now && !strcmp(now, location->source) ? CONTEXT_LINES : 0;
    text_printf(out, "<pre>");
    uint64_t marked = location->at.line;
    for (uint64_t line = marked - min_u64(marked, context); line <= marked + context; line++) {
        const char *text = line == marked ? location->source : source_line(report, location->at.file, line);
        if (!text) continue;
        text_printf(out, "<span%s><i>%" PRIu64 "</i>", line == marked && highlight ? " class=here" : "", line);
        append_element(out, "", text, "</span>");
    }
    text_printf(out, "</pre>\n");
}

static void write_location(Text *out, Report *report, const ReportFinding *finding, size_t index) {
    const ReportLocation *location = &finding->locations[index];
    bool is_side = index < 2 && finding->location_count > 1 && finding->locations[1].role == ROLE_OTHER_ACCESS;
    text_printf(out, "<figure%s><figcaption>", is_side ? " class=side" : "");
    append_element(out, "<b>", *location->label ? location->label : role_names[location->role], "</b> ");
    write_place(out, report, &location->at);
    text_printf(out, "</figcaption>\n");
    write_source(out, report, location, !index || is_side);
    if (location->frame_count > 1) {
        text_printf(out, "<details><summary>whole stack</summary><ol>");
        for (size_t i = 0; i < location->frame_count; i++) {
            text_printf(out, "<li%s>", location->frames[i].is_users ? "" : " class=dim");
            write_place(out, report, &location->frames[i]);
        }
        text_printf(out, "</ol></details>\n");
    }
    text_printf(out, "</figure>\n");
}

static void write_strip(Text *out, const char *unit, uint64_t map, Dim3 shape, Dim3 first) {
    uint64_t total = dim3_volume(shape), cells = min_u64(total, THREAD_MAP_CELLS);
    if (!map || cells < 2) return;
    text_printf(out,
                "<figure><figcaption><b>%ss that went wrong</b>, of %" PRIu64 "; the first is (%u,%u,%u)</figcaption>",
                unit, total, first.x, first.y, first.z);
    text_printf(out, "<svg role=img aria-label='%ss that went wrong' viewBox='0 0 %d 36'>", unit, PICTURE_WIDTH);
    double width = (double)PICTURE_WIDTH / (double)cells;
    for (uint64_t cell = 0; cell < cells; cell++)
        text_printf(out, "<rect x=%.1f width=%.1f height=20 class=%s />", (double)cell * width, width - 1,
                    map >> cell & 1 ? "guilty" : "sound");
    text_printf(out, "<text y=34>0</text><text x=%d y=34 text-anchor=end>%" PRIu64 "</text></svg></figure>\n",
                PICTURE_WIDTH, total - 1);
}

// The object and the bytes touched share one scale, but neither is drawn too thin to see.
static void write_buffer(Text *out, const FindingExtent *extent) {
    if (!extent->object_size || extent->highest_offset < extent->lowest_offset) return;
    double size = (double)extent->object_size, from = (double)extent->lowest_offset,
           to = (double)extent->highest_offset + 1;
    double thinnest = 4, left = fmin(0, from), scale = (PICTURE_WIDTH - thinnest) / (fmax(size, to) - left);
    text_printf(out, "<figure><figcaption><b>bytes touched</b>: %" PRId64 " to %" PRId64 ", of the %" PRIu64 " in ",
                extent->lowest_offset, extent->highest_offset, extent->object_size);
    append_element(out, "<code>", extent->object ? extent->object : "the object", "</code></figcaption>");
    text_printf(out, "<svg role=img aria-label='bytes touched' viewBox='0 0 %d 44'>", PICTURE_WIDTH);
    double start = -left * scale, width = fmax(size * scale, thinnest);
    text_printf(out, "<rect x=%.1f y=4 width=%.1f height=20 />", start, width);
    text_printf(out, "<rect x=%.1f width=%.1f height=28 class=guilty />", (from - left) * scale,
                fmax((to - from) * scale, thinnest));
    text_printf(out, "<text x=%.1f y=42>0</text>", start);
    if (width > PICTURE_WIDTH / 5.0)
        text_printf(out, "<text x=%.1f y=42 text-anchor=end>%" PRIu64 "</text>", start + width, extent->object_size);
    text_printf(out, "</svg></figure>\n");
}

static void write_title(Text *out, const ReportFinding *finding) {
    const char *severity = severity_names[finding->severity];
    text_printf(out, "<span class=%s>%s:</span> ", severity, severity);
    append_html(out, finding->message);
}

static void write_paragraphs(Text *out, const char *text) {
    for (size_t length; *text; text += length + (text[length] == '\n')) {
        length = strcspn(text, "\n");
        Text line = {0};
        text_append(&line, text, length);
        append_element(out, "<p>", text_string(&line), "</p>\n");
        text_free(&line);
    }
}

static void write_finding(Text *out, Report *report, const ReportFinding *finding) {
    text_printf(out, "<section id=f%016" PRIx64 "><h2>", finding->fingerprint);
    write_title(out, finding);
    text_printf(out, " <small>%s, %" PRIu64 " time%s</small></h2>\n", kind_names[finding->kind], finding->count,
                plural(finding->count));
    write_paragraphs(out, finding->details);
    for (size_t i = 0; i < finding->other_message_count; i++)
        append_element(out, "<p>also: ", finding->other_messages[i], "</p>\n");
    if (*finding->hint) {
        text_printf(out, "<div class=hint>");
        write_paragraphs(out, finding->hint);
        text_printf(out, "</div>\n");
    }
    text_printf(out, "<div class=places>\n");
    for (size_t i = 0; i < finding->location_count; i++) write_location(out, report, finding, i);
    text_printf(out, "</div>\n");
    const FindingExtent *extent = &finding->extent;
    write_strip(out, "block", extent->block_map, extent->grid, extent->first_block);
    write_strip(out, "thread", extent->thread_map, extent->block, extent->first_thread);
    write_buffer(out, extent);
    html_write_request_of(out, report, finding);
    text_printf(out, "</section>\n");
}

static void write_summary(Text *out, const Report *report) {
    text_printf(out, "<title>warpcheck: ");
    append_outcome(out, report);
    text_printf(out, "</title>\n<h1>warpcheck: ");
    append_outcome(out, report);
    append_element(out, "</h1>\n<p class=dim><code>", report->command ? report->command : "", "</code>");
    append_element(out, " on ", report->device, "; checks:");
    FOR_EACH_BIT (check, report->checks) text_printf(out, " %s", check_names[check]);
    text_printf(out, "; the program's status was %d</p>\n", report->program_status);
    ARRAY_EACH (sentence, &report->unchecked)
        append_element(out, "<p><b class=warning>not checked:</b> ", *sentence, "</p>\n");
    ARRAY_EACH (sentence, &report->failures)
        append_element(out, "<p><b class=error>warpcheck itself failed:</b> ", *sentence, "</p>\n");
    if (report->findings.count < 2) return;
    text_printf(out, "<ol>\n");
    ARRAY_EACH (finding, &report->findings) {
        if ((*finding)->state != FINDING_ACTIVE) continue;
        text_printf(out, "<li><a href=#f%016" PRIx64 ">", (*finding)->fingerprint);
        write_title(out, *finding);
        text_printf(out, "</a> <span class=dim>");
        write_place(out, report, finding_place(*finding));
        text_printf(out, "</span>\n");
    }
    text_printf(out, "</ol>\n");
}

void report_write_html(Report *report, Text *out) {
    text_append(out, head, sizeof head - 1);
    text_printf(out, "%s", html_measured_style);
    write_summary(out, report);
    ARRAY_EACH (finding, &report->findings)
        if ((*finding)->state == FINDING_ACTIVE) write_finding(out, report, *finding);
    html_write_measured(out, report);
}
