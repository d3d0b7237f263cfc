// Births and steps are kept for good, in tables whose entries never move or change, so reading one takes no lock.
#include "check/arithmetic/fault.h"

#include "base/arena.h"
#include "base/map.h"
#include "check/arithmetic/words.h"
#include "check/known_causes.h"

#include <pthread.h>
#include <string.h>

enum { STEP_BITS = 12, BIRTH_BITS = FAULT_CLASS_SHIFT - STEP_BITS, MAX_STEPS = 1 << STEP_BITS };
enum { MAX_BIRTHS = 1 << BIRTH_BITS, BIRTHS_FOR_NEW_LINES = 4096, BIRTHS_OF_ONE_LINE = 8192 };
enum { LONGEST_WAY = 4, OPS_FOR_ONE_LINE = 1 << 22, OPS_FOR_STORED_VALUES = 1 << 28 };

// What the births of one class at one site share.
typedef struct FaultLine {
    uint32_t births;
    uint32_t example; // the birth that stands for those that there is no room for
    uint64_t ops;
    bool is_stored, is_reported, is_spent;
} FaultLine;

typedef struct KeptBirth {
    Birth birth;
    FaultLine *line;
    bool is_example;
} KeptBirth;

// The last step of a way. Way 0 has none.
typedef struct FaultStep {
    uint32_t before, length;
    uint64_t key;
    Site site;
    HostStack stack; // if there is no site
    const char *label;
} FaultStep;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Arena arena;
static Map lines, ways;
static const KeptBirth *births[MAX_BIRTHS];
static FaultStep steps[MAX_STEPS];
static uint32_t birth_count, step_count;

static const KeptBirth *birth_of(Taint taint) { return births[(taint >> STEP_BITS) % MAX_BIRTHS]; }
static uint32_t way_of(Taint taint) { return taint % MAX_STEPS; }

static Taint with_class(Taint taint, FaultClass class) {
    return (taint & ~((Taint)3 << FAULT_CLASS_SHIFT)) | (Taint) class << FAULT_CLASS_SHIFT;
}

static bool is_set(const bool *flag) { return __atomic_load_n(flag, __ATOMIC_RELAXED); }

static void set_once(bool *flag) {
    if (!is_set(flag)) __atomic_store_n(flag, true, __ATOMIC_RELAXED);
}

// Gives its number, or 0.
static uint32_t keep_locked(const Birth *birth, FaultLine *line, bool is_example) {
    KeptBirth *kept = birth_count + 1 < MAX_BIRTHS ? ARENA_NEW(&arena, KeptBirth, 1) : NULL;
    if (!kept) return 0;
    *kept = (KeptBirth){*birth, line, is_example};
    if (birth->routine && !(kept->birth.routine = arena_string(&arena, birth->routine, strlen(birth->routine))))
        return 0;
    births[++birth_count] = kept;
    line->births++;
    return birth_count;
}

static uint32_t number_locked(const Birth *birth, uint64_t key, FaultLine **found) {
    FaultLine *line = map_get(&lines, key);
    if (!line && (!(line = ARENA_NEW(&arena, FaultLine, 1)) || !map_put(&lines, key, line))) return 0;
    *found = line;
    bool has_room = line->births < BIRTHS_OF_ONE_LINE && birth_count < MAX_BIRTHS - BIRTHS_FOR_NEW_LINES;
    if (has_room) return keep_locked(birth, line, false);
    if (!line->example) __atomic_store_n(&line->example, keep_locked(birth, line, true), __ATOMIC_RELEASE);
    return line->example;
}

static uint64_t call_key(const Birth *birth) { return hash_string(birth->shape.stack, birth->shape.kernel); }

