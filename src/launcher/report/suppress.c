#include "launcher/report/suppress.h"

#include "base/spelling.h"
#include "launcher/report/escape.h"
#include "launcher/report/source.h"

#include <ctype.h>
#include <string.h>

#define X(constant, name) name,
static const char *const key_names[KEY_COUNT] = {SUPPRESSION_KEYS(X)};
#undef X

typedef struct SuppressionParser {
    Suppressions *into;
    const char *file;
    size_t line, first_entry;
    Text *problem;
} SuppressionParser;

PRINTF_LIKE(2) static bool refuse(SuppressionParser *parser, const char *format, ...) {
    text_printf(parser->problem, "%s:%zu: ", parser->file, parser->line);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(parser->problem, format, arguments);
    va_end(arguments);
    return false;
}

static char *trim(char *text) {
    while (isspace((unsigned char)*text)) text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1])) length--;
    text[length] = '\0';
    return text;
}

static char *lower(char *word) {
    for (char *next = word; *next; next++) *next = (char)tolower((unsigned char)*next);
    return word;
}

static bool refuse_word(SuppressionParser *parser, const char *what, const char *word, const char *const *names,
                        size_t count) {
    refuse(parser, "unknown %s '%.60s'; ", what, word);
    append_choices(parser->problem, word, names, count);
    return false;
}

// heading: '[' (kind | '*') ']'
static bool parse_heading(SuppressionParser *parser, char *line) {
    char *close = strchr(line, ']');
    if (!close || close[1]) return refuse(parser, "an entry starts with its kind in brackets, alone on the line");
    *close = '\0';
    char *name = lower(trim(line + 1));
    int kind = strcmp(name, "*") ? name_index(name, kind_names, KIND_COUNT) : KIND_COUNT;
    if (kind < 0) return refuse_word(parser, "kind", name, kind_names, KIND_COUNT);
    return ARRAY_PUSH(&parser->into->entries, (Suppression){parser->file, parser->line, kind}) ||
           refuse(parser, "out of memory");
}

static bool ends_in_line_number(const char *path) {
    const char *colon = strrchr(path, ':');
    return colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
}

// condition: key (':' | '=') pattern
static bool parse_condition(SuppressionParser *parser, char *line) {
    if (*line == '<') return refuse(parser, "XML is not read; have --gen-suppressions=FILE write this file anew");
    char *separator = strpbrk(line, ":=");
    if (!separator) return refuse(parser, "expected '[kind]' or 'key: pattern', but found '%.60s'", line);
    *separator = '\0';
    char *name = lower(trim(line)), *pattern = trim(separator + 1);
    int key = name_index(name, key_names, KEY_COUNT);
    if (key < 0) return refuse_word(parser, "key", name, key_names, KEY_COUNT);
    if (parser->into->entries.count == parser->first_entry)
        return refuse(parser, "'%s' must follow the kind that it narrows, such as [data-race]", name);
    size_t length = strlen(pattern);
    if (length >= 2 && *pattern == '"' && pattern[length - 1] == '"') pattern++ [length - 1] = '\0';
    if (!*pattern) return refuse(parser, "'%s' has no pattern", name);
    if (key == KEY_PATH && ends_in_line_number(pattern))
        return refuse(parser, "a path takes no line number, since lines move; name the function");
    for (char *next = pattern; key == KEY_PATH && (next = strchr(next, '\\'));) *next = '/';
    if (key == KEY_PATH && !strncmp(pattern, "./", 2)) pattern += 2;
    Suppression *entry = &parser->into->entries.items[parser->into->entries.count - 1];
    if (entry->patterns[key])
        return refuse(parser, "this entry has a '%s' already; start another with its [kind]", name);
    entry->patterns[key] = pattern;
    return true;
}

// A comment starts at a '#' that opens the line or follows a space.
static char *without_comment(char *line) {
    for (char *mark = line; (mark = strchr(mark, '#')); mark++)
        if (mark == line || isspace((unsigned char)mark[-1])) {
            *mark = '\0';
            break;
        }
    return line;
}

bool suppressions_parse(Suppressions *suppressions, const char *file, const char *bytes, size_t size, Text *problem) {
    SuppressionParser parser = {suppressions, file, 1, suppressions->entries.count, problem};
    if (memchr(bytes, '\0', size)) return refuse(&parser, "this is not UTF-8 text; if it is UTF-16, save it as UTF-8");
    char *next = arena_string(&suppressions->arena, bytes, size);
    if (!next) return refuse(&parser, "out of memory");
    for (; *next; parser.line++) {
        char *line = next, *end = next + strcspn(next, "\r\n");
        next = end + (!strncmp(end, "\r\n", 2) ? 2 : *end != '\0');
        *end = '\0';
        line += byte_order_mark_length(line); // files may have been joined
        line = trim(without_comment(line));
        if (*line && !(*line == '[' ? parse_heading(&parser, line) : parse_condition(&parser, line))) return false;
    }
    return true;
}

