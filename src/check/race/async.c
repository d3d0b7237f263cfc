#include "check/race/async.h"

#include "check/race/async_global.h"
#include "check/race/async_shadow.h"
#include "check/race/order.h"
#include "check/race/proxy.h"
#include "check/race/report.h"
#include "check/race/shared.h"
#include "check/race/unit_shadow.h"

#include <string.h>

enum { MAX_PENDING_COPIES = 4096, WARPGROUP_WARPS = 4, KEPT_GROUPS = 8, KEPT_PASSED_ON = 16 };

// A copy of which only its own lanes can learn the end. They leave its mask as they wait, or pass it on.
typedef struct PendingCopy {
    Access access;
    uint32_t offsets[WARP_SIZE];
    uint32_t groups[WARP_SIZE];   // how many groups each lane had committed before
    LaneMask reading;             // these have a source in global memory
    LaneMask passed_on;           // these have left the mask that way, and a barrier tells when their reads end
    Epoch issued_in, queue_epoch; // the warp's, and its queue's
    uint64_t sources[WARP_SIZE];
} PendingCopy;

// Of one warp.
typedef struct AsyncQueues {
    ARRAY(PendingCopy) pending;
    uint32_t committed[COMPLETION_BARRIER][WARP_SIZE];
    Epoch epoch;                           // of the copies that are issued now
    bool has_issued;                       // in that epoch
    LaneMask passed_on;                    // these have passed copies on to a barrier, and have not waited since
    uint64_t sources;                      // a filter of the allocations that its copies have read
    LaneMask in_bulk;                      // these have issued bulk copies
    Epoch loads;                           // how many boxes it has read from global memory
    AgentId load_barriers[READING_AGENTS]; // at which those end, in the order of their first use
    uint32_t ended_products;               // how many groups of wgmma it has seen end
    Epoch tensor_waits[TENSOR_STORE + 1];
    // Only for race_in_flight.
    LaneMask open[ASYNC_KINDS];
    Site latest[ASYNC_KINDS];
    uint8_t bulk_reading[WARP_SIZE], bulk_writing[WARP_SIZE]; // counts of groups, which saturate
    // In a warpgroup's first warp: what its warps had done when they committed each of the latest groups.
    VectorClock *committers[KEPT_GROUPS];
} AsyncQueues;

static void release_clocks(RaceBlock *block) {
    for (size_t i = 0; i < block->warp_count; i += WARPGROUP_WARPS)
        for (size_t group = 0; group < KEPT_GROUPS; group++) vclock_unref(block->queues[i].committers[group]);
}

// What goes into global records counts from the launch's first epoch, which a rollback raises.
static void queues_begin(RaceBlock *block) {
    for (AsyncQueues *queues = block->queues; queues < block->queues + block->warp_count; queues++) {
        *queues = (AsyncQueues){queues->pending, .loads = block->launch->first_epoch};
        queues->pending.count = 0;
        FOR_EACH_LANE (lane) queues->committed[COMPLETION_BULK_GROUP][lane] = block->launch->first_epoch;
    }
}

void async_begin(RaceBlock *block) {
    proxy_reset(block);
    if (!block->queues) return;
    release_clocks(block);
    queues_begin(block);
}

void async_destroy(RaceBlock *block) {
    proxy_reset(block);
    if (!block->queues) return;
    release_clocks(block);
    for (size_t i = 0; i < block->warp_count; i++) ARRAY_FREE(&block->queues[i].pending);
    free(block->queues);
}

static AsyncQueues *queues_of(RaceBlock *block, unsigned warp) {
    if (!block->queues && (block->queues = calloc(block->warp_count, sizeof *block->queues))) queues_begin(block);
    return block->queues ? &block->queues[warp] : NULL;
}

void async_note_open(RaceBlock *block, unsigned warp, LaneMask lanes, AsyncKind kind, Site site) {
    block->queues[warp].open[kind] |= lanes;
    block->queues[warp].latest[kind] = site;
}

void async_note_closed(RaceBlock *block, unsigned warp, LaneMask lanes, AsyncKind kind) {
    block->queues[warp].open[kind] &= ~lanes;
}

