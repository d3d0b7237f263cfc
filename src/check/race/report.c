#include "check/race/report.h"

#include "check/dataflow.h"
#include "check/known_causes.h"
#include "check/race/phase.h"
#include "check/race/repeats.h"
#include "check/race/volatile_data.h"
#include "check/thread_set.h"
#include "model/tensor_note.h"

#include <inttypes.h>

static Severity severity_of(RaceCause cause) {
    bool is_idiom = cause == CAUSE_NO_ACQUIRE || cause == CAUSE_LOCKSTEP || cause == CAUSE_BESIDE_MATRIX ||
                    cause == CAUSE_SAME_VALUE || cause == CAUSE_SILENT_REFILL || cause == CAUSE_TRITON_ATOMIC ||
                    cause == CAUSE_VOLATILE || cause == CAUSE_NARROW_ARRIVAL || cause == CAUSE_UNFENCED_INIT;
    return is_idiom ? SEVERITY_WARNING : SEVERITY_ERROR;
}

static const char *noun_of(const RacingAccess *side) {
    if (side->frees) return "free";
    if (site_sets_up_barrier(side->site)) return "initialisation";
    if (side->kind == ACCESS_ATOMIC) return "atomic update";
    bool reads = side->kind == ACCESS_READ;
    if (side->strength == STRENGTH_WEAK) return reads ? "read" : "write";
    if (side->strength == STRENGTH_VOLATILE) return reads ? "volatile read" : "volatile write";
    return reads ? "atomic load" : "atomic store";
}

static const char *article_of(const char *noun) { return noun[0] == 'a' || noun[0] == 'i' ? "an" : "a"; }

static const char *verb_of(const RacingAccess *side) {
    static const char *const verbs[] = {
        [ACCESS_READ] = "reads", [ACCESS_WRITE] = "writes", [ACCESS_ATOMIC] = "updates"};
    return side->frees ? "frees" : verbs[side->kind];
}

// What was raced on.
typedef struct RacedObject {
    Text name;
    const char *bare_name; // NULL if it has none
    uint64_t identity;     // its object_family
    uint64_t offset, size;
    unsigned element_size;
} RacedObject;

const SharedVariable *race_variable_at(const RaceLaunchInfo *info, uint64_t offset) {
    for (const SharedVariable *variable = info->shared; variable < info->shared + info->shared_count; variable++)
        if (offset - variable->offset < variable->size) return variable;
    return NULL;
}

static RacedObject place_of(const Race *race, const SharedVariable *variable) {
    const Allocation *allocation = race->allocation;
    RacedObject object = {.offset = race->offset, .element_size = race->size};
    if (allocation) {
        allocation_describe(&object.name, allocation);
        object.bare_name = allocation_name(allocation);
        object.identity = object_family(&(Object){OBJECT_ALLOCATION, allocation});
        object.size = allocation->size;
    } else {
        text_printf(&object.name, "shared '%s'", variable->name);
        object.bare_name = variable->name;
        object.identity = object_family(&(Object){OBJECT_SHARED, .name = variable->name});
        object.offset -= variable->offset;
        object.size = variable->size;
        if (variable->element_size > 1) object.element_size = variable->element_size;
    }
    return object;
}

static void describe_place(Text *text, const RacedObject *object) {
    if (object->size <= object->element_size) {
        text_printf(text, "both touch %s", text_string(&object->name));
        return;
    }
    text_printf(text, "both touch %u-byte element %" PRIu64 " of %s (offset %" PRIu64 " of %" PRIu64 " bytes)",
                object->element_size, object->offset / object->element_size, text_string(&object->name), object->offset,
                object->size);
}

static void describe_accessor(Text *text, const AgentGroup *launch, const RacingAccess *side) {
    describe_thread(text, &(LaunchShape){.config = {launch->grid, launch->block}},
                    (side->agent - launch->first) % dim3_volume(launch->grid), side->thread);
}

static AgentGroup agents_of(const RaceLaunch *launch) {
    return (AgentGroup){launch->first, launch->blocks, launch->info.work->serial, launch->info.config.grid,
                        launch->info.config.block};
}

// Where in the source a barrier would have to go to come between two accesses: after one of the lines from `first` to
// `last` of the function that holds both.
typedef struct BarrierGap {
    uint64_t function; // with the calls that lead to it; 0 when there is no such place
    uint32_t first, last;
    uint64_t key; // of the finding that it would mend
} BarrierGap;

