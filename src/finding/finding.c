#include "finding/finding.h"

#include "base/map.h"
#include "finding/advice.h"
#include "finding/diversion.h"
#include "finding/early_stop.h"
#include "finding/python_advice.h"
#include "finding/signals.h"
#include "finding/wire.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What this process has told the launcher. Entries are only ever added, at the head of a bucket and under `adding`,
// so readers take no lock. A finding's repeats go to a counter that the launcher shares, and so outlive a crash.
typedef struct SentEntry {
    struct SentEntry *next;
    uint64_t key;
    uint64_t shape;     // of the launch that the finding's maps are of
    uint64_t *counters; // its FindingCounters, or NULL when nobody counts
} SentEntry;

enum { SENT_BUCKETS = 4096 };
static SentEntry *sent[SENT_BUCKETS];
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static void (*observer)(const Finding *finding);

static _Thread_local FindingList *diversion;
static uint64_t total;

static void reset_in_child(void) { pthread_mutex_init(&adding, NULL); }
__attribute__((constructor)) static void register_fork_handler(void) { pthread_atfork(NULL, NULL, reset_in_child); }

static SentEntry *find_sent(uint64_t key) {
    SentEntry *entry = __atomic_load_n(&sent[key % SENT_BUCKETS], __ATOMIC_ACQUIRE);
    while (entry && entry->key != key) entry = entry->next;
    return entry;
}

static bool count_repeat(uint64_t key, uint64_t count) {
    SentEntry *entry = find_sent(key);
    if (entry && entry->counters) __atomic_fetch_add(&entry->counters[FINDING_REPEATS], count, __ATOMIC_RELAXED);
    return entry != NULL;
}

// Makes the request unless one with this key was made, and tells which.
static bool send_once(uint64_t key, uint64_t count, uint64_t shape, Request request, const Text *fields) {
    sigset_t mask = signals_hold();
    pthread_mutex_lock(&adding);
    bool first = !count_repeat(key, count);
    if (first) {
        Text reply = {0};
        if (!channel_call(request, fields, &reply))
            channel_report_failure("a process lacked the memory or descriptors to report what it found");
        FieldReader reader = fields_read(&reply);
        uint64_t counter = take_number(&reader);
        bool counted = !reader.failed && counter <= CHANNEL_COUNTERS - FINDING_COUNTER_COUNT && channel_counters();
        text_free(&reply);
        SentEntry *entry = malloc(sizeof *entry);
        if (entry) {
            *entry = (SentEntry){sent[key % SENT_BUCKETS], key, shape, counted ? channel_counters() + counter : NULL};
            __atomic_store_n(&sent[key % SENT_BUCKETS], entry, __ATOMIC_RELEASE);
        }
    }
    pthread_mutex_unlock(&adding);
    signals_release(&mask);
    return first;
}

static Location *add_location(Finding *finding, Role role, const char *label, va_list arguments) {
    if (finding->location_count == FINDING_LOCATIONS) return NULL;
    Location *location = &finding->locations[finding->location_count++];
    *location = (Location){.role = role};
    if (label) text_vprintf(&location->label, label, arguments);
    return location;
}

void finding_at_host(Finding *finding, Role role, HostStack stack, const char *label, ...) {
    va_list arguments;
    va_start(arguments, label);
    Location *location = stack ? add_location(finding, role, label, arguments) : NULL;
    va_end(arguments);
    if (location) location->host = stack;
}

void finding_at_device(Finding *finding, Role role, const SourcePoint *frames, size_t count, const char *label, ...) {
    va_list arguments;
    va_start(arguments, label);
    Location *location = count ? add_location(finding, role, label, arguments) : NULL;
    va_end(arguments);
    if (!location) return;
    location->frame_count = min_u64(count, LOCATION_FRAMES);
    memcpy(location->frames, frames, location->frame_count * sizeof *frames);
    // Of a deep stack, the outermost frame is worth more than one in the middle: it is the kernel.
    location->frames[location->frame_count - 1] = frames[count - 1];
}

static uint64_t key_of(const Finding *finding) {
    if (finding->key) return finding->key;
    const Location *first = &finding->locations[0];
    uint64_t key = first->host;
    for (size_t i = 0; i < first->frame_count; i++) {
        const SourcePoint *frame = &first->frames[i];
        key =
            hash_mix(hash_mix(hash_string(hash_string(key, frame->file), frame->function), frame->line), frame->column);
    }
    bool placed = first->host || first->frames[0].line;
    return placed ? key : hash_string(key, finding->message.bytes);
}

static void put_extent(Text *fields, const FindingExtent *extent) {
    put_bytes(fields, extent, sizeof *extent);
    put_string(fields, extent->kernel);
    put_string(fields, extent->object);
}

void extent_take(FieldReader *reader, FindingExtent *extent) {
    size_t size;
    const void *bytes = take_bytes(reader, &size);
    if (size == sizeof *extent) memcpy(extent, bytes, size);
    extent->kernel = take_string(reader);
    extent->object = take_string(reader);
}

void source_point_put(Text *fields, const SourcePoint *point) {
    put_string(fields, point->file);
    put_string(fields, point->function);
    put_number(fields, point->line);
    put_number(fields, point->column);
    put_number(fields, point->ptx_line);
}

SourcePoint source_point_take(FieldReader *reader) {
    SourcePoint point;
    point.file = take_string(reader);
    point.function = take_string(reader);
    point.line = take_number(reader);
    point.column = take_number(reader);
    point.ptx_line = take_number(reader);
    return point;
}

