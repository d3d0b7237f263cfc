#include "launcher/options/options.h"

#include "base/scan.h"
#include "base/spelling.h"
#include "launcher/report/report.h"
#include "model/cards.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <regex.h>
#include <string.h>

#define FIELD(member) .field = offsetof(Options, member)
#define AT(Type, options, option) ((Type *)((char *)(options) + (option)->field))
#define BIT(check) (1u << CHECK_##check)

static void add_words(StringList *choices, const char *const *words, size_t count) {
    for (size_t i = 0; i < count && ARRAY_PUSH(choices, words[i]); i++) continue;
}
#define ADD_WORDS(choices, ...) \
    add_words(choices, (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))

// Gives the value's index among the option's choices, or -1.
static int choose(const Option *option, const char *value, Text *problem) {
    StringList choices = {0};
    option->list_choices(&choices);
    int index = name_index(value, choices.items, choices.count);
    if (index < 0) append_choices(problem, value, choices.items, choices.count);
    ARRAY_FREE(&choices);
    return index;
}

static bool parse_number(const char *digits, uint64_t least, uint64_t most, uint64_t *number, Text *problem) {
    char *end;
    errno = 0;
    *number = strtoull(digits, &end, 10);
    if (isdigit((unsigned char)*digits) && !*end && !errno && *number >= least && *number <= most) return true;
    text_printf(problem, "give a whole number from %" PRIu64, least);
    if (most < UINT64_MAX) text_printf(problem, " to %" PRIu64, most);
    return false;
}

static bool set_flag(Options *options, const Option *option, UNUSED const char *value, UNUSED Text *problem) {
    *AT(bool, options, option) = true;
    return true;
}

static bool set_text(Options *options, const Option *option, const char *value, UNUSED Text *problem) {
    *AT(const char *, options, option) = value ? value : "";
    return true;
}

static bool set_number(Options *options, const Option *option, const char *value, Text *problem) {
    return parse_number(value, option->least, option->most ? option->most : UINT64_MAX, AT(uint64_t, options, option),
                        problem);
}

static bool set_unsigned(Options *options, const Option *option, const char *value, Text *problem) {
    uint64_t number;
    if (!parse_number(value, option->least, option->most, &number, problem)) return false;
    *AT(unsigned, options, option) = number;
    return true;
}

static bool set_time_limit(Options *options, UNUSED const Option *option, const char *value, Text *problem) {
    char *end;
    double milliseconds = strtod(value, &end) * 1000;
    bool is_valid = end > value && !*end && (milliseconds == 0 || (milliseconds >= 1 && milliseconds <= 1e12));
    if (is_valid)
        options->time_limit = (int64_t)milliseconds;
    else
        text_printf(problem, "give a number of seconds, such as 60 or 0.5, or 0 for no limit");
    return is_valid;
}

static bool add_word(Options *options, const Option *option, const char *value, UNUSED Text *problem) {
    return ARRAY_PUSH(AT(StringList, options, option), value);
}

static bool pass_to_gdb(Options *options, const Option *option, const char *value, UNUSED Text *problem) {
    return ARRAY_PUSH(&options->gdb_arguments, option->name) && (!value || ARRAY_PUSH(&options->gdb_arguments, value));
}

static void list_devices(StringList *choices) {
    const Profile *profiles;
    for (size_t i = 0, count = profile_list(&profiles); i < count; i++) ADD_WORDS(choices, profiles[i].name);
    ADD_WORDS(choices, "gpu");
}

static bool set_device(Options *options, const Option *option, const char *value, Text *problem) {
    Card card = {0};
    options->settings.device = !profile_find(value) && card_find(value, &card) ? card.profile->name : value;
    memcpy(options->settings.card, card.name, sizeof card.name);
    options->device_given = true;
    if (profile_find(options->settings.device) || on_real_gpu(options)) return true;
    const Profile *profiles;
    for (size_t i = 0, count = profile_list(&profiles); i < count; i++) {
        if (strcmp(value, profiles[i].name + strlen("sm_")) != 0) continue;
        text_printf(problem, "did you mean %s (%s)?", profiles[i].name, profiles[i].card);
        return false;
    }
    return !card_suggest(problem, value) && choose(option, value, problem) >= 0;
}

static void list_sample_modes(StringList *choices) {
    ADD_WORDS(choices, [SAMPLE_AUTO] = "auto", [SAMPLE_ALL] = "all", [SAMPLE_OFF] = "off");
}