static BarrierGap gap_between(Site one, Site other, uint64_t seed) {
    const SourcePoint *a, *b;
    size_t i = site_frames(one, &a), j = site_frames(other, &b);
    // With no lines to go by, the kernel is the place.
    if (i && j && !a->file && !b->file) return (BarrierGap){site_line_key(one) == site_line_key(other) ? 0 : seed};
    while (i-- && j-- && a[i].file == b[j].file) {
        seed = hash_string(seed, a[i].file);
        if (a[i].line != b[j].line)
            return (BarrierGap){seed, min_u64(a[i].line, b[j].line), max_u64(a[i].line, b[j].line) - 1};
        seed = hash_mix(seed, a[i].line);
    }
    return (BarrierGap){0};
}

static pthread_mutex_t bugs_lock = PTHREAD_MUTEX_INITIALIZER;
static Map bugs; // the values are keys, not pointers
static ARRAY(BarrierGap) gaps;

// The key of an earlier finding that the same barrier would mend, else `fresh`.
static uint64_t key_of_gap(BarrierGap gap, uint64_t fresh) {
    if (!gap.function) return fresh;
    ARRAY_EACH (known, &gaps) {
        if (known->function != gap.function || known->first > gap.last || gap.first > known->last) continue;
        known->first = max_u64(known->first, gap.first);
        known->last = min_u64(known->last, gap.last);
        return known->key;
    }
    gap.key = fresh;
    bool is_kept UNUSED = ARRAY_PUSH(&gaps, gap);
    return fresh;
}

// One missing barrier makes many pairs of lines race. Races on one object that have a line in common are one bug; so
// are those of one pair of lines, those that one barrier would mend, and those with the same `clash`, unless that is 0.
// This gives the key of that bug's finding.
static uint64_t key_of_bug(uint64_t family, uint64_t object, uint64_t line, uint64_t other_line, BarrierGap gap,
                           uint64_t clash) {
    uint64_t names[] = {hash_mix(hash_mix(family, min_u64(line, other_line)), max_u64(line, other_line)),
                        hash_mix(hash_mix(~family, object), line), hash_mix(hash_mix(~family, object), other_line),
                        hash_mix(family, clash)};
    size_t count = COUNT_OF(names) - !clash;
    uintptr_t key = 0;
    pthread_mutex_lock(&bugs_lock);
    for (size_t i = 0; i < count && !key; i++) key = (uintptr_t)map_get(&bugs, names[i]);
    if (!key) key = key_of_gap(gap, names[0] | 1);
    for (size_t i = 0; i < count; i++)
        if (!map_get(&bugs, names[i]) && !map_put(&bugs, names[i], (void *)key))
            break; // NOLINT(performance-no-int-to-ptr)
    pthread_mutex_unlock(&bugs_lock);
    return key;
}

// One wrong index makes the same two threads store to the same element of each of several arrays.
static uint64_t clash_of(const Race *race, const RacedObject *object) {
    if (race->later.site != race->earlier.site || object->size <= object->element_size) return 0;
    uint64_t threads =
        hash_mix(race->later.agent << 10 | race->later.thread, race->earlier.agent << 10 | race->earlier.thread);
    return hash_mix(threads, object->offset / object->element_size);
}