static void keep_latest_groups(uint8_t *counts, LaneMask lanes, uint32_t spared) {
    FOR_EACH_BIT (lane, lanes) counts[lane] = min_u64(counts[lane], spared);
}

static unsigned first_of_warpgroup(unsigned warp) { return warp - warp % WARPGROUP_WARPS; }

static VectorClock *lanes_clock(AgentId agent, unsigned warp, LaneMask lanes, Epoch epoch) {
    return vclock_of_block(agent, 0, &(LaneEpoch){epoch, lanes, warp}, 1);
}

// Takes over the reference.
static void join_lanes(RaceBlock *block, unsigned warp, LaneMask lanes, VectorClock *clock) {
    ClockSet ended = {.known = clock};
    order_join(block, warp, lanes, &ended);
    clocks_clear(&ended);
}

static Hazard hazard_of(const Access *access) {
    if (access->kind != ACCESS_READ) return HAZARD_COPY_WRITES;
    CompletionKind kind = access->completion->kind;
    return kind == COMPLETION_WARPGROUP ? HAZARD_WGMMA_READS
           : kind == COMPLETION_COMMIT  ? HAZARD_TCGEN05_READS
                                        : HAZARD_COPY_READS;
}

void race_async_units(RaceBlock *block, const Access *access, const UnitSet *units) {
    const Completion *completion = access->completion;
    ASSERT(completion->kind != COMPLETION_GROUP && block->launch->info.uses_async_proxy);
    AsyncQueues *queues = queues_of(block, access->warp);
    if (!queues) return;
    unsigned lane = __builtin_ctz(access->mask);
    if (access->mask != 1u << lane) race_warp_sync(block, access->warp, access->mask);
    Access issued = *access;
    issued.values = NULL;
    issued.mask = 1u << lane;
    issued.size = UNIT_BYTES;
    issued.proxy = PROXY_ASYNC;
    issued.shape = SHAPE_BOX;
    UnitRecord record = {.agent = async_agent(block, completion->kind, 0),
                         .issuer = block->agent,
                         .lanes = issued.mask,
                         .site = access->site,
                         .thread = access->warp * WARP_SIZE + lane,
                         .warp = access->warp,
                         .kind = access->kind,
                         .hazard = hazard_of(access)};
    if (completion->kind == COMPLETION_BARRIER) {
        record.agent = async_agent(completion->owner, COMPLETION_BARRIER, completion->barrier);
        record.epoch = order_barrier_phase(completion->owner, completion->barrier);
    } else {
        record.epoch = queues->committed[completion->kind][lane];
    }
    if (completion->kind == COMPLETION_WARPGROUP) {
        record.warp = first_of_warpgroup(access->warp);
        record.lanes = ALL_LANES;
        async_note_open(block, access->warp, ALL_LANES, ASYNC_WGMMA, access->site);
    }
    if (completion->kind == COMPLETION_BULK_GROUP) {
        queues->in_bulk |= access->mask;
        async_note_open(block, access->warp, access->mask, ASYNC_BULK, access->site);
    }
    unit_shadow_issue(block, &issued, units, &record);
    // The operation started with its lane's clock, and hands that on.
    if (completion->kind == COMPLETION_BARRIER)
        race_barrier_arrive(block, access->warp, access->mask, completion->owner, completion->barrier);
}

// A lane's reads that end at one barrier end in order. Past the last agent, barriers share that one.
static AgentId reading_agent(const RaceBlock *block, AsyncQueues *queues, const Completion *completion) {
    AgentId barrier = async_agent(completion->owner, COMPLETION_BARRIER, completion->barrier);
    unsigned number = 0;
    while (number + 1 < READING_AGENTS && queues->load_barriers[number] && queues->load_barriers[number] != barrier)
        number++;
    queues->load_barriers[number] = barrier;
    return async_reading_agent(block, number);
}

