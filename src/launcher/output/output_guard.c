#include "launcher/output/output_guard.h"

#include "base/scan.h"
#include "capture/format.h"
#include "launcher/process/program.h"
#include "launcher/report/lcov.h"
#include "launcher/report/source.h"
#include "launcher/report/suppress.h"
#include "launcher/report/terminal_measured.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define MISSING_NAME "; is a file name missing before it?"

enum { HEAD_BYTES = 1 << 14 };

bool same_regular_file(const char *left, const char *right) {
    struct stat a, b;
    return !stat(left, &a) && !stat(right, &b) && S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// Programs also take files as --name=FILE and @FILE.
static bool names_file(const char *word, const char *path) {
    const char *mark = *word == '@' ? word : strchr(word, '=');
    return same_regular_file(word, path) || (mark && same_regular_file(mark + 1, path));
}

static const char *reason_as_input(const Options *options, const char *program, const char *path) {
    if (program && same_regular_file(program, path)) return "it is the program that is being run";
    ARRAY_EACH (file, &options->suppression_files)
        if (same_regular_file(*file, path)) return "it holds the suppressions that are being read";
    for (size_t i = 0; i < options->operand_count; i++)
        if (names_file(options->operands[i], path))
            return options->command->runs_program ? "the program's command line names it" : "it is being read";
    ARRAY_EACH (word, &options->gdb_arguments)
        if (names_file(*word, path)) return "gdb's command line names it";
    return same_regular_file("/proc/self/fd/0", path) ? "it is the standard input" : NULL;
}

static bool is_object(const char *head) { return head[strspn(head, " \t\r\n")] == '{'; }

// What follows the first key of that name, whatever the spacing; "" if there is none.
static const char *value_of(const char *head, const char *quoted_key) {
    const char *key = strstr(head, quoted_key);
    return key ? key + strlen(quoted_key) + strspn(key + strlen(quoted_key), ": \t\r\n") : "";
}

static bool is_json_report(const char *head) {
    return is_object(head) && isdigit((unsigned char)*value_of(head, "\"format\"")) &&
           !fnmatch("\"@(errors|incomplete|warnings|clean)\"*", value_of(head, "\"verdict\""), FNM_EXTMATCH);
}

static bool is_our_sarif(const char *head) {
    return is_object(head) && starts_with(value_of(value_of(head, "\"driver\""), "\"name\""), "\"warpcheck\"");
}

// Text starts with a finding, a table, a line for CTest, or the summary.
static bool is_log(const char *head) {
    Text line = {0};
    text_append(&line, head, strcspn(head, "\n"));
    const char *first = text_string(&line), *bracket = strrchr(first, '[');
    bool is_ours = starts_with(first, "warpcheck: ") || starts_with(first, "========= ") ||
                   starts_with(first, COSTS_HEADING) || strstr(first, " warp instructions  kernel") ||
                   strstr(first, " places  exception ");
    for (FindingKind kind = 0; kind < KIND_COUNT && bracket; kind++)
        is_ours |=
            starts_with(bracket + 1, kind_names[kind]) && !fnmatch("*: @(error|warning|note): *]", first, FNM_EXTMATCH);
    text_free(&line);
    return is_ours;
}

static bool holds_suppressions(const char *path) {
    Suppressions parsed = {0};
    Text contents = {0}, problem = {0};
    bool holds = read_users_text(path, SUPPRESSION_FILE_LIMIT, &contents) &&
                 suppressions_parse(&parsed, path, text_string(&contents), contents.length, &problem) &&
                 parsed.entries.count;
    suppressions_free(&parsed);
    text_free(&contents);
    text_free(&problem);
    return holds;
}

static const char *reason_as_json(const Options *options, const char *head) {
    if (!is_json_report(head)) return "it is not a JSON report of warpcheck's; delete it first if it is to be replaced";
    bool is_inspection = strstr(head, "\"file_format\""), is_merged = starts_with(value_of(head, "\"merged\""), "true");
    if (options->command->json == JSON_OF_INSPECTION)
        return is_inspection ? NULL : "it is the report of a run" MISSING_NAME;
    // As in "report --json rank*.json".
    return options->command->json == JSON_MERGED && !is_merged ? "it is the report of a run" MISSING_NAME : NULL;
}

#define UNLESS(is_same_kind, kind) \
    ((is_same_kind) ? NULL : "it is not " kind "; delete it first if it is to be replaced")

static const char *reason_as_other_kind(const Options *options, Output output, const char *path, const char *head) {
    if (is_source_name(path)) return "it is source code" MISSING_NAME;
    if (starts_with(head, "\177ELF") || starts_with(head, "#!")) return "it is a program" MISSING_NAME;
    if (output != OUTPUT_JSON && is_json_report(head)) return "it is a JSON report" MISSING_NAME;
    switch (output) {
    case OUTPUT_LOG: return UNLESS(is_log(head), "a log of warpcheck's");
    case OUTPUT_JSON: return reason_as_json(options, head);
    case OUTPUT_SARIF: return UNLESS(is_our_sarif(head), "SARIF of warpcheck's");
    case OUTPUT_HTML: return UNLESS(*head == '<' && strstr(head, "\n<title>warpcheck: "), "a page of warpcheck's");
    case OUTPUT_COVERAGE: return UNLESS(starts_with(head, LCOV_START), "a tracefile of warpcheck's");
    case OUTPUT_SUPPRESSIONS: return UNLESS(holds_suppressions(path), "a file of suppressions");
    default: return UNLESS(starts_with(head, CAPTURE_MAGIC), "a capture");
    }
}

const char *reason_to_keep(const Options *options, const char *program, Output output, const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return NULL;
    const char *reason = NULL;
    if (status.st_size) {
        FILE *file = fopen(path, "re");
        if (!file) return "it cannot be read, to tell what it holds";
        char head[HEAD_BYTES];
        head[fread(head, 1, sizeof head - 1, file)] = '\0';
        (void)fclose(file);
        reason = reason_as_other_kind(options, output, path, head);
    }
    return reason ?: reason_as_input(options, program, path);
}
