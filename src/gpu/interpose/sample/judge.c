#include "gpu/interpose/sample/judge.h"

#include "capture/capture.h"
#include "finding/launch_counts.h"
#include "gpu/interpose/launch_capture.h"
#include "gpu/interpose/sample/nans.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/sample/postponed.h"
#include "gpu/interpose/sample/run.h"
#include "gpu/interpose/watchdog.h"
#include "gpu/monitor/requests.h"

#include <string.h>

static const uint64_t longest_patience = 1000 * MILLISECONDS;

// The card has the last word on bad accesses. These stand if it finds nothing, as its checks are narrower.
static _Thread_local FindingList bad_accesses;
static _Thread_local uint64_t findings_before;

typedef struct SampleJudgement {
    const HeldLaunch *launch;
    SampleVerdict verdict;
    bool is_whole;
    NanPlace first_nan;
} SampleJudgement;

// Whether the blocks wait on a word in which each of them has counted itself, as in a barrier for the grid. Other work
// may have set a flag on the card meanwhile, so a mere difference tells nothing.
static bool counts_arrivals(const LaunchSample *engine) {
    const Allocation *polled = engine->polled;
    uint32_t ours, cards;
    uint64_t offset = polled ? engine->polled_word - polled->address : 0;
    if (!polled || offset >= polled->size || polled->size - offset < sizeof ours ||
        !mirror_read(polled, offset, &cards, sizeof cards))
        return false;
    memcpy(&ours, polled->data + offset, sizeof ours);
    return ours && min_u64(ours - cards, cards - ours) >= engine->resident;
}

// The card may pack shared memory closer than the virtual device does.
static bool card_holds_no_more(const SampleRun *run, CUfunction handle) {
    int each = 0;
    uint64_t resident = run->engine.resident * (dim3_volume(run->config.grid) / run->clusters.total);
    return !driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, handle, (int)dim3_volume(run->config.block),
                                                               run->config.dynamic_shared) &&
           (uint64_t)each * device_profile()->multiprocessors <
               resident + dim3_volume(run->config.grid) / run->clusters.total;
}

// A stall ends if the host or other work changes what it polls, and the program may yet submit that work.
static SampleVerdict judge_deadlock(const SampleRun *run, const HeldLaunch *launch) {
    const LaunchSample *engine = &run->engine;
    if (!engine->has_stalled || (!engine->polled && run->kernel->traits.has_mbarriers)) return LAUNCH_WOULD_HANG;
    if (run->clusters.count < run->clusters.total || order_has_outsiders()) return LAUNCH_SAMPLED;
    if (engine->fills_device && !card_holds_no_more(run, launch->handle)) return LAUNCH_SAMPLED;
    if (engine->fills_device && counts_arrivals(engine)) return LAUNCH_WOULD_HANG;
    bool host_may_write = false;
    ARRAY_EACH (mirror, &run->view.opened) {
        const Allocation *allocation = &(*mirror)->allocation;
        host_may_write |= allocation_on_host(allocation) &&
                          (!engine->polled || engine->polled == allocation || run->kernel->traits.signals);
    }
    return !host_may_write && order_runs_alone(launch->stream) ? LAUNCH_POSTPONED : LAUNCH_SAMPLED;
}

static void keep_taints(Mirror *mirror, Range bytes, void *sure_until) {
    taints_keep(&mirror->taints, &mirror->allocation, bytes, *(const uint64_t *)sure_until);
}

static void inspect(SampleRun *run) {
    SampleJudgement *judgement = run->context;
    if (sample_run_obstacle(run)) return;
    const LaunchSample *engine = &run->engine;
    judgement->verdict =
        engine->result == CUDA_ERROR_LAUNCH_TIMEOUT ? judge_deadlock(run, judgement->launch) : LAUNCH_SAMPLED;
    judgement->is_whole = engine->finished == run->clusters.total && !engine->result;
    // A block that was cut short may have gone on to overwrite what it had stored, and so may one that waits for it.
    bool has_last_word = judgement->is_whole || (!engine->resident && !engine->result && !run->kernel->traits.signals);
    uint64_t sure_until = has_last_word ? order_unseen_writes() + !judgement->is_whole : NEVER_SURE;
    ARRAY_EACH (each, &run->view.opened) {
        Mirror *mirror = *each;
        bool is_on_host = allocation_on_host(&mirror->allocation);
        if (is_on_host) finding_unchecked("the host's own accesses to managed and pinned memory");
        if (!mirror->allocation.definedness) continue;
        mirror_each_chunk(mirror, keep_taints,
                          &(uint64_t){is_on_host || order_has_outsiders() ? NEVER_SURE : sure_until});
        nans_watch(mirror);
        if (mirror->first_nan != NO_NAN) judgement->first_nan = (NanPlace){mirror->range, mirror->first_nan};
    }
}

