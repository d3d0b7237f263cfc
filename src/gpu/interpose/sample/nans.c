#include "gpu/interpose/sample/nans.h"

#include "check/arithmetic/fault.h"
#include "gpu/interpose/sample/budget.h"
#include "gpu/interpose/sample/nan_trace.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/sample/poison.h"
#include "gpu/monitor/launches.h"

#include <string.h>

enum { MAX_WATCHED = 64, LAUNCHES_WATCHED = 256, MAX_FETCHES = 16, TRACES_FOR_PLACE = 2 };

typedef struct Fetch {
    uint64_t to, from, size;
    uint64_t work, launch; // the latest serials then
    const char *call;
    HostStack stack;
} Fetch;

static struct {
    Taint taint;
    Range ranges[MAX_WATCHED];
    size_t count;
    unsigned launches_left;
} watch;
static Fetch fetches[MAX_FETCHES];
static size_t fetch_count;
static bool host_may_have_given;
static bool is_explained; // the present fetch, by a taint
static bool has_reported; // some cause, of which any later NaN may be a consequence

static void begin_watch(Taint taint, Range range) {
    if (taint != watch.taint || !watch.launches_left) watch.count = 0;
    watch.taint = taint;
    watch.launches_left = LAUNCHES_WATCHED;
    watch.ranges[watch.count++ % MAX_WATCHED] = range;
}

void nans_watch(const Mirror *mirror) {
    ARRAY_EACH (word, &mirror->taints) {
        if (!(word->taint & TAINT_COMPUTED) || !(word_is_made_nan(word->value) || word->value == POISON)) continue;
        begin_watch(word->taint, mirror->range);
        return;
    }
}

bool nans_are_watched(void) { return watch.launches_left; }

static bool is_watched(uint64_t address) {
    for (size_t i = 0; watch.launches_left && i < min_u64(watch.count, MAX_WATCHED); i++)
        if (range_holds(watch.ranges[i], address, 1)) return true;
    return false;
}

void nans_follow(const LaunchPointers *pointers) {
    bool is_given = false;
    for (size_t i = 0; i < pointers->count; i++) is_given |= is_watched(pointers->values[i]);
    Allocation other;
    for (size_t i = 0; is_given && i < pointers->count; i++)
        if (!is_watched(pointers->values[i]) && mirror_original(pointers->values[i], &other))
            watch.ranges[watch.count++ % MAX_WATCHED] = (Range){other.address, other.address + other.size};
    watch.launches_left -= watch.launches_left != 0;
}

void nans_note_explained(Taint taint) {
    is_explained = true;
    if (taint == watch.taint) watch.launches_left = 0;
}

// A program whose integers look like NaNs must not pay each time.
static bool may_trace(uint64_t place) {
    static Map traces;
    uintptr_t count = (uintptr_t)map_get(&traces, place);
    return check_enabled(CHECK_ARITHMETIC) && count < TRACES_FOR_PLACE && map_put(&traces, place, (void *)(count + 1));
}

void nans_trace_input(NanPlace place, uint64_t serial) {
    if (is_watched(place.within.low) || !may_trace(call_stack())) return;
    Taint taint = nan_trace(place, serial - 1).taint;
    if (!taint) return;
    begin_watch(taint, place.within);
    LaunchRecord launch = launches_recall(serial);
    LaunchPointers pointers = {0};
    pointers_add(&pointers, launch.arguments.bytes, launch.arguments.length);
    nans_follow(&pointers);
    text_free(&launch.arguments);
}

#define UNSCANNED (NO_NAN - 1)

// Gives the offset of the first word that passes the test, or NO_NAN, or UNSCANNED.
static ALWAYS_INLINE uint64_t scan(uint64_t address, uint64_t size, bool (*test)(uint32_t word)) {
    enum { PIECE_WORDS = 4096, FREE_BYTES = 256 };
    uint32_t words[PIECE_WORDS];
    for (uint64_t at = 0, length; at < size; at += length) {
        length = min_u64(size - at, sizeof words);
        uint64_t start = size > FREE_BYTES ? monotonic_nanoseconds() : 0;
        if ((start && !budget_left(ACCOUNT_SCANS)) ||
            !user_read(words, (const void *)(uintptr_t)(address + at), length))
            return UNSCANNED;
        if (size == sizeof(uint16_t)) memcpy((char *)words + size, words, size);
        size_t count = max_u64(length / WORD_BYTES, size == sizeof(uint16_t)), i = 0;
        while (i < count && !test(words[i])) i++;
        if (start) budget_spend(ACCOUNT_SCANS, monotonic_nanoseconds() - start);
        if (i < count) return at + i * WORD_BYTES;
    }
    return NO_NAN;
}

