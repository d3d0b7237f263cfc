#include "engine/measure/measures.h"

#include "base/pages.h"
#include "engine/isa.h"
#include "finding/settings.h"

#include <string.h>

static FrameMeasures *measures_in(const Frame *frame) { return (FrameMeasures *)frame->registers; }
static const FlowGraph *flow_of(const CodeCounts *counts) { return counts->code->measures->flow; }
static size_t warps_in(const Cluster *cluster) {
    return (size_t)cluster->launch->cluster_blocks * cluster->launch->block_warps;
}

static size_t size_of_counts(const Cluster *cluster, const CodeMeasures *measures) {
    const FlowGraph *flow = measures->flow;
    if (!flow) return measures->counts_bytes;
    return measures->counts_bytes + (warps_in(cluster) + flow->way_count + flow->set_count) * sizeof(uint64_t) +
           2 * warps_in(cluster) * flow->way_count * sizeof(LaneMask);
}

static CodeCounts *add_counts(Cluster *cluster, const Code *code) {
    CodeCounts *counts = pages_alloc(size_of_counts(cluster, code->measures));
    if (!counts) return NULL;
    *counts = (CodeCounts){code, cluster->counts};
    const FlowGraph *flow = flow_of(counts);
    if (flow) {
        counts->threads = (uint64_t *)((uint8_t *)counts + code->measures->counts_bytes);
        counts->repeats = counts->threads + flow->way_count + flow->set_count;
        counts->latest = (LaneMask *)(counts->repeats + warps_in(cluster));
        counts->in_calls = counts->latest + warps_in(cluster) * flow->way_count;
    }
    return cluster->counts = counts;
}

bool measures_attach(Cluster *cluster, Frame *frame) {
    CodeCounts *counts = cluster->counts;
    while (counts && counts->code != frame->code) counts = counts->next;
    measures_in(frame)->counts = counts ?: add_counts(cluster, frame->code);
    return measures_in(frame)->counts;
}

void measures_free(Cluster *cluster) {
    for (CodeCounts *counts = cluster->counts, *next; counts; counts = next) {
        next = counts->next;
        pages_free(counts, size_of_counts(cluster, counts->code->measures));
    }
}

static size_t place_of(const Warp *warp) {
    return (size_t)warp->block->rank * warp_launch(warp)->block_warps + warp->index;
}

static LaneMask *ways_of_warp(const CodeCounts *counts, const Warp *warp) {
    return counts->in_calls + place_of(warp) * flow_of(counts)->way_count;
}

static void count_repeats(CodeCounts *counts, size_t place) {
    const FlowGraph *flow = flow_of(counts);
    if (counts->repeats[place])
        flow_count(flow, counts->latest + place * flow->way_count, counts->repeats[place], counts->threads);
    counts->repeats[place] = 0;
}

// It leaves the ways zeroed.
static void count_warp(CodeCounts *counts, size_t place, LaneMask *ways) {
    size_t count = flow_of(counts)->way_count;
    LaneMask *latest = counts->latest + place * count, differing = 0;
    for (size_t way = 0; way < count; way++) differing |= ways[way] ^ latest[way];
    if (differing) count_repeats(counts, place);
    for (size_t way = 0; way < count; way++) {
        latest[way] = ways[way];
        // A call of memset would cost more than all the rest.
        ((volatile LaneMask *)ways)[way] = 0;
    }
    counts->repeats[place]++;
}

static void move_ways_to_warp(const Warp *warp, const Frame *frame) {
    FrameMeasures *measures = measures_in(frame);
    LaneMask *kept = ways_of_warp(measures->counts, warp);
    for (uint32_t way = 0; way < flow_of(measures->counts)->way_count; way++) {
        kept[way] |= measures->ways[way];
        measures->ways[way] = 0;
    }
}

// The kernel's frame is the last that a warp leaves.
void measures_leave(Warp *warp, Frame *frame, LaneMask lanes) {
    if (!frame->code->measures->flow) return;
    FrameMeasures *measures = measures_in(frame);
    measures->ways[WAY_IN] |= lanes & frame->lanes;
    if (frame->lanes & ~lanes) return;
    if (frame->parent) {
        move_ways_to_warp(warp, frame);
        return;
    }
    count_warp(measures->counts, place_of(warp), measures->ways);
    for (CodeCounts *counts = warp->block->cluster->counts; counts != measures->counts; counts = counts->next)
        if (ways_of_warp(counts, warp)[WAY_IN]) count_warp(counts, place_of(warp), ways_of_warp(counts, warp));
}

static void stop_group(const CodeCounts *counts, const Warp *warp, LaneGroup group, bool has_run, LaneMask *stops) {
    if (!group.frame || group.frame->code != counts->code) return;
    const FlowGraph *flow = flow_of(counts);
    uint32_t block = flow_block_of(flow, group.op->info->written);
    flow_stop(flow, ways_of_warp(counts, warp), has_run ? flow->blocks[block].next : block, group.lanes, stops);
}

