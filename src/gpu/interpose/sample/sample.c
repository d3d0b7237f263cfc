// Holds a launch back until it can be sampled, and gives it its place in the order of work.
#include "gpu/interpose/sample/sample.h"

#include "check/quirks.h"
#include "gpu/interpose/failure.h"
#include "gpu/interpose/sample/fresh.h"
#include "gpu/interpose/sample/given.h"
#include "gpu/interpose/sample/judge.h"
#include "gpu/interpose/sample/nans.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/sample/poison.h"

static const char in_graph[] = "none is sampled in a graph, or while one is captured";

// Such an event lets a stream go on before the kernel has ended, so draining the stream proves nothing.
static bool has_early_events;

static const char *find_obstacle(const SampledKernel *kernel) {
    if (kernel->traits.has_textures) return "a sample has no textures or surfaces";
    if (kernel->traits.waits_for_grid && has_early_events) return "it may follow a programmatic event";
    return is_any_capture_open() ? in_graph : NULL;
}

// It lets go of the lock while it waits, since other threads may have to submit what the stream waits for.
static LaunchChoice hold_back(SampledKernel *kernel, const HeldLaunch *launch, bool is_suspect) {
    const char *obstacle = find_obstacle(kernel);
    if (obstacle && !kernel->was_sampled) sampled_kernel_list(kernel, obstacle);
    if (obstacle || launch_is_dropped() || !has_clusters(&launch->config)) return (LaunchChoice){0};
    LaunchChoice choice = choose_launch(kernel, &launch->config, launch->arguments, launch->stream, is_suspect);
    if (!choice.nanoseconds) return choice;
    pthread_mutex_unlock(&mirror_lock);
    bool is_drained = budget_drain(choice.account, launch->stream, budget_longest_drain(choice.account));
    pthread_mutex_lock(&mirror_lock);
    if (is_drained) return choice;
    choice_settle(&choice, 0);
    if (!kernel->was_sampled) sampled_kernel_list(kernel, "the work before them did not end in time");
    return (LaunchChoice){0};
}

// Without PTX, only what PyTorch or one of NVIDIA's libraries launches is taken not to wait for other work.
static bool may_signal(const SampledKernel *kernel, const GpuKernel *launched) {
    static Map answers; // by name
    static bool yes = true, no;
    if (kernel) return kernel->traits.signals;
    bool *answer = map_get(&answers, (uintptr_t)launched->name);
    if (answer) return *answer;
    bool is_plain =
        !quirk_matches(QUIRK_COLLECTIVE_KERNEL, launched->name) && (launched->is_torchs || is_within_closed_library());
    return !map_put(&answers, (uintptr_t)launched->name, is_plain ? &no : &yes) || !is_plain;
}

static SampleVerdict submit(SampledKernel *kernel, const HeldLaunch *launch, const LaunchPointers *pointers,
                            LaunchChoice choice) {
    bool has_event = launch->options.programmatic_event || launch->options.started_event;
    bool signals = has_event || may_signal(kernel, launch->kernel), is_first_user = fresh_blocks_are_among(pointers);
    has_early_events |= has_event;
    OpenWork open = {{.call = call_name(), .kernel = kernel ? kernel->name : NULL}};
    if (choice.nanoseconds || is_first_user) open.work.stack = call_stack();
    if (is_first_user) open.work.kernel = symbol_display_name(launch->kernel->name);
    if (signals) order_assume_all();
    order_open(&open, launch->stream, launch->options.is_programmatic ? WORK_EARLY_KERNEL : WORK_KERNEL);
    nans_follow(pointers);
    if (!kernel && pointers->count) given_warn(pointers, &open.work, launch->kernel->name);
    if (choice.nanoseconds) fresh_blocks_reveal(pointers, &open.work);
    SampleOutcome outcome = choice.nanoseconds ? judge_sample(kernel, launch, &open.work, choice) : (SampleOutcome){0};
    fresh_blocks_note_launch(pointers, outcome.is_whole ? 0 : open.work.serial, launch->stream);
    order_close(&open);
    if (!outcome.is_whole) order_note_unseen_write();
    if (signals) order_note_signaller();
    return outcome.verdict;
}

SampleVerdict sample_before_launch(HeldLaunch *launch) {
    if (!sampling_is_on()) return LAUNCH_NOT_SAMPLED;
    if (launch->kernel->function && !launch->config.cluster.x)
        launch->config.cluster = launch->kernel->function->cluster;
    order_note_followed();
    bool is_in_graph = is_captured(launch->stream);
    pthread_mutex_lock(&mirror_lock);
    SampledKernel *kernel = sampled_kernel_of(launch->kernel);
    bool may_overlap = !is_in_graph && given_may_overlap(launch->stream);
    LaunchPointers pointers;
    pointers_find(&pointers, launch, may_overlap || fresh_blocks_exist() || nans_are_watched());
    LaunchChoice choice = kernel ? hold_back(kernel, launch, may_overlap && given_overlaps(&pointers, launch->stream))
                                 : (LaunchChoice){0};
    SampleVerdict verdict = is_in_graph ? LAUNCH_NOT_SAMPLED : submit(kernel, launch, &pointers, choice);
    pthread_mutex_unlock(&mirror_lock);
    return verdict;
}

void sample_note_node(const GpuKernel *added) {
    pthread_mutex_lock(&mirror_lock);
    SampledKernel *kernel = sampling_is_on() ? sampled_kernel_of(added) : NULL;
    if (kernel && !kernel->was_sampled) sampled_kernel_list(kernel, in_graph);
    pthread_mutex_unlock(&mirror_lock);
}

static void observe(const Finding *finding) {
    if (finding->severity == SEVERITY_ERROR && CHECKS_ON_GPU >> kind_checks[finding->kind] & 1) poison_distrust();
}

void sample_start(void) {
    if (sampling_is_on()) finding_observe(observe);
}