static const char *hint_for_unordered(const RaceLaunch *launch, const Race *race) {
    const RacingAccess *a = &race->later, *b = &race->earlier;
    bool same_block = a->agent == b->agent;
    if (site_sets_up_barrier(a->site) || site_sets_up_barrier(b->site))
        return same_block ? "let one thread initialise an mbarrier, with __syncthreads() between that and any use"
                          : "put cluster.sync() between mbarrier.init and another block's use of the barrier";
    if (race->is_by_copy && !race->allocation && b->kind == ACCESS_READ)
        return same_block
                   ? "before the refill, wait until every reader has handed the buffer back, after its last read: "
                     "at an mbarrier or with __syncthreads(); a lane that arrives for its warp needs __syncwarp() "
                     "first"
                   : "before the refill, wait until the readers in each block that it goes to have handed the "
                     "buffer back: at an mbarrier that counts them all, or with cluster.sync()";
    if (a->frees)
        return same_block ? "put __syncthreads() before the free, so that every thread has finished with the memory"
                          : "free it in a later kernel, when every block has finished with it";
    if (launch->info.config.cooperative && race->allocation && site_line_key(a->site) != site_line_key(b->site) &&
        !a->strength && !b->strength)
        return "put grid.sync() between the two, or __syncthreads() if only the threads of one block share the data";
    if (race->attempt == ATTEMPT_TOO_SOON && !same_block)
        return "the other block's fence and signal do not cover that access; it must come before the fence, with "
               "__syncthreads() between them if another thread signals";
    if (race->attempt == ATTEMPT_NARROW_FENCE && !same_block)
        return "__threadfence_block() and thread_scope_block order memory within one block only; use __threadfence() "
               "or device scope";
    if (race->attempt == ATTEMPT_UNFENCED && !a->strength && !b->strength && same_block && race->allocation &&
        launch->blocks > 1)
        return "if a flag or lock is meant to order the two, it needs __threadfence() before it is set and after it "
               "is seen; otherwise use atomics, or __syncthreads() if only one block shares the data";
    if (race->attempt == ATTEMPT_UNFENCED && !a->strength && !b->strength)
        return same_block ? "put __syncthreads() between the two; if a flag or lock is meant to order them, it needs "
                            "__threadfence_block() before it is set and after it is seen"
                          : "if a flag or lock is meant to order the two, it needs __threadfence() before it is set "
                            "and after it is seen, or release and acquire; otherwise use atomics or a second kernel";
    if (!same_block && a->thread == b->thread && a->thread && race->allocation && !a->strength && !b->strength)
        return "the same thread of each block uses this element, so the index may lack blockIdx; if blocks are meant "
               "to share it, use atomics or a second kernel";
    if (a->kind == ACCESS_WRITE && b->kind == ACCESS_WRITE && a->site == b->site && !a->strength)
        return "several threads store to one element; give each its own, or update it with an atomic such as atomicAdd";
    if (site_line_key(a->site) == site_line_key(b->site) && !a->strength && !b->strength && !same_block)
        return "if threads update one element, use an atomic such as atomicAdd; if they read their neighbours' "
               "elements, write the results to a second buffer";
    if (site_line_key(a->site) == site_line_key(b->site) && !a->strength && !b->strength)
        return "if threads update one element, use an atomic such as atomicAdd; if they read their neighbours' "
               "elements, put __syncthreads() between the reads and the writes";
    if (race->allocation && (a->strength || b->strength))
        return "an atomic is safe only against other atomics; make the plain access atomic too, or order the two with "
               "a barrier or a second kernel";
    if (same_block && race->allocation && a->kind == ACCESS_WRITE && b->kind == ACCESS_READ)
        return "if threads test and then update one element, use an atomic such as atomicMin or atomicCAS; otherwise "
               "put __syncthreads() between the two, or write to a second buffer";
    if (same_block && a->thread / WARP_SIZE == b->thread / WARP_SIZE)
        return "put __syncthreads() between the two, or __syncwarp() if only one warp takes part: lanes need not run "
               "in step";
    if (same_block) return "put __syncthreads() between the two";
    if (!race->allocation) return "put cluster.sync() between the two; __syncthreads() orders only one block";
    return "__syncthreads() does not order blocks; split the kernel in two, use grid.sync(), or hand the data over "
           "with "
           "__threadfence() on both sides of an atomic flag";
}

