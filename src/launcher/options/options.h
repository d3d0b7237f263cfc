// The command line. Parsing, --help, the man page and the shells' completions all come from two tables: the commands,
// in cli/commands.c, and the options, in option_table.c.
#pragma once

#include "base/array.h"
#include "base/text.h"
#include "finding/settings.h"

#define OPTIONS_VARIABLE "WARPCHECK_OPTIONS"

// The sets of options that a command can take.
enum {
    TAKES_DEVICE = 1 << 0,
    TAKES_JSON = 1 << 1,
    TAKES_REPORTS = 1 << 2,
    TAKES_CHECKS = 1 << 3,
    TAKES_GDB = 1 << 4,
    TAKES_HELP = 1 << 5, // all do
    TAKES_STOPS = 1 << 6,
    TAKES_RUN = TAKES_DEVICE | TAKES_JSON | TAKES_REPORTS | TAKES_CHECKS,
};

typedef enum Output {
    OUTPUT_LOG,
    OUTPUT_JSON,
    OUTPUT_SARIF,
    OUTPUT_HTML,
    OUTPUT_COVERAGE,
    OUTPUT_SUPPRESSIONS,
    OUTPUT_CAPTURE,
    OUTPUT_COUNT
} Output;

typedef ARRAY(const char *) StringList;

typedef struct Options {
    const struct Command *commands, *command; // the table, and the row that was chosen
    char **operands;                          // ends with NULL
    size_t operand_count;

    Settings settings;
    bool device_given;
    const char *outputs[OUTPUT_COUNT]; // as typed, with %p and %q{VAR} still in them; "" stands for the log
    StringList suppression_files;
    const char *source_root;
    uint64_t error_status, print_limit;
    int64_t time_limit; // in milliseconds; 0 for none
    bool torch_kernels, application_only, sanitizer_marks;
    StringList gdb_arguments; // gdb's options with their values, in order

    // What settings.checks and the kernel filters are worked out from.
    unsigned checks_named, checks_added, checks_removed;
    Text kernel_filters, capture_kernel;
    bool wants_help, wants_version;

    char *variable_words; // a copy of OPTIONS_VARIABLE, into which values point
    bool reads_variable;  // for the time being
} Options;

// What a command writes with --json.
typedef enum JsonKind { JSON_OF_RUN, JSON_OF_INSPECTION, JSON_MERGED } JsonKind;

typedef struct Command {
    const char *name, *operands, *summary;
    int (*run)(const Options *options); // gives the exit status
    unsigned takes;
    size_t least_operands, most_operands;
    bool runs_program; // then all that follows its first operand is the program's
    JsonKind json;
} Command;

typedef struct Option Option;

// Takes the value, which is NULL if there is none. On refusing it, says what would do.
typedef bool OptionSetter(Options *options, const Option *option, const char *value, Text *problem);

struct Option {
    const char *name;  // with its dashes
    const char *value; // what stands for its value in help; NULL for none; "[=FILE]" for one that may be left out
    const char *help;
    unsigned set; // one of TAKES_*; 0 makes this row a heading
    OptionSetter *apply;
    size_t field; // an offset in Options, for the setters that many options share
    uint64_t least, most;
    void (*list_choices)(StringList *choices); // NULL unless the value is one of a few words
};

// Each table ends with a row that has no name.
extern const Option option_table[];
extern const Option foreign_options[]; // compute-sanitizer's that mean nothing here; `help` says why

// Fills a zeroed Options from OPTIONS_VARIABLE and then argv, and may reorder argv. On bad usage it complains and gives
// false.
MUST_CHECK bool options_parse(Options *options, const Command *commands, int argc, char **argv);
void options_free(Options *options);

const char *command_spelled_like(const Command *commands, const char *word); // NULL if none is close

static inline bool on_real_gpu(const Options *options) { return !__builtin_strcmp(options->settings.device, "gpu"); }

// Prints "warpcheck: " and the words on standard error, as text whatever bytes they hold.
PRINTF_LIKE(1) void complain(const char *format, ...);
