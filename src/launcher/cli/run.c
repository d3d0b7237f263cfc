#include "launcher/cli/run.h"

#include "base/clock.h"
#include "inject/environment.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/pytest_plugin.h"
#include "launcher/process/program.h"
#include "launcher/process/real_driver.h"
#include "launcher/server/coverage.h"
#include "launcher/server/server.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    CONSEQUENCE_MILLISECONDS = 100, // how long a finding waits for one that would explain it
    ORPHAN_MILLISECONDS = 1000,     // how long a process that outlives the program has to start using CUDA
    CRASH_STACK_BYTES = 1 << 18,
    CRASH_SECONDS = 10,
};

typedef struct CheckedRun {
    const RunPlan *plan;
    Settings settings;
    Reporter reporter;
    Server server;
    Text path;
    StringList environment;
    sigset_t mask_before;
    int signals;
    pid_t program; // 0 once ended
    bool has_children, stop_waiting;
} CheckedRun;

static const char *quote_command(Report *report, char *const *command) {
    Text line = {0};
    for (; *command; command++) {
        const char *quote = !**command || strpbrk(*command, " \t\n\"$*?;&|<>()") ? "'" : "";
        text_printf(&line, "%s%s%s%s", line.length ? " " : "", quote, *command, quote);
    }
    const char *kept = report_string(report, text_string(&line));
    text_free(&line);
    return kept;
}

PRINTF_LIKE(2) static void assign(CheckedRun *run, const char *format, ...) {
    Text assignment = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&assignment, format, arguments);
    va_end(arguments);
    Report *report = &run->reporter.report;
    report->out_of_memory |=
        assignment.failed || !ARRAY_PUSH(&run->environment, report_string(report, text_string(&assignment)));
    text_free(&assignment);
}

// Gives the path of one of our files, or complains and gives NULL.
static const char *installed(CheckedRun *run, const char *name) {
    Text path = {0};
    append_library_path(&path, name);
    const char *kept = report_string(&run->reporter.report, text_string(&path));
    text_free(&path);
    if (access(kept, R_OK))
        complain("this installation lacks %s: %s", kept, strerror(errno));
    else if (strchr(kept, ':'))
        complain("the loader cannot take a path with a colon; move warpcheck from %s", kept);
    else
        return kept;
    return NULL;
}

static void prepend(CheckedRun *run, const char *variable, const char *item, const char *separator) {
    const char *rest = getenv(variable) ?: "";
    assign(run, "%s=%s%s%s", variable, item, *rest ? separator : "", rest);
}

static bool load_pytest_plugin(CheckedRun *run) {
    const char *folder = installed(run, PYTEST_PLUGIN_FOLDER);
    if (folder) prepend(run, "PYTHONPATH", folder, ":");
    if (folder) prepend(run, "PYTEST_PLUGINS", PYTEST_PLUGIN, ",");
    return folder;
}

// The engine opens Zydis as we do here, and goes on without it.
static void name_missing_compiler(void) {
#ifdef ZYDIS_SONAME
    if (!dlopen(ZYDIS_SONAME, RTLD_LAZY))
        complain("kernels run more slowly, because " ZYDIS_SONAME " is not installed");
#else
    complain("kernels run more slowly, because warpcheck was built without Zydis 4");
#endif
}

static bool build_environment(CheckedRun *run) {
    bool on_gpu = on_real_gpu(run->reporter.options);
    if (run->reporter.options->settings.stats) name_missing_compiler();
    const char *no_driver = on_gpu ? real_driver_announce() : NULL;
    if (no_driver) {
        complain("%s", no_driver);
        return false;
    }
    const char *module = installed(run, AUDIT_MODULE), *others = getenv("LD_AUDIT");
    const char *libraries = module ? installed(run, on_gpu ? "gpu" : "") : NULL;
    const char *runtime = !libraries ? NULL : on_gpu ? "" : installed(run, "libwarpcheck.so");
    if (!runtime) return false;
    // Inside another run, the module that is there already reads our variables.
    if (!others || !*others)
        assign(run, "LD_AUDIT=%s", module);
    else if (!strstr(others, AUDIT_MODULE_MARK))
        assign(run, "LD_AUDIT=%s:%s", module, others);
    assign(run, LIBRARIES_VARIABLE "=%s", libraries);
    assign(run, RUNTIME_VARIABLE "=%s", runtime);
    if (!getenv(NVTX_VARIABLE))
        assign(run, NVTX_VARIABLE "=%s/%s", libraries, on_gpu ? "libcuda.so.1" : "libwarpcheck.so");
    assign(run, CHANNEL_VARIABLE "=%s", run->server.name);
    if (run->reporter.options->torch_kernels) assign(run, "WARPCHECK_TORCH_KERNELS=1");
    assign(run, LAUNCHER_VARIABLE "=%d", getpid());
    return !command_takes_pytest_plugin(run->plan->command) || load_pytest_plugin(run);
}