static void explain(Finding *finding, const RaceLaunch *launch, const Race *race, const char *object) {
    const RacingAccess *a = &race->later, *b = &race->earlier;
    const char *noun = noun_of(a), *other = noun_of(b);
    const char *where = a->agent != b->agent                             ? "block"
                        : a->thread / WARP_SIZE != b->thread / WARP_SIZE ? "warp"
                                                                         : "lane";
    Text *message = &finding->message, *hint = &finding->hint;
    switch (race->cause) {
    case CAUSE_NARROW_SCOPE:
        text_printf(message, "%s of %s has too narrow a scope for %s %s by another block", noun, object,
                    article_of(other), other);
        text_printf(hint, "%s; use device scope, as plain atomicAdd does",
                    a->strength == STRENGTH_BLOCK || b->strength == STRENGTH_BLOCK
                        ? "block scope (atomicAdd_block, thread_scope_block) is atomic only within one block"
                        : "cluster scope is atomic only within one cluster");
        break;
    case CAUSE_IN_FLIGHT:
        text_printf(message, "%s of %s %s", noun, object, hazard_words(race->hazard)->message);
        text_printf(hint, "%s", hazard_words(race->hazard)->hint);
        break;
    case CAUSE_NO_ACQUIRE:
        text_printf(message, "%s of %s lacks an acquire fence after %s %s by another %s", noun, object,
                    article_of(other), other, where);
        text_printf(hint,
                    "the other thread fenced before it signalled; put __threadfence() after the atomic or volatile "
                    "read that receives the signal too");
        break;
    case CAUSE_RELAXED_ARRIVAL:
        text_printf(message, "%s of %s follows %s %s by another %s through a relaxed arrival", noun, object,
                    article_of(other), other, where);
        text_printf(hint, "a .relaxed arrival does not make the thread's writes visible; leave out .relaxed, or put a "
                          "release fence before it");
        break;
    case CAUSE_NARROW_ARRIVAL:
        text_printf(message, "%s of %s follows %s %s by another %s through an arrival of too narrow a scope", noun,
                    object, article_of(other), other, where);
        text_printf(hint, "an arrival releases only to its own block unless it says otherwise; give it "
                          ".release.cluster, or put a fence of cluster scope before it");
        break;
    case CAUSE_UNFENCED_INIT:
        text_printf(message, "an mbarrier in %s is used before its initialisation is sure to be visible", object);
        text_printf(hint, "put fence.mbarrier_init.release.cluster between mbarrier.init and the relaxed arrival");
        break;
    case CAUSE_LOCKSTEP:
        text_printf(message, "lanes exchange data through volatile %s with no __syncwarp()", object);
        text_printf(hint,
                    "since sm_70 lanes need not run in step; put __syncwarp() between each read and write, or use "
                    "__shfl_down_sync(); where other warps take part too, it takes __syncthreads()");
        break;
    case CAUSE_BESIDE_MATRIX:
        text_printf(message, "lanes exchange data through %s, by a matrix load or store, with no __syncwarp()", object);
        text_printf(hint, "the warp meets at a matrix load or store, so this works on today's GPUs, but only "
                          "__syncwarp() promises to order memory; put one between the two");
        break;
    case CAUSE_SAME_VALUE:
        text_printf(message, "several threads write the same value to %s", object);
        text_printf(hint, "this is harmless while the values agree; let one thread write, or use an atomic store");
        break;
    case CAUSE_TRITON_ATOMIC:
        text_printf(message, "a program's threads may read %s before or after its own atomic update", object);
        text_printf(hint, "Triton has one thread make the update, and has put no barrier between that and the load; "
                          "unless either value will do, put tl.debug_barrier() there");
        break;
    case CAUSE_SILENT_REFILL:
        text_printf(message, "%s is written while another %s reads it, though with the value that it has", object,
                    where);
        text_printf(hint, "if other input changes the value, this is a race; put a barrier between the two");
        break;
    default:
        text_printf(message, "%s of %s races with %s %s by another %s", noun, object, article_of(other), other, where);
        text_printf(hint, "%s", race->cause == CAUSE_VOLATILE ? volatile_hint(race) : hint_for_unordered(launch, race));
    }
}

static void set_extent(Finding *finding, const RaceLaunch *launch, const Race *race, const RacedObject *object) {
    const RaceLaunchInfo *info = &launch->info;
    LaunchShape shape = {info->kernel, info->config};
    ThreadSet both = {0};
    thread_set_add(&both, &shape, race->later.agent - launch->first, race->later.thread);
    thread_set_add(&both, &shape, race->earlier.agent - launch->first, race->earlier.thread);
    finding->extent = (FindingExtent){info->kernel,
                                      object->bare_name,
                                      info->config.grid,
                                      info->config.block,
                                      dim3_at(info->config.grid, both.first_block),
                                      dim3_at(info->config.block, both.first_thread),
                                      both.block_map,
                                      both.thread_map,
                                      object->size,
                                      (int64_t)object->offset,
                                      (int64_t)(object->offset + race->size - 1)};
}

