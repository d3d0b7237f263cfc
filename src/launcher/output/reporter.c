#include "launcher/output/reporter.h"

#include "launcher/output/output_guard.h"
#include "launcher/report/escape.h"
#include "launcher/report/html.h"
#include "launcher/report/json.h"
#include "launcher/report/lcov.h"
#include "launcher/report/source.h"
#include "launcher/report/terminal_measured.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void (*const writers[OUTPUT_COUNT])(Report *, Text *) = {
    [OUTPUT_JSON] = report_write_json,
    [OUTPUT_SARIF] = report_write_sarif,
    [OUTPUT_HTML] = report_write_html,
    [OUTPUT_COVERAGE] = report_write_lcov,
    [OUTPUT_SUPPRESSIONS] = report_write_suppressions,
};

static bool read_suppressions(Suppressions *suppressions, const char *path) {
    Text contents = {0}, problem = {0};
    bool read = read_users_text(path, SUPPRESSION_FILE_LIMIT, &contents);
    if (!read) {
        append_read_error(&problem, SUPPRESSION_FILE_LIMIT);
        complain("cannot read the suppressions in %s: %s", path, text_string(&problem));
    } else if (!(read = suppressions_parse(suppressions, path, text_string(&contents), contents.length, &problem))) {
        complain("%s", text_string(&problem));
    }
    text_free(&contents);
    text_free(&problem);
    return read;
}

bool reporter_start(Reporter *reporter, const Options *options) {
    *reporter = (Reporter){.options = options, .files[OUTPUT_LOG] = stderr};
    if (options->source_root) {
        char *root = realpath(options->source_root, NULL);
        // A full path may be that of the machine on which merged reports were made.
        if (!root && *options->source_root != '/') {
            complain("cannot use %s as the source root: %s", options->source_root, strerror(errno));
            return false;
        }
        reporter->report.source_root = report_string(&reporter->report, root ? root : options->source_root);
        free(root);
    }
    ARRAY_EACH (path, &options->suppression_files)
        if (!read_suppressions(&reporter->suppressions, *path)) return false;
    return true;
}

// Appends the variable that "{NAME}" names, and gives what follows.
static const char *expand_variable(Text *path, const char *pattern, const char *braces) {
    const char *close = strchr(braces, '}');
    if (*braces != '{' || !close) {
        complain("in '%s', write %%q{VAR} for an environment variable", pattern);
        return NULL;
    }
    Text name = {0};
    text_append(&name, braces + 1, close - braces - 1);
    const char *value = getenv(text_string(&name));
    if (value)
        text_printf(path, "%s", value);
    else
        complain("'%s' needs the environment variable %s, which is not set", pattern, text_string(&name));
    text_free(&name);
    return value ? close + 1 : NULL;
}

// Replaces %p, %q{VAR} and %% in a file's name. Complains, and gives NULL, at a wrong one.
static const char *expand_name(Reporter *reporter, const char *pattern, pid_t program) {
    Text path = {0};
    const char *next = pattern;
    while (next && *next) {
        if (!strncmp(next, "%q", 2)) {
            next = expand_variable(&path, pattern, next + 2);
        } else if (!strncmp(next, "%p", 2)) {
            text_printf(&path, "%d", program);
            next += 2;
        } else {
            text_append(&path, next, 1);
            next += strncmp(next, "%%", 2) ? 1 : 2;
        }
    }
    const char *expanded = next && !path.failed ? arena_string(&reporter->report.arena, path.bytes, path.length) : NULL;
    if (next && !expanded) complain("out of memory");
    text_free(&path);
    return expanded;
}

// A name for one of our own streams, such as /dev/stderr, must not empty the file that the stream goes to.
static FILE *stream_named(const char *path) {
    if (!strcmp(path, "-") || same_regular_file(path, "/proc/self/fd/1")) return stdout;
    return same_regular_file(path, "/proc/self/fd/2") ? stderr : NULL;
}

static bool owns_file(const Reporter *reporter, Output output) {
    FILE *file = reporter->files[output];
    return file && file != stdout && file != stderr;
}

static bool refuse(const char *path, const char *reason) {
    complain("cannot write %s: %s", path, reason);
    return false;
}

static bool may_replace(const Reporter *reporter, Output output) {
    const char *path = reporter->paths[output];
    if (output == OUTPUT_CAPTURE ? !strcmp(path, "-") : stream_named(path) != NULL) return true;
    for (Output other = 0; other < OUTPUT_COUNT; other++)
        if (other != output && reporter->paths[other] && same_regular_file(path, reporter->paths[other]))
            return refuse(path, "another report goes there");
    const char *reason = reason_to_keep(reporter->options, reporter->program, output, path);
    return !reason || refuse(path, reason);
}

// It leaves what the file holds.
static bool open_file(Reporter *reporter, Output output) {
    const char *path = reporter->paths[output];
    FILE *file = stream_named(path) ?: fopen(path, "ae");
    if (file) reporter->files[output] = file;
    return file || refuse(path, strerror(errno));
}

static bool empty_file(const Reporter *reporter, Output output) {
    struct stat status;
    int descriptor = owns_file(reporter, output) ? fileno(reporter->files[output]) : -1;
    return descriptor < 0 || fstat(descriptor, &status) || !S_ISREG(status.st_mode) || !ftruncate(descriptor, 0);
}

static bool all_may_be_replaced(const Reporter *reporter) {
    for (Output output = 0; output < OUTPUT_COUNT; output++)
        if (reporter->paths[output] && !may_replace(reporter, output)) return false;
    return true;
}

