// The thread's current API call, and the report of its failure.
#include "check/host/internal.h"

#include "base/map.h"
#include "base/scan.h"
#include "check/host/leaks.h"
#include "finding/advice.h"

#include <pthread.h>
#include <string.h>

enum { MAX_OUTS = 4, MAX_UNSET = 32, MAX_SUBJECTS = 64, CALLS_BETWEEN_ARMING = 256 };

struct ApiCall {
    const char *name;
    unsigned depth;
    bool has_stack, is_captured, is_explained, is_dropped;
    bool is_warning;  // of the finding that explains the failure
    uint64_t subject; // see call_blame
    HostStack stack;
    Finding *pending;
    void *outs[MAX_OUTS];
    size_t out_count;
    uint64_t captures; // of frames, by any call on this thread
};

// What a failed call left in an out-parameter: null, or whatever the variable held before.
typedef struct UnsetOutput {
    uint64_t value;
    const char *call;
    HostStack stack;
    bool is_accounted_for; // by an error; using what a warning left is an error of its own
} UnsetOutput;

// The finding that stands for all failures with one subject.
typedef struct SubjectFinding {
    uint64_t subject, key;
    FindingKind kind;
} SubjectFinding;

static _Thread_local ApiCall current;
static _Thread_local StackFrames frames;

static pthread_mutex_t history_lock = PTHREAD_MUTEX_INITIALIZER;
static UnsetOutput unset_outputs[MAX_UNSET];
static SubjectFinding subjects[MAX_SUBJECTS];
static size_t unset_count, subject_count;
static bool has_reported_error, has_given_up, has_met_unsupported;

void call_enter(const char *name) {
    if (current.depth++) return;
    current.name = name;
    // nvcc puts calls to __cudaRegisterFatBinary and its like in any program.
    if (*name == 'c' && call_has(CALL_RUNTIME | CALL_DRIVER)) advice_note_call(call_is_runtime());
    current.has_stack = current.is_captured = current.is_explained = current.is_warning = current.is_dropped = false;
    current.out_count = current.subject = 0;
    // The program may put its own handler in place of ours at any time, but most likely early on.
    static _Thread_local unsigned calls;
    if (calls < CALLS_BETWEEN_ARMING || calls % CALLS_BETWEEN_ARMING == 0) host_faults_arm();
    calls++;
}

static void send_pending(void) {
    Finding *finding = current.pending;
    current.pending = NULL;
    if (finding) finding_send(finding);
    free(finding);
}

static void keep_unset(UnsetOutput unset) {
    pthread_mutex_lock(&history_lock);
    unset_outputs[unset_count++ % MAX_UNSET] = unset;
    pthread_mutex_unlock(&history_lock);
}

void call_note_unset(uint64_t value) { keep_unset((UnsetOutput){value, current.name, call_stack(), true}); }

static void remember_unset_outputs(void) {
    for (size_t i = 0; i < current.out_count; i++) {
        UnsetOutput unset = {0, current.name, call_stack(),
                             __atomic_load_n(&has_reported_error, __ATOMIC_RELAXED) && !current.is_warning};
        if (user_read(&unset.value, current.outs[i], sizeof unset.value)) keep_unset(unset);
    }
}

void call_leave(const char *error_name) {
    if (current.depth == 1) {
        if (error_name) remember_unset_outputs();
        if (error_name && current.pending) text_printf(&current.pending->details, "the call returns %s\n", error_name);
        if (error_name && current.is_explained && __atomic_load_n(&has_reported_error, __ATOMIC_RELAXED))
            __atomic_store_n(&has_given_up, true, __ATOMIC_RELAXED);
        send_pending();
    }
    if (current.depth) current.depth--;
}

bool program_gave_up(void) { return __atomic_load_n(&has_given_up, __ATOMIC_RELAXED); }
bool program_met_unsupported(void) { return __atomic_load_n(&has_met_unsupported, __ATOMIC_RELAXED); }
void program_carries_on(void) { __atomic_store_n(&has_given_up, false, __ATOMIC_RELAXED); }

const char *call_name(void) { return current.depth ? current.name : ""; }