static void note_damage(const char *kernel, const Race *race, const RacedObject *object) {
    const RacingAccess *read = race->later.kind == ACCESS_READ ? &race->later : &race->earlier;
    known_cause_note(kernel, KNOWN_UNFILLED, object->identity);
    if (read->kind == ACCESS_READ) {
        known_cause_note(kernel, KNOWN_RACY_READ, read->site);
        known_cause_note(kernel, KNOWN_RACY_READ, 0);
    }
}

// Gives the finding's key, or 0 if the race is not the user's, or follows from another.
static uint64_t send_data_race(RaceLaunch *launch, const Race *race) {
    const RaceLaunchInfo *info = &launch->info;
    const SharedVariable *variable = race->allocation ? NULL : race_variable_at(info, race->offset);
    if (race->allocation ? race->allocation->kind == ALLOCATION_INTERNAL : !variable || !variable->name) return 0;
    // Threads that raced for a slot go on to store to the same one.
    if (race->later.site == race->earlier.site && race->earlier.kind == ACCESS_WRITE &&
        race->later.kind == ACCESS_WRITE && __atomic_load_n(&launch->has_error, __ATOMIC_RELAXED) && info->code.entry &&
        dataflow_is_misled(info->code.entry, info->kernel, race->later.site))
        return 0;
    RacedObject object = place_of(race, variable);
    Severity severity = severity_of(race->cause);
    uint64_t family = severity == SEVERITY_ERROR ? CAUSE_UNORDERED : race->cause;
    const RacingAccess *a = &race->later, *b = &race->earlier;
    BarrierGap gap = gap_between(a->site, b->site, hash_string(family * 2 + (a->agent == b->agent), info->kernel));
    uint64_t key = key_of_bug(family, object.identity, site_line_key(a->site), site_line_key(b->site), gap,
                              clash_of(race, &object));
    if (severity == SEVERITY_ERROR) note_damage(info->kernel, race, &object);
    if (severity == SEVERITY_ERROR) __atomic_store_n(&launch->has_error, true, __ATOMIC_RELAXED);
    if (!finding_repeat(KIND_DATA_RACE, key, 1)) {
        Finding finding = {KIND_DATA_RACE, severity, key};
        AgentGroup group = agents_of(launch);
        explain(&finding, launch, race, text_string(&object.name));
        describe_place(&finding.details, &object);
        text_printf(&finding.details, ", in ");
        describe_launch(&finding.details, &(LaunchShape){info->kernel, info->config});
        Text one = {0}, other = {0};
        describe_accessor(&one, &group, &race->later);
        text_printf(&finding.details, "\nthis %s is by %s\n", noun_of(&race->later), text_string(&one));
        describe_accessor(&other, &group, &race->earlier);
        finding_at_site(&finding, ROLE_ACCESS, race->later.site, "the %s, by %s", noun_of(&race->later),
                        text_string(&one));
        finding_at_site(&finding, ROLE_OTHER_ACCESS, race->earlier.site, "the %s, by %s",
                        (race->cause == CAUSE_IN_FLIGHT ? hazard_words(race->hazard)->other : NULL)
                            ?: noun_of(&race->earlier),
                        text_string(&other));
        text_free(&one);
        text_free(&other);
        if (race->allocation)
            tensor_describe_element(&finding.details, race->allocation->address, object.size, info->kernel,
                                    (int64_t)object.offset);
        finding_at_site(&finding, ROLE_ORIGIN, race->arrival, "the arrival");
        if (!race->allocation && severity == SEVERITY_ERROR) phase_explain(&finding, launch, race->idle_wait);
        if (race->allocation) finding_at_allocation(&finding, race->allocation);
        finding_at_host(&finding, ROLE_LAUNCH, info->work->stack, "launched here");
        set_extent(&finding, launch, race, &object);
        finding_send(&finding);
    }
    text_free(&object.name);
    return key;
}

// One side of a stream race: a kernel's thread, a copy, or the host.
typedef struct StreamSide {
    const Work *work; // NULL for the host
    HostStack stack;
    const AgentGroup *launch; // NULL unless it is a kernel
    const RacingAccess *side;
} StreamSide;

static const char *name_of(const StreamSide *side) {
    return !side->work ? "the host" : side->work->kernel ? side->work->kernel : side->work->call;
}

static void describe_side(Text *text, const StreamSide *side) {
    text_printf(text, "%s", name_of(side));
    if (side->work && side->work->stream_name) text_printf(text, " on %s", side->work->stream_name);
}