// Results matter more, so uploads leave them half of the time.
void nans_note_upload(uint64_t from, uint64_t size) {
    enum { LARGEST_SCAN = 64 << 20 };
    static uint64_t scanned;
    scanned += min_u64(size, LARGEST_SCAN + 1);
    host_may_have_given =
        host_may_have_given || scanned > LARGEST_SCAN || scan(from, size, word_is_given_nan) != NO_NAN;
}

static void report_maker(const NanMakers *makers, const Use *use) {
    Finding finding = {KIND_ARITHMETIC_FAULT, SEVERITY_WARNING, hash_string(0, makers->names[0])};
    text_printf(&finding.message, "a NaN that %s", makers->names[0]);
    for (size_t i = 1; i < makers->count; i++) text_printf(&finding.message, " or %s", makers->names[i]);
    text_printf(&finding.message, " makes reaches a result that the host fetches");
    text_printf(&finding.details,
                "no sample saw it being made, and running the latest launches again did not make it\n");
    text_printf(&finding.hint, "--sample all gives the line");
    Text fetched = {0};
    allocation_describe(&fetched, use->fetched);
    finding_at_host(&finding, ROLE_LAUNCH, makers->stack, "%s launched here", makers->names[0]);
    finding_at_host(&finding, ROLE_CALL, use->stack, "%s fetches it from %s", use->call, text_string(&fetched));
    text_free(&fetched);
    finding_send(&finding);
}

// It is no finding: the word may be an integer, or a NaN that the program means.
static void list_unfollowed(const char *mangled, const char *call) {
    static bool has_listed;
    if (!has_listed)
        finding_unchecked("the cause of what looks like a NaN in a result that %s fetches, as '%.200s' cannot be run "
                          "again; it or an earlier kernel may have made it",
                          call, symbol_display_name(mangled));
    has_listed = true;
}

static void judge(const Fetch *fetch) {
    Allocation source;
    uint64_t offset = scan(fetch->to, fetch->size, word_is_made_nan);
    if (offset >= UNSCANNED || !mirror_original(fetch->from, &source)) return;
    Use use = {USE_FETCH, .call = fetch->call, .stack = fetch->stack, .fetched = &source, .count = 1};
    NanTrace trace = {is_watched(fetch->from) ? watch.taint : 0};
    if (!trace.taint && !is_any_capture_open() && may_trace(fetch->stack))
        trace =
            nan_trace((NanPlace){{source.address, source.address + source.size}, fetch->from + offset - source.address},
                      fetch->launch);
    if (trace.taint)
        origin_report(trace.taint, &use);
    else if (trace.makers.count && !host_may_have_given && !has_reported)
        report_maker(&trace.makers, &use);
    else if (trace.unfollowed && !has_reported)
        list_unfollowed(trace.unfollowed, fetch->call);
    has_reported |= trace.taint != 0;
}

void nans_note_fetch(uint64_t to, uint64_t from, uint64_t size, bool has_ended) {
    bool needs_judging = !is_explained && launches_latest();
    has_reported |= is_explained;
    is_explained = false;
    if (!needs_judging) return;
    Fetch fetch = {to, from, size, order_next_serial() - 1, launches_latest(), call_name(), call_stack()};
    if (has_ended)
        judge(&fetch);
    else if (fetch_count < MAX_FETCHES)
        fetches[__atomic_fetch_add(&fetch_count, 1, __ATOMIC_RELAXED)] = fetch;
}

bool nans_have_fetches(void) { return __atomic_load_n(&fetch_count, __ATOMIC_RELAXED); }

void nans_judge_fetches(void) {
    size_t kept = 0;
    for (const Fetch *fetch = fetches; fetch < fetches + fetch_count; fetch++) {
        if (work_is_before(fetch->work, NULL))
            judge(fetch);
        else
            fetches[kept++] = *fetch;
    }
    __atomic_store_n(&fetch_count, kept, __ATOMIC_RELAXED);
}
