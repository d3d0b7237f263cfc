#include "launcher/report/report.h"

#include "launcher/report/source.h"

#include <ctype.h>
#include <string.h>

const char *const stop_options[STOP_CAUSE_COUNT] = {"", "--stop-on-error", "--time-limit"};

void *report_alloc(Report *report, size_t count, size_t size) {
    void *memory = arena_alloc(&report->arena, max_u64(count, 1), size);
    report->out_of_memory |= !memory;
    return memory;
}

const char *report_string(Report *report, const char *text) {
    if (!text) return NULL;
    const char *copy = arena_string(&report->arena, text, strlen(text));
    report->out_of_memory |= !copy;
    return copy ? copy : "";
}

int name_index(const char *name, const char *const *names, size_t count) {
    for (size_t i = 0; name && i < count; i++)
        if (!strcmp(name, names[i])) return (int)i;
    return -1;
}

const ReportFrame *finding_place(const ReportFinding *finding) { return &finding->locations[0].at; }

static void choose_frame(ReportLocation *location) {
    int best = 0;
    location->at = (ReportFrame){0};
    for (size_t i = 0; i < location->frame_count; i++) {
        const ReportFrame *frame = &location->frames[i];
        int rank = !frame->is_users ? 1 : !frame->file ? 2 : 3;
        if (rank <= best) continue;
        best = rank;
        location->at = *frame;
        location->depth = i;
    }
    if (!location->at.is_users) location->at.file = NULL;
    if (!location->at.file) location->at.line = location->at.column = 0;
}

// A bug that shows in a kernel of Thrust's is mended where the user called Thrust, so that place goes first.
static void lead_with_users_code(ReportFinding *finding) {
    if (finding_place(finding)->is_users) return;
    for (size_t i = 1; i < finding->location_count; i++) {
        ReportLocation location = finding->locations[i];
        if (!location.at.file || (location.role != ROLE_LAUNCH && location.role != ROLE_CALL)) continue;
        memmove(finding->locations + 1, finding->locations, i * sizeof location);
        finding->locations[0] = location;
        return;
    }
}

void finding_choose_places(ReportFinding *finding) {
    for (size_t i = 0; i < finding->location_count; i++) choose_frame(&finding->locations[i]);
    lead_with_users_code(finding);
}

static uint64_t hash_place(const ReportFrame *frame) {
    if (frame->file) return hash_mix(hash_string(0, frame->file), frame->line);
    return hash_mix(hash_string(0, frame->function), frame->address);
}

// Two findings are one bug when this agrees. The sides of a race are added, so that their order does not matter.
static uint64_t identity_of(const ReportFinding *finding) {
    const ReportFrame *place = finding_place(finding);
    uint64_t identity = hash_place(place);
    for (size_t i = 1; i < finding->location_count; i++)
        if (finding->locations[i].role == ROLE_OTHER_ACCESS) identity += hash_place(&finding->locations[i].at);
    if (!place->file && finding->kind == KIND_UNSUPPORTED) identity = 0;
    if ((!place->file && !place->address) || finding->kind == KIND_UNSUPPORTED)
        identity = hash_string(identity, finding->message);
    return hash_mix(hash_mix(identity, finding->kind), finding->severity);
}

void append_any_instance(Text *out, const char *function) {
    for (const char *next = function; *next; next++) {
        const char *close = next;
        for (size_t depth = *next == '<'; depth && *++close;) depth += (*close == '<') - (*close == '>');
        if (!*close) {
            text_printf(out, "%s", next);
            return;
        }
        text_printf(out, "%c%s", *next, close > next ? "*>" : "");
        next = close;
    }
}

// It leaves out line numbers, spacing, template arguments and where the repository lies. Lines that read alike are told
// apart by order.
static uint64_t fingerprint_of(Report *report, const ReportFinding *finding) {
    const ReportFrame *place = finding_place(finding);
    Text function = {0};
    if (place->function) append_any_instance(&function, place->function);
    uint64_t hash = hash_string(hash_string(0, kind_names[finding->kind]), function.bytes);
    report->out_of_memory |= function.failed;
    text_free(&function);
    if (place->file) hash = hash_string(hash, source_relative_path(report, place->file));
    for (const char *next = finding->locations[0].source; next && *next; next++)
        if (!isspace((unsigned char)*next)) hash = hash_mix(hash, (unsigned char)*next);
    return hash;
}

