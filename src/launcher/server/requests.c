#include "launcher/server/server.h"
#include "launcher/server/string_sources.h"

#include "finding/wire.h"
#include "launcher/process/descendants.h"
#include "launcher/report/escape.h"
#include "launcher/report/source.h"
#include "launcher/server/assembler.h"

#include <inttypes.h>
#include <string.h>

typedef struct ServedRequest {
    Server *server;
    Report *report;
    pid_t peer;
    Request request;
    FieldReader *fields;
    Text *reply;
} ServedRequest;

static const char *take_words(ServedRequest *call) {
    const char *words = take_string(call->fields);
    return words ? words : "";
}

static const char *display_name(ServedRequest *call, const char *name) {
    return name && *name ? report_string(call->report, symbols_display_name(call->server->symbols, name)) : NULL;
}

static const char *unquoted(ServedRequest *call, const char *name) {
    size_t length = name ? strlen(name) : 0;
    if (length < 2 || *name != '\'' || name[length - 1] != '\'') return report_string(call->report, name);
    return arena_string(&call->report->arena, name + 1, length - 2);
}

static void serve_entered(UNUSED ServedRequest *call) {}

static void serve_unenterable(ServedRequest *call) {
    if (call->server->reporter->options->application_only && call->peer != call->server->program) return;
    if (untraced_note_exec(&call->server->untraced, call->peer, call->fields)) put_number(call->reply, 1);
}

static void serve_join(ServedRequest *call) {
    untraced_note_join(&call->server->untraced, call->peer);
    settings_put(call->reply, call->server->settings);
}

static void serve_unchecked(ServedRequest *call) {
    report_note(call->report, &call->report->unchecked, "%s", take_words(call));
}
static void serve_failure(ServedRequest *call) {
    report_note(call->report, &call->report->failures, "%s", take_words(call));
}

static void serve_not_entered(ServedRequest *call) {
    call->report->not_entered = true;
    serve_unchecked(call);
}

static void take_host_frames(ServedRequest *call, const char *stack, ReportLocation *location) {
    const HostFrame *host;
    size_t count = symbols_stack(call->server->symbols, stack, &host);
    ReportFrame *frames = report_alloc(call->report, count, sizeof *frames);
    for (size_t i = 0; frames && i < count; i++)
        frames[i] = (ReportFrame){source_plain_path(call->report, host[i].file),
                                  host[i].function,
                                  host[i].line,
                                  host[i].column,
                                  host[i].object,
                                  host[i].address,
                                  host[i].is_users};
    location->frames = frames;
    location->frame_count = frames ? count : 0;
}

static void take_device_frames(ServedRequest *call, ReportLocation *location) {
    size_t count = min_u64(take_number(call->fields), LOCATION_FRAMES);
    ReportFrame *frames = report_alloc(call->report, count, sizeof *frames);
    for (size_t i = 0; frames && i < count; i++) {
        SourcePoint point = source_point_take(call->fields);
        const char *file = point.line ? source_plain_path(call->report, point.file) : NULL;
        frames[i] = (ReportFrame){file,
                                  display_name(call, point.function),
                                  point.line,
                                  point.column,
                                  .is_users = !point.file || symbols_is_users_file(point.file),
                                  .ptx_line = point.ptx_line};
    }
    location->frames = frames;
    location->frame_count = frames ? count : 0;
}

static const char *name_process(ServedRequest *call) {
    // Under the debugger, the program is a child of the session.
    if ((call->server->prints_at_once ? parent_of(call->peer) : call->peer) == call->server->program) return NULL;
    Text words = {0};
    describe_process(&words, call->peer);
    const char *kept = report_string(call->report, text_string(&words));
    text_free(&words);
    return kept;
}

