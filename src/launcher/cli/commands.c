#include "launcher/cli/commands.h"

#include "launcher/cli/replay.h"

#define ANY SIZE_MAX

// The first is what runs when no command is named.
const Command command_table[] = {
    {"run", "[OPTIONS] [--] PROGRAM [ARGS...]", "run a program and check it", run_command, TAKES_RUN | TAKES_STOPS, 1,
     ANY, true},
    {"debug", "[OPTIONS] PROGRAM [ARGS...]", "run a program in gdb, with the same checks", debug_command,
     TAKES_RUN | TAKES_GDB, 0, ANY, true},
    {"replay", "[OPTIONS] CAPTURE", "check one captured launch on the virtual device", replay_command,
     TAKES_RUN | TAKES_STOPS, 1, 1},
    {"inspect", "[OPTIONS] FILES...", "show the device code in files, which cards can run it, and their word sizes",
     inspect_command, TAKES_DEVICE | TAKES_JSON, 1, ANY, .json = JSON_OF_INSPECTION},
    {"devices", "", "list the cards that the virtual device can be", devices_command},
    {"explain", "[KIND | MESSAGE]", "explain a kind of finding, a CUDA error, or a message that you paste",
     explain_command, 0, 0, ANY},
    {"report", "[OPTIONS] FILES...", "merge JSON reports, and write them in any format", report_command,
     TAKES_JSON | TAKES_REPORTS, 1, ANY, .json = JSON_MERGED},
    {"completions", "SHELL", "print completions for bash, zsh or fish", completions_command, 0, 1, 1},
    {"manual", "", "print the man page", manual_command},
    {0},
};