static void issue_global(RaceBlock *block, const Access *access) {
    const Completion *completion = access->completion;
    ASSERT(completion->kind == (access->kind == ACCESS_READ ? COMPLETION_BARRIER : COMPLETION_BULK_GROUP));
    AsyncQueues *queues = queues_of(block, access->warp);
    if (!queues) return;
    Epoch epoch = access->kind == ACCESS_READ ? queues->loads++
                                              : queues->committed[COMPLETION_BULK_GROUP][__builtin_ctz(access->mask)];
    if (block->launch->is_speculating) block->latest = max_u64(block->latest, min_u64(epoch, LAST_EPOCH));
    AgentId agent = access->kind == ACCESS_READ ? reading_agent(block, queues, completion) : async_writing_agent(block);
    async_global_issue(block, access, agent, epoch);
    if (access->kind != ACCESS_READ) {
        queues->in_bulk |= access->mask;
        return;
    }
    VectorClock *ended = lanes_clock(agent, access->warp, access->mask, epoch + 1);
    order_barrier_join(completion->owner, completion->barrier, ended);
    vclock_unref(ended);
}

static bool add_range(void *units, uint64_t offset, uint64_t size) {
    units_add_range(units, offset, size);
    return true;
}

void async_issue_box(RaceBlock *block, const Access *access) {
    if (access->allocation) {
        issue_global(block, access);
        return;
    }
    UnitSet units;
    units_clear(&units);
    box_each_range(access->box, access->origin, EVERY_BYTE, add_range, &units);
    race_async_units(block, access, &units);
}

void async_issue_lanes(RaceBlock *block, const Access *access) {
    ASSERT(access->completion->kind == COMPLETION_GROUP && access->size >= ASYNC_WORD);
    AsyncQueues *queues = queues_of(block, access->warp);
    if (!queues || queues->pending.count >= MAX_PENDING_COPIES ||
        !ARRAY_RESERVE(&queues->pending, queues->pending.count + 1)) {
        finding_unchecked("early reads of asynchronous copies, where a warp has thousands in flight");
        return;
    }
    PendingCopy *copy = &queues->pending.items[queues->pending.count++];
    copy->access = *access;
    copy->access.values = NULL;
    copy->reading = copy->passed_on = 0;
    copy->queue_epoch = queues->epoch;
    copy->access.completion = NULL;
    if (access->shape == SHAPE_SCATTERED) memcpy(copy->offsets, access->offsets, sizeof copy->offsets);
    memcpy(copy->groups, queues->committed[COMPLETION_GROUP], sizeof copy->groups);
    queues->has_issued = true;
    async_shadow_record(block, access, async_agent(block, COMPLETION_GROUP, 0), queues->epoch);
}

static LaneMask lanes_reading(const PendingCopy *copy, const Allocation *allocation) {
    LaneMask reading = 0;
    FOR_EACH_LANE (lane) reading |= (LaneMask)(copy->sources[lane] - allocation->address < allocation->size) << lane;
    return reading & copy->reading & (copy->access.mask | copy->passed_on);
}

static uint64_t filter_of(const Allocation *allocation) { return (uint64_t)1 << allocation->serial % 64; }

void race_async_sources(RaceBlock *block, unsigned warp, LaneMask lanes, Site site, const uint64_t *addresses) {
    if (!block->queues || !block->queues[warp].pending.count) return;
    PendingCopy *copy = &block->queues[warp].pending.items[block->queues[warp].pending.count - 1];
    if (copy->access.site != site || copy->reading || !lanes) return;
    copy->reading = lanes;
    copy->issued_in = warp_epoch(block, warp);
    memcpy(copy->sources, addresses, sizeof copy->sources);
    const Allocation *first = allocation_holding(addresses[__builtin_ctz(lanes)]);
    block->queues[warp].sources |= first && lanes_reading(copy, first) == lanes ? filter_of(first) : UINT64_MAX;
}

