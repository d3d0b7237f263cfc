#include "launcher/options/options.h"

#include "base/spelling.h"
#include "finding/wire.h"
#include "launcher/options/words.h"
#include "launcher/report/escape.h"
#include "launcher/report/report.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_PRINT_LIMIT = 100 };

static const struct {
    const char *short_name, *name;
} short_forms[] = {{"-h", "--help"},        {"-V", "--version"},      {"-j", "--jobs"},
                   {"-s", "--launch-skip"}, {"-c", "--launch-count"}, {"--ex", "-ex"},
                   {"--batch", "-batch"},   {"--nx", "-nx"},          {"-i", "--interpreter"}};

void complain(const char *format, ...) {
    Text words = {0}, printable = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&words, format, arguments);
    va_end(arguments);
    append_printable(&printable, text_string(&words));
    fprintf(stderr, "warpcheck: %s\n", printable.failed ? "out of memory" : text_string(&printable));
    text_free(&words);
    text_free(&printable);
}

const char *command_spelled_like(const Command *commands, const char *word) {
    StringList names = {0};
    for (const Command *command = commands; command->name && ARRAY_PUSH(&names, command->name); command++) continue;
    const char *nearest = nearest_spelling(word, names.items, names.count, true);
    ARRAY_FREE(&names);
    return nearest;
}

static const Option *find_option(const Option *table, const char *name) {
    for (size_t i = 0; i < COUNT_OF(short_forms); i++)
        if (!strcmp(name, short_forms[i].short_name)) name = short_forms[i].name;
    for (; table->name; table++)
        if (!strcmp(name, table->name)) return table;
    return NULL;
}

static bool takes(const Command *command, const Option *option) { return option->set & (command->takes | TAKES_HELP); }

static bool refuse_unknown(const Command *command, const char *name) {
    StringList names = {0};
    for (const Option *option = option_table; option->name; option++)
        if (takes(command, option) && !ARRAY_PUSH(&names, option->name)) break;
    const char *nearest = nearest_spelling(name, names.items, names.count, false);
    complain("unknown option '%s'; did you mean '%s'?", name, nearest ? nearest : "--help");
    ARRAY_FREE(&names);
    return false;
}

static bool is_switch_word(const char *word) {
    static const char *const words[] = {"yes", "no", "on", "off"};
    return name_index(word, words, COUNT_OF(words)) >= 0;
}

static void pass_over(const Option *foreign, bool has_value, char ***rest) {
    complain("compute-sanitizer's %s has no meaning here, and is ignored: %s", foreign->name, foreign->help);
    if (!has_value && **rest && (foreign->value || is_switch_word(**rest))) ++*rest;
}

// `rest` is the arguments after the option; it moves past a value that is taken from them.
static bool apply(Options *options, const char *name, const char *value, char ***rest) {
    const Option *option = find_option(option_table, name), *foreign = find_option(foreign_options, name);
    if (foreign && (options->command->takes & TAKES_CHECKS || options->reads_variable)) {
        pass_over(foreign, value, rest);
        return true;
    }
    if (!option) return refuse_unknown(options->command, name);
    if (!takes(options->command, option) && !options->reads_variable) {
        complain("%s does not go with 'warpcheck %s'", name, options->command->name);
        return false;
    }
    bool needs_value = option->value && *option->value != '[';
    if (needs_value && !value && **rest && strncmp(**rest, "--", 2) != 0) value = *(*rest)++;
    if (needs_value && (!value || !*value)) {
        complain("%s needs a value, as in %s %s", name, name, option->value);
        return false;
    }
    if (value && !option->value) {
        complain("%s takes no value", name);
        return false;
    }
    if (!takes(options->command, option)) return true; // the variable serves every command
    Text problem = {0};
    bool applied = option->apply(options, option, value, &problem);
    if (!applied) complain("bad value '%s' for %s: %s", value, name, problem.length ? problem.bytes : "out of memory");
    text_free(&problem);
    return applied;
}

// option: name ['=' value], or name and then value
static bool parse_option(Options *options, char ***rest) {
    const char *argument = *(*rest)++, *equals = strchr(argument, '=');
    Text name = {0};
    text_append(&name, argument, equals ? (size_t)(equals - argument) : strlen(argument));
    bool applied = apply(options, text_string(&name), equals ? equals + 1 : NULL, rest);
    text_free(&name);
    return applied;
}

