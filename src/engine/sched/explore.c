#include "engine/sched/explore.h"

#include "base/clock.h"
#include "engine/options.h"
#include "engine/sched/deadlock.h"
#include "engine/sched/launch.h"
#include "engine/state/hooks.h"
#include "finding/diversion.h"
#include "finding/settings.h"
#include "model/sandbox.h"

#include <inttypes.h>
#include <string.h>

// Unless --explore is given, trials share a budget of processor time: a fixed sum, or a part of the run so far.
enum { DEFAULT_TRIALS = 4, BUDGET_DIVISOR = 4, LARGE_LAUNCH = 1 << 18 /* threads */ };
static const uint64_t fixed_budget = 400 * MILLISECONDS, shortest_trial = 25 * MILLISECONDS;
static const uint64_t longest_trial = 250 * MILLISECONDS, longest_asked_trial = 60000 * MILLISECONDS;
static const uint64_t default_room = (uint64_t)32 << 20, asked_room = (uint64_t)2 << 30;
static uint64_t first_launch_at, spent;

// What a trial left in an allocation.
typedef struct TrialResult {
    const Allocation *allocation;
    uint64_t serial, hash, seed;
} TrialResult;

typedef struct Exploration {
    FindingList findings; // of the first trial that had any
    uint64_t seed;        // of that trial
    ARRAY(TrialResult) results;
    uint64_t findings_before;
    bool may_have_had_help; // the launch itself has paused, so other work or the host may have changed memory
} Exploration;

static bool is_asked_for(void) { return engine_options()->explore != EXPLORE_BY_BUDGET; }

// 0 when the budget is used up.
static uint64_t time_for_trial(const Launch *launch) {
    if (is_asked_for()) return longest_asked_trial;
    uint64_t share = (monotonic_nanoseconds() - first_launch_at) / BUDGET_DIVISOR;
    if (spent >= max_u64(share, fixed_budget)) return 0;
    // Blocks are reordered only among their neighbours, so the first ones show as much as the rest.
    if (launch->cluster_count * launch->cluster_blocks * launch->block_threads > LARGE_LAUNCH) return shortest_trial;
    return min_u64(max_u64((share - min_u64(share, spent)) / DEFAULT_TRIALS, shortest_trial), longest_trial);
}

// Later launches of a kernel seldom differ from the first ones, so the budget goes to ever fewer of them.
static uint64_t trials_for(const Launch *launch) {
    const EngineOptions *options = engine_options();
    Kernel *kernel = launch->kernel;
    if (!launch->races || debugger_hooks || launch->trace || launch->block_threads * launch->cluster_count == 1 ||
        !(kernel->signals || (options->strict && kernel->has_atomics)))
        return 0;
    if (is_asked_for()) return options->explore;
    bool is_due = !kernel->is_beyond_trials && __builtin_popcountll(++kernel->signalling_launches) == 1;
    return is_due && !options->seed ? DEFAULT_TRIALS : 0;
}

static uint64_t hash_of(const Allocation *allocation) { return hash_bytes(0, allocation->data, allocation->size); }

static void keep_results(Exploration *exploration, const Sandbox *sandbox, uint64_t seed) {
    size_t cursor = 0;
    for (const SandboxCopy *copy; (copy = map_next(&sandbox->copies, &cursor));) {
        const Allocation *original = copy->original;
        if (copy->allocation.kind == ALLOCATION_INTERNAL) continue;
        if (!ARRAY_PUSH(&exploration->results,
                        ((TrialResult){original, original->serial, hash_of(&copy->allocation), seed})))
            return;
    }
}

static void release_sandbox(Sandbox *sandbox) {
    size_t cursor = 0;
    for (SandboxCopy *copy; (copy = map_next(&sandbox->copies, &cursor));) race_release(&copy->allocation);
    sandbox_free(sandbox);
}

// Another process may write device memory too. What the trial has changed, though, is the kernel's own to wait for.
static bool may_wait_for_others(const Launch *trial, const Sandbox *sandbox) {
    if (trial->polls_host || trial->reads_clock) return true;
    for (const Cluster *cluster = trial->parked; cluster && allocation_any_exposed(); cluster = cluster->next) {
        const SandboxCopy *copy = cluster->polled ? map_get(&sandbox->copies, cluster->polled->serial) : NULL;
        if (copy && !memcmp(copy->allocation.data, copy->original->data, copy->allocation.size)) return true;
    }
    return false;
}

static LaunchState run_until(Launch *trial, const Sandbox *sandbox, uint64_t deadline) {
    LaunchState state;
    do state = launch_advance(trial, MILLISECONDS);
    while (state == LAUNCH_RUNNING && !sandbox->has_overflowed && thread_processor_nanoseconds() < deadline);
    if (state != LAUNCH_STALLED || !trial->parked || may_wait_for_others(trial, sandbox)) return state;
    deadlock_report(trial, trial->parked);
    return LAUNCH_DONE;
}