// No file is emptied until all are known to be fit.
static bool open_files(Reporter *reporter) {
    if (!all_may_be_replaced(reporter)) return false;
    for (Output output = 0; output < OUTPUT_CAPTURE; output++)
        if (reporter->paths[output] && !open_file(reporter, output)) return false;
    // Only now can two names for one new file be told.
    if (!all_may_be_replaced(reporter)) return false;
    for (Output output = 0; output < OUTPUT_SUPPRESSIONS; output++)
        if (!empty_file(reporter, output)) return refuse(reporter->paths[output], strerror(errno));
    return true;
}

bool reporter_open(Reporter *reporter, pid_t program) {
    const Options *options = reporter->options;
    for (Output output = 0; output < OUTPUT_COUNT; output++) {
        const char *name = options->outputs[output];
        if (!name || !*name || (output == OUTPUT_SUPPRESSIONS && reporter->never_ran)) continue;
        if (!(reporter->paths[output] = expand_name(reporter, name, program))) return false;
    }
    if (!open_files(reporter)) return false;
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    bool on_terminal = isatty(fileno(reporter->files[OUTPUT_LOG])) && !(terminal && !strcmp(terminal, "dumb"));
    reporter->style = (TerminalStyle){on_terminal && !(no_colour && *no_colour), options->sanitizer_marks};
    return true;
}

void reporter_progress(Reporter *reporter, const char *line) {
    if (!line && !reporter->progress_shown) return;
    Text out = {0};
    append_printable(&out, line ? line : "");
    // With wrapping off, a long line cannot scroll the terminal.
    fprintf(stderr, "\r\033[K\033[?7l%s\033[?7h\r", text_string(&out));
    text_free(&out);
    reporter->progress_shown = line;
}

// Writes the text in one piece, so that it does not mingle with the program's, and frees it.
static void write_output(Reporter *reporter, Output output, Text *text) {
    FILE *file = reporter->files[output];
    bool written = !text->failed && fwrite(text_string(text), 1, text->length, file) == text->length && !fflush(file);
    if (!written && file != stderr)
        report_note(&reporter->report, &reporter->report.failures, "cannot write %s: %s", reporter->paths[output],
                    strerror(text->failed ? ENOMEM : errno));
    text_free(text);
}

bool reporter_save(Reporter *reporter, Output output, Text *text) {
    bool is_open = reporter_open(reporter, getpid());
    if (is_open) write_output(reporter, output, text);
    text_free(text);
    ARRAY_EACH (failure, &reporter->report.failures) complain("%s", *failure);
    return is_open && !reporter->report.failures.count && !reporter->report.out_of_memory;
}

void reporter_print_new(Reporter *reporter) {
    Report *report = &reporter->report;
    uint64_t limit = reporter->options->print_limit;
    for (; reporter->first_unseen < report->findings.count; reporter->first_unseen++) {
        ReportFinding *finding = report->findings.items[reporter->first_unseen];
        if (finding->state != FINDING_ACTIVE) continue;
        if (suppressions_match(&reporter->suppressions, finding)) {
            finding->state = FINDING_SUPPRESSED;
            if (finding->kind == KIND_UNSUPPORTED) report_note(report, &report->unchecked, "%s", finding->message);
        } else if (!limit || reporter->printed++ < limit) {
            Text text = {0};
            terminal_finding(&text, finding, reporter->style);
            finding->count_shown = finding->count;
            reporter_progress(reporter, NULL);
            write_output(reporter, OUTPUT_LOG, &text);
        }
    }
}

int reporter_finish(Reporter *reporter) {
    Report *report = &reporter->report;
    reporter_print_new(reporter);
    reporter_progress(reporter, NULL);
    if (!reporter->never_ran) suppressions_note_unused(&reporter->suppressions, report);
    measured_sort(&report->measured);
    for (Output output = OUTPUT_SUPPRESSIONS; output > OUTPUT_LOG; output--) {
        // A mistyped command must not empty a committed file.
        if (output == OUTPUT_SUPPRESSIONS && report->saw_no_cuda && !report->findings.count) continue;
        if (output == OUTPUT_SUPPRESSIONS && !empty_file(reporter, output))
            report_note(report, &report->failures, "cannot write %s: %s", reporter->paths[output], strerror(errno));
        Text text = {0};
        if (reporter->options->outputs[output]) writers[output](report, &text);
        write_output(reporter, reporter->files[output] ? output : OUTPUT_LOG, &text);
    }
    Text text = {0};
    terminal_costs(&text, report, reporter->options->print_limit);
    terminal_stats(&text, report);
    if (reporter->options->settings.stats || report->kernels.count) terminal_quirks(&text, report);
    if (reporter->never_ran)
        text_printf(&text, "warpcheck: nothing was checked, since the program did not start\n");
    else
        terminal_summary(&text, report, reporter->style);
    write_output(reporter, OUTPUT_LOG, &text);
    if (reporter->files[OUTPUT_LOG] != stderr)
        ARRAY_EACH (failure, &report->failures) complain("%s", *failure);
    return report_exit_status(report, (int)reporter->options->error_status);
}

void reporter_free(Reporter *reporter) {
    for (Output output = 0; output < OUTPUT_COUNT; output++)
        if (owns_file(reporter, output)) fclose(reporter->files[output]);
    suppressions_free(&reporter->suppressions);
    report_free(&reporter->report);
}