static void locate_side(Finding *finding, const StreamSide *side, Role role) {
    Text label = {0};
    text_printf(&label, "the %s, by %s", noun_of(side->side), name_of(side));
    if (side->launch) {
        text_printf(&label, ", in ");
        describe_accessor(&label, side->launch, side->side);
    }
    if (side->launch)
        finding_at_site(finding, role, side->side->site, "%s", text_string(&label));
    else
        finding_at_host(finding, role, side->stack, "%s", text_string(&label));
    text_free(&label);
}

// One missing wait is one bug, whatever objects and lines the two pieces of work then race on.
static uint64_t send_stream_race(const StreamSide *later, const AgentGroup *group, const Race *race) {
    Work work;
    if (race->allocation->kind == ALLOCATION_INTERNAL || !work_recall(group->serial, &work)) return 0;
    StreamSide earlier = {&work, work.stack, group->grid.x ? group : NULL, &race->earlier};
    RacedObject object = place_of(race, NULL);
    bool is_warning = race->is_silent || race->is_read_only;
    uint64_t key = key_of_bug(is_warning ? CAUSE_SILENT_REFILL : CAUSE_STREAMS, object.identity,
                              hash_string(later->stack, name_of(later)), hash_string(earlier.stack, name_of(&earlier)),
                              (BarrierGap){0}, 0);
    if (!finding_repeat(KIND_STREAM_RACE, key, 1)) {
        Finding finding = {KIND_STREAM_RACE, is_warning ? SEVERITY_WARNING : SEVERITY_ERROR, key};
        describe_side(&finding.message, later);
        text_printf(&finding.message, " %s %s %swhile ", verb_of(later->side), text_string(&object.name),
                    race->is_read_only ? "through the read-only cache " : "");
        describe_side(&finding.message, &earlier);
        text_printf(&finding.message, " may still be %s it", earlier.side->kind == ACCESS_READ ? "reading" : "writing");
        if (later->launch || earlier.launch) {
            describe_place(&finding.details, &object);
            text_printf(&finding.details, "\n");
        } else {
            text_printf(&finding.details, "they overlap from offset %" PRIu64 " of %" PRIu64 " bytes\n", object.offset,
                        object.size);
        }
        if (later->launch) {
            text_printf(&finding.details, "this %s is by ", noun_of(later->side));
            describe_accessor(&finding.details, later->launch, later->side);
            text_printf(&finding.details, "\n");
        }
        if (race->is_silent) text_printf(&finding.details, "this time the write leaves the value as it was\n");
        if (race->is_read_only)
            text_printf(&finding.hint, "cudaGridDependencySynchronize() does not hold back a read-only load, which the "
                                       "compiler may move above it; drop __restrict__ or __ldg for this pointer");
        else
            work_suggest_wait(&finding.hint, &work, later->work);
        locate_side(&finding, later, ROLE_ACCESS);
        locate_side(&finding, &earlier, ROLE_OTHER_ACCESS);
        if (later->launch) finding_at_host(&finding, ROLE_LAUNCH, later->stack, "%s launched here", name_of(later));
        if (earlier.launch)
            finding_at_host(&finding, ROLE_LAUNCH, earlier.stack, "%s launched here", name_of(&earlier));
        finding_at_allocation(&finding, race->allocation);
        finding_send(&finding);
    }
    text_free(&object.name);
    return key;
}

void report_outside_kernel(const Work *work, HostStack stack, const AgentGroup *earlier, const Race *race) {
    send_stream_race(&(StreamSide){work, stack, NULL, &race->later}, earlier, race);
}

static void pass_on(const RaceLaunch *launch, RepeatedRace *repeat) {
    if (repeat->count && repeat->key) finding_repeat(repeat->kind, repeat->key, repeat->count);
    if (repeat->thread_map && repeat->key)
        finding_widen(repeat->kind, repeat->key,
                      &(FindingExtent){.grid = launch->info.config.grid,
                                       .block = launch->info.config.block,
                                       .block_map = repeat->block_map,
                                       .thread_map = repeat->thread_map});
    repeat->block_map = repeat->thread_map = 0;
    repeat->count = 0;
}

void report_repeats(RaceBlock *block) {
    if (!block->has_repeats) return;
    block->has_repeats = false;
    for (RepeatedRace *repeat = block->repeats; repeat < block->repeats + REPEAT_COUNT; repeat++)
        pass_on(block->launch, repeat);
}