static void take_finding(ServedRequest *call, ReportFinding *finding) {
    FieldReader *fields = call->fields;
    finding->process = name_process(call);
    finding->kind = take_number(fields) % KIND_COUNT;
    finding->severity = take_number(fields) % SEVERITY_COUNT;
    finding->count = take_number(fields);
    finding->message = report_string(call->report, take_words(call));
    finding->details = report_string(call->report, take_words(call));
    finding->hint = report_string(call->report, take_words(call));
    extent_take(fields, &finding->extent);
    finding->extent.kernel = display_name(call, finding->extent.kernel);
    finding->extent.object = unquoted(call, finding->extent.object);
    finding->location_count = min_u64(take_number(fields), FINDING_LOCATIONS);
    for (size_t i = 0; i < finding->location_count; i++) {
        ReportLocation *location = &finding->locations[i];
        location->role = take_number(fields) % ROLE_COUNT;
        location->label = report_string(call->report, take_words(call));
        const char *stack = take_string(fields);
        take_device_frames(call, location);
        if (stack) take_host_frames(call, stack, location);
    }
}

static void serve_finding(ServedRequest *call) {
    Server *server = call->server;
    if (server->reporter->options->application_only && call->peer != server->program) {
        report_note(call->report, &call->report->unchecked,
                    "child processes, which had findings that --target-processes application-only leaves out");
        return;
    }
    ReportFinding taken = {0};
    take_finding(call, &taken);
    ReportFinding *kept = call->fields->failed ? NULL : report_add(call->report, &taken);
    if (!kept) return;
    size_t counter = RUN_COUNTER_COUNT + server->counted.count * FINDING_COUNTER_COUNT;
    CountedFinding counted = {kept, extent_shape(&kept->extent) == extent_shape(&taken.extent)};
    bool is_counted = counter + FINDING_COUNTER_COUNT <= CHANNEL_COUNTERS && ARRAY_PUSH(&server->counted, counted);
    if (is_counted) put_number(call->reply, counter);
    RecentFinding recent = {0, kept, taken, is_counted ? &server->counters[counter + FINDING_REPEATS] : NULL};
    call->report->out_of_memory |= !recent_errors_note(&server->recent, call->peer, recent);
    if (server->settings->stop_on_error && kept->severity == SEVERITY_ERROR && kept->state == FINDING_ACTIVE &&
        !suppressions_match(&server->reporter->suppressions, kept))
        stopping_ask(&server->stopping, server->counters, STOP_AT_ERROR);
    // Others are printed before the process goes on, which keeps them in order with its own output.
    if (server->prints_at_once || !may_be_consequence(kept->kind)) reporter_print_new(server->reporter);
}

static void serve_stopped(ServedRequest *call) { call->server->stopping.awaits_answer = false; }

static LaunchFigures take_figures(ServedRequest *call) {
    LaunchFigures figures = {0};
    size_t size;
    const void *bytes = take_bytes(call->fields, &size);
    if (size == sizeof figures) memcpy(&figures, bytes, size);
    return figures;
}

static void serve_stats(ServedRequest *call) {
    const char *kernel = symbols_display_name(call->server->symbols, take_words(call));
    report_kernel(call->report, stats_of_launch(kernel, take_figures(call)));
}

static void append_time_left(Text *line, double seconds) {
    if (seconds < 100)
        text_printf(line, ", about %.0f s left", seconds + 0.5);
    else if (seconds < 6000)
        text_printf(line, ", about %.0f min left", seconds / 60);
    else
        text_printf(line, ", about %.1f h left", seconds / 3600);
}

static void serve_progress(ServedRequest *call) {
    const char *kernel = symbols_display_name(call->server->symbols, take_words(call));
    LaunchFigures figures = take_figures(call);
    uint64_t done = figures.blocks_done, total = figures.blocks, spent = figures.nanoseconds;
    Text line = {0};
    if (done < total) text_printf(&line, "warpcheck: %.40s: %" PRIu64 " of %" PRIu64 " blocks", kernel, done, total);
    if (done && done < total) append_time_left(&line, (double)spent / 1e9 * (double)(total - done) / (double)done);
    if (!done && total) text_printf(&line, " after %.0f s", (double)spent / 1e9);
    reporter_progress(call->server->reporter, line.bytes);
    text_free(&line);
}