// The program may change its folder before it captures.
static bool place_capture(CheckedRun *run) {
    if (!run->reporter.options->outputs[OUTPUT_CAPTURE]) return true;
    const char *name = run->reporter.paths[OUTPUT_CAPTURE] ?: "";
    char folder[PATH_MAX];
    Text path = {0};
    if (!strcmp(name, "-")) {
        text_printf(&path, "/proc/%d/fd/", getpid());
        name = "1";
    } else if (*name != '/' && getcwd(folder, sizeof folder)) {
        text_printf(&path, "%s/", folder);
    }
    text_printf(&path, "%s", name);
    run->settings.capture_file =
        path.failed ? NULL : arena_string(&run->reporter.report.arena, path.bytes, path.length);
    text_free(&path);
    if (!run->settings.capture_file) complain("out of memory");
    return run->settings.capture_file;
}

static bool take_signals(CheckedRun *run) {
    static const int handled[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++) sigaddset(&set, handled[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, &run->mask_before);
    run->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    // Orphans become ours, which is how we know that the last process of the run has ended.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return run->signals >= 0;
}

static void reap(CheckedRun *run) {
    Report *report = &run->reporter.report;
    int status;
    pid_t ended;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        if (ended != run->program) continue;
        run->program = 0;
        if (run->server.stopping.has_killed && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) continue;
        report->program_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        report->program_status =
            report->program_signal ? STATUS_SIGNAL_BASE + report->program_signal : WEXITSTATUS(status);
    }
    run->has_children = ended == 0;
}

static void handle_signals(CheckedRun *run) {
    for (struct signalfd_siginfo info; read(run->signals, &info, sizeof info) == sizeof info;) {
        int number = (int)info.ssi_signo;
        bool from_keyboard = info.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
        if (number == SIGCHLD || number == SIGPIPE || number == SIGXFSZ || (from_keyboard && run->plan->interactive))
            continue;
        // What the terminal sends, it has sent to the program too.
        if (run->program && !from_keyboard) kill(run->program, number);
        run->stop_waiting |= !run->program;
    }
    reap(run);
}

// Gives the time to look again. A run with thousands of threads is looked at less often, so as not to slow it.
static int64_t scan_processes(CheckedRun *run) {
    enum { SHARE_OF_TIME = 30 };
    clock_t before = clock();
    server_scan_processes(&run->server);
    int64_t pause = (clock() - before) * SHARE_OF_TIME * 1000 / CLOCKS_PER_SEC;
    return monotonic_milliseconds() + (int64_t)min_u64(max_u64(pause, SCAN_MILLISECONDS), UNREACHABLE_MILLISECONDS / 2);
}

// Serves until the program has ended, and with it every process that uses CUDA.
static void supervise(CheckedRun *run) {
    Reporter *reporter = &run->reporter;
    int64_t last_in_use = 0, waiting_since = 0, next_scan = monotonic_milliseconds() + SCAN_MILLISECONDS;
    int64_t began = monotonic_milliseconds(), time_limit = reporter->options->time_limit;
    for (run->has_children = true; run->has_children && !run->stop_waiting;) {
        int64_t now = monotonic_milliseconds();
        if (reporter->first_unseen == reporter->report.findings.count) waiting_since = now;
        if (now - waiting_since >= CONSEQUENCE_MILLISECONDS) reporter_print_new(reporter);
        if (now >= next_scan) next_scan = scan_processes(run);
        bool in_use = run->program || run->server.connections.count;
        if (!in_use && now - last_in_use >= ORPHAN_MILLISECONDS) break;
        if (in_use && time_limit && now - began >= time_limit)
            stopping_ask(&run->server.stopping, run->server.counters, STOP_AT_TIME_LIMIT);
        stopping_step(&run->server.stopping, run->server.counters, now);
        bool idle = in_use && reporter->first_unseen == reporter->report.findings.count;
        if (server_step(&run->server, run->signals, (int)min_u64(next_scan - now, SCAN_MILLISECONDS)))
            handle_signals(run);
        if (in_use) last_in_use = monotonic_milliseconds();
        if (idle) waiting_since = monotonic_milliseconds();
    }
}

static int conclude(CheckedRun *run) {
    Report *report = &run->reporter.report;
    server_collect(&run->server);
    report->stopped = run->server.stopping.cause;
    report->left_running = run->has_children && !run->server.stopping.has_killed;
    if (report->left_running)
        report_note(report, &report->unchecked, "processes that were still running after the program");
    untraced_report(&run->server.untraced);
    if (!run->server.entered && !report->program_signal && !report->stopped) {
        report->not_entered = true;
        report_note(report, &report->unchecked, "%s could not be checked: %s", run->plan->command[0],
                    program_why_not_entered(text_string(&run->path)));
    }
    coverage_sum_up(report, run->reporter.options, run->server.counters, run->plan->interactive);
    return reporter_finish(&run->reporter);
}

static CheckedRun *crashing_run;

// Little here is safe in a handler, but the findings so far are worth the attempt; the alarm ends one that hangs.
static void on_crash(int number) {
    Report *report = &crashing_run->reporter.report;
    alarm(CRASH_SECONDS);
    report_note(report, &report->failures, "the launcher crashed (%s); this is a bug in warpcheck", strsignal(number));
    server_stop_listening(&crashing_run->server);
    server_collect(&crashing_run->server);
    _exit(reporter_finish(&crashing_run->reporter));
}

