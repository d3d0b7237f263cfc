#include "finding/wire.h"

#include <fnmatch.h>
#include <pthread.h>
#include <regex.h>
#include <sched.h>
#include <string.h>

// A Settings travels as its bytes, followed by the texts that these members point to.
static const size_t string_members[] = {
    offsetof(Settings, device),       offsetof(Settings, kernel_filters), offsetof(Settings, capture_kernel),
    offsetof(Settings, capture_file), offsetof(Settings, debug_folder),
};

Settings settings_default(void) {
    cpu_set_t cores;
    return (Settings){.device = "sm_90",
                      .device_count = 1,
                      .checks = (1u << CHECK_COUNT) - 1,
                      .jobs = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores),
                      .explore = EXPLORE_BY_BUDGET,
                      .capture_index = 1};
}

void settings_put(Text *fields, const Settings *from) {
    put_bytes(fields, from, sizeof *from);
    for (size_t i = 0; i < COUNT_OF(string_members); i++)
        put_string(fields, *(const char *const *)((const char *)from + string_members[i]));
}

static Settings current;

static void load(void) {
    current = settings_default();
    const Text *fields = channel_settings();
    if (!fields) return;
    FieldReader reader = fields_read(fields);
    size_t size;
    const void *bytes = take_bytes(&reader, &size);
    if (size != sizeof current) {
        finding_our_failure("the launcher and its libraries come from different builds");
        return;
    }
    memcpy(&current, bytes, size);
    for (size_t i = 0; i < COUNT_OF(string_members); i++)
        *(const char **)((char *)&current + string_members[i]) = take_string(&reader);
}

Settings *settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &current;
}

static bool matches(FilterKind kind, const char *pattern, const char *name) {
    if (kind != FILTER_REGEX) return !fnmatch(pattern, name, FNM_EXTMATCH);
    regex_t regex;
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB)) return false;
    bool matched = !regexec(&regex, name, 0, NULL, 0);
    regfree(&regex);
    return matched;
}

static void append_without_spaces(Text *out, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (text[i] != ' ') text_append(out, &text[i], 1);
}

// Tries the name, and what follows each of its namespaces.
static bool matches_from_any_scope(FilterKind kind, const char *pattern, const char *name) {
    int depth = 0;
    for (const char *at = name; *at; at++) {
        bool starts_scope = at == name || (!depth && at - name >= 2 && !strncmp(at - 2, "::", 2));
        if (starts_scope && matches(kind, pattern, at)) return true;
        depth += (*at == '<') - (*at == '>');
    }
    return false;
}

static bool kernel_name_matches(FilterKind kind, const char *pattern, size_t length, const char *mangled) {
    const char *shown = symbol_display_name(mangled);
    Text whole = {0}, name = {0}, bare_name = {0};
    if (kind == FILTER_REGEX) {
        text_printf(&whole, "(%.*s)", (int)length, pattern);
        text_printf(&name, "%s", shown);
    } else {
        text_printf(&whole, "@(");
        append_without_spaces(&whole, pattern, length);
        text_printf(&whole, ")");
        append_without_spaces(&name, shown, strlen(shown));
    }
    int depth = 0;
    for (const char *at = text_string(&name); *at; depth -= *at++ == '>')
        if (!(depth += *at == '<')) text_append(&bare_name, at, 1);
    bool matched = matches(kind, text_string(&whole), mangled) ||
                   matches_from_any_scope(kind, text_string(&whole), text_string(&name)) ||
                   matches_from_any_scope(kind, text_string(&whole), text_string(&bare_name));
    text_free(&whole);
    text_free(&name);
    text_free(&bare_name);
    return matched;
}

bool settings_selects_kernel(const char *mangled) {
    bool must_be_included = false, is_included = false, is_excluded = false;
    unsigned index = 0;
    for (const char *line = settings()->kernel_filters; line && *line; line = strchr(line, '\n') + 1, index++) {
        must_be_included |= *line != FILTER_EXCLUDING_GLOB;
        if (!kernel_name_matches((unsigned char)*line, line + 1, strcspn(line + 1, "\n"), mangled)) continue;
        *(*line == FILTER_EXCLUDING_GLOB ? &is_excluded : &is_included) = true;
        if (index < MAX_FILTERS_WATCHED)
            __atomic_fetch_or(channel_run_counter(RUN_FILTERS_MATCHED), (uint64_t)1 << index, __ATOMIC_RELAXED);
    }
    return !is_excluded && (is_included || !must_be_included);
}
