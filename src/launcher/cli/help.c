// --help and the man page.
#include "launcher/cli/commands.h"

#include "launcher/report/report.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { HELP_COLUMN = 29 };

static const char purpose[] = "run a CUDA program, with or without a GPU, and name each bug at its source line";

static const char file_names[] = "In the name of a file that is written, %p is the program's process number, and\n"
                                 "%q{VAR} is that environment variable.";

static const struct {
    const char *status, *meaning;
} statuses[] = {
    {"99", "there is a finding of severity error"},
    {"98", "there is none, but a kernel, a call or a whole process could not be checked"},
    {"125", "bad usage, or warpcheck's own failure"},
    {"126, 127", "the program cannot be executed, or is not found"},
    {"other", "the program's own status, or 128 plus the signal that ended it"},
};

int print_output(Text *out) {
    bool printed = !out->failed && fputs(text_string(out), stdout) >= 0 && !fflush(stdout);
    if (!printed) complain("cannot write to standard output: %s", strerror(out->failed ? ENOMEM : errno));
    text_free(out);
    return printed ? 0 : STATUS_OUR_FAILURE;
}

static const char *before_value(const Option *option) { return option->value && *option->value != '[' ? " " : ""; }

static void help_options(Text *out, unsigned takes) {
    const char *heading = NULL;
    for (const Option *option = option_table; option->name; option++) {
        if (!option->set) heading = option->name;
        if (!(option->set & takes)) continue;
        if (heading) text_printf(out, "\n%s:\n", heading);
        heading = NULL;
        size_t start = out->length;
        text_printf(out, "  %s%s%s", option->name, before_value(option), option->value ? option->value : "");
        text_printf(out, "%*s%s\n", HELP_COLUMN - (int)(out->length - start), "", option->help);
    }
}

int print_help(const Options *options) {
    const Command *command = options->command;
    Text out = {0};
    if (command != options->commands) {
        text_printf(&out, "usage: warpcheck %s %s\n  %s\n", command->name, command->operands, command->summary);
        help_options(&out, command->takes);
        return print_output(&out);
    }
    text_printf(&out, "usage: warpcheck [%s] %s\n  %s\n\nCommands:\n", command->name, command->operands, purpose);
    for (; command->name; command++) text_printf(&out, "  %-*s%s\n", HELP_COLUMN - 2, command->name, command->summary);
    help_options(&out, ~0u);
    text_printf(&out, "\n%s\n\nExit status:\n", file_names);
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        text_printf(&out, "  %-10s%s\n", statuses[i].status, statuses[i].meaning);
    return print_output(&out);
}

static void roff(Text *out, const char *before, const char *text, const char *after) {
    text_printf(out, "%s", before);
    for (; *text; text++) text_printf(out, "%s%c", *text == '-' ? "\\" : "", *text);
    text_printf(out, "%s", after);
}

int manual_command(const Options *options) {
    Text out = {0};
    text_printf(&out, ".TH WARPCHECK 1 \"\" \"warpcheck %s\"\n.SH NAME\nwarpcheck \\- %s\n", WARPCHECK_VERSION,
                purpose);
    text_printf(&out, ".SH SYNOPSIS\n.B warpcheck\n");
    roff(&out, "", options->commands->operands, "\n");
    text_printf(&out,
                ".SH DESCRIPTION\n"
                "warpcheck runs an unmodified program on a virtual GPU, or a real one, and reports faults in memory\n"
                "accesses, calls of the API, initialisation and synchronisation on standard error.\n"
                "Build the program with\n.B nvcc \\-g \\-lineinfo\nto see source lines and names.\n.SH COMMANDS\n");
    for (const Command *command = options->commands; command->name; command++) {
        roff(&out, ".TP\n\\fBwarpcheck ", command->name, "\\fR ");
        roff(&out, "", command->operands, "\n");
        roff(&out, "", command->summary, "\n");
    }
    text_printf(&out, ".SH OPTIONS\n%s\n", file_names);
    for (const Option *option = option_table; option->name; option++) {
        roff(&out, option->set ? ".TP\n\\fB" : ".SS ", option->name, option->set ? "\\fI" : "\n");
        if (!option->set) continue;
        roff(&out, before_value(option), option->value ? option->value : "", "\\fR\n");
        roff(&out, "", option->help, "\n");
    }
    text_printf(&out, ".SH EXIT STATUS\n");
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        text_printf(&out, ".TP\n.B %s\n%s\n", statuses[i].status, statuses[i].meaning);
    text_printf(&out, ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nwhen set and not empty, turns off colour on a terminal\n"
                      ".TP\n.B " OPTIONS_VARIABLE "\noptions that come before those on the command line\n"
                      ".SH SEE ALSO\nThe manual, in share/doc/warpcheck under the installation's prefix.\n");
    return print_output(&out);
}
