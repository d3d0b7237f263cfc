#include "launcher/cli/replay.h"

#include "launcher/cli/run.h"
#include "launcher/process/program.h"
#include "launcher/report/report.h"
#include "model/profile.h"

#include <errno.h>
#include <string.h>

static bool note_architecture(const Record *record, void *architecture, UNUSED Text *problem) {
    if (record->tag == RECORD_LAUNCH) *(unsigned *)architecture = record->launch.architecture;
    return true;
}

int replay_prepare(Options *options, const char *capture, Text *program) {
    Text problem = {0};
    unsigned architecture = 0;
    FILE *file = on_real_gpu(options) ? NULL : fopen(capture, "rbe");
    if (!file)
        text_printf(&problem, "%s", on_real_gpu(options) ? "captures run on the virtual device" : strerror(errno));
    bool is_whole = file && capture_read(file, note_architecture, &architecture, &problem);
    if (file) (void)fclose(file);
    if (!is_whole) complain("cannot replay %s: %s", capture, text_string(&problem));
    text_free(&problem);
    if (!options->device_given) options->settings.device = profile_of_architecture(architecture)->name;
    append_library_path(program, "replay");
    return is_whole ? 0 : STATUS_OUR_FAILURE;
}

int replay_command(const Options *options) {
    Options chosen = *options;
    Text program = {0};
    int status = replay_prepare(&chosen, options->operands[0], &program);
    char *command[] = {(char *)text_string(&program), options->operands[0], NULL};
    if (!status) status = run_checked(&chosen, &(RunPlan){.command = command});
    text_free(&program);
    return status;
}