static bool set_sample_mode(Options *options, const Option *option, const char *value, Text *problem) {
    int choice = choose(option, value, problem);
    if (choice >= 0) options->settings.sample = choice;
    return choice >= 0;
}

static void list_checks(StringList *choices) {
    add_words(choices, check_names, CHECK_COUNT);
    ADD_WORDS(choices, "all");
}

static bool set_checks(Options *options, const Option *option, const char *value, Text *problem) {
    options->checks_named |= BIT(MEMORY);
    for (const char *next = value; *(next += strspn(next, ", ")); next += strcspn(next, ", ")) {
        Text word = {0};
        text_append(&word, next, strcspn(next, ", "));
        int check = choose(option, text_string(&word), problem);
        text_free(&word);
        if (check < 0) return false;
        options->checks_named |= check == CHECK_COUNT ? (1u << CHECK_COUNT) - 1 : 1u << check;
    }
    return true;
}

static bool set_capture(Options *options, UNUSED const Option *option, const char *value, Text *problem) {
    const char *colon = strrchr(value, ':');
    if (colon && colon > value && colon[-1] == ':') colon = NULL; // a namespace
    text_free(&options->capture_kernel);
    text_append(&options->capture_kernel, value, colon ? (size_t)(colon - value) : strlen(value));
    options->settings.capture_kernel = text_string(&options->capture_kernel);
    return !colon || parse_number(colon + 1, 1, UINT64_MAX, &options->settings.capture_index, problem);
}

static void add_filter(Options *options, FilterKind kind, const char *around, const char *pattern, size_t length) {
    length = min_u64(length, strcspn(pattern, "\n"));
    text_printf(&options->kernel_filters, "%c%s%.*s%s\n", kind, around, (int)length, pattern, around);
    options->settings.kernel_filters = options->kernel_filters.bytes;
}

static bool is_wholly_negated(const char *glob) {
    if (strncmp(glob, "!(", 2) != 0) return false;
    const char *next = glob + 2;
    for (size_t depth = 1; *next && (depth += (*next == '(') - (*next == ')'));) next++;
    return *next && !next[1];
}

// A kernel has several names, of which one nearly always differs from GLOB, so fnmatch cannot be left the negation.
static void add_kernel_glob(Options *options, const char *around, const char *glob) {
    if (!*around && is_wholly_negated(glob))
        add_filter(options, FILTER_EXCLUDING_GLOB, "", glob + 2, strlen(glob) - 3);
    else
        add_filter(options, FILTER_GLOB, around, glob, strlen(glob));
}

static bool add_kernel(Options *options, UNUSED const Option *option, const char *value, UNUSED Text *problem) {
    add_kernel_glob(options, "", value);
    return true;
}

static bool add_kernel_regex(Options *options, const char *pattern, Text *problem) {
    regex_t regex;
    int error = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (error) {
        char reason[100];
        regerror(error, &regex, reason, sizeof reason);
        text_printf(problem, "%s", reason);
        return false;
    }
    regfree(&regex);
    add_filter(options, FILTER_REGEX, "", pattern, strlen(pattern));
    return true;
}

static const char *value_of(const char *filter, const char *key) {
    return starts_with(filter, key) && filter[strlen(key)] == '=' ? filter + strlen(key) + 1 : NULL;
}

static bool add_kernel_filter(Options *options, const char *filter, Text *problem) {
    const char *value;
    if ((value = value_of(filter, "regex"))) return add_kernel_regex(options, value, problem);
    if ((value = value_of(filter, "kns")) || (value = value_of(filter, "kernel_substring")))
        add_kernel_glob(options, "*", value);
    else if ((value = value_of(filter, "kne")) || (value = value_of(filter, "kernel_name")))
        add_kernel_glob(options, "", value);
    else if (!strchr(filter, '='))
        add_kernel_glob(options, "", value = filter);
    else
        text_printf(problem, "give kne=NAME, kns=SUBSTRING or regex=PATTERN");
    return value != NULL;
}

// filters: filter (',' filter)*, where a comma that no '=' follows belongs to the filter before it
static bool add_kernel_filters(Options *options, UNUSED const Option *option, const char *value, Text *problem) {
    for (bool more = true; more;) {
        const char *end = value + strcspn(value, ",");
        while (*end && end[1 + strcspn(end + 1, ",=")] != '=') end += 1 + strcspn(end + 1, ",");
        Text filter = {0};
        text_append(&filter, value, end - value);
        bool added = add_kernel_filter(options, text_string(&filter), problem);
        text_free(&filter);
        if (!added) return false;
        more = *end;
        value = end + more;
    }
    return true;
}

