#include "engine/options.h"

#include "finding/settings.h"
#include "host/x86_64/isa.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static EngineOptions options;

// The place among `names` of the variable's value, or 0.
static unsigned named_by(const char *variable, const char *const *names, unsigned count) {
    const char *value = getenv(variable) ?: "";
    while (--count && strcmp(names[count], value) != 0) continue;
    return count;
}

static void read_options(void) {
#define X(name, ...) #name,
    static const char *const isas[] = {HOST_ISAS(X)};
#undef X
    static const char *const modes[] = {[COMPILE_EVERYTHING] = "everything", [COMPILE_NOTHING] = "nothing"};
    const Settings *chosen = settings();
    options = (EngineOptions){.isa = max_u64(host_best_isa(), named_by("WARPCHECK_ISA", isas, COUNT_OF(isas))),
                              .compile = named_by("WARPCHECK_COMPILE", modes, COUNT_OF(modes)),
                              .proves = !named_by("WARPCHECK_PROOFS", (const char *[]){"on", "off"}, 2),
                              .dumps_ir = getenv("WARPCHECK_DUMP_IR"),
                              .seed = chosen->seed,
                              .explore = chosen->explore,
                              .jobs = chosen->jobs,
                              .checks = chosen->checks,
                              .strict = chosen->strict,
                              .stats = chosen->stats,
                              .progress = chosen->progress,
                              .debugging = chosen->debug_folder,
                              .launch_skip = chosen->launch_skip,
                              .launch_count = chosen->launch_count};
}

EngineOptions *engine_options(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_options);
    return &options;
}