static void judge_source(RaceBlock *block, const Access *write, Range bounds, const PendingCopy *copy) {
    FOR_EACH_BIT (reader, lanes_reading(copy, write->allocation)) {
        uint64_t start = copy->sources[reader] - write->allocation->address;
        if (start >= bounds.high || start + copy->access.size <= bounds.low) continue;
        FOR_EACH_BIT (lane, write->mask) {
            uint64_t offset = access_offset(write, lane);
            Range both = range_common((Range){start, start + copy->access.size}, (Range){offset, offset + write->size});
            if (both.low >= both.high || access_writes_same(write, lane, both.low, both.high - both.low)) continue;
            if ((copy->passed_on & order_clock_lanes(block, write->warp, lane, async_agent(block, COMPLETION_GROUP, 0),
                                                     copy->access.warp, copy->queue_epoch)) >>
                    reader &
                1)
                continue;
            report_in_kernel(block, &(Race){side_of_lane(block, write, lane),
                                            {block->agent, copy->access.warp * WARP_SIZE + reader, copy->access.site},
                                            write->allocation,
                                            both.low,
                                            both.high - both.low,
                                            CAUSE_IN_FLIGHT,
                                            .hazard = HAZARD_COPY_READS_GLOBAL});
            return;
        }
    }
}

bool async_has_sources_in(const RaceBlock *block, const Allocation *allocation) {
    for (const AsyncQueues *queues = block->queues; queues < block->queues + block->warp_count; queues++)
        if (queues->pending.count && queues->sources & filter_of(allocation)) return true;
    return false;
}

void async_judge_sources(RaceBlock *block, const Access *write) {
    for (const AsyncQueues *queues = block->queues; queues < block->queues + block->warp_count; queues++)
        if (queues->sources & filter_of(write->allocation))
            ARRAY_EACH (copy, &queues->pending) judge_source(block, write, access_bounds(write), copy);
}

// The lanes have synchronised since they issued the copy, and its reads have lasted until now. So they are made again.
static void end_reads(RaceBlock *block, const PendingCopy *copy, LaneMask lanes) {
    uint32_t offsets[WARP_SIZE];
    Access read = {.offsets = offsets,
                   .site = copy->access.site,
                   .warp = copy->access.warp,
                   .size = copy->access.size,
                   .kind = ACCESS_READ,
                   .scope = SCOPE_SYSTEM,
                   .shape = SHAPE_SCATTERED};
    for (lanes &= copy->reading; lanes; lanes &= ~read.mask) {
        uint64_t first = copy->sources[__builtin_ctz(lanes)];
        read.mask = lanes & -lanes;
        if (!(read.allocation = allocation_holding(first)) || first % read.size) continue;
        uint64_t offset = first - read.allocation->address;
        read.data = read.allocation->data;
        read.origin = offset < 1u << 30 ? 0 : (offset >> 30 << 30) - (1u << 29);
        uint64_t start = read.allocation->address + read.origin;
        uint64_t room = min_u64(read.allocation->size - read.origin, INT32_MAX) / read.size * read.size;
        if (first - start >= room) continue;
        FOR_EACH_LANE (lane) {
            uint64_t at = copy->sources[lane] - start;
            bool is_within = lanes >> lane & 1 && at < room && !(at & (read.size - 1));
            offsets[lane] = is_within ? at : first - start;
            read.mask |= (LaneMask)is_within << lane;
        }
        race_access(block, &read);
    }
}

void race_async_commit(RaceBlock *block, unsigned warp, LaneMask lanes, CompletionKind queue) {
    // A warpgroup's warps must count alike, whichever of them issues first.
    if (!block->queues && (queue != COMPLETION_WARPGROUP || !queues_of(block, warp))) return;
    uint32_t *committed = block->queues[warp].committed[queue];
    if (queue == COMPLETION_WARPGROUP) {
        // A wgmma cannot end before all four warps have issued it, with the operands that they loaded.
        VectorClock *own = order_own_clock(block, warp, lanes);
        order_next_epoch(block, warp);
        vclock_join(&block->queues[first_of_warpgroup(warp)].committers[committed[0] % KEPT_GROUPS], own);
        vclock_unref(own);
        lanes = ALL_LANES;
        async_note_closed(block, warp, lanes, ASYNC_WGMMA);
    } else if (queue == COMPLETION_BULK_GROUP) {
        AsyncQueues *queues = &block->queues[warp];
        async_note_closed(block, warp, lanes, ASYNC_BULK);
        FOR_EACH_BIT (lane, lanes & queues->in_bulk) {
            queues->bulk_reading[lane] += queues->bulk_reading[lane] < UINT8_MAX;
            queues->bulk_writing[lane] += queues->bulk_writing[lane] < UINT8_MAX;
        }
    }
    FOR_EACH_BIT (lane, lanes) committed[lane]++;
}

