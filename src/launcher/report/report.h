// All that one run found, or several runs together, with each bug once. It is not thread-safe.
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "base/text.h"
#include "finding/exit_status.h"
#include "finding/finding.h"
#include "finding/launch_notes.h"
#include "launcher/report/measured.h"

typedef struct ReportFrame {
    const char *file, *function; // NULL where unknown
    uint32_t line, column;
    const char *object; // the program or library; NULL in device code
    uint64_t address;
    bool is_users;
    uint32_t ptx_line; // in device code with no source line; else 0
} ReportFrame;

typedef struct ReportLocation {
    Role role;
    const char *label;
    const ReportFrame *frames; // innermost first
    size_t frame_count;
    const char *source; // the text of the line, or NULL; report_add reads it if it is not given
    // Set by report_add: the innermost frame in the user's own code, and its index. Where there is no such frame, `at`
    // names a function at most.
    ReportFrame at;
    size_t depth;
} ReportLocation;

enum { OTHER_MESSAGES = 8 };

// A consequence follows from another finding, and is mentioned only there.
typedef enum FindingState { FINDING_ACTIVE, FINDING_SUPPRESSED, FINDING_IS_CONSEQUENCE } FindingState;

typedef struct ReportFinding {
    FindingKind kind;
    Severity severity;
    uint64_t count;
    const char *message, *details, *hint;       // never NULL
    const char *process;                        // the first that had it; NULL for the program itself
    const char *other_messages[OTHER_MESSAGES]; // of findings that were folded into this one
    size_t other_message_count;
    ReportLocation locations[FINDING_LOCATIONS];
    size_t location_count;
    FindingExtent extent;
    uint64_t fingerprint; // stays the same when lines move; report_add makes it if it is 0
    uint64_t count_shown; // what `count` was when the finding was printed
    FindingState state;
} ReportFinding;

typedef struct KernelStats {
    const char *name;
    uint64_t launches, nanoseconds, warp_instructions;
    uint64_t unfinished;                                  // of the launches
    uint64_t compiled_instructions, decoded_instructions; // the most that any launch had
    uint64_t race_checked, judged_accesses;               // launches, and what no proof cleared in them
} KernelStats;

static inline KernelStats stats_of_launch(const char *kernel, LaunchFigures figures) {
    return (KernelStats){kernel,
                         1,
                         figures.nanoseconds,
                         figures.warp_instructions,
                         0,
                         figures.compiled_instructions,
                         figures.decoded_instructions,
                         figures.checks_races,
                         figures.judged_accesses};
}

// Why warpcheck itself ended a run early.
typedef enum StopCause { STOP_NONE, STOP_AT_ERROR, STOP_AT_TIME_LIMIT, STOP_CAUSE_COUNT } StopCause;
extern const char *const stop_options[STOP_CAUSE_COUNT]; // the option that asks for each

// One of the exceptions in check/quirks.def, though a report of another release may name others.
typedef struct QuirkUse {
    const char *name, *reason;
    uint64_t count; // of places in the code, added over processes and runs
} QuirkUse;

typedef ARRAY(const char *) Sentences;

// The rest of `total` were left out of the costly checks.
typedef struct LaunchCounts {
    uint64_t total, checked;
    uint64_t uncheckable; // kernels that a real GPU ran as they were
    uint64_t unfinished;
    uint64_t lost; // those of the unfinished whose process ended abruptly
    // Those on a real GPU that the virtual device ran too, how many of their blocks it ended, and how many they had.
    uint64_t sampled, sampled_blocks, blocks_of_sampled;
} LaunchCounts;

// Reports that lack the field `used_cuda` are known by this sentence, so it never changes.
#define NO_CUDA_SENTENCE "the whole run, since no process was seen to use CUDA"

// A zeroed Report is empty and ready. All that it points to lives in its arena, or longer.
typedef struct Report {
    Arena arena;
    const char *device, *command;
    const char *source_root; // NULL to take the repository that holds each file
    unsigned checks;
    int program_status, program_signal;
    bool not_entered; // the reason is in `unchecked`
    bool saw_no_cuda;
    bool had_no_device; // some process
    bool left_running;  // some processes, which may yet use CUDA
    StopCause stopped;
    LaunchCounts launches;
    ARRAY(ReportFinding *) findings;
    Sentences unchecked, failures, unused_suppressions;
    ARRAY(KernelStats *) kernels;
    ARRAY(QuirkUse) quirks;
    Measured measured;
    bool is_merged;
    uint64_t suppressed_before; // in the reports that were merged into this one
    bool out_of_memory;
    Map by_identity, by_fingerprint, by_kernel, sentences, sources;
} Report;

// When memory runs out these note it in the report, and give "" or NULL.
const char *report_string(Report *report, const char *text); // NULL stays NULL
void *report_alloc(Report *report, size_t count, size_t size);

// Adds a copy of the record, or folds it into an earlier one of the same kind at the same line. Gives the one that is
// kept, or NULL when memory runs out.
ReportFinding *report_add(Report *report, const ReportFinding *finding);

// Whether a finding of this kind can turn out to follow from one that is added later.
bool may_be_consequence(FindingKind kind);

// Adds a sentence to one of the report's lists, unless it is there.
PRINTF_LIKE(3) void report_note(Report *report, Sentences *list, const char *format, ...);
void report_kernel(Report *report, KernelStats stats);
void report_quirk(Report *report, QuirkUse use);

size_t report_count(const Report *report, Severity severity); // of findings that stand
uint64_t report_suppressed(const Report *report);
bool report_lacked_a_device(const Report *report); // so that no kernel was launched
bool report_is_incomplete(const Report *report);   // even where errors give it another verdict
const char *report_verdict(const Report *report);
int report_exit_status(const Report *report, int error_status); // with 0, errors leave the status alone
void report_free(Report *report);

// Sets each location's `at`, and puts the user's own code first. report_add does this.
void finding_choose_places(ReportFinding *finding);
// The first location's frame, or an empty one.
const ReportFrame *finding_place(const ReportFinding *finding);

// Appends the name with <*> for its template arguments. A template's instances share their findings, and which of them
// comes first may differ from run to run.
void append_any_instance(Text *out, const char *function);

// Gives the index of `name` among `names`, or -1.
int name_index(const char *name, const char *const *names, size_t count);