const StackFrames *call_frames(void) {
    static const StackFrames none;
    if (!current.depth) return &none;
    if (!current.is_captured) {
        current.stack = host_stack_capture_frames(&frames);
        current.captures++;
    }
    current.has_stack = current.is_captured = true;
    return &frames;
}

HostStack call_stack(void) {
    if (!current.depth) return 0;
    if (!current.has_stack) current.stack = host_stack_capture();
    current.has_stack = true;
    return current.stack;
}

// Every submission comes here, so the frames are not saved. They are captured again if another call has replaced them.
ApiCall *call_suspend(void) {
    ApiCall *saved = current.depth ? malloc(sizeof *saved) : NULL;
    if (!saved) return NULL;
    *saved = current;
    current.depth = 0;
    current.pending = NULL;
    return saved;
}

void call_resume(ApiCall *call) {
    if (!call) return;
    call->is_captured &= call->captures == current.captures;
    call->captures = current.captures;
    current = *call;
    free(call);
}

void call_note_out(void *pointer) {
    if (current.out_count < MAX_OUTS) current.outs[current.out_count++] = pointer;
}

void call_blame(uint64_t subject) { current.subject = subject; }

void call_blame_context_end(HostStack ended_at) { call_blame(hash_string(ended_at, "context")); }

Finding *call_finding(void) { return current.pending; }
bool call_is_explained(void) { return current.depth && current.is_explained; }

static void split_words(Finding *finding, const char *words) {
    static const char hint[] = "hint: ";
    size_t length = strcspn(words, "\n");
    text_append(&finding->message, words, length);
    for (words += length; *words; words += length) {
        length = strcspn(++words, "\n");
        if (starts_with(words, hint))
            text_printf(&finding->hint, "%s%.*s", finding->hint.length ? "; " : "", (int)(length - strlen(hint)),
                        words + strlen(hint));
        else if (length)
            text_printf(&finding->details, "%.*s\n", (int)length, words);
    }
}

// Gives the first that had this subject.
static SubjectFinding first_with_subject(SubjectFinding wanted) {
    pthread_mutex_lock(&history_lock);
    size_t at = 0, count = min_u64(subject_count, MAX_SUBJECTS);
    while (at < count && subjects[at].subject != wanted.subject) at++;
    if (at == count) subjects[at = subject_count++ % MAX_SUBJECTS] = wanted;
    SubjectFinding first = subjects[at];
    pthread_mutex_unlock(&history_lock);
    return first;
}

// `link` joins the call's name to the words; with NULL they stand alone.
static void begin_finding(FindingKind kind, Severity severity, CUresult code, const char *link, const Text *words) {
    send_pending();
    if (severity == SEVERITY_ERROR) __atomic_store_n(&has_reported_error, true, __ATOMIC_RELAXED);
    if (kind == KIND_UNSUPPORTED) __atomic_store_n(&has_met_unsupported, true, __ATOMIC_RELAXED);
    HostStack stack = current.depth ? call_stack() : host_stack_capture();
    uint64_t key = hash_mix(hash_mix(hash_string(stack, call_name()), code), severity);
    SubjectFinding first = {hash_mix(current.subject, severity), key, kind};
    if (current.subject) first = first_with_subject(first);
    current.subject = 0;
    if (finding_repeat(kind, key, 1) || finding_repeat(first.kind, first.key, 1)) return;
    Finding *finding = current.pending = calloc(1, sizeof *finding);
    if (!finding) {
        finding_our_failure("no memory to report on %s", call_name());
        return;
    }
    finding->kind = kind;
    finding->severity = severity;
    finding->key = key;
    if (current.depth && link) text_printf(&finding->message, "%s%s", current.name, link);
    split_words(finding, text_string(words));
    bool is_launch = kind == KIND_INVALID_LAUNCH || kind == KIND_SUSPICIOUS_LAUNCH || kind == KIND_ARGUMENT_MISMATCH;
    finding_at_host(finding, is_launch ? ROLE_LAUNCH : ROLE_CALL, stack, "%s", "");
    if (!current.depth) send_pending();
}

static CUresult fail(CUresult code, FindingKind kind, Severity severity, const char *link, Text *words) {
    if (call_is_explained()) {
        // A second cause for one failure adds nothing, and its locations must not land on the first.
        send_pending();
    } else {
        begin_finding(kind, severity, code, link, words);
        current.is_explained = true;
        current.is_warning = severity != SEVERITY_ERROR;
    }
    text_free(words);
    return code;
}