static void print_notice(ServedRequest *call, const char *words) {
    Text line = {0};
    append_printable(&line, words);
    reporter_progress(call->server->reporter, NULL);
    fprintf(stderr, "warpcheck: %s\n", text_string(&line));
    text_free(&line);
}

static void serve_notice(ServedRequest *call) { print_notice(call, take_words(call)); }

static void serve_provisional(ServedRequest *call) {
    Server *server = call->server;
    if (server->reporter->options->application_only && call->peer != server->program) return;
    ProvisionalFinding taken = {call->peer};
    take_finding(call, &taken.finding);
    if (call->fields->failed) return;
    call->report->out_of_memory |= !ARRAY_PUSH(&server->provisional, taken);
    if (taken.finding.severity == SEVERITY_NOTE) return;
    finding_choose_places(&taken.finding);
    const ReportFrame *place = finding_place(&taken.finding);
    Text words = {0};
    text_printf(&words, "if that stays so, %s", taken.finding.message);
    if (place->file)
        text_printf(&words, ", at %s:%u", source_relative_path(call->report, place->file), place->line);
    else if (place->function)
        text_printf(&words, ", in %s", place->function);
    print_notice(call, text_string(&words));
    text_free(&words);
}

static void serve_withdraw(ServedRequest *call) {
    Server *server = call->server;
    size_t kept = 0;
    ARRAY_EACH (held, &server->provisional)
        if (held->pid != call->peer) server->provisional.items[kept++] = *held;
    server->provisional.count = kept;
}

static void serve_recent_errors(ServedRequest *call) {
    reporter_print_new(call->server->reporter); // which tells what is suppressed
    call->report->out_of_memory |= !recent_errors_tell(&call->server->recent, call->report, call->peer, call->reply);
}

static void serve_symbols(ServedRequest *call) { symbols_answer(call->server->symbols, call->fields, call->reply); }

static void serve_assemble(ServedRequest *call) { assembler_answer(call->fields, call->reply); }

static void serve_measures(ServedRequest *call) {
    Server *server = call->server;
    if (server->reporter->options->application_only && call->peer != server->program) return;
    FieldReader after_function = *call->fields;
    const char *tracefile = server->reporter->paths[OUTPUT_COVERAGE];
    if (!take_string(&after_function) && tracefile)
        string_sources_answer(call->report, tracefile, &after_function, call->reply);
    else if (server->settings->coverage || server->settings->efficiency)
        measures_answer(&server->measured, call->report, call->fields, call->reply);
}

static void (*const handlers[REQUEST_COUNT])(ServedRequest *call) = {
    [REQUEST_ENTERED] = serve_entered,
    [REQUEST_NOT_ENTERED] = serve_not_entered,
    [REQUEST_UNCHECKED] = serve_unchecked,
    [REQUEST_JOIN] = serve_join,
    [REQUEST_FINDING] = serve_finding,
    [REQUEST_OUR_FAILURE] = serve_failure,
    [REQUEST_LAUNCH_STATS] = serve_stats,
    [REQUEST_LAUNCH_PROGRESS] = serve_progress,
    [REQUEST_UNENTERABLE] = serve_unenterable,
    [REQUEST_SYMBOLS] = serve_symbols,
    [REQUEST_ASSEMBLE] = serve_assemble,
    [REQUEST_NOTICE] = serve_notice,
    [REQUEST_PROVISIONAL] = serve_provisional,
    [REQUEST_WITHDRAW] = serve_withdraw,
    [REQUEST_RECENT_ERRORS] = serve_recent_errors,
    [REQUEST_STOPPED] = serve_stopped,
    [REQUEST_MEASURES] = serve_measures,
};

void serve_request(Server *server, pid_t peer, Request request, FieldReader *fields, Text *reply) {
    Report *report = &server->reporter->report;
    server->entered = true;
    handlers[request](&(ServedRequest){server, report, peer, request, fields, reply});
    if (fields->failed) report_note(report, &report->failures, "a checked process sent a garbled request");
}