static const struct {
    const char *name;
    unsigned checks;
} tools[] = {{"memcheck", BIT(API)}, {"racecheck", BIT(RACE)}, {"initcheck", BIT(UNINIT)}, {"synccheck", BIT(SYNC)}};

static void list_tools(StringList *choices) {
    for (size_t i = 0; i < COUNT_OF(tools); i++) ADD_WORDS(choices, tools[i].name);
}

static bool set_tool(Options *options, const Option *option, const char *value, Text *problem) {
    int tool = choose(option, value, problem);
    if (tool >= 0) options->checks_named |= BIT(MEMORY) | tools[tool].checks;
    options->sanitizer_marks = true;
    return tool >= 0;
}

static void list_leak_modes(StringList *choices) { ADD_WORDS(choices, "no", "full"); }
static void list_api_modes(StringList *choices) { ADD_WORDS(choices, "no", "explicit", "all"); }

// The first choice turns off the check that `field` names, and the others turn it on.
static bool switch_check(Options *options, const Option *option, const char *value, Text *problem) {
    int choice = choose(option, value, problem);
    *(choice ? &options->checks_added : &options->checks_removed) |= 1u << option->field;
    options->sanitizer_marks = true;
    return choice >= 0;
}

static bool set_log_file(Options *options, const Option *option, const char *value, Text *problem) {
    options->sanitizer_marks = true;
    return set_text(options, option, value, problem);
}

static void list_targets(StringList *choices) { ADD_WORDS(choices, "all", "application-only"); }

static bool set_targets(Options *options, const Option *option, const char *value, Text *problem) {
    int choice = choose(option, value, problem);
    options->application_only = choice == 1;
    return choice >= 0;
}