Taint fault_intern(const Birth *birth) {
    static _Thread_local struct {
        uint64_t key;
        FaultLine *line;
    } recent[16];
    uint64_t key = hash_mix(birth->site ?: call_key(birth), birth->class);
    __auto_type cached = &recent[key % COUNT_OF(recent)];
    if (cached->key != key) cached->line = NULL;
    if (cached->line && is_set(&cached->line->is_spent)) return 0;
    uint32_t number = cached->line ? __atomic_load_n(&cached->line->example, __ATOMIC_ACQUIRE) : 0;
    if (!number) {
        pthread_mutex_lock(&lock);
        number = number_locked(birth, key, &cached->line);
        pthread_mutex_unlock(&lock);
        cached->key = key;
        if (!number) finding_unchecked("some NaNs and other bad values were not followed: there are too many");
    }
    return number ? with_class(TAINT_FAULT | TAINT_COMPUTED | number << STEP_BITS, birth->class) : 0;
}

bool fault_is_example(Taint taint) { return birth_of(taint)->is_example; }

// Spare lanes keep their values in registers. One that is in global memory may be spreading through a long run.
bool fault_spend(Taint taint) {
    const KeptBirth *kept = birth_of(taint);
    FaultLine *line = kept->line;
    if (is_set(&line->is_spent)) return false;
    bool is_awaited = is_set(&line->is_stored) && !is_set(&line->is_reported);
    int limit = is_awaited ? OPS_FOR_STORED_VALUES : OPS_FOR_ONE_LINE;
    if (__atomic_add_fetch(&line->ops, 1, __ATOMIC_RELAXED) > (uint64_t)limit &&
        !__atomic_exchange_n(&line->is_spent, true, __ATOMIC_RELAXED))
        finding_unchecked("bad values from one line of %s, once they had gone through %d instructions",
                          kept->birth.shape.kernel, limit);
    return true;
}

static uint32_t add_step_locked(FaultStep step, const char *words, const Allocation *allocation) {
    uint64_t key = hash_mix(step.key, step.before);
    const FaultStep *known = map_get(&ways, key);
    if (known) return known - steps;
    Text label = {0};
    text_printf(&label, "%s", words);
    if (allocation) allocation_describe(&label, allocation);
    step.label = arena_string(&arena, text_string(&label), label.length);
    text_free(&label);
    if (!step.label || step_count + 1 == MAX_STEPS || !map_put(&ways, key, &steps[step_count + 1])) return step.before;
    steps[++step_count] = step;
    return step_count;
}

// A way that comes back to one of its steps is cut there, and a long one keeps its first steps and its last.
static Taint take_step(Taint taint, FaultStep step, const char *words, const Allocation *allocation) {
    static _Thread_local struct {
        uint64_t key;
        uint32_t way;
    } recent[16];
    uint32_t way = way_of(taint);
    step.key = hash_string(hash_mix(step.site, step.stack), words);
    uint64_t key = hash_mix(step.key, way);
    __auto_type cached = &recent[key % COUNT_OF(recent)];
    if (cached->key != key) {
        uint32_t same = way;
        while (same && steps[same].key != step.key) same = steps[same].before;
        step.before = steps[way].length < LONGEST_WAY ? way : steps[way].before;
        step.length = steps[step.before].length + 1;
        pthread_mutex_lock(&lock);
        cached->way = same ? same : add_step_locked(step, words, allocation);
        pthread_mutex_unlock(&lock);
        cached->key = key;
    }
    return taint - way + cached->way;
}

Taint fault_stored(Taint taint, Site site, const Allocation *allocation) {
    set_once(&birth_of(taint)->line->is_stored);
    return take_step(taint, (FaultStep){.site = site}, "it is stored in ", allocation);
}

Taint fault_turned_nan(Taint taint, Site site) {
    return take_step(with_class(taint, FAULT_NAN), (FaultStep){.site = site}, "it turns into a NaN", NULL);
}

Taint fault_through_call(Taint taint, FaultClass class, const char *call, HostStack stack) {
    Text words = {0};
    text_printf(&words, "it goes through %s", call);
    taint = take_step(with_class(taint, class), (FaultStep){.stack = stack}, text_string(&words), NULL);
    text_free(&words);
    return taint;
}