// A sample knows the blocks of a pool only as they are now, so it does not judge accesses to allocations.
static bool is_about_allocation(const Finding *finding) {
    for (size_t i = 0; i < finding->location_count; i++)
        if (finding->locations[i].role == ROLE_ALLOCATION && finding->locations[i].host) return true;
    return false;
}

// Gives whether it has sent any. Those that are left in the list are dropped.
static bool send_findings(SampleRun *run, SampleJudgement *judgement) {
    size_t kept = 0;
    bool has_sent = false, is_postponed = false;
    ARRAY_EACH (finding, &run->findings) {
        FindingKind kind = finding->kind;
        bool is_access = kind == KIND_OUT_OF_BOUNDS || kind == KIND_USE_AFTER_FREE || kind == KIND_MISALIGNED_ACCESS;
        bool is_for_card = CHECKS_ON_GPU >> kind_checks[kind] & 1 && kind != KIND_DEADLOCK;
        if (kind == KIND_DEADLOCK && judgement->verdict == LAUNCH_POSTPONED && postpone(judgement->launch, finding)) {
            is_postponed = true;
        } else if (kind == KIND_DEADLOCK && judgement->verdict != LAUNCH_WOULD_HANG &&
                   run->clusters.count < run->clusters.total) {
            run->kernel->traits.signals = true; // perhaps it waits for a block that was left out
            run->findings.items[kept++] = *finding;
        } else if (kind == KIND_DEADLOCK && judgement->verdict != LAUNCH_WOULD_HANG) {
            order_give_up("a kernel waited for other work");
            watchdog_suspect(finding, judgement->launch->serial);
        } else if (!is_for_card) {
            has_sent = true;
            finding_send(finding);
        } else if (!is_access || is_about_allocation(finding) || !ARRAY_PUSH(&bad_accesses, *finding)) {
            run->findings.items[kept++] = *finding;
        }
    }
    run->findings.count = kept;
    if (judgement->verdict == LAUNCH_POSTPONED && !is_postponed) judgement->verdict = LAUNCH_SAMPLED;
    return has_sent || is_postponed;
}

static void count_sample(const SampleRun *run) {
    uint64_t blocks = dim3_volume(run->config.grid);
    run->kernel->was_sampled = true;
    launches_count(RUN_LAUNCHES_SAMPLED, 1);
    launches_count(RUN_BLOCKS_SAMPLED, (int64_t)(run->engine.finished * (blocks / run->clusters.total)));
    launches_count(RUN_BLOCKS_OF_SAMPLED, (int64_t)blocks);
}

SampleOutcome judge_sample(SampledKernel *kernel, const HeldLaunch *launch, const Work *work, LaunchChoice choice) {
    SampleJudgement judgement = {launch};
    SampleRun run = {{.checks_races = true},
                     kernel,
                     launch->config,
                     launch->arguments,
                     work,
                     choose_clusters(kernel, &launch->config),
                     choice.nanoseconds,
                     kernel->traits.signals && choice.account == ACCOUNT_SAMPLES
                         ? min_u64(budget_left(choice.account), longest_patience)
                         : 0,
                     inspect,
                     &judgement};
    watchdog_end_wait(true); // the card does not have the launch yet
    sample_run_perform(&run);
    watchdog_begin_wait();
    choice_settle(&choice, run.cost);
    const char *obstacle = sample_run_obstacle(&run);
    bool counts = !obstacle && run.cost;
    if (obstacle) sampled_kernel_list(kernel, obstacle);
    kernel->is_beyond_samples = run.engine.result == CUDA_ERROR_NOT_SUPPORTED;
    if (counts) count_sample(&run);
    if (counts && send_findings(&run, &judgement) && capture_wants_finding())
        launch_capture(launch->kernel, (CapturedLaunch){.config = launch->config, .parameters = launch->arguments});
    finding_list_free(&run.findings);
    findings_before = finding_total();
    if (judgement.first_nan.within.high) nans_trace_input(judgement.first_nan, launch->serial);
    return (SampleOutcome){judgement.verdict, judgement.is_whole};
}

void sample_after_launch(CUstream stream) {
    if (bad_accesses.count && stream && budget_drain(ACCOUNT_SAMPLES, stream, longest_patience)) {
        faults_report();
        bool card_found_none = finding_total() == findings_before;
        ARRAY_EACH (finding, &bad_accesses)
            if (card_found_none) finding_send(finding);
    }
    finding_list_free(&bad_accesses);
}