void report_now(RaceLaunch *launch, const Race *race) { send_data_race(launch, race); }

void report_deferred_warning(RaceLaunch *launch) {
    if (launch->deferred_warning && !launch->has_error) send_data_race(launch, launch->deferred_warning);
    free(launch->deferred_warning);
    launch->deferred_warning = NULL;
}

// The earlier party is a bulk copy in global memory. If nothing could have told of it, it is just its thread's access.
static Race blame_issuer(const RaceBlock *block, Race race) {
    const RaceLaunch *launch = block->launch;
    race.earlier.agent = launch->first + (race.earlier.agent - launch->first) % launch->blocks;
    if (race.cause != CAUSE_UNORDERED || (race.earlier.agent != block->agent && !block->observed)) return race;
    race.cause = CAUSE_IN_FLIGHT;
    race.hazard = race.earlier.kind == ACCESS_READ ? HAZARD_COPY_READS_GLOBAL : HAZARD_COPY_WRITES_GLOBAL;
    return race;
}

static Race with_idle_wait(const RaceBlock *block, Race race) {
    const RacingAccess *sides[] = {&race.later, &race.earlier};
    for (size_t i = 0; i < COUNT_OF(sides) && !race.idle_wait; i++)
        if (sides[i]->agent == block->agent) race.idle_wait = block->warps[sides[i]->thread / WARP_SIZE].idle_wait;
    return race;
}

void report_in_kernel(RaceBlock *block, const Race *race) {
    RaceLaunch *launch = block->launch;
    Race of_issuer;
    if (race->earlier.agent - launch->first - launch->blocks < launch->agents - launch->blocks) {
        of_issuer = blame_issuer(block, *race);
        race = &of_issuer;
    }
    if ((block->has_aborted = launch->is_speculating)) return;
    if (race->cause == CAUSE_VOLATILE) {
        volatile_keep(launch, race);
        return;
    }
    if (race->cause == CAUSE_BESIDE_MATRIX && !race->allocation) {
        if (first_time(&launch->has_deferred_warning) && (launch->deferred_warning = malloc(sizeof *race)))
            *launch->deferred_warning = *race;
        return;
    }
    uint64_t sites =
        (uint64_t)race->later.site << 32 | (uint64_t)race->earlier.site << 5 | race->is_silent << 4 | race->cause;
    uint64_t signature =
        hash_mix(race->cause == CAUSE_STREAMS ? block->unordered_work.serial : 0, sites) | REPEAT_COUNT;
    if (!block->repeats && !(block->repeats = calloc(REPEAT_COUNT, sizeof *block->repeats))) {
        finding_our_failure("no memory for a finding");
        return;
    }
    RepeatedRace *repeat = &block->repeats[signature % REPEAT_COUNT];
    if (repeat->signature == signature) {
        repeat->count++;
    } else if (race->cause == CAUSE_STREAMS) {
        pass_on(launch, repeat);
        AgentGroup group = agents_of(launch);
        StreamSide side = {launch->info.work, launch->info.work->stack, &group, &race->later};
        *repeat = (RepeatedRace){signature, send_stream_race(&side, &block->unordered_work, race), 0, KIND_STREAM_RACE};
    } else {
        pass_on(launch, repeat);
        Race explained = with_idle_wait(block, *race);
        *repeat = (RepeatedRace){signature, send_data_race(launch, &explained), 0, KIND_DATA_RACE};
        if (repeat->key && (severity_of(race->cause) == SEVERITY_ERROR || race->cause == CAUSE_LOCKSTEP))
            repeat->bug = repeats_find_bug(launch, repeat->key, race);
    }
    block->has_repeats = true;
    if (race->cause == CAUSE_STREAMS) {
        if (repeat->key && !race->is_silent && !race->is_read_only) repeats_note_stream_race(block, repeat, race);
        return;
    }
    uint64_t threads = dim3_volume(launch->info.config.block);
    repeat->thread_map |= map_cell(race->later.thread, threads) | map_cell(race->earlier.thread, threads);
    repeat->block_map |= map_cell(race->later.agent - launch->first, launch->blocks) |
                         map_cell(race->earlier.agent - launch->first, launch->blocks);
    if (repeat->bug) repeats_note(block, repeat, race);
}