bool fault_describe(Taint taint, Text *words, OriginPlace *place) {
    const Birth *birth = &birth_of(taint)->birth;
    birth_describe_operation(words, birth);
    *place = (OriginPlace){birth->site, birth->shape.kernel, birth->launch, birth->block, birth->thread};
    return true;
}

// NULL for a use that does not matter. Programs test for NaNs, and clamp them before they form an address.
static const char *effect_of(FaultClass class, UseKind use) {
    if (use == USE_ADDRESS) return class > FAULT_INFINITY ? "forms an address" : NULL;
    if (class == FAULT_INDEX) return NULL;
    switch (use) {
    case USE_BRANCH: return class == FAULT_QUOTIENT ? "decides a branch" : NULL;
    case USE_PRINT: return "is printed";
    case USE_HOST_MEMORY: return "reaches a result in host-visible memory";
    case USE_FETCH: return "reaches a result that the host fetches";
    default: return NULL;
    }
}

static void add_way(Finding *finding, uint32_t way) {
    if (!way) return;
    const FaultStep *step = &steps[way];
    add_way(finding, step->before);
    if (step->site)
        finding_at_site(finding, ROLE_OTHER_ACCESS, step->site, "%s", step->label);
    else
        finding_at_host(finding, ROLE_CALL, step->stack, "%s", step->label);
}

static void describe_maker(Text *text, const KeptBirth *kept) {
    const Birth *birth = &kept->birth;
    text_printf(text, ", in ");
    describe_launch(text, &birth->shape);
    text_printf(text, kept->is_example ? "\none of many is made in " : "\nmade in ");
    describe_thread(text, &birth->shape, birth->block, birth->thread);
}

void fault_report(Taint taint, const Use *use) {
    const KeptBirth *kept = birth_of(taint);
    const Birth *birth = &kept->birth;
    const char *effect = effect_of(birth->class, use->kind);
    uint64_t key = birth->site ? site_line_key(birth->site) : call_key(birth);
    if (effect) set_once(&kept->line->is_reported);
    if (!effect || finding_repeat(KIND_ARITHMETIC_FAULT, key, use->count)) return;
    if (known_cause_holds(birth->shape.kernel, KNOWN_RACY_READ, 0)) return;

    Finding finding = {KIND_ARITHMETIC_FAULT, SEVERITY_WARNING, key, use->count};
    birth_describe_value(&finding.message, birth);
    text_printf(&finding.message, " %s", effect);
    birth_describe_operation(&finding.details, birth);
    if (birth->site) describe_maker(&finding.details, kept);
    text_printf(&finding.details, "\n");
    text_printf(&finding.hint, "%s", birth_hint(birth));

    if (birth->site)
        finding_at_site(&finding, ROLE_ACCESS, birth->site, "%s", "");
    else
        finding_at_host(&finding, ROLE_CALL, birth->shape.stack, "%s", "");
    if (birth->writer) finding_at_site(&finding, ROLE_ORIGIN, birth->writer, "the bytes were written here");
    add_way(&finding, way_of(taint));
    if (use->site && site_line_key(use->site) != key)
        finding_at_site(&finding, ROLE_OTHER_ACCESS, use->site, "the value is used here");
    if (use->call && !use->fetched)
        finding_at_host(&finding, ROLE_CALL, use->stack, "%s returns it to the host", use->call);
    if (use->fetched) {
        Text fetched = {0};
        allocation_describe(&fetched, use->fetched);
        finding_at_host(&finding, ROLE_CALL, use->stack, "%s fetches it from %s", use->call, text_string(&fetched));
        text_free(&fetched);
    }
    if (birth->site) finding_at_host(&finding, ROLE_LAUNCH, birth->shape.stack, "launched here");
    finding_send(&finding);
}