static void put_location(Text *fields, const Location *location) {
    put_number(fields, location->role);
    put_string(fields, text_string(&location->label));
    Text stack = {0};
    if (location->host) host_stack_encode(location->host, &stack);
    put_string(fields, stack.bytes);
    text_free(&stack);
    put_number(fields, location->frame_count);
    for (size_t i = 0; i < location->frame_count; i++) source_point_put(fields, &location->frames[i]);
}

static void put_finding(Text *fields, Finding *finding) {
    python_advice_fit(finding);
    advice_fit(&finding->hint);
    put_number(fields, finding->kind);
    put_number(fields, finding->severity);
    put_number(fields, finding->count);
    put_string(fields, text_string(&finding->message));
    put_string(fields, text_string(&finding->details));
    put_string(fields, text_string(&finding->hint));
    put_extent(fields, &finding->extent);
    put_number(fields, finding->location_count);
    for (size_t i = 0; i < finding->location_count; i++) put_location(fields, &finding->locations[i]);
}

static void free_texts(Finding *finding) {
    text_free(&finding->message);
    text_free(&finding->details);
    text_free(&finding->hint);
    for (size_t i = 0; i < finding->location_count; i++) text_free(&finding->locations[i].label);
}

void finding_divert(FindingList *list) { diversion = list; }
bool finding_is_diverted(void) { return diversion; }
uint64_t finding_total(void) { return __atomic_load_n(&total, __ATOMIC_RELAXED); }

void finding_list_free(FindingList *list) {
    ARRAY_EACH (finding, list) free_texts(finding);
    ARRAY_FREE(list);
}

static bool repeat_in_diversion(FindingKind kind, uint64_t key, uint64_t count) {
    ARRAY_EACH (finding, diversion) {
        if (finding->kind != kind || key_of(finding) != key) continue;
        finding->count = max_u64(finding->count, 1) + max_u64(count, 1);
        return true;
    }
    return false;
}

void finding_send(Finding *finding) {
    if (diversion) {
        if (repeat_in_diversion(finding->kind, key_of(finding), finding->count) || !ARRAY_PUSH(diversion, *finding))
            free_texts(finding);
        return;
    }
    __atomic_add_fetch(&total, 1, __ATOMIC_RELAXED);
    uint64_t key = hash_mix(key_of(finding), finding->kind);
    finding->count = max_u64(finding->count, 1);
    if (check_enabled(kind_checks[finding->kind]) && !count_repeat(key, finding->count)) {
        Text fields = {0};
        put_finding(&fields, finding);
        bool first = send_once(key, finding->count, extent_shape(&finding->extent), REQUEST_FINDING, &fields);
        text_free(&fields);
        void (*observe)(const Finding *) = __atomic_load_n(&observer, __ATOMIC_ACQUIRE);
        if (first && observe) observe(finding);
        // A launch that is under way has more to send first.
        if (first && early_stop_is_asked() && !launch_notes_are_open()) early_stop_obey();
    }
    free_texts(finding);
}

void finding_send_provisional(Finding *finding) {
    finding->count = max_u64(finding->count, 1);
    Text fields = {0};
    put_finding(&fields, finding);
    if (check_enabled(kind_checks[finding->kind])) channel_call(REQUEST_PROVISIONAL, &fields, NULL);
    text_free(&fields);
    free_texts(finding);
}

void finding_withdraw_provisional(void) { channel_call(REQUEST_WITHDRAW, &(Text){0}, NULL); }

bool finding_repeat(FindingKind kind, uint64_t key, uint64_t count) {
    if (diversion) return repeat_in_diversion(kind, key, count);
    bool was_sent = count_repeat(hash_mix(key, kind), max_u64(count, 1));
    if (was_sent) __atomic_add_fetch(&total, 1, __ATOMIC_RELAXED);
    return was_sent;
}

uint64_t extent_shape(const FindingExtent *extent) {
    return hash_mix(dim3_volume(extent->grid), dim3_volume(extent->block));
}

void finding_widen(FindingKind kind, uint64_t key, const FindingExtent *extent) {
    SentEntry *entry = find_sent(hash_mix(key, kind));
    if (diversion || !entry || !entry->counters || entry->shape != extent_shape(extent)) return;
    __atomic_fetch_or(&entry->counters[FINDING_BLOCK_MAP], extent->block_map, __ATOMIC_RELAXED);
    __atomic_fetch_or(&entry->counters[FINDING_THREAD_MAP], extent->thread_map, __ATOMIC_RELAXED);
}

void finding_observe(void (*new_observer)(const Finding *finding)) {
    __atomic_store_n(&observer, new_observer, __ATOMIC_RELEASE);
}

// The words are built on the stack, since they may be about running out of memory.
static void tell_words(Request request, const char *format, va_list arguments) {
    struct {
        uint64_t size;
        char words[1024];
    } field = {0};
    vsnprintf(field.words, sizeof field.words, format, arguments);
    field.size = strlen(field.words) + 1;
    Text fields = {.bytes = (char *)&field, .length = sizeof field.size + field.size};
    send_once(hash_string(KIND_COUNT + request, field.words), 1, 0, request, &fields);
}

void finding_unchecked(const char *what, ...) {
    if (diversion) return;
    va_list arguments;
    va_start(arguments, what);
    tell_words(REQUEST_UNCHECKED, what, arguments);
    va_end(arguments);
}

void finding_our_failure(const char *what, ...) {
    va_list arguments;
    va_start(arguments, what);
    tell_words(REQUEST_OUR_FAILURE, what, arguments);
    va_end(arguments);
}