static void fold(ReportFinding *kept, const char *message) {
    if (strcmp(message, kept->message) != 0 && kept->other_message_count < OTHER_MESSAGES &&
        name_index(message, kept->other_messages, kept->other_message_count) < 0)
        kept->other_messages[kept->other_message_count++] = message;
}

bool may_be_consequence(FindingKind kind) { return kind == KIND_UNINITIALIZED_READ; }

static bool is_race(FindingKind kind) { return kind == KIND_DATA_RACE || kind == KIND_STREAM_RACE; }

static bool accesses_at(const ReportFinding *finding, const ReportFrame *place) {
    for (size_t i = 0; i < finding->location_count && place->file; i++) {
        const ReportLocation *location = &finding->locations[i];
        if ((location->role == ROLE_ACCESS || location->role == ROLE_OTHER_ACCESS) && location->at.file &&
            location->at.line == place->line && !strcmp(location->at.file, place->file))
            return true;
    }
    return false;
}

// A read that lost a race finds nothing written yet. Of a race and a fault of a barrier, either may be the cause.
static bool follows_from(const ReportFinding *effect, const ReportFinding *cause) {
    return cause->severity <= effect->severity && effect->kind == KIND_UNINITIALIZED_READ && is_race(cause->kind) &&
           accesses_at(cause, finding_place(effect));
}

static void fold_if_consequence(ReportFinding *effect, ReportFinding *cause) {
    if (effect->state != FINDING_ACTIVE || !follows_from(effect, cause)) return;
    effect->state = FINDING_IS_CONSEQUENCE;
    fold(cause, effect->message);
}

static void fold_consequences(Report *report, ReportFinding *added) {
    if (!may_be_consequence(added->kind) && !is_race(added->kind)) return;
    ARRAY_EACH (earlier, &report->findings) {
        fold_if_consequence(added, *earlier);
        fold_if_consequence(*earlier, added);
    }
}

ReportFinding *report_add(Report *report, const ReportFinding *finding) {
    ReportFinding added = *finding;
    finding_choose_places(&added);
    uint64_t identity = identity_of(&added);
    ReportFinding *kept = map_get(&report->by_identity, identity);
    if (kept) {
        kept->count += min_u64(added.count, INT64_MAX - kept->count);
        fold(kept, added.message);
        for (size_t i = 0; i < added.other_message_count; i++) fold(kept, added.other_messages[i]);
        return kept;
    }
    for (size_t i = 0; i < added.location_count; i++) {
        ReportLocation *location = &added.locations[i];
        if (!location->source && location->at.file)
            location->source = source_line(report, location->at.file, location->at.line);
    }
    if (!added.fingerprint) added.fingerprint = fingerprint_of(report, &added);
    while (map_get(&report->by_fingerprint, added.fingerprint)) added.fingerprint = hash_mix(added.fingerprint, 1);
    fold_consequences(report, &added);
    kept = arena_copy(&report->arena, &added, sizeof added);
    if (kept && ARRAY_PUSH(&report->findings, kept) && map_put(&report->by_identity, identity, kept) &&
        map_put(&report->by_fingerprint, kept->fingerprint, kept))
        return kept;
    report->out_of_memory = true;
    return NULL;
}

void report_note(Report *report, Sentences *list, const char *format, ...) {
    Text sentence = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&sentence, format, arguments);
    va_end(arguments);
    uint64_t key = hash_string((uintptr_t)list, sentence.bytes);
    if (!map_get(&report->sentences, key))
        report->out_of_memory |= sentence.failed || !map_put(&report->sentences, key, list) ||
                                 !ARRAY_PUSH(list, report_string(report, text_string(&sentence)));
    text_free(&sentence);
}