// Most often all lanes commit together, so the first one speaks for the rest.
static LaneMask lanes_due(const uint32_t *committed, const PendingCopy *copy, uint32_t spared) {
    uint32_t first_age = committed[0] - copy->groups[0], differences = 0;
    FOR_EACH_LANE (lane) differences |= (committed[lane] - copy->groups[lane]) ^ first_age;
    if (!differences) return first_age > spared ? ALL_LANES : 0;
    LaneMask due = 0;
    FOR_EACH_LANE (lane) due |= (LaneMask)(committed[lane] - copy->groups[lane] > spared) << lane;
    return due;
}

// The latest copies that were passed on stay, for the sake of their sources.
static void drop_settled(AsyncQueues *queues) {
    PendingCopy *kept = queues->pending.items;
    bool is_crowded = queues->pending.count >= 2 * KEPT_PASSED_ON;
    ARRAY_EACH (copy, &queues->pending) {
        bool is_old = is_crowded && copy + KEPT_PASSED_ON < queues->pending.items + queues->pending.count;
        bool stays = copy->access.mask || (copy->passed_on && !is_old);
        if (stays && kept != copy) *kept = *copy;
        kept += stays;
    }
    queues->pending.count = kept - queues->pending.items;
}

// What a queue of these lanes did before that epoch.
static VectorClock *queue_clock(const RaceBlock *block, unsigned warp, LaneMask lanes, CompletionKind queue,
                                Epoch epoch) {
    return lanes_clock(async_agent(block, queue, 0), warp, lanes, epoch);
}

static void join_queue(RaceBlock *block, unsigned warp, LaneMask lanes, CompletionKind queue, Epoch epoch) {
    join_lanes(block, warp, lanes, queue_clock(block, warp, lanes, queue, epoch));
}

static void wait_for_products(RaceBlock *block, unsigned warp, LaneMask lanes, uint32_t spared) {
    AsyncQueues *queues = &block->queues[warp];
    uint32_t committed = queues->committed[COMPLETION_WARPGROUP][0];
    if (committed - queues->ended_products <= spared) return;
    queues->ended_products = committed - spared;
    unsigned first = first_of_warpgroup(warp);
    VectorClock *ended = queue_clock(block, first, ALL_LANES, COMPLETION_WARPGROUP, queues->ended_products);
    vclock_join(&ended, block->queues[first].committers[(queues->ended_products - 1) % KEPT_GROUPS]);
    join_lanes(block, warp, lanes, ended);
}

void race_async_wait_for_writes(RaceBlock *block, unsigned warp, LaneMask lanes, uint32_t spared) {
    if (!block->queues) return;
    race_async_wait(block, warp, lanes, COMPLETION_BULK_GROUP, spared);
    keep_latest_groups(block->queues[warp].bulk_writing, lanes & block->queues[warp].in_bulk, spared);
    const uint32_t *committed = block->queues[warp].committed[COMPLETION_BULK_GROUP];
    FOR_EACH_BIT (lane, lanes & block->queues[warp].in_bulk)
        if (committed[lane] > spared)
            join_lanes(block, warp, 1u << lane,
                       lanes_clock(async_writing_agent(block), warp, 1u << lane, committed[lane] - spared));
}

Epoch *async_tensor_epoch(RaceBlock *block, unsigned warp, unsigned lane, TensorAccessKind kind) {
    AsyncQueues *queues = queues_of(block, warp);
    if (!queues) return NULL;
    return kind <= TENSOR_STORE ? &queues->tensor_waits[kind] : &queues->committed[COMPLETION_COMMIT][lane];
}