// Gives whether the trial came to its end.
static bool run_trial(const Launch *launch, Exploration *exploration, uint64_t seed, uint64_t deadline) {
    Sandbox sandbox = {.room = is_asked_for() ? asked_room : default_room};
    finding_divert(&exploration->findings);
    Launch *trial = launch_begin_trial(launch, seed);
    bool has_ended = false;
    if (trial) {
        sandbox_enter(&sandbox);
        has_ended = run_until(trial, &sandbox, deadline) == LAUNCH_DONE && trial->result != CUDA_ERROR_NOT_SUPPORTED;
        has_ended &= !sandbox.has_overflowed;
        if (has_ended && !trial->result && !trial->reads_clock && engine_options()->strict)
            keep_results(exploration, &sandbox, seed);
        launch_end(trial);
        sandbox_leave();
    }
    // Memory that seemed not to exist has sent the threads astray.
    if (sandbox.has_overflowed) finding_list_free(&exploration->findings);
    release_sandbox(&sandbox);
    finding_divert(NULL);
    exploration->seed = seed;
    return has_ended;
}

void explore_before_run(Launch *launch) {
    if (launch->nanoseconds || launch->exploration) return;
    if (!first_launch_at) first_launch_at = monotonic_nanoseconds();
    uint64_t trials = trials_for(launch);
    Exploration *exploration = launch->exploration = trials ? calloc(1, sizeof *exploration) : NULL;
    if (!exploration) return;
    bool has_ended = true;
    for (uint64_t done = 0, limit; done < trials && has_ended && !exploration->findings.count; done++) {
        if (!(limit = time_for_trial(launch))) break;
        uint64_t start = thread_processor_nanoseconds();
        has_ended = run_trial(launch, exploration, launch->seed + done + 1, start + limit);
        spent += thread_processor_nanoseconds() - start;
    }
    launch->kernel->is_beyond_trials = !has_ended;
    if (!has_ended && is_asked_for())
        finding_unchecked("some further schedules of %s: it is too large, waits for the host or for time, or makes "
                          "calls that cannot be undone",
                          launch->shape.kernel);
    exploration->findings_before = finding_total();
}

void explore_after_run(Launch *launch, LaunchState state) {
    if (launch->exploration) launch->exploration->may_have_had_help |= state != LAUNCH_DONE;
}

static void describe_seed(Text *details, uint64_t seed) { text_printf(details, "--seed %" PRIu64 " --jobs 1", seed); }

static bool is_of_schedule(const Exploration *exploration, FindingKind kind) {
    if (kind == KIND_DEADLOCK) return !exploration->may_have_had_help;
    return kind == KIND_DATA_RACE || kind == KIND_DEVICE_ASSERT || kind == KIND_OUT_OF_BOUNDS ||
           kind == KIND_BARRIER_DIVERGENCE;
}

static void send_findings(Exploration *exploration) {
    ARRAY_EACH (finding, &exploration->findings) {
        if (!is_of_schedule(exploration, finding->kind)) continue;
        text_printf(&finding->details,
                    "found under another schedule, whose effects were discarded; to repeat it, use ");
        describe_seed(&finding->details, exploration->seed);
        text_printf(&finding->details, "\n");
        finding_send(finding);
    }
}

static void compare_results(const Launch *launch, const Exploration *exploration) {
    ARRAY_EACH (result, &exploration->results) {
        const Allocation *allocation = result->allocation;
        if (allocation->freed || allocation->serial != result->serial || hash_of(allocation) == result->hash) continue;
        Finding finding = {KIND_DATA_RACE, SEVERITY_WARNING, hash_string(launch->shape.stack, launch->shape.kernel)};
        text_printf(&finding.message, "what %s leaves in ", launch->shape.kernel);
        allocation_describe(&finding.message, allocation);
        text_printf(&finding.message, " depends on the schedule");
        text_printf(&finding.details, "in ");
        describe_launch(&finding.details, &launch->shape);
        text_printf(&finding.details, "\nit holds other bytes after a run with ");
        describe_seed(&finding.details, result->seed);
        text_printf(&finding.details, "\n");
        text_printf(&finding.hint, "floating-point atomics round by their order, and tickets are handed out by it; if "
                                   "runs must agree, sum in a fixed order or in integers, and sort what tickets place");
        finding_at_host(&finding, ROLE_LAUNCH, launch->shape.stack, "launched here");
        finding_at_allocation(&finding, allocation);
        finding_send(&finding);
        return;
    }
}

// A launch that has a finding of its own is likely to have shown the same bug to its trials.
void explore_end(Launch *launch) {
    Exploration *exploration = launch->exploration;
    if (!exploration) return;
    if (!launch->result && launch->finished == launch->cluster_count &&
        finding_total() == exploration->findings_before) {
        send_findings(exploration);
        if (!exploration->findings.count && !exploration->may_have_had_help) compare_results(launch, exploration);
    }
    finding_list_free(&exploration->findings);
    ARRAY_FREE(&exploration->results);
    free(exploration);
}