void report_kernel(Report *report, KernelStats stats) {
    uint64_t key = hash_string(0, stats.name);
    KernelStats *total = map_get(&report->by_kernel, key);
    if (!total) {
        total = report_alloc(report, 1, sizeof *total);
        if (!total) return;
        total->name = report_string(report, stats.name);
        report->out_of_memory |= !ARRAY_PUSH(&report->kernels, total) || !map_put(&report->by_kernel, key, total);
    }
    total->launches += stats.launches;
    total->nanoseconds += stats.nanoseconds;
    total->warp_instructions += stats.warp_instructions;
    total->unfinished += stats.unfinished;
    total->compiled_instructions = max_u64(total->compiled_instructions, stats.compiled_instructions);
    total->decoded_instructions = max_u64(total->decoded_instructions, stats.decoded_instructions);
    total->race_checked += stats.race_checked;
    total->judged_accesses += stats.judged_accesses;
}

void report_quirk(Report *report, QuirkUse use) {
    if (!use.name || !use.count) return;
    ARRAY_EACH (total, &report->quirks) {
        if (strcmp(total->name, use.name) != 0) continue;
        total->count += min_u64(use.count, INT64_MAX - total->count);
        return;
    }
    QuirkUse kept = {report_string(report, use.name), report_string(report, use.reason ?: ""),
                     min_u64(use.count, INT64_MAX)};
    report->out_of_memory |= !ARRAY_PUSH(&report->quirks, kept);
}

size_t report_count(const Report *report, Severity severity) {
    size_t count = 0;
    ARRAY_EACH (finding, &report->findings)
        count += (*finding)->state == FINDING_ACTIVE && (*finding)->severity == severity;
    return count;
}

uint64_t report_suppressed(const Report *report) {
    uint64_t count = report->suppressed_before;
    ARRAY_EACH (finding, &report->findings) count += (*finding)->state == FINDING_SUPPRESSED;
    return count;
}

static bool we_failed(const Report *report) { return report->failures.count || report->out_of_memory; }

static bool something_did_not_run(const Report *report) {
    ARRAY_EACH (finding, &report->findings)
        if ((*finding)->state == FINDING_ACTIVE && (*finding)->kind == KIND_UNSUPPORTED) return true;
    const LaunchCounts *launches = &report->launches;
    // A signal that ended the program has its own status.
    return report->not_entered || report->stopped || (launches->lost && !report->program_signal) ||
           (launches->total && launches->uncheckable == launches->total);
}

bool report_lacked_a_device(const Report *report) { return report->had_no_device && !report->launches.total; }

bool report_is_incomplete(const Report *report) {
    return we_failed(report) || something_did_not_run(report) || report->program_signal || report->saw_no_cuda ||
           report->left_running || report->launches.unfinished || report_lacked_a_device(report);
}

const char *report_verdict(const Report *report) {
    if (report_count(report, SEVERITY_ERROR)) return "errors";
    if (report_is_incomplete(report)) return "incomplete";
    return report_count(report, SEVERITY_WARNING) ? "warnings" : "clean";
}

int report_exit_status(const Report *report, int error_status) {
    if (we_failed(report)) return STATUS_OUR_FAILURE;
    if (error_status && report_count(report, SEVERITY_ERROR)) return error_status;
    return something_did_not_run(report) ? STATUS_INCOMPLETE : report->program_status;
}

void report_free(Report *report) {
    ARRAY_FREE(&report->findings);
    ARRAY_FREE(&report->unchecked);
    ARRAY_FREE(&report->failures);
    ARRAY_FREE(&report->unused_suppressions);
    ARRAY_FREE(&report->kernels);
    ARRAY_FREE(&report->quirks);
    measured_free(&report->measured);
    map_free(&report->by_identity);
    map_free(&report->by_fingerprint);
    map_free(&report->by_kernel);
    map_free(&report->sentences);
    map_free(&report->sources);
    arena_free(&report->arena);
    *report = (Report){0};
}