// As after a deadlock, a failed assert, or a time limit.
static void count_unfinished_warp(CodeCounts *counts, const Warp *warp) {
    LaneMask *stops = calloc(flow_of(counts)->block_count, sizeof *stops);
    for (const LaneGroup *ready = warp->ready; stops && ready < warp->ready + warp->ready_count; ready++)
        stop_group(counts, warp, *ready, false, stops);
    for (const WaitingLanes *each = warp->waiting; stops && each < warp->waiting + warp->waiting_count; each++)
        stop_group(counts, warp, each->group, true, stops);
    for (const Frame *frame = warp->frames; stops && frame; frame = frame->next)
        stop_group(counts, warp, (LaneGroup){frame->call, frame->parent, frame->lanes}, true, stops);
    if (!stops || !flow_count_stopped(flow_of(counts), ways_of_warp(counts, warp), stops, counts->threads))
        finding_our_failure("no memory to count the lines of an unfinished launch");
    free(stops);
}

static void count_unfinished_warps(const Cluster *cluster, const Block *block) {
    for (const Warp *warp = block->warps; warp < block->warps + cluster->launch->block_warps; warp++) {
        for (const Frame *frame = warp->frames; frame; frame = frame->next) {
            measures_in(frame)->ways[WAY_IN] |= frame->lanes;
            move_ways_to_warp(warp, frame);
        }
        for (CodeCounts *counts = cluster->counts; counts && warp->frames; counts = counts->next)
            count_unfinished_warp(counts, warp);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes it
static void add_all(uint64_t *sums, const uint64_t *counts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (counts[i]) __atomic_fetch_add(&sums[i], counts[i], __ATOMIC_RELAXED);
}

// If another process is busy with its own, that one will do.
static void publish_access(AccessCounts *sums, const AccessCounts *counts) {
    add_all(sums->traffic, counts->traffic, TRAFFIC_COUNT);
    if (!counts->worst.waste || __atomic_exchange_n(&sums->is_busy, true, __ATOMIC_ACQUIRE)) return;
    if (counts->worst.waste > sums->worst.waste) sums->worst = counts->worst;
    __atomic_store_n(&sums->is_busy, false, __ATOMIC_RELEASE);
}

static void publish_probes(const Launch *launch, CodeCounts *counts) {
    const CodeMeasures *measures = counts->code->measures;
    for (const CostProbe *probe = measures->probes; probe < measures->probes + measures->probe_count; probe++) {
        ProbeCounts *own = (ProbeCounts *)((uint8_t *)counts + probe->place);
        if (!own->passes.runs) continue;
        LaneCounts *sums = (LaneCounts *)(measures->probe_counters + probe->counter);
        __atomic_fetch_add(&sums->runs, own->passes.runs, __ATOMIC_RELAXED);
        __atomic_fetch_add(&sums->lanes, own->passes.lanes, __ATOMIC_RELAXED);
        if (probe->access_count) launch->handlers->cost_pattern(probe, own, launch->windows);
        for (uint32_t i = 0; i < probe->access_count; i++)
            publish_access((AccessCounts *)(sums + 1) + i, &own->accesses[i]);
    }
}

static void publish_cluster(const Cluster *cluster) {
    if (!cluster || !cluster->counts || cluster->counts->is_published) return;
    for (uint32_t rank = 0; rank < cluster->launch->cluster_blocks && flow_of(cluster->counts); rank++)
        count_unfinished_warps(cluster, &cluster->blocks[rank]);
    for (CodeCounts *counts = cluster->counts; counts; counts = counts->next) {
        const FlowGraph *flow = flow_of(counts);
        for (size_t place = 0; flow && place < warps_in(cluster); place++) count_repeats(counts, place);
        if (flow && flow->counters) add_all(flow->counters, counts->threads, flow->way_count + flow->set_count);
        if (counts->code->measures->probe_counters) publish_probes(cluster->launch, counts);
        counts->is_published = true;
    }
}

static void publish_chain(const Cluster *cluster) {
    for (; cluster; cluster = cluster->next) publish_cluster(cluster);
}

// For its occupancy.
static void count_launch(const Launch *launch) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Map counters; // by kernel and shape
    const char *name = launch->kernel->function->name;
    BlockNeeds needs = {.shared_bytes = launch->kernel->usage.shared_bytes + launch->request.config.dynamic_shared,
                        launch->block_threads,
                        launch->request.registers};
    uint64_t key = hash_string(needs.bits, name);
    pthread_mutex_lock(&lock);
    uint64_t *counter = map_get(&counters, key);
    if (!counter) {
        Text records = {0};
        measures_put(&records, MEASURE_LAUNCHES, 0, needs.bits, NULL, 0);
        counter = measures_send(name, 1, &records);
        if (counter && !map_put(&counters, key, counter)) finding_our_failure("no memory to count a launch");
    }
    pthread_mutex_unlock(&lock);
    if (counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

void measures_publish(Launch *launch) {
    if (!launch->kernel->entry->measures || !launch->worker_states) return;
    if (settings()->efficiency && !launch->is_speculative) count_launch(launch);
    publish_chain(launch->parked);
    publish_chain(launch->spare);
    for (const WorkerState *worker = launch->worker_states; worker < launch->worker_states + launch->workers;
         worker++) {
        publish_cluster(worker->current);
        publish_chain(worker->spare);
    }
}
