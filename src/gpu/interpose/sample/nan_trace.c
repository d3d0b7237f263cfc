#include "gpu/interpose/sample/nan_trace.h"

#include "check/arithmetic/fault.h"
#include "check/arithmetic/nonfinite.h"
#include "check/uninit/defined.h"
#include "gpu/interpose/sample/run.h"
#include "gpu/monitor/launches.h"

#include <string.h>

enum { MAX_SUSPECTS = 8, RERUNS_OF_KERNEL = 4, MAX_READS = 64, MAX_SEARCHED = 128 << 20 };
static const uint64_t longest_trace = 400 * MILLISECONDS, longest_rerun = 150 * MILLISECONDS;

typedef struct Tracing {
    NanTrace result;
    NanPlace suspects[MAX_SUSPECTS]; // the card has a NaN at each
    size_t suspect_count;
    Map reruns;         // how many, by kernel
    bool has_gap;       // work that cannot be run again may have passed the NaN on, or made it
    bool may_be_meant;  // an argument, a constant or the host's own store may be the NaN
    bool is_integer;    // it is no NaN at all
    bool writes_floats; // into a suspect, in the present rerun
    unsigned reads;
    uint64_t searched; // bytes of the card's
    uint64_t spent;
} Tracing;

static const NanPlace *suspect_at(const Tracing *tracing, Range range) {
    for (const NanPlace *place = tracing->suspects; place < tracing->suspects + tracing->suspect_count; place++)
        if (place->within.low == range.low) return place;
    return NULL;
}

static void find_birth(Mirror *mirror, Range bytes, void *context) {
    Tracing *tracing = context;
    const Allocation *copy = &mirror->allocation;
    for (Taint taint;
         !tracing->result.taint && tracing->reads < MAX_READS && (taint = defined_next_fault(copy, &bytes));
         bytes.low += WORD_BYTES) {
        uint32_t ours, cards;
        if (fault_class(taint) != FAULT_NAN || bytes.low + sizeof ours > copy->size) continue;
        memcpy(&ours, copy->data + bytes.low, sizeof ours);
        tracing->reads++;
        if (mirror_read(copy, bytes.low, &cards, sizeof cards) && cards == ours) tracing->result.taint = taint;
    }
}

static void inspect(SampleRun *run) {
    Tracing *tracing = run->context;
    if (sample_run_obstacle(run)) return;
    ARRAY_EACH (each, &run->view.opened) {
        Mirror *mirror = *each;
        const Definedness *shadow = mirror->allocation.definedness;
        const NanPlace *suspect = suspect_at(tracing, mirror->range);
        if (!shadow || !(suspect || tracing->has_gap)) continue;
        tracing->reads = 0;
        mirror_each_chunk(mirror, find_birth, tracing);
        if (!suspect) continue;
        PtxType latest = shadow->written.by_kernels[0].type, other = shadow->written.by_kernels[1].type;
        tracing->writes_floats |= float_layout_of(latest)->count || float_layout_of(other)->count;
        tracing->is_integer |=
            suspect == tracing->suspects && !tracing->result.makers.count && latest == PTX_S32 && !other;
    }
    ARRAY_EACH (each, &run->view.opened) {
        const Mirror *mirror = *each;
        tracing->may_be_meant |= allocation_on_host(&mirror->allocation) || mirror->is_variable;
        if (mirror->first_nan != NO_NAN && !suspect_at(tracing, mirror->range) && tracing->suspect_count < MAX_SUSPECTS)
            tracing->suspects[tracing->suspect_count++] = (NanPlace){mirror->range, mirror->first_nan};
    }
}

static void note_maker(Tracing *tracing, const char *name, HostStack stack) {
    NanMakers *makers = &tracing->result.makers;
    for (size_t i = 0; i < makers->count; i++)
        if (makers->names[i] == name) return;
    if (!makers->count) makers->stack = stack;
    if (makers->count < COUNT_OF(makers->names))
        makers->names[makers->count++] = name;
    else
        tracing->has_gap = true;
}

static bool has_nan_argument(const Text *arguments) {
    for (uint32_t at = 0, word; at + sizeof word <= arguments->length; at += sizeof word)
        if (word_is_given_nan(*(uint32_t *)memcpy(&word, arguments->bytes + at, sizeof word))) return true;
    return false;
}

