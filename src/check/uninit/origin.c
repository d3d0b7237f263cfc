#include "check/uninit/origin.h"

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "check/arithmetic/fault.h"
#include "check/known_causes.h"
#include "check/quirks.h"
#include "check/uninit/namesakes.h"
#include "check/uninit/spoiled.h"
#include "finding/settings.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

typedef struct KeptOrigin {
    Origin origin;
    Allocation allocation; // a copy: the record itself is reused in time
    Taint taint;
    uint32_t errors; // how often its uses have been reported as such, up to SETTLED
} KeptOrigin;

enum { FIRST_TAINT = TAINT_EXCUSED + 1, SETTLED = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Arena arena;
static Map by_key, with_errors; // the second by finding_key
static ARRAY(KeptOrigin *) origins;

static Taint keep(const Origin *origin, uint64_t key) {
    KeptOrigin *kept = ARENA_NEW(&arena, KeptOrigin, 1);
    if (!kept || !ARRAY_PUSH(&origins, kept)) return 0;
    *kept = (KeptOrigin){*origin, .taint = FIRST_TAINT + origins.count - 1};
    Object *object = &kept->origin.object;
    if (object->allocation) {
        kept->allocation = allocation_snapshot(object->allocation);
        object->allocation = &kept->allocation;
    }
    if (object->name) object->name = arena_string(&arena, object->name, strlen(object->name));
    return map_put(&by_key, key, kept) ? kept->taint : 0;
}

static bool is_library_scratch(const Origin *origin) {
    const SourcePoint *frames;
    size_t count = site_frames(origin->site, &frames), first = 0;
    if (origin->object.allocation || !count) return false;
    while (first + 1 < count && quirk_matches(QUIRK_LIBCUXX_HELPER, frames[first].function)) first++;
    if (!quirk_matches(QUIRK_CUB_SCRATCH, frames[first].function)) return false;
    bool is_all_theirs =
        quirk_matches(QUIRK_CUB_KERNEL, frames[count - 1].function) || origin->object.kind == OBJECT_LOCAL;
    for (size_t i = first; !is_all_theirs && i < count && frames[i].function; i++)
        if (quirk_applies(QUIRK_CUB_REDUCTION, frames[i].function)) return false;
    if (first) quirk_note(QUIRK_LIBCUXX_HELPER, origin->site);
    quirk_note(QUIRK_CUB_SCRATCH, origin->site);
    return true;
}

Taint origin_intern(const Origin *origin) {
    uint64_t key = hash_mix(object_key(&origin->object), origin->site);
    static _Thread_local struct {
        uint64_t key;
        Taint taint;
    } recent[64];
    __auto_type cached = &recent[key % COUNT_OF(recent)];
    if (cached->key == key) return cached->taint;

    Taint taint = 0;
    const Allocation *allocation = origin->object.allocation;
    if (allocation && (allocation->kind == ALLOCATION_VARIABLE || allocation->kind == ALLOCATION_CONSTANT)) {
        namesakes_report(origin);
    } else if (check_enabled(CHECK_UNINIT) && !is_library_scratch(origin)) {
        pthread_mutex_lock(&lock);
        const KeptOrigin *kept = map_get(&by_key, key);
        taint = kept ? kept->taint : keep(origin, key);
        pthread_mutex_unlock(&lock);
        if (!taint) finding_unchecked("some never-written values were not followed: out of memory");
    }

    cached->key = key;
    cached->taint = taint;
    return taint;
}

static const char *hint_for(const Origin *origin) {
    if (origin->kind == ORIGIN_ABSENT_LANE)
        return "a lane outside the mask, or one that has exited, gives no value; keep every source lane in the "
               "shuffle with a neutral value, or ignore the result in the lanes that read from it";
    if (origin->kind == ORIGIN_VARIABLE) return "give the variable a value on every path before it is used";
    const Allocation *allocation = origin->object.allocation;
    if (origin->object.kind == OBJECT_LOCAL) return "local variables start with leftover values; set it before use";
    if (origin->object.kind == OBJECT_TENSOR_MEMORY)
        return "tensor memory starts with leftover values; turn enable-input-d off for the first tcgen05.mma of a sum, "
               "and load only the lanes and columns that its shape writes";
    const SourcePoint *frames;
    if (!allocation && site_frames(origin->site, &frames) && quirk_matches(QUIRK_CUB_SCRATCH, frames->function))
        return "every thread of the block must make this call, and the block must be as large as its template says";
    if (!allocation)
        return "shared memory starts with leftover values; write every element that is read, in spare threads too, "
               "and then __syncthreads()";
    if (allocation->pitch && origin->offset)
        return "its rows are a pitch apart; fill it with cudaMemcpy2D or cudaMemset2D, not with a flat copy";
    if (allocation->kind == ALLOCATION_HEAP) return "malloc does not clear memory; write it before it is read";
    return origin->offset ? "check that what fills it covers all that is read, and that its size counts bytes"
                          : "new device memory is not cleared; fill it first, with cudaMemset or a copy";
}

static void describe_value(Text *text, const Origin *origin) {
    if (origin->kind == ORIGIN_MEMORY) {
        text_printf(text, "a never-written value from ");
        describe_object(text, &origin->object);
    } else if (origin->kind == ORIGIN_VARIABLE && origin->object.name) {
        text_printf(text, "a variable that was never given a value, '%s',", origin->object.name);
    } else if (origin->kind == ORIGIN_VARIABLE) {
        text_printf(text, "a variable that was never given a value");
    } else {
        text_printf(text, "a value shuffled from a lane that took no part");
    }
}

static void word_origin(Finding *finding, const Origin *origin, UseKind use) {
    static const char *const effects[] = {
        [USE_BRANCH] = "decides a branch",
        [USE_ADDRESS] = "decides an address",
        [USE_PRINT] = "is printed",
        [USE_HOST_MEMORY] = "is computed into a result in host-visible memory",
        [USE_FETCH] = "is computed into a result that the host fetches",
        [USE_ROUTINE] = "reaches the input of a library routine",
        [USE_UNFETCHED] = "is computed into a result in global memory",
    };
    describe_value(&finding->message, origin);
    if (origin->kind == ORIGIN_MEMORY) {
        text_printf(&finding->details, "read at offset %" PRIu64 " of %" PRIu64 " bytes, in ", origin->offset,
                    origin->object.size);
    } else if (origin->kind == ORIGIN_VARIABLE) {
        text_printf(&finding->details, "in ");
    } else {
        text_printf(&finding->details, "lane %u reads lane %" PRIu64 ", in ", origin->thread % WARP_SIZE,
                    origin->offset);
    }
    text_printf(&finding->message, " %s", effects[use]);
    describe_launch(&finding->details, &origin->shape);
    text_printf(&finding->details, "\nfirst in ");
    describe_thread(&finding->details, &origin->shape, origin->block, origin->thread);
    text_printf(&finding->details, "\n");
    text_printf(&finding->hint, "%s", hint_for(origin));
}

// The lanes that one shuffle lacks, the next ones lack too.
static uint64_t finding_key(const Origin *origin) {
    if (origin->kind == ORIGIN_ABSENT_LANE)
        return hash_mix(hash_string(0, origin->shape.kernel), origin->thread / WARP_SIZE);
    if (origin->kind == ORIGIN_VARIABLE) return site_line_key(origin->site);
    uint64_t family = object_family(&origin->object);
    return origin->object.allocation ? family : hash_string(family, origin->shape.kernel);
}

static bool is_explained(const Origin *origin) {
    const char *kernel = origin->shape.kernel;
    if (origin->kind == ORIGIN_ABSENT_LANE)
        return known_cause_holds(kernel, KNOWN_BAD_MASK, site_line_key(origin->site));
    return origin->kind == ORIGIN_MEMORY && known_cause_holds(kernel, KNOWN_UNFILLED, object_family(&origin->object));
}

// For a result that was never fetched.
static bool deserves_warning(const Origin *origin) {
    pthread_mutex_lock(&lock);
    bool has_error = map_get(&with_errors, finding_key(origin));
    pthread_mutex_unlock(&lock);
    const SourcePoint *frames;
    size_t count = site_frames(origin->site, &frames);
    return !has_error && origin->kind != ORIGIN_ABSENT_LANE &&
           !(count && quirk_matches(QUIRK_CUB_KERNEL, frames[count - 1].function));
}

static KeptOrigin *kept_of(Taint taint) {
    size_t index = (size_t)(taint & ~TAINT_COMPUTED) - FIRST_TAINT;
    pthread_mutex_lock(&lock);
    KeptOrigin *kept = index < origins.count ? origins.items[index] : NULL;
    pthread_mutex_unlock(&lock);
    return kept;
}

static bool is_settled(const KeptOrigin *kept) { return __atomic_load_n(&kept->errors, __ATOMIC_RELAXED) >= SETTLED; }
bool origin_is_settled(Taint taint) { return is_settled(kept_of(taint)); }

bool origin_describe(Taint taint, Text *words, OriginPlace *place) {
    if (taint_is_fault(taint)) return fault_describe(taint, words, place);
    const KeptOrigin *kept = kept_of(taint);
    if (!kept) return false;
    const Origin *origin = &kept->origin;
    describe_value(words, origin);
    *place = (OriginPlace){origin->site, origin->shape.kernel, origin->launch, origin->block, origin->thread};
    return true;
}

void origin_report(Taint taint, const Use *use) {
    if (taint_is_fault(taint)) fault_report(taint, use);
    KeptOrigin *kept = taint_is_fault(taint) ? NULL : kept_of(taint);
    if (!kept) return;
    const Origin *origin = &kept->origin;
    FindingKind kind = origin->kind == ORIGIN_ABSENT_LANE ? KIND_INVALID_WARP_SYNC : KIND_UNINITIALIZED_READ;
    // An error must not be taken for a repeat of the warning.
    bool is_likely = use->kind == USE_UNFETCHED;
    uint64_t key = finding_key(origin) + is_likely;
    if (is_likely && !deserves_warning(origin)) return;
    if (finding_repeat(kind, key, use->count)) {
        if (!is_likely && !is_settled(kept)) __atomic_add_fetch(&kept->errors, 1, __ATOMIC_RELAXED);
        return;
    }
    if (is_explained(origin)) return;
    pthread_mutex_lock(&lock);
    if (!is_likely && !map_put(&with_errors, key, &with_errors)) finding_our_failure("no memory for a finding");
    pthread_mutex_unlock(&lock);

    Finding finding = {kind, is_likely ? SEVERITY_WARNING : SEVERITY_ERROR, key, use->count};
    word_origin(&finding, origin, use->kind);
    if (is_likely) {
        text_printf(&finding.details, "the result is left in ");
        allocation_describe(&finding.details, use->fetched);
        text_printf(&finding.details, ", which the host never fetched\n");
    }
    finding_at_site(&finding, ROLE_ACCESS, origin->site, "%s", "");
    if (use->site && site_line_key(use->site) != site_line_key(origin->site))
        finding_at_site(&finding, ROLE_OTHER_ACCESS, use->site, "the value is used here");
    if (origin->object.allocation) finding_at_allocation(&finding, origin->object.allocation);
    if (origin->object.allocation) spoiled_explain(&finding, origin->object.allocation, origin->offset);
    if (use->call) {
        Text fetched = {0};
        allocation_describe(&fetched, use->fetched);
        finding_at_host(&finding, ROLE_CALL, use->stack, "%s %s the result from %s", use->call,
                        use->kind == USE_FETCH ? "fetches" : "reads", text_string(&fetched));
        text_free(&fetched);
    }
    finding_at_host(&finding, ROLE_LAUNCH, origin->shape.stack, "launched here");
    finding_send(&finding);
}