static void guard_against_crashes(CheckedRun *run) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    static char stack[CRASH_STACK_BYTES];
    crashing_run = run;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_handler = run ? on_crash : SIG_DFL, .sa_flags = SA_ONSTACK | SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(crashes); i++) sigaction(crashes[i], &action, NULL);
}

// Each process of the run takes one of ours. The program has been forked, and keeps the limit that it was given.
static void allow_many_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

// Ends a run whose program never started. A report that was asked for says why, and so cannot pass for clean.
static int give_up(CheckedRun *run, int status, const char *reason) {
    Report *report = &run->reporter.report;
    report->not_entered = report->saw_no_cuda = true;
    report->program_status = status == STATUS_INCOMPLETE ? 0 : status;
    report_note(report, &report->unchecked, "%s", reason);
    run->reporter.never_ran = true;
    complain("%s", reason);
    return reporter_finish(&run->reporter) == STATUS_OUR_FAILURE ? STATUS_OUR_FAILURE : status;
}

static int give_up_on_exec(CheckedRun *run, const char *name, int error) {
    Text reason = {0};
    text_printf(&reason, "cannot execute %s: %s", name,
                error == ENOENT ? "its interpreter is not found" : strerror(error));
    int status = give_up(run, STATUS_CANNOT_EXECUTE, text_string(&reason));
    text_free(&reason);
    return status;
}

static int start_and_serve(CheckedRun *run) {
    char *const *command = run->plan->command;
    ChildProcess child;
    if (!take_signals(run) || !server_open(&run->server, &run->reporter, &run->settings)) {
        complain("cannot set up the run: %s", strerror(errno));
        return STATUS_OUR_FAILURE;
    }
    if (!build_environment(run)) return STATUS_OUR_FAILURE;
    if (run->settings.stop_on_error || run->reporter.options->time_limit)
        descendants_list(&run->server.stopping.outsiders);
    if (!child_prepare(&child, text_string(&run->path), command, &run->environment, &run->mask_before)) {
        complain("cannot start a process: %s", strerror(errno));
        return STATUS_OUR_FAILURE;
    }
    if (!reporter_open(&run->reporter, child.pid) || !place_capture(run)) {
        child_cancel(&child);
        return STATUS_OUR_FAILURE;
    }
    run->program = run->server.program = child.pid;
    run->server.prints_at_once = run->plan->interactive;
    int error = child_release(&child);
    if (error) return give_up_on_exec(run, command[0], error);

    allow_many_descriptors();
    guard_against_crashes(run);
    supervise(run);
    int status = conclude(run);
    guard_against_crashes(NULL);
    return status;
}

static void settle_checks(CheckedRun *run) {
    Report *report = &run->reporter.report;
    unsigned possible = on_real_gpu(run->reporter.options) && run->settings.sample == SAMPLE_OFF ? CHECKS_ON_GPU : ~0u;
    FOR_EACH_BIT (check, run->settings.checks & ~possible)
        report_note(report, &report->unchecked, "%s, which on a real GPU needs samples", check_names[check]);
    report->checks = run->settings.checks &= possible;
    report->device = run->settings.device;
}

// As in "--coverage python app.py". Gives that word, or NULL.
static const char *program_taken_for_tracefile(const Options *options) {
    const char *name = options->outputs[OUTPUT_COVERAGE];
    Text path = {0};
    bool is_program = name && !program_locate(name, &path);
    text_free(&path);
    return is_program ? name : NULL;
}

int run_checked(const Options *options, const RunPlan *plan) {
    CheckedRun run = {plan, options->settings, .signals = -1};
    const char *terminal = getenv("TERM");
    run.settings.progress = !plan->interactive && isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
    int status = STATUS_OUR_FAILURE;
    Text problem = {0};
    if (reporter_start(&run.reporter, options)) {
        settle_checks(&run);
        run.reporter.report.command = quote_command(&run.reporter.report, options->operands);
        int refusal = program_find(options, plan->command[0], &run.path, &problem);
        const char *generated = options->outputs[OUTPUT_SUPPRESSIONS];
        if (refusal && generated && !*generated && options->operand_count > 1)
            text_printf(&problem, "; to name a file of suppressions, write --gen-suppressions=FILE");
        run.reporter.never_ran = refusal;
        run.reporter.program = run.path.bytes;
        const char *taken = refusal ? program_taken_for_tracefile(options) : NULL;
        if (!refusal)
            status = start_and_serve(&run);
        else if (taken)
            complain("%s; --coverage took '%s' for its FILE, so is a file name missing before it?",
                     text_string(&problem), taken);
        else if (reporter_open(&run.reporter, getpid()))
            status = give_up(&run, refusal, text_string(&problem));
    }
    if (run.server.reporter) server_close(&run.server);
    if (run.signals >= 0) close(run.signals);
    reporter_free(&run.reporter);
    ARRAY_FREE(&run.environment);
    text_free(&run.path);
    text_free(&problem);
    return status;
}

int run_command(const Options *options) { return run_checked(options, &(RunPlan){.command = options->operands}); }