static void rerun(Tracing *tracing, SampledKernel *kernel, const LaunchRecord *launch, const NanPlace *aim,
                  uint64_t time) {
    LaunchConfig config = {launch->grid, launch->block, launch->cluster.x ? launch->cluster : kernel->function->cluster,
                           launch->dynamic_shared, launch->is_cooperative};
    if (!has_clusters(&config)) return;
    Work work = {.call = "the launch", .kernel = kernel->name, .stack = launch->stack};
    bool is_aimed = aim && !kernel->traits.signals && !config.cooperative;
    SampleRun run = {.kernel = kernel,
                     config,
                     (const uint8_t *)text_string(&launch->arguments),
                     &work,
                     is_aimed ? choose_clusters_near(&config, aim->offset, aim->within.high - aim->within.low)
                              : choose_clusters(kernel, &config),
                     time,
                     .inspect = inspect,
                     tracing};
    tracing->writes_floats = false;
    sample_run_perform(&run);
    tracing->spent += run.cost;
    tracing->has_gap |= sample_run_obstacle(&run) != NULL;
    tracing->may_be_meant |= kernel->traits.has_nan_constant;
    if (tracing->writes_floats) note_maker(tracing, kernel->name, launch->stack);
    finding_list_free(&run.findings);
}

// The NaN has come through work that cannot be followed, so any buffer that holds one may be where it began.
static const NanPlace *find_suspect(Tracing *tracing, uint64_t pointer) {
    enum { PIECE = 1 << 20 };
    Allocation buffer;
    if (tracing->suspect_count == MAX_SUSPECTS || !mirror_original(pointer, &buffer)) return NULL;
    Range range = {buffer.address, buffer.address + buffer.size};
    uint32_t *words = suspect_at(tracing, range) ? NULL : malloc(PIECE);
    uint64_t start = thread_processor_nanoseconds(), offset = NO_NAN;
    for (uint64_t at = 0, size; words && offset == NO_NAN && at < buffer.size && tracing->searched < MAX_SEARCHED;
         at += size) {
        tracing->searched += size = min_u64(buffer.size - at, PIECE);
        size_t count = mirror_read(&buffer, at, words, size) ? size / WORD_BYTES : 0, i = 0;
        while (i < count && !word_is_made_nan(words[i])) i++;
        if (i < count) offset = at + i * WORD_BYTES;
    }
    free(words);
    tracing->spent += thread_processor_nanoseconds() - start;
    if (offset == NO_NAN) return NULL;
    tracing->suspects[tracing->suspect_count] = (NanPlace){range, offset};
    return &tracing->suspects[tracing->suspect_count++];
}

static void consider(Tracing *tracing, const LaunchRecord *launch, uint64_t time) {
    SampledKernel *kernel = sampled_kernel_find(launch->function);
    if (!kernel || !kernel->was_sampled) {
        if (!tracing->result.unfollowed) tracing->result.unfollowed = launch->name;
        tracing->has_gap = true;
        return;
    }
    LaunchPointers pointers = {0};
    pointers_add(&pointers, launch->arguments.bytes, launch->arguments.length);
    const NanPlace *aim = NULL;
    for (size_t i = tracing->suspect_count; i-- && !aim;)
        if (pointers_reach(&pointers, tracing->suspects[i].within)) aim = &tracing->suspects[i];
    if (!aim && !tracing->has_gap) return;
    tracing->may_be_meant |= has_nan_argument(&launch->arguments);
    uintptr_t count = (uintptr_t)map_get(&tracing->reruns, (uintptr_t)kernel);
    if (count == RERUNS_OF_KERNEL || (count && !time)) return;
    for (size_t i = pointers.count; time && i-- && !aim;) aim = find_suspect(tracing, pointers.values[i]);
    if (time && map_put(&tracing->reruns, (uintptr_t)kernel, (void *)(count + 1)))
        rerun(tracing, kernel, launch, aim, time);
    else
        tracing->has_gap = true;
}

NanTrace nan_trace(NanPlace place, uint64_t serial) {
    Tracing tracing = {.suspects = {place}, 1};
    uint64_t limit = min_u64(budget_left(ACCOUNT_SAMPLES) / 2, longest_trace);
    for (; serial && !tracing.result.taint && !tracing.is_integer; serial--) {
        LaunchRecord launch = launches_recall(serial);
        if (launch.serial)
            consider(&tracing, &launch, min_u64((limit - min_u64(limit, tracing.spent)) / 2, longest_rerun));
        text_free(&launch.arguments);
        if (!launch.serial) break;
    }
    budget_spend(ACCOUNT_SAMPLES, tracing.spent);
    map_free(&tracing.reruns);
    if (tracing.has_gap || tracing.may_be_meant || tracing.is_integer) tracing.result.makers.count = 0;
    if (tracing.is_integer) tracing.result.unfollowed = NULL;
    return tracing.result;
}