const Option option_table[] = {
    {"Checking"},
    {"--device", "NAME", "a profile (default sm_90, an H100), a card such as \"RTX 3060\", or gpu for the real one",
     TAKES_DEVICE, set_device, .list_choices = list_devices},
    {"--device-count", "N", "how many virtual devices there are (default 1)", TAKES_CHECKS, set_unsigned,
     FIELD(settings.device_count), .least = 1, .most = DEVICE_COUNT_LIMIT},
    {"--checks", "LIST", "from memory,api,uninit,race,sync,leak,arithmetic (default all); memory is always on",
     TAKES_CHECKS, set_checks, .list_choices = list_checks},
    {"--strict", NULL, "also warn of what is legal but suspect", TAKES_CHECKS, set_flag, FIELD(settings.strict)},
    {"--torch-kernels", NULL, "run PyTorch's own kernels, where its build has PTX for the device", TAKES_CHECKS,
     set_flag, FIELD(torch_kernels)},
    {"--jobs", "N", "worker threads (default: all cores)", TAKES_CHECKS, set_unsigned, FIELD(settings.jobs), .least = 1,
     .most = 1024},
    {"--seed", "N", "vary the schedule; one job and one seed give the same run", TAKES_CHECKS, set_number,
     FIELD(settings.seed)},
    {"--explore", "N", "try N further schedules of each launch whose threads signal (default: a few, as time allows)",
     TAKES_CHECKS, set_number, FIELD(settings.explore), .most = 1 << 20},

    {"Long runs"},
    {"--kernel", "GLOB", "run the costly checks only on kernels of this name; may be repeated", TAKES_CHECKS,
     add_kernel},
    {"--launch-skip", "N", "leave the costly checks off for the first N of those launches", TAKES_CHECKS, set_number,
     FIELD(settings.launch_skip)},
    {"--launch-count", "N", "and on for only N launches after them", TAKES_CHECKS, set_number,
     FIELD(settings.launch_count)},
    {"--sample", "WHICH", "on a real GPU, the blocks that also run with all checks: auto (the default), all or off",
     TAKES_CHECKS, set_sample_mode, .list_choices = list_sample_modes},
    {"--stop-on-error", NULL, "end the run at the first error that is not suppressed", TAKES_STOPS, set_flag,
     FIELD(settings.stop_on_error)},
    {"--time-limit", "SECONDS", "end the run after this long, and report what was found until then", TAKES_STOPS,
     set_time_limit},
    {"--stats", NULL, "print each kernel's time and instructions, and what may have made it slow", TAKES_CHECKS,
     set_flag, FIELD(settings.stats)},
    {"--capture", "KERNEL[:N]", "save the kernel's first launch, or its Nth, for replay", TAKES_CHECKS, set_capture},
    {"--capture-to", "FILE", "where to save it; alone, on a real GPU, it saves the first sample that has a finding",
     TAKES_CHECKS, set_text, FIELD(outputs[OUTPUT_CAPTURE])},

    {"What ran, and what it cost"},
    {"--coverage", "FILE", "write which lines, branches and functions of device code ran, as an lcov tracefile",
     TAKES_REPORTS, set_text, FIELD(outputs[OUTPUT_COVERAGE])},
    {"--efficiency", NULL, "count bank conflicts, sectors, active lanes and occupancy, and warn of the worst lines",
     TAKES_CHECKS, set_flag, FIELD(settings.efficiency)},

    {"Reports"},
    {"--json", "FILE", "also write the report as JSON", TAKES_JSON, set_text, FIELD(outputs[OUTPUT_JSON])},
    {"--sarif", "FILE", "also write it as SARIF 2.1.0, for code scanning", TAKES_REPORTS, set_text,
     FIELD(outputs[OUTPUT_SARIF])},
    {"--html", "FILE", "also write it as one self-contained page", TAKES_REPORTS, set_text,
     FIELD(outputs[OUTPUT_HTML])},
    {"--log-file", "FILE", "write the text here, and not to standard error", TAKES_REPORTS, set_log_file,
     FIELD(outputs[OUTPUT_LOG])},
    {"--print-limit", "N", "print at most N findings (default 100; 0 prints all)", TAKES_REPORTS, set_number,
     FIELD(print_limit)},
    {"--error-exitcode", "N", "the exit status on errors, in place of 99; 0 keeps the program's", TAKES_REPORTS,
     set_number, FIELD(error_status), .most = 255},
    {"--suppressions", "FILE", "leave out the findings that this file lists; may be repeated", TAKES_REPORTS, add_word,
     FIELD(suppression_files)},
    {"--gen-suppressions", "[=FILE]", "write the entries that would suppress these findings", TAKES_REPORTS, set_text,
     FIELD(outputs[OUTPUT_SUPPRESSIONS])},
    {"--source-root", "FOLDER", "what stored paths are relative to (default: each file's repository)", TAKES_REPORTS,
     set_text, FIELD(source_root)},

    {"Debugging"},
    {"--host", NULL, "stop at findings on the host, and never in kernels", TAKES_GDB, set_flag,
     FIELD(settings.debug_host)},
    {"-ex", "COMMAND", "have gdb run a command", TAKES_GDB, pass_to_gdb},
    {"-x", "FILE", "have gdb run the commands in a file", TAKES_GDB, pass_to_gdb},
    {"-batch", NULL, "have gdb leave after its commands", TAKES_GDB, pass_to_gdb},
    {"-q", NULL, "have gdb start quietly", TAKES_GDB, pass_to_gdb},
    {"-nx", NULL, "have gdb skip its start-up files", TAKES_GDB, pass_to_gdb},
    {"--interpreter", "NAME", "have gdb speak mi, as editors do", TAKES_GDB, pass_to_gdb},
    {"--tty", "FILE", "the terminal for the program's input and output", TAKES_GDB, pass_to_gdb},

    {"In place of compute-sanitizer"},
    {"--tool", "NAME", "only the checks of memcheck, racecheck, initcheck or synccheck", TAKES_CHECKS, set_tool,
     .list_choices = list_tools},
    {"--leak-check", "MODE", "full or no: whether to report leaks", TAKES_CHECKS, switch_check, CHECK_LEAK,
     .list_choices = list_leak_modes},
    {"--report-api-errors", "MODE", "all, explicit or no: whether to report wrong calls", TAKES_CHECKS, switch_check,
     CHECK_API, .list_choices = list_api_modes},
    {"--kernel-name", "FILTER", "as --kernel, by kne=NAME, kns=SUBSTRING or regex=PATTERN", TAKES_CHECKS,
     add_kernel_filters},
    {"--target-processes", "WHICH", "all (the default), or application-only to leave out its children", TAKES_CHECKS,
     set_targets, .list_choices = list_targets},

    {"General"},
    {"--help", NULL, "show this", TAKES_HELP, set_flag, FIELD(wants_help)},
    {"--version", NULL, "show the version", TAKES_HELP, set_flag, FIELD(wants_version)},
    {0},
};