CUresult call_fail_text(CUresult code, FindingKind kind, Text *words) {
    return fail(code, kind, SEVERITY_ERROR, " fails: ", words);
}

CUresult call_refuse_text(CUresult code, FindingKind kind, Text *words) {
    return fail(code, kind, SEVERITY_ERROR, " ", words);
}

void call_report_text(FindingKind kind, Severity severity, Text *words) {
    begin_finding(kind, severity, CUDA_SUCCESS, " ", words);
    text_free(words);
}

CUresult launch_drop_text(Text *words) {
    if (!current.is_dropped) begin_finding(KIND_ARGUMENT_MISMATCH, SEVERITY_ERROR, CUDA_SUCCESS, " ", words);
    current.is_dropped = true;
    text_free(words);
    return CUDA_SUCCESS;
}

bool launch_is_dropped(void) { return current.is_dropped; }

CUresult launch_report_text(CUresult code, Text *words) {
    if (code) return fail(code, KIND_INVALID_LAUNCH, SEVERITY_ERROR, NULL, words);
    begin_finding(KIND_SUSPICIOUS_LAUNCH, SEVERITY_WARNING, code, NULL, words);
    send_pending(); // ahead of what the kernel draws
    text_free(words);
    return code;
}

// Finds the latest, and counts it as accounted for from now on.
static bool take_unset(uint64_t value, UnsetOutput *found) {
    bool is_found = false;
    pthread_mutex_lock(&history_lock);
    for (size_t age = 1; !is_found && age <= min_u64(unset_count, MAX_UNSET); age++) {
        UnsetOutput *unset = &unset_outputs[(unset_count - age) % MAX_UNSET];
        if (!(is_found = unset->value == value)) continue;
        *found = *unset;
        unset->is_accounted_for = true;
    }
    pthread_mutex_unlock(&history_lock);
    return is_found;
}

CUresult call_fail_text_on(uint64_t bad_value, CUresult code, FindingKind kind, Text *words) {
    UnsetOutput origin;
    if (call_is_explained() || !take_unset(bad_value, &origin)) return call_fail_text(code, kind, words);
    if (origin.is_accounted_for) {
        text_free(words);
        send_pending();
        return call_fail_quietly(code);
    }
    call_fail_text(code, kind, words);
    if (current.pending) {
        text_free(&current.pending->hint);
        text_printf(&current.pending->hint, "test the result of %s before using what it gives", origin.call);
    }
    call_also_at(ROLE_ORIGIN, origin.stack, "%s failed here, and left that value", origin.call);
    return code;
}

CUresult call_fail_quietly(CUresult code) {
    current.is_explained = true;
    return code;
}

CUresult call_fail(CUresult code, FindingKind kind, Severity severity, const char *text, ...) {
    Text words = {0};
    va_list arguments;
    va_start(arguments, text);
    text_vprintf(&words, text, arguments);
    va_end(arguments);
    return fail(code, kind, severity, kind == KIND_UNSUPPORTED ? ": " : " fails: ", &words);
}

CUresult call_fail_on(uint64_t bad_value, CUresult code, FindingKind kind, const char *text, ...) {
    Text words = {0};
    va_list arguments;
    va_start(arguments, text);
    text_vprintf(&words, text, arguments);
    va_end(arguments);
    return call_fail_text_on(bad_value, code, kind, &words);
}

void call_report(FindingKind kind, Severity severity, const char *text, ...) {
    Text words = {0};
    va_list arguments;
    va_start(arguments, text);
    text_vprintf(&words, text, arguments);
    va_end(arguments);
    call_report_text(kind, severity, &words);
}

void call_also_at(Role role, HostStack stack, const char *label, ...) {
    if (!current.pending) return;
    Text words = {0};
    va_list arguments;
    va_start(arguments, label);
    text_vprintf(&words, label, arguments);
    va_end(arguments);
    finding_at_host(current.pending, role, stack, "%s", text_string(&words));
    text_free(&words);
}

void call_also_at_allocation(const Allocation *allocation) {
    if (current.pending && allocation) finding_at_allocation(current.pending, allocation);
}