void race_async_commit_to_barrier(RaceBlock *block, unsigned warp, unsigned lane, RaceBlock *owner, uint32_t barrier) {
    AsyncQueues *queues = queues_of(block, warp);
    if (!queues) return;
    async_note_closed(block, warp, 1u << lane, ASYNC_TCGEN05);
    VectorClock *ended =
        queue_clock(block, warp, 1u << lane, COMPLETION_COMMIT, ++queues->committed[COMPLETION_COMMIT][lane]);
    order_barrier_join(owner, barrier, ended);
    vclock_unref(ended);
    race_barrier_arrive(block, warp, 1u << lane, owner, barrier);
}

void race_async_wait(RaceBlock *block, unsigned warp, LaneMask lanes, CompletionKind queue, uint32_t spared) {
    if (!block->queues) return;
    AsyncQueues *queues = &block->queues[warp];
    const uint32_t *committed = queues->committed[queue];
    if (queue == COMPLETION_WARPGROUP) {
        wait_for_products(block, warp, lanes, spared);
        return;
    }
    if (queue == COMPLETION_BULK_GROUP) {
        keep_latest_groups(queues->bulk_reading, lanes & queues->in_bulk, spared);
        FOR_EACH_BIT (lane, lanes & queues->in_bulk)
            if (committed[lane] > spared) join_queue(block, warp, 1u << lane, queue, committed[lane] - spared);
        return;
    }
    ARRAY_EACH (copy, &queues->pending) {
        Access ended = copy->access;
        if (!(ended.mask &= lanes & lanes_due(committed, copy, spared))) continue;
        if (ended.shape == SHAPE_SCATTERED) ended.offsets = copy->offsets;
        async_shadow_drop_writes(&ended);
        shared_record(block, &ended);
        if (copy->issued_in != warp_epoch(block, warp)) end_reads(block, copy, ended.mask);
        copy->access.mask &= ~ended.mask;
    }
    drop_settled(queues);
    // The groups of copies that were passed on are forgotten, so any wait covers those.
    if (lanes & queues->passed_on) join_queue(block, warp, lanes & queues->passed_on, queue, queues->epoch);
    queues->passed_on &= ~lanes;
}

void race_each_copy_in_flight(const RaceBlock *block, unsigned warp, unsigned lane, InFlightVisitor *visit,
                              void *context) {
    if (!block->queues) return;
    const AsyncQueues *queues = &block->queues[warp];
    ARRAY_EACH (copy, &queues->pending)
        if (copy->access.mask >> lane & 1)
            visit(context, copy->access.site, copy->access.size,
                  queues->committed[COMPLETION_GROUP][lane] - copy->groups[lane]);
}

InFlight race_in_flight(const RaceBlock *block, unsigned warp, unsigned lane, AsyncKind kind) {
    if (!block->queues) return (InFlight){0};
    const AsyncQueues *queues = &block->queues[warp];
    InFlight found = {queues->open[kind] >> lane & 1, .latest = queues->latest[kind]};
    if (kind == ASYNC_WGMMA)
        found.groups = found.reading = queues->committed[COMPLETION_WARPGROUP][0] - queues->ended_products;
    if (kind == ASYNC_BULK) {
        found.groups = queues->bulk_writing[lane];
        found.reading = queues->bulk_reading[lane];
    }
    return found;
}

void race_async_arrive(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t barrier) {
    if (!block->queues) return;
    AsyncQueues *queues = &block->queues[warp];
    ARRAY_EACH (copy, &queues->pending) {
        queues->passed_on |= copy->access.mask & lanes;
        copy->passed_on |= copy->access.mask & lanes;
        copy->access.mask &= ~lanes;
    }
    drop_settled(queues);
    if (!(lanes &= queues->passed_on)) return;
    queues->epoch += queues->has_issued;
    queues->has_issued = false;
    VectorClock *ended = queue_clock(block, warp, lanes, COMPLETION_GROUP, queues->epoch);
    order_barrier_join(owner, barrier, ended);
    vclock_unref(ended);
    race_barrier_arrive(block, warp, lanes, owner, barrier);
}