// Only '*' and '?' are special. fnmatch would also take the brackets of "operator[]" and of array types.
static bool matches(const char *pattern, const char *text) {
    const char *after_star = NULL, *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == *text || *pattern == '?') {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

static bool name_matches(const char *pattern, const char *name) {
    return !pattern || matches(pattern, name ? name : "");
}

// The pattern may start at any folder of the path.
static bool path_matches(const char *pattern, const char *path) {
    if (name_matches(pattern, path)) return true;
    while (path && (path = strchr(path, '/')))
        if (matches(pattern, ++path)) return true;
    return false;
}

static bool location_matches(const Suppression *entry, const ReportLocation *location) {
    if (!name_matches(entry->patterns[KEY_FUNCTION], location->at.function) ||
        !path_matches(entry->patterns[KEY_PATH], location->at.file))
        return false;
    for (size_t i = 0; i < location->frame_count; i++)
        if (name_matches(entry->patterns[KEY_CALLER], location->frames[i].function)) return true;
    return !entry->patterns[KEY_CALLER];
}

static bool entry_matches(const Suppression *entry, const ReportFinding *finding) {
    if (entry->kind != KIND_COUNT && entry->kind != finding->kind) return false;
    if (!name_matches(entry->patterns[KEY_MESSAGE], finding->message)) return false;
    for (size_t i = 1; i < finding->location_count; i++)
        if (finding->locations[i].role == ROLE_OTHER_ACCESS && location_matches(entry, &finding->locations[i]))
            return true;
    return location_matches(entry, &finding->locations[0]);
}

bool suppressions_match(Suppressions *suppressions, const ReportFinding *finding) {
    bool matched = false;
    ARRAY_EACH (entry, &suppressions->entries)
        if (entry_matches(entry, finding)) matched = entry->used = true;
    return matched;
}

void suppressions_note_unused(const Suppressions *suppressions, Report *report) {
    // Any entry may have matched a finding that is gone, or one that was still to come.
    if (report->suppressed_before || report->stopped) return;
    ARRAY_EACH (entry, &suppressions->entries)
        if (!entry->used && (entry->kind == KIND_COUNT || report->checks >> kind_checks[entry->kind] & 1))
            report_note(report, &report->unused_suppressions, "%s:%zu: [%s]", entry->file, entry->line,
                        entry->kind == KIND_COUNT ? "*" : kind_names[entry->kind]);
}

void suppressions_free(Suppressions *suppressions) {
    ARRAY_FREE(&suppressions->entries);
    arena_free(&suppressions->arena);
}

// Bytes that the reader or a terminal would take for something else become '?', which matches them.
static void write_condition(Text *out, SuppressionKey key, const char *value) {
    Text printable = {0};
    append_printable(&printable, value);
    bool is_printable = !strcmp(text_string(&printable), value);
    text_free(&printable);
    text_printf(out, "%s: ", key_names[key]);
    for (const char *next = value; *next; next++) {
        bool at_edge = next == value || !next[1];
        bool misread = *next == '\\' || (*next == '#' && (next == value || isspace((unsigned char)next[-1]))) ||
                       (at_edge && strchr(" \t\"", *next)) || (*next == ':' && key == KEY_PATH) ||
                       (!is_printable && !isprint((unsigned char)*next));
        text_printf(out, "%c", misread ? '?' : *next);
    }
    text_printf(out, "%s\n", *value ? "" : "*");
}

void report_write_suppressions(Report *report, Text *out) {
    Map written = {0};
    ARRAY_EACH (each, &report->findings) {
        const ReportFinding *finding = *each;
        const ReportFrame *place = finding_place(finding);
        if (finding->state != FINDING_ACTIVE) continue;
        Text entry = {0}, function = {0};
        text_printf(&entry, "[%s]\n", kind_names[finding->kind]);
        if (place->function) {
            append_any_instance(&function, place->function);
            write_condition(&entry, KEY_FUNCTION, text_string(&function));
        }
        if (place->file) write_condition(&entry, KEY_PATH, source_relative_path(report, place->file));
        if (!place->function && !place->file) write_condition(&entry, KEY_MESSAGE, finding->message);
        uint64_t key = hash_string(0, entry.bytes);
        if (!map_get(&written, key)) {
            text_printf(out, "# ");
            append_printable(out, finding->message);
            text_printf(out, "\n%s\n", text_string(&entry));
        }
        out->failed |= entry.failed || function.failed || !map_put(&written, key, out);
        text_free(&function);
        text_free(&entry);
    }
    map_free(&written);
}
