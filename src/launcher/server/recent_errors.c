#include "launcher/server/recent_errors.h"

#include "launcher/process/descendants.h"
#include "launcher/report/source.h"
#include "launcher/report/terminal.h"

static bool is_runner(const RecentErrors *recent, pid_t process) {
    ARRAY_EACH (runner, &recent->runners)
        if (*runner == process) return true;
    return false;
}

bool recent_errors_note(RecentErrors *recent, pid_t process, RecentFinding finding) {
    if (!recent->runners.count || finding.as_sent.severity != SEVERITY_ERROR) return true;
    while (process > 0 && !is_runner(recent, process)) process = parent_of(process);
    finding.runner = process;
    return process <= 0 || ARRAY_PUSH(&recent->findings, finding);
}

static void append_finding(Text *out, Report *report, ReportFinding *finding) {
    finding_choose_places(finding);
    for (ReportLocation *location = finding->locations; location < finding->locations + finding->location_count;
         location++)
        if (location->at.file) location->source = source_line(report, location->at.file, location->at.line);
    terminal_finding(out, finding, (TerminalStyle){0});
}

bool recent_errors_tell(RecentErrors *recent, Report *report, pid_t runner, Text *out) {
    ARRAY_EACH (each, &recent->findings) {
        uint64_t count = 1 + (each->repeats ? __atomic_load_n(each->repeats, __ATOMIC_RELAXED) : 0);
        if (each->runner != runner || count == each->told || each->kept->state != FINDING_ACTIVE) continue;
        if (each->told) text_printf(out, "this came up again; the details are those of an earlier test:\n");
        append_finding(out, report, &each->as_sent);
        each->told = count;
    }
    return !out->failed && (is_runner(recent, runner) || ARRAY_PUSH(&recent->runners, runner));
}

void recent_errors_free(RecentErrors *recent) {
    ARRAY_FREE(&recent->runners);
    ARRAY_FREE(&recent->findings);
}
