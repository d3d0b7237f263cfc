// `warpcheck debug`: runs a program under gdb.
#include "launcher/cli/commands.h"
#include "launcher/cli/replay.h"
#include "launcher/cli/run.h"
#include "launcher/process/program.h"
#include "launcher/report/report.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>

// gdb's script finds the private folder by this.
#define FOLDER_VARIABLE "WARPCHECK_DEBUG_FOLDER"

typedef struct Debugging {
    Options options;
    Text gdb, script, session, folder, program;
    StringList command;
    bool failed;
} Debugging;

static void add_word(Debugging *debugging, const char *word) {
    debugging->failed |= !ARRAY_PUSH(&debugging->command, word);
}

static void add_gdb(Debugging *debugging) {
    append_library_path(&debugging->script, "gdb/start.py");
    add_word(debugging, text_string(&debugging->gdb));
    add_word(debugging, "-q");
    add_word(debugging, "-x");
    add_word(debugging, text_string(&debugging->script));
    ARRAY_EACH (word, &debugging->options.gdb_arguments) add_word(debugging, *word);
}

static int run_with_program(Debugging *debugging) {
    const Options *options = &debugging->options;
    for (size_t i = 0; i <= options->operand_count; i++)
        add_word(debugging, i || !options->operand_count ? options->operands[i] : text_string(&debugging->program));
    if (debugging->failed) {
        complain("out of memory");
        return STATUS_OUR_FAILURE;
    }
    return run_checked(options, &(RunPlan){(char *const *)debugging->command.items, .interactive = true});
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind, UNUSED struct FTW *walk) {
    return remove(path);
}

static int run_session(Debugging *debugging) {
    const char *temporary = socket_folder();
    text_printf(&debugging->folder, "%s/warpcheck-XXXXXX", temporary);
    char *folder = debugging->folder.bytes, count[24];
    if (!folder || !mkdtemp(folder) || setenv(FOLDER_VARIABLE, folder, true)) {
        complain("cannot make a private folder in %s: %s", temporary, strerror(errno));
        return STATUS_OUR_FAILURE;
    }
    if (!debugging->options.settings.debug_host) debugging->options.settings.debug_folder = folder;
    append_library_path(&debugging->session, "debug-session");
    add_word(debugging, text_string(&debugging->session));
    add_word(debugging, folder);
    add_word(debugging, count);
    size_t first = debugging->command.count;
    add_gdb(debugging);
    snprintf(count, sizeof count, "%zu", debugging->command.count - first);
    int status = run_with_program(debugging);
    nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    return status;
}

// An editor names the program later, over gdb's machine interface.
static bool is_for_editor(const Options *options) {
    ARRAY_EACH (word, &options->gdb_arguments)
        if (!strcmp(*word, "--interpreter")) return true;
    return false;
}

static int find_programs(Debugging *debugging, Text *problem) {
    const Options *options = &debugging->options;
    if (!options->operand_count && !is_for_editor(options)) {
        text_printf(problem, "usage: warpcheck %s %s", options->command->name, options->command->operands);
        return STATUS_OUR_FAILURE;
    }
    if (on_real_gpu(options) && !options->settings.debug_host) {
        text_printf(problem, "kernels are debugged on the virtual device; leave out --device gpu, or --capture a "
                             "launch there and debug the capture");
        return STATUS_OUR_FAILURE;
    }
    if (program_find(options, "gdb", &debugging->gdb, problem)) {
        problem->length = 0;
        text_printf(problem, "gdb is not installed, or not on PATH; get it with 'sudo apt install gdb' or "
                             "'sudo dnf install gdb'");
        return STATUS_OUR_FAILURE;
    }
    return options->operand_count ? program_find(options, options->operands[0], &debugging->program, problem) : 0;
}

int debug_command(const Options *options) {
    Debugging debugging = {*options};
    Text problem = {0};
    // A capture is debugged as the program that replays it.
    Text replayer = {0};
    char *replay[] = {NULL, options->operands[0], NULL};
    if (options->operand_count == 1 && is_capture(replay[1])) {
        if (replay_prepare(&debugging.options, replay[1], &replayer)) {
            text_free(&replayer);
            return STATUS_OUR_FAILURE;
        }
        replay[0] = (char *)text_string(&replayer);
        debugging.options.operands = replay;
        debugging.options.operand_count = 2;
    }
    int status = find_programs(&debugging, &problem);
    if (status)
        complain("%s", text_string(&problem));
    else
        status = run_session(&debugging);
    Text *texts[] = {&problem,           &replayer,         &debugging.gdb,    &debugging.script,
                     &debugging.session, &debugging.folder, &debugging.program};
    for (size_t i = 0; i < COUNT_OF(texts); i++) text_free(texts[i]);
    ARRAY_FREE(&debugging.command);
    return status;
}