static bool parse_variable(Options *options) {
    const char *value = getenv(OPTIONS_VARIABLE);
    if (!value || !options->command->takes) return true;
    ShellWords words = {0};
    options->variable_words = strdup(value);
    const char *problem = options->variable_words ? split_words(options->variable_words, &words) : "out of memory";
    if (problem) complain("%s", problem);
    bool is_good = options->reads_variable = !problem;
    for (char **rest = words.items; is_good && *rest;) {
        if (**rest != '-') complain("'%s' is not an option", *rest);
        is_good = **rest == '-' && parse_option(options, &rest);
    }
    options->reads_variable = false;
    if (!is_good) complain("that is in the environment variable " OPTIONS_VARIABLE);
    ARRAY_FREE(&words);
    return is_good;
}

static const Command *find_command(const Command *commands, const char *word) {
    for (const Command *command = commands; word && command->name; command++)
        if (!strcmp(word, command->name)) return command;
    return NULL;
}

// As in "--coverage ./app", which other tools take with no value.
static void explain_taken_program(const Options *options) {
    for (Output output = 0; output < OUTPUT_COUNT && options->command->runs_program; output++)
        if (options->outputs[output] && !access(options->outputs[output], X_OK))
            complain("'%s' was taken for the name of a report; is a file name missing before it?",
                     options->outputs[output]);
}

static bool check_as_a_whole(const Options *options) {
    const Command *command = options->command;
    if (options->wants_help || options->wants_version) return true;
    if (options->operand_count < command->least_operands || options->operand_count > command->most_operands) {
        explain_taken_program(options);
        complain("usage: warpcheck %s %s", command->name, command->operands);
        complain("'warpcheck --help' lists the commands and options");
        return false;
    }
    bool samples = on_real_gpu(options) && options->settings.sample != SAMPLE_OFF;
    if (options->outputs[OUTPUT_CAPTURE] ? !options->settings.capture_kernel && !samples
                                         : options->settings.capture_kernel != NULL) {
        complain("--capture KERNEL and --capture-to FILE go together");
        return false;
    }
    if (on_real_gpu(options) && (options->settings.coverage || options->settings.efficiency)) {
        complain("%s needs the virtual device; leave out --device gpu, or --capture a launch and replay it",
                 options->settings.coverage ? "--coverage" : "--efficiency");
        return false;
    }
    return true;
}

bool options_parse(Options *options, const Command *commands, int argc, char **argv) {
    char **rest = argv + (argc > 0);
    const Command *named = find_command(commands, *rest);
    *options = (Options){.commands = commands,
                         .command = named ? named : commands,
                         .operands = named ? ++rest : rest,
                         .settings = settings_default(),
                         .error_status = STATUS_ERRORS,
                         .print_limit = DEFAULT_PRINT_LIMIT};
    if (!parse_variable(options)) return false;
    for (bool options_ended = false; *rest;) {
        if (options_ended || **rest != '-' || !(*rest)[1]) {
            options->operands[options->operand_count++] = *rest++;
            options_ended |= options->command->runs_program;
        } else if (!strcmp(*rest, "--")) {
            options_ended = true;
            rest++;
        } else if (!parse_option(options, &rest)) {
            return false;
        }
    }
    options->operands[options->operand_count] = NULL;
    options->settings.coverage = options->outputs[OUTPUT_COVERAGE];
    unsigned *checks = &options->settings.checks;
    if (options->settings.debug_host) options->settings.sample = SAMPLE_OFF; // gdb would stop at their page faults
    if (on_real_gpu(options) && options->settings.sample == SAMPLE_OFF) *checks = CHECKS_ON_GPU;
    if (options->checks_named) *checks = options->checks_named;
    *checks = (*checks | options->checks_added) & ~options->checks_removed;
    // With none of their checks, samples would only cost time.
    if (!(*checks & ~CHECKS_ON_GPU) && options->settings.sample == SAMPLE_AUTO) options->settings.sample = SAMPLE_OFF;
    return check_as_a_whole(options);
}

void options_free(Options *options) {
    ARRAY_FREE(&options->suppression_files);
    ARRAY_FREE(&options->gdb_arguments);
    text_free(&options->kernel_filters);
    text_free(&options->capture_kernel);
    free(options->variable_words);
}
